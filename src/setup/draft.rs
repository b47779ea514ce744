//! Writing a config, and the policy beside it, for the servers that a person already has.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use miette::{IntoDiagnostic, miette};
use toml_edit::{DocumentMut, Key};

use super::confining::{self, SandboxEdits};
use super::contracts::{self, ToolPlan};
use super::entry::{Field, ServerEntry, Slot, input_variable, inputs};
use super::offers::{self, ServerOffer, Tool};
use super::settings::{on_disk, text};
use super::starters::{self, KnownServer};
use super::{installation, secrets};
use crate::config::server::{ServerConfig, Transport};
use crate::config::{CLIENT, Config, DEFAULT_POLICY, Document, Pack};
use crate::deployment::Deployment;
use crate::gateway::edit_config;
use crate::host;
use crate::hosts::{self, Seed};
use crate::text::printable;

const CONFIG: &str = include_str!("templates/intentplane.toml");
const POLICY: &str = include_str!("templates/policy.cedar");
/// As the template names it.
const INFERRED_POLICY: &str = "inferred.cedar";
/// Longer lists get a line for each item.
const LINE_WIDTH: usize = 100;

pub(crate) struct ConfigDraft {
    pub(crate) path: PathBuf,
    config: String,
    policy_path: PathBuf,
    policy: String,
    /// The config as it was, or as a new one starts.
    base: Arc<Config>,
    /// Whether the files differ from those on the disk.
    is_changed: bool,
    /// Whether a file that is no policy of this config's has the name that its policy would get.
    is_policy_in_the_way: bool,
    /// The tools that a client switched off, as `SERVER.TOOL`.
    hidden: Vec<String>,
}

/// A server none of whose tools is in the config yet.
pub(crate) struct NewServer {
    pub(crate) name: String,
    /// Its command line or URL, without secrets.
    pub(crate) launch: String,
    /// Its `[[servers]]` table, unless the config has one.
    table: Option<String>,
    /// With its secrets, so that it can be started; or why it is not started.
    runnable: Result<ServerConfig, String>,
    is_wrapped: bool,
    /// Whether it came with a project, and was not the person's own choice.
    is_the_projects: bool,
    /// The client's entry, if the gateway is to take its place.
    replaces: Option<ServerEntry>,
}

impl ConfigDraft {
    /// Starts a config at `path`, or goes on with the one that is there. Nothing is written yet.
    pub(crate) fn open(path: &Path) -> miette::Result<Self> {
        let (config, loaded, path) = load_or_start(path)?;
        let table: toml::Table = toml::from_str(&config).into_diagnostic()?;
        let named = table.get("policy").and_then(|policy| policy.get("file")?.as_str());
        let policy_path = loaded.dir.join(host::expand_home(named.unwrap_or("policy.cedar").as_ref()));
        let policy = on_disk(&policy_path)?;
        Ok(Self {
            config: if named.is_some() {
                config
            } else {
                format!("{config}\n[policy]\nfile = \"policy.cedar\"\n")
            },
            policy: if policy.is_some() { text(&policy_path, &policy)? } else { POLICY.to_owned() },
            is_changed: !path.exists(),
            is_policy_in_the_way: policy.is_some() && !(path.exists() && named.is_some()),
            base: Arc::new(loaded),
            hidden: Vec::new(),
            policy_path,
            path,
        })
    }

    pub(super) fn config(&self) -> &Config {
        &self.base
    }

    /// Starts the list of hosts. One that exists is never added to, since an agent can write lock files and remotes.
    pub(crate) fn seed_hosts(&mut self) -> miette::Result<Option<Seed>> {
        if self.base.registries.contains_key(hosts::REGISTRY) {
            return Ok(None);
        }
        let seed = hosts::seed(crate::project::folders().last().map(PathBuf::as_path))?;
        let table = Document::new(self.path.display().to_string(), &seed.toml());
        let list = Config::from_document(&table, self.path.clone(), &Pack::load)?.registries;
        let Some(base) = Arc::get_mut(&mut self.base) else { return Ok(None) };
        base.registries.extend(list);
        self.config = format!("{}\n{}", self.config, table.text);
        self.is_changed = true;
        Ok(Some(seed))
    }

    pub(super) fn is_changed_by(&self, sandboxes: &SandboxEdits) -> bool {
        self.config.parse().is_ok_and(|mut config| sandboxes.apply(&mut config))
    }

    pub(super) fn confine(&mut self, sandboxes: &SandboxEdits) -> miette::Result<()> {
        self.is_changed |= self.is_changed_by(sandboxes);
        self.edit(|config| {
            sandboxes.apply(config);
            Some(())
        })
    }

    /// The config's servers that have no tools yet, and each entry that the config lacks.
    pub(crate) fn new_servers(&self, entries: &[ServerEntry]) -> miette::Result<Vec<NewServer>> {
        let config = &self.base;
        let mut new_servers = Vec::new();
        let has_no_tools =
            |server: &&ServerConfig| !server.wrapped && offers::configured(config, &server.name).is_empty();
        for server in config.servers.iter().filter(has_no_tools) {
            let own: Vec<_> =
                entries.iter().filter(|entry| entry.counterpart(&config.servers) == Some(server)).collect();
            let live = own.iter().copied().find(|entry| entry.may_run());
            if live.is_some() || own.is_empty() {
                let bindings = live.map(|entry| secrets::bindings(server, entry)).unwrap_or_default();
                new_servers.push(NewServer::new(server, None, secrets::bound(server, &bindings), live));
            }
        }
        let is_in_config =
            |entry: &ServerEntry| entry.wrapper.as_ref().is_some_and(|call| call.config == config.path);
        let entries: Vec<_> =
            entries.iter().filter(|entry| entry.may_run() && !is_in_config(entry)).collect();
        let mut variables: Vec<_> = config.servers.iter().flat_map(secrets::variables).collect();
        for entry in &entries {
            variables.extend(secrets::variables(&parsed(&server_table("any", entry, &entry.fields))?));
        }
        let mut names: Vec<_> = config.servers.iter().map(|server| server.name.clone()).collect();
        let mut added: Vec<&ServerEntry> = Vec::new();
        for entry in entries.into_iter().filter(|entry| entry.counterpart(&config.servers).is_none()) {
            if added.iter().any(|other| other.name == entry.name && other.fields == entry.fields) {
                continue;
            }
            let told_apart = format!("{}-{}", entry.config_name(), entry.place.client.id());
            let numbered = (2..).map(|count| format!("{told_apart}-{count}"));
            let mut choices = [entry.config_name(), told_apart.clone()].into_iter().chain(numbered);
            let name = choices.find(|name| !names.contains(name)).unwrap_or_default();
            let table = server_table(&name, entry, &secrets::concealed(entry, &name, &mut variables));
            let runnable = parsed(&server_table(&name, entry, &entry.fields))?;
            new_servers.push(NewServer::new(&parsed(&table)?, Some(table), runnable, Some(entry)));
            names.push(name);
            added.push(entry);
        }
        Ok(new_servers)
    }

    /// Starts the servers and adds them with their tools. One that does not start is added without any.
    pub(crate) async fn add(
        &mut self,
        servers: &[NewServer],
    ) -> miette::Result<Vec<Result<ToolPlan, String>>> {
        if servers.is_empty() {
            return Ok(Vec::new());
        }
        self.check_policy_path()?;
        std::fs::create_dir_all(&self.base.dir)
            .map_err(|error| miette!("{}: {error}", self.path.display()))?;
        let deployment =
            Deployment::open_in(load_or_start(&self.path)?.1, host::state_dir().into_diagnostic()?)?;
        let runnable: Vec<_> = servers.iter().filter_map(|server| server.runnable.clone().ok()).collect();
        let mut started = offers::offers(&deployment, &runnable).await.into_iter();
        let (known, mut treatments) = (starters::all()?, Vec::new());
        for server in servers {
            if let Some(table) = &server.table {
                let _ = write!(self.config, "\n# ---- {} ----\n\n[[servers]]\n{table}", server.name);
                self.is_changed = true;
            }
            let mut offer =
                server.runnable.clone().and_then(|_| started.next().unwrap_or(Err(String::new())));
            if let (Err(cause), Ok(runnable), Some(_)) = (&offer, &server.runnable, &server.table)
                && let Some((line, found)) =
                    confining::retry(&deployment, runnable, server.is_the_projects, cause).await
            {
                self.config.push_str(&line);
                offer = Ok(found);
            }
            // One that only its client can start has left its tools in the store, if it has run since.
            let seen = || {
                offers::pinned(&deployment, &server.name)
                    .ok()
                    .filter(|it| server.is_wrapped && !it.tools.is_empty())
            };
            treatments.push(match offer.or_else(|cause| seen().ok_or(cause)) {
                Ok(offer) => {
                    self.is_changed |= !offer.tools.is_empty();
                    if !server.is_wrapped {
                        self.relay(&server.name, &offer.features)?;
                    }
                    Ok(self.add_tools(server, offer, &known))
                }
                Err(cause) => Err(cause),
            });
        }
        Ok(treatments)
    }

    /// Has the hook decide the clients' own tools, unless the config says how already.
    pub(super) fn add_client_pack(&mut self) {
        let config = &self.base;
        if config.servers.iter().any(|server| server.name == CLIENT)
            || config.contracts().any(|contract| contract.server == CLIENT)
        {
            return;
        }
        if !config.registries.contains_key("project") {
            self.config +=
                "\n# The project that is open in the client.\n[registries.project]\nproject = \"folder\"\n";
        }
        self.config += "\n# The client's own tools, which its hook decides.\n[[packs]]\nuse = \"client\"\nserver = \"client\"\n";
        self.is_changed = true;
    }

    fn check_policy_path(&self) -> miette::Result<()> {
        miette::ensure!(
            !self.is_policy_in_the_way,
            "{} is in the way; move it, or keep the config in another folder",
            self.policy_path.display()
        );
        Ok(())
    }

    fn relay(&mut self, server: &str, features: &[&str]) -> miette::Result<()> {
        self.edit(|config| {
            let tables = config.get_mut("servers")?.as_array_of_tables_mut()?;
            let table = tables
                .iter_mut()
                .find(|table| table.get("name").and_then(|name| name.as_str()) == Some(server))?;
            let features: toml_edit::Array = features.iter().copied().chain(["roots"]).collect();
            table.entry("relay").or_insert(toml_edit::value(features));
            Some(())
        })
    }

    fn add_tools(&mut self, server: &NewServer, offer: ServerOffer, known: &[KnownServer]) -> ToolPlan {
        let is_excluded =
            |tool: &Tool| server.replaces.as_ref().is_some_and(|entry| entry.excludes(&tool.name));
        let (excluded, tools): (Vec<_>, Vec<_>) = offer.tools.into_iter().partition(is_excluded);
        self.hidden.extend(excluded.iter().map(|tool| format!("{}.{}", server.name, tool.name)));
        let launch = format!("{} {}", server.name, server.launch);
        let known = known.iter().find(|known| known.recognises(&launch, &tools));
        let (entries, plan) = contracts::draft(&server.name, &tools, known, &server.folders());
        self.config += &entries;
        plan
    }

    fn edit(&mut self, change: impl FnOnce(&mut DocumentMut) -> Option<()>) -> miette::Result<()> {
        let unusual = || miette!("{}: is laid out so that nothing can be added to it", self.path.display());
        let mut document: DocumentMut = self.config.parse().map_err(|_| unusual())?;
        change(&mut document).ok_or_else(unusual)?;
        self.config = document.to_string();
        Ok(())
    }

    /// Writes the files, or leaves them as they were if the result would not load.
    pub(crate) fn write(&mut self) -> miette::Result<Deployment> {
        if !self.is_changed {
            return Deployment::open(&self.path);
        }
        self.check_policy_path()?;
        let hidden = std::mem::take(&mut self.hidden);
        self.edit(|config| {
            for tool in hidden {
                let defaults = config.entry("defaults").or_insert(toml_edit::table()).as_table_like_mut()?;
                defaults
                    .entry("hidden")
                    .or_insert(toml_edit::value(toml_edit::Array::new()))
                    .as_array_mut()?
                    .push(tool);
            }
            Some(())
        })?;
        let inferred_path = self.base.dir.join(INFERRED_POLICY);
        edit_config(
            &host::state_dir().into_diagnostic()?,
            &[&self.path, &self.policy_path, &inferred_path],
            || {
                // Only a new config names it, and a copy that the person has left there stays theirs.
                if !self.path.exists() && !inferred_path.exists() {
                    installation::replace(&inferred_path, &Some(DEFAULT_POLICY.into()))?;
                }
                let old_policy = on_disk(&self.policy_path)?;
                installation::replace(&self.policy_path, &Some(self.policy.clone().into_bytes()))?;
                let document = Document::new(self.path.display().to_string(), &self.config);
                let written = Config::from_document(&document, self.path.clone(), &Pack::load)
                    .and_then(|_| installation::replace(&self.path, &Some(self.config.clone().into_bytes())));
                written.inspect_err(|_| drop(installation::replace(&self.policy_path, &old_policy)))
            },
        )?;
        Deployment::open(&self.path)
    }
}

/// The config's text, the config, and its real path. If there is none yet, they are those of the template.
fn load_or_start(path: &Path) -> miette::Result<(String, Config, PathBuf)> {
    let real = host::real_path(&std::path::absolute(path).into_diagnostic()?);
    let path = real.ok_or_else(|| miette!("{}: not a usable path", path.display()))?;
    if path.exists() {
        return Ok((Document::read(&path)?.text.to_string(), Config::load(&path)?, path));
    }
    // The policy is not on the disk yet either.
    let mut template: DocumentMut = CONFIG.parse().into_diagnostic()?;
    template.remove("policy");
    let document = Document::new(path.display().to_string(), &template.to_string());
    let mut config = Config::from_document(&document, path.clone(), &Pack::load)?;
    config.files.extend(["policy.cedar", INFERRED_POLICY].map(|name| config.dir.join(name)));
    Ok((CONFIG.to_owned(), config, path))
}

impl NewServer {
    /// A server whose command or URL goes into the config.
    fn new(
        server: &ServerConfig,
        table: Option<String>,
        runnable: ServerConfig,
        entry: Option<&ServerEntry>,
    ) -> Self {
        let fields = super::entry::templates(server);
        let shown = fields.iter().filter(|(slot, _)| !matches!(slot, Slot::Variable(_) | Slot::Header(_)));
        let launch = shown.map(|(_, text)| printable(text)).collect::<Vec<_>>().join(" ");
        let mut inputs =
            entry.iter().flat_map(|entry| &entry.fields).flat_map(|field| inputs(&field.written));
        let runnable = match inputs.find(|input| host::variable(&input_variable(input)).is_none()) {
            Some(input) => Err(format!(
                "only VS Code knows the value of ${{input:{input}}}; export it as {}",
                input_variable(input)
            )),
            None => Ok(runnable),
        };
        Self {
            name: server.name.clone(),
            launch,
            table,
            runnable,
            is_wrapped: false,
            is_the_projects: false,
            replaces: entry.cloned(),
        }
    }

    /// A server that its client launches. `live` is its entry, unless the client does not start it.
    pub(super) fn wrapped(name: &str, config: &Config, live: Option<&ServerEntry>) -> Self {
        let is_known = config.servers.iter().any(|server| server.name == name);
        let fields = live.map(|entry| secrets::concealed(entry, name, &mut Vec::new())).unwrap_or_default();
        let shown = fields.iter().filter(|field| !matches!(field.slot, Slot::Variable(_) | Slot::Header(_)));
        Self {
            name: name.to_owned(),
            launch: shown.map(|field| printable(&field.template)).collect::<Vec<_>>().join(" "),
            table: (!is_known).then(|| format!("name = {}\nwrapped = true\n", quoted(name))),
            runnable: live
                .map_or(Err("it is switched off".to_owned()), |entry| offers::as_client_starts(name, entry)),
            is_wrapped: true,
            is_the_projects: live.is_some_and(|entry| entry.place.scope == super::clients::Scope::Project),
            replaces: None,
        }
    }

    /// Its tools are listed in the sandbox that it will have, so that a server which cannot start there shows now.
    pub(super) fn confined(self, sandbox: Option<crate::config::ServerSandbox>) -> Self {
        Self { runnable: self.runnable.map(|server| ServerConfig { sandbox, ..server }), ..self }
    }

    pub(crate) fn is_started(&self) -> bool {
        self.runnable.is_ok()
    }

    /// Whether the config has no table for it.
    pub(super) fn is_missing(&self) -> bool {
        self.table.is_some()
    }

    /// The folders that the person gave the server, as its last arguments.
    fn folders(&self) -> Vec<String> {
        let Ok(ServerConfig { transport: Transport::Stdio { args, .. }, .. }) = &self.runnable else {
            return Vec::new();
        };
        let paths = args.iter().rev().filter_map(|arg| arg.expand().ok());
        let is_folder =
            |path: &String| path.starts_with(['/', '~']) && host::expand_home(path.as_ref()).is_dir();
        let mut folders: Vec<_> = paths.take_while(is_folder).collect();
        folders.reverse();
        folders
    }
}

fn server_table(name: &str, entry: &ServerEntry, fields: &[Field]) -> String {
    let mut table = format!("name = {}\n", quoted(name));
    let is_argument = |field: &&Field| matches!(field.slot, Slot::Argument(_));
    let arguments: Vec<_> = fields.iter().filter(is_argument).map(|field| field.template.clone()).collect();
    for Field { slot, template, .. } in fields {
        let _ = match slot {
            Slot::Command => writeln!(table, "command = {}", quoted(template)),
            Slot::Argument(0) => writeln!(table, "args = {}", list(&arguments)),
            Slot::Argument(_) => Ok(()),
            Slot::Variable(name) => writeln!(table, "env.{} = {}", Key::new(name), quoted(template)),
            Slot::Url => writeln!(table, "url = {}", quoted(template)),
            Slot::Header(name) => writeln!(table, "headers.{} = {}", Key::new(name), quoted(template)),
        };
    }
    if entry.field(&Slot::Url).is_some() {
        table += &oauth_keys(&entry.written);
    }
    table
}

/// The client's OAuth settings for a server, in Claude Code's or Codex's spelling, as keys of our config.
fn oauth_keys(server: &serde_json::Value) -> String {
    let first = |pointers: &[&str]| pointers.iter().find_map(|pointer| server.pointer(pointer));
    let mut keys = String::new();
    if let Some(id) = first(&["/oauth/clientId", "/oauth/client_id"]).and_then(|id| id.as_str()) {
        let _ = writeln!(keys, "oauth.client_id = {}", quoted(id));
    }
    let port = first(&["/oauth/callbackPort", "/oauth/callback_port"]);
    if let Some(port) = port.and_then(|port| u16::try_from(port.as_u64()?).ok()) {
        let _ = writeln!(keys, "oauth.callback_port = {port}");
    }
    // Claude Code's clients are registered with this host, and some servers compare it exactly.
    if first(&["/oauth/clientId", "/oauth/callbackPort"]).is_some() {
        keys += "oauth.callback_host = \"localhost\"\n";
    }
    let scopes = first(&["/oauth/scopes", "/scopes"]).map(|scopes| match scopes.as_array() {
        Some(items) => items.iter().filter_map(|item| item.as_str()).collect(),
        None => Vec::from_iter(scopes.as_str()),
    });
    let scopes: Vec<_> =
        scopes.into_iter().flatten().flat_map(str::split_whitespace).map(str::to_owned).collect();
    if !scopes.is_empty() {
        let _ = writeln!(keys, "oauth.scopes = {}", list(&scopes));
    }
    if let Some(resource) = first(&["/oauth_resource"]).and_then(|resource| resource.as_str()) {
        let _ = writeln!(keys, "oauth.resource = {}", quoted(resource));
    }
    keys
}

fn parsed(table: &str) -> miette::Result<ServerConfig> {
    toml::from_str(table).map_err(|error: toml::de::Error| miette!("{}", error.message()))
}

pub(super) fn quoted(text: &str) -> String {
    toml_edit::Value::from(text).to_string()
}

pub(super) fn list(items: &[String]) -> String {
    let items: Vec<_> = items.iter().map(|item| quoted(item)).collect();
    match format!("[{}]", items.join(", ")) {
        line if line.len() <= LINE_WIDTH => line,
        _ => format!("[\n  {},\n]", items.join(",\n  ")),
    }
}
