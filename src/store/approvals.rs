//! Requests for approval, and the changes to who approves.

use super::sql::params;
use super::{Account, ApprovalStore, Ledger, Result, Sql, StoreError};
use crate::identity::{Request, RequestKind};
use intentplane_readers::named_enum;

/// How many requests are listed at once.
const MAX_LISTED: u32 = 10_000;
/// How long an answered request can still be read after it has expired.
const ANSWERED_KEPT_MS: i64 = 30 * 24 * 60 * 60 * 1000;

named_enum! {
    RequestState {
        Pending = "pending",
        Approved = "approved",
        Used = "used",
        Rejected = "rejected",
        /// Approved, and then taken back.
        Withdrawn = "withdrawn",
    }
}

pub(crate) struct RequestRow {
    pub(crate) id: String,
    pub(crate) body: String,
    pub(crate) seal: String,
    pub(crate) state: RequestState,
    pub(crate) proof: Option<String>,
}

pub(super) const UNUSED: &str =
    "NOT EXISTS (SELECT 1 FROM used_approvals WHERE used_approvals.id = requests.id)";

/// Those of a deployment's unexpired requests that meet a condition on `?3`, oldest first.
fn select(sql: Sql, deployment: &str, now_ms: i64, condition: &str, value: &str) -> Result<Vec<RequestRow>> {
    let rest = format!("expires_ms > ?2 AND {condition} ORDER BY created_ms, id LIMIT {MAX_LISTED}");
    rows(sql, &rest, params![deployment, now_ms, value])
}

fn rows(sql: Sql, rest: &str, values: &[super::sql::Value]) -> Result<Vec<RequestRow>> {
    let query = format!(
        "SELECT id, body, seal, CASE WHEN state <> 'approved' OR {UNUSED} THEN state ELSE 'used' END, proof
         FROM requests WHERE deployment = ?1 AND {rest}"
    );
    sql.all(&query, values, |row| {
        let state = row.get::<String>(3)?.parse().map_err(StoreError::Damaged)?;
        Ok(RequestRow { id: row.get(0)?, body: row.get(1)?, seal: row.get(2)?, state, proof: row.get(4)? })
    })
}

fn roster_entries(sql: Sql) -> Result<Vec<String>> {
    sql.all("SELECT entry FROM roster ORDER BY position", params![], |row| row.get(0))
}

impl ApprovalStore<'_> {
    pub(crate) fn requests(
        &self,
        deployment: &str,
        state: Option<RequestState>,
        now_ms: i64,
    ) -> Result<Vec<RequestRow>> {
        let condition =
            if state.is_some() { format!("state = ?3 AND {UNUSED}") } else { "state <> ?3".to_owned() };
        self.store
            .read(|sql| select(sql, deployment, now_ms, &condition, state.map_or("", RequestState::name)))
    }

    pub(crate) fn request(&self, deployment: &str, id: &str, now_ms: i64) -> Result<Option<RequestRow>> {
        self.store.read(|sql| Ok(select(sql, deployment, now_ms, "id = ?3", id)?.pop()))
    }

    /// The answered requests before a time and id, expired or not, the latest first.
    pub(crate) fn answered_before(
        &self,
        deployment: &str,
        (time_ms, id): (i64, &str),
        limit: u32,
    ) -> Result<Vec<RequestRow>> {
        let rest =
            "state <> 'pending' AND (created_ms, id) < (?2, ?3) ORDER BY created_ms DESC, id DESC LIMIT ?4";
        self.store.read(|sql| rows(sql, rest, params![deployment, time_ms, id, limit]))
    }

    pub(crate) fn approved_about(
        &self,
        deployment: &str,
        lookup: &str,
        now_ms: i64,
    ) -> Result<Vec<RequestRow>> {
        let mut rows = self.store.read(|sql| select(sql, deployment, now_ms, "lookup = ?3", lookup))?;
        rows.retain(|row| row.state == RequestState::Approved);
        Ok(rows)
    }

    pub(crate) fn roster_entries(&self) -> Result<Vec<String>> {
        self.store.read(roster_entries)
    }
}

impl Ledger<'_> {
    /// Whether [`ApprovalStore::approved_about`] could find anything.
    pub(crate) fn has_approved_about(&self, lookup: &str) -> Result<bool> {
        // The `|| ''` keeps the planner on the index of look-ups.
        let query =
            "SELECT 1 FROM requests WHERE deployment = ? AND lookup = ? AND state || '' = 'approved' LIMIT 1";
        self.sql.exists(query, params![self.account.deployment, lookup])
    }

    pub(crate) fn roster_entries(&self) -> Result<Vec<String>> {
        roster_entries(self.sql)
    }

    /// Fails if another change has taken this position meanwhile.
    pub(crate) fn add_roster_entry(&self, position: usize, entry: &str) -> Result<()> {
        let position = i64::try_from(position).unwrap_or(i64::MAX);
        self.sql
            .execute("INSERT INTO roster (position, entry) VALUES (?, ?)", params![position, entry])
            .map(drop)
    }

    pub(crate) fn requests_about(&self, lookup: &str, now_ms: i64) -> Result<Vec<RequestRow>> {
        select(self.sql, self.account.deployment, now_ms, "lookup = ?3", lookup)
    }

    pub(crate) fn request(&self, id: &str, now_ms: i64) -> Result<Option<RequestRow>> {
        Ok(select(self.sql, self.account.deployment, now_ms, "id = ?3", id)?.pop())
    }

    /// The tenant's requests to trust a value that are waiting, rejected or in force.
    pub(crate) fn value_requests(&self, now_ms: i64) -> Result<Vec<RequestRow>> {
        let condition = format!("tenant = ?3 AND kind = 'value' AND {UNUSED}");
        select(self.sql, self.account.deployment, now_ms, &condition, self.account.tenant)
    }

    pub(crate) fn keep_request_until(&self, id: &str, expires_ms: i64) -> Result<()> {
        self.sql.queue("UPDATE requests SET expires_ms = ? WHERE id = ?", params![expires_ms, id])
    }

    /// Says whether the request was still waiting.
    pub(crate) fn replace_waiting_request(&self, id: &str, body: &str, seal: &str) -> Result<bool> {
        let update = "UPDATE requests SET body = ?, seal = ? WHERE id = ? AND state = 'pending'";
        Ok(self.sql.execute(update, params![body, seal, id])? == 1)
    }

    pub(crate) fn drop_request(&self, id: &str) -> Result<()> {
        self.announce_answer(id, "")?;
        self.sql.queue(
            "DELETE FROM requests WHERE deployment = ? AND id = ?",
            params![self.account.deployment, id],
        )
    }

    /// Makes sure that no yes to this request or question counts, whether it has been given yet or not.
    pub(crate) fn close_request(&self, id: &str) -> Result<()> {
        self.announce_answer(id, "")?;
        self.sql.queue("DELETE FROM requests WHERE id = ? AND state = 'pending'", params![id])?;
        self.use_approval(id)
    }

    pub(crate) fn count_waiting(&self, kind: RequestKind) -> Result<i64> {
        let Account { deployment, tenant } = self.account;
        let query = "SELECT count(*) FROM requests WHERE deployment = ? AND state = 'pending' AND tenant = ? AND kind = ?";
        Ok(self
            .sql
            .first(query, params![deployment, tenant, kind.name()], |row| row.get(0))?
            .unwrap_or_default())
    }

    pub(crate) fn add_request(&self, request: &Request, lookup: &str, row: &RequestRow) -> Result<()> {
        let Account { deployment, tenant } = self.account;
        let (kind, state) = (request.subject.kind().name(), row.state.name());
        self.sql.execute(
            "INSERT INTO requests (id, deployment, tenant, kind, lookup, body, seal, state, created_ms, expires_ms)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![row.id, deployment, tenant, kind, lookup, row.body, row.seal, state, request.created_ms, request.expires_ms],
        ).map(drop)
    }

    /// Says whether the request was still open to a yes.
    pub(crate) fn approve_request(&self, id: &str, proof: &str, expires_ms: i64) -> Result<bool> {
        let update = "UPDATE requests SET state = 'approved', proof = ?, expires_ms = ?
                      WHERE id = ? AND state = 'pending'";
        Ok(self.sql.execute(update, params![proof, expires_ms, id])? == 1)
    }

    /// The request's new state, unless it was too late. A yes that is taken back counts as used.
    pub(crate) fn reject_request(&self, id: &str, expires_ms: i64) -> Result<Option<RequestState>> {
        let reject =
            "UPDATE requests SET state = 'rejected', expires_ms = ? WHERE id = ? AND state = 'pending'";
        if self.sql.execute(reject, params![expires_ms, id])? == 1 {
            return Ok(Some(RequestState::Rejected));
        }
        let withdraw = format!(
            "UPDATE requests SET state = 'withdrawn', proof = NULL, expires_ms = ? WHERE id = ? AND state = 'approved' AND {UNUSED}"
        );
        match self.sql.execute(&withdraw, params![expires_ms, id])? {
            0 => Ok(None),
            _ => self.use_approval(id).map(|()| Some(RequestState::Withdrawn)),
        }
    }

    pub(crate) fn drop_expired_requests(&self, now_ms: i64) -> Result<()> {
        let Account { deployment, tenant } = self.account;
        self.drop_old_announcements(now_ms)?;
        let unanswered = "DELETE FROM requests WHERE deployment = ? AND state = 'pending' AND tenant || '' = ? AND expires_ms <= ?";
        self.sql.queue(unanswered, params![deployment, tenant, now_ms])?;
        let answered = "DELETE FROM requests WHERE deployment = ? AND tenant = ? AND expires_ms <= ?";
        self.sql.execute(answered, params![deployment, tenant, now_ms - ANSWERED_KEPT_MS]).map(drop)
    }

    /// Drops the waiting and rejected requests under `lookup`, but for one.
    pub(crate) fn drop_unsigned_requests(&self, lookup: &str, id: &str) -> Result<()> {
        let delete = "DELETE FROM requests WHERE deployment = ? AND lookup = ? AND id <> ?
                      AND state IN ('pending', 'rejected')";
        self.sql.execute(delete, params![self.account.deployment, lookup, id]).map(drop)
    }
}
