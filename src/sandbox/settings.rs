//! Reading and changing a client's settings as JSON values. `setup` writes them.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Map, Value};

use crate::config::{decode, read_limited};
use crate::file_cache::FileCache;

/// Claude Code keeps its history among its settings, which can make them large.
const MAX_FILE_BYTES: u64 = 256 * 1024 * 1024;

/// Empty if the file cannot be read.
pub(super) fn text(file: &Path) -> String {
    read_limited(file, MAX_FILE_BYTES).ok().and_then(|bytes| decode(bytes).ok()).unwrap_or_default()
}

/// `Null` if the file is missing or broken, in which case a client does not use it either.
pub(super) fn read(file: &Path) -> Arc<Value> {
    static PARSED: FileCache<PathBuf, Arc<Value>> = FileCache::new();
    let Ok(value) = PARSED.of_file(file, || Ok::<_, Infallible>(Arc::new(parse(file))));
    value
}

fn parse(file: &Path) -> Value {
    let text = text(file);
    if file.extension().is_some_and(|kind| kind == "toml") {
        toml::from_str(&text).unwrap_or_default()
    } else {
        let tree = jsonc_parser::cst::CstRootNode::parse(&text, &Default::default());
        tree.ok().and_then(|tree| tree.to_serde_value()).unwrap_or_default()
    }
}

/// The value at keys that are joined by dots, or `Null`.
pub(super) fn at<'a>(settings: &'a Value, keys: &str) -> &'a Value {
    keys.split('.').try_fold(settings, |value, key| value.get(key)).unwrap_or(&Value::Null)
}

pub(super) fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

pub(super) fn members(table: &Value) -> impl Iterator<Item = (&String, &Value)> {
    table.as_object().into_iter().flatten()
}

/// The table at these keys, made if it is missing. `None` if something else is in the way.
pub(super) fn table<'a>(settings: &'a mut Value, keys: &str) -> Option<&'a mut Map<String, Value>> {
    keys.split('.').try_fold(settings.as_object_mut()?, |table, key| {
        table.entry(key).or_insert_with(|| Map::new().into()).as_object_mut()
    })
}

/// Adds to a list the items that it lacks.
pub(super) fn extend<T: Into<Value>>(
    settings: &mut Value,
    keys: &str,
    items: impl IntoIterator<Item = T>,
) -> Option<()> {
    let (parent, key) = keys.rsplit_once('.')?;
    for item in items.into_iter().map(Into::into) {
        let list =
            table(settings, parent)?.entry(key).or_insert_with(|| Value::Array(Vec::new())).as_array_mut()?;
        if !list.contains(&item) {
            list.push(item);
        }
    }
    Some(())
}
