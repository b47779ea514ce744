//! The one tool list that clients see, and the way back from each name to its server.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::json;

use super::names::shown_names;
use super::offer::{INSTRUCTIONS, Offer, Tool};
use super::server::Server;
use crate::config::Config;
use crate::config::server::Feature;
use crate::gateway::Route;
use crate::mcp::wire::Object;
use crate::mcp::wire::era::Era;

/// Our own tool, listed only while something is missing from the list. It says what and why.
pub(crate) const STATUS_TOOL: &str = "intentplane_status";

/// How many withheld tools the agent is told of by name.
const MAX_NAMED: usize = 50;

pub(crate) struct Catalog {
    pub(crate) config: Arc<Config>,
    pub(crate) servers: Vec<Arc<Server>>,
    /// The servers' instructions, as pinned.
    pub(crate) instructions: Option<String>,
    routes: HashMap<String, (Arc<Server>, String)>,
    listed: Vec<(String, Arc<Tool>)>,
    troubles: Vec<String>,
}

impl Catalog {
    pub(super) fn new(config: Arc<Config>, servers: Vec<Arc<Server>>) -> Self {
        let offers: Vec<_> =
            servers.iter().map(|server| (server, server.state.borrow().offer.clone())).collect();
        // Pinned tools choose their names first, offered or not: a name then never moves to another
        // server because one is down, or has added a tool.
        let pinned = offers.iter().flat_map(|(server, offer)| {
            let names = offer.pins.iter().filter(|pin| pin.pinned.is_some() && pin.tool != INSTRUCTIONS);
            names.map(move |pin| (*server, pin.tool.as_str()))
        });
        let added = offers.iter().flat_map(|(server, offer)| {
            let tools = offer.tools.iter().filter(|tool| offer.pinned(&tool.name).is_none());
            tools.map(move |tool| (*server, tool.name.as_str()))
        });
        let visible: Vec<_> = pinned
            .chain(added)
            .filter(|(server, tool)| config.route(server.name(), tool) != Route::Hidden)
            .collect();
        let keys = visible.iter().map(|(server, tool)| (server.name(), *tool));
        let names = shown_names(keys.clone());
        let name_of: HashMap<_, _> = keys.zip(&names).collect();

        let (mut listed, mut withheld) = (Vec::new(), Vec::new());
        for (server, offer) in &offers {
            for tool in &offer.tools {
                match name_of.get(&(server.name(), tool.name.as_str())) {
                    Some(name) if offer.is_accepted(tool) => listed.push(((*name).clone(), tool.clone())),
                    Some(name) => withheld.push(name.as_str()),
                    None => {}
                }
            }
        }
        let troubles =
            servers.iter().filter_map(|server| server.trouble()).chain(withheld_note(&withheld)).collect();
        let targets = visible.iter().map(|(server, tool)| ((*server).clone(), (*tool).to_owned()));
        let routes = names.iter().cloned().zip(targets).collect();
        Self { instructions: instructions(&offers), config, servers, routes, listed, troubles }
    }

    /// The server and its own name for the tool, if that is pinned or offered, and not hidden.
    pub(crate) fn route(&self, name: &str) -> Option<(Arc<Server>, String)> {
        self.routes.get(name).cloned()
    }

    /// Whom a name that is not in the list may have meant, so that the refusal can say what is wrong.
    pub(crate) fn guess(&self, name: &str) -> Option<(Arc<Server>, String)> {
        let readings = self.servers.iter().flat_map(|server| {
            let unprefixed = name.strip_prefix(server.name()).and_then(|rest| rest.strip_prefix("__"));
            unprefixed.into_iter().chain([name]).map(move |tool| (server, tool))
        });
        let mut configured = readings.clone();
        let mut offered = readings;
        configured
            .find(|(server, tool)| self.config.route(server.name(), tool) != Route::Hidden)
            .or_else(|| offered.find(|(server, tool)| server.state.borrow().offer.pinned(tool).is_some()))
            .map(|(server, tool)| (server.clone(), tool.to_owned()))
    }

    pub(crate) fn listed(&self, name: &str) -> Option<&Tool> {
        self.listed.iter().find(|(shown, _)| shown == name).map(|(_, tool)| &**tool)
    }

    pub(crate) fn relaying(&self, feature: Feature) -> impl Iterator<Item = &Arc<Server>> {
        self.servers.iter().filter(move |server| server.config.relays(feature))
    }

    pub(crate) fn tools(&self, era: Era) -> Vec<Object> {
        let shown = |(name, tool): &(String, Arc<Tool>)| {
            let mut definition = tool.definition.clone();
            if *name != tool.name {
                definition.set("name", name);
            }
            // Older clients drop the whole list over an output schema that is not for an object.
            let output = definition.get::<Object>("outputSchema");
            if era == Era::Handshake && output.is_some_and(|schema| schema.get("type") != Some("object")) {
                definition.remove("outputSchema");
            }
            definition
        };
        let status = (!self.troubles.is_empty()).then(|| {
            Object::new()
                .with("name", STATUS_TOOL)
                .with("description", self.status())
                .with("inputSchema", json!({"type": "object", "properties": {}}))
                .with("annotations", json!({"readOnlyHint": true}))
        });
        self.listed.iter().map(shown).chain(status).collect()
    }

    pub(crate) fn status(&self) -> String {
        if self.troubles.is_empty() {
            return "Every server is running, and no tool is withheld.".to_owned();
        }
        format!("Some tools are missing. Tell the person if you need one: {}.", self.troubles.join("; "))
    }

    pub(crate) fn lists_the_same(&self, other: &Self) -> bool {
        self.troubles == other.troubles
            && self.listed.len() == other.listed.len()
            && self
                .listed
                .iter()
                .zip(&other.listed)
                .all(|(a, b)| a.0 == b.0 && a.1.canonical == b.1.canonical)
    }
}

fn withheld_note(names: &[&str]) -> Option<String> {
    let more = if names.len() > MAX_NAMED { " and more" } else { "" };
    let named = names.get(..MAX_NAMED).unwrap_or(names).join(", ");
    (!names.is_empty()).then(|| {
        format!(
            "new or changed, and withheld until the person runs `intentplane tools accept`: {named}{more}"
        )
    })
}

fn instructions(offers: &[(&Arc<Server>, Arc<Offer>)]) -> Option<String> {
    let parts = offers.iter().filter_map(|(server, offer)| {
        let text: String = serde_json::from_str(offer.pinned(INSTRUCTIONS)?).ok()?;
        Some(if offers.len() == 1 { text } else { format!("## {}\n\n{text}", server.name()) })
    });
    Some(parts.collect::<Vec<_>>().join("\n\n")).filter(|text| !text.is_empty())
}
