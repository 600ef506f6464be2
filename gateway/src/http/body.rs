//! Reading a request's body, within limits on time, size and size after decompression.

use std::io::Read;
use std::time::Duration;

use axum::body::Body;
use axum::http::HeaderMap;
use axum::http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, EXPECT};
use decigate_specs::json;
use http_body_util::BodyExt;
use serde_json::Value;
use tokio::time::timeout;

use super::header;
use crate::pipeline::{ErrorType, Refusal};

pub const MAX_BODY: usize = 4 << 20;
const READ_TIMEOUT: Duration = Duration::from_secs(15);
const DISCARD_TIMEOUT: Duration = Duration::from_secs(1);
/// The largest zstd window accepted: 16 MiB.
const MAX_WINDOW_LOG: u32 = 24;

/// The body as JSON; or else whatever text it holds, for the tripwires, and why it is refused.
pub async fn read_json(headers: &HeaderMap, body: Body) -> (Value, Option<Refusal>) {
    let mut bytes = Vec::new();
    let refusal = match read(headers, body, &mut bytes)
        .await
        .map(|()| json::parse(&bytes))
    {
        Ok(Ok(value)) => return (value, None),
        Err(refusal) if refusal.error_type == ErrorType::TooLarge => {
            return (Value::Null, Some(refusal));
        }
        Err(refusal) => refusal,
        Ok(Err(_))
            if header(headers, CONTENT_TYPE).is_some_and(|kind| kind.starts_with("multipart/")) =>
        {
            Refusal::new(
                ErrorType::MediaType,
                "images cannot be scanned, so they are not accepted; send JSON",
            )
        }
        Ok(Err(error)) => Refusal::new(
            ErrorType::Usage,
            format!("the body is not acceptable JSON: {error}"),
        ),
    };
    (json::salvage(&bytes).into(), Some(refusal))
}

/// Leaves in `bytes` whatever arrived, also on an error.
async fn read(headers: &HeaderMap, mut body: Body, bytes: &mut Vec<u8>) -> Result<(), Refusal> {
    let declared = header(headers, CONTENT_LENGTH)
        .and_then(|length| length.parse::<usize>().ok())
        .unwrap_or(0);
    let reading = async {
        while declared.max(bytes.len()) <= MAX_BODY
            && let Some(frame) = body.frame().await
        {
            let frame = frame.map_err(|_| {
                Refusal::new(ErrorType::Usage, "the body was cut short; send it again")
            })?;
            bytes.extend_from_slice(frame.data_ref().map_or(&[][..], |data| data));
        }
        Ok(())
    };
    timeout(READ_TIMEOUT, reading).await.unwrap_or_else(|_| {
        Err(Refusal::new(
            ErrorType::Timeout,
            "the body took too long; send it again",
        ))
    })?;
    if declared.max(bytes.len()) > MAX_BODY {
        // A client that is still sending would see a reset, and not the refusal.
        if !headers.contains_key(EXPECT) {
            tokio::spawn(timeout(DISCARD_TIMEOUT, async move {
                while let Some(Ok(_)) = body.frame().await {}
            }));
        }
        return Err(too_large());
    }
    match header(headers, CONTENT_ENCODING)
        .map(str::to_ascii_lowercase)
        .as_deref()
    {
        None | Some("identity") => Ok(()),
        Some("zstd") => match decompress(bytes) {
            Ok(plain) if plain.len() > MAX_BODY => Err(too_large()),
            Ok(plain) => {
                *bytes = plain;
                Ok(())
            }
            Err(_) => Err(Refusal::new(
                ErrorType::Usage,
                "the body is not zstd with a window of at most 16 MiB",
            )),
        },
        Some(_) => Err(Refusal::new(
            ErrorType::MediaType,
            "send the body uncompressed, or with zstd",
        )),
    }
}

fn decompress(bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut decoder = zstd::Decoder::with_buffer(bytes)?;
    let mut plain = Vec::new();
    decoder.window_log_max(MAX_WINDOW_LOG)?;
    decoder.take(MAX_BODY as u64 + 1).read_to_end(&mut plain)?;
    Ok(plain)
}

fn too_large() -> Refusal {
    Refusal::new(
        ErrorType::TooLarge,
        format!(
            "the body is over {} MiB, after any decompression; send less",
            MAX_BODY >> 20
        ),
    )
}
