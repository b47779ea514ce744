//! The chains of receipts.

use super::sql::{Row, Sql, params};
use super::{Account, Durability, Ledger, ReceiptLog, Result};
use crate::identity::{Head, Receipt};

/// How many receipts are held in memory while a chain is read.
const PAGE: u32 = 256;

/// A receipt's row. It can be read even if it is damaged.
pub(crate) struct StoredReceipt {
    pub(crate) seq: i64,
    pub(crate) ts: i64,
    pub(crate) data: String,
    pub(crate) prev: String,
    pub(crate) key: String,
    pub(crate) hash: String,
    pub(crate) sig: String,
    pub(crate) values: Option<String>,
}

impl StoredReceipt {
    pub(crate) fn parse(&self) -> Result<Receipt> {
        let json = |text: &str| {
            serde_json::from_str(text)
                .map_err(|error| super::StoreError::Damaged(format!("receipt {}: {error}", self.seq)))
        };
        Ok(Receipt {
            seq: self.seq,
            ts: self.ts,
            data: json(&self.data)?,
            prev: self.prev.clone(),
            key: self.key.clone(),
            hash: self.hash.clone(),
            sig: self.sig.clone(),
            values: self.values.as_deref().map(json).transpose()?,
        })
    }
}

impl ReceiptLog<'_> {
    pub(crate) fn head(&self, account: Account) -> Result<Option<Head>> {
        self.store.read(|sql| head(sql, account))
    }

    /// The head, once it and all before it would survive a power cut.
    pub(crate) fn flushed_head(&self, account: Account) -> Result<Option<Head>> {
        self.store.ledger().transact(account, Durability::PowerLoss, |ledger| {
            let head = ledger.head()?;
            // A commit that changes nothing flushes nothing.
            let touch =
                "UPDATE receipts SET flushed = flushed + 1 WHERE deployment = ? AND tenant = ? AND seq = ?";
            ledger.run(
                touch,
                params![account.deployment, account.tenant, head.as_ref().map(|head| head.seq)],
            )?;
            Ok(head)
        })
    }

    /// Notes a flushed receipt outside the database. The commit stands even if that fails.
    pub(super) fn note_head(&self, account: Account, head: Head) {
        let Some(heads) = &self.store.heads else { return };
        if let Err(error) = heads.advance(account, head) {
            tracing::warn!("the latest receipt was not noted in the state folder: {error}");
        }
    }

    /// Notes the head of a chain that has none noted yet, such as one from an earlier release.
    pub(crate) fn note_first_head(&self, account: Account) -> Result<()> {
        let Some(heads) = &self.store.heads else { return Ok(()) };
        if heads.get(account)?.is_none() { self.note_latest_head(account) } else { Ok(()) }
    }

    /// Flushes and notes a chain's head, unless that is noted already.
    pub(crate) fn note_latest_head(&self, account: Account) -> Result<()> {
        let Some(heads) = &self.store.heads else { return Ok(()) };
        if self.head(account)? != heads.get(account)?
            && let Some(head) = self.flushed_head(account)?
        {
            self.note_head(account, head);
        }
        Ok(())
    }

    /// Whether the store lacks the deployment's receipt that this host saw committed last, as any older copy does.
    pub(crate) fn lacks_last_noted(&self, deployment: &str) -> Result<bool> {
        let Some(heads) = &self.store.heads else { return Ok(false) };
        let last = heads.list(Some(deployment))?.into_iter().max_by_key(|noted| noted.time_ms);
        last.map_or(Ok(false), |noted| Ok(!self.holds_receipt(noted.account(), &noted.head)?))
    }

    pub(super) fn holds_receipt(&self, account: Account, head: &Head) -> Result<bool> {
        let query = "SELECT 1 FROM receipts WHERE deployment = ? AND tenant = ? AND seq = ? AND hash = ?";
        self.store
            .read(|sql| sql.exists(query, params![account.deployment, account.tenant, head.seq, head.hash]))
    }

    /// At most `limit` receipts after the one numbered `seq`, oldest first.
    pub(crate) fn after(&self, account: Account, seq: i64, limit: u32) -> Result<Vec<Receipt>> {
        self.store.read(|sql| page(sql, "seq > ? ORDER BY seq", account, seq, limit))
    }

    /// At most `limit` receipts before the one numbered `seq`, newest first.
    pub(crate) fn before(&self, account: Account, seq: i64, limit: u32) -> Result<Vec<Receipt>> {
        self.store.read(|sql| page(sql, "seq < ? ORDER BY seq DESC", account, seq, limit))
    }

    /// Like `after`, for a search or a check that reads a whole chain.
    pub(crate) fn stored_after(&self, account: Account, seq: i64, limit: u32) -> Result<Vec<StoredReceipt>> {
        self.store.read_slowly(|sql| stored_page(sql, "seq > ? ORDER BY seq", account, seq, limit))
    }

    pub(crate) fn stored_before(&self, account: Account, seq: i64, limit: u32) -> Result<Vec<StoredReceipt>> {
        self.store.read_slowly(|sql| stored_page(sql, "seq < ? ORDER BY seq DESC", account, seq, limit))
    }

    pub(crate) fn stored(&self, account: Account, seq: i64) -> Result<Option<StoredReceipt>> {
        self.store.read(|sql| Ok(stored_page(sql, "seq = ?", account, seq, 1)?.pop()))
    }

    pub(crate) fn get(&self, account: Account, seq: i64) -> Result<Option<Receipt>> {
        self.store.read(|sql| Ok(page(sql, "seq = ?", account, seq, 1)?.pop()))
    }

    /// Visits every receipt after the one numbered `seq`, in order.
    pub(crate) fn for_each<E: From<super::StoreError>>(
        &self,
        account: Account,
        mut seq: i64,
        mut visit: impl FnMut(Receipt) -> Result<(), E>,
    ) -> Result<(), E> {
        loop {
            let page = self.after(account, seq, PAGE)?;
            let is_last = page.len() < PAGE as usize;
            seq = page.last().map_or(seq, |receipt| receipt.seq);
            page.into_iter().try_for_each(&mut visit)?;
            if is_last {
                return Ok(());
            }
        }
    }

    /// The deployment and tenant of every chain of receipts.
    pub(crate) fn chains(&self) -> Result<Vec<(String, String)>> {
        let query = "SELECT DISTINCT deployment, tenant FROM receipts ORDER BY deployment, tenant";
        self.store.read(|sql| sql.all(query, &[], |row| Ok((row.get(0)?, row.get(1)?))))
    }

    /// The tenants that have a chain in a deployment.
    pub(crate) fn tenants(&self, deployment: &str) -> Result<Vec<String>> {
        // It steps from one tenant to the next, where `DISTINCT` would read every receipt.
        let query = "WITH RECURSIVE found(name) AS (
                         SELECT min(tenant) FROM receipts WHERE deployment = ?1
                         UNION ALL
                         SELECT (SELECT min(tenant) FROM receipts WHERE deployment = ?1 AND tenant > name)
                         FROM found WHERE name IS NOT NULL)
                     SELECT name FROM found WHERE name IS NOT NULL ORDER BY name";
        self.store.read(|sql| sql.all(query, params![deployment], |row| row.get(0)))
    }
}

pub(super) fn head(sql: Sql, account: Account) -> Result<Option<Head>> {
    let head = |row: &Row| Ok(Head { seq: row.get(0)?, hash: row.get(1)? });
    sql.first(
        "SELECT seq, hash FROM receipts WHERE deployment = ? AND tenant = ? ORDER BY seq DESC LIMIT 1",
        params![account.deployment, account.tenant],
        head,
    )
}

fn page(sql: Sql, condition: &str, account: Account, seq: i64, limit: u32) -> Result<Vec<Receipt>> {
    stored_page(sql, condition, account, seq, limit)?.iter().map(StoredReceipt::parse).collect()
}

fn stored_page(
    sql: Sql,
    condition: &str,
    account: Account,
    seq: i64,
    limit: u32,
) -> Result<Vec<StoredReceipt>> {
    sql.all(
        &format!(
            "SELECT seq, ts, data, prev, key_id, hash, sig, erasable FROM receipts
         WHERE deployment = ? AND tenant = ? AND {condition} LIMIT {limit}"
        ),
        params![account.deployment, account.tenant, seq],
        |row| {
            // A column that is not text is read as empty, and then fails as any other damage does.
            let text = |column| row.get::<String>(column).unwrap_or_default();
            Ok(StoredReceipt {
                seq: row.get(0)?,
                ts: row.get(1)?,
                data: text(2),
                prev: text(3),
                key: text(4),
                hash: text(5),
                sig: text(6),
                values: row.get(7).unwrap_or_else(|_| Some(String::new())),
            })
        },
    )
}

impl Ledger<'_> {
    /// Fails if the chain ends before a receipt that this host has seen committed.
    pub(crate) fn head(&self) -> Result<Option<Head>> {
        if let Some(appended) = self.appended.borrow().clone() {
            return Ok(Some(appended));
        }
        let noted = self.store.heads.as_ref().map(|heads| heads.get(self.account)).transpose()?.flatten();
        let head = self.found_head.get().cloned().map_or_else(|| head(self.sql, self.account), Ok)?;
        match noted {
            Some(noted) if head.as_ref().is_none_or(|head| head.seq <= noted.seq && *head != noted) => {
                Err(super::heads::lost(self.account, &noted))
            }
            _ => Ok(head),
        }
    }

    pub(crate) fn receipt(&self, seq: i64) -> Result<Option<Receipt>> {
        Ok(page(self.sql, "seq = ?", self.account, seq, 1)?.pop())
    }

    pub(crate) fn append(&self, receipt: &Receipt) -> Result<()> {
        self.appended.replace(Some(receipt.head()));
        self.sql.queue(
            "INSERT INTO receipts (deployment, tenant, seq, ts, data, prev, key_id, hash, sig, erasable)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                self.account.deployment,
                self.account.tenant,
                receipt.seq,
                receipt.ts,
                receipt.data.to_string(),
                receipt.prev,
                receipt.key,
                receipt.hash,
                receipt.sig,
                receipt.values.as_ref().map(ToString::to_string)
            ],
        )
    }
}
