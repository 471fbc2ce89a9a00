//! A fake balancer that speaks the traffic webhook's protocol. It steers by the fake Traffic
//! Manager's name server and probes.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::Result;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::azure::model::{Endpoint, Monitor, PARENT, TTL, TrafficManager};
use super::azure::{EndpointId, EndpointSetting, EndpointStatus};
use crate::credentials::Login;
use crate::info::Service;
use crate::net::{Port, Server};
use crate::shared::Shared;
use crate::site::Site;

const PATH: &str = "/routing/shop";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Routing {
    groups: BTreeMap<String, BTreeMap<String, Wanted>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wanted {
    enabled: bool,
    priority: u16,
}

pub struct Webhook {
    login: Login,
    server: Server,
}

impl Webhook {
    pub fn start(site: &Site, model: &Shared<TrafficManager>) -> Result<Self> {
        let login = site.secrets.login("webhook-password")?;
        let (reader, writer) = ((login.clone(), model.clone()), (login.clone(), model.clone()));
        let routes = get(async move |headers: HeaderMap| {
            reader
                .0
                .admits(&headers)
                .then(|| read(&reader.1.lock()))
                .ok_or(StatusCode::UNAUTHORIZED)
        })
        .put(async move |headers: HeaderMap, Json(routing): Json<Routing>| {
            if writer.0.admits(&headers) {
                write(&mut writer.1.lock(), &headers, &routing)
            } else {
                StatusCode::UNAUTHORIZED
            }
        });
        Ok(Self { login, server: site.serve(Port::any()?, Router::new().route(PATH, routes))? })
    }

    pub fn service(&self) -> Service {
        let Login { username, password, .. } = self.login.clone();
        Service { url: format!("{}{PATH}", self.server.url()), username, password }
    }
}

fn tag(model: &TrafficManager) -> String {
    format!("\"{}\"", hex::encode(Sha256::digest(format!("{:?}", model.settings()))))
}

fn read(model: &TrafficManager) -> Response {
    let endpoint = |it: &Endpoint| {
        let health = match model.monitor(it) {
            Monitor::Online => "Up",
            Monitor::Degraded => "Down",
            _ => "Unknown",
        };
        let enabled = it.setting.status == EndpointStatus::Enabled;
        (
            it.name.clone(),
            json!({"enabled": enabled, "priority": it.setting.priority, "health": health}),
        )
    };
    let groups = model.endpoints(PARENT).iter().map(|group| {
        let endpoints = model.endpoints(&format!("{PARENT}-{}", group.name));
        (group.name.clone(), endpoints.iter().map(endpoint).collect::<Value>())
    });
    let body = json!({"ttlSeconds": TTL, "groups": groups.collect::<Value>()});
    ([(header::ETAG, tag(model))], Json(body)).into_response()
}

fn write(model: &mut TrafficManager, headers: &HeaderMap, routing: &Routing) -> StatusCode {
    if headers.get(header::IF_MATCH).is_none_or(|sent| *sent != tag(model)) {
        return StatusCode::PRECONDITION_FAILED;
    }
    let now = Instant::now();
    let (before, mut after) = (model.settings(), Vec::new());
    for (group, endpoints) in &routing.groups {
        for (cell, Wanted { enabled, priority }) in endpoints {
            let status = if *enabled { EndpointStatus::Enabled } else { EndpointStatus::Disabled };
            after.push((
                EndpointId::new(&format!("{PARENT}-{group}"), cell),
                EndpointSetting { status, priority: *priority },
            ));
        }
    }
    after.retain(|(id, setting)| before.get(id) != Some(setting));
    // One endpoint may take the priority that a later one gives up, so what is refused goes again.
    for _ in 0..2 {
        after.retain(|(id, setting)| model.set(id, *setting, now).is_err());
    }
    if after.is_empty() { StatusCode::NO_CONTENT } else { StatusCode::UNPROCESSABLE_ENTITY }
}
