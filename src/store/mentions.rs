//! Following one request or call through a chain of receipts, by its id.

use super::sql::params;
use super::{Account, ReceiptLog, Result};

impl ReceiptLog<'_> {
    /// The numbers of the first receipts from `start` on that hold `id`, which has only letters and digits.
    pub(crate) fn mentioning(&self, account: Account, id: &str, start: i64, limit: u32) -> Result<Vec<i64>> {
        let query = "SELECT seq FROM receipts WHERE deployment = ?1 AND tenant = ?2 AND seq >= ?3
                     AND (data LIKE ?4 OR erasable LIKE ?4) ORDER BY seq LIMIT ?5";
        let pattern = format!("%{id}%");
        let values = params![account.deployment, account.tenant, start, pattern, limit];
        self.store.read_slowly(|sql| sql.all(query, values, |row| row.get(0)))
    }

    /// The number of the first receipt that is not older than `seconds`. Times have no index, so it bisects the chain.
    pub(crate) fn first_since(&self, account: Account, seconds: i64) -> Result<i64> {
        let query =
            "SELECT ts FROM receipts WHERE deployment = ? AND tenant = ? AND seq >= ? ORDER BY seq LIMIT 1";
        let (mut low, mut high) = (0, self.head(account)?.map_or(0, |head| head.seq.saturating_add(1)));
        self.store.read(|sql| {
            while low < high {
                let middle = low + (high - low) / 2;
                let time = sql.first(query, params![account.deployment, account.tenant, middle], |row| {
                    row.get::<i64>(0)
                })?;
                if time.is_some_and(|time| time < seconds) { low = middle + 1 } else { high = middle }
            }
            Ok(low)
        })
    }
}
