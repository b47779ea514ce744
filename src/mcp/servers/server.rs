//! One configured server as the rest of the gateway sees it: up, starting or down.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::link::Link;
use super::offer::{Offer, Tool};
use crate::config::server::ServerConfig;

/// How long a call waits for a changed tool list to be read before it goes by the last one.
const RELIST_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) enum Phase {
    Starting,
    Up(Arc<Link>),
    Down(String),
}

#[derive(Clone)]
pub(super) struct State {
    pub(super) phase: Phase,
    /// Outlasts the connection, so that a restart does not make tools come and go.
    pub(super) offer: Arc<Offer>,
    /// How many of the link's `tool_changes` the offer reflects.
    pub(super) changes_read: u64,
}

pub(crate) struct Server {
    pub(crate) config: ServerConfig,
    pub(super) state: watch::Sender<State>,
    /// Fires when a changed config has replaced or removed this entry.
    pub(crate) retired: CancellationToken,
    /// Whether a client has been given the tool list since the server started.
    listed: AtomicBool,
}

pub(crate) struct Connection {
    pub(crate) link: Arc<Link>,
    pub(crate) offer: Arc<Offer>,
}

impl Server {
    pub(super) fn new(config: ServerConfig, offer: Offer) -> Self {
        let state = State { phase: Phase::Starting, offer: Arc::new(offer), changes_read: 0 };
        Self {
            config,
            state: watch::Sender::new(state),
            retired: CancellationToken::new(),
            listed: false.into(),
        }
    }

    pub(crate) fn name(&self) -> &str {
        &self.config.name
    }

    /// The connection, if the server is up at this moment.
    pub(crate) fn current(&self) -> Option<Connection> {
        let state = self.state.borrow();
        match &state.phase {
            Phase::Up(link) if !link.ended.is_cancelled() => {
                Some(Connection { link: link.clone(), offer: state.offer.clone() })
            }
            _ => None,
        }
    }

    /// Waits out a start, and the reading of a tool list that is known to have changed.
    pub(crate) async fn connection(&self) -> Result<Connection, String> {
        if self.current().is_none() {
            let _ = timeout(self.config.start_timeout, self.started()).await;
        }
        if let Some(Connection { link, .. }) = self.current() {
            let changes = link.tool_changes.load(Ordering::SeqCst);
            if self.state.borrow().changes_read < changes {
                let is_read = |state: &State| state.changes_read >= changes || link.ended.is_cancelled();
                let _ = timeout(RELIST_PATIENCE, self.state.subscribe().wait_for(is_read)).await;
            }
        }
        self.current().ok_or_else(|| self.trouble().unwrap_or_else(|| self.is_down("it is restarting")))
    }

    /// Returns once the server is up, or known to be down.
    pub(super) async fn started(&self) {
        let has_started = |state: &State| match &state.phase {
            Phase::Starting => false,
            Phase::Up(link) => !link.ended.is_cancelled(),
            Phase::Down(_) => true,
        };
        let _ = self.state.subscribe().wait_for(has_started).await;
    }

    /// Reads the tool list again, for a server may change it without saying so.
    pub(super) async fn refresh(&self) {
        if let Some(connection) = self.current().filter(|_| self.listed.swap(true, Ordering::Relaxed)) {
            connection.link.suspect_tools();
            let _ = self.connection().await;
        }
    }

    /// Why the server cannot be called, if it cannot.
    pub(super) fn trouble(&self) -> Option<String> {
        match &self.state.borrow().phase {
            Phase::Starting => Some(self.is_down("it has not answered yet")),
            Phase::Up(_) => None,
            Phase::Down(cause) => Some(self.is_down(cause)),
        }
    }

    fn is_down(&self, cause: &str) -> String {
        crate::text::printable(&format!("the server `{}` is not available: {cause}", self.name()))
            .into_owned()
    }

    /// The connection and the tool, if its definition is as pinned; otherwise what to tell the agent.
    pub(crate) async fn tool(&self, name: &str) -> Result<(Connection, Arc<Tool>), String> {
        let connection = self.connection().await?;
        let (server, shown) = (self.name(), || crate::text::excerpt(name, 100));
        match connection.offer.tools.iter().find(|tool| tool.name == name).cloned() {
            Some(tool) if connection.offer.is_accepted(&tool) => Ok((connection, tool)),
            Some(_) => Err(format!(
                "the tool `{}` of the server `{server}` is withheld, because it is new or has changed since \
                 it was pinned. The person can review it with `intentplane tools list` and allow it with \
                 `intentplane tools accept`",
                shown()
            )),
            None => Err(format!("the server `{server}` does not offer the tool `{}`", shown())),
        }
    }
}
