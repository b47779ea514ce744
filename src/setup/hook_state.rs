//! Whether a client really runs our hook in one project.

use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::clients::Layers;
use super::{Client, SettingsFiles, UserFolders, text_of};
use crate::clients::SettingsFile;
use crate::host;
use crate::host::shell_word;

/// What Codex takes for a hook's `timeout` when it has none.
const CODEX_DEFAULT_TIMEOUT: u32 = 600;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "state", content = "why", rename_all = "snake_case")]
pub(crate) enum HookState {
    Active,
    /// The client has no hook that we use.
    Unsupported,
    Missing,
    /// Codex skips it until the person trusts it.
    Untrusted,
    Disabled(String),
}

/// One of our handlers in a file of hooks.
struct Handler<'a> {
    event: &'a str,
    group: &'a Value,
    handler: &'a Value,
    /// The group's place in the event, and the handler's in the group.
    position: (usize, usize),
    /// What stands before our arguments.
    program: &'a str,
}

fn handlers<'a>(settings: &'a Value, config: &Path) -> Vec<Handler<'a>> {
    let arguments = format!(" hook --config {}", shell_word(&text_of(config)));
    let list = |value: Option<&'a Value>| value.and_then(Value::as_array).into_iter().flatten().enumerate();
    let mut found = Vec::new();
    for (event, groups) in settings.get("hooks").and_then(Value::as_object).into_iter().flatten() {
        for (group_at, group) in list(Some(groups)) {
            for (at, handler) in list(group.get("hooks")) {
                let command = handler.get("command").and_then(Value::as_str).unwrap_or_default();
                if let Some((program, _)) = command.split_once(&arguments) {
                    found.push(Handler { event, group, handler, position: (group_at, at), program });
                }
            }
        }
    }
    found
}

/// The state of a file's hook, going by that file alone.
fn as_written(handlers: &[Handler]) -> HookState {
    let sees_all =
        |it: &&Handler| it.group.get("matcher").is_none_or(|matcher| matcher == "" || matcher == "*");
    let Some(decider) = handlers.iter().filter(sees_all).find(|it| it.event == "PreToolUse") else {
        return HookState::Missing;
    };
    let program = match decider.program.strip_suffix('\'') {
        Some(quoted) => quoted.rsplit('\'').next(),
        None => decider.program.rsplit(' ').next(),
    };
    match program.map(Path::new).filter(|program| program.is_absolute() && !program.exists()) {
        Some(gone) => HookState::Disabled(format!("it runs {}, which is gone", gone.display())),
        None => HookState::Active,
    }
}

impl UserFolders {
    pub(super) fn hook_state(&self, client: Client, config: &Path) -> HookState {
        let files = SettingsFiles::default();
        match client {
            Client::ClaudeCode => claude_hook(&self.claude_layers(&files), config),
            Client::Codex => self.codex_hook(&files, config),
            _ => HookState::Unsupported,
        }
    }

    fn codex_hook(&self, files: &SettingsFiles, config: &Path) -> HookState {
        let file = self.homes.file(SettingsFile::CodexHooks);
        let (settings, layers) = (files.value(&file).unwrap_or_default(), self.codex_layers(files));
        let ours = handlers(&settings, config);
        let written = as_written(&ours);
        if written != HookState::Active {
            return written;
        }
        let switch = layers.get("/features/hooks").or_else(|| layers.get("/features/codex_hooks"));
        if let Some((file, _)) = switch.filter(|(_, is_on)| **is_on == false) {
            return HookState::Disabled(format!("{} sets `features.hooks = false`", file.display()));
        }
        if let Some(file) = layers.managed_switch("allow_managed_hooks_only", "") {
            return HookState::Disabled(format!("{} allows only managed hooks", file.display()));
        }
        let trust =
            layers.own.first().and_then(|(_, settings)| settings.pointer("/hooks/state")?.as_object());
        for handler in &ours {
            let (group, at) = handler.position;
            let ending = format!(":{}:{group}:{at}", snake_case(handler.event));
            let is_its_key = |key: &str| {
                key.strip_suffix(&ending)
                    .is_some_and(|path| host::real_path(path.as_ref()) == host::real_path(&file))
            };
            let state = trust.into_iter().flatten().find(|(key, _)| is_its_key(key)).map(|(_, state)| state);
            if state.is_some_and(|state| state.get("enabled") == Some(&false.into())) {
                return HookState::Disabled("it is switched off under /hooks in Codex".to_owned());
            }
            if state.and_then(|state| state.get("trusted_hash")?.as_str()) != Some(&codex_hash(handler)) {
                return HookState::Untrusted;
            }
        }
        HookState::Active
    }
}

fn claude_hook(layers: &Layers, config: &Path) -> HookState {
    let state_in = |files: &[(std::path::PathBuf, Value)]| {
        let mut states = files.iter().map(|(_, settings)| as_written(&handlers(settings, config)));
        states.find(|state| *state != HookState::Missing)
    };
    // Only an administrator can switch off an administrator's hook.
    if let Some(state) = state_in(&layers.managed)
        && layers.managed_switch("disableAllHooks", "").is_none()
    {
        return state;
    }
    match state_in(&layers.own) {
        Some(state) => claude_hooks_off(layers).map_or(state, HookState::Disabled),
        None => HookState::Missing,
    }
}

/// Why Claude Code runs none of the person's hooks, if so.
pub(super) fn claude_hooks_off(layers: &Layers) -> Option<String> {
    if let Some((file, _)) = layers.get("/disableAllHooks").filter(|(_, is_set)| **is_set == true) {
        return Some(format!("{} sets `disableAllHooks`", file.display()));
    }
    ["allowManagedHooksOnly", "strictPluginOnlyCustomization"]
        .into_iter()
        .find_map(|key| Some(format!("{} sets `{key}`", layers.managed_switch(key, "hooks")?.display())))
}

fn snake_case(event: &str) -> String {
    let letters =
        event.chars().flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain(c.to_lowercase()));
    letters.skip(1).collect()
}

/// What Codex stores when the person trusts a handler: a hash of it with its defaults filled in and its keys sorted.
fn codex_hash(handler: &Handler) -> String {
    let mut keys = handler.handler.as_object().cloned().unwrap_or_default();
    keys.entry("async").or_insert(false.into());
    keys.entry("timeout").or_insert(CODEX_DEFAULT_TIMEOUT.into());
    let mut identity = json!({"event_name": snake_case(handler.event), "hooks": [keys]});
    if let Some((identity, matcher)) = identity.as_object_mut().zip(handler.group.get("matcher")) {
        identity.insert("matcher".to_owned(), matcher.clone());
    }
    identity.sort_all_objects();
    format!("sha256:{}", hex::encode(Sha256::digest(identity.to_string())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_the_one_that_codex_0_177_reports() {
        let hash = |event, group: Value, handler: Value| {
            codex_hash(&Handler { event, group: &group, handler: &handler, position: (0, 0), program: "" })
        };
        let decider =
            json!({"type": "command", "command": "/bin/true a", "timeout": 60, "onFailure": "block"});
        assert_eq!(
            hash("PreToolUse", json!({}), decider),
            "sha256:fdc9312601a3c90debd9f8b65ddaaf10a233ccf2d8ff65d52829e525403e66c6"
        );
        assert_eq!(
            hash(
                "SessionStart",
                json!({"matcher": "startup"}),
                json!({"type": "command", "command": "/bin/true b"})
            ),
            "sha256:4e4b358e7571b9413de62bec61ee01ba6718c2118877780b29de8369e0c87656"
        );
    }
}
