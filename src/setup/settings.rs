//! Changing another program's JSON or TOML settings so that its comments and layout stay.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstRootNode};
use miette::miette;
use serde_json::{Map, Value};
use toml_edit::{DocumentMut, Item, TableLike};

use crate::config::{Document, decode, read_limited};
use crate::file_cache::FileCache;
use crate::host::real_or_given as real;
use crate::wrapper_entry::{self, Form};

/// Claude Code keeps its history among its settings, which can make them large.
const MAX_SETTINGS_BYTES: u64 = 256 * 1024 * 1024;
/// A longer list that we write gets a line for each item, so that its diff can be read.
const LONGEST_LIST_LINE: usize = 80;

/// A file's bytes; `None` where there is no file.
pub(super) type Content = Option<Vec<u8>>;

/// Planned contents, by file. A file that is not in here is read from the disk.
#[derive(Clone, Default)]
pub(crate) struct SettingsFiles {
    planned: BTreeMap<PathBuf, Content>,
    /// Claude Code's state file is large, and is looked at once for each project.
    parsed: RefCell<BTreeMap<PathBuf, Arc<Value>>>,
}

impl SettingsFiles {
    pub(super) fn planned(&self) -> impl Iterator<Item = (&PathBuf, &Content)> {
        self.planned.iter()
    }

    pub(super) fn set(&mut self, path: &Path, content: Content) {
        self.parsed.get_mut().clear();
        self.planned.insert(real(path), content);
    }

    pub(super) fn content(&self, path: &Path) -> miette::Result<Content> {
        self.planned.get(&real(path)).map_or_else(|| on_disk(path), |content| Ok(content.clone()))
    }

    /// A missing or empty file is an empty table.
    pub(super) fn value(&self, path: &Path) -> miette::Result<Value> {
        self.shared_value(path).map(|value| Value::clone(&value))
    }

    pub(super) fn shared_value(&self, path: &Path) -> miette::Result<Arc<Value>> {
        if let Some(value) = self.parsed.borrow().get(path) {
            return Ok(Arc::clone(value));
        }
        static ON_DISK: FileCache<PathBuf, Arc<Value>> = FileCache::new();
        let read = || parse(path, &self.content(path)?).map(Arc::new);
        let value = if self.planned.is_empty() { ON_DISK.of_file(path, read)? } else { read()? };
        self.parsed.borrow_mut().insert(path.to_owned(), Arc::clone(&value));
        Ok(value)
    }

    pub(super) fn edit(
        &mut self,
        path: &Path,
        change: impl FnOnce(&mut Value) -> Option<()>,
    ) -> miette::Result<()> {
        let content = self.content(path)?;
        let old = parse(path, &content)?;
        let mut new = old.clone();
        change(&mut new)
            .ok_or_else(|| miette!("{}: a table or a list is not what the client expects", path.display()))?;
        if new != old {
            self.set(path, Some(rewritten(path, &content, &old, &new)?));
        }
        Ok(())
    }
}

/// Settings are often links into a folder of dotfiles, and must stay so.
pub(super) fn on_disk(path: &Path) -> miette::Result<Content> {
    match read_limited(path, MAX_SETTINGS_BYTES) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        Err(error) => Err(miette!("{}: {error}", path.display())),
    }
}

pub(super) fn text(path: &Path, content: &Content) -> miette::Result<String> {
    decode(content.clone().unwrap_or_default()).map_err(|cause| miette!("{}: {cause}", path.display()))
}

fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|kind| kind.eq_ignore_ascii_case("toml"))
}

/// Gives the place and never the line, which may hold a secret.
fn mistake(path: &Path, text: &str, offset: usize, cause: impl Display) -> miette::Report {
    let document = Document::new(path.display().to_string(), text);
    miette!("{}: {cause}{}", document.place(offset), document.hint(offset))
}

pub(super) fn parse(path: &Path, content: &Content) -> miette::Result<Value> {
    let text = text(path, content)?;
    let value = if is_toml(path) {
        let table: toml::Table = toml::from_str(&text)
            .map_err(|error| mistake(path, &text, error.span().unwrap_or_default().start, error.message()))?;
        serde_json::to_value(table).ok()
    } else if let Ok(plain) = serde_json::from_str(&text) {
        Some(plain)
    } else {
        Some(json_tree(path, &text)?.to_serde_value().unwrap_or_else(|| Map::new().into()))
    };
    value.filter(Value::is_object).ok_or_else(|| miette!("{}: expected a table of settings", path.display()))
}

fn json_tree(path: &Path, text: &str) -> miette::Result<CstRootNode> {
    CstRootNode::parse(text, &Default::default())
        .map_err(|error| mistake(path, text, error.range().start, error.kind()))
}

fn rewritten(path: &Path, content: &Content, old: &Value, new: &Value) -> miette::Result<Vec<u8>> {
    let before = text(path, content)?;
    let mut after = if is_toml(path) {
        let mut document: DocumentMut =
            before.parse().map_err(|_| miette!("{}: not valid TOML", path.display()))?;
        patch_toml(document.as_table_mut(), old, new);
        let text = document.to_string().replace("\r\n", "\n");
        if before.contains("\r\n") { text.replace('\n', "\r\n") } else { text }
    } else {
        let tree = json_tree(path, &before)?;
        patch_json(&tree.object_value_or_set(), old, new);
        tree.to_string()
    };
    if content.as_ref().is_some_and(|bytes| bytes.starts_with("\u{feff}".as_bytes())) {
        after.insert(0, '\u{feff}');
    }
    let after = after.into_bytes();
    // A repeated key would be changed in one place and read from the other.
    let holds = parse(path, &Some(after.clone())).is_ok_and(|reread| reread == *new);
    miette::ensure!(holds, "{}: cannot be changed safely; does a key stand in it twice?", path.display());
    Ok(after)
}

/// Each key whose value differs, with the old and the new one.
fn differences<'a>(old: &'a Value, new: &'a Value) -> Vec<(&'a str, Option<&'a Value>, Option<&'a Value>)> {
    let keys = |value: &'a Value| value.as_object().into_iter().flat_map(Map::keys);
    let all = keys(new).chain(keys(old).filter(|key| new.get(key).is_none()));
    all.map(|key| (key.as_str(), old.get(key), new.get(key))).filter(|(_, old, new)| old != new).collect()
}

fn patch_json(object: &CstObject, old: &Value, new: &Value) {
    for (key, old, new) in differences(old, new) {
        match (object.get(key), old, new) {
            (None, _, None) => {}
            (None, _, Some(new)) => {
                object.ensure_multiline();
                object.append(key, json_input(new)).value().iter().for_each(spread_long_lists);
            }
            (Some(member), _, None) => member.remove(),
            (Some(member), Some(old), Some(new @ Value::Object(_)))
                if let Some(inner) = member.object_value() =>
            {
                patch_json(&inner, old, new);
            }
            (Some(member), Some(Value::Array(old)), Some(Value::Array(new)))
                if let Some(list) = member.array_value() =>
            {
                // A wrapper's words go in front, and the comments among the others stay.
                let front = new.strip_suffix(old.as_slice()).filter(|_| !old.is_empty()).unwrap_or_default();
                let mut wanted = new.iter().skip(front.len()).peekable();
                let elements = list.elements().into_iter().zip(old);
                let gone: Vec<_> = elements.filter(|(_, old)| wanted.next_if_eq(old).is_none()).collect();
                gone.into_iter().map(|(element, _)| element).for_each(CstNode::remove);
                wanted.for_each(|item| drop(list.append(json_input(item))));
                front.iter().enumerate().for_each(|(at, item)| drop(list.insert(at, json_input(item))));
                spread_long_lists(&list.into());
            }
            (Some(member), _, Some(new)) => member.set_value(json_input(new)),
        }
    }
}

fn spread_long_lists(node: &CstNode) {
    match node.as_array() {
        Some(list) if list.to_string().len() > LONGEST_LIST_LINE => list.ensure_multiline(),
        _ => node.children().iter().for_each(spread_long_lists),
    }
}

fn json_input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(json_input).collect()),
        Value::Object(members) => CstInputValue::Object(
            members.iter().map(|(key, value)| (key.clone(), json_input(value))).collect(),
        ),
    }
}

fn patch_toml(table: &mut dyn TableLike, old: &Value, new: &Value) {
    for (key, old, new) in differences(old, new) {
        match (old, new) {
            (_, None) => drop(table.remove(key)),
            (Some(old), Some(new @ Value::Object(_)))
                if let Some(inner) = table.get_mut(key).and_then(Item::as_table_like_mut) =>
            {
                patch_toml(inner, old, new);
            }
            // Replacing the key would lose the comments above and beside it.
            (Some(_), Some(new))
                if let Some(value) = table.get_mut(key).and_then(Item::as_value_mut)
                    && let Ok(mut changed) = toml_item(new).into_value() =>
            {
                changed.decor_mut().clone_from(value.decor());
                *value = changed;
            }
            (_, Some(new)) => drop(table.insert(key, toml_item(new))),
        }
    }
}

fn toml_item(value: &Value) -> Item {
    match value {
        Value::Null => Item::None,
        Value::Bool(flag) => toml_edit::value(*flag),
        Value::Number(number) if let Some(whole) = number.as_i64() => toml_edit::value(whole),
        Value::Number(number) => toml_edit::value(number.as_f64().unwrap_or_default()),
        Value::String(text) => toml_edit::value(text),
        Value::Array(items) => toml_edit::value(
            items.iter().filter_map(|item| toml_item(item).into_value().ok()).collect::<toml_edit::Array>(),
        ),
        Value::Object(members) => {
            let mut table: toml_edit::Table =
                members.iter().map(|(key, value)| (key, toml_item(value))).collect();
            table.set_implicit(!members.is_empty());
            Item::Table(table)
        }
    }
}

/// The table at these keys, made if it is missing. `None` if something else is in the way.
pub(super) fn table_at<'a, K: AsRef<str>>(
    value: &'a mut Value,
    keys: &[K],
) -> Option<&'a mut Map<String, Value>> {
    keys.iter().try_fold(value.as_object_mut()?, |table, key| {
        table.entry(key.as_ref()).or_insert_with(|| Map::new().into()).as_object_mut()
    })
}

/// Adds to a list the items that it lacks.
pub(super) fn add_items(
    value: &mut Value,
    keys: [&str; 2],
    items: impl IntoIterator<Item = Value>,
) -> Option<()> {
    let [table, key] = keys;
    for item in items {
        let list = table_at(value, &[table])?
            .entry(key)
            .or_insert_with(|| Value::Array(Vec::new()))
            .as_array_mut()?;
        if !list.contains(&item) {
            list.push(item);
        }
    }
    Some(())
}

/// Gives each list that holds the same items as in `current` the order that it has there. Codex files its trust of
/// a hook under the hook's position.
pub(super) fn keep_order(planned: &mut Value, current: &Value) {
    match (planned, current) {
        (Value::Object(planned), _) => {
            for (key, value) in planned {
                current.get(key).into_iter().for_each(|current| keep_order(value, current));
            }
        }
        (Value::Array(planned), Value::Array(current))
            if planned.len() == current.len()
                && planned.iter().all(|item| current.contains(item))
                && current.iter().all(|item| planned.contains(item)) =>
        {
            planned.clone_from(current);
        }
        _ => {}
    }
}

/// `now` without the change from `before` to `after`. What others have changed since stays.
pub(super) fn undone(before: Option<&Value>, after: Option<&Value>, now: Option<&Value>) -> Option<Value> {
    let unless_made_for_us = |is_empty: bool, value: Value| (before.is_some() || !is_empty).then_some(value);
    match (after, now) {
        _ if now == after => before.cloned(),
        (Some(after), _) if let Some(call) = wrapper_entry::call_in(after) => {
            let is_still_ours = now.is_some_and(|now| wrapper_entry::call_in(now).is_some());
            match now.and_then(wrapper_entry::unwrapped).zip(wrapper_entry::unwrapped(after)) {
                Some((now, after)) => undone(before, Some(&after), Some(&now)),
                // Half of an entry that we added would be of no use, whoever has edited it.
                None if is_still_ours && call.form != Form::Wrapped => before.cloned(),
                None => now.cloned(),
            }
        }
        (Some(after @ Value::Object(_)), Some(Value::Object(now))) => {
            let mut table = now.clone();
            for (key, before, after) in differences(before.unwrap_or(&Value::Null), after) {
                match undone(before, after, now.get(key)) {
                    Some(value) => table.insert(key.to_owned(), value),
                    None => table.shift_remove(key),
                };
            }
            unless_made_for_us(table.is_empty(), table.into())
        }
        (Some(Value::Array(after)), Some(Value::Array(now))) => {
            let had = before.and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
            let kept = now.iter().filter(|item| had.contains(item) || !after.contains(item));
            let list: Vec<_> = kept.cloned().collect();
            unless_made_for_us(list.is_empty(), list.into())
        }
        // The table that held what we took out has gone since; that must still come back.
        (Some(Value::Object(_)), None) => {
            undone(before, after, Some(&Map::new().into())).filter(|table| *table != Value::from(Map::new()))
        }
        _ => now.cloned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn edited(
        name: &str,
        text: &str,
        change: impl FnOnce(&mut Value) -> Option<()>,
    ) -> miette::Result<String> {
        let path = Path::new("/nowhere").join(name);
        let mut files = SettingsFiles::default();
        files.set(&path, Some(text.into()));
        files.edit(&path, change)?;
        Ok(String::from_utf8(files.content(&path)?.unwrap()).unwrap())
    }

    #[test]
    fn comments_marks_and_line_ends_stay() {
        let json = "\u{feff}{\r\n\t// mine\r\n\t\"n\": 1.10,\r\n\t\"a\": {\"b\": [\"x\"]},\r\n}";
        let after = edited("a.json", json, |value| add_items(value, ["a", "b"], ["y".into()])).unwrap();
        assert_eq!(after, json.replace("\"x\"", "\"x\", \"y\""));
        let toml = "# mine\r\nn = 1_0\r\n\r\n[a]\r\nc = 'x' # too\r\n";
        let after = edited("a.toml", toml, |value| add_items(value, ["a", "b"], ["y".into()])).unwrap();
        assert_eq!(after, format!("{toml}b = [\"y\"]\r\n"));
    }

    #[test]
    fn a_pasted_character_is_named_and_its_line_is_not_shown() {
        for (name, text, place, hint) in [
            ("a.json", "{\n\"key\": “hunter2”}", "a.json:2:8: ", "curly quotes"),
            ("a.toml", "\nkey\u{a0}= 'hunter2'", "a.toml:2:", "U+00A0"),
        ] {
            let error = parse(Path::new(name), &Some(text.into())).unwrap_err().to_string();
            assert!(
                error.starts_with(place) && error.contains(hint) && !error.contains("hunter2"),
                "{error}"
            );
        }
    }

    #[test]
    fn a_file_that_would_not_read_back_is_left_alone() {
        let twice =
            edited("a.json", r#"{"a": {}, "a": {}}"#, |value| add_items(value, ["a", "b"], ["y".into()]));
        assert!(twice.unwrap_err().to_string().contains("twice"));
        assert!(edited("a.json", r#"{"a": 1}"#, |value| add_items(value, ["a", "b"], ["y".into()])).is_err());
    }

    #[test]
    fn undoing_keeps_what_others_changed() {
        let before = json!({"servers": {"a": 1}, "deny": ["x"], "url": "old"});
        let after = json!({"servers": {"intentplane": {"command": "intentplane-mcp", "c": 1}}, "deny": ["x", "y"], "url": "new", "hooks": {"h": [1]}});
        let now = json!({"servers": {"intentplane": {"command": "intentplane-mcp", "c": 2}, "b": 2}, "deny": ["x", "y", "z"], "url": "own", "hooks": {"h": [1]}});
        let expected = json!({"servers": {"a": 1, "b": 2}, "deny": ["x", "z"], "url": "own"});
        assert_eq!(undone(Some(&before), Some(&after), Some(&now)), Some(expected));
        assert_eq!(undone(Some(&before), Some(&after), Some(&json!({}))), Some(json!({"servers": {"a": 1}})));
    }
}
