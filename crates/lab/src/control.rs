//! The fault switches, for another process to reach.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};

use crate::credentials::{Login, client_trusting, install_crypto};
use crate::fault::Fault;
use crate::fleet::Fleet;
use crate::info::{Info, Service};
use crate::net::{Port, Server};
use crate::switch::Switch;
use crate::wait::PATIENCE;

pub fn start(fleet: &Arc<Fleet>) -> Result<(Server, Service)> {
    let login = fleet.site.secrets.login("control-password")?;
    let Login { username, password, .. } = login.clone();
    let target = Arc::clone(fleet);
    let handler = move |headers: HeaderMap, Json((fault, switch)): Json<(Fault, Switch)>| async move {
        if !login.admits(&headers) {
            return (StatusCode::UNAUTHORIZED, "wrong password".to_owned());
        }
        // A task of its own, so that a caller who gives up leaves no switch half thrown.
        let thrown = tokio::spawn(async move { fault.set(&target, switch).await });
        match thrown.await.unwrap_or_else(|error| Err(error.into())) {
            Ok(()) => (StatusCode::OK, String::new()),
            Err(error) => (StatusCode::BAD_REQUEST, format!("{error:#}")),
        }
    };
    let server = fleet.site.serve(Port::any()?, Router::new().route("/", post(handler)))?;
    let service = Service { url: server.url(), username, password };
    Ok((server, service))
}

/// Throws a fault switch of the lab that another process runs in `dir`.
pub async fn send_fault(dir: &Path, fault: &Fault, switch: Switch) -> Result<()> {
    install_crypto();
    let Info { ca, control, .. } = Info::read(dir)?;
    let http = client_trusting(&std::fs::read_to_string(ca)?)?.timeout(PATIENCE).build()?;
    let call = http.post(control.url).basic_auth(control.username, Some(control.password));
    let reply = call.json(&(fault, switch)).send().await;
    let reply = reply.with_context(|| format!("the lab in {} does not answer", dir.display()))?;
    ensure!(reply.status().is_success(), "{}", reply.text().await?);
    Ok(())
}
