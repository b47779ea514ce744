//! Finding the ways round the gateway, and what has stopped working. `status` and `doctor` both report these.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use miette::IntoDiagnostic;
use serde::Serialize;
use serde_json::Value;

use super::entry::{Slot, templates};
use super::plan::deny_edit;
use super::status::{ClientStatus, Coverage};
use super::supervisor::{self, MonitorState, Supervisor};
use super::{
    Client, HookState, Installation, ServerEntry, SettingsFiles, UserFolders, offers, secrets, text_of,
};
use crate::approvals::ApprovalQueue;
use crate::clients::SettingsFile;
use crate::config::server::{ServerConfig, Transport};
use crate::config::{CLIENT, Config, Location, Registry, Route};
use crate::deployment::Deployment;
use crate::host;
use crate::monitor::daemon::DaemonInfo;
use crate::monitor::files::{Folders, shell_word};
use crate::provider::Provider;
use crate::sources::{NoTools, Sources};

/// How far the monitor may be behind a transcript before it counts as silent.
const SILENCE_MS: i64 = 10 * 60 * 1000;
/// How many transcripts are looked at for the newest.
const MAX_TRANSCRIPTS: usize = 100_000;

#[derive(Serialize)]
pub(crate) struct Finding {
    /// `config`, `bypass`, `registry`, `server` or `monitor`.
    pub(crate) kind: &'static str,
    /// Whether something is unguarded or broken. Otherwise the finding is only advice.
    pub(crate) is_problem: bool,
    pub(crate) what: String,
    #[serde(rename = "mend")]
    pub(crate) remedy: String,
}

impl Finding {
    pub(crate) fn unusable_config(config: &Path, error: &miette::Report) -> Self {
        let remedy = format!("`intentplane check --config {}` says more", shell_word(&text_of(config)));
        Self { kind: "config", is_problem: true, what: format!("the config cannot be used: {error}"), remedy }
    }
}

/// How far an examination goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Depth {
    /// Files and the store.
    Stored,
    /// Also the servers, the identity provider, and the registries in databases.
    StartServers,
}

/// What is not enforced in the clients.
pub(crate) fn of_clients(clients: &[ClientStatus]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for ClientStatus { client, config, command, error, hook, servers, .. } in clients {
        let mut add = |kind, is_problem, what, remedy: &str| {
            findings.push(Finding { kind, is_problem, what, remedy: remedy.to_owned() });
        };
        let run = format!("run `{command}`");
        if let Some(error) = error {
            add("bypass", true, format!("{client}'s settings cannot be read: {error}"), "mend that file");
        }
        match hook {
            HookState::Disabled(why) => {
                add("bypass", true, format!("{client} does not run the hook: {why}"), "change that")
            }
            HookState::Untrusted => {
                add("bypass", false, format!("{client} skips the hook"), "start it, and trust the new hooks");
            }
            HookState::Missing if config.is_some() => {
                add("bypass", false, format!("{client} has no hook in this folder"), &run)
            }
            _ => {}
        }
        for server in servers {
            let (name, why) = (&server.name, server.why.as_deref().unwrap_or_default());
            let source = server.file.as_deref().map_or(server.source.clone(), text_of);
            let remedy = if server.needs_setup {
                run.clone()
            } else {
                format!("{why}; change that, or remove the server")
            };
            match server.coverage {
                Coverage::Broken => {
                    add("server", true, format!("{client} cannot start `{name}`: {why}"), &remedy)
                }
                // Trusting the hook is the one step left, and has its own finding.
                Coverage::Watched | Coverage::NotCovered if !server.wrapped => {
                    let what =
                        format!("{client} reaches `{name}` directly, bypassing the gateway ({source})");
                    add("bypass", server.needs_setup || *hook != HookState::Untrusted, what, &remedy);
                }
                Coverage::Enforced if server.needs_setup => {
                    add("bypass", false, format!("{client}'s `{name}` has no wrapper of its own"), &run);
                }
                _ => {}
            }
        }
    }
    findings
}

struct Doctor<'a> {
    folders: &'a UserFolders,
    deployment: &'a Deployment,
    config: &'a Config,
    findings: Vec<Finding>,
}

/// What is wrong with one config and what runs on it.
pub(crate) async fn examine(
    folders: &UserFolders,
    deployment: &Deployment,
    depth: Depth,
) -> miette::Result<Vec<Finding>> {
    let mut doctor = Doctor { folders, deployment, config: &deployment.config, findings: Vec::new() };
    let installed = Installation::all()?;
    let installed: Vec<_> = installed.iter().filter(|it| it.config == deployment.config.path).collect();
    doctor.config()?;
    doctor.registries(&installed, depth).await;
    if depth == Depth::StartServers {
        doctor.sign_in().await;
        doctor.servers().await;
    }
    for notice in deployment.withheld_tools()? {
        doctor.problem("server", notice, "run that command");
    }
    doctor.monitor(&installed)?;
    Ok(doctor.findings)
}

impl Doctor<'_> {
    fn problem(&mut self, kind: &'static str, what: String, remedy: impl Into<String>) {
        self.findings.push(Finding { kind, is_problem: true, what, remedy: remedy.into() });
    }

    fn advise(&mut self, kind: &'static str, what: String, remedy: impl Into<String>) {
        self.findings.push(Finding { kind, is_problem: false, what, remedy: remedy.into() });
    }

    fn command(&self, words: &str) -> String {
        format!("`intentplane {words} --config {}`", shell_word(&text_of(&self.config.path)))
    }

    fn init_command(&self) -> String {
        format!("`intentplane init --out {}`", shell_word(&text_of(&self.config.dir)))
    }

    fn config(&mut self) -> miette::Result<()> {
        let queue = ApprovalQueue::of(self.deployment);
        if self.config.trial {
            self.problem("config", "trial mode is on, so nothing is enforced".into(), "set `trial = false`");
        }
        if !queue.config_is_signed(self.config)? {
            let what = "the config has changed since an approver signed it, so no gateway starts on it";
            self.problem(
                "config",
                what.into(),
                format!("review it, then run {}", self.command("approvals sign-config")),
            );
        }
        if !queue.roster().into_diagnostic()?.is_guarded() {
            let what = "no approver is enrolled, so an agent with a shell could change the config";
            self.advise("config", what.into(), format!("run {}", self.command("approvers enrol NAME")));
        }
        for fault in queue.route_faults(self.config).into_diagnostic()? {
            let remedy = format!("enrol one, or spell them as {} does", self.command("approvers list"));
            self.problem("config", fault, remedy);
        }
        for fault in self.config.approvals.secret_faults() {
            self.problem("config", fault, "set that secret; until then its webhook hears nothing");
        }
        for fault in self.config.linking_faults() {
            self.problem(
                "config",
                fault,
                "register a client for the gateway at the provider, and name it there",
            );
        }
        Ok(())
    }

    async fn sign_in(&mut self) {
        let Some(identity) = &self.config.identity else { return };
        let cause = match Provider::new(identity).keys().await {
            Ok(keys) if !keys.is_empty() => return,
            Ok(_) => "the identity provider has no RS256 or ES256 key".to_owned(),
            Err(error) => error.to_string(),
        };
        self.problem(
            "config",
            format!("nobody can sign in: {cause}"),
            "check `[identity] issuer` and the provider",
        );
    }

    /// People sign in to it from elsewhere, and no client here was set up with it.
    fn is_shared_gateway(&self, installed: &[&Installation]) -> bool {
        self.config.identity.is_some() && installed.is_empty()
    }

    async fn registries(&mut self, installed: &[&Installation], depth: Depth) {
        let sources = Sources::new(Arc::clone(&self.deployment.config), Arc::new(NoTools));
        for (name, registry) in &self.config.registries {
            if (depth == Depth::StartServers || registry.file().is_some())
                && let Err(cause) = sources.inspect(name).await
            {
                self.problem(
                    "registry",
                    format!("`{name}` cannot be read, so calls that need it are refused: {cause}"),
                    "mend the source",
                );
            }
            if let Some((how, remedy)) = self.way_to_write(registry, installed) {
                self.problem("registry", format!("the agent can write the registry `{name}`: {how}"), remedy);
            }
            if let Location::Tool { server, .. } = &registry.location
                && self.config.contracts().any(|contract| contract.server == *server)
            {
                let what =
                    format!("`{name}` is read from `{server}`, where the agent can also change things");
                self.advise("registry", what, "make sure that none of its tools adds such a record unasked");
            }
        }
    }

    fn way_to_write(&self, registry: &Registry, installed: &[&Installation]) -> Option<(String, String)> {
        let given = self.config.servers.iter().flat_map(|server| {
            let words = templates(server).into_iter().filter(|(slot, _)| *slot != Slot::Command);
            words.map(move |(_, word)| (&server.name, word))
        });
        if let Location::Postgres { url, .. } = &registry.location {
            let (server, _) = given.into_iter().find(|(_, word)| *word == url.0)?;
            let remedy = "give that server a role of its own, which cannot write the registry's tables";
            return Some((format!("the server `{server}` has the same database login"), remedy.to_owned()));
        }
        let file = host::real_path(registry.file()?)?;
        let move_it = || format!("move {} to a folder that no server or project includes", file.display());
        let holds_it = |word: &String| {
            let path =
                self.config.dir.join(host::expand_home(word.rsplit('=').next().unwrap_or_default().as_ref()));
            !word.is_empty() && path.canonicalize().is_ok_and(|path| file.starts_with(path))
        };
        if let Some((server, word)) = given.into_iter().find(|(_, word)| holds_it(word)) {
            return Some((format!("the server `{server}` is given {word}"), move_it()));
        }
        if file.metadata().is_ok_and(|file| file.permissions().mode() & 0o002 != 0) {
            return Some((
                "anyone may write its file".to_owned(),
                format!("run `chmod o-w {}`", shell_word(&text_of(&file))),
            ));
        }
        if self.is_shared_gateway(installed) {
            return None;
        }
        let mut projects = installed.iter().map(|it| &it.project).chain([&self.folders.project]);
        let project = projects.find(|project| file.starts_with(project))?;
        let settings = [
            self.folders.homes.file(SettingsFile::ClaudeSettings),
            SettingsFile::ClaudeLocalSettings.in_project(project),
        ];
        let denies = |settings: &PathBuf| {
            let settings = SettingsFiles::default().value(settings).unwrap_or_default();
            let denied = settings.pointer("/permissions/deny").and_then(Value::as_array);
            denied.is_some_and(|denied| registry.file().is_some_and(|file| denied.contains(&deny_edit(file))))
        };
        let is_denied = (!installed.is_empty() && self.config.packs.iter().any(|pack| pack == CLIENT))
            || (installed.iter().all(|it| it.client == Client::ClaudeCode) && settings.iter().any(denies));
        let how =
            format!("it lies in the project {}, and no rule of the client's protects it", project.display());
        (!is_denied)
            .then(|| (how, format!("{}; in Claude Code, `intentplane install` adds a rule", move_it())))
    }

    /// Each server as a client would start it here, or else as the config has it. None that is switched off.
    fn runnable_servers(&self) -> Vec<ServerConfig> {
        let files = SettingsFiles::default();
        let entries: Vec<_> =
            Client::ALL.iter().flat_map(|client| self.folders.entries(*client, &files)).flatten().collect();
        let calls =
            |entry: &&ServerEntry| entry.wrapper.as_ref().is_some_and(|call| call.config == self.config.path);
        let runnable = |server: &ServerConfig| {
            let runs_it = |entry: &&ServerEntry| match entry.wrapper.as_ref().filter(|_| calls(entry)) {
                Some(call) => !entry.is_gateway() && call.server.as_ref() == Some(&server.name),
                None => entry.counterpart(&self.config.servers) == Some(server),
            };
            let own: Vec<_> = entries.iter().filter(runs_it).collect();
            let live = own.iter().find(|entry| entry.may_run());
            if let Some(entry) = live.filter(|entry| calls(entry)) {
                return offers::as_client_starts(&server.name, entry).ok();
            }
            if server.wrapped || (live.is_none() && !own.is_empty()) {
                return None;
            }
            // The secrets are in the server's own entry, or in that of a gateway.
            let mut known = live.map(|entry| secrets::bindings(server, entry)).unwrap_or_default();
            let variables =
                entries.iter().filter(calls).filter_map(|entry| entry.written.get("env")?.as_object());
            known.extend(
                variables
                    .flatten()
                    .filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned()))),
            );
            Some(secrets::bound(server, &known))
        };
        self.config.servers.iter().filter(|server| !server.is_personal()).filter_map(runnable).collect()
    }

    async fn servers(&mut self) {
        let servers = self.runnable_servers();
        for (server, offer) in servers.iter().zip(offers::offers(self.deployment, &servers).await) {
            let (name, word) = (&server.name, shell_word(&server.name));
            let tools = match (offer, &server.transport) {
                (Ok(offer), _) => offer.tools,
                (Err(cause), transport) => {
                    let remedy = match transport {
                        Transport::Http { .. } => format!(
                            "check its `url`; to sign in, run {}",
                            self.command(&format!("login {word}"))
                        ),
                        _ => "check its `command`, `args` and `env`".to_owned(),
                    };
                    self.problem("server", format!("the server `{name}` does not start: {cause}"), remedy);
                    continue;
                }
            };
            let (hidden, shown): (Vec<_>, Vec<_>) =
                tools.iter().partition(|tool| self.config.route(name, &tool.name) == Route::Hidden);
            if shown.is_empty() && !hidden.is_empty() {
                self.problem(
                    "server",
                    format!("the config has no tool of `{name}`"),
                    format!("run {}", self.init_command()),
                );
            } else if !hidden.is_empty() {
                let names: Vec<_> = hidden.iter().map(|tool| tool.name.as_str()).collect();
                let what = format!("`{name}` has tools that the config hides: {}", names.join(", "));
                self.advise("server", what, "give each that you want a `[[tools]]` entry");
            }
        }
    }

    fn monitor(&mut self, installed: &[&Installation]) -> miette::Result<()> {
        if self.is_shared_gateway(installed) {
            return Ok(());
        }
        let is_expected = installed.iter().any(|it| it.monitored);
        let Some(supervisor) = Supervisor::saved()?.filter(|_| is_expected) else {
            if DaemonInfo::all(&Folders::new(None).into_diagnostic()?).is_empty() {
                let remedy = "`intentplane setup` sets it up for Claude Code and Codex";
                self.advise(
                    "monitor",
                    "no monitor runs, so the clients' transcripts and settings are not watched".into(),
                    remedy,
                );
            }
            return Ok(());
        };
        let log = supervisor::log_path()?;
        let restart = format!(
            "see {}, then run `intentplane monitor stop` and `intentplane monitor start`",
            log.display()
        );
        let latest = self
            .deployment
            .store
            .sessions()
            .page(None, 100)
            .into_diagnostic()?
            .iter()
            .map(|it| it.last_ms)
            .max();
        let written = newest_file(self.folders.homes.transcript_folders().into());
        match supervisor.state()? {
            MonitorState::Down => self.problem(
                "monitor",
                "the monitor is not running".into(),
                "run `intentplane monitor start`",
            ),
            MonitorState::Fallback => self.problem(
                "monitor",
                "the monitor failed on its own files, and runs without them".into(),
                restart,
            ),
            MonitorState::Running
                if written > supervisor::installed_ms().max(latest.unwrap_or_default()) + SILENCE_MS =>
            {
                self.problem(
                    "monitor",
                    "the monitor is silent: a client has worked since its last event".into(),
                    restart,
                );
            }
            MonitorState::Running => {}
        }
        Ok(())
    }
}

/// When a transcript was last written, in Unix milliseconds.
fn newest_file(mut folders: Vec<PathBuf>) -> i64 {
    let (mut newest, mut seen) = (0, 0);
    while let Some(folder) = folders.pop().filter(|_| seen < MAX_TRANSCRIPTS) {
        for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            seen += 1;
            match entry.metadata() {
                Ok(file) if file.is_dir() => folders.push(entry.path()),
                Ok(file) if entry.path().extension().is_some_and(|kind| kind == "jsonl") => {
                    newest = newest.max(std::os::unix::fs::MetadataExt::mtime(&file) * 1000);
                }
                _ => {}
            }
        }
    }
    newest
}
