//! What the watcher needs after a restart: its place in each file, and what was registered before.

use std::collections::HashMap;

use rusqlite::{OptionalExtension, params};

use super::{Result, Store, Survives};

impl Store {
    /// Each followed file's path, with the state that was saved for it.
    pub(crate) fn cursors(&self) -> Result<HashMap<String, String>> {
        self.read(|connection| {
            let mut query = connection.prepare("SELECT path, state FROM cursors")?;
            query.query_and_then([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
        })
    }

    /// Saves each file's state, and forgets a file that has none.
    pub(crate) fn save_cursors(&self, cursors: &[(String, Option<String>)]) -> Result<()> {
        self.write(Survives::Crash, |transaction| {
            for (path, state) in cursors {
                match state {
                    Some(state) => transaction
                        .prepare_cached("INSERT OR REPLACE INTO cursors (path, state) VALUES (?, ?)")?
                        .execute([path, state])?,
                    None => transaction.execute("DELETE FROM cursors WHERE path = ?", [path])?,
                };
            }
            Ok(())
        })
    }

    pub(crate) fn registration(&self, project: &str, name: &str) -> Result<Option<String>> {
        self.read(|connection| {
            let mut query =
                connection.prepare_cached("SELECT hash FROM registrations WHERE project = ? AND name = ?")?;
            Ok(query.query_row([project, name], |row| row.get(0)).optional()?)
        })
    }

    /// Saves each `(name, hash)`.
    pub(crate) fn save_registrations(&self, project: &str, hashes: &[(String, String)]) -> Result<()> {
        self.write(Survives::Crash, |transaction| {
            let mut insert = transaction.prepare_cached(
                "INSERT OR REPLACE INTO registrations (project, name, hash) VALUES (?, ?, ?)",
            )?;
            for (name, hash) in hashes {
                insert.execute(params![project, name, hash])?;
            }
            Ok(())
        })
    }
}
