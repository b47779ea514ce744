//! The event log.

use rusqlite::{OptionalExtension, Row, Transaction, params};
use serde_json::Value;

use super::{Result, Store, Survives, named};
use crate::event::{Event, Kind, Observer, redact};
use crate::{host, text};

/// How much of any one text in an event is kept.
const MAX_TEXT_BYTES: usize = 64 * 1024;
/// How long the text of a tool result is kept.
const RESULT_LIFETIME_MS: i64 = 30 * 24 * 60 * 60 * 1000;
/// How long after another observer saw a call the gateway still joins that session.
const CALL_JOIN_WINDOW_MS: i64 = 60 * 60 * 1000;

/// An event as one observer saw it.
#[derive(Clone, Debug)]
pub(crate) struct Sighting {
    pub(crate) event: Event,
    pub(crate) observer: Observer,
    /// Equal for every sighting of the same action in a session.
    pub(crate) identity: String,
}

impl Sighting {
    /// A call or result is known by the client's id for it; anything else by its own.
    pub(crate) fn new(event: Event, observer: Observer) -> Self {
        let identity = match (event.kind, event.call_id()) {
            (Kind::ToolCall | Kind::ToolResult, Some(call)) => format!("{}:{call}", event.kind),
            _ => event.event_id.clone(),
        };
        Self { event, observer, identity }
    }
}

impl Store {
    /// Appends events, redacted and capped, and says of each whether it was new.
    pub(crate) fn append_events(&self, mut sightings: Vec<Sighting>) -> Result<Vec<bool>> {
        for (name, member) in sightings.iter_mut().flat_map(|sighting| &mut sighting.event.body) {
            cap(member);
            redact::field(name, member);
        }
        let now_ms = host::now_ms();
        self.write(Survives::Crash, |transaction| {
            transaction
                .prepare_cached("DELETE FROM result_bodies WHERE expires_ms < ?")?
                .execute([now_ms])?;
            sightings.into_iter().map(|sighting| insert(transaction, sighting, now_ms)).collect()
        })
    }

    /// A session's events, in order.
    pub(crate) fn session_events(&self, session_id: &str) -> Result<Vec<Event>> {
        self.read(|connection| {
            let mut query = connection.prepare_cached(
                "SELECT event_id, session_id, time_ms, parent_id, zone, content_hash, kind, body, content
                 FROM events LEFT JOIN result_bodies USING (seq) WHERE session_id = ? ORDER BY time_ms, seq",
            )?;
            query.query_and_then([session_id], event_from)?.collect()
        })
    }

    /// The session in which the monitor or a hook saw the call with this id.
    pub(crate) fn session_of_call(&self, call_id: &str) -> Result<Option<String>> {
        self.read(|connection| {
            let mut query = connection.prepare_cached(
                "SELECT session_id FROM events WHERE call_id = ? AND observer <> 'gateway' AND time_ms > ?
                 ORDER BY seq DESC LIMIT 1",
            )?;
            Ok(query
                .query_row(params![call_id, host::now_ms() - CALL_JOIN_WINDOW_MS], |row| row.get(0))
                .optional()?)
        })
    }
}

fn cap(value: &mut Value) {
    match value {
        Value::String(string) if string.len() > MAX_TEXT_BYTES => {
            *string = format!("{}[cut; {} bytes in all]", text::head(string, MAX_TEXT_BYTES), string.len());
        }
        Value::Array(items) => items.iter_mut().for_each(cap),
        Value::Object(members) => members.values_mut().for_each(cap),
        _ => {}
    }
}

fn insert(transaction: &Transaction, sighting: Sighting, now_ms: i64) -> Result<bool> {
    let Sighting { mut event, observer, identity } = sighting;
    let content = (event.kind == Kind::ToolResult).then(|| event.body.shift_remove("content")).flatten();
    let inserted = transaction
        .prepare_cached(
            "INSERT INTO events (event_id, session_id, time_ms, parent_id, zone, content_hash, kind, observer,
                                 call_id, identity, body)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        )?
        .execute(params![
            event.event_id,
            event.session_id,
            event.timestamp_ms,
            event.parent_event_id,
            event.trust_zone.name(),
            event.content_hash,
            event.kind.name(),
            observer.name(),
            event.call_id(),
            identity,
            serde_json::to_string(&event.body)?,
        ])?
        == 1;
    if inserted && let Some(Value::String(content)) = content {
        transaction
            .prepare_cached("INSERT INTO result_bodies (seq, expires_ms, content) VALUES (?, ?, ?)")?
            .execute(params![transaction.last_insert_rowid(), now_ms + RESULT_LIFETIME_MS, content])?;
    }
    Ok(inserted)
}

fn event_from(row: &Row) -> Result<Event> {
    let mut event = Event {
        event_id: row.get(0)?,
        session_id: row.get(1)?,
        timestamp_ms: row.get(2)?,
        parent_event_id: row.get(3)?,
        trust_zone: named(row, 4)?,
        content_hash: row.get(5)?,
        kind: named(row, 6)?,
        body: serde_json::from_str(&row.get::<_, String>(7)?)?,
    };
    if event.kind == Kind::ToolResult {
        let content: Option<String> = row.get(8)?;
        event.body.insert("content".to_owned(), content.unwrap_or_default().into());
        event.body.sort_keys();
    }
    Ok(event)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn result(time_ms: i64, content: &str) -> Event {
        Event::new("s", time_ms, Kind::ToolResult, json!({"tool_use_id": "t1", "content": content}))
    }

    #[test]
    fn an_action_seen_twice_is_one_event() {
        let home = tempfile::tempdir().unwrap();
        let store = Store::open(home.path()).unwrap();
        let first = result(host::now_ms(), "ok");
        let sightings = vec![
            Sighting::new(first.clone(), Observer::Proxy),
            Sighting::new(result(9, "ok"), Observer::Gateway),
        ];
        assert_eq!(store.append_events(sightings).unwrap(), [true, false]);
        assert_eq!(store.session_events("s").unwrap(), [first]);
        assert_eq!(store.session_of_call("t1").unwrap().as_deref(), Some("s"));
    }

    #[test]
    fn result_text_is_redacted_capped_and_expires() {
        let home = tempfile::tempdir().unwrap();
        let store = Store::open(home.path()).unwrap();
        let content = format!("API_TOKEN=abcdef123456 {}", "x".repeat(2 * MAX_TEXT_BYTES));
        store.append_events(vec![Sighting::new(result(1, &content), Observer::Gateway)]).unwrap();
        let stored = || store.session_events("s").unwrap()[0].text("content").unwrap().to_owned();
        assert!(stored().starts_with("API_TOKEN=[redacted] x") && stored().len() < MAX_TEXT_BYTES + 50);

        store
            .read(|connection| Ok(connection.execute("UPDATE result_bodies SET expires_ms = 0", [])?))
            .unwrap();
        store.append_events(Vec::new()).unwrap();
        assert_eq!(stored(), "");
    }
}
