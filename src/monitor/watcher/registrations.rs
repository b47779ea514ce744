//! The files in which Claude Code, Codex and Cursor register MCP servers, hooks, skills and plugins.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::{front_matter, hooks};
use crate::clients::{Client, ClientHomes, SettingsFile};
use crate::event::Kind;
use crate::monitor::action::Action;
use crate::monitor::files;
use crate::monitor::lenient_json::{Fields, set};
use crate::{deployment, host, wrapper_entry};
use intentplane_readers::redact;

/// How many entries of one folder of skills, agents or versions are read.
const MAX_ENTRIES: usize = 1000;
/// How many levels of folders below `agents` and `commands` are read.
const MAX_FOLDER_DEPTH: usize = 3;
/// Endings of the variables that change what a server runs or where it connects. Of any other, only
/// the name is kept, since its value may be a secret of any shape.
const RECORDED_VARIABLES: &[&str] = &["URL", "HOST", "PROXY", "PATH", "OPTIONS", "PRELOAD"];

/// The servers that a client's plugins, subagents and skills bring, each after what brings it.
pub(crate) fn other_servers(homes: &ClientHomes, client: Client, project: &Path) -> Vec<(String, String)> {
    let mut scan = Scan::new(homes);
    scan.client(client, true, Some(project));
    let servers = scan.actions.iter().filter(|action| action.kind == Kind::McpRegistration);
    let named = |action: &Action| {
        let source = match (action.body.text("plugin"), action.body.text("source")) {
            ("", file) if file.to_lowercase().ends_with(".md") => file.to_owned(),
            ("", _) => return None,
            (plugin, _) => format!("the plugin `{plugin}`"),
        };
        Some((source, action.body.text("server").to_owned()))
    };
    servers.filter_map(named).collect()
}

fn launch_of(server: &Value) -> Value {
    let shown = |(name, value): (&String, &Value)| {
        let is_recorded = RECORDED_VARIABLES.iter().any(|ending| name.to_uppercase().ends_with(ending));
        (name.clone(), if is_recorded { value.clone() } else { redact::REDACTED.into() })
    };
    let env: Map<_, _> = server.entries("env").map(shown).collect();
    let is_carried = env.contains_key(wrapper_entry::WORDS_VARIABLE);
    json!({
        "command": server.at("command"),
        "args": if is_carried { wrapper_entry::words(server).into() } else { server.at("args").clone() },
        "url": server.at("url"),
        "env": Some(env).filter(|env| !env.is_empty()),
    })
}

/// The entry as it was before `setup`, if it runs our own wrapper with a config that a client was set up with.
fn before_setup(name: &str, server: &Value) -> Option<Value> {
    let call = wrapper_entry::call_in(server)?;
    let ours = std::env::current_exe().ok()?.canonicalize().ok()?.with_file_name(wrapper_entry::PROGRAM);
    let state_dir = host::state_dir().ok()?;
    let is_set_up = call.program == ours
        && deployment::is_installed(&state_dir, &call.config)
        && wrapper_entry::has_usual_options(server, name, &state_dir);
    let mut plain = wrapper_entry::unwrapped(server).filter(|_| is_set_up)?;
    if let Some(env) = plain.get_mut("env").and_then(Value::as_object_mut) {
        env.retain(|name, value| {
            let is_added = ClientHomes::VARIABLES.contains(&name.as_str());
            !(is_added && host::variable(name).is_some_and(|own| value.as_str() == own.to_str()))
        });
    }
    Some(plain)
}

/// Each file and folder that a scan looked at, as it was then. One that was missing counts too.
pub(super) struct Versions(Vec<(PathBuf, Option<Version>)>);

/// Size and the time of the last change of any kind, which, unlike the time of writing, cannot be set back.
type Version = (u64, i64, i64);

impl Versions {
    pub(super) fn are_current(&self) -> bool {
        self.0.iter().all(|(path, then)| version(path) == *then)
    }
}

fn version(path: &Path) -> Option<Version> {
    fs::metadata(path).ok().map(|file| (file.size(), file.ctime(), file.ctime_nsec()))
}

pub(super) struct Scan<'a> {
    homes: &'a ClientHomes,
    actions: Vec<Action>,
    versions: Versions,
    /// The plugin whose files are being read.
    plugin: Option<String>,
}

impl<'a> Scan<'a> {
    pub(super) fn new(homes: &'a ClientHomes) -> Self {
        Self { homes, actions: Vec::new(), versions: Versions(Vec::new()), plugin: None }
    }

    pub(super) fn finish(self) -> (Vec<Action>, Versions) {
        (self.actions, self.versions)
    }

    pub(super) fn client(&mut self, client: Client, of_user: bool, project: Option<&Path>) {
        let homes = self.homes;
        let folders = |user: &Path, name: &str| -> Vec<PathBuf> {
            of_user
                .then(|| user.to_owned())
                .into_iter()
                .chain(project.map(|project| project.join(name)))
                .collect()
        };
        match client {
            Client::ClaudeCode => self.claude(&folders(&homes.claude, ".claude"), project),
            Client::Codex => {
                folders(&homes.codex, ".codex").iter().for_each(|folder| self.codex(folder));
                for folder in folders(&homes.user.join(".agents"), ".agents") {
                    self.skills(&folder);
                }
            }
            Client::ClaudeDesktop | Client::Vscode => {}
            Client::Cursor => {
                for folder in folders(&homes.user.join(".cursor"), ".cursor") {
                    self.file(&folder.join(SettingsFile::CursorServers.name()));
                    self.file(&folder.join(SettingsFile::CursorHooks.name()));
                    self.skills(&folder);
                }
            }
        }
    }

    fn claude(&mut self, folders: &[PathBuf], project: Option<&Path>) {
        let homes = self.homes;
        let state_file = homes.file(SettingsFile::ClaudeState);
        let state = self.file(&state_file);
        if let Some(project) = project {
            let name = project.to_string_lossy();
            let source = format!("{} ({name})", state_file.display());
            self.servers(state.at("projects").at(&name).at("mcpServers"), Path::new(&source));
            self.file(&SettingsFile::ClaudeProjectServers.in_project(project));
        }
        let mut enabled = Map::new();
        for folder in folders {
            for name in
                [SettingsFile::ClaudeSettings, SettingsFile::ClaudeLocalSettings].map(SettingsFile::name)
            {
                let settings = self.file(&folder.join(name));
                enabled
                    .extend(settings.entries("enabledPlugins").map(|(name, on)| (name.clone(), on.clone())));
            }
            self.skills(folder);
        }
        let installed = self.read(&homes.claude.join("plugins/installed_plugins.json"));
        // One that was installed for the user counts until it is switched off.
        for (name, installs) in installed.entries("plugins") {
            if matches!(installs.get(0).unwrap_or(installs).text("scope"), "" | "user") {
                enabled.entry(name).or_insert(true.into());
            }
        }
        for (name, _) in enabled.iter().filter(|(_, on)| **on != false) {
            let installs = installed.at("plugins").at(name);
            let folder = installs.get(0).unwrap_or(installs).at("installPath").as_str().map(PathBuf::from);
            let folder = folder.or_else(|| self.cached(&homes.claude, name));
            self.plugin(name, folder);
        }
    }

    fn codex(&mut self, folder: &Path) {
        let config = self.file(&folder.join(SettingsFile::CodexConfig.name()));
        self.file(&folder.join(SettingsFile::CodexHooks.name()));
        self.skills(folder);
        for (name, _) in config.entries("plugins").filter(|(_, plugin)| plugin.at("enabled") != false) {
            let folder = self.cached(&self.homes.codex, name);
            self.plugin(name, folder);
        }
    }

    /// The newest copy of the plugin `NAME@MARKET` in a client's cache.
    fn cached(&mut self, home: &Path, id: &str) -> Option<PathBuf> {
        let (name, market) = id.split_once('@')?;
        let copies = self.list(&home.join("plugins/cache").join(market).join(name));
        copies
            .into_iter()
            .filter(|copy| copy.is_dir())
            .max_by_key(|copy| version(copy).map(|(_, s, ns)| (s, ns)))
    }

    fn plugin(&mut self, name: &str, folder: Option<PathBuf>) {
        let Some(folder) = folder else {
            return self.actions.push(Action::by_content(Kind::PluginInstall, json!({"name": name})));
        };
        let first = self.actions.len();
        self.plugin = Some(name.to_owned());
        let mut manifest = self.file(&folder.join(".claude-plugin/plugin.json"));
        if manifest.is_null() {
            manifest = self.file(&folder.join(".codex-plugin/plugin.json"));
        }
        // A manifest holds its servers and hooks itself, or names the files that do.
        let named = |key| {
            let paths = manifest.list(key).iter().chain([manifest.at(key)]);
            paths.filter_map(Value::as_str).map(|path| path.trim_start_matches("./"))
        };
        let mut parts: Vec<_> = named("mcpServers").chain(named("hooks")).collect();
        parts.extend([".mcp.json", "hooks/hooks.json"]);
        parts.sort_unstable();
        parts.dedup();
        for path in parts.into_iter().map(|part| folder.join(part)) {
            let settings = self.file(&path);
            if settings.get("mcpServers").is_none() {
                self.servers(&settings, &path);
            }
        }
        self.skills(&folder);
        self.plugin = None;

        let agents = self.list(&folder.join("agents")).into_iter().chain(named("agents").map(PathBuf::from));
        let agents: Vec<_> = agents.filter_map(|path| Some(path.file_stem()?.to_str()?.to_owned())).collect();
        let brought = |kind, key| -> Vec<_> {
            let of_kind = self.actions.iter().skip(first).filter(|action| action.kind == kind);
            of_kind.map(|action| action.body.at(key).clone()).collect()
        };
        let body = json!({
            "name": name,
            "version": manifest.at("version"),
            "source": folder.to_string_lossy(),
            "mcp_servers": brought(Kind::McpRegistration, "server"),
            "hooks": brought(Kind::HookRegistration, "event"),
            "skills": brought(Kind::SkillLoad, "name"),
            "agents": agents,
        });
        self.actions.insert(first, Action::by_content(Kind::PluginInstall, body));
    }

    /// Reads a file of settings, and registers its servers and hooks.
    fn file(&mut self, path: &Path) -> Value {
        let settings = self.read(path);
        self.servers(settings.get("mcpServers").unwrap_or(settings.at("mcp_servers")), path);
        self.hooks(&settings, path);
        settings
    }

    fn servers(&mut self, servers: &Value, source: &Path) {
        for (name, server) in servers.as_object().into_iter().flatten() {
            if server.get("command").or(server.get("url")).is_none() || server.at("enabled") == false {
                continue;
            }
            let mut body = launch_of(server);
            set(&mut body, "server", name.as_str());
            if let Some(plain) = before_setup(name, server) {
                set(&mut body, "unwrapped", launch_of(&plain));
            }
            self.register(Kind::McpRegistration, body, source);
        }
    }

    fn hooks(&mut self, settings: &Value, source: &Path) {
        for hook in hooks::declared_in(settings) {
            self.register(Kind::HookRegistration, hook, source);
        }
    }

    /// Registers a folder's skills, and the hooks and servers of its skills, subagents and commands.
    fn skills(&mut self, parent: &Path) {
        for folder in self.list(&parent.join("skills")) {
            let path = folder.join("SKILL.md");
            self.note(&path);
            if let Some((name, content)) = folder.file_name().zip(files::text(&path)) {
                self.register(
                    Kind::SkillLoad,
                    json!({"name": name.to_string_lossy(), "content": content}),
                    &path,
                );
                self.front_matter(&content, &path);
            }
        }
        self.markdown_files(&parent.join("agents"), MAX_FOLDER_DEPTH);
        self.markdown_files(&parent.join("commands"), MAX_FOLDER_DEPTH);
    }

    fn markdown_files(&mut self, folder: &Path, depth: usize) {
        for path in self.list(folder) {
            if path.extension().is_some_and(|kind| kind.eq_ignore_ascii_case("md")) {
                self.note(&path);
                self.front_matter(&files::text(&path).unwrap_or_default(), &path);
            } else if depth > 0 && path.is_dir() {
                self.markdown_files(&path, depth - 1);
            }
        }
    }

    fn front_matter(&mut self, text: &str, source: &Path) {
        let settings = front_matter::read(text);
        for servers in settings.list("mcpServers").iter().chain([settings.at("mcpServers")]) {
            self.servers(servers, source);
        }
        self.hooks(&settings, source);
    }

    fn register(&mut self, kind: Kind, mut body: Value, source: &Path) {
        set(&mut body, "source", source.to_string_lossy());
        set(&mut body, "plugin", self.plugin.clone());
        self.actions.push(Action::by_content(kind, body));
    }

    fn note(&mut self, path: &Path) {
        self.versions.0.push((path.to_owned(), version(path)));
    }

    fn read(&mut self, path: &Path) -> Value {
        self.note(path);
        if path.extension().is_none_or(|kind| kind != "toml") {
            return files::json(path).unwrap_or_default();
        }
        match files::text(path).map(|text| text.parse::<toml::Table>()) {
            Some(Ok(table)) => serde_json::to_value(table).unwrap_or_default(),
            Some(Err(error)) => {
                tracing::warn!("{}: {}, so what it registers is not seen", path.display(), error.message());
                Value::Null
            }
            None => Value::Null,
        }
    }

    fn list(&mut self, folder: &Path) -> Vec<PathBuf> {
        self.note(folder);
        let entries = fs::read_dir(folder).into_iter().flatten().flatten().take(MAX_ENTRIES);
        let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
        paths.sort();
        paths
    }
}
