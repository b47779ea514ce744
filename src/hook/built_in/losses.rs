//! The files whose contents a call would destroy for good: git does not have them, no tool makes them again, and the
//! agent did not make them in this session.

use std::collections::HashSet;
use std::fs::Metadata;
use std::path::{Path, PathBuf};

use intentplane_detect::paths::wildcard;

use super::Places;
use crate::hook::session::Session;
use crate::project;

/// How many entries are looked at for one path. What lies beyond them counts as lost.
const MAX_ENTRIES: usize = 100_000;
/// A folder with more of the person's files is noted as a whole.
const MAX_NOTED_FILES: usize = 100;
/// How many stashes are looked into.
const MAX_STASHES: usize = 20;
/// Git's options before its subcommand that take a value.
const GIT_OPTIONS_WITH_VALUE: [&str; 5] = ["-C", "-c", "--git-dir", "--work-tree", "--namespace"];

pub(super) struct Losses<'a> {
    pub(super) places: &'a Places,
    pub(super) session: &'a Session,
}

impl Losses<'_> {
    /// Whether a file holds work of the person's that writing over it would lose.
    pub(super) fn is_unsaved(&self, file: &Path) -> bool {
        let Some(metadata) = file.metadata().ok().filter(has_contents) else { return false };
        let is_agent_s = metadata.modified().is_ok_and(|time| self.session.was_working_at(time));
        if is_agent_s && !self.session.holds_unsaved_work(file) {
            return false;
        }
        let index = Index::of(file);
        index.changed.contains(file) || !index.tracked.contains(file) && !self.places.is_disposable(file)
    }

    /// What deleting a file or a folder would lose. With `at_any_depth`, a wildcard also matches further down.
    pub(super) fn of_deleting(&self, pattern: &Path, at_any_depth: bool) -> Vec<PathBuf> {
        let is_fixed = |path: &&Path| {
            path.symlink_metadata().is_ok() || !path.to_string_lossy().contains(['*', '?', '['])
        };
        let Some(fixed) = pattern.ancestors().find(is_fixed) else { return Vec::new() };
        let rest = pattern.strip_prefix(fixed).unwrap_or(pattern).iter();
        let rest: Vec<_> = rest.map(|part| part.to_string_lossy().into_owned()).collect();
        // Deleting a link leaves its target alone.
        let start = if rest.is_empty() { super::with_real_folder(fixed) } else { super::real(fixed) };
        if start.symlink_metadata().is_err() {
            return Vec::new();
        }
        let is_deleted = |path: &Path| {
            let parts = path.strip_prefix(&start).unwrap_or(path).iter().map(|part| part.to_string_lossy());
            let parts: Vec<_> = parts.collect();
            let fits = |(glob, name): (&String, &std::borrow::Cow<str>)| {
                wildcard(glob, name) && (at_any_depth || glob.starts_with('.') || !name.starts_with('.'))
            };
            let mut runs = parts.windows(rest.len().max(1)).take(if at_any_depth { usize::MAX } else { 1 });
            rest.is_empty() || runs.any(|run| rest.iter().zip(run).all(fits))
        };
        let depth = if at_any_depth { usize::MAX } else { start.iter().count() + rest.len() };
        let may_hold_some = |folder: &Path| folder.iter().count() < depth || is_deleted(folder);
        let Some(mut files) = self.person_s_files(&start, &may_hold_some) else { return vec![start] };
        let index = match project::checkout_of(&start).filter(|_| !rest.is_empty()) {
            Some(root) => Index::within(root, &start),
            None => Index::of(&start),
        };
        files.retain(|file| !index.tracked.contains(file));
        files.extend(index.changed.into_iter().filter(|file| file.is_file()));
        files.retain(|file| is_deleted(file));
        files
    }

    /// The files at or below a path that the agent did not make. `None` if there are too many to look at.
    fn person_s_files(&self, start: &Path, is_entered: &dyn Fn(&Path) -> bool) -> Option<Vec<PathBuf>> {
        let (mut pending, mut files) = (vec![start.to_owned()], Vec::new());
        for _ in 0..MAX_ENTRIES {
            let Some(path) = pending.pop() else { return Some(files) };
            let Some(metadata) = path.symlink_metadata().ok().filter(|_| !self.places.is_disposable(&path))
            else {
                continue;
            };
            if metadata.is_dir() && is_entered(&path) {
                let entries = path.read_dir().into_iter().flatten().flatten();
                pending.extend(entries.map(|entry| entry.path()).take(MAX_ENTRIES));
            } else if has_contents(&metadata) {
                let born = metadata.created().or_else(|_| metadata.modified());
                let is_agent_s = born.is_ok_and(|time| self.session.was_working_at(time));
                files.extend((!is_agent_s || self.session.holds_unsaved_work(&path)).then_some(path));
            }
        }
        None
    }

    /// What a run of git would discard.
    pub(super) fn of_git(&self, folder: &Path, arguments: &[String]) -> Vec<PathBuf> {
        let folder = super::real(folder);
        let (subcommand, options, operands) = parts_of_git(arguments);
        let has = |letter: char, long: &str| {
            options
                .iter()
                .any(|option| *option == long || !option.starts_with("--") && option.contains(letter))
        };
        let root = project::checkout_of(&folder).unwrap_or(&folder);
        // Only git can expand its own patterns, so one stands for the whole repository.
        let place = |operand: &&str| match operand.contains(['*', '?', ':', '\0']) {
            true => root.to_owned(),
            false => super::with_real_folder(&folder.join(operand)),
        };
        let named = || operands.iter().map(place).filter(|path| path.exists());
        let changes_in = |path: PathBuf, with_staged: bool| {
            let Index { changed, staged, .. } = Index::within(root, &path);
            changed
                .into_iter()
                .chain(staged.into_iter().filter(move |_| with_staged))
                .filter(|file| file.is_file())
        };
        match subcommand {
            "reset" if options.contains(&"--hard") => changes_in(root.to_owned(), true).collect(),
            "checkout" | "switch" if has('f', "--force") || options.contains(&"--discard-changes") => {
                changes_in(root.to_owned(), true).collect()
            }
            "checkout" if !has('b', "--orphan") && !has('B', "--ours") && !options.contains(&"--theirs") => {
                let is_branch = |operand: &&&str| operand.contains('\0') && !options.contains(&"--");
                let paths =
                    operands.iter().filter(|it| !is_branch(it)).map(place).filter(|path| path.exists());
                paths.flat_map(|path| changes_in(path, operands.len() > 1)).collect()
            }
            "restore" if !has('S', "--staged") || has('W', "--worktree") => {
                named().flat_map(|path| changes_in(path, has('S', "--staged"))).collect()
            }
            "clean" if !has('n', "--dry-run") => {
                let mut listing = vec!["ls-files", "-z", "--others", "--directory"];
                listing.extend((!has('x', "")).then_some("--exclude-standard"));
                listing.extend(has('X', "").then_some("--ignored"));
                let listed = project::git(&folder, &listing).unwrap_or_default();
                let takes_folders = has('d', "") || !operands.is_empty();
                let names =
                    listed.split_terminator('\0').filter(|name| takes_folders || !name.ends_with('/'));
                let mut files: Vec<_> = names
                    .map(|name| folder.join(name))
                    .flat_map(|path| self.person_s_files(&path, &|_| true).unwrap_or_else(|| vec![path]))
                    .collect();
                // The value of `-e` is no path to clean.
                if named().next().is_some() && !has('e', "--exclude") {
                    files.retain(|file| named().any(|path| file.starts_with(path)));
                }
                files
            }
            _ => Vec::new(),
        }
    }

    /// The person's unsaved files that a run of git may take away or bring back, so that they are new on the disk.
    pub(super) fn rewritten_by_git(&self, folder: &Path, arguments: &[String]) -> Vec<PathBuf> {
        let (folder, (subcommand, options, operands)) = (super::real(folder), parts_of_git(arguments));
        let uses_stash = subcommand == "stash" || options.contains(&"--autostash");
        let Some(root) = project::checkout_of(&folder).filter(|_| uses_stash) else { return Vec::new() };
        match operands.first().copied() {
            Some("list" | "show" | "drop" | "clear") => return Vec::new(),
            Some("pop" | "apply" | "branch") => return self.in_person_s_stashes(root),
            _ => {}
        }
        let Index { changed, staged, .. } = Index::within(root, root);
        let is_person_s = |file: &PathBuf| {
            file.metadata().and_then(|it| it.modified()).is_ok_and(|time| !self.session.was_working_at(time))
        };
        let mut files: Vec<_> = changed.into_iter().chain(staged).filter(is_person_s).collect();
        let takes_ignored =
            options.iter().any(|it| *it == "--all" || !it.starts_with("--") && it.contains('a'));
        let mut listing = vec!["ls-files", "-z", "--others", "--directory"];
        listing.extend((!takes_ignored).then_some("--exclude-standard"));
        for name in project::git(root, &listing).unwrap_or_default().split_terminator('\0') {
            let path = root.join(name.trim_end_matches('/'));
            let found = self.person_s_files(&path, &|_| true).filter(|found| found.len() <= MAX_NOTED_FILES);
            files.extend(found.unwrap_or_else(|| vec![path]));
        }
        files
    }

    /// The untracked files in the stashes that the agent did not make in this session.
    fn in_person_s_stashes(&self, root: &Path) -> Vec<PathBuf> {
        let stashes = project::git(root, &["rev-list", "--timestamp", "-g", "refs/stash", "--"]);
        let stashes = stashes.unwrap_or_default();
        let mut files = Vec::new();
        for (second, id) in stashes.lines().take(MAX_STASHES).filter_map(|line| line.split_once(' ')) {
            if second.parse::<i64>().is_ok_and(|second| self.session.was_working_in(second)) {
                continue;
            }
            // A stash keeps them in its third parent.
            let names = project::git(root, &["ls-tree", "-r", "-z", "--name-only", &format!("{id}^3")]);
            files.extend(names.unwrap_or_default().split_terminator('\0').map(|name| root.join(name)));
        }
        files.retain(|file| !self.places.is_disposable(file));
        files
    }
}

/// The subcommand, its options and its operands.
fn parts_of_git(arguments: &[String]) -> (&str, Vec<&str>, Vec<&str>) {
    let mut words = arguments.iter().map(String::as_str);
    let subcommand = loop {
        match words.next() {
            Some(option) if GIT_OPTIONS_WITH_VALUE.contains(&option) => drop(words.next()),
            Some(option) if option.starts_with('-') => {}
            word => break word.unwrap_or_default(),
        }
    };
    let (options, operands) = words.partition(|word| word.starts_with('-'));
    (subcommand, options, operands)
}

fn has_contents(metadata: &Metadata) -> bool {
    metadata.is_file() && metadata.len() > 0
}

/// What a repository knows of the files at or below a path. Nothing, if git fails.
#[derive(Default)]
struct Index {
    tracked: HashSet<PathBuf>,
    /// Those that differ from the index, and those that differ only from the last commit.
    changed: HashSet<PathBuf>,
    staged: HashSet<PathBuf>,
}

impl Index {
    /// In the repository above the path: one at the path itself goes with it.
    fn of(path: &Path) -> Self {
        path.parent().and_then(project::checkout_of).map(|root| Self::within(root, path)).unwrap_or_default()
    }

    fn within(root: &Path, path: &Path) -> Self {
        Self::read(root, &path.to_string_lossy()).unwrap_or_default()
    }

    fn read(root: &Path, path: &str) -> Option<Self> {
        let tracked = project::git(root, &["ls-files", "-z", "--", path])?;
        let mut index = Self {
            tracked: tracked.split_terminator('\0').map(|name| root.join(name)).collect(),
            ..Self::default()
        };
        if index.tracked.is_empty() {
            return None;
        }
        // Comparing a file runs the repository's filters, and we are outside the sandbox. So each is switched off.
        let settings = project::git(root, &["config", "-z", "--name-only", "--list"])?;
        let filters = settings.split_terminator('\0').filter(|name| name.starts_with("filter."));
        let off: Vec<_> =
            filters.map(|name| (!name.contains('=')).then(|| format!("{name}="))).collect::<Option<_>>()?;
        let mut arguments = Vec::from_iter(off.iter().flat_map(|setting| ["-c", setting]));
        arguments.extend(["--no-optional-locks", "status", "-z", "--porcelain", "--untracked-files=no"]);
        arguments.extend(["--no-renames", "--ignore-submodules=all", "--", path]);
        for line in project::git(root, &arguments)?.split_terminator('\0') {
            let (state, name) = line.split_at_checked(3)?;
            let list = if state.ends_with("  ") { &mut index.staged } else { &mut index.changed };
            list.insert(root.join(name));
        }
        Some(index)
    }
}
