//! The gateway's metrics. Each is counted in one place, for `/metrics` and for a collector.

use std::time::Duration;

use opentelemetry::{KeyValue, metrics as otel};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::export::METER;

const DECISIONS: &str = "Calls by decision and refusing stage";
const OUTCOMES: &str = "What became of calls that were allowed";
const DECISION_TIME: &str = "From a call's arrival to its decision";
const OPEN_CALLS: &str = "Calls being decided, run or logged";

/// Labels are our own few words, so no caller can make a new series.
type Labels<const N: usize> = [(&'static str, &'static str); N];

pub(crate) struct Metrics {
    decisions: Family<Labels<2>, Counter>,
    outcomes: Family<Labels<1>, Counter>,
    decision_seconds: Histogram,
    open: Gauge,
    exported: Option<Exported>,
}

/// A collector turns these names into those of `/metrics`.
struct Exported {
    decisions: otel::Counter<u64>,
    outcomes: otel::Counter<u64>,
    decision_seconds: otel::Histogram<f64>,
}

/// Counts a call as open until it is dropped.
#[derive(Debug)]
pub(crate) struct Open(Gauge);

impl Drop for Open {
    fn drop(&mut self) {
        self.0.dec();
    }
}

fn buckets() -> impl Iterator<Item = f64> {
    exponential_buckets(0.000_1, 4.0, 10)
}

fn attributes<const N: usize>(labels: Labels<N>) -> [KeyValue; N] {
    labels.map(|(name, value)| KeyValue::new(name, value))
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let open: Gauge = Gauge::default();
        let exported = METER.get().map(|meter| {
            let (gauge, open) = (meter.i64_observable_gauge("intentplane.open_calls"), open.clone());
            gauge
                .with_description(OPEN_CALLS)
                .with_callback(move |gauge| gauge.observe(open.get(), &[]))
                .build();
            let time = meter.f64_histogram("intentplane.decision").with_unit("s");
            Exported {
                decisions: meter.u64_counter("intentplane.decisions").with_description(DECISIONS).build(),
                outcomes: meter.u64_counter("intentplane.outcomes").with_description(OUTCOMES).build(),
                decision_seconds: time
                    .with_description(DECISION_TIME)
                    .with_boundaries(buckets().collect())
                    .build(),
            }
        });
        let (decisions, outcomes) = (Family::default(), Family::default());
        Self { decisions, outcomes, decision_seconds: Histogram::new(buckets()), open, exported }
    }

    pub(crate) fn open(&self) -> Open {
        self.open.inc();
        Open(self.open.clone())
    }

    pub(crate) fn open_calls(&self) -> i64 {
        self.open.get()
    }

    pub(crate) fn count_decision(&self, decision: &'static str, stage: &'static str) {
        let labels = [("decision", decision), ("stage", stage)];
        self.decisions.get_or_create(&labels).inc();
        self.exported.iter().for_each(|exported| exported.decisions.add(1, &attributes(labels)));
    }

    pub(crate) fn time_decision(&self, took: Duration) {
        self.decision_seconds.observe(took.as_secs_f64());
        self.exported.iter().for_each(|exported| exported.decision_seconds.record(took.as_secs_f64(), &[]));
    }

    pub(crate) fn count_outcome(&self, outcome: &'static str) {
        let labels = [("outcome", outcome)];
        self.outcomes.get_or_create(&labels).inc();
        self.exported.iter().for_each(|exported| exported.outcomes.add(1, &attributes(labels)));
    }

    /// In the OpenMetrics text format.
    pub(crate) fn text(&self) -> String {
        let mut registry = Registry::with_prefix("intentplane");
        registry.register("decisions", DECISIONS, self.decisions.clone());
        registry.register("outcomes", OUTCOMES, self.outcomes.clone());
        registry.register("decision_seconds", DECISION_TIME, self.decision_seconds.clone());
        registry.register("open_calls", OPEN_CALLS, self.open.clone());
        let mut text = String::new();
        let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        text
    }
}
