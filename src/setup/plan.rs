//! The changes to one client's settings: its servers wrapped where they stand, and our hooks added.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::clients::{Scope, ServerTable};
use super::draft::NewServer;
use super::entry::{SIGNS_IN, Standing};
use super::hook_state::HookState;
use super::installation::{Changes, Choices, Installation};
use super::names::ServerNames;
use super::settings::{add_items, keep_order, on_disk, parse, table_at};
use super::supervisor::Supervisor;
use super::tracked::{Untouchable, untouchable};
use super::wrapping::{Form, Wrapper};
use super::{
    Client, ServerEntry, SettingsFiles, UserFolders, model_route, offers, program, secrets, text_of, upgrade,
};
use crate::clients::SettingsFile;
use crate::config::{CLIENT, Config, Document, Literal, detection};
use crate::host::shell_word;
use crate::{hook, host, sandbox};

/// Every server inherits these, so no client needs to pass them on.
const ALWAYS_SET: &[&str] = &["HOME", "PATH", "USER"];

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

/// One entry of the client's, as each project sees it.
struct Candidate {
    entry: ServerEntry,
    /// The config's name under which it is wrapped already.
    wrapped_as: Option<String>,
    /// As the project in which it is started for its tools sees it.
    live: Option<ServerEntry>,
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

    /// Each entry once. What keeps it from being wrapped in one project does so in all.
    fn candidates(&mut self) -> miette::Result<Vec<Candidate>> {
        let (client, disk) = (self.client, SettingsFiles::default());
        let mut candidates: Vec<Candidate> = Vec::new();
        let mut off_here = Vec::new();
        for (at, project) in self.projects.iter().enumerate() {
            let mut views = vec![project.clone()];
            // A stand-in applies to the whole repository, so only what its top has gets one.
            let top = project.in_project(&project.repository());
            if client == Client::ClaudeCode && top.project != project.project {
                views.push(top.clone());
            }
            for view in views {
                let (entries, current) =
                    match (view.entries(client, &self.files), view.entries(client, &disk)) {
                        (Ok(entries), Ok(current)) => (entries, current),
                        (Err(error), _) | (_, Err(error)) if at == 0 => return Err(error),
                        (Err(error), _) | (_, Err(error)) => {
                            self.notes.push(format!("{} is left out: {error}", project.project.display()));
                            break;
                        }
                    };
                for mut entry in entries {
                    let wrapper =
                        current.iter().find(|it| it.is_same_entry(&entry)).and_then(|it| it.wrapper.clone());
                    if client == Client::ClaudeCode && entry.place.scope == Scope::Project {
                        if entry.standing != Standing::On || view.project != top.project {
                            continue;
                        }
                        entry.place = ServerTable { scope: Scope::Project, ..top.local_place() };
                    }
                    let is_off = entry.is_switched_off || entry.standing == Standing::Banned;
                    off_here.extend((at == 0 && is_off).then(|| entry.clone()));
                    let live = (entry.is_live() && !off_here.iter().any(|it| it.is_same_entry(&entry)))
                        .then(|| entry.without_overlays(&view));
                    match candidates.iter_mut().find(|it| it.entry.is_same_entry(&entry)) {
                        Some(known) => {
                            known.entry.stays = known.entry.stays.take().or(entry.stays);
                            known.live = known.live.take().or(live);
                        }
                        None => {
                            let ours = wrapper.filter(|call| call.config == self.shared.config.path);
                            candidates.push(Candidate {
                                wrapped_as: ours.and_then(|call| call.server),
                                entry,
                                live,
                            });
                        }
                    }
                }
            }
        }
        Ok(candidates)
    }

    fn convert(&mut self, candidates: &[Candidate]) -> miette::Result<()> {
        self.notes.push(format!(
            "The entry `intentplane` of the earlier install is taken out, and the tools get their own names back. {} stays the config.",
            self.shared.config.path.display()
        ));
        if self.installation.uses_proxy() && !self.shared.choices.proxy {
            self.notes
                .push("Its model traffic no longer goes through the monitor; --proxy keeps that.".to_owned());
        }
        if self.client != Client::ClaudeCode {
            return Ok(());
        }
        let config = self.shared.config;
        let names: Vec<_> =
            candidates.iter().filter_map(|it| Some((&it.entry.name, self.known_name(&it.entry)?))).collect();
        let names: Vec<_> = names.iter().map(|(name, server)| (name.as_str(), server.as_str())).collect();
        let folders = self.shared.folders;
        let mut projects = folders.known_projects(self.client, &self.files)?;
        projects.extend(self.installation.projects().cloned());
        let layers =
            projects.iter().flat_map(|project| folders.in_project(project).claude_layers(&self.files).own);
        let naming = layers.filter(|(_, settings)| settings.to_string().contains("mcp__intentplane"));
        for file in naming.map(|(file, _)| file).collect::<BTreeSet<_>>() {
            if untouchable(&file).is_none() {
                self.files.edit(&file, |settings| {
                    upgrade::rename_rules(settings, &names, config);
                    Some(())
                })?;
            }
            if self.files.value(&file)?.to_string().contains("mcp__intentplane") {
                self.notes.push(format!(
                    "{} still says `mcp__intentplane`; put the server's name there.",
                    file.display()
                ));
            }
        }
        Ok(())
    }

    /// The config's server that has this entry's command or URL.
    fn known_name(&self, entry: &ServerEntry) -> Option<String> {
        let servers = &self.shared.config.servers;
        // Behind the merged entry, the config's command was the one that ran, however the person had changed it.
        let by_name =
            || servers.iter().find(|server| self.is_conversion && server.name == entry.config_name());
        entry.counterpart(servers).or_else(by_name).map(|server| server.name.clone())
    }

    fn wrap_servers(&mut self, mut candidates: Vec<Candidate>) -> miette::Result<()> {
        let config = self.shared.config;
        let (wrapper, variables) =
            (Wrapper::new(&config.path, &self.shared.folders.homes)?, variables_of(config)?);
        let mut edits = self.entries_for_the_rest(&candidates, &wrapper, &variables);
        candidates.retain(|it| it.entry.wrapper.is_none());
        let mut refusals = BTreeMap::new();
        for Candidate { entry, wrapped_as, .. } in &mut candidates {
            wrapped_as.iter().for_each(|name| self.shared.names.keep(entry, name));
            let is_own = entry.place.scope != Scope::Project || self.client == Client::ClaudeCode;
            let refusal = refusals
                .entry(entry.place.file.clone())
                .or_insert_with(|| self.why_not_edited(entry.file(), is_own));
            let is_known = wrapped_as.is_some() || self.known_name(entry).is_some();
            refusal
                .iter()
                .chain(self.shared.closed.iter().filter(|_| !is_known))
                .for_each(|why| entry.leave(why));
        }
        self.leave_those_that_sign_in(&mut candidates)?;
        for Candidate { entry, wrapped_as, live } in candidates {
            let is_new = wrapped_as.is_none();
            let name = match wrapped_as.or_else(|| self.known_name(&entry)) {
                _ if entry.stays.is_some() => Err(entry.stays.clone().unwrap_or_default()),
                Some(name)
                    if self.shared.closed.is_some() && offers::configured(config, &name).is_empty() =>
                {
                    Err("the config has none of its tools; `intentplane init` adds them".to_owned())
                }
                Some(name) => Ok(name),
                None => Ok(self.shared.names.name_for(&entry)),
            };
            let name = match name {
                Ok(name) => name,
                Err(why) => {
                    self.notes.extend(live.map(|_| format!("`{}` is not wrapped: {why}.", entry.name)));
                    continue;
                }
            };
            if self.shared.closed.is_none() {
                self.shared.sandboxes.plan(config, &name, &entry, self.shared.choices.no_sandbox);
            }
            self.list_tools_of(&name, live.as_ref());
            let value = if self.client == Client::ClaudeCode && entry.place.scope == Scope::Project {
                wrapper.stand_in(&name, &entry.name, &entry.written)
            } else {
                wrapper.wrap(self.client, &name, &entry.written, &variables)
            };
            self.wrapped.extend(is_new.then(|| entry.name.clone()));
            edits.push((entry.place, entry.name, value));
        }
        self.scopes.extend(edits.iter().map(|(place, ..)| place.scope));
        for file in edits.iter().map(|(place, ..)| &place.file).collect::<BTreeSet<_>>() {
            self.files.edit(file, |settings| {
                for (place, name, value) in edits.iter().filter(|(place, ..)| place.file == *file) {
                    table_at(settings, &place.keys)?.insert(name.clone(), value.clone());
                }
                Some(())
            })?;
        }
        Ok(())
    }

    /// Only the client can sign in, so a remote server with no credential is wrapped only if it answers without one.
    fn leave_those_that_sign_in(&self, candidates: &mut [Candidate]) -> miette::Result<()> {
        let mut asked = Vec::new();
        for Candidate { entry, wrapped_as, live } in candidates {
            if !entry.is_remote() || entry.stays.is_some() || entry.sends_credential() || wrapped_as.is_some()
            {
                continue;
            }
            match live.as_ref().map(ServerEntry::launch) {
                Some(Ok(launch)) if !self.has_signed_in_to(entry) => asked.push((entry, launch)),
                Some(Ok(_)) => entry.leave(SIGNS_IN),
                _ => entry.leave("the client may sign in to it"),
            }
        }
        let answers = offers::answer_without_sign_in(asked.iter().map(|(_, launch)| launch))?;
        for ((entry, _), _) in asked.into_iter().zip(answers).filter(|(_, answers)| !answers) {
            entry.leave("it did not answer us, and may need the client's sign-in");
        }
        Ok(())
    }

    /// Some servers list their tools to anyone, and want the sign-in only for a call.
    fn has_signed_in_to(&self, entry: &ServerEntry) -> bool {
        let [claudes, _] = self.shared.folders.homes.sign_in_files();
        let stored = (self.client == Client::ClaudeCode)
            .then(|| self.files.value(&claudes).ok())
            .flatten()
            .unwrap_or_default();
        let mut grants = stored.get("mcpOAuth").and_then(Value::as_object).into_iter().flatten();
        grants.any(|(_, grant)| grant.get("serverUrl") == entry.written.get("url"))
    }

    /// Has the server added to the config, and its tools, unless they are there.
    fn list_tools_of(&mut self, name: &str, live: Option<&ServerEntry>) {
        let Shared { config, new_servers, closed, sandboxes, .. } = &mut *self.shared;
        if closed.is_some() || !offers::configured(config, name).is_empty() {
            return;
        }
        let server = NewServer::wrapped(name, config, live).confined(sandboxes.settings(config, name));
        match new_servers.iter_mut().find(|other| other.name == name) {
            Some(other) if !other.is_started() => *other = server,
            Some(_) => {}
            None => new_servers.push(server),
        }
    }

    /// A config may be the only place that has a server's command. The client gets an entry for each such server.
    fn entries_for_the_rest(
        &mut self,
        candidates: &[Candidate],
        wrapper: &Wrapper,
        variables: &BTreeSet<String>,
    ) -> Vec<(ServerTable, String, Value)> {
        let Shared { folders, config, .. } = *self.shared;
        let is_gateway = |entry: &ServerEntry| {
            entry
                .wrapper
                .as_ref()
                .is_some_and(|call| call.form == Form::Gateway && call.config == config.path)
        };
        let mut servers: Vec<_> = config.servers.iter().filter(|server| !server.wrapped).collect();
        if servers.is_empty() || candidates.iter().any(|it| is_gateway(&it.entry)) {
            return Vec::new();
        }
        // An earlier release took the other clients' servers out of their settings.
        let mut plain = self.files.clone();
        let others = Installation::all().unwrap_or_default();
        others.iter().filter(|it| it.client != self.client).for_each(|it| drop(it.undo(&mut plain)));
        let all = self
            .projects
            .iter()
            .flat_map(|project| Client::ALL.map(|client| project.entries(client, &plain)));
        for entry in all.flatten().flatten() {
            let has_name = |name: &str| entry.place.client == self.client && entry.name == name;
            let known = self.known_name(&entry);
            servers.retain(|server| !has_name(&server.name) && known.as_ref() != Some(&server.name));
        }
        let own = folders.places(self.client).into_iter().next();
        let Some(place) = own.filter(|place| self.why_not_edited(&place.file, true).is_none()) else {
            return Vec::new();
        };
        let mut edits = Vec::new();
        for server in servers {
            let mut variables = variables.clone();
            variables.extend(
                secrets::variables(server).into_iter().filter(|name| !ALWAYS_SET.contains(&name.as_str())),
            );
            if self.client == Client::ClaudeDesktop && !variables.is_empty() {
                let names = Vec::from_iter(variables.iter().cloned()).join(", ");
                self.notes.push(format!(
                    "Add {names} to the `env` of `{}`: Claude Desktop passes on no variables.",
                    server.name
                ));
            }
            self.notes.push(format!("{} also gets the config's server `{}`.", self.client, server.name));
            edits.push((
                place.clone(),
                server.name.clone(),
                wrapper.entry_for(self.client, &server.name, &variables),
            ));
        }
        edits
    }

    /// The files that get Claude Code's hooks and rules: the person's own, or else each project's private one.
    fn claude_settings_files(&mut self) -> Vec<PathBuf> {
        let Shared { folders, config, .. } = *self.shared;
        let own = folders.homes.file(SettingsFile::ClaudeSettings);
        let is_for_projects =
            !is_default_path(&config.path) && !self.scopes.is_empty() && !self.scopes.contains(&Scope::User);
        match self.why_not_edited(&own, true) {
            None if !is_for_projects => return vec![own],
            None => {}
            Some(why) => self.notes.push(format!(
                "{why}. The hooks go into .claude/settings.local.json instead, in each project where you run this."
            )),
        }
        let projects = self.installation.projects().filter(|project| project.is_dir());
        let local = |project: &PathBuf| {
            SettingsFile::ClaudeLocalSettings.in_project(&folders.in_project(project).repository())
        };
        let files: BTreeSet<_> = projects.map(local).filter(|file| untouchable(file).is_none()).collect();
        files.into_iter().collect()
    }

    fn add_hooks(&mut self) -> miette::Result<()> {
        let Shared { folders, config, mut choices, .. } = *self.shared;
        let files = match self.client {
            Client::ClaudeCode => self.claude_settings_files(),
            Client::Codex => {
                let file = folders.homes.file(SettingsFile::CodexHooks);
                let refusal = self.why_not_edited(&file, true);
                self.notes.extend(refusal.iter().map(|why| format!("Codex gets no hook: {why}.")));
                Vec::from_iter(refusal.is_none().then_some(file))
            }
            _ => Vec::new(),
        };
        let proxy =
            if self.client == Client::ClaudeCode && !files.is_empty() { self.proxy_url()? } else { None };
        choices.proxy = proxy.is_some();
        self.installation.monitored = !choices.no_monitor && !files.is_empty();
        self.installation.choices = Some(choices);

        if !files.is_empty() && folders.hook_state(self.client, &config.path) == HookState::Missing {
            self.notes
                .push("A hook sees its built-in tools, and the servers that are not wrapped.".to_owned());
        }
        let program = program("intentplane")?;
        let mut hooks = hook::entries(self.client, &program, &config.path);
        let starter = json!({"hooks": [{"type": "command", "command": monitor_start(&program)}]});
        let events = [("SessionStart", self.installation.monitored), ("UserPromptSubmit", choices.proxy)];
        let starters = events.into_iter().filter(|(_, is_wanted)| *is_wanted).map(|(event, _)| event);
        let denials = if self.client == Client::ClaudeCode { self.denials(&files) } else { Vec::new() };
        let hooks = hooks.as_object_mut().map(std::mem::take).unwrap_or_default();
        for file in &files {
            self.files.edit(file, |settings| {
                for (event, groups) in &hooks {
                    add_items(settings, ["hooks", event], groups.as_array()?.iter().cloned())?;
                }
                starters
                    .clone()
                    .try_for_each(|event| add_items(settings, ["hooks", event], [starter.clone()]))?;
                if let Some(url) = &proxy {
                    table_at(settings, &["env"])?
                        .insert(model_route::BASE_URL.to_owned(), url.as_str().into());
                }
                add_items(settings, ["permissions", "deny"], denials.iter().cloned())
            })?;
        }
        Ok(())
    }

    fn proxy_url(&mut self) -> miette::Result<Option<String>> {
        let Some(supervisor) = &mut self.shared.proxy else { return Ok(None) };
        let layers = self.shared.folders.claude_layers(&self.files);
        if let Some(why) = model_route::obstacle(&layers) {
            self.notes.push(format!("The proxy is left out: {why}."));
            return Ok(None);
        }
        supervisor.set_upstream(model_route::variable(&layers, model_route::BASE_URL).as_deref())?;
        Ok(supervisor.url())
    }

    /// Rules that keep Claude Code's own tools off our files, for a config that leaves those tools undecided.
    fn denials(&self, settings: &[PathBuf]) -> Vec<Value> {
        let Shared { folders, config, .. } = *self.shared;
        let gets_pack =
            self.shared.closed.is_none() && !config.contracts().any(|contract| contract.server == CLIENT);
        if gets_pack || config.packs.iter().any(|pack| pack == CLIENT) {
            return Vec::new();
        }
        let mut files: Vec<_> = config.files_in_use().into_iter().map(PathBuf::from).collect();
        files.extend(config.receipts.iter().chain(&config.mandate.token_file).chain(settings).cloned());
        files.extend(
            [SettingsFile::ClaudeState, SettingsFile::ClaudeSettings].map(|file| folders.homes.file(file)),
        );
        let in_project = [
            SettingsFile::ClaudeProjectServers,
            SettingsFile::ClaudeSettings,
            SettingsFile::ClaudeLocalSettings,
        ];
        files.extend(in_project.map(|file| file.in_project(&self.installation.project)));
        let state = host::state_dir().ok();
        let state =
            state.map(|dir| if self.installation.project.starts_with(&dir) { dir.join("keys") } else { dir });
        let closed = |folder: PathBuf| {
            ["Read", "Edit"].map(|tool| format!("{tool}({}/**)", claude_path(&folder)).into())
        };
        let closed = state.into_iter().chain(detection::default_data_dir()).flat_map(closed);
        files.iter().map(|file| deny_edit(file)).chain(closed).collect()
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

/// The variables that the config needs outside its servers, such as in a store's URL.
fn variables_of(config: &Config) -> miette::Result<BTreeSet<String>> {
    if !config.path.exists() {
        return Ok(BTreeSet::new());
    }
    let Literal(tables) = Document::read(&config.path)?.toml()?;
    let others = tables.members().iter().filter(|(key, _)| key != "servers");
    let names = others.flat_map(|(_, table)| secrets::variables_in(table));
    Ok(names.filter(|name| !ALWAYS_SET.contains(&name.as_str())).collect())
}

/// A client may not have the variable that moved the state folder.
fn monitor_start(program: &Path) -> String {
    let is_moved = ["INTENTPLANE_HOME", "XDG_STATE_HOME"].iter().any(|name| host::variable(name).is_some());
    let state = host::state_dir().ok().filter(|_| is_moved);
    let state =
        state.map(|dir| format!("INTENTPLANE_HOME={} ", shell_word(&text_of(&dir)))).unwrap_or_default();
    format!("{state}{} monitor start --quiet", shell_word(&text_of(program)))
}

/// Claude Code writes an absolute path with two slashes, as a gitignore pattern.
fn claude_path(path: &Path) -> String {
    let escaped = |c: char| "*?[]\\".contains(c).then_some('\\').into_iter().chain([c]);
    format!("/{}", text_of(path).chars().flat_map(escaped).collect::<String>())
}

pub(super) fn deny_edit(file: &Path) -> Value {
    format!("Edit({})", claude_path(file)).into()
}
