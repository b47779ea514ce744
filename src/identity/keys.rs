//! This installation's keys, created on first use in the state folder.
//!
//! Their folder holds only secrets, and only an enrolment or a rotation writes to it once it is filled.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use ed25519_dalek::{Signer, SigningKey};
use zeroize::Zeroizing;

use super::{PublicKey, Secret, Succession};
use crate::event::short_hash;
use crate::{atomic_file, host};

/// In the state folder.
pub(crate) const KEYS_FOLDER: &str = "keys";
/// In the state folder: each signing key that was used here, so that its receipts verify even if it is lost.
pub(crate) const PUBLIC_KEYS_FOLDER: &str = "public-keys";
const MASTER_FILE: &str = "mandates.key";
/// After the key come the successions that lead to it, one to a line, so that no copy of the key lacks them.
const SIGNING_FILE: &str = "receipts.key";
/// How often the signing key may be replaced.
const MAX_ROTATIONS: usize = 10_000;

pub(crate) struct Keys {
    master: Secret,
    signing: SigningKey,
    public: PublicKey,
}

impl Keys {
    pub(crate) fn open(state_dir: &Path) -> io::Result<Self> {
        let dir = state_dir.join(KEYS_FOLDER);
        host::create_private_dir(&dir).map_err(|error| at(&dir, error))?;
        [MASTER_FILE, SIGNING_FILE].iter().try_for_each(|name| create_seed(&dir.join(name)))?;
        let keys = Self::read(&dir)?;
        // Neither step is needed to sign or to verify, and the folder may be read-only.
        let tidied = keep_public(state_dir, &keys.public).and_then(|()| keys.move_public_files(state_dir));
        tidied.unwrap_or_else(|error| tracing::debug!("{}: {error}", dir.display()));
        Ok(keys)
    }

    /// The keys in a folder, such as a backup. Nothing is written.
    pub(crate) fn read(dir: &Path) -> io::Result<Self> {
        let master = Secret::new(*read_seed(&dir.join(MASTER_FILE))?);
        let signing = SigningKey::from_bytes(&*read_seed(&dir.join(SIGNING_FILE))?);
        Ok(Self { master, public: signing.verifying_key().into(), signing })
    }

    /// Whether the state folder has its master key, and whether it has its signing key.
    pub(crate) fn present(state_dir: &Path) -> [bool; 2] {
        // One that cannot be reached counts, so that opening it reports why.
        [MASTER_FILE, SIGNING_FILE]
            .map(|name| state_dir.join(KEYS_FOLDER).join(name).try_exists().unwrap_or(true))
    }

    /// Version 0.1.0 kept public keys and successions as files beside the secrets.
    fn move_public_files(&self, state_dir: &Path) -> io::Result<()> {
        let dir = state_dir.join(KEYS_FOLDER);
        let (public, successions) = (files_in(&dir, "pub")?, files_in(&dir, "succession")?);
        public_keys_in(&dir)?.iter().try_for_each(|key| keep_public(state_dir, key))?;
        if !successions.is_empty() {
            write_signing_key(&dir.join(SIGNING_FILE), &self.signing, &self.lineage(state_dir)?.1)?;
        }
        public.iter().chain(&successions).try_for_each(fs::remove_file)
    }

    /// Replaces the key that signs receipts, once `announce` has recorded its successor.
    pub(crate) fn rotate<E: From<io::Error>>(
        state_dir: &Path,
        announce: impl FnOnce(&PublicKey) -> Result<(), E>,
    ) -> Result<PublicKey, E> {
        let (dir, old) = (state_dir.join(KEYS_FOLDER), Self::open(state_dir)?);
        // A rotation that was interrupted goes on with the same successor.
        let path = dir.join("receipts.next.key");
        create_seed(&path)?;
        let next = SigningKey::from_bytes(&*read_seed(&path)?);
        let (public, (_, mut successions)) = (PublicKey::from(next.verifying_key()), old.lineage(state_dir)?);
        successions.push(Succession::sign(&old, &public));
        write_signing_key(&path, &next, &successions)?;
        announce(&public)?;
        atomic_file::rename(&path, &dir.join(SIGNING_FILE))?;
        Ok(public)
    }

    /// The first signing key, and the successions that lead from it to the present one.
    pub(crate) fn lineage(&self, state_dir: &Path) -> io::Result<(PublicKey, Vec<Succession>)> {
        let known = successions_in(&state_dir.join(KEYS_FOLDER))?;
        let (mut key, mut successions) = (self.public.clone(), Vec::new());
        while successions.len() <= MAX_ROTATIONS {
            let next = key.to_string();
            let Some(succession) = known.iter().find(|succession| succession.next_key == next) else {
                successions.reverse();
                return Ok((key, successions));
            };
            key = succession.old_key.parse().map_err(io::Error::other)?;
            successions.push(succession.clone());
        }
        Err(io::Error::other(format!("the signing key has more than {MAX_ROTATIONS} predecessors")))
    }

    /// Every key that has signed receipts in this state folder, or came before one that has.
    pub(crate) fn all_public(state_dir: &Path) -> io::Result<Vec<PublicKey>> {
        let dir = state_dir.join(KEYS_FOLDER);
        let mut keys = [public_keys_in(&dir)?, public_keys_in(&state_dir.join(PUBLIC_KEYS_FOLDER))?].concat();
        if dir.join(SIGNING_FILE).exists() {
            keys.push(SigningKey::from_bytes(&*read_seed(&dir.join(SIGNING_FILE))?).verifying_key().into());
            keys.extend(successions_in(&dir)?.iter().filter_map(|it| it.old_key.parse::<PublicKey>().ok()));
        }
        keys.sort_by_cached_key(PublicKey::id);
        keys.dedup();
        if keys.is_empty() {
            return Err(at(&dir, io::ErrorKind::NotFound.into()));
        }
        Ok(keys)
    }

    /// Names this pair of keys, and so a backup of their folder. It reveals nothing of them.
    pub(crate) fn id(&self) -> String {
        format!("{}-{}", self.fingerprint(), self.public.id())
    }

    /// A key that serves one purpose in one deployment.
    pub(crate) fn secret(&self, purpose: &str, deployment: &str) -> Secret {
        Secret::new(self.master.tag(format!("{purpose}\0{deployment}").as_bytes()))
    }

    /// Tells one master key from another, and reveals nothing of it.
    pub(crate) fn fingerprint(&self) -> String {
        short_hash(self.secret("fingerprint", "").as_bytes())
    }

    pub(crate) fn public(&self) -> &PublicKey {
        &self.public
    }

    pub(super) fn sign(&self, message: &[u8]) -> String {
        hex::encode(self.signing.sign(message).to_bytes())
    }
}

fn at(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// Says what to do about a file that could not be added to the folder of keys.
pub(super) fn not_created(path: &Path, error: io::Error) -> io::Error {
    if !matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem) {
        return at(path, error);
    }
    let advice =
        "its folder is read-only. Make keys on a host where it is writable, then copy the folder here";
    at(path, io::Error::new(error.kind(), format!("it cannot be made, because {advice}")))
}

fn create_seed(path: &Path) -> io::Result<()> {
    let seed = || Ok(hex::encode(Zeroizing::new(host::random::<32>()?)));
    // A file that cannot be reached is not a missing one.
    match path.try_exists().map_err(|error| at(path, error))? {
        true => Ok(()),
        false => create_once(path, seed).map_err(|error| not_created(path, error)),
    }
}

fn read_secret(path: &Path) -> io::Result<Zeroizing<String>> {
    fs::read_to_string(path).map(Zeroizing::new).map_err(|error| at(path, error))
}

fn read_seed(path: &Path) -> io::Result<Zeroizing<[u8; 32]>> {
    let (text, mut seed) = (read_secret(path)?, Zeroizing::new([0; 32]));
    hex::decode_to_slice(text.split_whitespace().next().unwrap_or_default(), &mut *seed)
        .map_err(|_| at(path, io::Error::other("a key is 64 hex digits; restore this one from a backup")))?;
    Ok(seed)
}

fn write_signing_key(path: &Path, key: &SigningKey, successions: &[Succession]) -> io::Result<()> {
    atomic_file::write_with(path, |file| {
        writeln!(file, "{}", *Zeroizing::new(hex::encode(key.as_bytes())))?;
        successions.iter().try_for_each(|succession| writeln!(file, "{}", serde_json::to_string(succession)?))
    })
}

/// The files of version 0.1.0 are read first, since they are removed only after the key's file has their lines.
fn successions_in(dir: &Path) -> io::Result<Vec<Succession>> {
    let parse = |path: &Path, line: &str| serde_json::from_str(line).map_err(|error| at(path, error.into()));
    let mut all = Vec::new();
    for (path, text) in texts_in(dir, "succession")? {
        all.push(parse(&path, &text)?);
    }
    let path = dir.join(SIGNING_FILE);
    for line in read_secret(&path)?.split_whitespace().skip(1) {
        all.push(parse(&path, line)?);
    }
    Ok(all)
}

fn keep_public(state_dir: &Path, key: &PublicKey) -> io::Result<()> {
    let dir = state_dir.join(PUBLIC_KEYS_FOLDER);
    host::create_private_dir(&dir)?;
    create_once(&dir.join(format!("receipts-{}.pub", key.id())), || Ok(key.to_string()))
}

fn public_keys_in(dir: &Path) -> io::Result<Vec<PublicKey>> {
    let parse =
        |(path, text): (PathBuf, String)| text.parse().map_err(|fault| at(&path, io::Error::other(fault)));
    texts_in(dir, "pub")?.into_iter().map(parse).collect()
}

/// A file that another process has just moved away is left out.
fn texts_in(dir: &Path, extension: &str) -> io::Result<Vec<(PathBuf, String)>> {
    let mut texts = Vec::new();
    for path in files_in(dir, extension)? {
        match fs::read_to_string(&path) {
            Ok(text) => texts.push((path, text)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(at(&path, error)),
        }
    }
    Ok(texts)
}

fn files_in(dir: &Path, extension: &str) -> io::Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(|error| at(dir, error))?,
    };
    let paths = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    Ok(paths.into_iter().filter(|path| path.extension().is_some_and(|found| found == extension)).collect())
}

/// The file appears whole or not at all, and of several processes the first wins.
fn create_once(path: &Path, line: impl FnOnce() -> io::Result<String>) -> io::Result<()> {
    if path.exists() {
        return Ok(());
    }
    atomic_file::write_once(path, Zeroizing::new(line()? + "\n").as_bytes())
}
