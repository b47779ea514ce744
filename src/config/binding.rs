//! Turning a pack's actions into contracts. `[[packs]]` and `[[tools]]` entries both come here, lowered to one form.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::action::{ActionEntry, Scope};
use super::budgets::BudgetEntry;
use super::load::Loader;
use super::pack_sources::SourceTable;
use super::params::operand;
use super::values::{Dotted, Literal};
use super::{Channel, Document, ToolRule};
use crate::decide::{ArgPath, Contract, Limit, Operand, Policy, SEEN, Terms};

/// A pack with everything that a config chose for it.
pub(super) struct BoundPack<'a> {
    /// `None` for the anonymous pack of a `[[tools]]` entry.
    pub(super) name: Option<&'a str>,
    /// The file in which its actions are written.
    pub(super) document: &'a Document,
    pub(super) policy: Arc<Policy>,
    pub(super) version: String,
    pub(super) sources: SourceTable<'a>,
    pub(super) limits: BTreeMap<String, Limit>,
    pub(super) budgets: Vec<(&'a Spanned<String>, &'a BudgetEntry)>,
    pub(super) step_up: Option<Channel>,
    pub(super) actions: Vec<BoundAction<'a>>,
}

pub(super) struct BoundAction<'a> {
    /// Its name within the pack.
    pub(super) name: String,
    pub(super) entry: ActionEntry,
    pub(super) server: String,
    pub(super) tool: String,
    pub(super) binding: Option<&'a ActionBinding>,
    /// Where it is written in the pack's file, and where it is bound in the config.
    pub(super) written_at: Range<usize>,
    pub(super) bound_at: Range<usize>,
}

/// How one of a pack's actions maps to a tool.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ActionBinding {
    /// The server, if it is not the one of the whole pack.
    #[schemars(with = "Option<String>")]
    pub(super) server: Option<Spanned<String>>,
    /// The tool that carries the action.
    pub(super) tool: Option<String>,
    /// `false` hides an action that the pack binds by itself.
    pub(super) enabled: Option<bool>,
    /// From a parameter, a list or `LIST.PARAMETER` to the tool's name, or path, for it.
    #[serde(default)]
    args: Dotted,
    /// Lists of which the tool takes just one item, bare.
    #[serde(default)]
    single: Vec<String>,
    /// Parameters that the tool does not take: a value, or `"claims.NAME"`.
    #[serde(default)]
    fixed: BTreeMap<String, Literal>,
    /// Further arguments that travel on unchecked.
    #[serde(default)]
    free: Vec<String>,
    /// Refund a call that is answered with an error.
    errors_mean_nothing_happened: Option<bool>,
}

impl Loader<'_> {
    pub(super) fn bind(&mut self, pack: &BoundPack) -> miette::Result<()> {
        for action in &pack.actions {
            let contract = self.contract(pack, action)?;
            let step_up = self.config.approvals.step_up.or(pack.step_up).unwrap_or(Channel::Client);
            self.add_rule(
                ToolRule {
                    contract,
                    step_up,
                    pack: pack.name.map(str::to_owned),
                    inferred_from: action.entry.inferred.clone(),
                    is_reviewed: action.entry.catalog.is_some(),
                    yields: Vec::new(),
                },
                action.bound_at.clone(),
            )?;
        }
        Ok(())
    }

    fn contract(&self, pack: &BoundPack, action: &BoundAction) -> miette::Result<Arc<Contract>> {
        let BoundAction { name, entry, .. } = action;
        let scope = Scope {
            document: pack.document,
            span: action.written_at.clone(),
            registries: &|name| match name.strip_prefix(SEEN) {
                Some(name) => self.config.yields.values(pack.sources.prefix(), name).map(Some),
                None => pack.sources.registry(name),
            },
            fact_sources: &|name| match name.strip_prefix(SEEN) {
                Some(name) => self.config.yields.facts(pack.sources.prefix(), name).map(Some),
                None => pack.sources.fields(name),
            },
            requests: &self.config.requests,
        };
        let cedar_action = pack.name.map_or_else(|| name.clone(), |pack| format!("{pack}.{name}"));
        let mut terms = Terms {
            server: action.server.clone(),
            tool: action.tool.clone(),
            limits: pack.limits.clone(),
            version: pack.version.clone(),
            ..entry.terms(cedar_action, Arc::clone(&pack.policy), &scope)?
        };
        if let Some(binding) = action.binding {
            let mistake =
                |cause| self.document.mistake(action.bound_at.clone(), format!("`{name}`: {cause}"));
            binding.apply(&mut terms).map_err(mistake)?;
        }
        let mistake = |cause: &str| pack.document.mistake(action.written_at.clone(), cause);
        if let Some(profile) = entry.profile().map_err(mistake)? {
            self.config.trace_by(&mut terms, profile).map_err(|cause| mistake(&cause))?;
        }
        for (budget, entry) in &pack.budgets {
            let applied = entry.apply(budget.get_ref(), name, &mut terms);
            applied.map_err(|cause| pack.document.mistake(budget.span(), cause))?;
        }
        self.add_budgets(&mut terms)?;
        entry.contract(terms, &scope)
    }
}

impl ActionBinding {
    /// Moves each list that `args` names, with all that is in its items. Gives the rest of `args`.
    fn rename_lists(&self, terms: &mut Terms) -> Result<BTreeMap<String, &str>, String> {
        let (mut rest, mut moves) = (BTreeMap::new(), Vec::new());
        for (name, path) in &self.args.0 {
            let path =
                path.as_str().ok_or_else(|| format!("`args.{name}` must be a name or a path, in quotes"))?;
            let list = terms.lists.iter().find(|list| list.name == *name && terms.param(name).is_none());
            match list.and_then(|list| list.item_params(terms).next()) {
                Some(first) => {
                    let to = ArgPath::parse(path).map_err(|error| error.to_string())?;
                    moves.push((first.path.outer_list(), to.outer_list()));
                }
                None => drop(rest.insert(name.clone(), path)),
            }
        }
        for path in terms.params.iter_mut().map(|param| &mut param.path).chain(&mut terms.free) {
            if let Some(moved) = moves.iter().find_map(|(from, to)| path.moved(from, to)) {
                *path = moved;
            }
        }
        Ok(rest)
    }

    fn apply(&self, terms: &mut Terms) -> Result<(), String> {
        let args = self.rename_lists(terms)?;
        let item_params: Vec<_> = terms.lists.iter().flat_map(|list| list.params.clone()).collect();
        if let Some(unknown) =
            args.keys().chain(self.fixed.keys()).chain(&self.single).find(|name| terms.param(name).is_none())
        {
            let known: Vec<_> = terms.params.iter().map(|param| param.name.as_str()).collect();
            return Err(format!("the action has no parameter `{unknown}`; it has: {}", known.join(", ")));
        }
        for param in &mut terms.params {
            let (name, was_plural, depth) = (&param.name, param.path.is_plural(), param.path.depth());
            match (args.get(name).copied(), self.single.contains(name)) {
                (path, true) => {
                    param.path =
                        ArgPath::parse(path.unwrap_or(name.as_str())).map_err(|error| error.to_string())?
                }
                (Some(path), false) => {
                    param.path = param.path.renamed(path).map_err(|error| error.to_string())?
                }
                (None, false) => {}
            }
            if item_params.contains(name) && param.path.depth().max(1) != depth {
                return Err(format!("`{name}` must be bound to a path with {depth} `[]`"));
            }
            // To Cedar a set is merely unequal to a string, which would switch a forbid off.
            let reads = |rule: String| {
                rule.contains(&format!("params.{name}")) || rule.contains(&format!("[\"{name}\"]"))
            };
            if param.path.is_plural() != was_plural
                && terms.policy.policies().policies().map(ToString::to_string).any(reads)
            {
                let shape = if was_plural { "a list" } else { "one value" };
                return Err(format!("the policy reads `{name}` as {shape}, so it must be bound as {shape}"));
            }
            if let Some(Literal(value)) = self.fixed.get(&param.name) {
                let claim = value.as_str().filter(|text| text.starts_with("claims."));
                param.fixed = Some(claim.map_or_else(|| Ok(Operand::Literal(value.clone())), operand)?);
            }
        }
        for path in &self.free {
            terms.free.push(ArgPath::parse(path).map_err(|error| error.to_string())?);
        }
        terms.errors_mean_nothing_happened =
            self.errors_mean_nothing_happened.unwrap_or(terms.errors_mean_nothing_happened);
        Ok(())
    }
}
