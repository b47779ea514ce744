//! The gateway's part of the event log, written off the reply's path.

use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::time::Duration;

use serde_json::{Value, json};

use super::{Deployment, Outcome};
use crate::event::{Event, Kind, Observer};
use crate::host;
use crate::json::{Json, Members};
use crate::store::{Sighting, Store};

/// Events are gathered for this long and written together.
const BATCH_DELAY: Duration = Duration::from_millis(25);
/// Past either of these the caller writes the queue itself: calls slow down, and no event is lost.
const MAX_QUEUED_NOTES: usize = 4096;
const MAX_QUEUED_BYTES: usize = 64 * 1024 * 1024;
/// How long the idle writer sleeps before it checks that its gateway still exists.
const IDLE_CHECK: Duration = Duration::from_secs(5);

/// Which call an event is about.
#[derive(Debug)]
pub(super) struct Thread {
    pub(super) call_id: String,
    pub(super) session_id: Option<String>,
    /// As clients name it: `mcp__SERVER__TOOL`.
    pub(super) tool_name: String,
}

pub(super) enum Happening {
    Call(Json),
    Decision(Value),
    /// With the secrets that the call carried, which its result may repeat.
    Result(Outcome, Vec<String>),
}

struct Note {
    thread: Arc<Thread>,
    time_ms: i64,
    happening: Happening,
}

#[derive(Default)]
struct Queue {
    notes: Vec<Note>,
    bytes: usize,
}

pub(super) struct Journal {
    queue: Mutex<Queue>,
    filled: Condvar,
    /// Held while a batch is written, so that batches keep their order.
    writer: Mutex<Writer>,
}

struct Writer {
    store: Store,
    /// For calls whose client's session is not known.
    own_session: String,
}

impl Journal {
    pub(super) fn start(deployment: &Deployment, process: &str) -> std::io::Result<Arc<Self>> {
        let writer = Writer {
            store: deployment.store.clone(),
            own_session: format!("gateway-{}", crate::text::head(process, 12)),
        };
        let journal =
            Arc::new(Self { queue: Mutex::default(), filled: Condvar::new(), writer: Mutex::new(writer) });
        let weak = Arc::downgrade(&journal);
        std::thread::Builder::new().name("journal".to_owned()).spawn(move || Self::keep(&weak))?;
        Ok(journal)
    }

    fn keep(journal: &Weak<Self>) {
        while let Some(journal) = journal.upgrade() {
            let waited = journal
                .filled
                .wait_timeout_while(host::lock(&journal.queue), IDLE_CHECK, |queue| queue.notes.is_empty());
            drop(waited.unwrap_or_else(PoisonError::into_inner));
            std::thread::sleep(BATCH_DELAY);
            journal.drain();
        }
    }

    pub(super) fn note(&self, thread: &Arc<Thread>, happening: Happening) {
        let mut queue = host::lock(&self.queue);
        match &happening {
            Happening::Call(input) => input.each_string(&mut |text| queue.bytes += text.len()),
            Happening::Result(Outcome::Done(result) | Outcome::Failed(result), _) => {
                queue.bytes += result.len()
            }
            Happening::Result(..) | Happening::Decision(_) => {}
        }
        queue.notes.push(Note { thread: Arc::clone(thread), time_ms: host::now_ms(), happening });
        if queue.notes.len() == 1 {
            self.filled.notify_one();
        }
        if queue.notes.len() > MAX_QUEUED_NOTES || queue.bytes > MAX_QUEUED_BYTES {
            drop(queue);
            self.drain();
        }
    }

    /// Returns once everything noted so far is in the store.
    pub(super) fn drain(&self) {
        let writer = host::lock(&self.writer);
        let notes = std::mem::take(&mut *host::lock(&self.queue)).notes;
        if notes.is_empty() {
            return;
        }
        let sightings = notes.into_iter().map(|note| Sighting::new(writer.event(note), Observer::Gateway));
        if let Err(error) = writer.store.append_events(sightings.collect()) {
            tracing::error!("events were lost: {error}");
        }
    }
}

impl Writer {
    fn event(&self, Note { thread, time_ms, happening }: Note) -> Event {
        let Thread { call_id, session_id, tool_name } = &*thread;
        let (kind, mut body) = match happening {
            Happening::Call(input) => {
                (Kind::ToolCall, json!({"tool_name": tool_name, "input": input.to_value()}))
            }
            Happening::Decision(decision) => (Kind::GatewayDecision, decision),
            Happening::Result(outcome, secrets) => {
                let is_error = !matches!(outcome, Outcome::Done(_));
                let text = match outcome {
                    Outcome::Done(result) | Outcome::Failed(result) => result_text(&result),
                    Outcome::NotSent(cause) | Outcome::Unknown(cause) => cause,
                };
                let content = secrets
                    .iter()
                    .fold(text, |text, secret| text.replace(secret, crate::event::redact::REDACTED));
                (Kind::ToolResult, json!({"content": content, "is_error": is_error}))
            }
        };
        if let Some(body) = body.as_object_mut() {
            body.insert("tool_use_id".to_owned(), call_id.as_str().into());
        }
        Event::new(session_id.as_deref().unwrap_or(&self.own_session), time_ms, kind, body)
    }
}

/// What the model reads of a result: its text blocks and its structured content. Anything else is kept as it came.
fn result_text(result: &str) -> String {
    let Ok(members) = Members::parse(result) else { return result.to_owned() };
    let (content, structured) = (members.get("content"), members.get("structuredContent"));
    let Some(blocks) = content.and_then(|content| Json::from_raw(content).ok()) else {
        return result.to_owned();
    };
    let texts = blocks
        .items()
        .iter()
        .filter_map(|block| block.get("resource").unwrap_or(block).get("text")?.as_str());
    let mut parts: Vec<_> = texts.map(str::to_owned).collect();
    if let Some(structured) = structured.and_then(|structured| Json::from_raw(structured).ok()) {
        let repeated = parts.iter().any(|text| Json::parse(text).is_ok_and(|json| json == structured));
        parts.extend((!repeated).then(|| structured.to_string()));
    }
    parts.join("\n")
}
