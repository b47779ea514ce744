//! Protected paths outside a mirror, which can appear or be replaced while a server runs.
//!
//! A project cannot have a mirror, since the person and the server must see each other's changes at once.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::mirror::{identity, is_folder, names};
use crate::host;

/// Clients' own sandboxes put such files in protected places while a command runs.
const PLACEHOLDER_CONTENTS: [&[u8]; 3] = [b"", b".", b".\n"];

#[derive(Default)]
pub(super) struct Watch {
    paths: Vec<Watched>,
    /// Folders that may have been made only to be mounted read-only, each with a shared lock.
    held: Vec<(PathBuf, File)>,
    is_stale: bool,
}

struct Watched {
    path: PathBuf,
    was: Option<(u64, u64)>,
    response: Response,
}

/// What is done about a path that the server could have written.
#[derive(Clone, Copy, PartialEq)]
enum Response {
    Nothing,
    MoveAsideAfterCall,
    MoveAside,
}

impl Watch {
    /// A change to this path makes the sandbox stale.
    pub(super) fn note(&mut self, path: &Path) {
        self.add(path, Response::Nothing);
    }

    /// The same. If it is missing or a link, the server could write it, so one that appears during a call is moved aside.
    pub(super) fn guard(&mut self, path: &Path, always: bool) {
        let response = if always { Response::MoveAside } else { Response::MoveAsideAfterCall };
        self.add(path, if path.exists() && !path.is_symlink() { Response::Nothing } else { response });
    }

    fn add(&mut self, path: &Path, response: Response) {
        if self.paths.iter().all(|watched| watched.path != path) {
            self.paths.push(Watched { path: path.to_owned(), was: content(path), response });
        }
    }

    /// Makes a missing folder, for as long as any server needs it.
    pub(super) fn hold(&mut self, folder: &Path) -> bool {
        let _ = fs::create_dir(folder);
        self.share(folder);
        is_folder(folder)
    }

    /// Keeps another server's gateway from removing this folder, which would end its mount.
    pub(super) fn share(&mut self, folder: &Path) {
        if let Ok(lock) = File::open(folder).and_then(|lock| lock.lock_shared().map(|()| lock)) {
            self.held.push((folder.to_owned(), lock));
        }
    }

    /// Whether a mount has been lost, or a new one is needed.
    pub(super) fn is_stale(&self) -> bool {
        self.is_stale || self.held.iter().any(|(folder, _)| !is_folder(folder))
    }

    /// Looks for changes, and gives the paths that it moved aside.
    pub(super) fn check(&mut self, was_server_working: bool) -> Vec<(PathBuf, PathBuf)> {
        let mut moved = Vec::new();
        for Watched { path, was, response } in &mut self.paths {
            let now = content(path);
            if now == *was {
                continue;
            }
            let is_suspect = *response == Response::MoveAside
                || (*response == Response::MoveAsideAfterCall && was_server_working);
            let aside = path.with_added_extension(format!("blocked-{}", host::now_ms()));
            if now.is_some() && is_suspect && fs::rename(&*path, &aside).is_ok() {
                moved.push((path.clone(), aside));
            } else {
                (*was, self.is_stale) = (now, true);
            }
        }
        moved
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        for (folder, lock) in &self.held {
            if lock.try_lock().is_ok() {
                // This fails unless it is empty.
                let _ = fs::remove_dir(folder);
            }
            let _ = lock.unlock();
        }
    }
}

/// The file's identity, unless it is missing or only holds a place.
fn content(path: &Path) -> Option<(u64, u64)> {
    let found = path.symlink_metadata().ok()?;
    let is_placeholder = match found.is_dir() {
        true => names(path).is_empty(),
        false => {
            let has_no_content =
                || fs::read(path).is_ok_and(|bytes| PLACEHOLDER_CONTENTS.contains(&bytes.as_slice()));
            found.is_file() && found.len() <= 2 && has_no_content()
        }
    };
    identity(path).filter(|_| !is_placeholder)
}
