//! A registry behind a read-only MCP tool.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::error::ReadError;
use super::pages::PagePlace;
use super::table::Table;
use super::{Bindings, cell, completeness, json};
use crate::config::{Pages, Person, Registry, Role};
use crate::decide::ArgPath;
use crate::json::Json;

const TOOL_ERROR: &str = "answered with an error";
const KEY: &str = ":key";
/// Words that a query language may read as an operator or a constant, where they stand outside quotes.
const OPERATOR_WORDS: &[&str] = &["and", "or", "not", "null", "empty", "true", "false"];

/// The read-only tools that sources call.
pub(crate) trait Tools: Send + Sync {
    /// Calls a tool whose definition is still as pinned, and gives its `result` as JSON text.
    /// A server that tells people apart is called as `person`. Dropping the future cancels the call.
    fn read<'a>(
        &'a self,
        server: &'a str,
        tool: &'a str,
        arguments: Json,
        person: &'a Person,
    ) -> BoxFuture<'a, Result<Arc<str>, String>>;
}

/// For commands that start no servers.
pub(crate) struct NoTools;

impl Tools for NoTools {
    fn read<'a>(
        &'a self,
        _: &'a str,
        _: &'a str,
        _: Json,
        _: &'a Person,
    ) -> BoxFuture<'a, Result<Arc<str>, String>> {
        Box::pin(async { Err("its server is not running".to_owned()) })
    }
}

/// The configured arguments, with each whole `":key"`, `":tenant"` or `":principal"` filled in, and `:key` inside a string.
/// `None` if the key could change what such a string means.
pub(super) fn bind(arguments: &Json, bindings: &Bindings) -> Option<Json> {
    Some(match arguments {
        Json::String(name) if name == ":arguments" => {
            bindings.get(name).and_then(|text| Json::parse(text).ok()).unwrap_or(Json::Null)
        }
        Json::String(name) if let Some(value) = bindings.get(name) => value.into(),
        Json::String(text) => Json::String(with_key(text, &bindings.key)?),
        Json::List(items) => {
            Json::List(items.iter().map(|item| bind(item, bindings)).collect::<Option<_>>()?)
        }
        Json::Object(members) => {
            let bound = members.iter().map(|(key, value)| Some((key.clone(), bind(value, bindings)?)));
            Json::Object(bound.collect::<Option<_>>()?)
        }
        other => other.clone(),
    })
}

/// Each language has escapes of its own, so nothing is escaped: a key is put in only if it is one plain word in all of them.
fn with_key(text: &str, key: &str) -> Option<String> {
    let (mut bound, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once(KEY) {
        bound.push_str(before);
        rest = after;
        if after.starts_with(|c: char| c.is_alphanumeric() || c == '_') {
            bound.push_str(KEY);
            continue;
        }
        let is_quoted =
            ['\'', '"'].into_iter().any(|quote| before.ends_with(quote) && after.starts_with(quote));
        let is_plain = |c: char| c.is_alphanumeric() || "_-.@+".contains(c) || (is_quoted && c == ' ');
        let is_operator = OPERATOR_WORDS.iter().any(|word| word.eq_ignore_ascii_case(key))
            || !key.starts_with(char::is_alphanumeric)
            || key.contains("--");
        if key.is_empty() || !key.chars().all(is_plain) || key.contains("..") || (is_operator && !is_quoted) {
            return None;
        }
        bound.push_str(key);
    }
    Some(bound + rest)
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

/// One result of a registry's tool.
pub(super) struct Page {
    pub(super) result: Arc<str>,
    pub(super) content: Json,
}

impl Page {
    pub(super) fn parse(result: Arc<str>) -> Result<Self, ReadError> {
        let content = structured_content(&result).map_err(|cause| match cause == TOOL_ERROR {
            true => ReadError::Reported(cause),
            false => ReadError::Form(cause),
        })?;
        Ok(Self { content, result })
    }

    /// What `rows` leads to. A path that leads nowhere must not read as an empty list.
    fn records(&self, rows: Option<&ArgPath>) -> Result<Vec<&Json>, ReadError> {
        let Some(path) = rows else { return Ok(vec![&self.content]) };
        path.values_in(&self.content)
            .ok_or_else(|| ReadError::Form(format!("gave a result with nothing at `{path}`")))
    }

    /// The same, with a list as its items.
    pub(super) fn items(&self, rows: Option<&ArgPath>) -> Result<Vec<&Json>, ReadError> {
        let mut items = Vec::new();
        for record in self.records(rows)? {
            match record {
                Json::List(list) => items.extend(list),
                one => items.push(one),
            }
        }
        Ok(items)
    }

    /// Checks that the page hides no part of a list of `total` records.
    fn check_whole(
        &self,
        rows: Option<&ArgPath>,
        total: usize,
        registry: &Registry,
    ) -> Result<(), ReadError> {
        let records = self.records(rows)?;
        // One bare text may be an error message, which would pass for a name.
        if let [text] = records.as_slice()
            && text.scalar_text().is_some()
            && !rows.is_some_and(ArgPath::is_plural)
            && registry.deny_keys().iter().any(|key| !cell::has_a_grammar(key.normalize))
        {
            return Err("gave one value, and not a list".into());
        }
        let result = Json::parse(&self.result)?;
        let mut protocol_fields =
            result.members().iter().chain(result.get("_meta").into_iter().flat_map(Json::members));
        if let Some((name, value)) =
            protocol_fields.find(|(name, value)| completeness::is_paging_mark(name, value))
        {
            return Err(completeness::paging_error(name, value));
        }
        let records = records.into_iter().map(std::ptr::from_ref).collect();
        check_around("", &self.content, &records, &|name, value| {
            completeness::check_field(name, value, total, registry)
        })?;
        if let Some(path) = rows.filter(|path| path.misses_an_item(&self.content)) {
            return Err(ReadError::Incomplete(format!("one of its items has nothing at `{path}`")));
        }
        Ok(())
    }
}

/// The records on all of a list's pages, which `rows` leads to.
pub(super) fn read(
    read: &[Page],
    rows: Option<&ArgPath>,
    pages: Option<&Pages>,
    registry: &Registry,
) -> Result<Table, ReadError> {
    let records = read.iter().map(|page| page.records(rows)).collect::<Result<Vec<_>, _>>()?;
    let table = json::from_records(records.into_iter().flatten(), registry)?;
    if registry.role == Role::Lookup {
        return Ok(table);
    }
    for (number, page) in (1..).zip(read) {
        let mut for_page = registry.clone();
        if let Some(pages) = pages {
            let place =
                PagePlace { pages, number, is_last: number == read.len(), records: page.items(rows)?.len() };
            place.explained_fields(&page.content, registry, &mut for_page.ignore);
        }
        page.check_whole(rows, table.len(), &for_page)?;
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
