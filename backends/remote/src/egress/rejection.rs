//! What a status other than 2xx means.
//!
//! Servers say "too long" and "too many options" with a 400, as they do a malformed request, so
//! only the body tells them apart. It may repeat the request, so nothing of it leaves this file.

use std::time::{Duration, SystemTime};

use decigate_specs::Reason;
use reqwest::Response;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::{Fault, bounded};

const MAX_BODY: usize = 256 << 10;
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);

/// Where servers put their own words. A validation error's copy of the input is at none of these.
const MESSAGES: [&str; 9] = [
    "/detail",
    "/detail/error_type",
    "/detail/message",
    "/error",
    "/error/code",
    "/error/message",
    "/error/type",
    "/error_type",
    "/message",
];
const TOO_MANY_OPTIONS: [&str; 6] = [
    "too many choice",         // Jev, laya-serve
    "too many score levels",   // Jev, laya-serve
    "too many answer options", // laya-serve
    "options for this model",  // vLLM
    "can label at most",       // SGLang
    "more than 26 options",    // SGLang
];
/// Another Decigate, whose model answers only choices.
const WRONG_KIND: [&str; 1] = ["needs_labels: "];
const TOO_LONG: [&str; 9] = [
    "input_too_long: ",          // Decigate
    "state too large",           // laya-serve
    "max_tokens_exceeded",       // Jev
    "exceed_context_size_error", // llama.cpp
    "context_length_exceeded",   // OpenAI
    "maximum context length",    // vLLM, SGLang
    "maximum model length",      // vLLM
    "model's context length",    // SGLang
    "maximum allowed length",    // SGLang
];

pub(super) async fn fault(response: Response) -> Fault {
    let status = response.status().as_u16();
    match (status, retry_after(response.headers(), SystemTime::now())) {
        (429 | 529, wait) | (408 | 500.., wait @ Some(_)) => Fault::Busy {
            retry_after: wait.unwrap_or_default(),
        },
        (408 | 500.., None) => Fault::Outage { sent: true },
        (400..=499, _) => {
            let body = bounded(response, MAX_BODY).await.ok().flatten();
            Fault::Final(reason(status, &body.unwrap_or_default()))
        }
        _ => Fault::Final(Reason::BackendInvalid),
    }
}

fn reason(status: u16, body: &[u8]) -> Reason {
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    let messages = MESSAGES.iter().filter_map(|at| json.pointer(at)?.as_str());
    let said = Vec::from_iter(messages).join("\n").to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
    match status {
        403 if is_from_firewall(body) => Reason::BackendBlocked,
        401 | 403 => Reason::BackendCredentials,
        400 | 413 | 422 if says(&TOO_MANY_OPTIONS) => Reason::Unsupported,
        422 if says(&WRONG_KIND) => Reason::Unsupported,
        400 | 413 | 422 if says(&TOO_LONG) => Reason::InputTooLong,
        _ => Reason::BackendRefused,
    }
}

/// A page, or Cloudflare's bare code. A model server's own errors are JSON.
fn is_from_firewall(body: &[u8]) -> bool {
    let body = body.trim_ascii_start();
    body.starts_with(b"<") || body.starts_with(b"error code:")
}

/// As Jev's SDKs read it: `retry-after-ms`, or else `Retry-After` as seconds or a date.
pub(super) fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let text = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let number = |name, per_second: f64| {
        Duration::try_from_secs_f64(text(name)?.parse::<f64>().ok()? / per_second).ok()
    };
    let until_date = || {
        let date = httpdate::parse_http_date(text("retry-after")?).ok()?;
        Some(date.duration_since(now).unwrap_or_default())
    };
    let wait = number("retry-after-ms", 1000.0)
        .or_else(|| number("retry-after", 1.0))
        .or_else(until_date)?;
    Some(wait.min(LONGEST_WAIT))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_limit_is_told_from_a_refusal_by_the_servers_own_words() {
        let chat = |message| json!({"error": {"message": message, "code": 400}});
        let too_long = [
            json!({"detail": {"error_type": "max_tokens_exceeded"}}),
            json!({"error": {"type": "exceed_context_size_error"}}),
            json!({"error": {"code": "context_length_exceeded"}}),
            chat("This model's maximum context length is 4096 tokens."),
            json!({"message": "The input (9 tokens) is longer than the model's context length"}),
        ];
        let too_many = [
            json!({"detail": "Too many choices. Must have at most 255 choices."}),
            json!({"detail": "Too many score levels. Must have at most 10 levels."}),
            chat("question 'q': at most 26 options for this model"),
            json!({"message": "question 'q': more than 26 options needs added tokens"}),
        ];
        let refused = [
            json!({"detail": {"error_type": "api_usage_error", "message": "Unknown model"}}),
            json!({"detail": [{"input": "max_tokens_exceeded, too many choices"}]}),
            chat("Unsupported parameter: 'max_tokens' is not supported with this model."),
        ];
        for (bodies, expected) in [
            (&too_long[..], Reason::InputTooLong),
            (&too_many, Reason::Unsupported),
            (&refused, Reason::BackendRefused),
        ] {
            for body in bodies {
                assert_eq!(reason(400, body.to_string().as_bytes()), expected, "{body}");
            }
        }
        for (message, expected) in [
            ("needs_labels: Without a head", Reason::Unsupported),
            ("input_too_long: Send less", Reason::InputTooLong),
            ("unsupported_language: Not read", Reason::BackendRefused),
        ] {
            let body = json!({"detail": {"error_type": "unanswerable", "message": message}});
            assert_eq!(reason(422, body.to_string().as_bytes()), expected);
        }
        let too_large = br#"{"detail": "state too large (50001 > 50000 chars)"}"#;
        assert_eq!(reason(413, too_large), Reason::InputTooLong);
        assert_eq!(reason(413, b"<html>"), Reason::BackendRefused);
    }

    #[test]
    fn a_firewalls_page_is_not_a_bad_key() {
        assert_eq!(reason(403, b"\n<!DOCTYPE html>"), Reason::BackendBlocked);
        assert_eq!(reason(403, b"error code: 1010"), Reason::BackendBlocked);
        assert_eq!(reason(403, b"{}"), Reason::BackendCredentials);
        assert_eq!(reason(401, b"<html>"), Reason::BackendCredentials);
    }

    #[test]
    fn a_wait_may_be_milliseconds_a_fraction_or_a_date() {
        let now = httpdate::parse_http_date("Fri, 01 Jan 2027 00:00:00 GMT").unwrap();
        let millis = |pairs: &[(&'static str, &str)]| {
            let mut headers = HeaderMap::new();
            for (name, value) in pairs {
                headers.insert(*name, value.parse().unwrap());
            }
            retry_after(&headers, now).map(|wait| wait.as_millis())
        };
        let after = |value| millis(&[("retry-after", value)]);
        let both = |value| millis(&[("retry-after-ms", value), ("retry-after", "9")]);
        assert_eq!([both("250"), both("soon")], [Some(250), Some(9000)]);
        assert_eq!(after("1.5"), Some(1500));
        assert_eq!(after("Fri, 01 Jan 2027 00:00:07 GMT"), Some(7000));
        assert_eq!(after("Thu, 31 Dec 2026 00:00:00 GMT"), Some(0));
        assert_eq!(after("1e15"), Some(LONGEST_WAIT.as_millis()));
        assert_eq!(["-1", "NaN", "inf"].map(after), [None; 3]);
    }
}
