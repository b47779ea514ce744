//! Running totals, kept by the minute, and what each budget bucket adds up.

use super::sql::params;
use super::{Account, CallRecord, Ledger, Result};
use crate::decide::ChargeTerms;

const MINUTE_MS: i64 = 60_000;

/// A total of charges that were made under the same terms.
pub(crate) struct BudgetBucket {
    pub(crate) key: String,
    pub(crate) terms: ChargeTerms,
    /// In the window that was asked for. For a standing order, the amount of one payment.
    pub(crate) spent: i64,
    /// When the standing order ended, if it has.
    pub(crate) ended_ms: Option<i64>,
}

impl Ledger<'_> {
    /// What was charged to a bucket, and in how many calls, from the start of the minute of `since_ms`.
    pub(crate) fn total(&self, tenant: &str, bucket: &str, since_ms: i64) -> Result<(i64, i64)> {
        self.sql.aggregate(
            "SELECT CAST(coalesce(sum(spent), 0) AS BIGINT), CAST(coalesce(sum(calls), 0) AS BIGINT) FROM totals
             WHERE deployment = ? AND tenant = ? AND bucket = ? AND minute >= ?",
            params![self.account.deployment, tenant, bucket, since_ms.div_euclid(MINUTE_MS)],
            |row| Ok((row.get(0)?, row.get(1)?)),
        )
    }

    /// The buckets of a subject that belong to this tenant, or to the config's principal under an earlier name.
    pub(crate) fn budget_buckets(&self, subject: &str, since_ms: i64) -> Result<Vec<BudgetBucket>> {
        let Account { deployment, tenant } = self.account;
        self.sql.all(
            "SELECT b.bucket, b.terms, b.ended_ms,
                    (SELECT CAST(coalesce(sum(t.spent), 0) AS BIGINT) FROM totals t
                     WHERE t.deployment = b.deployment AND t.tenant = b.tenant AND t.bucket = b.bucket
                     AND t.minute >= CASE WHEN b.order_call IS NULL THEN CAST(?1 AS BIGINT) ELSE 0 END)
             FROM budget_buckets b WHERE b.deployment = ?2 AND b.subject = ?3 AND (b.tenant = ?4 OR b.is_configured = 1)",
            params![since_ms.div_euclid(MINUTE_MS), deployment, subject, tenant],
            |row| {
                let terms = serde_json::from_str(&row.get::<String>(1)?)?;
                Ok(BudgetBucket { key: row.get(0)?, terms, ended_ms: row.get(2)?, spent: row.get(3)? })
            },
        )
    }

    pub(crate) fn add_to_total(&self, bucket: &str, call: &CallRecord) -> Result<()> {
        let Account { deployment, tenant } = self.account;
        self.sql.queue(
            "INSERT INTO totals (deployment, tenant, bucket, minute, spent, calls) VALUES (?, ?, ?, ?, ?, 1)
             ON CONFLICT (deployment, tenant, bucket, minute)
             DO UPDATE SET spent = totals.spent + excluded.spent, calls = totals.calls + 1",
            params![deployment, tenant, bucket, call.time_ms.div_euclid(MINUTE_MS), call.charge],
        )?;
        self.sql.queue("INSERT INTO call_buckets (call, bucket) VALUES (?, ?)", params![call.id, bucket])
    }

    /// Adds a call to the bucket with this subject and these terms. `order_key` names a standing order.
    pub(crate) fn add_to_budget_bucket(
        &self,
        subject: &str,
        terms: &ChargeTerms,
        order_key: Option<&str>,
        call: &CallRecord,
    ) -> Result<()> {
        let Account { deployment, tenant } = self.account;
        let (json, order_call) =
            (serde_json::to_string(terms)?, terms.standing_order.as_ref().map(|_| &call.id));
        let named = format!("{subject}\0{json}\0{}", order_call.map_or("", String::as_str));
        let bucket = hex::encode(<sha2::Sha256 as sha2::Digest>::digest(named));
        let (is_configured, order_key) = (terms.spender.owner.is_configured, order_call.and(order_key));
        self.sql.queue(
            "INSERT INTO budget_buckets (deployment, subject, bucket, tenant, is_configured, terms, order_call, order_key)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            params![deployment, subject, bucket, tenant, is_configured, json, order_call, order_key],
        )?;
        self.add_to_total(&bucket, call)
    }

    /// Ends the standing orders with this key, except the one that `call` has just set up.
    pub(crate) fn replace_standing_order(&self, order_key: &str, call: &CallRecord) -> Result<()> {
        let Account { deployment, tenant } = self.account;
        let update =
            "UPDATE budget_buckets SET ended_ms = ? WHERE deployment = ? AND tenant = ? AND order_key = ?
                      AND order_call IS NOT NULL AND order_call <> ? AND ended_ms IS NULL";
        self.sql
            .queue(update, params![call.time_ms.saturating_add(1), deployment, tenant, order_key, call.id])
    }

    /// Ends the standing order that `call` set up.
    pub(crate) fn end_standing_order(&self, call: &CallRecord, now_ms: i64) -> Result<()> {
        let update = "UPDATE budget_buckets SET ended_ms = ? WHERE deployment = ? AND order_call = ? AND ended_ms IS NULL";
        self.sql.queue(update, params![now_ms.saturating_add(1), self.account.deployment, call.id])
    }

    pub(super) fn refund_totals(&self, call: &CallRecord) -> Result<()> {
        let Account { deployment, tenant } = self.account;
        self.run(
            "UPDATE totals SET spent = spent - ?, calls = calls - 1 WHERE deployment = ? AND tenant = ? AND minute = ?
             AND bucket IN (SELECT bucket FROM call_buckets WHERE call = ?)",
            params![call.charge, deployment, tenant, call.time_ms.div_euclid(MINUTE_MS), call.id],
        )
        .map(drop)
    }
}
