//! `/v1/sync`. A device has no key: its signature on the records says who it is.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::HeaderValue;
use axum::http::header::ACCESS_CONTROL_ALLOW_ORIGIN;
use axum::response::Response;
use decigate_chain::SignedControls;
use decigate_device::upload::{MAX_BYTES, Refused, Stored, Upload};
use decigate_engine::{ErrorType, Refusal};

use crate::transport::{Shared, json, read_body, respond_holding};

pub(crate) async fn upload(State(shared): State<Arc<Shared>>, body: Body) -> Response {
    let mut response = match receive(body).await {
        Err(refusal) => refuse(&refusal, None, None),
        Ok(upload) => {
            let synced = shared.gateway.sync(&upload).await;
            let controls = shared.gateway.controls_for(&upload).await;
            match synced {
                Ok(stored) => json(&Stored { stored, controls }),
                Err(error) => refuse(&error.refusal(), error.next(), controls),
            }
        }
    };
    // No cookie or key counts here, so a page of any origin may read its own reply.
    let any = HeaderValue::from_static("*");
    response
        .headers_mut()
        .insert(ACCESS_CONTROL_ALLOW_ORIGIN, any);
    response
}

async fn receive(mut body: Body) -> Result<Upload, Refusal> {
    let mut bytes = Vec::new();
    read_body(&mut body, &mut bytes, MAX_BYTES).await?;
    if bytes.len() > MAX_BYTES {
        let message = format!("an upload is at most {} KiB; send less", MAX_BYTES >> 10);
        return Err(Refusal::new(ErrorType::TooLarge, message));
    }
    // The parser's own words could quote the body.
    let malformed = |_| Refusal::invalid("this is not an upload; send what the device gave you");
    serde_json::from_slice(&bytes).map_err(malformed)
}

fn refuse(refusal: &Refusal, next: Option<u64>, controls: Option<SignedControls>) -> Response {
    let refused = Refused {
        detail: refusal,
        next,
        controls,
    };
    respond_holding(None, Some(refusal), None, &refused)
}
