//! HTTP responses: one JSON document where that is enough, an event stream where it is not.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::StatusCode;
use hyper::body::Frame;
use hyper::header::{self, HeaderValue};
use tokio::sync::mpsc::Receiver;
use tokio::time::timeout;

use crate::mcp::clients::Outgoing;
use crate::mcp::wire::era::Era;
use crate::mcp::wire::{self, Id, Object, code};

/// How long a response or a stream stays silent before a comment shows that it is alive.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

pub(super) type Response = hyper::Response<UnsyncBoxBody<Bytes, Infallible>>;

pub(super) fn empty(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

fn json(status: StatusCode, text: String) -> Response {
    let mut response = empty(status).map(|_| Full::from(text).boxed_unsync());
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

pub(super) fn error(status: StatusCode, id: Option<&Id>, error: Object) -> Response {
    json(status, wire::response(id, &Err(error)))
}

pub(super) fn refusal(status: StatusCode, message: impl AsRef<str>) -> Response {
    error(status, None, wire::error(code::INVALID_REQUEST, message))
}

/// The response to a request. `guard` is dropped when it has been sent, or the client has hung up.
pub(super) async fn reply(era: Era, mut queue: Receiver<Outgoing>, guard: impl Send + 'static) -> Response {
    match timeout(KEEP_ALIVE, queue.recv()).await.unwrap_or_default() {
        Some(Outgoing { text, ends: Some(end) }) => {
            let status = match (era, end) {
                (Era::Stateless, Err(code::METHOD_NOT_FOUND)) => StatusCode::NOT_FOUND,
                (Era::Stateless, Err(code::MISSING_CAPABILITY)) => StatusCode::BAD_REQUEST,
                _ => StatusCode::OK,
            };
            json(status, text)
        }
        first => events(first, queue, std::future::pending(), guard),
    }
}

/// A stream that ends with a response, with its last sender, or with `until`.
pub(super) fn events(
    first: Option<Outgoing>,
    queue: Receiver<Outgoing>,
    until: impl Future<Output = ()> + Send + 'static,
    guard: impl Send + 'static,
) -> Response {
    let event = |message: Option<&Outgoing>| match message {
        Some(message) => Bytes::from(["event: message\ndata: ", &message.text, "\n"].concat()),
        None => Bytes::from_static(b":\n\n"),
    };
    let rest = stream::unfold(Some((queue, guard)), move |state| async move {
        let (mut queue, guard) = state?;
        let message =
            timeout(KEEP_ALIVE, queue.recv()).await.ok().map_or(Some(None), |received| received.map(Some))?;
        let goes_on = message.as_ref().is_none_or(|message| message.ends.is_none());
        Some((event(message.as_ref()), goes_on.then_some((queue, guard))))
    });
    let frames =
        stream::iter([event(first.as_ref())]).chain(rest).take_until(until).map(|data| Ok(Frame::data(data)));
    let mut response = Response::new(StreamBody::new(frames).boxed_unsync());
    for (name, value) in
        [("content-type", "text/event-stream"), ("cache-control", "no-store"), ("x-accel-buffering", "no")]
    {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
