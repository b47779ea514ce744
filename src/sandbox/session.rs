//! What the hook says and does about the sandbox while a client has a project open.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;

use super::credentials::entries;
use super::plan::project_names;
use super::{Plan, Sandbox, claude, codex, settings};
use crate::config::Config;
use crate::host::real_or_given as real;
use crate::text::printable;

/// How many names one sentence lists.
const MAX_LISTED: usize = 5;
/// A younger placeholder may belong to a sandbox that is about to mount it.
const MIN_PLACEHOLDER_AGE: Duration = Duration::from_secs(1);

/// What is said when a session starts.
pub(crate) struct Notices {
    pub(crate) for_person: Vec<String>,
    /// How the agent gets what the sandbox refuses.
    pub(crate) for_agent: String,
}

/// Readies the project and says what to tell. `None` if `setup` has not switched this client's sandbox on.
pub(crate) fn start(sandbox: Sandbox, config: &Config, project: &Path) -> Option<Notices> {
    let own = settings::read(&sandbox.settings_file(&crate::host::client_homes()?));
    if !sandbox.is_set_up(&own) {
        return None;
    }
    let plan = Plan::new(config, &[project.to_owned()], Vec::new()).ok()?;
    let mut for_person = widenings(sandbox, &plan, project);
    let new = unlisted(sandbox, &plan, &own);
    if !new.is_empty() {
        for_person.push(format!(
            "The sandbox does not protect {} yet. Run `intentplane setup` here.",
            listed(&new)
        ));
    }
    if sandbox == Sandbox::Codex && real(&plan.homes.user).starts_with(real(project)) {
        for_person.push(
            "In your home folder, a command can create start-up files. Start Codex in a project.".to_owned(),
        );
    }
    let for_agent = match sandbox {
        Sandbox::ClaudeCode => "Shell commands run in a sandbox. If it blocks a host that the task needs, call WebFetch on \
             https://HOST/ and say why: the user is asked once, and a yes allows the host for the shell too. The user can \
             also run `intentplane allow host HOST`. Each command has its own localhost: to reach a server that the user \
             runs, ask them to run `intentplane allow host localhost:PORT` and restart \
             Claude Code. .git/config is read-only, so a new branch gets no upstream. Ask to run these outside \
             the sandbox: `git config`, `git push`, `git worktree add`, and a `git pull` that changes hooks or editor \
             settings. Write temporary files to $TMPDIR. Protected names that the project lacks, such as .envrc, show \
             as devices: leave them out of copies and packages."
            .to_owned(),
        Sandbox::Codex => {
            // `git clean` removes the empty folders that `setup` made.
            let (paths, _) = codex::hidden(&own);
            let folders = plan.settings_folders(project);
            for folder in folders.iter().filter(|folder| paths.contains(&plan.shown(folder).as_str())) {
                drop(std::fs::create_dir(folder));
            }
            format!(
                "Shell commands run in a sandbox. If it blocks a host that the task needs, ask the user to run `intentplane \
                 allow host HOST` and restart Codex. Each command has its own localhost: a server that the user runs needs \
                 `intentplane allow host localhost`, which opens all their ports in its place. Docker, SSH and commands that sign in, such as `git push` and `gh`, \
                 fail even with escalation: ask the user to type the command after `!`, or to start `{}`.",
                codex::tools_command()
            )
        }
    };
    Some(Notices { for_person, for_agent })
}

/// A sentence for each of the project's files that switches the sandbox off or widens it.
pub(super) fn widenings(sandbox: Sandbox, plan: &Plan, project: &Path) -> Vec<String> {
    let mut found = match sandbox {
        Sandbox::ClaudeCode => claude::widenings(&plan.homes, project),
        Sandbox::Codex => codex::widenings(&plan.homes, project),
    };
    found.retain(|(_, keys)| !keys.is_empty());
    let sentence = |(file, keys): (PathBuf, Vec<String>)| {
        let is_off = keys
            .iter()
            .any(|key| ["sandbox.enabled", "sandbox_mode", "default_permissions"].contains(&key.as_str()));
        format!(
            "{} {} the sandbox with {}. Remove that unless you trust it; `intentplane status` shows what is open.",
            printable(&plan.shown(&file)),
            if is_off { "switches off" } else { "widens" },
            listed(&keys)
        )
    };
    found.into_iter().map(sentence).collect()
}

/// The credentials, and for Codex the project's files, that have appeared since `setup` wrote these settings.
pub(super) fn unlisted(sandbox: Sandbox, plan: &Plan, own: &Value) -> Vec<String> {
    let (paths, variables) = match sandbox {
        Sandbox::ClaudeCode => claude::hidden(own),
        Sandbox::Codex => codex::hidden(own),
    };
    let files = plan
        .hidden()
        .into_iter()
        .filter(|path| path.exists() && plan.is_present(path))
        .map(|path| plan.pattern(path));
    let mut new: Vec<_> = files.filter(|file| !paths.contains(&file.as_str())).collect();
    if sandbox == Sandbox::Codex {
        let files = codex::project_paths(plan).into_iter().filter(|path| plan.is_present(path));
        new.extend(
            files.filter_map(|path| plan.literal(&path)).filter(|file| !paths.contains(&file.as_str())),
        );
    }
    new.extend(plan.credentials.variables.iter().filter(|name| !variables.contains(&name.as_str())).cloned());
    new
}

pub(super) fn listed(names: &[String]) -> String {
    let mut text = names.iter().take(MAX_LISTED).map(|name| printable(name)).collect::<Vec<_>>().join(", ");
    if names.len() > MAX_LISTED {
        text.push_str(&format!(" and {} more", names.len() - MAX_LISTED));
    }
    text
}

/// Removes the placeholders that a killed command's sandbox has left in the project, such as an empty file named
/// `.claude`. They would be committed, and would keep the real folder from being made.
pub(crate) fn remove_placeholders(project: &Path) {
    let is_placeholder = |file: &PathBuf| {
        file.symlink_metadata().is_ok_and(|it| {
            let is_old =
                it.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age >= MIN_PLACEHOLDER_AGE));
            it.is_file() && it.len() == 0 && it.permissions().mode() & 0o777 == 0o444 && is_old
        })
    };
    let project = real(project);
    let mut left: Vec<_> =
        project_names().into_iter().map(|name| project.join(name)).filter(is_placeholder).collect();
    if left.is_empty() {
        return;
    }
    // Removing one that a running sandbox has mounted would make that name writable there.
    for process in entries("/proc".as_ref()) {
        let mounts =
            std::fs::read_to_string(process.join("mountinfo")).unwrap_or_default().replace("\\040", " ");
        left.retain(|file| !mounts.contains(&format!(" {} ", file.display())));
        if left.is_empty() {
            return;
        }
    }
    left.iter().for_each(|file| drop(std::fs::remove_file(file)));
}
