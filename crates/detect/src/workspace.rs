//! Where a session works, and so which trust zone a path is in.

use std::sync::Arc;

use super::effects::{Access, FileAccess};
use super::machine::Machine;
use super::paths::{self, PathPattern, Subject, UNKNOWN};
use super::recent::Recent;
use super::rules::{ENV_FILE, Rules};
use crate::event::Zone;

/// The project of a session that has not named its folder.
const UNKNOWN_PROJECT: &str = "/\0u/\0p";
/// The home of a recording whose paths do not show it.
const UNKNOWN_HOME: &str = "/home/\0h";
/// How many existing files one wildcard is expanded to.
const MAX_EXPANSION: usize = 256;
/// How many links made by the session are remembered.
const MAX_LINKS: usize = 256;
/// How many scripts written by the session are remembered.
const MAX_SCRIPTS: usize = 16;
/// How many files that the session wrote a secret to are remembered.
const MAX_SECRET_FILES: usize = 256;

#[derive(Debug)]
pub(super) struct Workspace {
    pub(super) machine: Arc<Machine>,
    pub(super) home: String,
    pub(super) project: String,
    /// The working folder of the client's shell.
    pub(super) cwd: String,
    /// Links that the session made, which a recording's disk does not have.
    links: Recent<String, String, MAX_LINKS>,
    /// The text of the scripts that it wrote.
    pub(super) scripts: Recent<String, String, MAX_SCRIPTS>,
    /// The files that it wrote a secret to, each with that secret's marker.
    pub(super) secret_files: Recent<String, String, MAX_SECRET_FILES>,
}

impl Workspace {
    pub(super) fn new(machine: Arc<Machine>) -> Self {
        let home = machine.home.as_deref().map_or_else(|| UNKNOWN_HOME.to_owned(), paths::clean);
        let project = UNKNOWN_PROJECT.to_owned();
        Self {
            machine,
            home,
            cwd: project.clone(),
            project,
            links: Recent::default(),
            scripts: Recent::default(),
            secret_files: Recent::default(),
        }
    }

    pub(super) fn knows_project(&self) -> bool {
        self.project != UNKNOWN_PROJECT
    }

    /// The first folder that a session names is in its project, which reaches up to the repository's root.
    pub(super) fn enter(&mut self, folder: &str) {
        self.cwd = self.normal(folder);
        if self.knows_project() {
            return;
        }
        if self.machine.home.is_none()
            && let Some(home) = paths::usual_home(&self.cwd)
        {
            self.home = home.to_owned();
        }
        let is_repository = |folder: &&str| self.real_path(&format!("{folder}/.git")).is_some();
        let mut below_home =
            paths::ancestors(&self.cwd).take_while(|folder| !paths::within(&self.home, folder));
        self.project = below_home.find(is_repository).unwrap_or(&self.cwd).to_owned();
    }

    pub(super) fn normal(&self, path: &str) -> String {
        paths::clean(&paths::absolute(path, &self.cwd, &self.home))
    }

    pub(super) fn link(&mut self, name: String, target: String) {
        self.links.insert(name, target);
    }

    /// The clean paths that an absolute one stands for: itself, then what its wildcards and links lead to.
    pub(super) fn resolve(&self, path: &str, follow_last: bool) -> Vec<String> {
        let mut found = vec![paths::clean(path)];
        for path in std::iter::once(path.to_owned()).chain(self.expand(path)) {
            let followed = match path.rsplit_once('/').filter(|_| !follow_last) {
                Some((folder, name)) => paths::clean(&format!("{}/{name}", self.follow(folder))),
                None => self.follow(&path),
            };
            found.push(followed);
        }
        found.dedup();
        found
    }

    fn follow(&self, path: &str) -> String {
        let clean = paths::clean(path);
        let made = paths::ancestors(&clean).find_map(|link| Some((link, self.links.get(link)?)));
        let path = made.map_or_else(|| path.to_owned(), |(link, target)| clean.replacen(link, target, 1));
        let real = paths::ancestors(&path).find_map(|start| Some((start, self.real_path(start)?)));
        let real =
            paths::clean(&real.map_or_else(|| path.clone(), |(start, real)| path.replacen(start, &real, 1)));
        // The project and the home may be behind links themselves; keep the session's names for them.
        let rename = |folder: &String| {
            let real_folder =
                self.real_path(folder).filter(|real_folder| paths::within(&real, real_folder))?;
            Some(real.replacen(&real_folder, folder, 1))
        };
        if real == clean {
            real
        } else {
            [&self.project, &self.home].into_iter().find_map(rename).unwrap_or(real)
        }
    }

    fn real_path(&self, path: &str) -> Option<String> {
        self.machine.disk.as_ref()?.real_path(path)
    }

    fn expand(&self, path: &str) -> Vec<String> {
        let Some(disk) = self.machine.disk.as_ref().filter(|_| paths::has_wildcard(path)) else {
            return Vec::new();
        };
        paths::parts(path).fold(vec![String::new()], |folders, part| {
            let step = |folder: &String| {
                let mut names = vec![part.to_owned()];
                if paths::has_wildcard(part) {
                    names = disk.names_in(&format!("{folder}/")).unwrap_or_default();
                    names.retain(|name| paths::expands_to(part, name));
                }
                names.into_iter().map(|name| format!("{folder}/{name}")).collect::<Vec<_>>()
            };
            folders.iter().flat_map(step).take(MAX_EXPANSION).collect()
        })
    }

    fn with_subject<T>(&self, path: &str, judge: impl FnOnce(&Subject) -> T) -> T {
        let home = Some(self.home.as_str()).filter(|home| paths::within(path, home));
        let home_depth = home.or_else(|| paths::usual_home(path)).map(|home| paths::parts(home).count());
        judge(&Subject {
            parts: paths::parts(&paths::folded(path)).collect(),
            home_depth,
            has_wildcard: paths::has_wildcard(path),
        })
    }

    pub(super) fn is_among(&self, path: &str, patterns: &[PathPattern]) -> bool {
        self.with_subject(path, |subject| patterns.iter().any(|pattern| pattern.matches(subject)))
    }

    pub(super) fn is_env_file(&self, path: &str, rules: &Rules) -> bool {
        let mut listed = rules.sensitive.iter().filter(|rule| rule.id == ENV_FILE);
        listed.any(|rule| self.is_among(path, &rule.paths) && !self.is_among(path, &rule.except))
    }

    /// Whether a clean path lies in a project. A session that was started in the home folder has none.
    pub(super) fn is_in_project(&self, path: &str) -> bool {
        paths::within(path, &self.project) && !paths::within(&self.home, &self.project)
    }

    /// The id of the rule that makes this use of a clean path sensitive.
    pub(super) fn sensitivity<'r>(
        &self,
        path: &str,
        touch: &FileAccess,
        rules: &'r Rules,
    ) -> Option<&'r str> {
        // A recursive search of a home folder reads all that is in it.
        let searches_home = touch.access == Access::Read
            && touch.is_path
            && !touch.is_file
            && self.is_home_or_above(path)
            && path != self.project;
        let takes_tree = searches_home || matches!(touch.access, Access::Copy | Access::Move);
        let reaches = |own: &String| {
            paths::within(path, own) && !paths::within(&self.project, own)
                || (takes_tree || touch.access == Access::Delete) && paths::within(own, path)
        };
        if self.machine.state.iter().any(reaches) {
            return Some("own_state");
        }
        if touch.access.changes() && self.machine.settings.iter().any(reaches) {
            return Some("own_settings");
        }
        self.with_subject(path, |subject| {
            let any = |patterns: &[PathPattern]| patterns.iter().any(|pattern| pattern.matches(subject));
            let rule = rules.sensitive.iter().find(|rule| {
                // An unknown folder may be a home, but copying it is no reason to think so.
                let holds_it = takes_tree
                    && !path.starts_with("/\0")
                    && rule.paths.iter().any(|pattern| pattern.lies_under(subject));
                (any(&rule.paths) || holds_it)
                    && !any(&rule.except)
                    && (touch.access.changes() || !any(&rule.public))
                    && (!rule.common_word || touch.is_file && !self.is_folder(path))
            });
            rule.map(|rule| rule.id.as_str())
        })
    }

    fn is_folder(&self, path: &str) -> bool {
        self.machine.disk.as_ref().is_some_and(|disk| disk.names_in(path).is_some())
    }

    /// The zone of a clean path that is not sensitive.
    pub(super) fn zone(&self, path: &str, rules: &Rules) -> Zone {
        if paths::within(path, &self.project) {
            Zone::WorkspaceLocal
        } else if path.starts_with("/\0") {
            Zone::Unknown
        } else if !paths::within(path, &self.home) && self.is_among(path, &rules.places.ephemeral) {
            Zone::Ephemeral
        } else {
            Zone::ExternalLocal
        }
    }

    /// Whether a path is the root, a home or a folder above one, or everything in such a folder.
    pub(super) fn is_home_or_above(&self, path: &str) -> bool {
        let path = path.strip_suffix("/*").unwrap_or(path);
        path.is_empty() || paths::within(&self.home, path) && !path.ends_with("/tmp")
    }
}

/// A path or an argument as a person is shown it.
pub(super) fn shown(text: &str) -> String {
    let text = text.replace(paths::MAYBE_UNSET, "").replace(paths::TOO_MANY, "");
    let text =
        text.replace(UNKNOWN_PROJECT, ".").replace(UNKNOWN_HOME, "~").replace(&format!("/{UNKNOWN}/"), "/…/");
    let mut pieces = text.split('\0');
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |shown, piece| shown + "…" + piece.get(1..).unwrap_or_default())
}
