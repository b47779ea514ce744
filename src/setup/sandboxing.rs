//! Puts the sandbox's plan into a client's settings, and keeps the client's list of hosts in step with ours.

use std::path::{Path, PathBuf};

use miette::IntoDiagnostic;

use super::plan::{Shared, why_not_edited};
use super::{Client, ConfigDraft, Installation, SettingsFiles, UserFolders};
use crate::config::{Config, detection};
use crate::deployment::Deployment;
use crate::sandbox::{Plan, Sandbox, check_start, probe};
use crate::{host, hosts};

/// Adds the sandbox to the planned settings, or says in `notes` why it is left out.
pub(super) fn add(
    client: Client,
    shared: &Shared,
    own_projects: &[PathBuf],
    files: &mut SettingsFiles,
    notes: &mut Vec<String>,
) -> miette::Result<Option<Plan>> {
    let Shared { folders, config, choices, clients, .. } = *shared;
    let Some(sandbox) = Sandbox::of(client).filter(|_| !choices.no_sandbox) else { return Ok(None) };
    let file = sandbox.settings_file(&folders.homes);
    if let Some(why) = why_not_edited(&file, true, choices).or_else(|| check_start(sandbox).err()) {
        notes.push(format!("Its shell gets NO sandbox, so a command can go round the gateway: {why}."));
        return Ok(None);
    }
    // Either client's shell could read the credentials in a project that was opened with the other.
    let mut projects = own_projects.to_vec();
    for client in [Client::ClaudeCode, Client::Codex] {
        projects.extend(folders.known_projects(client, files).unwrap_or_default());
    }
    projects.sort();
    projects.dedup();
    let mut plan = Plan::new(config, &projects, allowed_hosts(config)).into_diagnostic()?;
    if clients.contains(&Client::ClaudeCode) {
        plan.expect_path(&Sandbox::ClaudeCode.settings_file(&folders.homes));
    }
    if let Some(folder) = detection::default_data_dir().filter(|_| !choices.no_monitor) {
        plan.expect_path(&folder);
    }
    for folder in
        own_projects.iter().flat_map(|project| needed_folders(client, &plan, project)).collect::<Vec<_>>()
    {
        plan.expect_path(&folder);
    }
    for folder in needed_in_home(client, &plan) {
        plan.expect_path(&folder);
    }
    let mut said = Vec::new();
    files.edit(&file, |settings| {
        said = plan.apply(sandbox, settings)?;
        Some(())
    })?;
    if !sandbox.is_set_up(&SettingsFiles::default().value(&file)?) {
        notes.push(
            "Its shell runs in its own sandbox, with credentials hidden and only the allowed hosts in reach."
                .to_owned(),
        );
        notes.extend(said);
    }
    Ok(Some(plan))
}

/// The folders that must exist in a project before this client's sandbox can protect them.
pub(super) fn needed_folders(client: Client, plan: &Plan, project: &Path) -> Vec<PathBuf> {
    if client == Client::Codex { plan.settings_folders(project) } else { Vec::new() }
}

/// The same in the home folder.
pub(super) fn needed_in_home(client: Client, plan: &Plan) -> Vec<PathBuf> {
    if client == Client::Codex { plan.later_folders() } else { Vec::new() }
}

/// Opening a deployment would create the state folder, and without that folder no host has been added.
fn allowed_hosts(config: &Config) -> Vec<String> {
    let has_state = config.path.exists() && host::state_dir().is_ok_and(|dir| dir.is_dir());
    let deployment = has_state.then(|| Deployment::open(&config.path).ok()).flatten();
    let mut all = hosts::configured(config).to_vec();
    all.extend(deployment.iter().flat_map(hosts::list));
    all.sort();
    all.dedup();
    all
}

/// Adds a host to the sandboxes that are set up with this config, or takes it off them. Gives the clients.
pub(crate) fn set_host(config: &Config, name: &str, is_allowed: bool) -> miette::Result<Vec<Client>> {
    let (folders, mut changed) = (UserFolders::here()?, Vec::new());
    for installation in Installation::all()?.iter().filter(|it| it.config == config.path && it.sandboxed) {
        let Some(sandbox) = Sandbox::of(installation.client) else { continue };
        let file = sandbox.settings_file(&folders.homes);
        if sandbox.is_set_up(&SettingsFiles::default().value(&file)?) {
            installation.amend(&file, |settings| sandbox.set_host(settings, name, is_allowed))?;
            changed.push(installation.client);
        }
    }
    Ok(changed)
}

/// Runs the probes in the open project. `None` for a client that has no sandbox.
pub(crate) fn probe(client: Client, folders: &UserFolders, config: &Config) -> Option<probe::Report> {
    let sandbox = Sandbox::of(client)?;
    let plan = Plan::new(config, std::slice::from_ref(&folders.project), Vec::new()).ok()?;
    Some(probe::report(sandbox, &plan, &folders.project))
}

/// The path and the text of each system-wide file with which an administrator makes the sandbox compulsory.
pub(crate) fn managed_files(
    draft: &ConfigDraft,
    clients: &[Client],
) -> miette::Result<Vec<(&'static str, String)>> {
    let config = draft.config();
    let plan = Plan::new(config, &[], allowed_hosts(config)).into_diagnostic()?;
    Ok(clients.iter().filter_map(|client| plan.managed_file(Sandbox::of(*client)?)).collect())
}
