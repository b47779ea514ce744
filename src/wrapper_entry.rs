//! Reading a client's entry that runs `intentplane-mcp`.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

pub(crate) const PROGRAM: &str = "intentplane-mcp";
/// Holds our arguments in a Codex entry. A project may override that entry's `args` or its `command` alone, so
/// neither may depend on the other being ours.
pub(crate) const WORDS_VARIABLE: &str = "INTENTPLANE_WRAP";
/// Names the entry of the project's `.mcp.json` to run.
pub(crate) const STAND_IN_FLAG: &str = "--project-server";
/// With a number after it, holds a header's value.
pub(crate) const HEADER_VARIABLE: &str = "INTENTPLANE_HEADER_";

/// How an entry runs `intentplane-mcp`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// Around the command or URL that the entry had.
    Wrapped,
    /// Around whatever the project's entry of that name says when it starts.
    StandIn,
    /// For servers whose commands are in the config.
    Gateway,
}

/// What an entry that runs `intentplane-mcp` tells it.
#[derive(Clone, Debug)]
pub(crate) struct WrapperCall {
    pub(crate) form: Form,
    pub(crate) program: PathBuf,
    pub(crate) config: PathBuf,
    pub(crate) server: Option<String>,
}

pub(crate) fn members(table: Option<&Value>) -> Map<String, Value> {
    table.and_then(Value::as_object).cloned().unwrap_or_default()
}

pub(crate) fn items(list: Option<&Value>) -> Vec<Value> {
    list.and_then(Value::as_array).cloned().unwrap_or_default()
}

/// All the arguments that `intentplane-mcp` gets from an entry.
pub(crate) fn words(entry: &Value) -> Vec<Value> {
    let carried = entry.get("env").and_then(|env| env.get(WORDS_VARIABLE)?.as_str());
    let carried: Vec<Value> = carried.and_then(|words| serde_json::from_str(words).ok()).unwrap_or_default();
    [carried, items(entry.get("args"))].concat()
}

/// Its own arguments, and those after `--`.
fn arguments(entry: &Value) -> (Vec<Value>, Option<Vec<Value>>) {
    let mut words = words(entry);
    let command = words.iter().position(|word| word == "--").map(|at| words.drain(at..).skip(1).collect());
    (words, command)
}

/// The values of an option, as `--flag VALUE` or `--flag=VALUE`.
pub(crate) fn values_of<'a>(words: &[&'a str], flag: &str) -> Vec<&'a str> {
    let apart =
        words.iter().zip(words.iter().skip(1)).filter(|(word, _)| **word == flag).map(|(_, value)| *value);
    apart.chain(words.iter().filter_map(|word| word.strip_prefix(flag)?.strip_prefix('='))).collect()
}

/// `None` if the entry runs another program.
pub(crate) fn call_in(entry: &Value) -> Option<WrapperCall> {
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

/// Whether the wrapper around the entry `name` has only the options that `setup` gives it.
pub(crate) fn has_usual_options(entry: &Value, name: &str, state_dir: &Path) -> bool {
    let (own, _) = arguments(entry);
    let own: Vec<_> = own.iter().map(|word| word.as_str().unwrap_or_default()).collect();
    let ["--config", _, "--state-dir", state, "--server", server, rest @ ..] = own.as_slice() else {
        return false;
    };
    let is_usual = |option: &[&str]| match option {
        ["--url", _] => true,
        ["--header-from", pair] => {
            pair.split_once('=').is_some_and(|(_, from)| from.starts_with(HEADER_VARIABLE))
        }
        _ => false,
    };
    // A name that is taken in the config gets an ending.
    Path::new(state) == state_dir && server.starts_with(name) && rest.chunks(2).all(is_usual)
}

/// The entry without the wrapper, with any later edits. `None` unless its form is [`Form::Wrapped`].
pub(crate) fn unwrapped(entry: &Value) -> Option<Value> {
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_options_that_setup_writes_are_usual() {
        let usual = "--config c --state-dir /s --server db";
        for (words, expected) in [
            (format!("{usual} -- serve --listen x"), true),
            (format!("{usual}-2 --url u --header-from X-Key=INTENTPLANE_HEADER_1"), true),
            (format!("{usual} --url u --header-from X-Key=LD_PRELOAD"), false),
            (format!("{usual} --listen x -- serve"), false),
            (usual.replace("/s", "/other"), false),
            (usual.replace("db", "bank"), false),
        ] {
            let words = json!(Vec::from_iter(words.split(' ')));
            for entry in [json!({"args": words}), json!({"env": {WORDS_VARIABLE: words.to_string()}})] {
                assert_eq!(has_usual_options(&entry, "db", Path::new("/s")), expected, "{entry}");
            }
        }
    }
}
