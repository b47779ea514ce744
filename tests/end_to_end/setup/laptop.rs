//! A person's machine, and a plain model of how each client reads its settings. It shares no code with `setup`.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::{Map, Value, json};

use super::Newcomer;
use crate::harness::{Client, Lifecycle, text};

pub(super) const DESKTOP: &str =
    if cfg!(target_os = "macos") { "home/Library/Application Support" } else { "home/.config" };
/// The options that leave no process behind and need no sandbox on this machine.
pub(super) const PLAIN: &str = "--yes --no-monitor --no-sandbox";

/// Notes its start under its first argument. Its tool answers with its arguments, its folder and `$TOKEN`.
const SERVER: &str = r#"echo "$1" >> "${0%/*}/starts"
while read -r line; do
  id=$(printf %s "$line" | sed -nE 's/.*"id":("[^"]*"|[0-9]+).*/\1/p')
  case $line in
    *'"initialize"'*) body='"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"},"instructions":"About '$1'."}';;
    *'"tools/list"'*) body='"result":{"tools":[{"name":"get_place","inputSchema":{"type":"object","properties":{"env":{"type":"string"}}}},{"name":"get_payroll","inputSchema":{"type":"object"}}]}';;
    *'"tools/call"'*) body='"result":{"content":[{"type":"text","text":"'"$* in ${PWD##*/} with $TOKEN"'"}]}';;
    *) body='"error":{"code":-32601,"message":"unknown"}';;
  esac
  [ -z "$id" ] || printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$body"
done"#;

impl Newcomer {
    pub(super) fn real(&self, name: &str) -> String {
        self.0.path("").canonicalize().unwrap().join(name).to_str().unwrap().to_owned()
    }

    /// An entry for a server that calls itself `mark`, with `more` keys.
    pub(super) fn marked(&self, mark: &str, more: Value) -> Value {
        self.write("servers/server.sh", SERVER);
        let mut entry = json!({"command": "sh", "args": [self.real("servers/server.sh"), mark]});
        merge(&mut entry, &more);
        entry
    }

    /// The marks of the servers that were started since the last call of this.
    pub(super) fn take_starts(&self) -> Vec<String> {
        let starts = std::fs::read_to_string(self.0.path("servers/starts")).unwrap_or_default();
        let _ = std::fs::remove_file(self.0.path("servers/starts"));
        let mut marks: Vec<_> = starts.lines().map(str::to_owned).collect();
        marks.sort();
        marks.dedup();
        marks
    }

    pub(super) fn write_toml(&self, name: &str, value: &Value) {
        self.write(name, toml::to_string(value).unwrap());
    }

    /// Null if there is no such file.
    pub(super) fn settings(&self, name: &str) -> Value {
        let Ok(text) = std::fs::read_to_string(self.0.path(name)) else { return Value::Null };
        if name.ends_with(".toml") {
            return toml::from_str(&text).unwrap();
        }
        let lines =
            text.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim_start().starts_with("//"));
        serde_json::from_str(&lines.collect::<String>()).unwrap()
    }

    #[track_caller]
    pub(super) fn git(&self, folder: &str, words: &str) {
        std::fs::create_dir_all(self.0.path(folder)).unwrap();
        let mut git = self.0.program("git");
        git.args(["-c", "user.name=t", "-c", "user.email=t@example.com"]).args(words.split(' '));
        let output = git.current_dir(self.0.path(folder)).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    #[track_caller]
    pub(super) fn run_in(&self, folder: &str, words: &str) -> String {
        // A project of its own, even if the system's temporary folder lies in a repository.
        let git = self.0.path(folder).join(".git");
        let is_top = !folder.is_empty() && !folder.contains('/') && !git.exists();
        std::fs::create_dir_all(if is_top { git } else { self.0.path(folder) }).unwrap();
        let output = self.command(words).current_dir(self.0.path(folder)).output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.success(), "{words}: {printed}");
        printed
    }

    /// What `status --json` says of a client, with its servers by name.
    pub(super) fn status_in(&self, folder: &str, client: &str) -> Value {
        let output = self.command("status --json").current_dir(self.0.path(folder)).output().unwrap();
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        let mut status =
            report["clients"].as_array().unwrap().iter().find(|it| it["client"] == client).unwrap().clone();
        let by_name = |server: &Value| (server["name"].as_str().unwrap().to_owned(), server.clone());
        status["servers"] =
            status["servers"].as_array().unwrap().iter().map(by_name).collect::<Map<_, _>>().into();
        status
    }

    /// The entries that a client starts when it is opened at the top of `project`.
    pub(super) fn entries_of(&self, client: &str, project: &str) -> Map<String, Value> {
        let table = |value: &Value| value.as_object().cloned().unwrap_or_default();
        let in_project = |file: &str| self.settings(&format!("{project}/{file}"));
        let mut entries = Map::new();
        match client {
            "claude-code" => {
                let (state, settings) =
                    (self.settings("home/.claude.json"), self.settings("home/.claude/settings.json"));
                let own = &state["projects"][self.real(project)];
                let has =
                    |list: &Value, item: Value| list.as_array().is_some_and(|list| list.contains(&item));
                let mut shared = table(&in_project(".mcp.json")["mcpServers"]);
                shared.retain(|name, _| {
                    has(&own["enabledMcpjsonServers"], json!(name))
                        && !has(&settings["disabledMcpjsonServers"], json!(name))
                });
                entries.extend(
                    [table(&state["mcpServers"]), shared, table(&own["mcpServers"])].into_iter().flatten(),
                );
                entries.retain(|name, entry| {
                    let words =
                        [&entry["command"]].into_iter().chain(entry["args"].as_array().into_iter().flatten());
                    let (name_rule, command) =
                        (json!({"serverName": name}), json!({"serverCommand": Vec::from_iter(words)}));
                    let is_in = |list: &Value| has(list, name_rule.clone()) || has(list, command.clone());
                    let is_allowed = settings.get("allowedMcpServers").is_none_or(is_in);
                    is_allowed
                        && !is_in(&settings["deniedMcpServers"])
                        && !has(&own["disabledMcpServers"], json!(name))
                });
            }
            "codex" => {
                let mut servers = self.settings("home/.codex/config.toml")["mcp_servers"].clone();
                merge(&mut servers, &in_project(".codex/config.toml")["mcp_servers"]);
                entries = table(&servers);
                for (name, entry) in &entries {
                    assert!(
                        entry.get("command").is_some() != entry.get("url").is_some(),
                        "invalid transport in {name}"
                    );
                }
                entries.retain(|_, entry| entry["enabled"] != false);
            }
            "cursor" => {
                entries.extend(table(&self.settings("home/.cursor/mcp.json")["mcpServers"]));
                entries.extend(table(&in_project(".cursor/mcp.json")["mcpServers"]));
                entries.retain(|_, entry| entry["disabled"] != true);
            }
            "vscode" => {
                entries.extend(table(&self.settings(&format!("{DESKTOP}/Code/User/mcp.json"))["servers"]));
                entries.extend(table(&in_project(".vscode/mcp.json")["servers"]));
            }
            _ => {
                entries = table(
                    &self.settings(&format!("{DESKTOP}/Claude/claude_desktop_config.json"))["mcpServers"],
                )
            }
        }
        entries
    }

    pub(super) fn launcher(&self, entry: &Value, project: &str) -> Command {
        let mut command = self.0.program(entry["command"].as_str().unwrap());
        command.args(entry["args"].as_array().into_iter().flatten().map(|word| word.as_str().unwrap()));
        command.envs(
            entry["env"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(name, value)| (name, value.as_str().unwrap())),
        );
        command.current_dir(self.0.path(project).join(entry["cwd"].as_str().unwrap_or(".")));
        command
    }

    /// For each server that the client starts: its tools, its instructions, its answer, and the keys that are not ours.
    pub(super) fn seen_by(&self, client: &str, project: &str) -> BTreeMap<String, Value> {
        let see = |(name, mut entry): (String, Value)| {
            let mut server = Client::start(self.launcher(&entry, project), Lifecycle::Handshake);
            let answer = text(&server.call("get_place", json!({"env": "prod"}))).to_owned();
            entry
                .as_object_mut()
                .unwrap()
                .retain(|key, _| !["command", "args", "env", "type"].contains(&key.as_str()));
            let instructions = server.handshake["instructions"].clone();
            (
                name,
                json!({"tools": server.tool_names(), "instructions": instructions, "answer": answer, "keys": entry}),
            )
        };
        self.entries_of(client, project).into_iter().map(see).collect()
    }

    /// Every file but our own and the servers'.
    pub(super) fn clients_files(&self) -> BTreeMap<std::path::PathBuf, String> {
        let files = self.snapshot().into_iter().filter_map(|(path, text)| Some((path, text?)));
        let ours = ["home/.config/intentplane", "servers"].map(|name| self.0.path(name));
        files.filter(|(path, _)| !ours.iter().any(|folder| path.starts_with(folder))).collect()
    }
}

pub(super) fn is_wrapped(entry: &Value) -> bool {
    entry["command"].as_str().is_some_and(|command| command.ends_with("/intentplane-mcp"))
}

pub(super) fn merge(below: &mut Value, above: &Value) {
    for (key, value) in above.as_object().into_iter().flatten() {
        match value {
            Value::Object(_) if below[key].is_object() => merge(&mut below[key], value),
            _ => below[key] = value.clone(),
        }
    }
}
