//! The log read from its end, for a person who is watching. No query here grows with the log.

use super::{Position, SELECT, SESSION_BY_TIME, StoredEvent, entry_from};
use crate::store::sql::params;
use crate::store::{EventLog, Result};

/// How many events back the cause of an event is looked for.
const MAX_LOOK_BACK: u32 = 20_000;
const MAX_EVENTS_OF_CALL: u32 = 64;

impl EventLog<'_> {
    /// Changes whenever an event arrives.
    pub(crate) fn latest_seq(&self) -> Result<i64> {
        self.store
            .read(|sql| sql.one("SELECT coalesce(max(seq), 0) FROM events", params![], |row| row.get(0)))
    }

    /// A page of one session's events, or of all sessions' in their order of arrival, the latest first.
    pub(crate) fn entries_before(
        &self,
        session_id: Option<&str>,
        before: Option<Position>,
        limit: u32,
    ) -> Result<Vec<StoredEvent>> {
        let Position { time_ms, seq } = before.unwrap_or(Position { time_ms: i64::MAX, seq: i64::MAX });
        self.store.read(|sql| match session_id {
            Some(session_id) => sql.all(
                &format!("{SELECT} WHERE {SESSION_BY_TIME} AND (time_ms, seq) < (?, ?) ORDER BY time_ms DESC, seq DESC LIMIT ?"),
                params![session_id, time_ms, seq, limit],
                entry_from,
            ),
            None => sql.all(&format!("{SELECT} WHERE seq < ? ORDER BY seq DESC LIMIT ?"), params![seq, limit], entry_from),
        })
    }

    /// The last of a session's events that arrived after `seq` and are not older than `time_ms`, in that order.
    pub(crate) fn arrived_after(
        &self,
        session_id: &str,
        seq: i64,
        time_ms: i64,
        limit: u32,
    ) -> Result<Vec<StoredEvent>> {
        // The `+ 0` keeps the planner on the session's index.
        let query = format!(
            "{SELECT} WHERE {SESSION_BY_TIME} AND time_ms >= ? AND seq + 0 > ? ORDER BY time_ms DESC LIMIT ?"
        );
        let mut entries =
            self.store.read(|sql| sql.all(&query, params![session_id, time_ms, seq, limit], entry_from))?;
        entries.sort_unstable_by_key(|entry| entry.position.seq);
        Ok(entries)
    }

    /// A call, and the decisions, findings and result that belong to it.
    pub(crate) fn entries_of_call(&self, session_id: &str, call_id: &str) -> Result<Vec<StoredEvent>> {
        // The `|| ''` keeps the planner off the session's index, which may span the whole log.
        let query = format!("{SELECT} WHERE call_id = ? AND session_id || '' = ? LIMIT {MAX_EVENTS_OF_CALL}");
        self.store.read(|sql| sql.all(&query, params![call_id, session_id], entry_from))
    }

    /// The event with this id, if it came not too long before `time_ms`.
    pub(crate) fn earlier_entry(
        &self,
        session_id: &str,
        time_ms: i64,
        event_id: &str,
    ) -> Result<Option<StoredEvent>> {
        let query = format!(
            "{SELECT} WHERE seq = (SELECT seq FROM (
                 SELECT seq, event_id FROM events WHERE {SESSION_BY_TIME} AND time_ms <= ?
                 ORDER BY time_ms DESC LIMIT {MAX_LOOK_BACK}
             ) AS recent WHERE event_id = ? LIMIT 1)"
        );
        self.store.read(|sql| sql.first(&query, params![session_id, time_ms, event_id], entry_from))
    }

    /// The calls that a session's most severe and latest findings are about.
    pub(crate) fn flagged_calls(&self, session_id: &str, limit: u32) -> Result<Vec<String>> {
        let query = "SELECT call_id FROM events WHERE call_id IS NOT NULL AND seq IN (
                         SELECT seq FROM findings WHERE session_id = ? AND rank > 0 ORDER BY rank DESC, seq DESC LIMIT ?)";
        self.store.read(|sql| sql.all(query, params![session_id, limit], |row| row.get(0)))
    }
}
