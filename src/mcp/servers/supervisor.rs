//! Keeping one server running: start it, follow its tool list, and start it again when it ends.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::ControlFlow;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use futures_util::future::join_all;
use rustix::process::Signal;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::error::{Failure, ServerError};
use super::handshake::{self, Negotiated, Strategy};
use super::introduction::{Introductions, ServerIntroduction};
use super::link::{ACCOUNT_CHANGED, Event, Link, NEW_SANDBOX};
use super::oauth::Grant;
use super::offer::Offer;
use super::process::Process;
use super::remote::{self, Remote};
use super::server::{Phase, Server, State};
use crate::config::Person;
use crate::config::server::{Feature, NO_TIMEOUT, ServerConfig, Transport};
use crate::confinement::{self, Retained};
use crate::deployment::Deployment;
use crate::mcp::wire::Object;
use crate::mcp::wire::version::Lifecycle;
use crate::store::PinningMode;
use crate::text;

/// The pause before a restart doubles from the first to the last, and is reset by a run of that length.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LAST_PAUSE: Duration = Duration::from_secs(30);
/// Calls wait for a restart that is at most this far off, and are refused otherwise.
const SHORT_PAUSE: Duration = Duration::from_secs(1);
/// How often the pins are read while a tool is withheld, to notice `tools accept`.
const PIN_POLL: Duration = Duration::from_millis(500);
/// The least time between two readings of a tool list.
const RELIST_PAUSE: Duration = Duration::from_millis(20);
const LISTEN_PAUSE: Duration = Duration::from_secs(2);
/// After this many time-outs in a row, with no answer of any kind between them, a server is restarted.
const MAX_TIMEOUTS: u32 = 3;
/// How often a confined server's files are looked at between calls.
const SANDBOX_POLL: Duration = Duration::from_millis(250);
const MAX_NOTICES: usize = 1024;
/// How long a command waits for a wrapped server, which may have to be downloaded first.
const WRAPPED_SURVEY_TIMEOUT: Duration = Duration::from_secs(90);

/// What all supervisors share.
pub(super) struct Context {
    pub(super) deployment: Deployment,
    /// The same, with the config as it was last loaded.
    pub(super) latest: Arc<Mutex<Deployment>>,
    /// Counts changes that may alter the catalog.
    pub(super) changes: watch::Sender<u64>,
    pub(super) tasks: TaskTracker,
    pub(super) stop: CancellationToken,
    /// The signal that stops us, which a wrapped server gets too.
    pub(super) signal: Arc<OnceLock<Signal>>,
    pub(super) introductions: Introductions,
    /// By the server's name.
    sandboxes: Mutex<HashMap<String, Arc<Mutex<Retained>>>>,
}

/// A connection that has finished its handshake and listed its tools. Dropping it ends the server.
struct Opened {
    link: Arc<Link>,
    description: Object,
    offer: Offer,
    /// The tool list's changes are announced for as long as this request is open.
    listening: Option<super::Pending>,
    _stop: DropGuard,
}

impl Context {
    pub(super) fn new(deployment: Deployment) -> Self {
        Self {
            latest: Arc::new(Mutex::new(deployment.clone())),
            deployment,
            changes: watch::Sender::new(0),
            tasks: TaskTracker::new(),
            stop: Default::default(),
            signal: Arc::default(),
            introductions: Introductions::default(),
            sandboxes: Mutex::default(),
        }
    }

    fn update(&self, server: &Server, change: impl FnOnce(&mut State)) {
        // Counted under the state's lock, so that whoever sees the new state finds the catalog stale.
        server.state.send_modify(|state| {
            change(state);
            if server.person.is_none() {
                self.changes.send_modify(|count| *count += 1);
            }
        });
    }

    async fn survey(&self, config: &ServerConfig, person: Option<&Person>) -> Result<Survey, ServerError> {
        // With nobody receiving, a server's questions are answered with an error at once.
        let (notices, _) = mpsc::channel(1);
        let opened = self.open(config, person, &notices, PinningMode::Survey).await?;
        let tools = opened.offer.tools.iter().map(|tool| tool.name.clone()).collect();
        Ok(Survey { tools, capabilities: opened.offer.capabilities.keys().map(str::to_owned).collect() })
    }

    pub(super) async fn shut_down(&self) {
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Connects, does the handshake and lists the tools. Each attempt gets the server's `start_timeout`.
    async fn open(
        &self,
        config: &ServerConfig,
        person: Option<&Person>,
        notices: &mpsc::Sender<Event>,
        mode: PinningMode,
    ) -> Result<Opened, ServerError> {
        let mut strategy = Strategy::from(config.protocol);
        let limit = match config.start_timeout {
            NO_TIMEOUT if mode == PinningMode::Survey => WRAPPED_SURVEY_TIMEOUT,
            limit => limit,
        };
        loop {
            let attempt = timeout(limit, self.open_with(config, person, strategy, notices, mode)).await;
            strategy = match attempt.unwrap_or(Err(ServerError::Timeout(limit))) {
                Ok(ControlFlow::Break(opened)) => return Ok(opened),
                Ok(ControlFlow::Continue(next)) => next,
                Err(error) => strategy.after(&error).ok_or(error)?,
            };
        }
    }

    async fn open_with(
        &self,
        config: &ServerConfig,
        person: Option<&Person>,
        strategy: Strategy,
        notices: &mpsc::Sender<Event>,
        mode: PinningMode,
    ) -> Result<ControlFlow<Opened, Strategy>, ServerError> {
        let (link, queue) = Link::new(notices.clone());
        let stop = self.stop.child_token();
        let guard = stop.clone().drop_guard();
        let has_own_client = config.wrapped && mode == PinningMode::Serving;
        match &config.transport {
            Transport::Stdio { command, args, env } => {
                let deployment = crate::host::lock(&self.latest).clone();
                let latest = self.latest.clone();
                let invocation =
                    super::process::invocation(config, command, args, env, &deployment.config.dir)?;
                let sandbox = confinement::Request {
                    config: &deployment.config,
                    state_dir: &deployment.dir,
                    server: config,
                    hosts: Arc::new(move || crate::hosts::list(&crate::host::lock(&latest))),
                    retained: crate::host::lock(&self.sandboxes)
                        .entry(config.name.clone())
                        .or_default()
                        .clone(),
                };
                let (invocation, confinement) = Box::pin(sandbox.confine(invocation)).await?;
                confinement.into_iter().for_each(|confinement| drop(link.confinement.set(confinement)));
                let process = Process::spawn(&invocation, has_own_client, link.confinement.get().is_some())
                    .map_err(|cause| ServerError::Spawn { command: command.0.clone(), cause })?;
                let signal = if config.wrapped { self.signal.clone() } else { Default::default() };
                self.tasks.spawn(process.run(config.name.clone(), link.clone(), queue, stop, signal));
            }
            Transport::Http { .. } if config.is_personal() && person.is_none() => {
                return Err(ServerError::Personal);
            }
            Transport::Http { url, .. } => {
                let deployment = crate::host::lock(&self.latest).clone();
                let person = person.cloned().unwrap_or_else(|| deployment.config.own_person());
                let (url, headers) = (remote::address(url)?, remote::configured_headers(config, &person)?);
                let grant = Grant::new(&deployment, config, &url, &person, self.tasks.clone());
                self.tasks.spawn(Remote::new(url, headers, grant, link.clone()).run(queue, stop));
            }
            Transport::Wrapped { .. } => return Err(ServerError::Wrapped),
        }
        let negotiated = match has_own_client {
            true => handshake::negotiate_for_client(&link, &self.introductions, strategy).await?,
            false => handshake::negotiate(&link, config, strategy).await?,
        };
        let description = match negotiated {
            Negotiated::Described(description) => description,
            Negotiated::Reconnect(next) => return Ok(ControlFlow::Continue(next)),
        };
        if has_own_client {
            self.introductions.note_server(ServerIntroduction::Described(description.clone()));
        }
        let listening = listen(&link, config, &description).await;
        let offer = Offer::read(config, &link, &description).await?;
        let offer = offer.checked(&self.deployment, config, mode).await?;
        link.confinement.get().into_iter().for_each(|confinement| confinement.note_started());
        Ok(ControlFlow::Break(Opened { link, description, offer, listening, _stop: guard }))
    }
}

/// Asks a stateless server for the list changes that a handshake server sends unasked.
async fn listen(link: &Arc<Link>, config: &ServerConfig, description: &Object) -> Option<super::Pending> {
    let capabilities: Object =
        description.get("capabilities").filter(|_| link.lifecycle() == Lifecycle::Stateless)?;
    let mut filter = Object::new();
    for (list, wanted) in [
        ("tools", true),
        ("prompts", config.relays(Feature::Prompts)),
        ("resources", config.relays(Feature::Resources)),
    ] {
        if wanted && capabilities.get::<Object>(list).is_some_and(|list| list.is_true("listChanged")) {
            filter.set(&format!("{list}ListChanged"), true);
        }
    }
    if filter.is_empty() {
        return None;
    }
    let params = Object::new().with("notifications", filter);
    link.start(super::ServerRequest { method: "subscriptions/listen", params, ..Default::default() })
        .await
        .ok()
}

pub(super) struct Supervisor {
    pub(super) context: Arc<Context>,
    pub(super) server: Arc<Server>,
}

impl Supervisor {
    /// Runs until the gateway stops or the entry is retired. What belongs to no request goes to `notice`.
    pub(super) async fn run(self, notice: impl Fn(&Server, Event)) {
        let (notices, mut received) = mpsc::channel(MAX_NOTICES);
        let forward = async {
            while let Some(event) = received.recv().await {
                notice(&self.server, event);
            }
        };
        tokio::select! {
            biased;
            () = self.context.stop.cancelled() => {}
            () = self.keep_running(&notices) => {}
            () = self.announce_changes(&notices), if self.server.person.is_some() => {}
            () = forward => {}
            () = self.drained() => {}
        }
        self.update(|state| state.phase = Phase::Down("it was stopped".to_owned()));
    }

    /// One person's list is no part of the shared catalog, so its changes are announced to them alone.
    async fn announce_changes(&self, notices: &mpsc::Sender<Event>) {
        let (mut states, mut announced) = (self.server.state.subscribe(), None);
        loop {
            let listing = listing(&states.borrow_and_update());
            if listing.is_some() && listing != announced {
                if announced.is_some() || self.server.is_awaited.load(Ordering::Relaxed) {
                    let method = "notifications/tools/list_changed".to_owned();
                    let _ = notices.try_send(Event::Notification { method, params: Object::new() });
                }
                announced = listing;
            }
            let _ = states.changed().await;
        }
    }

    /// One person's list does not show that the server has taken back what it offered another.
    fn pinning_mode(&self) -> PinningMode {
        if self.server.person.is_some() { PinningMode::Survey } else { PinningMode::Serving }
    }

    /// Returns once the entry is retired and its last call has ended.
    async fn drained(&self) {
        self.server.retired.cancelled().await;
        while self.server.current().is_some_and(|connection| connection.link.is_busy()) {
            sleep(PIN_POLL).await;
        }
    }

    async fn keep_running(&self, notices: &mpsc::Sender<Event>) {
        let (mut pause, mut last_cause) = (FIRST_PAUSE, String::new());
        loop {
            let started = Instant::now();
            let Server { config, person, .. } = &*self.server;
            // Boxed, so that each of thousands of connections does not keep room for it.
            let opening = Box::pin(self.context.open(config, person.as_ref(), notices, self.pinning_mode()));
            let (cause, was_up) = match opening.await {
                Ok(opened) => (self.follow(opened).await, true),
                Err(ServerError::Request(Failure::NeedsSignIn(advice)))
                    if config.per_user && person.is_some() =>
                {
                    self.update(|state| {
                        (state.phase, state.offer) = (Phase::Unlinked(advice), state.offer.only_pins().into())
                    });
                    let mut states = self.server.state.subscribe();
                    drop(states.wait_for(|state| matches!(state.phase, Phase::Starting)).await);
                    continue;
                }
                Err(error) => (error.to_string(), false),
            };
            if cause == NEW_SANDBOX || cause == ACCOUNT_CHANGED {
                tracing::info!("[{}] {cause}", text::printable(self.server.name()));
                self.update(|state| state.phase = Phase::Starting);
                sleep(FIRST_PAUSE).await;
                continue;
            }
            if was_up && started.elapsed() > LAST_PAUSE {
                pause = FIRST_PAUSE;
            }
            if was_up || cause != last_cause {
                let message = format!("the server `{}` is not available: {cause}", self.server.name());
                tracing::warn!("{}", text::printable(&message));
            }
            let phase =
                if was_up && pause <= SHORT_PAUSE { Phase::Starting } else { Phase::Down(cause.clone()) };
            self.update(|state| state.phase = phase);
            sleep(pause).await;
            (pause, last_cause) = ((pause * 2).min(LAST_PAUSE), cause);
        }
    }

    /// Keeps the offer current while the link lasts, and says why it ended.
    async fn follow(&self, opened: Opened) -> String {
        let Opened { link, description, offer, listening, _stop } = opened;
        self.publish(&link, offer, 0);
        let follow = async {
            loop {
                let State { offer, changes_read, .. } = self.server.state.borrow().clone();
                let (offer, changes) = tokio::select! {
                    () = link.tools_changed.notified() => {
                        let changes = link.tool_changes.load(Ordering::SeqCst);
                        (Box::pin(self.relist(&link, &description)).await, changes)
                    }
                    () = sleep(PIN_POLL), if self.server.person.is_none() && offer.unaccepted().next().is_some() => {
                        (self.check(&offer).await, changes_read)
                    }
                };
                match offer {
                    Ok(offer) => self.publish(&link, offer, changes),
                    // What the client has is still what was pinned.
                    Err(cause) => {
                        tracing::warn!(
                            "[{}] its tool list could not be read again: {cause}",
                            self.server.name()
                        );
                        self.update(|state| state.changes_read = changes);
                    }
                }
                sleep(RELIST_PAUSE).await;
            }
        };
        let keep_listening = async {
            let mut listening = listening;
            // Over HTTP the stream can break while the link lives on. A server that refuses is not asked again.
            while let Some(pending) = listening
                && !matches!(pending.reply().await, Ok(Err(_)))
            {
                sleep(LISTEN_PAUSE).await;
                listening = listen(&link, &self.server.config, &description).await;
            }
        };
        let keep_confined = async {
            while let Some(confinement) = link.confinement.get() {
                let next_change = confinement.next_change();
                if link.end_if_sandbox_is_stale() {
                    return;
                }
                // A stale sandbox waits for the server's open calls.
                if !confinement.is_stale() {
                    next_change.await;
                }
                sleep(SANDBOX_POLL).await;
            }
        };
        link.ended
            .run_until_cancelled(async {
                tokio::join!(follow, keep_listening, keep_confined, self.end_if_hung(&link))
            })
            .await;
        link.cause()
    }

    /// After a call has timed out, finds out whether the server still answers anything, and ends the link if it does not.
    async fn end_if_hung(&self, link: &Arc<Link>) {
        let config = &self.server.config;
        let (mut is_responsive, mut timeouts) = (link.is_responsive.subscribe(), 0);
        loop {
            if *is_responsive.borrow() {
                let _ = is_responsive.wait_for(|it| !it).await;
                timeouts = 1;
            }
            // A server that handles one request at a time is not hung while it works on a call.
            if timeouts >= MAX_TIMEOUTS && !link.is_working_on_a_call() {
                return link.end(&format!(
                    "it stopped answering, and is restarted after {MAX_TIMEOUTS} time-outs in a row"
                ));
            }
            // Not every server answers `ping`, but each has answered this before.
            let check = link.request("tools/list", Object::new());
            match timeout(config.call_timeout.min(config.start_timeout), check).await {
                Ok(Ok(_)) => timeouts = 0,
                Ok(Err(_)) | Err(_) => {
                    timeouts = timeouts.saturating_add(1);
                    sleep(FIRST_PAUSE).await;
                }
            }
        }
    }

    async fn relist(&self, link: &Arc<Link>, description: &Object) -> Result<Offer, ServerError> {
        let config = &self.server.config;
        let read = timeout(config.start_timeout, Offer::read(config, link, description)).await;
        self.check(&read.or(Err(ServerError::Timeout(config.start_timeout)))??).await
    }

    async fn check(&self, offer: &Offer) -> Result<Offer, ServerError> {
        offer.checked(&self.context.deployment, &self.server.config, self.pinning_mode()).await
    }

    fn publish(&self, link: &Arc<Link>, mut offer: Offer, changes_read: u64) {
        let entry = self.server.entry.upgrade();
        let before = match &entry {
            Some(entry) => crate::host::lock(&entry.people).last_offer.clone(),
            None => self.server.state.borrow().offer.clone(),
        };
        if entry.is_some() {
            offer.deduplicate(&before);
        }
        let offer = Arc::new(offer);
        if let Some(entry) = entry {
            crate::host::lock(&entry.people).last_offer = offer.clone();
            if !Arc::ptr_eq(&offer.pins, &before.pins) {
                self.context.update(&entry, |state| state.offer = offer.only_pins().into());
            }
        }
        for tool in
            offer.withheld().filter(|tool| before.withheld().all(|old| old.comparable != tool.comparable))
        {
            tracing::warn!(
                "[{}] the tool `{}` is new or has changed, and is withheld; `intentplane tools list` shows how, and `{}` allows it",
                self.server.name(),
                text::excerpt(&tool.name, 100),
                offer.accept_command
            );
        }
        self.update(|state| *state = State { phase: Phase::Up(link.clone()), offer, changes_read });
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        self.context.update(&self.server, change);
    }
}

/// Differs whenever a client's tool list would. `None` while that is not known.
fn listing(State { phase, offer, .. }: &State) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    std::mem::discriminant(phase).hash(&mut hasher);
    offer.tools.iter().for_each(|tool| (&tool.comparable, offer.is_callable(tool)).hash(&mut hasher));
    (!matches!(phase, Phase::Starting)).then(|| hasher.finish())
}

/// The names of what a server offers.
#[derive(Default)]
pub(crate) struct Survey {
    pub(crate) tools: Vec<String>,
    pub(crate) capabilities: Vec<String>,
}

/// Starts each server once and records its tools in the store. Gives their names, or why it failed.
pub(crate) async fn survey(
    deployment: &Deployment,
    servers: &[&ServerConfig],
) -> Vec<Result<Survey, ServerError>> {
    let context = Context::new(deployment.clone());
    let found = join_all(servers.iter().map(|config| context.survey(config, None))).await;
    context.shut_down().await;
    found
}

/// The same for one server, as it answers this person.
pub(super) async fn survey_as(
    deployment: &Deployment,
    server: &ServerConfig,
    person: &Person,
) -> Result<Survey, ServerError> {
    let context = Context::new(deployment.clone());
    let found = context.survey(server, Some(person)).await;
    context.shut_down().await;
    found
}
