//! The audit log in SQLite or Postgres: commits, searches, exports and backups.

pub mod backup;
mod clock;
mod error;
pub mod export;
mod location;
mod log;
mod omission;
#[cfg(feature = "postgres")]
mod postgres;
mod query;
mod queue;
mod range;
mod readers;
mod reserve;
mod rows;
mod scan;
mod seal;
mod shared;
mod space;
mod store;
mod turn;
mod urgency;
mod writer;

pub use clock::Clock;
pub use error::{BackupFault, Damage, Error, TlsFault, UrlFault};
pub use location::Location;
pub use log::Log;
pub use query::Filter;
pub use readers::Reader;
pub use reserve::Reserve;
pub use scan::Order;
pub use store::Store;
pub use urgency::Urgency;

#[cfg(test)]
mod tests;
