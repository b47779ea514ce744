//! Routing each of a client's requests.

mod approval;
mod call;
mod denials;
mod exchange;
mod linking;
mod notifier;
mod pending_input;
mod questions;
mod resources;
mod revocation;
mod roots;
mod subscriptions;
mod view;
mod wrapper;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::clients::{ClientRequest, ClientSession};
use super::servers::ServerPool;
use super::wire::version::{self, Lifecycle, meta};
use super::wire::{self, Id, Object, Reply, code};
use crate::config::server::Feature;
use crate::deployment::Deployment;
use crate::gateway::Gateway;
use crate::host::lock;

use notifier::Notifier;

/// How many requests one client, or over HTTP one mandate, may have open.
const MAX_OPEN_REQUESTS: usize = 1024;
/// How long our handshake waits for the servers' instructions.
const INSTRUCTIONS_WAIT: Duration = Duration::from_secs(2);
/// A session keeps what its client declares, so that must be small.
const MAX_CAPABILITIES_BYTES: usize = 64 * 1024;
const MAX_NAME_BYTES: usize = 256;
/// How long cancelled calls get to be settled when we stop. Clients kill us soon after.
const SETTLE_TIMEOUT: Duration = Duration::from_millis(300);

const TRIAL_NOTICE: &str = "intentplane IS IN TRIAL MODE AND IS NOT ENFORCING: calls that it would refuse are logged and \
                            then run. Tell the person so before you use these tools.";

pub(crate) struct Proxy {
    gateway: Arc<Gateway>,
    is_wrapper: bool,
    servers: Arc<ServerPool>,
    notifier: Arc<Notifier>,
    pending_inputs: pending_input::PendingInputs,
    subscriptions: subscriptions::Subscriptions,
    open_requests: Mutex<HashMap<Arc<str>, usize>>,
    requests: TaskTracker,
    stopping: CancellationToken,
}

impl Proxy {
    /// Starts the servers and the gateway in front of them.
    pub(crate) async fn start(deployment: Deployment) -> miette::Result<Arc<Self>> {
        let notifier = Arc::new(Notifier::default());
        let listener = notifier.clone();
        let servers = ServerPool::start(
            deployment.clone(),
            Arc::new(move |server, event| listener.receive(server, event)),
        );
        let servers = Arc::new(servers);
        // The servers start up while the gateway does.
        tokio::task::yield_now().await;
        let gateway = match Gateway::new(deployment, servers.clone()) {
            Ok(gateway) => gateway,
            Err(report) => {
                servers.stop().await;
                return Err(report);
            }
        };
        notifier.set_gateway(&gateway);
        let proxy = Arc::new(Self {
            is_wrapper: gateway.config().wrapping.is_some(),
            gateway,
            servers,
            notifier,
            pending_inputs: Default::default(),
            subscriptions: Default::default(),
            open_requests: Mutex::default(),
            requests: TaskTracker::new(),
            stopping: CancellationToken::new(),
        });
        tokio::spawn(proxy.gateway.clone().follow_config());
        tokio::spawn(proxy.gateway.clone().keep_retention());
        tokio::spawn(proxy.clone().follow_config());
        tokio::spawn(proxy.clone().announce_tool_changes());
        Ok(proxy)
    }

    pub(crate) fn gateway(&self) -> Arc<Gateway> {
        Arc::clone(&self.gateway)
    }

    pub(super) fn deployment(&self) -> Deployment {
        self.servers.deployment()
    }

    pub(crate) fn note_signal(&self, signal: rustix::process::Signal) {
        self.servers.note_signal(signal);
    }

    /// Cancels what is open, writes what is queued, and ends the servers.
    pub(crate) async fn stop(&self) {
        self.stopping.cancel();
        let _ = timeout(SETTLE_TIMEOUT, self.idle()).await;
        self.gateway.flush();
        self.servers.stop().await;
    }

    /// The arguments of a listed tool that HTTP clients repeat in headers.
    pub(super) fn header_params(&self, tool: &str) -> Vec<wire::headers::HeaderParam> {
        self.servers.catalog().listed(tool).map(|tool| tool.header_params.clone()).unwrap_or_default()
    }

    pub(super) fn stopping(&self) -> &CancellationToken {
        &self.stopping
    }

    pub(super) async fn idle(&self) {
        self.requests.close();
        self.requests.wait().await;
    }

    /// Says that this client is the only one, so that all that a server sends unasked is for it.
    pub(super) fn set_only_client(&self, session: &Arc<ClientSession>) {
        self.notifier.set_only_client(session);
    }

    async fn follow_config(self: Arc<Self>) {
        let mut reloaded = self.gateway.reloaded();
        while reloaded.changed().await.is_ok() {
            self.servers.follow(self.gateway.config());
        }
    }

    async fn announce_tool_changes(self: Arc<Self>) {
        let mut changes = self.servers.changes();
        let mut announced = self.servers.started().await;
        while changes.changed().await.is_ok() {
            let catalog = self.servers.catalog();
            if catalog.config.roles != announced.config.roles {
                self.notifier.roles_changed();
            } else if !catalog.lists_the_same(&announced) {
                self.notifier.list_changed("tools");
            }
            announced = catalog;
        }
    }

    /// Starts on a request, in a task of its own; or gives the error to answer with.
    pub(super) async fn take(self: &Arc<Self>, request: ClientRequest) -> Result<(), Object> {
        let Some(mut request) = self.pending_inputs.resume(request)? else { return Ok(()) };
        let slot = RequestSlot::take(self, &request.session.owner)?;
        let memory = request.reserve_memory().await;
        let memory = memory.map_err(|error| {
            wire::error(code::INTERNAL_ERROR, format!("{error}; nothing was sent, call again"))
        })?;
        // At once, since the client's next message may already be here.
        if request.method == "initialize" && request.lifecycle == Lifecycle::Handshake {
            let capabilities: Object = request.params.get("capabilities").unwrap_or_default();
            let client_info: Object = request.params.get("clientInfo").unwrap_or_default();
            if capabilities.size_hint() > MAX_CAPABILITIES_BYTES {
                return Err(call::invalid(&format!(
                    "`capabilities` is larger than {} KiB",
                    MAX_CAPABILITIES_BYTES >> 10
                )));
            }
            let mut state = lock(&request.session.state);
            state.capabilities = Arc::new(capabilities);
            // Only the name is used, and icons can be large.
            let name: String = client_info.get("name").unwrap_or_default();
            state.client_info =
                Arc::new(Object::new().with("name", crate::text::head(&name, MAX_NAME_BYTES)));
        }
        if let Some(mandate) = &request.mandate {
            self.notifier.note_mandate(&request.session, mandate);
        }
        if self.is_wrapper {
            self.introduce_client(&request);
        }
        self.requests.spawn(async move {
            let reply = slot.proxy.answer_unless_revoked(&mut request).await;
            request.respond(reply).await;
            // The event log has a copy of the call until it has been written.
            if memory.is_large() {
                let gateway = slot.proxy.gateway();
                drop((request, slot));
                let _ = tokio::task::spawn_blocking(move || gateway.flush()).await;
            }
        });
        Ok(())
    }

    async fn answer(self: &Arc<Self>, request: &mut ClientRequest) -> Reply {
        if request.method != "tools/call"
            && let Some(server) = self.wrapped_server()
            && let Some(reply) = Box::pin(self.answer_as(&server, request)).await
        {
            return reply;
        }
        // Boxed, so that a tool call's task does not carry room for all the others.
        match (request.method.as_str(), request.lifecycle) {
            ("tools/call", _) => self.call_tool(request).await,
            ("tools/list", lifecycle) => {
                let view = Box::pin(self.view(request, self.servers.refreshed().await)).await?;
                Ok(Object::new()
                    .with("tools", view.catalog.tools(&view.mandate, lifecycle, request.token.is_some())))
            }
            ("server/discover", Lifecycle::Stateless) => Ok(Box::pin(self.description(request))
                .await?
                .with("supportedVersions", version::VERSIONS)
                .with("_meta", Object::new().with(meta::SERVER_INFO, version::identity()))),
            ("initialize", Lifecycle::Handshake) => {
                self.notifier.join_session(&request.session);
                Ok(Box::pin(self.description(request))
                    .await?
                    .with("protocolVersion", wrapper::handshake_version(request))
                    .with("serverInfo", version::identity()))
            }
            ("ping", Lifecycle::Handshake) => Ok(Object::new()),
            ("subscriptions/listen", Lifecycle::Stateless) => Box::pin(self.listen(request)).await,
            _ => Box::pin(self.relay(request)).await,
        }
    }

    /// Our capabilities follow the config and not the servers, which may come up at any time.
    async fn description(&self, request: &ClientRequest) -> Reply {
        let catalog = timeout(INSTRUCTIONS_WAIT, self.servers.started()).await;
        let view::View { catalog, mandate } =
            self.view(request, catalog.unwrap_or_else(|_| self.servers.catalog())).await?;
        let mut capabilities = Object::new().with("tools", json!({"listChanged": true}));
        for (feature, name, details) in [
            (Feature::Resources, "resources", json!({"listChanged": true, "subscribe": true})),
            (Feature::Prompts, "prompts", json!({"listChanged": true})),
            (Feature::Completions, "completions", json!({})),
            (Feature::Logging, "logging", json!({})),
        ] {
            if catalog.relaying(feature).next().is_some() {
                capabilities.set(name, details);
            }
        }
        let mut description = Object::new().with("capabilities", capabilities);
        let trial = catalog.config.trial.then(|| TRIAL_NOTICE.to_owned());
        let instructions: Vec<_> = trial.into_iter().chain(catalog.instructions(&mandate)).collect();
        if !instructions.is_empty() {
            description.set("instructions", instructions.join("\n\n"));
        }
        Ok(description)
    }

    pub(super) fn notified(&self, session: &ClientSession, method: &str, params: &Object) {
        match method {
            "notifications/initialized" => session.initialized.cancel(),
            "notifications/cancelled" => {
                params.raw("requestId").and_then(Id::of).iter().for_each(|id| session.cancel(id))
            }
            "notifications/roots/list_changed" => {
                let catalog = self.servers.catalog();
                let mandate = lock(&session.state).mandate.clone();
                catalog
                    .relaying(Feature::Roots)
                    .filter(|server| mandate.as_ref().is_none_or(|it| catalog.is_visible(it, server)))
                    .filter_map(|server| server.current())
                    .filter(|it| it.link.lifecycle() == Lifecycle::Handshake)
                    .for_each(|it| it.link.notify(method, params));
            }
            _ if method.starts_with("notifications/") => {
                let connection = self.wrapped_server().and_then(|server| server.current());
                connection.iter().for_each(|it| it.link.notify(method, params));
            }
            _ => {}
        }
    }
}

/// One of an owner's `MAX_OPEN_REQUESTS`.
struct RequestSlot {
    proxy: Arc<Proxy>,
    owner: Arc<str>,
}

impl RequestSlot {
    fn take(proxy: &Arc<Proxy>, owner: &Arc<str>) -> Result<Self, Object> {
        let mut open_requests = lock(&proxy.open_requests);
        let count = open_requests.entry(owner.clone()).or_default();
        if *count == MAX_OPEN_REQUESTS {
            return Err(wire::error(
                code::INTERNAL_ERROR,
                format!("{MAX_OPEN_REQUESTS} requests are already open"),
            ));
        }
        *count += 1;
        Ok(Self { proxy: proxy.clone(), owner: owner.clone() })
    }
}

impl Drop for RequestSlot {
    fn drop(&mut self) {
        let mut open_requests = lock(&self.proxy.open_requests);
        match open_requests.get_mut(&self.owner) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(open_requests.remove(&self.owner)),
        }
    }
}
