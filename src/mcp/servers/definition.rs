//! One tool's definition: as it is pinned, as it is compared with its pin, and as clients get it.

use std::sync::Arc;

use serde_json::json;
use serde_json::value::RawValue;

use crate::json::{Json, JsonError};
use crate::mcp::wire::headers::{self, HeaderParam};
use crate::mcp::wire::{Object, repair};
use crate::text;

const MAX_NAME_BYTES: usize = 512;

/// Keywords whose value is a schema or a list of schemas.
const HOLDS_SCHEMAS: &[&str] = &[
    "additionalItems",
    "additionalProperties",
    "allOf",
    "anyOf",
    "contains",
    "contentSchema",
    "else",
    "if",
    "items",
    "not",
    "oneOf",
    "prefixItems",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];
/// Keywords whose value gives a schema, or a set of property names, for each name.
const HOLDS_NAMED_SCHEMAS: &[&str] = &[
    "$defs",
    "definitions",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "patternProperties",
    "properties",
];
/// Keywords whose list means the same in any order.
const UNORDERED: &[&str] = &["allOf", "anyOf", "enum", "examples", "oneOf", "required", "type"];
/// Keywords that say nothing of which calls are valid.
const WORDING: &[&str] = &["$comment", "$schema", "description", "examples", "title"];

pub(crate) struct Tool {
    pub(crate) name: String,
    pub(crate) definition: Object,
    pub(crate) schema: Option<Arc<Json>>,
    /// The definition as the server gave it, parsed.
    pub(crate) json: Arc<Json>,
    pub(crate) header_params: Vec<HeaderParam>,
    /// The definition with its keys sorted: what is pinned.
    pub(super) canonical: String,
    /// The same with its unordered lists sorted too. Two definitions that agree in this are the same tool.
    pub(crate) comparable: String,
    /// The definition without what strict clients reject, if it has any of that.
    pub(super) for_strict_clients: Option<Object>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum DefinitionError {
    #[error(transparent)]
    Json(#[from] JsonError),
    #[error("it has no name of 1 to {MAX_NAME_BYTES} bytes")]
    Name,
    #[error("`{}`: {cause}", text::excerpt(name, 80))]
    Header { name: String, cause: &'static str },
}

impl Tool {
    pub(super) fn parse(raw: &RawValue, needs_headers: bool) -> Result<Self, DefinitionError> {
        let (json, text) = match Json::from_raw(raw) {
            Ok(json) => (json, raw.get().to_owned()),
            Err(error) => {
                let text = repair::strict_json(raw.get()).ok_or(error)?;
                (Json::parse(&text)?, text)
            }
        };
        let name =
            json.get("name").and_then(Json::as_str).filter(|name| (1..=MAX_NAME_BYTES).contains(&name.len()));
        let name = name.ok_or(DefinitionError::Name)?.to_owned();
        let mut definition: Object = serde_json::from_str(&text).map_err(JsonError::from)?;
        // Clients drop the whole list over one tool whose schema does not say that it takes an object.
        let input: Object = definition.get("inputSchema").unwrap_or_default();
        if input.get("type") != Some("object") {
            definition.set("inputSchema", input.with("type", "object"));
        }
        let schema = json.get("inputSchema").filter(|schema| is_object(schema));
        let header_params = match schema.map(headers::header_params) {
            Some(Err(cause)) if needs_headers => return Err(DefinitionError::Header { name, cause }),
            found => found.and_then(Result::ok).unwrap_or_default(),
        };
        Ok(Self {
            header_params,
            schema: schema.cloned().map(Arc::new),
            canonical: json.canonical(),
            for_strict_clients: for_strict_clients(&json, &definition),
            json: Arc::new(json.clone()),
            comparable: comparable(json),
            name,
            definition,
        })
    }

    /// Whether a stored definition is this one, in any order.
    pub(super) fn matches(&self, stored: &str) -> bool {
        stored == self.canonical
            || (stored.len() == self.canonical.len()
                && Json::parse(stored).is_ok_and(|stored| comparable(stored) == self.comparable))
    }

    /// The tool as it was pinned, and whether this version takes the same calls.
    pub(super) fn earlier_version(&self, pinned: &str) -> Option<(Self, bool)> {
        let mut earlier = Self::parse(serde_json::from_str(pinned).ok()?, false).ok()?;
        let (old, new) = (Json::parse(&earlier.comparable).ok()?, Json::parse(&self.comparable).ok()?);
        // A client rejects a result that does not fit the schema that it was given.
        if shape(old.get("outputSchema")) != shape(new.get("outputSchema")) {
            earlier.definition.remove("outputSchema");
        }
        Some((earlier, takes_the_same_calls(&old, &new)))
    }
}

/// Whether an update has only reworded a tool, or given it optional arguments.
pub(in crate::mcp) fn takes_the_same_calls(old: &Json, new: &Json) -> bool {
    let (old_input, mut new_input) = (shape(old.get("inputSchema")), shape(new.get("inputSchema")));
    if let Some((_, Json::Object(properties))) =
        members_mut(&mut new_input).iter_mut().find(|it| it.0 == "properties")
    {
        properties.retain(|(name, _)| old_input.get("properties").is_some_and(|old| old.get(name).is_some()));
    }
    // A hint that is new takes nothing back of what a contract may have been inferred from.
    let (old_hints, new_hints) = (shape(old.get("annotations")), shape(new.get("annotations")));
    old_input == new_input
        && old_hints.members().iter().all(|(hint, value)| new_hints.get(hint) == Some(value))
}

/// A schema without its wording, and in one order.
fn shape(schema: Option<&Json>) -> Json {
    fn remove_wording(schema: &mut Json) {
        match schema {
            Json::List(schemas) => schemas.iter_mut().for_each(remove_wording),
            Json::Object(members) => {
                members.retain(|(key, _)| !WORDING.contains(&key.as_str()));
                for (keyword, value) in members {
                    if HOLDS_SCHEMAS.contains(&keyword.as_str()) {
                        remove_wording(value);
                    } else if HOLDS_NAMED_SCHEMAS.contains(&keyword.as_str()) {
                        members_mut(value).iter_mut().for_each(|(_, named)| remove_wording(named));
                    }
                }
            }
            _ => {}
        }
    }
    let mut schema = schema.cloned().unwrap_or(Json::Null);
    remove_wording(&mut schema);
    sort_schema(&mut schema);
    schema.sorted()
}

fn comparable(mut definition: Json) -> String {
    for (key, value) in members_mut(&mut definition) {
        match key.as_str() {
            "inputSchema" | "outputSchema" => sort_schema(value),
            "_meta" => sort_tags(value),
            _ => {}
        }
    }
    definition.canonical()
}

/// Follows only keywords, so that a `default` value, or a property that is called `enum`, keeps its order.
fn sort_schema(schema: &mut Json) {
    for (keyword, value) in members_mut(schema) {
        if HOLDS_SCHEMAS.contains(&keyword.as_str()) {
            match &mut *value {
                Json::List(schemas) => schemas.iter_mut().for_each(sort_schema),
                schema => sort_schema(schema),
            }
        }
        if HOLDS_NAMED_SCHEMAS.contains(&keyword.as_str()) {
            for (_, named) in members_mut(value) {
                sort_schema(named);
                sort_list(named);
            }
        }
        if UNORDERED.contains(&keyword.as_str()) {
            sort_list(value);
        }
    }
}

/// Server frameworks keep a tool's tags in a set.
fn sort_tags(meta: &mut Json) {
    for (key, value) in members_mut(meta) {
        if key == "tags" {
            sort_list(value);
        }
        sort_tags(value);
    }
}

fn sort_list(value: &mut Json) {
    if let Json::List(items) = value {
        items.sort_by_cached_key(Json::canonical);
    }
}

fn members_mut(value: &mut Json) -> &mut [(String, Json)] {
    match value {
        Json::Object(members) => members,
        _ => &mut [],
    }
}

fn is_object(value: &Json) -> bool {
    matches!(value, Json::Object(_))
}

/// The TypeScript SDK rejects a whole tool list over one optional field of the wrong type, such as `null`.
fn for_strict_clients(json: &Json, definition: &Object) -> Option<Object> {
    let mut strict = definition.clone();
    for (key, value) in json.members() {
        let is_valid = match key.as_str() {
            "title" | "description" => value.as_str().is_some(),
            "annotations" | "execution" | "_meta" => is_object(value),
            "icons" => matches!(value, Json::List(icons) if icons.iter().all(is_icon)),
            // That SDK compiles each output schema as it lists the tools.
            "outputSchema" => is_object(value) && references_resolve(value, value),
            _ => true,
        };
        if !is_valid {
            strict.remove(key);
        }
    }
    for part in ["annotations", "execution", "inputSchema", "outputSchema"] {
        let Some((mut fields, parsed)) = strict.get::<Object>(part).zip(json.get(part)) else { continue };
        let before = fields.text();
        for (key, value) in parsed.members() {
            fix_field(&mut fields, key, value);
        }
        if fields.text() != before {
            strict.set(part, fields);
        }
    }
    (strict.text() != definition.text()).then_some(strict)
}

fn is_icon(icon: &Json) -> bool {
    icon.get("src").and_then(Json::as_str).is_some()
        && icon.members().iter().all(|(_, value)| *value != Json::Null)
}

fn fix_field(fields: &mut Object, key: &str, value: &Json) {
    let is_valid = match key {
        "title" | "$schema" | "taskSupport" => value.as_str().is_some(),
        "readOnlyHint" | "destructiveHint" | "idempotentHint" | "openWorldHint" => {
            matches!(value, Json::Bool(_))
        }
        "required" => matches!(value, Json::List(names) if names.iter().all(|name| name.as_str().is_some())),
        "properties" => is_object(value),
        _ => true,
    };
    if !is_valid {
        fields.remove(key);
    } else if key == "properties" && !value.members().iter().all(|(_, schema)| is_object(schema)) {
        let as_object = |schema: &Json| match schema {
            Json::Object(_) => schema.clone(),
            Json::Bool(false) => Json::from(&json!({"not": {}})),
            _ => Json::Object(Vec::new()),
        };
        fields.set(key, Json::object(value.members().iter().map(|(name, schema)| (name, as_object(schema)))));
    }
}

/// Whether every `$ref` below `part` is a pointer to something in `root`.
fn references_resolve(root: &Json, part: &Json) -> bool {
    let step = |at: &'_ Json, token: &str| -> Option<usize> {
        let token = percent_encoding::percent_decode_str(token)
            .decode_utf8_lossy()
            .replace("~1", "/")
            .replace("~0", "~");
        match at {
            Json::List(_) => token.parse().ok(),
            _ => at.members().iter().position(|(name, _)| *name == token),
        }
    };
    let resolves = |reference: &str| {
        let Some(pointer) = reference.strip_prefix('#') else { return false };
        let target = pointer.split('/').skip(1).try_fold(root, |at, token| {
            let index = step(at, token)?;
            at.items().get(index).or_else(|| Some(&at.members().get(index)?.1))
        });
        target.is_some()
    };
    part.get("$ref").and_then(Json::as_str).is_none_or(resolves)
        && part.items().iter().all(|item| references_resolve(root, item))
        && part.members().iter().all(|(_, value)| references_resolve(root, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_schema(schema: &str) -> Tool {
        let text = format!(r#"{{"name":"t","inputSchema":{schema}}}"#);
        Tool::parse(serde_json::from_str(&text).unwrap(), false).unwrap()
    }

    #[test]
    fn order_counts_only_where_it_has_a_meaning() {
        for (template, is_same) in [
            (r#"{"required":LIST}"#, true),
            (r#"{"properties":{"default":{"items":{"enum":LIST}}}}"#, true),
            (r#"{"$defs":{"x":{"anyOf":[{"type":LIST}]}}}"#, true),
            (r#"{"dependentRequired":{"x":LIST}}"#, true),
            (r#"{"oneOf":LIST}"#, true),
            (r#"{"prefixItems":LIST}"#, false),
            (r#"{"items":LIST}"#, false),
            (r#"{"default":LIST}"#, false),
            (r#"{"default":{"enum":LIST}}"#, false),
            (r#"{"enum":[LIST]}"#, false),
        ] {
            let [pinned, reordered, changed] = [r#"["a","b"]"#, r#"["b","a"]"#, r#"["a","c"]"#]
                .map(|list| with_schema(&template.replace("LIST", list)));
            assert_eq!(reordered.matches(&pinned.canonical), is_same, "{template}");
            assert!(!changed.matches(&pinned.canonical), "{template}");
        }
    }
}
