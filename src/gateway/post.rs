//! Posting JSON to a webhook that the config names.

use std::time::Duration;

use http_body_util::Full;
use hyper::header::CONTENT_TYPE;
use hyper_rustls::{ConfigBuilderExt, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;

const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) type Failure = Box<dyn std::error::Error + Send + Sync>;

pub(super) async fn json(url: &str, body: String) -> Result<(), Failure> {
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
    match tokio::time::timeout(TIMEOUT, client.request(request)).await??.status() {
        status if status.is_success() => Ok(()),
        status => Err(format!("it answered {status}").into()),
    }
}
