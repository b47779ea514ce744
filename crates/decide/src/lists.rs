//! Lists whose items have parameters and facts of their own.
//!
//! A list's parameters and facts stand among the contract's, under names like `legs.date`, and go through
//! the same stages. Here their values are grouped by position, so that nothing loses its pairing.

use std::collections::HashMap;

use intentplane_readers::json::Json;

use super::facts::{Fact, Typed};
use super::path::Place;
use super::provenance::{Value, collect_all};
use super::{
    Denial, DenialCode, Evidence, FactRule, Field, Normalize, Operand, Param, Resolved, Stop, Tally, Terms,
};

/// The most that a list's `max_items` may be. Each item can cost a look-up and a lock.
pub const MAX_ITEMS: usize = 500;

/// One list of objects, or several parallel lists, which policies read as `context.NAME`.
#[derive(Clone, Debug)]
pub struct ListRule {
    pub name: String,
    /// Its items' parameters, by their names in the contract.
    pub params: Vec<String>,
    /// An absent list counts as empty.
    pub required: bool,
    pub min_items: usize,
    pub max_items: usize,
    /// No two items may agree in all of these.
    pub unique: Vec<Operand>,
    pub tallies: Vec<Tally>,
}

/// A list as one call has it.
#[derive(Clone, Debug)]
pub(super) struct List {
    pub(super) items: Vec<Item>,
    pub(super) tallies: Vec<(String, i64)>,
}

#[derive(Clone, Debug)]
pub(super) struct Item {
    pub(super) place: Place,
    pub(super) values: Vec<Value>,
    pub(super) facts: Vec<Fact>,
    /// Those that are kept for each value of a `per`.
    pub(super) tallies: Vec<(String, i64)>,
}

impl Terms {
    /// The list whose items have this parameter.
    pub fn list_of(&self, param: &str) -> Option<&ListRule> {
        self.lists.iter().find(|list| list.params.iter().any(|name| name == param))
    }

    /// The list for whose every item the operand has a value of its own.
    pub(super) fn list_of_operand(&self, operand: &Operand) -> Option<&ListRule> {
        match operand {
            Operand::Param(name) => self.list_of(name),
            Operand::Fact { fact, .. } => {
                let list = self.fact(fact)?.list.as_ref()?;
                self.lists.iter().find(|known| known.name == *list)
            }
            Operand::Joined(parts) => parts.iter().find_map(|part| self.list_of_operand(part)),
            Operand::Claim(_) | Operand::Principal | Operand::Literal(_) => None,
        }
    }

    /// Every way in which the operand is normalised, as a value or as a fact's key. Two spellings that would find
    /// the same record agree in all of them together.
    pub(super) fn normal_forms(&self, operand: &Operand) -> Vec<Normalize> {
        let own = match operand {
            Operand::Param(name) => self.param(name).and_then(|param| {
                if param.kind.is_numeric() { Some(Normalize::Number) } else { param.normal_form() }
            }),
            _ => self.field(operand).map(Field::comparison),
        };
        let holds_it = |key: &Operand| {
            key == operand || matches!(key, Operand::Joined(parts) if parts.contains(operand))
        };
        let as_key = self.facts.iter().flat_map(|fact| {
            fact.keys().filter(|(_, key)| holds_it(key)).filter_map(|(field, _)| fact.field(field))
        });
        own.into_iter().chain(as_key.map(Field::comparison)).collect()
    }
}

impl ListRule {
    /// The name of one of its parameters or facts within an item.
    pub fn short_name<'a>(&self, name: &'a str) -> &'a str {
        name.strip_prefix(&self.name).and_then(|rest| rest.strip_prefix('.')).unwrap_or(name)
    }

    pub fn item_params<'a>(&'a self, terms: &'a Terms) -> impl Iterator<Item = &'a Param> {
        self.params.iter().filter_map(|name| terms.param(name))
    }

    pub fn item_facts<'a>(&'a self, terms: &'a Terms) -> impl Iterator<Item = &'a FactRule> {
        terms.facts.iter().filter(|fact| fact.list.as_ref() == Some(&self.name))
    }

    /// The fewest items with which a call reaches the policy.
    pub fn least_count(&self) -> usize {
        if self.required { self.min_items } else { 0 }
    }

    /// Where each item is; `None` if the list is absent. This is checked before anything is looked up.
    pub(super) fn places(&self, terms: &Terms, arguments: &Json) -> Result<Option<Vec<Place>>, Denial> {
        let invalid = |place: &Place, fault: &str| Denial::of(DenialCode::InvalidArgument, place, fault);
        let mut first: Option<(Place, Vec<Place>)> = None;
        for param in self.item_params(terms) {
            let found = param.path.outer_list().find(arguments);
            let found =
                found.map_err(|(place, container)| invalid(&place, &format!("must be {container}")))?;
            let Some((place, value)) = found.values.into_iter().next() else { continue };
            let places = match value {
                // The binding says that the tool takes one bare item.
                _ if !param.path.is_plural() => vec![place.clone()],
                Json::List(items) if items.len() > self.max_items => {
                    return Err(invalid(&place, &format!("must have at most {}", in_words(self.max_items))));
                }
                Json::List(items) if let Some(at) = items.iter().position(|item| *item == Json::Null) => {
                    return Err(invalid(&place.item(at), "must not be null"));
                }
                Json::List(items) => (0..items.len()).map(|at| place.item(at)).collect(),
                _ => return Err(invalid(&place, "must be a list")),
            };
            let (other, expected) = first.get_or_insert_with(|| (place.clone(), places.clone()));
            if places.len() != expected.len() {
                return Err(invalid(&place, &format!("must have as many items as `{other}`")));
            }
        }
        match first {
            Some((place, places)) if places.len() < self.min_items => {
                Err(invalid(&place, &format!("must have at least {}", in_words(self.min_items))))
            }
            None if self.required
                && let Some(param) = self.item_params(terms).next() =>
            {
                Err(Denial::of(DenialCode::InvalidArgument, param.path.outer_list(), "is required"))
            }
            found => Ok(found.map(|(_, places)| places)),
        }
    }

    /// Each fact is asked for all items at once.
    pub(super) fn gather(
        &self,
        places: &[Place],
        call: &Resolved,
        evidence: &Evidence,
    ) -> Result<List, Stop> {
        let empty = |place: &Place| Item {
            place: place.clone(),
            values: Vec::new(),
            facts: Vec::new(),
            tallies: Vec::new(),
        };
        let mut items: Vec<_> = places.iter().map(empty).collect();
        for value in self.params.iter().flat_map(|name| call.values_of(name)) {
            if let Some(item) = items.get_mut(value.place.position().unwrap_or(0)) {
                item.values.push(value.clone());
            }
        }
        for rule in self.item_facts(&call.contract) {
            let facts = collect_all(items.iter().map(|item| rule.find(call, Some(item), evidence)))?;
            items.iter_mut().zip(facts).for_each(|(item, fact)| item.facts.extend(fact));
        }
        self.check_repeats(&items, call)?;
        let mut list = List { items, tallies: Vec::new() };
        self.tallies.iter().try_for_each(|tally| tally.add_to(&mut list, call))?;
        Ok(list)
    }

    /// A record that one call may use only once cannot be used by two of its items either.
    fn check_repeats(&self, items: &[Item], call: &Resolved) -> Result<(), Denial> {
        let is_own = |id: &&Operand| call.contract.list_of_operand(id).is_some_and(|it| it.name == self.name);
        let consumed = call.contract.consumes.iter().map(|record| &record.id).filter(is_own);
        for operands in consumed.map(std::slice::from_ref).chain([self.unique.as_slice()]) {
            let mut seen = HashMap::new();
            for item in items {
                let key = call.key_of(operands, item);
                if key.iter().any(Option::is_some)
                    && let Some(earlier) = seen.insert(key, &item.place)
                {
                    let fault = format!("repeats `{earlier}`, and may be given only once");
                    return Err(Denial::of(DenialCode::InvalidArgument, &item.place, fault));
                }
            }
        }
        Ok(())
    }
}

fn in_words(count: usize) -> String {
    format!("{count} item{}", if count == 1 { "" } else { "s" })
}

impl Item {
    pub(super) fn values_of<'a>(&'a self, param: &'a str) -> impl Iterator<Item = &'a Value> {
        self.values.iter().filter(move |value| value.param.as_deref() == Some(param))
    }
}

impl Resolved {
    /// Each of the contract's lists, with this call's items.
    pub(super) fn each_list(&self) -> impl Iterator<Item = (&ListRule, &List)> {
        self.contract.lists.iter().zip(&self.lists)
    }

    /// The operand's value, in the form that all its spellings share.
    pub(super) fn comparable(&self, operand: &Operand, item: &Item) -> Option<Typed> {
        let typed = match operand {
            Operand::Param(name) => self.contract.param(name)?.typed(self.value_of(name, Some(item))?),
            Operand::Fact { fact, field } => self.fact(fact, Some(item))?.fields.get(field)?.clone(),
            Operand::Literal(Json::Bool(flag)) => Typed::Boolean(*flag),
            Operand::Literal(Json::Number(digits)) => Typed::Integer(digits.parse().ok()?),
            Operand::Joined(parts) => {
                let text = |part| Some(self.comparable(part, item)?.to_json().scalar_text()?.to_owned());
                Typed::Text(parts.iter().map(text).collect::<Option<Vec<_>>>()?.join("/"))
            }
            _ => Typed::Text(self.operand(operand)?),
        };
        Some(typed.in_forms(&self.contract.normal_forms(operand)))
    }

    pub(super) fn key_of(&self, operands: &[Operand], item: &Item) -> Vec<Option<Typed>> {
        operands.iter().map(|operand| self.comparable(operand, item)).collect()
    }
}

impl Typed {
    pub(super) fn in_forms(self, forms: &[Normalize]) -> Self {
        let Self::Text(text) = self else { return self };
        let apply = |text: String, form: &Normalize| form.apply(&text).map(Into::into).unwrap_or(text);
        Self::Text(forms.iter().fold(text, apply))
    }
}
