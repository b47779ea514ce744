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
use tokio::sync::mpsc::{self, Receiver};
use tokio::time::timeout;

use crate::gateway::PendingReply;
use crate::mcp::clients::Outgoing;
use crate::mcp::wire::memory::Reservation;
use crate::mcp::wire::version::Lifecycle;
use crate::mcp::wire::{self, Id, Object, code};

/// How long a response or a stream stays silent before a comment shows that it is alive.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// How long a client may leave a response unread. It is then cut off, and its memory is released.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
const CHUNK_BYTES: usize = 64 * 1024;

pub(super) type Response = hyper::Response<UnsyncBoxBody<Bytes, Infallible>>;

pub(super) fn empty(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

pub(super) fn json(status: StatusCode, text: String, memory: Reservation) -> Response {
    let length = text.len();
    let mut response = if length <= CHUNK_BYTES {
        Response::new(Full::from(text).boxed_unsync())
    } else {
        streamed(|body| async move {
            let _memory = memory;
            body.write(&text).await
        })
    };
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_LENGTH, length.into());
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

pub(super) fn error(status: StatusCode, id: Option<&Id>, error: Object) -> Response {
    json(status, wire::response(id, &Err(error)), Reservation::default())
}

pub(super) fn refusal(status: StatusCode, message: impl AsRef<str>) -> Response {
    error(status, None, wire::error(code::INVALID_REQUEST, message))
}

/// The response to a request. `guard` is dropped when it has been sent, or the client has hung up.
pub(super) async fn reply(
    lifecycle: Lifecycle,
    mut queue: Receiver<Outgoing>,
    guard: impl Send + 'static,
) -> Response {
    match timeout(KEEP_ALIVE, queue.recv()).await.unwrap_or_default() {
        Some(Outgoing { text, ends: Some(end), memory, pending }) => {
            pending.iter().for_each(PendingReply::dismiss);
            let status = match (lifecycle, end) {
                (Lifecycle::Stateless, Err(code::METHOD_NOT_FOUND)) => StatusCode::NOT_FOUND,
                (Lifecycle::Stateless, Err(code::MISSING_CAPABILITY)) => StatusCode::BAD_REQUEST,
                _ => StatusCode::OK,
            };
            json(status, text, memory)
        }
        first => events(first, queue, std::future::pending(), guard),
    }
}

/// A stream that ends with a response, with its last sender, or with `until`.
pub(super) fn events(
    first: Option<Outgoing>,
    mut queue: Receiver<Outgoing>,
    until: impl Future<Output = ()> + Send + 'static,
    guard: impl Send + 'static,
) -> Response {
    let mut response = streamed(|body| async move {
        let _guard = guard;
        let write_all = async {
            let mut next = first;
            loop {
                match next {
                    Some(message) => {
                        for part in ["event: message\ndata: ", &message.text, "\n"] {
                            body.write(part).await?;
                        }
                        if message.ends.is_some() {
                            message.pending.iter().for_each(PendingReply::dismiss);
                            return Some(());
                        }
                    }
                    None => body.write(":\n\n").await?,
                }
                next = match timeout(KEEP_ALIVE, queue.recv()).await {
                    Ok(received) => Some(received?),
                    Err(_) => None,
                };
            }
        };
        tokio::select! { written = write_all => written, () = until => None }
    });
    for (name, value) in
        [("content-type", "text/event-stream"), ("cache-control", "no-store"), ("x-accel-buffering", "no")]
    {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

struct BodyWriter(mpsc::Sender<Bytes>);

impl BodyWriter {
    /// `None` if the client has gone, or has stopped reading.
    async fn write(&self, text: &str) -> Option<()> {
        for chunk in text.as_bytes().chunks(CHUNK_BYTES) {
            self.0.send_timeout(Bytes::copy_from_slice(chunk), WRITE_TIMEOUT).await.ok()?;
        }
        Some(())
    }
}

/// A response whose body a task of its own writes, so that it can give up on a client that does not read.
fn streamed<F>(write: impl FnOnce(BodyWriter) -> F) -> Response
where
    F: Future<Output = Option<()>> + Send + 'static,
{
    let (sender, mut chunks) = mpsc::channel(4);
    let writing = write(BodyWriter(sender.clone()));
    tokio::spawn(async move {
        tokio::select! { _ = writing => {}, () = sender.closed() => {} }
    });
    let frames =
        stream::poll_fn(move |context| chunks.poll_recv(context)).map(|chunk| Ok(Frame::data(chunk)));
    Response::new(StreamBody::new(frames).boxed_unsync())
}
