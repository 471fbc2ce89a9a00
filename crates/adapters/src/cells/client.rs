//! A client for a cell that prefers HTTP/2, so that all of its watches share one connection.
//!
//! The one that kube builds speaks only HTTP/1, where each watch is a connection of its own.

use std::time::Duration;

use hyper::{Request, Response, body::Incoming};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{
        self,
        connect::{CaptureConnection, HttpConnector, capture_connection},
    },
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Config,
    client::{Body, ConfigExt},
};
use rustls::client::Resumption;
use tower::{BoxError, ServiceBuilder, ServiceExt, util::BoxCloneSyncService};

/// A silent connection is pinged after this long, and given up after as long again. Otherwise one
/// that has died would take every later call with it.
const PING: Duration = Duration::from_secs(10);
/// Longer than a watch lasts, so that the next one finds the connection in the pool.
const IDLE: Duration = Duration::from_secs(30);

/// Not kube's own type, which keeps a task and a queue for each cell.
pub(super) type Client = BoxCloneSyncService<Request<Body>, Response<Incoming>, BoxError>;

/// It never repeats a request that may have arrived, and uses no proxy.
pub(super) fn for_config(config: &Config) -> Result<Client, BoxError> {
    let mut tls = config.rustls_client_config()?;
    // Room for old sessions would take more memory than the rest of the client.
    tls.resumption = Resumption::disabled();
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_only();
    if let Some(name) = config.tls_server_name.clone() {
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?));
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    let pool = legacy::Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE)
        .http2_keep_alive_interval(PING)
        .http2_keep_alive_timeout(PING)
        .build::<_, Body>(https.enable_all_versions().wrap_connector(tcp));
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool);
    Ok(Client::new(service))
}

/// If the caller gives up before the answer, later calls take a new connection. A server that
/// hangs may still answer pings, while its load balancer knows a better one.
pub(super) async fn send(
    client: &Client,
    mut request: Request<Body>,
) -> Result<Response<Incoming>, BoxError> {
    let mut unanswered = Unanswered(Some(capture_connection(&mut request)));
    let response = client.clone().oneshot(request).await;
    unanswered.0.take();
    response
}

struct Unanswered(Option<CaptureConnection>);

impl Drop for Unanswered {
    fn drop(&mut self) {
        if let Some(captured) = &self.0
            && let Some(connection) = &*captured.connection_metadata()
        {
            connection.poison();
        }
    }
}
