//! Where each client keeps its servers and its settings.

use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, miette};
use serde::Serialize;
use serde_json::Value;

use super::{ServerEntry, SettingsFiles, text_of};
use crate::clients::{Client, ClientHomes, SettingsFile};
use crate::host;

const CLAUDE_SYSTEM_FOLDER: &str =
    if cfg!(target_os = "macos") { "/Library/Application Support/ClaudeCode" } else { "/etc/claude-code" };
const CODEX_SYSTEM_FOLDER: &str = "/etc/codex";

/// Widest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Scope {
    User,
    /// One project, in a file of the person's own.
    Local,
    /// One project, in a file that is often under version control.
    Project,
}

/// A table of servers in one of a client's files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct ServerTable {
    pub(super) client: Client,
    pub(super) scope: Scope,
    pub(super) file: PathBuf,
    pub(super) keys: Vec<String>,
}

impl ServerTable {
    fn new(client: Client, scope: Scope, file: PathBuf, keys: &[&str]) -> Self {
        let file = host::real_path(&file).unwrap_or(file);
        Self { client, scope, file, keys: keys.iter().map(|&key| key.to_owned()).collect() }
    }
}

/// This person's folders, and the project that they are in.
#[derive(Clone)]
pub(crate) struct UserFolders {
    pub(super) homes: ClientHomes,
    pub(super) project: PathBuf,
}

/// The files of settings that apply in one project. In each list a later file overrides an earlier one.
pub(super) struct Layers {
    /// The person's, then the project's.
    pub(super) own: Vec<(PathBuf, Value)>,
    /// An administrator's, which override those.
    pub(super) managed: Vec<(PathBuf, Value)>,
}

impl Layers {
    pub(super) fn all(&self) -> impl DoubleEndedIterator<Item = &(PathBuf, Value)> {
        self.own.iter().chain(&self.managed)
    }

    /// The value in force at a JSON pointer, and the file that sets it.
    pub(super) fn get(&self, pointer: &str) -> Option<(&Path, &Value)> {
        self.all().rev().find_map(|(file, settings)| Some((file.as_path(), settings.pointer(pointer)?)))
    }

    /// The administrator's file that sets `key` to true, or to a list that holds `item`.
    pub(super) fn managed_switch(&self, key: &str, item: &str) -> Option<&Path> {
        let is_on = |settings: &Value| settings.get(key) == Some(&true.into()) || lists(settings, key, item);
        self.managed.iter().find(|(_, settings)| is_on(settings)).map(|(file, _)| file.as_path())
    }
}

/// Whether the list at `key` holds `item`.
pub(super) fn lists(settings: &Value, key: &str, item: &str) -> bool {
    settings.get(key).and_then(Value::as_array).is_some_and(|items| items.iter().any(|other| other == item))
}

impl UserFolders {
    pub(crate) fn here() -> miette::Result<Self> {
        let homes = host::client_homes().ok_or_else(|| miette!("no home folder is known; set HOME"))?;
        Ok(Self { homes, project: std::env::current_dir().into_diagnostic()? })
    }

    pub(super) fn in_project(&self, project: &Path) -> Self {
        Self { homes: self.homes.clone(), project: project.to_owned() }
    }

    /// Whether the person uses this client.
    pub(crate) fn has(&self, client: Client) -> bool {
        match client {
            Client::ClaudeCode => {
                self.homes.claude.is_dir() || self.homes.file(SettingsFile::ClaudeState).exists()
            }
            Client::Codex => self.homes.codex.is_dir(),
            _ => !self.entries(client, &SettingsFiles::default()).is_ok_and(|entries| entries.is_empty()),
        }
    }

    /// The top of the git checkout that the project is in, or else the project.
    pub(super) fn checkout(&self) -> &Path {
        crate::project::checkout_of(&self.project).unwrap_or(&self.project)
    }

    /// The same, but for a worktree its main checkout. Both clients file a project under this folder.
    pub(super) fn repository(&self) -> PathBuf {
        let checkout = self.checkout();
        let main_checkout = || {
            let link = std::fs::read_to_string(checkout.join(".git")).ok()?;
            let own = checkout.join(link.strip_prefix("gitdir:")?.trim());
            let common = own.join(std::fs::read_to_string(own.join("commondir")).ok()?.trim());
            let common = common.canonicalize().ok()?;
            Some(if common.ends_with(".git") { common.parent()?.to_owned() } else { common })
        };
        main_checkout().unwrap_or_else(|| checkout.to_owned())
    }

    /// The projects that the client has been used in and that still exist.
    pub(super) fn known_projects(
        &self,
        client: Client,
        files: &SettingsFiles,
    ) -> miette::Result<Vec<PathBuf>> {
        let file = match client {
            Client::ClaudeCode => SettingsFile::ClaudeState,
            Client::Codex => SettingsFile::CodexConfig,
            _ => return Ok(Vec::new()),
        };
        let settings = files.value(&self.homes.file(file))?;
        let projects = settings.get("projects").and_then(Value::as_object).into_iter().flatten();
        let folders = projects.map(|(folder, _)| PathBuf::from(folder));
        Ok(folders.filter(|folder| folder.is_absolute() && folder.is_dir()).collect())
    }

    /// Claude Code's table of the person's own servers for this project.
    pub(super) fn local_place(&self) -> ServerTable {
        let (file, project) = (self.homes.file(SettingsFile::ClaudeState), text_of(&self.repository()));
        ServerTable::new(Client::ClaudeCode, Scope::Local, file, &["projects", &project, "mcpServers"])
    }

    /// The person's own place comes first. Of two servers with one name, the one in the later place is used.
    pub(super) fn places(&self, client: Client) -> Vec<ServerTable> {
        let user = |file, key| ServerTable::new(client, Scope::User, self.homes.file(file), key);
        let project = |folder: &Path, file: SettingsFile, key| {
            ServerTable::new(client, Scope::Project, file.in_project(folder), &[key])
        };
        let mut places = Vec::new();
        match client {
            Client::ClaudeCode => {
                places.push(user(SettingsFile::ClaudeState, &["mcpServers"]));
                let folders: Vec<_> = self.project.ancestors().collect();
                let shared =
                    |folder: &&Path| project(folder, SettingsFile::ClaudeProjectServers, "mcpServers");
                places.extend(folders.iter().rev().map(shared));
                places.push(self.local_place());
            }
            Client::ClaudeDesktop => places.push(user(SettingsFile::ClaudeDesktopConfig, &["mcpServers"])),
            Client::Cursor => {
                places.push(user(SettingsFile::CursorServers, &["mcpServers"]));
                places.extend(
                    self.down_from_checkout()
                        .map(|at| project(at, SettingsFile::CursorServers, "mcpServers")),
                );
            }
            Client::Vscode => {
                places.push(user(SettingsFile::VscodeServers, &["servers"]));
                places.push(user(SettingsFile::VscodeSettings, &["mcp", "servers"]));
                places.extend(
                    self.down_from_checkout()
                        .map(|at| project(at, SettingsFile::VscodeProjectServers, "servers")),
                );
            }
            Client::Codex => {
                places.push(user(SettingsFile::CodexConfig, &["mcp_servers"]));
                places.extend(
                    self.down_from_checkout().map(|at| project(at, SettingsFile::CodexConfig, "mcp_servers")),
                );
            }
        }
        // In the home folder, the project's file is the person's.
        let own = places.first().map(|place| place.file.clone());
        places.retain(|place| place.scope != Scope::Project || Some(&place.file) != own.as_ref());
        places
    }

    fn down_from_checkout(&self) -> impl Iterator<Item = &Path> {
        let checkout = self.checkout();
        let folders: Vec<_> =
            self.project.ancestors().filter(|folder| folder.starts_with(checkout)).collect();
        folders.into_iter().rev()
    }

    /// Claude Code passes over a file of settings that it cannot read, and so does this.
    pub(super) fn claude_layers(&self, files: &SettingsFiles) -> Layers {
        let system = Path::new(CLAUDE_SYSTEM_FOLDER);
        let parts = std::fs::read_dir(system.join("managed-settings.d")).into_iter().flatten().flatten();
        let mut managed: Vec<_> = parts.map(|part| part.path()).collect();
        managed.retain(|part| part.extension().is_some_and(|kind| kind == "json"));
        managed.sort();
        managed.insert(0, system.join(SettingsFile::ClaudeManagedSettings.name()));
        // Its copy of the settings that the organisation's server sent.
        managed.push(self.homes.claude.join("remote-settings.json"));
        let mut own = vec![
            self.homes.file(SettingsFile::ClaudeSettings),
            SettingsFile::ClaudeSettings.in_project(&self.project),
            SettingsFile::ClaudeLocalSettings.in_project(&self.project),
            SettingsFile::ClaudeLocalSettings.in_project(&self.repository()),
        ];
        own.dedup();
        Layers { own: readable(own, files), managed: readable(managed, files) }
    }

    /// A project's files count only once the person has trusted it.
    pub(super) fn codex_layers(&self, files: &SettingsFiles) -> Layers {
        let mut own =
            readable(self.places(Client::Codex).into_iter().map(|place| place.file).collect(), files);
        let projects = own.first().and_then(|(_, settings)| settings.get("projects"));
        let level = |folder: &Path| projects?.get(text_of(folder))?.get("trust_level");
        let level =
            level(&self.project).or_else(|| level(self.checkout())).or_else(|| level(&self.repository()));
        if level.is_none_or(|level| level != "trusted") {
            own.truncate(1);
        }
        let managed = [SettingsFile::CodexManagedConfig, SettingsFile::CodexRequirements];
        let managed = managed.map(|file| Path::new(CODEX_SYSTEM_FOLDER).join(file.name()));
        Layers { own, managed: readable(managed.into(), files) }
    }

    /// The servers in a file of any client's format.
    pub(crate) fn entries_in(&self, file: &Path) -> miette::Result<Vec<ServerEntry>> {
        let file = file.canonicalize().map_err(|error| miette!("{}: {error}", file.display()))?;
        let shapes: [(Client, &[&str]); 5] = [
            (Client::ClaudeCode, &["mcpServers"]),
            (Client::ClaudeCode, &["projects", &text_of(&self.repository()), "mcpServers"]),
            (Client::Vscode, &["servers"]),
            (Client::Vscode, &["mcp", "servers"]),
            (Client::Codex, &["mcp_servers"]),
        ];
        let places =
            shapes.map(|(client, keys)| ServerTable::new(client, Scope::Project, file.clone(), keys));
        let files = SettingsFiles::default();
        let mut entries = self.entries_at(&places, &files)?;
        super::inventory::switch_off_in_project(&mut entries, &self.claude_project(&file, &files)?);
        super::inventory::hide_overridden(&mut entries);
        Ok(entries)
    }

    /// What Claude Code's state file has on this project.
    pub(super) fn claude_project(&self, state: &Path, files: &SettingsFiles) -> miette::Result<Value> {
        let state = files.shared_value(state)?;
        let project = state.get("projects").and_then(|all| all.get(text_of(&self.repository())));
        Ok(project.cloned().unwrap_or_default())
    }

    /// The entries as they are written, whether or not the client uses them.
    pub(super) fn entries_at(
        &self,
        places: &[ServerTable],
        files: &SettingsFiles,
    ) -> miette::Result<Vec<ServerEntry>> {
        let mut entries = Vec::new();
        for place in places {
            let settings = files.shared_value(&place.file)?;
            let table =
                place.keys.iter().try_fold(&*settings, |value, key| value.get(key)).unwrap_or(&Value::Null);
            miette::ensure!(
                table.is_object() || table.is_null(),
                "{}: `{}` must be a table of servers by name",
                place.file.display(),
                place.keys.join(".")
            );
            let servers = table.as_object().into_iter().flatten();
            entries.extend(servers.map(|(name, written)| ServerEntry::read(self, place, name, written)));
        }
        Ok(entries)
    }
}

/// The file with which an administrator gives Claude Code the only servers that it may use.
pub(super) fn claude_managed_servers() -> PathBuf {
    Path::new(CLAUDE_SYSTEM_FOLDER).join(SettingsFile::ClaudeManagedServers.name())
}

fn readable(paths: Vec<PathBuf>, files: &SettingsFiles) -> Vec<(PathBuf, Value)> {
    paths.into_iter().filter_map(|path| files.value(&path).ok().map(|settings| (path, settings))).collect()
}
