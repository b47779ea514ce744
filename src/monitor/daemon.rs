//! Runs the observers until a signal comes, and publishes a status file meanwhile.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use super::export::{Exporter, IDLE_SECS};
use super::files::{self, Folders};
use super::hooked;
use super::live::Monitor;
use super::proxy::{self, Mode};
use super::watcher;
use crate::detect::Rules;
use crate::host;
use crate::store::{self, Store};

/// How often sessions that are idle are exported.
const EXPORT_EVERY: Duration = Duration::from_secs(60);
/// How long stopping waits for the last events to be written.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a daemon has to report its health, and how long that report may be.
const HEALTH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_HEALTH_BYTES: u64 = 64 * 1024;
/// Enough that a session whose verdict takes long does not hold up the others.
const WORKERS: usize = 4;

pub(crate) struct Options {
    pub(crate) folders: Folders,
    pub(crate) rules: Arc<Rules>,
    pub(crate) mode: Mode,
    /// `None` runs no proxy.
    pub(crate) proxy: Option<(u16, proxy::Upstreams)>,
    pub(crate) watch: bool,
}

/// What a daemon says about itself, in a file that it keeps locked for as long as it runs.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct DaemonInfo {
    pub(crate) pid: u32,
    pub(crate) mode: Mode,
    pub(crate) port: Option<u16>,
    pub(crate) watching: bool,
}

impl DaemonInfo {
    /// The daemons that run on these folders.
    pub(crate) fn all(folders: &Folders) -> Vec<Self> {
        let paths =
            fs::read_dir(folders.data.join("run")).into_iter().flatten().flatten().map(|entry| entry.path());
        let running = paths.filter(|path| File::open(path).is_ok_and(|file| file.try_lock_shared().is_err()));
        running.filter_map(|path| serde_json::from_str(&files::text(&path)?).ok()).collect()
    }

    /// What the daemon's proxy says is wrong with it.
    pub(crate) fn problem(&self) -> Option<String> {
        let address = (Ipv4Addr::LOCALHOST, self.port?).into();
        let ask = || {
            let mut stream = TcpStream::connect_timeout(&address, HEALTH_TIMEOUT)?;
            stream.set_read_timeout(Some(HEALTH_TIMEOUT))?;
            stream.write_all(b"GET /health HTTP/1.0\r\n\r\n")?;
            io::read_to_string(stream.take(MAX_HEALTH_BYTES))
        };
        match ask() {
            Ok(reply) => {
                let health: serde_json::Value = serde_json::from_str(reply.split_once("\r\n\r\n")?.1).ok()?;
                Some(health.get("reason")?.as_str()?.to_owned())
            }
            Err(error) => Some(format!("its proxy does not answer: {error}")),
        }
    }

    fn announce(&self, folders: &Folders) -> io::Result<(PathBuf, File)> {
        let folder = folders.data.join("run");
        host::create_private_dir(&folder)?;
        let path = folder.join(format!("{}.json", self.pid));
        let mut file = host::private_file().write(true).create(true).truncate(true).open(&path)?;
        file.lock()?;
        file.write_all(&serde_json::to_vec(self)?)?;
        Ok((path, file))
    }
}

/// Calls `ready` once the observers have started, and returns when the daemon is told to stop.
pub(crate) fn run(options: Options, ready: impl FnOnce(&DaemonInfo)) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(WORKERS).enable_all().build()?;
    let outcome = runtime.block_on(serve(options, ready));
    runtime.shutdown_background();
    outcome
}

async fn serve(options: Options, ready: impl FnOnce(&DaemonInfo)) -> io::Result<()> {
    let Options { folders, rules, mode, proxy, watch } = options;
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let proxy = match proxy {
        Some((port, upstreams)) => Some((bind(port).await?, upstreams)),
        None => None,
    };
    // A problem with our own files must not leave an agent unguarded, or cut it off from its model.
    let do_without = |what: &str, error: io::Error| tracing::warn!("going on without {what}: {error}");
    folders.create().unwrap_or_else(|error| do_without("exports", error));
    let cold = Arc::clone(&rules);
    tokio::task::spawn_blocking(move || cold.warm());
    let monitor = Monitor::start(folders.clone(), rules)?;
    let socket = folders.data.join("events.sock");
    let feeding = monitor.feed.listen(&socket).map_err(|error| do_without("events.sock", error)).is_ok();
    let hook_socket = crate::hook::monitor::socket_in(&folders.store);
    let answering = hooked::listen(&hook_socket, Arc::clone(&monitor), mode);
    let answering = answering.map_err(|error| do_without("the hook's socket", error)).is_ok();

    let mut info = DaemonInfo { pid: std::process::id(), mode, port: None, watching: watch };
    if watch {
        watcher::start(Arc::clone(&monitor))?;
    }
    if let Some((listener, upstreams)) = proxy {
        info.port = Some(listener.local_addr()?.port());
        proxy::start(listener, Arc::clone(&monitor), mode, upstreams)?;
    }
    let announced = info.announce(&folders).map_err(|error| do_without("a status file", error));
    ready(&info);

    tokio::spawn(export_periodically(Arc::clone(&monitor)));
    tokio::select! {
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    if !monitor.journal.flush(STOP_TIMEOUT) {
        tracing::error!("stopping with events that the store has not taken");
    }
    let sockets = feeding.then_some(&socket).into_iter().chain(answering.then_some(&hook_socket));
    for path in announced.iter().map(|(path, _)| path).chain(sockets) {
        let _ = fs::remove_file(path);
    }
    Ok(())
}

async fn bind(port: u16) -> io::Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(|error| {
        let advice = "`intentplane monitor status` shows a daemon that runs; --port chooses another port";
        io::Error::new(error.kind(), format!("cannot listen on 127.0.0.1:{port}: {error}. {advice}"))
    })
}

async fn export_periodically(monitor: Arc<Monitor>) {
    loop {
        tokio::time::sleep(EXPORT_EVERY).await;
        let monitor = Arc::clone(&monitor);
        if let Ok(Err(error)) = tokio::task::spawn_blocking(move || export_idle(&monitor)).await {
            tracing::warn!("cannot export idle sessions: {error}");
        }
    }
}

fn export_idle(monitor: &Monitor) -> store::Result<()> {
    if monitor.journal.failure().is_some() {
        return Ok(());
    }
    monitor.release_idle(Duration::from_secs(IDLE_SECS.into()));
    let store = Store::open(&monitor.folders.store)?;
    let exporter = Exporter { store: &store, folders: &monitor.folders, rules: &monitor.rules };
    for record in exporter.idle(IDLE_SECS)?.iter().filter(|record| !record.exported) {
        if let Err(error) = exporter.export(record) {
            tracing::warn!("cannot export a session: {error}");
        }
    }
    Ok(())
}
