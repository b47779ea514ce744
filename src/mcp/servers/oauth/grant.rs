//! One sign-in at a server, which every process shares and only one at a time renews.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use sha2::{Digest, Sha256};
use tokio_util::task::TaskTracker;
use url::Url;

use super::account;
use super::storage::{FOLDER, Lock, Storage};
use super::tokens::{TokenError, Tokens};
use crate::config::Person;
use crate::config::server::{ServerConfig, Template};
use crate::deployment::Deployment;
use crate::host;
use crate::mcp::servers::error::Failure;

pub(in crate::mcp::servers) struct Grant {
    pub(super) storage: Storage,
    /// For a wrapped server: where to note its URL, and the URL.
    wrapped_url: Option<(PathBuf, Url)>,
    /// What the person must do if there is no token that works.
    advice: String,
    /// The sign-in that this connection began with.
    first_id: OnceLock<String>,
    configured_secret: Option<Template>,
    tasks: TaskTracker,
}

impl Grant {
    /// `person` matters only for a server with `credentials = "per_user"`.
    pub(in crate::mcp::servers) fn new(
        deployment: &Deployment,
        config: &ServerConfig,
        url: &Url,
        person: &Person,
        tasks: TaskTracker,
    ) -> Self {
        let (storage, advice) = match config.per_user {
            true => (
                Storage::personal(deployment, &config.name, url, person),
                account::advice(deployment, &config.name, person),
            ),
            false => (
                Storage::shared(&deployment.dir, url),
                format!("it needs the person to sign in, with `intentplane login {}`", config.name),
            ),
        };
        let is_noted = config.wrapped && !config.per_user;
        Self {
            storage,
            wrapped_url: is_noted.then(|| (url_file(&deployment.dir, &config.name), url.clone())),
            advice,
            first_id: OnceLock::new(),
            configured_secret: config.oauth().and_then(|oauth| oauth.client_secret.clone()),
            tasks,
        }
    }

    /// Where a wrapped server was when it last asked for a sign-in. Only its client's entry has its URL.
    pub(super) fn last_url(state_dir: &Path, server: &str) -> Option<String> {
        std::fs::read_to_string(url_file(state_dir, server)).ok()
    }

    pub(in crate::mcp::servers) fn is_personal(&self) -> bool {
        matches!(self.storage, Storage::Store(_))
    }

    /// The access token, renewed first if it is about to expire. It is read anew for each request, so that
    /// unlinking takes effect at once in every process.
    pub(in crate::mcp::servers) async fn token(self: &Arc<Self>) -> Result<Option<String>, Failure> {
        let saved = self.storage.load().await;
        let saved =
            saved.map_err(|error| Failure::NotSent(format!("its sign-in cannot be read: {error}")))?;
        let Some((_, tokens)) = saved.session else {
            return if self.is_personal() {
                Err(Failure::NeedsSignIn(self.advice.clone()))
            } else {
                Ok(None)
            };
        };
        if self.has_changed(&saved.id) {
            return Err(Failure::NeedsSignIn(
                "the person has linked their account anew; call again".to_owned(),
            ));
        }
        if tokens.refresh.is_some() && tokens.renew_at_ms.is_some_and(|time| time <= host::now_ms()) {
            return Ok(Some(
                self.replace(Some(tokens.access.clone()), None, true).await.unwrap_or(tokens.access),
            ));
        }
        Ok(Some(tokens.access))
    }

    /// One account's session with the server must not go on under another account.
    fn has_changed(&self, id: &str) -> bool {
        self.is_personal() && self.first_id.get_or_init(|| id.to_owned()) != id
    }

    /// After the server has refused `token`: another one to try.
    pub(in crate::mcp::servers) async fn rejected(
        self: &Arc<Self>,
        token: Option<String>,
        challenge: String,
        may_renew: bool,
    ) -> Result<String, Failure> {
        self.replace(token, Some(challenge), may_renew).await.map_err(|error| match error {
            TokenError::Rejected(_) => Failure::NeedsSignIn(self.advice.clone()),
            TokenError::Temporary(cause) => {
                Failure::NotSent(format!("its sign-in could not be renewed: {cause}"))
            }
        })
    }

    /// In a task of its own: a refresh token may work only once, so its successor must be saved
    /// even if the call that needed it is cancelled.
    async fn replace(
        self: &Arc<Self>,
        old: Option<String>,
        challenge: Option<String>,
        may_renew: bool,
    ) -> Result<String, TokenError> {
        let grant = self.clone();
        let task = self.tasks.spawn(async move {
            let lock = grant.storage.lock().await.map_err(temporary)?;
            let renewed = grant.renew(&lock, old, challenge, may_renew).await;
            grant.storage.unlock(lock).await;
            renewed
        });
        task.await.map_err(|error| TokenError::Temporary(error.to_string()))?
    }

    async fn renew(
        &self,
        lock: &Lock,
        old: Option<String>,
        challenge: Option<String>,
        may_renew: bool,
    ) -> Result<String, TokenError> {
        if let Some((file, url)) = &self.wrapped_url {
            crate::atomic_file::write(file, url.as_str()).map_err(temporary)?;
        }
        let mut saved = self.storage.load().await.map_err(temporary)?;
        let nothing = || TokenError::Rejected(String::new());
        if self.has_changed(&saved.id) {
            return Err(nothing());
        }
        let renewed = match saved.session.as_mut().filter(|_| may_renew) {
            // Another request has renewed it meanwhile.
            Some((_, tokens)) if Some(&tokens.access) != old.as_ref() => return Ok(tokens.access.clone()),
            Some((client, tokens)) if let Some(refresh) = tokens.refresh.clone() => {
                match client.refresh(self.secret()?, refresh.clone()).await {
                    Ok(new) => {
                        *tokens = Tokens { refresh: new.refresh.or(Some(refresh)), ..new };
                        Ok(tokens.access.clone())
                    }
                    Err(TokenError::Rejected(cause)) => {
                        tokens.refresh = None;
                        Err(TokenError::Rejected(cause))
                    }
                    Err(temporary) => Err(temporary),
                }
            }
            _ => Err(nothing()),
        };
        saved.is_refused = matches!(renewed, Err(TokenError::Rejected(_)));
        saved.challenge = challenge.unwrap_or(saved.challenge);
        self.storage.update(&saved, lock).await.map_err(temporary).and(renewed)
    }

    /// Deletes the tokens, and tells their issuer. Says whether there were any.
    pub(super) async fn forget(&self) -> io::Result<bool> {
        let session = self.storage.load().await?.session;
        let existed = self.storage.remove().await?;
        if let Some((client, tokens)) = session
            && let Err(cause) = client.revoke(self.secret().ok().flatten(), tokens).await
        {
            tracing::warn!("the tokens are deleted, but their issuer did not revoke them: {cause}");
        }
        Ok(existed)
    }

    pub(super) fn secret(&self) -> Result<Option<String>, TokenError> {
        self.configured_secret
            .as_ref()
            .map(Template::expand)
            .transpose()
            .map_err(|unset| TokenError::Temporary(unset.to_string()))
    }
}

fn temporary(error: io::Error) -> TokenError {
    TokenError::Temporary(error.to_string())
}

fn url_file(state_dir: &Path, server: &str) -> PathBuf {
    state_dir.join(FOLDER).join(format!("{}.url", hex::encode(Sha256::digest(server))))
}
