//! What operators see of each call: a log line, a span and counts. None of them holds an argument or a reason's text.

mod export;
mod metrics;
mod report;

pub(crate) use export::Export;
pub(crate) use metrics::{Metrics, Open};
pub(crate) use report::{CallReport, Decision, TRACEPARENT};
