//! Finds servers' credentials outside the files that are always hidden: in a project's settings, in copies of the
//! person's own, and in the variables and files that an entry refers to.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use intentplane_detect::{CredentialFiles, CredentialPath};
use intentplane_readers::path::folded;
use intentplane_readers::{pattern, redact};
use regex::{Captures, Regex};
use serde_json::Value;

use super::paths::{LISTS, PROJECT_SETTINGS, placed};
use super::settings::{self, at, members, strings};
use crate::clients::{ClientHomes, SettingsFile};
use crate::host;

/// `${NAME}`, `${NAME:-default}`, VS Code's `${env:NAME}`, and `$NAME` in a shell's command.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    pattern::constant(r"\$\{(?:env:)?([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}|\$([A-Z_][A-Z0-9_]*)")
});
/// A variable that a shell file sets, in the syntax of sh or of fish.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern::constant(r"(?m)\b([A-Za-z_]\w*)=|^\s*(?:set|SETUVAR)(?:\s+-\S+)*\s+([A-Za-z_]\w*)")
});
/// A file in the home folder that a shell file reads.
static SOURCED: LazyLock<Regex> = LazyLock::new(|| {
    pattern::constant(r#"(?m)(?:^|\s)(?:source|\.)\s+"?(?:~|\$HOME|\$\{HOME\})"?/([^\s";]+)"#)
});
/// What a shared file has in the place of a secret.
static STAND_IN: LazyLock<Regex> = LazyLock::new(|| {
    pattern::constant(r"(?i)^\s*$|\$\{|^<.*>$|\byour|xxx|change.?me|replace.?me|^(true|false)$")
});
/// A plugin is at `cache/MARKET/NAME/VERSION`.
const PLUGIN_DEPTH: usize = 3;

#[derive(Debug, Default)]
pub(crate) struct ServerCredentials {
    /// Each of them exists.
    pub(crate) files: BTreeSet<PathBuf>,
    pub(crate) variables: BTreeSet<String>,
}

impl ServerCredentials {
    pub(crate) fn find(homes: &ClientHomes, config: &Path, projects: &[PathBuf]) -> Self {
        let mut search = Search { homes, known: CredentialFiles::shipped(), found: Self::default() };
        let own = SettingsFile::ALL.map(|file| homes.file(file));
        let copies: Vec<_> = own.iter().flat_map(|file| copies_of(file)).collect();
        let profiles = entries(&homes.codex).filter(|file| file.to_string_lossy().ends_with(".config.toml"));
        for file in own.into_iter().chain(profiles).chain([config.to_owned()]) {
            search.settings_file(&file, projects);
        }
        search.found.files.extend(copies);
        // Our config may name a variable anywhere, such as in a store's URL.
        search.references(&settings::read(config).to_string());
        for folder in homes.plugin_folders() {
            let plugins = (0..PLUGIN_DEPTH).fold(vec![folder.join("cache")], |folders, _| {
                folders.iter().flat_map(|folder| entries(folder)).collect()
            });
            for plugin in plugins {
                search.references(&settings::text(&SettingsFile::ClaudeProjectServers.in_project(&plugin)));
            }
        }
        for project in projects {
            for file in PROJECT_SETTINGS {
                search.settings_file(&file.in_project(project), std::slice::from_ref(project));
            }
        }
        search.found.variables.extend(LISTS.variables.clients.iter().cloned());
        search.shell_files(projects);
        search.found
    }

    /// Those of one server of our config, with every variable that its entries set. `launch_now` is in the form of an
    /// entry: while `setup` tries a server, no entry names it yet.
    pub(crate) fn of_server(
        homes: &ClientHomes,
        config: &Path,
        projects: &[PathBuf],
        name: &str,
        launch_now: Value,
    ) -> Self {
        let mut search = Search { homes, known: CredentialFiles::shipped(), found: Self::default() };
        // A Codex entry has these words as JSON in a variable.
        let words = |entry: &Value| entry.to_string().replace('\\', "");
        let launch = format!(r#""--server",{}"#, words(&name.into()));
        let mut own: Vec<_> =
            servers(&settings::read(config)).filter(|it| at(it, "name") == name).cloned().collect();
        for file in SettingsFile::ALL.map(|file| settings::read(&homes.file(file))) {
            let scopes =
                members(at(&file, "projects")).map(|(_, local)| local).chain([&*file, at(&file, "mcp")]);
            own.extend(scopes.flat_map(servers).filter(|entry| words(entry).contains(&launch)).cloned());
        }
        for project in projects {
            for file in PROJECT_SETTINGS.map(|file| settings::read(&file.in_project(project))) {
                let stands_for = |key: &str| own.iter().any(|it| strings(at(it, "args")).last() == Some(key));
                let shared = members(at(&file, "mcpServers"))
                    .filter(|(key, _)| stands_for(key))
                    .map(|(_, entry)| entry);
                let wrapped = servers(&file).filter(|entry| words(entry).contains(&launch));
                own.extend(Vec::from_iter(shared.chain(wrapped).cloned()));
            }
        }
        for entry in own.iter().chain([&launch_now]) {
            search.server(entry, projects);
            search.found.variables.extend(members(at(entry, "env")).map(|(name, _)| name.to_owned()));
        }
        search.found
    }
}

struct Search<'a> {
    homes: &'a ClientHomes,
    known: &'static CredentialFiles,
    found: ServerCredentials,
}

impl Search<'_> {
    /// `folders` are those in which its servers may start.
    fn settings_file(&mut self, file: &Path, folders: &[PathBuf]) {
        let settings = settings::read(file);
        let mut has_secret = members(at(&settings, "env")).any(|(name, value)| is_secret(name, value));
        for server in servers(&settings).chain(servers(at(&settings, "mcp"))) {
            self.server(server, folders);
            has_secret |= holds_secret(server);
        }
        for (project, local) in members(at(&settings, "projects")) {
            servers(local).for_each(|server| self.server(server, &[project.into()]));
        }
        if has_secret {
            self.found.files.insert(file.to_owned());
        }
    }

    fn server(&mut self, server: &Value, folders: &[PathBuf]) {
        self.references(&server.to_string());
        let passed = at(server, "env_vars").as_array().into_iter().flatten();
        let passed = passed.map(|variable| variable.get("name").unwrap_or(variable));
        let headers = members(at(server, "env_http_headers")).map(|(_, name)| name);
        for name in passed.chain(headers).chain([at(server, "bearer_token_env_var")]) {
            self.variable(name.as_str().unwrap_or_default());
        }
        for (name, value) in members(at(server, "env")) {
            // The person's shell is likely to have the same token under the same name.
            if redact::is_secret_field(name) && !name.starts_with("INTENTPLANE_") {
                self.variable(name);
            }
            self.file(name, value.as_str().unwrap_or_default(), folders);
        }
        self.file("--env-file", at(server, "envFile").as_str().unwrap_or_default(), folders);
        let mut before = "";
        for word in strings(at(server, "args")) {
            let (option, value) =
                word.split_once('=').filter(|_| word.starts_with('-')).unwrap_or((before, word));
            // `docker run -e NAME` hands on the client's variable.
            if matches!(option, "-e" | "--env") && !value.contains(char::is_lowercase) {
                self.variable(value);
            }
            self.file(option, value, folders);
            before = if word.starts_with('-') && !word.contains('=') { word } else { "" };
        }
    }

    fn references(&mut self, text: &str) {
        REFERENCE.captures_iter(text).for_each(|found| self.variable(first_group(&found)));
    }

    fn variable(&mut self, name: &str) {
        let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        // Such as `${workspaceFolder}`, which the client fills in.
        let is_clients_own = name.contains(char::is_lowercase) && !redact::may_name_secret(name);
        let is_like = |pattern: &String| intentplane_detect::paths::wildcard(pattern, name);
        if is_name && !is_clients_own && !LISTS.variables.ordinary.iter().any(is_like) {
            self.found.variables.insert(name.to_owned());
        }
    }

    /// Hides the file that a variable or an option names, if its label or its own name says that it holds credentials.
    fn file(&mut self, label: &str, text: &str, folders: &[PathBuf]) {
        let text = text.strip_prefix("${workspaceFolder}/").unwrap_or(text);
        let text = REFERENCE.replace_all(text, |found: &Captures| {
            let value = host::variable(first_group(found)).map(|value| value.to_string_lossy().into_owned());
            value.or_else(|| Some(found.get(2)?.as_str().to_owned())).unwrap_or_default()
        });
        let path =
            text.strip_prefix("~/").map_or_else(|| PathBuf::from(&*text), |rest| self.homes.user.join(rest));
        let is_labelled = label == "--env-file" || label.len() > 2 && redact::may_name_secret(label);
        for file in folders.iter().chain([&self.homes.user]).map(|folder| folder.join(&path)) {
            let kind = self.known.classify(&folded(&file.to_string_lossy()), None);
            let is_known = kind.is_some_and(|kind| kind != CredentialPath::Parent);
            if (is_labelled || is_known) && file.is_file() {
                self.found.files.insert(file);
            }
        }
    }

    /// Taking a variable out of the environment is no use while the file that sets it can be read.
    fn shell_files(&mut self, projects: &[PathBuf]) {
        let mut files: Vec<_> = LISTS.user.shell.iter().map(|path| placed(path, self.homes)).collect();
        files.extend(projects.iter().map(|project| project.join(".envrc")));
        for text in files.clone().iter().map(|file| settings::text(file)) {
            files.extend(SOURCED.captures_iter(&text).map(|found| self.homes.user.join(first_group(&found))));
        }
        for file in files {
            let is_hidden = |found: Captures| self.found.variables.contains(first_group(&found));
            if ASSIGNMENT.captures_iter(&settings::text(&file)).any(is_hidden) {
                self.found.files.insert(file);
            }
        }
    }
}

fn first_group<'a>(found: &Captures<'a>) -> &'a str {
    found.iter().skip(1).flatten().next().map_or("", |group| group.as_str())
}

fn servers(settings: &Value) -> impl Iterator<Item = &Value> {
    ["mcpServers", "mcp_servers", "servers"].into_iter().flat_map(move |key| {
        let servers = at(settings, key);
        members(servers).map(|(_, server)| server).chain(servers.as_array().into_iter().flatten())
    })
}

/// Whether an entry has a secret written out in it.
fn holds_secret(server: &Value) -> bool {
    let words: Vec<_> = strings(at(server, "args")).collect();
    let in_words = words.iter().zip(redact::in_arguments(&words)).filter_map(|(word, span)| word.get(span?));
    let mut named =
        ["env", "headers", "http_headers", "oauth"].into_iter().flat_map(|key| members(at(server, key)));
    in_words.into_iter().any(|secret| !STAND_IN.is_match(secret))
        || named.any(|(name, value)| is_secret(name, value))
        || ["url", "command", "bearer_token"].into_iter().any(|key| is_secret(key, at(server, key)))
}

fn is_secret(name: &str, value: &Value) -> bool {
    let text = value.as_str().unwrap_or_default();
    let in_default =
        |found: Captures| found.get(2).is_some_and(|default| is_secret(name, &default.as_str().into()));
    let is_path = text.starts_with(['/', '~', '.']);
    let is_written_out = redact::is_secret_member(name, text) && !is_path || redact::text(text) != text;
    REFERENCE.captures_iter(text).any(in_default) || is_written_out && !STAND_IN.is_match(text)
}

/// Files such as `config.toml.bak` beside a settings file.
fn copies_of(file: &Path) -> Vec<PathBuf> {
    let is_copy = |other: &PathBuf| {
        let rest = other.to_str().zip(file.to_str()).and_then(|(other, file)| other.strip_prefix(file));
        // A client's lock and its draft of the next version are gone a moment later.
        rest.is_some_and(|rest| !rest.is_empty() && !rest.starts_with(".tmp") && rest != ".lock")
            && other.is_file()
    };
    file.parent().into_iter().flat_map(entries).filter(is_copy).collect()
}

pub(super) fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}
