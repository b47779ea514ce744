//! Finding out which protocol version a server speaks, and opening the connection in it.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use intentplane_readers::redact;
use tokio::time::timeout;

use super::error::{Failure, ServerError};
use super::introduction::Introductions;
use super::link::Link;
use crate::config::server::{Feature, Protocol, ServerConfig};
use crate::mcp::wire::version::{self, HANDSHAKE_VERSION, STATELESS_VERSION};
use crate::mcp::wire::{Object, Reply};
use crate::text;

/// How long a server may ignore `server/discover` before it is sent `initialize` as well.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a server that has answered the probe may take over `initialize`, before we assume that the probe broke it.
const INITIALIZE_AFTER_PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// Servers still answer with this version, which came before the first published one. The official clients accept it.
const PRERELEASE_VERSION: &str = "2024-10-07";

/// How one connection is opened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Strategy {
    /// `server/discover`, and `initialize` if that fails.
    Probe,
    Discover,
    /// `initialize`, asking for this version.
    Initialize(&'static str),
}

impl From<Protocol> for Strategy {
    fn from(protocol: Protocol) -> Self {
        match protocol {
            Protocol::Auto => Self::Probe,
            Protocol::Handshake => Self::Initialize(HANDSHAKE_VERSION),
            Protocol::Stateless => Self::Discover,
        }
    }
}

impl Strategy {
    /// What to try on a new connection after this one has failed with `error`.
    ///
    /// Some servers exit, hang or refuse everything after a first request that is not `initialize`. Others refuse a
    /// version or a capability that is newer than they are, where they should answer with their own version.
    pub(super) fn after(self, error: &ServerError) -> Option<Self> {
        match (self, error) {
            (_, ServerError::Request(Failure::NeedsSignIn(_))) => None,
            (Self::Probe, ServerError::Request(_) | ServerError::Rpc { .. } | ServerError::Timeout(_)) => {
                Some(Self::Initialize(HANDSHAKE_VERSION))
            }
            (Self::Initialize(asked), ServerError::Rpc { method: "initialize", .. }) => {
                version::VERSIONS.into_iter().find(|older| *older < asked).map(Self::Initialize)
            }
            _ => None,
        }
    }
}

pub(super) enum Negotiated {
    /// The server's description of itself: `capabilities`, and perhaps `instructions`.
    Described(Object),
    /// The server has answered both requests, so this connection is in no known state.
    Reconnect(Strategy),
}

pub(super) async fn negotiate(
    link: &Arc<Link>,
    config: &ServerConfig,
    strategy: Strategy,
) -> Result<Negotiated, ServerError> {
    match strategy {
        Strategy::Initialize(version) => initialized(link, initialize(link, config, version).await),
        Strategy::Discover => Ok(stateless(link, result("server/discover", discover(link).await)?)),
        Strategy::Probe => probe(link, config).await,
    }
}

/// Opens the connection as the client is opening its own to us, so that the server sees that client.
pub(super) async fn negotiate_for_client(
    link: &Arc<Link>,
    introductions: &Introductions,
    strategy: Strategy,
) -> Result<Negotiated, ServerError> {
    let client = introductions.client().await;
    let is_probing = strategy == Strategy::Probe && !client.has("protocolVersion");
    let _ = link.client.set(client);
    if strategy == Strategy::Discover {
        return Ok(stateless(link, result("server/discover", discover(link).await)?));
    }
    if is_probing {
        // It is the client that decides how long a silent server is waited for.
        tokio::select! {
            biased;
            _ = introductions.client_handshake() => {}
            probed = discover(link) => match probed {
                Ok(Ok(description)) if is_stateless(&description) => return Ok(stateless(link, description)),
                Err(failure @ (Failure::NotSent(_) | Failure::NeedsSignIn(_))) => return Err(failure.into()),
                _ => {}
            },
        }
    }
    let mut params = introductions.fall_back().await;
    params.set_default("protocolVersion", HANDSHAKE_VERSION);
    if let Strategy::Initialize(newest) = strategy
        && params.get::<String>("protocolVersion").is_none_or(|asked| asked.as_str() > newest)
    {
        params.set("protocolVersion", newest);
    }
    initialized(link, link.request("initialize", params).await)
}

async fn probe(link: &Arc<Link>, config: &ServerConfig) -> Result<Negotiated, ServerError> {
    let mut probe = pin!(discover(link));
    let mut handshake = pin!(initialize(link, config, HANDSHAKE_VERSION));
    match timeout(PROBE_TIMEOUT, &mut probe).await {
        Ok(Ok(Ok(description))) if is_stateless(&description) => return Ok(stateless(link, description)),
        Ok(Err(failure @ (Failure::NotSent(_) | Failure::NeedsSignIn(_)))) => return Err(failure.into()),
        Ok(_) => {
            let reply = timeout(INITIALIZE_AFTER_PROBE_TIMEOUT, handshake).await;
            return initialized(link, reply.or(Err(ServerError::Timeout(INITIALIZE_AFTER_PROBE_TIMEOUT)))?);
        }
        Err(_) => {}
    }
    // It is old and silent, or slow to start. The version that we end in must not depend on its speed,
    // since a server may describe its tools differently in each, and the pins would not match.
    let (reply, probed) = tokio::select! {
        biased;
        probed = &mut probe => (timeout(PROBE_TIMEOUT, &mut handshake).await.ok(), Some(probed)),
        reply = &mut handshake => match reply {
            Ok(Err(_)) => (Some(reply), timeout(PROBE_TIMEOUT, probe).await.ok()),
            _ => (Some(reply), probe.now_or_never()),
        },
    };
    match (probed, reply) {
        (Some(Ok(Ok(description))), reply) if is_stateless(&description) => match reply {
            Some(Ok(Ok(_))) => Ok(Negotiated::Reconnect(Strategy::Discover)),
            _ => Ok(stateless(link, description)),
        },
        (_, Some(reply)) => initialized(link, reply),
        (_, None) => initialized(link, handshake.await),
    }
}

/// A server that refuses the version and yet lists it is asked once more: its replicas may be in the middle of an upgrade.
async fn discover(link: &Arc<Link>) -> Result<Reply, Failure> {
    match link.request("server/discover", Object::new()).await? {
        Err(error) if error.get("data").is_some_and(|data| lists_stateless(&data, "supported")) => {
            link.request("server/discover", Object::new()).await
        }
        reply => Ok(reply),
    }
}

fn is_stateless(description: &Object) -> bool {
    lists_stateless(description, "supportedVersions")
}

fn lists_stateless(object: &Object, key: &str) -> bool {
    object.short_list::<String>(key).is_some_and(|all| all.iter().any(|it| it == STATELESS_VERSION))
}

fn stateless(link: &Link, description: Object) -> Negotiated {
    let _ = link.version.set(STATELESS_VERSION.to_owned());
    Negotiated::Described(description)
}

/// The capabilities do not follow the client's: one connection serves every client, and its tools
/// must not vary with them. A question that the client cannot take gets an error.
async fn initialize(link: &Arc<Link>, config: &ServerConfig, version: &str) -> Result<Reply, Failure> {
    let mut capabilities = Object::new();
    match version {
        HANDSHAKE_VERSION => {
            capabilities
                .set("elicitation", Object::new().with("form", Object::new()).with("url", Object::new()));
        }
        // Elicitation began in this version, without modes.
        "2025-06-18" => capabilities.set("elicitation", Object::new()),
        _ => {}
    }
    if config.relays(Feature::Sampling) {
        capabilities.set("sampling", Object::new());
    }
    if config.relays(Feature::Roots) {
        capabilities.set("roots", Object::new().with("listChanged", true));
    }
    let params = Object::new()
        .with("protocolVersion", version)
        .with("capabilities", capabilities)
        .with("clientInfo", version::identity());
    link.request("initialize", params).await
}

fn initialized(link: &Link, reply: Result<Reply, Failure>) -> Result<Negotiated, ServerError> {
    let description = result("initialize", reply)?;
    let version: String = description.get("protocolVersion").unwrap_or_default();
    if !version::VERSIONS.contains(&version.as_str()) && version != PRERELEASE_VERSION {
        return Err(ServerError::Version(text::excerpt(&version, 40).to_string()));
    }
    let _ = link.version.set(version);
    link.notify("notifications/initialized", &Object::new());
    Ok(Negotiated::Described(description))
}

/// The result of a request of ours, or why there is none.
///
/// The error may be shown to the agent, so the server's own text goes to the log instead.
pub(super) fn result(method: &'static str, reply: Result<Reply, Failure>) -> Result<Object, ServerError> {
    match reply? {
        Ok(result) => Ok(result.holding(Default::default())),
        Err(error) => {
            let message: String = error.get("message").unwrap_or_default();
            tracing::info!(
                "`{method}` failed: {}",
                text::excerpt(&redact::text(text::head(&message, 4096)), 300)
            );
            Err(ServerError::Rpc { method, code: error.get("code").unwrap_or_default() })
        }
    }
}
