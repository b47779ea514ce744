//! What a server offers, read whole and compared with the pins.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use tokio::time::timeout;

use super::definition::Tool;
use super::error::ServerError;
use super::handshake;
use super::link::Link;
use crate::config::server::{ServerConfig, Transport};
use crate::deployment::Deployment;
use crate::host::lock;
use crate::json::{self, Json};
use crate::mcp::wire::version::Lifecycle;
use crate::mcp::wire::{Object, code};
use crate::store::{Pin, PinningMode, StoreError};

/// A server's instructions reach the model as tools do, so they are pinned too, under this name.
pub(crate) const INSTRUCTIONS: &str = "";

const MAX_LIST_ITEMS: usize = 100_000;
const MAX_LIST_PAGES: usize = 10_000;
const MAX_LIST_BYTES: usize = crate::mcp::wire::MAX_MESSAGE_BYTES;
/// How long a server that declares no tools gets to list some all the same.
const UNDECLARED_TOOLS_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Offer {
    pub(crate) capabilities: Object,
    pub(super) instructions: Option<String>,
    pub(super) tools: Vec<Arc<Tool>>,
    /// Sorted by name.
    pub(super) pins: Arc<[Pin]>,
    /// The names of the tools that match their pins.
    pub(super) accepted: HashSet<String>,
    /// The pinned versions of a wrapped server's changed tools.
    pub(super) earlier: HashMap<String, EarlierVersion>,
    /// What the person runs to accept the changes.
    pub(super) accept_command: String,
}

/// The client goes on seeing it, so that a tool never just vanishes and no new text reaches the model.
pub(super) struct EarlierVersion {
    tool: Arc<Tool>,
    /// Otherwise a call is refused, with the command that brings the tool back.
    is_callable: bool,
}

impl Offer {
    /// Reads the tool list. `description` is the server's result of the handshake.
    pub(super) async fn read(
        config: &ServerConfig,
        link: &Arc<Link>,
        description: &Object,
    ) -> Result<Self, ServerError> {
        let capabilities: Object = description.get("capabilities").unwrap_or_default();
        let listing = link.list("tools/list", "tools");
        let listed = if capabilities.has("tools") {
            listing.await?
        } else {
            // A server with only resources or prompts may answer with any error, or not at all.
            match timeout(UNDECLARED_TOOLS_TIMEOUT, listing).await {
                Ok(Err(ServerError::Rpc { .. } | ServerError::NoList { .. })) | Err(_) => Vec::new(),
                Ok(listed) => listed?,
            }
        };
        let needs_headers =
            matches!(config.transport, Transport::Http { .. }) && link.lifecycle() == Lifecycle::Stateless;
        let (mut seen, mut tools) = (HashSet::new(), Vec::new());
        for raw in listed {
            match Tool::parse(&raw, needs_headers) {
                Ok(tool) if seen.insert(tool.name.clone()) => tools.push(Arc::new(tool)),
                Ok(_) => {}
                Err(cause) => tracing::warn!("[{}] a tool is left out: {cause}", config.name),
            }
        }
        let with_headers = tools.iter().filter(|tool| !tool.header_params.is_empty());
        *lock(&link.header_params) =
            with_headers.map(|tool| (tool.name.clone(), tool.header_params.clone())).collect();
        let instructions = description.get("instructions").filter(|text: &String| !text.is_empty());
        Ok(Self { capabilities, instructions, tools, ..Self::default() })
    }

    /// Pins what is seen for the first time, and records what differs for the person to review.
    pub(super) async fn checked(
        &self,
        deployment: &Deployment,
        config: &ServerConfig,
        mode: PinningMode,
    ) -> Result<Self, ServerError> {
        let (store, id, server) = (deployment.store.clone(), deployment.id.clone(), config.name.clone());
        let is_wrapped = config.wrapped;
        let mut offer = Self {
            capabilities: self.capabilities.clone(),
            instructions: self.instructions.clone(),
            tools: self.tools.clone(),
            accept_command: deployment.config.command(&["tools", "accept", &server]),
            ..Self::default()
        };
        let check = move || {
            offer.pins = store.pins().of_server(&id, &server)?.into();
            offer.pins = store.pins().record_offered(&id, &server, &offer.texts_to_record(), mode)?.into();
            let matching = offer
                .tools
                .iter()
                .filter(|tool| offer.pinned(&tool.name).is_some_and(|pin| tool.matches(pin)));
            offer.accepted = matching.map(|tool| tool.name.clone()).collect();
            let earlier = offer.unaccepted().filter(|_| is_wrapped).filter_map(|offered| {
                let (tool, is_callable) = offered.earlier_version(offer.pinned(&offered.name)?)?;
                Some((offered.name.clone(), EarlierVersion { tool: Arc::new(tool), is_callable }))
            });
            offer.earlier = earlier.collect();
            Ok::<_, StoreError>(offer)
        };
        Ok(crate::store::blocking(check).await?)
    }

    /// A definition that differs from a stored one only in order keeps the stored text, so that the store sees no change.
    fn texts_to_record(&self) -> Vec<(String, String)> {
        let tools = self.tools.iter().map(|tool| {
            let mut stored =
                self.pin(&tool.name).into_iter().flat_map(|pin| pin.pinned.iter().chain(&pin.offered));
            (tool.name.clone(), stored.find(|text| tool.matches(text)).unwrap_or(&tool.canonical).clone())
        });
        let instructions = self.instructions.as_deref().map(|text| Json::from(text).to_string());
        tools.chain(instructions.map(|text| (INSTRUCTIONS.to_owned(), text))).collect()
    }

    /// Keeps one copy in memory of what another person was offered to the letter.
    pub(super) fn deduplicate(&mut self, other: &Self) {
        if self.pins == other.pins {
            self.pins = other.pins.clone();
        }
        let others: HashMap<_, _> = other.tools.iter().map(|tool| (&tool.name, tool)).collect();
        for tool in &mut self.tools {
            if let Some(same) = others.get(&tool.name).filter(|it| {
                it.json == tool.json
                    && it.definition.text() == tool.definition.text()
                    && it.header_params.len() == tool.header_params.len()
            }) {
                *tool = Arc::clone(same);
            }
        }
    }

    /// What is left of a server that has listed nothing: the pins, which reserve its tools' names.
    pub(super) fn only_pins(&self) -> Self {
        Self { pins: self.pins.clone(), ..Self::default() }
    }

    fn pin(&self, name: &str) -> Option<&Pin> {
        self.pins.get(self.pins.binary_search_by(|pin| pin.tool.as_str().cmp(name)).ok()?)
    }

    pub(super) fn pinned(&self, name: &str) -> Option<&str> {
        self.pin(name)?.pinned.as_deref()
    }

    /// The version of an offered tool that clients see, if they see one.
    pub(super) fn listed<'a>(&'a self, tool: &'a Arc<Tool>) -> Option<&'a Arc<Tool>> {
        let earlier = || self.earlier.get(&tool.name).map(|earlier| &earlier.tool);
        self.accepted.contains(&tool.name).then_some(tool).or_else(earlier)
    }

    pub(super) fn is_callable(&self, tool: &Tool) -> bool {
        self.accepted.contains(&tool.name) || self.earlier.get(&tool.name).is_some_and(|it| it.is_callable)
    }

    pub(super) fn unaccepted(&self) -> impl Iterator<Item = &Arc<Tool>> {
        self.tools.iter().filter(|tool| !self.accepted.contains(&tool.name))
    }

    pub(super) fn withheld(&self) -> impl Iterator<Item = &Arc<Tool>> {
        self.tools.iter().filter(|tool| !self.is_callable(tool))
    }
}

impl Link {
    /// Every page of a list. A server that lacks the method has an empty one.
    ///
    /// Some servers give a cursor on their last page too. The list then ends where a cursor or a page repeats, or
    /// where the server refuses its own cursor.
    pub(crate) async fn list(
        self: &Arc<Self>,
        method: &'static str,
        key: &'static str,
    ) -> Result<Vec<Box<RawValue>>, ServerError> {
        let (mut items, mut params, mut seen) = (Vec::new(), Object::new(), HashSet::new());
        let (mut bytes, mut values) = (0, 0);
        for number in 0..MAX_LIST_PAGES {
            let mut page = match handshake::result(method, self.request(method, params).await) {
                Err(ServerError::Rpc { code, .. }) if code == code::METHOD_NOT_FOUND || number > 0 => {
                    return Ok(items);
                }
                page => page?,
            };
            let text = page.raw(key).map_or("", RawValue::get);
            let count = json::count_values(text);
            (bytes, values) = (bytes + text.len(), values + count);
            if bytes > MAX_LIST_BYTES || values > json::MAX_VALUES / 2 {
                break;
            }
            if count > 1 && !seen.insert(Sha256::digest(text)) {
                return Ok(items);
            }
            let list: Option<Vec<_>> = page.take(key).ok_or(ServerError::NoList { method, key })?;
            items.extend(list.into_iter().flatten());
            if items.len() > MAX_LIST_ITEMS {
                break;
            }
            match page.remove("nextCursor").filter(|cursor| !matches!(cursor.get(), "null" | "\"\"")) {
                Some(cursor) if seen.insert(Sha256::digest(cursor.get())) => {
                    params = Object::new().with("cursor", cursor)
                }
                // It has listed nothing and never will.
                Some(_) if items.is_empty() => break,
                _ => return Ok(items),
            }
        }
        let (values, mib) = (json::MAX_VALUES / 2, MAX_LIST_BYTES >> 20);
        let limits = format!("{MAX_LIST_ITEMS} items, {values} values, {MAX_LIST_PAGES} pages or {mib} MiB");
        Err(ServerError::ListTooLong { method, limits })
    }
}
