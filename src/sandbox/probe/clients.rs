//! Gets each client to run one command of ours in its sandbox, with no model and no account.

use std::path::Path;
use std::sync::{Arc, Mutex};

use axum::http::header::CONTENT_TYPE;
use axum::routing::post;
use serde_json::{Map, Value, json};
use tokio::process::Command;

use super::super::settings::{self, at};
use super::super::start::{complaint, run};
use super::super::{Plan, Sandbox, claude};
use super::MADE_UP;
use crate::host::{self, shell_word};

/// The hidden command of `intentplane` that runs the probes.
const COMMAND: &str = "sandbox-probe";
/// No hook, server or sign-in is used, and no transcript is kept.
const CLAUDE_OPTIONS: &str = "--print probe --bare --strict-mcp-config --no-session-persistence --permission-mode dontAsk \
     --tools Bash --allowedTools Bash";

pub(super) struct Run<'a> {
    pub(super) plan: &'a Plan,
    pub(super) program: &'a Path,
    pub(super) project: &'a Path,
    pub(super) scratch: &'a Path,
    /// The file of probes.
    pub(super) list: &'a Path,
}

impl Run<'_> {
    /// What the command printed, or the client's complaint.
    pub(super) async fn output(&self, sandbox: Sandbox) -> Result<String, String> {
        let this = std::env::current_exe().map_err(|error| format!("cannot find this program: {error}"))?;
        let words = [&this, Path::new(COMMAND), self.list];
        let mut command = Command::new(self.program);
        command.current_dir(self.project).env_clear();
        for name in ["PATH", "HOME", "TMPDIR", "SHELL", "CODEX_HOME", "XDG_CONFIG_HOME"] {
            command.envs(host::variable(name).map(|value| (name, value)));
        }
        command.envs(self.plan.credentials.variables.iter().map(|name| (name, MADE_UP)));
        if sandbox == Sandbox::ClaudeCode {
            let line = words.map(|word| shell_word(&word.to_string_lossy())).join(" ");
            return self.in_claude_code(command, line).await;
        }
        let output = run(command.args(["sandbox", "--"]).args(words)).await?;
        Ok(if output.status.success() {
            String::from_utf8_lossy(&output.stdout).into_owned()
        } else {
            complaint(&output)
        })
    }

    /// Claude Code has no command for this, so a stand-in for the model on loopback asks it to run the line.
    async fn in_claude_code(&self, mut command: Command, line: String) -> Result<String, String> {
        let failed = |error: std::io::Error| format!("the probes could not be prepared: {error}");
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.map_err(failed)?;
        let url = format!("http://{}", listener.local_addr().map_err(failed)?);
        let result = Arc::new(Mutex::new(None));
        let seen = Arc::clone(&result);
        let answer = move |axum::Json(request): axum::Json<Value>| {
            let output = tool_result(&request);
            let events = reply(output.is_none().then_some(&line));
            if output.is_some() {
                *host::lock(&seen) = output;
            }
            std::future::ready(([(CONTENT_TYPE, "text/event-stream")], events))
        };
        tokio::spawn(
            axum::serve(listener, axum::Router::new().route("/v1/messages", post(answer))).into_future(),
        );

        // It runs on a copy of the settings that govern the sandbox, so that it changes nothing of the person's.
        let folder = self.scratch.join("claude");
        let own = settings::read(&Sandbox::ClaudeCode.settings_file(&self.plan.homes));
        let copy: Map<_, _> = ["sandbox", "permissions"]
            .iter()
            .filter_map(|&key| Some((key.into(), own.get(key)?.clone())))
            .collect();
        let is_trusted = claude::is_trusted(&self.plan.homes, self.project);
        let top = crate::project::checkout_of(self.project).unwrap_or(self.project);
        let state = json!({"projects": {top.to_string_lossy(): {"hasTrustDialogAccepted": is_trusted}}});
        host::create_private_dir(&folder).map_err(failed)?;
        std::fs::write(folder.join("settings.json"), Value::from(copy).to_string()).map_err(failed)?;
        std::fs::write(folder.join(".claude.json"), state.to_string()).map_err(failed)?;
        // A project's settings can name programs to run, so they are used only once the person has trusted it.
        if !is_trusted {
            command.args(["--setting-sources", "user"]);
        }
        let route = json!({"env": {
            "ANTHROPIC_BASE_URL": url,
            "CLAUDE_CODE_USE_BEDROCK": "0",
            "CLAUDE_CODE_USE_VERTEX": "0",
            "CLAUDE_CODE_USE_FOUNDRY": "0",
        }});
        command.args(CLAUDE_OPTIONS.split_whitespace()).args(["--settings", &route.to_string()]);
        command
            .env("CLAUDE_CONFIG_DIR", &folder)
            .envs(["XDG_CACHE_HOME", "XDG_CONFIG_HOME"].map(|name| (name, &folder)))
            .env("ANTHROPIC_BASE_URL", url);
        command.env("ANTHROPIC_API_KEY", MADE_UP).env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        let made = [".claude/.cc-writes", ".claude"]
            .map(|name| Some(self.project.join(name)).filter(|it| !it.exists()));
        let output = run(&mut command).await;
        made.iter().flatten().for_each(|folder| drop(std::fs::remove_dir(folder)));
        let output = output?;
        Ok(host::lock(&result).take().unwrap_or_else(|| complaint(&output)))
    }
}

fn tool_result(request: &Value) -> Option<String> {
    let messages = at(request, "messages").as_array()?;
    let mut blocks = messages.iter().filter_map(|message| at(message, "content").as_array()).flatten();
    let content = at(blocks.find(|block| at(block, "type") == "tool_result")?, "content");
    Some(content.as_str().map_or_else(|| content.to_string(), str::to_owned))
}

/// The events of a Messages reply that runs a command, or else ends the turn.
fn reply(command: Option<&String>) -> String {
    let (block, delta, stop) = match command {
        Some(command) => (
            json!({"type": "tool_use", "id": "toolu_probe", "name": "Bash", "input": {}}),
            json!({"type": "input_json_delta", "partial_json": json!({"command": command}).to_string()}),
            "tool_use",
        ),
        None => {
            (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": "Done."}), "end_turn")
        }
    };
    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    let id = format!("msg_{stop}");
    let message = json!({"id": id, "type": "message", "role": "assistant", "model": "none", "content": [], "usage": usage});
    let events = [
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}),
        json!({"type": "message_stop"}),
    ];
    let framed = |event: Value| {
        format!("event: {}\ndata: {event}\n\n", at(&event, "type").as_str().unwrap_or_default())
    };
    events.map(framed).concat()
}
