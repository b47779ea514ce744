//! Protected paths outside a mirror, which can appear or be replaced while a server runs.
//!
//! A project cannot have a mirror, since the person and the server must see each other's changes at once.

use std::fs;
use std::path::{Path, PathBuf};

use super::mirror::{identity, is_folder, names};
use crate::host;

/// Clients' own sandboxes put such files in protected places while a command runs.
const PLACEHOLDER_CONTENTS: [&[u8]; 3] = [b"", b".", b".\n"];

#[derive(Default)]
pub(super) struct Watch {
    paths: Vec<Watched>,
    /// Folders that are mounted read-only.
    folders: Vec<PathBuf>,
    /// Folders that could not be made, because a client's sandbox had a placeholder there.
    awaited: Vec<PathBuf>,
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
        self.add(
            path,
            if content(path).is_some() && !path.is_symlink() { Response::Nothing } else { response },
        );
    }

    fn add(&mut self, path: &Path, response: Response) {
        if self.paths.iter().all(|watched| watched.path != path) {
            self.paths.push(Watched { path: path.to_owned(), was: content(path), response });
        }
    }

    /// Makes a folder to mount, and says whether there is one. It is never removed: a client's own sandbox fails to
    /// start if a protected path comes or goes at that moment.
    pub(super) fn make_folder(&mut self, folder: &Path) -> bool {
        let _ = fs::create_dir(folder);
        if is_folder(folder) {
            self.note_folder(folder);
        } else if folder.exists() && content(folder).is_none() {
            self.awaited.push(folder.to_owned());
        }
        is_folder(folder)
    }

    pub(super) fn note_folder(&mut self, folder: &Path) {
        self.folders.push(folder.to_owned());
    }

    /// Whether this is a file that is about to go, and so cannot be mounted.
    pub(super) fn is_placeholder(&self, path: &Path) -> bool {
        self.paths.iter().any(|it| it.path == path && it.was.is_none() && it.response != Response::Nothing)
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.paths.iter().map(|watched| &watched.path).chain(&self.folders).chain(&self.awaited)
    }

    /// Whether a mount has been lost, or a new one is needed.
    pub(super) fn is_stale(&self) -> bool {
        self.is_stale
            || self.folders.iter().any(|it| !is_folder(it))
            || self.awaited.iter().any(|it| !it.is_file())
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
