//! Requests to an authorization server: its documents, and its token endpoint through the `oauth2` crate.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use hyper::{StatusCode, header};
use oauth2::basic::{
    BasicErrorResponse, BasicRevocationErrorResponse, BasicTokenIntrospectionResponse, BasicTokenType,
};
use oauth2::{
    AccessToken, AuthType, AuthorizationCode, ClientId, ClientSecret, EndpointNotSet, EndpointSet,
    HttpRequest, HttpResponse, PkceCodeVerifier, RedirectUrl, RefreshToken, RequestTokenError, Scope,
    StandardRevocableToken, TokenResponse, TokenUrl,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::form_urlencoded;

use crate::mcp::servers::http_body;
use crate::{host, text, web};

const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_DOCUMENT_BYTES: usize = 1024 * 1024;
/// A token is renewed this long before it expires, or half way through a shorter life.
const RENEWAL_MARGIN_MS: i64 = 30_000;

type OAuthClient<HasTokenUrl> = oauth2::Client<
    BasicErrorResponse,
    Issued,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    HasTokenUrl,
>;

/// Who we are to one authorization server.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Registration {
    pub(super) issuer: String,
    pub(super) token_endpoint: String,
    pub(super) revocation_endpoint: Option<String>,
    pub(super) resource: String,
    pub(super) id: String,
    /// One that the server issued on registration. One from the config is never copied here.
    pub(super) secret: Option<String>,
    pub(super) sends_secret_in_body: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Tokens {
    pub(super) access: String,
    pub(super) refresh: Option<String>,
    pub(super) renew_at_ms: Option<i64>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum TokenError {
    /// The server said no, and will again.
    #[error("{0}")]
    Rejected(String),
    #[error("{0}")]
    Temporary(String),
}

/// A token response. The crate's own type refuses one without `token_type`, or with `expires_in` in quotes.
#[derive(Debug, Serialize, Deserialize)]
struct Issued {
    access_token: AccessToken,
    refresh_token: Option<RefreshToken>,
    expires_in: Option<serde_json::Value>,
}

impl TokenResponse for Issued {
    type TokenType = BasicTokenType;

    fn access_token(&self) -> &AccessToken {
        &self.access_token
    }

    fn token_type(&self) -> &BasicTokenType {
        &BasicTokenType::Bearer
    }

    fn expires_in(&self) -> Option<Duration> {
        let seconds =
            self.expires_in.as_ref().and_then(|it| it.as_u64().or_else(|| it.as_str()?.parse().ok()));
        seconds.filter(|seconds| *seconds > 0).map(Duration::from_secs)
    }

    fn refresh_token(&self) -> Option<&RefreshToken> {
        self.refresh_token.as_ref()
    }

    fn scopes(&self) -> Option<&Vec<Scope>> {
        None
    }
}

impl Registration {
    pub(super) async fn exchange_code(
        &self,
        configured_secret: Option<String>,
        code: String,
        redirect: RedirectUrl,
        verifier: PkceCodeVerifier,
    ) -> Result<Tokens, TokenError> {
        let client = self.client(configured_secret)?.set_redirect_uri(redirect);
        let request = client.exchange_code(AuthorizationCode::new(code)).set_pkce_verifier(verifier);
        tokens(request.add_extra_param("resource", &self.resource).request_async(&send).await)
    }

    pub(super) async fn refresh(
        &self,
        configured_secret: Option<String>,
        token: String,
    ) -> Result<Tokens, TokenError> {
        let (client, token) = (self.client(configured_secret)?, RefreshToken::new(token));
        let request = client.exchange_refresh_token(&token).add_extra_param("resource", &self.resource);
        tokens(request.request_async(&send).await)
    }

    /// RFC 7009, if the issuer offers it. The crate's own request refuses an issuer on loopback.
    pub(super) async fn revoke(
        &self,
        configured_secret: Option<String>,
        tokens: Tokens,
    ) -> Result<(), TokenError> {
        let Some(endpoint) = &self.revocation_endpoint else { return Ok(()) };
        let mut request =
            hyper::Request::post(endpoint).header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
        let mut form =
            vec![("token", tokens.refresh.unwrap_or(tokens.access)), ("client_id", self.id.clone())];
        match self.secret.clone().or(configured_secret) {
            Some(secret) if self.sends_secret_in_body => form.push(("client_secret", secret)),
            Some(secret) => {
                let [id, secret] = [&self.id, &secret]
                    .map(|it| String::from_iter(form_urlencoded::byte_serialize(it.as_bytes())));
                let credentials = BASE64.encode(format!("{id}:{secret}"));
                request = request.header(header::AUTHORIZATION, format!("Basic {credentials}"));
            }
            None => {}
        }
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        send(request.body(body.into_bytes()).map_err(|error| TokenError::Temporary(error.to_string()))?)
            .await
            .map(drop)
    }

    fn client(&self, configured_secret: Option<String>) -> Result<OAuthClient<EndpointSet>, TokenError> {
        let endpoint = TokenUrl::new(self.token_endpoint.clone())
            .map_err(|error| TokenError::Rejected(error.to_string()))?;
        let auth_type = if self.sends_secret_in_body { AuthType::RequestBody } else { AuthType::BasicAuth };
        let client = OAuthClient::<EndpointNotSet>::new(ClientId::new(self.id.clone()));
        let client = client.set_token_uri(endpoint).set_auth_type(auth_type);
        Ok(match self.secret.clone().or(configured_secret) {
            Some(secret) => client.set_client_secret(ClientSecret::new(secret)),
            None => client,
        })
    }
}

fn tokens(
    response: Result<Issued, RequestTokenError<TokenError, BasicErrorResponse>>,
) -> Result<Tokens, TokenError> {
    let issued = response.map_err(|error| match error {
        RequestTokenError::Request(error) => error,
        _ => TokenError::Temporary("the answer holds no token".to_owned()),
    })?;
    let life_ms = issued.expires_in().map(|life| i64::try_from(life.as_millis()).unwrap_or(i64::MAX));
    Ok(Tokens {
        access: issued.access_token.into_secret(),
        refresh: issued.refresh_token.map(RefreshToken::into_secret),
        renew_at_ms: life_ms
            .map(|life| host::now_ms().saturating_add(life - RENEWAL_MARGIN_MS.min(life / 2))),
    })
}

/// Gives a successful response's body. Redirects are not followed.
///
/// Errors are told apart here, since the crate does not report their status and some servers send theirs with a 200.
async fn send(request: HttpRequest) -> Result<HttpResponse, TokenError> {
    #[derive(Deserialize)]
    struct Refusal {
        error: String,
    }
    let temporary = |error: &dyn std::error::Error| TokenError::Temporary(error.to_string());
    let (head, body) = request.into_parts();
    let mut request = hyper::Request::builder().method(head.method).uri(head.uri);
    request.headers_mut().into_iter().for_each(|headers| headers.clone_from(&head.headers));
    let exchange = async {
        let response = web::send(request, body.into()).await.map_err(|error| temporary(&error))?;
        let status = response.status();
        let body = http_body::read_body(response, MAX_DOCUMENT_BYTES, &Default::default()).await;
        Ok::<_, TokenError>((status, body.map_err(|error| temporary(&error))?.bytes))
    };
    let answered = tokio::time::timeout(TIMEOUT, exchange).await;
    let (status, body) = answered.map_err(|_| TokenError::Temporary("no answer".to_owned()))??;
    let Ok(Refusal { error }) = serde_json::from_slice(&body) else {
        return if status.is_success() {
            Ok(HttpResponse::new(body))
        } else {
            Err(TokenError::Temporary(format!("HTTP {status}")))
        };
    };
    let cause = format!("HTTP {status}, {}", text::excerpt(&error, 60));
    match status {
        StatusCode::OK | StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED => {
            Err(TokenError::Rejected(cause))
        }
        _ => Err(TokenError::Temporary(cause)),
    }
}

/// Sends a request and reads a JSON document.
pub(super) async fn fetch<T: DeserializeOwned>(
    request: hyper::http::request::Builder,
    body: String,
) -> Result<T, TokenError> {
    let request = request.header(header::ACCEPT, "application/json").body(body.into_bytes());
    let response = send(request.map_err(|error| TokenError::Temporary(error.to_string()))?).await?;
    serde_json::from_slice(response.body())
        .map_err(|_| TokenError::Temporary("not the expected document".to_owned()))
}
