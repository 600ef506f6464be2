//! The checks that every call passes before and after `connectrpc` has it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::body::Body;
use axum::extract::{FromRequest, Request, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_ENCODING, CONTENT_LENGTH};
use axum::http::{HeaderValue, request::Parts};
use axum::response::Response;
use axum::routing::post;
use connectrpc::envelope::Envelope;
use connectrpc::{ConnectError, ConnectRpcService, Protocol};
use decigate_engine::{Dialect, ErrorType, Refusal};
use decigate_proto::v1::{SYSTEM_ONE_SERVICE_SERVICE_NAME, SystemOneServiceServer};
use decigate_runtime::Gateway;
use http_body_util::BodyExt;
use tokio::sync::Mutex;
use tower::ServiceExt;

use super::exchange::Exchange;
use super::refusals;
use super::rpcs::Rpcs;
use super::sent::Sent;
use crate::transport::{Shared, Upload, with_challenge};

/// Each method, and the kind of decision that it asks for.
const METHODS: [(&str, Option<Dialect>); 5] = [
    ("Decide", Some(Dialect::Jev)),
    ("DecideBatch", Some(Dialect::Jev)),
    ("DecideSpec", Some(Dialect::Decide)),
    ("ListBackends", None),
    ("SelfTest", None),
];

pub(crate) fn routes() -> Router<Arc<Shared>> {
    let mut router = Router::new();
    for (method, dialect) in METHODS {
        let path = format!("/{SYSTEM_ONE_SERVICE_SERVICE_NAME}/{method}");
        let handler = move |State(shared), request| handle(shared, dialect, request);
        router = router.route(&path, post(handler));
    }
    router
}

async fn handle(shared: Arc<Shared>, dialect: Option<Dialect>, request: Request) -> Response {
    let gateway = &shared.gateway;
    let headers = request.headers().clone();
    let served = match Upload::from_request(request, &shared).await {
        Ok(upload) => serve(gateway, upload, dialect).await,
        Err(mut rejection) => {
            let refusal = rejection.extensions_mut().remove();
            Err(refusals::bare(
                gateway,
                refusal.unwrap_or_else(Refusal::internal),
            ))
        }
    };
    let mut response = match served {
        Ok(response) => response,
        Err(error) => error.into_http_response(&headers).map(Body::new),
    };
    let no_store = HeaderValue::from_static("no-store");
    response.headers_mut().insert(CACHE_CONTROL, no_store);
    with_challenge(gateway, &headers, response)
}

async fn serve(
    gateway: &Arc<Gateway>,
    mut upload: Upload,
    dialect: Option<Dialect>,
) -> Result<Response, ConnectError> {
    let head = upload.head.clone();
    let principal = upload.principal.clone();
    let sent = Sent::read(&mut upload).await;
    let exchange = Arc::new(Exchange {
        gateway: gateway.clone(),
        upload: Mutex::new(upload),
        sent,
        taken: AtomicBool::new(false),
    });
    let serving = async {
        if let Some(fault) = &exchange.sent.fault {
            return Err(exchange.turn_away(dialect, fault.clone()).await);
        }
        let service = ConnectRpcService::new(SystemOneServiceServer::new(Rpcs(exchange.clone())));
        let Ok(response) = service.oneshot(plain_request(head, &exchange.sent)).await;
        if !exchange.taken.load(Ordering::Acquire) {
            // The library's own error could quote the message.
            let message = "the body is not this method's request; see systemone.proto";
            let refusal = Refusal::new(ErrorType::Usage, message);
            return Err(exchange.turn_away(dialect, refusal).await);
        }
        Ok(response)
    };
    let size = exchange.sent.bytes.len();
    let response = gateway.lanes.run(principal.tenant(), size, serving).await?;
    // The reply counts against its tenant's budget until it has been written.
    let ticket = exchange.upload.lock().await.take_ticket();
    Ok(response.map(|body| {
        Body::new(body.map_err(move |never| {
            let _held = &ticket;
            never
        }))
    }))
}

/// The request, with its message as the gateway has read it. Invariant 1: it has no deadline, since
/// a decision is seen through whether or not its caller waits.
fn plain_request(mut head: Parts, sent: &Sent) -> Request {
    head.headers.remove(CONTENT_LENGTH);
    head.headers.remove(CONTENT_ENCODING);
    head.headers.remove("grpc-encoding");
    for protocol in [Protocol::Connect, Protocol::Grpc] {
        head.headers.remove(protocol.timeout_header());
    }
    let mut body = sent.bytes.clone();
    if sent.is_framed {
        body = Envelope::data(body).encode();
    }
    Request::from_parts(head, body.into())
}
