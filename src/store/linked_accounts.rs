//! People's sign-ins at servers. They arrive here encrypted.

use super::sql::{Value, params};
use super::{Durability, LinkedAccountStore, Result, key};

const WHICH: &str = "deployment = ?1 AND server = ?2 AND tenant = ?3 AND principal = ?4";
/// The time of an account's last use is only for retention, so it is written this seldom.
pub(crate) const USE_PRECISION_MS: i64 = 60 * 60 * 1000;

pub(crate) struct LinkedAccountKey([String; 4]);

impl LinkedAccountKey {
    pub(crate) fn new(deployment: &str, server: &str, tenant: &str, principal: &str) -> Self {
        Self([deployment.to_owned(), server.to_owned(), key(tenant).into(), key(principal).into()])
    }

    fn with<'a>(&'a self, more: &[Value<'a>]) -> Vec<Value<'a>> {
        self.0.iter().map(|part| Value::Text(Some(part))).chain(more.iter().copied()).collect()
    }
}

impl LinkedAccountStore<'_> {
    fn change(
        &self,
        account: &LinkedAccountKey,
        durability: Durability,
        statement: &str,
        more: &[Value],
    ) -> Result<bool> {
        let scope = ["linked account", &account.0.join("\n")];
        Ok(self.store.write_in(&scope, durability, |sql| sql.execute(statement, &account.with(more)))? > 0)
    }

    /// With the time of their last use.
    pub(crate) fn tokens(&self, account: &LinkedAccountKey) -> Result<Option<(String, i64)>> {
        let query = format!("SELECT tokens, used_ms FROM linked_accounts WHERE {WHICH}");
        self.store.read(|sql| sql.first(&query, &account.with(&[]), |row| Ok((row.get(0)?, row.get(1)?))))
    }

    pub(crate) fn note_use(&self, account: &LinkedAccountKey, now_ms: i64) -> Result<()> {
        let update = format!("UPDATE linked_accounts SET used_ms = ?5 WHERE {WHICH}");
        self.change(account, Durability::Crash, &update, params![now_ms]).map(drop)
    }

    /// Ends any lease, so that a renewal of the earlier tokens cannot overwrite these.
    pub(crate) fn link(&self, account: &LinkedAccountKey, tokens: &str, now_ms: i64) -> Result<()> {
        let statement = "INSERT INTO linked_accounts (deployment, server, tenant, principal, tokens, used_ms, lease_ms)
                         VALUES (?1, ?2, ?3, ?4, ?5, ?6, 0) ON CONFLICT (deployment, server, tenant, principal)
                         DO UPDATE SET tokens = excluded.tokens, used_ms = excluded.used_ms, lease_ms = 0";
        self.change(account, Durability::PowerLoss, statement, params![tokens, now_ms]).map(drop)
    }

    /// Says whether there was an account.
    pub(crate) fn unlink(&self, account: &LinkedAccountKey) -> Result<bool> {
        self.change(
            account,
            Durability::PowerLoss,
            &format!("DELETE FROM linked_accounts WHERE {WHICH}"),
            &[],
        )
    }

    pub(crate) fn erase_unused(&self, deployment: &str, since_ms: i64) -> Result<()> {
        let which = "FROM linked_accounts WHERE deployment = ? AND used_ms < ?";
        let before_ms = since_ms.saturating_sub(USE_PRECISION_MS);
        if self
            .store
            .read(|sql| sql.exists(&format!("SELECT 1 {which} LIMIT 1"), params![deployment, before_ms]))?
        {
            self.store.write(Durability::PowerLoss, |sql| {
                sql.execute(&format!("DELETE {which}"), params![deployment, before_ms])
            })?;
        }
        Ok(())
    }

    /// Takes the sole right to renew the tokens until `lease_ms`. False while another process has it.
    pub(crate) fn take_lease(&self, account: &LinkedAccountKey, now_ms: i64, lease_ms: i64) -> Result<bool> {
        let held = format!("SELECT 1 FROM linked_accounts WHERE {WHICH} AND lease_ms > ?5");
        if self.store.read(|sql| sql.exists(&held, &account.with(params![now_ms])))? {
            return Ok(false);
        }
        let update = format!("UPDATE linked_accounts SET lease_ms = ?6 WHERE {WHICH} AND lease_ms <= ?5");
        let is_taken = self.change(account, Durability::Crash, &update, params![now_ms, lease_ms])?;
        Ok(is_taken || self.tokens(account)?.is_none())
    }

    /// Does nothing if the account has been unlinked or linked again since the lease was taken.
    pub(crate) fn renew(&self, account: &LinkedAccountKey, lease_ms: i64, tokens: &str) -> Result<()> {
        let update = format!("UPDATE linked_accounts SET tokens = ?6 WHERE {WHICH} AND lease_ms = ?5");
        self.change(account, Durability::PowerLoss, &update, params![lease_ms, tokens]).map(drop)
    }

    pub(crate) fn end_lease(&self, account: &LinkedAccountKey, lease_ms: i64) -> Result<()> {
        let update = format!("UPDATE linked_accounts SET lease_ms = 0 WHERE {WHICH} AND lease_ms = ?5");
        self.change(account, Durability::Crash, &update, params![lease_ms]).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Store;

    #[test]
    fn retention_erases_only_its_own_deployments_unused_accounts() {
        let home = tempfile::tempdir().unwrap();
        let store = Store::open(home.path()).unwrap();
        let accounts = store.linked_accounts();
        let keys = [("d", "gone"), ("d", "active"), ("other", "gone")]
            .map(|(deployment, name)| LinkedAccountKey::new(deployment, "mail", "t", name));
        keys.iter().for_each(|key| accounts.link(key, "tokens", 0).unwrap());
        accounts.note_use(&keys[1], 9 * USE_PRECISION_MS).unwrap();
        accounts.erase_unused("d", 10 * USE_PRECISION_MS).unwrap();
        assert_eq!(keys.map(|key| accounts.tokens(&key).unwrap().is_some()), [false, true, true]);
    }

    #[test]
    fn one_process_renews_and_undoes_neither_an_unlink_nor_a_new_link() {
        let home = tempfile::tempdir().unwrap();
        let store = Store::open(home.path()).unwrap();
        let (accounts, ana) = (store.linked_accounts(), LinkedAccountKey::new("d", "mail", "t", "ana"));
        accounts.link(&ana, "first", 0).unwrap();
        assert!(accounts.take_lease(&ana, 1, 100).unwrap());
        assert!(!accounts.take_lease(&ana, 99, 199).unwrap());
        assert!(accounts.take_lease(&ana, 100, 200).unwrap(), "the lease of a process that died runs out");

        accounts.link(&ana, "second", 0).unwrap();
        accounts.renew(&ana, 200, "renewed").unwrap();
        assert_eq!(accounts.tokens(&ana).unwrap().unwrap().0, "second");

        assert!(accounts.take_lease(&ana, 1, 300).unwrap() && accounts.unlink(&ana).unwrap());
        accounts.renew(&ana, 300, "renewed").unwrap();
        assert_eq!(accounts.tokens(&ana).unwrap(), None);
    }
}
