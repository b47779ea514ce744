//! All the servers of a config, kept in step with it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use rustix::process::Signal;
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::catalog::Catalog;
use super::introduction::Introductions;
use super::link::Event;
use super::offer::Offer;
use super::server::{REFRESH_WAIT, Server};
use super::supervisor::{Context, Supervisor};
use crate::config::server::{CALL_TIMEOUT, NO_TIMEOUT, ServerConfig};
use crate::config::{Config, Person};
use crate::deployment::Deployment;
use crate::gateway::Tools;
use crate::host::lock;
use crate::json::Json;
use crate::mcp::wire::{Object, version};

/// For this long after we start, a tool list waits for servers that are still starting.
pub(in crate::mcp) const START_WAIT: Duration = Duration::from_secs(8);

/// How many callers of one server may have a connection of their own. One more ends the least recently used.
const MAX_DEDICATED: usize = 32;

/// Receives what a server sends outside any request.
pub(in crate::mcp) type Notice = Arc<dyn Fn(&Server, Event) + Send + Sync>;

pub(crate) struct ServerPool {
    pub(super) context: Arc<Context>,
    pub(super) notice: Notice,
    /// Until when a tool list waits for servers that are still starting.
    start_deadline: Instant,
    /// Servers that are not offered to clients, and were started because a registry reads from them.
    for_sources: Mutex<Vec<Arc<Server>>>,
    /// The catalog, and the count of changes that it reflects.
    catalog: Mutex<(u64, Arc<Catalog>)>,
}

impl ServerPool {
    /// Starts every server, side by side.
    pub(in crate::mcp) fn start(deployment: Deployment, notice: Notice) -> Self {
        let config = deployment.config.clone();
        let catalog = Mutex::new((0, Arc::new(Catalog::new(config.clone(), Vec::new()))));
        let start_deadline = Instant::now() + if config.wrapping.is_some() { NO_TIMEOUT } else { START_WAIT };
        let context = Arc::new(Context::new(deployment));
        let servers = Self { context, notice, start_deadline, for_sources: Mutex::default(), catalog };
        servers.follow(config);
        servers
    }

    /// Applies a config. A server whose entry is unchanged keeps running.
    pub(in crate::mcp) fn follow(&self, config: Arc<Config>) {
        lock(&self.context.latest).config = config.clone();
        let mut catalog = lock(&self.catalog);
        let running = &catalog.1.servers;
        for server in running.iter().filter(|server| !config.servers.contains(&server.config)) {
            server.retired.cancel();
        }
        let outdated = |server: &mut Arc<Server>| !config.servers.contains(&server.config);
        lock(&self.for_sources).extract_if(.., outdated).for_each(|server| server.retired.cancel());
        let servers = config.served().map(|entry| {
            running
                .iter()
                .find(|server| server.config == *entry)
                .cloned()
                .unwrap_or_else(|| self.launch(entry, CancellationToken::new(), self.notice.clone()))
        });
        catalog.1 = Arc::new(Catalog::new(config.clone(), servers.collect()));
        self.context.changes.send_modify(|count| *count += 1);
    }

    fn launch(&self, entry: &ServerConfig, retired: CancellationToken, notice: Notice) -> Arc<Server> {
        let Deployment { store, id, .. } = &self.context.deployment;
        // These only reserve names. A store that fails is reported when the server's tools are checked.
        let pins = store.pins().of_server(id, &entry.name).unwrap_or_default().into();
        let server = Arc::new(Server::new(entry.clone(), Offer { pins, ..Offer::default() }, retired));
        if entry.is_personal() {
            return server;
        }
        let supervisor = Supervisor { context: self.context.clone(), server: server.clone() };
        self.context.tasks.spawn(supervisor.run(move |server, event| notice(server, event)));
        server
    }

    /// The connection for one caller's requests to a server.
    ///
    /// Callers share one, until the server asks a question without saying which call it belongs to. From then on each
    /// gets a process or session of their own, since that is the only way to know whom a question is for.
    pub(in crate::mcp) async fn for_caller(&self, shared: Arc<Server>, owner: &Arc<str>) -> Arc<Server> {
        if shared.config.is_personal() {
            return shared;
        }
        let own = {
            let mut dedicated = lock(&shared.dedicated);
            let own = match dedicated.iter().position(|(caller, _)| caller == owner) {
                Some(index) => Some(dedicated.remove(index).1),
                None if shared.current().is_some_and(|it| it.link.cannot_route_questions_to(owner)) => {
                    tracing::info!(
                        "[{}] asks questions, so this caller gets a connection of their own",
                        shared.name()
                    );
                    if dedicated.len() == MAX_DEDICATED {
                        dedicated.remove(0).1.retired.cancel();
                    }
                    Some(self.launch(&shared.config, shared.retired.child_token(), Arc::new(|_, _| {})))
                }
                None => None,
            };
            dedicated.extend(own.clone().map(|own| (owner.clone(), own)));
            own
        };
        match own {
            // A server that cannot run twice stays shared, and its questions get an error.
            Some(own) if own.connection().await.is_ok() => own,
            _ => shared,
        }
    }

    pub(in crate::mcp) fn catalog(&self) -> Arc<Catalog> {
        let mut catalog = lock(&self.catalog);
        let changes = *self.context.changes.borrow();
        if catalog.0 != changes {
            *catalog = (changes, Arc::new(Catalog::new(catalog.1.config.clone(), catalog.1.servers.clone())));
        }
        catalog.1.clone()
    }

    /// With the config as it was last loaded.
    pub(in crate::mcp) fn deployment(&self) -> Deployment {
        lock(&self.context.latest).clone()
    }

    pub(in crate::mcp) fn changes(&self) -> watch::Receiver<u64> {
        self.context.changes.subscribe()
    }

    /// The catalog, once every server has started or failed, or the wait is over.
    pub(in crate::mcp) async fn started(&self) -> Arc<Catalog> {
        let catalog = self.catalog();
        let all = join_all(catalog.servers.iter().map(|server| server.started()));
        let _ = timeout_at(self.start_deadline, all).await;
        self.catalog()
    }

    pub(in crate::mcp) async fn refreshed(&self) -> Arc<Catalog> {
        let catalog = self.started().await;
        let _ = timeout(REFRESH_WAIT, join_all(catalog.servers.iter().map(|server| server.refresh()))).await;
        self.catalog()
    }

    pub(in crate::mcp) fn introductions(&self) -> &Introductions {
        &self.context.introductions
    }

    pub(in crate::mcp) fn note_signal(&self, signal: Signal) {
        let _ = self.context.signal.set(signal);
    }

    /// The server that a registry reads from. A wrapper starts one that has its own `command` or `url` on first use.
    fn for_source(&self, name: &str) -> Result<Arc<Server>, String> {
        let (catalog, mut started) = (self.catalog(), lock(&self.for_sources));
        if let Some(server) = catalog.servers.iter().chain(&*started).find(|it| it.name() == name) {
            return Ok(server.clone());
        }
        let entry = catalog.config.servers.iter().find(|entry| entry.name == name);
        let entry = entry.ok_or_else(|| format!("there is no server `{name}`"))?;
        if entry.wrapped {
            return Err(format!(
                "`{name}` is wrapped, so only calls to it can read from it; see `intentplane check`"
            ));
        }
        let server = self.launch(entry, CancellationToken::new(), Arc::new(|_, _| {}));
        started.push(server.clone());
        Ok(server)
    }

    /// Ends every server, and returns when they are gone.
    pub(in crate::mcp) async fn stop(&self) {
        self.context.shut_down().await;
    }
}

impl Tools for ServerPool {
    fn read<'a>(
        &'a self,
        server: &'a str,
        tool: &'a str,
        arguments: Json,
        person: &'a Person,
    ) -> BoxFuture<'a, Result<Arc<str>, String>> {
        Box::pin(async move {
            let server = self.for_person(&self.for_source(server)?, person);
            // No client's time-out ends a look-up.
            let limit =
                Some(server.config.call_timeout).filter(|it| *it != NO_TIMEOUT).unwrap_or(CALL_TIMEOUT);
            let params = Object::new().with("name", tool).with("arguments", arguments);
            let call = async || {
                let (connection, _) = server.tool(tool).await.map_err(|error| error.to_string())?;
                let reply = timeout(limit, connection.link.request("tools/call", params.clone())).await;
                reply.map_err(|_| {
                    connection.link.note_timeout();
                    "it did not answer in time".to_owned()
                })
            };
            let reply = match call().await? {
                Err(super::Failure::Expired) => call().await?,
                reply => reply,
            };
            match super::handshake::result("tools/call", reply).map_err(|error| error.to_string())? {
                result if version::wants_input(&result) => Err("it wants to ask a question first".to_owned()),
                result => Ok(result.text().into()),
            }
        })
    }
}
