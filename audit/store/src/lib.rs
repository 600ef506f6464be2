//! The audit log in SQLite or Postgres: commits, searches, exports and backups.

mod anchors;
pub mod backup;
mod bundles;
mod clock;
mod commit;
mod commits;
mod compress;
mod controls;
mod directory;
mod error;
pub mod export;
mod export_timestamps;
mod filter;
mod format_1;
mod heads;
mod housekeeping;
mod index;
mod lane;
mod lines;
mod location;
mod log;
mod matches;
mod migration;
mod omission;
mod position;
#[cfg(feature = "postgres")]
mod postgres;
mod query;
mod queue;
mod range;
mod readers;
mod reserve;
mod runs;
mod scan;
mod seal;
mod segments;
mod shared;
mod space;
mod sql;
mod store;
mod turn;
mod unfiled;
mod upload;
mod urgency;
mod writer;

pub use anchors::{AnchorTurn, Lanes, Round};
pub use clock::Clock;
pub use commit::{Commit, Label, Part};
pub use commits::LaneEnd;
pub use error::{BackupFault, Damage, Error, TlsFault, UrlFault};
pub use filter::{Bookmark, Filter};
pub use heads::End;
pub use location::Location;
pub use log::Log;
pub use readers::Reader;
pub use reserve::Reserve;
pub use runs::Run;
pub use scan::Order;
pub use segments::Segment;
pub use store::Store;
pub use upload::{MAX_UPLOAD_RECORDS, Upload, UploadError};
pub use urgency::Urgency;

#[cfg(test)]
mod tests;
