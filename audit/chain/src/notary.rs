//! The holder of the audit key.

use std::collections::HashSet;

use decigate_signing::{PrivateKey, PublicKey, Trust};
use jiff::Timestamp;

use crate::{Checkpoint, CheckpointError, Head};

/// Signs for one deployment, and recognises what its earlier keys signed.
#[derive(Clone)]
pub struct Notary {
    trust: Trust,
    pub(crate) key: PrivateKey,
}

/// Signatures that one notary has found to be good, each with its message.
#[derive(Default)]
pub struct GoodSignatures(HashSet<(String, Vec<u8>)>);

impl Notary {
    pub fn new(trust: Trust, key: PrivateKey) -> Self {
        Self { trust, key }
    }

    pub fn trust(&self) -> &Trust {
        &self.trust
    }

    pub fn deployment(&self) -> &str {
        self.trust.deployment()
    }

    pub fn public_key(&self) -> PublicKey {
        self.key.public()
    }

    /// One signature covers all the heads.
    pub fn checkpoints(&self, heads: &[(&str, Head)], at: Timestamp) -> Vec<Checkpoint> {
        Checkpoint::sign(self.deployment(), &self.key, heads, at)
    }

    /// Reads a stored checkpoint. To build on one unchecked would be to sign a forger's records.
    pub fn recognise(&self, chain: &str, stored: &str) -> Result<Checkpoint, CheckpointError> {
        self.recognise_among(&mut GoodSignatures::default(), chain, stored)
    }

    /// As [`Self::recognise`], for many. The heads of a commit share a signature, which is checked
    /// once. Each head must still lead to the message that was signed.
    pub fn recognise_among(
        &self,
        good: &mut GoodSignatures,
        chain: &str,
        stored: &str,
    ) -> Result<Checkpoint, CheckpointError> {
        let checkpoint: Checkpoint = stored.parse()?;
        let signed = checkpoint.signed(self.deployment());
        if !good.0.contains(&signed) {
            checkpoint.verify(self.deployment(), &self.trust.audit_keys())?;
            good.0.insert(signed);
        }
        if checkpoint.chain != chain {
            return Err(CheckpointError::OtherChain {
                chain: chain.into(),
            });
        }
        Ok(checkpoint)
    }

    /// Signs what this release has worked out from the chain, to spare itself doing so again.
    pub fn sign_summary(&self, summary: &[u8]) -> [u8; 64] {
        self.key.sign(&self.summary_message(summary))
    }

    /// Another release may read more from the same records, so its summaries do not count.
    pub fn recognises_summary(&self, summary: &[u8], signature: &[u8]) -> bool {
        self.public_key()
            .verifies(&self.summary_message(summary), signature)
    }

    fn summary_message(&self, summary: &[u8]) -> Vec<u8> {
        let release = env!("CARGO_PKG_VERSION");
        let context = format!("decigate summary\n{}\n{release}\n", self.deployment());
        [context.as_bytes(), summary].concat()
    }
}
