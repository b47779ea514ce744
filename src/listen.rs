//! Serving HTTP, with TLS unless connections can only come from this machine or from a proxy that has it.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body, Incoming};
use hyper::header::{CONNECTION, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use miette::{Context, IntoDiagnostic, Result, bail};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;
use tokio_util::task::TaskTracker;

use crate::drain;

/// Further connections wait in the kernel's queue.
const MAX_CONNECTIONS: usize = 32_768;
/// The length of that queue. Many clients connect at once when another replica stops.
const BACKLOG: u32 = 4096;
/// How often the log says that connections have to wait.
const WARNING_PAUSE: Duration = Duration::from_secs(60);
/// How long a client may take over its TLS handshake, and over each request's headers.
const HEADER_TIMEOUT: Duration = Duration::from_secs(75);
/// The pause after a failed accept, as when file descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// How long a connection stays open after the port has closed, so that a request on its way is still read.
const LINGER: Duration = Duration::from_millis(250);
/// How long the store may take to answer a readiness probe.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) const STORE_IS_AWAY: &str = "the store does not answer";

/// Says why nothing can be served, if that is so. It may block.
pub(crate) type Readiness = Arc<dyn Fn() -> Result<(), &'static str> + Send + Sync>;

#[derive(clap::Args)]
pub(crate) struct Tls {
    /// The certificate chain to serve TLS with, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Only a proxy or mesh that has TLS can reach the port: allow plain HTTP, and serve /healthz and /readyz
    #[arg(long)]
    pub(crate) behind_proxy: bool,
}

/// Reads an address from the command line.
pub(crate) fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.replacen("localhost:", "127.0.0.1:", 1).parse().map_err(|_| "expected an IP address and a port")
}

/// Reads an origin from the command line, and spells it as browsers do.
pub(crate) fn origin(text: &str) -> Result<String, &'static str> {
    let origin = url::Url::parse(text).ok().map(|url| url.origin()).filter(url::Origin::is_tuple);
    origin.map(|origin| origin.ascii_serialization()).ok_or("expected a scheme and a host")
}

fn acceptor(certificates: &Path, key: &Path) -> Result<TlsAcceptor> {
    let unreadable = |what: &str, path: &Path| format!("{}: cannot read {what} in PEM", path.display());
    let chain = CertificateDer::pem_file_iter(certificates).and_then(Iterator::collect);
    let chain = chain.into_diagnostic().wrap_err_with(|| unreadable("certificates", certificates))?;
    let key = PrivateKeyDer::from_pem_file(key)
        .into_diagnostic()
        .wrap_err_with(|| unreadable("a private key", key))?;
    let config = rustls::ServerConfig::builder_with_provider(crate::host::tls_provider())
        .with_safe_default_protocol_versions()
        .and_then(|config| config.with_no_client_auth().with_single_cert(chain, key))
        .into_diagnostic()
        .wrap_err_with(|| {
            format!("{}: cannot serve TLS with this certificate and key", certificates.display())
        })?;
    Ok(Arc::new(config).into())
}

fn open_port(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Raises the soft limit of open files, which is often 1,024, as far as the system allows.
pub(crate) fn allow_many_connections() {
    let limit = getrlimit(Resource::Nofile);
    // macOS has no hard limit, and yet may refuse more than the last.
    for wanted in [1 << 17, 10_240] {
        let wanted = limit.maximum.map_or(wanted, |hard| hard.min(wanted));
        let is_enough = limit.current.is_none_or(|soft| soft >= wanted);
        if is_enough || setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit }).is_ok() {
            return;
        }
    }
}

/// A quarter of the descriptors stays free for the store and the servers.
fn max_connections() -> usize {
    let files = getrlimit(Resource::Nofile).current.and_then(|soft| usize::try_from(soft).ok());
    files.map_or(MAX_CONNECTIONS, |files| (files / 4 * 3).min(MAX_CONNECTIONS))
}

pub(crate) struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
    probes: Option<Readiness>,
    closes_in_drain: bool,
}

impl Listener {
    pub(crate) async fn bind(address: SocketAddr, tls: &Tls) -> Result<Self> {
        let files = tls.tls_cert.as_deref().zip(tls.tls_key.as_deref());
        if files.is_none() && !tls.behind_proxy && !address.ip().to_canonical().is_loopback() {
            bail!(
                help = "give --tls-cert and --tls-key, or --behind-proxy if only a proxy that has TLS can reach it",
                "{address} can be reached from other machines, and credentials must not cross a network in the clear"
            );
        }
        let tls = files.map(|(certificates, key)| acceptor(certificates, key)).transpose()?;
        let socket = open_port(address).into_diagnostic();
        let socket = socket.wrap_err_with(|| format!("cannot listen on {address}"))?;
        Ok(Self {
            address: socket.local_addr().into_diagnostic()?,
            socket,
            tls,
            probes: None,
            closes_in_drain: true,
        })
    }

    /// Answers `/healthz` and `/readyz` by itself, to anyone.
    pub(crate) fn with_probes(self, readiness: Readiness) -> Self {
        Self { probes: Some(readiness), ..self }
    }

    pub(crate) fn open_until_exit(self) -> Self {
        Self { closes_in_drain: false, ..self }
    }

    fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    pub(crate) fn port(&self) -> u16 {
        self.address.port()
    }

    /// The scheme and the address, with no path.
    pub(crate) fn url(&self) -> String {
        format!("{}://{}", self.scheme(), self.address)
    }

    /// The origins that a browser on this machine would give a page of ours.
    pub(crate) fn local_origins(&self) -> impl Iterator<Item = String> {
        let hosts =
            ["localhost", "127.0.0.1", "[::1]"].into_iter().filter(|_| self.address.ip().is_loopback());
        hosts.filter_map(|host| origin(&format!("{}://{host}:{}", self.scheme(), self.address.port())).ok())
    }

    /// Serves until it is dropped, or until a drain has closed the port and the last response has been written.
    pub(crate) async fn serve<S, B>(self, service: S)
    where
        S: Service<Request<Incoming>, Response = Response<B>, Error = Infallible, Future: Send>,
        S: Clone + Send + 'static,
        B: Body<Data = Bytes, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Send + 'static,
    {
        let Self { socket, tls, probes, closes_in_drain, .. } = self;
        let (most, mut warned) = (max_connections(), None::<Instant>);
        let mut warn = |cause: &dyn std::fmt::Display| {
            if warned.is_none_or(|time| time.elapsed() > WARNING_PAUSE) {
                warned = Some(Instant::now());
                tracing::warn!("new connections must wait: {cause}; raise `ulimit -Hn`, or add a replica");
            }
        };
        let (permits, connections) = (Arc::new(Semaphore::new(most)), TaskTracker::new());
        let start = move |stream, permit: Option<_>, connections: &TaskTracker| {
            let serving =
                serve_connection(stream, tls.clone(), probes.clone(), service.clone(), closes_in_drain);
            connections.spawn(async move {
                let _permit = permit;
                serving.await
            });
        };
        loop {
            if permits.available_permits() == 0 {
                warn(&format!("{most} are open"));
            }
            let next = async { Some((permits.clone().acquire_owned().await.ok()?, socket.accept().await)) };
            let next = if closes_in_drain { drain::until_closing(next).await.flatten() } else { next.await };
            match next {
                Some((permit, Ok((stream, _)))) => start(stream, Some(permit), &connections),
                Some((_, Err(error))) => {
                    if error.kind() != std::io::ErrorKind::ConnectionAborted {
                        warn(&error);
                    }
                    sleep(ACCEPT_PAUSE).await;
                }
                None => break,
            }
        }
        // Closing the socket would reset the connections in the kernel's queue, whose requests have been sent.
        if let Ok(socket) = socket.into_std() {
            let queued: Vec<_> = socket.incoming().map_while(Result::ok).take(MAX_CONNECTIONS).collect();
            drop(socket);
            let adopt =
                |stream: std::net::TcpStream| stream.set_nonblocking(true).and(TcpStream::from_std(stream));
            queued.into_iter().flat_map(adopt).for_each(|stream| start(stream, None, &connections));
        }
        connections.close();
        connections.wait().await;
    }
}

async fn serve_connection<S, B>(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    probes: Option<Readiness>,
    service: S,
    closes_in_drain: bool,
) -> Option<()>
where
    S: Service<Request<Incoming>, Response = Response<B>, Error = Infallible>,
    B: Body<Data = Bytes, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + 'static,
{
    let mut closed = std::pin::pin!(async {
        drain::until_closing(std::future::pending::<()>()).await;
        sleep(LINGER).await;
    });
    let _ = stream.set_nodelay(true);
    let stream = match tls {
        None => Either::Left(stream),
        Some(tls) => tokio::select! {
            stream = timeout(HEADER_TIMEOUT, tls.accept(stream)) => Either::Right(stream.ok()?.ok()?),
            () = &mut closed, if closes_in_drain => return None,
        },
    };
    let service = service_fn(move |request: Request<Incoming>| {
        let answer = match (&probes, request.uri().path()) {
            (Some(_), "/healthz") => Either::Left(None),
            (Some(readiness), "/readyz") => Either::Left(Some(readiness.clone())),
            _ => Either::Right(service.call(request)),
        };
        async move {
            let mut response = match answer {
                Either::Left(readiness) => probe(readiness).await.map(http_body_util::Either::Left),
                Either::Right(answer) => answer.await?.map(http_body_util::Either::Right),
            };
            if drain::has_begun() {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response)
        }
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    tokio::select! {
        biased;
        _ = &mut connection => return None,
        () = closed, if closes_in_drain => connection.as_mut().graceful_shutdown(),
    }
    connection.await.ok()
}

/// Answers `/readyz`, or with nothing to check `/healthz`.
async fn probe(readiness: Option<Readiness>) -> Response<String> {
    let Some(check) = readiness else { return plain(StatusCode::OK, "ok") };
    if drain::has_begun() {
        return plain(StatusCode::SERVICE_UNAVAILABLE, "draining");
    }
    match timeout(PROBE_TIMEOUT, tokio::task::spawn_blocking(move || check())).await {
        Ok(Ok(Ok(()))) => plain(StatusCode::OK, "ready"),
        Ok(Ok(Err(cause))) => plain(StatusCode::SERVICE_UNAVAILABLE, cause),
        _ => plain(StatusCode::SERVICE_UNAVAILABLE, STORE_IS_AWAY),
    }
}

pub(crate) fn plain(status: StatusCode, line: &str) -> Response<String> {
    let mut response = Response::new(format!("{line}\n"));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    response
}
