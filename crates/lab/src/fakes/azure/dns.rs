//! Traffic Manager's name server, on UDP.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Instant;

use anyhow::Result;
use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::rdata::opt::{EdnsCode, EdnsOption};
use hickory_proto::rr::{RData, Record, RecordType};
use tokio::net::UdpSocket;

use super::model::{TTL, TrafficManager};
use crate::info::HOST;
use crate::shared::Shared;

pub async fn start(model: &Shared<TrafficManager>) -> Result<SocketAddr> {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let (address, model) = (socket.local_addr()?, model.clone());
    tokio::spawn(async move {
        let mut packet = [0; 4096];
        loop {
            let Ok((length, peer)) = socket.recv_from(&mut packet).await else { continue };
            let reply = respond(&model.lock(), &packet[..length], peer.ip());
            if let Some(reply) = reply {
                let _ = socket.send_to(&reply, peer).await;
            }
        }
    });
    Ok(address)
}

/// The reply to a packet, unless it is no question.
fn respond(model: &TrafficManager, packet: &[u8], sender: IpAddr) -> Option<Vec<u8>> {
    let request = Message::from_vec(packet).ok()?;
    let query = request.queries.first()?;
    let client = match request.edns.as_ref().and_then(|edns| edns.option(EdnsCode::Subnet)) {
        Some(EdnsOption::Subnet(subnet)) => subnet.addr(),
        _ => sender,
    };
    let client = match client {
        IpAddr::V4(client) => client,
        IpAddr::V6(_) => Ipv4Addr::UNSPECIFIED,
    };
    let mut reply = Message::response(request.metadata.id, request.metadata.op_code);
    reply.metadata.authoritative = true;
    reply.metadata.recursion_desired = request.metadata.recursion_desired;
    reply.add_query(query.clone());
    let is_ours = query.name.to_ascii().trim_end_matches('.').eq_ignore_ascii_case(HOST);
    match model.answer(client, Instant::now()).filter(|_| is_ours) {
        None => reply.metadata.response_code = ResponseCode::NXDomain,
        Some(address) if query.query_type == RecordType::A => {
            reply.add_answer(Record::from_rdata(query.name.clone(), TTL, RData::A(address.into())));
        }
        Some(_) => {}
    }
    reply.to_vec().ok()
}

#[cfg(test)]
mod tests {
    use hickory_proto::op::{Edns, Query};
    use hickory_proto::rr::Name;
    use hickory_proto::rr::rdata::opt::ClientSubnet;

    use super::*;
    use crate::place::Place;

    #[test]
    fn the_client_subnet_wins_over_the_sender_and_noise_is_ignored() {
        let cells = [1, 2].map(Place::serving);
        let model = TrafficManager::new(&cells, 443);
        let sender = cells[0].blocks[0].into();
        let mut edns = Edns::new();
        let subnet = ClientSubnet::new(cells[1].blocks[0].into(), 24, 0);
        edns.options_mut().insert(EdnsOption::Subnet(subnet));
        let mut query = Message::query();
        query
            .add_query(Query::query(Name::from_ascii(HOST).unwrap(), RecordType::A))
            .set_edns(edns);

        let reply = respond(&model, &query.to_vec().unwrap(), sender).unwrap();
        let answers = Message::from_vec(&reply).unwrap().answers;
        assert_eq!(answers[0].data, RData::A(cells[1].address.into()));
        assert_eq!(respond(&model, b"noise", sender), None);
    }
}
