//! Telling a chat room or a pager that a request is waiting. No argument of the call leaves this way.

use std::time::Duration;

use http_body_util::Full;
use hyper::header::CONTENT_TYPE;
use hyper_rustls::{ConfigBuilderExt, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde_json::json;

use super::Desk;
use crate::identity::Request;
use crate::text::timestamp;

const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(10);
/// The pause before each attempt.
const PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_secs(2), Duration::from_secs(20)];

impl Desk {
    /// Returns at once. A request that could not be announced still waits.
    pub(in crate::gateway) fn announce(&self, request: &Request) {
        let (Some(webhook), Ok(runtime)) = (&self.settings.webhook, tokio::runtime::Handle::try_current())
        else {
            return;
        };
        let url = match webhook.expand() {
            Ok(url) => url,
            Err(unset) => return tracing::error!("`[approvals] webhook`: {unset}"),
        };
        let (id, title) = (request.id.clone(), super::sheet::title(request));
        let link = format!("{}/#/requests/{id}", self.settings.console.origin());
        let body = json!({
            // Chat services read `<…>` as a link or a mention.
            "text": format!("intentplane: {} {link}", title.replace(['<', '>', '&'], " ")),
            "id": id,
            "kind": request.subject.kind(),
            "tenant": request.tenant,
            "title": title,
            "expires": timestamp(request.expires_ms),
            "url": link,
        });
        runtime.spawn(async move {
            for pause in PAUSES {
                tokio::time::sleep(pause).await;
                // The URL is often a secret, so it is never logged.
                match tokio::time::timeout(ATTEMPT_TIMEOUT, post(&url, body.to_string())).await {
                    Ok(Ok(())) => return,
                    Ok(Err(cause)) => tracing::warn!("the webhook did not take request {id}: {cause}"),
                    Err(_) => tracing::warn!("the webhook did not take request {id} in time"),
                }
            }
        });
    }
}

async fn post(url: &str, body: String) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let request = hyper::Request::post(url).header(CONTENT_TYPE, "application/json");
    let request = request.body(Full::new(bytes::Bytes::from(body)))?;
    let provider = crate::host::tls_provider();
    let tls = rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let tls = match request.uri().scheme_str() {
        Some("https") => tls.with_native_roots()?,
        _ => tls.with_root_certificates(rustls::RootCertStore::empty()),
    };
    let connector = HttpsConnectorBuilder::new().with_tls_config(tls.with_no_client_auth());
    let client =
        Client::builder(TokioExecutor::new()).build(connector.https_or_http().enable_http1().build());
    match client.request(request).await?.status() {
        status if status.is_success() => Ok(()),
        status => Err(format!("it answered {status}").into()),
    }
}
