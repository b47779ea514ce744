//! The proxy between a client and its model.
//!
//! A request is parsed (`request`), searched for what is new (`prefix_cache`, `history`) and decided on (`inspect`).
//! The reply comes back (`relay`) through a filter (`reply`) that asks the `turn` about each call.

mod api;
mod encoding;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
mod history;
mod inspect;
pub(super) mod notices;
mod prefix_cache;
mod relay;
mod reply;
mod request;
mod stored_replies;
mod turn;
mod upstream;
mod warning;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Path, Request, State};
use axum::http::header::{CONTENT_ENCODING, CONTENT_LENGTH, ORIGIN, UPGRADE};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::serve::ListenerExt;
use axum::{Json, Router};
use http_body_util::BodyExt;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

pub(crate) use self::upstream::{BaseUrl, Upstreams};

use self::api::Api;
use self::inspect::Plan;
use super::live::Monitor;
use crate::host;
use crate::store::Fidelity;
use intentplane_readers::named_enum;

/// The largest request, reply or held call, after unpacking. The providers take about half as much.
const MAX_BODY_BYTES: usize = 64 * 1024 * 1024;
/// How long a provider, or a client in the middle of its request, may say nothing.
const MAX_SILENCE: Duration = Duration::from_secs(60 * 60);
/// How many requests are read, or wait for the start of their reply, at once; more are queued.
const MAX_REQUESTS: usize = 256;

named_enum! {
    #[derive(clap::ValueEnum)]
    Mode {
        /// Only log
        Observe = "observe",
        /// Replace dangerous calls, and warn the model once something is found
        Warn = "warn",
        /// Replace dangerous calls, and keep poisoned results from the model
        Block = "block",
    }
}

struct Proxy {
    monitor: Arc<Monitor>,
    mode: Mode,
    client: upstream::Client,
    prefix_cache: prefix_cache::PrefixCache,
    stored_replies: stored_replies::StoredReplies,
    request_slots: Semaphore,
}

pub(super) fn start(
    listener: TcpListener,
    monitor: Arc<Monitor>,
    mode: Mode,
    upstreams: Upstreams,
) -> io::Result<()> {
    let client = upstream::Client::new(upstreams)?;
    let proxy = Proxy {
        monitor,
        mode,
        client,
        prefix_cache: prefix_cache::PrefixCache::default(),
        stored_replies: stored_replies::StoredReplies::default(),
        request_slots: Semaphore::new(MAX_REQUESTS),
    };
    let routes =
        Router::new().route("/health", get(health)).route("/sessions/{id}", get(session)).fallback(forward);
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    tokio::spawn(axum::serve(listener, routes.with_state(Arc::new(proxy))).into_future());
    Ok(())
}

async fn health(State(proxy): State<Arc<Proxy>>) -> Response {
    let mut health = json!({"status": "ok", "tool": "ember-agent-monitor"});
    if let Some(failure) = proxy.monitor.journal.failure() {
        super::lenient_json::set(&mut health, "status", "degraded");
        super::lenient_json::set(&mut health, "reason", failure);
    }
    Json(health).into_response()
}

/// Counts only: any user of this machine can reach the port.
async fn session(State(proxy): State<Arc<Proxy>>, Path(id): Path<String>) -> Response {
    tokio::task::block_in_place(|| {
        let monitor = &proxy.monitor;
        let is_stored = monitor.journal.flush(Duration::from_secs(1));
        let replies = monitor.session_in_memory(&id).map(|handle| host::lock(&handle).replies);
        let record = monitor.journal.reader().and_then(|store| store.sessions().get(&id).ok()?);
        if record.is_none() && replies.is_none() {
            return (StatusCode::NOT_FOUND, Json(json!({"error": "no_session"}))).into_response();
        }
        let fidelity =
            record.as_ref().filter(|_| is_stored).map_or(Fidelity::Failed, |record| record.fidelity);
        let events = record.map_or(0, |record| record.event_count);
        let responses = replies.unwrap_or(0);
        Json(json!({"session_id": id, "events": events, "responses": responses, "fidelity_status": fidelity}))
            .into_response()
    })
}

async fn forward(State(proxy): State<Arc<Proxy>>, request: Request) -> Response {
    if is_from_a_web_page(request.headers()) {
        return failure(403, "web pages may not use this proxy");
    }
    if request.headers().get(UPGRADE).is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket")) {
        // Codex then falls back to HTTP, where its calls can be judged.
        return failure(426, "this proxy carries no WebSocket; use HTTP");
    }
    let (method, path) = (request.method(), request.uri().path());
    let mut response = if let Some(api) = Api::at(path).filter(|_| method == Method::POST) {
        generate(&proxy, api, request).await.unwrap_or_else(|response| *response)
    } else if let Some(id) = Api::fetched_reply(path).filter(|_| method == Method::GET) {
        fetch_reply(&proxy, id.to_owned(), request).await
    } else {
        let (head, body) = request.into_parts();
        proxy.client.send(head, body).await
    };
    if proxy.monitor.journal.failure().is_some() {
        response.headers_mut().insert("x-ember-degraded", HeaderValue::from_static("store"));
    }
    response
}

/// A request for a reply from the model.
async fn generate(proxy: &Arc<Proxy>, api: Api, request: Request) -> Result<Response, Box<Response>> {
    let place = proxy.request_slots.acquire().await;
    let (mut head, body) = request.into_parts();
    let body = tokio::time::timeout(MAX_SILENCE, read_whole(body)).await;
    let body = body
        .ok()
        .flatten()
        .ok_or_else(|| failure(413, &too_large("the request did not arrive whole, or")))?;
    encoding::offer_readable(&mut head.headers);
    let (shared, headers, bytes) = (Arc::clone(proxy), head.headers.clone(), body.clone());
    let inspection = tokio::task::spawn_blocking(move || inspect::inspect(&shared, api, &headers, bytes));
    let stopping = |_| failure(503, "the daemon is stopping");

    let (turn, upstream) = if proxy.mode == Mode::Observe {
        // Nothing can change the request, so it need not wait.
        let upstream = proxy.client.send(head, body.into()).await;
        (inspection.await.map_err(stopping)?.0, Ok(upstream))
    } else {
        let (turn, plan) = inspection.await.map_err(stopping)?;
        let upstream = match plan {
            Plan::Forward => Ok(proxy.client.send(head, body.into()).await),
            Plan::ForwardInstead(changed) => {
                head.headers.remove(CONTENT_ENCODING);
                head.headers.insert(CONTENT_LENGTH, changed.len().into());
                Ok(proxy.client.send(head, changed.into()).await)
            }
            Plan::Answer(text) => Err(text),
        };
        (turn, upstream)
    };
    drop(place);

    let session = HeaderValue::from_str(&turn.session_id).ok().filter(|_| api != Api::Messages);
    let mut response = match upstream {
        Ok(response) => relay::relay(api, turn, response).await,
        Err(text) => relay::answer(api, &turn, &text),
    };
    response
        .headers_mut()
        .extend(session.map(|id| (axum::http::HeaderName::from_static("x-ember-session"), id)));
    Ok(response)
}

/// A request for a reply that the provider has stored. Its calls are judged like any other reply's.
async fn fetch_reply(proxy: &Arc<Proxy>, id: String, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    encoding::offer_readable(&mut head.headers);
    let mut turn = tokio::task::block_in_place(|| inspect::turn_of_stored_reply(proxy, &head.headers, &id));
    turn.streamed = head.uri.query().is_some_and(|query| query.contains("stream=true"));
    relay::relay(Api::Responses, turn, proxy.client.send(head, body).await).await
}

/// Copies each piece as it comes, so that the server reads into the same small buffer again.
async fn read_whole(mut body: Body) -> Option<Bytes> {
    let expected = usize::try_from(body.size_hint().lower()).ok()?;
    let mut bytes = Vec::with_capacity(expected.min(MAX_BODY_BYTES));
    while let Some(frame) = body.frame().await {
        bytes.extend_from_slice(&frame.ok()?.into_data().unwrap_or_default());
        if bytes.len() > MAX_BODY_BYTES {
            return None;
        }
    }
    Some(bytes.into())
}

/// A page on the internet can post to a loopback port, and must not write to the log that way.
fn is_from_a_web_page(headers: &HeaderMap) -> bool {
    headers.get(ORIGIN).is_some_and(|origin| match origin.to_str().map(url::Url::parse) {
        Ok(Ok(url)) => {
            url.scheme().starts_with("http")
                && !matches!(url.host_str(), Some("127.0.0.1" | "localhost" | "[::1]"))
        }
        _ => true,
    })
}

fn too_large(what: &str) -> String {
    format!("{what} is larger than the limit of {} MiB", MAX_BODY_BYTES >> 20)
}

/// An error of the proxy's own, in a form that both providers' clients show.
fn failure(status: u16, message: &str) -> Response {
    if status >= 500 {
        tracing::warn!("{message}");
    }
    let error = json!({"type": "error", "error": {"type": "api_error", "message": format!("ember-agent: {message}")}});
    (StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY), Json(error)).into_response()
}
