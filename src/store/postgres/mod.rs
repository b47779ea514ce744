//! The store in a PostgreSQL database, which gateways on many hosts share.

mod address;
mod dialect;
mod locks;
mod pool;
mod session;
mod tls;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

pub(super) use address::identifier;
pub(crate) use address::{Address, describe};
pub(crate) use deadpool_postgres::ClientWrapper as Connection;
pub(super) use locks::{AdvisoryLock, AdvisoryLocks};
pub(crate) use pool::Pool;
pub(super) use session::{Session, block_in_place, column};

use super::busy::{LockWaits, MAX_LOCK_WAIT};
use super::sql::{Sql, params};
use super::{Durability, Lock, MIGRATIONS, Result, SCHEMA_VERSION, StoreError, check_version};
use crate::host;
use session::wait;

/// The most connections of one process. Reads have their own, so that they never wait behind writes.
const READERS: usize = 4;
const WRITERS: usize = 8;
/// How long a database that has gone away is waited for, which bridges a restart. Later calls try just once.
const RECONNECT_FOR: Duration = Duration::from_secs(5);
const RECONNECT_PAUSE: Duration = Duration::from_millis(50);
/// Rewriting a table locks it, so a larger one is left for the operator to choose a time.
const MAX_COMPACTED_BYTES: i64 = 256 * 1024 * 1024;

pub(super) struct Database {
    pub(super) address: Address,
    /// Tells this store's advisory locks from those of another in the same database.
    schema: String,
    readers: Pool,
    writers: Pool,
    /// Writers of one scope wait here, so that a busy tenant takes one connection and not all.
    queues: Mutex<HashMap<i64, Weak<tokio::sync::Mutex<()>>>>,
    lock_waits: LockWaits,
    down_since: Mutex<Option<Instant>>,
}

impl Database {
    pub(super) fn open(address: Address) -> Result<Self> {
        let readers = Pool::new(&address, &session::settings(), READERS)?;
        let for_writers =
            format!("SET lock_timeout = {}; {}", MAX_LOCK_WAIT.as_millis(), session::settings());
        let writers = Pool::new(&address, &for_writers, WRITERS)?;
        let session = Session::open(&readers)?;
        let current = session.query("SELECT current_schema()", &[], |row| row.get(0))?.pop().flatten();
        let schema =
            current.clone().or_else(|| address.schema.clone()).unwrap_or_else(|| "public".to_owned());
        let database = Self {
            address,
            schema,
            readers,
            writers,
            queues: Mutex::default(),
            lock_waits: LockWaits::default(),
            down_since: Mutex::default(),
        };
        if version(Sql::Postgres(&session))? != SCHEMA_VERSION {
            database.migrate(&session, current.is_none())?;
        }
        session.release();
        Ok(database)
    }

    fn migrate(&self, session: &Session, create_schema: bool) -> Result<()> {
        // A lock of the session: the transaction begins after it, and so sees what the last holder made.
        let key = self.key(&["schema"]);
        session.batch(&format!("SELECT pg_advisory_lock({key})"))?;
        session.batch("BEGIN")?;
        if create_schema {
            session.batch(&format!("CREATE SCHEMA IF NOT EXISTS {}", address::identifier(&self.schema)))?;
        }
        let sql = Sql::Postgres(session);
        let found = version(sql)?;
        for step in MIGRATIONS.get(found as usize..).ok_or(StoreError::Newer(found))? {
            session.batch(step.postgres)?;
        }
        sql.execute("UPDATE schema_version SET version = ?", params![SCHEMA_VERSION])?;
        session.batch(&format!("COMMIT; SELECT pg_advisory_unlock({key})"))
    }

    /// The number of the advisory lock with this name.
    fn key(&self, name: &[&str]) -> i64 {
        let parts = ["intentplane", &self.schema].into_iter().chain(name.iter().copied());
        let hash = parts.fold(Sha256::new(), |hash, part| hash.chain_update(part).chain_update([0xff]));
        // Positive, since the most negative number cannot be written as a literal.
        hash.finalize().iter().take(8).fold(0, |key, byte| key << 8 | i64::from(*byte)) & i64::MAX
    }

    pub(super) fn read<T>(&self, query: impl FnOnce(Sql) -> Result<T>) -> Result<T> {
        let session = self.session(&self.readers, |_| Ok(()))?;
        let outcome = query(Sql::Postgres(&session));
        session.release();
        outcome
    }

    /// The transaction holds `lock` from its start.
    pub(super) fn write<T>(
        &self,
        lock: Lock,
        durability: Durability,
        max_wait: Duration,
        change: impl FnOnce(Sql) -> Result<T>,
    ) -> Result<T> {
        let (key, mode) = match lock {
            Lock::Exclusive(scope) => (self.key(scope), ""),
            Lock::Shared(scope) => (self.key(scope), "_shared"),
        };
        let queue = matches!(lock, Lock::Exclusive(_)).then(|| self.queue(key));
        let _first_in_queue = queue.as_ref().map(|queue| wait(queue.lock())).transpose()?;
        let limit = self.lock_waits.limit(key, max_wait);
        let session = self.session(&self.writers, |session| {
            let sql = Sql::Postgres(session);
            let wait_at_most = |limit: Duration| {
                sql.queue(
                    "SELECT set_config('lock_timeout', ?, true)",
                    params![limit.as_millis().to_string()],
                )
            };
            // Each statement must see what was committed while the lock was awaited, whatever the server's default.
            sql.queue("BEGIN ISOLATION LEVEL READ COMMITTED", &[])?;
            if limit != MAX_LOCK_WAIT {
                wait_at_most(limit)?;
            }
            // The first lock keeps a migration from starting before this transaction ends.
            let locks = format!("SELECT pg_advisory_xact_lock_shared(?), pg_advisory_xact_lock{mode}(?)");
            sql.queue(&locks, params![self.key(&["schema"]), key])?;
            if limit != MAX_LOCK_WAIT {
                wait_at_most(MAX_LOCK_WAIT)?;
            }
            if durability == Durability::Crash {
                sql.queue("SET LOCAL synchronous_commit = off", &[])?;
            }
            check_version(sql.one("SELECT version FROM schema_version", &[], |row| row.get(0))?)
        });
        self.lock_waits.note(key, &session);
        let session = session?;
        let outcome = change(Sql::Postgres(&session));
        let outcome = outcome.and_then(|outcome| session.execute("COMMIT", &[]).map(|_| outcome));
        if outcome.is_ok() || session.batch("ROLLBACK").is_ok() {
            session.release();
        }
        outcome
    }

    fn queue(&self, key: i64) -> Arc<tokio::sync::Mutex<()>> {
        let mut queues = host::lock(&self.queues);
        queues.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let queue = Arc::default();
            queues.retain(|_, queue| queue.strong_count() > 0);
            queues.insert(key, Arc::downgrade(&queue));
            queue
        })
    }

    /// A connection on which `begin` has succeeded.
    fn session(&self, pool: &Pool, begin: impl Fn(&Session) -> Result<()>) -> Result<Session> {
        loop {
            let session = Session::open(pool).and_then(|session| begin(&session).map(|()| session));
            let is_down = !matches!(session, Ok(_) | Err(StoreError::Busy | StoreError::Newer(_)));
            let mut down_since = host::lock(&self.down_since);
            *down_since = is_down.then(|| down_since.unwrap_or_else(Instant::now));
            if down_since.is_none_or(|since| since.elapsed() > RECONNECT_FOR) {
                return session;
            }
            drop(down_since);
            std::thread::sleep(RECONNECT_PAUSE);
        }
    }

    /// Rewrites tables, so that deleted rows leave no bytes in their files.
    pub(super) fn compact(&self, tables: &[&str]) -> Result<()> {
        let (session, mut outcome) = (Session::open(&self.writers)?, Ok(()));
        for table in tables {
            let size = "SELECT pg_total_relation_size(?::regclass)";
            if Sql::Postgres(&session).one(size, params![table], |row| row.get::<i64>(0))?
                > MAX_COMPACTED_BYTES
            {
                outcome = Err(StoreError::TooLargeToCompact((*table).to_owned()));
            } else {
                session.batch(&format!("VACUUM FULL {table}"))?;
            }
        }
        outcome
    }

    /// Makes numbered columns go on after the rows that were copied into them.
    pub(super) fn continue_numbering(sql: Sql) -> Result<()> {
        let numbered: Vec<(String, String)> = sql.all(
            "SELECT table_name::text, column_name::text FROM information_schema.columns
             WHERE table_schema = current_schema() AND is_identity = 'YES'",
            &[],
            |row| Ok((row.get(0)?, row.get(1)?)),
        )?;
        numbered.iter().try_for_each(|(table, column)| {
            let (from, highest) = (address::identifier(table), address::identifier(column));
            let restart = format!("SELECT setval(pg_get_serial_sequence(?, ?), max({highest})) FROM {from}");
            sql.execute(&restart, params![from, column]).map(drop)
        })
    }
}

fn version(sql: Sql) -> Result<i64> {
    let table =
        "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'schema_version'";
    match sql.exists(table, &[])? {
        true => sql.one("SELECT version FROM schema_version", &[], |row| row.get(0)),
        false => Ok(0),
    }
}
