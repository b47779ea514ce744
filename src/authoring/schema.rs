//! What a policy is told about each action, as types. `decide::policy` builds the values.

use std::collections::BTreeMap;
use std::fmt;

use cedar_policy::Schema;
use miette::miette;

use crate::decide::{
    Contract, EACH, FactRule, FieldType, Limit, ListRule, PREVIOUS, Param, ParamType, TRACE_FLAGS,
    TRACED_KINDS,
};

#[derive(Clone, Debug)]
pub(super) enum AttributeType {
    Text,
    /// The origin of a critical value.
    TrustedOrigin,
    Integer,
    /// In its smallest unit, and never negative.
    Amount,
    Level,
    Boolean,
    Time,
    Set(Box<Self>),
    Record(Vec<Attribute>),
}

#[derive(Clone, Debug)]
pub(super) struct Attribute {
    pub(super) name: String,
    pub(super) kind: AttributeType,
    pub(super) required: bool,
}

/// The attributes of `context`, by action.
#[derive(Clone, Debug)]
pub(super) struct Contexts(pub(super) BTreeMap<String, Vec<Attribute>>);

/// A type that no comparison accepts.
pub(super) const INCOMPARABLE: AttributeType = AttributeType::Record(Vec::new());

fn always(name: &str, kind: AttributeType) -> Attribute {
    Attribute { name: name.to_owned(), kind, required: true }
}

impl AttributeType {
    fn in_set(self, is_set: bool) -> Self {
        if is_set { Self::Set(Box::new(self)) } else { self }
    }
}

impl Contexts {
    pub(super) fn of<'a>(contracts: impl Iterator<Item = &'a Contract>) -> Self {
        Self(contracts.map(|contract| (contract.action.clone(), context(contract, &INCOMPARABLE))).collect())
    }

    /// As real requests have them: one is about the whole call, or about an item of one list.
    pub(super) fn of_requests(mut self) -> Self {
        for attribute in self.0.values_mut().flatten() {
            let AttributeType::Record(inner) = &mut attribute.kind else { continue };
            let is_item =
                |it: &&mut Attribute| it.name == EACH && matches!(it.kind, AttributeType::Record(_));
            inner.iter_mut().filter(is_item).for_each(|each| each.required = false);
        }
        self
    }

    pub(super) fn schema(&self) -> miette::Result<Schema> {
        parse_schema(&self.to_string())
    }
}

pub(super) fn parse_schema(text: &str) -> miette::Result<Schema> {
    let parsed = Schema::from_cedarschema_str(text).map(|(schema, _)| schema);
    parsed.map_err(|error| miette!("the contracts make no Cedar schema: {error}"))
}

/// `unscaled` is the type of a `number` with no scale, which arrives as a whole number or else as text.
pub(super) fn context(contract: &Contract, unscaled: &AttributeType) -> Vec<Attribute> {
    let params = contract.params.iter().map(|param| {
        let required = param.required && contract.list_of(&param.name).is_none_or(|list| list.required);
        (param.name.as_str(), param, required, param.path.is_plural())
    });
    let has_amount = contract.params.iter().any(|param| param.scale.is_some());
    let limits = contract.limits.iter().filter_map(|(name, limit)| match limit {
        Limit::Count(_) => Some(always(name, AttributeType::Integer)),
        Limit::Amount { .. } | Limit::Field { .. } => has_amount.then(|| always(name, AttributeType::Amount)),
    });
    let session = vec![
        always("alarmed", AttributeType::Boolean),
        always("untrusted_read", AttributeType::Boolean),
        always("findings", AttributeType::Set(Box::new(AttributeType::Text))),
        always("fidelity", AttributeType::Text),
    ];
    let own = [
        always("approval_level", AttributeType::Level),
        always("charge", AttributeType::Amount),
        always("limits", AttributeType::Record(limits.collect())),
        always(
            "totals",
            AttributeType::Record(
                contract.budgets.iter().map(|it| always(&it.name, AttributeType::Amount)).collect(),
            ),
        ),
        always("session", AttributeType::Record(session)),
        always("now", AttributeType::Time),
    ];
    let facts = contract.facts.iter().filter(|rule| rule.list.is_none()).map(fact);
    let lists = contract.lists.iter().map(|rule| list(contract, rule, unscaled));
    params_and_origins(params, unscaled)
        .into_iter()
        .chain(own)
        .chain(contract.tracing.as_ref().map(|_| traced_call()))
        .chain(facts)
        .chain(lists)
        .collect()
}

/// Each parameter comes with its name here, whether it is always there, and whether it is a set.
fn params_and_origins<'a>(
    params: impl Iterator<Item = (&'a str, &'a Param, bool, bool)>,
    unscaled: &AttributeType,
) -> [Attribute; 2] {
    let (mut values, mut origins) = (Vec::new(), Vec::new());
    for (name, param, required, is_set) in params {
        let origin = if param.critical { AttributeType::TrustedOrigin } else { AttributeType::Text };
        values.push(Attribute { required, ..always(name, value_kind(param, unscaled).in_set(is_set)) });
        origins.push(Attribute { required, ..always(name, origin) });
    }
    [always("params", AttributeType::Record(values)), always("origin", AttributeType::Record(origins))]
}

fn traced_call() -> Attribute {
    let origins = TRACED_KINDS.map(|kind| always(kind, AttributeType::Set(Box::new(AttributeType::Text))));
    let own = [
        always("effect", AttributeType::Text),
        always("spent", AttributeType::Amount),
        always("words", AttributeType::Set(Box::new(AttributeType::Text))),
        always("origins", AttributeType::Record(origins.into())),
    ];
    let flags = TRACE_FLAGS.map(|flag| always(flag, AttributeType::Boolean));
    always("call", AttributeType::Record(own.into_iter().chain(flags).collect()))
}

fn value_kind(param: &Param, unscaled: &AttributeType) -> AttributeType {
    match param.kind {
        _ if param.scale.is_some() => AttributeType::Amount,
        ParamType::String => AttributeType::Text,
        ParamType::Boolean => AttributeType::Boolean,
        ParamType::Integer => AttributeType::Integer,
        ParamType::Time => AttributeType::Time,
        ParamType::Number | ParamType::Amount => unscaled.clone(),
    }
}

fn fact(rule: &FactRule) -> Attribute {
    let fields = rule.fields.iter().map(|field| {
        let kind = match field.kind {
            FieldType::String => AttributeType::Text,
            FieldType::Boolean => AttributeType::Boolean,
            FieldType::Integer | FieldType::Amount => AttributeType::Integer,
            FieldType::Time => AttributeType::Time,
        };
        Attribute { required: field.required, ..always(&field.name, kind.in_set(field.is_set)) }
    });
    Attribute { required: rule.required, ..always(&rule.name, AttributeType::Record(fields.collect())) }
}

/// `previous` is absent for the first item. `each` is there for every rule that reads it.
fn list(contract: &Contract, rule: &ListRule, unscaled: &AttributeType) -> Attribute {
    let tallies = |is_per_item: bool| {
        let tallies = rule.tallies.iter().filter(move |tally| tally.per.is_empty() != is_per_item);
        tallies.map(|tally| always(&tally.name, AttributeType::Integer))
    };
    let params = rule.item_params(contract).map(|param| {
        let is_set = param.path.depth() > 1;
        (rule.short_name(&param.name), param, param.required || is_set, is_set)
    });
    let facts = rule
        .item_facts(contract)
        .map(|it| Attribute { name: rule.short_name(&it.name).to_owned(), ..fact(it) });
    let item: Vec<_> =
        params_and_origins(params, unscaled).into_iter().chain(facts).chain(tallies(true)).collect();
    let has_items = rule.least_count() > 0;
    let items = [("first", has_items), ("last", has_items), (EACH, true), (PREVIOUS, false)]
        .map(|(name, required)| Attribute { required, ..always(name, AttributeType::Record(item.clone())) });
    let own = [always("count", AttributeType::Integer)].into_iter().chain(tallies(false));
    always(&rule.name, AttributeType::Record(own.chain(items).collect()))
}

/// A path into `context` as the contract names it: `("params", NAME)`, `("origin", NAME)` or `(FACT, FIELD)`.
pub(super) fn in_contract<'a>(contract: &'a Contract, path: &[&'a str]) -> Option<(&'a str, &'a str)> {
    let &[list, _, part, name] = path else {
        return if let &[part, name] = path { Some((part, name)) } else { None };
    };
    let list = contract.lists.iter().find(|known| known.name == list)?;
    if ["params", "origin"].contains(&part) {
        return Some((part, list.params.iter().find(|param| list.short_name(param) == name)?.as_str()));
    }
    Some((list.item_facts(contract).find(|fact| list.short_name(&fact.name) == part)?.name.as_str(), name))
}

pub(super) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.escape_default())
}

impl fmt::Display for Contexts {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            formatter,
            "entity Principal {{ name: String, tenant: String, scopes: Set<String>, groups: Set<String> }};"
        )?;
        write!(formatter, "entity Resource;")?;
        self.0.iter().try_for_each(|(action, attributes)| {
            write!(formatter, "\n\naction {} appliesTo {{\n  principal: Principal,\n", quoted(action))?;
            writeln!(formatter, "  resource: Resource,\n  context: {{")?;
            attributes.iter().try_for_each(|attribute| writeln!(formatter, "    {attribute},"))?;
            write!(formatter, "  }}\n}};")
        })
    }
}

impl fmt::Display for Attribute {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}{}: {}", quoted(&self.name), if self.required { "" } else { "?" }, self.kind)
    }
}

impl fmt::Display for AttributeType {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Text | Self::TrustedOrigin => formatter.write_str("String"),
            Self::Integer | Self::Amount | Self::Level => formatter.write_str("Long"),
            Self::Boolean => formatter.write_str("Bool"),
            Self::Time => formatter.write_str("datetime"),
            Self::Set(item) => write!(formatter, "Set<{item}>"),
            Self::Record(attributes) => {
                let attributes: Vec<_> = attributes.iter().map(Attribute::to_string).collect();
                write!(formatter, "{{{}}}", attributes.join(", "))
            }
        }
    }
}
