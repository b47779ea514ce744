//! The project that the person has opened in their client, and what git says about it.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use crate::host;

const GIT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_GIT_OUTPUT_BYTES: u64 = 16 * 1024 * 1024;

/// The opened folder, then the root of its repository if that is another.
///
/// A client that has no project starts us in the home folder or above it, and that is no reason to trust all of it.
pub(crate) fn folders() -> Vec<PathBuf> {
    let opened = host::variable("CLAUDE_PROJECT_DIR").map(PathBuf::from).or(std::env::current_dir().ok());
    opened.map(|opened| folders_at(&opened)).unwrap_or_default()
}

/// The same for a person who opens this folder.
pub(crate) fn folders_at(opened: &Path) -> Vec<PathBuf> {
    let home = host::user_home().and_then(|home| host::real_path(&home));
    folders_of(opened, &home.unwrap_or_else(|| "/".into()))
}

fn folders_of(opened: &Path, home: &Path) -> Vec<PathBuf> {
    let is_project = |folder: &&Path| !home.starts_with(folder);
    let Some(opened) = host::real_path(opened).filter(|opened| is_project(&opened.as_path())) else {
        return Vec::new();
    };
    let root = opened
        .ancestors()
        .take_while(is_project)
        .find(|folder| folder.join(".git").is_file() || folder.join(".git/HEAD").exists());
    let root = root.filter(|root| *root != opened).map(Path::to_owned);
    [opened].into_iter().chain(root).collect()
}

/// The nearest folder at or above this one that has a `.git`, which is how the clients find a repository.
pub(crate) fn checkout_of(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.join(".git").exists())
}

/// A program to run outside any sandbox. One in the project does not count: the agent can write there, and an active
/// virtual environment puts such a folder first on the `PATH`.
pub(crate) fn installed_program(name: &str) -> Option<PathBuf> {
    let (path, projects) = (host::variable("PATH").unwrap_or_default(), folders());
    let is_outside = |path: &Path| {
        path.canonicalize().is_ok_and(|real| projects.iter().all(|project| !real.starts_with(project)))
    };
    let folders = std::env::split_paths(&path).chain(["/usr/bin".into()]);
    let folders = folders.filter(|folder| folder.is_absolute() && folder.ancestors().all(is_outside));
    folders
        .map(|folder| folder.join(name))
        .find(|program| is_outside(program) && host::is_executable(program))
}

/// What git prints, or `None` if it is missing, fails or takes too long.
///
/// It runs outside any sandbox, so give it only commands that start no filter, hook or transport of the repository's.
pub(crate) fn git(dir: &Path, arguments: &[&str]) -> Option<String> {
    let mut command = Command::new(installed_program("git")?);
    // Plain files named `HEAD`, `config` and so on would otherwise pass for a repository, with remotes of their own.
    command.args(["-c", "core.fsmonitor=false", "-c", "safe.bareRepository=explicit", "--literal-pathspecs"]);
    command.args(arguments).current_dir(dir);
    command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env("GIT_NO_LAZY_FETCH", "1");
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
    let (output, (sender, receiver)) = (child.stdout.take()?, mpsc::sync_channel(1));
    let read = move || sender.send(std::io::read_to_string(output.take(MAX_GIT_OUTPUT_BYTES)));
    let text = std::thread::Builder::new().spawn(read).ok().and(receiver.recv_timeout(GIT_TIMEOUT).ok());
    if text.is_none() {
        drop(child.kill());
    }
    child.wait().ok().filter(|status| status.success()).and(text?.ok())
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Remote {
    /// In lower case. Over SSH it may be an alias.
    pub(crate) host: String,
    /// Such as `acme/site`.
    pub(crate) name: String,
}

impl Remote {
    /// `None` for a folder on this machine.
    fn parse(address: &str) -> Option<Self> {
        let url = match address.split_once(':') {
            Some((host, path)) if !path.starts_with("//") && !host.contains('/') => {
                url::Url::parse(&format!("ssh://{host}/{path}"))
            }
            _ => url::Url::parse(address),
        };
        let url = url.ok()?;
        let name = url.path().trim_matches('/').trim_end_matches(".git").to_owned();
        Some(Self { host: url.host_str()?.to_ascii_lowercase(), name })
    }
}

pub(crate) fn remotes(dir: &Path) -> Vec<Remote> {
    let listing = git(dir, &["remote", "--verbose"]).unwrap_or_default();
    let mut remotes: Vec<_> =
        listing.lines().filter_map(|line| Remote::parse(line.split_whitespace().nth(1)?)).collect();
    remotes.dedup();
    remotes
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Branch {
    pub(crate) name: String,
    /// `main`, `master`, or a remote's default branch.
    pub(crate) is_main_line: bool,
    pub(crate) is_local: bool,
}

/// A remote's branch is listed both with the remote's name and without.
pub(crate) fn branches(dir: &Path) -> Vec<Branch> {
    let listing = git(dir, &["for-each-ref", "--format=%(refname) %(symref)", "refs/heads", "refs/remotes"]);
    let listing = listing.unwrap_or_default();
    let refs: Vec<_> = listing.lines().filter_map(|line| line.split_once(' ')).collect();
    let on_remote = |name: &str| Some(name.strip_prefix("refs/remotes/")?.split_once('/')?.1.to_owned());
    let defaults: Vec<_> = refs.iter().filter_map(|(_, target)| on_remote(target)).collect();
    let mut branches = Vec::new();
    for (name, _) in refs.iter().filter(|(_, target)| target.is_empty()) {
        let local = name.strip_prefix("refs/heads/").map(str::to_owned);
        let is_local = local.is_some();
        let Some(short) = local.or_else(|| on_remote(name)) else { continue };
        let is_main_line = defaults.contains(&short) || ["main", "master"].contains(&short.as_str());
        let names = name.strip_prefix("refs/remotes/").map(str::to_owned).into_iter().chain([short]);
        branches.extend(names.map(|name| Branch { name, is_main_line, is_local }));
    }
    branches
}

/// The folder that `core.hooksPath` names, unless it holds the project.
pub(crate) fn hooks_folder(project: &Path) -> Option<PathBuf> {
    let folder = project.join(git(project, &["config", "--type=path", "core.hooksPath"])?.trim());
    let holds_project = host::real_path(project)?.starts_with(host::real_path(&folder)?);
    // `/dev/null` is the usual way to switch hooks off.
    (!holds_project && (folder.is_dir() || !folder.exists())).then_some(folder)
}

/// Whether the repository that holds this file has it in its index.
pub(crate) fn is_tracked(path: &Path) -> bool {
    let (Some(dir), Some(name)) = (path.parent(), path.file_name().and_then(|name| name.to_str())) else {
        return false;
    };
    git(dir, &["ls-files", "--", name]).is_some_and(|listed| !listed.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_project_is_the_opened_folder_and_its_repository_and_never_the_home_folder() {
        let dir = tempfile::tempdir().unwrap();
        let home = dir.path().canonicalize().unwrap().join("home");
        for folder in [".git", "shop/.git", "shop/web/.git", "notes"] {
            std::fs::create_dir_all(home.join(folder)).unwrap();
        }
        for repository in [".git", "shop/.git"] {
            std::fs::write(home.join(repository).join("HEAD"), "").unwrap();
        }
        let of = |folder: &str| folders_of(&home.join(folder), &home);
        assert_eq!(of("shop"), [home.join("shop")]);
        assert_eq!(of("shop/web"), [home.join("shop/web"), home.join("shop")]);
        assert_eq!(of("notes"), [home.join("notes")]);
        assert!(of(".").is_empty() && of("..").is_empty() && of("/").is_empty());
    }

    #[test]
    fn a_remote_is_read_in_each_of_git_s_forms() {
        for address in [
            "https://code.example/acme/site.git",
            "https://user:token@Code.example/acme/site/",
            "git@code.example:acme/site.git",
            "code.example:/acme/site",
            "ssh://git@code.example:2222/acme/site.git",
        ] {
            let expected = Remote { host: "code.example".into(), name: "acme/site".into() };
            assert_eq!(Remote::parse(address), Some(expected), "{address}");
        }
        for address in ["/srv/site.git", "../site", "./a:b", "file:///srv/site.git"] {
            assert_eq!(Remote::parse(address), None, "{address}");
        }
    }
}
