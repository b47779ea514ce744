//! Showing the monitor a call before it runs, and its result afterwards.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// How long a call waits for the monitor. No guarantee rests on it, so the call then goes on.
pub(crate) const MAX_WAIT: Duration = Duration::from_secs(5);
const MAX_ANSWER_BYTES: u64 = 64 * 1024;

/// One message to the monitor. Its answer is why the call is blocked, or nothing.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Sighting {
    pub(crate) session_id: String,
    /// The subagent that makes the call, if one does.
    pub(crate) agent_id: Option<String>,
    pub(crate) project: PathBuf,
    pub(crate) cwd: PathBuf,
    pub(crate) call_id: String,
    pub(crate) step: Step,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Step {
    /// `prompt` is what the person asked for, which the transcript may not have shown the monitor yet.
    Call {
        tool: String,
        input: Value,
        prompt: Option<String>,
    },
    Result {
        text: String,
        is_error: bool,
    },
}

/// The socket of the daemon whose store is in this folder.
pub(crate) fn socket_in(state_dir: &Path) -> PathBuf {
    state_dir.join("monitor.sock")
}

impl Sighting {
    /// Fails if no daemon takes it. One that takes it and gives no answer in time blocks nothing.
    pub(crate) fn send(&self, state_dir: &Path) -> io::Result<Option<String>> {
        let mut stream = UnixStream::connect(socket_in(state_dir))?;
        let mut exchange = || {
            stream.set_write_timeout(Some(MAX_WAIT))?;
            stream.set_read_timeout(Some(MAX_WAIT))?;
            stream.write_all(&serde_json::to_vec(self)?)?;
            stream.shutdown(Shutdown::Write)?;
            io::read_to_string((&stream).take(MAX_ANSWER_BYTES))
        };
        let answer = exchange().inspect_err(|error| tracing::warn!("the monitor does not answer: {error}"));
        Ok(answer.ok().filter(|answer| !answer.is_empty()))
    }
}
