//! Resources, prompts, completions and log levels, for the servers whose config relays them.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::timeout;

use super::call::{caller, caller_of, invalid, with_outcome};
use super::view::View;
use super::{Proxy, exchange};
use crate::config::server::Feature;
use crate::decide::{Denial, DenialCode};
use crate::gateway::{Authorization, Call, Caller, Decided, NoReply, Question};
use crate::host::lock;
use crate::json::Json;
use crate::mcp::clients::ClientRequest;
use crate::mcp::servers::{Failure, Server, ServerError};
use crate::mcp::wire::version::{Lifecycle, LogLevel};
use crate::mcp::wire::{self, Object, Reply, code};

/// How long a merged list waits for one server's part.
const LIST_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
struct List {
    feature: Feature,
    method: &'static str,
    key: &'static str,
    /// The member that identifies an item.
    id: &'static str,
}

const PROMPTS: List = List { feature: Feature::Prompts, method: "prompts/list", key: "prompts", id: "name" };
const RESOURCES: List =
    List { feature: Feature::Resources, method: "resources/list", key: "resources", id: "uri" };
const TEMPLATES: List = List {
    feature: Feature::Resources,
    method: "resources/templates/list",
    key: "resourceTemplates",
    id: "uriTemplate",
};

/// The server that last listed what this client knows as `shown`, and its own name for that.
fn exact(view: &View, list: List, shown: &str) -> Option<(Arc<Server>, String)> {
    let find = |server: &Arc<Server>, own: &str| {
        let is_listed = lock(&server.directory).get(list.method)?.iter().any(|id| id == own);
        is_listed.then(|| (server.clone(), own.to_owned()))
    };
    let by_prefix =
        |server: &Arc<Server>| find(server, shown.strip_prefix(server.name())?.strip_prefix("__")?);
    let by_own_name = view.servers(list.feature).find_map(|server| find(server, shown));
    by_own_name.or_else(|| view.servers(list.feature).filter(|_| list == PROMPTS).find_map(by_prefix))
}

/// The server with the resource or template that shares most of its start with `uri`, scheme at least.
fn nearest(view: &View, uri: &str) -> Option<Arc<Server>> {
    let (mut nearest, mut longest) = (None, uri.find(':')?);
    for list in [TEMPLATES, RESOURCES] {
        for server in view.servers(Feature::Resources) {
            let shared = |id: &String| id.bytes().zip(uri.bytes()).take_while(|(a, b)| a == b).count();
            let length = lock(&server.directory).get(list.method).into_iter().flatten().map(shared).max();
            if let Some(length) = length.filter(|length| *length > longest) {
                (nearest, longest) = (Some(server.clone()), length);
            }
        }
    }
    nearest
}

impl Proxy {
    pub(super) async fn relay(self: &Arc<Self>, request: &mut ClientRequest) -> Reply {
        let view = &self.view(request, self.servers.started().await).await?;
        let catalog = &view.catalog;
        let is_on = |feature| catalog.relaying(feature).next().is_some();
        let method = request.method.clone();
        if let Some(list) =
            [PROMPTS, RESOURCES, TEMPLATES].into_iter().find(|it| it.method == method && is_on(it.feature))
        {
            return Ok(Object::new().with(list.key, self.merged(view, list).await));
        }
        let mut params = request.params.clone();
        params.remove("requestState");
        let server = match (method.as_str(), request.lifecycle) {
            ("prompts/get", _) if is_on(Feature::Prompts) => {
                let found = self.server_for_prompt(view, &mut params).await;
                self.log_if_refused(request, view, (&method, &params), Feature::Prompts, found).await?
            }
            ("resources/read", _) if is_on(Feature::Resources) => {
                let found = self.server_for_resource(view, &uri(&params)?).await;
                self.log_if_refused(request, view, (&method, &params), Feature::Resources, found).await?
            }
            ("completion/complete", _) if is_on(Feature::Completions) => {
                let mut reference: Object =
                    params.get("ref").ok_or_else(|| invalid("`ref` must be an object"))?;
                let (feature, found) = match reference.get("type") {
                    Some("ref/prompt") => {
                        (Feature::Prompts, self.server_for_prompt(view, &mut reference).await)
                    }
                    _ => (Feature::Resources, self.server_for_resource(view, &uri(&reference)?).await),
                };
                let server = self.log_if_refused(request, view, (&method, &params), feature, found).await?;
                if !server.config.relays(Feature::Completions) {
                    return Ok(Object::new().with("completion", serde_json::json!({"values": []})));
                }
                params.set("ref", reference);
                server
            }
            ("resources/subscribe", Lifecycle::Handshake) if is_on(Feature::Resources) => {
                return self.subscribe(request, view, uri(&params)?).await;
            }
            ("resources/unsubscribe", Lifecycle::Handshake) if is_on(Feature::Resources) => {
                lock(&request.session.state).subscriptions.remove(&uri(&params)?);
                return Ok(Object::new());
            }
            ("logging/setLevel", Lifecycle::Handshake) if is_on(Feature::Logging) => {
                let level: LogLevel =
                    params.get("level").ok_or_else(|| invalid("`level` is not a log level"))?;
                lock(&request.session.state).log_level = Some(level);
                let connections: Vec<_> = catalog
                    .relaying(Feature::Logging)
                    .filter(|it| catalog.is_visible(&view.mandate, it))
                    .filter_map(|it| it.current())
                    .collect();
                let all = join_all(
                    connections.iter().map(|connection| exchange::lower_log_level(connection, level)),
                );
                let _ = timeout(LIST_TIMEOUT, all).await;
                return Ok(Object::new());
            }
            _ => return Err(wire::unknown_method(&method)),
        };
        let server = self.servers.for_caller(server, &request.session.owner).await;
        self.fetch(request, &server, &params).await
    }

    /// Sends a request that needs no contract, but a mandate, the guard on our own files, and a record.
    pub(super) async fn fetch(&self, request: &mut ClientRequest, server: &Server, params: &Object) -> Reply {
        let call = Call {
            server: server.name().to_owned(),
            ..relayed_call(caller(request), &request.method, params)
        };
        let send = async |_: Authorization| {
            let mut may_retry = true;
            with_outcome(loop {
                match server.connection().await {
                    Ok(connection) => match self.exchange(request, server, &connection, params).await {
                        Err(Failure::Expired) if std::mem::take(&mut may_retry) => {}
                        end => break end,
                    },
                    Err(cause) => break Err(cause.into()),
                }
            })
        };
        relayed(self.gateway.relay(&call, send).await)?
    }

    /// A request for which no server was `found` never reaches the pipeline, so its refusal is recorded here.
    pub(super) async fn log_if_refused(
        &self,
        request: &ClientRequest,
        view: &View,
        (method, params): (&str, &Object),
        feature: Feature,
        found: Result<Arc<Server>, Object>,
    ) -> Result<Arc<Server>, Object> {
        let Err(error) = &found else { return found };
        let reason: String = error.get("message").unwrap_or_default();
        let (server, denial) = match Vec::from_iter(view.catalog.relaying(feature)).as_slice() {
            [only] if let Err(denial) = view.access(only, feature) => (only.name().to_owned(), denial),
            _ => (String::new(), Denial::new(DenialCode::UnknownTool, reason)),
        };
        self.gateway
            .refuse(&Call { server, ..relayed_call(caller_of(request), method, params) }, denial)
            .await;
        found
    }

    /// The lists of the servers that this client may use, as one. A server that fails is left out.
    async fn merged(&self, view: &View, list: List) -> Vec<Object> {
        let parts = join_all(view.servers(list.feature).map(|server| async move {
            let read = async {
                let connection = server.connection().await.map_err(Failure::from)?;
                connection.link.list(list.method, list.key).await
            };
            let items = timeout(LIST_TIMEOUT, read).await.unwrap_or(Err(ServerError::Timeout(LIST_TIMEOUT)));
            let left_out = |cause: &ServerError| {
                if !server.is_unlinked() {
                    tracing::warn!("[{}] left out of `{}`: {cause}", server.name(), list.method)
                }
            };
            (server, items.inspect_err(left_out).unwrap_or_default())
        }));
        let (mut items, mut taken) = (Vec::new(), std::collections::HashSet::new());
        for (server, part) in parts.await {
            let mut ids = Vec::new();
            for mut item in part.iter().filter_map(|raw| serde_json::from_str::<Object>(raw.get()).ok()) {
                let Some(own) = item.get::<String>(list.id) else { continue };
                let mut shown = own.clone();
                if list == PROMPTS && taken.contains(&own) {
                    shown = format!("{}__{own}", server.name());
                    item.set(list.id, &shown);
                }
                if taken.insert(shown) {
                    items.push(item);
                }
                ids.push(own);
            }
            lock(&server.directory).insert(list.method, ids);
        }
        items
    }

    /// Also puts that server's own name for the prompt into `params`.
    async fn server_for_prompt(&self, view: &View, params: &mut Object) -> Result<Arc<Server>, Object> {
        let name: String = params.get("name").ok_or_else(|| invalid("`name` must be a string"))?;
        if let Some(server) = only_server(view, Feature::Prompts)? {
            return Ok(server);
        }
        let known = || exact(view, PROMPTS, &name);
        if known().is_none() {
            self.merged(view, PROMPTS).await;
        }
        let (server, own) = known().ok_or_else(|| invalid("no server has this prompt"))?;
        params.set("name", own);
        Ok(server)
    }

    pub(super) async fn server_for_resource(&self, view: &View, uri: &str) -> Result<Arc<Server>, Object> {
        let listed =
            || exact(view, RESOURCES, uri).or_else(|| exact(view, TEMPLATES, uri)).map(|(server, _)| server);
        if let Some(server) = only_server(view, Feature::Resources)?.or_else(listed) {
            return Ok(server);
        }
        tokio::join!(self.merged(view, RESOURCES), self.merged(view, TEMPLATES));
        listed().or_else(|| nearest(view, uri)).ok_or_else(|| {
            let error = wire::error(code::RESOURCE_NOT_FOUND, "no server has this resource");
            error.with("data", Object::new().with("uri", uri))
        })
    }
}

/// A request that is not a tool call, as the gateway logs and checks it. It has no server yet.
pub(super) fn relayed_call(caller: Caller, method: &str, params: &Object) -> Call {
    Call {
        server: String::new(),
        tool: method.to_owned(),
        arguments: Json::parse_arguments(&params.text()).map_err(Arc::new),
        schema: None,
        definition: None,
        caller,
    }
}

/// What a relayed request gave, or the error for its client.
pub(super) fn relayed<R>(decided: Decided<Question, Result<R, NoReply>>) -> Result<R, Object> {
    let failed = |text: String| wire::error(code::INTERNAL_ERROR, text);
    match decided {
        Decided::Allow(reply) => reply.map_err(|no_reply| failed(no_reply.to_string())),
        Decided::Deny(denial) => Err(failed(denial.to_string())),
        Decided::Ask(_) => Err(failed("this request cannot be approved".to_owned())),
    }
}

/// The server to ask, if the config has only one with this feature. An error if the client may not use that one.
fn only_server(view: &View, feature: Feature) -> Result<Option<Arc<Server>>, Object> {
    let mut servers = view.catalog.relaying(feature);
    match (servers.next(), servers.next()) {
        (Some(server), None) => view.check(server, feature).map(|()| Some(server.clone())),
        _ => Ok(None),
    }
}

fn uri(params: &Object) -> Result<String, Object> {
    params.get("uri").ok_or_else(|| invalid("`uri` must be a string"))
}
