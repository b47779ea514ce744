//! What a shell command would read, destroy and send, for the hook that decides it.

use std::sync::Arc;

use serde_json::json;

use super::effects::{Access, Effects, FileAccess};
use super::flow::Risk;
use super::machine::Machine;
use super::paths::{self, UNKNOWN};
use super::quote;
use super::rules::Rules;
use super::workspace::Workspace;

/// Paths are clean and absolute. They may hold the shell's wildcards, and `*` where only running would tell.
#[derive(Debug, Default)]
pub struct CommandOutline {
    /// Files that it reads or edits.
    pub used: Vec<String>,
    /// Those of them that it edits.
    pub edited: Vec<String>,
    /// Files whose contents it writes over.
    pub replaced: Vec<String>,
    /// Files and folders that it deletes.
    pub deleted: Vec<String>,
    /// Whether it finds files in every folder below a path, so that a wildcard may stand for any depth.
    pub searches: bool,
    /// The working folder and the arguments of each run of git.
    pub git: Vec<(String, Vec<String>)>,
    /// The commands that destroy something that is not a file here, such as a database.
    pub destructive: Vec<String>,
    /// All that it sends to other machines, but for logins.
    pub sent: Vec<String>,
}

impl CommandOutline {
    /// Reads a command that starts in the folder `cwd`.
    pub fn of(command: &str, cwd: &str, machine: Machine, rules: &Rules) -> Self {
        let mut workspace = Workspace::new(Arc::new(machine));
        workspace.enter(cwd);
        let effects = Effects::of_call("Bash", &json!({"command": command}), &workspace, rules);
        let runs = |programs: &[&str]| {
            effects.commands.iter().filter_map(|words| words.first()).any(|name| programs.contains(&&**name))
        };
        // For `git clean` and the like this stands for files that only git can name.
        let is_left_to_git = |path: &str| {
            effects.git.iter().any(|(folder, _)| path == format!("{folder}/./{UNKNOWN}")) && !runs(&["find"])
        };
        let touched = |is_wanted: fn(&FileAccess) -> bool| {
            let touches = effects.touches.iter().filter(|touch| is_wanted(touch));
            known(touches.map(|touch| &touch.path).filter(|path| !is_left_to_git(path)))
        };
        let destroying = || rules.risks.iter().filter(|rule| rule.kind == Risk::Destroys);
        let destructive = effects.commands.iter().filter(|words| destroying().any(|rule| rule.lists(words)));
        let payloads = effects.messages.iter().flat_map(|message| &message.payload);
        Self {
            used: touched(|touch| !matches!(touch.access, Access::List | Access::Delete | Access::Replace)),
            edited: touched(|touch| touch.access == Access::Write && touch.is_path),
            replaced: [touched(|touch| touch.access == Access::Replace), known(effects.targets.iter())]
                .concat(),
            deleted: touched(|touch| touch.access == Access::Delete && !touch.if_unset),
            searches: runs(&["find", "fd", "fdfind"]),
            destructive: destructive.map(|words| quote(&words.join(" "))).collect(),
            sent: payloads.map(|(_, text)| text.clone()).collect(),
            git: effects.git.iter().filter(|(folder, _)| !folder.contains('\0')).cloned().collect(),
        }
    }
}

/// The paths whose start is known.
fn known<'a>(paths: impl Iterator<Item = &'a String>) -> Vec<String> {
    let with_wildcards = |path: &String| {
        let mut pieces = path.split('\0');
        let start = pieces.next().unwrap_or_default().to_owned();
        let whole = pieces.fold(start, |whole, piece| whole + "*" + piece.get(1..).unwrap_or_default());
        paths::clean(&whole)
    };
    let mut known: Vec<_> = paths.filter(|path| !path.starts_with("/\0")).map(with_wildcards).collect();
    known.sort();
    known.dedup();
    known
}
