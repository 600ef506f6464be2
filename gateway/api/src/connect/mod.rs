//! Connect, gRPC and gRPC-Web. The gateway reads each body itself, as it does for any route, and
//! the `connectrpc` crate then speaks the protocol.

mod backends;
mod endpoint;
mod exchange;
mod refusals;
mod replies;
mod requests;
mod rpcs;
mod sent;

pub(crate) use self::endpoint::routes;

/// The `surface` of a record.
const SURFACE: &str = "connect";
