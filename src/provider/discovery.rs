//! Fetching a provider's metadata (OpenID Connect Discovery, or RFC 8414) and its keys.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::{Request, StatusCode, header};
use serde::Deserialize;
use url::Url;

use crate::config::Identity;
use crate::identity::KeySet;
use crate::text::excerpt;
use crate::web;

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_DOCUMENT_BYTES: usize = 1024 * 1024;

#[derive(Default, Deserialize)]
pub(super) struct Metadata {
    issuer: String,
    jwks_uri: Option<String>,
    pub(super) authorization_endpoint: Option<String>,
    pub(super) token_endpoint: Option<String>,
    pub(super) userinfo_endpoint: Option<String>,
    pub(super) token_endpoint_auth_methods_supported: Option<Vec<String>>,
    #[serde(default)]
    pub(super) authorization_response_iss_parameter_supported: bool,
}

impl Metadata {
    /// The address that it gives as `name`. Only a provider on loopback may do without TLS.
    pub(super) fn endpoint(&self, name: &str, address: Option<&str>) -> Result<Url, String> {
        let address = address.ok_or_else(|| format!("its metadata has no `{name}`"))?;
        let is_plain_allowed = Url::parse(&self.issuer).is_ok_and(|issuer| issuer.scheme() == "http");
        Identity::secure_url(address)
            .filter(|url| url.scheme() == "https" || is_plain_allowed)
            .ok_or_else(|| format!("its `{name}`, `{}`, is not an https:// address", excerpt(address, 200)))
    }
}

/// Follows no redirect.
pub(super) async fn send(
    request: hyper::http::request::Builder,
    body: String,
) -> Result<(StatusCode, Bytes), String> {
    let place = request.uri_ref().map(ToString::to_string).unwrap_or_default();
    let exchange = async {
        let request = request.header(header::ACCEPT, "application/json");
        let response = web::send(request, body.into()).await.map_err(|error| error.to_string())?;
        let status = response.status();
        let body = Limited::new(response.into_body(), MAX_DOCUMENT_BYTES).collect().await;
        Ok::<_, String>((status, body.map_err(|error| error.to_string())?.to_bytes()))
    };
    let late = |_| Err(format!("no answer within {} s", TIMEOUT.as_secs()));
    tokio::time::timeout(TIMEOUT, exchange)
        .await
        .unwrap_or_else(late)
        .map_err(|cause| format!("{place}: {cause}"))
}

async fn metadata(issuer: &str) -> Result<Metadata, String> {
    let url = Url::parse(issuer).map_err(|error| error.to_string())?;
    let (origin, path) = (url.origin().ascii_serialization(), url.path().trim_end_matches('/'));
    let mut places = vec![format!("{origin}{path}/.well-known/openid-configuration")];
    places.push(format!("{origin}/.well-known/oauth-authorization-server{path}"));
    places.extend((!path.is_empty()).then(|| format!("{origin}/.well-known/openid-configuration{path}")));
    let mut first_fault = None;
    for place in places {
        let (status, body) = send(Request::get(&place), String::new()).await?;
        let fault = match serde_json::from_slice::<Metadata>(&body) {
            _ if !status.is_success() => format!("{place} answers {status}"),
            Ok(metadata) if metadata.issuer == issuer => return Ok(metadata),
            Ok(other) => {
                return Err(format!(
                    "{place} names the issuer `{}`, and `[identity] issuer` must be exactly that",
                    excerpt(&other.issuer, 200)
                ));
            }
            Err(_) => format!("{place} is not a provider's metadata"),
        };
        first_fault.get_or_insert(fault);
    }
    Err(first_fault.unwrap_or_default())
}

pub(super) async fn fetch(issuer: &str) -> Result<(Metadata, KeySet), String> {
    let metadata = metadata(issuer).await?;
    let place = metadata.endpoint("jwks_uri", metadata.jwks_uri.as_deref())?;
    let (status, body) = send(Request::get(place.as_str()), String::new()).await?;
    if !status.is_success() {
        return Err(format!("{place} answers {status}"));
    }
    let keys = KeySet::read(&body).map_err(|_| format!("{place} is not a set of keys"))?;
    if keys.is_empty() {
        tracing::warn!("{place} has no RS256 or ES256 key, so nobody can sign in");
    }
    Ok((metadata, keys))
}
