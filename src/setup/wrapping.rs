//! Turning a client's entry into one that starts the same server behind `intentplane-mcp`, and back.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use miette::IntoDiagnostic;
use serde_json::{Map, Value, json};

use super::{Client, program, text_of};
use crate::clients::ClientHomes;
use crate::host;
use crate::wrapper_entry::{
    HEADER_VARIABLE, PROGRAM, STAND_IN_FLAG, WORDS_VARIABLE, call_in, items, members, unwrapped,
};

/// The keys that say how a server is reached.
const LAUNCH_KEYS: [&str; 6] = ["type", "command", "args", "env", "url", "headers"];

/// Writes the entries for one config.
pub(super) struct Wrapper {
    program: String,
    config: String,
    state_dir: String,
    /// The variables that move the clients' folders, which the wrapper protects. Not every client passes them on.
    homes: BTreeMap<String, String>,
}

impl Wrapper {
    pub(super) fn new(config: &Path, homes: &ClientHomes) -> miette::Result<Self> {
        let moved = |name: &str| {
            let folder =
                host::variable(name).filter(|folder| Path::new(folder) != homes.user.join(".config"))?;
            Some((name.to_owned(), text_of(folder.as_ref())))
        };
        Ok(Self {
            program: text_of(&program(PROGRAM)?),
            config: text_of(config),
            state_dir: text_of(&host::state_dir().into_diagnostic()?),
            homes: ClientHomes::VARIABLES.into_iter().filter_map(moved).collect(),
        })
    }

    fn words(&self, server: &str) -> Vec<Value> {
        ["--config", &self.config, "--state-dir", &self.state_dir, "--server", server].map(Value::from).into()
    }

    /// `server` is the entry's name in the config. The config itself needs `variables`.
    pub(super) fn wrap(
        &self,
        client: Client,
        server: &str,
        entry: &Value,
        variables: &BTreeSet<String>,
    ) -> Value {
        let (mut entry, mut words, mut env) = (members(Some(entry)), self.words(server), Map::new());
        if let Some(command) = entry.get("command").cloned() {
            words.extend(["--".into(), command]);
            if client == Client::Codex {
                env.insert(WORDS_VARIABLE.to_owned(), Value::from(words).to_string().into());
            } else {
                words.extend(items(entry.get("args")));
                entry.insert("args".to_owned(), words.into());
            }
        } else {
            words.extend(["--url".into(), entry.shift_remove("url").unwrap_or_default()]);
            // The client fills in a header's placeholders, and no secret shows in the list of processes.
            for (at, (header, value)) in
                members(entry.shift_remove("headers").as_ref()).into_iter().enumerate()
            {
                let variable = format!("{HEADER_VARIABLE}{}", at + 1);
                words.extend(["--header-from".into(), format!("{header}={variable}").into()]);
                env.insert(variable, value);
            }
            entry.entry("type").and_modify(|kind| *kind = "stdio".into());
            entry.insert("command".to_owned(), Value::Null);
            entry.insert("args".to_owned(), words.into());
        }
        self.finish(client, entry, env, variables)
    }

    /// A private entry that takes the place of a project's. It copies neither the command nor any secret.
    pub(super) fn stand_in(&self, server: &str, name: &str, shared: &Value) -> Value {
        let words = [self.words(server), vec![STAND_IN_FLAG.into(), name.into()]].concat();
        let mut entry = members(Some(&json!({"type": "stdio", "command": null, "args": words})));
        entry.extend(
            members(Some(shared)).into_iter().filter(|(key, _)| !LAUNCH_KEYS.contains(&key.as_str())),
        );
        self.finish(Client::ClaudeCode, entry, Map::new(), &BTreeSet::new())
    }

    /// An entry for a server whose command is in the config.
    pub(super) fn entry_for(&self, client: Client, server: &str, variables: &BTreeSet<String>) -> Value {
        let mut entry = Map::new();
        if matches!(client, Client::ClaudeCode | Client::Vscode) {
            entry.insert("type".to_owned(), "stdio".into());
        }
        entry.insert("command".to_owned(), Value::Null);
        entry.insert("args".to_owned(), self.words(server).into());
        self.finish(client, entry, Map::new(), variables)
    }

    fn finish(
        &self,
        client: Client,
        mut entry: Map<String, Value>,
        mut added: Map<String, Value>,
        variables: &BTreeSet<String>,
    ) -> Value {
        entry.insert("command".to_owned(), self.program.as_str().into());
        added.extend(self.homes.iter().map(|(name, folder)| (name.clone(), folder.as_str().into())));
        match client {
            Client::Cursor | Client::Vscode => {
                added.extend(variables.iter().map(|name| (name.clone(), format!("${{env:{name}}}").into())));
            }
            Client::Codex if !variables.is_empty() => {
                let mut passed = items(entry.get("env_vars"));
                let missing: Vec<_> =
                    variables.iter().filter(|name| !passed.iter().any(|it| it == *name)).collect();
                passed.extend(missing.into_iter().map(|name| name.as_str().into()));
                entry.insert("env_vars".to_owned(), passed.into());
            }
            // Claude Code gives a server its whole environment, and Claude Desktop has no way to pass one on.
            _ => {}
        }
        if !added.is_empty() {
            let mut env = members(entry.get("env"));
            for (name, value) in added {
                env.entry(name).or_insert(value);
            }
            entry.insert("env".to_owned(), env.into());
        }
        entry.into()
    }
}

/// Unwraps every entry in a file of settings that is wrapped for `config`.
pub(super) fn unwrap_all(settings: &mut Value, config: &Path) {
    if call_in(settings).is_some_and(|call| call.config == config)
        && let Some(plain) = unwrapped(settings)
    {
        *settings = plain;
    } else if let Some(members) = settings.as_object_mut() {
        members.values_mut().for_each(|member| unwrap_all(member, config));
    }
}
