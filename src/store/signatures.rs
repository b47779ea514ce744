//! A count of the changes that can void a config's signature: withdrawals, and changes to the approvers.
//!
//! Every call reads it with its mandate's usage, so a gateway learns of one with no query of its own. It jumps ahead
//! to the time, so that a change after a restore still raises it above what a running gateway has seen.

use std::sync::atomic::Ordering;

use super::sql::params;
use super::{ApprovalStore, Ledger, Result};

/// The count, as an SQL expression.
pub(super) const CHANGES: &str =
    "coalesce((SELECT CAST(value AS BIGINT) FROM store_facts WHERE name = 'signature changes'), 0)";

impl ApprovalStore<'_> {
    pub(crate) fn read_signature_changes(&self) -> Result<i64> {
        self.store.read(|sql| sql.one(&format!("SELECT {CHANGES}"), params![], |row| row.get(0)))
    }

    /// The highest count that this process has read with a mandate's usage.
    pub(crate) fn signature_changes_seen(&self) -> i64 {
        self.store.signature_changes.load(Ordering::SeqCst)
    }

    pub(super) fn note_signature_changes(&self, count: i64) {
        self.store.signature_changes.fetch_max(count, Ordering::SeqCst);
    }

    pub(crate) fn is_used(&self, approval: &str) -> Result<bool> {
        self.store.read(|sql| sql.exists("SELECT 1 FROM used_approvals WHERE id = ?", params![approval]))
    }
}

impl Ledger<'_> {
    pub(crate) fn count_signature_change(&self) -> Result<()> {
        let count = "INSERT INTO store_facts (name, value) VALUES ('signature changes', ?) ON CONFLICT (name) DO UPDATE
                     SET value = CAST(greatest(CAST(store_facts.value AS BIGINT) + 1, CAST(excluded.value AS BIGINT)) AS TEXT)";
        self.run(count, params![crate::host::now_ms().to_string()]).map(drop)
    }
}
