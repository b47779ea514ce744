//! The clock, the environment, randomness and private files: all that we take from the machine.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{DirBuilder, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use intentplane_readers::clients::ClientHomes;
use intentplane_readers::path::{has_equivalents, is_equivalent};

/// Milliseconds since the Unix epoch.
#[expect(clippy::disallowed_methods, reason = "the one place that reads the clock")]
pub(crate) fn now_ms() -> i64 {
    unix_ms(SystemTime::now())
}

pub(crate) fn unix_ms(time: SystemTime) -> i64 {
    let since_epoch = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    i64::try_from(since_epoch.as_millis()).unwrap_or(i64::MAX)
}

/// An environment variable; an empty one counts as unset.
#[expect(clippy::disallowed_methods, reason = "the one place that reads the environment")]
pub(crate) fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

pub(crate) fn user_home() -> Option<PathBuf> {
    variable("HOME").map(PathBuf::from).or_else(std::env::home_dir)
}

/// Where this user's clients keep their files.
pub(crate) fn client_homes() -> Option<ClientHomes> {
    let folder = |name: &str| std::path::absolute(expand_home(variable(name)?.as_ref())).ok();
    Some(ClientHomes::new(user_home()?, folder))
}

/// Those folders, and the usual ones if a variable has moved them: another client may still use those.
pub(crate) fn all_client_homes() -> Vec<ClientHomes> {
    let usual = user_home().map(|home| ClientHomes::new(home, |_| None));
    let mut all: Vec<_> = usual.into_iter().chain(client_homes()).collect();
    all.dedup();
    all
}

/// The clients' folders of transcripts, with links followed, as notices of changes name them.
pub(crate) fn transcript_folders(homes: &ClientHomes) -> [PathBuf; 2] {
    homes.transcript_folders().map(|folder| real_path(&folder).unwrap_or(folder))
}

/// From the command line, for a process whose environment is a server's and not the person's.
pub(crate) static GIVEN_STATE_DIR: OnceLock<PathBuf> = OnceLock::new();

/// The folder of the store and the keys: `INTENTPLANE_HOME`, else `intentplane` in the XDG state folder.
pub(crate) fn state_dir() -> io::Result<PathBuf> {
    if let Some(dir) =
        GIVEN_STATE_DIR.get().cloned().or_else(|| variable("INTENTPLANE_HOME").map(PathBuf::from))
    {
        return std::path::absolute(dir);
    }
    variable("XDG_STATE_HOME")
        .map(PathBuf::from)
        .filter(|dir| dir.is_absolute())
        .or_else(|| user_home().map(|home| home.join(".local/state")))
        .map(|dir| dir.join("intentplane"))
        .ok_or_else(|| io::Error::other("no home folder is known; set HOME or INTENTPLANE_HOME"))
}

/// The config that `setup` writes.
pub(crate) fn default_config() -> Option<PathBuf> {
    let named = variable("XDG_CONFIG_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
    Some(named.or_else(|| Some(user_home()?.join(".config")))?.join("intentplane/intentplane.toml"))
}

/// The path with a leading `~` replaced by the home folder.
pub(crate) fn expand_home(path: &Path) -> PathBuf {
    let in_home = path.strip_prefix("~").ok().and_then(|rest| Some(user_home()?.join(rest)));
    in_home.unwrap_or_else(|| path.to_owned())
}

/// Where an absolute path leads once links and `..` are followed. Its end need not exist yet.
pub(crate) fn real_path(path: &Path) -> Option<PathBuf> {
    follow_links(PathBuf::from("/"), path)
}

/// [`real_path`] for a list of paths, with each folder that they share looked at once.
#[derive(Clone, Debug, Default)]
pub(crate) struct RealPaths(HashMap<OsString, Option<PathBuf>>);

impl RealPaths {
    pub(crate) fn of(&mut self, path: &Path) -> Option<PathBuf> {
        /// Bounds the recursion.
        const MAX_REMEMBERED_BYTES: usize = 512;
        let key = path.as_os_str();
        let split = path.parent().zip(path.file_name()).filter(|_| key.len() <= MAX_REMEMBERED_BYTES);
        let Some((folder, name)) = split else { return real_path(path) };
        if let Some(known) = self.0.get(key) {
            return known.clone();
        }
        let real = self.of(folder).and_then(|folder| follow_links(folder, name.as_ref()));
        self.0.insert(key.to_owned(), real.clone());
        real
    }
}

/// The path with the links before its last part followed.
pub(crate) fn with_real_folder(path: &Path) -> PathBuf {
    let in_real_folder = path.parent().and_then(real_path).zip(path.file_name());
    in_real_folder.map_or_else(|| real_or_given(path), |(folder, name)| folder.join(name))
}

/// [`real_path`], or the path itself where its links never end.
pub(crate) fn real_or_given(path: &Path) -> PathBuf {
    real_path(path).unwrap_or_else(|| path.to_owned())
}

/// [`real_path`] for a path that may be relative to `real`, which has no links in it. A name that does not exist stands
/// for one that differs only in its Unicode normal form, as it does for macOS and for some file servers.
pub(crate) fn follow_links(real: PathBuf, path: &Path) -> Option<PathBuf> {
    visit_links(real, path, |_| {})
}

/// The same, and shows each link on the way to `visit`.
pub(crate) fn visit_links(mut real: PathBuf, path: &Path, mut visit: impl FnMut(&Path)) -> Option<PathBuf> {
    /// Linux's own limit.
    const MAX_LINKS: usize = 40;
    let parts = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
    let (mut ahead, mut links) = (parts(path), 0);
    while let Some(part) = ahead.pop() {
        match part.as_encoded_bytes() {
            b"." => continue,
            b".." => drop(real.pop()),
            bytes if bytes.contains(&0) => return None,
            _ => real.push(equivalent_entry(&real, &part).unwrap_or(part)),
        }
        if let Ok(target) = real.read_link() {
            visit(&real);
            links += 1;
            if links > MAX_LINKS {
                return None;
            }
            real.pop();
            ahead.extend(parts(&target));
        }
    }
    Some(real)
}

fn equivalent_entry(folder: &Path, name: &OsStr) -> Option<OsString> {
    /// A name has at most 255 bytes, and decomposing one at most triples it.
    const MAX_NAME_BYTES: usize = 3 * 255;
    let name = name.to_str().filter(|name| name.len() <= MAX_NAME_BYTES && has_equivalents(name))?;
    if folder.join(name).symlink_metadata().is_ok() {
        return None;
    }
    let mut entries = folder.read_dir().ok()?.flatten().map(|entry| entry.file_name());
    entries.find(|entry| entry.to_str().is_some_and(|entry| is_equivalent(entry, name)))
}

pub(crate) fn is_executable(file: &Path) -> bool {
    file.metadata().is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
}

/// The text as one word of a shell command.
pub(crate) fn shell_word(text: &str) -> String {
    if text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c)) {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Creates a folder, and its parents, that only the owner can enter.
pub(crate) fn create_private_dir(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

/// Options under which a new file is readable by its owner only.
pub(crate) fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o600);
    options
}

pub(crate) fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(format!("no randomness: {error}")))?;
    Ok(bytes)
}

/// 128 random bits in hex.
pub(crate) fn random_id() -> io::Result<String> {
    random::<16>().map(hex::encode)
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange; it is the provider that we build")]
pub(crate) fn tls_provider() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// Makes a write past the file-size limit fail with an error. By default its signal would end the process.
pub(crate) fn survive_file_size_limit() {
    use tokio::signal::unix::{SignalKind, signal};
    // The handler stays after this runtime has gone, and child processes do not inherit it.
    if let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_io().build() {
        let _entered = runtime.enter();
        let _ = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()));
    }
}

/// Locks a mutex. Nothing of ours panics, so poisoning says nothing about the data.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs a command's asynchronous part.
pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> miette::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(|error| miette::miette!("{error}"))?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    Ok(outcome)
}
