//! Reading the ledger for a report. Nothing here takes the ledger's lock.

use std::cell::{OnceCell, RefCell};

use super::sql::params;
use super::{Account, Ledger, LedgerStore, Result};
use crate::decide::ChargeTerms;

/// How many of a tenant's latest mandates a report considers.
const MAX_MANDATES: u32 = 10_000;

/// A mandate with the terms that it had at its last call. Store format 1 kept none of them.
pub(crate) struct UsedMandate {
    pub(crate) id: String,
    pub(crate) is_of_config: bool,
    pub(crate) expires_ms: i64,
    pub(crate) issued: Option<i64>,
    pub(crate) principal: Option<String>,
    pub(crate) groups: Option<std::collections::BTreeSet<String>>,
    pub(crate) budget: Option<i64>,
    pub(crate) max_calls: Option<i64>,
}

impl LedgerStore<'_> {
    /// Reads outside any transaction, so a call may be committed between two of `read`'s queries.
    pub(crate) fn inspect<T>(&self, account: Account, read: impl FnOnce(&Ledger) -> Result<T>) -> Result<T> {
        let (store, appended) = (self.store, &RefCell::new(None));
        store.read_slowly(|sql| read(&Ledger { sql, account, store, appended, found_head: OnceCell::new() }))
    }

    /// The latest first. The config's own mandates belong to its present tenant.
    pub(crate) fn used_mandates(&self, account: Account, is_config_s: bool) -> Result<Vec<UsedMandate>> {
        let query =
            "SELECT id, holder IS NOT NULL, expires_ms, issued, principal, budget, max_calls, group_names FROM mandates
                     WHERE deployment = ?1 AND (tenant IS NOT NULL OR calls > 0)
                     AND ((holder IS NULL AND tenant = ?2) OR (holder IS NOT NULL AND CAST(?3 AS BIGINT) = 1))
                     ORDER BY seq DESC LIMIT ?4";
        self.store.read_slowly(|sql| {
            sql.all(query, params![account.deployment, account.tenant, is_config_s, MAX_MANDATES], |row| {
                Ok(UsedMandate {
                    id: row.get(0)?,
                    is_of_config: row.get(1)?,
                    expires_ms: row.get(2)?,
                    issued: row.get(3)?,
                    principal: row.get(4)?,
                    budget: row.get(5)?,
                    max_calls: row.get(6)?,
                    groups: row
                        .get::<Option<String>>(7)?
                        .map(|json| serde_json::from_str(&json))
                        .transpose()?,
                })
            })
        })
    }
}

impl Ledger<'_> {
    /// The terms of the bucket of `subject` that a call was added to.
    pub(crate) fn terms_of_call(&self, subject: &str, call: &str) -> Result<Option<ChargeTerms>> {
        self.sql.first(
            "SELECT terms FROM budget_buckets WHERE deployment = ? AND subject = ?
             AND bucket IN (SELECT bucket FROM call_buckets WHERE call = ?)",
            params![self.account.deployment, subject, call],
            |row| Ok(serde_json::from_str(&row.get::<String>(0)?)?),
        )
    }
}
