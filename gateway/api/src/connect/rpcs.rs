//! The five methods.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use buffa::MessageField;
use connectrpc::{ConnectError, RequestContext, Response, ServiceRequest, ServiceResult};
use decigate_engine::{Dialect, Refusal, Reply, Task};
use decigate_proto::v1::{self, SystemOneService};
use decigate_runtime::Gateway;
use decigate_runtime::batch::Batch;
use decigate_specs::Outcome;
use futures::StreamExt;
use serde::Serialize;

use super::exchange::Exchange;
use super::{SURFACE, backends, refusals, replies, requests};
use crate::http::style::listening;
use crate::service::{Client, Refused, self_test};

/// The service, for one call.
pub(super) struct Rpcs(pub Arc<Exchange>);

#[expect(
    refining_impl_trait,
    reason = "each method names the one message that it returns"
)]
impl SystemOneService for Rpcs {
    async fn decide(
        &self,
        _: RequestContext,
        request: ServiceRequest<'_, v1::DecideRequest>,
    ) -> ServiceResult<v1::DecideResponse> {
        let started = Instant::now();
        let exchange = self.take();
        let request = request.to_owned_message();
        let task = requests::advice(&exchange.sent, &request);
        let reply = self.answer(Dialect::Jev, &request, task).await?;
        Response::ok(advice_or_refusal(&exchange.gateway, &reply, started))
    }

    async fn decide_batch(
        &self,
        _: RequestContext,
        request: ServiceRequest<'_, v1::DecideBatchRequest>,
    ) -> ServiceResult<v1::DecideBatchResponse> {
        let started = Instant::now();
        let exchange = self.take();
        let gateway = &exchange.gateway;
        let request = request.to_owned_message();
        let tasks = match requests::batch(&exchange.sent, &request) {
            Ok(tasks) => tasks,
            Err(refusal) => return Err(self.refuse(Dialect::Jev, &request, refusal).await),
        };
        let batch = Batch::new(gateway, tasks);
        let mut upload = exchange.upload.lock().await;
        upload.hold_for(batch.weight).await;
        let has_lapsed = upload.client().is_err();
        let deciding = batch.decide(
            gateway,
            upload.principal.clone(),
            SURFACE,
            listening(&upload),
        );
        let mut decided: Vec<_> = deciding.collect().await;
        decided.sort_by_key(|(index, _)| *index);
        let decided = decided.into_iter().map(|(_, reply)| reply);
        if has_lapsed {
            // Each state has its record, and the one refusal is of one that escalates, if any does.
            let gravest = decided.max_by_key(|reply| reply.outcome == Some(Outcome::Escalate));
            return Err(refusals::error(
                gateway,
                &gravest.unwrap_or_else(Reply::lost),
            ));
        }
        let responses = decided.map(|reply| advice_or_refusal(gateway, &reply, started));
        Response::ok(v1::DecideBatchResponse {
            responses: responses.collect(),
        })
    }

    async fn decide_spec(
        &self,
        _: RequestContext,
        request: ServiceRequest<'_, v1::DecideSpecRequest>,
    ) -> ServiceResult<v1::DecideSpecResponse> {
        let request = request.to_owned_message();
        let task = requests::decision(&self.take().sent, &request);
        let reply = self.answer(Dialect::Decide, &request, task).await?;
        Response::ok(replies::decision(&reply))
    }

    async fn list_backends(
        &self,
        _: RequestContext,
        _: ServiceRequest<'_, v1::ListBackendsRequest>,
    ) -> ServiceResult<v1::ListBackendsResponse> {
        let client = self.client().await?;
        Response::ok(backends::listed(&client).await)
    }

    async fn self_test(
        &self,
        _: RequestContext,
        request: ServiceRequest<'_, v1::SelfTestRequest>,
    ) -> ServiceResult<v1::SelfTestResponse> {
        let client = self.client().await?;
        let named = requests::given(request.backend);
        let reach = requests::reach(request.locality);
        match self_test::run(&client, SURFACE, named.as_deref(), reach).await {
            Ok(tested) => Response::ok(backends::tested(tested)),
            Err(Refused(refusal)) => Err(refusals::bare(&client.gateway, refusal)),
        }
    }
}

impl Rpcs {
    fn take(&self) -> &Exchange {
        self.0.taken.store(true, Ordering::Release);
        &self.0
    }

    async fn client(&self) -> Result<Client, ConnectError> {
        let client = self.take().upload.lock().await.client();
        client.map_err(|lapse| refusals::bare(&self.0.gateway, lapse))
    }

    /// A reply that is no refusal.
    async fn answer(
        &self,
        dialect: Dialect,
        request: &impl Serialize,
        task: Result<Task, Refusal>,
    ) -> Result<Reply, ConnectError> {
        let reply = match task {
            Ok(task) => self.0.decide(task).await,
            Err(refusal) => return Err(self.refuse(dialect, request, refusal).await),
        };
        match reply.refusal {
            None => Ok(reply),
            Some(_) => Err(refusals::error(&self.0.gateway, &reply)),
        }
    }

    /// Invariant 1: a message that makes no request is still scanned and recorded.
    async fn refuse(
        &self,
        dialect: Dialect,
        request: &impl Serialize,
        refusal: Refusal,
    ) -> ConnectError {
        let decoded = serde_json::to_value(request).ok();
        let task = self.0.sent.malformed(dialect, decoded, refusal);
        refusals::error(&self.0.gateway, &self.0.decide(task).await)
    }
}

fn advice_or_refusal(gateway: &Gateway, reply: &Reply, started: Instant) -> v1::DecideResponse {
    if reply.refusal.is_none() {
        return replies::advice(gateway, reply, started);
    }
    v1::DecideResponse {
        refusal: MessageField::some(refusals::of_reply(gateway, reply)),
        ..Default::default()
    }
}
