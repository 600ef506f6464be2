//! The bundle in force, and one decision from a typed request to its release.
//!
//! Start with [`decide()`]. The engine has no runtime, clock, file or socket: it reaches the world
//! through a [`Host`], so a server, a browser and an app all run the same rules.
#![expect(
    async_fn_in_trait,
    reason = "a browser's futures are not Send, so no bound is stated; a native host's are inferred"
)]

mod accounting;
mod answers;
pub mod bundle;
mod case;
mod citation;
mod clearance;
pub mod concern;
pub mod conclusion;
mod confidence;
mod decide;
mod engine;
mod extracted;
mod extraction;
mod fields;
pub mod gate;
mod guards;
mod host;
mod in_force;
mod intake;
mod judge;
mod judgement;
pub mod message;
mod observer;
mod passages;
mod preferences;
pub mod readiness;
mod record;
mod refusal;
mod release;
mod reply;
mod request;
mod results;
mod route_reason;
pub mod router;
pub mod salvage;
pub mod screening;
mod session;
mod shadow;
pub mod sign_in;
pub mod stream;
mod token_kind;
pub mod track_record;
pub mod trial;
pub mod tripwires;

pub use citation::Citation;
pub use confidence::Confidence;
pub use decide::{Decided, Submission, decide};
pub use engine::Engine;
pub use extracted::{Extracted, Item};
pub use host::{Admission, Chance, Clock, ControlFeed, Host, Token, Tokens};
pub use in_force::{InForce, Snapshot};
pub use judgement::Judged;
pub use observer::{Observer, Step};
pub use passages::passages_of;
pub use preferences::{Preferences, Reach};
pub use refusal::{ErrorType, MAX_REQUEST_BYTES, Refusal, Shortfall};
pub use reply::{Audit, QuestionResult, Reply, Tripwire};
pub use request::{
    AdviceRequest, DecideRequest, Dialect, EXTRACT_ROUTE, Malformed, Options, SCAN_ROUTE,
    STREAM_ROUTE, ScanRequest, Task,
};
pub use session::Session;
pub use shadow::Shadow;
pub use sign_in::Principal;

#[cfg(test)]
mod tests;
