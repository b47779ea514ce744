//! A server that is a child process, spoken to over its standard streams.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::maybe_done;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe::Sender;
use tokio::process::{Child, ChildStderr, ChildStdout, Command};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::error::ServerError;
use super::input_pipe::InputPipe;
use super::link::{Link, Outbound};
use crate::config::server::{SERVER_ENV_VARIABLE, ServerConfig, Template};
use crate::confinement::Invocation;
use crate::mcp::wire::lines::{Line, Lines};
use crate::mcp::wire::{self, MAX_MESSAGE_BYTES, Malformed};
use crate::{host, text};
use intentplane_readers::redact;

/// What a server inherits of our environment, unless it is wrapped.
const INHERITED: &[&str] =
    &["HOME", "LANG", "LC_ALL", "LC_CTYPE", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER"];
/// It inherits these too, without which it reaches nothing from a company's network.
const NETWORK_SETTINGS: &[&str] = &[
    "ALL_PROXY",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NODE_EXTRA_CA_CERTS",
    "NODE_USE_ENV_PROXY",
    "NODE_USE_SYSTEM_CA",
    "NO_PROXY",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "all_proxy",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];

/// Leads the server's process group and holds a pipe from us. However we die, the pipe closes,
/// and it ends the group.
const WATCHDOG: &str = "trap '' HUP INT TERM; read _; kill -s TERM 0; sleep 1; kill -s KILL 0";

/// How long a server gets to exit after the end of its input, and again after `SIGTERM`.
const GRACE: Duration = Duration::from_millis(500);

/// How much of a server's last errors is searched for what its sandbox refused.
const KEPT_ERROR_BYTES: usize = 8192;
const MAX_LOG_LINE_BYTES: usize = 2048;
const MAX_LOG_LINES_PER_MINUTE: u32 = 200;

pub(super) struct Process {
    child: Child,
    input: Arc<InputPipe>,
    writer: Option<Sender>,
    watchdog: Option<Child>,
    group: Option<Pid>,
    has_own_client: bool,
}

/// A wrapped server gets what its client gave us: the whole environment and the working folder.
pub(super) fn invocation(
    config: &ServerConfig,
    command: &Template,
    args: &[Template],
    env: &BTreeMap<String, Template>,
    dir: &Path,
) -> Result<Invocation, ServerError> {
    let args = args.iter().map(|arg| arg.expand().map(OsString::from)).collect::<Result<_, _>>()?;
    let mut all: BTreeMap<_, _> =
        if config.wrapped { std::env::vars_os().collect() } else { inherited().collect() };
    all.remove(&OsString::from(SERVER_ENV_VARIABLE));
    for (name, value) in env {
        all.insert(name.into(), value.expand()?.into());
    }
    let dir = match (config.wrapped, &config.dir) {
        (true, None) => std::env::current_dir(),
        (_, Some(own)) => std::path::absolute(own),
        (false, None) => Ok(dir.to_owned()),
    };
    let dir = dir.map_err(|cause| ServerError::Spawn { command: command.0.clone(), cause })?;
    let program = command.expand()?;
    let mut invocation = Invocation { program: locate(&program, &dir), args, env: all, dir };
    if program == "python" && !config.wrapped && invocation.executable().is_none() {
        invocation.program = "python3".into();
    }
    Ok(invocation)
}

impl Process {
    /// With `has_own_client`, what the server prints as errors goes to ours as it is.
    pub(super) fn spawn(
        invocation: &Invocation,
        has_own_client: bool,
        is_confined: bool,
    ) -> io::Result<Self> {
        let (input, writer) = InputPipe::new()?;

        // Without a shell there is no watchdog, and only an orderly exit ends the group.
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", WATCHDOG]).env_clear().envs(inherited()).process_group(0).kill_on_drop(true);
        let watchdog = shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok();
        let leader = watchdog.as_ref().and_then(pid);
        let mut command = invocation.command();
        command.stderr(if has_own_client && !is_confined { Stdio::inherit() } else { Stdio::piped() });
        command.stdin(input.for_child()?).stdout(Stdio::piped()).process_group(Pid::as_raw(leader));
        let child = command.spawn()?;
        Ok(Self {
            group: leader.or_else(|| pid(&child)),
            child,
            input: Arc::new(input),
            writer: Some(writer),
            watchdog,
            has_own_client,
        })
    }

    /// Carries the link's messages until the server exits or `stop` fires, then ends its whole group.
    pub(super) async fn run(
        mut self,
        name: String,
        link: Arc<Link>,
        queue: mpsc::Receiver<Outbound>,
        stop: CancellationToken,
        signal: Arc<OnceLock<Signal>>,
    ) {
        let (Some(input), Some(output)) = (self.writer.take(), self.child.stdout.take()) else {
            return link.close("its streams are not connected");
        };
        let own_log = (!self.has_own_client).then(|| Log::new(&name));
        let mut logger = std::pin::pin!(maybe_done(tokio::spawn(log(own_log, self.child.stderr.take()))));
        let mut reader = tokio::spawn(read(Log::new(&name), link.clone(), output));
        let _ = link.input.set(self.input.clone());
        // Dropping this future closes the server's input.
        let writer = write(self.input.clone(), queue, input);
        let has_exited = tokio::select! {
            () = stop.cancelled() => {
                link.end("the gateway stopped it");
                signal.get().into_iter().for_each(|signal| self.signal(*signal));
                false
            }
            _ = &mut reader => false,
            _ = writer => false,
            _ = self.child.wait() => true,
        };
        if has_exited {
            // What it wrote last may still be in the pipe.
            let _ = timeout(GRACE, &mut reader).await;
        }
        let mut cause = match timeout(GRACE, self.child.wait()).await {
            Ok(Ok(status)) => format!("it exited ({status})"),
            _ => "it closed its streams".to_owned(),
        };
        if let Some(confinement) = link.confinement.get().filter(|_| !stop.is_cancelled())
            && timeout(GRACE, &mut logger).await.is_ok()
            && let Some(Ok(errors)) = logger.as_mut().output_mut()
            && let Some(explanation) = confinement.explain(&String::from_utf8_lossy(errors))
        {
            cause = format!("{cause}; {explanation}");
        }
        link.mark_unread(self.input.take_back());
        link.close(&cause);
        self.signal(Signal::TERM);
        let _ = timeout(GRACE, async { tokio::join!(self.child.wait(), logger) }).await;
        self.signal(Signal::KILL);
        reader.abort();
        if let Some(watchdog) = &mut self.watchdog {
            let _ = watchdog.wait().await;
        }
        link.confinement.get().into_iter().for_each(|confinement| confinement.finish());
    }

    fn signal(&self, signal: Signal) {
        if let Some(group) = self.group {
            let _ = kill_process_group(group, signal);
        }
    }
}

fn pid(child: &Child) -> Option<Pid> {
    Pid::from_raw(child.id()?.try_into().ok()?)
}

fn inherited() -> impl Iterator<Item = (OsString, OsString)> {
    INHERITED.iter().chain(NETWORK_SETTINGS).filter_map(|name| Some((name.into(), host::variable(name)?)))
}

fn locate(program: &str, dir: &Path) -> PathBuf {
    if program.contains('/') {
        return dir.join(program);
    }
    let ours = (program == "intentplane").then(std::env::current_exe).and_then(Result::ok);
    ours.map(|path| path.with_file_name(program))
        .filter(|path| path.exists())
        .unwrap_or_else(|| program.into())
}

async fn write(
    input: Arc<InputPipe>,
    mut queue: mpsc::Receiver<Outbound>,
    mut writer: Sender,
) -> io::Result<()> {
    while let Some(Outbound { text, delivery, .. }) = queue.recv().await {
        if let Some(delivery) = delivery {
            if !delivery.start_sending() {
                continue;
            }
            // A server may act on a last line that lacks only its line break.
            delivery.ends_at(input.bytes_written() + text.trim_end().len() as u64);
        }
        input.write(&mut writer, text.as_bytes()).await?;
    }
    Ok(())
}

async fn read(mut log: Log, link: Arc<Link>, output: ChildStdout) {
    let mut lines = Lines::new(output, MAX_MESSAGE_BYTES);
    while let Some(line) = lines.next().await {
        let (received, bytes) = match line {
            Line::Whole(bytes) => (link.receive(bytes, None).await, &*bytes),
            Line::TooLong(ends) => (link.dispatch(Err(Malformed::too_long(ends)), None), ends),
        };
        if received.is_err() {
            log.line(bytes);
        }
        lines.release();
    }
}

/// Logs a server's errors or, with no log, passes them on. Gives the last of them.
async fn log(log: Option<Log>, errors: Option<ChildStderr>) -> Vec<u8> {
    let (Some(mut errors), mut last) = (errors, Vec::new()) else { return Vec::new() };
    let mut keep = |bytes: &[u8]| {
        last.extend_from_slice(bytes);
        last.drain(..last.len().saturating_sub(KEPT_ERROR_BYTES));
    };
    if let Some(mut log) = log {
        let mut lines = Lines::new(errors, MAX_LOG_LINE_BYTES);
        while let Some(line) = lines.next().await {
            let bytes = match line {
                Line::Whole(bytes) => &*bytes,
                Line::TooLong(ends) => ends.get(..wire::END_BYTES).unwrap_or(ends),
            };
            log.line(bytes);
            keep(&[bytes, b"\n"].concat());
        }
    } else {
        let (mut ours, mut bytes) = (tokio::io::stderr(), Vec::with_capacity(KEPT_ERROR_BYTES));
        while errors.read_buf(&mut bytes).await.is_ok_and(|count| count > 0) {
            keep(&bytes);
            let _ = ours.write_all(&bytes).await;
            bytes.clear();
        }
        let _ = ours.flush().await;
    }
    last
}

/// What a server prints that is not MCP, logged under its name and at a bounded rate.
struct Log {
    name: String,
    since: Instant,
    lines: u32,
}

impl Log {
    fn new(name: &str) -> Self {
        Self { name: text::printable(name).into_owned(), since: Instant::now(), lines: 0 }
    }

    fn line(&mut self, bytes: &[u8]) {
        let bytes = bytes.get(..MAX_LOG_LINE_BYTES).unwrap_or(bytes).trim_ascii_end();
        if bytes.is_empty() {
            return;
        }
        if self.since.elapsed() > Duration::from_secs(60) {
            (self.since, self.lines) = (Instant::now(), 0);
        }
        self.lines = self.lines.saturating_add(1);
        if self.lines <= MAX_LOG_LINES_PER_MINUTE {
            let line = String::from_utf8_lossy(bytes);
            tracing::info!("[{}] {}", self.name, text::printable(&redact::text(&line)));
        } else if self.lines == MAX_LOG_LINES_PER_MINUTE + 1 {
            tracing::warn!("[{}] prints too much; the rest of this minute is left out", self.name);
        }
    }
}
