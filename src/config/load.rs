//! From a config file to a checked `Config`.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use miette::miette;
use schemars::JsonSchema;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use toml::Spanned;

use super::action::ActionEntry;
use super::audit::Audit;
use super::budgets::BudgetEntry;
use super::inferred::{DEFAULT_POLICY, Inference};
use super::lowering::PackEntry;
use super::registry::{self, Location, Owner, RegistryEntry};
use super::requests::{PrivateEntry, Requests};
use super::server::ServerConfig;
use super::yields::has_no_contract;
use super::{Approvals, Config, Document, MandateConfig, Pack, Period, ToolRule, policy, usage};
use crate::decide::{Policy, Terms};

const ASK_TIMEOUT: Period = Period::seconds(5 * 60);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "intentplane.toml")]
pub(super) struct ConfigFile {
    #[serde(default)]
    mandate: MandateConfig,
    /// The provider that signs people in.
    #[schemars(with = "Option<super::identity::IdentityEntry>")]
    identity: Option<super::Identity>,
    /// What the members of each group may use and spend.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, super::roles::RoleEntry>")]
    roles: BTreeMap<Spanned<String>, super::roles::RoleEntry>,
    /// Sources of trusted values.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, RegistryEntry>")]
    registries: BTreeMap<Spanned<String>, RegistryEntry>,
    /// The MCP servers behind the gateway.
    #[serde(default)]
    #[schemars(with = "Vec<ServerConfig>")]
    servers: Vec<Spanned<ServerConfig>>,
    /// Contracts for single tools.
    #[serde(default)]
    #[schemars(with = "Vec<ActionEntry>")]
    tools: Vec<Spanned<ActionEntry>>,
    /// Packs, and the tools that carry their actions.
    #[serde(default)]
    packs: Vec<PackEntry>,
    policy: Option<PolicyEntry>,
    #[serde(default)]
    approvals: Approvals,
    /// Named totals over a window of time.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, BudgetEntry>")]
    budgets: BTreeMap<Spanned<String>, BudgetEntry>,
    #[serde(default)]
    requests: Requests,
    /// Values that may not leave in free text.
    #[serde(default)]
    #[schemars(with = "Vec<PrivateEntry>")]
    private: Vec<Spanned<PrivateEntry>>,
    /// Calls that need not ask, as `intentplane allow call` writes them.
    #[serde(default)]
    exceptions: Vec<crate::decide::Exception>,
    #[serde(default)]
    audit: Audit,
    /// How long the values in receipts, events and requests are kept; by default, for good.
    retention: Option<super::Retention>,
    #[serde(default)]
    defaults: Defaults,
    #[serde(default)]
    store: super::store::StoreConfig,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct PolicyEntry {
    /// The Cedar policy. Its forbids also apply to packs, and to tools that state an `effect`.
    file: Option<PathBuf>,
    /// The Cedar policy of the tools that state an `effect`; by default, the shipped one.
    inferred: Option<PathBuf>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Defaults {
    /// `SERVER.TOOL` names that run without a decision.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    passthrough: Vec<Spanned<String>>,
    /// Give a tool that the config does not name an inferred contract, in place of hiding it.
    #[serde(default)]
    infer: bool,
    /// `SERVER.TOOL` names that the agent is not shown, whatever else the config says of them.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    hidden: Vec<Spanned<String>>,
    /// A JSON Lines copy of the receipts.
    receipts: Option<PathBuf>,
    /// How long the person has to answer in their client.
    ask_timeout: Option<Period>,
    /// Log what would be refused, and run it all the same.
    #[serde(default)]
    trial: bool,
    /// For each principal, on each gateway.
    calls_per_minute: Option<std::num::NonZeroU32>,
}

/// Builds a `Config` from its entries.
pub(super) struct Loader<'a> {
    pub(super) document: &'a Document,
    pub(super) config: Config,
    /// The deployment's own policy.
    pub(super) policy: Option<Arc<Policy>>,
    pub(super) shared_sources: BTreeMap<String, RegistryEntry>,
    policy_text: Arc<str>,
    budgets: BTreeMap<Spanned<String>, BudgetEntry>,
}

impl Config {
    pub(crate) fn load(path: &Path) -> miette::Result<Self> {
        Self::load_with_pack(path, None)
    }

    /// Also binds the shipped pack with these `entries`, if they fit the config. It is still the same version
    /// of the config, as it is with an inferred contract.
    pub(crate) fn load_with_pack(path: &Path, entries: Option<&str>) -> miette::Result<Self> {
        let document = Document::read(path)?;
        let path = path.canonicalize().map_err(|error| miette!("{}: {error}", path.display()))?;
        let config = Self::from_document(&document, path.clone(), &Pack::load)?;
        let extended = entries.and_then(|entries| {
            let document = Document::new(document.name.clone(), &format!("{}\n{entries}", document.text));
            Self::from_document(&document, path, &Pack::load).ok()
        });
        Ok(match extended {
            Some(extended) => Self {
                digest: config.digest,
                digest_as_written: config.digest_as_written,
                servers: config.servers,
                ..extended
            },
            None => config,
        })
    }

    /// `path` is where the document is taken to be.
    pub(crate) fn from_document(
        document: &Document,
        path: PathBuf,
        load_pack: &dyn Fn(&str, &Path) -> miette::Result<Pack>,
    ) -> miette::Result<Self> {
        let file: ConfigFile = document.toml()?;
        let tables: toml::Table = document.toml()?;
        let entry_text =
            |table, at: usize| tables.get(table).and_then(|list| list.get(at)).map(toml::Value::to_string);
        let mut loader = Loader::new(document, path, &file)?;
        let mut texts = vec![Arc::clone(&document.text)];
        loader.add_yields(&file.tools)?;
        for (at, tool) in file.tools.iter().enumerate() {
            let needs_none = |(server, tool): (&Spanned<String>, &String)| {
                loader.config.infers_for(server.get_ref(), tool)
                    || file
                        .defaults
                        .passthrough
                        .iter()
                        .any(|name| *name.get_ref() == format!("{server}.{tool}"))
            };
            let ActionEntry { server, tool: name, .. } = tool.get_ref();
            if has_no_contract(tables.get("tools").and_then(|list| list.get(at)))
                && server.as_ref().zip(name.as_ref()).is_some_and(needs_none)
            {
                continue;
            }
            let pack = loader.lower_tool(tool, &entry_text("tools", at).unwrap_or_default())?;
            loader.bind(&pack)?;
        }
        for (at, entry) in file.packs.iter().enumerate() {
            let pack = load_pack(entry.name.get_ref(), &loader.config.dir).map_err(|error| {
                match error.source_code() {
                    Some(_) => error,
                    None => document.mistake(entry.name.span(), error.to_string()),
                }
            })?;
            let bound = loader.lower_pack(entry, &pack, &entry_text("packs", at).unwrap_or_default())?;
            loader.bind(&bound)?;
            if let Some(folder) = pack.folder {
                loader.config.files.extend(["pack.toml", "policy.cedar"].map(|name| folder.join(name)));
                texts.extend([pack.document.text, pack.policy.text]);
            }
        }
        loader.add_passthrough(&file.defaults.passthrough)?;
        for name in &file.defaults.hidden {
            let tool = super::split_tool(name.get_ref(), &loader.config.server_names());
            let (server, tool) = tool.map_err(|cause| document.mistake(name.span(), cause))?;
            if let Some(rules) = loader.config.rules.get_mut(&server) {
                rules.remove(&tool);
            }
            loader.config.passthrough.remove(&(server.clone(), tool.clone()));
            loader.config.inference.hidden.insert((server, tool));
        }
        if file.policy.as_ref().is_some_and(|policy| policy.inferred.is_some()) {
            texts.push(Arc::clone(&loader.config.inference.document.text));
        }
        loader.check_tool_sources()?;
        loader.check_spending_limits()?;
        loader.config.check_approval_routes(document)?;
        usage::record_usage(&mut loader.config)?;
        texts.push(Arc::clone(&loader.policy_text));
        loader.config.digest = hash_of(texts.iter().map(|text| text.replace("\r\n", "\n")));
        loader.config.digest_as_written = hash_of(texts.iter().map(|text| text.as_bytes()));
        Ok(loader.config)
    }
}

impl<'a> Loader<'a> {
    fn new(document: &'a Document, path: PathBuf, file: &ConfigFile) -> miette::Result<Self> {
        let dir = path.parent().unwrap_or(&path).to_owned();
        let beside = |written: &PathBuf| registry::path(&dir, written);
        let policy_path = file.policy.as_ref().and_then(|policy| policy.file.as_ref()).map(beside);
        let policy = policy_path.as_deref().map(Document::read).transpose()?;
        let own_policy = policy.as_ref().map(policy::parse_policy).transpose()?.map(Arc::new);
        let inferred_path = file.policy.as_ref().and_then(|policy| policy.inferred.as_ref()).map(beside);
        let inferred = inferred_path.as_deref().map(Document::read).transpose()?;
        let inference = Inference {
            is_on: file.defaults.infer,
            hidden: BTreeSet::new(),
            document: inferred.unwrap_or_else(|| Document::new("the shipped inferred.cedar", DEFAULT_POLICY)),
            own_policy: own_policy.clone(),
            budgets: file.budgets.clone(),
            policy: std::sync::OnceLock::new(),
        };
        if inferred_path.is_some() {
            inference.policy()?;
        }
        let mandate = MandateConfig {
            token_file: file.mandate.token_file.as_ref().map(beside),
            ..file.mandate.clone()
        };
        let config = Config {
            files: [path.clone()].into_iter().chain(policy_path).chain(inferred_path).collect(),
            inference,
            roles: super::roles::build(&file.roles, &mandate, document)?,
            mandate,
            identity: file.identity.clone(),
            servers: file.servers.iter().map(|server| server.get_ref().clone()).collect(),
            wrapping: None,
            registries: BTreeMap::new(),
            rules: BTreeMap::new(),
            passthrough: BTreeSet::new(),
            yields: Default::default(),
            packs: Vec::new(),
            pack_actions: BTreeSet::new(),
            policy: policy.clone(),
            approvals: file.approvals.clone(),
            receipts: file.defaults.receipts.as_ref().map(beside),
            ask_timeout: file.defaults.ask_timeout.unwrap_or(ASK_TIMEOUT).0,
            requests: file.requests.clone(),
            private: Vec::new(),
            exceptions: file.exceptions.clone(),
            trial: file.defaults.trial,
            calls_per_minute: file.defaults.calls_per_minute,
            audit: Audit { anchor_file: file.audit.anchor_file.as_ref().map(beside), ..file.audit.clone() },
            retention: file.retention,
            store: file.store.clone(),
            digest: String::new(),
            digest_as_written: String::new(),
            signature_file: path.with_added_extension("sig"),
            path,
            dir,
        };
        let mut loader = Self {
            document,
            config,
            policy: own_policy,
            policy_text: policy.map(|policy| policy.text).unwrap_or_default(),
            budgets: file.budgets.clone(),
            shared_sources: (super::pack_sources::SHARED.iter())
                .filter_map(|name| Some((name.to_string(), file.registries.get(*name)?.clone())))
                .collect(),
        };
        let mut names = BTreeSet::new();
        if let Some(duplicate) = file.servers.iter().find(|server| !names.insert(&server.get_ref().name)) {
            return Err(document
                .mistake(duplicate.span(), format!("two servers are named `{}`", duplicate.get_ref().name)));
        }
        for (name, entry) in &file.registries {
            let registry = entry.build(&loader.config.dir, &loader.config.server_names(), &[], Owner::Tenant);
            let registry =
                registry.map_err(|cause| document.mistake(name.span(), format!("`{name}`: {cause}")))?;
            loader.config.registries.insert(name.get_ref().clone(), registry);
        }
        for entry in &file.private {
            let private = entry
                .get_ref()
                .build(&loader.config.server_names())
                .map_err(|cause| document.mistake(entry.span(), cause))?;
            loader.config.private.push(private);
        }
        Ok(loader)
    }

    pub(super) fn add_budgets(&self, terms: &mut Terms) -> miette::Result<()> {
        let action = terms.action.clone();
        self.budgets.iter().try_for_each(|(name, entry)| {
            entry
                .apply(name.get_ref(), &action, terms)
                .map_err(|cause| self.document.mistake(name.span(), cause))
        })
    }

    /// A budget for a misspelt action would limit nothing.
    fn check_spending_limits(&self) -> miette::Result<()> {
        self.budgets.iter().try_for_each(|(name, entry)| {
            if entry.actions.as_ref().is_some_and(|actions| actions.0.is_empty()) {
                let cause =
                    "`actions` is empty, so this budget limits nothing; leave it out to cover every action";
                return Err(self.document.mistake(name.span(), cause));
            }
            let mut listed = entry.actions.iter().flat_map(|actions| &actions.0);
            match listed.find(|action| !self.config.contracts().any(|contract| contract.action == **action)) {
                Some(unknown) => {
                    Err(self.document.mistake(name.span(), format!("`{unknown}` is no tool's action")))
                }
                None => Ok(()),
            }
        })
    }

    pub(super) fn add_rule(&mut self, rule: ToolRule, span: Range<usize>) -> miette::Result<()> {
        let contract = Arc::clone(&rule.contract);
        let twice = format!("`{}.{}` has two contracts", contract.server, contract.tool);
        if let Some((other, budget)) =
            self.config.contracts().find_map(|other| Some((other, contract.budget_in_other_units(other)?)))
        {
            let (one, other) = (&contract.action, &other.action);
            let cause = format!(
                "the budget `{budget}` would add up `{one}` and `{other}`, whose amounts have different scales; \
                 give each a budget of its own with `actions`"
            );
            return Err(self.document.mistake(span, cause));
        }
        let tools = self.config.rules.entry(contract.server.clone()).or_default();
        match tools.insert(contract.tool.clone(), rule) {
            Some(_) => Err(self.document.mistake(span, twice)),
            None => Ok(()),
        }
    }

    /// Comes before the contracts, since one may use what a later entry yields.
    fn add_yields(&mut self, tools: &[Spanned<ActionEntry>]) -> miette::Result<()> {
        for entry in tools.iter().map(Spanned::get_ref) {
            let rules = self.config.yields.declare(entry, None, self.document)?;
            if let Some((server, tool)) = entry.server.as_ref().zip(entry.tool.as_ref()) {
                let server = self.server(server)?;
                self.config.yields.attach(&server, tool, rules);
            }
        }
        Ok(())
    }

    fn add_passthrough(&mut self, names: &[Spanned<String>]) -> miette::Result<()> {
        for name in names {
            let tool = super::split_tool(name.get_ref(), &self.config.server_names());
            self.config.passthrough.insert(tool.map_err(|cause| self.document.mistake(name.span(), cause))?);
        }
        Ok(())
    }

    fn check_tool_sources(&self) -> miette::Result<()> {
        let does_more_than_read =
            |rule: &ToolRule| rule.contract.tracing.is_none() || !rule.contract.read_only;
        self.config.registries.iter().try_for_each(|(name, registry)| match &registry.location {
            Location::Tool { server, tool, .. } if self.config.rule(server, tool).is_some_and(does_more_than_read) => Err(miette!(
                "{}: the source `{name}` calls `{server}.{tool}`, which has a contract; a source may only read",
                self.document.name
            )),
            _ => Ok(()),
        })
    }

    pub(super) fn server(&self, name: &Spanned<String>) -> miette::Result<String> {
        match self.config.server_names().contains(&name.get_ref().as_str()) {
            true => Ok(name.get_ref().clone()),
            false => {
                Err(self.document.mistake(name.span(), format!("no `[[servers]]` entry is named `{name}`")))
            }
        }
    }

    /// A hash of the texts and the deployment's policy.
    pub(super) fn version(&self, texts: &[&str]) -> String {
        hash_of(texts.iter().copied().chain([&*self.policy_text]))
    }
}

fn hash_of(texts: impl Iterator<Item = impl AsRef<[u8]>>) -> String {
    hex::encode(texts.fold(Sha256::new(), |hash, text| hash.chain_update(Sha256::digest(text))).finalize())
}
