//! What a tool does: a `[[tools]]` entry of a config, or an `[actions.NAME]` table of a pack.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::Document;
use super::budgets::StandingOrderEntry;
use super::lists::ListEntry;
use super::params::{FreeTextEntry, ParamEntry, Registries, operand};
use super::requests::Requests;
use super::values::Texts;
use super::yields::YieldEntry;
use crate::decide::{ArgPath, Contract, CreatedFrom, FactRule, Field, Operand, Policy, RecordName, Terms};
use crate::decide::{FieldTrust, Profile, Results, TargetKind, ToolEffect};

/// Names that `context` already has.
pub(super) const RESERVED: &[&str] =
    &["params", "origin", "approval_level", "charge", "limits", "totals", "session", "now"];

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ActionEntry {
    /// For whoever reads the file.
    #[serde(rename = "description")]
    _description: Option<String>,
    /// The server's name in the config.
    #[schemars(with = "Option<String>")]
    pub(super) server: Option<Spanned<String>>,
    /// The tool. In a pack, the one that carries the action unless a config says otherwise.
    pub(crate) tool: Option<String>,
    /// Its Cedar action and its scope; by default `SERVER.TOOL`.
    pub(super) action: Option<String>,
    /// What the tool does. With this key, its calls are decided by where their values came from.
    effect: Option<ToolEffect>,
    /// The arguments that say what a call acts on, by path.
    #[serde(default)]
    targets: BTreeMap<String, TargetKind>,
    /// The effect of a call that has this argument.
    #[serde(default)]
    raises: BTreeMap<String, ToolEffect>,
    /// Who writes the tool's results; by default `records`.
    results: Option<Results>,
    /// Who writes these fields of its results, by key or label.
    #[serde(default)]
    fields: BTreeMap<String, FieldTrust>,
    /// The digest of the definition from which this entry was inferred. Delete it once you have reviewed the entry.
    pub(super) inferred: Option<String>,
    /// The catalogue's name for the server from whose review this entry was taken.
    pub(super) catalog: Option<String>,
    /// Cedar `forbid` rules for this tool alone.
    rules: Option<String>,
    /// The numeric parameter that is charged.
    budget_param: Option<String>,
    /// `facts.FACT.FIELD`: the most that all calls together may charge for that record.
    at_most: Option<String>,
    /// The arguments that are checked.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, ParamEntry>")]
    pub(crate) params: BTreeMap<Spanned<String>, ParamEntry>,
    /// Paths of arguments that travel on unchecked.
    #[serde(default)]
    pub(crate) free: Vec<String>,
    /// Refuse every argument that is neither a parameter nor free. A pack always does.
    pub(super) closed: Option<bool>,
    /// By default `normal_form` in a pack, and `spelling` in `[[tools]]`.
    pub(super) policy_sees: Option<PolicyView>,
    /// Records that the policy reads as `context.NAME`.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, FactEntry>")]
    pub(crate) facts: BTreeMap<Spanned<String>, FactEntry>,
    /// Lists whose items have parameters and facts of their own, which the policy reads as `context.NAME`.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, ListEntry>")]
    pub(super) lists: BTreeMap<Spanned<String>, ListEntry>,
    /// Calls on the same record run one at a time.
    #[serde(default)]
    locks: BTreeMap<String, String>,
    /// Records that only one call may ever use.
    #[serde(default)]
    consumes: BTreeMap<String, String>,
    /// `params.NAME` or `result.FIELD`: an id that `created:NAME` then trusts.
    #[serde(default)]
    creates: BTreeMap<String, String>,
    /// Records in the tool's results, which `seen:NAME` then holds for the rest of the session.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, YieldEntry>")]
    pub(crate) yields: BTreeMap<Spanned<String>, YieldEntry>,
    /// Where ids are created and looked up, such as `params.owner/params.repo`. One from elsewhere is not trusted.
    created_in: Option<String>,
    #[serde(default)]
    pub(crate) free_text: FreeTextEntry,
    /// Ask the person unless their request holds one of these words.
    #[serde(default)]
    intent: Texts,
    /// Ask the person if an identical call ran within the last day.
    #[serde(default)]
    ask_on_repeat: bool,
    /// The tool changes nothing, so a call that timed out or was cancelled holds back no other.
    #[serde(default)]
    read_only: bool,
    /// The tool sets up, changes or ends a standing order, each payment of which counts against the budgets.
    standing_order: Option<StandingOrderEntry>,
    /// Refund a call that is answered with an error.
    #[serde(default)]
    errors_mean_nothing_happened: bool,
}

/// The form in which a policy sees a parameter's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum PolicyView {
    /// As its `normalize` makes it.
    NormalForm,
    /// As it is sent.
    Spelling,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FactEntry {
    /// One of the pack's sources, or `seen:NAME`.
    pub(crate) source: String,
    /// The field that must equal `key`. A source that takes `:arguments` needs neither.
    by: Option<String>,
    /// `params.NAME`, `facts.FACT.FIELD`, `claims.NAME` or `principal`, or several joined by `/`.
    key: Option<String>,
    /// Use only so many of the key's first characters.
    prefix: Option<usize>,
    /// `key` may be a list parameter. The fact then exists only if every item has a record.
    #[serde(default)]
    every: bool,
    /// Further fields that must be equal.
    #[serde(default)]
    also: BTreeMap<String, String>,
    /// Of several records, take the one in which this field is greatest.
    latest: Option<String>,
    /// Whether a call with no such record is refused; by default it is.
    required: Option<bool>,
}

/// A source of facts, as a config binds it.
pub(super) struct FactSource {
    /// Its name among the registries.
    pub(super) name: String,
    pub(super) fields: Vec<Field>,
    pub(super) takes_arguments: bool,
}

/// Finds a source of facts. `Ok(None)` is one that is not bound.
pub(super) type FactSources<'a> = &'a dyn Fn(&str) -> Result<Option<FactSource>, String>;

/// The place of an entry, and what it can refer to.
pub(super) struct Scope<'a> {
    pub(super) document: &'a Document,
    pub(super) span: Range<usize>,
    pub(super) registries: Registries<'a>,
    pub(super) fact_sources: FactSources<'a>,
    pub(super) requests: &'a Requests,
}

impl Scope<'_> {
    pub(super) fn mistake_in(&self, name: &Spanned<String>, cause: String) -> miette::Report {
        self.document.mistake(name.span(), format!("`{name}`: {cause}"))
    }
}

impl ActionEntry {
    /// `None` for an entry that states no effect.
    pub(super) fn profile(&self) -> Result<Option<Profile>, &'static str> {
        let (targets, raises, fields) = (self.targets.clone(), self.raises.clone(), self.fields.clone());
        match self.effect {
            Some(effect) => Ok(Some(Profile {
                effect,
                targets,
                raises,
                results: self.results.unwrap_or_default(),
                fields,
            })),
            None if targets.is_empty()
                && raises.is_empty()
                && fields.is_empty()
                && self.results.is_none()
                && self.inferred.is_none() =>
            {
                Ok(None)
            }
            None => Err("`targets`, `raises`, `results`, `fields` and `inferred` need an `effect`"),
        }
    }

    /// The terms as the entry states them, for the caller to bind to a server.
    pub(super) fn terms(&self, action: String, policy: Arc<Policy>, scope: &Scope) -> miette::Result<Terms> {
        let here = |cause: String| scope.document.mistake(scope.span.clone(), cause);
        let params = in_written_order(&self.params).map(|(name, entry)| {
            let is_charged = self.budget_param.as_ref() == Some(name.get_ref());
            entry
                .build(name.get_ref(), is_charged, scope.registries)
                .map_err(|cause| scope.mistake_in(name, cause))
        });
        let facts = in_written_order(&self.facts).filter_map(|(name, entry)| {
            let fact = entry.build(name.get_ref(), scope.fact_sources, &operand);
            fact.map_err(|cause| scope.mistake_in(name, cause)).transpose()
        });
        let creates = self.creates.iter().map(|(name, text)| match text.split_once('.') {
            Some(("params", param)) => Ok((name.clone(), CreatedFrom::Param(param.to_owned()))),
            Some(("result", field)) => Ok((name.clone(), result_field(field).map_err(here)?)),
            _ => Err(here(format!("`{text}` is not `params.NAME` or `result.FIELD`"))),
        });
        let created_in = self.created_in.iter().flat_map(|text| text.split('/')).map(|part| {
            let name = part.strip_prefix("params.").map(str::to_owned);
            name.ok_or_else(|| here(format!("`created_in` has `{part}`, which is not `params.NAME`")))
        });
        let mut terms = Terms {
            action,
            server: String::new(),
            tool: String::new(),
            params: params.collect::<Result<_, _>>()?,
            free: self
                .free
                .iter()
                .map(|path| ArgPath::parse(path).map_err(|error| here(error.to_string())))
                .collect::<Result<_, _>>()?,
            closed: self.closed.unwrap_or(true),
            policy_sees_normal_form: self.policy_sees != Some(PolicyView::Spelling),
            budget_param: self.budget_param.clone(),
            facts: facts.collect::<Result<_, _>>()?,
            lists: Vec::new(),
            limits: BTreeMap::new(),
            locks: records(&self.locks).map_err(here)?,
            consumes: records(&self.consumes).map_err(here)?,
            created_in: created_in.collect::<Result<_, _>>()?,
            creates: creates.collect::<Result<_, _>>()?,
            free_text: self.free_text.build(scope.registries).map_err(here)?,
            budgets: Vec::new(),
            requests: scope.requests.rules(),
            intent: self.intent.0.clone(),
            ask_on_repeat: self.ask_on_repeat,
            read_only: self.read_only,
            standing_order: self
                .standing_order
                .as_ref()
                .map(StandingOrderEntry::build)
                .transpose()
                .map_err(here)?,
            errors_mean_nothing_happened: self.errors_mean_nothing_happened,
            tracing: None,
            policy: self.tighten(policy).map_err(|error| here(error.to_string()))?,
            version: String::new(),
        };
        self.add_lists(&mut terms, scope)?;
        if terms.read_only && (terms.budget_param.is_some() || !terms.consumes.is_empty()) {
            return Err(here("a tool with `budget_param` or `consumes` is not `read_only`".to_owned()));
        }
        Ok(terms)
    }

    fn tighten(&self, policy: Arc<Policy>) -> miette::Result<Arc<Policy>> {
        let Some(text) = &self.rules else { return Ok(policy) };
        let own = super::parse_policy(&Document::new("`rules`", text))?;
        let is_permit = |rule: &cedar_policy::Policy| rule.effect() == cedar_policy::Effect::Permit;
        miette::ensure!(!own.policies().policies().any(is_permit), "`rules` may only `forbid`");
        super::policy::tightened(&policy, Some(&own)).map(Arc::new)
    }

    /// Comes once the terms have their `budget_param`.
    pub(super) fn apply_at_most(&self, terms: &mut Terms) -> Result<(), String> {
        let limited = match self.at_most.as_deref().map(operand) {
            None => Ok(()),
            Some(Ok(Operand::Fact { fact, field })) => terms.limit_by(&fact, &field),
            Some(_) => Err("must be `facts.FACT.FIELD`".to_owned()),
        };
        limited.map_err(|cause| format!("`at_most` {cause}"))
    }

    /// Checks that the terms fit together, and points at the part of this entry that does not.
    pub(super) fn contract(&self, mut terms: Terms, scope: &Scope) -> miette::Result<Arc<Contract>> {
        self.apply_at_most(&mut terms).map_err(|cause| scope.document.mistake(scope.span.clone(), cause))?;
        Contract::new(terms).map(Arc::new).map_err(|error| {
            let own = self.params.keys().chain(self.facts.keys()).chain(self.lists.keys());
            let of_items = self.lists.iter().flat_map(|(list, entry)| {
                entry
                    .params
                    .keys()
                    .chain(entry.facts.keys())
                    .map(move |name| (format!("{list}.{name}"), name))
            });
            let mut parts = own.map(|name| (name.to_string(), name)).chain(of_items);
            let part = parts.find(|(name, _)| Some(name) == error.part.as_ref());
            scope.document.mistake(part.map_or(scope.span.clone(), |(_, name)| name.span()), error.cause)
        })
    }
}

pub(super) fn in_written_order<T>(
    table: &BTreeMap<Spanned<String>, T>,
) -> impl Iterator<Item = (&Spanned<String>, &T)> {
    let mut entries: Vec<_> = table.iter().collect();
    entries.sort_by_key(|(name, _)| name.span().start);
    entries.into_iter()
}

fn result_field(text: &str) -> Result<CreatedFrom, String> {
    let path = ArgPath::parse_in_result(text).map_err(|error| error.to_string())?;
    if path.is_plural() || text.contains('"') {
        return Err(format!("`result.{text}` must lead to one value by plain keys, like `result.draft.id`"));
    }
    Ok(CreatedFrom::Result(text.to_owned()))
}

fn records(table: &BTreeMap<String, String>) -> Result<Vec<RecordName>, String> {
    table.iter().map(|(kind, id)| Ok(RecordName { kind: kind.clone(), id: operand(id)? })).collect()
}

impl FactEntry {
    pub(super) fn build(
        &self,
        name: &str,
        sources: FactSources,
        operand: &dyn Fn(&str) -> Result<Operand, String>,
    ) -> Result<Option<FactRule>, String> {
        if RESERVED.contains(&name) {
            return Err("`context` has this name already; choose another".to_owned());
        }
        if self.prefix == Some(0) {
            return Err("a `prefix` of 0 matches no record".to_owned());
        }
        let required = self.required.unwrap_or(true);
        let Some(FactSource { name: source, fields, takes_arguments }) = sources(&self.source)? else {
            return if required {
                Err(format!("needs the source `{}`, which is not bound", self.source))
            } else {
                Ok(None)
            };
        };
        for name in self.also.keys().chain(&self.by).chain(&self.latest) {
            match fields.iter().find(|field| field.name == *name) {
                None => return Err(format!("the source `{}` has no field `{name}`", self.source)),
                Some(field) if field.is_set => {
                    return Err(format!(
                        "`{name}` is a set, so no record is found by it; test it in the policy"
                    ));
                }
                Some(_) => {}
            }
        }
        let by = match (&self.by, &self.key) {
            (Some(field), Some(key)) => Some((field.clone(), operand(key)?)),
            (None, None) if !self.every && self.prefix.is_none() => None,
            _ => return Err("needs both `by` and `key`".to_owned()),
        };
        let also = self.also.iter().map(|(field, text)| Ok((field.clone(), operand(text)?)));
        Ok(Some(FactRule {
            name: name.to_owned(),
            list: None,
            source,
            takes_arguments,
            fields,
            by,
            prefix: self.prefix,
            every: self.every,
            also: also.collect::<Result<Vec<(String, Operand)>, String>>()?,
            latest: self.latest.clone(),
            required,
        }))
    }
}
