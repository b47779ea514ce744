//! Wrapping each of a client's servers where it stands, and converting the merged entry of an earlier install.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Planner, Shared};
use crate::config::{Config, Document, Literal};
use crate::setup::clients::{Scope, ServerTable};
use crate::setup::draft::NewServer;
use crate::setup::entry::{SIGNS_IN, Standing};
use crate::setup::installation::Installation;
use crate::setup::settings::table_at;
use crate::setup::tracked::untouchable;
use crate::setup::wrapping::Wrapper;
use crate::setup::{Client, ServerEntry, SettingsFiles, offers, secrets, upgrade};
use crate::wrapper_entry::Form;

/// Every server inherits these, so no client needs to pass them on.
const ALWAYS_SET: &[&str] = &["HOME", "PATH", "USER"];

/// One entry of the client's, as each project sees it.
pub(super) struct Candidate {
    entry: ServerEntry,
    /// The config's name under which it is wrapped already.
    wrapped_as: Option<String>,
    /// As the project in which it is started for its tools sees it.
    live: Option<ServerEntry>,
}

impl Planner<'_, '_> {
    /// Each entry once. What keeps it from being wrapped in one project does so in all.
    pub(super) fn candidates(&mut self) -> miette::Result<Vec<Candidate>> {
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

    pub(super) fn convert(&mut self, candidates: &[Candidate]) -> miette::Result<()> {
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

    pub(super) fn wrap_servers(&mut self, mut candidates: Vec<Candidate>) -> miette::Result<()> {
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
