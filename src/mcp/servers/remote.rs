//! A server that is reached over streamable HTTP.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::{Method, StatusCode};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use url::Url;

use super::error::{Failure, ServerError};
use super::http_body::{self, BodyReader, Events, LargeReadLock, Response, StreamPosition};
use super::in_flight::Delivery;
use super::link::{ACCOUNT_CHANGED, Link, Outbound};
use super::oauth::Grant;
use crate::config::Person;
use crate::config::server::{ServerConfig, Template, Transport};
use crate::mcp::wire::version::{Lifecycle, STATELESS_VERSION};
use crate::mcp::wire::{self, MAX_MESSAGE_BYTES, Message, Object, code, headers};
use crate::web::{self, RequestError};

const MAX_REDIRECTS: usize = 3;
/// How long a notification or an answer may take to be accepted.
const POST_TIMEOUT: Duration = Duration::from_secs(30);
/// The pause before a stream is opened again, unless the server names one, and the bounds on one that it names.
const STREAM_PAUSE: Duration = Duration::from_secs(1);
const STREAM_PAUSES: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(60));
/// How long requests in a forgotten session get to learn that for themselves.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
const DELETE_TIMEOUT: Duration = Duration::from_millis(300);

pub(super) struct Remote {
    url: Url,
    headers: HeaderMap,
    /// Absent when the config brings its own `Authorization`.
    grant: Option<Arc<Grant>>,
    link: Arc<Link>,
    large_read: LargeReadLock,
    /// Fires when the server has refused the stream for messages outside a request.
    has_no_stream: CancellationToken,
}

pub(super) fn address(url: &Template) -> Result<Url, ServerError> {
    let url = Url::parse(&url.expand()?)?;
    match url.scheme() {
        _ if url.password().is_some() => Err(ServerError::PasswordInUrl),
        "http" | "https" => Ok(url),
        _ => Err(ServerError::Scheme),
    }
}

/// The headers that every request for this person has.
pub(super) fn configured_headers(config: &ServerConfig, person: &Person) -> Result<HeaderMap, ServerError> {
    let mut all = HeaderMap::new();
    if let Transport::Http { headers, .. } = &config.transport {
        for (name, value) in headers {
            let value =
                if config.names_person { value.for_person(person).expand()? } else { value.expand()? };
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.trim()).ok());
            let (name, value) = header.ok_or_else(|| ServerError::Header(name.clone()))?;
            all.insert(name, value);
        }
    }
    all.insert(header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
    Ok(all)
}

pub(super) fn challenge(response: &Response) -> String {
    let values = response.headers().get_all(header::WWW_AUTHENTICATE).iter();
    Vec::from_iter(values.filter_map(|value| value.to_str().ok())).join(", ")
}

impl Remote {
    pub(super) fn new(url: Url, headers: HeaderMap, grant: Grant, link: Arc<Link>) -> Self {
        let grant = (!headers.contains_key(header::AUTHORIZATION)).then(|| Arc::new(grant));
        Self {
            url,
            headers,
            grant,
            link,
            large_read: LargeReadLock::default(),
            has_no_stream: CancellationToken::new(),
        }
    }

    /// Carries the link's messages until `stop` fires.
    pub(super) async fn run(self, mut queue: mpsc::Receiver<Outbound>, stop: CancellationToken) {
        let (remote, requests) = (Arc::new(self), TaskTracker::new());
        let carry = async {
            while let Some(outbound) = queue.recv().await {
                remote.carry(outbound, &requests).await;
            }
        };
        let stopped = async {
            stop.cancelled().await;
            if remote.link.ended.is_cancelled() {
                requests.close();
                let _ = timeout(DRAIN_TIMEOUT, requests.wait()).await;
            }
        };
        tokio::select! { () = carry => {}, () = stopped => {} }
        let has_session = remote.link.session.get().is_some() && !remote.link.ended.is_cancelled();
        remote.link.close("the gateway disconnected");
        if has_session {
            let _ =
                timeout(DELETE_TIMEOUT, remote.send(Method::DELETE, HeaderMap::new(), Bytes::new())).await;
        }
    }

    async fn carry(
        self: &Arc<Self>,
        Outbound { text, method, params, delivery }: Outbound,
        requests: &TaskTracker,
    ) {
        let (remote, headers, body) = (self.clone(), self.headers_for(&method, &params), Bytes::from(text));
        if let Some(delivery) = delivery {
            requests.spawn(async move {
                let request = remote.request(&delivery, &method, headers, body);
                if let Some(Err(failure)) = delivery.abandoned.run_until_cancelled(request).await {
                    remote.link.finish(delivery.id, Err(failure));
                }
            });
            return;
        }
        let post = async move { drop(timeout(POST_TIMEOUT, remote.send(Method::POST, headers, body)).await) };
        match (method.as_str(), self.link.lifecycle()) {
            // In that version, closing the request's stream cancels it.
            ("notifications/cancelled", Lifecycle::Stateless) => {}
            ("notifications/initialized", lifecycle) => {
                post.await;
                if lifecycle == Lifecycle::Handshake {
                    let remote = self.clone();
                    tokio::spawn(
                        self.link
                            .ended
                            .clone()
                            .run_until_cancelled_owned(async move { remote.listen().await }),
                    );
                }
            }
            _ => drop(tokio::spawn(post)),
        }
    }

    fn headers_for(&self, method: &str, params: &Object) -> HeaderMap {
        let mut map = HeaderMap::new();
        map.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if self.link.lifecycle() == Lifecycle::Stateless || method == "server/discover" {
            map.insert(headers::VERSION, HeaderValue::from_static(STATELESS_VERSION));
            let tool = params.get::<String>("name").filter(|_| method == "tools/call");
            let header_params =
                tool.and_then(|tool| crate::host::lock(&self.link.header_params).get(&tool).cloned());
            let repeated = headers::repeated(method, params, &header_params.unwrap_or_default());
            map.extend(
                repeated.into_iter().filter_map(|(name, value)| Some((name, headers::encode(&value?)?))),
            );
        }
        map
    }

    /// Sends a request, once, and hands all that comes back to the link.
    async fn request(
        &self,
        delivery: &Delivery,
        method: &str,
        extra: HeaderMap,
        body: Bytes,
    ) -> Result<(), Failure> {
        if !delivery.start_sending() {
            return Ok(());
        }
        let response = self.send(Method::POST, extra, body).await?;
        let status = response.status();
        if let Some(session) =
            response.headers().get(headers::SESSION).filter(|_| method == "initialize" && status.is_success())
        {
            let _ = self.link.session.set(session.clone());
        }
        // As an error reply this would make us ask for an older protocol version.
        if status == StatusCode::TOO_MANY_REQUESTS && self.link.version.get().is_none() {
            return Err(Failure::NotSent(format!("it answered HTTP {status}")));
        }
        if status.is_success() && is_stream(&response) {
            return self.follow(response, delivery.id).await;
        }
        if status == StatusCode::ACCEPTED
            && self.link.version.get().is_some()
            && self.link.lifecycle() == Lifecycle::Handshake
        {
            // The reply can then only come on the stream that `listen` reads.
            delivery.answered.run_until_cancelled(self.has_no_stream.cancelled()).await;
        }
        let body = http_body::read_body(response, MAX_MESSAGE_BYTES, &self.large_read).await;
        let mut body = body.map_err(|error| Failure::Unknown(error.to_string()))?;
        if self.link.session.get().is_some() && reports_lost_session(status, &mut body.bytes) {
            self.link.ended.cancel();
            return Err(Failure::Expired);
        }
        let _ = self.link.receive(&mut body.bytes, Some(delivery.id)).await;
        if !self.link.awaits(delivery.id) {
            return Ok(());
        }
        if !status.is_client_error() {
            return Err(Failure::Unknown(format!(
                "it answered HTTP {status} without a reply that can be read"
            )));
        }
        let error = wire::error(code::INTERNAL_ERROR, format!("the server answered HTTP {status}"));
        self.link.finish(delivery.id, Ok(Err(error)));
        Ok(())
    }

    fn events(&self, response: Response) -> Events<BodyReader> {
        Events::new(BodyReader::new(response), self.large_read.clone())
    }

    /// Reads a request's stream to its reply. A stream that breaks is resumed, if it can be.
    async fn follow(&self, mut response: Response, id: u64) -> Result<(), Failure> {
        let mut position = StreamPosition::default();
        loop {
            let mut events = self.events(response);
            while let Some(event) = events.next(&mut position).await {
                let mut event = event.map_err(|error| Failure::Unknown(error.to_string()))?;
                let _ = self.link.receive(&mut event.bytes, Some(id)).await;
                drop(event);
                if !self.link.awaits(id) {
                    // Reading to the end lets the connection be used again.
                    let _ = timeout(STREAM_PAUSE, events.next(&mut position)).await;
                    return Ok(());
                }
            }
            let dropped = || Failure::Unknown("the connection ended before the reply".to_owned());
            if position.last_id.is_none() || self.link.lifecycle() == Lifecycle::Stateless {
                return Err(dropped());
            }
            pause(&position).await;
            let resumed = self.open_stream(&position).await.ok();
            response = resumed.filter(|it| it.status().is_success() && is_stream(it)).ok_or_else(dropped)?;
        }
    }

    /// Receives what a handshake server sends outside any request.
    async fn listen(&self) {
        let (mut position, mut has_streamed) = (StreamPosition::default(), false);
        loop {
            match self.open_stream(&position).await {
                Ok(response) if response.status().is_success() && is_stream(&response) => {
                    has_streamed = true;
                    let mut events = self.events(response);
                    while let Some(Ok(mut event)) = events.next(&mut position).await {
                        let _ = self.link.receive(&mut event.bytes, None).await;
                    }
                }
                Ok(response) if has_streamed && matches!(response.status().as_u16(), 400 | 404) => {
                    return self.link.ended.cancel();
                }
                Ok(_) if !has_streamed => return self.has_no_stream.cancel(),
                _ => sleep(STREAM_PAUSES.1 / 10).await,
            }
            pause(&position).await;
        }
    }

    async fn open_stream(&self, position: &StreamPosition) -> Result<Response, Failure> {
        let mut extra = HeaderMap::new();
        extra.insert(header::ACCEPT, HeaderValue::from_static("text/event-stream"));
        extra.extend(
            position
                .last_id
                .as_ref()
                .and_then(|id| Some((HeaderName::from_static("last-event-id"), id.parse().ok()?))),
        );
        self.send(Method::GET, extra, Bytes::new()).await
    }

    /// A person's connection belongs to the account that opened it.
    fn end_if_unlinked(&self, grant: &Grant, failure: &Failure) {
        if grant.is_personal() && matches!(failure, Failure::NeedsSignIn(_)) {
            self.link.end(ACCOUNT_CHANGED);
        }
    }

    /// One HTTP request. It is repeated only when the server has said that it did not act on it: after a
    /// 401, with a renewed token, and after a redirect to the same host.
    async fn send(&self, method: Method, extra: HeaderMap, body: Bytes) -> Result<Response, Failure> {
        let mut all = self.headers.clone();
        if let Some(session) = self.link.session.get() {
            all.insert(headers::SESSION, session.clone());
        }
        if let Some(version) = self.link.version.get().and_then(|version| version.parse().ok()) {
            all.insert(headers::VERSION, version);
        }
        all.extend(extra);
        let (mut url, mut redirects, mut may_renew) = (self.url.clone(), 0, true);
        let mut token = match &self.grant {
            Some(grant) => grant.token().await.inspect_err(|failure| self.end_if_unlinked(grant, failure))?,
            None => None,
        };
        loop {
            if let Some(bearer) = token.as_ref().and_then(|token| format!("Bearer {token}").parse().ok()) {
                all.insert(header::AUTHORIZATION, bearer);
            }
            let mut request = hyper::Request::builder().method(&method).uri(url.as_str());
            request.headers_mut().into_iter().for_each(|headers| headers.clone_from(&all));
            let response = web::send(request, body.clone()).await.map_err(|error| match error {
                RequestError::NotSent(cause) => Failure::NotSent(format!("it cannot be reached: {cause}")),
                RequestError::Broken(cause) => Failure::Unknown(format!("the connection broke: {cause}")),
            })?;
            let text_of =
                |name| response.headers().get_all(name).iter().filter_map(|value| value.to_str().ok());
            match (response.status(), &self.grant) {
                (status @ (StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT), _) => {
                    redirects += 1;
                    let next = text_of(header::LOCATION).find_map(|location| redirect_target(&url, location));
                    url = next.filter(|_| redirects <= MAX_REDIRECTS).ok_or_else(|| {
                        Failure::NotSent(format!("it answered HTTP {status}; correct its `url`"))
                    })?;
                }
                (StatusCode::UNAUTHORIZED, None) => {
                    return Err(Failure::NotSent(
                        "it does not accept the `Authorization` in its `headers`".to_owned(),
                    ));
                }
                (status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN), Some(grant)) => {
                    let challenge = challenge(&response);
                    if status == StatusCode::FORBIDDEN && !challenge.contains("insufficient_scope") {
                        return Ok(response);
                    }
                    let may_renew = status == StatusCode::UNAUTHORIZED && std::mem::take(&mut may_renew);
                    let renewed = grant.rejected(token, challenge, may_renew).await;
                    // A token that lacks one tool's scope still serves the other tools.
                    if let (Err(failure), StatusCode::UNAUTHORIZED) = (&renewed, status) {
                        self.end_if_unlinked(grant, failure);
                    }
                    token = Some(renewed?);
                }
                _ => return Ok(response),
            }
        }
    }
}

/// Where a redirect leads, if that is the same host and no less secure.
fn redirect_target(from: &Url, location: &str) -> Option<Url> {
    let mut target = from.join(location).ok().filter(|target| target.host() == from.host())?;
    match (from.scheme(), target.scheme()) {
        // A server behind a proxy that has TLS does not know so, and names its own scheme and port.
        ("https", "http") => {
            target.set_scheme("https").ok()?;
            target.set_port(from.port()).ok()?;
            Some(target)
        }
        ("http", "https") => Some(target),
        _ => Some(target).filter(|target| target.origin() == from.origin()),
    }
}

/// The specification says 404, but many servers say 400 and name the session. Some use the same two for an
/// unknown method and for wrong params.
fn reports_lost_session(status: StatusCode, body: &mut [u8]) -> bool {
    if !matches!(status, StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST) {
        return false;
    }
    let start = body.get(..wire::END_BYTES * 8).unwrap_or(body).to_ascii_lowercase();
    let names_session = memchr::memmem::find(&start, b"session").is_some();
    let code = match wire::parse(body) {
        Ok(Message::Response { id: Some(_), reply: Err(error) }) => error.get::<i64>("code"),
        _ => None,
    };
    match code {
        Some(code::METHOD_NOT_FOUND) if !names_session => false,
        Some(code::INVALID_PARAMS) if status == StatusCode::BAD_REQUEST => false,
        _ => status == StatusCode::NOT_FOUND || names_session,
    }
}

fn is_stream(response: &Response) -> bool {
    let kind = response.headers().get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    kind.is_some_and(|kind| kind.to_ascii_lowercase().starts_with("text/event-stream"))
}

async fn pause(position: &StreamPosition) {
    sleep(position.retry.unwrap_or(STREAM_PAUSE).clamp(STREAM_PAUSES.0, STREAM_PAUSES.1)).await;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_stays_on_its_host_and_keeps_its_tls() {
        for (from, location, target) in [
            ("https://a.example/mcp", "/mcp/", Some("https://a.example/mcp/")),
            ("https://a.example:8443/mcp", "http://a.example:8000/mcp/", Some("https://a.example:8443/mcp/")),
            ("http://a.example/mcp", "https://a.example/mcp", Some("https://a.example/mcp")),
            ("https://a.example/mcp", "https://b.example/mcp", None),
            ("http://a.example/mcp", "http://a.example:81/mcp", None),
        ] {
            assert_eq!(redirect_target(&from.parse().unwrap(), location).as_ref().map(Url::as_str), target);
        }
    }
}
