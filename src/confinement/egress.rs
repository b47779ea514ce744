//! The proxy that is a confined server's only way out. It checks every connection, and so every redirect.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::{Method, Request, Response, StatusCode, header};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream, UnixListener};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};
use url::Url;

use crate::host::lock;
use crate::hosts::{self, Scope};
use crate::web;

const MAX_CONNECTIONS: usize = 256;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// How many refusals are kept to explain a failed call.
const MAX_REFUSALS: usize = 8;

type Reply = Response<Either<Incoming, Full<Bytes>>>;
type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Gives the list of hosts as it is at that moment.
pub(crate) type HostList = Arc<dyn Fn() -> Vec<String> + Send + Sync>;

pub(super) struct Egress {
    pub(super) gate: Arc<Gate>,
    pub(super) address: Address,
    _stop: DropGuard,
}

pub(super) enum Address {
    /// On Linux the sandbox has a network of its own, and a relay in it leads to a socket in this folder.
    Socket(tempfile::TempDir),
    Port(u16),
}

pub(super) fn socket_in(folder: &tempfile::TempDir) -> PathBuf {
    folder.path().join("proxy")
}

pub(super) struct Gate {
    list: HostList,
    /// The hosts that the calls in flight name, and whether each call was decided.
    pub(super) named: Mutex<Vec<(String, bool)>>,
    pub(super) refusals: Mutex<Vec<String>>,
}

/// As the list spells it. A tunnel does not say its scheme, so both usual ports are left out.
pub(super) fn host_of(url: &Url) -> Option<String> {
    let (name, port) = (url.host_str()?, url.port_or_known_default()?);
    Some(if [80, 443].contains(&port) { name.to_owned() } else { format!("{name}:{port}") })
}

impl Egress {
    pub(super) async fn start(list: HostList) -> io::Result<Self> {
        let gate = Arc::new(Gate { list, named: Mutex::default(), refusals: Mutex::default() });
        let stop = CancellationToken::new();
        let address = if cfg!(target_os = "macos") {
            let listener = TcpListener::bind(("127.0.0.1", 0)).await?;
            let port = listener.local_addr()?.port();
            tokio::spawn(serve(listener, gate.clone(), stop.clone()));
            Address::Port(port)
        } else {
            // A socket's path may have about 100 bytes, which TMPDIR alone can exceed.
            let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
            let folder =
                tempfile::Builder::new().prefix("intentplane-").permissions(private).tempdir_in("/tmp")?;
            tokio::spawn(serve(UnixListener::bind(socket_in(&folder))?, gate.clone(), stop.clone()));
            Address::Socket(folder)
        };
        Ok(Self { gate, address, _stop: stop.drop_guard() })
    }
}

async fn serve(mut listener: impl axum::serve::Listener, gate: Arc<Gate>, stop: CancellationToken) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let accepting = async {
        while let Ok(place) = places.clone().acquire_owned().await {
            let (stream, gate, place) = (listener.accept().await.0, gate.clone(), Arc::new(place));
            let service = hyper::service::service_fn(move |request| {
                let (gate, place) = (gate.clone(), place.clone());
                async move { Ok::<_, Infallible>(gate.answer(request, place).await) }
            });
            let connection =
                hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service);
            tokio::spawn(connection.with_upgrades());
        }
    };
    stop.run_until_cancelled(accepting).await;
}

impl Gate {
    /// `place` is kept for as long as a tunnel is open.
    async fn answer(&self, request: Request<Incoming>, place: impl Send + 'static) -> Reply {
        let is_tunnel = request.method() == Method::CONNECT;
        let target = if is_tunnel { format!("https://{}", request.uri()) } else { request.uri().to_string() };
        let Some(url) = Url::parse(&target).ok().filter(|url| is_tunnel || url.scheme() == "http") else {
            return plain(
                StatusCode::BAD_REQUEST,
                "intentplane: this is a proxy for HTTP and CONNECT".to_owned(),
            );
        };
        let addresses = match self.admit(&url).await {
            Ok(addresses) => addresses,
            Err(refusal) => {
                let mut refusals = lock(&self.refusals);
                if refusals.len() < MAX_REFUSALS && !refusals.contains(&refusal) {
                    tracing::warn!("{refusal}");
                    refusals.push(refusal.clone());
                }
                return plain(StatusCode::FORBIDDEN, format!("intentplane: {refusal}"));
            }
        };
        let reply = match is_tunnel {
            true => tunnel(request, &url, &addresses, place).await,
            false => forward(request, &url, &addresses).await,
        };
        reply.unwrap_or_else(|error| plain(StatusCode::BAD_GATEWAY, format!("intentplane: {error}")))
    }

    /// The addresses to connect to. The name is not looked up again, so it cannot lead elsewhere by then.
    async fn admit(&self, url: &Url) -> Result<Vec<SocketAddr>, String> {
        let (host, list) = (host_of(url).unwrap_or_default(), (self.list)());
        check_host(&list, &lock(&self.named), &host)?;
        // A company's proxy may know names that this machine does not.
        let addresses = hosts::resolve(url).await.unwrap_or_default();
        hosts::check_addresses(&list, &host, &addresses).map(|()| addresses)
    }
}

/// Comes before any look-up, since a name can carry data too.
fn check_host(list: &[String], named: &[(String, bool)], host: &str) -> Result<(), String> {
    let is_allowed = |host: &str| {
        hosts::covers(list, host) || named.iter().any(|(named, is_decided)| *is_decided && named == host)
    };
    // Many sites move between these two names.
    let twin = host.strip_prefix("www.").map_or_else(|| format!("www.{host}"), str::to_owned);
    let shown = crate::text::excerpt(host, 300);
    let is_public = |(named, _): &(String, bool)| Scope::of_host(named) == Scope::Public;
    match Scope::of_host(host) {
        Scope::Forbidden => Err(format!("{shown} is a link-local, metadata or reserved address")),
        Scope::Private if !named.is_empty() && named.iter().all(is_public) => {
            Err(format!("a public site led to the private address {shown}"))
        }
        Scope::Private if is_allowed(host) => Ok(()),
        Scope::Public if is_allowed(host) || is_allowed(&twin) => Ok(()),
        _ => {
            let command = hosts::entry(host).map(|host| hosts::command(&host));
            let remedy = command.map(|command| format!("; the person can add it with `{command}`"));
            Err(format!("{shown} is not on the list of hosts{}", remedy.unwrap_or_default()))
        }
    }
}

async fn connect(addresses: &[SocketAddr]) -> Result<TcpStream, Failure> {
    Ok(timeout(CONNECT_TIMEOUT, TcpStream::connect(addresses)).await??)
}

async fn tunnel(
    request: Request<Incoming>,
    url: &Url,
    addresses: &[SocketAddr],
    place: impl Send + 'static,
) -> Result<Reply, Failure> {
    fn join(
        request: Request<Incoming>,
        mut remote: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        place: impl Send + 'static,
    ) {
        tokio::spawn(async move {
            if let Ok(server) = hyper::upgrade::on(request).await {
                let _ = copy_bidirectional(&mut TokioIo::new(server), &mut remote).await;
            }
            drop(place);
        });
    }
    let target = url.as_str().parse()?;
    if web::is_proxied(&target) {
        let client = web::Client::<Incoming>::new(CONNECT_TIMEOUT, CONNECT_TIMEOUT)?;
        join(request, client.tunnel(target).await?, place);
    } else {
        join(request, connect(addresses).await?, place);
    }
    Ok(plain(StatusCode::OK, String::new()))
}

async fn forward(
    mut request: Request<Incoming>,
    url: &Url,
    addresses: &[SocketAddr],
) -> Result<Reply, Failure> {
    let target: hyper::Uri = url.as_str().parse()?;
    let headers = request.headers_mut();
    headers.remove(header::PROXY_AUTHORIZATION);
    headers.remove("proxy-connection");
    // Another name here could reach another site at the same address.
    headers.insert(header::HOST, url.authority().rsplit('@').next().unwrap_or_default().parse()?);
    if web::is_proxied(&target) {
        *request.uri_mut() = target;
        let client = web::Client::new(CONNECT_TIMEOUT, CONNECT_TIMEOUT)?;
        return Ok(client.request(request).await?.map(Either::Left));
    }
    *request.uri_mut() = request.uri().path_and_query().map_or("/", |path| path.as_str()).parse()?;
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(connect(addresses).await?)).await?;
    tokio::spawn(connection);
    Ok(sender.send_request(request).await?.map(Either::Left))
}

fn plain(status: StatusCode, text: String) -> Reply {
    let mut reply = Response::new(Either::Right(Full::from(text)));
    *reply.status_mut() = status;
    reply
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_hop_must_be_listed_or_named_by_a_decided_call() {
        let list = ["docs.example", "localhost:3000", "169.254.169.254"].map(str::to_owned);
        for (named, is_decided, hop, is_allowed) in [
            ("docs.example", true, "www.docs.example", true),
            ("docs.example", true, "evil.example", false),
            ("docs.example", true, "docs.example:8443", false),
            ("docs.example", true, "localhost:3000", false),
            ("new.example", true, "new.example", true),
            ("new.example", false, "new.example", false),
            ("localhost:3000", false, "localhost:3000", true),
            ("localhost:3000", true, "localhost:7420", false),
            ("169.254.169.254", true, "169.254.169.254", false),
        ] {
            let outcome = check_host(&list, &[(named.to_owned(), is_decided)], hop);
            assert_eq!(outcome.is_ok(), is_allowed, "{named} to {hop}");
        }
    }
}
