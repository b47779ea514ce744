//! A chain of receipts as a JSON Lines file. Lines are only ever added to it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use miette::miette;
use sha2::{Digest, Sha256};

use crate::host;
use crate::identity::{Chain, Head, Receipt};
use crate::store::{Account, Result, Store};

/// The longest line that is read back.
const MAX_LINE_BYTES: u64 = 256 * 1024 * 1024;

pub(super) struct Mirror {
    path: PathBuf,
    /// The file's inode and length when we last wrote to it.
    left_at: Option<(u64, u64)>,
    /// The `seq` of its last receipt.
    written: i64,
    /// The start of a line that a crash cut short.
    torn: Vec<u8>,
}

/// What another writer left in the file.
pub(super) struct Foreign {
    pub(super) last: Option<Head>,
    pub(super) sha256: String,
}

impl Mirror {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, left_at: None, written: -1, torn: Vec::new() }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Opens and locks the file, and finds where in the chain it ends.
    pub(super) fn open(
        &mut self,
        store: &Store,
        account: Account,
        adopt: impl FnOnce(Foreign) -> Result<Receipt>,
    ) -> Result<File> {
        self.path.parent().filter(|dir| !dir.exists()).map(host::create_private_dir).transpose()?;
        let mut file = host::private_file().read(true).append(true).create(true).open(&self.path)?;
        file.lock()?;
        let metadata = file.metadata()?;
        if self.left_at.take() == Some((metadata.ino(), metadata.len())) {
            return Ok(file);
        }
        let (last_line, torn) = tail(&file, metadata.len())?;
        let last: Option<Head> = serde_json::from_slice(&last_line).ok();
        let stored = last.as_ref().map(|last| store.receipt(account, last.seq)).transpose()?.flatten();
        self.written = last.as_ref().map_or(-1, |last| last.seq);
        let next =
            store.receipts_after(account, self.written, 1)?.pop().map(|next| line(&next)).transpose()?;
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
        let mut hash = Sha256::new();
        each_line(File::open(&self.path)?, |line| Ok::<_, io::Error>(hash.update(line)))?;
        self.written = adopt(Foreign { last, sha256: hex::encode(hash.finalize()) })?.seq - 1;
        self.torn.clear();
        Ok(file)
    }

    pub(super) fn append_new(&mut self, file: File, store: &Store, account: Account) -> Result<()> {
        let mut writer = BufWriter::new(&file);
        store.each_receipt(account, self.written, |receipt| -> Result<()> {
            let already_there = std::mem::take(&mut self.torn).len();
            self.written = receipt.seq;
            Ok(writer.write_all(line(&receipt)?.get(already_there..).unwrap_or_default())?)
        })?;
        writer.flush()?;
        self.left_at = file.metadata().map(|file| (file.ino(), file.len())).ok();
        Ok(())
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

fn each_line<E: From<io::Error>>(file: File, mut visit: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
    let (mut reader, mut line) = (BufReader::new(file), Vec::new());
    while reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
        visit(&line)?;
        line.clear();
    }
    Ok(())
}

/// Verifies a mirror, and counts the lines in it that another writer left.
///
/// Such lines pass only if an adoption follows them, which holds a hash of the file up to there.
pub(crate) fn verify_file(path: &Path, chain: &mut Chain) -> miette::Result<u64> {
    let (mut hash, mut number, mut foreign) = (Sha256::new(), 0, 0);
    let mut unaccounted: Option<(u64, String)> = None;
    let mut deployment: Option<String> = None;
    let mut visit = |line: &[u8]| {
        number += 1;
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        let receipt = serde_json::from_slice::<Receipt>(text)
            .map_err(|error| format!("is not a signed receipt ({error})"));
        let receipt = receipt.and_then(|receipt| {
            let named = receipt.text("deployment").unwrap_or_default();
            let is_ours = deployment.as_deref().is_none_or(|ours| ours == named) && chain.knows_key(&receipt);
            is_ours
                .then_some(receipt)
                .ok_or_else(|| "is of another deployment, or signed by a key that was not given".to_owned())
        });
        match receipt {
            _ if text.trim_ascii().is_empty() => {}
            Err(fault) => {
                foreign += 1;
                unaccounted.get_or_insert((number, fault));
            }
            Ok(receipt) => {
                if receipt.is_adoption()
                    && receipt.text("file_sha256") == Some(&hex::encode(hash.clone().finalize()))
                {
                    unaccounted = None;
                    chain.start_at(&receipt);
                }
                if unaccounted.is_none() {
                    deployment = receipt.text("deployment").map(str::to_owned);
                    chain
                        .push(&receipt)
                        .map_err(|fault| io::Error::other(format!("line {number}: {fault}")))?;
                }
            }
        }
        hash.update(line);
        Ok(())
    };
    File::open(path)
        .and_then(|file| each_line(file, &mut visit))
        .map_err(|error| miette!("{}: {error}", path.display()))?;
    unaccounted
        .map_or(Ok(foreign), |(number, fault)| Err(miette!("{}: line {number} {fault}", path.display())))
}
