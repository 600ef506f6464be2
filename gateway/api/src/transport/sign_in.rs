//! Reading a request's credential, and telling a client how to get one.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::header::{AUTHORIZATION, HOST, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use decigate_engine::{Principal, Refusal};
use decigate_runtime::Gateway;

use super::connection::Connection;
use super::respond::header;
use super::shared::Shared;
use crate::service::{Client, Refused};

pub(crate) const METADATA: &str = "/.well-known/oauth-protected-resource";

impl FromRequestParts<Arc<Shared>> for Client {
    type Rejection = Response;

    async fn from_request_parts(head: &mut Parts, shared: &Arc<Shared>) -> Result<Self, Response> {
        let gateway = &shared.gateway;
        let principal = identify(gateway, head).map_err(|response| *response)?;
        Self::new(gateway, principal).map_err(|refusal| unauthorised(gateway, head, refusal))
    }
}

pub(super) fn identify(gateway: &Gateway, head: &Parts) -> Result<Principal, Box<Response>> {
    let credential =
        match header(&head.headers, AUTHORIZATION).and_then(|value| value.split_once(' ')) {
            Some((scheme, credential)) if scheme.eq_ignore_ascii_case("bearer") => Some(credential),
            _ => None,
        };
    let principal = gateway
        .identify(credential)
        .map_err(|refusal| unauthorised(gateway, head, refusal))?;
    if let Some(connection) = head.extensions.get::<Arc<Connection>>() {
        connection.signed_in();
    }
    Ok(principal)
}

/// Makes a 401 say how to sign in.
pub(crate) fn with_challenge(
    gateway: &Gateway,
    headers: &HeaderMap,
    mut response: Response,
) -> Response {
    if response.status() != StatusCode::UNAUTHORIZED {
        return response;
    }
    let has_issuer = !gateway.snapshot().rules.book.site.issuer.is_empty();
    let challenge = match own_url(gateway, headers) {
        Some(url) if has_issuer => format!("Bearer resource_metadata=\"{url}{METADATA}\""),
        _ => "Bearer".into(),
    };
    if let Ok(challenge) = HeaderValue::try_from(challenge) {
        response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
    }
    response
}

/// The address by which this client reaches the gateway.
pub(crate) fn own_url(gateway: &Gateway, headers: &HeaderMap) -> Option<String> {
    let settings = &gateway.deployment.settings;
    if let Some(url) = &settings.public_url {
        return Some(url.as_str().trim_end_matches('/').to_owned());
    }
    let scheme = if settings.tls.is_some() || settings.proxy_terminates_tls {
        "https"
    } else {
        "http"
    };
    let host: Authority = header(headers, HOST)?.parse().ok()?;
    Some(format!("{scheme}://{host}"))
}

fn unauthorised(gateway: &Gateway, head: &Parts, refusal: Refusal) -> Response {
    with_challenge(gateway, &head.headers, Refused(refusal).into_response())
}
