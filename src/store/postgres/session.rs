//! One connection, used from a thread that blocks.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::pin::pin;
use std::sync::OnceLock;
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::future::join_all;
use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};
use tokio_postgres::Statement;
use tokio_postgres::types::{ToSql, Type};

use super::address::KEEPALIVE_SECONDS;
use super::pool::PooledConnection;
use super::{Pool, dialect};
use crate::store::sql::{Column, Row, Value};
use crate::store::{Result, StoreError};

/// How long the server lets a statement run or wait for a lock, or a transaction stand idle.
const SERVER_LIMIT_SECONDS: u64 = 20;
/// How long any one step may take, should the server not answer at all.
pub(super) const MAX_WAIT: Duration = Duration::from_secs(30);
/// How many prepared statements a connection keeps, and how many it holds back before it sends them.
const MAX_STATEMENTS: usize = 256;

type BoundStatement = (Statement, Vec<Box<dyn ToSql + Send + Sync>>);
/// A statement's rows, and how many it changed.
type Answer = (Vec<tokio_postgres::Row>, usize);

pub(in crate::store) struct Session {
    /// `None` after a failure. Closing the connection also ends its transaction.
    connection: RefCell<Option<PooledConnection>>,
    /// Statements that are sent with the next one, to save their round trips.
    queued: RefCell<Vec<BoundStatement>>,
    gathering: RefCell<Gathering>,
}

/// The two passes of [`Session::gather`]. A query is known by its text and its values.
#[derive(Default)]
enum Gathering {
    #[default]
    Off,
    Noting(HashMap<String, BoundStatement>),
    Answering(HashMap<String, Vec<tokio_postgres::Row>>),
}

/// The thread that drives the store's sockets, so that nobody's own runtime has to.
pub(super) fn runtime() -> io::Result<&'static Handle> {
    static RUNTIME: OnceLock<io::Result<Runtime>> = OnceLock::new();
    let start = || Builder::new_multi_thread().worker_threads(1).thread_name("postgres").enable_all().build();
    RUNTIME
        .get_or_init(start)
        .as_ref()
        .map(Runtime::handle)
        .map_err(|error| io::Error::other(error.to_string()))
}

/// Blocks until `work` is done. Unlike tokio's `block_on`, this may be called inside a runtime.
pub(super) fn wait<T>(work: impl Future<Output = T>) -> Result<T> {
    let _entered = runtime()?.enter();
    futures_executor::block_on(tokio::task::unconstrained(tokio::time::timeout(MAX_WAIT, work)))
        .map_err(|_| StoreError::Timeout(MAX_WAIT))
}

/// Where `work` is about to block a worker of a runtime that has several, its other tasks move to another thread.
pub(in crate::store) fn block_in_place<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}

/// These have the server end a session whose host has vanished or stalled, which frees its locks.
pub(super) fn settings() -> String {
    // A plan is kept while its tables grow, so none may scan a table because it is still small. Ruling scans out
    // inflates the cost of those that remain, which would set off the compiler.
    format!(
        "SET statement_timeout = '{SERVER_LIMIT_SECONDS}s';
         SET idle_in_transaction_session_timeout = '{SERVER_LIMIT_SECONDS}s';
         SET tcp_keepalives_idle = {KEEPALIVE_SECONDS}; SET tcp_keepalives_count = {KEEPALIVE_SECONDS};
         SET tcp_keepalives_interval = 1; SET tcp_user_timeout = '{SERVER_LIMIT_SECONDS}s';
         SET enable_seqscan = off; SET jit = off;
         SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
    )
}

impl Session {
    pub(super) fn open(pool: &Pool) -> Result<Self> {
        let connection = RefCell::new(Some(wait(pool.get())??));
        Ok(Self { connection, queued: RefCell::default(), gathering: RefCell::default() })
    }

    /// Returns the connection to its pool, unless it has failed.
    pub(super) fn release(self) {
        if let Some(connection) = self.connection.into_inner() {
            connection.release();
        }
    }

    /// Runs statements as they are written. Queued statements are dropped.
    pub(super) fn batch(&self, statements: &str) -> Result<()> {
        self.queued.take();
        self.wait(async |client| client.batch_execute(statements).await)
    }

    pub(in crate::store) fn queue(&self, statement: &str, values: &[Value]) -> Result<()> {
        if self.queued.borrow().len() == MAX_STATEMENTS {
            return self.execute(statement, values).map(drop);
        }
        let bound = self.bind(statement, values)?;
        self.queued.borrow_mut().push(bound);
        Ok(())
    }

    pub(in crate::store) fn execute(&self, statement: &str, values: &[Value]) -> Result<usize> {
        Ok(self.run(statement, values)?.1)
    }

    pub(in crate::store) fn query<T>(
        &self,
        query: &str,
        values: &[Value],
        mut read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let name = || format!("{query}{values:?}");
        let mut read_all = |rows: &[tokio_postgres::Row]| {
            rows.iter().map(|row| read(&Row::Postgres(row))).collect::<Result<Vec<T>>>()
        };
        if let Gathering::Noting(noted) = &mut *self.gathering.borrow_mut() {
            noted.insert(name(), self.bind(query, values)?);
            return Ok(Vec::new());
        }
        if let Gathering::Answering(answers) = &*self.gathering.borrow()
            && let Some(rows) = answers.get(&name())
        {
            return read_all(rows);
        }
        read_all(&self.run(query, values)?.0)
    }

    pub(in crate::store) fn gather<T>(&self, reads: impl Fn() -> Result<T>) -> Result<T> {
        self.gathering.replace(Gathering::Noting(HashMap::new()));
        // A query that it fails to reach is sent by itself in the second pass.
        drop(reads());
        if let Gathering::Noting(noted) = self.gathering.take() {
            let (names, queries): (Vec<_>, _) = noted.into_iter().unzip();
            let answers = self.run_after_queued(queries)?.into_iter().map(|(rows, _)| rows);
            self.gathering.replace(Gathering::Answering(names.into_iter().zip(answers).collect()));
        }
        let outcome = reads();
        self.gathering.take();
        outcome
    }

    pub(in crate::store) fn is_noting_queries(&self) -> bool {
        matches!(*self.gathering.borrow(), Gathering::Noting(_))
    }

    pub(in crate::store) fn send_queued(&self) -> Result<()> {
        self.run_after_queued(Vec::new()).map(drop)
    }

    fn run(&self, statement: &str, values: &[Value]) -> Result<Answer> {
        Ok(self.run_after_queued(vec![self.bind(statement, values)?])?.pop().unwrap_or_default())
    }

    /// In one round trip.
    fn run_after_queued(&self, statements: Vec<BoundStatement>) -> Result<Vec<Answer>> {
        let queued = self.queued.take();
        let (skipped, statements) = (queued.len(), queued.into_iter().chain(statements));
        let mut answers = self.wait(async |client| {
            // Each is sent when it is first polled, which happens in order.
            let answers = statements.map(|(statement, values)| async move {
                let mut stream = pin!(client.query_raw(&statement, values).await?);
                let rows = stream.as_mut().try_collect().await?;
                Ok((rows, stream.rows_affected().unwrap_or_default() as usize))
            });
            // The first failure is the cause of those after it, whichever is noticed first.
            join_all(answers).await.into_iter().collect::<Result<Vec<Answer>, _>>()
        })?;
        Ok(answers.split_off(skipped))
    }

    fn bind(&self, text: &str, values: &[Value]) -> Result<BoundStatement> {
        let (types, values): (Vec<_>, _) = values.iter().map(typed).unzip();
        let statement = self.wait(async |client| {
            if client.statement_cache.size() > MAX_STATEMENTS {
                client.statement_cache.clear();
            }
            client.prepare_typed_cached(&dialect::statement(text), &types).await
        })?;
        Ok((statement, values))
    }

    fn wait<T>(
        &self,
        work: impl AsyncFnOnce(&super::Connection) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T> {
        let connection = self.connection.take().ok_or(io::Error::from(io::ErrorKind::NotConnected))?;
        let answer = wait(work(connection.client()?))??;
        self.connection.replace(Some(connection));
        Ok(answer)
    }
}

fn typed(value: &Value) -> (Type, Box<dyn ToSql + Send + Sync>) {
    match value {
        Value::Integer(number) => (Type::INT8, Box::new(*number)),
        Value::Text(text) => (Type::TEXT, Box::new(text.map(dialect::escape))),
    }
}

pub(in crate::store) fn column<T: Column>(row: &tokio_postgres::Row, at: usize) -> Result<Option<T>> {
    let number = match row.columns().get(at).map(tokio_postgres::Column::type_) {
        Some(&Type::INT8) => row.try_get(at)?,
        Some(&Type::INT4) => row.try_get::<_, Option<i32>>(at)?.map(i64::from),
        Some(&Type::BOOL) => row.try_get::<_, Option<bool>>(at)?.map(i64::from),
        _ => {
            let text = row.try_get::<_, Option<&str>>(at)?.map(dialect::unescape);
            return Ok(T::read(Value::Text(text.as_deref())));
        }
    };
    Ok(T::read(Value::Integer(number)))
}
