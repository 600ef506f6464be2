//! The labelling page, and the loopback server behind it.

mod api;
mod guard;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::Path;
use axum::routing::get;
use axum::{Router, middleware};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use decigate_engine::sign_in::key_hash;
use decigate_runtime::deployment::random_bytes;
use decigate_workbench::labelling::Session;
use include_dir::{Dir, include_dir};
use tokio::net::TcpListener;

use crate::console;

static FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/labelling");

#[derive(Debug, thiserror::Error)]
pub enum PageError {
    #[error("`{0}` is not an address; write it as 127.0.0.1:8421")]
    NotAnAddress(String),
    #[error(
        "the labelling page listens on loopback only; to share the work, run `decigate label` on \
         each machine with the file in a shared folder"
    )]
    NotLoopback,
    #[error("cannot listen on {address}; choose another with --listen: {cause}")]
    Listen {
        address: SocketAddr,
        cause: io::Error,
    },
    #[error(transparent)]
    Token(#[from] decigate_runtime::Error),
}

pub struct Page {
    listener: TcpListener,
    pub address: SocketAddr,
    token: String,
}

impl Page {
    pub async fn bind(address: &str) -> Result<Self, PageError> {
        let literal = address.replacen("localhost", "127.0.0.1", 1);
        let address: SocketAddr = literal
            .parse()
            .map_err(|_| PageError::NotAnAddress(address.into()))?;
        if !address.ip().is_loopback() {
            return Err(PageError::NotLoopback);
        }
        let cannot_listen = |cause| PageError::Listen { address, cause };
        let listener = TcpListener::bind(address).await.map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        Ok(Self {
            listener,
            address,
            token: BASE64_URL_SAFE_NO_PAD.encode(random_bytes()?),
        })
    }

    /// The token is in the fragment, which a browser sends nowhere.
    pub fn link(&self) -> String {
        format!("http://{}/#token={}", self.address, self.token)
    }

    /// Serves until `stop`, then finishes what is under way.
    pub async fn serve(
        self,
        session: Arc<Session>,
        stop: impl Future<Output = ()> + Send + 'static,
    ) -> io::Result<()> {
        let token =
            middleware::from_fn_with_state(Arc::new(key_hash(&self.token)), guard::require_token);
        let router = Router::new()
            .route(
                "/",
                get(async || console::file_of(&FILES, "index.html", &[])),
            )
            .route(
                "/assets/{name}",
                get(async |Path(name): Path<String>| console::file_of(&FILES, &name, &[])),
            )
            .route("/console/assets/{*path}", get(console::asset))
            .merge(api::routes(session).route_layer(token))
            .layer(middleware::from_fn(guard::require_own_origin));
        axum::serve(self.listener, router)
            .with_graceful_shutdown(stop)
            .await
    }
}
