//! The entries in a client's settings that run the hook.

use std::path::Path;

use serde_json::{Map, Value, json};

use crate::clients::Client;
use crate::host;
use crate::host::shell_word;

/// Well above the hook's own deadline, at which it refuses the call.
const TIMEOUT_SECONDS: u32 = 60;

fn word(path: &Path) -> String {
    shell_word(&path.to_string_lossy())
}

/// A command line for a client's shell, which may not have the variable that moved the state folder.
pub(crate) fn shell_command(program: &Path, arguments: &str) -> String {
    let is_moved = ["INTENTPLANE_HOME", "XDG_STATE_HOME"].iter().any(|name| host::variable(name).is_some());
    let state = host::state_dir().ok().filter(|_| is_moved);
    let state = state.map(|dir| format!("INTENTPLANE_HOME={} ", word(&dir))).unwrap_or_default();
    format!("{state}{} {arguments}", word(program))
}

/// The `hooks` object for a client's settings. `program` is `intentplane`.
pub(crate) fn entries(client: Client, program: &Path, config: &Path) -> Value {
    let command = shell_command(program, &format!("hook --config {}", word(config)));
    let handler = json!({"type": "command", "command": command, "timeout": TIMEOUT_SECONDS});

    // Left to themselves, both clients run the call after a crash.
    let decider = match client {
        Client::Codex => {
            json!({"type": "command", "command": command, "timeout": TIMEOUT_SECONDS, "onFailure": "block"})
        }
        _ => {
            json!({"type": "command", "command": format!("{command} || exit 2"), "timeout": TIMEOUT_SECONDS})
        }
    };
    let mut hooks = Map::new();
    hooks.insert("SessionStart".to_owned(), json!([{"hooks": [handler]}]));
    hooks.insert("PreToolUse".to_owned(), json!([{"hooks": [decider]}]));
    hooks.insert("PermissionRequest".to_owned(), json!([{"matcher": "mcp__.*", "hooks": [handler]}]));
    hooks.insert("PostToolUse".to_owned(), json!([{"hooks": [handler]}]));
    if client != Client::Codex {
        hooks.insert("PostToolUseFailure".to_owned(), json!([{"hooks": [handler]}]));
    }
    hooks.into()
}
