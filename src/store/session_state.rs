//! The state of a session that the gateway reads when it decides a call.

use super::sql::params;
use super::{Durability, Result, SessionStore};
use crate::host;

/// An encrypted note. Of those under one subject, each has a name of its own.
#[derive(Clone, Debug)]
pub(crate) struct Sealed {
    pub(crate) name: String,
    pub(crate) body: String,
}

impl SessionStore<'_> {
    pub(crate) fn keep_sealed(&self, subject: &str, notes: &[Sealed], expires_ms: i64) -> Result<()> {
        self.store.write(Durability::Crash, |sql| {
            sql.execute("DELETE FROM sealed WHERE expires_ms < ?", params![host::now_ms()])?;
            notes.iter().try_for_each(|note| {
                let insert = "INSERT INTO sealed (subject, name, expires_ms, body) VALUES (?, ?, ?, ?)
                              ON CONFLICT (subject, name) DO UPDATE SET expires_ms = excluded.expires_ms, body = excluded.body";
                sql.execute(insert, params![subject, note.name, expires_ms, note.body]).map(drop)
            })
        })
    }

    /// Forgets the notes that expire first, until about `most` are left.
    pub(crate) fn trim_sealed(&self, subject: &str, most: u32) -> Result<()> {
        let delete = "DELETE FROM sealed WHERE subject = ? AND expires_ms <
                      (SELECT expires_ms FROM sealed WHERE subject = ? ORDER BY expires_ms DESC LIMIT 1 OFFSET ?)";
        self.store
            .write(Durability::Crash, |sql| sql.execute(delete, params![subject, subject, most]).map(drop))
    }

    /// Forgets what results have yielded and what was typed in conversations. That is encrypted, so it cannot be
    /// searched, and it can be listed or typed again.
    pub(crate) fn forget_seen(&self) -> Result<()> {
        let delete = "DELETE FROM sealed WHERE subject LIKE 'seen %' OR subject LIKE 'typed %'";
        self.store.write(Durability::PowerLoss, |sql| sql.execute(delete, &[]).map(drop))
    }

    pub(crate) fn sealed(&self, subject: &str) -> Result<Vec<Sealed>> {
        let query = "SELECT name, body FROM sealed WHERE subject = ? AND expires_ms >= ?";
        self.store.read(|sql| {
            sql.all(query, params![subject, host::now_ms()], |row| {
                Ok(Sealed { name: row.get(0)?, body: row.get(1)? })
            })
        })
    }

    pub(crate) fn mark_read_untrusted(&self, session_id: &str) -> Result<()> {
        let insert =
            "INSERT INTO sessions_that_read_untrusted (session_id) VALUES (?) ON CONFLICT DO NOTHING";
        self.store.write(Durability::Crash, |sql| sql.execute(insert, params![session_id]).map(drop))
    }

    pub(crate) fn has_read_untrusted(&self, session_id: &str) -> Result<bool> {
        self.store.read(|sql| {
            sql.exists("SELECT 1 FROM sessions_that_read_untrusted WHERE session_id = ?", params![session_id])
        })
    }
}
