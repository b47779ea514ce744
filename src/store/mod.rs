//! All that is durable, in one SQLite file that the gateway and the monitor share.
//!
//! SQL stays inside this module. Every method blocks.

mod books;
mod controls;
mod events;
mod findings;
mod mandates;
mod receipts;
mod sessions;
mod watching;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rusqlite::{Connection, Transaction, TransactionBehavior};

use crate::host;

pub(crate) use books::{Account, Books, CallRecord, CallState};
pub(crate) use controls::{Control, ControlKind, Reach};
pub(crate) use events::{Entry, Sighting, scrub};
pub(crate) use findings::StoredFinding;
pub(crate) use mandates::Issued;
pub(crate) use sessions::{Fidelity, SessionRecord, Standing, State};

const FILE_NAME: &str = "store.sqlite";
const SCHEMA_VERSION: i64 = 1;
const SCHEMA: &[&str] = &[
    include_str!("schema/events.sql"),
    include_str!("schema/monitor.sql"),
    include_str!("schema/books.sql"),
];

/// A write that finds the store locked by another process tries again this often, for about ten seconds.
const BUSY_PAUSE: Duration = Duration::from_micros(500);
const BUSY_TRIES: i32 = 20_000;

#[derive(Debug, thiserror::Error)]
pub(crate) enum StoreError {
    #[error("the store failed: {0}")]
    Sql(#[from] rusqlite::Error),
    #[error("{path}: {cause}")]
    Open { path: PathBuf, cause: String },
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

struct Database {
    connection: Connection,
    survives: Survives,
}

#[derive(Clone)]
pub(crate) struct Store {
    database: Arc<Mutex<Database>>,
    /// A connection of its own, so that a read never waits for a commit.
    reader: Arc<Mutex<Connection>>,
}

impl Store {
    /// Opens the store in `dir`, creating both on first use.
    pub(crate) fn open(dir: &Path) -> Result<Self> {
        let path = dir.join(FILE_NAME);
        Self::open_file(dir, &path).map_err(|error| match error {
            StoreError::Open { .. } => error,
            other => StoreError::Open { path, cause: other.to_string() },
        })
    }

    fn open_file(dir: &Path, path: &Path) -> Result<Self> {
        host::create_private_dir(dir)?;
        // Switching a new file to WAL ignores the busy handler, so first starts take turns.
        let turn = host::private_file().append(true).create(true).open(dir.join("store.lock"))?;
        turn.lock()?;
        if !path.exists() {
            // SQLite gives its journals the mode of the main file.
            host::private_file().append(true).create(true).open(path)?;
        }
        let mut connection = connect(path)?;
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON",
        )?;
        migrate(&mut connection, path)?;
        Ok(Self {
            database: Arc::new(Mutex::new(Database { connection, survives: Survives::Crash })),
            reader: Arc::new(Mutex::new(connect(path)?)),
        })
    }

    fn read<T>(&self, query: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        query(&host::lock(&self.reader))
    }

    /// Runs `change` as one transaction, which holds the write lock from its start.
    fn write<T>(&self, survives: Survives, change: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        let mut database = host::lock(&self.database);
        if database.survives != survives {
            database.connection.execute_batch(match survives {
                // macOS flushes the drive's cache only with `fullfsync`.
                Survives::PowerLoss => "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON",
                Survives::Crash => "PRAGMA synchronous = NORMAL",
            })?;
            database.survives = survives;
        }
        let transaction = database.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let outcome = change(&transaction)?;
        transaction.commit()?;
        Ok(outcome)
    }
}

fn connect(path: &Path) -> Result<Connection> {
    let mut connection = Connection::open(path)?;
    connection.busy_handler(Some(|tries| {
        std::thread::sleep(BUSY_PAUSE);
        tries < BUSY_TRIES
    }))?;
    connection.set_prepared_statement_cache_capacity(128);
    Ok(connection)
}

fn migrate(connection: &mut Connection, path: &Path) -> Result<()> {
    match connection.pragma_query_value(None, "user_version", |row| row.get::<_, i64>(0))? {
        SCHEMA_VERSION => Ok(()),
        0 => {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            SCHEMA.iter().try_for_each(|tables| transaction.execute_batch(tables))?;
            transaction.pragma_update(None, "user_version", SCHEMA_VERSION)?;
            Ok(transaction.commit()?)
        }
        newer => Err(StoreError::Open {
            path: path.to_owned(),
            cause: format!(
                "its schema version is {newer} and this program knows {SCHEMA_VERSION}; upgrade intentplane"
            ),
        }),
    }
}

/// Reads a column that holds one of an enum's names.
fn named<T: std::str::FromStr<Err = String>>(row: &rusqlite::Row, column: usize) -> Result<T> {
    row.get::<_, String>(column)?.parse().map_err(StoreError::Damaged)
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
        store.read(|connection| Ok(connection.pragma_update(None, "user_version", 99)?)).unwrap();
        let error = Store::open(home.path()).err().unwrap().to_string();
        assert!(error.contains("store.sqlite") && error.contains("version is 99"), "{error}");
    }
}
