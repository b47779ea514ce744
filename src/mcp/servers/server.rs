//! One configured server as the rest of the gateway sees it: up, starting or down.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::definition::Tool;
use super::error::Unavailable;
use super::link::Link;
use super::offer::Offer;
use super::people::People;
use crate::config::Person;
use crate::config::server::ServerConfig;
use crate::text::printable;

/// How long a tool list waits for the servers to list theirs again.
pub(super) const REFRESH_WAIT: Duration = Duration::from_secs(1);
/// How long a call waits for a changed tool list to be read before it goes by the last one.
const RELIST_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) enum Phase {
    Starting,
    Up(Arc<Link>),
    Down(String),
    /// The person has no account that works. Says how they link one.
    Unlinked(String),
    /// Only people's own connections are opened; see [`super::people`].
    Personal,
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
    /// Its tools with private results that have been called. Any later log message may be about one of those calls.
    pub(crate) private_tools_called: Mutex<BTreeSet<String>>,
    /// The separate connections of callers who cannot share this one, from the least recently used.
    pub(super) dedicated: Mutex<Vec<(Arc<str>, Arc<Server>)>>,
    /// By the method that lists them, the resources, templates and prompts that it last listed.
    pub(crate) directory: Mutex<HashMap<&'static str, Vec<String>>>,
    pub(super) people: Mutex<People>,
    /// Whose own connection this is, and to which entry of the catalog.
    pub(crate) person: Option<Person>,
    pub(super) entry: Weak<Server>,
    /// Whether that person got a tool list before it had opened.
    pub(super) is_awaited: AtomicBool,
    /// Whether a task is waiting for that person to use their link.
    pub(crate) awaits_link: AtomicBool,
}

pub(crate) struct Connection {
    pub(crate) link: Arc<Link>,
    pub(crate) offer: Arc<Offer>,
}

impl Server {
    pub(super) fn new(config: ServerConfig, offer: Offer, retired: CancellationToken) -> Self {
        let phase = if config.is_personal() { Phase::Personal } else { Phase::Starting };
        let state = State { phase, offer: Arc::new(offer), changes_read: 0 };
        Self {
            config,
            state: watch::Sender::new(state),
            retired,
            private_tools_called: Mutex::default(),
            dedicated: Mutex::default(),
            listed: false.into(),
            directory: Mutex::default(),
            people: Mutex::default(),
            person: None,
            entry: Weak::new(),
            is_awaited: false.into(),
            awaits_link: false.into(),
        }
    }

    pub(super) fn of_person(entry: &Arc<Self>, person: Person) -> Self {
        let offer = entry.state.borrow().offer.only_pins();
        let server = Self::new(entry.config.clone(), offer, entry.retired.child_token());
        server.state.send_modify(|state| state.phase = Phase::Starting);
        Self { person: Some(person), entry: Arc::downgrade(entry), ..server }
    }

    pub(crate) fn is_unlinked(&self) -> bool {
        matches!(self.state.borrow().phase, Phase::Unlinked(_))
    }

    /// Has an unlinked person's supervisor try again, for they may have linked an account since.
    pub(crate) fn look_for_account(&self) {
        self.state.send_if_modified(|state| {
            let is_unlinked = matches!(state.phase, Phase::Unlinked(_));
            if is_unlinked {
                state.phase = Phase::Starting;
            }
            is_unlinked
        });
    }

    /// Reads a person's tool list again, which also shows whether their account is still the same.
    pub(crate) async fn catch_up(&self) {
        if let Some(connection) = self.current() {
            connection.link.mark_tools_stale();
            let _ = timeout(REFRESH_WAIT, self.connection()).await;
        }
    }

    /// Whether it has listed a tool of this name.
    pub(crate) fn lists(&self, tool: &str) -> bool {
        self.state.borrow().offer.pinned(tool).is_some()
    }

    pub(crate) fn name(&self) -> &str {
        &self.config.name
    }

    pub(crate) fn withholds_tools(&self) -> bool {
        self.state.borrow().offer.unaccepted().next().is_some()
    }

    /// What clients get in place of the instructions that the server offers. The first ones are about to be pinned.
    pub(crate) fn pinned_instructions(&self, offered: Option<String>) -> Option<String> {
        let offer = &self.state.borrow().offer;
        match offer.pins.is_empty() {
            true => offered,
            false => serde_json::from_str(offer.pinned(super::INSTRUCTIONS)?).ok(),
        }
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

    /// Waits while the server is starting, may be hung, or has a changed tool list that has not been read yet.
    pub(crate) async fn connection(&self) -> Result<Connection, Unavailable> {
        if let Some(Connection { link, .. }) = self.current()
            && timeout(self.config.call_timeout, link.responsive_or_ended()).await.is_err()
        {
            return Err(self.down("it has not answered since a call timed out"));
        }
        if self.current().is_none() {
            let _ = timeout(self.config.start_timeout, self.started()).await;
        }
        if let Some(Connection { link, .. }) = self.current() {
            let changes = link.tool_changes.load(Ordering::SeqCst);
            if self.state.borrow().changes_read < changes {
                let is_read = |state: &State| state.changes_read >= changes || link.ended.is_cancelled();
                let _ = timeout(RELIST_WAIT, self.state.subscribe().wait_for(is_read)).await;
            }
        }
        self.current()
            .ok_or_else(|| self.unavailable_reason().unwrap_or_else(|| self.down("it is restarting")))
    }

    /// Returns once the server is up, or known to be down.
    pub(in crate::mcp) async fn started(&self) {
        let has_started = |state: &State| match &state.phase {
            Phase::Starting => false,
            Phase::Up(link) => !link.ended.is_cancelled(),
            Phase::Down(_) | Phase::Unlinked(_) | Phase::Personal => true,
        };
        let _ = self.state.subscribe().wait_for(has_started).await;
    }

    /// Reads the tool list again, for a server may change it without saying so.
    pub(super) async fn refresh(&self) {
        if let Some(connection) = self.current().filter(|_| self.listed.swap(true, Ordering::Relaxed)) {
            connection.link.mark_tools_stale();
            let _ = self.connection().await;
        }
    }

    /// Why the server cannot be called, if it cannot.
    pub(in crate::mcp) fn unavailable_reason(&self) -> Option<Unavailable> {
        match &self.state.borrow().phase {
            Phase::Starting => Some(self.down("it has not answered yet")),
            Phase::Up(_) | Phase::Personal => None,
            Phase::Down(cause) | Phase::Unlinked(cause) => Some(self.down(cause)),
        }
    }

    fn down(&self, cause: &str) -> Unavailable {
        Unavailable::Down {
            server: printable(self.name()).into_owned(),
            cause: printable(cause).into_owned(),
        }
    }

    /// The connection and the tool, if its definition is as pinned.
    pub(crate) async fn tool(&self, name: &str) -> Result<(Connection, Arc<Tool>), Unavailable> {
        let connection = self.connection().await?;
        let found = connection.offer.tools.iter().find(|tool| tool.name == name).cloned();
        let callable = found.as_ref().filter(|tool| connection.offer.is_callable(tool));
        if let Some(tool) = callable.and_then(|tool| connection.offer.listed(tool)).cloned() {
            return Ok((connection, tool));
        }
        let (server, tool) = (self.name().to_owned(), crate::text::excerpt(name, 100).to_string());
        Err(if found.is_some() {
            Unavailable::Withheld { server, tool, command: connection.offer.accept_command.clone() }
        } else {
            Unavailable::NotOffered { server, tool }
        })
    }
}
