//! Adding our hooks, the proxy's address and deny rules to a client's settings.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{Planner, Shared, is_default_path};
use crate::clients::SettingsFile;
use crate::config::{CLIENT, detection};
use crate::setup::clients::Scope;
use crate::setup::hook_state::HookState;
use crate::setup::settings::{add_items, table_at};
use crate::setup::tracked::untouchable;
use crate::setup::{Client, model_route, program, text_of};
use crate::{hook, host};

impl Planner<'_, '_> {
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

    pub(super) fn add_hooks(&mut self) -> miette::Result<()> {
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
        let starter = json!({"hooks": [{"type": "command", "command": hook::shell_command(&program, "monitor start --quiet")}]});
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
}

/// Claude Code writes an absolute path with two slashes, as a gitignore pattern.
fn claude_path(path: &Path) -> String {
    let escaped = |c: char| "*?[]\\".contains(c).then_some('\\').into_iter().chain([c]);
    format!("/{}", text_of(path).chars().flat_map(escaped).collect::<String>())
}

pub(in crate::setup) fn deny_edit(file: &Path) -> Value {
    format!("Edit({})", claude_path(file)).into()
}
