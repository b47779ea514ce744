//! What is enforced, only watched, or not covered, for each client in the open project. It starts no server.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use super::clients::{Scope, claude_managed_servers};
use super::confining;
use super::entry::Standing;
use super::plan::{is_default_path, why_not_edited};
use super::{
    Client, HookState, Installation, ServerEntry, SettingsFiles, UserFolders, config_for, offers, text_of,
};
use crate::config::{CLIENT, Config, Route};
use crate::deployment::Deployment;
use crate::host::shell_word;
use crate::mcp::INSTRUCTIONS;
use crate::monitor::daemon::DaemonInfo;
use crate::monitor::files::Folders;
use crate::monitor::watcher::other_servers;
use crate::wrapper_entry::{Form, WrapperCall};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Coverage {
    /// Each call is decided before it runs.
    Enforced,
    /// Calls are recorded and looked at, but no contract decides them.
    Watched,
    NotCovered,
    /// Its wrapper cannot start, so neither can the server.
    Broken,
    /// The client does not start it here.
    Off,
}

#[derive(Serialize)]
pub(crate) struct ClientStatus {
    pub(crate) client: Client,
    /// `None` if it is not set up.
    pub(crate) config: Option<PathBuf>,
    /// The command that sets it up, or brings that up to date.
    pub(crate) command: String,
    /// Why its settings cannot be read.
    pub(crate) error: Option<String>,
    pub(crate) hook: HookState,
    /// Whether its model traffic goes through the monitor.
    pub(crate) proxy: bool,
    pub(crate) built_in_tools: Coverage,
    /// What the probes found in its sandbox. Only `status` runs them.
    pub(crate) shell: Option<crate::sandbox::probe::Report>,
    /// Servers that are in no file that we read, such as connectors.
    pub(crate) other_servers: Coverage,
    pub(crate) servers: Vec<ServerStatus>,
}

#[derive(Serialize)]
pub(crate) struct ServerStatus {
    pub(crate) name: String,
    /// `user`, `local`, `project`, or what else brings it.
    pub(crate) source: String,
    pub(crate) file: Option<PathBuf>,
    pub(crate) coverage: Coverage,
    pub(crate) wrapped: bool,
    /// Its name in the config.
    pub(crate) server: Option<String>,
    /// Why it is not wrapped, or is off or broken.
    pub(crate) why: Option<String>,
    /// How its process is confined.
    pub(crate) sandbox: Option<String>,
    /// Whether running `setup` would put that right.
    pub(crate) needs_setup: bool,
    /// Each tool's contract: `written`, `reviewed` (in the catalogue), `inferred`, `passthrough` or `hidden`.
    pub(crate) tools: BTreeMap<String, &'static str>,
}

/// The clients that the person uses, or that are set up.
pub(crate) fn of_clients(folders: &UserFolders, named: Option<&Path>) -> miette::Result<Vec<ClientStatus>> {
    let installed = Installation::all()?;
    let is_watching =
        Folders::new(None).is_ok_and(|folders| DaemonInfo::all(&folders).iter().any(|it| it.watching));
    let (mut all, mut deployments) = (Vec::new(), Deployments::default());
    for client in Client::ALL {
        let with = |config: &Path| installed.iter().find(|it| it.client == client && it.config == config);
        let own = config_for(client, folders)?;
        let installation = named.and_then(with).or_else(|| with(&own));
        if installation.is_none() && !folders.has(client) {
            continue;
        }
        let config = installation.map(|it| it.config.as_path()).or(named).unwrap_or(&own);
        let flags = installation.and_then(|it| it.choices).unwrap_or_default().flags();
        let command = match is_default_path(config) {
            true => format!("intentplane setup{flags}"),
            false => format!(
                "intentplane install {} --config {}{flags}",
                client.id(),
                shell_word(&text_of(config))
            ),
        };
        let hook = folders.hook_state(client, config);
        let is_watched = hook == HookState::Active || (is_watching && hook != HookState::Unsupported);
        let mut survey =
            Survey { folders, installation, config, hook: &hook, is_watched, deployments: &mut deployments };
        let (servers, error) = match survey.servers(client) {
            Ok(servers) => (servers, None),
            Err(error) => (Vec::new(), Some(error.to_string())),
        };
        all.push(ClientStatus {
            client,
            built_in_tools: survey
                .by_hook(|config| config.contracts().any(|contract| contract.server == CLIENT)),
            other_servers: survey.by_hook(Config::infers),
            config: installation.map(|it| it.config.clone()),
            proxy: installation.is_some_and(Installation::uses_proxy),
            shell: None,
            command,
            error,
            hook,
            servers,
        });
    }
    Ok(all)
}

/// Each config that an entry names, opened once.
#[derive(Default)]
struct Deployments(BTreeMap<PathBuf, Result<Deployment, String>>);

impl Deployments {
    fn get(&mut self, config: &Path) -> Result<&Deployment, &String> {
        let open = || Deployment::open(config).map_err(|error| error.to_string());
        self.0.entry(config.to_owned()).or_insert_with(open).as_ref()
    }
}

struct Survey<'a> {
    folders: &'a UserFolders,
    installation: Option<&'a Installation>,
    config: &'a Path,
    hook: &'a HookState,
    is_watched: bool,
    deployments: &'a mut Deployments,
}

impl Survey<'_> {
    /// The coverage of calls that pass no wrapper.
    fn by_hook(&mut self, is_decided: impl Fn(&Config) -> bool) -> Coverage {
        let decides = |deployment: &Deployment| !deployment.config.trial && is_decided(&deployment.config);
        if *self.hook == HookState::Active && self.deployments.get(self.config).is_ok_and(decides) {
            Coverage::Enforced
        } else if self.is_watched {
            Coverage::Watched
        } else {
            Coverage::NotCovered
        }
    }

    fn servers(&mut self, client: Client) -> miette::Result<Vec<ServerStatus>> {
        let files = SettingsFiles::default();
        let entries = self.folders.entries(client, &files)?;
        let used = entries.iter().filter(|entry| entry.standing != Standing::Overridden);
        let mut servers: Vec<_> = used.map(|entry| self.entry(entry)).collect();
        let mut others = Vec::new();
        if matches!(client, Client::ClaudeCode | Client::Codex) {
            others = other_servers(&self.folders.homes, client, &self.folders.project);
        }
        if client == Client::ClaudeCode {
            let managed = files.value(&claude_managed_servers()).unwrap_or_default();
            let names = managed.get("mcpServers").and_then(Value::as_object).into_iter().flatten();
            others.extend(names.map(|(name, _)| ("your organisation".to_owned(), name.clone())));
        }
        for (source, name) in others {
            let why = Some(format!("it comes from {source}"));
            servers.push(ServerStatus { why, ..self.unwrapped(&name, source) });
        }
        Ok(servers)
    }

    fn unwrapped(&mut self, name: &str, source: String) -> ServerStatus {
        let coverage = self.by_hook(|config| config.infers() || !offers::configured(config, name).is_empty());
        let deployment =
            (coverage == Coverage::Enforced).then(|| self.deployments.get(self.config).ok()).flatten();
        ServerStatus {
            name: name.to_owned(),
            source,
            file: None,
            coverage,
            wrapped: false,
            server: None,
            why: None,
            sandbox: None,
            needs_setup: false,
            tools: deployment.map(|deployment| tools_of(deployment, name)).unwrap_or_default(),
        }
    }

    fn entry(&mut self, entry: &ServerEntry) -> ServerStatus {
        let source = match entry.place.scope {
            Scope::User => "user",
            Scope::Local => "local",
            Scope::Project => "project",
        };
        let mut status = self.unwrapped(&entry.name, source.to_owned());
        status.file = Some(entry.file().to_owned());
        let off = match entry.standing {
            Standing::Banned => entry.stays.as_deref(),
            Standing::Declined => Some("you declined it"),
            _ => entry.is_switched_off.then_some("it is switched off"),
        };
        if let Some(why) = off {
            (status.coverage, status.why) = (Coverage::Off, Some(why.to_owned()));
        } else if let Some(call) = &entry.wrapper {
            self.wrapped(entry, call, &mut status);
        } else {
            let choices = self.installation.and_then(|it| it.choices).unwrap_or_default();
            let is_own = entry.place.scope != Scope::Project;
            let is_edited = is_own || entry.place.client != Client::ClaudeCode;
            status.why = match entry.standing {
                Standing::Pending => Some("you have not yet approved it".to_owned()),
                _ => entry
                    .stays
                    .clone()
                    .or_else(|| why_not_edited(entry.file(), is_own, choices).filter(|_| is_edited)),
            };
            if status.why.is_none()
                && self.installation.is_some()
                && entry.is_remote()
                && !entry.sends_credential()
            {
                status.why =
                    Some("it is remote, and is wrapped only if it answers without a sign-in".to_owned());
            }
            status.needs_setup = status.why.is_none();
            status.sandbox = Some(confining::describe_unwrapped(entry));
        }
        status
    }

    fn wrapped(&mut self, entry: &ServerEntry, call: &WrapperCall, status: &mut ServerStatus) {
        (status.wrapped, status.server, status.needs_setup) = (true, call.server.clone(), true);
        let fault = if call.program.is_absolute() && !call.program.exists() {
            format!("it runs {}, which is gone", call.program.display())
        } else if call.form == Form::StandIn && entry.is_gateway() {
            "the project's .mcp.json no longer has it, or it is no longer approved".to_owned()
        } else if let Some(why) = entry.stays.as_ref().filter(|_| call.form == Form::StandIn) {
            why.clone()
        } else {
            match self.deployments.get(&entry.project.join(&call.config)) {
                Err(error) => {
                    status.needs_setup = !call.config.exists();
                    format!("its config does not load: {error}")
                }
                Ok(Deployment { config, .. })
                    if let Some(name) = &call.server
                        && !config.servers.iter().any(|server| server.name == *name) =>
                {
                    format!("the config has no server `{name}`")
                }
                Ok(deployment) => {
                    let Deployment { config, .. } = deployment;
                    status.tools = match &call.server {
                        Some(server) => tools_of(deployment, server),
                        None => config
                            .servers
                            .iter()
                            .flat_map(|server| tools_of(deployment, &server.name))
                            .collect(),
                    };
                    status.sandbox =
                        call.server.as_ref().and_then(|name| confining::describe(config, name, entry));
                    status.coverage = if config.trial { Coverage::Watched } else { Coverage::Enforced };
                    status.needs_setup =
                        call.server.is_none() && self.installation.is_some_and(|it| it.choices.is_none());
                    status.why = match (config.trial, status.needs_setup) {
                        (true, _) => Some("trial mode is on".to_owned()),
                        (_, true) => Some("it merges the servers, as version 0.1.0 did".to_owned()),
                        _ => None,
                    };
                    return;
                }
            }
        };
        (status.coverage, status.why) = (Coverage::Broken, Some(fault));
    }
}

/// The tools that the server has been seen to offer, or else those that the config names.
fn tools_of(deployment: &Deployment, server: &str) -> BTreeMap<String, &'static str> {
    let Deployment { config, store, id, .. } = deployment;
    let pins = store.pins().of_server(id, server).unwrap_or_default();
    let mut tools: Vec<_> =
        pins.iter().map(|pin| pin.tool.as_str()).filter(|tool| *tool != INSTRUCTIONS).collect();
    if tools.is_empty() {
        tools.extend(offers::configured(config, server));
    }
    let contract = |tool: &str| match config.route(server, tool) {
        Route::Hidden => "hidden",
        Route::Passthrough => "passthrough",
        Route::Decided if config.is_reviewed(server, tool) => "reviewed",
        Route::Decided if config.is_inferred(server, tool) => "inferred",
        Route::Decided => "written",
    };
    tools.into_iter().map(|tool| (tool.to_owned(), contract(tool))).collect()
}
