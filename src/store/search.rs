//! Reading receipts and events for a search.

use super::sql::{Row, params};
use super::{Account, EventLog, ReceiptLog, Result, key, named};
use crate::event::Kind;

const MAX_EVENTS_OF_CALL: u32 = 64;

/// An event with its body not yet parsed.
pub(crate) struct EventRow {
    pub(crate) seq: i64,
    pub(crate) session_id: String,
    pub(crate) time_ms: i64,
    pub(crate) kind: Kind,
    pub(crate) call_id: Option<String>,
    /// These three are known only of a gateway's events.
    pub(crate) deployment: Option<String>,
    pub(crate) tenant: Option<String>,
    pub(crate) principal: Option<String>,
    pub(crate) body: String,
    /// A result's text, if it was asked for and has not expired.
    pub(crate) result: String,
}

fn select_events(with_results: bool) -> String {
    let result = match with_results {
        true => {
            "CASE WHEN kind = 'tool_result' THEN (SELECT content FROM result_bodies r WHERE r.seq = events.seq) END"
        }
        false => "''",
    };
    format!(
        "SELECT seq, session_id, time_ms, kind, call_id, deployment, tenant, principal, body, {result} FROM events"
    )
}

fn event_row(row: &Row) -> Result<EventRow> {
    Ok(EventRow {
        seq: row.get(0)?,
        session_id: row.get(1)?,
        time_ms: row.get(2)?,
        kind: named(row, 3)?,
        call_id: row.get(4)?,
        deployment: row.get(5)?,
        tenant: row.get(6)?,
        principal: row.get(7)?,
        body: row.get(8)?,
        result: row.get::<Option<String>>(9)?.unwrap_or_default(),
    })
}

impl EventLog<'_> {
    pub(crate) fn earliest_seq(&self) -> Result<i64> {
        self.store
            .read(|sql| sql.one("SELECT coalesce(min(seq), 0) FROM events", params![], |row| row.get(0)))
    }

    /// At most `limit` events that arrived before the one numbered `seq`, the latest first.
    pub(crate) fn rows_before(&self, seq: i64, limit: u32, with_results: bool) -> Result<Vec<EventRow>> {
        let query = format!("{} WHERE seq < ? ORDER BY seq DESC LIMIT {limit}", select_events(with_results));
        self.store.read_slowly(|sql| sql.all(&query, params![seq], event_row))
    }

    /// A call's latest events, in their order of arrival. Without a session, those of any call with this id.
    pub(crate) fn rows_of_call(
        &self,
        call_id: &str,
        session_id: Option<&str>,
        with_results: bool,
    ) -> Result<Vec<EventRow>> {
        // The `|| ''` and the `+ 0` keep the planner on the index of calls.
        let query = format!(
            "{} WHERE call_id = ? AND session_id || '' = coalesce(?, session_id) ORDER BY seq + 0 DESC LIMIT {MAX_EVENTS_OF_CALL}",
            select_events(with_results)
        );
        let mut rows =
            self.store.read_slowly(|sql| sql.all(&query, params![key(call_id), session_id], event_row))?;
        rows.reverse();
        Ok(rows)
    }
}

impl ReceiptLog<'_> {
    /// The numbers, highest first, of the receipts in a range that hold `text` in either case.
    pub(crate) fn containing(
        &self,
        account: Account,
        text: &str,
        among: std::ops::Range<i64>,
        limit: u32,
    ) -> Result<Vec<i64>> {
        // Both databases have `replace`, and it gives no character a special meaning.
        let query = "SELECT seq FROM receipts WHERE deployment = ? AND tenant = ? AND seq >= ? AND seq < ?
                     AND length(replace(lower(hash || data || coalesce(erasable, '')), lower(?), ''))
                         < length(hash || data || coalesce(erasable, ''))
                     ORDER BY seq DESC LIMIT ?";
        let values = params![account.deployment, account.tenant, among.start, among.end, text, limit];
        self.store.read(|sql| sql.all(query, values, |row| row.get(0)))
    }
}
