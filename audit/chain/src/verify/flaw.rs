//! Why an export does not verify.

use std::{fmt, io};

use decigate_specs::counted;
use jiff::{SignedDuration, Timestamp};

use super::wait::Wait;
use crate::{BrokenLink, CheckpointError};

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("could not read the export: {0}")]
    Unreadable(#[from] io::Error),
    #[error("the export has format {0}, which this release cannot read; upgrade Decigate")]
    NewerFormat(u64),
    #[error("line {line}: {flaw}")]
    Invalid { line: u64, flaw: Flaw },
}

/// What is wrong with one line. Names that no signature has covered yet are shown escaped.
#[derive(Debug, thiserror::Error)]
pub enum Flaw {
    #[error("the export is cut short after {}: it has no trailer", counted(.records, "record"))]
    NoTrailer { records: u64 },
    #[error("the export is cut short in the middle of a line")]
    PartLine,
    #[error("something was added after the trailer")]
    AfterTrailer,
    #[error(
        "an editor or a transfer changed the line endings or encoding; use the file as exported"
    )]
    Recoded,
    #[error("this is not a line of a Decigate export")]
    NotALine,
    #[error("this is not a line of a Decigate export (after record {seq} of {chain})")]
    NotALineAfter { chain: String, seq: u64 },
    #[error("no export has format {0}")]
    Format(u32),
    #[error("an export has one header, on its first line")]
    Header,
    #[error(transparent)]
    Signing(#[from] decigate_signing::Error),
    #[error("the key given is not an audit key of the deployment that made this export")]
    WrongKey,
    #[error(transparent)]
    Checkpoint(#[from] CheckpointError),
    #[error("{kept}: {cause}")]
    KeptCheckpoint {
        kept: String,
        cause: CheckpointError,
    },
    #[error("a manifest does not have the digest stated for it")]
    ManifestDigest,
    #[error("a {0} stands outside any chain")]
    OutsideChain(&'static str),
    #[error("a record is not well formed")]
    Record,
    #[error("in {chain}, {link}")]
    Link { chain: String, link: BrokenLink },
    #[error("chain {} is repeated, or is not the export's tenant", .0.escape_default())]
    UnwantedChain(String),
    #[error(
        "chain {} is out of order: {first} comes first, and bundles last",
        .chain.escape_default()
    )]
    ChainOrder { chain: String, first: String },
    #[error("chain {} does not start at its origin", .0.escape_default())]
    Origin(String),
    #[error("record {seq} of {chain} is not the one in {kept}: the chain was rewritten{restore}")]
    Rewritten {
        chain: String,
        seq: u64,
        kept: String,
        restore: RestoreNote,
    },
    #[error(
        "{kept} shows record {seq} of {chain}, but the export ends at {end}: the chain was rolled \
         back{restore}, unless the export is older than that record"
    )]
    RolledBack {
        chain: String,
        seq: u64,
        end: u64,
        kept: String,
        restore: RestoreNote,
    },
    #[error("{kept} was altered: record {seq} of {chain} has another id")]
    OtherId {
        chain: String,
        seq: u64,
        kept: String,
    },
    #[error("a {0} line is out of place")]
    Misplaced(&'static str),
    #[error("in {chain}, the device did not sign the records after {seq}")]
    NotTheDevices { chain: String, seq: u64 },
    #[error("in {chain}, record {seq} is missing: the chain was cut short")]
    CutShort { chain: String, seq: u64 },
    #[error("in {chain}, records {first} to {last} are not the ones that were signed")]
    NotAsSigned {
        chain: String,
        first: u64,
        last: u64,
    },
    #[error("in {chain}, no checkpoint covers the records after {seq}")]
    Unsigned { chain: String, seq: u64 },
    #[error("in {chain}, records up to {seq} are left out, and were not archived")]
    StartLeftOut { chain: String, seq: u64 },
    #[error(
        "the trailer is not signed by the key given; after a rotation, use the newer audit.pub"
    )]
    TrailerSignature,
    #[error(
        "the export is not the one that its trailer signs: lines were changed, added or removed"
    )]
    NotAsInTrailer,
    #[error("chain {} is left out", .0.escape_default())]
    ChainLeftOut(String),
    #[error(
        "{0} is about another tenant, another time or archived records, so it says nothing of \
         this export; check it against the export or segment that covers it"
    )]
    Irrelevant(String),
    #[error("records name bundle {0}, whose manifest is left out")]
    ManifestLeftOut(String),
    #[error("the rules of bundle version {version} lack the proof that the officers signed them")]
    RulesUnproved { version: u64 },
    #[error("a timestamp's heads do not lead to one root")]
    TimestampedHeads,
    #[error("a timestamp does not verify: {0}")]
    Token(String),
    #[error("record {seq} of {chain} is not the one that was timestamped: the chain was rewritten")]
    NotAsTimestamped { chain: String, seq: u64 },
    #[error(
        "record {seq} of {chain} was timestamped, but the chain ends at record {end}: it was \
         rolled back"
    )]
    EndsBeforeTimestamp { chain: String, seq: u64, end: u64 },
    #[error("record {seq} of {chain} is dated {at:.0}, after its own timestamp of {stamped:.0}")]
    Postdated {
        chain: String,
        seq: u64,
        at: Timestamp,
        stamped: Timestamp,
    },
    #[error(
        "{wait}, and the limit is {limit:#}: this history may have been made later than it \
         claims. If the authority could not be reached then, the officers can excuse that time"
    )]
    Backdated { wait: Wait, limit: SignedDuration },
}

/// The chain's last declared restore, which may explain a flaw.
#[derive(Debug)]
pub struct RestoreNote(pub Option<u64>);

impl fmt::Display for RestoreNote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(seq) => write!(f, " (it declares a restore at record {seq})"),
            None => Ok(()),
        }
    }
}
