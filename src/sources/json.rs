//! Records in JSON: a file, the config's own `values`, or a tool's result.

use serde_json::value::RawValue;

use super::error::ReadError;
use super::table::{Table, VALUE_HEADER};
use super::{cell, completeness};
use crate::config::{DenyKey, Registry, column_name};
use crate::json::{Json, JsonError, Members};
use crate::text::excerpt;

/// Keys under which people put a remark in JSON, which has no comments.
const COMMENT_KEYS: &[&str] = &["//", "#", "_comment", "$comment", "$schema"];

/// Reads `{"id": value}`, `{"id": {record}}`, or a list of values or records.
pub(super) fn read(text: &str, registry: &Registry) -> Result<Table, ReadError> {
    let mut table = Table::default();
    // Record by record, so that a large file is never a tree in memory.
    if text.trim_start().starts_with('[') {
        let items: Vec<&RawValue> = serde_json::from_str(text).map_err(JsonError::from)?;
        for item in items {
            add_record(&mut table, registry, None, &Json::from_raw(item)?)?;
        }
        return Ok(table);
    }
    let mut other_fields = Vec::new();
    for (id, value) in Members::parse(text)?.0 {
        let value = Json::from_raw(value)?;
        match registry.deny_keys().first() {
            _ if COMMENT_KEYS.contains(&id.as_str()) && value.as_str().is_some() => {}
            Some(key) if !holds_entries(&id, &value, key)? => other_fields.push((id, value)),
            _ => add_record(&mut table, registry, Some(&id), &value)?,
        }
    }
    let has_a_list = table.len() > 0
        || other_fields
            .iter()
            .any(|(id, value)| matches!(value, Json::List(_)) && !completeness::is_paging_field(id));
    if let Some((id, value)) = other_fields.first().filter(|_| !has_a_list) {
        return Err(not_an_entry(id, value, "write the entries as a list, like `[\"a\", \"b\"]`"));
    }
    for (id, value) in &other_fields {
        completeness::check_field(id, value, table.len(), registry)?;
    }
    Ok(table)
}

/// Whether a member of a deny list's top-level object holds entries, as against a remark on the list.
fn holds_entries(id: &str, value: &Json, key: &DenyKey) -> Result<bool, ReadError> {
    let entry_in = |text: &str| cell::denied_entry(text, key).ok();
    let entry = value.get(&key.column).unwrap_or(value).scalar_text().and_then(entry_in);
    if cell::is_whole(id, key.normalize) && entry != entry_in(id) && value.members().is_empty() {
        return Err(not_an_entry(id, value, "the entry must be the value, and not the key"));
    }
    Ok(match value {
        _ if completeness::is_paging_field(id) => false,
        Json::List(items) => !items.is_empty(),
        Json::Object(_) => true,
        // Any text passes for a name, so `{"main": "in production"}` could be meant either way round.
        _ if !cell::has_a_grammar(key.normalize) => {
            entry.is_some() && (entry == entry_in(id) || id == key.column)
        }
        // `{"message": "OK"}` does not list a country.
        _ if completeness::is_status_field(id) && id != key.column => {
            entry.is_some_and(|entry| cell::is_whole(&entry, key.normalize))
        }
        _ => entry.is_some(),
    })
}

fn not_an_entry(id: &str, value: &Json, advice: &str) -> ReadError {
    ReadError::Row {
        row: format!("the member `{}`", excerpt(id, 60)),
        cause: format!("holds `{}`, which is not an entry; {advice}", excerpt(&value.to_string(), 60)),
    }
}

pub(super) fn from_records<'a>(
    records: impl IntoIterator<Item = &'a Json>,
    registry: &Registry,
) -> Result<Table, ReadError> {
    let mut table = Table::default();
    records.into_iter().try_for_each(|record| add_record(&mut table, registry, None, record))?;
    Ok(table)
}

fn add_record(
    table: &mut Table,
    registry: &Registry,
    id: Option<&str>,
    record: &Json,
) -> Result<(), ReadError> {
    let id_column = registry.id.as_deref().unwrap_or("id");
    match record {
        Json::Null if !registry.is_deny_list() => return Ok(()),
        Json::List(items) => return items.iter().try_for_each(|item| add_record(table, registry, id, item)),
        Json::Object(_) => add_fields(table, registry, "", record)?,
        scalar => add_fields(table, registry, registry.value.as_deref().unwrap_or(VALUE_HEADER), scalar)?,
    }
    if let Some(id) = id.filter(|_| record.get(id_column).is_none()) {
        let column = table.column(id_column)?;
        if table.open_cell(column).is_none() {
            table.push_cell(column, id)?;
        }
    }
    table.end_row();
    Ok(())
}

/// A nested field's column is named by its path, like `author.login`.
fn add_fields(table: &mut Table, registry: &Registry, name: &str, value: &Json) -> Result<(), ReadError> {
    if let Json::Object(members) = value {
        let path = |key: &str| if name.is_empty() { key.to_owned() } else { format!("{name}.{key}") };
        return members.iter().try_for_each(|(key, member)| add_fields(table, registry, &path(key), member));
    }
    let column = table.column(name)?;
    if matches!(value, Json::List(_)) && registry.sets.contains(&column_name(name)) {
        return table.push_cell(column, &value.to_string());
    }
    table.push_cell(column, value.scalar_text().unwrap_or_default())
}
