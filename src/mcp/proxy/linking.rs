//! Getting a person to link their own account at a server.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::call::{invalid, refusal, text_result};
use super::pending_input::input_required;
use super::{Proxy, questions};
use crate::config::Person;
use crate::config::server::{Feature, ServerConfig};
use crate::host;
use crate::mcp::clients::ClientRequest;
use crate::mcp::servers::Server;
use crate::mcp::servers::account::{self, Account};
use crate::mcp::wire::version::Lifecycle;
use crate::mcp::wire::{Object, Reply};
use crate::text::printable;

/// Our question's key in `inputRequests`, and its `requestState`. It permits nothing, so any replica takes it.
const QUESTION: &str = "intentplane_link";
/// How long a call waits for a person who has agreed to open their link.
const CALL_WAIT: Duration = Duration::from_secs(100);
/// How long after a link was given we look whether it has been used. The browser may reach another replica.
const LINK_WAIT: Duration = Duration::from_secs(10 * 60);
const POLL: Duration = Duration::from_secs(1);

pub(super) enum Linking {
    Done,
    /// The reply that puts the question to a stateless client.
    Ask(Object),
    NotDone,
}

/// On a stateless client's second try, whether the person agreed to open their link.
pub(super) fn returned_consent(request: &mut ClientRequest) -> Option<bool> {
    if request.params.get::<&str>("requestState") != Some(QUESTION) {
        return None;
    }
    request.params.remove("requestState");
    let answer = request.params.take::<Object>("inputResponses").and_then(|all| all.get::<Object>(QUESTION));
    Some(answer.is_some_and(|answer| answer.get("action") == Some("accept")))
}

impl Proxy {
    /// A call of the tool that stands in for those of unlinked servers.
    pub(super) async fn call_link_tool(&self, request: &mut ClientRequest) -> Reply {
        let consent = returned_consent(request);
        let view = self.view(request, self.servers.catalog()).await?;
        let named = request.params.get::<Object>("arguments").and_then(|it| it.get::<String>("server"));
        let mut linkable = view.catalog.servers.iter().filter(|it| it.config.per_user && it.person.is_some());
        let server = linkable.find(|it| named.as_deref() == Some(it.name()));
        let server =
            server.ok_or_else(|| invalid("`server` must name a server at which an account is linked"))?;
        let (name, person) = (printable(server.name()), Person::of(&view.mandate));
        Ok(match self.link(request, server, consent).await {
            Linking::Done => {
                self.announce_account(&server.config, &person);
                text_result(&format!(
                    "The person's account at `{name}` is linked. If its tools do not appear, they need to reconnect or restart this client."
                ))
            }
            Linking::Ask(question) => question,
            Linking::NotDone => {
                let advice = account::advice(&self.servers.deployment(), server.name(), &person);
                refusal(format!("The server `{name}` is not available yet: {advice}."))
            }
        })
    }

    /// Has the client offer the person their link, if it can, and waits until they have used it.
    pub(super) async fn link(
        &self,
        request: &ClientRequest,
        server: &Arc<Server>,
        consent: Option<bool>,
    ) -> Linking {
        let deployment = self.servers.deployment();
        let Some(person) = server.person.clone() else { return Linking::NotDone };
        let Ok(account) = Account::new(&deployment, &server.config, &person) else { return Linking::NotDone };
        let account = Arc::new(account);
        if !account.is_usable().await {
            self.announce_when_linked(server, &person, &account);
            let address = account::link_address(&deployment, server.name(), &person);
            let Some(address) = address.filter(|_| questions::can_elicit(&request.capabilities, "url"))
            else {
                return Linking::NotDone;
            };
            let message = format!(
                "Link your own account at `{}`, so that the agent can use it.",
                printable(server.name())
            );
            let question =
                Object::new().with("mode", "url").with("url", address.as_str()).with("message", message);
            let is_linked = match (request.lifecycle, consent) {
                (Lifecycle::Stateless, None) => {
                    let input = Object::new().with("method", "elicitation/create").with("params", question);
                    return Linking::Ask(input_required(&Object::new().with(QUESTION, input), QUESTION));
                }
                (Lifecycle::Stateless, Some(has_agreed)) => has_agreed && await_link(request, &account).await,
                (Lifecycle::Handshake, _) => self.ask_to_link(request, question, &account).await,
            };
            if !is_linked {
                return Linking::NotDone;
            }
        }
        server.look_for_account();
        server.catch_up().await;
        Linking::Done
    }

    async fn ask_to_link(&self, request: &ClientRequest, question: Object, account: &Account) -> bool {
        let id = host::random_id().unwrap_or_default();
        let question = question.with("elicitationId", &id);
        let asking = request.session.ask(&request.sink, "elicitation/create", &question);
        let waited =
            request.cancelled.run_until_cancelled(timeout(self.gateway.config().ask_timeout, asking)).await;
        let answer = waited.and_then(Result::ok).flatten().and_then(Result::ok).unwrap_or_default();
        let is_linked = answer.get("action") == Some("accept") && await_link(request, account).await;
        if is_linked {
            request
                .sink
                .notify("notifications/elicitation/complete", &Object::new().with("elicitationId", id));
        }
        is_linked
    }

    fn announce_when_linked(&self, server: &Arc<Server>, person: &Person, account: &Arc<Account>) {
        if server.awaits_link.swap(true, Ordering::Relaxed) {
            return;
        }
        let (server, person, account) = (server.clone(), person.clone(), account.clone());
        let notifier = self.notifier.clone();
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(async move {
            if timeout(LINK_WAIT, linked(&account)).await.is_ok() {
                lists_of(&server.config).for_each(|list| notifier.list_changed_for(list, Some(&person)));
            }
            server.awaits_link.store(false, Ordering::Relaxed);
        }));
    }

    /// Tells a person's clients that they have linked or unlinked an account.
    pub(in crate::mcp) fn announce_account(&self, server: &ServerConfig, person: &Person) {
        lists_of(server).for_each(|list| self.notifier.list_changed_for(list, Some(person)));
    }
}

fn lists_of(server: &ServerConfig) -> impl Iterator<Item = &'static str> {
    let lists = [
        ("tools", true),
        ("resources", server.relays(Feature::Resources)),
        ("prompts", server.relays(Feature::Prompts)),
    ];
    lists.into_iter().filter_map(|(list, is_relayed)| is_relayed.then_some(list))
}

async fn await_link(request: &ClientRequest, account: &Account) -> bool {
    matches!(request.cancelled.run_until_cancelled(timeout(CALL_WAIT, linked(account))).await, Some(Ok(())))
}

async fn linked(account: &Account) {
    while !account.is_usable().await {
        sleep(POLL).await;
    }
}
