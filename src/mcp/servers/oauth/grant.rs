//! One server's sign-in, in a file that every process shares and only one at a time renews.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;
use url::Url;

use super::tokens::{Registration, TokenError, Tokens};
use crate::config::server::{ServerConfig, Template};
use crate::host;
use crate::mcp::servers::error::Failure;

/// In the state folder.
const FOLDER: &str = "oauth";
const LOCK_POLL: Duration = Duration::from_millis(10);
/// Longer than a renewal may take.
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Saved {
    /// The server's last `WWW-Authenticate`, from which a sign-in learns where to go and what to ask for.
    pub(super) challenge: String,
    pub(super) scopes: Vec<String>,
    pub(super) session: Option<(Registration, Tokens)>,
}

pub(in crate::mcp::servers) struct Grant {
    server: String,
    wrapped_url: Option<Url>,
    /// Named after the URL, so that a token never follows an entry that is pointed elsewhere.
    file: PathBuf,
    configured_secret: Option<Template>,
    tasks: TaskTracker,
}

impl Grant {
    pub(in crate::mcp::servers) fn new(
        state_dir: &Path,
        config: &ServerConfig,
        url: &Url,
        tasks: TaskTracker,
    ) -> Self {
        let configured_secret = config.oauth().and_then(|oauth| oauth.client_secret.clone());
        let file = state_dir.join(FOLDER).join(format!("{}.json", hex::encode(Sha256::digest(url.as_str()))));
        Self {
            server: config.name.clone(),
            wrapped_url: config.wrapped.then(|| url.clone()),
            file,
            configured_secret,
            tasks,
        }
    }

    /// Where a wrapped server was when it last asked for a sign-in. Only its client's entry has its URL.
    pub(super) fn last_url(state_dir: &Path, server: &str) -> Option<String> {
        std::fs::read_to_string(url_file(&state_dir.join(FOLDER), server)).ok()
    }

    /// The access token, renewed first if it is about to expire.
    pub(in crate::mcp::servers) async fn token(self: &Arc<Self>) -> Option<String> {
        let (_, tokens) = self.load().session?;
        if tokens.refresh.is_some() && tokens.renew_at_ms.is_some_and(|time| time <= host::now_ms()) {
            return self.replace(Some(tokens.access.clone()), None, true).await.ok().or(Some(tokens.access));
        }
        Some(tokens.access)
    }

    /// After the server has refused `token`: another one to try.
    pub(in crate::mcp::servers) async fn rejected(
        self: &Arc<Self>,
        token: Option<String>,
        challenge: String,
        may_renew: bool,
    ) -> Result<String, Failure> {
        self.replace(token, Some(challenge), may_renew).await.map_err(|error| match error {
            TokenError::Rejected(_) => Failure::NeedsSignIn(self.server.clone()),
            TokenError::Temporary(cause) => {
                Failure::NotSent(format!("its sign-in could not be renewed: {cause}"))
            }
        })
    }

    /// In a task of its own: a refresh token may work only once, so its successor must reach the disk
    /// even if the call that needed it is cancelled.
    async fn replace(
        self: &Arc<Self>,
        old: Option<String>,
        challenge: Option<String>,
        may_renew: bool,
    ) -> Result<String, TokenError> {
        let grant = self.clone();
        let temporary = |error: io::Error| TokenError::Temporary(error.to_string());
        let task = self.tasks.spawn(async move {
            let _lock = grant.lock().await.map_err(temporary)?;
            if let Some((url, folder)) = grant.wrapped_url.as_ref().zip(grant.file.parent()) {
                crate::atomic_file::write(&url_file(folder, &grant.server), url.as_str())
                    .map_err(temporary)?;
            }
            let mut saved = grant.load();
            if let Some(challenge) = challenge.filter(|challenge| *challenge != saved.challenge) {
                saved.challenge = challenge;
                grant.save(&saved).map_err(temporary)?;
            }
            let nothing = || TokenError::Rejected(String::new());
            let (client, tokens) = saved.session.as_mut().filter(|_| may_renew).ok_or_else(nothing)?;
            // Another request has renewed it meanwhile.
            if Some(&tokens.access) != old.as_ref() {
                return Ok(tokens.access.clone());
            }
            let refresh = tokens.refresh.take().ok_or_else(nothing)?;
            let renewed = match client.refresh(grant.secret()?, refresh.clone()).await {
                Ok(new) => {
                    *tokens = Tokens { refresh: new.refresh.or(Some(refresh)), ..new };
                    Ok(tokens.access.clone())
                }
                Err(TokenError::Temporary(cause)) => return Err(TokenError::Temporary(cause)),
                Err(rejected) => Err(rejected),
            };
            grant.save(&saved).map_err(temporary).and(renewed)
        });
        task.await.map_err(|error| TokenError::Temporary(error.to_string()))?
    }

    pub(super) fn secret(&self) -> Result<Option<String>, TokenError> {
        self.configured_secret
            .as_ref()
            .map(Template::expand)
            .transpose()
            .map_err(|unset| TokenError::Temporary(unset.to_string()))
    }

    /// A file that is missing or damaged means that nobody has signed in.
    pub(super) fn load(&self) -> Saved {
        std::fs::read(&self.file)
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default()
    }

    /// Holds the lock until the result is dropped.
    pub(super) async fn lock(&self) -> io::Result<File> {
        self.file.parent().map(host::create_private_dir).transpose()?;
        let lock = host::private_file().append(true).create(true).open(self.file.with_extension("lock"))?;
        let wait = async {
            loop {
                match lock.try_lock() {
                    Err(TryLockError::WouldBlock) => sleep(LOCK_POLL).await,
                    taken => return taken,
                }
            }
        };
        timeout(LOCK_TIMEOUT, wait).await??;
        Ok(lock)
    }

    pub(super) fn save(&self, saved: &Saved) -> io::Result<()> {
        crate::atomic_file::write(&self.file, serde_json::to_vec(saved)?)
    }
}

fn url_file(folder: &Path, server: &str) -> PathBuf {
    folder.join(format!("{}.url", hex::encode(Sha256::digest(server))))
}
