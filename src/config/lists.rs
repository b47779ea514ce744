//! A `lists.NAME` table: one list of objects, or several parallel lists, whose items are checked one by one.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::action::{ActionEntry, FactEntry, RESERVED, Scope, in_written_order};
use super::params::{ParamEntry, operand};
use super::values::{Dotted, Literal, Texts};
use crate::decide::{
    ArgPath, EACH, Filter, ListRule, MAX_ITEMS, Operand, PREVIOUS, Param, ParamType, RecordName, Scale,
    Tally, Terms,
};
use crate::json::Json;

/// The most items of a list that does not say.
const DEFAULT_MAX_ITEMS: usize = 100;
/// What a policy reads of every list, and of every item.
const BUILT_IN: &[&str] = &["count", "first", "last", EACH, PREVIOUS, "params", "origin"];

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListEntry {
    /// For whoever reads the file.
    #[serde(rename = "description")]
    _description: Option<String>,
    /// Where the list is; by default under its name.
    path: Option<String>,
    /// By default `true`. An absent list counts as empty.
    required: Option<bool>,
    /// By default 1, or 0 if it is not required.
    min_items: Option<usize>,
    /// By default 100.
    max_items: Option<usize>,
    /// `true`, or the values in which no two items may all agree.
    unique: Option<Literal>,
    /// Each item's parameters. A `path` with `[]` in it starts at the call's arguments, as for parallel lists.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, ParamEntry>")]
    pub(super) params: BTreeMap<Spanned<String>, ParamEntry>,
    /// Paths in each item that travel on unchecked.
    #[serde(default)]
    free: Vec<String>,
    /// Records that are looked up for each item.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, FactEntry>")]
    pub(super) facts: BTreeMap<Spanned<String>, FactEntry>,
    /// Exact sums, which the policy reads as `context.LIST.NAME`.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, TallyEntry>")]
    sums: BTreeMap<Spanned<String>, TallyEntry>,
    /// Numbers of items, likewise.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, TallyEntry>")]
    counts: BTreeMap<Spanned<String>, TallyEntry>,
    /// Records that are locked for each item.
    #[serde(default)]
    locks: BTreeMap<String, String>,
    /// Records that only one item of one call may ever use.
    #[serde(default)]
    consumes: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `of`, `where` or `per`")]
struct TallyEntry {
    /// What a sum adds up: a value, or a product like `params.quantity * facts.article.price`.
    of: Option<String>,
    /// Only the items in which each of these equals a value, or one of a list. `facts.NAME = false` is an absent fact.
    #[serde(default, rename = "where")]
    filters: Dotted,
    /// A total for each value of this, which the policy reads as `context.LIST.each.NAME`.
    #[serde(default)]
    per: Texts,
}

/// What limits a list's items, as it is written. `pack mutate` loosens it.
pub(crate) struct Bounds<'a> {
    pub(crate) list: &'a str,
    pub(crate) min_items: &'a mut Option<usize>,
    pub(crate) max_items: &'a mut Option<usize>,
    pub(crate) unique: &'a mut Option<Literal>,
}

impl ActionEntry {
    pub(crate) fn bounds(&mut self) -> Vec<Bounds<'_>> {
        let of_params =
            self.params.iter_mut().map(|(name, ParamEntry { min_items, max_items, unique, .. })| Bounds {
                list: name.get_ref(),
                min_items,
                max_items,
                unique,
            });
        let of_lists = self.lists.iter_mut().map(|(name, ListEntry { min_items, max_items, unique, .. })| {
            Bounds { list: name.get_ref(), min_items, max_items, unique }
        });
        of_params.chain(of_lists).collect()
    }

    /// Adds its lists to terms that have all the rest.
    pub(super) fn add_lists(&self, terms: &mut Terms, scope: &Scope) -> miette::Result<()> {
        for (name, entry) in in_written_order(&self.params).filter(|(_, entry)| entry.has_list_keys()) {
            let list = terms.param(name.get_ref()).map(|param| plain_list(entry, param));
            let list =
                list.transpose().and_then(|list| self.check_name(name.get_ref(), terms).map(|()| list));
            terms.lists.extend(list.map_err(|cause| scope.mistake_in(name, cause))?);
        }
        for (name, entry) in in_written_order(&self.lists) {
            let checked = match self.params.contains_key(name.get_ref().as_str()) {
                true => Err("is also a parameter; keep only the list".to_owned()),
                false => self.check_name(name.get_ref(), terms),
            };
            checked.map_err(|cause| scope.mistake_in(name, cause))?;
            NamedList { name, entry, action: self }.add_to(terms, scope)?;
        }
        Ok(())
    }

    fn check_name(&self, list: &str, terms: &Terms) -> Result<(), String> {
        let is_taken = terms.lists.iter().any(|other| other.name == list) || self.facts.contains_key(list);
        if RESERVED.contains(&list) || is_taken {
            return Err(
                "`context` has this name already; choose another, and give the list a `path`".to_owned()
            );
        }
        Ok(())
    }
}

fn sized(name: &str, required: bool, min: Option<usize>, max: Option<usize>) -> Result<ListRule, String> {
    let (min_items, max_items) = (min.unwrap_or(required.into()), max.unwrap_or(DEFAULT_MAX_ITEMS));
    if !(1..=MAX_ITEMS).contains(&max_items) {
        return Err(format!("`max_items` must be from 1 to {MAX_ITEMS}"));
    }
    if min_items > max_items {
        return Err(format!("`min_items` is above `max_items` ({max_items}), so no list could ever pass"));
    }
    let (params, unique, tallies) = (Vec::new(), Vec::new(), Vec::new());
    Ok(ListRule { name: name.to_owned(), params, required, min_items, max_items, unique, tallies })
}

/// A parameter with `min_items`, `max_items` or `unique` is a list whose items have that one value.
fn plain_list(entry: &ParamEntry, param: &Param) -> Result<ListRule, String> {
    if param.path.depth() != 1 {
        return Err(
            "`min_items`, `max_items` and `unique` are for a list: write `each = true`, or a `path` with \
                    one `[]`"
                .to_owned(),
        );
    }
    let value = || vec![Operand::Param(param.name.clone())];
    let unique = match &entry.unique {
        None | Some(Literal(Json::Bool(false))) => Vec::new(),
        Some(Literal(Json::Bool(true))) => value(),
        Some(_) => return Err("`unique` must be true or false".to_owned()),
    };
    let has_sum = (param.scale.is_some() || param.kind == ParamType::Integer) && !param.secret;
    let sum = Tally { name: "sum".to_owned(), factors: value(), filters: Vec::new(), per: Vec::new() };
    Ok(ListRule {
        params: vec![param.name.clone()],
        unique,
        tallies: Vec::from_iter(has_sum.then_some(sum)),
        ..sized(&param.name, param.required, entry.min_items, entry.max_items)?
    })
}

struct NamedList<'a> {
    name: &'a Spanned<String>,
    entry: &'a ListEntry,
    action: &'a ActionEntry,
}

impl NamedList<'_> {
    fn add_to(&self, terms: &mut Terms, scope: &Scope) -> miette::Result<()> {
        let (entry, here) = (self.entry, |cause| scope.mistake_in(self.name, cause));
        let required = entry.required.unwrap_or(true);
        let mut list =
            sized(self.name.get_ref(), required, entry.min_items, entry.max_items).map_err(here)?;
        if entry.params.is_empty() {
            return Err(here("needs `params`, which say what an item is".to_owned()));
        }
        for (name, param) in in_written_order(&entry.params) {
            let param = self.param(name.get_ref(), param, terms, scope);
            let param = param.map_err(|cause| scope.mistake_in(name, cause))?;
            list.params.push(param.name.clone());
            terms.params.push(param);
        }
        for (name, fact) in in_written_order(&entry.facts) {
            let fact = match fact.build(name.get_ref(), scope.fact_sources, &|text| self.operand(text)) {
                Ok(Some(fact)) if fact.every => {
                    Err("is looked up for each item, so it takes no `every`".to_owned())
                }
                other => other,
            };
            if let Some(mut fact) = fact.map_err(|cause| scope.mistake_in(name, cause))? {
                (fact.name, fact.list) = (self.qualified(&fact.name), Some(list.name.clone()));
                terms.facts.push(fact);
            }
        }
        for (table, is_sum) in [(&entry.sums, true), (&entry.counts, false)] {
            for (name, tally) in in_written_order(table) {
                let tally = self.tally(name.get_ref(), tally, is_sum, &list);
                list.tallies.push(tally.map_err(|cause| scope.mistake_in(name, cause))?);
            }
        }
        list.unique = self.unique(&list, terms).map_err(here)?;
        for text in &entry.free {
            let path = ArgPath::parse(text).map_err(|error| error.to_string());
            terms.free.push(path.and_then(|path| self.path(Some(text), path)).map_err(here)?);
        }
        for (records, table) in [(&mut terms.locks, &entry.locks), (&mut terms.consumes, &entry.consumes)] {
            for (kind, id) in table {
                records.push(RecordName { kind: kind.clone(), id: self.operand(id).map_err(here)? });
            }
        }
        terms.lists.push(list);
        Ok(())
    }

    /// The contract's name for one of an item's parameters or facts.
    fn qualified(&self, name: &str) -> String {
        format!("{}.{name}", self.name)
    }

    /// A path starts in the item, unless it is written with a `[]` of its own.
    fn path(&self, written: Option<&String>, path: ArgPath) -> Result<ArgPath, String> {
        if written.is_some_and(|text| text.contains("[]")) {
            return Ok(path);
        }
        let Some(text) = &self.entry.path else {
            return Ok(ArgPath::key(self.name.get_ref()).in_each_item(&path));
        };
        match ArgPath::parse(text.strip_suffix("[]").unwrap_or(text)).map_err(|error| error.to_string())? {
            list if list.is_plural() => Err(format!("`{text}` lies in another list, and lists do not nest")),
            list => Ok(list.in_each_item(&path)),
        }
    }

    fn param(&self, name: &str, entry: &ParamEntry, terms: &Terms, scope: &Scope) -> Result<Param, String> {
        if entry.has_list_keys() {
            return Err(format!(
                "`min_items`, `max_items` and `unique` go on the list `{}` itself",
                self.name
            ));
        }
        let qualified = self.qualified(name);
        if terms.param(&qualified).is_some() {
            return Err(format!("the action has a parameter `{qualified}` already"));
        }
        let mut param =
            entry.build(name, terms.budget_param.as_ref() == Some(&qualified), scope.registries)?;
        if let Some(Scale::Currency(currency)) = &mut param.scale
            && self.entry.params.contains_key(currency.as_str())
        {
            *currency = self.qualified(currency);
        }
        Ok(Param { name: qualified, path: self.path(entry.path.as_ref(), param.path.clone())?, ..param })
    }

    /// An item's own names come before the action's.
    fn operand(&self, text: &str) -> Result<Operand, String> {
        operand(text.trim()).map(|operand| self.in_item(operand))
    }

    fn in_item(&self, operand: Operand) -> Operand {
        match operand {
            Operand::Param(name) if self.entry.params.contains_key(name.as_str()) => {
                Operand::Param(self.qualified(&name))
            }
            Operand::Fact { fact, field } if self.entry.facts.contains_key(fact.as_str()) => {
                Operand::Fact { fact: self.qualified(&fact), field }
            }
            Operand::Joined(parts) => Operand::Joined(parts.into_iter().map(|it| self.in_item(it)).collect()),
            other => other,
        }
    }

    /// The values by which items are told apart. One that is the same for all of them is a mistake.
    fn item_keys(&self, texts: &[String]) -> Result<Vec<Operand>, String> {
        let key = |text: &String| {
            let is_bare = self.entry.params.contains_key(text.as_str());
            let written = if is_bare { Operand::Param(text.clone()) } else { operand(text)? };
            Some(self.in_item(written.clone()))
                .filter(|own| *own != written)
                .ok_or_else(|| format!("`{text}` is none of an item's own parameters or facts"))
        };
        texts.iter().map(key).collect()
    }

    fn unique(&self, list: &ListRule, terms: &Terms) -> Result<Vec<Operand>, String> {
        match self.entry.unique.clone() {
            None | Some(Literal(Json::Bool(false))) => Ok(Vec::new()),
            Some(Literal(Json::Bool(true))) => {
                let values = list.item_params(terms).filter(|param| param.path.depth() == 1);
                Ok(values.map(|param| Operand::Param(param.name.clone())).collect())
            }
            Some(keys) => {
                self.item_keys(&Texts::try_from(keys)?.0).map_err(|cause| format!("`unique`: {cause}"))
            }
        }
    }

    fn tally(&self, name: &str, entry: &TallyEntry, is_sum: bool, list: &ListRule) -> Result<Tally, String> {
        let is_taken =
            self.entry.facts.contains_key(name) || list.tallies.iter().any(|other| other.name == name);
        if BUILT_IN.contains(&name) || is_taken {
            return Err(format!("`context.{}` has this name already; choose another", self.name));
        }
        if is_sum != entry.of.is_some() {
            return Err("a sum needs `of`, and a count takes none".to_owned());
        }
        let factors = entry.of.iter().flat_map(|text| text.split('*')).map(|text| self.operand(text));
        let filters = entry.filters.0.iter().map(|(key, value)| self.filter(key, value));
        Ok(Tally {
            name: name.to_owned(),
            factors: factors.collect::<Result<_, _>>()?,
            filters: filters.collect::<Result<_, _>>()?,
            per: self.item_keys(&entry.per.0)?,
        })
    }

    fn filter(&self, key: &str, value: &Json) -> Result<Filter, String> {
        if let Some(fact) = key.strip_prefix("facts.").filter(|rest| !rest.contains('.')) {
            return match value {
                Json::Bool(wanted) if self.entry.facts.contains_key(fact) => {
                    Ok(Filter::Has { fact: self.qualified(fact), wanted: *wanted })
                }
                Json::Bool(wanted) if self.action.facts.contains_key(fact) => {
                    Ok(Filter::Has { fact: fact.to_owned(), wanted: *wanted })
                }
                Json::Bool(_) => Err(format!("uses `{key}`, which is not declared")),
                _ => Err(format!("`{key}` must be true or false; to compare a field, write `{key}.FIELD`")),
            };
        }
        let values =
            if let Json::List(items) = value { items.as_slice() } else { std::slice::from_ref(value) };
        let is_operand = |text: &&str| ["params.", "facts.", "claims."].iter().any(|it| text.starts_with(it));
        let any_of = values.iter().map(|value| match value.as_str().filter(is_operand) {
            Some(text) => self.operand(text),
            None if value.scalar_text().is_some() => Ok(Operand::Literal(value.clone())),
            None => Err(format!("`{key}` must equal a value, or one of a list of values")),
        });
        match any_of.collect::<Result<Vec<_>, _>>()? {
            any_of if any_of.is_empty() => Err(format!("`{key}` is compared with no value")),
            any_of => Ok(Filter::Equals { operand: self.operand(key)?, any_of }),
        }
    }
}
