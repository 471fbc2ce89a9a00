//! Ports that stay reserved, and HTTP servers that can go away and come back.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use hyper::server::conn::{http1, http2};
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Notify;
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use crate::shared::Shared;

const HTTP_2: &[u8] = b"h2";

/// Offers HTTP/2 as well, as an API server does. Such a request has no [`Connection`].
pub fn with_http_2(tls: &TlsAcceptor) -> TlsAcceptor {
    let mut config = rustls::ServerConfig::clone(tls.config());
    config.alpn_protocols = vec![HTTP_2.into(), b"http/1.1".into()];
    Arc::new(config).into()
}

/// A TCP port that the kernel gives to nobody else, even while its server is down.
///
/// It is held by a socket that is bound but never listens. With `SO_REUSEADDR` on both, Linux lets
/// a server listen there too, whether in this process or in a child.
pub struct Port {
    /// Where its server is to listen.
    pub address: SocketAddr,
    _holder: TcpSocket,
}

impl Port {
    /// Reserves a free port on 127.0.0.1.
    pub fn any() -> Result<Self> {
        Self::at((Ipv4Addr::LOCALHOST, 0).into())
    }

    /// Reserves the port of `address`, or a free one there if that is 0.
    pub fn at(address: SocketAddr) -> Result<Self> {
        let holder = bound(address)?;
        Ok(Self { address: holder.local_addr()?, _holder: holder })
    }
}

fn bound(address: SocketAddr) -> Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(address).with_context(|| format!("binding {address}"))?;
    Ok(socket)
}

/// The connection that a request came on. Handlers get it as an extension.
#[derive(Clone, Default)]
pub struct Connection(Arc<Notify>);

impl Connection {
    /// Closes the connection without a reply.
    pub async fn hang_up<T>(&self) -> T {
        self.0.notify_one();
        std::future::pending().await
    }

    /// A reference whose strong count is zero once the connection is closed.
    pub fn downgrade(&self) -> Weak<Notify> {
        Arc::downgrade(&self.0)
    }
}

/// An HTTP server on a reserved port.
pub struct Server {
    port: Port,
    tls: Option<TlsAcceptor>,
    router: Router,
    task: Shared<Option<JoinHandle<()>>>,
}

impl Server {
    pub fn start(port: Port, tls: Option<TlsAcceptor>, router: Router) -> Result<Self> {
        let server = Self::stopped(port, tls, router);
        server.resume()?;
        Ok(server)
    }

    /// A server that refuses connections until [`Server::resume`].
    pub fn stopped(port: Port, tls: Option<TlsAcceptor>, router: Router) -> Self {
        Self { port, tls, router, task: Shared::default() }
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address())
    }

    pub fn resume(&self) -> Result<()> {
        let mut task = self.task.lock();
        if task.is_none() {
            let listener = bound(self.address())?.listen(1024)?;
            *task = Some(tokio::spawn(accept(listener, self.tls.clone(), self.router.clone())));
        }
        Ok(())
    }

    /// Cuts every connection and refuses new ones.
    pub async fn stop(&self) {
        let task = self.task.lock().take();
        if let Some(task) = task {
            task.abort();
            let _ = task.await;
        }
    }
}

async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>, router: Router) {
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(connections.spawn(greet(stream, tls.clone(), router.clone()))),
            // Probably out of file descriptors, so do not spin.
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
        while connections.try_join_next().is_some() {}
    }
}

async fn greet(stream: TcpStream, tls: Option<TlsAcceptor>, router: Router) {
    let _ = stream.set_nodelay(true);
    match tls {
        None => serve(stream, router).await,
        Some(tls) => match tls.accept(stream).await {
            Ok(stream) if stream.get_ref().1.alpn_protocol() == Some(HTTP_2) => {
                let (server, router) =
                    (http2::Builder::new(TokioExecutor::new()), TowerToHyperService::new(router));
                let _ = server.serve_connection(TokioIo::new(stream), router).await;
            }
            Ok(stream) => serve(stream, router).await,
            Err(_) => {}
        },
    }
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, router: Router) {
    let connection = Connection::default();
    let router = TowerToHyperService::new(router);
    let service = service_fn(|mut request: hyper::Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(connection.clone());
        router.call(request)
    });
    tokio::select! {
        _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service) => {}
        () = connection.0.notified() => {}
    }
}
