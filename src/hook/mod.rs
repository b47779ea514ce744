//! The adapter for a client's pre-tool hook, as `mcp` is for MCP.
//!
//! Before each tool call it records what the person typed, for the gateway to find (`transcript`, `authorship`,
//! `pasted`), and decides the client's own tools that have a contract (`governed`, `decision`).

pub(crate) mod authorship;
mod decision;
mod entries;
mod governed;
pub(crate) mod monitor;
mod pasted;
pub(crate) mod transcript;

use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, SyncSender};
use std::time::{Duration, Instant};

use miette::IntoDiagnostic;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::gateway::Prompt;
use crate::host;
use crate::identity::Keys;
use crate::store::Store;
pub(crate) use entries::entries;
use governed::GovernedTools;

const MAX_PAYLOAD_BYTES: u64 = 64 * 1024 * 1024;
/// Every tool call of the client waits for this write. Without it a call only has no request behind it.
const MAX_BINDING_WAIT: std::time::Duration = std::time::Duration::from_millis(500);

/// What the hook tells the client.
pub(crate) enum HookReply {
    /// The client goes on by its own rules, which we never loosen.
    Proceed,
    /// A decision, in the client's format.
    Decision(Value),
    /// Why the call is blocked, where we do not know enough about it to give a decision.
    Block(String),
}

#[derive(Deserialize)]
struct Payload {
    hook_event_name: String,
    /// VS Code may leave it out.
    session_id: Option<String>,
    transcript_path: Option<PathBuf>,
    /// Claude Code's name, and Codex's, for the prompt being served.
    prompt_id: Option<String>,
    turn_id: Option<String>,
    tool_use_id: Option<String>,
    tool_name: Option<String>,
    tool_input: Option<Box<RawValue>>,
}

/// Answers one payload within `deadline`. A client runs the tool if its hook is too slow, so the work is done on
/// another thread, which reports at each stage what the reply is if it gets no further.
pub(crate) fn reply(
    config: Option<PathBuf>,
    input: impl Read + Send + 'static,
    deadline: Duration,
) -> HookReply {
    let mut reply = match config {
        Some(_) => HookReply::Block("the hook's payload did not arrive in time".to_owned()),
        None => HookReply::Proceed,
    };
    let (started, (replies, latest)) = (Instant::now(), mpsc::sync_channel(1));
    let worker = std::thread::Builder::new().stack_size(WORKER_STACK_BYTES).spawn(move || {
        let last = work(config.as_deref(), input, &replies);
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

/// As much as a main thread has.
const WORKER_STACK_BYTES: usize = 8 * 1024 * 1024;

fn work(config: Option<&Path>, input: impl Read, fallback: &SyncSender<HookReply>) -> HookReply {
    let payload: Payload = match serde_json::from_reader(BufReader::new(input.take(MAX_PAYLOAD_BYTES))) {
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
    if payload.hook_event_name != "PreToolUse" {
        return HookReply::Proceed;
    }
    let own_tool = payload.tool_name.as_deref().filter(|tool| !tool.starts_with("mcp__"));
    if let Some((config, tool)) = config.zip(own_tool) {
        drop(fallback.send(decision::undecided("the hook did not finish in time")));
        match GovernedTools::read(config) {
            Err(error) => return decision::undecided(error),
            Ok(governed) if governed.contains(tool) => {
                record_prompt(&payload);
                return decision::decide(config, governed, tool, &payload)
                    .unwrap_or_else(decision::undecided);
            }
            // Clients other than Claude Code and Codex give MCP tools names that only begin like theirs.
            Ok(_) if !tool.starts_with("mcp") => return HookReply::Proceed,
            Ok(_) => {}
        }
    }
    // The gateway decides this call, with or without the prompt.
    drop(fallback.send(HookReply::Proceed));
    record_prompt(&payload);
    HookReply::Proceed
}

/// A failure blocks nothing: the call is then decided as if the person had typed nothing.
fn record_prompt(payload: &Payload) {
    let (Some(session), Some(call_id)) = (&payload.session_id, &payload.tool_use_id) else { return };
    let prompt_id = payload.prompt_id.as_ref().or(payload.turn_id.as_ref()).filter(|id| !id.is_empty());
    let prompt = payload.transcript_path.as_ref().zip(prompt_id).and_then(|(transcript, id)| {
        let text = transcript::find_prompt(transcript, session, id)
            .inspect_err(|error| tracing::warn!("{}: {error}", transcript.display()));
        text.ok().flatten().map(|text| Prompt::read(session, id, &text.typed, &text.whole, text.headless))
    });
    let record = || {
        let dir = host::state_dir().into_diagnostic()?;
        let (store, keys) = (
            Store::open(&dir).into_diagnostic()?.with_lock_wait(MAX_BINDING_WAIT),
            Keys::open(&dir).into_diagnostic()?,
        );
        prompt.unwrap_or_default().leave_for(call_id, session, &store, &keys).into_diagnostic()
    };
    record().unwrap_or_else(|error| tracing::error!("the prompt behind this call is not recorded: {error}"));
}
