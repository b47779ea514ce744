//! What a client writes to its hook, and what the hook can answer.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::clients::Client;
use crate::json::{Json, JsonError};

pub(super) const MCP_PREFIX: &str = "mcp__";
/// Members of a built-in tool's response that the model does not read as text.
const UNREAD_MEMBERS: [&str; 5] = ["base64", "data", "originalFile", "filePath", "type"];

#[derive(Deserialize)]
pub(super) struct Payload {
    pub(super) hook_event_name: String,
    /// VS Code may leave it out.
    pub(super) session_id: Option<String>,
    pub(super) agent_id: Option<String>,
    pub(super) transcript_path: Option<PathBuf>,
    pub(super) cwd: Option<PathBuf>,
    /// Claude Code's name, and Codex's, for the prompt being served.
    prompt_id: Option<String>,
    turn_id: Option<String>,
    permission_mode: Option<String>,
    pub(super) tool_use_id: Option<String>,
    tool_name: Option<String>,
    tool_input: Option<Box<RawValue>>,
    tool_response: Option<Box<RawValue>>,
    /// In place of the response, after a failure.
    error: Option<Box<RawValue>>,
    mcp_server: Option<McpServer>,
}

/// The server of an MCP tool.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct McpServer {
    pub(crate) name: String,
    /// The settings that the running client took it from, such as `user` or `project`. Only Claude Code says.
    pub(crate) source: Option<String>,
}

impl Payload {
    /// Only Codex names turns. Before the first one, the name of its transcript tells.
    pub(super) fn client(&self) -> Client {
        let transcript = self.transcript_path.as_ref().and_then(|path| path.file_name()?.to_str());
        let is_codex = self.turn_id.is_some() || transcript.is_some_and(|name| name.starts_with("rollout-"));
        if is_codex { Client::Codex } else { Client::ClaudeCode }
    }

    /// Codex runs a call that its hook asks about.
    pub(super) fn can_ask(&self) -> bool {
        self.client() != Client::Codex && self.permission_mode.as_deref() != Some("dontAsk")
    }

    pub(super) fn cwd(&self) -> PathBuf {
        let given = self.cwd.clone().filter(|cwd| cwd.is_absolute());
        given.or_else(|| std::env::current_dir().ok()).unwrap_or_else(|| "/".into())
    }

    pub(super) fn prompt_id(&self) -> Option<&str> {
        self.prompt_id.as_deref().or(self.turn_id.as_deref()).filter(|id| !id.is_empty())
    }

    pub(super) fn tool_name(&self) -> &str {
        self.tool_name.as_deref().unwrap_or_default()
    }

    /// The server and its own name for the tool, unless the tool is the client's.
    pub(super) fn mcp_tool(&self) -> Option<(McpServer, &str)> {
        let name = self.tool_name().strip_prefix(MCP_PREFIX)?;
        // A server's name may hold the separator too. In a tool's name, each other sign has become `_`.
        let length = self.mcp_server.as_ref().map(|server| server.name.chars().count());
        let exact =
            length.and_then(|length| Some((name.get(..length)?, name.get(length..)?.strip_prefix("__")?)));
        let (server, tool) = exact.or_else(|| name.split_once("__")).unwrap_or((name, ""));
        let unnamed = || McpServer { name: server.to_owned(), source: None };
        Some((self.mcp_server.clone().unwrap_or_else(unnamed), tool))
    }

    pub(super) fn input(&self) -> Result<Json, Arc<JsonError>> {
        Json::parse(self.tool_input.as_ref().map_or("{}", |input| input.get())).map_err(Arc::new)
    }

    pub(super) fn has_failed(&self) -> bool {
        self.tool_response.is_none() && self.error.is_some()
    }

    fn response(&self) -> Value {
        let raw = self.tool_response.as_ref().or(self.error.as_ref()).map_or("null", |raw| raw.get());
        serde_json::from_str(raw).unwrap_or_else(|_| raw.into())
    }

    /// All the text that the model is shown of the result.
    pub(super) fn result_text(&self) -> String {
        fn collect<'a>(value: &'a Value, texts: &mut Vec<&'a str>) {
            match value {
                Value::String(text) if !text.is_empty() => texts.push(text),
                Value::Array(items) => items.iter().for_each(|item| collect(item, texts)),
                Value::Object(members) => members
                    .iter()
                    .filter(|(key, _)| !UNREAD_MEMBERS.contains(&key.as_str()))
                    .for_each(|(_, member)| collect(member, texts)),
                _ => {}
            }
        }
        if self.mcp_tool().is_some() {
            return crate::gateway::result_text(&self.mcp_result());
        }
        let (response, mut texts) = (self.response(), Vec::new());
        collect(&response, &mut texts);
        texts.join("\n")
    }

    /// An MCP tool's result as its server sent it. Claude Code passes on only the blocks, or the structure as text.
    pub(super) fn mcp_result(&self) -> String {
        let blocks = match self.response() {
            whole if whole.get("content").is_some_and(Value::is_array) => return whole.to_string(),
            Value::Array(blocks) => blocks,
            Value::String(text) => vec![json!({"type": "text", "text": text})],
            other => vec![json!({"type": "text", "text": other.to_string()})],
        };
        json!({"content": blocks, "isError": self.has_failed()}).to_string()
    }
}

/// What the hook tells the client.
#[derive(Serialize, Deserialize)]
pub(crate) enum HookReply {
    /// The client goes on by its own rules, which we never loosen.
    Proceed,
    /// A decision or a message, as JSON in the client's format.
    Decision(String),
    /// Why the call is blocked, where we do not know enough about it to give a decision.
    Block(String),
}

impl HookReply {
    fn output(json: Json) -> Self {
        Self::Decision(json.to_string())
    }

    pub(super) fn deny(reason: impl Display) -> Self {
        Self::before_call(Some(("deny", reason.to_string())), None)
    }

    /// The client's own prompt shows the reason, so the person is asked once, also where it would ask by itself.
    pub(super) fn ask(reason: String, input: Option<&Json>) -> Self {
        Self::before_call(Some(("ask", reason)), input)
    }

    /// The call goes on with other arguments, by the client's own rules. Codex takes them only beside `allow`, which
    /// there skips none of its rules. In Claude Code it would.
    pub(super) fn with_input(client: Client, input: &Json) -> Self {
        let decision =
            (client == Client::Codex).then(|| ("allow", "as the trusted sources spell it".to_owned()));
        Self::before_call(decision, Some(input))
    }

    fn before_call(decision: Option<(&str, String)>, input: Option<&Json>) -> Self {
        let mut output = vec![("hookEventName", Json::from("PreToolUse"))];
        if let Some((decision, reason)) = decision {
            output.push(("permissionDecision", decision.into()));
            output.push(("permissionDecisionReason", Json::String(reason)));
        }
        output.extend(input.map(|input| ("updatedInput", input.clone())));
        Self::output(Json::object([("hookSpecificOutput", Json::object(output))]))
    }

    /// Answers the client's own permission prompt. Its deny rules have been applied before.
    pub(super) fn skip_prompt() -> Self {
        let output = json!({"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}});
        Self::output(Json::object([("hookSpecificOutput", Json::from(&output))]))
    }

    /// Shown to the person, and not to the model.
    pub(super) fn message(text: impl Display) -> Self {
        Self::output(Json::object([system_message(text)]))
    }

    pub(super) fn at_start(for_person: &[String], for_agent: Option<String>) -> Self {
        let message = (!for_person.is_empty()).then(|| system_message(for_person.join("\n")));
        let context = for_agent.map(|text| {
            let output =
                [("hookEventName", "SessionStart".into()), ("additionalContext", Json::String(text))];
            ("hookSpecificOutput", Json::object(output))
        });
        Self::output(Json::object(message.into_iter().chain(context)))
    }
}

fn system_message(text: impl Display) -> (&'static str, Json) {
    ("systemMessage", Json::String(format!("intentplane: {text}")))
}
