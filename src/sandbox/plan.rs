//! What a sandbox must protect on this machine, whichever client runs it.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::credentials::{ServerCredentials, entries};
use super::paths::{LISTS, PROJECT_SETTINGS, placed};
use super::{ProtectedPaths, Protection, claude, codex, settings};
use crate::clients::{Client, ClientHomes, SettingsFile};
use crate::config::Config;
use crate::host::real_or_given as real;
use crate::{atomic_file, host, project};

/// What is hidden of a state folder that cannot be hidden whole, because work is done inside it.
const STATE_SECRETS: [&str; 6] =
    ["keys", "installs", "oauth", "store.sqlite", "store.sqlite-wal", "store.sqlite-shm"];
/// In the user's config folder.
const SCRIPT_FOLDER: &str = "intentplane/shell";
/// A program that has such a folder in the home folder also reads a project's, and runs what it says.
const SETTINGS_FOLDERS: [&str; 3] = [".claude", ".cursor", ".vscode"];
const SHELL_SCRIPT: &str = "env.sh";
/// zsh has no variable that names a start-up file, only one that names the folder of all of them.
const ZSH_SCRIPT: &str = "\
# Written by `intentplane setup`.
. \"$ZDOTDIR/env.sh\"
unset ZDOTDIR
if [ -r ~/.zshenv ]; then . ~/.zshenv; fi
";

/// A client that has a sandbox for its shell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sandbox {
    ClaudeCode,
    Codex,
}

impl Sandbox {
    pub(crate) fn of(client: Client) -> Option<Self> {
        match client {
            Client::ClaudeCode => Some(Self::ClaudeCode),
            Client::Codex => Some(Self::Codex),
            _ => None,
        }
    }

    /// The person's own settings, in which the sandbox is configured.
    pub(crate) fn settings_file(self, homes: &ClientHomes) -> PathBuf {
        homes.file(match self {
            Self::ClaudeCode => SettingsFile::ClaudeSettings,
            Self::Codex => SettingsFile::CodexConfig,
        })
    }

    /// Whether `setup` has configured it in these settings.
    pub(crate) fn is_set_up(self, settings: &Value) -> bool {
        match self {
            Self::ClaudeCode => claude::is_set_up(settings),
            Self::Codex => codex::is_set_up(settings),
        }
    }

    /// Puts a host on the client's own list, or takes it off. `None` if the list is not what the client expects.
    pub(crate) fn set_host(self, settings: &mut Value, host: &str, is_allowed: bool) -> Option<()> {
        match self {
            Self::ClaudeCode => claude::set_host(settings, host, is_allowed),
            Self::Codex => codex::set_host(settings, host, is_allowed),
        }
    }

    /// The client's program, if it is on the `PATH`.
    pub(super) fn program(self) -> Option<PathBuf> {
        super::start::on_path(match self {
            Self::ClaudeCode => "claude",
            Self::Codex => "codex",
        })
    }
}

#[derive(Debug)]
pub(crate) struct Plan {
    pub(super) homes: ClientHomes,
    pub(super) state_dir: PathBuf,
    /// Links are followed in all of them, since a sandbox mounts over what a link leads to.
    paths: Vec<(PathBuf, Protection)>,
    pub(super) credentials: ServerCredentials,
    pub(super) hosts: Vec<String>,
    pub(super) projects: Vec<PathBuf>,
    /// The files and folders that `setup` is about to create.
    coming: Vec<PathBuf>,
}

impl Plan {
    /// For this user, with the projects whose settings are searched for credentials and the hosts that are allowed.
    pub(crate) fn new(config: &Config, projects: &[PathBuf], hosts: Vec<String>) -> io::Result<Self> {
        let homes =
            host::client_homes().ok_or_else(|| io::Error::other("no home folder is known; set HOME"))?;
        let paths = ProtectedPaths::here(config)?;
        Ok(Self { hosts, ..Self::of(homes, &host::state_dir()?, paths, &config.path, projects) })
    }

    pub(super) fn of(
        homes: ClientHomes,
        state_dir: &Path,
        mut paths: ProtectedPaths,
        config: &Path,
        projects: &[PathBuf],
    ) -> Self {
        let credentials = ServerCredentials::find(&homes, config, projects);
        credentials.files.iter().for_each(|file| paths.add(file, Protection::Secret));
        for project in projects {
            // These are not where a client's rule for every project would cover them.
            let hooks = project::hooks_folder(project).filter(|folder| folder.is_dir());
            let names = project_names().into_iter().map(|name| project.join(name));
            let links = names.filter(|path| path.is_symlink());
            let elsewhere =
                hooks.into_iter().chain(links).filter(|path| !real(project).starts_with(real(path)));
            elsewhere.for_each(|path| paths.add(&path, Protection::StartUp));
        }
        let state_dir = real(state_dir);
        let holds_work =
            projects.iter().chain([&homes.user]).any(|folder| real(folder).starts_with(&state_dir));
        let mut paths: Vec<_> = paths.iter().map(|(path, protection)| (real(path), protection)).collect();
        if holds_work {
            paths.retain(|(path, _)| *path != state_dir);
            paths.extend(STATE_SECRETS.map(|entry| (state_dir.join(entry), Protection::Secret)));
        }
        // These also say which registry to use, so hiding one for nothing would break an install.
        for file in LISTS.user.hidden_if_secret.iter().map(|path| real(&placed(path, &homes))) {
            let is_secret =
                |line: &str| (line.contains("_auth") || line.contains("_password")) && !line.contains("${");
            if !settings::text(&file).lines().any(is_secret) {
                paths
                    .iter_mut()
                    .filter(|(path, _)| *path == file)
                    .for_each(|(_, kind)| *kind = Protection::StartUp);
            }
        }
        paths.sort();
        paths.dedup_by(|later, earlier| later.0 == earlier.0);
        let coming = [&state_dir, &homes.config.join(SCRIPT_FOLDER), &homes.file(SettingsFile::CodexConfig)];
        let coming = coming.map(|path| real(path)).to_vec();
        Self { homes, state_dir, paths, credentials, hosts: Vec::new(), projects: projects.to_vec(), coming }
    }

    /// Counts a path as present, since it will be by the time that a client starts.
    pub(crate) fn expect_path(&mut self, path: &Path) {
        self.coming.push(real(path));
    }

    /// The folders that a project needs, if only empty, for Codex to keep a command from making them.
    pub(crate) fn settings_folders(&self, project: &Path) -> Vec<PathBuf> {
        let used = SETTINGS_FOLDERS.into_iter().filter(|name| {
            let own = real(&self.homes.user.join(name));
            own.is_dir() || self.is_present(&own)
        });
        used.map(|name| real(&project.join(name))).collect()
    }

    /// The hidden folders that Claude Code makes as it is used. Codex can hide only those that exist at `setup`.
    pub(crate) fn later_folders(&self) -> Vec<PathBuf> {
        if !self.is_present(&real(&self.homes.claude)) {
            return Vec::new();
        }
        let listed =
            LISTS.user.secret.iter().filter(|path| path.starts_with("$CLAUDE/") && !path.contains('.'));
        listed.map(|path| real(&placed(path, &self.homes))).collect()
    }

    /// An empty folder does not count, since Claude Code makes several when it first runs a command.
    pub(super) fn is_present(&self, path: &Path) -> bool {
        path.is_file()
            || entries(path).next().is_some()
            || self.coming.iter().any(|file| file.starts_with(path))
    }

    /// Merges the plan into the person's settings, and returns what they should know about that. `None` if a table
    /// or a list is not what the client expects.
    pub(crate) fn apply(&self, sandbox: Sandbox, settings: &mut Value) -> Option<Vec<String>> {
        match sandbox {
            Sandbox::ClaudeCode => claude::apply(self, settings),
            Sandbox::Codex => codex::apply(self, settings),
        }
    }

    /// The path and the text of the system-wide file that keeps a project from switching the sandbox off.
    pub(crate) fn managed_file(&self, sandbox: Sandbox) -> Option<(&'static str, String)> {
        match sandbox {
            Sandbox::ClaudeCode => claude::managed_file(self),
            Sandbox::Codex => codex::managed_file(self),
        }
    }

    /// Writes the script that the settings have each command read first.
    pub(crate) fn write_scripts(&self) -> io::Result<()> {
        host::create_private_dir(&self.script_folder())?;
        atomic_file::write(&self.script(), include_str!("env.sh"))?;
        atomic_file::write(&self.script_folder().join(".zshenv"), ZSH_SCRIPT)
    }

    /// For when no client's settings name them any more.
    pub(crate) fn remove_scripts(homes: &ClientHomes) {
        drop(std::fs::remove_dir_all(homes.config.join(SCRIPT_FOLDER)));
    }

    pub(crate) fn script_folder(&self) -> PathBuf {
        self.homes.config.join(SCRIPT_FOLDER)
    }

    pub(super) fn script(&self) -> PathBuf {
        self.script_folder().join(SHELL_SCRIPT)
    }

    /// The paths with one of these protections, less those that lie in another of them or in a hidden folder.
    pub(super) fn paths(&self, kinds: &[Protection]) -> Vec<&Path> {
        let is_covered = |path: &Path, own: Protection| {
            self.paths.iter().any(|(folder, kind)| {
                let covers = kinds.contains(kind) || kind.forbids_reading() && !own.forbids_reading();
                covers && path != folder && path.starts_with(folder)
            })
        };
        let listed =
            self.paths.iter().filter(|(path, kind)| kinds.contains(kind) && !is_covered(path, *kind));
        listed.map(|(path, _)| path.as_path()).collect()
    }

    pub(super) fn hidden(&self) -> Vec<&Path> {
        self.paths(&[Protection::Secret, Protection::Credential])
    }

    /// The package caches that builds write to, of those that this user has.
    pub(super) fn caches(&self) -> Vec<String> {
        let cargo = host::variable("CARGO_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        let place = |path: &String| match path.strip_prefix("~/.cargo/").zip(cargo.as_ref()) {
            Some((rest, cargo)) => cargo.join(rest),
            None => placed(path, &self.homes),
        };
        let caches = LISTS.user.caches.iter().map(place).filter(|cache| cache.is_dir());
        caches.filter_map(|cache| self.literal(&real(&cache))).collect()
    }

    /// A path as both clients' settings write it. `None` if they would take it for a pattern.
    pub(super) fn literal(&self, path: &Path) -> Option<String> {
        Some(self.shown(path)).filter(|text| !text.contains(WILDCARDS))
    }

    /// The same for a path that is hidden, where a pattern is allowed.
    pub(super) fn pattern(&self, path: &Path) -> String {
        self.shown(path).replace(WILDCARDS, "?")
    }

    pub(super) fn shown(&self, path: &Path) -> String {
        match path.strip_prefix(real(&self.homes.user)) {
            Ok(rest) => format!("~/{}", rest.display()),
            Err(_) => path.display().to_string(),
        }
    }
}

const WILDCARDS: [char; 4] = ['*', '?', '[', ']'];

/// What is protected at the top of every project, apart from `.git`, which the clients protect themselves.
pub(super) fn project_names() -> BTreeSet<&'static str> {
    let paths = LISTS
        .project
        .start_up
        .iter()
        .map(String::as_str)
        .chain(PROJECT_SETTINGS.map(SettingsFile::usual_path));
    paths.filter_map(|path| path.split('/').next()).filter(|name| *name != ".git").collect()
}
