//! Which mandates exist, and what each has used.

use serde::Serialize;

use super::signatures::CHANGES;
use super::sql::{Row, Sql, params};
use super::{ALL_MANDATES, Ledger, LedgerStore, Result, Store, check_version, principal_stop};
use crate::decide::Mandate;
use crate::identity::jti_of;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Usage {
    pub(crate) revoked: bool,
    /// Whether that is because its principal is.
    #[serde(skip)]
    pub(crate) is_principal_revoked: bool,
    pub(crate) spent: i64,
    pub(crate) calls: i64,
}

pub(crate) struct History {
    pub(crate) has_revocation: bool,
    pub(crate) has_calls: bool,
    pub(crate) has_open_calls: bool,
}

/// The state of a config's own mandate.
#[derive(Debug)]
pub(crate) enum Issued {
    /// Its seal, and whether it is revoked.
    Live { seal: String, revoked: bool },
    /// There is none in force, and a fresh one may be issued.
    Due,
}

impl LedgerStore<'_> {
    /// By the id alone, so it does not know whether the mandate's principal is revoked.
    pub(crate) fn usage(&self, deployment: &str, mandate: &str) -> Result<Usage> {
        self.store.read(|sql| usage(self.store, sql, deployment, mandate, None))
    }

    pub(crate) fn usage_of(&self, deployment: &str, mandate: &Mandate) -> Result<Usage> {
        self.store.read(|sql| usage(self.store, sql, deployment, &mandate.id, Some(&mandate.principal)))
    }

    /// Everyone who has made a call that the event log still holds.
    pub(crate) fn principals(&self, deployment: &str) -> Result<Vec<String>> {
        let query = "SELECT DISTINCT principal FROM events
                     WHERE deployment = ? AND kind = 'tool_call' AND principal IS NOT NULL";
        self.store.read_slowly(|sql| sql.all(query, params![deployment], |row| row.get(0)))
    }

    /// `holder` is the process that asks, if it may have a mandate of its own, else empty.
    pub(crate) fn issued(&self, deployment: &str, holder: &str, now_ms: i64) -> Result<Issued> {
        self.store.read(|sql| issued(sql, deployment, holder, now_ms))
    }

    /// Whether a mandate with this id, or a token with this `jti`, has been issued for the config or charged.
    pub(crate) fn knows_mandate(&self, deployment: &str, id: &str) -> Result<bool> {
        let query = "SELECT 1 FROM mandates WHERE deployment = ?1 AND expires_ms > 0
                     AND (id = ?2 OR substr(id, 1, length(?2) + 1) = ?2 || '#') LIMIT 1";
        self.store.read(|sql| sql.exists(query, params![deployment, id]))
    }

    /// What a deployment's records hold that a fresh deployment would not.
    pub(crate) fn history(&self, deployment: &str) -> Result<History> {
        let query = "SELECT EXISTS (SELECT 1 FROM stops WHERE deployment = ?1)
                            OR EXISTS (SELECT 1 FROM mandates WHERE deployment = ?1 AND holder IS NULL AND is_revoked = 1),
                            EXISTS (SELECT 1 FROM mandates WHERE deployment = ?1 AND calls > 0)";
        let (has_stop, has_calls): (bool, bool) = self
            .store
            .read(|sql| sql.one(query, params![deployment], |row| Ok((row.get(0)?, row.get(1)?))))?;
        let has_revocation = has_stop
            || !self.stop_files(deployment)?.is_empty()
            || matches!(self.issued(deployment, "", i64::MAX)?, Issued::Live { revoked: true, .. });
        Ok(History { has_revocation, has_calls, has_open_calls: !self.open_calls(deployment)?.is_empty() })
    }
}

/// Every call reads this, so it is also where a process learns that the schema has moved on.
fn usage(store: &Store, sql: Sql, deployment: &str, mandate: &str, principal: Option<&str>) -> Result<Usage> {
    let (jti, principal) = (jti_of(mandate), principal.map(principal_stop));
    // A stop's file is removed after its row is committed, so the file is looked for first.
    let stops = [principal.as_deref(), Some(ALL_MANDATES), Some(mandate), Some(jti)];
    let stop_file = store.ledger().first_stop_file(deployment, stops.into_iter().flatten())?;
    let query = format!(
        "SELECT {}, EXISTS (SELECT 1 FROM stops WHERE deployment = ?1 AND mandate IN ('', ?2, ?3)),
                coalesce(max(is_revoked), 0),
                CAST(coalesce(sum(spent) FILTER (WHERE id = ?2 OR is_shared_by_jti = 1), 0) AS BIGINT),
                CAST(coalesce(sum(calls) FILTER (WHERE id = ?2 OR is_shared_by_jti = 1), 0) AS BIGINT),
                EXISTS (SELECT 1 FROM stops WHERE deployment = ?1 AND mandate = ?4),
                {CHANGES}
         FROM mandates WHERE deployment = ?1 AND id IN (?2, ?3)",
        sql.version_column()
    );
    sql.aggregate(&query, params![deployment, mandate, jti, principal], |row| {
        check_version(sql.version(row, 0)?)?;
        store.approvals().note_signature_changes(row.get(6)?);
        let is_principal_revoked = row.get(5)? || (stop_file.is_some() && stop_file == principal.as_deref());
        let revoked = is_principal_revoked || stop_file.is_some() || row.get(1)? || row.get(2)?;
        Ok(Usage { revoked, is_principal_revoked, spent: row.get(3)?, calls: row.get(4)? })
    })
}

/// A revoked latest mandate stays the latest: neither time nor a restart replaces it.
fn issued(sql: Sql, deployment: &str, holder: &str, now_ms: i64) -> Result<Issued> {
    let live = |row: &Row| Ok(Issued::Live { seal: row.get(0)?, revoked: row.get(1)? });
    let latest = sql.first("SELECT seal, is_revoked, holder, expires_ms FROM mandates WHERE deployment = ? AND holder IS NOT NULL ORDER BY seq DESC LIMIT 1", params![deployment], |row| Ok((live(row)?, row.get::<String>(2)?, row.get::<i64>(3)?)))?;
    match latest {
        None => return Ok(Issued::Due),
        Some((revoked @ Issued::Live { revoked: true, .. }, ..)) => return Ok(revoked),
        Some((shared, held_by, expires_ms)) if held_by.is_empty() && now_ms < expires_ms => {
            return Ok(shared);
        }
        Some(_) => {}
    }
    // A process's own mandate likewise stays revoked, until a renewal comes after it.
    let own = sql.first(
        "SELECT seal, is_revoked FROM mandates WHERE deployment = ?1 AND holder IS NOT NULL AND holder = ?2
         AND (is_revoked = 1 OR expires_ms > ?3)
         AND seq > (SELECT coalesce(max(seq), 0) FROM mandates
                    WHERE deployment = ?1 AND holder IS NOT NULL AND holder IN ('', 'renewal'))
         ORDER BY seq DESC LIMIT 1",
        params![deployment, holder, now_ms],
        live,
    )?;
    Ok(own.unwrap_or(Issued::Due))
}

impl Ledger<'_> {
    pub(crate) fn usage(&self, mandate: &str) -> Result<Usage> {
        usage(self.store, self.sql, self.account.deployment, mandate, None)
    }

    pub(crate) fn usage_of(&self, mandate: &Mandate) -> Result<Usage> {
        usage(self.store, self.sql, self.account.deployment, &mandate.id, Some(&mandate.principal))
    }

    pub(crate) fn issued(&self, holder: &str, now_ms: i64) -> Result<Issued> {
        issued(self.sql, self.account.deployment, holder, now_ms)
    }

    pub(crate) fn add_config_mandate(&self, mandate: &Mandate, holder: &str, seal: &str) -> Result<()> {
        self.run(
            "INSERT INTO mandates (deployment, id, holder, seal, expires_ms) VALUES (?, ?, ?, ?, ?)",
            params![self.account.deployment, mandate.id, holder, seal, mandate.expires_ms()],
        )
        .map(drop)
    }

    /// Revokes the config's own mandates, whichever process holds them.
    pub(crate) fn revoke_config_mandates(&self) -> Result<()> {
        let update = "UPDATE mandates SET is_revoked = 1 WHERE deployment = ? AND holder IS NOT NULL AND is_revoked = 0";
        self.run(update, params![self.account.deployment]).map(drop)
    }
}
