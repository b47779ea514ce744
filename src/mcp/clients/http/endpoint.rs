//! `/mcp`: who may call it, and how an HTTP request becomes an MCP message.

use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::{Method, StatusCode};
use tokio::time::{sleep, timeout};

use super::response::{self, Response, refusal};
use super::sessions::Sessions;
use crate::decide::Stage;
use crate::host::{self, lock};
use crate::mcp::Proxy;
use crate::mcp::clients::request::{missing, unsupported};
use crate::mcp::clients::{Request, Session, Sink};
use crate::mcp::wire::era::{self, Era, meta};
use crate::mcp::wire::{self, Garbled, Id, MAX_MESSAGE_BYTES, Message, Object, code, headers};

/// How long a client may take to send a request's body.
const BODY_PATIENCE: Duration = Duration::from_secs(120);
/// How often the mandate behind a stream that stays open is checked again.
const RECHECK: Duration = Duration::from_secs(15);

pub(super) struct Endpoint {
    proxy: Arc<Proxy>,
    origins: Vec<String>,
    sessions: Sessions,
}

/// A request whose mandate is valid.
struct Visit {
    headers: HeaderMap,
    token: String,
    mandate: String,
}

impl Visit {
    fn header(&self, name: &HeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

impl Endpoint {
    pub(super) fn new(proxy: Arc<Proxy>, origins: Vec<String>) -> Self {
        Self { proxy, origins, sessions: Sessions::default() }
    }

    pub(super) async fn answer(&self, request: hyper::Request<Incoming>) -> Response {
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
            cors.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, headers::SESSION.into());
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
        let visit = self.authenticate(head.headers).await?;
        match (head.method, visit.header(&headers::SESSION)) {
            (Method::POST, _) => self.post(&visit, body).await,
            (Method::GET, Some(_)) => {
                let (session, (sink, queue)) = (self.session(&visit)?, Sink::new());
                lock(&session.state).stream = Some(sink);
                let lapsed = session.gone.clone().run_until_cancelled_owned(self.lapsed(&visit));
                Ok(response::events(None, queue, async { lapsed.await.unwrap_or(()) }, ()))
            }
            (Method::DELETE, Some(id)) => {
                self.session(&visit)?;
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

    async fn authenticate(&self, headers: HeaderMap) -> Result<Visit, Box<Response>> {
        let unauthorized = |challenge, message: &str| {
            let mut response = refusal(StatusCode::UNAUTHORIZED, message);
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static(challenge));
            response
        };
        let credentials =
            headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let Some((_, token)) = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
            return Err(unauthorized(
                "Bearer",
                "send a token from `intentplane mandate issue` as the bearer token",
            )
            .into());
        };
        let token = token.trim().to_owned();
        let mandate = self.proxy.authenticate(&token).await.map_err(|denial| match denial.stage {
            // The store is away. A client that was told that its token is bad would throw it out.
            Stage::Receipt => refusal(StatusCode::SERVICE_UNAVAILABLE, denial.to_string()),
            _ => unauthorized("Bearer error=\"invalid_token\"", &denial.to_string()),
        })?;
        Ok(Visit { mandate, headers, token })
    }

    /// Returns once the visit's mandate has expired or been revoked.
    fn lapsed(&self, visit: &Visit) -> impl Future<Output = ()> + use<> {
        let (proxy, token) = (self.proxy.clone(), visit.token.clone());
        async move {
            sleep(RECHECK).await;
            while proxy.authenticate(&token).await.is_ok() {
                sleep(RECHECK).await;
            }
        }
    }

    fn session(&self, visit: &Visit) -> Result<Arc<Session>, Box<Response>> {
        if let Some(version) =
            visit.header(&headers::VERSION).filter(|version| !era::VERSIONS.contains(version))
        {
            return Err(response::error(StatusCode::BAD_REQUEST, None, unsupported(version)).into());
        }
        let id = visit.header(&headers::SESSION);
        let id =
            id.ok_or_else(|| refusal(StatusCode::BAD_REQUEST, "the Mcp-Session-Id header is missing"))?;
        Ok(self
            .sessions
            .get(id, &visit.mandate)
            .ok_or_else(|| refusal(StatusCode::NOT_FOUND, "there is no such session"))?)
    }

    async fn post(&self, visit: &Visit, body: Incoming) -> Result<Response, Box<Response>> {
        let mut body: Vec<u8> =
            match timeout(BODY_PATIENCE, Limited::new(body, MAX_MESSAGE_BYTES).collect()).await {
                Ok(Ok(body)) => body.to_bytes().into(),
                Ok(Err(_)) => {
                    return Ok(response::error(
                        StatusCode::PAYLOAD_TOO_LARGE,
                        None,
                        Garbled::too_long(&[]).error(),
                    ));
                }
                Err(_) => return Ok(refusal(StatusCode::REQUEST_TIMEOUT, "the body took too long")),
            };
        let bad = |id: Option<&Id>, error| Box::new(response::error(StatusCode::BAD_REQUEST, id, error));
        let is_stateless = visit.header(&headers::VERSION) == Some(era::STATELESS_VERSION);
        match wire::parse(&mut body).map_err(|garbled| bad(garbled.id.as_ref(), garbled.error()))? {
            Message::Request { id, method, params } => {
                let era = self.era(visit, &method, &params).map_err(|error| bad(Some(&id), error))?;
                let opens_session = era == Era::Handshake && method == "initialize";
                let session = match era {
                    Era::Handshake if !opens_session => self.session(visit)?,
                    _ => Session::new(&visit.mandate, self.proxy.stopping()),
                };
                let (sink, queue) = Sink::new();
                let mut request = Request::new(&id, method, params, &session, &sink)
                    .map_err(|error| bad(Some(&id), error))?;
                request.token = Some(visit.token.clone());
                // Only in the stateless era does hanging up cancel a request.
                let guard = (era == Era::Stateless).then(|| request.cancelled.clone().drop_guard());
                if request.method == "subscriptions/listen" && era == Era::Stateless {
                    let (cancelled, lapsed) = (request.cancelled.clone(), self.lapsed(visit));
                    tokio::spawn(async move {
                        cancelled.run_until_cancelled(lapsed).await.map(|()| cancelled.cancel())
                    });
                }
                if let Err(error) = self.proxy.take(request) {
                    sink.respond(Some(&id), &Err(error)).await;
                }
                drop(sink);
                let mut response = response::reply(era, queue, guard).await;
                if opens_session && let Ok(id) = host::random_id() {
                    response.headers_mut().extend(id.parse().map(|id| (headers::SESSION, id)));
                    self.sessions.insert(id, session);
                }
                return Ok(response);
            }
            _ if is_stateless => {}
            Message::Notification { method, params } => {
                self.proxy.notified(&*self.session(visit)?, &method, &params)
            }
            Message::Response { id: Some(id), reply } => self.session(visit)?.answered(&id, reply),
            Message::Response { id: None, .. } => {}
        }
        Ok(response::empty(StatusCode::ACCEPTED))
    }

    /// A request's era. The headers of a stateless one must say what its body says.
    fn era(&self, visit: &Visit, method: &str, params: &Object) -> Result<Era, Object> {
        let mismatch = |name: &HeaderName| {
            wire::error(code::HEADER_MISMATCH, format!("the header {name} does not match the body"))
        };
        let in_body = params.get::<Object>("_meta").and_then(|about| about.get::<String>(meta::VERSION));
        match (in_body.as_deref(), visit.header(&headers::VERSION)) {
            (None, Some(era::STATELESS_VERSION)) if method != "initialize" => {
                return Err(missing(meta::VERSION));
            }
            (Some(in_body), in_header) if in_header != Some(in_body) => {
                return Err(mismatch(&headers::VERSION));
            }
            (Some(version), _) if !era::VERSIONS.contains(&version) => return Err(unsupported(version)),
            (Some(era::STATELESS_VERSION), _) => {}
            _ => return Ok(Era::Handshake),
        }
        let tool = params.get::<String>("name").filter(|_| method == "tools/call");
        let mirrors = tool.map(|tool| self.proxy.mirrors(&tool)).unwrap_or_default();
        for (name, value) in headers::repeated(method, params, &mirrors) {
            if visit.headers.get(&name).map(headers::decode) != value.map(Some) {
                return Err(mismatch(&name));
            }
        }
        Ok(Era::Stateless)
    }
}
