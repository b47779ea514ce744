//! The event log.

mod latest;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::sql::{Row, Sql, params};
use super::{Result, Store, Survives, findings, key, named, sessions};
use crate::event::{Event, Finding, Kind, Observer, redact};
use crate::{host, text};

/// How much of any one text in an event is kept.
const MAX_TEXT_BYTES: usize = 64 * 1024;
/// How long the text of a tool result is kept.
const RESULT_LIFETIME_MS: i64 = 30 * 24 * 60 * 60 * 1000;
/// How far apart two observers can see a call and still be taken to mean the same one.
const CALL_JOIN_WINDOW_MS: i64 = 60 * 60 * 1000;
/// How a gateway's session is named when it does not know the client's.
const UNJOINED: &str = "gateway-";

/// An event as one observer saw it.
#[derive(Clone, Debug)]
pub(crate) struct Sighting {
    pub(crate) event: Event,
    pub(crate) observer: Observer,
    /// Equal for every sighting of the same action in a session.
    pub(crate) identity: String,
    /// What the detectors made of it. Each is kept once, however many observers report it.
    pub(crate) findings: Vec<Finding>,
}

impl Sighting {
    /// A call or result is known by the client's id for it; anything else by its own.
    pub(crate) fn new(event: Event, observer: Observer) -> Self {
        let identity = match (event.kind, event.call_id()) {
            (Kind::ToolCall | Kind::ToolResult, Some(call)) => format!("{}:{call}", event.kind),
            _ => event.event_id.clone(),
        };
        Self { event, observer, identity, findings: Vec::new() }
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
pub(crate) struct Entry {
    pub(crate) position: Position,
    /// Who saw it first.
    pub(crate) observer: Observer,
    pub(crate) identity: String,
    pub(crate) event: Event,
}

impl Store {
    /// Appends events, redacted and capped, with their findings, and says of each whether it was new.
    pub(crate) fn append_events(&self, mut sightings: Vec<Sighting>) -> Result<Vec<bool>> {
        sightings.iter_mut().for_each(|sighting| scrub(&mut sighting.event));
        let now_ms = host::now_ms();
        self.write(Survives::Crash, |sql| {
            sql.execute("DELETE FROM result_bodies WHERE expires_ms < ?", params![now_ms])?;
            sightings.into_iter().map(|sighting| append(sql, sighting, now_ms)).collect()
        })
    }

    /// A page of a session's prompts, calls, gateway decisions and findings, in order.
    pub(crate) fn timeline(
        &self,
        session_id: &str,
        after: Option<Position>,
        limit: u32,
    ) -> Result<Vec<Entry>> {
        let after = after.unwrap_or(Position { time_ms: i64::MIN, seq: 0 });
        self.read(|sql| {
            sql.all(
                "SELECT event_id, session_id, time_ms, parent_id, zone, content_hash, kind, body, content,
                        seq, observer, identity
                 FROM events LEFT JOIN result_bodies USING (seq)
                 WHERE session_id = ? AND (time_ms, seq) > (?, ?) ORDER BY time_ms, seq LIMIT ?",
                params![session_id, after.time_ms, after.seq, limit],
                entry_from,
            )
        })
    }

    /// Visits a whole timeline, holding one page of it at a time.
    pub(crate) fn each_entry(
        &self,
        session_id: &str,
        mut visit: impl FnMut(Entry) -> Result<()>,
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
        self.read(|sql| session_of_call(sql, &key(call_id), host::now_ms()))
    }
}

/// Makes an event fit to keep or to pass on: no credentials, and no text past the limit.
pub(crate) fn scrub(event: &mut Event) {
    for (name, member) in &mut event.body {
        cap(member);
        redact::field(name, member);
    }
}

fn cap(value: &mut Value) {
    match value {
        // The slack keeps a text that was cut once from being cut again.
        Value::String(string) if string.len() > MAX_TEXT_BYTES + 40 => {
            *string = format!("{}[cut; {} bytes in all]", text::head(string, MAX_TEXT_BYTES), string.len());
        }
        Value::Array(items) => items.iter_mut().for_each(cap),
        Value::Object(members) => members.values_mut().for_each(cap),
        _ => {}
    }
}

fn session_of_call(sql: Sql, call_id: &str, time_ms: i64) -> Result<Option<String>> {
    let since_ms = time_ms.saturating_sub(CALL_JOIN_WINDOW_MS);
    sql.first("SELECT session_id FROM events WHERE call_id = ? AND substr(session_id, 1, 8) <> 'gateway-' AND time_ms > ?
         ORDER BY seq DESC LIMIT 1", params![call_id, since_ms], |row| row.get(0))
}

fn append(sql: Sql, sighting: Sighting, now_ms: i64) -> Result<bool> {
    let Sighting { mut event, observer, identity, findings } = sighting;
    let identity = key(&identity);
    event.session_id = key(&event.session_id).into_owned();
    let logged_under = event.session_id.clone();
    if let Some(call_id) = event.call_id().map(|id| key(id).into_owned()) {
        if logged_under.starts_with(UNJOINED) {
            let joined = session_of_call(sql, &call_id, event.timestamp_ms)?;
            event.session_id = joined.unwrap_or(event.session_id);
        } else if event.kind == Kind::ToolCall {
            adopt(sql, &event, &call_id)?;
        }
    }
    if let Some(parent) = event.parent_event_id.take() {
        event.parent_event_id = Some(stored_id(sql, parent)?);
    }
    let inserted = insert(sql, &mut event, observer, &identity, now_ms)?.is_some();
    sessions::note(sql, &event, observer, inserted.into())?;
    if !inserted {
        become_stored(sql, &mut event, &identity)?;
    }
    let about =
        findings::Subject { event: &event, identity: &identity, observer, logged_under: &logged_under };
    findings.into_iter().try_for_each(|finding| findings::insert(sql, &about, finding))?;
    Ok(inserted)
}

/// Files under the call's session all that a gateway logged about it before that session was known.
fn adopt(sql: Sql, call: &Event, call_id: &str) -> Result<()> {
    let since_ms = call.timestamp_ms.saturating_sub(CALL_JOIN_WINDOW_MS);
    let strays: Vec<(i64, String)> = sql.all("SELECT seq, session_id FROM events WHERE call_id = ? AND substr(session_id, 1, 8) = 'gateway-' AND time_ms > ?
         ORDER BY seq", params![call_id, since_ms], |row| Ok((row.get(0)?, row.get(1)?)))?;
    for (seq, former) in strays {
        let moved = sql.execute("UPDATE events SET session_id = ?1 WHERE seq = ?2 AND NOT EXISTS
                 (SELECT 1 FROM events AS twin WHERE twin.session_id = ?1 AND twin.identity = events.identity)", params![call.session_id, seq])?;
        if moved == 1 {
            sessions::note(sql, call, Observer::Gateway, 1)?;
            sessions::forget_one(sql, &former)?;
            findings::refile(sql, seq)?;
        }
    }
    Ok(())
}

/// Gives a repeated sighting the id and time of the first, and remembers the id that it came with.
fn become_stored(sql: Sql, event: &mut Event, identity: &str) -> Result<()> {
    let (seq, event_id, time_ms): (i64, String, i64) = sql.one(
        "SELECT seq, event_id, time_ms FROM events WHERE session_id = ? AND identity = ?",
        params![event.session_id, identity],
        |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)),
    )?;
    if event_id != event.event_id {
        sql.execute(
            "INSERT INTO event_aliases (seq, alias) VALUES (?, ?) ON CONFLICT DO NOTHING",
            params![seq, event.event_id],
        )?;
    }
    (event.event_id, event.timestamp_ms) = (event_id, time_ms);
    Ok(())
}

/// The id under which the log holds the event that an observer knows as `event_id`.
pub(super) fn stored_id(sql: Sql, event_id: String) -> Result<String> {
    Ok(sql
        .first(
            "SELECT event_id FROM event_aliases JOIN events USING (seq) WHERE alias = ?",
            params![&event_id],
            |row| row.get(0),
        )?
        .unwrap_or(event_id))
}

/// Returns the new row's number, or nothing if the session has this action already.
pub(super) fn insert(
    sql: Sql,
    event: &mut Event,
    observer: Observer,
    identity: &str,
    now_ms: i64,
) -> Result<Option<i64>> {
    let content = (event.kind == Kind::ToolResult).then(|| event.body.shift_remove("content")).flatten();
    let seq = sql.first(
        "INSERT INTO events (event_id, session_id, time_ms, parent_id, zone, content_hash, kind, observer,
                                 call_id, identity, body)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING seq",
        params![
            event.event_id,
            event.session_id,
            event.timestamp_ms,
            event.parent_event_id,
            event.trust_zone.name(),
            event.content_hash,
            event.kind.name(),
            observer.name(),
            event.call_id().map(key),
            identity,
            serde_json::to_string(&event.body)?,
        ],
        |row| row.get::<i64>(0),
    )?;
    let Some(seq) = seq else { return Ok(None) };
    if let Some(Value::String(content)) = content {
        sql.execute(
            "INSERT INTO result_bodies (seq, expires_ms, content) VALUES (?, ?, ?)",
            params![seq, now_ms + RESULT_LIFETIME_MS, content],
        )?;
    }
    Ok(Some(seq))
}

fn entry_from(row: &Row) -> Result<Entry> {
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
    Ok(Entry { position, observer: named(row, 10)?, identity: row.get(11)?, event })
}

#[cfg(test)]
mod tests;
