//! One run of `setup` for the clients that share a config: planned first, and then carried out.

use std::path::{Path, PathBuf};

use miette::{bail, miette};

use super::confining::SandboxEdits;
use super::names::ServerNames;
use super::plan::{ClientPlan, Shared, why_not_edited};
use super::supervisor::{self, Supervisor};
use super::{Choices, Client, ConfigDraft, Installation, NewServer, ToolPlan, UserFolders};
use crate::deployment::Deployment;
use crate::host;
use crate::hosts::Seed;

pub(crate) struct Setup {
    pub(crate) draft: ConfigDraft,
    pub(crate) clients: Vec<ClientPlan>,
    /// The clients whose settings cannot be read, which are left as they are.
    pub(crate) failures: Vec<(Client, miette::Report)>,
    pub(crate) new_servers: Vec<NewServer>,
    /// The list of hosts, if this run starts it.
    pub(crate) hosts: Option<Seed>,
    pub(crate) sandboxes: SandboxEdits,
    names: ServerNames,
    proxy: Option<Supervisor>,
}

/// The config that a client is set up with already, which holds its rules, budgets and pins; or else the usual one.
pub(crate) fn config_for(client: Client, folders: &UserFolders) -> miette::Result<PathBuf> {
    let usual = host::default_config().and_then(|path| host::real_path(&path));
    let usual = usual.ok_or_else(|| miette!("no home folder is known; set HOME"))?;
    let mut installed = Installation::all()?;
    installed.retain(|it| it.client == client && it.config.exists());
    let is_for_here =
        |it: &&Installation| it.config != usual && it.projects().any(|at| folders.project.starts_with(at));
    let chosen =
        installed.iter().find(is_for_here).or_else(|| installed.iter().find(|it| it.config == usual));
    Ok(chosen.or(installed.first()).map_or(usual.clone(), |it| it.config.clone()))
}

impl Setup {
    /// Writes nothing and starts no process of a server's. `proxy` is how the monitor runs with `--proxy`.
    pub(crate) fn plan(
        folders: &UserFolders,
        config: &Path,
        clients: &[Client],
        choices: Choices,
        proxy: Option<Supervisor>,
    ) -> miette::Result<Self> {
        let (mut draft, installed) = (ConfigDraft::open(config)?, Installation::all()?);
        let is_editable = why_not_edited(&draft.path, true, choices).is_none();
        let hosts = if is_editable { draft.seed_hosts()? } else { None };
        let config = draft.config();
        let closed = why_not_edited(&config.path, true, choices).or_else(|| {
            let why = "the config does not have it; `intentplane init` or `[defaults] infer = true` lets it be added";
            (!config.infers()).then(|| why.to_owned())
        });
        let names = ServerNames::of(config)?;
        let mut shared = Shared {
            folders,
            config,
            choices,
            clients,
            names,
            closed,
            new_servers: Vec::new(),
            sandboxes: SandboxEdits::default(),
            proxy,
        };
        let (mut plans, mut failures) = (Vec::new(), Vec::new());
        for &client in clients {
            let known = shared.new_servers.len();
            match ClientPlan::new(&mut shared, client, &installed) {
                Ok(plan) => plans.push(plan),
                Err(error) => {
                    shared.new_servers.truncate(known);
                    failures.push((client, error));
                }
            }
        }
        let Shared { names, new_servers, sandboxes, proxy, closed, .. } = shared;
        if closed.is_none()
            && plans.iter().any(|plan| matches!(plan.client, Client::ClaudeCode | Client::Codex))
        {
            draft.add_client_pack();
        }
        let proxy = proxy.filter(|_| plans.iter().any(|plan| plan.installation.uses_proxy()));
        if let Some(other) = installed.iter().find(|it| it.uses_proxy() && it.config != draft.path)
            && proxy.is_some()
            && proxy != Supervisor::saved()?
        {
            bail!(
                help = "leave out --proxy",
                "the monitor serves {} already, on another port or for another provider",
                other.config.display()
            );
        }
        Ok(Self { draft, clients: plans, failures, new_servers, hosts, sandboxes, names, proxy })
    }

    /// Whether there is anything for the person to agree to.
    pub(crate) fn changes_anything(&self) -> bool {
        !self.draft.path.exists()
            || self.hosts.is_some()
            || self.draft.is_changed_by(&self.sandboxes)
            || self.clients.iter().any(|plan| !plan.changes.is_empty())
            || self.new_servers.iter().any(|server| server.is_started() || server.is_missing())
    }

    /// Lists the new servers' tools and writes the config. A wrapper needs that before any client runs it.
    pub(crate) async fn write_config(
        &mut self,
    ) -> miette::Result<(Deployment, Vec<Result<ToolPlan, String>>)> {
        let tools = self.draft.add(&self.new_servers).await?;
        self.draft.confine(&self.sandboxes)?;
        let deployment = self.draft.write()?;
        self.names.save()?;
        Ok((deployment, tools))
    }

    pub(crate) fn write_settings(&mut self, folders: &UserFolders, choices: Choices) -> miette::Result<()> {
        // A running Claude Code writes its state file all the time, so the plan is made again on what is there now.
        if self.clients.iter().any(|plan| plan.changes.check_unchanged().is_err()) {
            let clients: Vec<_> = self.clients.iter().map(|plan| plan.client).collect();
            let again = Self::plan(folders, &self.draft.path, &clients, choices, self.proxy.clone())?;
            let is_as_agreed = again.failures.is_empty()
                && !again.new_servers.iter().any(NewServer::is_missing)
                && again
                    .clients
                    .iter()
                    .zip(&self.clients)
                    .all(|(now, agreed)| now.loosens() == agreed.loosens());
            if is_as_agreed {
                self.clients = again.clients;
            }
        }
        self.proxy.iter().try_for_each(supervisor::start_instead)?;
        self.clients.iter_mut().try_for_each(ClientPlan::write)
    }
}
