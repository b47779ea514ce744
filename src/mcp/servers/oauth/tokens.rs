//! Talking to an authorization server, and to its token endpoint above all.

use std::time::Duration;

use base64::Engine;
use hyper::{StatusCode, header};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::form_urlencoded;

use crate::mcp::servers::web;
use crate::{host, text};

const PATIENCE: Duration = Duration::from_secs(20);
const MAX_DOCUMENT_BYTES: usize = 1024 * 1024;
/// A token is renewed this long before it expires, or half way through a shorter life.
const RENEWAL_MARGIN_MS: i64 = 30_000;

/// Who we are to one authorization server.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Client {
    pub(super) issuer: String,
    pub(super) token_endpoint: String,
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
pub(super) enum Refusal {
    /// The server said no, and will again.
    #[error("{0}")]
    Final(String),
    #[error("{0}")]
    Passing(String),
}

impl Client {
    pub(super) async fn redeem(
        &self,
        configured_secret: Option<&str>,
        grant: &[(&str, &str)],
    ) -> Result<Tokens, Refusal> {
        #[derive(Deserialize)]
        struct Issued {
            access_token: String,
            refresh_token: Option<String>,
            expires_in: Option<serde_json::Value>,
        }
        let mut request = hyper::Request::post(&self.token_endpoint);
        let mut fields = [grant, &[("resource", &self.resource)]].concat();
        match self.secret.as_deref().or(configured_secret) {
            Some(secret) if self.sends_secret_in_body => {
                fields.extend([("client_id", &*self.id), ("client_secret", secret)])
            }
            Some(secret) => {
                let encode =
                    |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
                let pair = base64::engine::general_purpose::STANDARD.encode(format!(
                    "{}:{}",
                    encode(&self.id),
                    encode(secret)
                ));
                request = request.header(header::AUTHORIZATION, format!("Basic {pair}"));
            }
            None => fields.push(("client_id", &self.id)),
        }
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let issued: Issued =
            fetch(request.header(header::CONTENT_TYPE, "application/x-www-form-urlencoded"), form).await?;
        let seconds = issued.expires_in.and_then(|it| it.as_i64().or_else(|| it.as_str()?.parse().ok()));
        let life_ms = seconds.filter(|seconds| *seconds > 0).map(|seconds| seconds.saturating_mul(1000));
        Ok(Tokens {
            access: issued.access_token,
            refresh: issued.refresh_token,
            renew_at_ms: life_ms
                .map(|life| host::now_ms().saturating_add(life - RENEWAL_MARGIN_MS.min(life / 2))),
        })
    }
}

/// Sends a request and reads a JSON document. Redirects are not followed.
pub(super) async fn fetch<T: DeserializeOwned>(
    request: hyper::http::request::Builder,
    body: String,
) -> Result<T, Refusal> {
    let exchange = async {
        let request = request.header(header::ACCEPT, "application/json").body(body.into());
        let response = web::send(request).await.map_err(|broken| broken.cause)?;
        Ok::<_, String>((response.status(), web::body(response, MAX_DOCUMENT_BYTES).await?))
    };
    let answered =
        tokio::time::timeout(PATIENCE, exchange).await.unwrap_or_else(|_| Err("no answer".to_owned()));
    let (status, body) = answered.map_err(Refusal::Passing)?;
    if status.is_success()
        && let Ok(document) = serde_json::from_slice(&body)
    {
        return Ok(document);
    }
    let document: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
    let error = document.get("error").and_then(serde_json::Value::as_str);
    let cause = format!("HTTP {status}, {}", text::excerpt(error.unwrap_or("not the expected document"), 60));
    let is_final = error.is_some()
        && matches!(status, StatusCode::OK | StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED);
    Err(if is_final { Refusal::Final(cause) } else { Refusal::Passing(cause) })
}
