//! Finding and deleting what is older than a deployment's retention period, a batch at a time.

use super::approvals::UNUSED;
use super::erasure::delete_events;
use super::sql::params;
use super::{Account, Ledger, Result, Store};

/// A request that no call can still need. A rejected call is held back by its hold, which stays.
fn is_over() -> String {
    format!(
        "deployment = ?1 AND tenant = ?2 AND created_ms < ?3
         AND (expires_ms <= ?4 OR (kind = 'call' AND state IN ('rejected', 'withdrawn'))
              OR (state = 'approved' AND NOT {UNUSED}))"
    )
}

/// An event of one of a deployment's calls.
pub(crate) struct OldEvent {
    pub(crate) time_ms: i64,
    pub(crate) seq: i64,
    pub(crate) call_id: Option<String>,
    session_id: String,
}

impl Store {
    /// A deployment's events before a time, oldest first. `after` is the time and `seq` that ended the last batch.
    pub(crate) fn old_events(
        &self,
        deployment: &str,
        before_ms: i64,
        after: (i64, i64),
        limit: u32,
    ) -> Result<Vec<OldEvent>> {
        let query = "SELECT time_ms, seq, call_id, session_id FROM events
                     WHERE deployment = ?1 AND time_ms < ?2 AND time_ms >= ?3 AND (time_ms > ?3 OR seq > ?4)
                     ORDER BY time_ms, seq LIMIT ?5";
        self.read_slowly(|sql| {
            sql.all(query, params![super::key(deployment), before_ms, after.0, after.1, limit], |row| {
                Ok(OldEvent {
                    time_ms: row.get(0)?,
                    seq: row.get(1)?,
                    call_id: row.get(2)?,
                    session_id: row.get(3)?,
                })
            })
        })
    }

    /// The ids of requests that were made before a time, and that no call can still need.
    pub(crate) fn old_requests(
        &self,
        account: Account,
        before_ms: i64,
        now_ms: i64,
        limit: u32,
    ) -> Result<Vec<String>> {
        let query = format!("SELECT id FROM requests WHERE {} LIMIT ?5", is_over());
        let values = params![account.deployment, account.tenant, before_ms, now_ms, limit];
        self.read_slowly(|sql| sql.all(&query, values, |row| row.get(0)))
    }
}

impl Ledger<'_> {
    /// From now on SQLite fills what this process deletes with zeros, which takes no lock as a compaction does.
    pub(crate) fn overwrite_deleted_rows(&self) -> Result<()> {
        if !self.store.is_remote() {
            self.sql.exists("PRAGMA secure_delete = ON", params![])?;
        }
        Ok(())
    }

    /// Also deletes what other observers logged about the same calls.
    pub(crate) fn erase_old_events(&self, events: &[OldEvent]) -> Result<()> {
        for OldEvent { seq, call_id, session_id, .. } in events {
            delete_events(self.sql, "seq = ?", params![*seq])?;
            let of_others = "call_id = ? AND session_id || '' = ? AND deployment IS NULL";
            delete_events(self.sql, of_others, params![*call_id, *session_id])?;
        }
        Ok(())
    }

    pub(crate) fn erase_old_requests(&self, ids: &[String], before_ms: i64, now_ms: i64) -> Result<()> {
        let Account { deployment, tenant } = self.account;
        let delete = format!("DELETE FROM requests WHERE {} AND id = ?5", is_over());
        ids.iter().try_for_each(|id| {
            self.run(&delete, params![deployment, tenant, before_ms, now_ms, id]).map(drop)
        })
    }

    /// Raises a number among the store's facts. Says whether it was lower, which it is for only one of several replicas.
    pub(crate) fn raise_fact(&self, name: &str, value: i64) -> Result<bool> {
        let raise = "INSERT INTO store_facts (name, value) VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET value = ?2
                     WHERE CAST(store_facts.value AS BIGINT) < CAST(excluded.value AS BIGINT)";
        Ok(self.run(raise, params![name, value.to_string()])? == 1)
    }
}
