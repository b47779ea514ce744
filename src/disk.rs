//! This machine's files, as the detectors ask about them.

use std::fs;
use std::path::Path;
use std::time::UNIX_EPOCH;

use crate::detect::{Disk, Machine};
use crate::host;

/// How many entries of one folder a wildcard is tried on.
const MAX_NAMES: usize = 4096;

#[derive(Debug)]
struct LocalDisk;

impl Disk for LocalDisk {
    fn real_path(&self, path: &str) -> Option<String> {
        fs::canonicalize(path).ok()?.into_os_string().into_string().ok()
    }

    fn names_in(&self, folder: &str) -> Option<Vec<String>> {
        let entries = fs::read_dir(folder).ok()?.flatten().take(MAX_NAMES);
        Some(entries.filter_map(|entry| entry.file_name().into_string().ok()).collect())
    }

    fn born_ms(&self, path: &str) -> Option<i64> {
        let born = fs::symlink_metadata(path).ok()?.created().ok()?;
        i64::try_from(born.duration_since(UNIX_EPOCH).ok()?.as_millis()).ok()
    }
}

/// The machine that we run on. `state` holds our keys and store; `settings` are the configs, policies
/// and registries in use. Either may name files or folders.
pub(crate) fn this_machine(state: &[&Path], settings: &[&Path]) -> Machine {
    Machine {
        home: host::user_home().and_then(|home| home.into_os_string().into_string().ok()),
        state: spellings(state),
        settings: spellings(settings),
        disk: Some(Box::new(LocalDisk)),
    }
}

/// Each path as it was given, and with its links followed.
fn spellings(paths: &[&Path]) -> Vec<String> {
    let both = paths.iter().flat_map(|path| [std::path::absolute(path), fs::canonicalize(path)]);
    let mut all: Vec<_> = both.filter_map(|path| path.ok()?.into_os_string().into_string().ok()).collect();
    all.dedup();
    all
}
