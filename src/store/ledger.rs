//! Budgets, calls and approvals: what must be read and changed in one transaction with a receipt.

use std::cell::{OnceCell, RefCell};

use serde::Serialize;

use super::sql::{Sql, Value, params};
use super::{Durability, LedgerStore, Result, Store, key, named};
use crate::decide::Mandate;
use crate::identity::Head;
use intentplane_readers::named_enum;

named_enum! {
    CallState {
        Sent = "sent",
        Unknown = "unknown",
        Charged = "charged",
        Refunded = "refunded",
    }
}

/// Names one chain of receipts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Account<'a> {
    pub(crate) deployment: &'a str,
    pub(crate) tenant: &'a str,
}

/// One account's ledger, inside a transaction that no other writer can interleave with.
pub(crate) struct Ledger<'a> {
    pub(super) sql: Sql<'a>,
    pub(crate) account: Account<'a>,
    pub(super) store: &'a Store,
    /// The last receipt that this transaction has added.
    pub(super) appended: &'a RefCell<Option<Head>>,
    /// The last receipt before that, if it has been read.
    pub(super) found_head: OnceCell<Option<Head>>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct CallRecord {
    pub(crate) id: String,
    pub(crate) tenant: String,
    pub(crate) mandate: String,
    #[serde(skip)]
    pub(crate) fingerprint: String,
    pub(crate) action: String,
    pub(crate) charge: i64,
    pub(crate) time_ms: i64,
    #[serde(skip)]
    pub(crate) process: String,
    #[serde(skip)]
    pub(crate) state: CallState,
    /// The `seq` of the receipt that permitted it.
    pub(crate) receipt: i64,
}

const CALL_COLUMNS: &str =
    "id, tenant, mandate, fingerprint, action, charge, time_ms, process, state, receipt";

impl LedgerStore<'_> {
    pub(crate) fn transact<T>(
        &self,
        account: Account,
        durability: Durability,
        change: impl FnOnce(&Ledger) -> Result<T>,
    ) -> Result<T> {
        // A database server can crash under gateways that live on and rely on what they have read.
        let durability = if self.store.is_remote() { Durability::PowerLoss } else { durability };
        let scope = ["books", account.deployment, account.tenant];
        let appended = RefCell::new(None);
        let outcome = self.store.write_in(&scope, durability, |sql| {
            change(&Ledger {
                sql,
                account,
                store: self.store,
                appended: &appended,
                found_head: OnceCell::new(),
            })
        })?;
        if let Some(head) = appended.take().filter(|_| durability == Durability::PowerLoss) {
            self.store.receipts().note_head(account, head);
        }
        Ok(outcome)
    }

    /// A deployment's calls that are under way or of unknown outcome.
    pub(crate) fn open_calls(&self, deployment: &str) -> Result<Vec<CallRecord>> {
        self.store.read(|sql| {
            calls(
                sql,
                "deployment = ? AND state IN ('sent', 'unknown') ORDER BY time_ms",
                params![deployment],
            )
        })
    }

    pub(crate) fn call(&self, deployment: &str, id: &str) -> Result<Option<CallRecord>> {
        self.store.read(|sql| Ok(calls(sql, "id = ? AND deployment = ?", params![id, deployment])?.pop()))
    }

    /// The calls that set up standing orders which have not ended.
    pub(crate) fn standing_orders(&self, deployment: &str) -> Result<Vec<CallRecord>> {
        let condition = "state = 'charged' AND id IN (SELECT order_call FROM budget_buckets
                         WHERE deployment = ? AND order_call IS NOT NULL AND ended_ms IS NULL) ORDER BY time_ms";
        self.store.read(|sql| calls(sql, condition, params![deployment]))
    }

    pub(crate) fn created(&self, deployment: &str, mandate: &str, name: &str) -> Result<Vec<String>> {
        self.store.read(|sql| {
            sql.all(
                "SELECT value FROM created WHERE deployment = ? AND mandate = ? AND name = ?",
                params![deployment, mandate, name],
                |row| row.get(0),
            )
        })
    }
}

fn calls(sql: Sql, condition: &str, values: &[Value]) -> Result<Vec<CallRecord>> {
    sql.all(&format!("SELECT {CALL_COLUMNS} FROM calls WHERE {condition}"), values, |row| {
        Ok(CallRecord {
            id: row.get(0)?,
            tenant: row.get(1)?,
            mandate: row.get(2)?,
            fingerprint: row.get(3)?,
            action: row.get(4)?,
            charge: row.get(5)?,
            time_ms: row.get(6)?,
            process: row.get(7)?,
            state: named(row, 8)?,
            receipt: row.get(9)?,
        })
    })
}

impl Ledger<'_> {
    pub(super) fn run(&self, statement: &str, values: &[Value]) -> Result<usize> {
        self.sql.execute(statement, values)
    }

    /// Runs `reads` in as few round trips as it can, perhaps twice. It must change nothing.
    pub(crate) fn gather<T>(&self, reads: impl Fn() -> Result<T>) -> Result<T> {
        if self.found_head.get().is_some() {
            return self.sql.gather(reads);
        }
        // A receipt nearly always follows, so the chain's head is read too.
        let (head, outcome) =
            self.sql.gather(|| Ok((super::receipts::head(self.sql, self.account)?, reads()?)))?;
        self.found_head.get_or_init(|| head);
        Ok(outcome)
    }

    /// Fails if any change so far has failed, which may otherwise show only at the commit.
    pub(crate) fn check_changes(&self) -> Result<()> {
        self.sql.send_queued()
    }

    pub(crate) fn call(&self, id: &str) -> Result<Option<CallRecord>> {
        Ok(calls(self.sql, "id = ? AND deployment = ?", params![id, self.account.deployment])?.pop())
    }

    pub(crate) fn is_consumed(&self, record: &str) -> Result<bool> {
        let Account { deployment, tenant } = self.account;
        self.sql.exists(
            "SELECT 1 FROM consumed WHERE deployment = ? AND tenant = ? AND record IN (?, ?)",
            params![deployment, tenant, key(record), super::erasure::erased_record(&key(record))],
        )
    }

    pub(crate) fn is_used(&self, approval: &str) -> Result<bool> {
        self.sql.exists("SELECT 1 FROM used_approvals WHERE id = ?", params![approval])
    }

    pub(crate) fn use_approval(&self, approval: &str) -> Result<()> {
        self.run("INSERT INTO used_approvals (id) VALUES (?) ON CONFLICT DO NOTHING", params![approval])
            .map(drop)
    }

    /// Charges a call to its mandate, and marks the records that it consumes.
    pub(crate) fn reserve(&self, mandate: &Mandate, call: &CallRecord, consumes: &[String]) -> Result<()> {
        let Account { deployment, tenant } = self.account;
        let groups = mandate.has_groups().then(|| serde_json::to_string(&mandate.groups)).transpose()?;
        self.sql.queue(
            "INSERT INTO mandates (deployment, id, expires_ms, spent, calls, tenant, principal, budget, max_calls, issued,
                                   group_names)
             VALUES (?1, ?2, ?3, ?4, 1, ?5, ?6, ?7, ?8, ?9, ?10)
             ON CONFLICT (deployment, id) DO UPDATE SET spent = mandates.spent + ?4, calls = mandates.calls + 1,
                 tenant = ?5, principal = ?6, budget = ?7, max_calls = ?8, issued = ?9, group_names = ?10",
            params![
                deployment,
                mandate.id,
                mandate.expires_ms(),
                call.charge,
                tenant,
                mandate.principal,
                mandate.budget,
                mandate.max_calls,
                mandate.issued,
                groups
            ],
        )?;
        self.sql.queue(
            "INSERT INTO calls (deployment, id, tenant, mandate, fingerprint, action, charge, time_ms, process, state, receipt)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                deployment,
                call.id,
                call.tenant,
                call.mandate,
                call.fingerprint,
                call.action,
                call.charge,
                call.time_ms,
                call.process,
                call.state.name(),
                call.receipt
            ],
        )?;
        consumes.iter().try_for_each(|record| {
            let insert = "INSERT INTO consumed (deployment, tenant, record, call) VALUES (?, ?, ?, ?)";
            self.sql.queue(insert, params![deployment, tenant, key(record), &call.id])
        })
    }

    /// Moves an open call to `state`, and says whether it was still open. A refund gives back all that it took.
    pub(crate) fn settle(&self, call: &CallRecord, state: CallState) -> Result<bool> {
        let query = "SELECT state FROM calls WHERE id = ?";
        let found = self.gather(|| self.sql.first(query, params![call.id], |row| named(row, 0)))?;
        let was_open = matches!(found, Some(CallState::Sent | CallState::Unknown));
        if was_open {
            self.sql.queue("UPDATE calls SET state = ? WHERE id = ?", params![state.name(), call.id])?;
        }
        if was_open && state != CallState::Unknown {
            self.drop_hold(&call.id)?;
        }
        if was_open && state == CallState::Refunded {
            self.run(
                "UPDATE mandates SET spent = spent - ?, calls = calls - 1 WHERE deployment = ? AND id = ?",
                params![call.charge, self.account.deployment, call.mandate],
            )?;
            self.refund_totals(call)?;
            self.run("DELETE FROM consumed WHERE call = ?", params![&call.id])?;
        }
        Ok(was_open)
    }

    pub(crate) fn note_created(&self, mandate: &str, name: &str, value: &str) -> Result<()> {
        if value.len() > super::MAX_KEY_BYTES {
            tracing::warn!("a created `{name}` is too long to be an id, and is not trusted");
            return Ok(());
        }
        let insert = "INSERT INTO created (deployment, mandate, name, value) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING";
        self.run(insert, params![self.account.deployment, mandate, name, value]).map(drop)
    }
}
