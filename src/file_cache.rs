//! Keeping what was read from files until they change.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

use crate::host;

/// How many values one cache holds. The one that was made longest ago makes room.
const MAX_ENTRIES: usize = 64;

static IS_ON: AtomicBool = AtomicBool::new(false);

/// A file that changed this recently could change again without its change time showing it.
const CLOCK_TICK_MS: i64 = 20;
const COARSE_CLOCK_TICK_MS: i64 = 2_000;

/// What the file system says about a file. Any write, replacement or move changes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub(crate) inode: u64,
    /// Tells a new file from a deleted one whose inode it was given.
    pub(crate) born_ns: Option<u64>,
    pub(crate) length: u64,
    /// No program can set this time, as it can the modification time.
    pub(crate) changed: (i64, i64),
}

impl Stamp {
    pub(crate) fn of(path: &Path) -> Option<Self> {
        path.metadata().ok().filter(Metadata::is_file).map(|file| {
            let born = file.created().ok().and_then(|born| born.duration_since(UNIX_EPOCH).ok());
            Self {
                inode: file.ino(),
                born_ns: born.and_then(|born| born.as_nanos().try_into().ok()),
                length: file.len(),
                changed: (file.ctime(), file.ctime_nsec()),
            }
        })
    }

    /// Whether the next change is sure to give the file another stamp.
    pub(crate) fn is_settled(&self) -> bool {
        let (seconds, nanoseconds) = self.changed;
        let changed_ms = seconds.saturating_mul(1000).saturating_add(nanoseconds / 1_000_000);
        let tick_ms = if nanoseconds == 0 { COARSE_CLOCK_TICK_MS } else { CLOCK_TICK_MS };
        host::now_ms().abs_diff(changed_ms) > tick_ms.unsigned_abs()
    }
}

/// Caches hold nothing until this is called. Only a process that reads the same files for every call gains by them.
pub(crate) fn switch_on() {
    IS_ON.store(true, Ordering::Relaxed);
}

pub(crate) struct FileCache<K, V>(Mutex<Vec<Entry<K, V>>>);

struct Entry<K, V> {
    key: K,
    files: Vec<PathBuf>,
    /// The files' stamps before the value was made, so that a change in the middle of that shows too.
    stamps: Vec<Option<Stamp>>,
    value: Option<V>,
}

impl<K: PartialEq, V: Clone> FileCache<K, V> {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    /// `make` gives the value, and the files that it was made from.
    pub(crate) fn get<E>(&self, key: K, make: impl FnOnce() -> Result<(V, Vec<PathBuf>), E>) -> Result<V, E> {
        if IS_ON.load(Ordering::Relaxed) {
            self.kept_or_made(key, make)
        } else {
            make().map(|(value, _)| value)
        }
    }

    fn kept_or_made<E>(&self, key: K, make: impl FnOnce() -> Result<(V, Vec<PathBuf>), E>) -> Result<V, E> {
        let entries = host::lock(&self.0);
        let known = entries.iter().find(|entry| entry.key == key);
        let stamped = known.map(|entry| entry.files.clone()).unwrap_or_default();
        let stamps: Vec<_> = stamped.iter().map(|file| Stamp::of(file)).collect();
        if let Some(value) =
            known.filter(|entry| entry.stamps == stamps).and_then(|entry| entry.value.clone())
        {
            return Ok(value);
        }
        drop(entries);
        let is_settled = stamps.iter().flatten().all(Stamp::is_settled);
        let (value, files) = make()?;
        // The first time only shows which files to stamp.
        let kept = (is_settled && files == stamped).then(|| value.clone());
        let mut entries = host::lock(&self.0);
        entries.retain(|entry| entry.key != key);
        if entries.len() == MAX_ENTRIES {
            entries.remove(0);
        }
        entries.push(Entry { key, files, stamps, value: kept });
        Ok(value)
    }
}

impl<V: Clone> FileCache<PathBuf, V> {
    /// The same for a value that is made from one file.
    pub(crate) fn of_file<E>(&self, file: &Path, read: impl FnOnce() -> Result<V, E>) -> Result<V, E> {
        self.get(file.to_owned(), || Ok((read()?, vec![file.to_owned()])))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::fs;

    use super::*;

    #[test]
    fn a_value_is_kept_until_its_file_changes_even_while_it_is_read() {
        let dir = tempfile::tempdir().unwrap();
        let (file, cache, reads) = (dir.path().join("file"), FileCache::new(), Cell::new(0));
        let write = |text: &str| {
            fs::write(&file, text).unwrap();
            while !Stamp::of(&file).unwrap().is_settled() {
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
        };
        let read_and = |meanwhile: &dyn Fn()| {
            let make = || {
                reads.set(reads.get() + 1);
                let text = fs::read_to_string(&file).unwrap_or_default();
                meanwhile();
                Ok::<_, ()>((text, vec![file.clone()]))
            };
            cache.kept_or_made((), make).unwrap()
        };
        let read = || read_and(&|| ());
        assert_eq!([read(), read(), read(), read()], ["", "", "", ""]);
        assert_eq!(reads.get(), 2);
        write("a");
        assert_eq!([read(), read()], ["a", "a"]);
        assert_eq!(reads.get(), 3);
        write("b");
        assert_eq!(read_and(&|| write("c")), "b");
        assert_eq!(read(), "c");
        fs::remove_file(&file).unwrap();
        assert_eq!(read(), "");
    }
}
