//! The holder of the audit key.

use decigate_signing::{PrivateKey, PublicKey, Trust};
use jiff::Timestamp;

use crate::{Checkpoint, CheckpointError, Head};

/// Signs for one deployment, and recognises what its earlier keys signed.
#[derive(Clone)]
pub struct Notary {
    trust: Trust,
    pub(crate) key: PrivateKey,
}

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

    pub fn checkpoint(&self, chain: &str, head: Head, at: Timestamp) -> Checkpoint {
        Checkpoint::signed(self.deployment(), &self.key, chain, head, at)
    }

    /// Reads a stored checkpoint. To build on one unchecked would be to sign a forger's records.
    pub fn recognise(&self, chain: &str, stored: &str) -> Result<Checkpoint, CheckpointError> {
        let checkpoint: Checkpoint = stored.parse()?;
        checkpoint.verify(self.deployment(), &self.trust.audit_keys())?;
        if checkpoint.chain != chain {
            return Err(CheckpointError::OtherChain {
                chain: chain.into(),
            });
        }
        Ok(checkpoint)
    }
}
