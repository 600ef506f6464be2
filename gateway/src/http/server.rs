//! Accepting connections: TLS, timeouts, a cap, and a graceful stop.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;

use crate::{Deployment, Gateway};

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:8420";
const DEFAULT_CONNECTIONS: usize = 4096;
const RESERVED_FILES: u64 = 192;
/// For a handshake, for headers, and for an idle connection.
const HEAD_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_HEAD: usize = 64 << 10;
const STOP_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Server {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    connections: usize,
}

impl Server {
    /// Refuses to expose keys and content to a network in the clear.
    pub async fn bind(address: &str, deployment: &Deployment) -> Result<Self> {
        let settings = &deployment.settings;
        let resolved = tokio::net::lookup_host(address)
            .await
            .ok()
            .and_then(|mut found| found.next());
        let resolved = resolved.with_context(|| {
            format!("`{address}` is not an address; write it as {DEFAULT_ADDRESS}")
        })?;
        ensure!(
            resolved.ip().is_loopback() || settings.tls.is_some() || settings.proxy_terminates_tls,
            "{address} is beyond loopback, which needs TLS; in decigate.toml add [tls] with cert and key, or set proxy_terminates_tls = true"
        );
        let tls = super::tls::acceptor(deployment)?;
        let listener = TcpListener::bind(resolved)
            .await
            .with_context(|| format!("cannot listen on {address}; choose another with --listen"))?;
        // Idle strangers must not take the files that a commit needs. Each connection may also need one to a backend.
        let files = rlimit::increase_nofile_limit(1 << 20)?.saturating_sub(RESERVED_FILES);
        let connections = settings
            .max_connections
            .map_or(DEFAULT_CONNECTIONS, usize::from)
            .min((files / 2).max(8) as usize);
        Ok(Self {
            listener,
            tls,
            connections,
        })
    }

    pub fn address(&self) -> Result<SocketAddr> {
        Ok(self.listener.local_addr()?)
    }

    /// Serves a gateway until `stop`, then finishes what is under way.
    pub async fn serve(self, gateway: Arc<Gateway>, stop: impl Future<Output = ()>) {
        let started = gateway.now();
        self.run(super::router(gateway.clone()), stop).await;
        drop(timeout(STOP_TIMEOUT, gateway.finish()).await);
        gateway.tally_turned_away(started).await;
        if let Ok(store) = gateway.log.reader().await {
            store.close().await;
        }
        gateway.flush_traces().await;
    }

    pub(crate) async fn run(self, router: Router, stop: impl Future<Output = ()>) {
        let graceful = GracefulShutdown::new();
        let slots = Arc::new(Semaphore::new(self.connections));
        let accepting = async {
            // At the cap, further connections wait in the kernel's queue.
            while let Ok(slot) = slots.clone().acquire_owned().await {
                let Ok((stream, _)) = self.listener.accept().await else {
                    tokio::time::sleep(Duration::from_millis(50)).await;
                    continue;
                };
                drop(stream.set_nodelay(true));
                let tls = self.tls.clone();
                let service = TowerToHyperService::new(router.clone());
                let watcher = graceful.watcher();
                tokio::spawn(async move {
                    let stream = match tls {
                        None => Either::Left(stream),
                        Some(tls) => Either::Right(Box::new(
                            timeout(HEAD_TIMEOUT, tls.accept(stream)).await.ok()?.ok()?,
                        )),
                    };
                    let mut builder = http1::Builder::new();
                    builder
                        .timer(TokioTimer::new())
                        .header_read_timeout(HEAD_TIMEOUT)
                        .max_header_size(MAX_HEAD);
                    drop(
                        watcher
                            .watch(builder.serve_connection(TokioIo::new(stream), service))
                            .await,
                    );
                    Some(slot)
                });
            }
        };
        tokio::select! {
            () = accepting => {}
            () = stop => {}
        }
        drop(self.listener);
        drop(timeout(STOP_TIMEOUT, graceful.shutdown()).await);
    }
}
