//! The adapter for a client's hooks, as `mcp` is for MCP.
//!
//! Before a call it records what the person typed, for the gateway to find (`transcript`, `authorship`, `pasted`),
//! shows the call to the `monitor`, and decides it unless a wrapper will (`governed`, `decision`, `built_in`).
//! Afterwards it records the person's yes (`asked`) and the result.

mod asked;
pub(crate) mod authorship;
mod built_in;
mod decision;
mod entries;
mod events;
mod governed;
pub(crate) mod monitor;
mod pasted;
mod payload;
mod session;
pub(crate) mod transcript;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, SyncSender};
use std::time::{Duration, Instant};

pub(crate) use entries::entries;
pub(crate) use payload::{HookReply, McpServer};

use crate::clients::Client;
use crate::config::Config;
use crate::json::Json;
use events::Hook;
use monitor::Sighting;
use payload::Payload;

const MAX_PAYLOAD_BYTES: u64 = 64 * 1024 * 1024;
/// As much as a main thread has.
pub(crate) const WORKER_STACK_BYTES: usize = 8 * 1024 * 1024;

/// What the hook needs to know from set-up and the monitor, which are built on it.
pub(crate) trait Installed {
    /// `None` unless the calls to this server pass a gateway, which decides them.
    fn wrapper_of(
        &self,
        client: Client,
        project: &Path,
        server: &McpServer,
        config: &Path,
    ) -> Option<Wrapped>;

    /// The entries that would bind a shipped pack to this server, if one knows the call.
    fn pack_entries(&self, config: &Config, server: &str, tool: &str, arguments: &Json) -> Option<String>;

    /// Judges a call for a monitor that is set up and does not answer.
    fn judge_without_daemon(&self, sighting: Sighting) -> Option<String>;
}

/// A server behind a gateway.
pub(crate) struct Wrapped {
    /// Its name in the hook's config, if that gateway has this config and serves it alone.
    pub(crate) name: Option<String>,
}

/// Answers one payload within `deadline`. A client runs the tool if its hook is too slow, so the work is done on
/// another thread, which reports at each stage what the reply is if it gets no further.
pub(crate) fn reply(
    config: Option<PathBuf>,
    installed: impl Installed + Send + 'static,
    input: impl Read + Send + 'static,
    deadline: Duration,
) -> HookReply {
    let mut reply = match config {
        Some(_) => HookReply::Block("the hook's payload did not arrive in time".to_owned()),
        None => HookReply::Proceed,
    };
    let (started, (replies, latest)) = (Instant::now(), mpsc::sync_channel(1));
    let worker = std::thread::Builder::new().stack_size(WORKER_STACK_BYTES).spawn(move || {
        let last = work(config.as_deref(), &installed, input, &replies);
        drop(replies.send(last));
    });
    if let Err(error) = worker {
        tracing::error!("{error}");
    }
    while let Ok(next) = latest.recv_timeout(deadline.saturating_sub(started.elapsed())) {
        reply = next;
    }
    reply
}

fn work(
    config: Option<&Path>,
    installed: &dyn Installed,
    input: impl Read,
    fallback: &SyncSender<HookReply>,
) -> HookReply {
    let payload = match read_payload(input) {
        Ok(payload) => payload,
        Err(error) => {
            let limit = MAX_PAYLOAD_BYTES >> 20;
            let cause = format!("standard input is not a hook's payload of at most {limit} MiB: {error}");
            if config.is_some() {
                return HookReply::Block(cause);
            }
            tracing::error!("{cause}");
            return HookReply::Proceed;
        }
    };
    // Codex names the open project only here.
    let config = config.map(|config| std::path::absolute(config).unwrap_or_else(|_| config.to_owned()));
    let config = config.as_deref();
    drop(std::env::set_current_dir(payload.cwd()));
    let is_before_call = payload.hook_event_name == "PreToolUse";
    let too_slow = config
        .filter(|_| is_before_call)
        .map(|config| events::undecided("the hook did not finish in time", config));
    drop(fallback.send(too_slow.unwrap_or(HookReply::Proceed)));
    let hook = || Hook { session: session::Session::of(&payload), payload: &payload, config, installed };
    match payload.hook_event_name.as_str() {
        "SessionStart" => hook().start_session(),
        "PreToolUse" => hook().before_call(|| drop(fallback.send(HookReply::Proceed))),
        "PermissionRequest" => hook().before_prompt(),
        "PostToolUse" | "PostToolUseFailure" => hook().after_call(),
        _ => HookReply::Proceed,
    }
}

fn read_payload(input: impl Read) -> std::io::Result<Payload> {
    Ok(serde_json::from_str(&std::io::read_to_string(input.take(MAX_PAYLOAD_BYTES))?)?)
}
