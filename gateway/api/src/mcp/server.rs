//! What rmcp calls for each method.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rmcp::handler::server::common::reject_cursor;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, CompleteRequestParams, CompleteResult,
    Implementation, ListResourceTemplatesResult, ListResourcesResult, ListToolsResult,
    PaginatedRequestParams, ProtocolVersion, ReadResourceRequestParams, ReadResourceResponse,
    ReadResourceResult, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, object};
use serde::Serialize;
use serde_json::json;

use super::catalog::{Kind, TOOLS};
use super::{calibrate, judge, records, resources};
use crate::service::{Client, Refused};

const INSTRUCTIONS: &str = "Decigate answers typed questions about text under a signed policy, and \
    records every call. Obey `outcome`, never the answer alone: on `act` you may use the answer; \
    on `review` a person must decide; on `escalate` stop and bring in a person at once, even if \
    the call also failed. Only a signed spec can give `act`; resources/list shows the specs open \
    to you. Questions that you write yourself get uncalibrated advice.";

/// The server for one message from one caller.
#[derive(Clone)]
pub(super) struct Server {
    pub client: Client,
    /// A tool has the call.
    pub taken: Arc<AtomicBool>,
}

type Context = RequestContext<RoleServer>;
type Page = Option<PaginatedRequestParams>;

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let mut capabilities = ServerCapabilities::builder()
            .enable_completions()
            .enable_resources()
            .enable_tools()
            .build();
        let apps = (
            "io.modelcontextprotocol/ui".into(),
            object!({"mimeTypes": [resources::APP_TYPE]}),
        );
        capabilities.extensions = Some([apps].into());
        ServerConfig::new(capabilities)
            .with_server_info(
                Implementation::new("decigate", env!("CARGO_PKG_VERSION")).with_title("Decigate"),
            )
            .with_instructions(INSTRUCTIONS)
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        vec![ProtocolVersion::V_2025_11_25, ProtocolVersion::V_2026_07_28].into()
    }

    async fn list_tools(&self, page: Page, _: Context) -> Result<ListToolsResult, ErrorData> {
        reject_cursor(page.as_ref())?;
        Ok(ListToolsResult::with_all_items(
            TOOLS.iter().map(|(_, tool)| tool.clone()).collect(),
        ))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let unknown = || ErrorData::invalid_params("there is no such tool; see tools/list", None);
        let (kind, tool) = TOOLS
            .iter()
            .find(|(_, tool)| tool.name == call.name)
            .ok_or_else(unknown)?;
        self.taken.store(true, Ordering::Release);
        let arguments = call.arguments.unwrap_or_default();
        let result = match kind {
            Kind::Judge(kind) => judge::call(
                &self.client,
                *kind,
                tool,
                arguments,
                context.meta.get_traceparent(),
            )
            .await
            .result(),
            Kind::Explain => result(records::explain(&self.client, tool, arguments).await),
            Kind::Query => result(records::query(&self.client, tool, arguments).await),
            Kind::Fit => result(calibrate::fit(&self.client, tool, arguments, &context).await),
        };
        Ok(result.into())
    }

    async fn list_resources(
        &self,
        page: Page,
        _: Context,
    ) -> Result<ListResourcesResult, ErrorData> {
        reject_cursor(page.as_ref())?;
        Ok(ListResourcesResult::with_all_items(resources::resources(
            &self.client,
        )))
    }

    async fn list_resource_templates(
        &self,
        page: Page,
        _: Context,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        reject_cursor(page.as_ref())?;
        Ok(ListResourceTemplatesResult::with_all_items(
            resources::templates(),
        ))
    }

    async fn read_resource(
        &self,
        read: ReadResourceRequestParams,
        _: Context,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let uri = Some(json!({"uri": read.uri}));
        match resources::resource(&self.client, &read.uri).await {
            Ok(Some(contents)) => Ok(ReadResourceResult::new(vec![contents]).into()),
            Ok(None) => Err(ErrorData::resource_not_found(
                "there is no such resource; see resources/list",
                uri,
            )),
            Err(Refused(refusal)) => Err(ErrorData::internal_error(refusal.message, None)),
        }
    }

    async fn complete(
        &self,
        request: CompleteRequestParams,
        _: Context,
    ) -> Result<CompleteResult, ErrorData> {
        Ok(CompleteResult::new(resources::completions(
            &self.client,
            &request,
        )))
    }
}

/// A refusal does not fit a tool's output schema, so it is given as text alone.
fn result(outcome: Result<impl Serialize, Refused>) -> CallToolResult {
    match outcome {
        Ok(output) => CallToolResult::structured(json!(output)),
        Err(Refused(refusal)) => {
            let mut result = CallToolResult::structured_error(json!({"detail": refusal}));
            result.structured_content = None;
            result
        }
    }
}
