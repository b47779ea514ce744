//! One call's trace id, log line and span.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Instant;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span as _, SpanKind, Status, TraceContextExt, TraceId, Tracer};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{IdGenerator, RandomIdGenerator, Span};

use super::export::TRACER;
use crate::host::lock;
use crate::text::head;

/// The name of the header, and of the key in MCP's `_meta`.
pub(crate) const TRACEPARENT: &str = "traceparent";
/// How much of a name or a list of rules is given.
const MAX_FIELD_BYTES: usize = 256;

/// How a call was decided. Every text is the config's, a server's or a token issuer's, and none is the agent's.
pub(crate) struct Decision {
    pub(crate) principal: Option<String>,
    pub(crate) tenant: Option<String>,
    /// `None` for a name that nobody but the agent knows.
    pub(crate) tool: Option<String>,
    pub(crate) decision: &'static str,
    /// Why it was refused.
    pub(crate) code: Option<&'static str>,
    pub(crate) receipt: Option<i64>,
}

/// Gathers what becomes of a call, over all its questions, and reports that once when it is dropped.
pub(crate) struct CallReport {
    trace: TraceId,
    method: &'static str,
    started: Instant,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    span: Option<Span>,
    decision: Option<Decision>,
    rules: String,
    outcome: Option<&'static str>,
}

impl CallReport {
    /// The call joins the trace of the first valid `traceparent`, or else starts one.
    pub(crate) fn start(method: &str, traceparents: [Option<&str>; 2]) -> Self {
        let method =
            ["tools/call", "resources/read", "prompts/get"].into_iter().find(|known| *known == method);
        let method = method.unwrap_or("_OTHER");
        let parent = traceparents.into_iter().flatten().find_map(parent);
        let span = TRACER.get().map(|tracer| {
            let builder = tracer.span_builder(method).with_kind(SpanKind::Server);
            builder.start_with_context(tracer, parent.as_ref().unwrap_or(&Context::new()))
        });
        let trace = match (&span, parent) {
            (Some(span), _) => span.span_context().trace_id(),
            (None, Some(parent)) => parent.span().span_context().trace_id(),
            (None, None) => RandomIdGenerator::default().new_trace_id(),
        };
        Self {
            trace,
            method,
            started: Instant::now(),
            progress: Mutex::new(Progress { span, ..Progress::default() }),
        }
    }

    pub(crate) fn trace_id(&self) -> String {
        self.trace.to_string()
    }

    /// What makes the server's span a child of ours, if ours is exported.
    pub(crate) fn traceparent(&self) -> Option<String> {
        let progress = lock(&self.progress);
        let own = progress.span.as_ref().filter(|span| span.is_recording())?.span_context();
        Some(format!("00-{}-{}-{:02x}", own.trace_id(), own.span_id(), own.trace_flags()))
    }

    /// The ids of the rules that decided.
    pub(crate) fn note_rules(&self, rules: &[String]) {
        lock(&self.progress).rules = rules.join(",");
    }

    pub(crate) fn note_decision(&self, decision: Decision) {
        let mut progress = lock(&self.progress);
        (progress.decision, progress.outcome) = (Some(decision), None);
    }

    pub(crate) fn note_outcome(&self, outcome: &'static str) {
        lock(&self.progress).outcome = Some(outcome);
    }
}

/// The propagator would also take ids that are too short.
fn parent(traceparent: &str) -> Option<Context> {
    let mut parts = traceparent.trim().split('-');
    let is_hex =
        |part: &str, length| part.len() == length && part.bytes().all(|byte| byte.is_ascii_hexdigit());
    if ![2, 32, 16, 2].into_iter().all(|length| parts.next().is_some_and(|part| is_hex(part, length))) {
        return None;
    }
    let carrier = HashMap::from([(TRACEPARENT.to_owned(), head(traceparent, MAX_FIELD_BYTES).to_owned())]);
    let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &carrier);
    Some(context).filter(|context| context.span().span_context().is_valid())
}

impl Drop for CallReport {
    fn drop(&mut self) {
        let Progress { span, decision, rules, outcome } = std::mem::take(&mut *lock(&self.progress));
        let Some(Decision { principal, tenant, tool, decision, code, receipt }) = decision else { return };
        let [principal, tenant, tool] =
            [&principal, &tenant, &tool].map(|text| Some(head(text.as_ref()?, MAX_FIELD_BYTES)));
        let tool = tool.unwrap_or("(unknown)");
        let rule = if rules.is_empty() { code.unwrap_or_default() } else { head(&rules, MAX_FIELD_BYTES) };
        let ms = u64::try_from(self.started.elapsed().as_millis()).unwrap_or(u64::MAX);
        // The logger quotes and escapes each text, in both of its formats.
        tracing::info!(principal, tenant, tool, decision, rule, code, outcome, receipt, ms, trace_id = %self.trace, "call");

        let Some(mut span) = span.filter(Span::is_recording) else { return };
        let texts = [
            ("mcp.method.name", Some(self.method)),
            ("gen_ai.tool.name", Some(tool)),
            ("enduser.id", principal),
            ("intentplane.tenant", tenant),
            ("intentplane.decision", Some(decision)),
            ("intentplane.rule", Some(rule)),
            ("intentplane.code", code),
            ("intentplane.outcome", outcome),
        ];
        span.update_name(format!("{} {tool}", self.method));
        span.set_attributes(
            texts.into_iter().filter_map(|(key, text)| Some(KeyValue::new(key, text?.to_owned()))),
        );
        span.set_attributes(receipt.map(|number| KeyValue::new("intentplane.receipt", number)));
        if let Some(outcome) = outcome.filter(|outcome| *outcome != "done") {
            span.set_status(Status::error(outcome));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_valid_traceparent_gives_its_trace() {
        let (id, other) = ("4bf92f3577b34da6a3ce929d0e0e4736", "1".repeat(32));
        let fallback = format!("00-{other}-00f067aa0ba902b7-01");
        let trace = |first: &str| CallReport::start("tools/call", [Some(first), Some(&fallback)]).trace_id();
        for valid in
            ["00-ID-00f067aa0ba902b7-01", " 00-ID-00f067aa0ba902b7-00", "01-ID-00f067aa0ba902b7-01-more"]
        {
            assert_eq!(trace(&valid.replace("ID", id)), id, "{valid}");
        }
        let zeros = format!("00-{}-00f067aa0ba902b7-01", "0".repeat(32));
        let upper = format!("00-{}-00f067aa0ba902b7-01", id.to_uppercase());
        let short = "00-4b-00f067aa0ba902b7-01";
        for invalid in
            ["", "ID", "ff-ID-00f067aa0ba902b7-01", "00-ID-0000000000000000-01", &zeros, &upper, short]
        {
            assert_eq!(trace(&invalid.replace("ID", id)), other, "{invalid}");
        }
        let fresh = || CallReport::start("tools/call", [None, None]).trace_id();
        assert!(fresh().len() == 32 && fresh() != fresh());
    }
}
