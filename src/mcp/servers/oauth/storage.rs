//! Where a sign-in is kept: in a file if all callers share it, and encrypted in the store if it is one person's.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::time::{sleep, timeout};
use url::Url;

use super::tokens::{Registration, Tokens};
use crate::config::Person;
use crate::deployment::Deployment;
use crate::host;
use crate::identity::{Cipher, Secret};
use crate::store::{self, LinkedAccountKey, Store, USE_PRECISION_MS};

/// In the state folder.
pub(super) const FOLDER: &str = "oauth";
const LOCK_POLL: Duration = Duration::from_millis(25);
/// Longer than a renewal may take.
const LEASE_MS: i64 = 45_000;
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Saved {
    /// The server's last `WWW-Authenticate`, from which a sign-in learns where to go and what to ask for.
    pub(super) challenge: String,
    pub(super) scopes: Vec<String>,
    pub(super) session: Option<(Registration, Tokens)>,
    /// New with each sign-in, which may be to another account.
    #[serde(default)]
    pub(super) id: String,
    /// Whether the server has refused the tokens, and renewing them did not help.
    #[serde(default)]
    pub(super) is_refused: bool,
}

/// Both depend on the URL, so that a token never follows an entry that is pointed elsewhere.
pub(super) enum Storage {
    File(PathBuf),
    Store(Arc<Row>),
}

pub(super) struct Row {
    store: Store,
    key: LinkedAccountKey,
    secret: Secret,
    /// The tokens decrypt only with this, so a copy in another person's row is useless.
    context: String,
}

/// The sole right to renew the tokens, among all processes.
pub(super) struct Lock {
    _file: Option<File>,
    lease_ms: i64,
}

impl Storage {
    pub(super) fn shared(state_dir: &Path, url: &Url) -> Self {
        Self::File(state_dir.join(FOLDER).join(format!("{}.json", hex::encode(Sha256::digest(url.as_str())))))
    }

    pub(super) fn personal(deployment: &Deployment, server: &str, url: &Url, person: &Person) -> Self {
        Self::Store(Arc::new(Row {
            store: deployment.store.clone(),
            key: LinkedAccountKey::new(&deployment.id, server, &person.tenant, &person.principal),
            secret: deployment.keys.secret("linked account", &deployment.id),
            context: serde_json::json!([server, url.as_str(), person.tenant, person.principal]).to_string(),
        }))
    }

    /// What is missing or damaged means that nobody has signed in.
    pub(super) async fn load(&self) -> io::Result<Saved> {
        let text = match self {
            Self::File(file) => std::fs::read_to_string(file).ok(),
            Self::Store(row) => row.read().await?,
        };
        Ok(text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default())
    }

    pub(super) async fn lock(&self) -> io::Result<Lock> {
        let wait = async {
            loop {
                if let Some(lock) = self.try_lock().await? {
                    return Ok(lock);
                }
                sleep(LOCK_POLL).await;
            }
        };
        timeout(LOCK_TIMEOUT, wait).await?
    }

    async fn try_lock(&self) -> io::Result<Option<Lock>> {
        match self {
            Self::File(file) => {
                file.parent().map(host::create_private_dir).transpose()?;
                let lock =
                    host::private_file().append(true).create(true).open(file.with_extension("lock"))?;
                match lock.try_lock() {
                    Ok(()) => Ok(Some(Lock { _file: Some(lock), lease_ms: 0 })),
                    Err(TryLockError::WouldBlock) => Ok(None),
                    Err(TryLockError::Error(error)) => Err(error),
                }
            }
            Self::Store(row) => {
                let now_ms = host::now_ms();
                let lease_ms = now_ms + LEASE_MS;
                let take =
                    move |row: &Row| row.store.linked_accounts().take_lease(&row.key, now_ms, lease_ms);
                Ok(row.run(take).await?.then_some(Lock { _file: None, lease_ms }))
            }
        }
    }

    /// A lease that cannot be given back runs out.
    pub(super) async fn unlock(&self, Lock { lease_ms, _file }: Lock) {
        if let Self::Store(row) = self {
            let _ = row.run(move |row| row.store.linked_accounts().end_lease(&row.key, lease_ms)).await;
        }
    }

    /// Changes the sign-in that was loaded under `lock`.
    pub(super) async fn update(&self, saved: &Saved, lock: &Lock) -> io::Result<()> {
        match self {
            Self::File(file) => crate::atomic_file::write(file, serde_json::to_vec(saved)?),
            Self::Store(row) => {
                let (sealed, lease_ms) = (row.seal(saved)?, lock.lease_ms);
                row.run(move |row| row.store.linked_accounts().renew(&row.key, lease_ms, &sealed)).await
            }
        }
    }

    /// Saves a new sign-in.
    pub(super) async fn replace(&self, saved: &Saved) -> io::Result<()> {
        match self {
            Self::File(_) => self.update(saved, &self.lock().await?).await,
            Self::Store(row) => {
                let sealed = row.seal(saved)?;
                row.run(move |row| row.store.linked_accounts().link(&row.key, &sealed, host::now_ms())).await
            }
        }
    }

    /// Says whether there was a sign-in.
    pub(super) async fn remove(&self) -> io::Result<bool> {
        match self {
            Self::File(_) if self.load().await?.session.is_none() => Ok(false),
            Self::File(_) => self.replace(&Saved::default()).await.map(|()| true),
            Self::Store(row) => row.run(|row| row.store.linked_accounts().unlink(&row.key)).await,
        }
    }
}

impl Row {
    fn seal(&self, saved: &Saved) -> io::Result<String> {
        self.secret.encrypt(&self.context, &serde_json::to_string(saved)?)
    }

    async fn read(self: &Arc<Self>) -> io::Result<Option<String>> {
        let row = self.clone();
        let found = self.store.look_up(move |store| store.linked_accounts().tokens(&row.key)).await;
        let Some((sealed, used_ms)) = found.map_err(store_failed)? else { return Ok(None) };
        let now_ms = host::now_ms();
        if now_ms.saturating_sub(used_ms) > USE_PRECISION_MS {
            let _ = self.run(move |row| row.store.linked_accounts().note_use(&row.key, now_ms)).await;
        }
        Ok(self.secret.decrypt(&self.context, &sealed))
    }

    async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> store::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let row = self.clone();
        store::blocking(move || work(&row)).await.map_err(store_failed)
    }
}

/// The agent may see the error, so the store's own goes to the log.
fn store_failed(error: store::StoreError) -> io::Error {
    tracing::error!("{error}");
    io::Error::other("the store failed")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    #[test]
    fn an_account_that_was_linked_in_format_2_still_decrypts() {
        let (sample, home) =
            (Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/2"), tempfile::tempdir().unwrap());
        let read = |name| std::fs::read_to_string(sample.join(name)).unwrap();
        let dir = home.path();
        std::fs::create_dir(dir.join("keys")).unwrap();
        for name in ["keys/mandates.key", "keys/receipts.key", "mail.toml"] {
            std::fs::write(dir.join(name), read(name)).unwrap();
        }
        rusqlite::Connection::open(dir.join("store.sqlite"))
            .unwrap()
            .execute_batch(&read("store.sql"))
            .unwrap();
        let (config, store) =
            (Config::load(&dir.join("mail.toml")).unwrap(), Store::open_after_loss(dir, None).unwrap());
        let deployment = Deployment::with_store(config, store, dir.to_owned()).unwrap();
        let facts: serde_json::Value = serde_json::from_str(&read("facts.json")).unwrap();
        let url = facts["mail_url"].as_str().unwrap().parse().unwrap();
        let is_linked = |principal: &str| {
            let person = Person { tenant: "default".to_owned(), principal: principal.to_owned() };
            let storage = Storage::personal(&deployment, "mail", &url, &person);
            host::block_on(storage.load()).unwrap().unwrap().session.is_some()
        };
        assert!(is_linked("ann") && !is_linked("bo"));
    }
}
