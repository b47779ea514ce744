//! Inferring a contract from a tool's name, description, schema and annotations. No model takes part.
//!
//! The word lists are in `policies/infer/words.toml`.

mod arguments;
mod effect;
mod literal;
mod reviewed;
mod structure;

#[cfg(test)]
mod tests;

pub(crate) use reviewed::{Proposal, propose};
pub(crate) use structure::parts_of;

use crate::decide::Profile;
use crate::event::short_hash;
use crate::json::Json;

/// A tool as its server defines it.
#[derive(Clone, Copy)]
pub(crate) struct Tool<'a> {
    pub(crate) name: &'a str,
    pub(crate) definition: &'a Json,
}

impl<'a> Tool<'a> {
    fn description(&self) -> &'a str {
        self.definition.get("description").and_then(Json::as_str).unwrap_or_default()
    }

    fn schema(&self) -> &'a Json {
        self.definition.get("inputSchema").unwrap_or(&Json::Null)
    }

    fn hint(&self, name: &str) -> Option<bool> {
        match self.definition.get("annotations")?.get(name)? {
            Json::Bool(hint) => Some(*hint),
            _ => None,
        }
    }

    /// Changes when anything that inference reads does.
    pub(crate) fn digest(&self) -> String {
        let read = ["description", "inputSchema", "annotations"]
            .map(|key| self.definition.get(key).map(Json::canonical));
        short_hash(Json::of(&read).to_string().as_bytes())
    }
}

pub(crate) fn profile(tool: &Tool) -> Profile {
    let name = effect::Name::of(tool);
    let arguments = arguments::of_schema(tool.schema());
    let effect = effect::of(tool, &name, &arguments);
    let mut profile = Profile { effect, results: name.results(effect, &arguments), ..Profile::default() };
    arguments::assign(&mut profile, &name, &arguments);
    profile
}

/// The keys of a tool's `[[tools]]` entry, after `server` and `tool`.
pub(crate) fn entry(tool: &Tool) -> toml::Table {
    let Proposal { profile, further, reviewed_as } = propose(tool.name, Some(tool.definition), &Json::Null);
    let mut entry = toml::Table::try_from(profile).unwrap_or_default();
    entry.extend(further);
    entry.extend(reviewed_as.map(|server| ("catalog".to_owned(), server.into())));
    entry.insert("inferred".to_owned(), tool.digest().into());
    entry
}

/// A definition for a tool of which only one call is known.
pub(crate) fn definition_from(arguments: &Json) -> Json {
    fn schema(value: &Json) -> Json {
        let kind = |name: &str| ("type", Json::from(name));
        match value {
            Json::Object(members) => {
                let properties = Json::object(members.iter().map(|(key, member)| (key, schema(member))));
                Json::object([kind("object"), ("properties", properties)])
            }
            Json::List(items) => {
                let choices = Json::List(items.iter().map(schema).collect());
                Json::object([kind("array"), ("items", Json::object([("anyOf", choices)]))])
            }
            Json::Bool(_) => Json::object([kind("boolean")]),
            Json::Number(_) => Json::object([kind("number")]),
            Json::String(_) | Json::Null => Json::object([kind("string")]),
        }
    }
    Json::object([("inputSchema", schema(arguments))])
}
