//! Locks that a process holds across hosts. They belong to one connection, so its death frees them.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use super::session::{MAX_WAIT, connect, runtime, wait};
use super::{Connection, Database};
use crate::host;
use crate::store::sql::params;
use crate::store::{Backend, Result, Store, StoreError};

/// How often a process sees whether it has to announce itself again.
const PRESENCE_CHECK: Duration = Duration::from_millis(100);

pub(crate) struct Locks {
    database: Arc<Database>,
    process: String,
    connection: tokio::sync::Mutex<Arc<Connection>>,
    /// A session gets a lock that it already holds, so this process's own calls are kept apart here.
    held: Mutex<HashSet<i64>>,
}

/// Held until it is dropped, or the connection is lost.
pub(crate) struct Lock {
    locks: Arc<Locks>,
    connection: Arc<Connection>,
    key: i64,
    /// A request that is abandoned half-way may still have been granted.
    perhaps_granted: bool,
}

impl Store {
    /// Announces a process for as long as the result lives. `None` where file locks do that.
    pub(crate) fn announce(&self, process: &str) -> Result<Option<Arc<Locks>>> {
        let Backend::Postgres(database) = &self.backend else { return Ok(None) };
        let connection = wait(present(database, process))??.into();
        let (database, process) = (Arc::clone(database), process.to_owned());
        let locks = Arc::new(Locks { database, process, connection, held: Mutex::default() });
        runtime()?.spawn(stay_present(Arc::downgrade(&locks)));
        Ok(Some(locks))
    }

    /// Whether a process is announced just now. `None` where file locks tell.
    pub(crate) fn is_announced(&self, process: &str) -> Option<Result<bool>> {
        let Backend::Postgres(database) = &self.backend else { return None };
        let (probe, key) =
            ("SELECT NOT pg_try_advisory_xact_lock_shared(?)", database.key(&["process", process]));
        Some(database.read(|sql| sql.one(probe, params![key], |row| row.get(0))))
    }
}

async fn present(database: &Database, process: &str) -> Result<Arc<Connection>> {
    let connection = connect(&database.address).await?;
    let announce = format!(
        "SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'idle_session_timeout';
         SELECT pg_advisory_lock({})",
        database.key(&["process", process])
    );
    connection.batch_execute(&announce).await?;
    Ok(Arc::new(connection))
}

async fn stay_present(locks: Weak<Locks>) {
    loop {
        tokio::time::sleep(PRESENCE_CHECK).await;
        let Some(locks) = locks.upgrade() else { return };
        let _ = locks.connection().await;
    }
}

impl Locks {
    async fn connection(self: &Arc<Self>) -> Result<Arc<Connection>> {
        let current = Arc::clone(&*self.connection.lock().await);
        if !current.is_closed() {
            return Ok(current);
        }
        let locks = Arc::clone(self);
        // On the store's own thread, since a connection ends with the runtime that made it.
        let renewed = runtime()?.spawn(async move {
            let mut connection = locks.connection.lock().await;
            if connection.is_closed() {
                *connection = limited(present(&locks.database, &locks.process)).await??;
            }
            Ok(Arc::clone(&connection))
        });
        renewed.await.map_err(std::io::Error::other)?
    }

    pub(crate) async fn try_lock(self: &Arc<Self>, name: &str) -> Result<Option<Lock>> {
        let (key, connection) = (self.database.key(&["turn", name]), limited(self.connection()).await??);
        if !host::lock(&self.held).insert(key) {
            return Ok(None);
        }
        let mut lock = Lock { locks: Arc::clone(self), connection, key, perhaps_granted: true };
        let request = format!("SELECT 1 WHERE pg_try_advisory_lock({key})");
        lock.perhaps_granted = limited(lock.connection.execute_typed(&request, &[])).await?? == 1;
        Ok(lock.perhaps_granted.then_some(lock))
    }
}

async fn limited<T>(work: impl Future<Output = T>) -> Result<T> {
    tokio::time::timeout(MAX_WAIT, work).await.map_err(|_| StoreError::Silent(MAX_WAIT))
}

impl Lock {
    pub(crate) fn is_held(&self) -> bool {
        !self.connection.is_closed()
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let (locks, connection, key) = (Arc::clone(&self.locks), Arc::clone(&self.connection), self.key);
        let Some(runtime) = runtime().ok().filter(|_| self.perhaps_granted) else {
            host::lock(&locks.held).remove(&key);
            return;
        };
        runtime.spawn(async move {
            let release = format!("SELECT pg_advisory_unlock({key})");
            if !matches!(limited(connection.batch_execute(&release)).await, Ok(Ok(()))) {
                connection.close();
            }
            host::lock(&locks.held).remove(&key);
        });
    }
}
