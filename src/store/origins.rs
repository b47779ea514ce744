//! The index of what each session's results held. Sessions and terms are keyed hashes, so it keeps no value.

use super::sql::{Param, Sql, params};
use super::{Result, SessionStore};
use crate::host;

/// How long after its last result a session's index is kept.
const LIFETIME_MS: i64 = 7 * 24 * 60 * 60 * 1000;
/// How many expired sessions one write removes.
const SESSIONS_PER_SWEEP: u32 = 2;
/// The `|| ''` keeps the planner off the session's index, which may span the whole log.
const RESULT_OF_CALL: &str = "call_id = ? AND session_id || '' = ? AND kind = 'tool_result' LIMIT 1";

/// The call whose result held a term.
#[derive(Clone, Debug, Default)]
pub(crate) struct OriginSource {
    pub(crate) tool: String,
    pub(crate) call_id: String,
    pub(crate) time_ms: i64,
}

#[derive(Clone, Debug)]
pub(crate) struct OriginRow {
    pub(crate) term: i64,
    pub(crate) marks: i64,
    pub(crate) author: Option<i64>,
}

/// What one result adds to its session's index.
pub(crate) struct OriginEntry {
    pub(crate) session: i64,
    /// The term that never expires.
    pub(crate) lasting: i64,
    pub(crate) source: OriginSource,
    pub(crate) rows: Vec<OriginRow>,
}

impl SessionStore<'_> {
    /// Adds marks to terms. A term keeps its first source and author.
    pub(crate) fn add_origins(&self, mut entries: Vec<OriginEntry>) -> Result<()> {
        entries.retain(|entry| !entry.rows.is_empty());
        if entries.is_empty() {
            return Ok(());
        }
        // A session's row in `origin_sessions` is its lock. In order, two writers cannot wait for each other.
        entries.sort_by_key(|entry| entry.session);
        self.store.write_concurrently(|sql| {
            entries.iter().try_for_each(|entry| add(sql, entry))?;
            sweep(sql, host::now_ms())
        })
    }

    /// Each look-up is by primary key, so its cost does not depend on what else the session holds.
    pub(crate) fn origins(&self, session: i64, terms: &[i64]) -> Result<Vec<(OriginRow, OriginSource)>> {
        let query = "SELECT o.term, o.marks, o.author, s.tool, s.call_id, s.time_ms
                     FROM (VALUES ...) AS wanted
                     JOIN origins o ON o.session = CAST(wanted.column1 AS BIGINT) AND o.term = CAST(wanted.column2 AS BIGINT)
                     LEFT JOIN origin_sources s ON s.session = o.session AND s.id = o.source";
        self.store.read(|sql| {
            sql.over(query, terms.iter().map(|term| [session.value(), term.value()]), |row| {
                let text = |column| row.get::<Option<String>>(column).map(Option::unwrap_or_default);
                let time_ms = row.get::<Option<i64>>(5)?.unwrap_or_default();
                let found = OriginRow { term: row.get(0)?, marks: row.get(1)?, author: row.get(2)? };
                Ok((found, OriginSource { tool: text(3)?, call_id: text(4)?, time_ms }))
            })
        })
    }

    /// The id of a call's result, if the log has it.
    pub(crate) fn result_id(&self, session_id: &str, call_id: &str) -> Result<Option<String>> {
        let query = format!("SELECT event_id FROM events WHERE {RESULT_OF_CALL}");
        self.store.read(|sql| sql.first(&query, params![call_id, session_id], |row| row.get(0)))
    }

    /// The id and the kept text of a call's result, if the log has it.
    pub(crate) fn result_of_call(
        &self,
        session_id: &str,
        call_id: &str,
    ) -> Result<Option<(String, Option<String>)>> {
        let query = format!(
            "SELECT event_id, content FROM events LEFT JOIN result_bodies USING (seq) WHERE {RESULT_OF_CALL}"
        );
        self.store
            .read(|sql| sql.first(&query, params![call_id, session_id], |row| Ok((row.get(0)?, row.get(1)?))))
    }
}

fn add(sql: Sql, OriginEntry { session, lasting, source, rows }: &OriginEntry) -> Result<()> {
    let id = i64::from_le_bytes(host::random()?);
    let keep = "INSERT INTO origin_sessions (session, lasting, expires_ms) VALUES (?, ?, ?)
                ON CONFLICT (session) DO UPDATE SET expires_ms = excluded.expires_ms";
    sql.queue(keep, params![session, lasting, source.time_ms + LIFETIME_MS])?;
    let insert = "INSERT INTO origin_sources (session, id, tool, call_id, time_ms) VALUES (?, ?, ?, ?, ?)";
    sql.queue(insert, params![session, id, source.tool, source.call_id, source.time_ms])?;
    let insert = "INSERT INTO origins (session, term, marks, author, source) VALUES ...
                  ON CONFLICT (session, term) DO UPDATE SET marks = origins.marks | excluded.marks
                  WHERE origins.marks <> (origins.marks | excluded.marks)";
    let values = rows
        .iter()
        .map(|row| [session.value(), row.term.value(), row.marks.value(), row.author.value(), id.value()]);
    sql.queue_over(insert, values)
}

fn sweep(sql: Sql, now_ms: i64) -> Result<()> {
    let query =
        "SELECT session, lasting FROM origin_sessions WHERE expires_ms < ? ORDER BY expires_ms LIMIT ?";
    let expired: Vec<(i64, i64)> =
        sql.all(query, params![now_ms, SESSIONS_PER_SWEEP], |row| Ok((row.get(0)?, row.get(1)?)))?;
    for (session, lasting) in expired {
        // Another writer may have just added to it.
        let delete = "DELETE FROM origin_sessions WHERE session = ? AND expires_ms < ?";
        if sql.execute(delete, params![session, now_ms])? == 1 {
            sql.queue("DELETE FROM origins WHERE session = ? AND term <> ?", params![session, lasting])?;
            sql.queue("DELETE FROM origin_sources WHERE session = ?", params![session])?;
        }
    }
    Ok(())
}
