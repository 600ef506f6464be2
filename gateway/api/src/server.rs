//! Accepting connections: TLS, timeouts, a cap, and a graceful stop.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use decigate_runtime::{Deployment, Gateway};
use tokio::net::{TcpListener, TcpSocket};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::TaskTracker;

use crate::conversation::Conversation;
use crate::routes;
use crate::tls::{self, TlsError};
use crate::transport::Connections;

pub use decigate_runtime::settings::DEFAULT_ADDRESS;
const DEFAULT_CONNECTIONS: usize = 4096;
/// Connections that the kernel keeps, with their requests, while the gateway is stalled.
const BACKLOG: u32 = 4096;
const RESERVED_FILES: u64 = 192;
/// Above the 60 seconds for which a load balancer usually keeps a connection.
const DEFAULT_IDLE_SECONDS: u32 = 75;
const STOP_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Server {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    connections: Arc<Connections>,
}

#[derive(Debug, thiserror::Error)]
pub enum BindError {
    #[error("`{0}` is not an address; write it as {DEFAULT_ADDRESS}")]
    NotAnAddress(String),
    #[error(
        "{0} is beyond loopback, which needs TLS; in decigate.toml add [tls] with cert and key, or \
         set proxy_terminates_tls = true"
    )]
    NeedsTls(String),
    #[error("cannot listen on {address}; choose another with --listen: {cause}")]
    Listen { address: String, cause: io::Error },
    #[error("cannot raise the limit on open files: {0}")]
    FileLimit(io::Error),
    #[error(transparent)]
    Tls(#[from] TlsError),
}

impl Server {
    /// Refuses to expose keys and content to a network in the clear.
    pub async fn bind(address: &str, deployment: &Deployment) -> Result<Self, BindError> {
        let settings = &deployment.settings;
        let resolved = tokio::net::lookup_host(address)
            .await
            .ok()
            .and_then(|mut found| found.next());
        let resolved = resolved.ok_or_else(|| BindError::NotAnAddress(address.into()))?;
        if !resolved.ip().is_loopback() && settings.tls.is_none() && !settings.proxy_terminates_tls
        {
            return Err(BindError::NeedsTls(address.into()));
        }
        let tls = tls::acceptor(deployment)?;
        let listener = listen(resolved).map_err(|cause| BindError::Listen {
            address: address.into(),
            cause,
        })?;
        // Idle strangers must not take the files that a commit needs. Each connection may also need
        // one to a backend.
        let files = rlimit::increase_nofile_limit(1 << 20).map_err(BindError::FileLimit)?;
        let affordable = (files.saturating_sub(RESERVED_FILES) / 2).max(8) as usize;
        let wanted = settings
            .max_connections
            .map_or(DEFAULT_CONNECTIONS, usize::from);
        let idle_seconds = settings
            .idle_timeout_seconds
            .map_or(DEFAULT_IDLE_SECONDS, u32::from);
        let idle_timeout = Duration::from_secs(idle_seconds.into());
        Ok(Self {
            listener,
            tls,
            connections: Connections::new(wanted.min(affordable), idle_timeout),
        })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Serves a gateway until `stop`, then finishes what is under way.
    pub async fn serve(self, gateway: Arc<Gateway>, stop: impl Future<Output = ()>) {
        self.run(routes::router(gateway.clone()), stop).await;
        drop(timeout(STOP_TIMEOUT, gateway.finish()).await);
        // Closing a connection folds SQLite's write-ahead log into the database.
        if let Ok(store) = gateway.deployment.store().await {
            store.close().await;
        }
    }

    pub async fn run(self, router: Router, stop: impl Future<Output = ()>) {
        let tasks = TaskTracker::new();
        let accepting = async {
            loop {
                let Ok((stream, _)) = self.listener.accept().await else {
                    sleep(Duration::from_millis(50)).await;
                    continue;
                };
                drop(stream.set_nodelay(true));
                let place = self.connections.admit(stream).await;
                let conversation = Conversation {
                    place,
                    router: router.clone(),
                    tasks: tasks.clone(),
                };
                conversation.start(self.tls.clone());
            }
        };
        tokio::select! {
            _ = accepting => {}
            () = stop => {}
        }
        drop(self.listener);
        self.connections.close_all();
        tasks.close();
        drop(timeout(STOP_TIMEOUT, tasks.wait()).await);
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}
