//! Signing an approver in through the identity provider. They then see what their passkey's sign-in would show, and
//! each signature still takes the passkey.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::runtime::Handle;

use super::sign_in::SignedIn;
use super::{ApiError, Console, Reply};
use crate::host;
use crate::identity::{Approver, Credential};
use crate::provider::{Provider, ProviderError};
use crate::text::excerpt;

impl From<ProviderError> for ApiError {
    fn from(error: ProviderError) -> Self {
        Self::refused(format!("You are not signed in: {error}."))
    }
}

impl Console {
    /// Only a signed config counts, or whoever could edit the file could name a provider of their own.
    fn provider(&self) -> Result<Provider, ApiError> {
        let config = self.deployment()?.config;
        let identity = config.identity.as_ref().filter(|identity| identity.client_id.is_some());
        let identity =
            identity.ok_or_else(|| ApiError::refused("The config has no `[identity] client_id`."))?;
        if !self.queue.config_is_signed(&config)? {
            return Err(ApiError::refused(
                "The config is not signed as it is now, so sign in with a passkey.",
            ));
        }
        Ok(Provider::new(identity))
    }
}

/// The provider's host, for the page's button.
pub(super) fn offer(console: &Console, _: IgnoredAny) -> Reply {
    let issuer = console.provider().ok().and_then(|provider| url::Url::parse(&provider.identity.issuer).ok());
    Ok(json!({"host": issuer.as_ref().and_then(url::Url::host_str)}))
}

/// The page keeps `login`, which ties the sign-in to its browser, and goes to `url`.
pub(super) fn begin(console: &Console, _: IgnoredAny) -> Reply {
    let (provider, page) = (console.provider()?, format!("{}/", console.origin));
    let (url, pending) = Handle::current().block_on(provider.begin_login(&page))?;
    let login = console.sign_ins.logins.issue(pending.expires_ms - host::now_ms(), pending)?;
    Ok(json!({"url": url.as_str(), "login": login}))
}

#[derive(Deserialize)]
pub(super) struct Return {
    login: String,
    query: String,
}

pub(super) fn finish(console: &Console, Return { login, query }: Return) -> Reply {
    let unknown = || ApiError::refused("That sign-in took too long, or began in another browser; try again.");
    let pending = console.sign_ins.logins.find(&login, true).ok_or_else(unknown)?;
    let principal = Handle::current().block_on(console.provider()?.finish_login(pending, &query))?;
    let can_sign_here =
        |it: &Approver| matches!(&it.key, Credential::Passkey(passkey) if passkey.origin == console.origin);
    let members = console.queue.roster()?.members.into_iter();
    let theirs = members.filter(|member| member.terms.name.eq_ignore_ascii_case(&principal));
    match theirs.max_by_key(can_sign_here) {
        Some(approver) => console.sign_ins.admit(SignedIn::Approver(approver.key)),
        None => Err(ApiError::refused(format!(
            "{} is not an approver. An administrator can enrol you under that name.",
            excerpt(&principal, 256)
        ))),
    }
}
