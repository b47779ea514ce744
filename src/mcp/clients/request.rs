//! A client's request, the same whatever its protocol version and transport.

use std::sync::Arc;

use serde_json::json;
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use super::{ClientSession, Sink};
use crate::decide::VerifiedMandate;
use crate::gateway::PendingReply;
use crate::host::lock;
use crate::json::{Json, JsonError};
use crate::mcp::wire::memory::{NoMemory, Reservation};
use crate::mcp::wire::version::{self, Lifecycle, LogLevel, meta};
use crate::mcp::wire::{self, Id, Object, Reply, Shared, code};

/// Larger arguments are not kept as text once they have been parsed.
const MAX_KEPT_ARGUMENT_BYTES: usize = 1024 * 1024;

/// The members of `params` that decide where a request goes and what it does.
const ROUTING_KEYS: &[&str] = &["name", "arguments", "uri", "_meta", "requestState", "inputResponses"];

pub(crate) struct ClientRequest {
    pub(in crate::mcp) id: Id,
    pub(crate) method: String,
    /// Without `_meta`.
    pub(crate) params: Object,
    /// Without the keys that describe this hop, which are in the fields below.
    pub(crate) meta: Object,
    pub(crate) lifecycle: Lifecycle,
    pub(crate) capabilities: Arc<Object>,
    pub(crate) client_info: Arc<Object>,
    pub(crate) log_level: Option<LogLevel>,
    pub(crate) progress_token: Option<Shared>,
    /// The mandate token that came with it.
    pub(crate) token: Option<String>,
    /// What that token stood for when the request arrived.
    pub(crate) mandate: Option<VerifiedMandate>,
    /// The `traceparent` header that came with it.
    pub(crate) traceparent: Option<String>,
    pub(crate) session: Arc<ClientSession>,
    pub(crate) sink: Sink,
    pub(crate) cancelled: CancellationToken,
    /// Goes to the client with the response.
    pub(in crate::mcp) pending_reply: Option<PendingReply>,
    /// The hash of arguments that were too large to keep.
    dropped_arguments: Option<[u8; 32]>,
    is_open: bool,
}

impl ClientRequest {
    /// Checks what every request must get right, or gives the error to answer with.
    pub(super) fn new(
        id: &Id,
        method: String,
        mut params: Object,
        session: &Arc<ClientSession>,
        sink: &Sink,
    ) -> Result<Self, Object> {
        // Some servers match keys in any letter case, and would take `Name` for the name.
        let is_disguised = |key: &&str| {
            !ROUTING_KEYS.contains(key)
                && (!key.is_ascii() || ROUTING_KEYS.iter().any(|it| it.eq_ignore_ascii_case(key)))
        };
        if let Some(key) = params.keys().find(is_disguised) {
            let key = crate::text::excerpt(key, 80);
            return Err(wire::error(code::INVALID_PARAMS, format!("`params` may not have the key `{key}`")));
        }
        let mut about: Object = params.take("_meta").unwrap_or_default();
        let client_info = about.take(meta::CLIENT_INFO).map(Arc::new);
        let client_info = client_info.unwrap_or_else(|| lock(&session.state).client_info.clone());
        let (capabilities, log_level) =
            (about.take::<Object>(meta::CAPABILITIES), about.take(meta::LOG_LEVEL));
        let (lifecycle, capabilities, log_level) = match about.take::<String>(meta::VERSION) {
            Some(version) if !version::VERSIONS.contains(&version.as_str()) => {
                return Err(unsupported(&version));
            }
            Some(version) if version == version::STATELESS_VERSION => (
                Lifecycle::Stateless,
                Arc::new(capabilities.ok_or_else(|| missing(meta::CAPABILITIES))?),
                log_level,
            ),
            _ if method == "server/discover" => return Err(missing(meta::VERSION)),
            _ => {
                let state = lock(&session.state);
                (Lifecycle::Handshake, state.capabilities.clone(), state.log_level)
            }
        };
        let in_use = || wire::error(code::INVALID_REQUEST, "a request with this id is still open");
        Ok(Self {
            cancelled: session.open(id).ok_or_else(in_use)?,
            progress_token: about.remove(meta::PROGRESS),
            id: id.clone(),
            meta: about,
            token: None,
            traceparent: None,
            mandate: None,
            session: session.clone(),
            sink: sink.clone(),
            pending_reply: None,
            dropped_arguments: None,
            is_open: true,
            method,
            params,
            lifecycle,
            capabilities,
            client_info,
            log_level,
        })
    }

    /// Waits until there is memory for handling this request.
    pub(in crate::mcp) async fn reserve_memory(&self) -> Result<Reservation, NoMemory> {
        let token = self.progress_token.as_ref().map_or(0, |token| token.get().len());
        let parts = [&self.params, &self.meta, &self.capabilities, &self.client_info].map(Object::size_hint);
        let bytes = parts.iter().sum::<usize>() + self.method.len() + self.id.raw().get().len() + token;
        Reservation::for_request(bytes, self.params.count_values()).await
    }

    /// A tool call's arguments. What is sent is built from these, and never from the text in `params`.
    pub(in crate::mcp) fn take_arguments(&mut self) -> Result<Json, JsonError> {
        let Some(text) = self.params.raw("arguments").map(|raw| raw.get()).filter(|text| *text != "null")
        else {
            return Ok(Json::Object(Vec::new()));
        };
        let arguments = Json::parse_arguments(text);
        if text.len() > MAX_KEPT_ARGUMENT_BYTES {
            self.dropped_arguments = self.arguments_hash();
            self.params.set("arguments", ());
        }
        arguments
    }

    /// Tells whether a retry has the same arguments. In small ones, the order of keys does not count.
    pub(in crate::mcp) fn arguments_hash(&self) -> Option<[u8; 32]> {
        if self.dropped_arguments.is_some() {
            return self.dropped_arguments;
        }
        let text = self.params.raw("arguments")?.get();
        let parsed =
            if text.len() > MAX_KEPT_ARGUMENT_BYTES { None } else { Json::parse_arguments(text).ok() };
        Some(Sha256::digest(parsed.map(|json| json.canonical()).as_deref().unwrap_or(text)).into())
    }

    /// Completes when the client has hung up or closed its input, and so may never read the response.
    pub(in crate::mcp) fn client_left(&self) -> impl Future<Output = ()> + use<> {
        let (sink, input_closed) = (self.sink.clone(), self.session.input_closed.clone());
        // A script that pipes its calls in has closed our input before any of them is sent, and still reads.
        let is_script = input_closed.is_cancelled();
        async move {
            if is_script {
                sink.closed().await;
            } else {
                input_closed.run_until_cancelled(sink.closed()).await;
            }
        }
    }

    /// Sends the one response, unless the request has been cancelled.
    pub(in crate::mcp) async fn respond(&mut self, mut reply: Reply) {
        // The id is free before the client can learn so.
        if self.close() && !self.cancelled.is_cancelled() {
            self.lifecycle.shape(&self.method, &mut reply);
            self.sink.respond_tracked(Some(&self.id), &reply, self.pending_reply.take()).await;
        }
    }

    fn close(&mut self) -> bool {
        if self.is_open {
            self.session.close(&self.id);
        }
        std::mem::take(&mut self.is_open)
    }
}

impl Drop for ClientRequest {
    fn drop(&mut self) {
        self.close();
    }
}

pub(super) fn missing(key: &str) -> Object {
    wire::error(code::INVALID_PARAMS, format!("`_meta` lacks `{key}`"))
}

pub(super) fn unsupported(version: &str) -> Object {
    wire::error(code::UNSUPPORTED_VERSION, "unsupported protocol version")
        .with("data", json!({"supported": version::VERSIONS, "requested": version}))
}
