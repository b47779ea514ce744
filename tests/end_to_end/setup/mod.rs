//! A newcomer's path: `setup`, `status`, `init`, `install`, `doctor`, `policy diff` and the hook.

mod daily;
mod generated;
mod in_place;
mod init;
mod install;
mod laptop;
mod sandbox;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Map, Value, json};

use crate::harness::{Client, Lifecycle, Mock, World};

const SECRET: &str = "correct-horse-battery";

/// A home, and a project in which commands run.
struct Newcomer(World);

impl Newcomer {
    fn new() -> Self {
        Self(World::empty())
    }

    fn write(&self, name: &str, contents: impl ToString) {
        std::fs::create_dir_all(self.0.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.0.path(name), contents.to_string()).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path(name)).unwrap()
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    fn command(&self, words: &str) -> Command {
        let mut command = self.0.program(env!("CARGO_BIN_EXE_intentplane"));
        command.args(words.split(' '));
        command
    }

    /// Whether it succeeded, and all that it printed.
    fn attempt(&self, words: &str) -> (bool, String) {
        let output = self.command(words).output().unwrap();
        (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    #[track_caller]
    fn run(&self, words: &str) -> String {
        let (succeeded, printed) = self.attempt(words);
        assert!(succeeded, "{words}: {printed}");
        printed
    }

    #[track_caller]
    fn refusal(&self, words: &str) -> String {
        let (succeeded, printed) = self.attempt(words);
        assert!(!succeeded, "{words}: {printed}");
        printed
    }

    /// Starts a server's entry as a client would.
    fn connect(&self, entry: &Value) -> Client {
        let mut command = self.0.program(entry["command"].as_str().unwrap());
        command.args(entry["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()));
        command.envs(
            entry["env"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(name, value)| (name, value.as_str().unwrap())),
        );
        Client::start(command, Lifecycle::Handshake)
    }

    /// Every file and folder but our own state.
    fn snapshot(&self) -> BTreeMap<PathBuf, Option<String>> {
        fn walk(folder: &Path, found: &mut BTreeMap<PathBuf, Option<String>>) {
            for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                if path.is_dir() && !path.ends_with(".local") && !path.ends_with(".ember") {
                    walk(&path, found);
                }
                found.insert(path.clone(), std::fs::read_to_string(path).ok());
            }
        }
        let mut found = BTreeMap::new();
        walk(&self.0.path(""), &mut found);
        found
    }
}

/// Gives a mock these tools. Each is its name and then its arguments, which are strings.
fn offering(mock: Mock, tools: &[&str]) -> Mock {
    let tool = |words: &&str| {
        let mut words = words.split(' ');
        let name = words.next().unwrap();
        let properties: Map<_, _> = words.map(|key| (key.to_owned(), json!({"type": "string"}))).collect();
        json!({"name": name, "inputSchema": {"type": "object", "properties": properties}})
    };
    mock.state().tools = tools.iter().map(tool).collect();
    mock
}

fn server(tools: &[&str]) -> Mock {
    offering(Mock::stdio("any", Lifecycle::Handshake, &[]), tools)
}

/// The mock as a client's settings would have it, with `more` keys.
fn entry(mock: &Mock, more: Value) -> Value {
    let config: Value = toml::from_str(&mock.entry()).unwrap();
    let mut entry = config["servers"][0].as_object().unwrap().clone();
    entry.retain(|key, _| ["command", "args", "url"].contains(&key.as_str()));
    entry.extend(more.as_object().unwrap().clone());
    entry.into()
}

#[track_caller]
fn assert_holds(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}
