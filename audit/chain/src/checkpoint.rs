//! Signed checkpoints, and their one spelling.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use decigate_signing::{PrivateKey, PublicKey};
use jiff::Timestamp;

use crate::Head;

/// The audit key's statement that a chain had this head at this time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    pub chain: String,
    pub head: Head,
    pub at: Timestamp,
    key: String,
    signature: Vec<u8>,
}

/// Why a checkpoint vouches for nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CheckpointError {
    #[error("a checkpoint is not well formed")]
    Malformed,
    #[error(
        "the checkpoint at record {seq} of {chain} is signed by a key that was not given; \
         after a rotation, use the newer audit.pub"
    )]
    UnknownKey { chain: String, seq: u64 },
    #[error("the checkpoint at record {seq} of {chain} has a bad signature")]
    BadSignature { chain: String, seq: u64 },
    #[error("{chain} holds a checkpoint of another chain")]
    OtherChain { chain: String },
}

impl Checkpoint {
    pub(crate) fn signed(
        deployment: &str,
        key: &PrivateKey,
        chain: &str,
        head: Head,
        at: Timestamp,
    ) -> Self {
        let mut checkpoint = Self {
            chain: chain.into(),
            head,
            at,
            key: key.public().id(),
            signature: Vec::new(),
        };
        checkpoint.signature = key.sign(checkpoint.message(deployment).as_bytes()).into();
        checkpoint
    }

    pub fn verify(&self, deployment: &str, keys: &[PublicKey]) -> Result<(), CheckpointError> {
        let chain = self.chain.clone();
        let seq = self.head.seq;
        let Some(key) = keys.iter().find(|key| key.id() == self.key) else {
            return Err(CheckpointError::UnknownKey { chain, seq });
        };
        if !key.verifies(self.message(deployment).as_bytes(), &self.signature) {
            return Err(CheckpointError::BadSignature { chain, seq });
        }
        Ok(())
    }

    fn statement(&self) -> String {
        format!(
            "v1:{}:{}:{}:{}:{}",
            self.chain,
            self.head.seq,
            self.head.hash,
            self.at.as_millisecond(),
            self.key
        )
    }

    fn message(&self, deployment: &str) -> String {
        format!("decigate checkpoint\n{deployment}\n{}", self.statement())
    }
}

impl fmt::Display for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}:{}",
            self.statement(),
            URL_SAFE_NO_PAD.encode(&self.signature)
        )
    }
}

impl FromStr for Checkpoint {
    type Err = CheckpointError;

    fn from_str(text: &str) -> Result<Self, CheckpointError> {
        let parse = || {
            let ["v1", chain, seq, hash, at, key, signature] =
                text.split(':').collect::<Vec<_>>()[..]
            else {
                return None;
            };
            Some(Self {
                chain: chain.into(),
                head: Head {
                    seq: seq.parse().ok()?,
                    hash: hash.parse().ok()?,
                },
                at: Timestamp::from_millisecond(at.parse().ok()?).ok()?,
                key: key.into(),
                signature: URL_SAFE_NO_PAD.decode(signature).ok()?,
            })
        };
        // One spelling only, so that no byte can change unnoticed.
        parse()
            .filter(|parsed| parsed.to_string() == text)
            .ok_or(CheckpointError::Malformed)
    }
}
