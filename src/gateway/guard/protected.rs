//! The files that govern the agent.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use intentplane_readers::clients::{ClientHomes, SettingsFile};
use intentplane_readers::path::{clean, folded, parts, within};

use crate::config::{Config, Location};
use crate::host;
use crate::sandbox::{ProtectedPaths, Protection};

/// What we keep in the state folder, for when a server is given that folder as a whole.
const STATE_ENTRIES: &[&str] = &[
    "heads",
    crate::hosts::FOLDER,
    crate::confinement::FOLDER,
    crate::deployment::INSTALLS_FOLDER,
    crate::identity::KEYS_FOLDER,
    crate::identity::PUBLIC_KEYS_FOLDER,
    "locks",
    "oauth",
    crate::store::STOPS_FOLDER,
    "store.sqlite",
    "store.sqlite-wal",
    "store.sqlite-shm",
    "store.lock",
    crate::store::POINTER_FILE,
    crate::deployment::NAMES_FOLDER,
    super::changes::FOLDER,
    super::HOOK_FOLDER,
];
/// What SQLite adds to a database's name for the files that hold its latest changes.
const JOURNAL_ENDINGS: &[&str] = &["-wal", "-shm", "-journal"];

/// Every path in here is folded.
pub(super) struct ProtectedFiles {
    /// Files and folders, both as they are written and with links followed.
    paths: Vec<String>,
    /// Those of them that the config names.
    configured: Vec<String>,
    /// How the paths of clients' settings end, in any project.
    endings: Vec<String>,
    /// The last part of each path and ending.
    names: HashSet<String>,
}

impl ProtectedFiles {
    /// `bases` are the folders that the servers work in.
    pub(super) fn new(config: &Config, state_dir: &Path, homes: &[ClientHomes], bases: &[PathBuf]) -> Self {
        let configured = spelled_both_ways(&named_by(config));
        let mut others: Vec<_> = STATE_ENTRIES.iter().map(|entry| state_dir.join(entry)).collect();
        let user_homes: Vec<_> = homes.iter().filter_map(|homes| host::real_path(&homes.user)).collect();
        let holds_work = |dir: &PathBuf| bases.iter().chain(&user_homes).any(|base| base.starts_with(dir));
        others.extend(host::real_path(state_dir).filter(|dir| !holds_work(dir)));
        for homes in homes {
            let listed = ProtectedPaths::default().with_home(homes);
            let governs = |protection| matches!(protection, Protection::Secret | Protection::Governing);
            others.extend(listed.iter().filter(|(_, kind)| governs(*kind)).map(|(path, _)| path.to_owned()));
            // Both variables may name one folder, and a gateway that Codex starts may know only its own.
            others.push(homes.codex.join(SettingsFile::ClaudeSettings.name()));
        }
        // A project's settings may be a link into a folder of dotfiles.
        let mut real = host::RealPaths::default();
        for base in bases {
            let settings = SettingsFile::ALL.iter().map(|file| file.in_project(base));
            others.extend(settings.filter(|file| real.of(file).as_ref() != Some(file)));
        }
        let paths = [configured.clone(), spelled_both_ways(&others)].concat();
        let endings = SettingsFile::ALL.map(|file| format!("/{}", folded(file.usual_path()))).to_vec();
        let names = paths.iter().chain(&endings).filter_map(|path| parts(path).last());
        Self { names: names.map(str::to_owned).collect(), paths, configured, endings }
    }

    pub(super) fn contains(&self, path: &str) -> bool {
        self.endings.iter().any(|ending| path.ends_with(ending))
            || self.paths.iter().any(|protected| within(path, protected))
    }

    /// Whether a protected file lies somewhere in this folder.
    pub(super) fn lie_in(&self, folder: &str) -> bool {
        let holds_settings = |ending: &String| {
            ending
                .rsplit_once('/')
                .is_some_and(|(parent, _)| parent.starts_with("/.") && folder.ends_with(parent))
        };
        self.endings.iter().any(holds_settings)
            || self.paths.iter().any(|protected| within(protected, folder))
    }

    /// Whether a relative path names one of the config's files from any folder above it. A server may have a
    /// root that we do not know, from its client or its own settings.
    pub(super) fn end_with(&self, relative: &str) -> bool {
        let ending = clean(relative);
        self.configured.iter().any(|path| path.ends_with(&ending))
    }

    /// A quick test of whether a word in a long text is worth resolving.
    pub(super) fn share_a_name_with(&self, word: &str) -> bool {
        parts(&folded(word)).any(|part| self.names.contains(part))
    }
}

fn named_by(config: &Config) -> Vec<PathBuf> {
    let mut files: Vec<_> = config.files_in_use().into_iter().map(Path::to_owned).collect();
    for registry in config.registries.values() {
        if let Location::Sqlite { file, .. } = &registry.location {
            files.extend(JOURNAL_ENDINGS.iter().map(|ending| journal(file, ending)));
        }
    }
    let others = [&config.receipts, &config.mandate.token_file, &config.audit.anchor_file];
    files.extend(others.into_iter().flatten().cloned());
    files
}

pub(super) fn journal(database: &Path, ending: &str) -> PathBuf {
    let mut path = host::real_path(database).unwrap_or_else(|| database.to_owned()).into_os_string();
    path.push(ending);
    path.into()
}

/// A link on the way to a file is protected too, or it could be pointed at another.
fn spelled_both_ways(paths: &[PathBuf]) -> Vec<String> {
    let mut real = host::RealPaths::default();
    let both = paths
        .iter()
        .flat_map(|path| [Some(path.clone()), real.of(path).filter(|real| real != path)])
        .flatten();
    let mut all: Vec<_> = both.map(|path| folded(&clean(&path.to_string_lossy()))).collect();
    all.sort();
    all.dedup();
    all
}
