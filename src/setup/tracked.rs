//! The files that `setup` must not edit.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::host;

/// Why a file is left as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Untouchable {
    #[error("is tracked by git")]
    Tracked,
    #[error("is read-only")]
    ReadOnly,
}

/// A link counts as the file that it leads to.
pub(super) fn untouchable(file: &Path) -> Option<Untouchable> {
    let file = file.canonicalize().ok()?;
    if file.metadata().ok()?.permissions().readonly() {
        return Some(Untouchable::ReadOnly);
    }
    let checkout = crate::project::checkout_of(&file);
    let is_in_checkout = checkout.is_some_and(|folder| tracks(&folder.join(".git"), folder, &file));
    let home =
        host::user_home().and_then(|home| home.canonicalize().ok()).filter(|home| file.starts_with(home));
    let is_in_dotfiles =
        || home.is_some_and(|home| bare_repositories(&home).any(|git| tracks(&git, &home, &file)));
    (is_in_checkout || is_in_dotfiles()).then_some(Untouchable::Tracked)
}

/// Dotfiles are often kept in a repository with no checkout of its own, which lies in the home folder or is yadm's.
fn bare_repositories(home: &Path) -> impl Iterator<Item = PathBuf> {
    let folders = std::fs::read_dir(home).into_iter().flatten().flatten().map(|entry| entry.path());
    let folders = folders.chain([home.join(".local/share/yadm/repo.git")]);
    folders.filter(|folder| folder.join("HEAD").is_file() && folder.join("index").is_file())
}

fn tracks(git: &Path, work_tree: &Path, file: &Path) -> bool {
    // Nothing was ever added. A worktree's or submodule's `.git` is a file.
    if git.is_dir() && !git.join("index").exists() {
        return false;
    }
    let Some(program) = crate::project::installed_program("git") else { return true };
    let mut command = Command::new(program);
    command
        .current_dir(work_tree)
        .env_remove("GIT_INDEX_FILE")
        .env("GIT_DIR", git)
        .env("GIT_WORK_TREE", work_tree);
    // A repository's `core.fsmonitor` is a program that git would run.
    command.args(["-c", "core.fsmonitor=false", "--literal-pathspecs", "ls-files", "--error-unmatch", "--"]);
    let status = command.arg(file).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status();
    // Only exit code 1 means that git knows the repository and not the file.
    status.ok().and_then(|status| status.code()) != Some(1)
}
