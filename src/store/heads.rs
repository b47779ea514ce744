//! The last flushed receipt of each chain, noted in the state folder outside the database.
//!
//! Every charge and revocation is committed with a receipt. So a database that lacks a noted receipt was
//! emptied or replaced by an older copy, and its budgets cannot be believed.

use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Account, StoreError};
use crate::event::short_hash;
use crate::host;
use crate::identity::Head;

/// In the state folder. It exists from the moment that the folder first has a store.
pub(crate) const HEADS_FOLDER: &str = "heads";

#[derive(Clone)]
pub(super) struct Heads(PathBuf);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct NotedHead {
    pub(crate) deployment: String,
    pub(crate) tenant: String,
    pub(crate) head: Head,
    /// When this host saw it committed.
    pub(super) time_ms: Option<i64>,
}

impl NotedHead {
    pub(crate) fn account(&self) -> Account<'_> {
        Account { deployment: &self.deployment, tenant: &self.tenant }
    }

    pub(crate) fn as_lost(&self) -> StoreError {
        StoreError::Lost(self.in_words())
    }

    /// Says that the store lacks it.
    pub(crate) fn in_words(&self) -> String {
        let needed = self.time_ms.map(|time_ms| {
            format!(" (a backup that has it was made after {})", crate::text::timestamp(time_ms))
        });
        lacking(self.account(), &self.head) + &needed.unwrap_or_default()
    }
}

/// The error for a store that lacks a noted receipt.
pub(super) fn lost(account: Account, noted: &Head) -> StoreError {
    StoreError::Lost(lacking(account, noted))
}

fn lacking(account: Account, noted: &Head) -> String {
    format!(
        "the store lacks receipt {} of the tenant `{}` in {}, so it was emptied or replaced by an older copy",
        noted.seq,
        crate::text::printable(account.tenant),
        crate::text::printable(account.deployment)
    )
}

impl Heads {
    pub(super) fn in_state_folder(dir: &Path) -> Self {
        Self(dir.join(HEADS_FOLDER))
    }

    pub(super) fn exist(&self) -> bool {
        self.0.exists()
    }

    pub(super) fn create(&self) -> io::Result<()> {
        host::create_private_dir(&self.0)
    }

    fn path(&self, account: Account) -> PathBuf {
        let [deployment, tenant] =
            [account.deployment, account.tenant].map(|name| short_hash(name.as_bytes()));
        self.0.join(format!("{deployment}-{tenant}"))
    }

    pub(super) fn get(&self, account: Account) -> io::Result<Option<Head>> {
        Ok(read(&self.path(account))?.map(|noted| noted.head))
    }

    /// Those of one deployment, or of all.
    pub(super) fn list(&self, deployment: Option<&str>) -> io::Result<Vec<NotedHead>> {
        let prefix = deployment.map(|name| short_hash(name.as_bytes())).unwrap_or_default();
        let mut heads = Vec::new();
        if self.exist() {
            for entry in fs::read_dir(&self.0)? {
                let entry = entry?;
                if entry.file_name().to_string_lossy().starts_with(&prefix) {
                    heads.extend(read(&entry.path())?);
                }
            }
        }
        Ok(heads)
    }

    /// Notes `head` unless a later one is noted.
    ///
    /// It overwrites the note in place, which needs no flush and works on a full disk. A note that a power cut
    /// takes back is only older, and the store still holds its receipt.
    pub(super) fn advance(&self, account: Account, head: Head) -> io::Result<()> {
        let mut file = host::private_file()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(self.path(account))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        if parse(&bytes).is_some_and(|noted| noted.head.seq >= head.seq) {
            return Ok(());
        }
        let noted = NotedHead {
            deployment: account.deployment.to_owned(),
            tenant: account.tenant.to_owned(),
            head,
            time_ms: Some(host::now_ms()),
        };
        let json = serde_json::to_string(&noted)?;
        file.write_all_at(format!("{} {json}\n", short_hash(json.as_bytes())).as_bytes(), 0)
    }

    pub(super) fn remove(&self, account: Account) -> io::Result<()> {
        fs::remove_file(self.path(account))
    }
}

fn read(path: &Path) -> io::Result<Option<NotedHead>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(io::Error::new(error.kind(), format!("{}: {error}", path.display()))),
        Ok(bytes) => Ok(parse(&bytes)),
    }
}

/// A note that is being written just now fails its checksum, and counts as absent.
fn parse(bytes: &[u8]) -> Option<NotedHead> {
    let text = String::from_utf8_lossy(bytes);
    let (checksum, json) = text.lines().next()?.split_once(' ')?;
    serde_json::from_str(json).ok().filter(|_| checksum == short_hash(json.as_bytes()))
}
