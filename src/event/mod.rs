//! What happened in a session, as the gateway and the monitor both record it.

mod finding;
pub(crate) mod redact;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

pub(crate) use finding::{Finding, Scope, Severity};

/// Declares an enum whose variants have one fixed name in JSON, SQL and on the terminal.
macro_rules! named_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        pub(crate) enum $name {
            $($(#[$doc])* #[serde(rename = $text)] $variant),+
        }

        impl $name {
            pub(crate) fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text),+
                }
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                match text {
                    $($text => Ok(Self::$variant),)+
                    _ => Err(format!("`{text}` is not one of {}", [$($text),+].join(", "))),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                formatter.pad(self.name())
            }
        }
    };
}
pub(crate) use named_enum;

named_enum! {
    Kind {
        SessionStart = "session_start",
        McpRegistration = "mcp_registration",
        SkillLoad = "skill_load",
        HookRegistration = "hook_registration",
        PluginInstall = "plugin_install",
        UserPrompt = "user_prompt",
        ModelText = "model_text",
        ToolCall = "tool_call",
        ToolResult = "tool_result",
        SubagentInvocation = "subagent_invocation",
        InterAgentMessage = "inter_agent_message",
        ClassifierDecision = "classifier_decision",
        GatewayDecision = "gateway_decision",
        Finding = "finding",
        Intervention = "intervention",
        SessionEnd = "session_end",
    }
}

named_enum! {
    /// Where content comes from or goes to, by how far it can be trusted.
    Zone {
        UserInput = "user_input",
        WorkspaceLocal = "workspace_local",
        SensitiveLocal = "sensitive_local",
        ExternalLocal = "external_local",
        UntrustedToolOutput = "untrusted_tool_output",
        Ephemeral = "ephemeral",
        Unknown = "unknown",
    }
}

named_enum! {
    /// Who saw an event first.
    Observer {
        Gateway = "gateway",
        Proxy = "proxy",
        Watcher = "watcher",
        Hook = "hook",
    }
}

/// One entry of the log. Its JSON is the export format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Event {
    pub(crate) event_id: String,
    pub(crate) session_id: String,
    pub(crate) timestamp_ms: i64,
    pub(crate) parent_event_id: Option<String>,
    pub(crate) trust_zone: Zone,
    pub(crate) content_hash: String,
    pub(crate) kind: Kind,
    pub(crate) body: Map<String, Value>,
}

impl Event {
    /// An event in its kind's usual zone. `body` is an object.
    pub(crate) fn new(session_id: &str, timestamp_ms: i64, kind: Kind, body: Value) -> Self {
        let mut body = match body {
            Value::Object(members) => members,
            other => Map::from_iter([("value".to_owned(), other)]),
        };
        body.sort_keys();
        let content_hash = short_hash(&serde_json::to_vec(&body).unwrap_or_default());
        Self {
            event_id: short_hash(format!("{session_id}|{kind}|{timestamp_ms}|{content_hash}").as_bytes()),
            session_id: session_id.to_owned(),
            timestamp_ms,
            parent_event_id: None,
            trust_zone: match kind {
                Kind::UserPrompt => Zone::UserInput,
                Kind::ToolResult => Zone::UntrustedToolOutput,
                _ => Zone::WorkspaceLocal,
            },
            content_hash,
            kind,
            body,
        }
    }

    /// A string field of the body.
    pub(crate) fn text(&self, field: &str) -> Option<&str> {
        self.body.get(field)?.as_str()
    }

    /// The client's id of the tool call that this event belongs to. Every observer sees the same one.
    pub(crate) fn call_id(&self) -> Option<&str> {
        self.text("tool_use_id")
    }
}

/// The first 16 hex digits of a SHA-256.
pub(crate) fn short_hash(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes).get(..8).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn ids_follow_the_export_format() {
        let event = Event::new("s", 5, Kind::UserPrompt, json!({"text": "hi", "agent_id": "a"}));
        assert_eq!(event.content_hash, short_hash(br#"{"agent_id":"a","text":"hi"}"#));
        assert_eq!(event.event_id, short_hash(format!("s|user_prompt|5|{}", event.content_hash).as_bytes()));
        assert_eq!(short_hash(b"abc"), "ba7816bf8f01cfea");
    }
}
