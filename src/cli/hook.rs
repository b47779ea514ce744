//! `intentplane hook`: what Claude Code and Codex run before each tool call.

use std::io::Read;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use miette::{IntoDiagnostic, WrapErr};
use serde::Deserialize;

use crate::gateway::Prompt;
use crate::host;
use crate::identity::Keys;
use crate::monitor::prompt::authored;
use crate::store::Store;

const MAX_PAYLOAD_BYTES: u64 = 64 * 1024 * 1024;

#[derive(Args)]
pub(super) struct Options {}

#[derive(Deserialize)]
struct Payload {
    hook_event_name: String,
    session_id: String,
    transcript_path: Option<PathBuf>,
    /// Claude Code's name, and Codex's, for the prompt being served.
    prompt_id: Option<String>,
    turn_id: Option<String>,
    tool_use_id: Option<String>,
}

/// A failure here blocks nothing: the call goes on to the gateway, with no request behind it.
pub(super) fn run(_: &Options) -> miette::Result<ExitCode> {
    let mut text = String::new();
    std::io::stdin().take(MAX_PAYLOAD_BYTES).read_to_string(&mut text).into_diagnostic()?;
    let payload: Payload =
        serde_json::from_str(&text).into_diagnostic().wrap_err("standard input is not a hook's payload")?;
    if payload.hook_event_name == "PreToolUse" {
        bind_request(&payload)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn bind_request(payload: &Payload) -> miette::Result<()> {
    let (session, Some(call_id)) = (&payload.session_id, &payload.tool_use_id) else { return Ok(()) };
    let prompt_id = payload.prompt_id.as_ref().or(payload.turn_id.as_ref()).filter(|id| !id.is_empty());
    let prompt = payload.transcript_path.as_ref().zip(prompt_id).and_then(|(transcript, id)| {
        let text = authored(transcript, session, id)
            .inspect_err(|error| tracing::warn!("{}: {error}", transcript.display()));
        text.ok().flatten().map(|text| Prompt::read(session, id, &text.typed, &text.whole, text.headless))
    });
    let dir = host::state_dir().into_diagnostic()?;
    let (store, keys) = (Store::open(&dir).into_diagnostic()?, Keys::open(&dir).into_diagnostic()?);
    prompt.unwrap_or_default().leave_for(call_id, session, &store, &keys).into_diagnostic()
}
