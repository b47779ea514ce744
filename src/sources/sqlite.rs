//! A registry behind a read-only SQLite query.

use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};

use super::error::ReadError;
use super::table::Table;
use super::{Bindings, MAX_ROWS, UNKNOWN_PARAMETER};

/// How many of SQLite's instructions run between looks at the clock.
const STEPS_PER_CHECK: i32 = 10_000;

/// Opened for each look-up, so that a database that was replaced is never read stale.
pub(super) fn query(
    file: &Path,
    sql: &str,
    bindings: &Bindings,
    timeout: Duration,
) -> Result<Table, ReadError> {
    let mut connection = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    connection.busy_timeout(timeout.min(Duration::from_secs(60)))?;
    let started = Instant::now();
    connection.progress_handler(STEPS_PER_CHECK, Some(move || started.elapsed() > timeout))?;
    let mut statement = connection.prepare(sql)?;
    if !statement.readonly() || statement.column_count() == 0 {
        return Err("the query must only read".into());
    }
    let (mut table, columns) = Table::with_header(statement.column_names())?;
    for position in 1..=statement.parameter_count() {
        let value = statement.parameter_name(position).and_then(|name| bindings.get(name));
        statement.raw_bind_parameter(position, value.ok_or(UNKNOWN_PARAMETER)?)?;
    }
    let mut rows = statement.raw_query();
    while let Some(row) = rows.next()? {
        if table.len() == MAX_ROWS {
            return Err(format!("the query gives more than {MAX_ROWS} rows; narrow it with :key").into());
        }
        for (position, column) in columns.iter().enumerate() {
            match row.get_ref(position)? {
                ValueRef::Null | ValueRef::Blob(_) => {}
                ValueRef::Integer(number) => table.push_cell(*column, &number.to_string())?,
                ValueRef::Real(number) => table.push_cell(*column, &number.to_string())?,
                ValueRef::Text(text) => table.push_cell(*column, &String::from_utf8_lossy(text))?,
            }
        }
        table.end_row();
    }
    Ok(table)
}
