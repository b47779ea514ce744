//! From an identity provider's token to the mandate of the person whom it names.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use sha2::{Digest, Sha256};

use crate::config::Config;
use crate::decide::{Denial, DenialCode, UNNAMED_PRINCIPAL, VerifiedMandate};
use crate::host;
use crate::identity::KeySet;
use crate::provider::Provider;

/// How many verified tokens are remembered.
const MAX_REMEMBERED: usize = 8192;

#[derive(Clone)]
struct Remembered {
    mandate: VerifiedMandate,
    /// When the token expires or the budget window ends.
    until_ms: i64,
    /// The token is verified again once the provider has other keys than these.
    keys: Arc<KeySet>,
}

pub(super) struct People {
    pub(super) provider: Arc<Provider>,
    config: Arc<Config>,
    /// By the token's hash.
    remembered: Mutex<HashMap<[u8; 32], Remembered>>,
}

impl People {
    pub(super) fn of(config: &Arc<Config>) -> Option<Self> {
        let provider = Arc::new(Provider::new(config.identity.as_ref()?));
        Some(Self { provider, config: Arc::clone(config), remembered: Mutex::default() })
    }

    pub(super) async fn mandate(&self, token: &str) -> Result<VerifiedMandate, Denial> {
        let hash: [u8; 32] = Sha256::digest(token).into();
        let known = host::lock(&self.remembered).get(&hash).cloned();
        if let Some(known) = known.filter(|known| host::now_ms() < known.until_ms)
            && Arc::ptr_eq(&known.keys, &self.provider.keys().await?)
        {
            return Ok(known.mandate);
        }
        let identity = &self.provider.identity;
        let (claims, keys) = self.provider.verify(token, &identity.audience).await?;
        let now_ms = host::now_ms();
        let mandate = claims.mandate(&identity.principal_claim, &identity.groups_claim, |name, groups| {
            // They would get the claims and records of whoever runs the config.
            if name == UNNAMED_PRINCIPAL && self.config.mandate.principal == name {
                let reason = format!(
                    "the token names `{name}`, which is also the default of `[mandate] principal`; \
                     the gateway's administrator can set that to another name"
                );
                return Err(Denial::new(DenialCode::InvalidMandate, reason));
            }
            self.config.mandate_of_person(name, groups, now_ms).map_err(|error| {
                Denial::new(DenialCode::InvalidMandate, format!("the budget window has no end: {error}"))
            })
        })?;
        let mut remembered = host::lock(&self.remembered);
        if remembered.len() >= MAX_REMEMBERED {
            remembered.clear();
        }
        let until_ms = claims.expires_ms().min(mandate.expires_ms());
        remembered.insert(hash, Remembered { mandate: mandate.clone(), until_ms, keys });
        Ok(mandate)
    }
}
