//! The Model Context Protocol. There are no sessions: each message is authenticated and served
//! alone, whether it came over HTTP or over standard input.

mod accept;
mod calibrate;
mod calibrations;
mod catalog;
mod completions;
mod elicitation;
mod endpoint;
mod handler;
mod judge;
mod message;
mod prompts;
mod questions;
mod records;
mod resources;
mod route;
mod schema;
mod server;
mod shown;
pub mod stdio;
mod subscriptions;
mod tasks;

pub(crate) use self::endpoint::routes;
