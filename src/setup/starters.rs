//! Recognising a server that a shipped pack was written for.

use std::path::Path;

use serde::Deserialize;

use super::offers::Tool;
use crate::config::{ActionEntry, Config, Document, Location, Pack};
use crate::json::Json;

const STARTERS: &str = include_str!("../../packs/starters.toml");
/// With fewer tools in common than this, a server must also have the pack's name in its own name or command.
const MIN_SHARED_TOOLS: usize = 4;

#[derive(Deserialize)]
struct File {
    packs: Vec<Starter>,
}

#[derive(Deserialize)]
struct Starter {
    name: String,
    #[serde(default)]
    sources: String,
    folders: Option<String>,
}

pub(super) struct KnownServer {
    pub(super) pack: Pack,
    /// The lines of a `[[packs]]` entry that bind its sources.
    pub(super) sources: String,
    /// The source that also holds the folders among the server's arguments.
    pub(super) folders: Option<String>,
}

pub(super) fn all() -> miette::Result<Vec<KnownServer>> {
    let file: File = Document::new("packs/starters.toml", STARTERS).toml()?;
    let load = |Starter { name, sources, folders }| {
        Ok(KnownServer { pack: Pack::load(&name, Path::new("/"))?, sources, folders })
    };
    file.packs.into_iter().map(load).collect()
}

/// For a server that only the hook sees: the entries that bind the pack which knows this call, if one does.
pub(crate) fn pack_entries(config: &Config, server: &str, tool: &str, arguments: &Json) -> Option<String> {
    let file: File = Document::new("packs/starters.toml", STARTERS).toml().ok()?;
    let words = server.to_lowercase();
    let is_named = |starter: &Starter| {
        words.split(|c: char| !c.is_alphanumeric()).any(|word| word.starts_with(&starter.name))
            || tool.strip_prefix(&starter.name).is_some_and(|rest| rest.starts_with('_'))
    };
    let keys: Vec<_> = arguments.members().iter().map(|(key, _)| key.as_str()).collect();
    // As in `init`, the catalogue comes first. A call that both take goes by the server's name.
    let reviews = crate::catalog::for_call(tool, arguments);
    if reviews
        .iter()
        .any(|review| review.server.split('-').next_back().is_some_and(|name| words.contains(name)))
    {
        return None;
    }
    let is_reviewed = !reviews.is_empty() && !keys.is_empty();
    let knows_call = |starter: &Starter| {
        Pack::load(&starter.name, Path::new("/")).is_ok_and(|Pack { manifest, .. }| {
            (!is_reviewed && manifest.passthrough.iter().any(|name| name == tool))
                || manifest.actions.values().any(|it| it.tool.as_deref() == Some(tool) && takes(it, &keys))
        })
    };
    let Starter { name, mut sources, folders } = file.packs.into_iter().filter(is_named).find(knows_call)?;
    // The folders that the person has added to the project count here too.
    if let Some((source, Location::Patterns(patterns))) =
        folders.zip(config.registries.get("project").map(|registry| &registry.location))
    {
        sources += &format!("sources.{source}.roots = {}\n", toml::Value::try_from(&patterns.roots).ok()?);
    }
    let is_listed = config.servers.iter().any(|listed| listed.name == server);
    let server = toml::Value::from(server);
    let entry =
        if is_listed { String::new() } else { format!("[[servers]]\nname = {server}\nwrapped = true\n") };
    Some(format!("{entry}[[packs]]\nuse = \"{name}\"\nserver = {server}\n{sources}"))
}

impl KnownServer {
    /// `launch` is the server's name and its command or URL.
    pub(super) fn recognises(&self, launch: &str, tools: &[Tool]) -> bool {
        let shared = tools.iter().filter(|tool| self.passes(tool) || self.action(tool).is_some()).count();
        let is_named = launch.to_lowercase().contains(&self.pack.manifest.name);
        shared > 0
            && shared * 3 >= tools.len()
            && (is_named || (shared >= MIN_SHARED_TOOLS && shared * 4 >= tools.len() * 3))
    }

    pub(super) fn passes(&self, tool: &Tool) -> bool {
        self.pack.manifest.passthrough.contains(&tool.name)
    }

    /// The tool's action, and whether its contract fits this version of the tool.
    pub(super) fn action(&self, tool: &Tool) -> Option<(&str, bool)> {
        let mut actions = self.pack.manifest.actions.iter();
        let (name, action) = actions.find(|(_, action)| action.tool.as_ref() == Some(&tool.name))?;
        Some((name.get_ref(), fits(action, tool)))
    }
}

/// A pack refuses an argument that it does not know, and a call without one that it needs.
fn fits(action: &ActionEntry, tool: &Tool) -> bool {
    let properties = tool.definition.get("inputSchema").and_then(|schema| schema.get("properties"));
    let offered: Vec<_> =
        properties.map_or(&[][..], Json::members).iter().map(|(name, _)| name.as_str()).collect();
    takes(action, &offered)
}

fn takes(action: &ActionEntry, offered: &[&str]) -> bool {
    let first_key = |path: &str| path.split(['.', '[']).next().unwrap_or_default().to_owned();
    let params: Vec<_> = (action.params.iter())
        .map(|(name, param)| {
            (first_key(param.path.as_ref().unwrap_or(name.get_ref())), param.required.unwrap_or(true))
        })
        .collect();
    let is_known = |name: &&str| {
        params.iter().any(|(key, _)| key == name) || action.free.iter().any(|path| first_key(path) == *name)
    };
    offered.iter().all(is_known)
        && params.iter().all(|(key, required)| !required || offered.contains(&key.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hook_leaves_a_call_that_the_catalogue_knows_to_the_catalogue() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("intentplane.toml");
        let config = Config::from_document(&Document::new("", ""), path, &Pack::load).unwrap();
        let has_pack = |server: &str, tool: &str, arguments: &str| {
            pack_entries(&config, server, tool, &Json::parse(arguments).unwrap()).is_some()
        };
        assert!(has_pack("github", "get_file_contents", r#"{"owner":"a","repo":"b","path":"c"}"#));
        assert!(!has_pack("github", "get_file_contents", r#"{"project_id":"7","file_path":"c"}"#));
        assert!(has_pack("github", "search_repositories", "{}"));
        assert!(!has_pack("github-gitlab", "search_repositories", "{}"));
    }
}
