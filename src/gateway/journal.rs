//! The gateway's part of the event log, judged and written off the reply's path.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use serde_json::Value;

use super::admission::Open;
use super::detectors::{self, Watch};
use super::sessions::{self, Sessions};
use super::{Call, Outcome, Prompt};
use crate::decide::{Denial, Mandate, Signals};
use crate::deployment::Deployment;
use crate::event::{Event, Kind, Observer};
use crate::event_writer::{Overflow, Sink, Writer};
use crate::json::{Json, Members};
use crate::store::{self, MadeBy, ObservedEvent, Result};
use crate::{host, text};
use intentplane_readers::redact;

/// Which call an event is about.
#[derive(Debug)]
pub(super) struct CallContext {
    pub(super) call_id: String,
    /// As clients name it: `mcp__SERVER__TOOL`.
    pub(super) tool_name: String,
    session_id: OnceLock<String>,
    /// Where the call is filed if no observer knows its session, and whether one might.
    own_session: String,
    is_joinable: bool,
    /// The tenant and the principal.
    caller: Option<(String, String)>,
    /// A token's holder can choose the call's id, and may have used it before.
    may_reuse_id: bool,
    /// Whether its result is in the index of origins already.
    pub(super) is_indexed: AtomicBool,
    _open: Open,
}

impl CallContext {
    pub(super) fn new(
        call: &Call,
        call_id: String,
        sessions: &Sessions,
        mandate: Option<&Mandate>,
        open: Open,
    ) -> Self {
        let caller = &call.caller;
        let names = mandate.map(|it| (it.tenant.clone(), it.principal.clone()));
        let mandate = mandate.map_or_else(String::new, |it| {
            store::mandate_hash(&it.tenant, &it.principal, it.conversation_or_id())
        });
        // A token's holder may be anyone, anywhere, so it cannot choose whose session its calls join.
        let is_local = caller.token.is_none();
        Self {
            call_id,
            tool_name: format!("mcp__{}__{}", call.server, call.tool),
            session_id: is_local
                .then(|| sessions.named(caller.session_id.as_ref()))
                .flatten()
                .map_or_else(OnceLock::new, OnceLock::from),
            own_session: if is_local && sessions.is_wrapper {
                format!("gateway-{}", sessions.client)
            } else if is_local {
                format!("gateway-{}-{}", sessions.client, text::head(&mandate, 6))
            } else {
                format!("gateway-{mandate}")
            },
            _open: open,
            is_indexed: AtomicBool::new(false),
            is_joinable: is_local && caller.call_id.is_some(),
            caller: names,
            may_reuse_id: !is_local,
        }
    }

    pub(super) fn session(&self, deployment: &Deployment) -> &str {
        self.session_id.get_or_init(|| {
            let by_hook = || {
                Prompt::left_for(&self.call_id, &deployment.store, &deployment.keys)
                    .ok()?
                    .map(|(session, _)| session)
            };
            let joined =
                || by_hook().or_else(|| deployment.store.events().session_of_call(&self.call_id).ok()?);
            let mut session = self.is_joinable.then(joined).flatten();
            if deployment.config.wrapping.is_some() {
                match &session {
                    Some(session) => sessions::note_session(&deployment.store, session)
                        .unwrap_or_else(|error| tracing::warn!("the client's session is not noted: {error}")),
                    None => session = sessions::noted_session(&deployment.store),
                }
            }
            session.unwrap_or_else(|| self.own_session.clone())
        })
    }
}

pub(super) enum CallEvent {
    Call(Json),
    Decision(Value),
    /// With the secrets that the result may hold, which are kept out of the log.
    Result(Outcome, Vec<String>),
}

struct Note {
    context: Arc<CallContext>,
    time_ms: i64,
    event: CallEvent,
}

/// An event on its way to the store. The detectors see it once, however often the write is tried.
enum Pending {
    Noted(Note),
    Judged(Box<ObservedEvent>),
}

pub(super) struct Journal {
    deployment: Deployment,
    writer: Arc<Writer<Destination>>,
    /// The writer's number for the last result that was noted.
    last_result: AtomicU64,
}

impl Journal {
    pub(super) fn start(deployment: &Deployment) -> std::io::Result<Arc<Self>> {
        let writer = Writer::start(Destination { deployment: deployment.clone(), watch: Mutex::default() })?;
        Ok(Arc::new(Self { deployment: deployment.clone(), writer, last_result: AtomicU64::new(0) }))
    }

    pub(super) fn note(&self, context: &Arc<CallContext>, event: CallEvent) {
        let (mut bytes, is_result) = (0, matches!(event, CallEvent::Result(..)));
        match &event {
            CallEvent::Call(input) => bytes = input.memory_size(),
            CallEvent::Result(Outcome::Done(result) | Outcome::Failed(result), _) => bytes = result.bytes,
            CallEvent::Result(..) | CallEvent::Decision(_) => {}
        }
        let note = Note { context: Arc::clone(context), time_ms: host::now_ms(), event };
        if let Some(number) = self.writer.submit(Pending::Noted(note), bytes).filter(|_| is_result) {
            self.last_result.fetch_max(number, Ordering::SeqCst);
        }
    }

    /// Waits, if the queue is full, until it has been written.
    pub(super) async fn make_room(&self) {
        self.writer.make_room().await;
    }

    /// Returns once everything noted so far is in the store, or the store has refused it.
    pub(super) fn drain(&self) {
        if let Err(error) = self.writer.write_now() {
            tracing::error!("events are not stored yet: {error}");
        }
    }

    /// What is known of a call's session, with everything that came before the call taken into account.
    pub(super) fn signals(&self, context: &CallContext) -> Result<Signals> {
        self.writer.write_now()?;
        detectors::signals(&self.deployment.store, context.session(&self.deployment))
    }

    /// Adds to a denial where the agent got the refused value.
    pub(super) fn trace(&self, context: &CallContext, denial: &mut Denial) {
        let Some(unresolved) = denial.unresolved.as_mut().filter(|unresolved| !unresolved.secret) else {
            return;
        };
        if !self.writer.is_finished(self.last_result.load(Ordering::SeqCst)) {
            self.drain();
        }
        let session = context.session(&self.deployment);
        if let Ok(Some(seen)) = self.deployment.origins(session).first_sighting(&unresolved.value, session) {
            let (tool, time) = (text::excerpt(&seen.source.tool, 100), text::timestamp(seen.source.time_ms));
            unresolved.first_seen = seen.event_id;
            denial.reason += &format!(". It first appeared in the result of `{tool}` at {time}");
        }
    }
}

struct Destination {
    deployment: Deployment,
    /// Made with the first batch.
    watch: Mutex<Option<Watch>>,
}

impl Sink for Destination {
    type Item = Pending;
    const OVERFLOW: Overflow = Overflow::Wait;
    const MAX_ITEMS: u64 = 4096;
    const MAX_BYTES: usize = 64 * 1024 * 1024;
    const BATCH_DELAY: Duration = Duration::from_millis(25);

    fn write(&self, batch: &mut Vec<Pending>) -> Result<()> {
        let mut watch = host::lock(&self.watch);
        if !batch.is_empty() {
            let watch = watch.get_or_insert_with(|| Watch::new(&self.deployment));
            let judged: Vec<_> = batch.drain(..).map(|pending| self.judge(pending, watch)).collect();
            if let Err(error) = self.deployment.store.events().append(judged.clone()) {
                batch.extend(judged.into_iter().map(|sighting| Pending::Judged(Box::new(sighting))));
                return Err(error);
            }
        }
        watch.as_mut().map_or(Ok(()), |watch| watch.save(&self.deployment.store))
    }

    /// Keeps the events with findings: no policy may see a session without them.
    fn give_up(&self, batch: &mut Vec<Pending>) {
        batch.retain(|pending| matches!(pending, Pending::Judged(sighting) if !sighting.findings.is_empty()));
        batch.truncate(Self::MAX_ITEMS as usize);
    }
}

impl Destination {
    fn judge(&self, pending: Pending, watch: &mut Watch) -> ObservedEvent {
        match pending {
            Pending::Judged(sighting) => *sighting,
            Pending::Noted(note) => {
                let context = Arc::clone(&note.context);
                let mut event = self.event(note);
                if event.kind == Kind::ToolCall && self.deployment.config.wrapping.is_some() {
                    let caught_up = watch.catch_up(&self.deployment.store, &event);
                    caught_up
                        .unwrap_or_else(|error| tracing::error!("other servers' calls are unknown: {error}"));
                }
                let findings = watch.observe(&mut event);
                let mut sighting = ObservedEvent::new(event, Observer::Gateway).with_findings(findings);
                sighting.made_by = context.caller.clone().map(|(tenant, principal)| MadeBy {
                    deployment: self.deployment.id.clone(),
                    tenant,
                    principal,
                });
                // The log keeps one event of each identity, so a reused id would hide a call.
                if context.may_reuse_id {
                    sighting.identity = format!("{}:{}", sighting.identity, sighting.event.event_id);
                }
                // Cut to size now, since a copy is kept until the store has taken it.
                store::scrub(&mut sighting.event);
                sighting
            }
        }
    }

    fn event(&self, Note { context, time_ms, event }: Note) -> Event {
        let (kind, mut body) = match event {
            CallEvent::Call(input) => {
                // `json!` would copy the arguments once more.
                let members = [("tool_name", context.tool_name.as_str().into()), ("input", input.to_value())];
                (Kind::ToolCall, Value::from_iter(members))
            }
            CallEvent::Decision(decision) => (Kind::GatewayDecision, decision),
            CallEvent::Result(outcome, secrets) => {
                let is_error = !matches!(outcome, Outcome::Done(_));
                let unanswered = match outcome {
                    Outcome::Unknown(_) => Some("unknown"),
                    Outcome::NotSent(_) => Some("not_sent"),
                    Outcome::Done(_) | Outcome::Failed(_) | Outcome::HandedOver => None,
                };
                let text = match outcome {
                    Outcome::Done(result) | Outcome::Failed(result) => result_text(&result.text()),
                    Outcome::NotSent(cause) | Outcome::Unknown(cause) => cause,
                    Outcome::HandedOver => String::new(),
                };
                let content =
                    secrets.iter().fold(text, |text, secret| text.replace(secret, redact::REDACTED));
                if !context.is_indexed.load(Ordering::Relaxed) {
                    super::origins::index_values(&self.deployment, &context, &content);
                }
                let members = [("content", Value::from(content)), ("is_error", is_error.into())];
                let outcome = unanswered.map(|outcome| ("outcome", outcome.into()));
                (Kind::ToolResult, Value::from_iter(members.into_iter().chain(outcome)))
            }
        };
        if let Some(body) = body.as_object_mut() {
            body.insert("tool_use_id".to_owned(), context.call_id.as_str().into());
        }
        Event::new(context.session(&self.deployment), time_ms, kind, body)
    }
}

/// What the model reads of a result: its text blocks and its structured content. Anything else is kept as it came.
pub(crate) fn result_text(result: &str) -> String {
    let Ok(members) = Members::parse(result) else { return result.to_owned() };
    let (content, structured) = (members.get("content"), members.get("structuredContent"));
    // Logging parses no more than deciding does. A larger structure is kept as text.
    let Some(blocks) = content.and_then(|content| Json::parse_arguments(content.get()).ok()) else {
        return result.to_owned();
    };
    let blocks = if let Json::List(blocks) = blocks { blocks } else { Vec::new() };
    let mut parts: Vec<_> = blocks.into_iter().filter_map(block_text).collect();
    match structured.map(|raw| (raw, Json::parse_arguments(raw.get()))) {
        Some((_, Ok(structured))) => {
            let repeated =
                parts.iter().any(|text| Json::parse_arguments(text).is_ok_and(|json| json == structured));
            parts.extend((!repeated).then(|| structured.to_string()));
        }
        Some((raw, Err(_))) => parts.push(raw.get().to_owned()),
        None => {}
    }
    // Unlike `join`, this does not copy the first part, which may be most of a 64 MiB result.
    parts.into_iter().reduce(|text, part| text + "\n" + &part).unwrap_or_default()
}

fn block_text(block: Json) -> Option<String> {
    let holder = if block.get("resource").is_some() { block.into_member("resource")? } else { block };
    match holder.into_member("text")? {
        Json::String(text) => Some(text),
        _ => None,
    }
}

#[cfg(test)]
mod tests;
