//! Which keys a tool's JSON Schema lists. A server may read `To` as `to`, or honour an argument
//! that it never advertised, so a key that is not listed is not sent.

use regex::RegexBuilder;

use super::path::Place;
use intentplane_readers::json::Json;

/// How many sub-schemas are followed for one value; a schema may refer to itself.
const MAX_BRANCHES: usize = 256;
/// How many of a schema's `patternProperties` are tried, and how large each may be once compiled.
const MAX_PATTERNS: usize = 64;
const MAX_PATTERN_BYTES: usize = 1 << 20;

/// The first place in `arguments` whose key the schema does not list.
///
/// A top-level key that `is_declared` by the contract needs only a schema that allows further keys.
pub fn unlisted_key(schema: &Json, arguments: &Json, is_declared: &dyn Fn(&str) -> bool) -> Option<Place> {
    let top = branches(schema, vec![schema]);
    arguments.members().iter().find_map(|(key, member)| {
        let place = Place::default().member(key);
        let mut schemas: Vec<_> =
            top.iter().filter_map(|branch| branch.get("properties")?.get(key)).collect();
        if schemas.is_empty() && is_declared(key) {
            schemas = top.iter().flat_map(|branch| for_further_key(branch, key)).collect();
        }
        if schemas.is_empty() { Some(place) } else { visit(schema, schemas, member, &place) }
    })
}

/// What a schema expressly allows under a key that it does not list.
fn for_further_key<'a>(schema: &'a Json, key: &str) -> Vec<&'a Json> {
    let patterns = schema.get("patternProperties").into_iter().flat_map(Json::members).take(MAX_PATTERNS);
    let matches = |pattern: &str| {
        RegexBuilder::new(pattern)
            .size_limit(MAX_PATTERN_BYTES)
            .build()
            .is_ok_and(|pattern| pattern.is_match(key))
    };
    let mut found: Vec<_> =
        patterns.filter(|(pattern, _)| matches(pattern)).map(|(_, schema)| schema).collect();
    if found.is_empty() {
        found.extend(schema.get("additionalProperties").or(schema.get("unevaluatedProperties")));
    }
    if found.contains(&&Json::Bool(false)) { Vec::new() } else { found }
}

/// Whether the schema names its top-level arguments at all.
pub(super) fn lists_arguments(schema: &Json) -> bool {
    branches(schema, vec![schema]).iter().any(|branch| branch.get("properties").is_some())
}

fn visit(root: &Json, schemas: Vec<&Json>, value: &Json, place: &Place) -> Option<Place> {
    if schemas.is_empty() || !matches!(value, Json::List(_) | Json::Object(_)) {
        return None;
    }
    let schemas = branches(root, schemas);
    let under = |keyword: &'static str| schemas.iter().filter_map(move |schema| schema.get(keyword));
    if let Json::List(items) = value {
        let tuples = under("prefixItems").chain(under("items")).flat_map(Json::items);
        let for_items: Vec<_> = under("items").chain(tuples).collect();
        return items
            .iter()
            .enumerate()
            .find_map(|(at, item)| visit(root, for_items.clone(), item, &place.item(at)));
    }
    // A nested map may take any key.
    let is_map = under("properties").all(|listed| listed.members().is_empty())
        || under("additionalProperties")
            .chain(under("patternProperties"))
            .any(|more| *more != Json::Bool(false));
    value.members().iter().find_map(|(key, member)| {
        let listed: Vec<_> = under("properties").filter_map(|properties| properties.get(key)).collect();
        match (listed.is_empty(), is_map) {
            (true, false) => Some(place.member(key)),
            (true, true) => visit(root, under("additionalProperties").collect(), member, &place.member(key)),
            (false, _) => visit(root, listed, member, &place.member(key)),
        }
    })
}

/// The schemas, and all that they bring in by reference or combination.
pub fn branches<'a>(root: &'a Json, mut found: Vec<&'a Json>) -> Vec<&'a Json> {
    let mut next = 0;
    while let Some(schema) = found.get(next).copied().filter(|_| next < MAX_BRANCHES) {
        next += 1;
        let target = schema.get("$ref").and_then(Json::as_str).and_then(|pointer| follow(root, pointer));
        let combined =
            ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|word| schema.get(word)).flat_map(Json::items);
        let conditional = ["then", "else"].into_iter().filter_map(|word| schema.get(word));
        for branch in target.into_iter().chain(combined).chain(conditional).take(MAX_BRANCHES) {
            if found.len() < MAX_BRANCHES && !found.iter().any(|seen| std::ptr::eq(*seen, branch)) {
                found.push(branch);
            }
        }
    }
    found
}

fn follow<'a>(root: &'a Json, pointer: &str) -> Option<&'a Json> {
    pointer.strip_prefix('#')?.split('/').skip(1).try_fold(root, |schema, token| {
        let token = token.replace("~1", "/").replace("~0", "~");
        schema.get(&token).or_else(|| schema.items().get(token.parse::<usize>().ok()?))
    })
}
