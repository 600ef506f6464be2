//! What every method is served with.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use rmcp::RoleServer;
use rmcp::model::{ClientCapabilities, InputResponses, JsonObject, Tool};
use rmcp::service::RequestContext;

use super::subscriptions::Listeners;
use super::tasks::Tasks;
use crate::service::Client;
use crate::transport::Connection;

/// The server for one message from one caller.
#[derive(Clone)]
pub(super) struct Server {
    pub client: Client,
    pub ongoing: Arc<Ongoing>,
    /// `None` over standard input.
    pub connection: Option<Arc<Connection>>,
    /// The revision is 2026-07-28. On earlier ones, subscriptions, tasks and elicitation would need
    /// a session.
    pub is_current: bool,
    /// The client takes a stream of events.
    pub streams: bool,
    /// A tool has the call.
    pub taken: Arc<AtomicBool>,
}

/// What outlasts one message.
#[derive(Default)]
pub(super) struct Ongoing {
    pub tasks: Tasks,
    pub listeners: Listeners,
}

/// One call of a tool.
pub(super) struct Call {
    pub tool: &'static Tool,
    pub arguments: JsonObject,
    /// What a person answered, if the tool asked them something. Otherwise it is empty.
    pub replies: InputResponses,
    /// What the tool sent with its question.
    pub request_state: Option<String>,
    pub context: Context,
}

pub(super) type Context = RequestContext<RoleServer>;

impl Server {
    /// What the client has declared, on a revision where that counts.
    pub fn client_can(&self, context: &Context) -> ClientCapabilities {
        let declared = context.client_capabilities();
        declared.filter(|_| self.is_current).unwrap_or_default()
    }
}
