//! The lines of an export, and the frame that a writer puts around its records.

use std::io::{self, Write};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use decigate_signing::{Der, Envelope, PublicKey, TrustFile, json};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::excerpt::{RulesProof, Texts};
pub use crate::scope::Scope;
use crate::timestamp::Stamped;
use crate::{Head, Notary};

pub(crate) const FORMAT: u32 = 2;
pub(crate) const SIGNATURE_CONTEXT: &[u8] = b"decigate export\n";
pub(crate) const SIGNATURE_KEY: &str = ",\"signature\":\"";

/// Every line of an export that is not a record.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Line {
    Header {
        format: u32,
        deployment: String,
        #[serde(deserialize_with = "json::time")]
        created: Timestamp,
        scope: Scope,
        trust: TrustFile,
    },
    /// What the deployment's chain last said of one of the tenant's chains.
    Listed {
        chain: String,
        head: Head,
        #[serde(deserialize_with = "json::time")]
        at: Timestamp,
    },
    /// A manifest that names a timestamp authority, or excuses a time.
    Terms {
        manifest: Envelope,
    },
    Timestamp {
        token: Der,
        heads: Vec<Stamped>,
    },
    Chain {
        chain: String,
        after: Head,
        archived: bool,
    },
    Checkpoint {
        checkpoint: String,
    },
    /// A device's own checkpoint of its chain.
    Device {
        key: PublicKey,
        checkpoint: String,
    },
    /// The records up to this head are not about the export's subject.
    Skip {
        to: Head,
    },
    Bundle {
        digest: String,
        manifest: Envelope,
        rules: Texts,
        #[serde(skip_serializing_if = "Option::is_none")]
        proof: Option<RulesProof>,
    },
    Trailer {
        records: u64,
        digest: String,
        key: String,
    },
}

/// The first and last millisecond of a range whose end is exclusive.
pub fn millis(from: Option<Timestamp>, to: Option<Timestamp>) -> (i64, i64) {
    let first = from.map_or(0, Timestamp::as_millisecond);
    let last = to.map_or(i64::MAX, |to| to.as_millisecond() - 1);
    (first, last)
}

/// Writes an export: a header, then what it is given, then a signed trailer.
pub struct Writer<'a, W> {
    out: W,
    notary: &'a Notary,
    /// Covers the lines that no chain covers.
    frame: blake3::Hasher,
    records: u64,
}

impl<'a, W: Write> Writer<'a, W> {
    pub fn begin(
        out: W,
        notary: &'a Notary,
        scope: &Scope,
        created: Timestamp,
    ) -> io::Result<Self> {
        let mut writer = Self {
            out,
            notary,
            frame: blake3::Hasher::new(),
            records: 0,
        };
        writer.line(&Line::Header {
            format: FORMAT,
            deployment: notary.deployment().into(),
            created,
            scope: scope.clone(),
            trust: notary.trust().file().clone(),
        })?;
        Ok(writer)
    }

    pub fn line(&mut self, line: &Line) -> io::Result<()> {
        let mut bytes = serde_json::to_vec(line)?;
        bytes.push(b'\n');
        self.frame.update(&bytes);
        self.out.write_all(&bytes)
    }

    /// Copies sealed records, each with its line ending.
    pub fn records(&mut self, lines: &[u8]) -> io::Result<()> {
        self.records += memchr::memchr_iter(b'\n', lines).count() as u64;
        self.out.write_all(lines)
    }

    /// Signs the export, and returns its number of records.
    pub fn finish(mut self) -> io::Result<u64> {
        let mut trailer = serde_json::to_vec(&Line::Trailer {
            records: self.records,
            digest: self.frame.finalize().to_hex().to_string(),
            key: self.notary.public_key().id(),
        })?;
        // The signature goes inside the closing brace.
        trailer.pop();
        let signature = self
            .notary
            .key
            .sign(&[SIGNATURE_CONTEXT, &trailer].concat());
        let signature = URL_SAFE_NO_PAD.encode(signature);
        self.out.write_all(&trailer)?;
        writeln!(self.out, "{SIGNATURE_KEY}{signature}\"}}")?;
        self.out.flush()?;
        Ok(self.records)
    }
}
