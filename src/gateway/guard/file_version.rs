//! Telling one version of a governing file from another.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::protected::journal;
use super::watched::{FileKind, WatchedFile};
pub(super) use crate::file_cache::Stamp;
use crate::host;

/// Equal versions govern the agent alike.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FileVersion {
    Missing,
    Sha256(String),
    /// A database is too large, and changes too often, to be hashed.
    Database {
        file: Stamp,
        log: Option<Stamp>,
    },
    /// Where a trusted folder's path leads.
    Folder(String),
}

impl FileVersion {
    /// Whether both are the same database file, whatever was written to it.
    pub(super) fn is_same_database(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Database { file: one, .. }, Self::Database { file: other, .. }) => {
                (one.inode, one.born_ns) == (other.inode, other.born_ns)
            }
            _ => false,
        }
    }
}

/// A file's version, and its stamp when that was read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    pub(crate) version: FileVersion,
    pub(super) stamp: Option<Stamp>,
}

/// Reads versions, and hashes each file only once per change.
#[derive(Default)]
pub(super) struct VersionReader(Mutex<HashMap<PathBuf, Snapshot>>);

impl VersionReader {
    /// The snapshot, unless the file would have to be read for it.
    pub(super) fn without_reading(&self, file: &WatchedFile) -> Option<Snapshot> {
        if file.kind == FileKind::Folder {
            let real = host::real_path(&file.path).unwrap_or_default();
            return Some(Snapshot {
                version: FileVersion::Folder(real.to_string_lossy().into()),
                stamp: None,
            });
        }
        let Some(stamp) = Stamp::of(&file.path) else {
            return Some(Snapshot { version: FileVersion::Missing, stamp: None });
        };
        if file.kind == FileKind::Database {
            // A mere reader creates an empty log.
            let log = Stamp::of(&journal(&file.path, "-wal")).filter(|log| log.length > 0);
            // SQLite running as root sets the log's owner whenever it opens it, which moves its change time.
            let log = log.map(|log| Stamp { changed: modified(&journal(&file.path, "-wal")), ..log });
            return Some(Snapshot { version: FileVersion::Database { file: stamp, log }, stamp: None });
        }
        host::lock(&self.0).get(&file.path).filter(|known| known.stamp.as_ref() == Some(&stamp)).cloned()
    }

    pub(super) fn read(&self, file: &WatchedFile) -> Snapshot {
        if let Some(snapshot) = self.without_reading(file) {
            return snapshot;
        }
        let stamp = Stamp::of(&file.path);
        let is_settled = stamp.as_ref().is_some_and(Stamp::is_settled);
        // A file that cannot be read governs nothing, and whoever needs it reports that.
        let version = sha256(&file.path).map_or(FileVersion::Missing, FileVersion::Sha256);
        let snapshot = Snapshot { version, stamp };
        if is_settled && snapshot.version != FileVersion::Missing {
            host::lock(&self.0).insert(file.path.clone(), snapshot.clone());
        }
        snapshot
    }
}

fn modified(path: &Path) -> (i64, i64) {
    path.metadata().map_or((0, 0), |file| (file.mtime(), file.mtime_nsec()))
}

fn sha256(path: &Path) -> io::Result<String> {
    let (mut file, mut hash, mut buffer) = (File::open(path)?, Sha256::new(), vec![0; 64 * 1024]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(hash.finalize())),
            length => hash.update(buffer.get(..length).unwrap_or_default()),
        }
    }
}
