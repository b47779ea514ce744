//! Which of its servers a client starts in one project, and which of them must be left as they are.

use serde_json::Value;

use super::clients::{Layers, Scope, UserFolders, claude_managed_servers, lists};
use super::entry::{ServerEntry, Standing};
use super::server_lists::ServerLists;
use super::{Client, SettingsFiles};
use crate::clients::SettingsFile;
use crate::wrapper_entry::Form;

impl UserFolders {
    /// Every entry that the client reads here, each as it would be without our wrapper.
    pub(crate) fn entries(&self, client: Client, files: &SettingsFiles) -> miette::Result<Vec<ServerEntry>> {
        let mut entries = self.entries_at(&self.places(client), files)?;
        match client {
            Client::ClaudeCode => self.apply_claude_settings(&mut entries, files)?,
            Client::Codex => self.apply_codex_layers(&mut entries, &self.codex_layers(files)),
            _ => hide_overridden(&mut entries),
        }
        Ok(entries)
    }

    fn apply_claude_settings(
        &self,
        entries: &mut Vec<ServerEntry>,
        files: &SettingsFiles,
    ) -> miette::Result<()> {
        let layers = self.claude_layers(files);
        let project = self.claude_project(&self.homes.file(SettingsFile::ClaudeState), files)?;
        // A repository cannot approve its own servers until the person has trusted it.
        let is_trusted = project.get("hasTrustDialogAccepted") == Some(&true.into());
        let own = layers.own.iter().filter(|(file, _)| is_trusted || file.starts_with(&self.homes.claude));
        let approving: Vec<_> =
            own.chain(&layers.managed).map(|(_, settings)| settings).chain([&project]).collect();
        let approves_all =
            approving.iter().rev().find_map(|it| it.get("enableAllProjectMcpServers")?.as_bool());
        for entry in entries.iter_mut().filter(|entry| entry.place.scope == Scope::Project) {
            let mut all = layers.all().map(|(_, settings)| settings).chain([&project]);
            if all.any(|settings| lists(settings, "disabledMcpjsonServers", &entry.name)) {
                entry.standing = Standing::Declined;
            } else if approves_all != Some(true)
                && !approving.iter().any(|settings| lists(settings, "enabledMcpjsonServers", &entry.name))
            {
                entry.standing = Standing::Pending;
            }
        }
        merge_stand_ins(entries);
        hide_overridden(entries);
        switch_off_in_project(entries, &project);
        layers.all().for_each(|(_, settings)| switch_off_in_project(entries, settings));

        let server_lists = ServerLists::of(&layers);
        let is_exclusive = claude_managed_servers().exists()
            || layers.managed_switch("strictPluginOnlyCustomization", "mcp").is_some();
        for entry in entries {
            let launch = entry.launch().ok();
            let is_refused = launch.is_some_and(|launch| server_lists.refuse(Some(&entry.name), &launch));
            if is_exclusive || is_refused {
                entry.ban();
            } else if server_lists.refuse_wrapper(&entry.name) {
                entry.leave(
                    "`allowedMcpServers` admits it by its command or URL, which wrapping would change",
                );
            }
        }
        Ok(())
    }

    /// Codex merges the entries of one name key by key, the project's over the person's.
    fn apply_codex_layers(&self, entries: &mut Vec<ServerEntry>, layers: &Layers) {
        let mut merged: Vec<ServerEntry> = Vec::new();
        for mut entry in std::mem::take(entries) {
            let is_trusted = layers.own.iter().any(|(file, _)| *file == entry.place.file);
            let has_launch = entry.written.get("command").or(entry.written.get("url")).is_some();
            let below = merged.iter_mut().rfind(|other| other.name == entry.name);
            match below.filter(|_| is_trusted) {
                Some(below) if !has_launch => {
                    below.overlay(self, &entry.written);
                    continue;
                }
                Some(below) => {
                    entry.effective = below.effective.clone();
                    entry.overlay(self, &entry.written.clone());
                    below.standing = Standing::Overridden;
                }
                None if !is_trusted && !has_launch => continue,
                None if !is_trusted && entry.standing == Standing::On => entry.standing = Standing::Pending,
                None => {}
            }
            merged.push(entry);
        }
        for entry in &mut merged {
            if entry.place.scope == Scope::Project {
                entry.leave("it is the project's own, and Codex has no private file that could override it");
            } else if entry.is_remote() {
                entry.leave(
                    "it is remote, and Codex would not start where a project adds a `url` to our command",
                );
            }
            for (file, settings) in &layers.managed {
                let Some(servers) = settings.get("mcp_servers") else { continue };
                let is_allowlist = file.ends_with(SettingsFile::CodexRequirements.name());
                match servers.get(&entry.name) {
                    Some(rule) if is_allowlist && !has_identity(entry, rule) => entry.ban(),
                    None if is_allowlist => entry.ban(),
                    Some(_) if is_allowlist => entry.leave("your organisation admits it by its command"),
                    Some(keys) => {
                        entry.overlay(self, keys);
                        if keys.get("command").or(keys.get("url")).is_some() {
                            entry.leave("your organisation sets its command");
                        }
                    }
                    None => {}
                }
            }
        }
        *entries = merged;
    }
}

/// Whether the entry may be the server that a rule of Codex's `requirements.toml` admits.
fn has_identity(entry: &ServerEntry, rule: &Value) -> bool {
    ["command", "url"].into_iter().all(|key| {
        let wanted = rule.get("identity").and_then(|identity| identity.get(key));
        wanted
            .filter(|wanted| wanted.is_string())
            .is_none_or(|wanted| entry.effective.get(key) == Some(wanted))
    })
}

/// A stand-in of ours counts as the project's entry, wrapped. It stays in the list only if it has none to run.
fn merge_stand_ins(entries: &mut Vec<ServerEntry>) {
    let is_stand_in = |entry: &ServerEntry| entry.wrapper.as_ref().is_some_and(|it| it.form == Form::StandIn);
    let stand_ins: Vec<_> = entries.extract_if(.., |entry| is_stand_in(entry)).collect();
    for stand_in in stand_ins {
        let shared =
            entries.iter_mut().rfind(|it| it.place.scope == Scope::Project && it.name == stand_in.name);
        match shared.filter(|shared| shared.standing == Standing::On) {
            Some(shared) => shared.wrapper = stand_in.wrapper,
            None => entries.push(stand_in),
        }
    }
}

/// Of the servers with one name, the last is used. One that the person has not approved hides none.
pub(super) fn hide_overridden(entries: &mut [ServerEntry]) {
    let mut names = std::collections::BTreeSet::new();
    for entry in entries.iter_mut().rev() {
        if names.contains(&entry.name) {
            entry.standing = Standing::Overridden;
        } else if !matches!(entry.standing, Standing::Pending | Standing::Declined) {
            names.insert(entry.name.clone());
        }
    }
}

pub(super) fn switch_off_in_project(entries: &mut [ServerEntry], settings: &Value) {
    for entry in entries.iter_mut().filter(|entry| lists(settings, "disabledMcpServers", &entry.name)) {
        entry.is_switched_off = true;
    }
}
