//! Calls that leave the process: permit, disclosure record, request; and the same again for each retry.

use std::path::Path;
use std::time::{Duration, Instant};

use bytes::Bytes;
use decigate_policies::{Backend, BackendKind};
use decigate_specs::Reason;
use reqwest::header::HeaderValue;
use url::Url;

use crate::breaker::Breaker;
use crate::egress::{BackendLine, Credentials, Fault};
use crate::{Authority, Error};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3);
const DEFAULT_RETRIES: u8 = 1;
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
/// A retry must leave this much of the deadline to the next backend.
const RESERVE: Duration = Duration::from_millis(1500);

pub(crate) struct Remote {
    /// The error says which secret is absent.
    pub line: Result<BackendLine, Error>,
    pub breaker: Breaker,
    pub timeout: Duration,
    retries: u8,
}

impl Remote {
    /// An absent secret leaves the backend not ready; one that is present but unusable is an error.
    pub fn new<'a>(
        backend: &Backend,
        mut url: Url,
        proxy: Option<&Url>,
        file: impl Fn(&str) -> Option<&'a [u8]>,
        home: &Path,
    ) -> Result<Self, Error> {
        if backend.kind == BackendKind::Systemone {
            let base = url
                .path()
                .trim_end_matches('/')
                .trim_end_matches("/systemone")
                .trim_end_matches("/v1")
                .to_owned();
            url.set_path(&format!("{base}/v1/systemone"));
        }
        let read = |path: &String| {
            std::fs::read_to_string(home.join(path))
                .map_err(|error| Error(format!("cannot read {path}: {error}")))
        };
        let from_env = |name: &String| {
            // Compose and shells turn a variable that is not set into an empty one.
            std::env::var(name)
                .ok()
                .filter(|secret| !secret.trim().is_empty())
                .ok_or_else(|| Error(format!("set the environment variable {name}")))
        };
        let secret = backend
            .secret_env
            .as_ref()
            .map(from_env)
            .or_else(|| backend.secret_file.as_ref().map(read));
        let line = match (
            secret.transpose(),
            backend.client_key_file.as_ref().map(read).transpose(),
        ) {
            (Err(absent), _) | (_, Err(absent)) => Err(absent),
            (Ok(secret), Ok(client_key)) => {
                let credentials = Credentials {
                    authorization: secret.as_deref().map(bearer).transpose()?,
                    ca: backend.ca.as_deref().and_then(&file),
                    identity: backend
                        .client_cert
                        .as_deref()
                        .and_then(&file)
                        .zip(client_key.as_deref().map(str::as_bytes)),
                };
                Ok(BackendLine::new(backend, url, proxy, credentials)?)
            }
        };
        let timeout = backend
            .timeout_ms
            .map_or(DEFAULT_TIMEOUT, Duration::from_millis);
        Ok(Self {
            line,
            breaker: Breaker::default(),
            timeout,
            retries: backend.retries.unwrap_or(DEFAULT_RETRIES),
        })
    }

    /// Sends `body` until it is answered, refused or out of time. `read` validates the answer.
    pub async fn call<T, Read: Future<Output = Result<T, Reason>>>(
        &self,
        body: Bytes,
        deadline: Instant,
        authority: &mut impl Authority,
        read: impl Fn(Bytes) -> Read,
    ) -> Result<T, Reason> {
        let line = self.line.as_ref().map_err(|_| Reason::BackendCredentials)?;
        for attempt in 0..=self.retries {
            let permit = authority.permit().ok_or(Reason::NoEligibleBackend)?;
            if Instant::now() >= deadline || !self.breaker.admits(Instant::now()) {
                authority.attempted(None, Some(Reason::BackendUnavailable));
                break;
            }
            let disclosure = authority
                .disclose(&permit)
                .await
                .ok_or(Reason::BackendUnavailable)?;
            // The commit brought every stop up to date, so this second look is the one that counts.
            let sent = match authority.permit() {
                Some(permit) => {
                    let timeout = self
                        .timeout
                        .min(deadline.saturating_duration_since(Instant::now()));
                    let sent = line.send(permit, &disclosure, body.clone(), timeout).await;
                    self.breaker
                        .record(matches!(sent, Err(Fault::Outage { .. })), Instant::now());
                    sent
                }
                None => Err(Fault::Final(Reason::NoEligibleBackend)),
            };
            let result = match sent {
                Ok(reply) => read(reply).await,
                Err(Fault::Final(reason)) => Err(reason),
                Err(Fault::Outage { retry_after }) => {
                    authority.attempted(Some(&disclosure), Some(Reason::BackendUnavailable));
                    let backoff = FIRST_BACKOFF
                        .mul_f64(2f64.powi(attempt.min(6).into()) * (0.5 + fastrand::f64()));
                    let wait = backoff.max(retry_after);
                    if attempt == self.retries
                        || Instant::now() + wait + self.timeout + RESERVE > deadline
                    {
                        break;
                    }
                    tokio::time::sleep(wait).await;
                    continue;
                }
            };
            authority.attempted(Some(&disclosure), result.as_ref().err().copied());
            return result;
        }
        Err(Reason::BackendUnavailable)
    }
}

fn bearer(secret: &str) -> Result<HeaderValue, Error> {
    let secret = secret.trim_start_matches('\u{feff}').trim();
    let usable = !secret.is_empty() && secret.bytes().all(|byte| byte.is_ascii_graphic());
    let header = HeaderValue::try_from(format!("Bearer {secret}"))
        .ok()
        .filter(|_| usable);
    let mut header = header.ok_or_else(|| {
        Error("its secret is empty, or holds a space or a line break; keep the key alone".into())
    })?;
    header.set_sensitive(true);
    Ok(header)
}
