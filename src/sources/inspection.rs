//! Reading a source as a look-up would, for `check` and `doctor`.

use super::cell::{self, Unusable};
use super::error::ReadError;
use super::table::{Notes, Severity, Table};
use super::{Bindings, SourceError, Sources, deny_list, place, takes};
use crate::config::{Location, Registry};
use crate::decide::{Column, SourceRef};
use crate::text::excerpt;

/// What is known of a source that can be read.
#[derive(Debug, Default)]
pub(crate) struct Inspection {
    /// Unknown for a source that answers one key at a time.
    pub(crate) records: Option<usize>,
    /// Rows that were not understood, and so are not trusted. The others still serve.
    pub(crate) errors: Vec<String>,
    pub(crate) warnings: Vec<String>,
}

impl Sources {
    pub(crate) async fn inspect(&self, name: &str) -> Result<Inspection, SourceError> {
        let (registry, mandate) = (self.registry(name)?, &self.config.mandate);
        let read = async {
            match &registry.location {
                Location::Tool { .. } => return Ok((None, Notes::default())),
                Location::Patterns(patterns) => {
                    return self
                        .matcher(name, patterns, registry)?
                        .check()
                        .map(|()| (None, Notes::default()));
                }
                _ => {}
            }
            let (tenant, principal) = (mandate.tenant.clone(), mandate.principal.clone());
            let arguments = (!self.holds_trusted_values(name)).then(|| "{}".into());
            let bindings = Bindings { tenant, principal, arguments, ..Bindings::default() };
            let table = self.table(name, registry, bindings).await?;
            let records = is_read_whole(registry).then(|| table.len());
            let mut notes = table.notes.clone();
            if registry.is_deny_list() {
                note_on_deny_list(&table, records, registry, &mut notes);
            } else if self.holds_trusted_values(name) {
                note_unusable_values(&table, registry, &mut notes)?;
            }
            Ok((records, notes))
        };
        let (records, notes) = self.in_time(name, registry, read).await?;
        let placed = |notes: Vec<String>| {
            notes.iter().map(|note| format!("{}: {note}", place(name, registry))).collect()
        };
        Ok(Inspection { records, errors: placed(notes.errors), warnings: placed(notes.warnings) })
    }

    fn holds_trusted_values(&self, name: &str) -> bool {
        let mut sources = self.config.contracts().flat_map(|contract| contract.sources());
        sources.any(|source| matches!(source, SourceRef::Registry { name: used, .. } if used == name))
    }
}

fn is_read_whole(registry: &Registry) -> bool {
    match &registry.location {
        _ if takes(registry, ":arguments") => false,
        Location::Sqlite { query, .. } | Location::Postgres { query, .. } if registry.is_deny_list() => {
            !takes(registry, ":key")
                || deny_list::whole_query(query, registry.deny_keys()).is_ok_and(|run| run != *query)
        }
        _ => !takes(registry, ":key"),
    }
}

fn note_on_deny_list(table: &Table, records: Option<usize>, registry: &Registry, notes: &mut Notes) {
    if records == Some(0) {
        notes.add(Severity::Warning, "this deny list is empty, so it denies nothing".to_owned());
    }
    for (owner, column) in [("tenant", &registry.tenant), ("principal", &registry.principal)] {
        if table.position(column).is_some() && !registry.needs.contains(column) {
            let note = format!(
                "every entry applies to everyone, whatever its `{column}`; if that column says whom an entry is \
                 for, write `columns.{owner} = \"{column}\"`"
            );
            notes.add(Severity::Warning, note);
        }
    }
}

fn note_unusable_values(table: &Table, registry: &Registry, notes: &mut Notes) -> Result<(), ReadError> {
    let Some(column) = table.locate(&Column::Value, registry)? else { return Ok(()) };
    let id_column = table.locate(&Column::Id, registry).unwrap_or_else(|error| {
        notes.add(Severity::Warning, format!("no `ref` can be looked up, since it {error}"));
        None
    });
    for row in table.rows() {
        let mut note = |severity, text: &str, cause: Unusable| {
            notes
                .add(severity, format!("{} has `{}`, which {cause}", table.row_name(row), excerpt(text, 60)));
        };
        if let Some(id) =
            id_column.and_then(|column| table.cell(row, column)).filter(|id| cell::is_garbled(id))
        {
            note(Severity::Warning, id, Unusable::NotUtf8);
        }
        let Some(text) = table.cell(row, column) else { continue };
        match cell::trusted_value(text, registry.compared_as) {
            Ok(_) => {}
            Err(cause @ (Unusable::Placeholder | Unusable::StrayCharacters)) => {
                note(Severity::Warning, text, cause)
            }
            Err(cause) => note(Severity::Error, text, cause),
        }
    }
    Ok(())
}
