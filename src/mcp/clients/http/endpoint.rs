//! `/mcp`: who may call it, and how an HTTP request becomes an MCP message.

use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::{Method, StatusCode};
use tokio::time::{Instant, sleep, timeout_at};

use super::response::{self, Response, refusal};
use super::sessions::Sessions;
use super::{accounts, authorization};
use crate::decide::VerifiedMandate;
use crate::host::{self, lock};
use crate::mcp::Proxy;
use crate::mcp::clients::request::{missing, unsupported};
use crate::mcp::clients::{ClientRequest, ClientSession, Sink};
use crate::mcp::servers::Registrations;
use crate::mcp::wire::memory::{FREE_COST, Reservation};
use crate::mcp::wire::version::{self, Lifecycle, meta};
use crate::mcp::wire::{self, Id, MAX_MESSAGE_BYTES, Malformed, Message, Object, code, headers};
use crate::telemetry::TRACEPARENT;

/// How long a client may take to send a request's body.
const BODY_TIMEOUT: Duration = Duration::from_secs(120);
/// How often the mandate behind a stream that stays open is checked again.
const RECHECK: Duration = Duration::from_secs(15);

pub(super) struct Endpoint {
    proxy: Arc<Proxy>,
    origins: Vec<String>,
    sessions: Sessions,
    registrations: Registrations,
}

/// A request whose mandate is valid.
struct Authorized {
    headers: HeaderMap,
    token: String,
    mandate: VerifiedMandate,
}

impl Authorized {
    fn header(&self, name: &HeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

impl Endpoint {
    pub(super) fn new(proxy: Arc<Proxy>, origins: Vec<String>) -> Self {
        Self { proxy, origins, sessions: Sessions::default(), registrations: Registrations::default() }
    }

    pub(super) async fn answer(&self, request: hyper::Request<Incoming>) -> Response {
        if let Some(document) = authorization::resource_document(&self.proxy.gateway(), &request) {
            return document;
        }
        if request.uri().path().starts_with(accounts::PATH) {
            return Box::pin(accounts::answer(&self.proxy, &self.registrations, &request.into_parts().0))
                .await;
        }
        let origin = request.headers().get(header::ORIGIN).cloned();
        if origin.as_ref().is_some_and(|origin| !self.origins.iter().any(|allowed| allowed == origin)) {
            return refusal(StatusCode::FORBIDDEN, "this origin is not allowed; see --allow-origin");
        }
        let wanted_headers = request.headers().get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned();
        let mut response = self.route(request).await.unwrap_or_else(|refusal| *refusal);
        if let Some(origin) = origin {
            let cors = response.headers_mut();
            cors.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
            cors.insert(header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, DELETE"));
            let exposed = HeaderValue::from_static("mcp-session-id, www-authenticate, retry-after");
            cors.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, exposed);
            cors.extend(wanted_headers.map(|wanted| (header::ACCESS_CONTROL_ALLOW_HEADERS, wanted)));
        }
        response
    }

    async fn route(&self, request: hyper::Request<Incoming>) -> Result<Response, Box<Response>> {
        let (head, body) = request.into_parts();
        if head.uri.path().trim_end_matches('/') != "/mcp" {
            return Ok(refusal(StatusCode::NOT_FOUND, "MCP is served at /mcp"));
        }
        if head.method == Method::OPTIONS {
            return Ok(response::empty(StatusCode::NO_CONTENT));
        }
        let (token, mandate) = authorization::authenticate(&self.proxy.gateway(), &head.headers).await?;
        let caller = Authorized { headers: head.headers, token, mandate };
        match (head.method, caller.header(&headers::SESSION)) {
            (Method::POST, _) => self.post(&caller, body).await,
            (Method::GET, Some(_)) => {
                let (session, (sink, queue)) = (self.session(&caller)?, Sink::new());
                lock(&session.state).stream = Some(sink);
                let mandate_ended =
                    session.gone.clone().run_until_cancelled_owned(self.mandate_ended(&caller));
                Ok(response::events(None, queue, async { mandate_ended.await.unwrap_or(()) }, ()))
            }
            (Method::DELETE, Some(id)) => {
                self.session(&caller)?;
                self.sessions.end(id);
                Ok(response::empty(StatusCode::OK))
            }
            _ => {
                let mut response =
                    refusal(StatusCode::METHOD_NOT_ALLOWED, "without a session, only POST is served");
                response.headers_mut().insert(header::ALLOW, HeaderValue::from_static("POST"));
                Ok(response)
            }
        }
    }

    /// Returns once the caller's mandate has expired or been revoked, or a drain ends all streams.
    fn mandate_ended(&self, caller: &Authorized) -> impl Future<Output = ()> + use<> {
        let (gateway, token, mandate) = (self.proxy.gateway(), caller.token.clone(), caller.mandate.clone());
        let ended = async move {
            let expired = async {
                sleep(RECHECK).await;
                while Box::pin(gateway.authenticate(&token)).await.is_ok() {
                    sleep(RECHECK).await;
                }
            };
            tokio::select! { () = expired => {}, _ = gateway.revoked(Some(&mandate)) => {} }
        };
        async { crate::drain::until_closing(ended).await.unwrap_or(()) }
    }

    fn session(&self, caller: &Authorized) -> Result<Arc<ClientSession>, Box<Response>> {
        if let Some(version) =
            caller.header(&headers::VERSION).filter(|version| !version::VERSIONS.contains(version))
        {
            return Err(response::error(StatusCode::BAD_REQUEST, None, unsupported(version)).into());
        }
        let id = caller.header(&headers::SESSION);
        let id =
            id.ok_or_else(|| refusal(StatusCode::BAD_REQUEST, "the Mcp-Session-Id header is missing"))?;
        Ok(self
            .sessions
            .get(id, caller.mandate.holder())
            .ok_or_else(|| refusal(StatusCode::NOT_FOUND, "there is no such session"))?)
    }

    async fn post(&self, caller: &Authorized, body: Incoming) -> Result<Response, Box<Response>> {
        let (mut body, upload) = read_body(body).await?;
        let bad = |id: Option<&Id>, error| Box::new(response::error(StatusCode::BAD_REQUEST, id, error));
        let is_stateless = caller.header(&headers::VERSION) == Some(version::STATELESS_VERSION);
        let message = wire::parse(&mut body);
        drop(body);
        match message.map_err(|malformed| bad(malformed.id.as_ref(), malformed.error()))? {
            Message::Request { id, method, params } => {
                let lifecycle =
                    self.lifecycle(caller, &method, &params).map_err(|error| bad(Some(&id), error))?;
                let opens_session = lifecycle == Lifecycle::Handshake && method == "initialize";
                let session = match lifecycle {
                    Lifecycle::Handshake if !opens_session => self.session(caller)?,
                    _ => ClientSession::new(caller.mandate.holder(), self.proxy.stopping()),
                };
                let (sink, queue) = Sink::new();
                let mut request = ClientRequest::new(&id, method, params, &session, &sink)
                    .map_err(|error| bad(Some(&id), error))?;
                request.token = Some(caller.token.clone());
                request.mandate = Some(caller.mandate.clone());
                request.traceparent = caller.header(&HeaderName::from_static(TRACEPARENT)).map(str::to_owned);
                // Only for a stateless client does hanging up cancel a request.
                let guard =
                    (lifecycle == Lifecycle::Stateless).then(|| request.cancelled.clone().drop_guard());
                if request.method == "subscriptions/listen" && lifecycle == Lifecycle::Stateless {
                    let (cancelled, mandate_ended) = (request.cancelled.clone(), self.mandate_ended(caller));
                    tokio::spawn(async move {
                        cancelled.run_until_cancelled(mandate_ended).await.map(|()| cancelled.cancel())
                    });
                }
                if let Err(error) = self.proxy.take(request).await {
                    sink.respond(Some(&id), &Err(error)).await;
                }
                drop((sink, upload));
                let mut response = response::reply(lifecycle, queue, guard).await;
                if opens_session && let Ok(id) = host::random_id() {
                    response.headers_mut().extend(id.parse().map(|id| (headers::SESSION, id)));
                    self.sessions.insert(id, session);
                }
                return Ok(response);
            }
            _ if is_stateless => {}
            Message::Notification { method, params } => {
                self.proxy.notified(&*self.session(caller)?, &method, &params)
            }
            Message::Response { id: Some(id), reply } => self.session(caller)?.answered(&id, reply),
            Message::Response { id: None, .. } => {}
        }
        Ok(response::empty(StatusCode::ACCEPTED))
    }

    /// A request's lifecycle. The headers of a stateless one must say what its body says.
    fn lifecycle(&self, caller: &Authorized, method: &str, params: &Object) -> Result<Lifecycle, Object> {
        let mismatch = |name: &HeaderName| {
            wire::error(code::HEADER_MISMATCH, format!("the header {name} does not match the body"))
        };
        let in_body = params.get::<Object>("_meta").and_then(|about| about.get::<String>(meta::VERSION));
        match (in_body.as_deref(), caller.header(&headers::VERSION)) {
            (None, Some(version::STATELESS_VERSION)) if method != "initialize" => {
                return Err(missing(meta::VERSION));
            }
            (Some(in_body), in_header) if in_header != Some(in_body) => {
                return Err(mismatch(&headers::VERSION));
            }
            (Some(version), _) if !version::VERSIONS.contains(&version) => return Err(unsupported(version)),
            (Some(version::STATELESS_VERSION), _) => {}
            _ => return Ok(Lifecycle::Handshake),
        }
        let tool = params.get::<String>("name").filter(|_| method == "tools/call");
        let header_params = tool.map(|tool| self.proxy.header_params(&tool)).unwrap_or_default();
        for (name, value) in headers::repeated(method, params, &header_params) {
            if caller.headers.get(&name).map(headers::decode) != value.map(Some) {
                return Err(mismatch(&name));
            }
        }
        Ok(Lifecycle::Stateless)
    }
}

/// Reads a request's body, once there is memory for it.
async fn read_body(mut body: Incoming) -> Result<(Vec<u8>, Reservation), Box<Response>> {
    let declared = body.size_hint().exact().and_then(|length| usize::try_from(length).ok());
    let expected = declared.unwrap_or(MAX_MESSAGE_BYTES).min(MAX_MESSAGE_BYTES);
    let (mut bytes, mut memory, mut deadline) = (Vec::new(), None, Instant::now() + BODY_TIMEOUT);
    let too_slow = |_| refusal(StatusCode::REQUEST_TIMEOUT, "the body took too long");
    while let Some(frame) = timeout_at(deadline, body.frame()).await.map_err(too_slow)? {
        let frame = frame.map_err(|_| refusal(StatusCode::BAD_REQUEST, "the body was cut off"))?;
        let chunk = frame.into_data().unwrap_or_default();
        if bytes.len() + chunk.len() > MAX_MESSAGE_BYTES {
            return Err(response::error(
                StatusCode::PAYLOAD_TOO_LARGE,
                None,
                Malformed::too_long(&[]).error(),
            )
            .into());
        }
        if memory.is_none() && bytes.len() + chunk.len() > FREE_COST {
            let reserved = Reservation::for_upload(expected).await;
            memory =
                Some(reserved.map_err(|error| {
                    refusal(StatusCode::SERVICE_UNAVAILABLE, format!("{error}; call again"))
                })?);
            deadline = Instant::now() + BODY_TIMEOUT;
        }
        wire::lines::reserve(&mut bytes, chunk.len());
        bytes.extend_from_slice(&chunk);
    }
    Ok((bytes, memory.unwrap_or_default()))
}
