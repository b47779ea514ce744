//! The changes to one client's settings: its servers wrapped where they stand, and our hooks added.

mod hooks;
mod servers;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub(super) use hooks::deny_edit;

use super::clients::Scope;
use super::draft::NewServer;
use super::installation::{Changes, Choices, Installation};
use super::names::ServerNames;
use super::settings::{keep_order, on_disk, parse};
use super::supervisor::Supervisor;
use super::tracked::{Untouchable, untouchable};
use super::{Client, SettingsFiles, UserFolders};
use crate::config::Config;
use crate::{host, sandbox};

/// What all the clients of one config have in common.
pub(super) struct Shared<'a> {
    pub(super) folders: &'a UserFolders,
    pub(super) config: &'a Config,
    pub(super) choices: Choices,
    pub(super) clients: &'a [Client],
    pub(super) names: ServerNames,
    /// Why no server can be added to the config, if so.
    pub(super) closed: Option<String>,
    /// The servers that the config lacks, or has no tools of.
    pub(super) new_servers: Vec<NewServer>,
    pub(super) sandboxes: super::confining::SandboxEdits,
    /// With `--proxy`.
    pub(super) proxy: Option<Supervisor>,
}

pub(crate) struct ClientPlan {
    pub(crate) client: Client,
    pub(crate) earlier: Option<Installation>,
    pub(crate) installation: Installation,
    /// The client's settings without us, and with us.
    plain: SettingsFiles,
    files: SettingsFiles,
    pub(crate) changes: Changes,
    /// The client's names for the servers that are wrapped by these changes.
    pub(crate) wrapped: Vec<String>,
    pub(crate) notes: Vec<String>,
    /// `None` if it gets no sandbox.
    sandbox: Option<sandbox::Plan>,
    /// The projects that are set up.
    projects: Vec<PathBuf>,
}

struct Planner<'a, 'b> {
    shared: &'a mut Shared<'b>,
    client: Client,
    installation: Installation,
    is_conversion: bool,
    /// The client as it is open in each project that is set up. The current one comes first.
    projects: Vec<UserFolders>,
    files: SettingsFiles,
    /// The scope of each entry that runs our wrapper.
    scopes: BTreeSet<Scope>,
    wrapped: Vec<String>,
    notes: Vec<String>,
}

impl ClientPlan {
    pub(super) fn new(
        shared: &mut Shared,
        client: Client,
        installed: &[Installation],
    ) -> miette::Result<Self> {
        let (folders, config) = (shared.folders, shared.config);
        let earlier = installed.iter().find(|it| it.client == client && it.config == config.path).cloned();
        let mut plain = SettingsFiles::default();
        earlier.iter().try_for_each(|earlier| earlier.undo(&mut plain))?;
        let mut installation =
            earlier.clone().unwrap_or_else(|| Installation::new(client, &config.path, folders));
        if !installation.projects().any(|project| *project == folders.project) {
            installation.later_projects.push(folders.project.clone());
        }
        let mut projects = vec![folders.project.clone()];
        projects.extend(installation.projects().filter(|project| project.is_dir()).cloned());
        // A config that was written for one project is not spread to the others.
        if is_default_path(&config.path) {
            projects.extend(folders.known_projects(client, &plain)?);
        }
        let mut seen = BTreeSet::new();
        projects.retain(|project| seen.insert(project.clone()));
        let mut planner = Planner {
            is_conversion: installation.choices.is_none(),
            projects: projects.iter().map(|project| folders.in_project(project)).collect(),
            files: plain.clone(),
            scopes: BTreeSet::new(),
            wrapped: Vec::new(),
            notes: Vec::new(),
            shared,
            client,
            installation,
        };
        let candidates = planner.candidates()?;
        if planner.is_conversion {
            planner.convert(&candidates)?;
            plain = planner.files.clone();
        }
        planner.wrap_servers(candidates)?;
        planner.add_hooks()?;
        let sandbox = super::sandboxing::add(
            client,
            planner.shared,
            &projects,
            &mut planner.files,
            &mut planner.notes,
        )?;
        planner.installation.sandboxed = sandbox.is_some();
        planner.keep_what_is_there()?;
        let Planner { installation, files, wrapped, notes, .. } = planner;
        Ok(Self {
            client,
            earlier,
            installation,
            changes: Changes::to(&files)?,
            plain,
            files,
            wrapped,
            notes,
            sandbox,
            projects,
        })
    }

    /// Whether it takes away a protection that the client has.
    pub(crate) fn loosens(&self) -> bool {
        let Some(earlier) = &self.earlier else { return false };
        (earlier.monitored && !self.installation.monitored)
            || (earlier.uses_proxy() && !self.installation.uses_proxy())
            || (earlier.sandboxed && !self.installation.sandboxed)
    }

    pub(super) fn write(&mut self) -> miette::Result<()> {
        self.changes.check_unchanged()?;
        if let Some(sandbox) = &self.sandbox {
            for project in &self.projects {
                for folder in super::sandboxing::needed_folders(self.client, sandbox, project) {
                    self.installation.record_missing(&folder);
                    // Where we cannot make it, neither can the agent.
                    drop(std::fs::create_dir(folder));
                }
            }
            for folder in super::sandboxing::needed_in_home(self.client, sandbox) {
                self.installation.record_missing(&folder);
                drop(host::create_private_dir(&folder));
            }
            self.installation.record_missing(&sandbox.script_folder());
            sandbox
                .write_scripts()
                .map_err(|error| miette::miette!("the sandbox's shell script: {error}"))?;
        }
        self.installation.record(&self.plain, &self.files)?;
        self.changes.write().inspect_err(|_| match self.earlier.clone() {
            Some(mut earlier) => drop(earlier.record(&self.plain, &self.changes.reverted(&self.files))),
            None => drop(self.installation.clone().forget()),
        })
    }
}

pub(super) fn is_default_path(config: &Path) -> bool {
    host::default_config().and_then(|path| host::real_path(&path)).is_some_and(|path| path == config)
}

/// Why `setup` leaves a file alone, as the rest of a sentence about it. `is_own` is false for a project's file.
pub(super) fn why_not_edited(file: &Path, is_own: bool, choices: Choices) -> Option<String> {
    match untouchable(file)? {
        Untouchable::Tracked if is_own && choices.edit_tracked => None,
        Untouchable::Tracked if is_own => Some(format!(
            "{} is tracked by git, and this machine's paths would break your others; --edit-tracked edits it anyway",
            file.display()
        )),
        why => Some(format!("{} {why}", file.display())),
    }
}

impl Planner<'_, '_> {
    fn why_not_edited(&self, file: &Path, is_own: bool) -> Option<String> {
        why_not_edited(file, is_own, self.shared.choices)
    }

    /// The plan was made from the settings without us. A file that already says the same is not written again.
    fn keep_what_is_there(&mut self) -> miette::Result<()> {
        let planned: Vec<_> = self.files.planned().map(|(file, _)| file.clone()).collect();
        for file in planned {
            let content = on_disk(&file)?;
            let current = parse(&file, &content)?;
            if content.is_none() || self.is_conversion {
                continue;
            }
            self.files.edit(&file, |settings| {
                keep_order(settings, &current);
                Some(())
            })?;
            // One that was put under version control since it was set up keeps what it has.
            let is_same = self.files.content(&file)?.is_some() && self.files.value(&file)? == current;
            if is_same || self.why_not_edited(&file, true).is_some() {
                self.files.set(&file, content);
            }
        }
        Ok(())
    }
}
