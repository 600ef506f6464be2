//! Name resolution that checks each address against the backend's locality, so the one checked is
//! the one dialled.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use decigate_policies::Backend;
use futures::future::BoxFuture;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};

pub(super) type Lookup =
    Arc<dyn Fn(String) -> BoxFuture<'static, io::Result<Vec<SocketAddr>>> + Send + Sync>;

pub(super) fn system() -> Lookup {
    Arc::new(|host| {
        Box::pin(async move { Ok(tokio::net::lookup_host((host, 0)).await?.collect()) })
    })
}

pub(super) struct Vetted {
    pub backend: Backend,
    pub lookup: Lookup,
}

impl Resolve for Vetted {
    fn resolve(&self, name: Name) -> Resolving {
        let backend = self.backend.clone();
        let found = (self.lookup)(name.as_str().to_owned());
        Box::pin(async move {
            let mut addresses = found.await?;
            addresses.retain(|address| backend.admits(address.ip()));
            if addresses.is_empty() {
                return Err(format!(
                    "its host has no address in locality `{}`; check `locality` and `networks`",
                    backend.locality()
                )
                .into());
            }
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}
