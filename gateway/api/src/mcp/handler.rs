//! What rmcp calls for each method.

use std::borrow::Cow;
use std::sync::atomic::Ordering;

use rmcp::handler::server::common::reject_cursor;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CancelTaskParams, CompleteRequestParams,
    CompleteResult, GetPromptRequestParams, GetPromptResponse, GetTaskParams, GetTaskResult,
    Implementation, ListPromptsResult, ListResourceTemplatesResult, ListResourcesResult,
    ListToolsResult, PaginatedRequestParams, ProtocolVersion, ReadResourceRequestParams,
    ReadResourceResponse, ReadResourceResult, ServerCapabilities, ServerConfig, SubscriptionFilter,
    TASKS_EXTENSION_ID, UpdateTaskParams,
};
use rmcp::service::SubscriptionContext;
use rmcp::{ErrorData, ServerHandler, object};
use serde_json::json;

use super::catalog::{self, Kind, TOOLS};
use super::schema::without_blanks;
use super::server::{Call, Context, Server};
use super::shown::result;
use super::subscriptions;
use super::{calibrate, completions, judge, prompts, records, resources};
use crate::service::Refused;

const INSTRUCTIONS: &str = "Decigate answers typed questions about text under a signed policy, and \
    records every call. Obey `outcome`, never the answer alone: on `act` you may use the answer; \
    on `review` a person must decide; on `escalate` stop and bring in a person at once, even if \
    the call also failed. Only a signed spec can give `act`; resources/list shows the specs open \
    to you. Questions that you write yourself get uncalibrated advice.";

type Page = Option<PaginatedRequestParams>;

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let mut offered = ServerCapabilities::builder()
            .enable_completions()
            .enable_prompts()
            .enable_resources()
            .enable_tools();
        let mut extensions = vec![(
            "io.modelcontextprotocol/ui".into(),
            object!({"mimeTypes": [resources::APP_TYPE]}),
        )];
        if self.is_current {
            offered = offered
                .enable_prompts_list_changed()
                .enable_resources_list_changed()
                .enable_resources_subscribe()
                .enable_tool_list_changed();
            extensions.push((TASKS_EXTENSION_ID.into(), object!({})));
        }
        let mut capabilities = offered.build();
        capabilities.extensions = Some(extensions.into_iter().collect());
        ServerConfig::new(capabilities)
            .with_server_info(
                Implementation::new("decigate", env!("CARGO_PKG_VERSION")).with_title("Decigate"),
            )
            .with_instructions(INSTRUCTIONS)
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        ProtocolVersion::known_up_to(&ProtocolVersion::V_2026_07_28).into()
    }

    async fn list_tools(&self, page: Page, _: Context) -> Result<ListToolsResult, ErrorData> {
        reject_cursor(page.as_ref())?;
        Ok(ListToolsResult::with_all_items(catalog::listed(
            &self.client,
        )))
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
        let call = Call {
            tool,
            arguments: without_blanks(tool, call.arguments.unwrap_or_default()),
            replies: call.input_responses.unwrap_or_default(),
            request_state: call.request_state,
            context,
        };
        let client = &self.client;
        Ok(match kind {
            Kind::Judge(kind) => judge::call(self, *kind, call).await,
            Kind::Explain => result(records::explain(client, tool, call.arguments).await).into(),
            Kind::Query => result(records::query(client, tool, call.arguments).await).into(),
            Kind::Fit => calibrate::call(self, call).await,
        })
    }

    async fn list_prompts(&self, page: Page, _: Context) -> Result<ListPromptsResult, ErrorData> {
        reject_cursor(page.as_ref())?;
        Ok(ListPromptsResult::with_all_items(prompts::listed()))
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        _: Context,
    ) -> Result<GetPromptResponse, ErrorData> {
        let arguments = request.arguments.unwrap_or_default();
        let prompt = prompts::get(&self.client, &request.name, &arguments).await;
        Ok(prompt.map_err(protocol_error)?.into())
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
            Err(refused) => Err(protocol_error(refused)),
        }
    }

    async fn complete(
        &self,
        request: CompleteRequestParams,
        _: Context,
    ) -> Result<CompleteResult, ErrorData> {
        Ok(CompleteResult::new(completions::of(&self.client, &request)))
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        (self.is_current && self.streams).then(|| subscriptions::accepted(requested))
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Result<(), ErrorData> {
        let closing = async {
            match &self.connection {
                Some(connection) => connection.asked_to_close().await,
                None => std::future::pending().await,
            }
        };
        let serving = self.ongoing.listeners.serve(&self.client, &subscription);
        tokio::select! {
            served = serving => served.map_err(protocol_error),
            () = subscription.cancelled() => Ok(()),
            () = closing => Ok(()),
        }
    }

    async fn get_task(&self, get: GetTaskParams, _: Context) -> Result<GetTaskResult, ErrorData> {
        let own = self.ongoing.tasks.holding(&self.client, &get.task_id)?;
        own.get_task(&get.task_id).map(GetTaskResult::new)
    }

    async fn update_task(&self, update: UpdateTaskParams, _: Context) -> Result<(), ErrorData> {
        let own = self.ongoing.tasks.holding(&self.client, &update.task_id)?;
        own.update_task(&update.task_id, update.input_responses)
    }

    async fn cancel_task(&self, cancel: CancelTaskParams, _: Context) -> Result<(), ErrorData> {
        let own = self.ongoing.tasks.holding(&self.client, &cancel.task_id)?;
        own.cancel_task(&cancel.task_id)
    }
}

/// A refusal of a method other than `tools/call`.
fn protocol_error(Refused(refusal): Refused) -> ErrorData {
    let data = Some(json!({"detail": refusal}));
    match refusal.error_type.status() {
        ..500 => ErrorData::invalid_params(refusal.message, data),
        _ => ErrorData::internal_error(refusal.message, data),
    }
}
