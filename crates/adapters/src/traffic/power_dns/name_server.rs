//! What only a DNS question can tell: what PowerDNS's probes have found, and whether the record runs.

use std::{io, time::Duration};

use cellwise_api::{PowerDns, Subnet};
use cellwise_world::{Failure, Health};
use hickory_proto::{
    op::{Edns, Message, Query},
    rr::{
        Name, RData, RecordType,
        rdata::opt::{ClientSubnet, EdnsOption},
    },
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use url::Url;

use super::record::health_name;

pub(super) struct NameServer<'a> {
    zone: &'a PowerDns,
    address: String,
    timeout: Duration,
}

impl<'a> NameServer<'a> {
    pub(super) fn of(zone: &'a PowerDns, api: &Url, timeout: Duration) -> Self {
        let address = match &zone.name_server {
            Some(server) => server.to_string(),
            None => format!("{}:53", api.host_str().unwrap_or_default()),
        };
        Self { zone, address, timeout }
    }

    /// The health of the zone's cells, in their order. Asking also keeps an idle cell's probe going.
    pub(super) async fn health(&self) -> Result<Vec<Health>, Failure> {
        let name = health_name(self.zone);
        let reply = self.ask(&name, RecordType::TXT, None).await?;
        let digits = reply.answers.iter().find_map(|record| match &record.data {
            RData::TXT(text) => text.txt_data.first(),
            _ => None,
        });
        let digits =
            digits.filter(|digits| digits.len() == self.zone.cells.len()).ok_or_else(|| {
                Failure::refused(format!(
                    "the name server {} does not answer {name} with the cells' health; \
                 set enable-lua-records, and install the records of `cellwise traffic generate`",
                    self.address
                ))
            })?;
        // A probe that has not run yet looks like one that fails, and after a restart none has run.
        let otherwise = if digits.contains(&b'1') { Health::Down } else { Health::Unknown };
        Ok(digits.iter().map(|digit| if *digit == b'1' { Health::Up } else { otherwise }).collect())
    }

    /// Asks as a client of the last quarter, whose answer takes the most instructions.
    pub(super) async fn resolves(&self) -> Result<(), Failure> {
        let Self { zone, address, .. } = self;
        let client = zone.cells.iter().flat_map(|cell| cell.quarters.iter().flatten()).last();
        let kind = if zone.record_type() == "A" { RecordType::A } else { RecordType::AAAA };
        let reply = self.ask(&format!("{}.", zone.record), kind, client.copied()).await?;
        if reply.answers.iter().any(|record| record.record_type() == kind) {
            return Ok(());
        }
        Err(Failure::refused(format!(
            "the name server {address} gives no address for {} ({}), and its log says why; \
             install the records of `cellwise traffic generate` again, or raise lua-records-exec-limit",
            zone.record, reply.metadata.response_code
        )))
    }

    async fn ask(
        &self,
        name: &str,
        kind: RecordType,
        client: Option<Subnet>,
    ) -> Result<Message, Failure> {
        let reply = tokio::time::timeout(self.timeout, exchange(&self.address, name, kind, client));
        reply.await.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into())).map_err(|error| {
            Failure::unavailable(format!(
                "the name server {} gave no answer over TCP ({}); check powerDNS.nameServer",
                self.address,
                error.kind()
            ))
        })
    }
}

async fn exchange(
    server: &str,
    name: &str,
    kind: RecordType,
    client: Option<Subnet>,
) -> io::Result<Message> {
    let mut question = Message::query();
    question.add_query(Query::query(Name::from_ascii(name).map_err(io::Error::other)?, kind));
    if let Some(Subnet(client)) = client {
        let mut edns = Edns::new();
        let subnet = ClientSubnet::new(client.network(), client.prefix_len(), 0);
        edns.options_mut().insert(EdnsOption::Subnet(subnet));
        question.set_edns(edns);
    }
    let packet = question.to_vec().map_err(io::Error::other)?;
    let length = u16::try_from(packet.len()).map_err(io::Error::other)?;
    let mut stream = TcpStream::connect(server).await?;
    stream.write_all(&[&length.to_be_bytes()[..], &packet].concat()).await?;
    let mut reply = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut reply).await?;
    Message::from_vec(&reply).map_err(|_| io::ErrorKind::InvalidData.into())
}
