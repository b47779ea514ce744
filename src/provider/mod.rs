//! The identity provider that `[identity]` names: checking its tokens, and signing a person in through a browser.

mod discovery;
mod keys;
mod login;

use std::sync::Arc;

pub(crate) use login::PendingLogin;

use crate::config::Identity;
use crate::decide::{Denial, DenialCode};
use crate::host;
use crate::identity::{KeySet, ProviderToken, SignatureFault, VerifiedClaims};
use keys::KeyCache;

pub(crate) struct Provider {
    pub(crate) identity: Identity,
    cache: Arc<KeyCache>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum ProviderError {
    /// Says nothing about the person or their token.
    #[error("the identity provider is unavailable: {0}")]
    Unavailable(String),
    #[error("{}", .0.reason)]
    Refused(Denial),
}

impl From<Denial> for ProviderError {
    fn from(denial: Denial) -> Self {
        Self::Refused(denial)
    }
}

impl From<ProviderError> for Denial {
    fn from(error: ProviderError) -> Self {
        match error {
            ProviderError::Refused(denial) => denial,
            unavailable => Self::new(DenialCode::ProviderUnavailable, unavailable.to_string()),
        }
    }
}

impl Provider {
    /// Asks the provider nothing yet.
    pub(crate) fn new(identity: &Identity) -> Self {
        Self { cache: KeyCache::of(&identity.issuer), identity: identity.clone() }
    }

    /// The keys that count now. While they stay the same, so does the pointer.
    pub(crate) async fn keys(&self) -> Result<Arc<KeySet>, ProviderError> {
        Ok(self.cache.current().await?.keys)
    }

    /// The claims of a token for `audience`, and the keys that it was checked with.
    pub(crate) async fn verify(
        &self,
        token: &str,
        audience: &str,
    ) -> Result<(VerifiedClaims, Arc<KeySet>), ProviderError> {
        let token = ProviderToken::read(token, &self.identity.issuer, audience, host::now_ms())?;
        let known = self.cache.current().await?;
        let fault = match token.verify(&known.keys) {
            Ok(claims) => return Ok((claims, known.keys)),
            Err(fault) => fault,
        };
        // The provider may have a new key, under a new id or an old one.
        let keys = match self.cache.fetch_unless_newer_than(Some(known.fetched)).await {
            Ok(newer) => newer.keys,
            Err(unavailable) if fault == SignatureFault::UnknownKey => return Err(unavailable),
            Err(_) => return Err(Denial::from(fault).into()),
        };
        Ok((token.verify(&keys).map_err(Denial::from)?, keys))
    }
}
