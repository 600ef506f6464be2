//! The body of `POST /v1/sync`, and its reply.

use decigate_chain::record::Decision;
use decigate_chain::{Head, SignedControls};
use decigate_policies::{Rulebook, SyncGrant};
use decigate_specs::DataClass;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub const ROUTE: &str = "/v1/sync";
pub const MAX_BYTES: usize = 512 << 10;

/// A run of one device's records. Its checkpoint is its only credential.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename = "SyncUpload")]
pub struct Upload {
    /// The grant that the device sends them under.
    pub grant: SyncGrant,
    /// The digest of the bundle that it runs. Without it, the reply has no controls.
    #[serde(default)]
    pub bundle: Option<String>,
    /// Sealed records, each with its line ending. With none, the upload only asks for the reply.
    pub records: String,
    /// The device's signature on the last of them, or else on its chain's origin.
    pub checkpoint: String,
}

/// The last record that the gateway has of the device's chain.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename = "SyncReply")]
pub struct Stored {
    pub stored: Head,
    /// The tenant's holds, suspensions and demotions, signed for this device by the audit key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Map<String, Value>>")]
    pub controls: Option<SignedControls>,
}

/// An error's body.
#[derive(Serialize, Deserialize)]
pub struct Refused<Detail> {
    pub detail: Detail,
    /// After a gap, the record to send the chain from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<u64>,
    /// An enrolled device is told these even when its records are refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub controls: Option<SignedControls>,
}

/// A class of the data that this record is about, if the grant does not cover it.
pub fn uncovered(grant: &SyncGrant, decision: &Decision, book: &Rulebook) -> Option<DataClass> {
    let context = &decision.context;
    let spec = context.spec.as_ref().and_then(|id| book.specs.get(id));
    let of_spec = spec
        .filter(|spec| spec.is_sensitive())
        .map(|_| DataClass::Phi);
    let classes = [Some(context.data_class), context.claimed_class, of_spec];
    let mut classes = classes.into_iter().flatten();
    classes.find(|&class| !grant.covers(class))
}
