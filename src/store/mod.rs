//! All that is durable, in one SQLite file that the gateway and the monitor share.
//!
//! SQL stays inside this module. Every method blocks.

mod books;
mod controls;
mod events;
mod findings;
mod mandates;
mod receipts;
mod recollection;
mod sessions;
mod sql;
mod sqlite;
mod totals;
mod watching;

use std::path::Path;
use std::sync::Arc;

use sql::{Row, Sql};

pub(crate) use books::{Account, Books, CallRecord, CallState};
pub(crate) use controls::{Control, ControlKind, Reach};
pub(crate) use events::{Entry, Sighting, scrub};
pub(crate) use findings::StoredFinding;
pub(crate) use mandates::Issued;
pub(crate) use recollection::Sealed;
pub(crate) use sessions::{Fidelity, SessionRecord, Standing, State};

const SCHEMA_VERSION: i64 = 1;
const SCHEMA: &[&str] = &[
    include_str!("schema/events.sql"),
    include_str!("schema/monitor.sql"),
    include_str!("schema/books.sql"),
    include_str!("schema/requests.sql"),
];

#[derive(Debug, thiserror::Error)]
pub(crate) enum StoreError {
    #[error("the store failed: {0}")]
    Sql(#[from] rusqlite::Error),
    #[error("{place}: {cause}")]
    Open { place: String, cause: String },
    #[error("its schema version is {0} and this program knows {SCHEMA_VERSION}; upgrade intentplane")]
    Newer(i64),
    #[error("the store holds a damaged record: {0}")]
    Damaged(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

pub(crate) type Result<T, E = StoreError> = std::result::Result<T, E>;

/// What a commit must survive.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Survives {
    /// Flushed to the disk before the commit returns.
    PowerLoss,
    /// Handed to the operating system; the next flush carries it along.
    Crash,
}

#[derive(Clone)]
pub(crate) struct Store {
    database: Arc<sqlite::Database>,
}

impl Store {
    /// Opens the store in `dir`, creating both on first use.
    pub(crate) fn open(dir: &Path) -> Result<Self> {
        let place = dir.join(sqlite::FILE_NAME).display().to_string();
        let failed = |error: StoreError| StoreError::Open { place, cause: error.to_string() };
        Ok(Self { database: Arc::new(sqlite::Database::open(dir).map_err(failed)?) })
    }

    /// Reads from async code, without holding up other tasks.
    pub(crate) async fn ask<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        query(self)
    }

    fn read<T>(&self, query: impl FnOnce(Sql) -> Result<T>) -> Result<T> {
        self.database.read(query)
    }

    /// Runs `change` as one transaction, which no other `write` interleaves with.
    fn write<T>(&self, survives: Survives, change: impl FnOnce(Sql) -> Result<T>) -> Result<T> {
        self.database.write(survives, change)
    }
}

/// Reads a column that holds one of an enum's names.
fn named<T: std::str::FromStr<Err = String>>(row: &Row, column: usize) -> Result<T> {
    row.get::<String>(column)?.parse().map_err(StoreError::Damaged)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::PermissionsExt;

    #[test]
    fn state_is_readable_by_its_owner_only() {
        let home = tempfile::tempdir().unwrap();
        let dir = home.path().join("state");
        let _store = Store::open(&dir).unwrap();
        let files = std::fs::read_dir(&dir).unwrap().map(|entry| entry.unwrap().path());
        for path in files.chain([dir.clone()]) {
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
        }
    }

    #[test]
    fn a_store_from_a_later_release_is_left_alone() {
        let home = tempfile::tempdir().unwrap();
        let store = Store::open(home.path()).unwrap();
        store.read(|sql| sql.execute("PRAGMA user_version = 99", &[])).unwrap();
        let error = Store::open(home.path()).err().unwrap().to_string();
        assert!(error.contains("store.sqlite") && error.contains("version is 99"), "{error}");
    }
}
