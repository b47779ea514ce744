//! Clients' subscriptions, and the one subscription per resource that a server is asked for.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Proxy;
use super::call::{caller_of, invalid, with_outcome};
use super::notifier::Listener;
use super::resources::{relayed, relayed_call};
use super::view::View;
use crate::config::Person;
use crate::config::server::Feature;
use crate::gateway::{Authorization, Call};
use crate::host::lock;
use crate::mcp::clients::{ClientRequest, Subscribed};
use crate::mcp::servers::{Link, Pending, Server, ServerRequest};
use crate::mcp::wire::version::Lifecycle;
use crate::mcp::wire::{self, Object, Reply, code};

/// How many resources one session or one `subscriptions/listen` may follow.
const MAX_SUBSCRIPTIONS: usize = 1024;
/// A session keeps the URIs that it follows, so they must be small.
const MAX_URI_BYTES: usize = 8 * 1024;
/// How long a server gets to confirm a subscription, and the pause before one is renewed.
const TIMEOUT: Duration = Duration::from_secs(10);
const RENEWAL_PAUSE: Duration = Duration::from_millis(500);

/// A server's subscription to one resource. It outlasts restarts, and ends when its last holder drops it.
struct Subscription {
    confirmed: watch::Receiver<Option<Reply>>,
    _end: DropGuard,
}

#[derive(Default)]
pub(super) struct Subscriptions(Mutex<HashMap<ServerAndUri, Weak<Subscription>>>);

type ServerAndUri = (String, Option<Person>, String);

impl Subscriptions {
    async fn share(&self, server: Arc<Server>, uri: &str) -> Result<Arc<Subscription>, Object> {
        let subscription = {
            let mut all = lock(&self.0);
            all.retain(|_, subscription| subscription.strong_count() > 0);
            let key = (server.name().to_owned(), server.person.clone(), uri.to_owned());
            all.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
                let (end, (confirm, confirmed)) = (CancellationToken::new(), watch::channel(None));
                tokio::spawn(keep(server, uri.to_owned(), confirm, end.clone()));
                let subscription = Arc::new(Subscription { confirmed, _end: end.drop_guard() });
                all.insert(key.clone(), Arc::downgrade(&subscription));
                subscription
            })
        };
        let mut confirmed = subscription.confirmed.clone();
        let reply =
            timeout(TIMEOUT, confirmed.wait_for(Option::is_some)).await.ok().and_then(|it| it.ok()?.clone());
        reply.unwrap_or_else(|| {
            Err(wire::error(code::INTERNAL_ERROR, "the server did not confirm the subscription"))
        })?;
        Ok(subscription)
    }
}

async fn keep(
    server: Arc<Server>,
    uri: String,
    confirm: watch::Sender<Option<Reply>>,
    end: CancellationToken,
) {
    let renew = async {
        while !server.retired.is_cancelled() {
            if let Ok(connection) = server.connection().await
                && let Some((reply, request)) = open(&connection.link, &uri).await
            {
                confirm.send_replace(Some(reply));
                match request {
                    Some(request) => drop(request.reply().await),
                    None => connection.link.ended.cancelled().await,
                }
            }
            sleep(RENEWAL_PAUSE).await;
        }
    };
    end.run_until_cancelled(renew).await;
    if let Some(connection) = server.current().filter(|it| it.link.lifecycle() == Lifecycle::Handshake) {
        let _ = timeout(
            TIMEOUT,
            connection.link.request("resources/unsubscribe", Object::new().with("uri", uri)),
        )
        .await;
    }
}

/// A stateless server's subscription lasts as long as its request stays open.
async fn open(link: &Arc<Link>, uri: &str) -> Option<(Reply, Option<Pending>)> {
    if link.lifecycle() == Lifecycle::Handshake {
        return Some((link.request("resources/subscribe", Object::new().with("uri", uri)).await.ok()?, None));
    }
    let params = Object::new().with("notifications", Object::new().with("resourceSubscriptions", [uri]));
    let mut pending = link
        .start(ServerRequest { method: "subscriptions/listen", params, ..ServerRequest::default() })
        .await
        .ok()?;
    match pending.next().await {
        Ok(_acknowledged) => Some((Ok(Object::new()), Some(pending))),
        Err(end) => Some((end.ok()?, None)),
    }
}

impl Proxy {
    async fn follow(&self, request: &ClientRequest, view: &View, uri: &str) -> Result<Subscribed, Object> {
        if uri.len() > MAX_URI_BYTES {
            return Err(invalid(&format!("a URI to follow has at most {MAX_URI_BYTES} bytes")));
        }
        let (method, params) = ("resources/subscribe", &Object::new().with("uri", uri));
        let found = self.server_for_resource(view, uri).await;
        let server = self.log_if_refused(request, view, (method, params), Feature::Resources, found).await?;
        let call =
            Call { server: server.name().to_owned(), ..relayed_call(caller_of(request), method, params) };
        let subscribe = async |_: Authorization| {
            let shared = self.subscriptions.share(server, uri).await;
            let (outcome, _) =
                with_outcome(Ok(shared.as_ref().map(|_| Object::new()).map_err(Object::clone)));
            (outcome, shared)
        };
        let subscription = relayed(self.gateway.relay(&call, subscribe).await)??;
        Ok(Subscribed { server: call.server, _keep: subscription })
    }

    pub(super) async fn subscribe(&self, request: &ClientRequest, view: &View, uri: String) -> Reply {
        let subscription = self.follow(request, view, &uri).await?;
        let mut state = lock(&request.session.state);
        if state.subscriptions.len() >= MAX_SUBSCRIPTIONS {
            return Err(too_many());
        }
        state.subscriptions.insert(uri, subscription);
        Ok(Object::new())
    }

    pub(super) async fn listen(&self, request: &ClientRequest) -> Reply {
        let asked: Object = request
            .params
            .get("notifications")
            .ok_or_else(|| invalid("`notifications` must be an object"))?;
        let view = self.view(request, self.servers.catalog()).await?;
        let is_on = |feature| view.servers(feature).next().is_some();
        let mut filter = Object::new();
        for (key, is_offered) in [
            ("toolsListChanged", true),
            ("promptsListChanged", is_on(Feature::Prompts)),
            ("resourcesListChanged", is_on(Feature::Resources)),
        ] {
            if is_offered && asked.is_true(key) {
                filter.set(key, true);
            }
        }
        let mut uris = Vec::<String>::new();
        if is_on(Feature::Resources) && asked.has("resourceSubscriptions") {
            uris = asked.short_list("resourceSubscriptions").ok_or_else(too_many)?;
        }
        if uris.len() > MAX_SUBSCRIPTIONS {
            return Err(too_many());
        }
        let followed = join_all(uris.iter().map(|uri| self.follow(request, &view, uri))).await;
        let followed: Vec<_> =
            uris.into_iter().zip(followed).filter_map(|(uri, it)| Some((uri, it.ok()?))).collect();
        if !followed.is_empty() {
            filter.set("resourceSubscriptions", Vec::from_iter(followed.iter().map(|(uri, _)| uri)));
        }

        let person = Person::of(&view.mandate);
        // A listener must not keep the person's connections open.
        drop(view);
        let listener = Arc::new(Listener {
            id: request.id.clone(),
            sink: request.sink.clone(),
            person,
            mandate: request.mandate.clone(),
            filter,
            followed,
        });
        let acknowledgement = listener.tag(Object::new().with("notifications", &listener.filter));
        request.sink.notify("notifications/subscriptions/acknowledged", &acknowledgement);
        self.notifier.join_listener(&listener);
        request.cancelled.run_until_cancelled(request.session.input_closed.cancelled()).await;
        Ok(listener.tag(Object::new()))
    }
}

fn too_many() -> Object {
    invalid(&format!("at most {MAX_SUBSCRIPTIONS} resources can be followed"))
}
