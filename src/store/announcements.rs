//! What webhooks have yet to hear: one row for each request, first that it waits and then how it ended.

use super::sql::params;
use super::{ApprovalStore, Durability, Ledger, Result};

/// How many rows are read at once.
const PAGE: u32 = 64;
/// The scope of these writes, so that they wait for no decision.
const SCOPE: &[&str] = &["announcements"];
/// How long after its request has expired a row that nobody sends is kept.
const KEPT_MS: i64 = 7 * 24 * 60 * 60 * 1000;

pub(crate) struct AnnouncementRow {
    pub(crate) request: String,
    pub(crate) body: String,
    pub(crate) seal: String,
    /// Whether the first event is done with.
    pub(crate) is_announced: bool,
    /// `None` until the request is answered, and empty if it was closed without an answer.
    pub(crate) answer: Option<String>,
    pub(crate) attempts: i64,
    pub(crate) due_ms: i64,
}

impl ApprovalStore<'_> {
    pub(crate) fn due_announcements(&self, deployment: &str, now_ms: i64) -> Result<Vec<AnnouncementRow>> {
        let query = format!(
            "SELECT request, body, seal, is_announced, answer, attempts, due_ms FROM announcements
             WHERE deployment = ? AND due_ms <= ? ORDER BY due_ms, request LIMIT {PAGE}"
        );
        self.store.read(|sql| {
            sql.all(&query, params![deployment, now_ms], |row| {
                Ok(AnnouncementRow {
                    request: row.get(0)?,
                    body: row.get(1)?,
                    seal: row.get(2)?,
                    is_announced: row.get(3)?,
                    answer: row.get(4)?,
                    attempts: row.get(5)?,
                    due_ms: row.get(6)?,
                })
            })
        })
    }

    /// Counts an attempt, and keeps other processes from the row until then. False if one of them was first.
    pub(crate) fn claim_announcement(&self, row: &AnnouncementRow, until_ms: i64) -> Result<bool> {
        let update = "UPDATE announcements SET due_ms = ?, attempts = attempts + 1
                      WHERE request = ? AND seal = ? AND is_announced = ? AND due_ms = ?";
        self.store.write_in(SCOPE, Durability::Crash, |sql| {
            Ok(sql.execute(update, params![until_ms, row.request, row.seal, row.is_announced, row.due_ms])?
                == 1)
        })
    }

    pub(crate) fn retry_announcement(&self, row: &AnnouncementRow, due_ms: i64) -> Result<()> {
        let update =
            "UPDATE announcements SET due_ms = ? WHERE request = ? AND seal = ? AND is_announced = ?";
        self.store.write_in(SCOPE, Durability::Crash, |sql| {
            sql.execute(update, params![due_ms, row.request, row.seal, row.is_announced]).map(drop)
        })
    }

    /// After the first event the row waits for its request's end. After the second it goes.
    pub(crate) fn advance_announcement(&self, row: &AnnouncementRow) -> Result<()> {
        let statement = match row.is_announced {
            true => "DELETE FROM announcements WHERE request = ? AND seal = ?",
            false => {
                "UPDATE announcements SET is_announced = 1, attempts = 0,
                 due_ms = CASE WHEN answer IS NULL THEN expires_ms ELSE 0 END
                 WHERE request = ? AND seal = ? AND is_announced = 0"
            }
        };
        self.store.write_in(SCOPE, Durability::Crash, |sql| {
            sql.execute(statement, params![row.request, row.seal]).map(drop)
        })
    }
}

impl Ledger<'_> {
    pub(crate) fn add_announcement(
        &self,
        request: &str,
        body: &str,
        seal: &str,
        expires_ms: i64,
    ) -> Result<()> {
        self.drop_announcement(request)?;
        self.sql.queue(
            "INSERT INTO announcements (request, deployment, tenant, body, seal, is_announced, attempts, due_ms, expires_ms)
             VALUES (?, ?, ?, ?, ?, 0, 0, 0, ?)",
            params![request, self.account.deployment, self.account.tenant, body, seal, expires_ms],
        )
    }

    /// Only a request's first answer is announced.
    pub(crate) fn announce_answer(&self, request: &str, answer: &str) -> Result<()> {
        self.sql.queue(
            "UPDATE announcements SET answer = ?, due_ms = CASE WHEN is_announced = 1 THEN 0 ELSE due_ms END
             WHERE request = ? AND answer IS NULL",
            params![answer, request],
        )
    }

    pub(crate) fn drop_announcement(&self, request: &str) -> Result<()> {
        self.sql.queue("DELETE FROM announcements WHERE request = ?", params![request])
    }

    pub(super) fn drop_old_announcements(&self, now_ms: i64) -> Result<()> {
        self.sql.queue(
            "DELETE FROM announcements WHERE deployment = ? AND tenant = ? AND expires_ms < ?",
            params![self.account.deployment, self.account.tenant, now_ms.saturating_sub(KEPT_MS)],
        )
    }
}
