//! A registry behind a read-only PostgreSQL query.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::TryStreamExt;
use tokio_postgres::types::Type;

use super::error::ReadError;
use super::table::Table;
use super::{Bindings, MAX_ROWS, UNKNOWN_PARAMETER, parameters};
use crate::config::server::Template;
use crate::host;
use crate::store::StoreError;
use crate::store::postgres::{Address, Connection, Pool, describe};

/// The most connections to one database.
const CONNECTIONS: usize = 8;

/// The databases that sources have read, by URL.
#[derive(Default)]
pub(super) struct Databases(Mutex<HashMap<String, Arc<Database>>>);

type Database = (Address, Pool);

impl Databases {
    pub(super) async fn query(
        &self,
        url: &Template,
        sql: &str,
        bindings: &Bindings,
        timeout: Duration,
    ) -> Result<Table, ReadError> {
        let (address, pool) = &*self.database(url)?;
        let failed = |error| match error {
            StoreError::Postgres(error) => format!("{address}: {}", describe(&error)),
            other => format!("{address}: {other}"),
        };
        // The server is told the limit too, so that a query does not outlive the look-up that gave up on it.
        let begin = format!(
            "BEGIN READ ONLY; SET LOCAL statement_timeout = {}; SET LOCAL TimeZone = 'UTC';
             SET LOCAL DateStyle = 'ISO'; SET LOCAL extra_float_digits = 1",
            timeout.as_millis().clamp(1, i32::MAX as u128)
        );
        // Every idle connection may have died since it was used.
        let mut retries = CONNECTIONS;
        let connection = loop {
            let connection = pool.get().await.map_err(failed)?;
            match connection.client().map_err(failed)?.batch_execute(&begin).await {
                Ok(()) => break connection,
                Err(error) if retries == 0 => return Err(failed(error.into()).into()),
                Err(_) => retries -= 1,
            }
        };
        let client = connection.client().map_err(failed)?;
        let table = read(client, sql, bindings).await?;
        if client.batch_execute("ROLLBACK").await.is_ok() {
            connection.release();
        }
        Ok(table)
    }

    fn database(&self, url: &Template) -> Result<Arc<Database>, String> {
        let mut known = host::lock(&self.0);
        if let Some(database) = known.get(&url.0) {
            return Ok(Arc::clone(database));
        }
        let address = Address::parse(&url.expand().map_err(|unset| unset.to_string())?)?;
        let pool = Pool::new(&address, "", CONNECTIONS).map_err(|error| error.to_string())?;
        Ok(Arc::clone(known.entry(url.0.clone()).or_insert(Arc::new((address, pool)))))
    }
}

async fn read(connection: &Connection, sql: &str, bindings: &Bindings) -> Result<Table, ReadError> {
    let failed = |error| describe(&error);
    let (sql, names) = parameters::numbered(sql);
    let values: Option<Vec<_>> = names.iter().map(|name| bindings.get(name)).collect();
    let values = values.ok_or(UNKNOWN_PARAMETER)?;
    let statement = connection.prepare_typed(&sql, &vec![Type::TEXT; values.len()]).await.map_err(failed)?;
    if statement.columns().is_empty() {
        return Err("the query must only read".into());
    }
    let (mut table, columns) = Table::with_header(statement.columns().iter().map(|column| column.name()))?;
    // The server writes each value as text, so no number passes through a float.
    let as_text = statement.columns().iter().enumerate().map(|(at, column)| match *column.type_() {
        Type::MONEY => format!("c{at}::numeric::text"),
        Type::TIMESTAMP | Type::TIMESTAMPTZ => format!("to_json(c{at}) #>> '{{}}'"),
        _ => format!("c{at}::text"),
    });
    let as_text = as_text.collect::<Vec<_>>().join(", ");
    let aliases = (0..columns.len()).map(|at| format!("c{at}")).collect::<Vec<_>>().join(", ");
    let wrapped =
        format!("WITH intentplane_rows ({aliases}) AS ({sql}\n) SELECT {as_text} FROM intentplane_rows");
    let values = values.into_iter().map(|value| (value.to_owned(), Type::TEXT)).collect::<Vec<_>>();
    let mut rows = pin!(connection.query_typed_raw(&wrapped, values).await.map_err(failed)?);
    while let Some(row) = rows.try_next().await.map_err(failed)? {
        if table.len() == MAX_ROWS {
            return Err(format!("the query gives more than {MAX_ROWS} rows; narrow it with :key").into());
        }
        for (at, column) in columns.iter().enumerate() {
            table.push_cell(
                *column,
                row.try_get::<_, Option<&str>>(at).map_err(failed)?.unwrap_or_default(),
            )?;
        }
        table.end_row();
    }
    Ok(table)
}

#[cfg(test)]
mod tests;
