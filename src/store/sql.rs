//! One way to run SQL on either database.
//!
//! Statements are written once, in what SQLite and PostgreSQL share: `?` or `?1` for parameters,
//! `INTEGER` (also for truth values) and `TEXT` columns, `ON CONFLICT (columns)` and `RETURNING`.
//! `greatest(` and `least(` are renamed for SQLite.

use super::{Result, StoreError, postgres, sqlite};

/// How many rows one statement is given. The sizes are few, since each is a prepared statement of its own.
const GROUP_SIZES: [usize; 4] = [64, 16, 4, 1];

/// A parameter or a column. Even a null has a type, so that PostgreSQL need not guess it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Value<'a> {
    Integer(Option<i64>),
    Text(Option<&'a str>),
}

macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::store::sql::Param::value(&$value)),*] };
}
pub(super) use params;

/// A connection, in a transaction or not.
#[derive(Clone, Copy)]
pub(super) enum Sql<'a> {
    Sqlite(&'a rusqlite::Connection),
    Postgres(&'a postgres::Session),
}

pub(super) enum Row<'a> {
    Sqlite(&'a rusqlite::Row<'a>),
    Postgres(&'a tokio_postgres::Row),
}

impl Sql<'_> {
    /// An expression for a column from which [`Self::version`] reads the schema's version.
    pub(super) fn version_column(self) -> &'static str {
        match self {
            Self::Sqlite(_) => "NULL",
            Self::Postgres(_) => "(SELECT version FROM schema_version)",
        }
    }

    pub(super) fn version(self, row: &Row, column: usize) -> Result<i64> {
        match self {
            // Inside a query, SQLite would compile the pragma each time. While a row is open, it shares that one's lock.
            Self::Sqlite(connection) => sqlite::version(connection),
            Self::Postgres(_) => row.get(column),
        }
    }

    /// Runs `reads`, which must change nothing, in fewer round trips.
    ///
    /// On PostgreSQL it first runs as if the store were empty, and the queries that it then makes are sent together.
    pub(super) fn gather<T>(self, reads: impl Fn() -> Result<T>) -> Result<T> {
        match self {
            Self::Sqlite(_) => reads(),
            Self::Postgres(session) => session.gather(reads),
        }
    }

    /// Fails now if a queued statement does.
    pub(super) fn send_queued(self) -> Result<()> {
        match self {
            Self::Sqlite(_) => Ok(()),
            Self::Postgres(session) => session.send_queued(),
        }
    }

    /// Returns how many rows were changed.
    pub(super) fn execute(self, statement: &str, values: &[Value]) -> Result<usize> {
        match self {
            Self::Sqlite(connection) => sqlite::execute(connection, statement, values),
            Self::Postgres(session) => session.execute(statement, values),
        }
    }

    /// Like `execute`, inside a transaction. A failure may show only at a later statement or at the commit.
    pub(super) fn queue(self, statement: &str, values: &[Value]) -> Result<()> {
        match self {
            Self::Sqlite(connection) => sqlite::execute(connection, statement, values).map(drop),
            Self::Postgres(session) => session.queue(statement, values),
        }
    }

    pub(super) fn all<T>(
        self,
        query: &str,
        values: &[Value],
        read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        match self {
            Self::Sqlite(connection) => sqlite::query(connection, query, values, read),
            Self::Postgres(session) => session.query(query, values, read),
        }
    }

    /// Runs a statement that has `VALUES ...` until it has been given all of `rows`, in their order.
    pub(super) fn over<'v, T, const N: usize>(
        self,
        statement: &str,
        rows: impl Iterator<Item = [Value<'v>; N]>,
        mut read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut answers = Vec::new();
        in_groups(statement, rows, |statement, values| {
            answers.extend(self.all(statement, values, &mut read)?);
            Ok(())
        })?;
        Ok(answers)
    }

    /// Like `over`, for a statement that can be queued.
    pub(super) fn queue_over<'v, const N: usize>(
        self,
        statement: &str,
        rows: impl Iterator<Item = [Value<'v>; N]>,
    ) -> Result<()> {
        in_groups(statement, rows, |statement, values| self.queue(statement, values))
    }

    /// For a query that gives one row at most.
    pub(super) fn first<T>(
        self,
        query: &str,
        values: &[Value],
        read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(query, values, read)?.into_iter().next())
    }

    /// For a query that must give a row.
    pub(super) fn one<T>(
        self,
        query: &str,
        values: &[Value],
        read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<T> {
        self.first(query, values, read)?.ok_or_else(|| StoreError::Damaged("a row is missing".to_owned()))
    }

    /// Like `one`, for sums and counts, whose value in an empty store is their default.
    pub(super) fn aggregate<T: Default>(
        self,
        query: &str,
        values: &[Value],
        read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<T> {
        match self {
            Self::Postgres(session) if session.is_noting_queries() => {
                self.all(query, values, read).map(|_| T::default())
            }
            _ => self.one(query, values, read),
        }
    }

    pub(super) fn exists(self, query: &str, values: &[Value]) -> Result<bool> {
        Ok(self.first(query, values, |_| Ok(()))?.is_some())
    }
}

fn in_groups<'v, const N: usize>(
    statement: &str,
    rows: impl Iterator<Item = [Value<'v>; N]>,
    mut run: impl FnMut(&str, &[Value]) -> Result<()>,
) -> Result<()> {
    let (rows, row) = (Vec::from_iter(rows), format!("({})", ["?"; N].join(",")));
    let mut rest = rows.as_slice();
    while let Some((group, later)) = GROUP_SIZES.iter().find_map(|size| rest.split_at_checked(*size)) {
        run(&statement.replace("...", &vec![row.as_str(); group.len()].join(",")), group.as_flattened())?;
        rest = later;
    }
    Ok(())
}

impl Row<'_> {
    pub(super) fn get<T: Column>(&self, column: usize) -> Result<T> {
        let read = match self {
            Self::Sqlite(row) => T::read(sqlite::column(row, column)?),
            Self::Postgres(row) => postgres::column(row, column)?,
        };
        read.ok_or_else(|| StoreError::Damaged(format!("column {column} has the wrong type or range")))
    }
}

pub(super) trait Param {
    const NULL: Value<'static>;

    fn value(&self) -> Value<'_>;
}

pub(super) trait Column: Sized {
    fn read(value: Value) -> Option<Self>;
}

impl Param for str {
    const NULL: Value<'static> = Value::Text(None);

    fn value(&self) -> Value<'_> {
        Value::Text(Some(self))
    }
}

impl Param for String {
    const NULL: Value<'static> = Value::Text(None);

    fn value(&self) -> Value<'_> {
        Value::Text(Some(self))
    }
}

impl Param for std::borrow::Cow<'_, str> {
    const NULL: Value<'static> = Value::Text(None);

    fn value(&self) -> Value<'_> {
        Value::Text(Some(self))
    }
}

impl<T: Param + ?Sized> Param for &T {
    const NULL: Value<'static> = T::NULL;

    fn value(&self) -> Value<'_> {
        T::value(self)
    }
}

impl<T: Param> Param for Option<T> {
    const NULL: Value<'static> = T::NULL;

    fn value(&self) -> Value<'_> {
        self.as_ref().map_or(T::NULL, T::value)
    }
}

impl Column for String {
    fn read(value: Value) -> Option<Self> {
        match value {
            Value::Text(text) => text.map(str::to_owned),
            Value::Integer(_) => None,
        }
    }
}

impl<T: Column> Column for Option<T> {
    fn read(value: Value) -> Option<Self> {
        match value {
            Value::Integer(None) | Value::Text(None) => Some(None),
            _ => T::read(value).map(Some),
        }
    }
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl Param for $integer {
            const NULL: Value<'static> = Value::Integer(None);

            fn value(&self) -> Value<'_> {
                Value::Integer(Some((*self).into()))
            }
        }

        impl Column for $integer {
            fn read(value: Value) -> Option<Self> {
                match value {
                    Value::Integer(number) => number?.try_into().ok(),
                    Value::Text(_) => None,
                }
            }
        }
    )*};
}
integers!(i64, i32, u32, u8);

impl Param for bool {
    const NULL: Value<'static> = Value::Integer(None);

    fn value(&self) -> Value<'_> {
        Value::Integer(Some((*self).into()))
    }
}

impl Column for bool {
    fn read(value: Value) -> Option<Self> {
        i64::read(value).map(|number| number != 0)
    }
}
