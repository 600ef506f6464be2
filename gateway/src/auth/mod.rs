//! Who is calling: an API key, a single sign-on token, a sidecar's launch token, or a local command.

pub(crate) mod sso;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use decigate_policies::Caller;

use crate::pipeline::{ErrorType, Refusal};
use crate::{Gateway, Snapshot};

/// An authenticated caller, and the one snapshot under which its request runs.
#[derive(Clone)]
#[non_exhaustive]
pub struct Principal {
    pub snapshot: Arc<Snapshot>,
    pub caller: Arc<Caller>,
    /// The name that records give it.
    pub actor: String,
}

#[derive(Default)]
pub(crate) struct Doorkeeper {
    /// Requests turned away since they were last recorded. One record each would let a stranger fill the disk.
    pub turned_away: AtomicU64,
    /// The hash of a sidecar's launch token, and the key that it stands for.
    pub sidecar: OnceLock<(String, Option<String>)>,
}

/// Keys are 256 random bits, so a fast hash is enough.
pub fn key_hash(key: &str) -> String {
    blake3::hash(key.as_bytes()).to_string()
}

impl Gateway {
    /// `credential` is what follows `Bearer`.
    pub fn authenticate(&self, credential: Option<&str>) -> Result<Principal, Refusal> {
        self.identify(credential).inspect_err(|refusal| {
            self.doorkeeper.turned_away.fetch_add(1, Ordering::Relaxed);
            self.metrics.refused(refusal.error_type);
        })
    }

    fn identify(&self, credential: Option<&str>) -> Result<Principal, Refusal> {
        let refuse = |message| Refusal::new(ErrorType::Authentication, message);
        let missing = || {
            Refusal::new(
                ErrorType::MissingKey,
                "send `Authorization: Bearer KEY`; `decigate caller add` makes a key",
            )
        };
        let credential = credential
            .map(str::trim)
            .filter(|credential| !credential.is_empty())
            .ok_or_else(missing)?;
        let snapshot = self.snapshot();
        let mut hash = key_hash(credential);
        match self
            .doorkeeper
            .sidecar
            .get()
            .filter(|(token, _)| *token == hash)
        {
            Some((_, Some(key))) => hash = key_hash(key),
            Some((_, None)) => return Ok(Principal::local(snapshot, None)),
            None => {}
        }
        let (caller, actor) = match snapshot.rules.book.caller_by_key_hash(&hash) {
            Some(caller) => (caller.clone(), caller.name.clone()),
            None if credential.matches('.').count() == 2 => {
                self.sign_on(&snapshot, credential).map_err(refuse)?
            }
            None => {
                return Err(refuse(
                    "the key is not known; a new key works once the bundle has been signed",
                ));
            }
        };
        if caller.expires.is_some_and(|expires| expires <= self.now()) {
            return Err(refuse("the key has expired; ask for a new one"));
        }
        let principal = Principal {
            snapshot,
            caller,
            actor,
        };
        self.require_unsuspended(&principal)?;
        Ok(principal)
    }

    pub(crate) fn require_unsuspended(&self, principal: &Principal) -> Result<(), Refusal> {
        let suspended = &self.log.controls().suspended;
        if suspended.is_empty()
            || !suspended.contains(&format!("{}/{}", principal.tenant(), principal.actor))
        {
            return Ok(());
        }
        Err(Refusal::new(
            ErrorType::Authentication,
            "the key is suspended; an operator can run `decigate caller resume`",
        ))
    }
}

impl Principal {
    /// Whoever runs a command on this machine without a key: data of class `unknown`, and no grants.
    pub fn local(snapshot: Arc<Snapshot>, spec: Option<&str>) -> Self {
        let book = &snapshot.rules.book;
        let caller =
            Arc::new(book.local_caller(spec.and_then(|id| book.specs.get(id)).map(Arc::as_ref)));
        Self {
            actor: caller.name.clone(),
            caller,
            snapshot,
        }
    }

    pub fn tenant(&self) -> &str {
        &self.caller.tenant.name
    }
}
