//! Finding out who is at a browser: OpenID Connect's authorization code flow, with PKCE, state and nonce.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use hyper::{Request, header};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use url::{Url, form_urlencoded};

use super::discovery::{self, Metadata};
use super::{Provider, ProviderError};
use crate::decide::{Denial, DenialCode};
use crate::host;
use crate::identity::Claims;
use crate::text::excerpt;

/// How long a person has to sign in at the provider.
const LOGIN_MS: i64 = 10 * 60 * 1000;

/// A login that has begun. The caller keeps it secret, and ties it to the one browser that began it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PendingLogin {
    state: String,
    nonce: String,
    verifier: String,
    redirect_uri: String,
    pub(crate) expires_ms: i64,
}

#[derive(Default, Deserialize)]
struct Tokens {
    id_token: Option<String>,
    access_token: Option<String>,
    error: Option<String>,
    error_description: Option<String>,
}

fn refused(reason: impl Into<String>) -> ProviderError {
    Denial::new(DenialCode::InvalidMandate, reason).into()
}

fn refused_by_provider(error: &str, description: Option<&String>) -> ProviderError {
    let said = description.map_or_else(|| error.to_owned(), |description| format!("{error}: {description}"));
    refused(format!("the identity provider refused the sign-in: {}", excerpt(&said, 300)))
}

impl Provider {
    fn client_id(&self) -> Result<&str, ProviderError> {
        let missing = || refused("signing in from a browser needs `client_id` in the config's `[identity]`");
        self.identity.client_id.as_deref().ok_or_else(missing)
    }

    /// Where to send the browser. The provider sends it back to `redirect_uri`.
    pub(crate) async fn begin_login(&self, redirect_uri: &str) -> Result<(Url, PendingLogin), ProviderError> {
        let (client_id, metadata) = (self.client_id()?, self.cache.current().await?.metadata);
        let mut url = metadata
            .endpoint("authorization_endpoint", metadata.authorization_endpoint.as_deref())
            .map_err(ProviderError::Unavailable)?;
        let secret = || host::random::<32>().map(hex::encode).map_err(|error| refused(error.to_string()));
        let login = PendingLogin {
            state: secret()?,
            nonce: secret()?,
            verifier: secret()?,
            redirect_uri: redirect_uri.to_owned(),
            expires_ms: host::now_ms() + LOGIN_MS,
        };
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", client_id),
            ("redirect_uri", redirect_uri),
            ("scope", "openid email profile"),
            ("state", &login.state),
            ("nonce", &login.nonce),
            ("code_challenge", &URL_SAFE_NO_PAD.encode(Sha256::digest(&login.verifier))),
            ("code_challenge_method", "S256"),
        ]);
        Ok((url, login))
    }

    /// The principal of whoever signed in. `query` is the one with which the browser came back.
    pub(crate) async fn finish_login(
        &self,
        login: PendingLogin,
        query: &str,
    ) -> Result<String, ProviderError> {
        let reply: HashMap<String, String> =
            form_urlencoded::parse(query.trim_start_matches('?').as_bytes()).into_owned().collect();
        if reply.get("state").map(Sha256::digest) != Some(Sha256::digest(&login.state)) {
            return Err(refused("this sign-in was not begun in this browser; try again"));
        }
        if host::now_ms() >= login.expires_ms {
            return Err(refused("the sign-in took too long; try again"));
        }
        if let Some(error) = reply.get("error") {
            return Err(refused_by_provider(error, reply.get("error_description")));
        }
        let (client_id, metadata) = (self.client_id()?, self.cache.current().await?.metadata);
        let is_from_provider = match reply.get("iss") {
            Some(issuer) => *issuer == self.identity.issuer,
            None => !metadata.authorization_response_iss_parameter_supported,
        };
        let code = reply.get("code").filter(|_| is_from_provider);
        let code = code.ok_or_else(|| refused("the answer to the sign-in is not the identity provider's"))?;
        let tokens = self.redeem(&metadata, &login, code).await?;
        let id_token = tokens.id_token.ok_or_else(|| refused("the identity provider sent no ID token"))?;
        let (verified, _) = self.verify(&id_token, client_id).await?;
        let claims = verified.claims();
        if claims.text("nonce") != Some(&login.nonce) || claims.text("azp").is_some_and(|it| it != client_id)
        {
            return Err(refused("the ID token belongs to another sign-in"));
        }
        let claim = &self.identity.principal_claim;
        // A provider need not repeat in the ID token what its UserInfo endpoint says.
        match tokens.access_token.filter(|_| !claims.has(claim) && metadata.userinfo_endpoint.is_some()) {
            Some(token) => Ok(user_info(&metadata, &token, claims.text("sub")).await?.principal(claim)?),
            None => Ok(claims.principal(claim)?),
        }
    }

    async fn redeem(
        &self,
        metadata: &Metadata,
        login: &PendingLogin,
        code: &str,
    ) -> Result<Tokens, ProviderError> {
        let client_id = self.client_id()?;
        let place = metadata.endpoint("token_endpoint", metadata.token_endpoint.as_deref());
        let place = place.map_err(ProviderError::Unavailable)?;
        let secret = self.identity.client_secret.as_ref().map(|secret| secret.expand()).transpose();
        let secret = secret.map_err(|unset| refused(format!("`[identity] client_secret`: {unset}")))?;
        let mut request =
            Request::post(place.as_str()).header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
        let mut form = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &login.redirect_uri),
            ("code_verifier", &login.verifier),
        ];
        let methods = metadata.token_endpoint_auth_methods_supported.as_ref();
        let takes_basic = methods.is_none_or(|methods| methods.iter().any(|it| it == "client_secret_basic"));
        match secret.as_deref() {
            Some(secret) if takes_basic => {
                let [name, password] = [client_id, secret]
                    .map(|text| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>());
                let credentials = STANDARD.encode(format!("{name}:{password}"));
                request = request.header(header::AUTHORIZATION, format!("Basic {credentials}"));
            }
            Some(secret) => form.extend([("client_id", client_id), ("client_secret", secret)]),
            None => form.push(("client_id", client_id)),
        }
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        let (status, body) = discovery::send(request, form).await.map_err(ProviderError::Unavailable)?;
        let tokens: Tokens = serde_json::from_slice(&body).unwrap_or_default();
        match &tokens.error {
            Some(error) => Err(refused_by_provider(error, tokens.error_description.as_ref())),
            None if status.is_success() => Ok(tokens),
            None => Err(ProviderError::Unavailable(format!("{place} answers {status}"))),
        }
    }
}

async fn user_info(metadata: &Metadata, token: &str, subject: Option<&str>) -> Result<Claims, ProviderError> {
    let place = metadata.endpoint("userinfo_endpoint", metadata.userinfo_endpoint.as_deref());
    let place = place.map_err(ProviderError::Unavailable)?;
    let request = Request::get(place.as_str()).header(header::AUTHORIZATION, format!("Bearer {token}"));
    let (status, body) = discovery::send(request, String::new()).await.map_err(ProviderError::Unavailable)?;
    let is_theirs =
        |claims: &Claims| status.is_success() && subject.is_some() && claims.text("sub") == subject;
    let claims = serde_json::from_slice(&body).ok().filter(is_theirs);
    claims.ok_or_else(|| refused(format!("{place} does not say who signed in ({status})")))
}
