//! The bytes of a chain: sealed record lines, and signed checkpoints. `docs/audit-format.md` specifies both.

use std::fmt;
use std::io::Write;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use blake3::Hash;
use decigate_signing::{PrivateKey, PublicKey, Trust};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub(crate) const RECORD_START: &[u8] = b"{\"seq\":";
const HASH_KEY: &[u8] = b",\"hash\":\"";
const SEAL_LEN: usize = HASH_KEY.len() + 64 + 2;

/// The last record of a chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Head {
    pub seq: u64,
    #[serde(with = "hex_hash")]
    #[schemars(with = "String")]
    pub hash: Hash,
}

impl Head {
    /// Where a chain starts. It depends on deployment and name, so records cannot be moved between chains.
    pub fn origin(deployment: &str, chain: &str) -> Self {
        Self {
            seq: 0,
            hash: blake3::hash(format!("decigate chain v1\n{deployment}\n{chain}").as_bytes()),
        }
    }

    /// Appends the next record's line to `out` and returns its id. `event` is a JSON object.
    pub(crate) fn seal(
        &mut self,
        chain: &str,
        at: &str,
        event: &[u8],
        out: &mut Vec<u8>,
    ) -> String {
        let start = out.len();
        let seq = self.seq + 1;
        // The suffix keeps an id from meaning two records after a restore.
        let id = format!("{chain}-{seq}-{:012x}", fastrand::u64(..1 << 48));
        let _ = write!(out, r#"{{"seq":{seq},"id":"{id}","at":"{at}","#);
        out.extend(
            event
                .get(1..event.len().saturating_sub(1))
                .unwrap_or_default(),
        );
        *self = self.after(out.get(start..).unwrap_or_default());
        out.extend(HASH_KEY);
        out.extend(self.hash.to_hex().as_bytes());
        out.extend(b"\"}\n");
        id
    }

    /// Moves on to `line`, if it is the record that follows this head.
    pub(crate) fn follow(&mut self, line: &[u8]) -> Result<(), String> {
        let expected = self.seq + 1;
        let parts = line
            .len()
            .checked_sub(SEAL_LEN)
            .and_then(|at| line.split_at_checked(at));
        let (Some((body, seal)), Some(seq)) = (parts, seq_of(line)) else {
            return Err(format!("record {expected} is not a well-formed record"));
        };
        if seq != expected {
            return Err(format!(
                "record {expected} is missing or out of order: record {seq} stands in its place"
            ));
        }
        let next = self.after(body);
        let stated = seal
            .strip_prefix(HASH_KEY)
            .and_then(|rest| rest.strip_suffix(b"\"}"));
        if stated != Some(next.hash.to_hex().as_bytes()) {
            return Err(format!(
                "record {expected} was edited, or comes from another chain: its hash does not match"
            ));
        }
        *self = next;
        Ok(())
    }

    fn after(&self, body: &[u8]) -> Self {
        Self {
            seq: self.seq + 1,
            hash: blake3::Hasher::new()
                .update(self.hash.as_bytes())
                .update(body)
                .finalize(),
        }
    }
}

pub(crate) fn seq_of(line: &[u8]) -> Option<u64> {
    let rest = line.strip_prefix(RECORD_START)?;
    str::from_utf8(rest.get(..memchr::memchr(b',', rest)?)?)
        .ok()?
        .parse()
        .ok()
}

/// The audit key's statement that a chain had this head at this time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    pub chain: String,
    pub head: Head,
    pub at: Timestamp,
    key: String,
    signature: Vec<u8>,
}

impl Checkpoint {
    pub fn verify(&self, deployment: &str, keys: &[PublicKey]) -> Result<(), String> {
        let name = format!(
            "the checkpoint at record {} of {}",
            self.head.seq, self.chain
        );
        match keys.iter().find(|key| key.id() == self.key) {
            None => Err(format!(
                "{name} is signed by a key that was not given; after a rotation, use the newer audit.pub"
            )),
            Some(key) if key.verifies(self.message(deployment).as_bytes(), &self.signature) => {
                Ok(())
            }
            Some(_) => Err(format!("{name} has a bad signature")),
        }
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
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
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
            .ok_or_else(|| "a checkpoint is not well formed".into())
    }
}

/// Signs for one deployment, and recognises what its earlier keys signed.
#[derive(Clone)]
pub struct Notary {
    pub(crate) trust: Trust,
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

    pub(crate) fn checkpoint(&self, chain: &str, head: Head, at: Timestamp) -> Checkpoint {
        let mut checkpoint = Checkpoint {
            chain: chain.into(),
            head,
            at,
            key: self.key.public().id(),
            signature: Vec::new(),
        };
        checkpoint.signature = self
            .key
            .sign(checkpoint.message(self.deployment()).as_bytes())
            .into();
        checkpoint
    }

    /// Reads a stored checkpoint. Nothing is built on one unchecked: that would sign a forger's records.
    pub(crate) fn recognise(&self, chain: &str, stored: &str) -> Result<Checkpoint, crate::Error> {
        let checkpoint: Checkpoint = stored.parse().map_err(crate::Error::Damaged)?;
        checkpoint
            .verify(self.deployment(), &self.trust.audit_keys())
            .map_err(crate::Error::Damaged)?;
        if checkpoint.chain != chain {
            return Err(crate::Error::Damaged(format!(
                "{chain} holds a checkpoint of another chain"
            )));
        }
        Ok(checkpoint)
    }
}

mod hex_hash {
    use super::*;

    pub fn serialize<S: serde::Serializer>(hash: &Hash, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&hash.to_hex())
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Hash, D::Error> {
        String::deserialize(deserializer)?
            .parse()
            .map_err(serde::de::Error::custom)
    }
}
