//! Erasing values from the store. Receipts themselves stay, and still verify.

use std::ops::Range;

use super::approvals::UNUSED;
use sha2::{Digest, Sha256};

use super::sql::{Sql, Value, params};
use super::{Account, Backend, Durability, Ledger, Result, Store, key, sessions};
use crate::event::short_hash;
use crate::identity::Receipt;

/// How many events are held in memory while the log is searched.
const PAGE: u32 = 256;
/// The tables from which an erasure deletes values.
const ERASED_TABLES: &[&str] = &[
    "receipts",
    "events",
    "result_bodies",
    "requests",
    "announcements",
    "created",
    "consumed",
    "sealed",
    "linked_accounts",
];

pub(crate) struct ErasableEvent {
    pub(crate) body: String,
    pub(crate) result: String,
    /// Whether it belongs to the account that is asking. The monitor's events, and those of format 1, name none.
    pub(crate) is_own: Option<bool>,
}

/// A text outside receipts and events that may be erased.
pub(crate) struct StoredText {
    pub(crate) text: String,
    place: TextPlace,
}

enum TextPlace {
    Request { id: String },
    Created,
    Consumed,
    LinkedAccount,
}

/// What stands for a used-up record whose id has been erased, so that it stays used up.
pub(super) fn erased_record(key: &str) -> String {
    format!("erased {}", hex::encode(Sha256::digest(key)))
}

/// A config's signature and a trusted value are not erased, since calls depend on them. Its parameter is the time.
fn is_not_in_force() -> String {
    format!("NOT (state = 'approved' AND kind IN ('config', 'value') AND {UNUSED} AND expires_ms > ?)")
}

/// Deletes events, and takes them off their sessions' counts.
pub(super) fn delete_events(sql: Sql, condition: &str, values: &[Value]) -> Result<usize> {
    let delete = format!("DELETE FROM events WHERE {condition} RETURNING session_id");
    let of_sessions: Vec<String> = sql.all(&delete, values, |row| row.get(0))?;
    of_sessions.iter().try_for_each(|session| sessions::count_erased(sql, session))?;
    Ok(of_sessions.len())
}

impl Store {
    /// The events before a time that match.
    pub(crate) fn find_events(
        &self,
        account: Account,
        before_ms: i64,
        matches: impl Fn(&ErasableEvent) -> bool,
    ) -> Result<Vec<i64>> {
        let query = "SELECT seq, body, coalesce(content, ''), deployment, tenant
                     FROM events LEFT JOIN result_bodies USING (seq) WHERE seq > ? AND time_ms < ? ORDER BY seq LIMIT ?";
        let (mut found, mut after) = (Vec::new(), i64::MIN);
        loop {
            let page: Vec<(i64, bool)> = self.read_slowly(|sql| {
                sql.all(query, params![after, before_ms, PAGE], |row| {
                    let (deployment, tenant): (Option<String>, Option<String>) = (row.get(3)?, row.get(4)?);
                    let is_own = deployment.map(|deployment| {
                        deployment == key(account.deployment)
                            && tenant.is_none_or(|it| it == key(account.tenant))
                    });
                    Ok((
                        row.get(0)?,
                        matches(&ErasableEvent { body: row.get(1)?, result: row.get(2)?, is_own }),
                    ))
                })
            })?;
            let Some((last, _)) = page.last() else { return Ok(found) };
            after = *last;
            found.extend(page.iter().filter(|(_, is_match)| *is_match).map(|(seq, _)| *seq));
        }
    }

    /// Deletes these events with the other events of their calls, and counts them.
    pub(crate) fn erase_events(&self, seqs: &[i64]) -> Result<usize> {
        self.write(Durability::PowerLoss, |sql| {
            let mut count = 0;
            for seq in seqs {
                let query = "SELECT call_id, session_id, deployment, tenant FROM events WHERE seq = ? AND call_id IS NOT NULL";
                let call: Option<[Option<String>; 4]> =
                    sql.first(query, params![seq], |row| Ok([row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?]))?;
                count += match call {
                    // Clients choose their calls' ids, so another deployment's call may have the same.
                    Some([call, session, deployment, tenant]) => delete_events(
                        sql,
                        "call_id = ? AND session_id || '' = ? AND coalesce(deployment = ?, TRUE) AND coalesce(tenant = ?, TRUE)",
                        params![call, session, deployment, tenant],
                    )?,
                    None => delete_events(sql, "seq = ?", params![seq])?,
                };
            }
            Ok(count)
        })
    }

    /// Requests made before a time; with no time, also the ids that calls created or used up, and who has linked an account.
    pub(crate) fn erasable_texts(&self, account: Account, before_ms: Option<i64>) -> Result<Vec<StoredText>> {
        let Account { deployment, tenant } = account;
        let requests = format!(
            "SELECT body, id FROM requests WHERE deployment = ? AND tenant = ? AND created_ms < ? AND {}",
            is_not_in_force()
        );
        self.read_slowly(|sql| {
            let mut texts = sql.all(
                &requests,
                params![deployment, tenant, before_ms.unwrap_or(i64::MAX), crate::host::now_ms()],
                |row| Ok(StoredText { text: row.get(0)?, place: TextPlace::Request { id: row.get(1)? } }),
            )?;
            let linked = "SELECT DISTINCT principal FROM linked_accounts WHERE deployment = ? AND tenant = ?";
            if before_ms.is_none() {
                texts.extend(sql.all(linked, params![deployment, tenant], |row| {
                    Ok(StoredText { text: row.get(0)?, place: TextPlace::LinkedAccount })
                })?);
                let created = "SELECT DISTINCT value FROM created WHERE deployment = ?";
                texts.extend(sql.all(created, params![deployment], |row| {
                    Ok(StoredText { text: row.get(0)?, place: TextPlace::Created })
                })?);
                let consumed = "SELECT record FROM consumed WHERE deployment = ? AND tenant = ?
                                AND substr(record, 1, 7) <> 'erased '";
                texts.extend(sql.all(consumed, params![deployment, tenant], |row| {
                    Ok(StoredText { text: row.get(0)?, place: TextPlace::Consumed })
                })?);
            }
            Ok(texts)
        })
    }

    /// Has the database drop the bytes of deleted rows.
    pub(crate) fn compact(&self) -> Result<()> {
        match &self.backend {
            Backend::Sqlite(database) => database.compact(),
            Backend::Postgres(database) => database.compact(ERASED_TABLES),
        }
    }

    /// Each `TABLE.COLUMN` in which some row holds `text`.
    pub(crate) fn columns_holding(&self, text: &str) -> Result<Vec<String>> {
        let columns = if self.is_remote() {
            "SELECT table_name::text, column_name::text FROM information_schema.columns
             WHERE table_schema = current_schema() AND data_type = 'text'
             AND table_name IN (SELECT tablename FROM pg_tables WHERE tableowner = current_user)"
        } else {
            "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c
             WHERE t.type = 'table' AND c.type = 'TEXT'"
        };
        self.read_slowly(|sql| {
            let mut holding = Vec::new();
            for (table, column) in sql.all(columns, &[], |row| Ok((row.get::<String>(0)?, row.get::<String>(1)?)))? {
                let [from, value] = [&table, &column].map(|name| super::postgres::identifier(name));
                let query = format!(
                    "SELECT 1 FROM {from} WHERE length(replace(lower({value}), lower(?), '')) < length({value}) LIMIT 1"
                );
                if sql.exists(&query, params![text])? {
                    holding.push(format!("{table}.{column}"));
                }
            }
            Ok(holding)
        })
    }
}

/// What stands for a mandate in the name of its session. Issuers choose ids, so two tenants or people may have the same.
pub(crate) fn mandate_hash(tenant: &str, principal: &str, id: &str) -> String {
    short_hash(serde_json::json!([tenant, principal, id]).to_string().as_bytes())
}

impl Ledger<'_> {
    /// Removes the receipt's values, and those of its call's events that lie within `span`.
    pub(crate) fn erase_values(&self, receipt: &Receipt, span: Range<i64>) -> Result<()> {
        let Account { deployment, tenant } = self.account;
        let update = "UPDATE receipts SET erasable = NULL WHERE deployment = ? AND tenant = ? AND seq = ?";
        self.run(update, params![deployment, tenant, receipt.seq])?;
        // Clients choose their calls' ids, so another token's session or another deployment may hold the same one.
        let events = "call_id = ? AND (session_id IN (?, ?) OR session_id NOT LIKE 'gateway-%' OR session_id LIKE 'gateway-%-%')
                      AND (deployment IS NULL OR deployment = ?) AND (tenant IS NULL OR tenant = ?) AND time_ms >= ? AND time_ms < ?";
        let [principal, id] = ["principal", "mandate"].map(|name| receipt.text(name).unwrap_or_default());
        let own_session = format!(
            "gateway-{}",
            mandate_hash(tenant, principal, receipt.text("conversation").unwrap_or(id))
        );
        // Version 0.1.0 named a token's session by the id alone.
        let earlier_name = format!("gateway-{}", short_hash(id.as_bytes()));
        let (call, deployment, tenant) = (receipt.text("tool_use_id"), key(deployment), key(tenant));
        delete_events(
            self.sql,
            events,
            params![call, own_session, earlier_name, deployment, tenant, span.start, span.end],
        )
        .map(drop)
    }

    /// Removes the receipt's values, the call's events, and the request for its approval.
    pub(crate) fn erase(&self, receipt: &Receipt) -> Result<()> {
        let Account { deployment, tenant } = self.account;
        self.erase_values(receipt, i64::MIN..i64::MAX)?;
        let requests = format!(
            "DELETE FROM requests WHERE deployment = ? AND tenant = ? AND (lookup = ? OR id = ?) AND {}",
            is_not_in_force()
        );
        receipt
            .text("pending")
            .into_iter()
            .chain(receipt.text("request"))
            .try_for_each(|id| self.drop_announcement(id))?;
        self.run(
            &requests,
            params![
                deployment,
                tenant,
                receipt.text("operation"),
                receipt.text("request"),
                crate::host::now_ms()
            ],
        )
        .map(drop)
    }

    /// Counts the rows that it changed.
    pub(crate) fn erase_texts(&self, texts: &[StoredText]) -> Result<usize> {
        let Account { deployment, tenant } = self.account;
        let erase = |StoredText { text, place }: &StoredText| match place {
            TextPlace::Request { id } => {
                self.drop_announcement(id)?;
                self.run("DELETE FROM requests WHERE id = ?", params![id])
            }
            TextPlace::Created => {
                self.run("DELETE FROM created WHERE deployment = ? AND value = ?", params![deployment, text])
            }
            TextPlace::LinkedAccount => self.run(
                "DELETE FROM linked_accounts WHERE deployment = ? AND tenant = ? AND principal = ?",
                params![deployment, tenant, text],
            ),
            TextPlace::Consumed => self.run(
                "UPDATE consumed SET record = ? WHERE deployment = ? AND tenant = ? AND record = ?",
                params![erased_record(text), deployment, tenant, text],
            ),
        };
        texts.iter().map(erase).sum()
    }
}
