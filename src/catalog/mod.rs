//! Reviewed contracts for the tools of widely used servers, found by a tool's signature. `catalog/README.md` has the format.
//!
//! A look-up scans the lines of the index, and parses only the file of a server that has the tool.

mod signature;

#[cfg(test)]
mod tests;

use include_dir::{Dir, include_dir};
use toml::{Table, Value};

use crate::json::Json;

static SERVERS: Dir = include_dir!("$CARGO_MANIFEST_DIR/catalog/servers");
const INDEX: &str = include_str!("../../catalog/signatures.tsv");

/// The reviewed keys of one tool's `[[tools]]` entry.
pub(crate) struct Review {
    pub(crate) server: &'static str,
    pub(crate) entry: Table,
    /// Whether the tool says of itself exactly what the reviewed one did.
    pub(crate) is_exact: bool,
}

/// One line of the index.
struct Signature {
    tool: &'static str,
    server: &'static str,
    digest: &'static str,
    arguments: &'static str,
}

fn signatures() -> impl Iterator<Item = Signature> {
    INDEX.lines().filter_map(|line| {
        let mut cells = line.split('\t');
        Some(Signature {
            tool: cells.next()?,
            server: cells.next()?,
            digest: cells.next()?,
            arguments: cells.next()?,
        })
    })
}

/// The reviews of tools that have this name and just these arguments.
pub(crate) fn for_definition(name: &str, definition: &Json) -> Vec<Review> {
    let named: Vec<_> = signatures().filter(|known| known.tool == name).collect();
    if named.is_empty() {
        return Vec::new();
    }
    let arguments = signature::arguments(definition.get("inputSchema").unwrap_or(&Json::Null));
    let digest = signature::digest(definition);
    let fitting = named.iter().filter(|known| known.arguments == arguments);
    fitting
        .filter_map(|known| {
            Some(Review { server: known.server, entry: known.entry()?, is_exact: known.digest == digest })
        })
        .collect()
}

/// The reviews of tools that could take this call, for the hook, which sees no definition.
pub(crate) fn for_call(name: &str, arguments: &Json) -> Vec<Review> {
    // A name like `search` is every server's.
    let is_distinctive = name.contains(['_', '-']);
    let takes_all = |known: &Signature| {
        let paths = signature::paths(known.arguments);
        arguments.members().iter().all(|(key, _)| paths.contains(key))
    };
    let fitting = signatures().filter(|known| is_distinctive && known.tool == name).filter(takes_all);
    fitting
        .filter_map(|known| Some(Review { server: known.server, entry: known.entry()?, is_exact: false }))
        .collect()
}

/// How a reviewed tool fills `seen:NAME`. Such a name starts with its server's.
pub(crate) fn yield_entry(name: &str) -> Option<Value> {
    let file = server_file(name.split_once('_')?.0)?;
    file.get("tools")?.as_array()?.iter().find_map(|group| group.get("yields")?.get(name)).cloned()
}

fn server_file(server: &str) -> Option<Table> {
    SERVERS.get_file(format!("{server}.toml"))?.contents_utf8()?.parse().ok()
}

impl Signature {
    /// The file's own keys, then those of the tool's group, without the paths that the tool does not take.
    fn entry(&self) -> Option<Table> {
        let mut entry = server_file(self.server)?;
        let groups = entry.remove("tools")?;
        let has_tool = |group: &&Table| {
            let names = group.get("names").and_then(Value::as_str).unwrap_or_default();
            names.split_whitespace().any(|name| name == self.tool)
        };
        let group = groups.as_array()?.iter().filter_map(Value::as_table).find(has_tool)?;
        for (key, value) in group.iter().filter(|(key, _)| *key != "names") {
            match (entry.get_mut(key), value) {
                (Some(Value::Table(shared)), Value::Table(own)) => shared.extend(own.clone()),
                _ => drop(entry.insert(key.clone(), value.clone())),
            }
        }
        let paths = signature::paths(self.arguments);
        for key in ["targets", "raises"] {
            if let Some(Value::Table(by_path)) = entry.get_mut(key) {
                by_path.retain(|path, _| paths.contains(&path.replace("[]", "")));
            }
        }
        entry.retain(|_, value| value.as_table().is_none_or(|table| !table.is_empty()));
        Some(entry)
    }
}
