//! Each person's own connection to a server that is told who is calling.
//!
//! The config's entry stands in the catalog as a [`Server`] that is never connected. It holds the pins, which give
//! the tools their names, and the people's connections.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use super::catalog::Catalog;
use super::offer::Offer;
use super::pool::ServerPool;
use super::server::{Phase, Server};
use super::supervisor::{Context, Supervisor};
use crate::config::Person;
use crate::decide::Mandate;
use crate::host::lock;
use crate::store::{Pin, blocking};

/// How many people may be connected to one server. One more closes the connection that has been idle longest.
const MAX_PEOPLE: usize = 10_000;
const MAX_IDLE: Duration = Duration::from_secs(15 * 60);
/// How often idle connections are looked for, and the pins are read while a tool is withheld from anyone.
const POLL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct People {
    connections: HashMap<Person, (Arc<Server>, Instant)>,
    /// The latest that anyone was offered.
    pub(super) last_offer: Arc<Offer>,
}

/// The table and the supervisor hold a connection. Anything more is a request or a subscription.
fn is_in_use(server: &Arc<Server>) -> bool {
    Arc::strong_count(server) > 2
}

impl People {
    /// Says whether there is room for one more.
    fn make_room(&mut self, limit: usize) -> bool {
        if self.connections.len() >= limit {
            let idle = self.connections.iter().filter(|(_, (server, _))| !is_in_use(server));
            let longest = idle.min_by_key(|(_, (_, used))| *used).map(|(person, _)| person.clone());
            if let Some((server, _)) = longest.and_then(|person| self.connections.remove(&person)) {
                server.retired.cancel();
            }
        }
        self.connections.len() < limit
    }

    fn close_idle(&mut self, now: Instant) {
        self.connections.retain(|_, (server, used)| {
            if is_in_use(server) {
                *used = now;
            }
            let is_kept = now.duration_since(*used) < MAX_IDLE;
            if !is_kept {
                server.retired.cancel();
            }
            is_kept
        });
    }

    fn with_withheld_tools(&self) -> impl Iterator<Item = &Arc<Server>> {
        self.connections.values().map(|(server, _)| server).filter(|server| {
            let offer = &server.state.borrow().offer;
            offer.accepted.len() < offer.tools.len()
        })
    }
}

impl ServerPool {
    /// This person's connection, which is opened now if need be. Any other server is given back.
    pub(in crate::mcp) fn for_person(&self, entry: &Arc<Server>, person: &Person) -> Arc<Server> {
        if !entry.config.is_personal() || entry.person.is_some() {
            return entry.clone();
        }
        let mut people = lock(&entry.people);
        if let Some((server, used)) = people.connections.get_mut(person) {
            *used = Instant::now();
            server.look_for_account();
            return server.clone();
        }
        let server = Arc::new(Server::of_person(entry, person.clone()));
        let is_first = people.connections.is_empty();
        if !people.make_room(MAX_PEOPLE) {
            let cause = format!("{MAX_PEOPLE} other people are using it through this gateway");
            server.state.send_modify(|state| state.phase = Phase::Down(cause));
            return server;
        }
        if is_first {
            tokio::spawn(look_after(self.context.clone(), entry.clone()));
        }
        people.connections.insert(person.clone(), (server.clone(), Instant::now()));
        let (supervisor, notice) =
            (Supervisor { context: self.context.clone(), server: server.clone() }, self.notice.clone());
        self.context.tasks.spawn(supervisor.run(move |server, event| notice(server, event)));
        server
    }

    /// The catalog with this mandate's own connections in it. They get `wait` to open.
    pub(in crate::mcp) async fn as_seen_by(
        &self,
        catalog: Arc<Catalog>,
        mandate: &Mandate,
        wait: Duration,
        is_for_tool_list: bool,
    ) -> Arc<Catalog> {
        if !catalog.has_personal() {
            return catalog;
        }
        let person = Person::of(mandate);
        let own_if_allowed = |server: &Arc<Server>| match server.config.is_personal() {
            true if catalog.is_visible(mandate, server) => self.for_person(server, &person),
            _ => server.clone(),
        };
        let servers: Vec<_> = catalog.servers.iter().map(own_if_allowed).collect();
        let open = async |server: &Arc<Server>| {
            if is_for_tool_list {
                server.catch_up().await;
            }
            if timeout(wait, server.started()).await.is_err() && is_for_tool_list {
                server.is_awaited.store(true, Ordering::Relaxed);
            }
        };
        join_all(servers.iter().filter(|server| server.person.is_some()).map(open)).await;
        Arc::new(Catalog::new(catalog.config.clone(), servers))
    }
}

/// Closes idle connections and notices `tools accept`, for as long as anyone is connected.
async fn look_after(context: Arc<Context>, entry: Arc<Server>) {
    let accepted = |pins: &[Pin]| Vec::from_iter(pins.iter().filter_map(|pin| pin.pinned.clone()));
    let mut known = accepted(&entry.state.borrow().offer.pins);
    while entry.retired.run_until_cancelled(sleep(POLL)).await.is_some() {
        let is_withholding = {
            let mut people = lock(&entry.people);
            people.close_idle(Instant::now());
            if people.connections.is_empty() {
                return;
            }
            people.with_withheld_tools().next().is_some()
        };
        let (store, id, name) =
            (context.deployment.store.clone(), context.deployment.id.clone(), entry.name().to_owned());
        if is_withholding
            && let Ok(pins) = blocking(move || store.pins().of_server(&id, &name)).await
            && accepted(&pins) != known
        {
            known = accepted(&pins);
            let people = lock(&entry.people);
            people
                .with_withheld_tools()
                .filter_map(|it| it.current())
                .for_each(|it| it.link.mark_tools_stale());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::server::ServerConfig;

    /// With what the supervisors would hold. Each has been idle for a second less than the one before.
    fn connected(names: &[&str], start: Instant) -> (People, Vec<Arc<Server>>) {
        let entry =
            Arc::new(Server::new(ServerConfig::wrapped("mail"), Offer::default(), Default::default()));
        let (mut people, mut supervised) = (People::default(), Vec::new());
        for (seconds, name) in (0..).zip(names) {
            let person = Person { tenant: String::new(), principal: (*name).to_owned() };
            let server = Arc::new(Server::of_person(&entry, person.clone()));
            people.connections.insert(person, (server.clone(), start + Duration::from_secs(seconds)));
            supervised.push(server);
        }
        (people, supervised)
    }

    fn closed(servers: &[Arc<Server>]) -> Vec<bool> {
        servers.iter().map(|server| server.retired.is_cancelled()).collect()
    }

    #[test]
    fn an_idle_connection_is_closed_and_one_with_a_call_or_subscription_is_not() {
        let start = Instant::now();
        let (mut people, servers) = connected(&["busy", "idle", "recent"], start);
        let _call = servers[0].clone();
        people.close_idle(start + MAX_IDLE + Duration::from_secs(1));
        assert_eq!(closed(&servers), [false, true, false]);
        assert_eq!(people.connections.len(), 2);
    }

    #[test]
    fn at_the_limit_the_longest_idle_connection_makes_room() {
        let (mut people, servers) = connected(&["busy", "idle", "recent"], Instant::now());
        let _call = servers[0].clone();
        assert!(people.make_room(3));
        assert_eq!(closed(&servers), [false, true, false]);
        let _another = servers[2].clone();
        assert!(!people.make_room(2));
    }
}
