//! The pinned definitions of tools.

use std::collections::HashMap;

use sha2::{Digest, Sha256};

use super::sql::params;
use super::{Durability, PinStore, Result, Sql};
use crate::json::Json;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Pin {
    pub(crate) tool: String,
    pub(crate) pinned: Option<String>,
    /// A different definition that waits to be accepted.
    pub(crate) offered: Option<String>,
    /// The person has read that very definition, and refused it.
    pub(crate) is_refused: bool,
}

impl Pin {
    /// Identifies the tool's newest definition, accepted or not.
    pub(crate) fn digest(&self) -> String {
        Self::digest_of_all(std::slice::from_ref(self))
    }

    /// The same for several tools, in 128 bits so that it fits in a command.
    pub(crate) fn digest_of_all(pins: &[Self]) -> String {
        let newest: Vec<_> =
            pins.iter().map(|pin| (&pin.tool, pin.offered.as_ref().or(pin.pinned.as_ref()))).collect();
        hex::encode(Sha256::digest(Json::of(&newest).to_string())).chars().take(32).collect()
    }
    /// What is offered against what is pinned, if the two differ.
    pub(crate) fn diff(&self) -> Option<String> {
        let (old, new) =
            (self.pinned.as_deref().map(indented).unwrap_or_default(), indented(self.offered.as_ref()?));
        Some(similar::TextDiff::from_lines(&old, &new).unified_diff().header("pinned", "offered").to_string())
    }
}

fn indented(definition: &str) -> String {
    let pretty = Json::parse(definition).ok().and_then(|json| serde_json::to_string_pretty(&json).ok());
    pretty.unwrap_or_else(|| definition.to_owned()) + "\n"
}

/// Who is looking at a server's tools.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PinningMode {
    /// A gateway. A change that the server has taken back is forgotten.
    Serving,
    /// A command, which starts a copy of its own and so cannot tell that a running one has changed.
    Survey,
}

impl PinStore<'_> {
    /// A server's pins, sorted by tool.
    pub(crate) fn of_server(&self, deployment: &str, server: &str) -> Result<Vec<Pin>> {
        self.store.read(|sql| select(sql, deployment, server))
    }

    /// Records `(tool, definition)` pairs. They are pinned if the server has no pins yet.
    pub(crate) fn record_offered(
        &self,
        deployment: &str,
        server: &str,
        offered: &[(String, String)],
        mode: PinningMode,
    ) -> Result<Vec<Pin>> {
        let known = self.of_server(deployment, server)?;
        if differences(&known, offered, mode).is_empty() {
            return Ok(known);
        }
        self.store.write(Durability::Crash, |sql| {
            for pin in differences(&select(sql, deployment, server)?, offered, mode) {
                // Of two first sights at one moment, the later finds a pin there and leaves it.
                sql.execute(
                    "INSERT INTO pins (deployment, server, tool, pinned, offered) VALUES (?1, ?2, ?3, ?4, ?5)
                     ON CONFLICT (deployment, server, tool) DO UPDATE SET offered = excluded.offered",
                    params![deployment, server, pin.tool, pin.pinned, pin.offered],
                )?;
            }
            sql.execute("DELETE FROM pins WHERE pinned IS NULL AND offered IS NULL", params![])?;
            select(sql, deployment, server)
        })
    }

    /// Records that the person has been shown the withheld definitions among `pins`.
    pub(crate) fn note_reviewed(&self, deployment: &str, server: &str, pins: &[Pin]) -> Result<()> {
        if pins.iter().all(|pin| pin.offered.is_none()) {
            return Ok(());
        }
        self.store.write(Durability::PowerLoss, |sql| {
            for pin in pins.iter().filter(|pin| pin.offered.is_some()) {
                sql.execute(
                    "INSERT INTO tool_reviews (deployment, server, tool, digest) VALUES (?1, ?2, ?3, ?4)
                     ON CONFLICT (deployment, server, tool) DO UPDATE SET digest = excluded.digest",
                    params![deployment, server, pin.tool, pin.digest()],
                )?;
            }
            Ok(())
        })
    }

    /// By tool, the digest of the definition that was last shown and has not been accepted.
    pub(crate) fn reviewed(&self, deployment: &str, server: &str) -> Result<HashMap<String, String>> {
        let query = "SELECT tool, digest FROM tool_reviews WHERE deployment = ? AND server = ?";
        let rows = self
            .store
            .read(|sql| sql.all(query, params![deployment, server], |row| Ok((row.get(0)?, row.get(1)?))))?;
        Ok(rows.into_iter().collect())
    }

    pub(crate) fn forget_reviews(&self, deployment: &str, server: &str) -> Result<()> {
        let statement = "DELETE FROM tool_reviews WHERE deployment = ? AND server = ?";
        self.store
            .write(Durability::Crash, |sql| sql.execute(statement, params![deployment, server]).map(drop))
    }

    /// Notes that the person refused these definitions. Any other that the server offers is put before them again.
    pub(crate) fn refuse(&self, deployment: &str, server: &str, reviewed: &[Pin]) -> Result<()> {
        let update = "UPDATE pins SET refused = ? WHERE deployment = ? AND server = ? AND tool = ?";
        self.store.write(Durability::PowerLoss, |sql| {
            reviewed
                .iter()
                .try_for_each(|pin| sql.queue(update, params![pin.offered, deployment, server, pin.tool]))
        })
    }

    /// Pins the definitions that the person was shown, whatever has been offered since.
    pub(crate) fn accept(&self, deployment: &str, server: &str, reviewed: &[Pin]) -> Result<()> {
        self.store.write(Durability::PowerLoss, |sql| {
            for pin in reviewed.iter().filter(|pin| pin.offered.is_some()) {
                sql.execute(
                    "INSERT INTO pins (deployment, server, tool, pinned) VALUES (?1, ?2, ?3, ?4)
                     ON CONFLICT (deployment, server, tool)
                     DO UPDATE SET pinned = excluded.pinned, refused = NULL, offered = nullif(pins.offered, excluded.pinned)",
                    params![deployment, server, pin.tool, pin.offered],
                )?;
                sql.execute(
                    "DELETE FROM tool_reviews WHERE deployment = ? AND server = ? AND tool = ?",
                    params![deployment, server, pin.tool],
                )?;
            }
            Ok(())
        })
    }
}

fn select(sql: Sql, deployment: &str, server: &str) -> Result<Vec<Pin>> {
    let mut pins = sql.all(
        "SELECT tool, pinned, offered, CASE WHEN offered = refused THEN 1 ELSE 0 END FROM pins
         WHERE deployment = ? AND server = ?",
        params![deployment, server],
        |row| {
            Ok(Pin { tool: row.get(0)?, pinned: row.get(1)?, offered: row.get(2)?, is_refused: row.get(3)? })
        },
    )?;
    // By bytes, whatever the database's collation.
    pins.sort_unstable_by(|a, b| a.tool.cmp(&b.tool));
    Ok(pins)
}

/// The rows that must change for the store to reflect what is offered.
fn differences(known: &[Pin], offered: &[(String, String)], mode: PinningMode) -> Vec<Pin> {
    let mut offered: HashMap<_, _> = offered.iter().map(|(tool, definition)| (tool, definition)).collect();
    let mut changed = Vec::new();
    for pin in known {
        let other = offered.remove(&pin.tool).filter(|definition| Some(*definition) != pin.pinned.as_ref());
        if other != pin.offered.as_ref() && (other.is_some() || mode == PinningMode::Serving) {
            changed.push(Pin { offered: other.cloned(), ..pin.clone() });
        }
    }
    changed.extend(offered.into_iter().map(|(tool, definition)| {
        let (tool, definition) = (tool.clone(), Some(definition.clone()));
        if known.is_empty() {
            Pin { tool, pinned: definition, offered: None, is_refused: false }
        } else {
            Pin { tool, pinned: None, offered: definition, is_refused: false }
        }
    }));
    changed
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Store;

    #[test]
    fn accepting_pins_what_was_reviewed_and_not_what_came_after() {
        let home = tempfile::tempdir().unwrap();
        let store = Store::open(home.path()).unwrap();
        let see = |definition: &str| {
            store
                .pins()
                .record_offered("d", "s", &[("t".into(), definition.into())], PinningMode::Serving)
                .unwrap()
        };
        see("first");
        let reviewed = see("second");
        see("third");
        store.pins().accept("d", "s", &reviewed).unwrap();
        let expected = Pin {
            tool: "t".into(),
            pinned: Some("second".into()),
            offered: Some("third".into()),
            is_refused: false,
        };
        assert_eq!(store.pins().of_server("d", "s").unwrap(), [expected]);
        assert_eq!(store.pins().of_server("other", "s").unwrap(), []);
    }
}
