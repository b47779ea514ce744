//! Finding the ways round the gateway, and what has stopped working.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use miette::IntoDiagnostic;
use serde::Serialize;
use serde_json::Value;

use super::entry::{Slot, templates};
use super::supervisor::{self, MonitorState, Supervisor};
use super::{
    Client, Installation, ServerEntry, SettingsFiles, UserFolders, offers, routing, rules, secrets, text_of,
};
use crate::approvals::ApprovalQueue;
use crate::clients::SettingsFile;
use crate::config::server::Transport;
use crate::config::{Config, Location, Registry, Route};
use crate::deployment::Deployment;
use crate::host;
use crate::monitor::daemon::DaemonInfo;
use crate::monitor::files::{Folders, shell_word};
use crate::monitor::watcher::plugin_servers;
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

struct Doctor<'a> {
    folders: &'a UserFolders,
    deployment: &'a Deployment,
    config: &'a Config,
    findings: Vec<Finding>,
}

pub(crate) async fn examine(folders: &UserFolders, deployment: &Deployment) -> miette::Result<Vec<Finding>> {
    let mut doctor = Doctor { folders, deployment, config: &deployment.config, findings: Vec::new() };
    let installed = Installation::all()?;
    let installed: Vec<_> = installed.iter().filter(|it| it.config == deployment.config.path).collect();
    doctor.config()?;
    for client in Client::ALL {
        doctor.client(client, installed.iter().any(|it| it.client == client));
    }
    doctor.registries(&installed).await;
    doctor.servers().await;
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
        Ok(())
    }

    fn client(&mut self, client: Client, is_installed: bool) {
        let install = self.command(&format!("install {}", client.id()));
        let entries = match self.folders.entries(client, &SettingsFiles::default()) {
            Ok(entries) => entries,
            Err(error) => {
                return self.problem(
                    "bypass",
                    format!("{client}'s settings cannot be read: {error}"),
                    "mend that file",
                );
            }
        };
        for entry in &entries {
            let command = entry.written.get("command").and_then(Value::as_str).map(Path::new);
            if !entry.is_gateway() {
                self.bypass(client, entry, &install);
            } else if let Some(gone) = command.filter(|command| command.is_absolute() && !command.exists()) {
                self.problem(
                    "server",
                    format!("{client} runs {}, which is gone", gone.display()),
                    format!("run {install}"),
                );
            }
        }
        if is_installed && !entries.iter().any(|entry| routing::runs(entry, self.config)) {
            self.advise(
                "bypass",
                format!("{client} does not run this gateway in this folder"),
                format!("run {install}"),
            );
        }
        let plugins = match client {
            Client::ClaudeCode | Client::Codex => {
                plugin_servers(&self.folders.homes, client, &self.folders.project)
            }
            _ => Vec::new(),
        };
        for (plugin, server) in plugins {
            let what = format!(
                "{client}'s plugin `{plugin}` brings the server `{server}`, which bypasses the gateway"
            );
            self.problem(
                "bypass",
                what,
                "add the server to the config, and switch it or the plugin off in the client",
            );
        }
    }

    fn bypass(&mut self, client: Client, entry: &ServerEntry, install: &str) {
        let known = entry.counterpart(&self.config.servers);
        let remedy = match &entry.obstacle {
            Some(obstacle) => format!("{obstacle}; change that, or remove the server"),
            None if known.is_some_and(|server| !offers::configured(self.config, &server.name).is_empty()) => {
                format!("run {install}")
            }
            None => format!("run {}, then {install}", self.init_command()),
        };
        let what = format!(
            "{client} reaches `{}` directly, bypassing the gateway ({})",
            entry.name,
            entry.file().display()
        );
        self.problem("bypass", what, remedy);
    }

    async fn registries(&mut self, installed: &[&Installation]) {
        let sources = Sources::new(Arc::clone(&self.deployment.config), Arc::new(NoTools));
        for (name, registry) in &self.config.registries {
            if let Err(cause) = sources.inspect(name).await {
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
        let mut projects = installed.iter().map(|it| &it.project).chain([&self.folders.project]);
        let project = projects.find(|project| file.starts_with(project))?;
        let settings = [
            self.folders.homes.file(SettingsFile::ClaudeSettings),
            SettingsFile::ClaudeLocalSettings.in_project(project),
        ];
        let denies = |settings: &PathBuf| {
            let settings = SettingsFiles::default().value(settings).unwrap_or_default();
            let denied = settings.pointer("/permissions/deny").and_then(Value::as_array);
            denied.is_some_and(|denied| {
                registry.file().is_some_and(|file| denied.contains(&rules::deny_edit(file)))
            })
        };
        let is_denied =
            installed.iter().all(|it| it.client == Client::ClaudeCode) && settings.iter().any(denies);
        let how =
            format!("it lies in the project {}, and no rule of the client's protects it", project.display());
        (!is_denied)
            .then(|| (how, format!("{}; in Claude Code, `intentplane install` adds a rule", move_it())))
    }

    async fn servers(&mut self) {
        let known = routing::known_secrets(self.folders, self.config);
        let servers: Vec<_> =
            self.config.servers.iter().map(|server| secrets::bound(server, &known)).collect();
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
                        Transport::Wrapped { .. } => continue,
                        Transport::Stdio { .. } => {
                            "check its `command`, `args` and `env` in the config".to_owned()
                        }
                    };
                    self.problem("server", format!("the server `{name}` does not start: {cause}"), remedy);
                    continue;
                }
            };
            let (hidden, shown): (Vec<_>, Vec<_>) =
                tools.iter().partition(|tool| self.config.route(name, &tool.name) == Route::Hidden);
            let changed: Vec<_> =
                shown.iter().filter(|tool| tool.is_withheld).map(|tool| tool.name.as_str()).collect();
            if !changed.is_empty() {
                let remedy =
                    format!("see how with {}, then accept them", self.command(&format!("tools list {word}")));
                self.problem(
                    "server",
                    format!("tools of `{name}` have changed and are withheld: {}", changed.join(", ")),
                    remedy,
                );
            }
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
        let is_expected = installed.iter().any(|it| it.monitored);
        let Some(supervisor) = Supervisor::saved()?.filter(|_| is_expected) else {
            if DaemonInfo::all(&Folders::new(None).into_diagnostic()?).is_empty() {
                let remedy = "`intentplane install` sets it up for Claude Code and Codex";
                self.advise(
                    "monitor",
                    "no monitor runs, so the client's own tools are not watched".into(),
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
