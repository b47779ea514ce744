//! A registry behind a read-only MCP tool.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::error::ReadError;
use super::table::Table;
use super::{Bindings, cell, completeness, json};
use crate::config::{Registry, Role};
use crate::decide::ArgPath;
use crate::json::Json;

const TOOL_ERROR: &str = "answered with an error";

/// The read-only tools that sources call.
pub(crate) trait Tools: Send + Sync {
    /// Calls a tool whose definition is still as pinned, and gives its `result` as JSON text.
    /// Dropping the future cancels the call.
    fn read<'a>(
        &'a self,
        server: &'a str,
        tool: &'a str,
        arguments: Json,
    ) -> BoxFuture<'a, Result<Arc<str>, String>>;
}

/// For commands that start no servers.
pub(crate) struct NoTools;

impl Tools for NoTools {
    fn read<'a>(&'a self, _: &'a str, _: &'a str, _: Json) -> BoxFuture<'a, Result<Arc<str>, String>> {
        Box::pin(async { Err("its server is not running".to_owned()) })
    }
}

/// The configured arguments, with each whole `":key"`, `":tenant"` or `":principal"` filled in.
pub(super) fn bind(arguments: &Json, bindings: &Bindings) -> Json {
    match arguments {
        Json::String(name) if name == ":arguments" => {
            bindings.get(name).and_then(|text| Json::parse(text).ok()).unwrap_or(Json::Null)
        }
        Json::String(name) if let Some(value) = bindings.get(name) => value.into(),
        Json::List(items) => Json::List(items.iter().map(|item| bind(item, bindings)).collect()),
        Json::Object(members) => {
            Json::object(members.iter().map(|(key, value)| (key, bind(value, bindings))))
        }
        other => other.clone(),
    }
}

/// A result's structured content, or else the JSON in its text. Several blocks of JSON make a list.
pub(crate) fn structured_content(result: &str) -> Result<Json, String> {
    let result = Json::parse(result).map_err(|error| format!("gave an unreadable result: {error}"))?;
    if result.get("isError") == Some(&Json::Bool(true)) {
        return Err(TOOL_ERROR.to_owned());
    }
    let in_text = || {
        let texts = result.get("content")?.items().iter().filter_map(|block| block.get("text")?.as_str());
        // A block that is not JSON may be a record too, and a list that lacks one must not pass for whole.
        let mut blocks: Vec<_> = texts.map(|text| Json::parse(text).ok()).collect::<Option<_>>()?;
        if blocks.len() > 1 { Some(Json::List(blocks)) } else { blocks.pop() }
    };
    let structured = result.get("structuredContent").filter(|content| **content != Json::Null).cloned();
    structured.or_else(in_text).ok_or_else(|| "gave neither structured content nor JSON text".to_owned())
}

/// The records in a tool's result, which `rows` leads to.
pub(super) fn read(result: &str, rows: Option<&ArgPath>, registry: &Registry) -> Result<Table, ReadError> {
    let content = structured_content(result).map_err(|cause| match cause == TOOL_ERROR {
        true => ReadError::Reported(cause),
        false => ReadError::Form(cause),
    })?;
    // A path that leads nowhere must not read as an empty list.
    let records = match rows {
        Some(path) => {
            path.values_in(&content).ok_or_else(|| format!("gave a result with nothing at `{path}`"))?
        }
        None => vec![&content],
    };
    let table = json::from_records(records.iter().copied(), registry)?;
    if registry.role == Role::Lookup {
        return Ok(table);
    }
    // One bare text may be an error message, which would pass for a name.
    if let [text] = records.as_slice()
        && text.scalar_text().is_some()
        && !rows.is_some_and(ArgPath::is_plural)
        && registry.deny_keys().iter().any(|key| !cell::has_a_grammar(key.normalize))
    {
        return Err("gave one value, and not a list".into());
    }
    let result = Json::parse(result)?;
    let mut protocol_fields =
        result.members().iter().chain(result.get("_meta").into_iter().flat_map(Json::members));
    if let Some((name, value)) =
        protocol_fields.find(|(name, value)| completeness::is_paging_mark(name, value))
    {
        return Err(completeness::paging_error(name, value));
    }
    let records = records.into_iter().map(std::ptr::from_ref).collect();
    check_around("", &content, &records, &|name, value| {
        completeness::check_field(name, value, table.len(), registry)
    })?;
    if let Some(path) = rows.filter(|path| path.misses_an_item(&content)) {
        return Err(ReadError::Incomplete(format!("one of its items has nothing at `{path}`")));
    }
    Ok(table)
}

/// Checks each field of the result that is neither among the records nor a part of one of a list's items.
fn check_around(
    name: &str,
    value: &Json,
    records: &HashSet<*const Json>,
    check: &dyn Fn(&str, &Json) -> Result<(), ReadError>,
) -> Result<(), ReadError> {
    match value {
        _ if records.contains(&std::ptr::from_ref(value)) => Ok(()),
        _ if !holds_a_record(value, records) => check(name, value),
        Json::Object(members) => {
            members.iter().try_for_each(|(name, member)| check_around(name, member, records, check))
        }
        _ => Ok(()),
    }
}

fn holds_a_record(value: &Json, records: &HashSet<*const Json>) -> bool {
    let mut inner = value.items().iter().chain(value.members().iter().map(|(_, member)| member));
    records.contains(&std::ptr::from_ref(value)) || inner.any(|inner| holds_a_record(inner, records))
}
