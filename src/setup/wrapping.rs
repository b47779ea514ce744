//! Turning a client's entry into one that starts the same server behind `intentplane-mcp`, and back.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use miette::IntoDiagnostic;
use serde_json::{Map, Value, json};

use super::{Client, program, text_of};
use crate::clients::ClientHomes;
use crate::host;

const PROGRAM: &str = "intentplane-mcp";
/// Holds our arguments in a Codex entry. A project may override that entry's `args` or its `command` alone, so
/// neither may depend on the other being ours.
pub(super) const WORDS_VARIABLE: &str = "INTENTPLANE_WRAP";
/// Names the entry of the project's `.mcp.json` to run.
pub(super) const STAND_IN_FLAG: &str = "--project-server";
const HEADER_VARIABLE: &str = "INTENTPLANE_HEADER";
/// The keys that say how a server is reached.
const LAUNCH_KEYS: [&str; 6] = ["type", "command", "args", "env", "url", "headers"];

/// How an entry runs `intentplane-mcp`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    /// Around the command or URL that the entry had.
    Wrapped,
    /// Around whatever the project's entry of that name says when it starts.
    StandIn,
    /// For servers whose commands are in the config.
    Gateway,
}

/// What an entry that runs `intentplane-mcp` tells it.
#[derive(Clone, Debug)]
pub(super) struct WrapperCall {
    pub(super) form: Form,
    pub(super) program: PathBuf,
    pub(super) config: PathBuf,
    pub(super) server: Option<String>,
}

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
                let variable = format!("{HEADER_VARIABLE}_{}", at + 1);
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

fn members(table: Option<&Value>) -> Map<String, Value> {
    table.and_then(Value::as_object).cloned().unwrap_or_default()
}

fn items(list: Option<&Value>) -> Vec<Value> {
    list.and_then(Value::as_array).cloned().unwrap_or_default()
}

/// The arguments that `intentplane-mcp` gets from an entry: its own, and those after `--`.
fn arguments(entry: &Value) -> (Vec<Value>, Option<Vec<Value>>) {
    let carried = entry.get("env").and_then(|env| env.get(WORDS_VARIABLE)?.as_str());
    let mut words: Vec<Value> =
        carried.and_then(|words| serde_json::from_str(words).ok()).unwrap_or_default();
    words.extend(items(entry.get("args")));
    let command = words.iter().position(|word| word == "--").map(|at| words.drain(at..).skip(1).collect());
    (words, command)
}

/// The values of an option, as `--flag VALUE` or `--flag=VALUE`.
pub(super) fn values_of<'a>(words: &[&'a str], flag: &str) -> Vec<&'a str> {
    let apart =
        words.iter().zip(words.iter().skip(1)).filter(|(word, _)| **word == flag).map(|(_, value)| *value);
    apart.chain(words.iter().filter_map(|word| word.strip_prefix(flag)?.strip_prefix('='))).collect()
}

/// `None` if the entry runs another program.
pub(super) fn call_in(entry: &Value) -> Option<WrapperCall> {
    let program = PathBuf::from(entry.get("command")?.as_str()?);
    if !program.ends_with(PROGRAM) {
        return None;
    }
    let (own, command) = arguments(entry);
    let own: Vec<_> = own.iter().filter_map(Value::as_str).collect();
    let value = |flag| values_of(&own, flag).pop();
    let form = if command.is_some() || value("--url").is_some() {
        Form::Wrapped
    } else if value(STAND_IN_FLAG).is_some() {
        Form::StandIn
    } else {
        Form::Gateway
    };
    let from_variable = || entry.get("env")?.get("INTENTPLANE_CONFIG")?.as_str();
    let config =
        PathBuf::from(value("--config").or_else(|| value("-c")).or_else(from_variable).unwrap_or_default());
    let config = config.canonicalize().unwrap_or(config);
    Some(WrapperCall { form, program, config, server: value("--server").map(str::to_owned) })
}

/// The entry without the wrapper, with any later edits. `None` unless its form is [`Form::Wrapped`].
pub(super) fn unwrapped(entry: &Value) -> Option<Value> {
    call_in(entry).filter(|call| call.form == Form::Wrapped)?;
    let ((own, command), mut plain) = (arguments(entry), members(Some(entry)));
    let mut env = members(entry.get("env"));
    let (variables, mut args) = (env.len(), Vec::new());
    env.shift_remove(WORDS_VARIABLE);
    if let Some(command) = command {
        let mut words = command.into_iter();
        plain.insert("command".to_owned(), words.next()?);
        args.extend(words);
    } else {
        let own: Vec<_> = own.iter().filter_map(Value::as_str).collect();
        plain.shift_remove("command");
        plain.entry("type").and_modify(|kind| *kind = "http".into());
        plain.insert("url".to_owned(), values_of(&own, "--url").pop()?.into());
        let pairs = values_of(&own, "--header-from").into_iter().filter_map(|pair| pair.split_once('='));
        let headers: Map<_, _> = pairs
            .filter_map(|(header, variable)| Some((header.to_owned(), env.shift_remove(variable)?)))
            .collect();
        plain.extend((!headers.is_empty()).then(|| ("headers".to_owned(), headers.into())));
    }
    if args.is_empty() {
        plain.shift_remove("args");
    } else {
        plain.insert("args".to_owned(), args.into());
    }
    if env.len() < variables && env.is_empty() {
        plain.shift_remove("env");
    } else if env.len() < variables {
        plain.insert("env".to_owned(), env.into());
    }
    Some(plain.into())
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
