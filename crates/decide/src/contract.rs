//! What a tool's arguments mean, and what must be known before it runs.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use serde::Deserialize;

use super::{
    ArgPath, Budget, Decimal, FactRule, Field, FreeText, ListRule, Normalize, Policy, RequestKind,
    RequestRules, Usage, Validators,
};
use intentplane_readers::json::Json;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ParamType {
    #[default]
    String,
    Integer,
    Number,
    Boolean,
    /// A number, or a string that holds one.
    Amount,
    /// ISO 8601, or Unix time.
    Time,
}

impl ParamType {
    pub fn is_numeric(self) -> bool {
        matches!(self, Self::Integer | Self::Number | Self::Amount)
    }
}

/// How an amount becomes the whole number that policies and budgets see.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scale {
    Times(u64),
    /// It is given in hundredths of a unit already.
    Hundredths,
    /// By the minor unit of the currency that this other parameter, or field, names.
    Currency(String),
}

/// What the name of a registry starts with if earlier results of the session fill it.
pub const SEEN: &str = "seen:";

/// A place in which a trusted value may be found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SourceRef {
    /// A claim of the mandate.
    Mandate(String),
    Registry {
        name: String,
        normalize: Normalize,
    },
    /// What this mandate's own calls created under this name.
    Created(String),
    /// What the person typed in the prompt that this call serves.
    Request(RequestKind),
}

impl fmt::Display for SourceRef {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Mandate(claim) => write!(formatter, "mandate:{claim}"),
            Self::Registry { name, .. } if name.starts_with(SEEN) => formatter.write_str(name),
            Self::Registry { name, .. } => write!(formatter, "registry:{name}"),
            Self::Created(name) => write!(formatter, "created:{name}"),
            Self::Request(kind) => write!(formatter, "request:{kind}"),
        }
    }
}

/// A value that a contract computes with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operand {
    Param(String),
    Fact {
        fact: String,
        field: String,
    },
    /// The mandate's claim, which must have exactly one value.
    Claim(String),
    Principal,
    Literal(Json),
    /// Several values with `/` between them, as in `owner/repository`.
    Joined(Vec<Operand>),
}

/// Stored totals are named by this text, so it must not change.
impl fmt::Display for Operand {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Param(name) => write!(formatter, "params.{name}"),
            Self::Fact { fact, field } => write!(formatter, "facts.{fact}.{field}"),
            Self::Claim(claim) => write!(formatter, "claims.{claim}"),
            Self::Principal => formatter.write_str("principal"),
            Self::Literal(value) => write!(formatter, "{value}"),
            Self::Joined(parts) => {
                formatter.write_str(&parts.iter().map(Self::to_string).collect::<Vec<_>>().join("/"))
            }
        }
    }
}

#[derive(Clone, Debug)]
pub struct Param {
    /// Its name in policies.
    pub name: String,
    pub path: ArgPath,
    /// Set when the tool has no such argument: the value is decided on, and not sent.
    pub fixed: Option<Operand>,
    pub kind: ParamType,
    pub required: bool,
    /// A critical value must be found in a source. Any other is looked for too, and is `untrusted` if it is not found.
    pub critical: bool,
    pub sources: Vec<SourceRef>,
    pub normalize: Option<Normalize>,
    pub scale: Option<Scale>,
    pub validators: Validators,
    pub secret: bool,
    pub usage: Usage,
}

impl Param {
    /// A required string with no rules.
    pub fn text(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            path: ArgPath::key(name),
            fixed: None,
            kind: ParamType::String,
            required: true,
            critical: false,
            sources: Vec::new(),
            normalize: None,
            scale: None,
            validators: Validators::default(),
            secret: false,
            usage: Usage::default(),
        }
    }
}

/// A tunable number that policies read as `context.limits.NAME`.
#[derive(Clone, Debug)]
pub enum Limit {
    Count(i64),
    /// Scaled like the call's amount.
    Amount {
        default: Decimal,
        by_currency: BTreeMap<String, Decimal>,
    },
    /// Of a budget that is kept for each of a fact's records.
    Field {
        fact: String,
        field: String,
    },
}

/// Names one record of another system, such as invoice 17.
#[derive(Clone, Debug)]
pub struct RecordName {
    pub kind: String,
    pub id: Operand,
}

/// Where a call that succeeded leaves the id of what it created.
#[derive(Clone, Debug)]
pub enum CreatedFrom {
    Param(String),
    /// A field of the result's structured content.
    Result(String),
}

/// A contract's contents, before they are validated.
#[derive(Clone, Debug)]
pub struct Terms {
    pub action: String,
    pub server: String,
    pub tool: String,
    pub params: Vec<Param>,
    /// Arguments that travel on unchecked.
    pub free: Vec<ArgPath>,
    /// Whether any other argument is refused.
    pub closed: bool,
    /// Whether policies see values in their normal form, and not as their record spells them.
    pub policy_sees_normal_form: bool,
    pub budget_param: Option<String>,
    /// Each may use those before it.
    pub facts: Vec<FactRule>,
    pub lists: Vec<ListRule>,
    pub limits: BTreeMap<String, Limit>,
    /// Calls that name the same record run one at a time.
    pub locks: Vec<RecordName>,
    /// Records that only one call may ever use.
    pub consumes: Vec<RecordName>,
    /// The parameters that name where ids are created and looked up, such as a repository. An id that was created
    /// in one place is not trusted in another.
    pub created_in: Vec<String>,
    pub creates: Vec<(String, CreatedFrom)>,
    pub free_text: FreeText,
    pub budgets: Vec<Budget>,
    pub requests: RequestRules,
    /// Unless the request holds one of these words, the person is asked.
    pub intent: Vec<String>,
    pub ask_on_repeat: bool,
    /// The tool changes nothing, so a call of unknown outcome may be made again.
    pub read_only: bool,
    pub standing_order: Option<super::StandingOrderRule>,
    pub errors_mean_nothing_happened: bool,
    /// Set if the contract states an effect. Arguments that no parameter covers are then free, and traced.
    pub tracing: Option<super::Tracing>,
    pub policy: Arc<Policy>,
    /// A hash of the contract's and the policy's text. An approval holds for one version only.
    pub version: String,
}

/// Validated terms. In particular, every critical parameter has a source.
#[derive(Clone, Debug)]
pub struct Contract(Terms);

/// What is wrong with some terms, and the parameter or fact in which it is.
#[derive(Debug)]
pub struct ContractError {
    pub part: Option<String>,
    pub cause: String,
}

impl Deref for Contract {
    type Target = Terms;

    fn deref(&self) -> &Terms {
        &self.0
    }
}

impl Contract {
    pub fn new(terms: Terms) -> Result<Self, ContractError> {
        let within = |part: &str, cause| ContractError {
            part: Some(part.to_owned()),
            cause: format!("`{part}` {cause}"),
        };
        for param in &terms.params {
            terms.check_param(param).map_err(|cause| within(&param.name, cause))?;
        }
        for (position, fact) in terms.facts.iter().enumerate() {
            let earlier = terms.facts.get(..position).unwrap_or_default();
            let is_key = |operand| fact.by.as_ref().is_some_and(|(_, key)| key == operand);
            let checked = fact.keys().try_for_each(|(_, operand)| match operand {
                Operand::Param(name) if fact.every && is_key(operand) && terms.is_plain_list(name) => Ok(()),
                _ => terms.check_operand_in(fact.list.as_deref(), operand, earlier),
            });
            checked.map_err(|cause| within(&fact.name, cause))?;
        }
        for list in &terms.lists {
            terms.check_list(list).map_err(|cause| within(&list.name, cause))?;
        }
        let checked = terms.check_uses().and_then(|()| terms.policy.check_item_rules(&terms));
        checked.map_err(|cause| ContractError { part: None, cause })?;
        Ok(Self(terms))
    }
}

impl Terms {
    pub fn param(&self, name: &str) -> Option<&Param> {
        self.params.iter().find(|param| param.name == name)
    }

    pub fn fact(&self, name: &str) -> Option<&FactRule> {
        self.facts.iter().find(|fact| fact.name == name)
    }

    /// The field that the operand names, if it is one of a fact.
    pub fn field(&self, operand: &Operand) -> Option<&Field> {
        let Operand::Fact { fact, field } = operand else { return None };
        self.fact(fact)?.field(field)
    }

    /// Every source that a value of this contract may come from.
    pub fn sources(&self) -> impl Iterator<Item = &SourceRef> {
        self.checked_values().flat_map(|param| &param.sources)
    }

    /// Its parameters, and the kinds of value that are looked for in its free text.
    pub fn checked_values(&self) -> impl Iterator<Item = &Param> {
        let lists = self.tracing.iter().flat_map(|tracing| &tracing.lists).map(|(_, list)| list);
        self.params.iter().chain(self.free_text.params()).chain(lists)
    }

    fn check_param(&self, param: &Param) -> Result<(), String> {
        let sent =
            |other: &&Param| other.name != param.name && other.fixed.is_none() && param.fixed.is_none();
        if param.critical && param.sources.is_empty() {
            return Err("is critical but has no `sources`, so no value could ever pass".to_owned());
        }
        if !param.usage.act.is_empty() && !param.critical {
            return Err("is the target of an `act`, so it must be `critical`".to_owned());
        }
        if let Some(other) = self.params.iter().filter(sent).find(|other| other.path.overlaps(&param.path)) {
            return Err(format!("and `{}` are the same argument, or one lies inside the other", other.name));
        }
        if param.fixed.is_none() && self.free.iter().any(|free| free.overlaps(&param.path)) {
            return Err("is both a parameter and `free`".to_owned());
        }
        let has_range = param.validators.min.is_some() || param.validators.max.is_some();
        match &param.scale {
            Some(_) if !param.kind.is_numeric() => {
                Err("has a scale, so its `type` must be numeric".to_owned())
            }
            None if has_range && !param.kind.is_numeric() => {
                Err("has a range, so its `type` must be numeric".to_owned())
            }
            None if param.kind == ParamType::Amount => {
                Err("is an amount, so it needs `scale` or `currency`".to_owned())
            }
            Some(Scale::Times(0)) => Err("has a scale of 0".to_owned()),
            Some(Scale::Currency(currency)) => match self.param(currency) {
                Some(code) if code.kind == ParamType::String && code.required && !code.path.is_plural() => {
                    Ok(())
                }
                _ => Err(format!(
                    "takes its currency from `{currency}`, which must be one required string, outside any list"
                )),
            },
            _ => Ok(()),
        }
    }

    fn check_operand(&self, operand: &Operand, facts: &[FactRule]) -> Result<(), String> {
        self.check_operand_in(None, operand, facts)
    }

    /// The operand must have one value in the call or, if there is a `list`, in each of its items.
    fn check_operand_in(
        &self,
        list: Option<&str>,
        operand: &Operand,
        facts: &[FactRule],
    ) -> Result<(), String> {
        let is_in_item = list.is_some() && self.list_of_operand(operand).map(|it| it.name.as_str()) == list;
        match operand {
            Operand::Param(name) => match self.param(name) {
                None => Err(format!("uses `{operand}`, which is not declared")),
                Some(_) if !is_in_item && self.list_of(name).is_some() => {
                    Err(format!("uses `{operand}`, which is a list"))
                }
                Some(param) if param.path.depth() > usize::from(is_in_item) => {
                    Err(format!("uses `{operand}`, which is a list"))
                }
                Some(param) if param.secret => Err(format!("uses `{operand}`, which is secret")),
                Some(_) => Ok(()),
            },
            Operand::Fact { fact, field } => match facts.iter().find(|rule| rule.name == *fact) {
                None => Err(format!("uses `facts.{fact}`, which is not declared before it")),
                Some(rule) => match rule.field(field) {
                    None => Err(format!("uses `{field}`, which `{fact}` does not have")),
                    Some(field) if field.is_set => Err(format!("uses `{operand}`, which is a set")),
                    Some(_) => Ok(()),
                },
            },
            Operand::Joined(parts) => {
                parts.iter().try_for_each(|part| self.check_operand_in(list, part, facts))
            }
            Operand::Claim(_) | Operand::Principal | Operand::Literal(_) => Ok(()),
        }
    }

    fn check_list(&self, list: &ListRule) -> Result<(), String> {
        if list.item_params(self).any(|param| param.fixed.is_some()) {
            return Err("is a list, so none of its values can be `fixed`".to_owned());
        }
        let check = |operand| self.check_operand_in(Some(&list.name), operand, &self.facts);
        list.unique.iter().try_for_each(check)?;
        list.tallies.iter().try_for_each(|tally| {
            let checked = tally.operands().try_for_each(check).and_then(|()| tally.check_types(self));
            checked.map_err(|cause| format!("has `{}`, which {cause}", tally.name))
        })
    }

    fn is_plain_list(&self, name: &str) -> bool {
        self.param(name).is_some_and(|param| param.path.is_plural() && !param.secret)
    }

    fn check_uses(&self) -> Result<(), String> {
        if let Some(name) = &self.budget_param
            && self.param(name).is_none_or(|param| param.scale.is_none())
        {
            return Err(format!("`budget_param` names `{name}`, which is not a declared numeric parameter"));
        }
        for record in self.locks.iter().chain(&self.consumes) {
            let list = self.list_of_operand(&record.id).map(|list| list.name.as_str());
            self.check_operand_in(list, &record.id, &self.facts)
                .map_err(|cause| format!("`{}` {cause}", record.kind))?;
        }
        for (name, per) in self.budgets.iter().filter_map(|budget| Some((&budget.name, budget.per.as_ref()?)))
        {
            self.check_operand(per, &self.facts).map_err(|cause| format!("the budget `{name}` {cause}"))?;
        }
        for operand in self.standing_order.iter().flat_map(|rule| rule.schedule.iter().chain(&rule.id)) {
            self.check_operand(operand, &self.facts).map_err(|cause| format!("`standing_order` {cause}"))?;
        }
        for name in &self.created_in {
            self.check_operand(&Operand::Param(name.clone()), &[])
                .map_err(|cause| format!("`created_in` {cause}"))?;
            let sources = self.param(name).map(|param| param.sources.as_slice()).unwrap_or_default();
            if sources.iter().any(|source| matches!(source, SourceRef::Created(_))) {
                return Err(format!(
                    "`created_in` uses `params.{name}`, which itself has a `created:` source"
                ));
            }
        }
        self.creates.iter().try_for_each(|(name, source)| match source {
            CreatedFrom::Param(param) => self
                .check_operand(&Operand::Param(param.clone()), &[])
                .map_err(|cause| format!("`{name}` {cause}")),
            CreatedFrom::Result(_) => Ok(()),
        })
    }
}

/// The name under which ids that were created in one place are kept, such as `branches in acme/site`.
pub(super) fn created_name(name: &str, place: &[String]) -> String {
    if place.is_empty() { name.to_owned() } else { format!("{name} in {}", place.join("/")) }
}
