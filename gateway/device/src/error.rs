//! Why a device could not open or sync. A decision has no error: its reply says what went wrong.

use decigate_engine::bundle::BundleError;

use crate::platform::StorageError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("this is not a deployment's trust.json: {0}")]
    Trust(decigate_signing::Error),
    #[error(transparent)]
    Bundle(#[from] BundleError),
    #[error("the bundle has no caller `{name}`; {hint}")]
    UnknownCaller { name: String, hint: String },

    #[error("{file} does not have its pinned SHA-256; take it from `decigate device files`")]
    CorruptModel { file: &'static str },
    #[error(transparent)]
    Model(#[from] decigate_sentence::Error),

    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error("the stored records are damaged, or are another deployment's; start a new store")]
    Damaged,

    #[error("sync is off; it needs a [tenant.{tenant}.sync] table in the signed bundle")]
    NoGrant { tenant: String },
    #[error("the bundle has expired, and its sync grant with it; load a newer one")]
    GrantExpired,
    #[error("record {seq} is of class {class}, which the sync grant does not cover")]
    NotCovered {
        seq: u64,
        class: decigate_specs::DataClass,
    },
    #[error("the gateway refused the upload: {message}")]
    Refused { message: String },
    #[error("the reply is not a gateway's; check the grant's `destination`")]
    StrangeReply,
    #[error(
        "the reply's controls were not signed for this device; check the grant's `destination`"
    )]
    ForeignControls,
    #[error(
        "the reply has no controls, so a hold or suspension may have been missed; sync again, and \
         if this lasts, have an operator run `decigate doctor`"
    )]
    NoControls,
    #[error(
        "the gateway cannot read this device's bundle, so a hold may have been missed; give the \
         device the bundle that is in force, and sync again"
    )]
    HoldsUnknown,
    #[error(
        "the gateway holds other records under this device's key, as after a restore of the \
         device's storage; start a new store, and enrol it"
    )]
    Forked,
}
