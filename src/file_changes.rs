//! Sleeping until a file changes, so that an idle process is never woken.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, Weak};

use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

use crate::host;

/// One for the process, because Linux may allow a user only 128.
static WATCHER: LazyLock<Option<Mutex<RecommendedWatcher>>> = LazyLock::new(|| {
    let config = notify::Config::default().with_event_kinds(EventKindMask::CORE);
    RecommendedWatcher::new(report, config).ok().map(Mutex::new)
});
static WAITING: Mutex<Vec<Weak<FileChanges>>> = Mutex::new(Vec::new());

/// The changes to some files and folders from the moment when this is made. They need not exist yet.
pub(crate) struct FileChanges {
    paths: BTreeSet<PathBuf>,
    changed: Notify,
}

impl FileChanges {
    pub(crate) fn of<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Arc<Self> {
        // A link can be replaced, and so can what it leads to.
        let both = |path: &PathBuf| [host::real_path(path), Some(host::with_real_folder(path))];
        let paths = paths.into_iter().flat_map(both).flatten().collect();
        let changes = Arc::new(Self { paths, changed: Notify::new() });
        let mut waiting = host::lock(&WAITING);
        waiting.retain(|other| other.strong_count() > 0);
        waiting.push(Arc::downgrade(&changes));
        drop(waiting);
        if !changes.watch_folders() {
            changes.changed.notify_one();
        }
        changes
    }

    fn watch_folders(&self) -> bool {
        let Some(watcher) = &*WATCHER else { return false };
        let above = self.paths.iter().filter_map(|path| path.ancestors().skip(1).find(|it| it.is_dir()));
        let own = self.paths.iter().map(PathBuf::as_path).filter(|path| path.is_dir());
        let folders: BTreeSet<&Path> = above.chain(own).collect();
        folders.iter().all(|folder| host::lock(watcher).watch(folder, RecursiveMode::NonRecursive).is_ok())
    }

    /// Returns once something may have changed. Where the system cannot tell, that is at once, and the caller polls.
    pub(crate) async fn wait(&self) {
        self.changed.notified().await;
    }

    fn is_affected_by(&self, changed: &Path) -> bool {
        self.paths.iter().any(|path| changed.starts_with(path) || path.starts_with(changed))
    }
}

fn report(event: notify::Result<notify::Event>) {
    // After an error or an overflow, anything may have changed.
    let paths = event.ok().filter(|event| !event.need_rescan()).map(|event| event.paths);
    for changes in host::lock(&WAITING).iter().filter_map(Weak::upgrade) {
        if paths.as_ref().is_none_or(|paths| paths.iter().any(|path| changes.is_affected_by(path))) {
            changes.changed.notify_one();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::time::Duration;

    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn it_wakes_for_its_own_files_only_however_they_change() {
        let dir = tempfile::tempdir().unwrap();
        let path = |name: &str| dir.path().join(name);
        let wakes = |watched: &str, change: &dyn Fn()| {
            let changes = FileChanges::of([&path(watched)]);
            change();
            host::block_on(async { tokio::time::timeout(Duration::from_secs(20), changes.wait()).await })
                .unwrap()
                .is_ok()
        };
        fs::create_dir(path("elsewhere")).unwrap();
        let untouched = FileChanges::of([&path("untouched")]);
        assert!(wakes("elsewhere/policy", &|| fs::write(path("elsewhere/policy"), "a").unwrap()));
        std::os::unix::fs::symlink(path("elsewhere/policy"), path("link")).unwrap();
        assert!(wakes("link", &|| fs::write(path("elsewhere/policy"), "b").unwrap()));
        assert!(wakes("link", &|| fs::remove_file(path("link")).unwrap()));
        assert!(wakes("new/deep/file", &|| fs::create_dir(path("new")).unwrap()));
        assert!(wakes("new", &|| fs::write(path("new/entry"), "").unwrap()));
        assert!(untouched.wait().now_or_never().is_none());
    }
}
