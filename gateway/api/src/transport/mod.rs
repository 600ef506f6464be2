//! What every HTTP route shares: connections, sign-in, reading a body, and the shape of a response.

mod activity;
mod body;
mod budget;
mod connection;
mod lingering;
mod respond;
mod shared;
mod sign_in;
mod socket;
mod upload;

pub(crate) use self::activity::Busy;
pub use self::body::MAX_BODY;
pub(crate) use self::body::read as read_body;
pub(crate) use self::budget::Ticket;
pub(crate) use self::connection::{Connection, Connections, Overstay, Place};
pub(crate) use self::lingering::Lingering;
pub(crate) use self::respond::{ErrorBody, REQUEST_ID, json, respond_holding};
pub(crate) use self::shared::Shared;
pub(crate) use self::sign_in::{
    MCP_PATHS, METADATA, own_url, scopes, with_challenge, with_challenge_for,
};
pub(crate) use self::socket::WRITE_TIMEOUT;
pub(crate) use self::upload::{Content, Upload};
