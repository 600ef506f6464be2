//! Logs and traces. Both carry names, codes and ids, and never content.

use std::collections::HashMap;
use std::io::IsTerminal;

use anyhow::{Result, ensure};
use bytes::Bytes;
use decigate_backends::egress::{ServiceLine, is_loopback};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanKind, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_http::{HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use url::Url;

use crate::pipeline::Reply;
use crate::{Gateway, Snapshot};

/// Logs to stderr: plain on a terminal, JSON otherwise. `DECIGATE_LOG` sets the level.
pub(crate) fn start_logging() {
    let level = std::env::var("DECIGATE_LOG")
        .ok()
        .and_then(|level| level.parse().ok())
        .unwrap_or(Level::INFO);
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    let layer = if std::io::stderr().is_terminal() {
        layer.boxed()
    } else {
        layer.json().flatten_event(true).boxed()
    };
    // Libraries log bodies and headers at their verbose levels, so no setting lets them through.
    drop(
        tracing_subscriber::registry()
            .with(layer)
            .with(Targets::new().with_target("decigate", level))
            .try_init(),
    );
}

pub(crate) struct Tracing {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
    endpoint: Url,
}

impl Gateway {
    /// Starts exporting traces, if `decigate.toml` names a collector.
    pub fn start_tracing(&self) -> Result<()> {
        let Some(endpoint) = self.deployment.settings.telemetry.otlp_endpoint.clone() else {
            return Ok(());
        };
        let fix = "add it to `collectors` in bundle/site.toml, then sign";
        ensure!(
            allows(&self.snapshot(), &endpoint),
            "the signed bundle does not allow the collector at {endpoint}; {fix}"
        );
        let url = if endpoint.path() == "/" {
            endpoint.join("v1/traces")?
        } else {
            endpoint.clone()
        };
        let client = Collector {
            line: ServiceLine::new(url.clone())?,
            runtime: tokio::runtime::Handle::current(),
        };
        let exporter = SpanExporter::builder()
            .with_http()
            .with_endpoint(url)
            .with_http_client(client)
            .build()?;
        let resource = Resource::builder_empty()
            .with_service_name("decigate")
            .build();
        let provider = SdkTracerProvider::builder()
            .with_batch_exporter(exporter)
            .with_resource(resource)
            .build();
        drop(self.tracing.set(Tracing {
            tracer: provider.tracer("decigate"),
            provider,
            endpoint,
        }));
        Ok(())
    }

    pub(crate) async fn flush_traces(&self) {
        if let Some(provider) = self.tracing.get().map(|tracing| tracing.provider.clone()) {
            drop(tokio::task::spawn_blocking(move || provider.shutdown()).await);
        }
    }
}

/// A collector on another machine is a destination like any other.
fn allows(snapshot: &Snapshot, endpoint: &Url) -> bool {
    is_loopback(endpoint) || snapshot.rules.book.site.collectors.contains(endpoint)
}

/// The spans of one decision. Without a collector it does nothing.
#[derive(Default)]
pub(crate) struct Spans(Option<(SdkTracer, Context)>);

impl Spans {
    pub fn start(gateway: &Gateway, traceparent: Option<&str>) -> Self {
        let allowed = |tracing: &&Tracing| {
            !gateway.log.controls().egress_stopped && allows(&gateway.snapshot(), &tracing.endpoint)
        };
        Self(
            gateway
                .tracing
                .get()
                .filter(allowed)
                .map(|Tracing { tracer, .. }| {
                    // `tracestate` is the caller's free text, so it is not carried on.
                    let headers: HashMap<_, _> = traceparent
                        .map(|value| ("traceparent".to_owned(), value.to_owned()))
                        .into_iter()
                        .collect();
                    let parent = TraceContextPropagator::new()
                        .extract_with_context(&Context::new(), &headers);
                    let span = tracer
                        .span_builder("decide")
                        .with_kind(SpanKind::Server)
                        .start_with_context(tracer, &parent);
                    (tracer.clone(), parent.with_span(span))
                }),
        )
    }

    pub fn within<T>(&self, stage: &'static str, work: impl FnOnce() -> T) -> T {
        let _span = self.stage(stage);
        work()
    }

    /// A span that lasts until it is dropped.
    pub fn stage(&self, stage: &'static str) -> Option<Box<opentelemetry_sdk::trace::Span>> {
        self.0
            .as_ref()
            .map(|(tracer, root)| Box::new(tracer.start_with_context(stage, root)))
    }

    pub fn finish(self, reply: &Reply) {
        let Some((_, root)) = self.0 else { return };
        let attributes = [
            ("decigate.spec", reply.spec.clone()),
            (
                "decigate.outcome",
                reply.outcome.map(|outcome| outcome.to_string()),
            ),
            (
                "decigate.audit_id",
                reply.receipt().map(|receipt| receipt.id().into()),
            ),
            (
                "error.type",
                reply.error_type().map(|error_type| error_type.to_string()),
            ),
        ];
        root.span().set_attributes(
            attributes
                .into_iter()
                .filter_map(|(key, value)| Some(KeyValue::new(key, value?))),
        );
        root.span().end();
    }
}

/// Sends the exporter's batches through the one egress client. The exporter has a thread but no runtime.
#[derive(Debug)]
struct Collector {
    line: ServiceLine,
    runtime: tokio::runtime::Handle,
}

#[async_trait::async_trait]
impl HttpClient for Collector {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let line = self.line.clone();
        let (head, body) = request.into_parts();
        let sent = self
            .runtime
            .spawn(async move { line.post(head.headers, body).await })
            .await?;
        // The exporter's own log is switched off with every other library's.
        match &sent {
            Ok(status) if status.is_success() => {}
            Ok(status) => {
                tracing::warn!(%status, "traces are being lost; the collector refuses them")
            }
            Err(error) => tracing::warn!(%error, "traces are being lost; check the collector"),
        }
        Ok(Response::builder().status(sent?).body(Bytes::new())?)
    }
}
