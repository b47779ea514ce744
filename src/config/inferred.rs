//! Contracts that state an `effect`, whether they are written in the config or inferred when a call comes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use toml::Spanned;

use super::action::{ActionEntry, Scope};
use super::budgets::BudgetEntry;
use super::{CLIENT, Channel, Config, Document, Route, ToolRule, Yields, policy};
use crate::decide::{
    ArgPath, Budget, Contract, Normalize, Param, ParamType, Policy, Profile, SEEN, Scale, SourceRef, Span,
    TargetKind, Terms, Tracing,
};
use crate::event::short_hash;
use crate::infer;
use crate::json::Json;

/// The policy that `init` and `setup` copy beside the config. A config that names no copy uses it as it is.
pub(crate) const DEFAULT_POLICY: &str = include_str!("../../policies/infer/policy.cedar");
/// The action, and so the scope, of every tool that the config does not name.
pub(crate) const INFERRED_ACTION: &str = "inferred";
const BUDGET_WINDOW: Span = Span::Rolling(24 * 60 * 60 * 1000);
/// The registries that vouch for each kind of target, if the config has them.
const LISTS: [(TargetKind, &str, Option<Normalize>); 6] = [
    (TargetKind::Recipient, "recipients", Some(Normalize::Email)),
    (TargetKind::Account, "payees", Some(Normalize::Iban)),
    (TargetKind::Url, "hosts", Some(Normalize::Url)),
    (TargetKind::Url, "sites", Some(Normalize::Url)),
    (TargetKind::File, "project", None),
    (TargetKind::Path, "project", None),
];

#[derive(Debug)]
pub(super) struct Inference {
    /// Whether a tool that the config does not name gets a contract.
    pub(super) is_on: bool,
    /// Tools that stay hidden all the same.
    pub(super) hidden: BTreeSet<(String, String)>,
    pub(super) document: Document,
    pub(super) own_policy: Option<Arc<Policy>>,
    pub(super) budgets: BTreeMap<Spanned<String>, BudgetEntry>,
    /// Parsed when it is first needed, since the hook loads the config for every call.
    pub(super) policy: OnceLock<Arc<Policy>>,
}

impl Inference {
    /// The default policy, with the config's own forbids.
    pub(super) fn policy(&self) -> miette::Result<Arc<Policy>> {
        if let Some(policy) = self.policy.get() {
            return Ok(Arc::clone(policy));
        }
        let policy = policy::tightened(&policy::parse_policy(&self.document)?, self.own_policy.as_deref())?;
        Ok(Arc::clone(self.policy.get_or_init(|| Arc::new(policy))))
    }
}

impl Config {
    /// Whether any call is decided by where its values came from.
    pub(crate) fn traces_values(&self) -> bool {
        self.inference.is_on || self.contracts().any(|contract| contract.tracing.is_some())
    }

    pub(crate) fn infers(&self) -> bool {
        self.inference.is_on
    }

    /// Whether a tool that the config does not name gets a contract.
    pub(super) fn infers_for(&self, server: &str, tool: &str) -> bool {
        let is_client = server == CLIENT && self.servers.iter().all(|known| known.name != CLIENT);
        let is_relayed =
            ["resources/read", "resources/subscribe", "prompts/get", "completion/complete"].contains(&tool);
        self.inference.is_on
            && !(server.is_empty() || is_client || is_relayed)
            && !self.inference.hidden.contains(&(server.to_owned(), tool.to_owned()))
    }

    /// Whether the tool's entry was taken from the catalogue, and nobody has taken it over since.
    pub(crate) fn is_reviewed(&self, server: &str, tool: &str) -> bool {
        self.rule(server, tool).is_some_and(|rule| rule.is_reviewed && rule.inferred_from.is_some())
    }

    /// Whether inference gave the tool its contract, and nobody has taken that over since.
    pub(crate) fn is_inferred(&self, server: &str, tool: &str) -> bool {
        match self.rule(server, tool) {
            Some(rule) => rule.inferred_from.is_some(),
            None => self.route(server, tool) == Route::Decided,
        }
    }

    /// The rule for one call. `definition` is the tool's, as it is pinned; without one the arguments stand in for it.
    pub(crate) fn rule_for(
        &self,
        server: &str,
        name: &str,
        definition: Option<&Json>,
        arguments: &Json,
    ) -> miette::Result<Option<ToolRule>> {
        let rule = self.rule(server, name);
        let is_stale = |digest: &String| {
            definition.is_some_and(|definition| infer::Tool { name, definition }.digest() != *digest)
        };
        let is_current = match rule {
            Some(rule) => !rule.inferred_from.as_ref().is_some_and(is_stale),
            None => self.route(server, name) != Route::Decided,
        };
        if is_current {
            return Ok(rule.cloned());
        }
        let infer::Proposal { mut profile, further, reviewed_as } =
            infer::propose(name, definition, arguments);
        let document =
            Document::new("the catalogue", &if rule.is_none() { further.to_string() } else { String::new() });
        let entry: ActionEntry = document.toml()?;
        let (mut terms, step_up) = match rule {
            Some(rule) => (Terms::clone(&rule.contract), rule.step_up),
            None => (
                self.bare_terms(server, name, &entry, &document)?,
                self.approvals.step_up.unwrap_or(Channel::Client),
            ),
        };
        if let Some(written) = terms.tracing.take() {
            profile = profile.stricter(&written.profile);
        }
        terms.version = short_hash(format!("{}{}", terms.version, Json::of(&profile)).as_bytes());
        let was_charged = terms.budget_param.is_some();
        self.trace_by(&mut terms, profile).map_err(|cause| miette::miette!("`{server}.{name}`: {cause}"))?;
        for (budget, entry) in self.inference.budgets.iter().filter(|_| !was_charged) {
            entry
                .apply(budget.get_ref(), &terms.action.clone(), &mut terms)
                .map_err(|cause| miette::miette!("{cause}"))?;
        }
        entry.apply_at_most(&mut terms).map_err(|cause| miette::miette!("`{server}.{name}`: {cause}"))?;
        let yields = Yields::default().declare(&entry, None, &document)?;
        let contract =
            Contract::new(terms).map_err(|error| miette::miette!("`{server}.{name}`: {}", error.cause))?;
        Ok(Some(ToolRule {
            contract: Arc::new(contract),
            step_up,
            pack: None,
            inferred_from: None,
            is_reviewed: reviewed_as.is_some(),
            yields,
        }))
    }

    /// How a tool's results are read. That is inferred for any tool whose contract does not say.
    pub(crate) fn profile_of(
        rule: Option<&ToolRule>,
        name: &str,
        definition: Option<&Json>,
        arguments: &Json,
    ) -> Profile {
        match rule.and_then(|rule| rule.contract.tracing.as_ref()) {
            Some(tracing) => tracing.profile.clone(),
            None => infer::propose(name, definition, arguments).profile,
        }
    }

    fn bare_terms(
        &self,
        server: &str,
        tool: &str,
        entry: &ActionEntry,
        document: &Document,
    ) -> miette::Result<Terms> {
        let scope = Scope {
            document,
            span: 0..0,
            registries: &|name| {
                name.strip_prefix(SEEN).map(|name| self.yields.values(None, name)).transpose()
            },
            fact_sources: &|name| {
                name.strip_prefix(SEEN).map(|name| self.yields.facts(None, name)).transpose()
            },
            requests: &self.requests,
        };
        let terms = entry.terms(INFERRED_ACTION.to_owned(), self.inference.policy()?, &scope)?;
        let own_policy = self.policy.as_ref().map_or("", |policy| &policy.text);
        let version =
            short_hash(format!("{}{own_policy}{}", self.inference.document.text, document.text).as_bytes());
        Ok(Terms { server: server.to_owned(), tool: tool.to_owned(), closed: false, version, ..terms })
    }

    /// Has the terms traced by this profile, and charges its amount to the default budget.
    pub(super) fn trace_by(&self, terms: &mut Terms, profile: Profile) -> Result<(), String> {
        for path in profile.targets.keys().chain(profile.raises.keys()) {
            ArgPath::parse(path).map_err(|error| error.to_string())?;
        }
        let amounts =
            profile.targets.iter().filter(|(_, kind)| matches!(kind, TargetKind::Amount | TargetKind::Cents));
        // Of `amount` and `items[].price`, the former is the total.
        if let Some((path, kind)) =
            amounts.min_by_key(|(path, _)| path.len()).filter(|_| terms.budget_param.is_none())
        {
            let path = ArgPath::parse(path).map_err(|error| error.to_string())?;
            let scale = Some(if *kind == TargetKind::Cents { Scale::Hundredths } else { Scale::Times(100) });
            if terms.params.iter().all(|param| param.path != path) {
                let like = Param::text(&path.to_string());
                terms.params.push(Param {
                    path: path.clone(),
                    kind: ParamType::Amount,
                    required: false,
                    ..like
                });
            }
            for param in terms.params.iter_mut().filter(|param| param.path == path) {
                param.scale = param.scale.take().or(scale.clone());
                terms.budget_param = Some(param.name.clone());
            }
        }
        let scale = terms.budget_param.as_ref().and_then(|name| terms.param(name)?.scale.clone());
        let is_money = scale.is_some_and(|scale| !matches!(scale, Scale::Times(factor) if factor != 100));
        if is_money && terms.budgets.iter().all(|budget| budget.name != Budget::DEFAULT) {
            let name = Budget::DEFAULT.to_owned();
            terms.budgets.push(Budget { name, limit: None, span: BUDGET_WINDOW, per: None, shared: false });
        }
        terms.read_only |=
            profile.effect.only_reads() && profile.raises.is_empty() && terms.budget_param.is_none();
        let lists = LISTS.into_iter().filter_map(|(kind, name, normalize)| {
            let sources = vec![SourceRef::Registry {
                name: name.to_owned(),
                normalize: self.registries.get(name)?.normalize,
            }];
            Some((kind, Param { sources, normalize, ..Param::text(name) }))
        });
        terms.tracing = Some(Tracing { lists: lists.collect(), profile });
        Ok(())
    }
}
