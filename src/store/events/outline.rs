//! What a session was about and where it was stopped, without reading its events.

use super::{Position, SELECT, SESSION_BY_TIME, StoredEvent, entry_from};
use crate::store::sql::params;
use crate::store::{EventLog, Result};

// Each is the condition of a partial index, which a query uses only if it repeats the condition word for word.
const IS_PROMPT: &str = "kind = 'user_prompt'";
const IS_STEP: &str = "kind NOT IN ('tool_result', 'model_text', 'gateway_decision', 'classifier_decision', 'finding', 'intervention')";
const IS_BLOCK: &str = r#"kind IN ('gateway_decision', 'intervention')
    AND (body LIKE '%"decision":"deny"%' OR body LIKE '%"action":"blocked_call"%') AND body NOT LIKE '%"stage":"approval"%'"#;
/// Among how many of a session's latest events its person is looked for.
const MAX_EVENTS_FOR_PERSON: u32 = 50;

impl EventLog<'_> {
    /// For whom a session's latest calls were made, if a gateway saw them.
    pub(crate) fn principal_of(&self, session_id: &str) -> Result<Option<String>> {
        let query =
            format!("SELECT principal FROM events WHERE {SESSION_BY_TIME} ORDER BY time_ms DESC LIMIT ?");
        let values = params![session_id, MAX_EVENTS_FOR_PERSON];
        let names = self.store.read(|sql| sql.all(&query, values, |row| row.get::<Option<String>>(0)))?;
        Ok(names.into_iter().flatten().next())
    }

    pub(crate) fn first_prompt(&self, session_id: &str) -> Result<Option<StoredEvent>> {
        let query = format!("{SELECT} WHERE session_id = ? AND {IS_PROMPT} ORDER BY time_ms LIMIT 1");
        self.store.read(|sql| sql.first(&query, params![session_id], entry_from))
    }

    /// The calls that the gateway refused or the monitor blocked, the latest first. Waiting for an approval is neither.
    pub(crate) fn blocked_calls(&self, session_id: &str, limit: u32) -> Result<Vec<String>> {
        let query = format!(
            "SELECT call_id FROM events WHERE session_id = ? AND {IS_BLOCK} ORDER BY time_ms DESC LIMIT ?"
        );
        let calls = self
            .store
            .read(|sql| sql.all(&query, params![session_id, limit], |row| row.get::<Option<String>>(0)))?;
        let mut seen = std::collections::HashSet::new();
        Ok(calls.into_iter().flatten().filter(|call| seen.insert(call.clone())).collect())
    }

    /// A session's findings above the lowest severity: the gravest first, and among those the latest.
    pub(crate) fn gravest_findings(&self, session_id: &str, limit: u32) -> Result<Vec<StoredEvent>> {
        let query = format!(
            "{SELECT} JOIN (SELECT seq, rank FROM findings WHERE session_id = ? AND rank > 0
                            ORDER BY rank DESC, seq DESC LIMIT ?) AS gravest USING (seq) ORDER BY rank DESC, seq DESC"
        );
        self.store.read(|sql| sql.all(&query, params![session_id, limit], entry_from))
    }

    /// How many prompts, calls and other steps lie between two places of a session. A result is part of its call.
    pub(crate) fn steps_between(
        &self,
        session_id: &str,
        after: Option<Position>,
        before: Position,
    ) -> Result<i64> {
        let after = after.unwrap_or(Position { time_ms: i64::MIN, seq: 0 });
        let query = format!(
            "SELECT count(*) FROM events WHERE session_id = ? AND {IS_STEP}
             AND (time_ms, seq) > (?, ?) AND (time_ms, seq) < (?, ?)"
        );
        let values = params![session_id, after.time_ms, after.seq, before.time_ms, before.seq];
        self.store.read_slowly(|sql| sql.one(&query, values, |row| row.get(0)))
    }

    pub(crate) fn entry(&self, seq: i64) -> Result<Option<StoredEvent>> {
        self.store.read(|sql| sql.first(&format!("{SELECT} WHERE seq = ?"), params![seq], entry_from))
    }
}
