//! Which keys a store was written with, so that a refusal can name the backup that matches it.

use std::path::Path;

use super::sql::params;
use super::{Result, Store, StoreError};
use crate::host;
use crate::identity::{KEYS_FOLDER, Keys};
use crate::text::{printable, timestamp};

/// The fingerprint of the key from which budget totals and seals are derived.
const MASTER_KEY: &str = "master key";
/// The id of the key that signs receipts, a space, and when a gateway first had it.
const SIGNING_KEY: &str = "signing key";
/// In a shared store: the master key's fingerprint, a space, and the id of the first signing key.
const SHARED_KEYS: &str = "keys";

impl Store {
    /// Opens the state folder's keys. New ones are made only for a store that has had none.
    pub(crate) fn open_keys(&self, dir: &Path) -> Result<Keys> {
        let [has_master, has_signing] = Keys::present(dir);
        if (!has_master || (!has_signing && self.is_remote())) && self.signing_key()?.is_some() {
            // Another process may have made the first keys just now.
            if Keys::present(dir) != [true, true] {
                return Err(self.other_keys(dir, None)?);
            }
        }
        Ok(Keys::open(dir)?)
    }

    /// A replica with keys of its own would refuse the others' mandates, and sign receipts that they cannot verify.
    pub(crate) fn check_shared_keys(&self, keys: &Keys, dir: &Path) -> Result<()> {
        let ours = format!("{} {}", keys.fingerprint(), keys.lineage(dir)?.0.id());
        match self.first_value(SHARED_KEYS, &ours)? == ours {
            true => Ok(()),
            false => Err(self.other_keys(dir, Some(keys))?),
        }
    }

    /// Fails unless these are the keys that the store was written with, or later ones that replaced them.
    pub(crate) fn check_keys(&self, keys: &Keys, dir: &Path) -> Result<()> {
        let knows_signing_key = match self.signing_key()? {
            Some((id, _)) if id != keys.public().id() => {
                Keys::all_public(dir)?.iter().any(|key| key.id() == id)
            }
            _ => true,
        };
        match knows_signing_key && self.fact(MASTER_KEY)?.is_none_or(|known| known == keys.fingerprint()) {
            true => Ok(()),
            false => Err(self.other_keys(dir, Some(keys))?),
        }
    }

    /// Makes these the store's keys.
    pub(crate) fn note_keys(&self, keys: &Keys) -> Result<()> {
        let (master, signing) = (keys.fingerprint(), keys.public().id());
        if self.fact(MASTER_KEY)?.as_ref() != Some(&master) {
            self.set_fact(MASTER_KEY, &master)?;
        }
        if !self.fact(SIGNING_KEY)?.is_some_and(|known| known.starts_with(&signing)) {
            self.set_fact(SIGNING_KEY, &format!("{signing} {}", timestamp(host::now_ms())))?;
        }
        Ok(())
    }

    /// Its id, and a time at which it was in use. Where no gateway has noted one, the latest receipt tells.
    fn signing_key(&self) -> Result<Option<(String, String)>> {
        if let Some((id, time)) = self.fact(SIGNING_KEY)?.as_deref().and_then(|noted| noted.split_once(' ')) {
            return Ok(Some((id.to_owned(), time.to_owned())));
        }
        let latest = "SELECT key_id, ts FROM receipts ORDER BY ts DESC, seq DESC LIMIT 1";
        self.read_slowly(|sql| {
            sql.first(latest, params![], |row| {
                Ok((row.get(0)?, timestamp(row.get::<i64>(1)?.saturating_mul(1000))))
            })
        })
    }

    /// In words, the keys that go with this store.
    pub(super) fn matching_keys(&self) -> Result<String> {
        let shared = self.fact(SHARED_KEYS)?;
        let shared = shared.as_deref().and_then(|both| both.split_once(' '));
        let master = self.fact(MASTER_KEY)?.or(shared.map(|(master, _)| master.to_owned()));
        let words = match (master, self.signing_key()?, shared) {
            (Some(master), Some((id, time)), _) => format!("is {master}-{id}, which was in use at {time}"),
            (None, Some((id, time)), _) => format!("ends in {id}, which was in use at {time}"),
            (Some(master), None, Some((_, id))) => format!("is {master}-{id}"),
            (Some(master), None, None) => format!("starts with {master}"),
            (None, None, _) => return Ok("no keys yet".to_owned()),
        };
        Ok(format!("the `keys` folder whose id {}", printable(&words)))
    }

    fn other_keys(&self, dir: &Path, found: Option<&Keys>) -> Result<StoreError> {
        let found = found.map_or("a key is missing".to_owned(), |keys| format!("its id is {}", keys.id()));
        let last_resort = match self.is_remote() {
            true => "",
            false => {
                ". Only if every copy is lost, go on with `intentplane store accept`, which refills budgets"
            }
        };
        Ok(StoreError::OtherKeys(format!(
            "{} does not hold the keys that {self} was written with: {found}. Restore {}, from its backup or from \
             another replica; `intentplane store keys FOLDER` prints a folder's id{last_resort}",
            dir.join(KEYS_FOLDER).display(),
            self.matching_keys()?
        )))
    }
}
