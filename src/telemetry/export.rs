//! Sending spans and metrics to a collector by OTLP over HTTP, as the standard `OTEL_*` variables say.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{OnceLock, mpsc};
use std::time::Duration;

use http_body_util::{BodyExt, Full, Limited};
use opentelemetry::metrics::{Meter, MeterProvider};
use opentelemetry::trace::TracerProvider;
use opentelemetry::{Key, KeyValue};
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{MetricExporter, SpanExporter, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};

use crate::{host, web};

const NAME: &str = "intentplane";
/// OTLP's default for one export.
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_RESPONSE_BYTES: usize = 4 * 1024 * 1024;
/// How long our exit waits for the collector.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

/// Each is set only while its signal is exported.
pub(super) static TRACER: OnceLock<SdkTracer> = OnceLock::new();
pub(super) static METER: OnceLock<Meter> = OnceLock::new();

/// The exporters, each on a thread of its own. Spans that do not fit its queue are dropped, so no call waits.
pub(crate) struct Export {
    traces: Option<SdkTracerProvider>,
    metrics: Option<SdkMeterProvider>,
}

impl Export {
    /// Starts nothing unless a variable names a collector. A bad setting is logged, and stops no call.
    pub(crate) fn start() -> Self {
        let resource = std::cell::LazyCell::new(resource);
        let traces =
            exporter("TRACES", |client| SpanExporter::builder().with_http().with_http_client(client).build());
        let traces = traces.map(|exporter| {
            SdkTracerProvider::builder().with_resource(resource.clone()).with_batch_exporter(exporter).build()
        });
        let metrics = exporter("METRICS", |client| {
            MetricExporter::builder().with_http().with_http_client(client).build()
        });
        let metrics = metrics.map(|exporter| {
            SdkMeterProvider::builder()
                .with_resource(resource.clone())
                .with_periodic_exporter(exporter)
                .build()
        });
        if let Some(provider) = &traces {
            TRACER.get_or_init(|| provider.tracer(NAME));
        }
        if let Some(provider) = &metrics {
            METER.get_or_init(|| provider.meter(NAME));
        }
        Self { traces, metrics }
    }

    /// Sends what is left, of both signals at once.
    pub(crate) fn finish(self) {
        let (done, finished) = mpsc::sync_channel::<()>(0);
        let flush = |shut_down: Box<dyn FnOnce() + Send>| {
            let done = done.clone();
            drop(std::thread::Builder::new().spawn(move || {
                shut_down();
                drop(done);
            }));
        };
        self.traces.into_iter().for_each(|provider| flush(Box::new(move || drop(provider.shutdown()))));
        self.metrics.into_iter().for_each(|provider| flush(Box::new(move || drop(provider.shutdown()))));
        drop(done);
        let _ = finished.recv_timeout(FLUSH_TIMEOUT);
    }
}

fn variable(name: &str) -> Option<String> {
    Some(host::variable(name)?.into_string().ok()?.trim().to_lowercase())
}

/// An exporter's setting for one signal, or else for all.
fn setting(signal: &str, name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_{signal}_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn exporter<T, E: std::fmt::Display>(
    signal: &'static str,
    build: impl FnOnce(Collector) -> Result<T, E>,
) -> Option<T> {
    let is_wanted = match variable(&format!("OTEL_{signal}_EXPORTER")) {
        Some(names) => names.split(',').any(|name| name.trim() == "otlp"),
        None => setting(signal, "ENDPOINT").is_some(),
    };
    if !is_wanted || variable("OTEL_SDK_DISABLED").is_some_and(|value| value == "true") {
        return None;
    }
    let built = match setting(signal, "PROTOCOL").filter(|protocol| protocol != "http/protobuf") {
        Some(protocol) => Err(format!(
            "the protocol is `{protocol}`; set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf, whose usual port is 4318"
        )),
        None => Collector::new(signal).and_then(|client| build(client).map_err(|error| error.to_string())),
    };
    built.inspect_err(|cause| tracing::error!("no {} are exported: {cause}", signal.to_lowercase())).ok()
}

/// Ours, under whatever `OTEL_SERVICE_NAME` and `OTEL_RESOURCE_ATTRIBUTES` say.
fn resource() -> Resource {
    let given = Resource::builder().build();
    let is_placeholder =
        |key: &Key, value: &str| key.as_str() == "service.name" && value.starts_with("unknown_service");
    let given = given.iter().filter(|(key, value)| !is_placeholder(key, &value.as_str()));
    Resource::builder_empty()
        .with_service_name(NAME)
        .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
        // Without it, the counters of two replicas would be one series.
        .with_attribute(KeyValue::new("service.instance.id", host::random_id().unwrap_or_default()))
        .with_attributes(given.map(|(key, value)| KeyValue::new(key.clone(), value.clone())))
        .build()
}

/// Our HTTP client, so that proxies and certificates work as for every other request.
struct Collector {
    signal: &'static str,
    client: web::Client<Full<Bytes>>,
    timeout: Duration,
    is_failing: AtomicBool,
}

impl Collector {
    fn new(signal: &'static str) -> Result<Self, String> {
        let timeout =
            setting(signal, "TIMEOUT").and_then(|ms| ms.parse().ok()).map_or(TIMEOUT, Duration::from_millis);
        // A connection ends with the runtime of its request, so none is kept.
        let client = web::Client::new(timeout, Duration::ZERO).map_err(|error| error.to_string())?;
        Ok(Self { signal, client, timeout, is_failing: AtomicBool::new(false) })
    }

    async fn post(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (head, body) = self.client.request(request.map(Full::new)).await?.into_parts();
        Ok(Response::from_parts(head, Limited::new(body, MAX_RESPONSE_BYTES).collect().await?.to_bytes()))
    }

    /// Logs when exports start to fail, and when they work again.
    fn note(&self, fault: Option<String>) {
        let signal = self.signal.to_lowercase();
        match (self.is_failing.swap(fault.is_some(), Ordering::Relaxed), fault) {
            (false, Some(fault)) => tracing::warn!("the collector takes no {signal}: {fault}"),
            (true, None) => tracing::info!("the collector takes {signal} again"),
            _ => {}
        }
    }
}

#[async_trait::async_trait]
impl HttpClient for Collector {
    /// It is called on an exporter's thread, which has no runtime and may be blocked.
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let sending = async { tokio::time::timeout(self.timeout, self.post(request)).await? };
        let response = host::block_on(sending).map_err(|error| error.to_string())?;
        self.note(match &response {
            Ok(response) => {
                (!response.status().is_success()).then(|| format!("it answered {}", response.status()))
            }
            Err(error) => Some(error.to_string()),
        });
        response
    }
}

impl std::fmt::Debug for Collector {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("Collector")
    }
}
