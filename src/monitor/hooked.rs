//! The calls and results that a client's hook shows us. A call comes before it runs, so it can be stopped.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::Semaphore;

use super::action::{Action, Call, Position};
use super::feed;
use super::files::Folders;
use super::live::Monitor;
use super::proxy::{Mode, notices};
use super::session::Session;
use super::settings::{MethodMode, Setting};
use crate::config::detection;
use crate::detect::Rules;
use crate::event::{Event, Kind, Observer};
use crate::hook::WORKER_STACK_BYTES;
use crate::hook::monitor::{MAX_WAIT, Sighting, Step};
use crate::host;

/// A little more than the largest payload that the hook takes.
const MAX_MESSAGE_BYTES: u64 = 80 * 1024 * 1024;
/// How many hooks are answered at once; more are queued.
const MAX_HOOKS: usize = 16;
/// How long an answer waits for a block's finding to be stored, where the person will look for it.
const STORE_TIMEOUT: Duration = Duration::from_millis(500);

/// Answers hooks from now on.
pub(super) fn listen(path: &Path, monitor: Arc<Monitor>, mode: Mode) -> io::Result<()> {
    let (listener, places) = (feed::bind(path)?, Arc::new(Semaphore::new(MAX_HOOKS)));
    tokio::spawn(async move {
        while let Ok(place) = Arc::clone(&places).acquire_owned().await {
            let Ok((stream, _)) = listener.accept().await else {
                // Out of file descriptors, most likely.
                tokio::time::sleep(MAX_WAIT).await;
                continue;
            };
            let answering = tokio::time::timeout(MAX_WAIT, answer(stream, Arc::clone(&monitor), mode));
            tokio::spawn(async move { drop((answering.await, place)) });
        }
    });
    Ok(())
}

async fn answer(mut stream: UnixStream, monitor: Arc<Monitor>, mode: Mode) -> io::Result<()> {
    let mut message = Vec::new();
    (&mut stream).take(MAX_MESSAGE_BYTES).read_to_end(&mut message).await?;
    let sighting = serde_json::from_slice(&message)?;
    let block = tokio::task::spawn_blocking(move || judge(&monitor, sighting, mode)).await?;
    stream.write_all(block.unwrap_or_default().as_bytes()).await
}

/// Judges in this process, for when the daemon is down. That is slower, since the session is read from the store.
pub(crate) fn judge_here(sighting: Sighting) -> Option<String> {
    let (sender, answer) = std::sync::mpsc::sync_channel(1);
    let work = move || {
        let folders = Folders::new(None).ok()?;
        let rules = detection::load_rules(&folders.data).unwrap_or_else(|_| Rules::shipped());
        let monitor = Monitor::start(folders, rules).ok()?;
        let block = judge(&monitor, sighting, Mode::Warn);
        monitor.journal.flush(STORE_TIMEOUT);
        sender.send(block).ok()
    };
    std::thread::Builder::new().stack_size(WORKER_STACK_BYTES).spawn(work).ok()?;
    answer.recv_timeout(MAX_WAIT).ok()?
}

/// Logs what the hook saw. For a call that must not run, gives what the agent is told.
fn judge(monitor: &Monitor, sighting: Sighting, mode: Mode) -> Option<String> {
    let Sighting { session_id, agent_id, project, cwd, call_id, step } = sighting;
    let (handle, now_ms) = (monitor.session(&session_id), host::now_ms());
    host::lock(&handle).set_cwd(project.to_str());
    let mut session = monitor.enter(&handle);
    let setting = session.active_controls.get(Setting::Hook);
    if setting == Some(MethodMode::Off) {
        return None;
    }
    let record = |session: &mut Session, actions, can_wait| {
        monitor.record_held(session, actions, Observer::Hook, now_ms, can_wait)
    };
    record(&mut session, vec![Action::session_start(json!({"cwd": project.to_str()}))], false);
    let mut position = Position::of(agent_id.as_deref());
    let (tool, input, prompt) = match step {
        Step::Call { tool, input, prompt } => (tool, input, prompt),
        Step::Result { text, is_error } => {
            record(&mut session, position.result(&call_id, &call_id, text.into(), is_error), false);
            return None;
        }
    };
    // The watcher logs the prompt, in its place in the conversation.
    if let Some(text) = prompt.filter(|text| session.is_first(("prompt", text.trim()))) {
        session.detector.observe(&mut Event::new(
            &session_id,
            now_ms,
            Kind::UserPrompt,
            json!({"text": text}),
        ));
    }
    let mut actions = position.call(Call::new(&call_id, &tool, input), &call_id);
    if let Some(call) = actions.first_mut() {
        *call = call.clone().with("cwd", cwd.to_str());
    }
    // Another observer may have logged it, but could not hold it.
    actions.iter().for_each(|action| session.forget(&action.identity));
    let enforces = mode != Mode::Observe && setting == Some(MethodMode::Block);
    let mut blocking = record(&mut session, actions, enforces);
    blocking.retain(|stored| enforces && session.is_blocking(&stored.finding));
    if blocking.is_empty() {
        return None;
    }
    let text = notices::blocked_call(&monitor.folders, &tool, &blocking);
    let findings = Vec::from_iter(blocking.iter().map(|stored| &stored.finding_id));
    let body = json!({
        "action": "blocked_call",
        "tool_use_id": call_id,
        "tool_name": tool,
        "subjects": [call_id],
        "findings": findings,
        "text": text,
    });
    record(&mut session, vec![Action::new(Kind::Intervention, &call_id, body)], false);
    drop(session);
    monitor.journal.flush(STORE_TIMEOUT);
    Some(text)
}
