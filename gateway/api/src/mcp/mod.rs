//! The Model Context Protocol. There are no sessions: each message is authenticated and served
//! alone, whether it came over HTTP or over standard input.

mod calibrate;
mod catalog;
mod endpoint;
mod judge;
mod message;
mod questions;
mod records;
mod resources;
mod schema;
mod server;
mod shown;
pub mod stdio;

pub(crate) use self::endpoint::handle;
