//! Taking turns on a record, and knowing which gateways are alive. Both are file locks, which a
//! crash releases.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::event::short_hash;
use crate::host;

/// How long a call waits for its turn on a record.
pub(super) const MAX_WAIT: Duration = Duration::from_secs(120);
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

pub(super) struct Turns {
    dir: PathBuf,
    deployment: String,
    process: String,
    _presence: Turn,
}

/// Held until it is dropped.
pub(super) struct Turn {
    path: PathBuf,
    _locked: File,
}

impl Drop for Turn {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

impl Turn {
    fn try_take(path: PathBuf) -> io::Result<Option<Self>> {
        let file = host::private_file().append(true).create(true).open(&path)?;
        match file.try_lock() {
            // The last holder removes the file, perhaps after we opened it.
            Ok(()) if path.metadata().ok().map(|now| now.ino()) != Some(file.metadata()?.ino()) => Ok(None),
            Ok(()) => Ok(Some(Self { path, _locked: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

impl Turns {
    pub(super) fn new(state_dir: &Path, deployment: &str) -> io::Result<Self> {
        let dir = state_dir.join("locks");
        host::create_private_dir(&dir)?;
        // Taking a turn and dropping it clears away what a killed process left.
        for entry in fs::read_dir(&dir)?.flatten().filter(is_old) {
            drop(Turn::try_take(entry.path()));
        }
        let process = host::random_id()?;
        let presence =
            Turn::try_take(dir.join(&process))?.ok_or_else(|| io::Error::other("cannot lock a new file"))?;
        Ok(Self { dir, deployment: deployment.to_owned(), process, _presence: presence })
    }

    pub(super) fn process(&self) -> &str {
        &self.process
    }

    /// `records` are sorted, so two calls cannot wait for each other. `None` if the wait ran out.
    pub(super) async fn take(&self, tenant: &str, records: &[String]) -> io::Result<Option<Vec<Turn>>> {
        let (started, mut pause, mut held) = (Instant::now(), FIRST_PAUSE, Vec::new());
        while let Some(record) = records.get(held.len()) {
            let name = short_hash(format!("{}\0{tenant}\0{record}", self.deployment).as_bytes());
            match Turn::try_take(self.dir.join(name))? {
                Some(turn) => held.push(turn),
                None if started.elapsed() > MAX_WAIT => return Ok(None),
                None => {
                    tokio::time::sleep(pause).await;
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
            }
        }
        Ok(Some(held))
    }
}

/// A new file may be one that its maker has yet to lock.
fn is_old(entry: &fs::DirEntry) -> bool {
    entry.metadata().is_ok_and(|file| file.mtime() < host::now_ms() / 1000 - 60)
}

/// Whether the gateway with this id still runs.
pub(super) fn is_alive(state_dir: &Path, process: &str) -> bool {
    let file = File::open(state_dir.join("locks").join(process));
    file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
