//! Revocations. One takes effect without waiting for the ledger's lock, and gets its receipt afterwards.
//!
//! PostgreSQL takes the row at once. SQLite has one lock for all writes, so there a file stands in for the row.

use std::fs;
use std::io;
use std::path::PathBuf;

use super::sql::{Sql, params};
use super::{Backend, Durability, Ledger, LedgerStore, Result};
use crate::decide::Mandate;
use crate::event::short_hash;
use crate::identity::jti_of;
use crate::text::folded_principal;
use crate::{atomic_file, host};

/// In place of a mandate's id: every mandate of the deployment, tokens included.
pub(crate) const ALL_MANDATES: &str = "";
/// In the state folder.
pub(crate) const STOPS_FOLDER: &str = "stops";

/// Before a name, in place of a mandate's id: every mandate of that principal, in every tenant.
const PRINCIPAL: &str = "principal\t";

/// What stands for a principal among the stops.
pub(crate) fn principal_stop(name: &str) -> String {
    format!("{PRINCIPAL}{}", super::key(&folded_principal(name)))
}

/// The principal that a stop is for, if it is for one.
pub(crate) fn stopped_principal(stop: &str) -> Option<&str> {
    stop.strip_prefix(PRINCIPAL)
}

/// The stops of which each revokes this mandate.
pub(crate) fn stops_of(mandate: &Mandate) -> [String; 4] {
    let id = &mandate.id;
    [ALL_MANDATES.to_owned(), id.clone(), jti_of(id).to_owned(), principal_stop(&mandate.principal)]
}

const WITHOUT_RECEIPT: &str = "SELECT mandate FROM stops WHERE deployment = ? AND has_receipt = 0";

impl LedgerStore<'_> {
    /// Once this returns, no gateway of the deployment permits a call under `mandate`.
    pub(crate) fn stop(&self, deployment: &str, mandate: &str) -> Result<()> {
        let add_row = || {
            self.store.write_in(&["stops"], Durability::PowerLoss, |sql| add(sql, deployment, mandate, false))
        };
        let Some(folder) = self.stops_folder(deployment) else { return add_row() };
        let add_file = || -> io::Result<()> {
            host::create_private_dir(&folder)?;
            atomic_file::write(&folder.join(file_name(mandate)), mandate)?;
            // The two folders above the file may be new too.
            folder.ancestors().skip(1).take(2).try_for_each(|folder| fs::File::open(folder)?.sync_all())
        };
        // A full disk may refuse a new file while the database still has room.
        add_file().or_else(|_| add_row())
    }

    /// Every stop that is in force, in order.
    pub(crate) fn stops(&self, deployment: &str) -> Result<Vec<String>> {
        let mut stops = self.stop_files(deployment)?;
        let query = "SELECT mandate FROM stops WHERE deployment = ?";
        stops.extend(self.store.read(|sql| sql.all(query, params![deployment], |row| row.get::<String>(0)))?);
        stops.sort();
        stops.dedup();
        Ok(stops)
    }

    pub(crate) fn has_stops_without_receipt(&self, deployment: &str) -> Result<bool> {
        Ok(!self.stop_files(deployment)?.is_empty()
            || self.store.read(|sql| sql.exists(WITHOUT_RECEIPT, params![deployment]))?)
    }

    /// Removes the files of stops whose rows have been committed.
    pub(crate) fn remove_stop_files(&self, deployment: &str, mandates: &[String]) -> Result<()> {
        let Some(folder) = self.stops_folder(deployment) else { return Ok(()) };
        for mandate in mandates {
            unless_missing(fs::remove_file(folder.join(file_name(mandate))))?;
        }
        Ok(())
    }

    /// The first of these stops that has a file.
    pub(super) fn first_stop_file<'a>(
        &self,
        deployment: &str,
        mandates: impl Iterator<Item = &'a str>,
    ) -> Result<Option<&'a str>> {
        let Some(folder) = self.stops_folder(deployment) else { return Ok(None) };
        if !folder.try_exists()? {
            return Ok(None);
        }
        for mandate in mandates {
            if folder.join(file_name(mandate)).try_exists()? {
                return Ok(Some(mandate));
            }
        }
        Ok(None)
    }

    pub(super) fn stop_files(&self, deployment: &str) -> Result<Vec<String>> {
        let Some(folder) = self.stops_folder(deployment) else { return Ok(Vec::new()) };
        let mut mandates = Vec::new();
        for entry in unless_missing(fs::read_dir(folder))?.into_iter().flatten() {
            let entry = entry?;
            let bytes = unless_missing(fs::read(entry.path()))?;
            let mandate = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
            mandates.extend(mandate.filter(|mandate| entry.file_name() == *file_name(mandate)));
        }
        Ok(mandates)
    }

    fn stops_folder(&self, deployment: &str) -> Option<PathBuf> {
        match &self.store.backend {
            Backend::Sqlite(database) => Some(database.dir.join(STOPS_FOLDER).join(file_name(deployment))),
            Backend::Postgres(_) => None,
        }
    }
}

impl Ledger<'_> {
    /// The stops that have no receipt yet. The caller writes those in this transaction.
    pub(crate) fn take_stops_without_receipt(&self) -> Result<Vec<String>> {
        let deployment = self.account.deployment;
        let mut mandates = self.store.ledger().stop_files(deployment)?;
        mandates.extend(self.sql.all(WITHOUT_RECEIPT, params![deployment], |row| row.get::<String>(0))?);
        mandates.sort();
        mandates.dedup();
        mandates.iter().try_for_each(|mandate| add(self.sql, deployment, mandate, true))?;
        Ok(mandates)
    }

    /// Lifts the stop on all mandates, or on a principal. Every other stop stays.
    pub(crate) fn lift_stop(&self, stop: &str) -> Result<()> {
        let delete = "DELETE FROM stops WHERE deployment = ? AND mandate = ? AND has_receipt = 1";
        self.run(delete, params![self.account.deployment, stop]).map(drop)
    }
}

fn add(sql: Sql, deployment: &str, mandate: &str, has_receipt: bool) -> Result<()> {
    let insert = "INSERT INTO stops (deployment, mandate, has_receipt) VALUES (?1, ?2, ?3)
                  ON CONFLICT (deployment, mandate) DO UPDATE SET has_receipt = ?3";
    sql.execute(insert, params![deployment, mandate, has_receipt]).map(drop)
}

fn file_name(text: &str) -> String {
    short_hash(text.as_bytes())
}

fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}
