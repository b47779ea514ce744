//! Holds: the effects of earlier calls that later calls are compared with.

use super::sql::{Sql, params};
use super::{Ledger, LedgerStore, Result, named};
use crate::decide::{Effect, HoldKind, Level};

#[derive(Clone, Debug)]
pub(crate) struct StoredHold {
    /// The id of the call, question or request.
    pub(crate) id: String,
    pub(crate) kind: HoldKind,
    pub(crate) level: Level,
    pub(crate) effect: Effect,
    /// For a call that is recorded as under way, the process that sent it. It is read from the call's record.
    pub(crate) sender: Option<String>,
}

fn select(sql: Sql, condition: &str, values: &[super::sql::Value]) -> Result<Vec<StoredHold>> {
    sql.all(
        &format!(
            "SELECT id, kind, level, effect,
                    (SELECT CASE state WHEN 'sent' THEN process END FROM calls WHERE calls.id = holds.id)
             FROM holds WHERE {condition} ORDER BY id"
        ),
        values,
        |row| {
            let level =
                if row.get::<i64>(2)? > Level::StepUp as i64 { Level::FourEyes } else { Level::StepUp };
            let effect = serde_json::from_str(&row.get::<String>(3)?)?;
            Ok(StoredHold { id: row.get(0)?, kind: named(row, 1)?, level, effect, sender: row.get(4)? })
        },
    )
}

/// The holds that could apply to a call with this effect. The caller compares the effects.
fn candidates(sql: Sql, deployment: &str, effect: &Effect, now_ms: i64) -> Result<Vec<StoredHold>> {
    let condition = "deployment = ?1 AND expires_ms > ?2 AND (tenant = ?3 OR is_configured = 1)
                     AND (amount = ?4 OR amount = '' OR ?4 = '')";
    let amount = effect.amount.as_deref().unwrap_or_default();
    select(sql, condition, params![deployment, now_ms, effect.owner.tenant, amount])
}

impl LedgerStore<'_> {
    pub(crate) fn holds_like(
        &self,
        deployment: &str,
        effect: &Effect,
        now_ms: i64,
    ) -> Result<Vec<StoredHold>> {
        self.store.read(|sql| candidates(sql, deployment, effect, now_ms))
    }

    pub(crate) fn hold(&self, deployment: &str, id: &str) -> Result<Option<StoredHold>> {
        self.store.read(|sql| Ok(select(sql, "deployment = ? AND id = ?", params![deployment, id])?.pop()))
    }
}

impl Ledger<'_> {
    pub(crate) fn holds_like(&self, effect: &Effect, now_ms: i64) -> Result<Vec<StoredHold>> {
        candidates(self.sql, self.account.deployment, effect, now_ms)
    }

    /// Replaces any hold with the same id.
    pub(crate) fn add_hold(
        &self,
        StoredHold { id, kind, level, effect, .. }: &StoredHold,
        expires_ms: i64,
    ) -> Result<()> {
        let (owner, amount, json) =
            (&effect.owner, effect.amount.as_deref().unwrap_or_default(), serde_json::to_string(effect)?);
        self.sql.queue(
            "INSERT INTO holds (deployment, id, tenant, is_configured, amount, kind, level, effect, expires_ms)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
             ON CONFLICT (deployment, id) DO UPDATE SET kind = excluded.kind, amount = excluded.amount,
                 effect = excluded.effect, expires_ms = excluded.expires_ms",
            params![
                self.account.deployment,
                id,
                owner.tenant,
                owner.is_configured,
                amount,
                kind.name(),
                *level as i64,
                json,
                expires_ms
            ],
        )
    }

    pub(crate) fn change_hold(&self, id: &str, kind: HoldKind, expires_ms: i64) -> Result<()> {
        let update = "UPDATE holds SET kind = ?, expires_ms = ? WHERE deployment = ? AND id = ?";
        self.sql.queue(update, params![kind.name(), expires_ms, self.account.deployment, id])
    }

    pub(crate) fn drop_hold(&self, id: &str) -> Result<()> {
        self.sql
            .queue("DELETE FROM holds WHERE deployment = ? AND id = ?", params![self.account.deployment, id])
    }

    pub(crate) fn drop_expired_holds(&self, now_ms: i64) -> Result<()> {
        let delete = "DELETE FROM holds WHERE deployment = ? AND tenant = ? AND expires_ms <= ?";
        self.sql.queue(delete, params![self.account.deployment, self.account.tenant, now_ms])
    }
}
