//! A server's tools as TOML: a shipped pack where one fits, and an entry for each other tool.

use std::fmt::Write;

use toml_edit::Key;

use super::draft::{list, quoted};
use super::offers::Tool;
use super::starters::KnownServer;
use crate::decide::ToolEffect;
use crate::infer;

/// How a server's tools are decided.
#[derive(Default)]
pub(crate) struct ToolPlan {
    pub(crate) pack: Option<String>,
    pub(crate) by_pack: usize,
    pub(crate) reviewed: usize,
    pub(crate) inferred: usize,
}

/// `folders` are those that the person gave the server as arguments.
pub(super) fn draft(
    server: &str,
    tools: &[Tool],
    known: Option<&KnownServer>,
    folders: &[String],
) -> (String, ToolPlan) {
    let entry = |tool: &Tool| infer::entry(&infer::Tool { name: &tool.name, definition: &tool.definition });
    let entries: Vec<_> = tools.iter().map(entry).collect();
    let is_reviewed = |entry: &toml::Table| entry.contains_key("catalog");
    // Two servers may share their tools' names, and the catalogue compares the arguments too.
    let known =
        known.filter(|_| entries.iter().filter(|entry| is_reviewed(entry)).count() * 2 <= tools.len());
    let mut text = known.map(|known| pack_entry(server, known, tools, folders)).unwrap_or_default();
    let mut plan =
        ToolPlan { pack: known.map(|known| known.pack.manifest.name.clone()), ..ToolPlan::default() };
    for (tool, entry) in tools.iter().zip(entries) {
        // A pack passes a tool by its name alone, which a dangerous tool can take.
        let effect =
            || infer::profile(&infer::Tool { name: &tool.name, definition: &tool.definition }).effect;
        let passes = |known: &KnownServer| known.passes(tool) && effect() < ToolEffect::Destroy;
        if known.is_some_and(|known| known.action(tool).map_or_else(|| passes(known), |(_, fits)| fits)) {
            plan.by_pack += 1;
            continue;
        }
        if is_reviewed(&entry) {
            plan.reviewed += 1;
        } else {
            plan.inferred += 1;
        }
        text += &tool_entry(server, tool, entry);
    }
    (text, plan)
}

fn pack_entry(server: &str, known: &KnownServer, tools: &[Tool], folders: &[String]) -> String {
    let manifest = &known.pack.manifest;
    let (pack, server) = (quoted(&manifest.name), quoted(server));
    let mut text = format!("\n# {}.\n[[packs]]\nuse = {pack}\nserver = {server}\n", manifest.description);
    for (action, _) in tools.iter().filter_map(|tool| known.action(tool)).filter(|(_, fits)| !fits) {
        let _ = writeln!(text, "actions.{}.enabled = false", Key::new(action));
    }
    text += &known.sources;
    if let Some(source) = &known.folders {
        let _ = writeln!(text, "sources.{source}.roots = {}", list(folders));
    }
    text
}

fn tool_entry(server: &str, tool: &Tool, entry: toml::Table) -> String {
    let mut text = format!("\n[[tools]]\nserver = {}\ntool = {}\n", quoted(server), quoted(&tool.name));
    let mut entry = Vec::from_iter(entry);
    entry.sort_by_key(|(key, _)| (key != "effect", key == "inferred"));
    for (key, value) in entry {
        match value {
            toml::Value::Table(members) => {
                for (name, member) in members {
                    let _ = writeln!(text, "{key}.{} = {member}", Key::new(name));
                }
            }
            value => text += &format!("{key} = {value}\n"),
        }
    }
    text
}
