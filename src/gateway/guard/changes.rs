//! A governing file that changes while an agent's call runs is held: it is not trusted until the person accepts
//! it, or it is changed back. A change at any other time is the person's own, and counts at once.
//!
//! All gateways and hooks on a machine share a folder in the state folder:
//!
//! - `PROCESS.running` gives the trusted version of each file while that process has calls running. It is locked
//!   while the process lives, and outlasts a crash.
//! - `HASH.held` and `HASH.accepted` say what became of one file.
//! - `edit.lock` is locked while one of our commands edits a file, until that version is accepted.
//! - `HASH.writers` is locked while a server that keeps that database has a call running.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, UNIX_EPOCH};

use miette::IntoDiagnostic;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::file_version::{FileVersion, Snapshot, Stamp, VersionReader};
use super::watched::{FileKind, WatchList, WatchedFile};
use crate::config::Config;
use crate::decide::Contract;
use crate::event::short_hash;
use crate::{atomic_file, host};

/// In the state folder.
pub(super) const FOLDER: &str = "file-changes";
const EDIT_LOCK: &str = "edit.lock";
/// How long after a time-out or a cancellation the server may still be carrying out the call.
const LATE_EFFECT_MS: i64 = 30_000;
/// How often a read is repeated when a file changes in the middle of it.
const MAX_READS: usize = 8;

#[derive(Debug, thiserror::Error)]
pub(crate) enum WatchError {
    #[error(
        "{} changed while the agent's call to `{}` was running, so it is not trusted. The person can change it \
         back, or review it and run `intentplane files accept`",
        .0.file.path.display(),
        .0.tool
    )]
    Held(Box<HeldFile>),
    #[error("{} is being written; try again", .0.display())]
    BeingWritten(PathBuf),
    #[error("`{FOLDER}` in the state folder cannot be used: {0}")]
    State(#[from] io::Error),
}

/// A file's last trusted version, and the call that has been running since.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct HeldFile {
    pub(crate) file: WatchedFile,
    trusted: FileVersion,
    pub(crate) tool: String,
    pub(crate) since_ms: i64,
}

pub(crate) struct FileWatch {
    folder: PathBuf,
    versions: VersionReader,
    /// The last snapshot of each file that was found to be trusted.
    verified: Mutex<HashMap<PathBuf, Snapshot>>,
    running: Mutex<RunningCalls>,
    /// The files of calls whose outcome is unknown, and until when they stay watched.
    unfinished: Mutex<Vec<(i64, Vec<WatchedFile>)>>,
}

#[derive(Default)]
struct RunningCalls {
    /// Each watched file, and how many calls watch it.
    files: BTreeMap<WatchedFile, (HeldFile, usize)>,
    /// The `.running` file, once there has been a call.
    published: Option<(PathBuf, File)>,
}

/// Watches the governing files until it is finished or dropped.
pub(crate) struct CallWatch {
    watch: Arc<FileWatch>,
    files: Vec<WatchedFile>,
    database_locks: Vec<File>,
}

/// Runs `edit`, by which one of our commands changes these files, and accepts the result even if a call is running.
///
/// A file that is held stays held, since the edit would carry the agent's change along.
pub(crate) fn edit_config<T>(
    state_dir: &Path,
    paths: &[&Path],
    edit: impl FnOnce() -> miette::Result<T>,
) -> miette::Result<T> {
    let watch = FileWatch::new(state_dir);
    let real = |path: &&Path| host::real_path(&std::path::absolute(path).ok()?);
    let files: Vec<_> =
        paths.iter().filter_map(real).map(|path| WatchedFile { path, kind: FileKind::Text }).collect();
    host::create_private_dir(&watch.folder).map_err(WatchError::State).into_diagnostic()?;
    let lock = || {
        let lock = host::private_file().append(true).create(true).open(watch.folder.join(EDIT_LOCK))?;
        lock.lock().map(|()| lock)
    };
    let _editing = lock().map_err(WatchError::State).into_diagnostic()?;
    for file in &files {
        let held = watch.find_hold(file, &watch.versions.read(file)).map_err(WatchError::State);
        if let Some(held) = held.into_diagnostic()? {
            return Err(WatchError::Held(Box::new(held))).into_diagnostic();
        }
    }
    let edited = edit();
    for file in &files {
        let accepted = write_json(&watch.record(&file.path, "accepted"), &watch.versions.read(file));
        accepted.map_err(WatchError::State).into_diagnostic()?;
    }
    edited
}

impl FileWatch {
    pub(crate) fn new(state_dir: &Path) -> Arc<Self> {
        Arc::new(Self {
            folder: state_dir.join(FOLDER),
            versions: VersionReader::default(),
            verified: Mutex::default(),
            running: Mutex::default(),
            unfinished: Mutex::default(),
        })
    }

    /// Fails unless every file is trusted. If the stamps are the same after a read, it read trusted contents.
    pub(crate) fn check(&self, files: &[WatchedFile]) -> Result<Vec<Option<Stamp>>, WatchError> {
        self.check_from(files, Vec::new())
    }

    /// `known` are the files' snapshots, if they have just been taken.
    fn check_from(
        &self,
        files: &[WatchedFile],
        known: Vec<Snapshot>,
    ) -> Result<Vec<Option<Stamp>>, WatchError> {
        self.end_unfinished(host::now_ms());
        let mut known = known.into_iter();
        let check = |file| match self.inspect(file, known.next())? {
            (_, Some(held)) => Err(WatchError::Held(Box::new(held))),
            (now, None) => Ok(now.stamp),
        };
        files.iter().map(check).collect()
    }

    /// Runs `read`, and fails unless the files were trusted and unchanged throughout.
    pub(crate) async fn read_trusted<T>(
        self: &Arc<Self>,
        files: Vec<WatchedFile>,
        read: impl Future<Output = T>,
    ) -> Result<T, WatchError> {
        let files = Arc::new(files);
        let check = || {
            let (watch, files, known) = (Arc::clone(self), Arc::clone(&files), self.without_reading(&files));
            run_blocking_if(known.len() < files.len(), move || watch.check_from(&files, known))
        };
        let (before, value, after) = (check().await?, read.await, check().await?);
        match files.iter().zip(before.iter().zip(&after)).find(|(_, (before, after))| before != after) {
            Some((file, _)) => Err(WatchError::BeingWritten(file.path.clone())),
            None => Ok(value),
        }
    }

    /// Starts to watch for a call that is about to be sent. A passthrough call has no `contract`.
    pub(crate) async fn begin(
        self: &Arc<Self>,
        config: &Config,
        server: &str,
        tool: &str,
        contract: Option<&Contract>,
    ) -> Result<CallWatch, WatchError> {
        let (watch, list) = (Arc::clone(self), WatchList::new(config, server, contract));
        let tool = crate::text::excerpt(tool, 80).to_string();
        let known = self.without_reading(&list.unchanged);
        run_blocking_if(known.len() < list.unchanged.len(), move || watch.register(list, known, &tool)).await
    }

    /// The config's files that are held, each as it is now.
    pub(crate) fn held(&self, config: &Config) -> Result<Vec<(HeldFile, Snapshot)>, WatchError> {
        let mut found = Vec::new();
        for file in WatchedFile::all(config) {
            if let (now, Some(held)) = self.inspect(&file, None)? {
                found.push((held, now));
            }
        }
        Ok(found)
    }

    /// Trusts the version that the person reviewed, and no later one.
    pub(crate) fn accept(&self, held: &HeldFile, reviewed: &Snapshot) -> Result<(), WatchError> {
        if self.versions.read(&held.file).version != reviewed.version {
            return Err(WatchError::BeingWritten(held.file.path.clone()));
        }
        write_json(&self.record(&held.file.path, "accepted"), &self.versions.read(&held.file))?;
        Ok(remove(&self.record(&held.file.path, "held"))?)
    }

    /// Whether a call is running, or may still be.
    pub(crate) fn is_watching(&self) -> bool {
        !host::lock(&self.running).files.is_empty()
    }

    /// The files' snapshots, or none if one of the files has to be hashed.
    fn without_reading(&self, files: &[WatchedFile]) -> Vec<Snapshot> {
        files
            .iter()
            .map(|file| self.versions.without_reading(file))
            .collect::<Option<_>>()
            .unwrap_or_default()
    }

    fn register(
        self: Arc<Self>,
        list: WatchList,
        known: Vec<Snapshot>,
        tool: &str,
    ) -> Result<CallWatch, WatchError> {
        let mut call = CallWatch { watch: Arc::clone(&self), files: Vec::new(), database_locks: Vec::new() };
        let (mut baselines, mut known, since_ms) = (Vec::new(), known.into_iter(), host::now_ms());
        for file in list.unchanged {
            let (now, held) = self.inspect(&file, known.next())?;
            let fresh = || HeldFile { file, trusted: now.version, tool: tool.to_owned(), since_ms };
            baselines.push(held.unwrap_or_else(fresh));
        }
        for database in &list.databases {
            let lock = || {
                host::create_private_dir(&self.folder)?;
                let lock =
                    host::private_file().append(true).create(true).open(self.record(database, "writers"))?;
                lock.lock_shared().map(|()| lock)
            };
            call.database_locks.extend(if_writable(lock())?);
        }
        if !baselines.is_empty() {
            let mut running = host::lock(&self.running);
            for baseline in baselines {
                let count = running.files.get(&baseline.file).map_or(0, |(_, count)| *count);
                call.files.push(baseline.file.clone());
                running.files.insert(baseline.file.clone(), (baseline, count + 1));
            }
            let published = running.publish(&self.folder);
            drop(running);
            if_writable(published)?;
        }
        Ok(call)
    }

    /// Holds the files that changed, and then stops watching them. After a failure they stay watched.
    fn end(&self, files: &[WatchedFile], known: Vec<Snapshot>) -> Result<(), WatchError> {
        if files.is_empty() {
            return Ok(());
        }
        let mut known = known.into_iter();
        for file in files {
            if let (_, Some(held)) = self.inspect(file, known.next())? {
                self.hold(held)?;
            }
        }
        let mut running = host::lock(&self.running);
        for file in files {
            running.files.entry(file.clone()).and_modify(|(_, count)| *count = count.saturating_sub(1));
        }
        running.files.retain(|_, (_, count)| *count > 0);
        if_writable(running.publish(&self.folder))?;
        Ok(())
    }

    fn end_unfinished(&self, now_ms: i64) {
        let due: Vec<_> =
            host::lock(&self.unfinished).extract_if(.., |(until_ms, _)| *until_ms <= now_ms).collect();
        for (_, files) in due {
            self.end(&files, Vec::new()).unwrap_or_else(|error| tracing::error!("{error}"));
        }
    }

    fn hold(&self, held: HeldFile) -> io::Result<()> {
        let record = self.record(&held.file.path, "held");
        if !record.exists() {
            write_json(&record, &held)?;
            tracing::warn!("{}", WatchError::Held(Box::new(held)));
        }
        Ok(())
    }

    /// The file as it is now and, unless that is trusted, why not.
    fn inspect(
        &self,
        file: &WatchedFile,
        known: Option<Snapshot>,
    ) -> Result<(Snapshot, Option<HeldFile>), WatchError> {
        let mut now = known.unwrap_or_else(|| self.versions.read(file));
        if host::lock(&self.verified).get(&file.path) == Some(&now) {
            return Ok((now, None));
        }
        for _ in 0..MAX_READS {
            let mut held = self.find_hold(file, &now)?;
            // The change may be an edit of our own that is about to be accepted.
            if held.is_some()
                && let Some(editing) = if_exists(File::open(self.folder.join(EDIT_LOCK)))?
            {
                editing.lock_shared()?;
                held = self.find_hold(file, &now)?;
            }
            let again = self.versions.read(file);
            if again == now || (held.is_none() && again.version.is_same_database(&now.version)) {
                match held {
                    None => host::lock(&self.verified).insert(file.path.clone(), now.clone()),
                    Some(_) => host::lock(&self.verified).remove(&file.path),
                };
                return Ok((now, held));
            }
            now = again;
        }
        Err(WatchError::BeingWritten(file.path.clone()))
    }

    /// A call that ends writes its holds before it leaves the running calls, so those are read first.
    fn find_hold(&self, file: &WatchedFile, now: &Snapshot) -> io::Result<Option<HeldFile>> {
        let running = self.running_calls()?;
        for held in
            self.records::<HeldFile>("held")?.into_iter().filter(|held| is_same_file(&held.file, file))
        {
            if held.trusted != now.version {
                return Ok(Some(held));
            }
            remove(&self.record(&held.file.path, "held"))?;
        }
        for call in running.into_iter().filter(|call| is_same_file(&call.file, file)) {
            if !self.is_trusted_despite(&call, now)? {
                return Ok(Some(call));
            }
        }
        Ok(None)
    }

    fn is_trusted_despite(&self, call: &HeldFile, now: &Snapshot) -> io::Result<bool> {
        if call.trusted == now.version {
            return Ok(true);
        }
        if call.trusted.is_same_database(&now.version)
            && let Ok(writers) = File::open(self.record(&call.file.path, "writers"))
        {
            let is_being_written = is_locked(&writers)?;
            let ended = writers.metadata()?;
            if is_being_written || ended.mtime() * 1000 + ended.mtime_nsec() / 1_000_000 > call.since_ms {
                return Ok(true);
            }
        }
        Ok(read_json(&self.record(&call.file.path, "accepted"))?.as_ref() == Some(now))
    }

    /// The files that live processes are watching. What a dead one was watching is held now, if it has changed.
    fn running_calls(&self) -> io::Result<Vec<HeldFile>> {
        let mut all: Vec<_> =
            host::lock(&self.running).files.values().map(|(call, _)| call.clone()).collect();
        for path in self.record_paths("running")? {
            let Some(marker) = if_exists(File::open(&path))? else { continue };
            let is_alive = matches!(marker.try_lock_shared(), Err(TryLockError::WouldBlock));
            let calls: Vec<HeldFile> = read_json(&path)?.unwrap_or_default();
            if is_alive {
                all.extend(calls);
                continue;
            }
            for call in calls {
                if !self.is_trusted_despite(&call, &self.versions.read(&call.file))? {
                    self.hold(call)?;
                }
            }
            remove(&path)?;
        }
        Ok(all)
    }

    fn record(&self, file: &Path, kind: &str) -> PathBuf {
        self.folder.join(format!("{}.{kind}", short_hash(file.as_os_str().as_encoded_bytes())))
    }

    fn record_paths(&self, kind: &str) -> io::Result<Vec<PathBuf>> {
        let entries = if_exists(fs::read_dir(&self.folder))?.into_iter().flatten();
        let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        paths.retain(|path| path.extension().is_some_and(|ending| ending == kind));
        Ok(paths)
    }

    fn records<T: DeserializeOwned>(&self, kind: &str) -> io::Result<Vec<T>> {
        self.record_paths(kind)?.iter().filter_map(|path| read_json(path).transpose()).collect()
    }
}

impl Drop for FileWatch {
    fn drop(&mut self) {
        self.end_unfinished(i64::MAX);
        let running = host::lock(&self.running);
        if let Some((path, _)) = running.published.as_ref().filter(|_| running.files.is_empty()) {
            drop(remove(path));
        }
    }
}

impl RunningCalls {
    /// Overwrites the file in place, since this happens twice in every call. Readers stop at the end of the list.
    fn publish(&mut self, folder: &Path) -> io::Result<()> {
        let list = serde_json::to_vec(&self.files.values().map(|(held, _)| held).collect::<Vec<_>>())?;
        if let Some((_, file)) = self.published.as_ref().filter(|(_, file)| is_linked(file)) {
            return file.write_all_at(&list, 0);
        }
        host::create_private_dir(folder)?;
        // It gets its name only once it is locked, or it would look like a dead process's.
        let draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.as_file().lock()?;
        draft.as_file().write_all_at(&list, 0)?;
        draft.as_file().sync_all()?;
        let path = folder.join(format!("{}.running", host::random_id()?));
        self.published = Some((path.clone(), draft.persist(path)?));
        Ok(())
    }
}

impl CallWatch {
    /// Ends the watch at once. If it is only dropped, the files stay watched for a while.
    pub(crate) async fn finish(mut self) {
        let known = self.watch.without_reading(&self.files);
        let must_hash = known.len() < self.files.len();
        let end = move || {
            let files = std::mem::take(&mut self.files);
            let ended = self.watch.end(&files, known);
            drop(self);
            ended
        };
        run_blocking_if(must_hash, end).await.unwrap_or_else(|error| tracing::error!("{error}"));
    }
}

impl Drop for CallWatch {
    fn drop(&mut self) {
        // The server has not answered, and may go on with the call after we have stopped waiting.
        if !self.files.is_empty() {
            let files = std::mem::take(&mut self.files);
            host::lock(&self.watch.unfinished).push((host::now_ms() + LATE_EFFECT_MS, files));
        }
        let now = UNIX_EPOCH + Duration::from_millis(host::now_ms().unsigned_abs());
        for lock in &self.database_locks {
            lock.set_modified(now).unwrap_or_else(|error| tracing::error!("{}", WatchError::State(error)));
        }
    }
}

/// Hashing a large file must not hold up other calls, but a hop to another thread costs more than the usual check.
async fn run_blocking_if<T: Send + 'static>(
    is_slow: bool,
    work: impl FnOnce() -> Result<T, WatchError> + Send + 'static,
) -> Result<T, WatchError> {
    if is_slow { tokio::task::spawn_blocking(work).await.map_err(io::Error::other)? } else { work() }
}

/// A config that was replaced by a link is loaded under the path of the link's target.
fn is_same_file(one: &WatchedFile, other: &WatchedFile) -> bool {
    one == other
        || (one.kind == other.kind
            && one.kind != FileKind::Folder
            && host::real_path(&one.path) == host::real_path(&other.path))
}

fn is_locked(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(false),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn is_linked(file: &File) -> bool {
    file.metadata().is_ok_and(|file| file.nlink() > 0)
}

fn if_exists<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// A replica's state folder may be read-only. It then knows of changes only until it ends.
fn if_writable<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::ReadOnlyFilesystem => Ok(None),
        result => result.map(Some),
    }
}

fn remove(path: &Path) -> io::Result<()> {
    if_exists(fs::remove_file(path)).map(drop)
}

fn write_json(path: &Path, value: &impl Serialize) -> io::Result<()> {
    atomic_file::write(path, serde_json::to_vec(value)?)
}

/// The first JSON value in a file. A `.running` file may be caught in the middle of a write.
fn read_json<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    for _ in 0..MAX_READS {
        let Some(bytes) = if_exists(fs::read(path))? else { return Ok(None) };
        if let Ok(value) = T::deserialize(&mut serde_json::Deserializer::from_slice(&bytes)) {
            return Ok(Some(value));
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Err(io::Error::other(format!("{} is damaged; review the config's files, then delete it", path.display())))
}
