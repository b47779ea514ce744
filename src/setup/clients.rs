//! The clients, and where each keeps its servers.

use std::fmt;
use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, miette};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Entry, Files, text_of};
use crate::host;
use crate::monitor::watcher::Homes;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Client {
    #[value(alias = "claude")]
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    #[value(alias = "vs-code")]
    Vscode,
    Codex,
}

impl Client {
    pub(crate) const ALL: [Self; 5] =
        [Self::ClaudeCode, Self::ClaudeDesktop, Self::Cursor, Self::Vscode, Self::Codex];

    /// As it is written in a command.
    pub(crate) fn id(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::ClaudeDesktop => "claude-desktop",
            Self::Cursor => "cursor",
            Self::Vscode => "vscode",
            Self::Codex => "codex",
        }
    }
}

impl fmt::Display for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::ClaudeCode => "Claude Code",
            Self::ClaudeDesktop => "Claude Desktop",
            Self::Cursor => "Cursor",
            Self::Vscode => "VS Code",
            Self::Codex => "Codex",
        })
    }
}

/// Widest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Scope {
    User,
    /// One project, in a file of the person's own.
    Local,
    /// One project, in a file that is often under version control.
    Project,
}

/// A table of servers in one of a client's files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub(super) client: Client,
    pub(super) scope: Scope,
    pub(super) file: PathBuf,
    pub(super) keys: Vec<String>,
}

/// This person's folders, and the project that they are in.
pub(crate) struct Site {
    pub(super) homes: Homes,
    /// Where desktop programs keep their settings.
    desktop: PathBuf,
    pub(super) project: PathBuf,
}

impl Site {
    pub(crate) fn here() -> miette::Result<Self> {
        let homes = Homes::of_this_user().ok_or_else(|| miette!("no home folder is known; set HOME"))?;
        let desktop = match cfg!(target_os = "macos") {
            true => homes.user.join("Library/Application Support"),
            false => {
                host::variable("XDG_CONFIG_HOME").map_or_else(|| homes.user.join(".config"), PathBuf::from)
            }
        };
        Ok(Self { homes, desktop, project: std::env::current_dir().into_diagnostic()? })
    }

    pub(crate) fn in_project(self, project: &Path) -> Self {
        Self { project: project.to_owned(), ..self }
    }

    /// The person's own place comes first.
    pub(super) fn places(&self, client: Client) -> Vec<Place> {
        let place = |scope, file: PathBuf, keys: &[&str]| {
            let file = host::real_path(&file).unwrap_or(file);
            Place { client, scope, file, keys: keys.iter().map(|&key| key.to_owned()).collect() }
        };
        let user = |folder: &Path, name, keys| place(Scope::User, folder.join(name), keys);
        let project = |name, keys| place(Scope::Project, self.project.join(name), keys);
        let Homes { claude_state, codex, .. } = &self.homes;
        let mut places = match client {
            Client::ClaudeCode => vec![
                place(Scope::User, claude_state.clone(), &["mcpServers"]),
                place(
                    Scope::Local,
                    claude_state.clone(),
                    &["projects", &text_of(self.repository()), "mcpServers"],
                ),
                project(".mcp.json", &["mcpServers"]),
            ],
            Client::ClaudeDesktop => {
                vec![user(&self.desktop, "Claude/claude_desktop_config.json", &["mcpServers"])]
            }
            Client::Cursor => vec![
                user(&self.homes.user, ".cursor/mcp.json", &["mcpServers"]),
                project(".cursor/mcp.json", &["mcpServers"]),
            ],
            Client::Vscode => vec![
                user(&self.desktop, "Code/User/mcp.json", &["servers"]),
                user(&self.desktop, "Code/User/settings.json", &["mcp", "servers"]),
                project(".vscode/mcp.json", &["servers"]),
            ],
            Client::Codex => {
                vec![
                    user(codex, "config.toml", &["mcp_servers"]),
                    project(".codex/config.toml", &["mcp_servers"]),
                ]
            }
        };
        // In the home folder, the project's file is the person's.
        places.dedup_by(|later, earlier| later.file == earlier.file && later.keys == earlier.keys);
        places
    }

    /// Claude Code files a project under the top of its git repository.
    fn repository(&self) -> &Path {
        self.project.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&self.project)
    }

    /// The servers that a client starts here, the gateway among them.
    pub(crate) fn entries(&self, client: Client, files: &Files) -> miette::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for place in self.places(client) {
            entries.extend(self.entries_at(&place, files)?);
        }
        Ok(entries)
    }

    /// The servers in a file of any client's format.
    pub(crate) fn entries_in(&self, file: &Path) -> miette::Result<Vec<Entry>> {
        let file = file.canonicalize().map_err(|error| miette!("{}: {error}", file.display()))?;
        let shapes: [(Client, &[&str]); 5] = [
            (Client::ClaudeCode, &["mcpServers"]),
            (Client::ClaudeCode, &["projects", &text_of(self.repository()), "mcpServers"]),
            (Client::Vscode, &["servers"]),
            (Client::Vscode, &["mcp", "servers"]),
            (Client::Codex, &["mcp_servers"]),
        ];
        let mut entries = Vec::new();
        for (client, keys) in shapes {
            let keys = keys.iter().map(|&key| key.to_owned()).collect();
            let place = Place { client, scope: Scope::Project, file: file.clone(), keys };
            entries.extend(self.entries_at(&place, &Files::default())?);
        }
        Ok(entries)
    }

    fn entries_at(&self, place: &Place, files: &Files) -> miette::Result<Vec<Entry>> {
        let settings = files.value(&place.file)?;
        let table =
            place.keys.iter().try_fold(&settings, |value, key| value.get(key)).unwrap_or(&Value::Null);
        miette::ensure!(
            table.is_object() || table.is_null(),
            "{}: `{}` must be a table of servers by name",
            place.file.display(),
            place.keys.join(".")
        );
        let is_off = |name: &str| {
            let project = settings.get("projects").and_then(|all| all.get(text_of(self.repository())));
            let off = project.and_then(|project| project.get("disabledMcpServers")?.as_array());
            off.is_some_and(|off| off.iter().any(|other| other == name))
        };
        let servers = table.as_object().into_iter().flatten().filter(|(name, _)| !is_off(name));
        let entries = servers.filter_map(|(name, written)| Entry::read(self, place, name, written));
        Ok(entries.filter(|entry| !self.was_declined(entry, files)).collect())
    }

    /// Claude Code asks before it starts a server that came with a project, and remembers a no.
    fn was_declined(&self, entry: &Entry, files: &Files) -> bool {
        let declines = |settings: &Value| {
            let declined = settings.get("disabledMcpjsonServers").and_then(Value::as_array);
            declined.is_some_and(|names| names.iter().any(|name| *name == entry.name))
        };
        let settings =
            ["settings.json", "settings.local.json"].map(|name| self.project.join(".claude").join(name));
        entry.place.file == self.project.join(".mcp.json")
            && settings.iter().any(|file| files.value(file).is_ok_and(|settings| declines(&settings)))
    }
}
