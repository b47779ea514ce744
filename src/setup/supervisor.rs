//! The supervisor keeps the monitor running.
//!
//! A small process restarts the daemon whenever it ends. The client's hooks start that process before
//! each session, which covers a reboot too, and with `--proxy` before each prompt.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use miette::{IntoDiagnostic, miette};
use rustix::process::{Pid, Signal};
use serde::{Deserialize, Serialize};

use super::installation::{Installation, replace};
use super::program;
use super::settings::on_disk;
use crate::host;
use crate::monitor::daemon::DaemonInfo;
use crate::monitor::files::Folders;
use crate::monitor::proxy::BaseUrl;

/// How long starting or stopping may take. Clients give a hook a minute or more.
const START_TIMEOUT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(25);
const RESTART_PAUSE: Duration = Duration::from_millis(250);
/// A daemon that fails sooner than this has failed to start.
const MIN_UPTIME: Duration = Duration::from_secs(10);
/// After this many failed starts, the daemon runs without the person's rules and store, which may be the cause.
const FAILURES_WITH_OWN_FILES: u32 = 2;
/// After so many, the supervisor ends, and the next prompt starts it anew.
const MAX_FAILURES: u32 = 4;
/// A supervisor that an earlier release started holds a file of this name.
const LOCK_FILE: &str = "keeper";
const MAX_LOG_BYTES: u64 = 8 * 1024 * 1024;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Supervisor {
    /// The proxy's. Without one, the daemon only watches files.
    pub(crate) port: Option<u16>,
    /// Where the client's model traffic went before, if not to the provider.
    upstream: Option<String>,
}

pub(crate) enum MonitorState {
    Running,
    /// It relays and warns, but without the person's rules and the usual store.
    Fallback,
    Down,
}

fn path(name: &str) -> miette::Result<PathBuf> {
    Ok(host::state_dir().into_diagnostic()?.join("monitor").join(name))
}

pub(crate) fn log_path() -> miette::Result<PathBuf> {
    path("log")
}

impl Supervisor {
    pub(crate) fn without_proxy() -> Self {
        Self { port: None, upstream: None }
    }

    /// The saved settings, with a proxy: on `port` if that is given, and else on the saved or the usual one.
    pub(crate) fn on_port(port: Option<u16>, usual: u16) -> miette::Result<Self> {
        let saved = Self::saved()?.unwrap_or_else(Self::without_proxy);
        Ok(Self { port: port.or(saved.port).or(Some(usual)), ..saved })
    }

    pub(crate) fn saved() -> miette::Result<Option<Self>> {
        let path = path("settings.json")?;
        let saved = on_disk(&path)?.map(|bytes| serde_json::from_slice(&bytes)).transpose();
        saved.map_err(|error| miette!("{}: {error}", path.display()))
    }

    /// Saves the settings. A monitor that runs on other ones is stopped.
    pub(crate) fn save(&self) -> miette::Result<()> {
        if Self::saved()?.as_ref() != Some(self) {
            stop()?;
            host::create_private_dir(&path("")?).into_diagnostic()?;
            replace(&path("settings.json")?, &Some(serde_json::to_vec(self).into_diagnostic()?))?;
        }
        Ok(())
    }

    pub(super) fn url(&self) -> Option<String> {
        self.port.map(|port| format!("http://127.0.0.1:{port}"))
    }

    pub(super) fn set_upstream(&mut self, upstream: Option<&str>) -> miette::Result<()> {
        let unusable = |cause| miette!(help = "leave out --proxy", "ANTHROPIC_BASE_URL: {cause}");
        if !upstream
            .map(str::parse::<BaseUrl>)
            .transpose()
            .map_err(unusable)?
            .is_some_and(|url| self.port.is_some_and(|port| url.is_loopback_port(port)))
        {
            self.upstream = upstream.map(str::to_owned);
        }
        Ok(())
    }

    /// The daemon's arguments.
    pub(super) fn arguments(&self) -> Vec<String> {
        let port = self.port.map(|port| port.to_string());
        let observers = port.as_deref().map_or(["--only", "watcher"], |port| ["--port", port]);
        let usual = ["daemon", "--mode", "warn"].into_iter().chain(observers).map(str::to_owned);
        let upstream = self.upstream.iter().flat_map(|url| ["--upstream-anthropic".to_owned(), url.clone()]);
        usual.chain(upstream).collect()
    }

    /// An open port is not enough: the client's key must not go to whatever else listens there.
    pub(crate) fn state(&self) -> miette::Result<MonitorState> {
        let serves = |data: Option<&std::path::Path>| {
            let fits =
                |daemon: &DaemonInfo| self.port.map_or(daemon.watching, |port| daemon.port == Some(port));
            Folders::new(data).map(|folders| DaemonInfo::all(&folders).iter().any(fits))
        };
        Ok(if serves(None).into_diagnostic()? {
            MonitorState::Running
        } else if serves(Some(&path("spare")?)).into_diagnostic()? {
            MonitorState::Fallback
        } else {
            MonitorState::Down
        })
    }

    /// Returns once the monitor serves.
    pub(crate) fn start(&self) -> miette::Result<MonitorState> {
        let (began, mut supervisor) = (Instant::now(), None::<std::process::Child>);
        while began.elapsed() < START_TIMEOUT {
            match (self.state()?, &mut supervisor) {
                (MonitorState::Down, None) if running_supervisor()?.is_none() => {
                    supervisor = Some(spawn_supervisor()?)
                }
                (MonitorState::Down, Some(child)) => {
                    if child.try_wait().into_diagnostic()?.is_some() && running_supervisor()?.is_none() {
                        break;
                    }
                }
                (MonitorState::Down, None) => {}
                (state, _) => return Ok(state),
            }
            std::thread::sleep(POLL);
        }
        let log = fs::read_to_string(log_path()?).unwrap_or_default();
        let cause = log.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("it gave no reason");
        Err(miette!(
            help = "`intentplane setup --port N` moves its proxy, and `--no-monitor` does without it",
            "the monitor does not start: {} (more in {})",
            crate::text::printable(cause.trim()),
            log_path()?.display()
        ))
    }

    /// Runs the daemon again and again, until this process's group is ended.
    pub(crate) fn supervise(&self) -> miette::Result<()> {
        let mut lock =
            host::private_file().write(true).create(true).open(path(LOCK_FILE)?).into_diagnostic()?;
        // Whoever looks for a supervisor holds the lock for a moment too.
        if !(0..4).any(|_| lock.try_lock().inspect_err(|_| std::thread::sleep(POLL)).is_ok()) {
            return Ok(());
        }
        lock.set_len(0).and_then(|()| write!(lock, "{}", std::process::id())).into_diagnostic()?;
        let mut failures = 0;
        while failures < MAX_FAILURES {
            let (mut daemon, began) = (Command::new(program("ember-agent")?), Instant::now());
            daemon.args(self.arguments());
            if failures >= FAILURES_WITH_OWN_FILES {
                daemon.arg("--data-dir").arg(path("spare")?);
            }
            let has_failed = daemon.status().into_diagnostic()?.code().is_some_and(|code| code != 0);
            failures = if has_failed && began.elapsed() < MIN_UPTIME { failures + 1 } else { 0 };
            std::thread::sleep(RESTART_PAUSE);
        }
        Ok(())
    }
}

/// It gets none of the client's streams, which the client would wait for, and none of its keys.
fn spawn_supervisor() -> miette::Result<std::process::Child> {
    let kept = [
        "HOME",
        "INTENTPLANE_HOME",
        "XDG_STATE_HOME",
        "CLAUDE_CONFIG_DIR",
        "CODEX_HOME",
        "SSL_CERT_FILE",
        "SSL_CERT_DIR",
        "NODE_EXTRA_CA_CERTS",
        "HTTPS_PROXY",
        "https_proxy",
        "HTTP_PROXY",
        "http_proxy",
        "NO_PROXY",
        "no_proxy",
    ];
    let (program, log, folder) = (program("intentplane")?, log_path()?, path("")?);
    let spawn = || -> io::Result<_> {
        let log = host::private_file().append(true).create(true).open(log)?;
        if log.metadata()?.len() > MAX_LOG_BYTES {
            log.set_len(0)?;
        }
        let mut supervisor = Command::new(program);
        supervisor
            .args(["monitor", "keep"])
            .env_clear()
            .envs(kept.iter().filter_map(|name| Some((name, host::variable(name)?))));
        supervisor.env("INTENTPLANE_HOME", host::state_dir()?).current_dir(folder);
        supervisor.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).process_group(0).spawn()
    };
    spawn().map_err(|error| miette!("cannot start the monitor: {error}"))
}

/// The lock shows that the process with this id is still the supervisor.
fn running_supervisor() -> miette::Result<Option<Pid>> {
    let path = path(LOCK_FILE)?;
    let is_held = File::open(&path).is_ok_and(|file| file.try_lock_shared().is_err());
    Ok(fs::read_to_string(path)
        .ok()
        .filter(|_| is_held)
        .and_then(|id| Pid::from_raw(id.parse().ok().filter(|id| *id > 1)?)))
}

/// Ends the supervisor and its daemon. A daemon that someone else started is left alone.
pub(crate) fn stop() -> miette::Result<()> {
    let Some(supervisor) = running_supervisor()? else { return Ok(()) };
    rustix::process::kill_process_group(supervisor, Signal::TERM).into_diagnostic()?;
    let (began, saved) = (Instant::now(), Supervisor::saved()?);
    let is_up =
        || saved.as_ref().is_some_and(|saved| !matches!(saved.state(), Ok(MonitorState::Down) | Err(_)));
    while (running_supervisor()?.is_some() || is_up()) && began.elapsed() < MIN_UPTIME {
        std::thread::sleep(POLL);
    }
    Ok(())
}

/// Stops the monitor for good.
fn remove() -> miette::Result<()> {
    stop()?;
    replace(&path("settings.json")?, &None)
}

/// Starts the proxy before a client is pointed at it. If that fails, what ran before runs again.
pub(super) fn start_instead(supervisor: &Supervisor) -> miette::Result<()> {
    let before = Supervisor::saved()?;
    supervisor.save()?;
    supervisor.start().map(drop).inspect_err(|_| match before {
        Some(before) if before != *supervisor => drop(before.save().and_then(|()| before.start())),
        Some(_) => {}
        None => drop(remove()),
    })
}

/// Runs as much of the monitor as the installations need.
pub(crate) fn settle() -> miette::Result<()> {
    let installed = Installation::all()?;
    if installed.iter().any(Installation::uses_proxy) {
        return Ok(());
    }
    if !installed.iter().any(|it| it.monitored) {
        return remove();
    }
    let supervisor = Supervisor::without_proxy();
    supervisor.save()?;
    supervisor.start().map(drop)
}

/// Since when the monitor should have been running, in Unix milliseconds.
pub(super) fn installed_ms() -> i64 {
    let saved = path("settings.json").ok().and_then(|path| path.metadata().ok());
    saved.map_or(0, |file| std::os::unix::fs::MetadataExt::mtime(&file) * 1000)
}
