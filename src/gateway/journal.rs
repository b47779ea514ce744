//! The gateway's part of the event log, judged and written off the reply's path.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use serde_json::Value;

use super::admission::Open;
use super::detectors::{self, Watch};
use super::origins::{MAX_EXPLAINING_BYTES, entry_of_values};
use super::sessions::{self, Sessions};
use super::{Call, Outcome, Prompt};
use crate::decide::{Denial, Mandate, Signals};
use crate::deployment::Deployment;
use crate::event::{Event, Kind, Observer};
use crate::event_writer::{Overflow, Sink, Writer};
use crate::json::{Json, Members};
use crate::store::{self, MadeBy, ObservedEvent, OriginEntry, Result, Store, blocking};
use crate::{host, text};
use intentplane_readers::redact;

/// How much result text may wait for the detectors and the index. A refusal, and a policy that reads
/// `context.session`, wait for all of it, so beyond this new calls are held back.
const MAX_UNREAD_BYTES: usize = 8 * MAX_EXPLAINING_BYTES;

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
    /// Its caller may be anywhere, and has no use for this host's commands and paths.
    pub(super) has_token: bool,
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
            has_token: !is_local,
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

impl CallEvent {
    fn result_bytes(&self) -> usize {
        match self {
            Self::Result(Outcome::Done(result) | Outcome::Failed(result), _) => result.bytes,
            _ => 0,
        }
    }

    /// What it counts towards [`MAX_UNREAD_BYTES`].
    fn bytes_to_read(&self) -> usize {
        self.result_bytes().min(MAX_EXPLAINING_BYTES)
    }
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
        let writer = Writer::start(Destination {
            deployment: deployment.clone(),
            watch: Mutex::default(),
            unread_bytes: AtomicUsize::new(0),
        })?;
        Ok(Arc::new(Self { deployment: deployment.clone(), writer, last_result: AtomicU64::new(0) }))
    }

    pub(super) fn note(&self, context: &Arc<CallContext>, event: CallEvent) {
        let is_result = matches!(event, CallEvent::Result(..));
        let bytes =
            if let CallEvent::Call(input) = &event { input.memory_size() } else { event.result_bytes() };
        self.writer.sink.unread_bytes.fetch_add(event.bytes_to_read(), Ordering::Relaxed);
        let note = Note { context: Arc::clone(context), time_ms: host::now_ms(), event };
        if let Some(number) = self.writer.submit(Pending::Noted(note), bytes).filter(|_| is_result) {
            self.last_result.fetch_max(number, Ordering::SeqCst);
        }
    }

    /// Waits, if the queue is full, until it has been written.
    pub(super) async fn make_room(&self) {
        self.writer.make_room().await;
        // A store that fails holds nobody back before the queue is full.
        if self.writer.sink.unread_bytes.load(Ordering::Relaxed) > MAX_UNREAD_BYTES
            && self.writer.failure().is_none()
        {
            let writer = Arc::clone(&self.writer);
            drop(blocking(move || writer.write_now()).await);
        }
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
    pub(super) async fn trace(self: &Arc<Self>, context: &Arc<CallContext>, denial: &mut Denial) {
        let Some(unresolved) = denial.unresolved.as_mut().filter(|unresolved| !unresolved.secret) else {
            return;
        };
        let is_behind = !self.writer.is_finished(self.last_result.load(Ordering::SeqCst));
        let (journal, context, value) = (Arc::clone(self), Arc::clone(context), unresolved.value.clone());
        let find = move |store: &Store| {
            if is_behind {
                journal.drain();
            }
            let session = context.session(&journal.deployment);
            let Some(source) = journal.deployment.origins(session).first_source(&value)? else {
                return Ok(None);
            };
            Ok(Some((store.sessions().result_id(session, &source.call_id)?, source)))
        };
        // A wrapper may write while it finds its session.
        let found = if is_behind || self.deployment.config.wrapping.is_some() {
            let store = self.deployment.store.clone();
            blocking(move || find(&store)).await
        } else {
            self.deployment.store.look_up(find).await
        };
        if let Ok(Some((event_id, source))) = found {
            let (tool, time) = (text::excerpt(&source.tool, 100), text::timestamp(source.time_ms));
            unresolved.first_seen = event_id;
            denial.reason += &format!(". It first appeared in the result of `{tool}` at {time}");
        }
    }
}

struct Destination {
    deployment: Deployment,
    /// Made with the first batch.
    watch: Mutex<Option<Watch>>,
    unread_bytes: AtomicUsize,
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
            let are_token_calls =
                batch.iter().all(|it| matches!(it, Pending::Noted(note) if note.context.has_token));
            let (store, mut origins) = (&self.deployment.store, Vec::new());
            let judged: Vec<_> =
                batch.drain(..).map(|pending| self.judge(pending, watch, &mut origins)).collect();
            if let Err(error) = store.sessions().add_origins(origins) {
                tracing::warn!("a refusal may not say where its value came from: {error}");
            }
            let is_appended = are_token_calls && store.events().try_append_concurrently(&judged);
            if !is_appended && let Err(error) = store.events().append_scrubbed(judged.clone()) {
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
    fn judge(&self, pending: Pending, watch: &mut Watch, origins: &mut Vec<OriginEntry>) -> ObservedEvent {
        match pending {
            Pending::Judged(sighting) => *sighting,
            Pending::Noted(note) => {
                self.unread_bytes.fetch_sub(note.event.bytes_to_read(), Ordering::Relaxed);
                let context = Arc::clone(&note.context);
                let mut event = self.event(note, origins);
                if event.kind == Kind::ToolCall && self.deployment.config.wrapping.is_some() {
                    let caught_up = watch.catch_up(&self.deployment.store, &event);
                    caught_up
                        .unwrap_or_else(|error| tracing::error!("other servers' calls are unknown: {error}"));
                }
                let findings = watch.observe(&mut event);
                let mut sighting = ObservedEvent::new(event, Observer::Gateway).with_findings(findings);
                // A call without a token is the config's own, also while its mandate is revoked.
                let own = &self.deployment.config.mandate;
                let own = || (!context.has_token).then(|| (own.tenant.clone(), own.principal.clone()));
                sighting.made_by = context.caller.clone().or_else(own).map(|(tenant, principal)| MadeBy {
                    deployment: self.deployment.id.clone(),
                    tenant,
                    principal,
                });
                // The log keeps one event of each identity, so a token's holder could hide a call by reusing an id.
                if context.has_token {
                    sighting.identity = format!("{}:{}", sighting.identity, sighting.event.event_id);
                }
                // Cut to size now, since a copy is kept until the store has taken it.
                store::scrub(&mut sighting.event);
                sighting
            }
        }
    }

    fn event(&self, Note { context, time_ms, event }: Note, origins: &mut Vec<OriginEntry>) -> Event {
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
                    origins.push(entry_of_values(&self.deployment, &context, &content));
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
