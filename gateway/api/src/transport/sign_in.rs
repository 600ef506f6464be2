//! Reading a request's credential, and telling a client how to get one.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::header::{AUTHORIZATION, HOST, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use decigate_engine::{Principal, Refusal};
use decigate_policies::{Issuer, Site};
use decigate_runtime::Gateway;
use indexmap::IndexSet;

use super::connection::Connection;
use super::respond::header;
use super::shared::Shared;
use crate::service::{Client, Refused};

pub(crate) const METADATA: &str = "/.well-known/oauth-protected-resource";
/// Each is a protected resource of its own.
pub(crate) const MCP_PATHS: [&str; 2] = ["/mcp", "/mcp/"];

impl FromRequestParts<Arc<Shared>> for Client {
    type Rejection = Response;

    async fn from_request_parts(head: &mut Parts, shared: &Arc<Shared>) -> Result<Self, Response> {
        let gateway = &shared.gateway;
        let principal = identify(gateway, head)
            .await
            .map_err(|response| *response)?;
        Self::new(gateway, principal).map_err(|refusal| unauthorised(gateway, head, refusal))
    }
}

pub(super) async fn identify(gateway: &Gateway, head: &Parts) -> Result<Principal, Box<Response>> {
    let credential =
        match header(&head.headers, AUTHORIZATION).and_then(|value| value.split_once(' ')) {
            Some((scheme, credential)) if scheme.eq_ignore_ascii_case("bearer") => Some(credential),
            _ => None,
        };
    gateway.fetch_keys_for(credential).await;
    let principal = gateway
        .identify(credential)
        .map_err(|refusal| unauthorised(gateway, head, refusal))?;
    if let Some(connection) = head.extensions.get::<Arc<Connection>>() {
        connection.signed_in();
    }
    Ok(principal)
}

/// Makes a 401 say how to sign in to the gateway.
pub(crate) fn with_challenge(
    gateway: &Gateway,
    headers: &HeaderMap,
    response: Response,
) -> Response {
    challenged(gateway, headers, "", response)
}

/// As [`with_challenge`]. An MCP client holds the metadata's `resource` against the URL that it
/// called, as RFC 9728 says, so that endpoint has metadata of its own.
pub(crate) fn with_challenge_for(gateway: &Gateway, head: &Parts, response: Response) -> Response {
    let resource = MCP_PATHS.into_iter().find(|path| *path == head.uri.path());
    challenged(gateway, &head.headers, resource.unwrap_or(""), response)
}

fn challenged(
    gateway: &Gateway,
    headers: &HeaderMap,
    resource: &str,
    mut response: Response,
) -> Response {
    if response.status() != StatusCode::UNAUTHORIZED {
        return response;
    }
    let snapshot = gateway.snapshot();
    let site = &snapshot.rules.book.site;
    let challenge = match own_url(gateway, headers) {
        Some(url) if !site.issuer.is_empty() => format!(
            "Bearer resource_metadata=\"{url}{METADATA}{resource}\", scope=\"{}\"",
            scopes(site).join(" ")
        ),
        _ => "Bearer".into(),
    };
    if let Ok(challenge) = HeaderValue::try_from(challenge) {
        response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
    }
    response
}

/// What a client should ask its issuer for.
pub(crate) fn scopes(site: &Site) -> Vec<&str> {
    let all: IndexSet<_> = site.issuer.values().flat_map(Issuer::scopes).collect();
    Vec::from_iter(all)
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
    with_challenge_for(gateway, head, Refused(refusal).into_response())
}
