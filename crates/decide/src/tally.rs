//! Sums and counts over a list's items. They are exact, or the call is refused.

use std::collections::{BTreeSet, HashMap};

use intentplane_readers::json::Json;

use super::facts::Typed;
use super::lists::{Item, List};
use super::{Denial, DenialCode, FieldType, Operand, ParamType, Resolved, Scale, Terms};

/// Adds up a product over the items that pass every filter. With no factors, it counts them.
#[derive(Clone, Debug)]
pub struct Tally {
    pub name: String,
    /// An item that lacks one of these adds nothing.
    pub factors: Vec<Operand>,
    pub filters: Vec<Filter>,
    /// If there are any, each item gets the total of the items that agree with it in these.
    pub per: Vec<Operand>,
}

#[derive(Clone, Debug)]
pub enum Filter {
    /// Whether an optional fact has a record.
    Has {
        fact: String,
        wanted: bool,
    },
    Equals {
        operand: Operand,
        any_of: Vec<Operand>,
    },
}

impl Filter {
    fn passes(&self, item: &Item, call: &Resolved) -> bool {
        match self {
            Self::Has { fact, wanted } => call.fact(fact, Some(item)).is_some() == *wanted,
            Self::Equals { operand, any_of } => any_of.iter().any(|other| {
                let in_form_of = |one: &Operand, other: &Operand| {
                    Some(call.comparable(one, item)?.in_forms(&call.contract.normal_forms(other)))
                };
                in_form_of(operand, other).is_some_and(|value| Some(value) == in_form_of(other, operand))
            }),
        }
    }
}

impl Tally {
    /// Whether its value depends on this fact.
    pub fn reads(&self, fact: &str) -> bool {
        let is_its = |operand: &Operand| matches!(operand, Operand::Fact { fact: name, .. } if name == fact);
        let in_filter = |filter: &Filter| match filter {
            Filter::Has { fact: name, .. } => name == fact,
            Filter::Equals { operand, any_of } => any_of.iter().chain([operand]).any(is_its),
        };
        self.factors.iter().chain(&self.per).any(is_its) || self.filters.iter().any(in_filter)
    }

    pub(super) fn add_to(&self, list: &mut List, call: &Resolved) -> Result<(), Denial> {
        let mut totals: HashMap<_, i64> = HashMap::new();
        let mut currencies = BTreeSet::new();
        for item in list.items.iter().filter(|item| self.filters.iter().all(|it| it.passes(item, call))) {
            let refuse = |fault: &str| {
                Denial::of(DenialCode::InvalidArgument, &item.place, format!("{fault} `{}`", self.name))
            };
            let factors = call.key_of(&self.factors, item).into_iter().collect::<Option<Vec<_>>>();
            let Some(factors) = factors else { continue };
            let product = factors.iter().try_fold(1_i64, |product, factor| match factor {
                Typed::Integer(number) => product.checked_mul(*number),
                _ => None,
            });
            let total = totals.entry(call.key_of(&self.per, item)).or_default();
            *total = product
                .and_then(|product| total.checked_add(product))
                .ok_or_else(|| refuse("is too large to be added to"))?;
            currencies.extend(self.currency(item, call));
            if currencies.len() > 1 {
                return Err(refuse("is in another currency than an earlier item, so it cannot be added to"));
            }
        }
        let total = |key: Vec<Option<Typed>>| (self.name.clone(), totals.get(&key).copied().unwrap_or(0));
        if self.per.is_empty() {
            list.tallies.push(total(Vec::new()));
            return Ok(());
        }
        for item in &mut list.items {
            let total = total(call.key_of(&self.per, item));
            item.tallies.push(total);
        }
        Ok(())
    }

    /// The currency that a record gives for one of the factors.
    fn currency(&self, item: &Item, call: &Resolved) -> Option<Typed> {
        self.factors.iter().find_map(|factor| {
            let Operand::Fact { fact, .. } = factor else { return None };
            let field = call.contract.field(factor)?.scale.as_ref().and_then(Scale::currency_name)?;
            call.fact(fact, Some(item))?.fields.get(field).cloned()
        })
    }

    /// The operands must have been checked. This finds those of the wrong type.
    pub(super) fn check_types(&self, terms: &Terms) -> Result<(), String> {
        let is_number =
            |it: &&Operand| matches!(terms.type_of(it), Some(FieldType::Integer | FieldType::Amount));
        if let Some(factor) = self.factors.iter().find(|factor| !is_number(factor)) {
            return Err(format!("adds up `{factor}`, which is neither an integer nor an amount"));
        }
        for filter in &self.filters {
            let Filter::Equals { operand, any_of } = filter else { continue };
            let allowed = match operand {
                Operand::Param(name) => terms.param(name).map(|param| param.validators.one_of.as_slice()),
                _ => None,
            };
            let forms = terms.normal_forms(operand);
            let normal = |text: &str| Typed::Text(text.to_owned()).in_forms(&forms);
            for other in any_of {
                let is_unlisted = matches!((other, allowed), (Operand::Literal(Json::String(text)), Some(words))
                    if !words.is_empty() && words.iter().all(|word| normal(word) != normal(text)));
                if is_unlisted || terms.type_of(operand).is_none_or(|kind| Some(kind) != terms.type_of(other))
                {
                    return Err(format!("compares `{operand}` with `{other}`, which it can never equal"));
                }
            }
        }
        Ok(())
    }

    pub(super) fn operands(&self) -> impl Iterator<Item = &Operand> {
        let compared = self.filters.iter().flat_map(|filter| match filter {
            Filter::Has { .. } => Vec::new(),
            Filter::Equals { operand, any_of } => any_of.iter().chain([operand]).collect(),
        });
        self.factors.iter().chain(&self.per).chain(compared)
    }
}

impl Terms {
    /// `None` for a number that may be a fraction.
    fn type_of(&self, operand: &Operand) -> Option<FieldType> {
        match operand {
            Operand::Param(name) => match self.param(name)? {
                param if param.kind == ParamType::Integer && param.scale == Some(Scale::Times(1)) => {
                    Some(FieldType::Integer)
                }
                param if param.scale.is_some() => Some(FieldType::Amount),
                param => match param.kind {
                    ParamType::String => Some(FieldType::String),
                    ParamType::Integer => Some(FieldType::Integer),
                    ParamType::Boolean => Some(FieldType::Boolean),
                    ParamType::Time => Some(FieldType::Time),
                    ParamType::Number | ParamType::Amount => None,
                },
            },
            Operand::Fact { .. } => self.field(operand).map(|field| field.kind),
            Operand::Literal(Json::Bool(_)) => Some(FieldType::Boolean),
            Operand::Literal(Json::Number(digits)) => digits.parse::<i64>().ok().map(|_| FieldType::Integer),
            _ => Some(FieldType::String),
        }
    }
}
