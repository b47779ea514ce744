//! A plan as arguments for bubblewrap, on Linux.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use super::Invocation;
use super::data::{self, DATA};
use super::mirror::{Mirror, identity, is_folder, names};
use super::plan::Plan;
use super::rules::{Access, Rules};
use super::watch::Watch;
use crate::config::Network;
use crate::host;

/// A new process table hides other processes and their variables. Without capabilities, root cannot undo a mount.
pub(super) const ISOLATION: [&str; 5] =
    ["--unshare-user", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL"];
/// The person's terminal is left out, since it takes typed commands.
pub(super) const KERNEL_FOLDERS: [&str; 7] =
    ["--proc", "/proc", "--dev", "/dev", "--dev-bind", "/dev/null", "/dev/tty"];
const LOADER_PREFIXES: [&str; 3] = ["LD_", "GLIBC_", "GCONV_"];

/// The arguments, and what must be kept up for as long as the server runs.
#[derive(Default)]
pub(super) struct Layout {
    pub(super) args: Vec<OsString>,
    pub(super) mirrors: Vec<Mirror>,
    pub(super) watch: Watch,
}

impl Layout {
    /// `own_dir` is this server's folder in the state folder. Some of the plan's rules are widened to a whole folder.
    pub(super) fn new(plan: &mut Plan, invocation: &Invocation, own_dir: &Path) -> io::Result<Self> {
        let mut layout = Self::default();
        let mirrored = layout.protect_replaceable_paths(plan, invocation);
        let rules = &plan.rules;
        let differs = |path: &&PathBuf| rules.access(path) != rules.around(path);
        let mut mounts: BTreeMap<_, _> =
            rules.paths.keys().filter(differs).map(|it| (it.clone(), it.clone())).collect();
        // A folder that is a mount point cannot be moved aside with the protected path in it.
        for folder in rules.limits().flat_map(Path::ancestors).filter(|it| rules.access(it) == Access::Write)
        {
            mounts.insert(folder.to_owned(), folder.to_owned());
        }
        for folder in &mirrored {
            let inside = rules.limits().filter_map(|path| path.strip_prefix(folder).ok()?.iter().next());
            let hidden = rules
                .limits()
                .filter(|path| path.parent() == Some(folder) && rules.access(path) == Access::Hidden);
            let hidden = hidden.filter_map(Path::file_name).map(OsStr::to_owned).collect();
            let (mirror, entries) =
                Mirror::open(folder, own_dir, inside.map(OsStr::to_owned).collect(), hidden)?;
            for entry in entries {
                mounts.entry(entry.clone()).or_insert(entry);
            }
            mounts.insert(folder.clone(), mirror.view.clone());
            layout.mirrors.push(mirror);
        }
        mounts.retain(|path, _| {
            identity(path).is_some() && !path.is_symlink() && !layout.watch.is_placeholder(path)
        });
        layout.mount(plan, invocation, &mounts);
        Ok(layout)
    }

    /// Deals with each protected path that a mount alone cannot protect: a file, a link, or one that is missing.
    /// Gives the folders that need a mirror.
    fn protect_replaceable_paths(&mut self, plan: &mut Plan, invocation: &Invocation) -> BTreeSet<PathBuf> {
        let homes = host::client_homes()
            .into_iter()
            .flat_map(|homes| [homes.user, homes.claude, homes.codex, homes.config]);
        let homes: Vec<_> = homes.filter_map(|folder| host::real_path(&folder)).collect();
        let mut mirrored = BTreeSet::new();
        for path in Vec::from_iter(plan.rules.limits().filter(|path| !is_folder(path)).map(Path::to_owned)) {
            // Whatever stands, or would stand, in the nearest folder that exists.
            let Some(entry) = path.ancestors().find(|above| above.parent().is_some_and(is_folder)) else {
                continue;
            };
            let Some(folder) = entry.parent() else { continue };
            let (rules, is_missing) = (&mut plan.rules, identity(entry).is_none());
            let project = plan.projects.iter().rfind(|project| entry.starts_with(project));
            let is_in_home = homes.iter().any(|home| folder.starts_with(home));
            let is_writable = rules.access(folder) == Access::Write;
            match project {
                None if is_in_home && rules.access(folder) > rules.access(&path) => {
                    mirrored.insert(folder.to_owned());
                    limit_entry(rules, entry);
                }
                Some(project) if is_writable && !(is_missing && entry.ends_with(".git")) => {
                    let needs_folder = DATA.all.placeholders.iter().any(|(name, signs)| {
                        project.join(name) == entry
                            && data::paths(signs, invocation).iter().any(|sign| sign.exists())
                    });
                    if needs_folder && self.watch.make_folder(entry) {
                        limit_entry(rules, entry);
                    } else if folder != project
                        && !folder.ends_with(".git")
                        && is_settings_folder(folder, project)
                    {
                        self.watch.note_folder(folder);
                        limit_files(rules, folder);
                    } else {
                        limit_entry(rules, entry);
                        self.watch
                            .guard(entry, DATA.all.never.iter().any(|name| project.join(name) == entry));
                    }
                }
                _ if is_writable || rules.access(&path) == Access::Hidden => self.watch.note(&path),
                _ => {}
            }
        }
        mirrored
    }

    fn mount(&mut self, plan: &Plan, invocation: &Invocation, mounts: &BTreeMap<PathBuf, PathBuf>) {
        let (rules, root) = (&plan.rules, Path::new("/"));
        let sees_everything = rules.access(root) != Access::Hidden;
        self.args.extend(ISOLATION.map(OsString::from));
        if plan.network != Network::All {
            self.args.push("--unshare-net".into());
        }
        let mut sealed = Vec::new();
        if !sees_everything {
            self.add("--tmpfs", ["/tmp".as_ref()]);
            sealed.push(root);
        }
        for (path, source) in mounts {
            match rules.access(path) {
                Access::Write => self.add("--bind", [source, path]),
                Access::Read => self.add("--ro-bind", [source, path]),
                Access::Hidden if is_folder(path) => {
                    self.add("--tmpfs", [path]);
                    sealed.push(path);
                }
                Access::Hidden => self.add("--ro-bind", ["/dev/null".as_ref(), path]),
            }
        }
        self.args.extend(KERNEL_FOLDERS.map(OsString::from));
        for device in data::paths(&DATA.all.devices, invocation).iter().filter(|_| sees_everything) {
            self.add("--dev-bind-try", [device, device]);
        }
        let is_unseen = |link: &Path| {
            rules.access(link) == Access::Hidden && !link.starts_with("/proc") && !link.starts_with("/dev")
        };
        for (link, target) in rules.links.iter().filter(|(link, _)| is_unseen(link)) {
            self.add("--symlink", [target, link]);
        }
        if rules.access(&invocation.dir) == Access::Hidden {
            self.add("--dir", [&invocation.dir]);
        }
        // Otherwise a write there would seem to succeed, and be lost.
        sealed.into_iter().for_each(|folder| self.add("--remount-ro", [folder]));
        self.add("--chdir", [&invocation.dir]);
    }

    /// The dynamic loader would obey these in bubblewrap itself, before there is a sandbox. So they are set inside.
    pub(super) fn take_loader_variables(&mut self, env: &mut BTreeMap<OsString, OsString>) {
        env.retain(|name, value| {
            let is_for_loader =
                LOADER_PREFIXES.iter().any(|it| name.as_encoded_bytes().starts_with(it.as_bytes()));
            if is_for_loader {
                self.add("--setenv", [name.as_ref(), value.as_ref()]);
            }
            !is_for_loader
        });
    }

    pub(super) fn add<const N: usize>(&mut self, option: &str, values: [&Path; N]) {
        self.args.extend([option.into()].into_iter().chain(values.map(OsString::from)));
    }
}

fn limit_entry(rules: &mut Rules, entry: &Path) {
    if rules.access(entry) == Access::Write {
        rules.paths.insert(entry.to_owned(), Access::Read);
    }
}

/// Such as a project's `.claude`.
fn is_settings_folder(folder: &Path, project: &Path) -> bool {
    folder.parent() == Some(project)
        && folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// Makes a folder read-only, but not the subfolders that have no rule of their own.
fn limit_files(rules: &mut Rules, folder: &Path) {
    for inner in names(folder).iter().map(|name| folder.join(name)).filter(|inner| is_folder(inner)) {
        rules.paths.entry(inner).or_insert(Access::Write);
    }
    rules.paths.insert(folder.to_owned(), Access::Read);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_loader_s_variables_are_set_only_inside_and_no_other_is_in_the_arguments() {
        let mut env =
            BTreeMap::from([("LD_PRELOAD".into(), "a.so".into()), ("TOKEN".into(), "made up".into())]);
        let mut layout = Layout::default();
        layout.take_loader_variables(&mut env);
        assert_eq!(layout.args, ["--setenv", "LD_PRELOAD", "a.so"]);
        assert_eq!(Vec::from_iter(env.keys()), ["TOKEN"]);
    }
}
