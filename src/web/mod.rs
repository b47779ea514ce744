//! The HTTP client that every outgoing request uses.
//!
//! It speaks HTTP/1.1, trusts the system's certificates, and goes through the proxy that the environment names.

mod connector;
mod proxy;

use std::error::Error;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::{Body, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::{Request, Response, StatusCode, Uri};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::host;
use connector::Connector;
use proxy::Proxies;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Below the five seconds after which Node and uvicorn hang up: a call sent into a connection that is
/// being closed would have an unknown outcome.
const IDLE_TIMEOUT: Duration = Duration::from_secs(3);
/// Names a file of further certificates. Clients written for Node.js use it, and we connect in their place.
const EXTRA_CERTIFICATES: &str = "NODE_EXTRA_CA_CERTS";

#[derive(Debug, thiserror::Error)]
pub(crate) enum RequestError {
    /// No byte of the request reached the server.
    #[error("{0}")]
    NotSent(String),
    /// The server may have acted on it.
    #[error("{0}")]
    Broken(String),
}

pub(crate) struct Client<B> {
    http: legacy::Client<HttpsConnector<Connector>, B>,
    connector: Connector,
    proxies: Arc<Proxies>,
}

impl<B> Client<B>
where
    B: Body<Data: Send, Error: Into<Box<dyn Error + Send + Sync>>> + Send + Unpin + 'static,
{
    pub(crate) fn new(connect_timeout: Duration, idle_timeout: Duration) -> Result<Self, rustls::Error> {
        let tls = ClientConfig::builder_with_provider(host::tls_provider())
            .with_safe_default_protocol_versions()?;
        let tls = Arc::new(tls.with_root_certificates(root_certificates()).with_no_client_auth());
        let proxies = Arc::new(proxies());
        let connector = Connector::new(proxies.clone(), tls.clone(), connect_timeout);
        let mut builder = legacy::Client::builder(TokioExecutor::new());
        builder.pool_timer(TokioTimer::new()).pool_idle_timeout(idle_timeout);
        Ok(Self { http: builder.build(HttpsConnector::from((connector.clone(), tls))), connector, proxies })
    }

    /// A connection to an `https` address, on which the caller speaks TLS.
    pub(crate) async fn tunnel(
        &self,
        target: Uri,
    ) -> Result<impl AsyncRead + AsyncWrite + Unpin + Send + use<B>, Box<dyn Error + Send + Sync>> {
        Ok(TokioIo::new(self.connector.clone().connect(target).await?))
    }

    pub(crate) async fn request(&self, mut request: Request<B>) -> Result<Response<Incoming>, RequestError> {
        let proxy =
            self.proxies.route(request.uri()).map_err(|error| RequestError::NotSent(error.to_string()))?;
        // In a tunnel the server would get this header, so there it goes with the CONNECT instead.
        let is_forwarded = proxy.is_some() && request.uri().scheme_str() == Some("http");
        request.headers_mut().remove(header::PROXY_AUTHORIZATION);
        if let Some(credentials) =
            proxy.as_ref().and_then(|proxy| proxy.basic_auth()).filter(|_| is_forwarded)
        {
            request.headers_mut().insert(header::PROXY_AUTHORIZATION, credentials.clone());
        }
        let through = proxy.map(|proxy| format!(" (through the proxy {})", proxy.uri())).unwrap_or_default();
        match self.http.request(request).await {
            Ok(response)
                if is_forwarded && response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED =>
            {
                Err(RequestError::NotSent(format!("proxy authorization required{through}")))
            }
            Ok(response) => Ok(response),
            Err(error) => {
                let root =
                    std::iter::successors(Some(&error as &dyn Error), |error| (*error).source()).last();
                let cause = format!("{}{through}", root.unwrap_or(&error));
                Err(if error.is_connect() {
                    RequestError::NotSent(cause)
                } else {
                    RequestError::Broken(cause)
                })
            }
        }
    }
}

fn proxies() -> Proxies {
    Proxies::read(|name| host::variable(name)?.into_string().ok())
}

/// Whether the environment rules out a direct connection to this address.
pub(crate) fn is_proxied(target: &Uri) -> bool {
    !matches!(proxies().route(target), Ok(None))
}

/// Sends a request whose whole body is at hand, on a client that the process shares.
pub(crate) async fn send(
    request: hyper::http::request::Builder,
    body: Bytes,
) -> Result<Response<Incoming>, RequestError> {
    static CLIENT: LazyLock<Result<Client<Full<Bytes>>, rustls::Error>> =
        LazyLock::new(|| Client::new(CONNECT_TIMEOUT, IDLE_TIMEOUT));
    let mut request =
        request.body(Full::new(body)).map_err(|error| RequestError::NotSent(error.to_string()))?;
    let agent = HeaderValue::from_static(concat!("intentplane/", env!("CARGO_PKG_VERSION")));
    request.headers_mut().entry(header::USER_AGENT).or_insert(agent);
    CLIENT.as_ref().map_err(|error| RequestError::NotSent(error.to_string()))?.request(request).await
}

/// A machine without any certificates can still reach plain HTTP.
fn root_certificates() -> RootCertStore {
    let (mut roots, system) = (RootCertStore::empty(), rustls_native_certs::load_native_certs());
    system.errors.iter().for_each(|error| tracing::warn!("some certificates cannot be read: {error}"));
    roots.add_parsable_certificates(system.certs);
    if let Some(file) = host::variable(EXTRA_CERTIFICATES) {
        match CertificateDer::pem_file_iter(&file).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
            Ok(extra) => drop(roots.add_parsable_certificates(extra)),
            Err(error) => {
                tracing::warn!("{EXTRA_CERTIFICATES} names {}, which cannot be read: {error}", file.display())
            }
        }
    }
    if roots.is_empty() {
        tracing::warn!("this machine has no trusted certificates, so no https address will work");
    }
    roots
}
