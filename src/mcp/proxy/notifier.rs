//! The clients that listen for what happens outside their requests.

use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use tokio::time::sleep;

use super::roots::Roots;
use super::{exchange, questions};
use crate::config::Person;
use crate::config::server::{Feature, START_TIMEOUT};
use crate::decide::{Target, VerifiedMandate};
use crate::gateway::Gateway;
use crate::host::lock;
use crate::mcp::clients::{ClientSession, Sink, Subscribed};
use crate::mcp::servers::{Event, Question, Server};
use crate::mcp::wire::version::meta;
use crate::mcp::wire::{Id, Object, code};

/// How long a server's question waits for the client's handshake, which may come after the server's.
const HANDSHAKE_WAIT: Duration = Duration::from_secs(3);

/// An open `subscriptions/listen`.
pub(super) struct Listener {
    pub(super) id: Id,
    pub(super) sink: Sink,
    pub(super) person: Person,
    pub(super) mandate: Option<VerifiedMandate>,
    pub(super) filter: Object,
    pub(super) followed: Vec<(String, Subscribed)>,
}

impl Listener {
    pub(super) fn tag(&self, params: Object) -> Object {
        let about: Object = params.get("_meta").unwrap_or_default();
        params.with("_meta", about.with(meta::SUBSCRIPTION, self.id.raw()))
    }
}

#[derive(Default)]
pub(super) struct Notifier {
    sessions: Mutex<Vec<Weak<ClientSession>>>,
    listeners: Mutex<Vec<Weak<Listener>>>,
    only_client: OnceLock<Arc<ClientSession>>,
    gateway: OnceLock<Weak<Gateway>>,
    pub(super) roots: Arc<Roots>,
}

impl Notifier {
    pub(super) fn set_only_client(&self, session: &Arc<ClientSession>) {
        let _ = self.only_client.set(session.clone());
    }

    pub(super) fn set_gateway(&self, gateway: &Arc<Gateway>) {
        let _ = self.gateway.set(Arc::downgrade(gateway));
    }

    /// A refreshed token may name other groups, and so change what its client is offered.
    pub(super) fn note_mandate(&self, session: &ClientSession, mandate: &VerifiedMandate) {
        let mut state = lock(&session.state);
        let earlier = state.mandate.replace(mandate.clone());
        if let Some(stream) = &state.stream
            && earlier.is_some_and(|earlier| earlier.groups != mandate.groups)
        {
            for list in self.offered_lists() {
                stream.notify(&format!("notifications/{list}/list_changed"), &Object::new());
            }
        }
    }

    pub(super) fn roles_changed(&self) {
        self.offered_lists().into_iter().for_each(|list| self.list_changed(list));
    }

    fn offered_lists(&self) -> Vec<&'static str> {
        let servers = self.config().map(|config| config.servers.clone()).unwrap_or_default();
        let relayed = [(Feature::Prompts, "prompts"), (Feature::Resources, "resources")]
            .into_iter()
            .filter(|(feature, _)| servers.iter().any(|server| server.relays(*feature)));
        ["tools"].into_iter().chain(relayed.map(|(_, list)| list)).collect()
    }

    fn config(&self) -> Option<Arc<crate::config::Config>> {
        Some(self.gateway.get()?.upgrade()?.config())
    }

    /// Whether a client's roles and scopes cover a server's resources or prompts under the present config.
    fn may_hear(&self, mandate: Option<&VerifiedMandate>, server: &Server, target: Target) -> bool {
        mandate.is_none_or(|mandate| {
            self.config().is_some_and(|config| config.check_target(mandate, server.name(), target).is_ok())
        })
    }

    pub(super) fn join_session(&self, session: &Arc<ClientSession>) {
        join(&self.sessions, session);
    }

    pub(super) fn join_listener(&self, listener: &Arc<Listener>) {
        join(&self.listeners, listener);
    }

    /// `list` is `tools`, `prompts` or `resources`.
    pub(super) fn list_changed(&self, list: &str) {
        self.list_changed_for(list, None);
    }

    /// Without a person, for everybody.
    pub(super) fn list_changed_for(&self, list: &str, person: Option<&Person>) {
        self.list_changed_if(list, person, |_| true);
    }

    fn list_changed_if(
        &self,
        list: &str,
        person: Option<&Person>,
        is_for: impl Fn(Option<&VerifiedMandate>) -> bool,
    ) {
        let (method, wanted) = (format!("notifications/{list}/list_changed"), format!("{list}ListChanged"));
        let session_wants = |session: &ClientSession| is_for(lock(&session.state).mandate.as_ref());
        self.broadcast(person, &method, Object::new(), session_wants, |listener| {
            listener.filter.is_true(&wanted) && is_for(listener.mandate.as_ref())
        });
    }

    fn broadcast(
        &self,
        person: Option<&Person>,
        method: &str,
        params: Object,
        session_wants: impl Fn(&ClientSession) -> bool,
        listener_wants: impl Fn(&Listener) -> bool,
    ) {
        for session in lock(&self.sessions).iter().filter_map(Weak::upgrade) {
            let is_meant = person.is_none() || lock(&session.state).person.as_ref() == person;
            if is_meant && session.initialized.is_cancelled() && session_wants(&session) {
                lock(&session.state).stream.iter().for_each(|stream| stream.notify(method, &params));
            }
        }
        for listener in lock(&self.listeners)
            .iter()
            .filter_map(Weak::upgrade)
            .filter(|it| person.is_none_or(|person| *person == it.person) && listener_wants(it))
        {
            listener.sink.notify(method, &listener.tag(params.clone()));
        }
    }

    /// Takes what a server sent outside any request.
    pub(super) fn receive(&self, server: &Server, event: Event) {
        let (method, mut params) = match event {
            Event::Notification { method, params } => (method, params),
            Event::Question(question) => return self.ask_only_client(server, question),
        };
        let relays = |feature| server.config.relays(feature);
        let person = server.person.as_ref();
        match method.as_str() {
            "notifications/tools/list_changed" => self.list_changed_for("tools", person),
            "notifications/prompts/list_changed" if relays(Feature::Prompts) => {
                self.list_changed_if("prompts", person, |mandate| {
                    self.may_hear(mandate, server, Target::Prompts)
                });
            }
            "notifications/resources/list_changed" if relays(Feature::Resources) => {
                self.list_changed_if("resources", person, |mandate| {
                    self.may_hear(mandate, server, Target::Resources)
                });
            }
            "notifications/resources/updated" if relays(Feature::Resources) => {
                let uri: String = params.get("uri").unwrap_or_default();
                // An update may name a part of what was subscribed to.
                let covers = |whole: &String, subscribed: &Subscribed| {
                    subscribed.server == server.name()
                        && uri.strip_prefix(whole.as_str()).is_some_and(|rest| {
                            rest.is_empty() || whole.ends_with('/') || rest.starts_with(['/', '#', '?'])
                        })
                };
                let mut about: Object = params.take("_meta").unwrap_or_default();
                about.remove(meta::SUBSCRIPTION);
                let params = if about.is_empty() { params } else { params.with("_meta", about) };
                let session_wants = |session: &ClientSession| {
                    let state = lock(&session.state);
                    state.subscriptions.iter().any(|(uri, it)| covers(uri, it))
                        && self.may_hear(state.mandate.as_ref(), server, Target::Resources)
                };
                self.broadcast(person, &method, params, session_wants, |listener| {
                    listener.followed.iter().any(|(uri, it)| covers(uri, it))
                        && self.may_hear(listener.mandate.as_ref(), server, Target::Resources)
                });
            }
            "notifications/message" | "notifications/elicitation/complete" => {
                let Some(session) = self.only_client.get() else { return };
                // Outside a request there is no mandate under which a private value could be remembered.
                if !lock(&server.private_tools_called).is_empty() {
                    return;
                }
                let level = lock(&session.state).log_level;
                if method != "notifications/message" || exchange::fit_log_message(server, level, &mut params)
                {
                    self.broadcast(person, &method, params, |_| true, |_| false);
                }
            }
            // An extension's notification may carry what a private tool has read.
            _ if server.config.wrapped && lock(&server.private_tools_called).is_empty() => {
                self.broadcast(person, &method, params, |_| true, |_| false);
            }
            _ => {}
        }
    }

    fn ask_only_client(&self, server: &Server, mut question: Question) {
        let Some(session) = self.only_client.get().cloned() else { return };
        let (config, roots) = (server.config.clone(), self.roots.clone());
        let wants_roots = question.method == "roots/list" && config.relays(Feature::Roots);
        // A wrapped server is introduced first, and its client may be slow to go on.
        let wait = if config.wrapped { START_TIMEOUT } else { HANDSHAKE_WAIT };
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = session.initialized.cancelled() => {}
                known = roots.wanted_by(&config.name), if wants_roots => return roots.give(question, known),
                () = sleep(wait) => return,
            }
            let capabilities = lock(&session.state).capabilities.clone();
            let Some(stream) = lock(&session.state).stream.clone() else { return };
            match questions::check(&config, &capabilities, &question.method, &mut question.params) {
                Ok(()) => questions::relay(question, &session, &stream).await,
                Err(error) => question.answer(Err(error.with("code", code::METHOD_NOT_FOUND))),
            }
        });
    }
}

/// Members leave by being dropped.
fn join<T>(members: &Mutex<Vec<Weak<T>>>, member: &Arc<T>) {
    let mut members = lock(members);
    members.retain(|other| other.strong_count() > 0 && other.as_ptr() != Arc::as_ptr(member));
    members.push(Arc::downgrade(member));
}
