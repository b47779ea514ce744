//! A process that answers one session's hooks, and keeps the config, the rules and the store open between them.
//!
//! It only saves time. It runs the same code in the same environment, and a hook that it does not take decides alone.
//! It greets a hook with its fingerprint, reads one payload and writes one reply.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, test_kill_process};
use tokio::net::UnixListener;

use super::payload::{HookReply, Payload};
use super::{Settings, session};
use crate::event::short_hash;
use crate::file_cache::{self, Stamp};
use crate::{gateway, host};

/// How long a hook waits for its turn before it decides alone.
const MAX_WAIT_FOR_TURN: Duration = Duration::from_millis(200);
/// How long the process stays without a call.
const MAX_IDLE: Duration = Duration::from_secs(5 * 60);
/// How soon it notices that its client has gone.
const CLIENT_CHECK: Duration = Duration::from_secs(1);
/// A shell sets these by itself, and nothing of ours reads them.
const SHELL_VARIABLES: [&str; 4] = ["_", "OLDPWD", "PWD", "SHLVL"];

pub(super) struct Resident<'a> {
    settings: &'a Settings,
    socket: PathBuf,
}

pub(super) enum Answer {
    Given(HookReply),
    NotTaken,
    /// It took the payload, and gave no reply.
    Lost,
}

impl<'a> Resident<'a> {
    /// `None` for a payload that the hook answers itself. The resident's log goes nowhere, so asking for one is such a case.
    pub(super) fn of(payload: &Payload, settings: &'a Settings) -> Option<Self> {
        let names_folder = payload.cwd.as_ref().is_some_and(|cwd| cwd.is_absolute() && cwd.is_dir());
        if payload.tool_name().is_empty() || !names_folder || host::variable("INTENTPLANE_LOG").is_some() {
            return None;
        }
        // Two clients can have one session open. Elsewhere than on Linux, finding ours takes longer than deciding.
        let client = cfg!(target_os = "linux").then(gateway::client_process_id);
        let name =
            short_hash(format!("{:?}", (payload.session_id.as_ref()?, &settings.config, client)).as_bytes());
        // A socket's whole path has room for about 100 bytes.
        let name = crate::text::head(&name, 16);
        Some(Self { settings, socket: session::folder().ok()?.join(name) })
    }

    /// Starts the process for the next call if there is none.
    pub(super) fn ask(&self, payload: &str) -> Answer {
        let stream = match UnixStream::connect(&self.socket) {
            Ok(stream) => stream,
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => return Answer::NotTaken,
            Err(_) => {
                self.start();
                return Answer::NotTaken;
            }
        };
        if !is_greeted_with(&stream, &fingerprint(self.settings)).unwrap_or(false) {
            return Answer::NotTaken;
        }
        exchange(stream, payload).map_or(Answer::Lost, Answer::Given)
    }

    fn start(&self) {
        let (Ok(program), Some(client)) = (std::env::current_exe(), gateway::client_process_id()) else {
            return;
        };
        let mut command = Command::new(program);
        command.args(["hook", "--resident-for", &client.to_string(), "--socket"]).arg(&self.socket);
        command.args(["--deadline", &self.settings.deadline.as_secs().to_string()]);
        if let Some(config) = &self.settings.config {
            command.arg("--config").arg(config);
        }
        // The client waits until the hook's streams are closed.
        drop(
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn(),
        );
    }
}

/// All that an answer depends on, besides the payload and the files that are read for it.
fn fingerprint(settings: &Settings) -> String {
    let is_ours = |(name, _): &(OsString, OsString)| !SHELL_VARIABLES.iter().any(|shell_s| name == shell_s);
    let mut variables: Vec<_> = std::env::vars_os().filter(is_ours).collect();
    variables.sort_unstable();
    let program = std::env::current_exe().ok().map(|program| (Stamp::of(&program), program));
    short_hash(format!("{:?}", (program, &settings.config, settings.deadline, variables)).as_bytes())
}

fn is_greeted_with(mut stream: &UnixStream, fingerprint: &str) -> io::Result<bool> {
    let mut greeting = vec![0; fingerprint.len()];
    stream.set_read_timeout(Some(MAX_WAIT_FOR_TURN))?;
    stream.read_exact(&mut greeting)?;
    stream.set_read_timeout(None)?;
    Ok(greeting == fingerprint.as_bytes())
}

fn exchange(mut stream: UnixStream, payload: &str) -> io::Result<HookReply> {
    stream.write_all(payload.as_bytes())?;
    stream.shutdown(Shutdown::Write)?;
    Ok(serde_json::from_str(&io::read_to_string(stream)?)?)
}

/// Answers hooks at `socket` until the client ends or falls idle, or a hook goes unanswered.
pub(crate) fn serve(settings: Settings, client: u32, socket: &Path) -> io::Result<()> {
    socket.parent().map(host::create_private_dir).transpose()?;
    let lock = host::private_file().append(true).create(true).open(socket.with_extension("lock"))?;
    if lock.try_lock().is_err() {
        return Ok(());
    }
    let fingerprint = fingerprint(&settings);
    gateway::work_for_client(client);
    file_cache::switch_on();
    drop(fs::remove_file(socket));
    // Its own fallback then reaches the hook before the hook gives up.
    let settings = Settings { deadline: settings.deadline.mul_f32(0.9), ..settings };
    let client = i32::try_from(client).ok().and_then(Pid::from_raw);
    let is_wanted = || client.is_some_and(|id| test_kill_process(id).is_ok()) && socket.exists();
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let (listener, mut last_call) = (UnixListener::bind(socket)?, Instant::now());
        while last_call.elapsed() < MAX_IDLE && is_wanted() {
            let Ok(accepted) = tokio::time::timeout(CLIENT_CHECK, listener.accept()).await else { continue };
            if !answer(accepted?.0.into_std()?, &fingerprint, &settings).unwrap_or(false) {
                break;
            }
            last_call = Instant::now();
        }
        fs::remove_file(socket)
    })
}

/// Says whether to go on. A hook that has another fingerprint hangs up, and the next one starts a process of its own.
/// Work that outlasts the deadline must end with the process, as it does in a hook that decides alone.
fn answer(mut stream: UnixStream, fingerprint: &str, settings: &Settings) -> io::Result<bool> {
    stream.set_nonblocking(false)?;
    stream.write_all(fingerprint.as_bytes())?;
    let input = stream.try_clone()?;
    let (reply, has_ended) = super::within_deadline(settings.clone(), |settings, fallback| {
        super::with_payload(settings, input, fallback, |payload, _| {
            Some(super::answer(settings, payload, fallback))
        })
    });
    stream.set_write_timeout(Some(settings.deadline))?;
    stream.write_all(&serde_json::to_vec(&reply)?)?;
    Ok(has_ended)
}
