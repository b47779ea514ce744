//! Posting JSON to a webhook that the config names.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use http_body_util::Full;
use hyper::header::CONTENT_TYPE;
use hyper::http::request::Builder;
use ring::hmac;

use crate::{host, web};

const TIMEOUT: Duration = Duration::from_secs(10);
/// The least that Standard Webhooks allows.
const MIN_KEY_BYTES: usize = 24;

pub(crate) type Failure = Box<dyn std::error::Error + Send + Sync>;

/// A receiver of Standard Webhooks.
pub(crate) struct Endpoint {
    url: String,
    /// Several while one replaces another.
    keys: Vec<Vec<u8>>,
}

impl Endpoint {
    pub(crate) fn new(url: String, secrets: Option<&str>) -> Result<Self, &'static str> {
        Ok(Self { url, keys: secrets.map(keys).transpose()?.unwrap_or_default() })
    }

    /// Equal for the same address and keys, and as secret as they are.
    pub(crate) fn identity(&self) -> String {
        self.keys.iter().fold(self.url.clone(), |text, key| text + "\0" + &hex::encode(key))
    }

    fn signature(&self, id: &str, seconds: i64, body: &str) -> String {
        let content = format!("{id}.{seconds}.{body}");
        let sign = |key: &Vec<u8>| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), content.as_bytes());
        self.keys.iter().map(|key| format!("v1,{}", STANDARD.encode(sign(key)))).collect::<Vec<_>>().join(" ")
    }

    /// Every attempt at one event has the same `id`, and its own time.
    pub(crate) async fn send(&self, id: &str, body: String) -> Result<(), Failure> {
        let seconds = host::now_ms() / 1000;
        let mut request =
            hyper::Request::post(&self.url).header("webhook-id", id).header("webhook-timestamp", seconds);
        if !self.keys.is_empty() {
            request = request.header("webhook-signature", self.signature(id, seconds, &body));
        }
        send(request, body).await
    }
}

/// Reads secrets that spaces separate.
pub(crate) fn keys(secrets: &str) -> Result<Vec<Vec<u8>>, &'static str> {
    let key = |secret: &str| {
        let encoded = secret.strip_prefix("whsec_").unwrap_or(secret).trim_end_matches('=');
        STANDARD_NO_PAD.decode(encoded).ok().filter(|key| key.len() >= MIN_KEY_BYTES)
    };
    let keys: Option<Vec<_>> = secrets.split_whitespace().map(key).collect();
    keys.filter(|keys| !keys.is_empty()).ok_or(
        "`webhook_secret` must be `whsec_` and at least 24 bytes in base64; make one with \
         `echo whsec_$(openssl rand -base64 32)`",
    )
}

pub(crate) async fn post(url: &str, body: String) -> Result<(), Failure> {
    send(hyper::Request::post(url), body).await
}

async fn send(request: Builder, body: String) -> Result<(), Failure> {
    let request =
        request.header(CONTENT_TYPE, "application/json").body(Full::new(bytes::Bytes::from(body)))?;
    let client = web::Client::new(TIMEOUT, TIMEOUT)?;
    match tokio::time::timeout(TIMEOUT, client.request(request)).await??.status() {
        status if status.is_success() => Ok(()),
        status => Err(format!("it answered {status}").into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_long_enough_and_in_base64() {
        let good = format!("whsec_{}", STANDARD.encode([7; 32]));
        assert_eq!(keys(&format!("{good} {}\n", good.trim_end_matches('='))), Ok(vec![vec![7; 32]; 2]));
        for bad in ["", " ", "whsec_", "whsec_c2hvcnQ=", "four unrelated test words"] {
            assert!(keys(bad).is_err(), "{bad}");
        }
    }
}
