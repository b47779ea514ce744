//! A server that is a child process, spoken to over its standard streams.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::net::unix::pipe::Sender;
use tokio::process::{Child, ChildStderr, ChildStdout, Command};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::error::ServerError;
use super::input_pipe::InputPipe;
use super::link::{Link, Outbound};
use crate::config::server::{ServerConfig, Template};
use crate::mcp::wire::lines::{Line, Lines};
use crate::mcp::wire::{self, MAX_MESSAGE_BYTES, Malformed};
use crate::store::PinningMode;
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

const MAX_LOG_LINE_BYTES: usize = 2048;
const MAX_LOG_LINES_PER_MINUTE: u32 = 200;

pub(super) struct Process {
    child: Child,
    input: Arc<InputPipe>,
    writer: Option<Sender>,
    watchdog: Option<Child>,
    group: Option<Pid>,
}

impl Process {
    /// A wrapped server gets what its client gave us: the whole environment, the working folder and standard error.
    pub(super) fn spawn(
        config: &ServerConfig,
        command: &Template,
        args: &[Template],
        env: &BTreeMap<String, Template>,
        dir: &Path,
        mode: PinningMode,
    ) -> Result<Self, ServerError> {
        let args = args.iter().map(Template::expand).collect::<Result<Vec<_>, _>>()?;
        let env = env.iter().map(|(name, value)| value.expand().map(|value| (name, value)));
        let env = env.collect::<Result<Vec<_>, _>>()?;
        let program = command.expand()?;
        let failed = |cause| ServerError::Spawn { command: command.0.clone(), cause };
        let (input, writer) = InputPipe::new().map_err(failed)?;

        // Without a shell there is no watchdog, and only an orderly exit ends the group.
        let mut shell = minimal("/bin/sh".as_ref());
        let watchdog = shell.args(["-c", WATCHDOG]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok();
        let leader = watchdog.as_ref().and_then(pid);
        let dir = config.dir.as_deref().or((!config.wrapped).then_some(dir));
        let start = |program: &Path| {
            let mut command = if config.wrapped { Command::new(program) } else { minimal(program) };
            if let Some(dir) = dir {
                command.current_dir(dir);
            }
            let has_own_client = config.wrapped && mode == PinningMode::Serving;
            command.stderr(if has_own_client { Stdio::inherit() } else { Stdio::piped() }).kill_on_drop(true);
            command.args(&args).envs(env.iter().cloned()).stdin(input.for_child()?);
            command.stdout(Stdio::piped()).process_group(Pid::as_raw(leader)).spawn()
        };
        let child = match start(&dir.map_or_else(|| PathBuf::from(&program), |dir| locate(&program, dir))) {
            Err(error)
                if error.kind() == io::ErrorKind::NotFound && program == "python" && !config.wrapped =>
            {
                start("python3".as_ref())
            }
            started => started,
        };
        let child = child.map_err(failed)?;
        Ok(Self {
            group: leader.or_else(|| pid(&child)),
            child,
            input: Arc::new(input),
            writer: Some(writer),
            watchdog,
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
        let logger = tokio::spawn(log(Log::new(&name), self.child.stderr.take()));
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
        let cause = match timeout(GRACE, self.child.wait()).await {
            Ok(Ok(status)) => format!("it exited ({status})"),
            _ => "it closed its streams".to_owned(),
        };
        link.mark_unread(self.input.take_back());
        link.close(&cause);
        self.signal(Signal::TERM);
        let _ = timeout(GRACE, async { tokio::join!(self.child.wait(), logger) }).await;
        self.signal(Signal::KILL);
        reader.abort();
        if let Some(watchdog) = &mut self.watchdog {
            let _ = watchdog.wait().await;
        }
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

fn minimal(program: &Path) -> Command {
    let mut command = Command::new(program);
    let inherited =
        INHERITED.iter().chain(NETWORK_SETTINGS).filter_map(|name| Some((name, host::variable(name)?)));
    command.env_clear().envs(inherited).stdin(Stdio::piped()).process_group(0).kill_on_drop(true);
    command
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

async fn log(mut log: Log, errors: Option<ChildStderr>) {
    let Some(errors) = errors else { return };
    let mut lines = Lines::new(errors, MAX_LOG_LINE_BYTES);
    while let Some(line) = lines.next().await {
        match line {
            Line::Whole(bytes) => log.line(bytes),
            Line::TooLong(ends) => log.line(ends.get(..wire::END_BYTES).unwrap_or(ends)),
        }
    }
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
