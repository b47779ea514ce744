//! The clients' hook, fed the payloads that Claude Code and Codex send. Commands in them are text, and are never run.

mod built_in;
mod monitor;
mod resident;
mod servers;

use std::cell::Cell;
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::World;

const CONFIG: &str = r#"
[policy]
file = "policy.cedar"

[registries.project]
project = "folder"

[registries.hosts]
hosts = ["docs.example"]
remember = true

[[packs]]
use = "client"
server = "client"

[defaults]
infer = true
"#;

/// One session of a client in the project `~/shop`, which has one committed file.
struct Session {
    world: World,
    /// The key by which the client names a prompt, which tells the clients apart.
    prompt_key: &'static str,
    calls: Cell<u32>,
    /// For the next run of the hook.
    variables: Cell<Option<(&'static str, PathBuf)>>,
}

impl Session {
    fn of_claude() -> Self {
        let session = Self {
            world: World::empty(),
            prompt_key: "prompt_id",
            calls: Cell::new(0),
            variables: Cell::default(),
        };
        session.world.write("intentplane.toml", CONFIG);
        session.world.write("policy.cedar", "");
        session.write("shop/src/cart.rs", "fn total() {}\n");
        session.write("shop/.gitignore", ".env*\ntarget\ndata\n");
        session.git("init -q");
        session.git("add .");
        session.git("-c user.name=Test -c user.email=test@shop.example commit -qm Start");
        session
    }

    fn of_codex() -> Self {
        Self { prompt_key: "turn_id", ..Self::of_claude() }
    }

    fn path(&self, in_home: &str) -> PathBuf {
        self.world.path("home").join(in_home)
    }

    fn write(&self, in_home: &str, text: &str) {
        fs::create_dir_all(self.path(in_home).parent().unwrap()).unwrap();
        fs::write(self.path(in_home), text).unwrap();
    }

    fn git(&self, words: &str) {
        let status = self.world.program("git").current_dir(self.path("shop")).args(words.split(' ')).status();
        assert!(status.unwrap().success(), "git {words}");
    }

    /// What the person types.
    fn say(&self, text: &str) {
        let row = json!({
            "type": "user", "sessionId": "s", "promptId": "p", "origin": {"kind": "human"}, "message": {"content": text},
        });
        self.world.write("transcript", &format!("{row}\n"));
    }

    /// The hook's reply to an event, with these further members.
    fn event(&self, name: &str, more: &Value) -> Value {
        let mut payload = json!({
            "hook_event_name": name, "session_id": "s", self.prompt_key: "p", "cwd": self.path("shop"),
            "transcript_path": self.world.path("transcript"),
        });
        payload.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let mut hook = self.world.command(&["hook"]);
        hook.envs(self.variables.take());
        let mut hook =
            hook.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        hook.stdin.take().unwrap().write_all(payload.to_string().as_bytes()).unwrap();
        let output = hook.wait_with_output().unwrap();
        assert!(output.status.success(), "{output:?}");
        serde_json::from_slice(&output.stdout).unwrap_or_default()
    }

    fn new_call(&self, tool: &str, input: Value) -> Value {
        self.calls.set(self.calls.get() + 1);
        json!({"tool_name": tool, "tool_input": input, "tool_use_id": format!("call-{}", self.calls.get())})
    }

    /// `DECISION: REASON`, or `proceed`.
    fn before(&self, call: &Value) -> String {
        let output = &self.event("PreToolUse", call)["hookSpecificOutput"];
        match (output["permissionDecision"].as_str(), output["permissionDecisionReason"].as_str()) {
            (Some(decision), Some(reason)) => format!("{decision}: {reason}"),
            _ => "proceed".to_owned(),
        }
    }

    fn decide(&self, tool: &str, input: Value) -> String {
        self.before(&self.new_call(tool, input))
    }

    fn bash(&self, command: &str) -> String {
        self.decide("Bash", json!({"command": command}))
    }

    /// Decides a call, and then reports that it ran.
    fn run(&self, tool: &str, input: Value, response: Value) -> String {
        let mut call = self.new_call(tool, input);
        let decision = self.before(&call);
        call["tool_response"] = response;
        assert_eq!(self.event("PostToolUse", &call), Value::Null);
        decision
    }
}

#[track_caller]
fn assert_is(reply: String, decision: &str, saying: &str) {
    assert!(reply.starts_with(decision) && reply.contains(saying), "expected {decision} `{saying}`: {reply}");
}
