//! Keyed digests, which stand in for content. A plain hash of a short text could be guessed.

use serde::Serialize;
use serde_json::Value;

/// The secret behind every digest in a deployment's records.
#[derive(Clone)]
pub struct DigestKey([u8; 32]);

impl DigestKey {
    pub fn new(secret: [u8; 32]) -> Self {
        Self(secret)
    }

    /// 128 bits, bound to chain and field, so that one patient cannot be followed across tenants.
    pub fn of(&self, chain: &str, field: &str, value: &(impl Serialize + ?Sized)) -> String {
        let mut bytes = Vec::with_capacity(512);
        // Writing JSON values to memory cannot fail.
        let _ = serde_json::to_writer(&mut bytes, &(chain, field, value));
        let mut digest = blake3::keyed_hash(&self.0, &bytes).to_hex();
        digest.truncate(32);
        digest.to_string()
    }

    /// The digest of a state. Key order is ignored: a host's stored copy may not have kept it.
    pub fn of_state(&self, chain: &str, state: &Value) -> String {
        if state.is_string() {
            return self.of(chain, "input", state);
        }
        let mut sorted = state.clone();
        sorted.sort_all_objects();
        self.of(chain, "input", &sorted)
    }
}
