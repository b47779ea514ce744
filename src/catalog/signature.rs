//! What identifies a tool: the names of its arguments, and a digest of all that its definition says.
//!
//! `scripts/catalog/check` computes the same two from the packages.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use crate::decide::schema::branches;
use crate::json::Json;

/// How many levels of arguments a signature names.
const MAX_DEPTH: usize = 3;
/// Far above any reviewed signature. A schema that refers to itself could otherwise be written out almost without end.
const MAX_BYTES: usize = 16 * 1024;
/// How many lists may lie directly inside each other.
const MAX_NESTED_LISTS: usize = 4;

/// The arguments in order, each with its members in brackets, like `action(forward) criteria(from to)`.
pub(super) fn arguments(schema: &Json) -> String {
    let mut written = String::new();
    write(schema, &members(schema, vec![schema]), MAX_DEPTH, &mut written);
    if written.is_empty() { "-".to_owned() } else { written }
}

type Members<'a> = BTreeMap<&'a str, Vec<&'a Json>>;

/// The schemas of an object's members. A list has the members of its items.
fn members<'a>(root: &'a Json, mut schemas: Vec<&'a Json>) -> Members<'a> {
    let mut found = Members::new();
    for _ in 0..=MAX_NESTED_LISTS {
        let all = branches(root, schemas);
        for (key, member) in all.iter().filter_map(|schema| schema.get("properties")).flat_map(Json::members)
        {
            found.entry(key).or_default().push(member);
        }
        let items =
            all.iter().flat_map(|schema| ["items", "prefixItems"].map(|word| schema.get(word))).flatten();
        schemas = items.flat_map(|items| items.items().iter().chain([items])).collect();
    }
    found
}

fn write(root: &Json, level: &Members, depth: usize, written: &mut String) {
    for (position, (key, schemas)) in level.iter().enumerate() {
        if written.len() > MAX_BYTES {
            return;
        }
        if position > 0 {
            written.push(' ');
        }
        // One key must not pass for several.
        written.extend(key.chars().map(|c| if " ()".contains(c) { '?' } else { c }));
        let inner = if depth > 1 { members(root, schemas.clone()) } else { Members::new() };
        if !inner.is_empty() {
            written.push('(');
            write(root, &inner, depth - 1, written);
            written.push(')');
        }
    }
}

/// Every path in a signature, like `action` and `action.forward`.
pub(super) fn paths(signature: &str) -> Vec<String> {
    let (mut outer, mut paths) = (Vec::new(), Vec::new());
    for piece in signature.split_inclusive([' ', '(', ')']) {
        let key = piece.trim_end_matches([' ', '(', ')']);
        if !key.is_empty() && key != "-" {
            paths.push(outer.iter().copied().chain([key]).collect::<Vec<_>>().join("."));
        }
        if piece.ends_with('(') {
            outer.push(key);
        } else if piece.ends_with(')') {
            outer.pop();
        }
    }
    paths
}

/// Covers every text and flag of the description, the annotations and the schema.
pub(super) fn digest(definition: &Json) -> String {
    fn collect(key: &str, value: &Json, found: &mut Vec<String>) {
        match value {
            Json::Object(members) => members.iter().for_each(|(key, member)| collect(key, member, found)),
            Json::List(items) => items.iter().for_each(|item| collect(key, item, found)),
            Json::String(text) => found.push(format!("{key}={text}\0")),
            Json::Bool(flag) => found.push(format!("{key}={flag}\0")),
            Json::Number(_) | Json::Null => {}
        }
    }
    let mut found = Vec::new();
    for key in ["description", "annotations", "inputSchema"] {
        collect(key, definition.get(key).unwrap_or(&Json::Null), &mut found);
    }
    found.sort();
    crate::text::head(&hex::encode(Sha256::digest(found.concat())), 32).to_owned()
}
