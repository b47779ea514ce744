//! The watcher: follows the clients' transcripts, and the files that register their tools.

mod follow;
mod front_matter;
mod hooks;
mod registrations;
mod tracking;

pub(crate) use registrations::other_servers;

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};

use self::follow::{Cursor, Follower};
use self::tracking::Tracker;
use super::journal::Job;
use super::live::Monitor;
use super::transcript;
use crate::event::Observer;
use crate::host;

/// How often registration files, and folders that do not exist yet, are looked at.
const TICK: Duration = Duration::from_millis(500);
/// How often every transcript is looked at in case a notification was missed, and how often without notifications.
const SWEEP_EVERY: Duration = Duration::from_secs(30);
const POLL_EVERY: Duration = Duration::from_secs(2);
/// How long to leave the store alone when it is behind.
const BACK_OFF: Duration = Duration::from_millis(20);
/// How many notifications may wait; a sweep makes up for any more.
const MAX_NOTIFICATIONS: usize = 4096;
/// How many files keep their parser between reads.
const MAX_FOLLOWERS: usize = 256;
/// The cursor that says that the watcher has run before.
const HAS_RUN: &str = "";

struct Watcher {
    monitor: Arc<Monitor>,
    /// The folders of transcripts, and whether each sends notifications.
    roots: Vec<(PathBuf, bool)>,
    notifier: Option<RecommendedWatcher>,
    overflowed: Arc<AtomicBool>,
    /// `None` until the store can be read.
    cursors: Option<HashMap<PathBuf, Cursor>>,
    followers: HashMap<PathBuf, (Follower, Instant)>,
    /// Files that may have grown.
    due: BTreeSet<PathBuf>,
    tracker: Tracker,
}

/// Starts watching. What is written after this returns is seen.
pub(super) fn start(monitor: Arc<Monitor>) -> io::Result<()> {
    let homes = host::client_homes().ok_or_else(|| io::Error::other("no home folder is known; set HOME"))?;
    let (sender, notifications) = mpsc::sync_channel(MAX_NOTIFICATIONS);
    let overflowed = Arc::new(AtomicBool::new(false));
    let missed = Arc::clone(&overflowed);
    let handler = move |notification: notify::Result<notify::Event>| {
        let paths = notification
            .ok()
            .filter(|notification| !notification.need_rescan())
            .map(|notification| notification.paths);
        if !paths.is_some_and(|paths| paths.into_iter().all(|path| sender.try_send(path).is_ok())) {
            missed.store(true, Ordering::Relaxed);
        }
    };
    let config = notify::Config::default().with_event_kinds(EventKindMask::CORE);
    let mut watcher = Watcher {
        roots: host::transcript_folders(&homes).map(|root| (root, false)).into(),
        notifier: RecommendedWatcher::new(handler, config).ok(),
        overflowed,
        cursors: None,
        followers: HashMap::new(),
        due: BTreeSet::new(),
        tracker: Tracker::new(homes),
        monitor,
    };
    watcher.load_cursors();
    thread::Builder::new().name("watcher".into()).spawn(move || watcher.run(&notifications))?;
    Ok(())
}

impl Watcher {
    /// On the very first start, files that are there already are followed from their end.
    fn load_cursors(&mut self) {
        let Some(Ok(mut saved)) = self.monitor.journal.reader().map(|store| store.monitor().cursors()) else {
            return;
        };
        let mut cursors = HashMap::new();
        let mut changes = Vec::new();
        if saved.remove(HAS_RUN).is_none() {
            for path in self.roots.iter().flat_map(|(root, _)| transcript::files_under(root)) {
                if let Ok(cursor) = Cursor::at_end(&path) {
                    changes.push(saved_form(&path, &cursor));
                    cursors.insert(path, cursor);
                }
            }
            changes.push((HAS_RUN.to_owned(), Some(String::new())));
        }
        for (path, state) in saved {
            match serde_json::from_str(&state) {
                Ok(cursor) if Path::new(&path).exists() => drop(cursors.insert(path.into(), cursor)),
                _ => changes.push((path, None)),
            }
        }
        self.monitor.journal.submit(Job::Cursors(changes));
        self.cursors = Some(cursors);
    }

    fn run(mut self, notifications: &Receiver<PathBuf>) {
        let (mut ticked, mut swept) = (None::<Instant>, None::<Instant>);
        loop {
            if self.cursors.is_none() {
                self.load_cursors();
            }
            if self.cursors.is_none() || self.monitor.journal.is_busy() {
                // The files keep what we have not read.
                thread::sleep(BACK_OFF);
                continue;
            }
            if ticked.is_none_or(|time| time.elapsed() >= TICK) {
                let sweep_every = if self.subscribe() { SWEEP_EVERY } else { POLL_EVERY };
                if self.overflowed.swap(false, Ordering::Relaxed)
                    || swept.is_none_or(|time| time.elapsed() >= sweep_every)
                {
                    self.sweep();
                    swept = Some(Instant::now());
                }
                self.tracker.rescan(&self.monitor);
                ticked = Some(Instant::now());
            }
            match self.due.pop_first() {
                Some(path) => self.read(path),
                None if self.notifier.is_none() => thread::sleep(TICK),
                None => notifications.recv_timeout(TICK).into_iter().for_each(|path| self.notification(path)),
            }
            notifications.try_iter().take(MAX_NOTIFICATIONS).for_each(|path| self.notification(path));
        }
    }

    /// Says whether every folder that exists sends notifications.
    fn subscribe(&mut self) -> bool {
        let mut all = true;
        for (root, watched) in &mut self.roots {
            if !root.is_dir() {
                *watched = false;
            } else if !*watched {
                let notifier = self.notifier.as_mut();
                *watched =
                    notifier.is_some_and(|notifier| notifier.watch(root, RecursiveMode::Recursive).is_ok());
                self.overflowed.fetch_or(*watched, Ordering::Relaxed);
                all &= *watched;
            }
        }
        all
    }

    fn sweep(&mut self) {
        for path in self.roots.iter().flat_map(|(root, _)| transcript::files_under(root)) {
            let offset =
                self.cursors.as_ref().and_then(|cursors| cursors.get(&path)).map(|cursor| cursor.offset);
            if path.metadata().is_ok_and(|file| Some(file.len()) != offset) {
                self.due.insert(path);
            }
        }
    }

    fn notification(&mut self, path: PathBuf) {
        if path.is_dir() {
            // Files can appear in a new folder before it sends notifications of its own.
            self.due.extend(transcript::files_under(&path));
        } else if transcript::is_transcript(&path) && path.is_file() {
            self.due.insert(path);
        }
    }

    fn read(&mut self, path: PathBuf) {
        let Some(cursors) = &mut self.cursors else { return };
        let cursor = cursors.entry(path.clone()).or_default();
        let before = cursor.clone();
        let mut follower =
            self.followers.remove(&path).map_or_else(|| Follower::new(&path), |(known, _)| known);
        let outcome = follower.read(&path, cursor, |parser, actions| {
            let handle = self.monitor.session(&parser.session_id);
            let mut session = self.monitor.enter(&handle);
            let time_ms = parser.time_ms.unwrap_or_else(host::now_ms);
            self.monitor.record(&mut session, actions, Observer::Watcher, time_ms);
            self.tracker.track(&self.monitor, &mut session, parser.client, time_ms);
        });
        if cursor.unreadable > before.unreadable {
            tracing::warn!("{}: {} unreadable lines so far", path.display(), cursor.unreadable);
        }
        if *cursor != before {
            self.monitor.journal.submit(Job::Cursors(vec![saved_form(&path, cursor)]));
        }
        match outcome {
            Ok(true) => drop(self.due.insert(path.clone())),
            Ok(false) => {}
            Err(error) if error.kind() == io::ErrorKind::NotFound => return,
            Err(error) => return tracing::warn!("{}: {error}", path.display()),
        }
        if self.followers.len() >= MAX_FOLLOWERS {
            let oldest = self.followers.values().map(|(_, used)| *used).min();
            self.followers.retain(|_, (_, used)| Some(*used) != oldest);
        }
        self.followers.insert(path, (follower, Instant::now()));
    }
}

fn saved_form(path: &Path, cursor: &Cursor) -> (String, Option<String>) {
    (path.to_string_lossy().into_owned(), serde_json::to_string(cursor).ok())
}

/// How many transcripts are followed, and how many of their lines could not be read.
pub(crate) fn progress(store: &crate::store::Store) -> crate::store::Result<(usize, u64)> {
    let saved = store.monitor().cursors()?;
    let cursors: Vec<Cursor> = saved.values().filter_map(|state| serde_json::from_str(state).ok()).collect();
    Ok((cursors.len(), cursors.iter().map(|cursor| cursor.unreadable).sum()))
}
