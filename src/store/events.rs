//! The event log.

mod append;
mod latest;
mod outline;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::sql::{Row, params};
use super::{Durability, EventLog, Result, key, named};
use crate::event::{Event, Finding, Kind, Observer};
use crate::{host, text};
use intentplane_readers::redact;

/// How much of any one text in an event is kept.
const MAX_TEXT_BYTES: usize = 64 * 1024;
/// How much of one member of an event is kept in all, however many texts it has.
const MAX_MEMBER_BYTES: usize = 4 * MAX_TEXT_BYTES;
const CUT: &str = "[cut]";
/// How long the text of a tool result is kept.
const RESULT_LIFETIME_MS: i64 = 30 * 24 * 60 * 60 * 1000;
/// How far apart two observers can see a call and still be taken to mean the same one.
const CALL_JOIN_WINDOW_MS: i64 = 60 * 60 * 1000;

/// Selects a session's events through `events_by_time`. Were that index on the bare column, PostgreSQL could choose
/// it for a look-up by identity while the log is short, and then read a whole session for each new event.
pub(super) const SESSION_BY_TIME: &str = "'' || session_id = ?";
const SELECT: &str =
    "SELECT event_id, session_id, time_ms, parent_id, zone, content_hash, kind, body, content,
                             seq, observer, identity, principal
                      FROM events LEFT JOIN result_bodies USING (seq)";

/// An event as one observer saw it.
#[derive(Clone, Debug)]
pub(crate) struct ObservedEvent {
    pub(crate) event: Event,
    pub(crate) observer: Observer,
    /// Equal for every sighting of the same action in a session.
    pub(crate) identity: String,
    /// What the detectors made of it. Each is kept once, however many observers report it.
    pub(crate) findings: Vec<Finding>,
    /// Only a gateway knows it.
    pub(crate) made_by: Option<MadeBy>,
}

/// Whose call an event is about.
#[derive(Clone, Debug)]
pub(crate) struct MadeBy {
    pub(crate) deployment: String,
    pub(crate) tenant: String,
    pub(crate) principal: String,
}

impl ObservedEvent {
    /// A call or result is known by the client's id for it; anything else by its own.
    pub(crate) fn new(event: Event, observer: Observer) -> Self {
        let identity = match (event.kind, event.call_id()) {
            (Kind::ToolCall | Kind::ToolResult, Some(call)) => format!("{}:{call}", event.kind),
            _ => event.event_id.clone(),
        };
        Self { event, observer, identity, findings: Vec::new(), made_by: None }
    }

    pub(crate) fn with_findings(self, findings: Vec<Finding>) -> Self {
        Self { findings, ..self }
    }
}

/// A place in a session's timeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Position {
    pub(crate) time_ms: i64,
    /// Counts up as events arrive.
    pub(crate) seq: i64,
}

/// An event as the log holds it.
#[derive(Clone, Debug)]
pub(crate) struct StoredEvent {
    pub(crate) position: Position,
    /// Who saw it first.
    pub(crate) observer: Observer,
    pub(crate) identity: String,
    /// For whom the call was made, if a gateway saw it.
    pub(crate) principal: Option<String>,
    pub(crate) event: Event,
}

impl EventLog<'_> {
    /// Appends events, redacted and capped, with their findings, and says of each whether it was new.
    pub(crate) fn append(&self, mut sightings: Vec<ObservedEvent>) -> Result<Vec<bool>> {
        sightings.iter_mut().for_each(|sighting| scrub(&mut sighting.event));
        self.append_scrubbed(sightings)
    }

    /// The same for events that have been through [`scrub`].
    pub(crate) fn append_scrubbed(&self, sightings: Vec<ObservedEvent>) -> Result<Vec<bool>> {
        self.store.write(Durability::Crash, |sql| append::append(sql, sightings, host::now_ms()))
    }

    /// Appends scrubbed events while other replicas append theirs, and says whether it did.
    ///
    /// They may then show out of the order of `seq`, so it is not for a session that a wrapper or a monitor follows.
    pub(crate) fn try_append_concurrently(&self, sightings: &[ObservedEvent]) -> bool {
        // Findings would have it update sessions in more than one pass, and so in no fixed order.
        let can_share =
            self.store.is_remote() && sightings.iter().all(|sighting| sighting.findings.is_empty());
        // It fails if two replicas log one action at once, which `append` then finds to be a repeat.
        can_share
            && self
                .store
                .write_concurrently(|sql| append::append(sql, sightings.to_vec(), host::now_ms()))
                .is_ok()
    }

    /// A page of a session's prompts, calls, gateway decisions and findings, in order.
    pub(crate) fn timeline(
        &self,
        session_id: &str,
        after: Option<Position>,
        limit: u32,
    ) -> Result<Vec<StoredEvent>> {
        let after = after.unwrap_or(Position { time_ms: i64::MIN, seq: 0 });
        self.store.read(|sql| {
            sql.all(
                &format!("{SELECT} WHERE {SESSION_BY_TIME} AND (time_ms, seq) > (?, ?) ORDER BY time_ms, seq LIMIT ?"),
                params![session_id, after.time_ms, after.seq, limit],
                entry_from,
            )
        })
    }

    /// Visits a whole timeline, holding one page of it at a time.
    pub(crate) fn each_entry(
        &self,
        session_id: &str,
        mut visit: impl FnMut(StoredEvent) -> Result<()>,
    ) -> Result<()> {
        const PAGE: u32 = 128;
        let mut after = None;
        loop {
            let page = self.timeline(session_id, after, PAGE)?;
            let Some(last) = page.last() else { return Ok(()) };
            after = Some(last.position);
            page.into_iter().try_for_each(&mut visit)?;
        }
    }

    /// A session's events, in order.
    #[cfg(test)]
    pub(crate) fn session_events(&self, session_id: &str) -> Result<Vec<Event>> {
        Ok(self.timeline(session_id, None, u32::MAX)?.into_iter().map(|entry| entry.event).collect())
    }

    /// The client's session in which the call with this id was seen.
    pub(crate) fn session_of_call(&self, call_id: &str) -> Result<Option<String>> {
        let sessions = self
            .store
            .read(|sql| append::sessions_of_calls(sql, [(&*key(call_id), host::now_ms())], false))?;
        Ok(sessions.into_values().next())
    }
}

/// Makes an event fit to keep or to pass on: no credentials, and no text past the limit.
pub(crate) fn scrub(event: &mut Event) {
    for member in event.body.values_mut() {
        cap(member);
        let mut room = MAX_MEMBER_BYTES;
        cap_total(member, &mut room);
    }
    redact::object("", &mut event.body);
}

fn cap(value: &mut Value) {
    match value {
        // The slack keeps a text that was cut once from being cut again.
        Value::String(string) if string.len() > MAX_TEXT_BYTES + 40 => {
            // A credential that is cut short no longer looks like one, so redaction reads past the cut.
            let start = redact::text(text::head(string, 2 * MAX_TEXT_BYTES));
            *string = format!("{}[cut; {} bytes in all]", text::head(&start, MAX_TEXT_BYTES), string.len());
        }
        Value::Array(items) => items.iter_mut().for_each(cap),
        Value::Object(members) => members.values_mut().for_each(cap),
        _ => {}
    }
}

/// Leaves out the items and members that come after `room` bytes, and any member whose key is too long.
fn cap_total(value: &mut Value, room: &mut usize) {
    let fits = |item: &mut Value, key_bytes: usize, room: &mut usize| {
        if *room == 0 || key_bytes > MAX_TEXT_BYTES {
            return false;
        }
        *room = room.saturating_sub(key_bytes + 4);
        cap_total(item, room);
        true
    };
    match value {
        Value::String(string) => *room = room.saturating_sub(string.len()),
        Value::Array(items) => {
            let before = items.len();
            items.retain_mut(|item| fits(item, 0, room));
            if items.len() < before {
                items.push(CUT.into());
            }
        }
        Value::Object(members) => {
            let before = members.len();
            members.retain(|key, member| fits(member, key.len(), room));
            if members.len() < before {
                members.insert(CUT.to_owned(), Value::Null);
            }
        }
        _ => {}
    }
}

fn entry_from(row: &Row) -> Result<StoredEvent> {
    let mut event = Event {
        event_id: row.get(0)?,
        session_id: row.get(1)?,
        timestamp_ms: row.get(2)?,
        parent_event_id: row.get(3)?,
        trust_zone: named(row, 4)?,
        content_hash: row.get(5)?,
        kind: named(row, 6)?,
        body: serde_json::from_str(&row.get::<String>(7)?)?,
    };
    if event.kind == Kind::ToolResult {
        let content: Option<String> = row.get(8)?;
        event.body.insert("content".to_owned(), content.unwrap_or_default().into());
        event.body.sort_keys();
    }
    let position = Position { time_ms: event.timestamp_ms, seq: row.get(9)? };
    Ok(StoredEvent {
        position,
        observer: named(row, 10)?,
        identity: row.get(11)?,
        principal: row.get(12)?,
        event,
    })
}

#[cfg(test)]
mod tests;
