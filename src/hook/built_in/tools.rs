//! What each of the clients' own tools does, read from its input. An argument that is not known here is left alone.

use std::path::{Path, PathBuf};

use intentplane_detect::{CommandOutline, Rules};

use crate::json::Json;
use crate::{disk, host};

/// The tools of packs/client.
pub(in crate::hook) const TOOLS: [&str; 13] = [
    "Read",
    "view_image",
    "Grep",
    "Glob",
    "Edit",
    "MultiEdit",
    "NotebookEdit",
    "Write",
    "apply_patch",
    "Bash",
    "Monitor",
    "WebFetch",
    "WebSearch",
];

/// Tools whose results are the client's or the agent's own words. A subagent's calls are recorded one by one.
const WITHOUT_CONTENT: [&str; 19] = [
    "Edit",
    "MultiEdit",
    "NotebookEdit",
    "Write",
    "apply_patch",
    "Agent",
    "Task",
    "TaskCreate",
    "TaskGet",
    "TaskList",
    "TaskUpdate",
    "TaskStop",
    "TodoWrite",
    "update_plan",
    "ToolSearch",
    "Skill",
    "AskUserQuestion",
    "EnterPlanMode",
    "ExitPlanMode",
];

/// Whether a tool can show the agent what someone else wrote. One that is not known here can.
pub(in crate::hook) fn returns_content(tool: &str) -> bool {
    !WITHOUT_CONTENT.contains(&tool)
}

/// What a tool that runs outside the sandbox does with a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Use {
    Read,
    /// Reads every file below it.
    Search,
    Edit,
    /// Gives it this text, or that of another file, in place of its own.
    Replace(Option<String>),
    Delete,
}

#[derive(Default)]
pub(super) struct Effects {
    /// Absolute, and otherwise as they are written.
    pub(super) files: Vec<(PathBuf, Use)>,
    pub(super) command: Option<(String, CommandOutline)>,
    pub(super) url: Option<String>,
    pub(super) query: Option<String>,
    pub(super) leaves_sandbox: bool,
    /// A path that is one file to some tools, and another to others.
    pub(super) ambiguous: Option<String>,
}

impl Effects {
    pub(super) fn of(tool: &str, input: &Json, cwd: &Path) -> Self {
        let text = |key| input.get(key).and_then(Json::as_str);
        let named = |way: Use| paths_in(input).into_iter().map(move |path| (path, way.clone()));
        let folder = text("path").filter(|path| !path.is_empty()).unwrap_or(".");
        let mut effects = Self::default();
        let files: Vec<_> = match tool {
            "Read" | "view_image" => named(Use::Read).collect(),
            "Edit" | "MultiEdit" | "NotebookEdit" => named(Use::Edit).collect(),
            "Write" => named(Use::Replace(text("content").map(str::to_owned))).collect(),
            "Grep" => vec![(folder.to_owned(), Use::Search)],
            "Glob" => vec![(listed_folder(folder, text("pattern").unwrap_or_default()), Use::Read)],
            "apply_patch" => {
                let mut files = Vec::new();
                input.each_string(&mut |patch| files.extend(patched_files(patch)));
                files
            }
            "WebFetch" | "WebSearch" => {
                (effects.url, effects.query) = (text("url").map(Into::into), text("query").map(Into::into));
                Vec::new()
            }
            _ => {
                effects.url = input.get("ws").and_then(|socket| socket.get("url")?.as_str()).map(as_web_url);
                effects.command = text("command").map(|command| (command.to_owned(), outline(command, cwd)));
                let flag = input.get("dangerouslyDisableSandbox");
                effects.leaves_sandbox =
                    flag.is_some_and(|flag| !matches!(flag, Json::Bool(false) | Json::Null));
                Vec::new()
            }
        };
        // Tools differ in what they trim from a path, and in whether they expand `~`.
        let is_ambiguous = |path: &&String| {
            path.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}') != path.as_str()
                || Path::new(path).starts_with("~") && cwd.join("~").symlink_metadata().is_ok()
        };
        effects.ambiguous = files.iter().map(|(path, _)| path).find(is_ambiguous).cloned();
        let absolute = |path: &str| cwd.join(host::expand_home(Path::new(path)));
        effects.files = files.into_iter().map(|(path, way)| (absolute(&path), way)).collect();
        effects
    }
}

fn outline(command: &str, cwd: &Path) -> CommandOutline {
    CommandOutline::of(command, &cwd.to_string_lossy(), disk::this_machine(&[], &[]), &Rules::shipped())
}

fn as_web_url(socket: &str) -> String {
    socket.strip_prefix("ws").map_or_else(|| socket.to_owned(), |rest| format!("http{rest}"))
}

/// Whether this is a call to a tool that the pack does not have, and names a file.
pub(in crate::hook) fn is_other_file_tool(tool: &str, input: &Json) -> bool {
    !TOOLS.contains(&tool) && !paths_in(input).is_empty()
}

/// Every string under a key that speaks of a path, so that a renamed or added argument still counts.
fn paths_in(input: &Json) -> Vec<String> {
    let mut paths = Vec::new();
    let is_for_paths =
        |key: &str| key.to_ascii_lowercase().contains("path") || ["file", "files"].contains(&key);
    for (_, value) in input.members().iter().filter(|(key, _)| is_for_paths(key)) {
        value.each_string(&mut |path| paths.push(path.to_owned()));
    }
    paths
}

/// The folder in which a pattern's wildcards begin.
fn listed_folder(folder: &str, pattern: &str) -> String {
    let start = pattern.split(['*', '?', '[', '{']).next().unwrap_or_default();
    let start = start.rfind('/').and_then(|at| start.get(..=at)).unwrap_or_default();
    Path::new(folder).join(host::expand_home(Path::new(start))).to_string_lossy().into_owned()
}

/// The files that a patch in Codex's format names. Codex lets a header be indented.
fn patched_files(patch: &str) -> Vec<(String, Use)> {
    let mut files: Vec<(String, Use)> = Vec::new();
    let mut lines = patch.lines().peekable();
    while let Some(line) = lines.next() {
        let Some((header, path)) = line.trim().strip_prefix("*** ").and_then(|rest| rest.split_once(':'))
        else {
            continue;
        };
        let path = path.trim().to_owned();
        let way = match header {
            "Add File" => {
                // Deleting a file and adding it again is how a patch rewrites it.
                files.retain(|(earlier, way)| !(*earlier == path && *way == Use::Delete));
                let added = std::iter::from_fn(|| lines.next_if(|line| line.starts_with('+'))?.get(1..));
                Use::Replace(Some(added.collect::<Vec<_>>().join("\n")))
            }
            "Delete File" => Use::Delete,
            "Move to" => Use::Replace(None),
            "Update File" => Use::Edit,
            unknown if unknown.ends_with("File") || unknown.ends_with(" to") => Use::Replace(None),
            _ => continue,
        };
        files.push((path, way));
    }
    files
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Pack;

    #[test]
    fn the_pack_has_an_action_for_each_tool() {
        let pack = Pack::load("client", Path::new("/")).unwrap();
        let mut bound = Vec::from_iter(pack.manifest.actions.values().filter_map(|it| it.tool.as_deref()));
        let mut known = TOOLS.to_vec();
        bound.sort_unstable();
        known.sort_unstable();
        assert_eq!(bound, known);
    }

    #[test]
    fn every_file_of_a_patch_is_found() {
        let patch = "*** Begin Patch\r\n  *** Update File: a b.rs \r\n*** Move to: ../c.rs\n@@\n-x\n+y\n\
                     *** Delete File: d\n*** Delete File: e\n*** Add File: e\n+one\n+*** Delete File: f\n*** End Patch";
        let expected = [
            ("a b.rs", Use::Edit),
            ("../c.rs", Use::Replace(None)),
            ("d", Use::Delete),
            ("e", Use::Replace(Some("one\n*** Delete File: f".into()))),
        ];
        assert_eq!(patched_files(patch), expected.map(|(path, way)| (path.to_owned(), way)));
    }
}
