//! One connection to a server, whatever carries it: requests out, and replies matched to them.

mod inbound;

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use hyper::header::HeaderValue;
use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::error::Failure;
use super::in_flight::{Delivery, Pending};
use super::input_pipe::InputPipe;
use crate::confinement::Confinement;
use crate::host::lock;
use crate::mcp::wire::headers::HeaderParam;

use crate::mcp::wire::version::{self, Lifecycle, LogLevel, meta};
use crate::mcp::wire::{self, Id, Object, Reply, code};

/// How many messages may wait to be written; senders wait beyond that.
const MAX_QUEUED: usize = 1024;
/// How many notifications and questions may wait for one request; more are dropped.
const MAX_EVENTS: usize = 1024;

/// How long a `ping` before a decided call may take. A server that ignores one is not sent another.
const PING_TIMEOUT: Duration = Duration::from_secs(5);

/// Why a link ended, when it was only to renew the server's sandbox.
pub(super) const NEW_SANDBOX: &str =
    "it is restarting in a new sandbox, since its roots or a protected file changed";

/// Why a link ended, when the server has done nothing wrong.
pub(super) const ACCOUNT_CHANGED: &str = "the person's account was unlinked or replaced";

/// What a server sends besides replies.
pub(crate) enum Event {
    Notification { method: String, params: Object },
    Question(Question),
}

/// A request from the server. Dropping it answers with an error, so that the server never hangs.
pub(crate) struct Question {
    pub(crate) method: String,
    pub(crate) params: Object,
    /// Fires when the server no longer wants an answer.
    pub(crate) withdrawn: CancellationToken,
    link: Arc<Link>,
    id: Id,
    answer: Option<Reply>,
}

impl Question {
    pub(crate) fn answer(mut self, reply: Reply) {
        if let (Some(confinement), "roots/list", Ok(result)) =
            (self.link.confinement.get(), &*self.method, &reply)
        {
            let roots = result.short_list::<Object>("roots").unwrap_or_default();
            confinement.note_roots(roots.iter().filter_map(|root| root.get("uri")));
        }
        self.answer = Some(reply);
    }
}

impl Drop for Question {
    fn drop(&mut self) {
        lock(&self.link.state).questions.remove(&self.id);
        if !self.withdrawn.is_cancelled() {
            let nobody = || Err(wire::error(code::INTERNAL_ERROR, "no client can be asked at the moment"));
            self.link.respond(&self.id, &self.answer.take().unwrap_or_else(nobody));
        }
    }
}

/// A request to send.
#[derive(Default)]
pub(crate) struct ServerRequest<'a> {
    pub(crate) method: &'a str,
    pub(crate) params: Object,
    pub(crate) meta: Object,
    /// What a stateless server is told that the client can do.
    pub(crate) capabilities: Object,
    pub(crate) wants_progress: bool,
    /// Whose request it is; ours have no owner and get only their reply.
    pub(crate) owner: Option<Arc<str>>,
}

/// A message for the transport to carry.
pub(super) struct Outbound {
    pub(super) text: String,
    /// What the text was made from. Both are empty for a response.
    pub(super) method: String,
    pub(super) params: Object,
    pub(super) delivery: Option<Arc<Delivery>>,
}

struct Waiter {
    delivery: Arc<Delivery>,
    owner: Option<Arc<str>>,
    events: mpsc::Sender<Event>,
    reply: oneshot::Sender<Result<Reply, Failure>>,
    /// Whether a question has gone to this request's client.
    asked: bool,
    is_tool_list: bool,
}

/// Whose requests a connection has carried since it was opened.
#[derive(Default, PartialEq)]
enum Users {
    #[default]
    Nobody,
    One(Arc<str>),
    Several,
}

#[derive(Default)]
struct State {
    waiters: BTreeMap<u64, Waiter>,
    questions: HashMap<Id, CancellationToken>,
    closed: Option<String>,
    log_level: Option<LogLevel>,
    users: Users,
    /// Whether the server has asked a question without saying which request it belongs to.
    asks_unattributed: bool,
    ignores_ping: bool,
}

pub(crate) struct Link {
    /// The protocol version, once the handshake has settled it.
    pub(super) version: OnceLock<String>,
    /// For a wrapped server, what its client says of itself, as the parameters of `initialize`.
    pub(super) client: OnceLock<Object>,
    /// The session that an HTTP server has given us.
    pub(super) session: OnceLock<HeaderValue>,
    /// The standard input of a server that is a child process.
    pub(super) input: OnceLock<Arc<InputPipe>>,
    /// The sandbox of such a server.
    pub(crate) confinement: OnceLock<Arc<Confinement>>,
    /// False from a time-out until the server next answers anything.
    pub(super) is_responsive: watch::Sender<bool>,
    /// By tool, the arguments that an HTTP server wants in headers as well.
    pub(super) header_params: Mutex<HashMap<String, Vec<HeaderParam>>>,
    /// Fires when the link takes no new requests.
    pub(crate) ended: CancellationToken,
    /// How often the tool list has been said, or suspected, to have changed.
    pub(super) tool_changes: AtomicU64,
    pub(super) tools_changed: Notify,
    next_id: AtomicU64,
    state: Mutex<State>,
    outbound: mpsc::Sender<Outbound>,
    /// Events that belong to no request.
    notices: mpsc::Sender<Event>,
}

impl Link {
    pub(super) fn new(notices: mpsc::Sender<Event>) -> (Arc<Self>, mpsc::Receiver<Outbound>) {
        let (outbound, queue) = mpsc::channel(MAX_QUEUED);
        let link = Self {
            version: OnceLock::new(),
            client: OnceLock::new(),
            session: OnceLock::new(),
            input: OnceLock::new(),
            confinement: OnceLock::new(),
            is_responsive: watch::Sender::new(true),
            header_params: Mutex::default(),
            ended: CancellationToken::new(),
            tool_changes: AtomicU64::new(0),
            tools_changed: Notify::new(),
            next_id: AtomicU64::new(1),
            state: Mutex::default(),
            outbound,
            notices,
        };
        (Arc::new(link), queue)
    }

    pub(crate) fn lifecycle(&self) -> Lifecycle {
        match self.version.get() {
            Some(version) if version == version::STATELESS_VERSION => Lifecycle::Stateless,
            _ => Lifecycle::Handshake,
        }
    }

    pub(crate) async fn start(self: &Arc<Self>, request: ServerRequest<'_>) -> Result<Pending, Failure> {
        let ServerRequest { method, mut params, meta: mut about, capabilities, wants_progress, owner } =
            request;
        // A call that is sent to a server that hangs has an unknown outcome. One that waits here has none.
        if owner.is_some() {
            self.responsive_or_ended().await;
        }
        let delivery = Arc::new(Delivery::new(self.next_id.fetch_add(1, Ordering::Relaxed)));
        if wants_progress {
            about.set(meta::PROGRESS, delivery.id);
        }
        if self.lifecycle() == Lifecycle::Stateless || method == "server/discover" {
            about.set(meta::VERSION, version::STATELESS_VERSION);
            let of_client = |key| self.client.get().and_then(|client| client.get::<Object>(key));
            about.set(meta::CLIENT_INFO, of_client("clientInfo").unwrap_or_else(version::identity));
            let of_own_request = of_client("capabilities").filter(|_| owner.is_none());
            about.set(meta::CAPABILITIES, of_own_request.unwrap_or(capabilities));
        }
        if !about.is_empty() {
            params.set("_meta", about);
        }
        let text = wire::request(&delivery.id.into(), method, &params);
        let slot = self.outbound.reserve().await.map_err(|_| Failure::NotSent(self.cause()))?;

        let (events, reply) = (mpsc::channel(MAX_EVENTS), oneshot::channel());
        let mut state = lock(&self.state);
        if let Some(cause) = &state.closed {
            return Err(Failure::NotSent(cause.clone()));
        }
        if let Some(owner) = &owner {
            state.users = match &state.users {
                Users::Nobody => Users::One(owner.clone()),
                Users::One(first) if first == owner => Users::One(owner.clone()),
                _ => Users::Several,
            };
        }
        let waiter = Waiter {
            delivery: delivery.clone(),
            owner,
            events: events.0,
            reply: reply.0,
            asked: false,
            is_tool_list: method == "tools/list",
        };
        state.waiters.insert(delivery.id, waiter);
        slot.send(Outbound { text, method: method.to_owned(), params, delivery: Some(delivery.clone()) });
        Ok(Pending { link: self.clone(), delivery, events: events.1, reply: reply.1 })
    }

    /// A request of our own. The caller bounds the wait.
    pub(crate) async fn request(self: &Arc<Self>, method: &str, params: Object) -> Result<Reply, Failure> {
        self.start(ServerRequest { method, params, ..ServerRequest::default() }).await?.reply().await
    }

    pub(crate) fn notify(&self, method: &str, params: &Object) {
        self.post(wire::notification(method, params), method, params.clone());
    }

    fn respond(&self, id: &Id, reply: &Reply) {
        self.post(wire::response(Some(id), reply), "", Object::new());
    }

    fn post(&self, text: String, method: &str, params: Object) {
        // A server that has stopped reading would not see this either.
        let _ = self.outbound.try_send(Outbound { text, method: method.to_owned(), params, delivery: None });
    }

    /// Holds back further calls until the server has shown that it still answers. Its supervisor finds that out.
    pub(crate) fn note_timeout(&self) {
        self.is_responsive.send_replace(false);
    }

    pub(super) async fn responsive_or_ended(&self) {
        if !*self.is_responsive.borrow() {
            let mut is_responsive = self.is_responsive.subscribe();
            self.ended.run_until_cancelled(async { is_responsive.wait_for(|it| *it).await.is_ok() }).await;
        }
    }

    fn note_answer(&self) {
        self.is_responsive.send_if_modified(|is_responsive| !std::mem::replace(is_responsive, true));
    }

    pub(super) fn is_unread(&self, delivery: &Delivery) -> bool {
        self.input.get().is_some_and(|input| delivery.is_beyond(input.bytes_read()))
    }

    /// Whether the server has read a client's request that has not timed out yet.
    pub(super) fn is_working_on_a_call(&self) -> bool {
        let state = lock(&self.state);
        let mut calls = state.waiters.values().filter(|waiter| waiter.owner.is_some());
        calls.any(|waiter| waiter.delivery.is_sent() && !self.is_unread(&waiter.delivery))
    }

    /// Whether `owner` needs a connection of their own for the server's questions to reach them.
    pub(super) fn cannot_route_questions_to(&self, owner: &Arc<str>) -> bool {
        let state = lock(&self.state);
        state.asks_unattributed && state.users != Users::Nobody && state.users != Users::One(owner.clone())
    }

    /// Notes that a client wants log messages down to `level`, and says whether that lowers the level.
    pub(crate) fn lower_log_level(&self, level: LogLevel) -> bool {
        let mut state = lock(&self.state);
        let is_lower = state.log_level.is_none_or(|current| level < current);
        if is_lower {
            state.log_level = Some(level);
        }
        is_lower
    }

    pub(super) fn mark_tools_stale(&self) {
        self.tool_changes.fetch_add(1, Ordering::SeqCst);
        self.tools_changed.notify_one();
    }

    pub(super) fn finish(&self, id: u64, end: Result<Reply, Failure>) {
        if end.is_ok() {
            self.note_answer();
        }
        let waiter = lock(&self.state).waiters.remove(&id);
        if let Some(waiter) = waiter {
            let _ = waiter.reply.send(end);
            waiter.delivery.answered.cancel();
        }
    }

    pub(super) fn awaits(&self, id: u64) -> bool {
        lock(&self.state).waiters.contains_key(&id)
    }

    /// Finds out whether an HTTP server has forgotten our session.
    pub(crate) async fn has_lost_session(self: &Arc<Self>) -> bool {
        if self.session.get().is_some() && !lock(&self.state).ignores_ping {
            let is_late = tokio::time::timeout(PING_TIMEOUT, Box::pin(self.request("ping", Object::new())))
                .await
                .is_err();
            if is_late {
                lock(&self.state).ignores_ping = true;
                self.note_timeout();
            }
        }
        self.ended.is_cancelled()
    }

    /// Forgets a request that is still open, and cancels it if it has left.
    pub(super) fn abandon(&self, delivery: &Delivery) {
        let waiter = lock(&self.state).waiters.remove(&delivery.id);
        if waiter.is_some() && !delivery.withdraw() {
            delivery.abandoned.cancel();
            // Nothing else may be sent before the handshake is over.
            if self.version.get().is_some() {
                self.notify("notifications/cancelled", &Object::new().with("requestId", delivery.id));
            }
        }
    }

    /// Whether any client's request is still open.
    pub(super) fn is_busy(&self) -> bool {
        lock(&self.state).waiters.values().any(|waiter| waiter.owner.is_some())
    }

    /// Ends the link if the server's sandbox is out of date and no call is open, and says whether it did.
    pub(crate) fn end_if_sandbox_is_stale(&self) -> bool {
        let is_stale = self.confinement.get().is_some_and(|confinement| {
            confinement.refresh();
            confinement.is_stale()
        });
        let must_end = is_stale && !self.is_busy();
        if must_end {
            self.end(NEW_SANDBOX);
        }
        must_end
    }

    /// Takes no new requests. The transport closes the link once it knows what became of the open ones.
    pub(super) fn end(&self, cause: &str) {
        lock(&self.state).closed.get_or_insert_with(|| cause.to_owned());
        self.ended.cancel();
    }

    /// Notes that the server will never read past this many bytes of its input.
    pub(super) fn mark_unread(&self, bytes_read: u64) {
        let state = lock(&self.state);
        let unread = state.waiters.values().filter(|waiter| waiter.delivery.is_beyond(bytes_read));
        unread.for_each(|waiter| waiter.delivery.mark_taken_back());
    }

    /// Ends the link and fails all that is open.
    pub(super) fn close(&self, cause: &str) {
        let mut state = lock(&self.state);
        let cause = state.closed.get_or_insert_with(|| cause.to_owned()).clone();
        let waiters = std::mem::take(&mut state.waiters);
        drop(state);
        self.ended.cancel();
        for waiter in waiters.into_values() {
            let _ = waiter.reply.send(Err(waiter.delivery.failure(cause.clone())));
            waiter.delivery.abandoned.cancel();
        }
    }

    pub(super) fn cause(&self) -> String {
        lock(&self.state).closed.clone().unwrap_or_else(|| "the connection ended".to_owned())
    }
}
