//! A registry behind a read-only MCP tool.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::Bindings;
use crate::decide::ArgPath;
use crate::json::Json;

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
        return Err("answered with an error".to_owned());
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

/// The records at `path` in a result. A path that leads nowhere is an error: it must not read as an empty list.
pub(super) fn records<'a>(content: &'a Json, path: Option<&str>) -> Result<Vec<&'a Json>, String> {
    let Some(path) = path else { return Ok(vec![content]) };
    ArgPath::parse(path)?.values_in(content).ok_or_else(|| format!("gave a result with nothing at `{path}`"))
}
