//! Refusals. A message says what to do next, and never quotes the caller.

use std::borrow::Cow;

use decigate_policies::{Backend, Verdict};
use decigate_specs::{Locality, Reason, named_enum};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The most that a request's body may hold.
pub const MAX_REQUEST_BYTES: usize = 4 << 20;

macro_rules! error_types {
    ($($variant:ident = $code:literal: $status:literal,)+) => {
        named_enum! {
            /// The stable code of a refusal.
            ErrorType { $($variant = $code,)+ }
        }

        impl ErrorType {
            /// The HTTP status. Jev's SDKs retry 408, 429 and every 5xx, so what is permanent is
            /// another 4xx.
            pub fn status(self) -> u16 {
                match self { $(Self::$variant => $status,)+ }
            }
        }
    };
}

error_types! {
    Usage = "api_usage_error": 400,
    MissingKey = "missing_api_key": 401,
    Authentication = "authentication_error": 401,
    Policy = "policy_refusal": 403,
    Tripwire = "tripwire_escalation": 403,
    BundleExpired = "bundle_expired": 403,
    NotFound = "not_found": 404,
    Method = "method_not_allowed": 405,
    Timeout = "request_timeout": 408,
    Conflict = "conflict": 409,
    TooLarge = "request_too_large": 413,
    MediaType = "unsupported_media_type": 415,
    Validation = "validation_error": 422,
    Unanswerable = "unanswerable": 422,
    UpstreamRefused = "upstream_refused": 422,
    RateLimit = "rate_limit": 429,
    Internal = "internal_error": 500,
    UpstreamCredentials = "upstream_authentication_error": 502,
    UpstreamInvalid = "upstream_invalid": 502,
    Unavailable = "backend_unavailable": 503,
    Overloaded = "overloaded": 503,
    Audit = "audit_failed": 503,
}

/// The `detail` of an error.
#[derive(Clone, Debug, Serialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub error_type: ErrorType,
    pub message: Cow<'static, str>,
    /// Seconds, for the `Retry-After` header.
    #[serde(skip)]
    pub retry_after: Option<u32>,
    /// Why a question went unanswered, if that is what it stands for.
    #[serde(skip)]
    pub reason: Option<Reason>,
    #[serde(skip)]
    pub by_backend: Vec<Shortfall>,
}

/// Why one backend gave no answer.
#[derive(Clone, Debug)]
pub struct Shortfall {
    pub backend: String,
    pub locality: Locality,
    pub reason: Reason,
    pub message: String,
}

impl Shortfall {
    pub(crate) fn new(backend: &Backend, reason: Reason, message: impl Into<String>) -> Self {
        Self {
            backend: backend.name.clone(),
            locality: backend.locality(),
            reason,
            message: message.into(),
        }
    }
}

impl Refusal {
    pub fn new(error_type: ErrorType, message: impl Into<Cow<'static, str>>) -> Self {
        Self {
            error_type,
            message: message.into(),
            retry_after: matches!(error_type.status(), 429 | 503).then_some(1),
            reason: None,
            by_backend: Vec::new(),
        }
    }

    pub fn invalid(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(ErrorType::Validation, message)
    }

    pub fn policy(what: &str, verdict: &Verdict) -> Self {
        Self::new(ErrorType::Policy, format!("{what}: {verdict}"))
    }

    pub fn not_json(error: &serde_json::Error) -> Self {
        let message = format!("the body is not acceptable JSON: {error}");
        Self::new(ErrorType::Usage, message)
    }

    pub fn too_large() -> Self {
        let limit = MAX_REQUEST_BYTES >> 20;
        let message = format!("the body is over {limit} MiB, after any decompression; send less");
        Self::new(ErrorType::TooLarge, message)
    }

    pub fn audit_failed() -> Self {
        Self::new(
            ErrorType::Audit,
            "the audit store is unavailable, so nothing can be released; try again, or run \
             `decigate doctor`",
        )
    }

    pub fn internal() -> Self {
        Self::new(
            ErrorType::Internal,
            "the gateway failed while deciding; try again, and report this as a bug",
        )
    }

    pub fn bundle_expired() -> Self {
        Self::new(ErrorType::BundleExpired, Reason::BundleExpired.help())
    }

    /// The refusal that stands for an unanswered question. Of several reasons, the one that a retry
    /// may cure wins.
    pub(crate) fn unanswered(reasons: &[Reason]) -> Option<Self> {
        const BY_PRIORITY: &[(ErrorType, &[Reason])] = &[
            (ErrorType::BundleExpired, &[Reason::BundleExpired]),
            (ErrorType::UpstreamRefused, &[Reason::BackendRefused]),
            (
                ErrorType::UpstreamCredentials,
                &[Reason::BackendCredentials],
            ),
            (ErrorType::Overloaded, &[Reason::Overloaded]),
            (
                ErrorType::UpstreamInvalid,
                &[Reason::BackendInvalid, Reason::IncompleteScores],
            ),
            (ErrorType::Unavailable, &[Reason::BackendUnavailable]),
            (ErrorType::UpstreamRefused, &[Reason::BackendBlocked]),
            (
                ErrorType::Unanswerable,
                &[
                    Reason::InputTooLong,
                    Reason::EmptyInput,
                    Reason::NeedsLabels,
                    Reason::Unsupported,
                    Reason::UnsupportedLanguage,
                ],
            ),
            (ErrorType::Unavailable, &[Reason::ModelMissing]),
            (ErrorType::Policy, &[Reason::NoEligibleBackend]),
        ];
        BY_PRIORITY.iter().find_map(|(error_type, causes)| {
            let reason = causes.iter().find(|cause| reasons.contains(cause))?;
            Some(Self {
                reason: Some(*reason),
                ..Self::new(*error_type, format!("{reason}: {}", reason.help()))
            })
        })
    }
}
