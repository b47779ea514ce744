//! A stand-in for a folder that holds protected files among others, as the home folder does.
//!
//! A mount protects only a file that exists, and is lost when the file is replaced, as clients do with their settings
//! all the time. So the server gets a folder of its own in that place. It holds hard links to the other files, and the
//! real subfolders are mounted in it. What the server adds is passed on to the real folder, unless the name is reserved.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use crate::host;

/// A link to this takes the place of a protected file that does not exist, so that creating it fails.
const NOWHERE: &str = "/proc/protected-by-intentplane";

pub(super) struct Mirror {
    pub(super) real: PathBuf,
    /// What the server sees in place of `real`. All running copies of one server share it.
    pub(super) view: PathBuf,
    /// A link to each file as it last was in both. It tells which side has changed.
    agreed: PathBuf,
    /// Names that are never passed on.
    reserved: BTreeSet<OsString>,
    /// Those of them that are hidden, and so are their copies.
    hidden: Vec<OsString>,
    /// The files that this server added. Only those are removed from the real folder when it removes them.
    added: BTreeSet<OsString>,
    /// When `real` and `view` were changed, as of the last pass.
    stamps: [Option<(i64, i64)>; 2],
    /// Has a shared lock for as long as the server runs.
    in_use: File,
}

pub(super) fn identity(path: &Path) -> Option<(u64, u64)> {
    path.symlink_metadata().ok().map(|found| (found.dev(), found.ino()))
}

pub(super) fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

pub(super) fn names(folder: &Path) -> Vec<OsString> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name()).collect()
}

impl Mirror {
    /// Also gives the real entries that must be mounted in it.
    pub(super) fn open(
        real: &Path,
        own_dir: &Path,
        reserved: BTreeSet<OsString>,
        hidden: Vec<OsString>,
    ) -> io::Result<(Self, Vec<PathBuf>)> {
        let base = own_dir.join(crate::event::short_hash(real.as_os_str().as_encoded_bytes()));
        let (view, agreed) = (base.join("view"), base.join("agreed"));
        host::create_private_dir(&view)?;
        host::create_private_dir(&agreed)?;
        let (added, stamps, in_use) = (BTreeSet::new(), [None; 2], File::open(&view)?);
        let mut mirror =
            Self { real: real.to_owned(), view, agreed, reserved, hidden, added, stamps, in_use };
        let _turn = mirror.take_turn()?;
        // A gateway that was killed has left its server's files here.
        mirror.finish_if_alone();
        mirror.in_use.lock_shared()?;
        mirror.exchange();
        let mut mounted = Vec::new();
        for name in mirror.reserved.iter().cloned().chain(names(real)).collect::<BTreeSet<_>>() {
            let (real, seen) = (real.join(&name), mirror.view.join(&name));
            let is_reserved = mirror.reserved.contains(&name);
            let is_the_servers = identity(&seen).is_some() && !is_mount_point_mark(&seen);
            let needs_no_mount =
                !is_reserved && !is_folder(&real) && (is_the_servers || mirror.is_copy(&name));
            if !needs_no_mount && make_room(&real, &seen)? && !is_reserved {
                mounted.push(real);
            }
        }
        Ok((mirror, mounted))
    }

    fn take_turn(&self) -> io::Result<File> {
        let lock = File::open(&self.agreed)?;
        lock.lock().map(|()| lock)
    }

    /// Passes on what has changed on either side.
    pub(super) fn sync(&mut self) {
        let stamp =
            |folder: &PathBuf| folder.metadata().ok().map(|found| (found.ctime(), found.ctime_nsec()));
        let stamps = [&self.real, &self.view].map(stamp);
        if std::mem::replace(&mut self.stamps, stamps) != stamps
            && let Ok(_turn) = self.take_turn()
        {
            self.exchange();
        }
    }

    /// Letter case is ignored, as some file systems do.
    fn is_reserved(&self, name: &OsStr) -> bool {
        self.reserved.iter().any(|reserved| reserved.eq_ignore_ascii_case(name))
    }

    /// Whether this may be a backup of a hidden file, or the draft of its next version.
    fn is_copy(&self, name: &OsStr) -> bool {
        let name = name.as_encoded_bytes();
        name.starts_with(b".tmp")
            || self.hidden.iter().any(|hidden| {
                name.strip_prefix(hidden.as_encoded_bytes())
                    .is_some_and(|rest| matches!(rest.first(), Some(b'.' | b'~')))
            })
    }

    fn exchange(&mut self) {
        let all: BTreeSet<_> =
            [&self.real, &self.view, &self.agreed].into_iter().flat_map(|it| names(it)).collect();
        for name in all {
            if !self.is_reserved(&name)
                && !self.is_copy(&name)
                && let Err(error) = self.exchange_one(&name)
            {
                tracing::debug!("{}: {error}", self.real.join(name).display());
            }
        }
    }

    fn exchange_one(&mut self, name: &OsStr) -> io::Result<()> {
        let [real, seen, agreed] = [&self.real, &self.view, &self.agreed].map(|folder| folder.join(name));
        let [in_real, in_view, in_both] = [&real, &seen, &agreed].map(|path| identity(path));
        if is_folder(&seen) {
            // A folder cannot be moved from under the server, so until that stops, a link leads to it.
            let is_new = in_real.is_none() && !is_mount_point_mark(&seen);
            return if is_new { symlink(&seen, &real) } else { Ok(()) };
        }
        if real.read_link().is_ok_and(|target| target == seen) {
            return fs::remove_file(&real);
        }
        if is_folder(&real) || (in_real == in_view && in_view == in_both) {
            return Ok(());
        }
        if in_view.is_some() && in_view != in_both && !is_mount_point_mark(&seen) {
            self.added.extend(in_real.is_none().then(|| name.to_owned()));
            // The server may swap the file at any time, so only our own link to it is passed on.
            link(&seen, &agreed)?;
            return link(&agreed, &real).inspect_err(|_| drop(fs::remove_file(&agreed)));
        }
        if in_view.is_none() && in_real == in_both && self.added.remove(name) {
            return fs::remove_file(&real).and_then(|()| fs::remove_file(&agreed));
        }
        if in_real.is_none() {
            let _ = fs::remove_file(&seen);
            return fs::remove_file(&agreed);
        }
        link(&real, &agreed)?;
        link(&agreed, &seen)
    }

    /// Moves the server's new folders to their real place, and drops the links.
    fn finish_if_alone(&mut self) {
        if self.in_use.try_lock().is_err() {
            return;
        }
        self.exchange();
        for name in names(&self.view) {
            let [real, seen, agreed] =
                [&self.real, &self.view, &self.agreed].map(|folder| folder.join(&name));
            if self.is_reserved(&name) || is_mount_point_mark(&seen) || identity(&seen) == identity(&agreed) {
                let _ = fs::remove_file(&seen).or_else(|_| fs::remove_dir_all(&seen));
            } else if is_folder(&seen) && real.read_link().is_ok_and(|target| target == seen) {
                // Across file systems this fails, and the link is made again.
                let _ = fs::remove_file(&real)
                    .and_then(|()| fs::rename(&seen, &real))
                    .or_else(|_| symlink(&seen, &real));
            } else if identity(&real).is_some() && is_folder(&seen) && fs::remove_dir(&seen).is_err() {
                tracing::warn!(
                    "{} exists already, so the server's own is kept in {}",
                    real.display(),
                    seen.display()
                );
            }
        }
        names(&self.agreed).iter().for_each(|name| drop(fs::remove_file(self.agreed.join(name))));
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        if let Ok(_turn) = self.take_turn() {
            self.exchange();
            let _ = self.in_use.unlock();
            self.finish_if_alone();
            let _ = self.in_use.unlock();
        }
    }
}

/// Our own mount points have the sticky bit and no permissions for anyone but the owner to read or enter.
const MOUNT_POINT_MODE: u32 = 0o1500;

fn is_mount_point_mark(path: &Path) -> bool {
    let is_blocker = || path.read_link().is_ok_and(|target| target == Path::new(NOWHERE));
    path.symlink_metadata().is_ok_and(|found| found.mode() & 0o7777 == MOUNT_POINT_MODE) || is_blocker()
}

/// Makes `seen` an entry of the same kind as `real`, and says whether `real` can be mounted on it.
fn make_room(real: &Path, seen: &Path) -> io::Result<bool> {
    use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
    let target = if identity(real).is_none() { Some(NOWHERE.into()) } else { real.read_link().ok() };
    let fits =
        identity(seen).is_some() && seen.read_link().ok() == target && is_folder(seen) == is_folder(real);
    if !fits {
        let _ = fs::remove_file(seen).or_else(|_| fs::remove_dir_all(seen));
        match &target {
            Some(target) => symlink(target, seen)?,
            None if is_folder(real) => fs::DirBuilder::new().mode(MOUNT_POINT_MODE).create(seen)?,
            None => drop(File::options().write(true).create_new(true).mode(MOUNT_POINT_MODE).open(seen)?),
        }
    }
    Ok(target.is_none())
}

/// Makes `to` a hard link to `from`, in one step.
fn link(from: &Path, to: &Path) -> io::Result<()> {
    if identity(to).is_none() {
        return fs::hard_link(from, to);
    }
    if identity(from) == identity(to) {
        return Ok(());
    }
    let draft = to.with_file_name(format!(".intentplane-{}", host::random_id()?));
    fs::hard_link(from, &draft)?;
    fs::rename(&draft, to).inspect_err(|_| drop(fs::remove_file(&draft)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_pass_both_ways_but_never_under_a_reserved_name() {
        let folder = tempfile::tempdir().unwrap();
        let (home, own) = (folder.path().join("home"), folder.path().join("own"));
        fs::create_dir_all(home.join("papers")).unwrap();
        for name in ["token", "notes", "settings"] {
            fs::write(home.join(name), "old").unwrap();
        }
        let reserved = ["settings", ".zshrc"].map(OsString::from).into();
        let (mut mirror, mounted) = Mirror::open(&home, &own, reserved, vec!["settings".into()]).unwrap();
        let view = mirror.view.clone();
        let replace = |file: PathBuf, text| {
            fs::write(file.with_extension("tmp"), text).unwrap();
            fs::rename(file.with_extension("tmp"), file).unwrap();
        };
        let read = |file: PathBuf| fs::read_to_string(file).unwrap();
        assert_eq!(mounted, [home.join("papers")]);
        assert_eq!((read(view.join("token")), read(view.join("settings"))), ("old".into(), String::new()));
        assert!(fs::write(view.join(".zshrc"), "run").is_err());

        for name in ["token", "journal", ".zshrc", ".ZSHRC"] {
            replace(view.join(name), "server");
        }
        fs::create_dir(view.join("cache")).unwrap();
        fs::write(view.join("cache/a"), "server").unwrap();
        replace(home.join("notes"), "person");
        replace(home.join("settings"), "secret");
        fs::write(home.join("settings.tmp.1"), "secret").unwrap();
        mirror.exchange();
        assert!(!view.join("settings.tmp.1").exists());
        fs::remove_file(home.join("settings.tmp.1")).unwrap();
        for name in ["token", "journal", "cache/a"] {
            assert_eq!(read(home.join(name)), "server");
        }
        assert_eq!((read(view.join("notes")), read(view.join("settings"))), ("person".into(), String::new()));

        fs::remove_file(view.join("journal")).unwrap();
        fs::remove_file(view.join("notes")).unwrap();
        drop(mirror);
        let mut left = names(&home);
        left.sort();
        assert_eq!(left, ["cache", "notes", "papers", "settings", "token"]);
        assert!(is_folder(&home.join("cache")) && names(&view).is_empty());
    }
}
