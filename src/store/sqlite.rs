//! The store as one SQLite file, which every process on a machine shares.

use std::borrow::Cow;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;
use rusqlite::types::ValueRef;
use rusqlite::{CachedStatement, Connection, TransactionBehavior};

use super::busy::{LockWaits, MAX_LOCK_WAIT};
use super::sql::{Row, Sql, Value};
use super::{Durability, MIGRATIONS, Result, SCHEMA_VERSION, StoreError, check_version};
use crate::host;

pub(super) const FILE_NAME: &str = "store.sqlite";

/// A process that finds the store locked by another tries again this often, however many of its writes are waiting.
const BUSY_PAUSE: Duration = Duration::from_micros(500);
const MAX_BUSY_PAUSE: Duration = Duration::from_millis(10);
/// While other processes keep committing, the store is busy and not stuck, so a write waits up to this many times as long.
const MAX_WAIT_ROUNDS: u32 = 10;
/// SQLite has one write lock.
const WRITE_LOCK: i64 = 0;

pub(super) struct Database {
    /// The state folder.
    pub(super) dir: PathBuf,
    pub(super) path: PathBuf,
    inode: u64,
    writer: Mutex<Writer>,
    lock_waits: LockWaits,
    /// How many writes are pausing before they try the lock again.
    pausing: AtomicU32,
    /// A connection of its own, so that a read never waits for a commit.
    reader: Mutex<Connection>,
    /// Another, so that a read never waits for a search. It is opened for the first.
    searcher: Mutex<Option<Connection>>,
}

struct Writer {
    connection: Connection,
    durability: Durability,
}

impl Writer {
    fn begin(&mut self, durability: Durability) -> Result<()> {
        if !self.connection.is_autocommit() {
            self.connection.execute_batch("ROLLBACK")?;
        }
        if self.durability != durability {
            self.connection.execute_batch(match durability {
                Durability::PowerLoss => "PRAGMA synchronous = FULL",
                Durability::Crash => "PRAGMA synchronous = NORMAL",
            })?;
            self.durability = durability;
        }
        execute(&self.connection, "BEGIN IMMEDIATE", &[]).map(drop)
    }
}

impl Database {
    pub(super) fn open(dir: &Path, may_create: bool) -> Result<Self> {
        let path = dir.join(FILE_NAME);
        if !path.try_exists()? {
            if !may_create {
                return Err(StoreError::Lost("it has been deleted".to_owned()));
            }
            host::create_private_dir(dir)?;
            // SQLite gives its journals the mode of the main file.
            host::private_file().append(true).create(true).open(&path)?;
        }
        // SQLite would delete the write-ahead log of an empty file, and with it the latest records.
        let metadata = path.metadata()?;
        if metadata.len() == 0 && !may_create {
            return Err(StoreError::Lost("it has been emptied".to_owned()));
        }
        let mut connection = connect_for_calls(&path)?;
        // macOS flushes the drive's cache only with `fullfsync`. Setting it later would void the prepared statements.
        connection
            .execute_batch("PRAGMA synchronous = NORMAL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON")?;
        let found = version(&connection)?;
        if found == 0 && !may_create {
            return Err(StoreError::Lost("it has been emptied".to_owned()));
        }
        // A store that was restored from a dump is not in WAL mode.
        let journal: String = connection.pragma_query_value(None, "journal_mode", |row| row.get(0))?;
        if found != SCHEMA_VERSION || journal != "wal" {
            // Switching a file to WAL ignores the busy timeout, so first starts go one at a time.
            let lock = host::private_file().append(true).create(true).open(dir.join("store.lock"))?;
            lock.lock()?;
            connection.execute_batch("PRAGMA journal_mode = WAL")?;
            migrate(&mut connection)?;
        }
        connection.busy_timeout(Duration::ZERO)?;
        Ok(Self {
            writer: Mutex::new(Writer { connection, durability: Durability::Crash }),
            lock_waits: LockWaits::default(),
            pausing: AtomicU32::new(0),
            reader: Mutex::new(connect_for_calls(&path)?),
            searcher: Mutex::default(),
            dir: dir.to_owned(),
            inode: metadata.ino(),
            path,
        })
    }

    /// An open connection would go on with a deleted file, where no revocation reaches it.
    fn check_in_place(&self) -> Result<()> {
        match self.path.metadata() {
            Ok(file) if file.ino() == self.inode && file.len() > 0 => Ok(()),
            _ => Err(StoreError::Replaced(self.path.display().to_string())),
        }
    }

    pub(super) fn has_idle_reader(&self) -> bool {
        self.reader.try_lock().is_ok()
    }

    pub(super) fn read<T>(&self, query: impl FnOnce(Sql) -> Result<T>) -> Result<T> {
        self.check_in_place()?;
        query(Sql::Sqlite(&host::lock(&self.reader)))
    }

    pub(super) fn search<T>(&self, query: impl FnOnce(Sql) -> Result<T>) -> Result<T> {
        self.check_in_place()?;
        let mut searcher = host::lock(&self.searcher);
        let connection = searcher.take().map_or_else(|| connect(&self.path), Ok)?;
        query(Sql::Sqlite(searcher.insert(connection)))
    }

    /// The transaction holds the file's one write lock from its start.
    pub(super) fn write<T>(
        &self,
        durability: Durability,
        max_wait: Duration,
        change: impl FnOnce(Sql) -> Result<T>,
    ) -> Result<T> {
        self.check_in_place()?;
        let writer = if max_wait.is_zero() {
            let mut writer = self.writer.try_lock().map_err(|_| StoreError::Busy)?;
            writer.begin(durability)?;
            writer
        } else {
            let writer = self.begin(durability, self.lock_waits.limit(WRITE_LOCK, max_wait));
            self.lock_waits.note(WRITE_LOCK, &writer);
            writer?
        };
        let connection = &writer.connection;
        let outcome =
            version(connection).and_then(check_version).and_then(|()| change(Sql::Sqlite(connection)));
        let outcome = outcome.and_then(|outcome| execute(connection, "COMMIT", &[]).map(|_| outcome));
        if !connection.is_autocommit() {
            connection.execute_batch("ROLLBACK")?;
        }
        outcome
    }

    /// The mutex is free during each pause, so that this process's writers wait side by side and not one after another.
    fn begin(&self, durability: Durability, max_wait: Duration) -> Result<MutexGuard<'_, Writer>> {
        let (mut round, mut rounds) = (None, 1);
        loop {
            let mut writer = host::lock(&self.writer);
            match writer.begin(durability) {
                Err(StoreError::Busy) => {
                    let commits = || {
                        writer
                            .connection
                            .pragma_query_value(None, "data_version", |row| row.get::<_, i64>(0))
                            .ok()
                    };
                    let (since, commits_then) = *round.get_or_insert_with(|| (Instant::now(), commits()));
                    if since.elapsed() >= max_wait {
                        if rounds == MAX_WAIT_ROUNDS || commits() == commits_then {
                            return Err(StoreError::Busy);
                        }
                        (round, rounds) = (None, rounds + 1);
                    }
                }
                begun => return begun.map(|()| writer),
            }
            drop(writer);
            let others = self.pausing.fetch_add(1, Ordering::Relaxed);
            std::thread::sleep(MAX_BUSY_PAUSE.min(BUSY_PAUSE * (others + 1)));
            self.pausing.fetch_sub(1, Ordering::Relaxed);
        }
    }

    /// Rewrites the file and empties its write-ahead log, so that deleted rows leave no bytes behind.
    pub(super) fn compact(&self) -> Result<()> {
        let connection = connect(&self.path)?;
        connection.busy_timeout(MAX_LOCK_WAIT * 5)?;
        connection.execute_batch("VACUUM")?;
        let was_blocked = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
        if was_blocked { Err(StoreError::Busy) } else { Ok(()) }
    }
}

fn connect(path: &Path) -> Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(MAX_LOCK_WAIT)?;
    connection.set_prepared_statement_cache_capacity(128);
    Ok(connection)
}

/// By default SQLite plans some statements anew for each set of values, which takes longer than running them.
fn connect_for_calls(path: &Path) -> Result<Connection> {
    let connection = connect(path)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    Ok(connection)
}

pub(super) fn version(connection: &Connection) -> Result<i64> {
    Ok(connection.prepare_cached("PRAGMA user_version")?.query_row([], |row| row.get(0))?)
}

fn migrate(connection: &mut Connection) -> Result<()> {
    let found = version(connection)?;
    if found == SCHEMA_VERSION {
        return Ok(());
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for step in MIGRATIONS.get(found as usize..).ok_or(StoreError::Newer(found))? {
        transaction.execute_batch(step.sqlite)?;
    }
    transaction.pragma_update(None, "user_version", SCHEMA_VERSION)?;
    Ok(transaction.commit()?)
}

fn bind<'a>(connection: &'a Connection, statement: &str, values: &[Value]) -> Result<CachedStatement<'a>> {
    let mut statement = Cow::Borrowed(statement);
    for (shared, own) in [("greatest(", "max("), ("least(", "min(")] {
        if statement.contains(shared) {
            statement = statement.replace(shared, own).into();
        }
    }
    let mut statement = connection.prepare_cached(&statement)?;
    if statement.parameter_count() != values.len() {
        return Err(rusqlite::Error::InvalidParameterCount(values.len(), statement.parameter_count()).into());
    }
    for (position, value) in (1_usize..).zip(values) {
        match value {
            Value::Integer(number) => statement.raw_bind_parameter(position, number)?,
            Value::Text(text) => statement.raw_bind_parameter(position, text)?,
        }
    }
    Ok(statement)
}

pub(super) fn execute(connection: &Connection, statement: &str, values: &[Value]) -> Result<usize> {
    Ok(bind(connection, statement, values)?.raw_execute()?)
}

pub(super) fn query<T>(
    connection: &Connection,
    query: &str,
    values: &[Value],
    mut read: impl FnMut(&Row) -> Result<T>,
) -> Result<Vec<T>> {
    bind(connection, query, values)?.raw_query().and_then(|row| read(&Row::Sqlite(row))).collect()
}

pub(super) fn column<'a>(row: &'a rusqlite::Row, column: usize) -> Result<Value<'a>> {
    let damaged = || StoreError::Damaged(format!("column {column} is neither an integer nor text"));
    match row.get_ref(column)? {
        ValueRef::Null => Ok(Value::Text(None)),
        ValueRef::Integer(number) => Ok(Value::Integer(Some(number))),
        ValueRef::Text(text) => Ok(Value::Text(Some(str::from_utf8(text).map_err(|_| damaged())?))),
        ValueRef::Real(_) | ValueRef::Blob(_) => Err(damaged()),
    }
}
