//! A chain of receipts as a JSON Lines file. Lines are only added to it, except that an erasure takes their values out.

use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

use crate::host;
use crate::identity::{Head, MAX_LINE_BYTES, Receipt};
use crate::store::{Account, Result, Store};

/// How long a write waits for another process's lock on the file before it leaves the mirror to catch up later.
const MAX_LOCK_WAIT: Duration = Duration::from_millis(500);
const LOCK_PAUSE: Duration = Duration::from_millis(1);

pub(super) struct Mirror {
    path: PathBuf,
    /// The file's inode and length when we last wrote to it.
    left_at: Option<(u64, u64)>,
    /// The `seq` of its last receipt.
    written: i64,
    /// The start of a line that a crash cut short.
    torn: Vec<u8>,
    /// Whether the last wait for the file's lock ran out. The next one is then not waited for.
    was_locked: bool,
    /// Receipts whose values have been erased in the store, and perhaps not yet here.
    pub(super) to_erase: BTreeSet<i64>,
}

/// What another writer left in the file.
pub(super) struct Foreign {
    pub(super) last: Option<Head>,
    pub(super) sha256: String,
}

impl Mirror {
    pub(super) fn new(path: PathBuf) -> Self {
        Self {
            path,
            left_at: None,
            written: -1,
            torn: Vec::new(),
            was_locked: false,
            to_erase: BTreeSet::new(),
        }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    fn lock(&mut self) -> io::Result<File> {
        self.path.parent().filter(|dir| !dir.exists()).map(host::create_private_dir).transpose()?;
        let started = Instant::now();
        loop {
            let file = host::private_file().read(true).append(true).create(true).open(&self.path)?;
            match file.try_lock() {
                // An erasure may have replaced the file since we opened it.
                Ok(()) if self.path.metadata()?.ino() == file.metadata()?.ino() => {
                    self.was_locked = false;
                    return Ok(file);
                }
                Ok(()) | Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => return Err(error),
            }
            if self.was_locked || started.elapsed() > MAX_LOCK_WAIT {
                self.was_locked = true;
                return Err(io::Error::new(io::ErrorKind::WouldBlock, "another process has locked it"));
            }
            std::thread::sleep(LOCK_PAUSE);
        }
    }

    /// Opens and locks the file, if that takes no wait and it is as this process left it.
    pub(super) fn open_unchanged(&mut self) -> Option<File> {
        let file = File::options().read(true).append(true).open(&self.path).ok()?;
        file.try_lock().ok()?;
        // An erasure may have replaced the file since we opened it, which leaves it without a name.
        let found = file.metadata().ok().filter(|found| found.nlink() > 0)?;
        self.left_at.take_if(|left_at| *left_at == (found.ino(), found.len()))?;
        self.was_locked = false;
        Some(file)
    }

    /// Opens and locks the file, and finds where in the chain it ends.
    pub(super) fn open(
        &mut self,
        store: &Store,
        account: Account,
        adopt: impl FnOnce(Foreign) -> Result<Head>,
    ) -> Result<File> {
        if let Some(file) = self.open_unchanged() {
            return Ok(file);
        }
        let mut file = self.lock()?;
        let metadata = file.metadata()?;
        if self.left_at.take() == Some((metadata.ino(), metadata.len())) {
            return Ok(file);
        }
        let (last_line, torn) = tail(&file, metadata.len())?;
        let last: Option<Head> = serde_json::from_slice(&last_line).ok();
        let stored = last.as_ref().map(|last| store.receipts().get(account, last.seq)).transpose()?.flatten();
        self.written = last.as_ref().map_or(-1, |last| last.seq);
        let next =
            store.receipts().after(account, self.written, 1)?.pop().map(|next| line(&next)).transpose()?;
        let is_ours =
            last_line.is_empty() || (stored.is_some() && stored.map(|receipt| receipt.head()) == last);
        if is_ours && next.unwrap_or_default().starts_with(&torn) {
            self.torn = torn;
            return Ok(file);
        }
        if !torn.is_empty() {
            file.write_all(b"\n")?;
        }
        let last = serde_json::from_slice(&torn)
            .ok()
            .or(last)
            .filter(|last: &Head| (0..i64::MAX / 2).contains(&last.seq));
        let (mut hash, mirrored) = self.survey(store, account)?;
        // Receipts that the file missed go in ahead of the adoption, so its hash covers them.
        if let Some(seq) = mirrored {
            store.receipts().for_each(account, seq, |missed| line(&missed).map(|line| hash.update(line)))?;
        }
        let adoption = adopt(Foreign { last, sha256: hex::encode(hash.finalize()) })?;
        self.written = mirrored.unwrap_or(adoption.seq - 1);
        self.torn.clear();
        Ok(file)
    }

    /// Hashes the file, and finds the `seq` of the last of this chain's receipts in it.
    fn survey(&self, store: &Store, account: Account) -> Result<(Sha256, Option<i64>)> {
        let (mut hash, mut last) = (Sha256::new(), None);
        let ours = (account.deployment.to_owned(), account.tenant.to_owned());
        each_line(File::open(&self.path)?, |line| {
            hash.update(line);
            let receipt = serde_json::from_slice(line).ok().filter(|receipt| chain_of(receipt) == ours);
            last = receipt.as_ref().map(Receipt::head).or(last.take());
            Ok::<_, io::Error>(())
        })?;
        let stored = last.as_ref().map(|last| store.receipts().get(account, last.seq)).transpose()?.flatten();
        Ok((hash, stored.filter(|stored| Some(stored.head()) == last).map(|stored| stored.seq)))
    }

    /// `latest` have just been committed. If the file lacks nothing before them, the store need not be read.
    pub(super) fn append_new(
        &mut self,
        file: &File,
        store: &Store,
        account: Account,
        latest: &[Receipt],
    ) -> Result<()> {
        let (mut writer, written) = (BufWriter::new(file), self.written);
        let mut append = |receipt: &Receipt| -> Result<()> {
            let already_there = std::mem::take(&mut self.torn).len();
            self.written = receipt.seq;
            self.to_erase.extend(receipt.erased_seqs());
            Ok(writer.write_all(line(receipt)?.get(already_there..).unwrap_or_default())?)
        };
        match latest.first() {
            Some(first) if first.seq - 1 == written => latest.iter().try_for_each(append)?,
            _ => store.receipts().for_each(account, written, |receipt| append(&receipt))?,
        }
        writer.flush()?;
        self.left_at = file.metadata().map(|file| (file.ino(), file.len())).ok();
        Ok(())
    }

    /// Replaces the locked file by one without the values of `to_erase`. The new file is locked, and is given
    /// if it differs. It needs a new adoption if it has an earlier one, whose hash no longer holds.
    pub(super) fn erase(&mut self, account: Account) -> Result<Option<(File, Option<Foreign>)>> {
        let path = self.path.canonicalize()?;
        let replacement = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        replacement.as_file().lock()?;
        let (mut writer, mut hash) = (BufWriter::new(replacement.as_file()), Sha256::new());
        let ours = (account.deployment.to_owned(), account.tenant.to_owned());
        let (mut is_changed, mut needs_adoption) = (false, false);
        each_line(File::open(&path)?, |text| {
            let mut erased = None;
            if let Ok(receipt) = serde_json::from_slice::<Receipt>(text) {
                needs_adoption |= is_changed && receipt.is_adoption();
                if receipt.values.is_some()
                    && self.to_erase.contains(&receipt.seq)
                    && chain_of(&receipt) == ours
                {
                    erased = Some(line(&Receipt { values: None, ..receipt })?);
                    is_changed = true;
                }
            }
            let text = erased.as_deref().unwrap_or(text);
            hash.update(text);
            Result::<()>::Ok(writer.write_all(text)?)
        })?;
        writer.into_inner().map_err(|error| error.into_error())?;
        if !is_changed {
            self.to_erase.clear();
            return Ok(None);
        }
        replacement.as_file().set_permissions(path.metadata()?.permissions())?;
        replacement.as_file().sync_all()?;
        let file = replacement.persist(&path).map_err(|failure| failure.error)?;
        self.to_erase.clear();
        self.left_at = None;
        Ok(Some((file, needs_adoption.then(|| Foreign { last: None, sha256: hex::encode(hash.finalize()) }))))
    }
}

fn line(receipt: &Receipt) -> Result<Vec<u8>> {
    let mut line = serde_json::to_vec(receipt)?;
    line.push(b'\n');
    Ok(line)
}

/// The last whole line that is not blank, and whatever follows the last line end.
fn tail(file: &File, length: u64) -> io::Result<(Vec<u8>, Vec<u8>)> {
    let mut window = 16 * 1024;
    loop {
        let mut bytes = vec![0; length.min(window) as usize];
        let start = length - bytes.len() as u64;
        file.read_exact_at(&mut bytes, start)?;
        let torn = bytes.split_off(memchr::memrchr(b'\n', &bytes).map_or(0, |end| end + 1));
        let whole = bytes.trim_ascii_end();
        match memchr::memrchr(b'\n', whole) {
            Some(end) => return Ok((whole.get(end + 1..).unwrap_or_default().to_vec(), torn)),
            None if start == 0 || window >= MAX_LINE_BYTES => return Ok((whole.to_vec(), torn)),
            None => window *= 4,
        }
    }
}

pub(super) fn each_line<E: From<io::Error>>(
    file: File,
    mut visit: impl FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let (mut reader, mut line) = (BufReader::new(file), Vec::new());
    while reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
        visit(&line)?;
        line.clear();
    }
    Ok(())
}

/// The deployment and tenant that a receipt names.
pub(super) fn chain_of(receipt: &Receipt) -> (String, String) {
    ["deployment", "tenant"].map(|name| receipt.text(name).unwrap_or_default().to_owned()).into()
}
