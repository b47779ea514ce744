//! The chains of receipts.

use rusqlite::{Connection, OptionalExtension, params};

use super::{Account, Books, Result, Store};
use crate::identity::{Head, Receipt};

/// How many receipts are held in memory while a chain is read.
const PAGE: u32 = 256;

impl Store {
    pub(crate) fn head(&self, account: Account) -> Result<Option<Head>> {
        self.read(|connection| head(connection, account))
    }

    /// At most `limit` receipts after the one numbered `seq`, oldest first.
    pub(crate) fn receipts_after(&self, account: Account, seq: i64, limit: u32) -> Result<Vec<Receipt>> {
        self.read(|connection| page(connection, "seq > ? ORDER BY seq", account, seq, limit))
    }

    /// At most `limit` receipts before the one numbered `seq`, newest first.
    pub(crate) fn receipts_before(&self, account: Account, seq: i64, limit: u32) -> Result<Vec<Receipt>> {
        self.read(|connection| page(connection, "seq < ? ORDER BY seq DESC", account, seq, limit))
    }

    pub(crate) fn receipt(&self, account: Account, seq: i64) -> Result<Option<Receipt>> {
        self.read(|connection| Ok(page(connection, "seq = ?", account, seq, 1)?.pop()))
    }

    /// Visits every receipt after the one numbered `seq`, in order.
    pub(crate) fn each_receipt<E: From<super::StoreError>>(
        &self,
        account: Account,
        mut seq: i64,
        mut visit: impl FnMut(Receipt) -> Result<(), E>,
    ) -> Result<(), E> {
        loop {
            let page = self.receipts_after(account, seq, PAGE)?;
            let is_last = page.len() < PAGE as usize;
            seq = page.last().map_or(seq, |receipt| receipt.seq);
            page.into_iter().try_for_each(&mut visit)?;
            if is_last {
                return Ok(());
            }
        }
    }

    /// The tenants that have a chain in a deployment.
    pub(crate) fn tenants(&self, deployment: &str) -> Result<Vec<String>> {
        self.read(|connection| {
            let mut query =
                connection.prepare_cached("SELECT DISTINCT tenant FROM receipts WHERE deployment = ?")?;
            Ok(query.query_map([deployment], |row| row.get(0))?.collect::<Result<_, _>>()?)
        })
    }
}

fn head(connection: &Connection, account: Account) -> Result<Option<Head>> {
    let mut query = connection.prepare_cached(
        "SELECT seq, hash FROM receipts WHERE deployment = ? AND tenant = ? ORDER BY seq DESC LIMIT 1",
    )?;
    let head = |row: &rusqlite::Row| Ok(Head { seq: row.get(0)?, hash: row.get(1)? });
    Ok(query.query_row([account.deployment, account.tenant], head).optional()?)
}

fn page(
    connection: &Connection,
    condition: &str,
    account: Account,
    seq: i64,
    limit: u32,
) -> Result<Vec<Receipt>> {
    let mut query = connection.prepare_cached(&format!(
        "SELECT seq, ts, data, prev, key_id, hash, sig, erasable FROM receipts
         WHERE deployment = ? AND tenant = ? AND {condition} LIMIT {limit}"
    ))?;
    let receipts = query.query_and_then(params![account.deployment, account.tenant, seq], |row| {
        Ok(Receipt {
            seq: row.get(0)?,
            ts: row.get(1)?,
            data: serde_json::from_str(&row.get::<_, String>(2)?)?,
            prev: row.get(3)?,
            key: row.get(4)?,
            hash: row.get(5)?,
            sig: row.get(6)?,
            values: row.get::<_, Option<String>>(7)?.as_deref().map(serde_json::from_str).transpose()?,
        })
    })?;
    receipts.collect()
}

impl Books<'_> {
    pub(crate) fn head(&self) -> Result<Option<Head>> {
        head(self.transaction, self.account)
    }

    pub(crate) fn append(&self, receipt: &Receipt) -> Result<()> {
        self.run(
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
        .map(drop)
    }
}
