//! The adapter for a client's hooks, as `mcp` is for MCP.
//!
//! Before a call it records what the person typed, for the gateway to find (`transcript`, `authorship`, `pasted`),
//! shows the call to the `monitor`, and decides it unless a wrapper will (`governed`, `decision`, `built_in`).
//! Afterwards it records the person's yes (`asked`) and the result. A `resident` process does all this faster.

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
pub(crate) mod resident;
mod session;
pub(crate) mod transcript;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

pub(crate) use entries::{entries, shell_command};
pub(crate) use payload::{HookReply, McpServer};

use crate::clients::Client;
use crate::config::Config;
use crate::json::Json;
use events::Hook;
use monitor::Sighting;
use payload::Payload;
use resident::{Answer, Resident};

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

/// What the hook was started with.
#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) config: Option<PathBuf>,
    pub(crate) deadline: Duration,
    pub(crate) installed: &'static (dyn Installed + Sync),
}

/// Answers the payload that a client writes to `input`.
pub(crate) fn reply(settings: Settings, input: impl Read + Send + 'static) -> HookReply {
    let work = |settings: &Settings, fallback: &Fallback| {
        with_payload(settings, input, fallback, |payload, text| {
            match Resident::of(payload, settings).map(|resident| resident.ask(text)) {
                Some(Answer::Given(reply)) => Some(reply),
                // It may have charged the call, which is therefore not decided again.
                Some(Answer::Lost) => None,
                Some(Answer::NotTaken) | None => Some(answer(settings, payload, fallback)),
            }
        })
    };
    within_deadline(settings, work).0
}

/// Takes what the reply is if the work gets no further.
type Fallback = SyncSender<HookReply>;

/// A client runs the tool if its hook is too slow, so the work is done on another thread, which reports at each stage
/// what the reply is if it gets no further. Also says whether the work has ended.
fn within_deadline(
    settings: Settings,
    work: impl FnOnce(&Settings, &Fallback) -> Option<HookReply> + Send + 'static,
) -> (HookReply, bool) {
    let mut reply = match settings.config {
        Some(_) => HookReply::Block("the hook's payload did not arrive in time".to_owned()),
        None => HookReply::Proceed,
    };
    let (started, deadline, (replies, latest)) = (Instant::now(), settings.deadline, mpsc::sync_channel(4));
    let worker = std::thread::Builder::new()
        .stack_size(WORKER_STACK_BYTES)
        .spawn(move || drop(work(&settings, &replies).map(|last| replies.send(last))));
    if let Err(error) = worker {
        tracing::error!("{error}");
    }
    loop {
        match latest.recv_timeout(deadline.saturating_sub(started.elapsed())) {
            Ok(next) => reply = next,
            Err(error) => return (reply, error == RecvTimeoutError::Disconnected),
        }
    }
}

/// Reads a payload, and gives it to `then` with its text.
fn with_payload(
    settings: &Settings,
    input: impl Read,
    fallback: &Fallback,
    then: impl FnOnce(&Payload, &str) -> Option<HookReply>,
) -> Option<HookReply> {
    let (payload, text) = match read_payload(input) {
        Ok(read) => read,
        Err(error) => {
            let limit = MAX_PAYLOAD_BYTES >> 20;
            let cause = format!("standard input is not a hook's payload of at most {limit} MiB: {error}");
            if settings.config.is_some() {
                return Some(HookReply::Block(cause));
            }
            tracing::error!("{cause}");
            return Some(HookReply::Proceed);
        }
    };
    let too_slow = (settings.config.as_ref())
        .filter(|_| payload.hook_event_name == "PreToolUse")
        .map(|config| events::undecided("the hook did not finish in time", config));
    drop(fallback.send(too_slow.unwrap_or(HookReply::Proceed)));
    then(&payload, &text)
}

fn answer(settings: &Settings, payload: &Payload, fallback: &Fallback) -> HookReply {
    // Codex names the open project only here.
    drop(std::env::set_current_dir(payload.cwd()));
    let (config, installed) = (settings.config.as_deref(), settings.installed);
    let hook = || Hook { session: session::Session::of(payload), payload, config, installed };
    match payload.hook_event_name.as_str() {
        "SessionStart" => hook().start_session(),
        "PreToolUse" => hook().before_call(|| drop(fallback.send(HookReply::Proceed))),
        "PermissionRequest" => hook().before_prompt(),
        "PostToolUse" | "PostToolUseFailure" => hook().after_call(),
        _ => HookReply::Proceed,
    }
}

fn read_payload(input: impl Read) -> std::io::Result<(Payload, String)> {
    let text = std::io::read_to_string(input.take(MAX_PAYLOAD_BYTES))?;
    Ok((serde_json::from_str(&text)?, text))
}
