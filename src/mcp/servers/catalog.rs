//! The one tool list that clients see, and the way back from each name to its server.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::json;

use super::definition::Tool;
use super::names::shown_names;
use super::offer::INSTRUCTIONS;
use super::server::Server;
use crate::config::Config;
use crate::config::server::Feature;
use crate::decide::{Mandate, Target};
use crate::gateway::Route;
use crate::mcp::wire::Object;
use crate::mcp::wire::version::Lifecycle;

/// Our own tool, listed only while something is missing from the list. It says what and why.
pub(crate) const STATUS_TOOL: &str = "intentplane_status";

/// Our own tool, listed in place of a server's until the person has linked their account there.
pub(crate) const LINK_TOOL: &str = "intentplane_link";

/// How many withheld tools the agent is told of by name.
const MAX_NAMED: usize = 50;

pub(crate) struct Catalog {
    pub(crate) config: Arc<Config>,
    pub(crate) servers: Vec<Arc<Server>>,
    routes: HashMap<String, (Arc<Server>, String)>,
    /// What the servers offer and the config names, in their order.
    offered: Vec<OfferedTool>,
    /// The servers that cannot be called, each with the reason.
    down: Vec<(Arc<Server>, String)>,
}

struct OfferedTool {
    shown_name: String,
    server: Arc<Server>,
    tool: Arc<Tool>,
    is_listed: bool,
    is_withheld: bool,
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
        let names = match config.wrapping {
            Some(_) => keys.clone().map(|(_, tool)| tool.to_owned()).collect(),
            None => shown_names(keys.clone()),
        };
        let name_of: HashMap<_, _> = keys.zip(&names).collect();

        let mut offered = Vec::new();
        for (server, offer) in &offers {
            for tool in &offer.tools {
                if let Some(name) = name_of.get(&(server.name(), tool.name.as_str())) {
                    offered.push(OfferedTool {
                        shown_name: (*name).clone(),
                        server: (*server).clone(),
                        tool: offer.listed(tool).unwrap_or(tool).clone(),
                        is_listed: offer.listed(tool).is_some(),
                        is_withheld: !offer.is_callable(tool),
                    });
                }
            }
        }
        let down = servers
            .iter()
            .filter(|it| !it.is_unlinked())
            .filter_map(|it| Some((it.clone(), it.unavailable_reason()?.to_string())))
            .collect();
        let targets = visible.iter().map(|(server, tool)| ((*server).clone(), (*tool).to_owned()));
        let routes = names.iter().cloned().zip(targets).collect();
        Self { config, servers, routes, offered, down }
    }

    /// The server and its own name for the tool, if that is pinned or offered, and not hidden.
    pub(crate) fn route(&self, name: &str) -> Option<(Arc<Server>, String)> {
        self.routes.get(name).cloned()
    }

    /// The tool that an unlisted name probably means, so that the refusal can say what is wrong.
    pub(crate) fn guess(&self, name: &str) -> Option<(Arc<Server>, String)> {
        let readings = self.servers.iter().flat_map(|server| {
            let unprefixed = name.strip_prefix(server.name()).and_then(|rest| rest.strip_prefix("__"));
            unprefixed
                .filter(|_| !server.config.wrapped)
                .into_iter()
                .chain([name])
                .map(move |tool| (server, tool))
        });
        let mut configured = readings.clone();
        let mut offered = readings;
        configured
            .find(|(server, tool)| self.config.route(server.name(), tool) != Route::Hidden)
            .or_else(|| offered.find(|(server, tool)| server.state.borrow().offer.pinned(tool).is_some()))
            .map(|(server, tool)| (server.clone(), tool.to_owned()))
    }

    pub(crate) fn listed(&self, name: &str) -> Option<&Tool> {
        self.offered.iter().find(|it| it.shown_name == name && !it.is_withheld).map(|it| &*it.tool)
    }

    pub(crate) fn relaying(&self, feature: Feature) -> impl Iterator<Item = &Arc<Server>> {
        self.servers.iter().filter(move |server| server.config.relays(feature))
    }

    fn callable_by<'a>(&'a self, mandate: &'a Mandate) -> impl Iterator<Item = &'a OfferedTool> {
        self.offered
            .iter()
            .filter(|it| self.config.check_access(mandate, it.server.name(), &it.tool.name).is_ok())
    }

    /// Whether a mandate may use anything of a server. If not, its client is told nothing about that server.
    pub(crate) fn is_visible(&self, mandate: &Mandate, server: &Server) -> bool {
        let (config, name) = (&self.config, server.name());
        let decided = config.contracts().map(|contract| (&contract.server, &contract.tool));
        let mut tools = decided.chain(config.passthrough.iter().map(|(server, tool)| (server, tool)));
        tools.any(|(of, tool)| of == name && config.check_access(mandate, name, tool).is_ok())
            || config.may_call_inferred(mandate, name)
            || [Target::Resources, Target::Prompts]
                .into_iter()
                .any(|it| config.check_target(mandate, name, it).is_ok())
    }

    pub(crate) fn tools(&self, mandate: &Mandate, lifecycle: Lifecycle, is_remote: bool) -> Vec<Object> {
        let shown = |OfferedTool { shown_name, tool, .. }: &OfferedTool| {
            // A definition that makes a client reject the list must not cost it other servers' tools.
            let strict = tool.for_strict_clients.as_ref().filter(|_| self.servers.len() > 1);
            let mut definition = strict.unwrap_or(&tool.definition).clone();
            if *shown_name != tool.name {
                definition.set("name", shown_name);
            }
            // Older clients drop the whole list over an output schema that is not for an object.
            let output = definition.get::<Object>("outputSchema");
            if lifecycle == Lifecycle::Handshake
                && output.is_some_and(|schema| schema.get("type") != Some("object"))
            {
                definition.remove("outputSchema");
            }
            definition
        };
        let status = self.missing(mandate, is_remote).map(|description| {
            Object::new()
                .with("name", STATUS_TOOL)
                .with("description", description)
                .with("inputSchema", json!({"type": "object", "properties": {}}))
                .with("annotations", json!({"readOnlyHint": true}))
        });
        self.callable_by(mandate)
            .filter(|it| it.is_listed)
            .map(shown)
            .chain(status)
            .chain(self.link_tool())
            .collect()
    }

    /// A person has a connection only to the servers that they may use.
    fn link_tool(&self) -> Option<Object> {
        let unlinked: Vec<_> =
            self.servers.iter().filter(|it| it.is_unlinked()).map(|it| it.name()).collect();
        if unlinked.is_empty() {
            return None;
        }
        let description = format!(
            "Lets the person link their own account at a server, whose tools are listed only after that. \
             Call it when they want something from: {}.",
            unlinked.join(", ")
        );
        let properties = json!({"server": {"type": "string", "enum": unlinked}});
        let tool = Object::new()
            .with("name", LINK_TOOL)
            .with("description", description)
            .with("inputSchema", json!({"type": "object", "properties": properties, "required": ["server"]}));
        Some(tool.with("annotations", json!({"readOnlyHint": true})))
    }

    pub(crate) fn status(&self, mandate: &Mandate, is_remote: bool) -> String {
        if self.config.roles_of(mandate).is_some_and(|roles| roles.is_empty()) {
            return format!(
                "This person has no role, and so no tools: {}.",
                self.config.why_no_role(mandate)
            );
        }
        self.missing(mandate, is_remote)
            .unwrap_or_else(|| "Every server is running, and no tool is withheld.".to_owned())
    }

    fn missing(&self, mandate: &Mandate, is_remote: bool) -> Option<String> {
        let down = self.down.iter().filter(|(server, _)| self.is_visible(mandate, server));
        let withheld = self.callable_by(mandate).filter(|it| it.is_withheld).map(|it| it.shown_name.as_str());
        let command = match self.servers.as_slice() {
            [only] => only.state.borrow().offer.accept_command.clone(),
            _ => self.config.command(&["tools", "accept", "SERVER"]),
        };
        let remedy = match is_remote {
            true => "the gateway's administrator allows them".to_owned(),
            false => format!("the person runs `{command}`"),
        };
        let withheld = withheld_note(&Vec::from_iter(withheld), &remedy);
        let reasons = down.map(|(_, reason)| reason.clone()).chain(withheld);
        let reasons = Vec::from_iter(reasons).join("; ");
        (!reasons.is_empty())
            .then(|| format!("Some tools are missing. Tell the person if you need one: {reasons}."))
    }

    /// The servers' instructions, as pinned.
    pub(crate) fn instructions(&self, mandate: &Mandate) -> Option<String> {
        let visible = self.servers.iter().filter(|server| self.is_visible(mandate, server));
        let parts = visible.filter_map(|server| {
            let offer = server.state.borrow().offer.clone();
            let text: String = serde_json::from_str(offer.pinned(INSTRUCTIONS)?).ok()?;
            // The pinned text may have been written for somebody else.
            if server.config.is_personal() && offer.instructions.as_ref() != Some(&text) {
                return None;
            }
            Some(if self.servers.len() == 1 { text } else { format!("## {}\n\n{text}", server.name()) })
        });
        Some(Vec::from_iter(parts).join("\n\n")).filter(|text| !text.is_empty())
    }

    pub(crate) fn lists_the_same(&self, other: &Self) -> bool {
        fn listing(tool: &OfferedTool) -> (&str, Option<&str>) {
            (&tool.shown_name, (!tool.is_withheld).then_some(&tool.tool.comparable))
        }
        let own_scopes = |catalog: &Self| catalog.config.mandate(String::new(), 0, 0).scopes;
        self.down.iter().map(|it| &it.1).eq(other.down.iter().map(|it| &it.1))
            && self.offered.iter().map(listing).eq(other.offered.iter().map(listing))
            && own_scopes(self) == own_scopes(other)
            && (Arc::ptr_eq(&self.config, &other.config) || !self.has_personal() && !other.has_personal())
    }

    /// What people's own connections list is not known here, so any change of the config may alter it.
    pub(crate) fn has_personal(&self) -> bool {
        self.servers.iter().any(|server| server.config.is_personal())
    }
}

fn withheld_note(names: &[&str], remedy: &str) -> Option<String> {
    let more = if names.len() > MAX_NAMED { " and more" } else { "" };
    let named = names.get(..MAX_NAMED).unwrap_or(names).join(", ");
    (!names.is_empty()).then(|| format!("new or changed, and withheld until {remedy}: {named}{more}"))
}
