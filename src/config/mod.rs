//! TOML and Cedar files in, checked contracts out. A mistake is reported with its file and place.

mod access;
mod action;
mod advice;
mod approval_routes;
mod approvals;
mod audit;
mod binding;
mod budgets;
mod confinement;
pub(crate) mod detection;
mod document;
mod editor_schema;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
mod identity;
mod inferred;
mod lists;
mod load;
mod lowering;
mod pack;
mod pack_sources;
mod pages;
mod params;
mod person;
mod policy;
mod registry;
mod requests;
mod retention;
mod roles;
pub(crate) mod server;
mod store;
mod usage;
mod values;
mod wrapping;
mod yields;

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) use action::ActionEntry;
pub(crate) use advice::{advice, length_advice, unknown_names};
pub(crate) use approvals::{Approvals, Channel, ConsoleUrl};
pub(crate) use confinement::{Network, ServerSandbox};
pub(crate) use document::{Document, decode, read_limited};
pub(crate) use editor_schema::EditorSchema;
pub(crate) use identity::Identity;
pub(crate) use inferred::DEFAULT_POLICY;
pub(crate) use lists::Bounds;
pub(crate) use pack::Pack;
pub(crate) use pages::{NextPage, Pages};
pub(crate) use person::Person;
pub(crate) use policy::parse_policy;
pub(crate) use registry::{DenyKey, Location, Owner, Patterns, ProjectPart, Registry, Role, column_name};
pub(crate) use requests::{Private, Requests};
pub(crate) use retention::Retention;
pub(crate) use roles::GroupRole;
pub(crate) use values::{Literal, Period, Texts, Window};
pub(crate) use wrapping::Wrapping;
pub(crate) use yields::{Records, Yield, Yields};

use crate::decide::{Contract, Mandate};
use server::ServerConfig;

/// The server whose tools are the client's own, unless a `[[servers]]` entry has this name.
pub(crate) const CLIENT: &str = "client";

#[derive(Debug)]
pub(crate) struct Config {
    /// The file itself, with links resolved.
    pub(crate) path: PathBuf,
    /// Its folder, where paths start and servers run.
    pub(crate) dir: PathBuf,
    /// Every file that it was made from.
    pub(crate) files: Vec<PathBuf>,
    /// A hash of their contents, with CRLF read as LF, since git converts one to the other.
    pub(crate) digest: String,
    /// The same with the line ends as they are, which is what version 0.1.0 signed.
    pub(crate) digest_as_written: String,
    /// Where an administrator's signature on that digest is kept. It need not exist.
    pub(crate) signature_file: PathBuf,
    pub(crate) mandate: MandateConfig,
    pub(crate) identity: Option<Identity>,
    pub(crate) roles: Vec<GroupRole>,
    pub(crate) servers: Vec<ServerConfig>,
    pub(crate) wrapping: Option<Wrapping>,
    /// A pack's sources are named `PACK.SOURCE`.
    pub(crate) registries: BTreeMap<String, Registry>,
    /// By server, then tool.
    rules: BTreeMap<String, BTreeMap<String, ToolRule>>,
    pub(crate) passthrough: BTreeSet<(String, String)>,
    pub(crate) yields: Yields,
    inference: inferred::Inference,
    pub(crate) packs: Vec<String>,
    /// Every action of those packs, bound to a tool or not.
    pub(crate) pack_actions: BTreeSet<String>,
    /// The deployment's own policy.
    pub(crate) policy: Option<Document>,
    pub(crate) approvals: Approvals,
    pub(crate) requests: Requests,
    pub(crate) private: Vec<Private>,
    pub(crate) exceptions: Vec<crate::decide::Exception>,
    /// Refusals are logged, and the calls run all the same.
    pub(crate) trial: bool,
    pub(crate) audit: audit::Audit,
    pub(crate) retention: Option<Retention>,
    /// For each principal, on each gateway.
    pub(crate) calls_per_minute: Option<std::num::NonZeroU32>,
    pub(crate) receipts: Option<PathBuf>,
    pub(crate) store: store::StoreConfig,
    /// How long a person has to answer a question in their client.
    pub(crate) ask_timeout: Duration,
}

/// How one tool is decided.
#[derive(Clone, Debug)]
pub(crate) struct ToolRule {
    pub(crate) contract: Arc<Contract>,
    pub(crate) step_up: Channel,
    /// `None` for a `[[tools]]` entry.
    pub(crate) pack: Option<String>,
    /// For an entry that inference wrote, the digest of the definition that it read.
    inferred_from: Option<String>,
    /// Whether it was taken from the catalogue.
    is_reviewed: bool,
    /// What its results yield, if the config has no entry that says so.
    pub(crate) yields: Vec<Arc<Yield>>,
}

/// How the config treats a tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    Decided,
    Passthrough,
    Hidden,
}

/// Who the agent acts for, and within which limits.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct MandateConfig {
    /// Who the agent acts for.
    pub(crate) principal: String,
    /// Their organisation.
    pub(crate) tenant: String,
    /// The total over every tool's `budget_param`, in scaled units.
    pub(crate) budget: Option<u64>,
    /// How many decided calls may run.
    pub(crate) max_calls: Option<u64>,
    pub(crate) budget_window: Window,
    /// Every configured action, unless they are listed.
    pub(crate) scopes: Option<BTreeSet<String>>,
    /// Trusted values, which parameters name as `mandate:NAME`.
    pub(crate) claims: BTreeMap<String, Texts>,
    /// A token to use in place of a mandate of our own.
    pub(crate) token_file: Option<PathBuf>,
    /// The Ed25519 public keys of those who may issue mandates, in hex.
    pub(crate) issuers: Vec<String>,
    /// What their tokens must carry as `aud`.
    pub(crate) audience: Option<String>,
}

impl Default for MandateConfig {
    fn default() -> Self {
        Self {
            principal: crate::decide::UNNAMED_PRINCIPAL.to_owned(),
            tenant: "default".to_owned(),
            budget: None,
            max_calls: None,
            budget_window: Window::default(),
            scopes: None,
            claims: BTreeMap::new(),
            token_file: None,
            issuers: Vec::new(),
            audience: None,
        }
    }
}

impl Config {
    pub(crate) fn rule(&self, server: &str, tool: &str) -> Option<&ToolRule> {
        self.rules.get(server)?.get(tool)
    }

    /// Its own files, and those of its registries.
    pub(crate) fn files_in_use(&self) -> Vec<&Path> {
        self.files
            .iter()
            .chain([&self.signature_file])
            .map(PathBuf::as_path)
            .chain(self.registries.values().filter_map(Registry::file))
            .collect()
    }

    pub(crate) fn contracts(&self) -> impl Iterator<Item = &Arc<Contract>> {
        self.rules.values().flat_map(BTreeMap::values).map(|rule| &rule.contract)
    }

    /// The names that `server` may have in a contract.
    pub(crate) fn server_names(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.servers.iter().map(|server| server.name.as_str()).collect();
        if !names.contains(&CLIENT) {
            names.push(CLIENT);
        }
        names
    }

    /// The server and the tool that `SERVER.TOOL` names.
    pub(crate) fn split_tool(&self, name: &str) -> Result<(String, String), String> {
        split_tool(name, &self.servers.iter().map(|server| server.name.as_str()).collect::<Vec<_>>())
    }

    /// A tool that has a contract is decided, even if it is also listed as passthrough.
    pub(crate) fn route(&self, server: &str, tool: &str) -> Route {
        if self.rule(server, tool).is_some() {
            Route::Decided
        } else if self.passthrough.contains(&(server.to_owned(), tool.to_owned())) {
            Route::Passthrough
        } else if self.infers_for(server, tool) {
            Route::Decided
        } else {
            Route::Hidden
        }
    }

    /// A mandate on this config's terms. Times are in Unix seconds.
    pub(crate) fn mandate(&self, id: String, issued: i64, expires: i64) -> Mandate {
        let terms = &self.mandate;
        let signed = |limit: u64| i64::try_from(limit).unwrap_or(i64::MAX);

        Mandate {
            id,
            principal: terms.principal.clone(),
            tenant: terms.tenant.clone(),
            scopes: terms.scopes.clone().unwrap_or_else(|| self.default_scopes()),
            claims: terms.claims.iter().map(|(name, values)| (name.clone(), values.0.clone())).collect(),
            groups: BTreeSet::new(),
            request: None,
            conversation: None,
            budget: terms.budget.map(signed),
            max_calls: terms.max_calls.map(signed),
            issued,
            expires,
            not_before: 0,
            issuer: None,
            audience: None,
            is_signed_in: false,
            is_in_no_group: false,
        }
    }
}

/// Splits `server.tool`. Either name may hold dots, so the servers' names decide.
fn split_tool(name: &str, servers: &[&str]) -> Result<(String, String), String> {
    let tool_of = |server: &&str| {
        Some(((*server).to_owned(), name.strip_prefix(server)?.strip_prefix('.')?.to_owned()))
    };
    let mut readings = servers.iter().filter_map(tool_of);
    match (readings.next(), readings.next()) {
        (Some(reading), None) => Ok(reading),
        (Some((one, _)), Some((other, _))) => {
            Err(format!("`{name}` could be a tool of `{one}` or of `{other}`"))
        }
        (None, _) => {
            Err(format!("`{name}` must be `SERVER.TOOL`, with one of these servers: {}", servers.join(", ")))
        }
    }
}
