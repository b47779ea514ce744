//! The state of a session that the gateway reads when it decides a call.

use super::events::SESSION_BY_TIME;
use super::sql::params;
use super::{Durability, Result, SessionStore};
use crate::decide::{MIN_SECRET_LENGTH, squashed};
use crate::host;

/// Among how many of a session's latest events the results are searched for a refused value.
const MAX_SEARCHED_EVENTS: u32 = 600;
const EXCERPT_BYTES: usize = 600;

/// An encrypted note. Of those under one subject, each has a name of its own.
#[derive(Clone, Debug)]
pub(crate) struct Sealed {
    pub(crate) name: String,
    pub(crate) body: String,
}

/// The result in which a value first reached the agent.
#[derive(Clone, Debug, serde::Serialize)]
pub(crate) struct FirstSighting {
    pub(crate) session_id: String,
    pub(crate) event_id: String,
    pub(crate) time_ms: i64,
    pub(crate) tool_name: String,
    /// The line that holds the value, with its neighbours.
    pub(crate) excerpt: String,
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

    /// Forgets what results have yielded. It is encrypted, so it cannot be searched, and the agent can list it again.
    pub(crate) fn forget_seen(&self) -> Result<()> {
        let delete = "DELETE FROM sealed WHERE subject LIKE 'seen %'";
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

    /// The earliest of a session's recent results that holds `value`, however it is spaced. Our own refusals don't count.
    pub(crate) fn first_sighting(&self, session_id: &str, value: &str) -> Result<Option<FirstSighting>> {
        // A short value is in every text by chance.
        let Some(needle) = Some(squashed(value)).filter(|needle| needle.len() >= MIN_SECRET_LENGTH) else {
            return Ok(None);
        };
        let holds = |content: &String| {
            !content.starts_with("Blocked by intentplane") && squashed(content).contains(&needle)
        };
        let holders = self.store.read_slowly(|sql| {
            sql.all(
                &format!(
                    "SELECT seq, (SELECT content FROM result_bodies WHERE result_bodies.seq = events.seq) FROM events
                     WHERE {SESSION_BY_TIME} ORDER BY time_ms DESC LIMIT ?"
                ),
                params![session_id, MAX_SEARCHED_EVENTS],
                |row| Ok(Some(row.get::<i64>(0)?).zip(row.get::<Option<String>>(1)?.filter(holds))),
            )
        })?;
        let Some((seq, content)) = holders.into_iter().flatten().next_back() else { return Ok(None) };
        let (event_id, time_ms, call_id): (_, _, Option<String>) = self.store.read(|sql| {
            sql.one("SELECT event_id, time_ms, call_id FROM events WHERE seq = ?", params![seq], |row| {
                Ok((row.get(0)?, row.get(1)?, row.get(2)?))
            })
        })?;
        // The `|| ''` keeps the planner off the session's index, which may span the whole log.
        let query =
            "SELECT body FROM events WHERE call_id = ? AND session_id || '' = ? AND kind = 'tool_call'";
        let call = self
            .store
            .read(|sql| sql.first(query, params![call_id, session_id], |row| row.get::<String>(0)))?;
        let call: serde_json::Value = serde_json::from_str(call.as_deref().unwrap_or("null"))?;
        let tool_name = call.get("tool_name").and_then(|name| name.as_str()).unwrap_or("a tool").to_owned();
        Ok(Some(FirstSighting {
            session_id: session_id.to_owned(),
            event_id,
            time_ms,
            tool_name,
            excerpt: around(&content, value),
        }))
    }
}

fn around(content: &str, value: &str) -> String {
    let pieces: Vec<_> = content.split_inclusive('\n').flat_map(|line| line.split_inclusive("\\n")).collect();
    let at = pieces.iter().position(|piece| squashed(piece).contains(&squashed(value))).unwrap_or_default();
    let near: String = pieces.iter().skip(at.saturating_sub(2)).take(5).copied().collect();
    let start =
        near.find(value).map_or(0, |at| near.floor_char_boundary(at.saturating_sub(EXCERPT_BYTES / 2)));
    crate::text::head(near.get(start..).unwrap_or_default(), EXCERPT_BYTES).to_owned()
}
