//! What lasts from one of a client's messages to the next.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::config::Person;
use crate::gateway::PendingReply;
use crate::host::lock;
use crate::mcp::wire::memory::Reservation;
use crate::mcp::wire::version::LogLevel;
use crate::mcp::wire::{self, Id, Object, Reply};

/// How many messages may wait for a client to read them. Replies wait beyond that; notices are dropped.
const MAX_QUEUED: usize = 1024;

pub(crate) struct Outgoing {
    pub(super) text: String,
    /// For a response: whether it is a result, or the error's code.
    pub(super) ends: Option<Result<(), i64>>,
    /// Released once the text has been written.
    pub(super) memory: Reservation,
    /// Dismissed once the text has been written.
    pub(super) pending: Option<PendingReply>,
}

/// A way to the client: all of stdout, or one HTTP response.
#[derive(Clone)]
pub(crate) struct Sink(mpsc::Sender<Outgoing>);

impl Sink {
    pub(super) fn new() -> (Self, mpsc::Receiver<Outgoing>) {
        let (sender, receiver) = mpsc::channel(MAX_QUEUED);
        (Self(sender), receiver)
    }

    pub(in crate::mcp) async fn respond(&self, id: Option<&Id>, reply: &Reply) {
        self.respond_tracked(id, reply, None).await;
    }

    pub(super) async fn closed(&self) {
        self.0.closed().await;
    }

    pub(super) async fn respond_tracked(
        &self,
        id: Option<&Id>,
        reply: &Reply,
        pending: Option<PendingReply>,
    ) {
        let ends = Some(reply.as_ref().map(drop).map_err(|error| error.get("code").unwrap_or_default()));
        let (Ok(body) | Err(body)) = reply;
        let _ = self
            .0
            .send(Outgoing { text: wire::response(id, reply), ends, memory: body.reservation(), pending })
            .await;
    }

    pub(crate) fn notify(&self, method: &str, params: &Object) {
        let _ = self.0.try_send(Outgoing {
            text: wire::notification(method, params),
            ends: None,
            memory: params.reservation(),
            pending: None,
        });
    }
}

/// A client's subscription to one resource.
pub(crate) struct Subscribed {
    /// Only this server's updates are passed on, whoever else uses the same URI.
    pub(crate) server: String,
    /// The server stays subscribed for as long as this lives.
    pub(crate) _keep: Arc<dyn Send + Sync>,
}

#[derive(Default)]
pub(crate) struct SessionState {
    /// What the client declared in `initialize`.
    pub(crate) capabilities: Arc<Object>,
    pub(crate) client_info: Arc<Object>,
    /// That of its latest request, which decides what it is told unasked. `None` on stdio.
    pub(crate) mandate: Option<crate::decide::VerifiedMandate>,
    pub(crate) log_level: Option<LogLevel>,
    /// Whose client it is. Only they get what their own connections send.
    pub(crate) person: Option<Person>,
    /// Where messages go that belong to no request.
    pub(crate) stream: Option<Sink>,
    /// By URI.
    pub(crate) subscriptions: HashMap<String, Subscribed>,
    requests: HashMap<Id, CancellationToken>,
    questions: HashMap<u64, oneshot::Sender<Reply>>,
    questions_asked: u64,
}

pub(crate) struct ClientSession {
    /// The mandate that the client presented; empty on stdio, where there is one client.
    pub(crate) owner: Arc<str>,
    pub(crate) state: Mutex<SessionState>,
    /// Fires on `notifications/initialized`.
    pub(crate) initialized: CancellationToken,
    /// Fires when the client can send nothing more, though it may still read.
    pub(crate) input_closed: CancellationToken,
    /// Fires when the client is gone, and cancels its requests.
    pub(crate) gone: CancellationToken,
}

impl ClientSession {
    pub(super) fn new(owner: &str, stop: &CancellationToken) -> Arc<Self> {
        let gone = stop.child_token();
        let (initialized, input_closed) = (CancellationToken::new(), gone.child_token());
        Arc::new(Self { owner: owner.into(), state: Mutex::default(), initialized, input_closed, gone })
    }

    /// Registers a request, unless one with its id is still open.
    pub(super) fn open(&self, id: &Id) -> Option<CancellationToken> {
        let mut state = lock(&self.state);
        let is_new = !state.requests.contains_key(id);
        is_new.then(|| state.requests.entry(id.clone()).or_insert_with(|| self.gone.child_token()).clone())
    }

    pub(super) fn close(&self, id: &Id) {
        lock(&self.state).requests.remove(id);
    }

    pub(in crate::mcp) fn cancel(&self, id: &Id) {
        if let Some(cancelled) = lock(&self.state).requests.get(id) {
            cancelled.cancel();
        }
    }

    /// Sends a request to a handshake client. Dropping the future cancels it.
    pub(in crate::mcp) async fn ask(&self, sink: &Sink, method: &str, params: &Object) -> Option<Reply> {
        struct Asked<'a>(&'a ClientSession, &'a Sink, u64);
        impl Drop for Asked<'_> {
            fn drop(&mut self) {
                if lock(&self.0.state).questions.remove(&self.2).is_some() {
                    self.1.notify("notifications/cancelled", &Object::new().with("requestId", self.2));
                }
            }
        }
        let (sender, answer) = oneshot::channel();
        let asked = {
            let mut state = lock(&self.state);
            state.questions_asked += 1;
            let id = state.questions_asked;
            state.questions.insert(id, sender);
            Asked(self, sink, id)
        };
        sink.0
            .send(Outgoing {
                text: wire::request(&asked.2.into(), method, params),
                ends: None,
                memory: params.reservation(),
                pending: None,
            })
            .await
            .ok()?;
        self.input_closed.run_until_cancelled(crate::drain::until_closing(answer)).await??.ok()
    }

    pub(super) fn is_asking(&self, id: &Id) -> bool {
        id.number().is_some_and(|id| lock(&self.state).questions.contains_key(&id))
    }

    pub(super) fn answered(&self, id: &Id, reply: Reply) {
        if let Some(waiting) = id.number().and_then(|id| lock(&self.state).questions.remove(&id)) {
            let _ = waiting.send(reply);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_reader_that_falls_behind_loses_notifications_and_no_reply() {
        let (sink, mut reader) = Sink::new();
        (0..=MAX_QUEUED).for_each(|_| sink.notify("notifications/progress", &Object::new()));
        let reply = Err(Object::new());
        let mut replying = std::pin::pin!(sink.respond(None, &reply));
        assert!(replying.as_mut().now_or_never().is_none());
        assert_eq!(std::iter::from_fn(|| reader.try_recv().ok()).count(), MAX_QUEUED);
        replying.await;
        assert!(reader.try_recv().unwrap().ends.is_some());
    }
}
