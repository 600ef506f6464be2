//! Keeping the messages from other users of the machine, and from other sites in the browser.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CACHE_CONTROL, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use decigate_engine::sign_in::key_hash;

use super::api::Failure;

/// A site whose name resolves to loopback still sends its own name as `Host`.
pub(super) async fn require_own_origin(request: Request, next: Next) -> Result<Response, Failure> {
    let headers = request.headers();
    let host = headers
        .get(HOST)
        .and_then(|host| host.to_str().ok())
        .unwrap_or_default();
    let is_own_origin = headers
        .get(ORIGIN)
        .is_none_or(|origin| *origin == format!("http://{host}"));
    if !is_loopback(host) || !is_own_origin {
        return Err(Failure::new(
            StatusCode::FORBIDDEN,
            "open the link that `decigate label` printed",
        ));
    }
    let mut response = next.run(request).await;
    response
        .headers_mut()
        .insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}

/// Digests are compared, so the time that it takes tells nothing of the token.
pub(super) async fn require_token(
    State(digest): State<Arc<String>>,
    request: Request,
    next: Next,
) -> Result<Response, Failure> {
    let header = request
        .headers()
        .get(AUTHORIZATION)
        .and_then(|header| header.to_str().ok());
    match header.and_then(|header| header.strip_prefix("Bearer ")) {
        Some(token) if key_hash(token) == *digest => Ok(next.run(request).await),
        _ => Err(Failure::new(
            StatusCode::UNAUTHORIZED,
            "this link is not the current one; open the whole link that `decigate label` printed",
        )),
    }
}

/// Any port will do, since a tunnel may change it.
fn is_loopback(host: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else {
        return false;
    };
    let name = authority.host().trim_matches(['[', ']']);
    name == "localhost"
        || name
            .parse::<IpAddr>()
            .is_ok_and(|address| address.is_loopback())
}
