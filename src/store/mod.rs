//! The records that the gateway and the monitor share: a SQLite file, or PostgreSQL for a team.
//!
//! SQL stays inside this module; `interfaces.rs` lists its parts. Every method blocks, so async code calls
//! them through [`blocking`] or [`Store::look_up`].

mod announcements;
mod approvals;
mod busy;
mod callers;
mod controls;
mod deployments;
mod erasure;
mod events;
mod facts;
mod findings;
mod heads;
mod holds;
mod imports;
mod interfaces;
mod key_ids;
mod ledger;
mod linked_accounts;
mod locks;
mod mandates;
mod mentions;
mod open;
mod origins;
mod pins;
pub(crate) mod postgres;
mod receipts;
mod reports;
mod retention;
mod scores;
mod search;
mod session_state;
mod sessions;
mod signatures;
mod sql;
mod sqlite;
mod stops;
mod to_postgres;
mod totals;
mod watched_files;

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::time::Duration;

use interfaces::{
    ApprovalStore, DeploymentIndex, EventLog, LedgerStore, LinkedAccountStore, MonitorStore, PinStore,
    ReceiptLog, SessionStore,
};
use sha2::{Digest, Sha256};
use sql::{Row, Sql};

pub(crate) use announcements::AnnouncementRow;
pub(crate) use approvals::{RequestRow, RequestState};
pub(crate) use controls::{Control, ControlKind, Reach};
pub(crate) use erasure::{ErasableEvent, StoredText, mandate_hash};
pub(crate) use events::{MadeBy, ObservedEvent, Position, StoredEvent, scrub};
pub(crate) use findings::StoredFinding;
pub(crate) use heads::{HEADS_FOLDER, NotedHead};
pub(crate) use holds::StoredHold;
pub(crate) use ledger::{Account, CallRecord, CallState, Ledger};
pub(crate) use linked_accounts::{LinkedAccountKey, USE_PRECISION_MS};
pub(crate) use locks::{ProcessLocks, RecordLock};
pub(crate) use mandates::Issued;
pub(crate) use open::POINTER_FILE;
pub(crate) use origins::{OriginEntry, OriginRow, OriginSource};
pub(crate) use pins::{Pin, PinningMode};
pub(crate) use receipts::StoredReceipt;
pub(crate) use scores::Scored;
pub(crate) use search::EventRow;
pub(crate) use session_state::Sealed;
pub(crate) use sessions::{BlockState, Fidelity, SessionRecord, State};
pub(crate) use stops::{ALL_MANDATES, STOPS_FOLDER, principal_stop, stopped_principal, stops_of};
pub(crate) use totals::BudgetBucket;

/// The one way from async code into the store: runs `work` on a thread where it holds up no other task.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(std::io::Error::other)?
}

/// A store at version N has taken the first N steps, and takes the rest when it is opened.
const MIGRATIONS: &[Migration] = &[
    Migration {
        sqlite: include_str!("schema/1.sqlite.sql"),
        postgres: include_str!("schema/1.postgres.sql"),
    },
    Migration {
        sqlite: include_str!("schema/2.sqlite.sql"),
        postgres: include_str!("schema/2.postgres.sql"),
    },
];
const SCHEMA_VERSION: i64 = MIGRATIONS.len() as i64;

/// PostgreSQL indexes about 2,700 bytes of a row, and a key can hold two texts that others chose.
const MAX_KEY_BYTES: usize = 1024;

struct Migration {
    sqlite: &'static str,
    postgres: &'static str,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum StoreError {
    #[error("the store failed: {0}")]
    Sqlite(rusqlite::Error),
    #[error("the store failed: {}", postgres::describe(.0))]
    Postgres(tokio_postgres::Error),
    #[error("the store did not answer within {0:?}")]
    Timeout(Duration),
    #[error("another process holds the store's write lock")]
    Busy,
    #[error(
        "{0}. Going on would refill budgets and lift revocations. Restore the latest copy of the store, \
         or accept the loss with `intentplane store accept`"
    )]
    Lost(String),
    #[error("{0}")]
    OtherKeys(String),
    #[error("{0} was deleted or replaced while this program was running; restart it")]
    Replaced(String),
    #[error(
        "the URL leads to a connection pooler in transaction mode, which loses the locks that keep calls apart. \
         Use the database's direct address, or a pooler in session mode"
    )]
    TransactionPooler,
    #[error(
        "the table `{0}` is too large to rewrite while gateways run; run `VACUUM FULL {0}` when they are idle"
    )]
    TooLargeToCompact(String),
    #[error("{place}: {cause}")]
    Open { place: String, cause: String },
    #[error("the store's schema version is {0} and this program knows {SCHEMA_VERSION}; upgrade intentplane")]
    Newer(i64),
    #[error("the store holds a damaged record: {0}")]
    Damaged(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(rusqlite::ErrorCode::DatabaseBusy) => Self::Busy,
            _ => Self::Sqlite(error),
        }
    }
}

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        match error.code() {
            Some(&tokio_postgres::error::SqlState::LOCK_NOT_AVAILABLE) => Self::Busy,
            _ => Self::Postgres(error),
        }
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

pub(crate) type Result<T, E = StoreError> = std::result::Result<T, E>;

/// What a commit must survive, the least first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Durability {
    /// Handed to the operating system; the next flush carries it along.
    Crash,
    /// Flushed to the disk before the commit returns.
    PowerLoss,
}

/// The lock that a transaction holds on PostgreSQL. On SQLite all transactions take turns.
#[derive(Clone, Copy)]
enum Lock<'a> {
    Exclusive(&'a [&'a str]),
    Shared(&'a [&'a str]),
}

/// The lock of every write that has none of its own.
const GENERAL_LOCK: &[&str] = &["write"];

#[derive(Clone)]
pub(crate) struct Store {
    backend: Backend,
    /// `None` while a loss is being accepted, or before the store belongs to a state folder.
    heads: Option<heads::Heads>,
    max_lock_wait: Duration,
    signature_changes: Arc<AtomicI64>,
}

#[derive(Clone)]
enum Backend {
    Sqlite(Arc<sqlite::Database>),
    Postgres(Arc<postgres::Database>),
}

impl Store {
    fn new(backend: Backend) -> Self {
        Self { backend, heads: None, max_lock_wait: busy::MAX_LOCK_WAIT, signature_changes: Arc::default() }
    }

    /// For a write that is better lost than waited for. With no wait, SQLite is tried just once.
    pub(crate) fn with_lock_wait(self, max_lock_wait: Duration) -> Self {
        Self { max_lock_wait, ..self }
    }

    /// Whether other hosts may share it.
    pub(crate) fn is_remote(&self) -> bool {
        matches!(self.backend, Backend::Postgres(_))
    }

    /// For a few reads by key from async code. SQLite answers those in less time than another thread takes to wake.
    pub(crate) async fn look_up<T: Send + 'static>(
        &self,
        reads: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if matches!(&self.backend, Backend::Sqlite(database) if database.has_idle_reader()) {
            return reads(self);
        }
        let store = self.clone();
        blocking(move || reads(&store)).await
    }

    fn read<T>(&self, query: impl FnOnce(Sql) -> Result<T>) -> Result<T> {
        match &self.backend {
            Backend::Sqlite(database) => database.read(query),
            Backend::Postgres(database) => postgres::block_in_place(|| database.read(query)),
        }
    }

    /// A read that may take long, and so has a connection that no decision uses.
    fn read_slowly<T>(&self, query: impl FnOnce(Sql) -> Result<T>) -> Result<T> {
        match &self.backend {
            Backend::Sqlite(database) => database.search(query),
            Backend::Postgres(_) => self.read(query),
        }
    }

    /// Runs `change` as one transaction, which no other `write` interleaves with.
    fn write<T>(&self, durability: Durability, change: impl FnOnce(Sql) -> Result<T>) -> Result<T> {
        self.write_under(Lock::Exclusive(GENERAL_LOCK), durability, change)
    }

    /// The same, but on PostgreSQL transactions of different scopes run side by side.
    fn write_in<T>(
        &self,
        scope: &[&str],
        durability: Durability,
        change: impl FnOnce(Sql) -> Result<T>,
    ) -> Result<T> {
        self.write_under(Lock::Exclusive(scope), durability, change)
    }

    /// No `write` interleaves with it, but on PostgreSQL others like it do. It must take its rows in a fixed order.
    fn write_concurrently<T>(&self, change: impl FnOnce(Sql) -> Result<T>) -> Result<T> {
        self.write_under(Lock::Shared(GENERAL_LOCK), Durability::Crash, change)
    }

    fn write_under<T>(
        &self,
        lock: Lock,
        durability: Durability,
        change: impl FnOnce(Sql) -> Result<T>,
    ) -> Result<T> {
        match &self.backend {
            Backend::Sqlite(database) => database.write(durability, self.max_lock_wait, change),
            Backend::Postgres(database) => {
                postgres::block_in_place(|| database.write(lock, durability, self.max_lock_wait, change))
            }
        }
    }
}

/// A later release may have migrated the store while this process was running.
fn check_version(found: i64) -> Result<()> {
    match found.cmp(&SCHEMA_VERSION) {
        std::cmp::Ordering::Equal => Ok(()),
        std::cmp::Ordering::Greater => Err(StoreError::Newer(found)),
        std::cmp::Ordering::Less => Err(StoreError::Replaced("the store".to_owned())),
    }
}

/// A text that can be indexed: itself, or if it is too long, its start and its hash.
fn key(text: &str) -> Cow<'_, str> {
    match text.len() <= MAX_KEY_BYTES {
        true => text.into(),
        false => format!("{}…{}", crate::text::head(text, 200), hex::encode(Sha256::digest(text))).into(),
    }
}

/// Reads a column that holds one of an enum's names.
fn named<T: std::str::FromStr<Err = String>>(row: &Row, column: usize) -> Result<T> {
    row.get::<String>(column)?.parse().map_err(StoreError::Damaged)
}

#[cfg(test)]
mod lock_tests;
#[cfg(test)]
pub(crate) mod tests;
