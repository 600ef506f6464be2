//! Traces. They carry names, codes and ids, and never content.

use std::collections::HashMap;

use bytes::Bytes;
use decigate_engine::Reply;
use decigate_policies::Site;
use decigate_remote::egress::{ServiceLine, is_loopback};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanKind, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_http::{HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider, Span};
use url::Url;

use crate::error::Error;

pub(crate) struct Tracing {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
    endpoint: Url,
}

/// The spans of one decision.
pub(crate) struct DecisionSpans {
    tracer: SdkTracer,
    root: Context,
}

impl Tracing {
    pub fn start(endpoint: Url, site: &Site) -> Result<Self, Error> {
        if !allows(site, &endpoint) {
            return Err(Error::CollectorNotAllowed(Box::new(endpoint)));
        }
        let mut url = endpoint.clone();
        if url.path() == "/" {
            url.set_path("/v1/traces");
        }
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
        Ok(Self {
            tracer: provider.tracer("decigate"),
            provider,
            endpoint,
        })
    }

    /// `None` if the bundle in force no longer allows the collector.
    pub fn trace(&self, site: &Site, traceparent: Option<&str>) -> Option<DecisionSpans> {
        if !allows(site, &self.endpoint) {
            return None;
        }
        // `tracestate` is the caller's free text, so it is not carried on.
        let mut headers = HashMap::new();
        if let Some(traceparent) = traceparent {
            headers.insert("traceparent".to_owned(), traceparent.to_owned());
        }
        let parent = TraceContextPropagator::new().extract_with_context(&Context::new(), &headers);
        let builder = self
            .tracer
            .span_builder("decide")
            .with_kind(SpanKind::Server);
        let span = builder.start_with_context(&self.tracer, &parent);
        Some(DecisionSpans {
            tracer: self.tracer.clone(),
            root: parent.with_span(span),
        })
    }

    pub async fn flush(&self) {
        let provider = self.provider.clone();
        drop(tokio::task::spawn_blocking(move || provider.shutdown()).await);
    }
}

/// A collector on another machine is a destination like any other.
fn allows(site: &Site, endpoint: &Url) -> bool {
    is_loopback(endpoint) || site.collectors.contains(endpoint)
}

impl DecisionSpans {
    /// A span that lasts until it is dropped.
    pub fn span(&self, name: &'static str) -> Box<Span> {
        Box::new(self.tracer.start_with_context(name, &self.root))
    }

    pub fn finish(&self, reply: &Reply) {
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
        let span = self.root.span();
        for (key, value) in attributes {
            if let Some(value) = value {
                span.set_attribute(KeyValue::new(key, value));
            }
        }
        span.end();
    }
}

/// Sends the exporter's batches through the one egress client. The exporter has a thread but no
/// runtime.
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
