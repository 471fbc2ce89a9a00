//! The probes and the metrics.

use std::{io, net::SocketAddr, sync::Arc};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header},
    response::IntoResponse,
    routing::get,
};

use crate::{
    cache::Cache,
    metrics::{self, Metrics},
};

/// Binds the address, and returns the server.
pub(crate) async fn serve(
    address: SocketAddr,
    cache: Arc<Cache>,
    metrics: Arc<Metrics>,
) -> io::Result<impl Future<Output = ()>> {
    let listener = tokio::net::TcpListener::bind(address).await?;
    tracing::info!(address = %listener.local_addr()?, "listening");
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .with_state(cache)
        .route("/metrics", get(scrape))
        .with_state(metrics);
    Ok(async move {
        if let Err(error) = axum::serve(listener, routes).await {
            tracing::error!(%error, "the probes' server stopped");
        }
    })
}

async fn scrape(State(metrics): State<Arc<Metrics>>) -> Result<impl IntoResponse, StatusCode> {
    let page = metrics.render().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], page))
}

/// A follower is ready too, or a rolling update of the operator could never finish.
async fn ready(State(cache): State<Arc<Cache>>) -> (StatusCode, &'static str) {
    if cache.is_synced() {
        (StatusCode::OK, "ok\n")
    } else {
        (
            StatusCode::SERVICE_UNAVAILABLE,
            "the hub's objects have not been listed yet; see the log\n",
        )
    }
}
