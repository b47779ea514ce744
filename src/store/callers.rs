//! Who has made calls under a deployment, and with which tokens. No decision reads this.

use super::sql::params;
use super::{LedgerStore, Result};

const MAX_TOKENS: u32 = 10_000;

/// A token that has been charged and has not expired.
pub(crate) struct UsedToken {
    pub(crate) id: String,
    pub(crate) tenant: String,
    pub(crate) principal: String,
    pub(crate) expires_ms: i64,
    /// By version 0.1.0. Later revocations are among the stops.
    pub(crate) is_revoked: bool,
}

impl LedgerStore<'_> {
    /// Each tenant and principal that has been charged, or has made a call within the latest `events` of the log.
    pub(crate) fn callers(&self, deployment: &str, events: u32) -> Result<Vec<(String, String)>> {
        // The `|| ''` keeps the planner on the range of numbers.
        let query = "SELECT tenant, principal FROM mandates WHERE deployment = ?1 AND principal IS NOT NULL
                     UNION SELECT tenant, principal FROM events WHERE deployment || '' = ?1 AND principal IS NOT NULL
                     AND seq > (SELECT coalesce(max(seq), 0) - ?2 FROM events)";
        self.store.read_slowly(|sql| {
            sql.all(query, params![deployment, events], |row| Ok((row.get(0)?, row.get(1)?)))
        })
    }

    /// The latest first. A signed-in person's mandate is left out: it stands for the person, and not for one token.
    pub(crate) fn used_tokens(&self, deployment: &str, now_ms: i64) -> Result<Vec<UsedToken>> {
        let query = "SELECT id, tenant, principal, expires_ms, is_revoked FROM mandates
                     WHERE deployment = ? AND holder IS NULL AND principal IS NOT NULL AND expires_ms > ?
                     AND id NOT LIKE 'person-%#%' ORDER BY seq DESC LIMIT ?";
        self.store.read_slowly(|sql| {
            sql.all(query, params![deployment, now_ms, MAX_TOKENS], |row| {
                Ok(UsedToken {
                    id: row.get(0)?,
                    tenant: row.get(1)?,
                    principal: row.get(2)?,
                    expires_ms: row.get(3)?,
                    is_revoked: row.get(4)?,
                })
            })
        })
    }
}
