//! Signed checkpoints, and their one spelling.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::display::Base64Display;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use blake3::Hash;
use decigate_signing::json::LAST_MILLISECOND;
use decigate_signing::{PrivateKey, PublicKey};
use jiff::Timestamp;

use crate::Head;
use crate::merkle::{self, Tree};

const KEY_ID_LEN: usize = 16;

/// A key's statement that a chain had this head at this time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    pub chain: String,
    pub head: Head,
    pub at: Timestamp,
    /// Leads to the root of all the heads that were signed together. Empty for a lone head.
    path: Vec<Hash>,
    seal: Seal,
}

/// One signature for all the heads of a commit.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Seal {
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
    /// A checkpoint for each of the heads, all under one signature.
    pub fn sign(
        deployment: &str,
        key: &PrivateKey,
        heads: &[(&str, Head)],
        at: Timestamp,
    ) -> Vec<Self> {
        let unsigned = Seal {
            key: key.public().id(),
            signature: Vec::new(),
        };
        let mut checkpoints = Self::under(&unsigned, heads, at);
        if let Some(first) = checkpoints.first() {
            let signature = key.sign(first.message(deployment).as_bytes());
            for checkpoint in &mut checkpoints {
                checkpoint.seal.signature = signature.into();
            }
        }
        checkpoints
    }

    /// The checkpoints that `seal` was made for, if these are its heads and its time.
    pub fn under(seal: &Seal, heads: &[(&str, Head)], at: Timestamp) -> Vec<Self> {
        let leaves = heads.iter().map(|(chain, head)| merkle::leaf(chain, *head));
        let tree = Tree::new(leaves.collect());
        let mut checkpoints = Vec::with_capacity(heads.len());
        for (index, (chain, head)) in heads.iter().enumerate() {
            checkpoints.push(Self {
                chain: (*chain).into(),
                head: *head,
                at,
                path: tree.path(index),
                seal: seal.clone(),
            });
        }
        checkpoints
    }

    pub fn seal(&self) -> &Seal {
        &self.seal
    }

    pub fn verify(&self, deployment: &str, keys: &[PublicKey]) -> Result<(), CheckpointError> {
        let chain = self.chain.clone();
        let seq = self.head.seq;
        let Some(key) = keys.iter().find(|key| key.id() == self.seal.key) else {
            return Err(CheckpointError::UnknownKey { chain, seq });
        };
        if !key.verifies(self.message(deployment).as_bytes(), &self.seal.signature) {
            return Err(CheckpointError::BadSignature { chain, seq });
        }
        Ok(())
    }

    /// The message, which names the key, and the signature: all that [`Self::verify`] goes by.
    pub(crate) fn signed(&self, deployment: &str) -> (String, Vec<u8>) {
        (self.message(deployment), self.seal.signature.clone())
    }

    fn message(&self, deployment: &str) -> String {
        let Self { chain, head, .. } = self;
        let signed = if self.path.is_empty() {
            format!("v1:{chain}:{}:{}", head.seq, head.hash)
        } else {
            let root = merkle::root_from(merkle::leaf(chain, *head), &self.path);
            format!("v2:{root}")
        };
        let at = self.at.as_millisecond();
        let key = &self.seal.key;
        format!("decigate checkpoint\n{deployment}\n{signed}:{at}:{key}")
    }

    fn parse(text: &str) -> Option<Self> {
        let fields: Vec<_> = text.split(':').collect();
        let (&[version, chain, seq, hash, at, key], rest) = fields.split_first_chunk()?;
        let (path, signature) = match (version, rest) {
            ("v1", [signature]) => (Vec::new(), signature),
            ("v2", [path, signature]) => (URL_SAFE_NO_PAD.decode(path).ok()?, signature),
            _ => return None,
        };
        let at = at
            .parse()
            .ok()
            .filter(|at| (0..=LAST_MILLISECOND).contains(at))?;
        let (siblings, _) = path.as_chunks();
        Some(Self {
            chain: chain.into(),
            head: Head {
                seq: seq.parse().ok()?,
                hash: hash.parse().ok()?,
            },
            at: Timestamp::from_millisecond(at).ok()?,
            path: siblings.iter().copied().map(Hash::from_bytes).collect(),
            seal: Seal {
                key: key.into(),
                signature: URL_SAFE_NO_PAD.decode(signature).ok()?,
            },
        })
    }
}

impl fmt::Display for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { chain, seal, .. } = self;
        let Head { seq, hash } = self.head;
        let version = if self.path.is_empty() { "v1" } else { "v2" };
        let at = self.at.as_millisecond();
        write!(f, "{version}:{chain}:{seq}:{hash}:{at}:{}:", seal.key)?;
        if !self.path.is_empty() {
            let path: Vec<_> = self.path.iter().map(|hash| *hash.as_bytes()).collect();
            let path = Base64Display::new(path.as_flattened(), &URL_SAFE_NO_PAD);
            write!(f, "{path}:")?;
        }
        Base64Display::new(&seal.signature, &URL_SAFE_NO_PAD).fmt(f)
    }
}

impl FromStr for Checkpoint {
    type Err = CheckpointError;

    fn from_str(text: &str) -> Result<Self, CheckpointError> {
        // One spelling only, so that no byte can change unnoticed.
        Self::parse(text)
            .filter(|parsed| parsed.to_string() == text)
            .ok_or(CheckpointError::Malformed)
    }
}

impl Seal {
    /// The key's id, then the signature.
    pub fn to_bytes(&self) -> Vec<u8> {
        [self.key.as_bytes(), &self.signature].concat()
    }

    /// Bytes that are not a seal give one that vouches for nothing.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let (key, signature) = bytes.split_at_checked(KEY_ID_LEN).unwrap_or_default();
        Self {
            key: String::from_utf8_lossy(key).into(),
            signature: signature.into(),
        }
    }
}
