//! Records looked up from resolved values, typed for the policy.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;

use super::lists::Item;
use super::provenance::{Value, collect_all};
use super::{
    Column, Decimal, Denial, Evidence, Normalize, Operand, Query, Record, RecordName, Resolved, Scale,
};
use super::{DenialCode, Param, Stop, time};
use intentplane_readers::json::Json;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FieldType {
    String,
    Integer,
    Boolean,
    Amount,
    Time,
}

/// One field of a source's records.
#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    /// What the source itself calls it.
    pub column: String,
    pub kind: FieldType,
    pub required: bool,
    pub normalize: Normalize,
    pub scale: Option<Scale>,
    /// Its cell is a JSON list of such values.
    pub is_set: bool,
    /// Inclusive, and before scaling.
    pub min: Option<Decimal>,
    pub max: Option<Decimal>,
}

/// How to find the record that policies read as `context.NAME`.
#[derive(Clone, Debug)]
pub struct FactRule {
    pub name: String,
    /// The list for whose every item it is looked up.
    pub list: Option<String>,
    pub source: String,
    /// Whether the source is given the call's arguments.
    pub takes_arguments: bool,
    pub fields: Vec<Field>,
    /// The record's field equals the key, or its first `prefix` characters. Without one, the source picks the record.
    pub by: Option<(String, Operand)>,
    pub prefix: Option<usize>,
    /// The key may be a list. The fact is then the first item's record, and exists only if every item has one.
    pub every: bool,
    /// Further fields that must be equal.
    pub also: Vec<(String, Operand)>,
    /// Of several records, take the one in which this field is greatest.
    pub latest: Option<String>,
    /// Whether a call without such a record is refused before any policy is asked.
    pub required: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Typed {
    Text(String),
    Integer(i64),
    Boolean(bool),
    Time(Timestamp),
    Set(BTreeSet<Typed>),
}

#[derive(Clone, Debug)]
pub(super) struct Fact {
    pub(super) name: String,
    pub(super) fields: BTreeMap<String, Typed>,
}

impl Typed {
    pub(super) fn to_json(&self) -> Json {
        match self {
            Self::Text(text) => text.as_str().into(),
            Self::Integer(number) => (*number).into(),
            Self::Boolean(flag) => Json::Bool(*flag),
            Self::Time(time) => Json::String(time.to_string()),
            Self::Set(items) => Json::List(items.iter().map(Self::to_json).collect()),
        }
    }
}

impl Field {
    pub fn comparison(&self) -> Normalize {
        if self.kind == FieldType::Integer { Normalize::Number } else { self.normalize }
    }

    /// Whether a cell holds `key`, which is in its normal form.
    fn matches(&self, text: &str, key: &str) -> bool {
        let is_same_time = || time::read(text.trim()).is_some_and(|time| Some(time) == time::read(key));
        self.comparison().apply(text).is_some_and(|text| text == key)
            || (self.kind == FieldType::Time && is_same_time())
    }

    fn read(&self, text: &str, currency: Option<&str>) -> Option<Typed> {
        if !self.is_set {
            return self.read_one(text, currency);
        }
        let Json::List(items) = Json::parse(text).ok()? else { return None };
        let values = items.iter().map(|item| self.read_one(item.scalar_text()?, currency));
        values.collect::<Option<_>>().map(Typed::Set)
    }

    fn read_one(&self, text: &str, currency: Option<&str>) -> Option<Typed> {
        let is_in_range = |number: &Decimal| {
            self.min.as_ref().is_none_or(|min| number >= min)
                && self.max.as_ref().is_none_or(|max| number <= max)
        };
        let number = || Decimal::parse(text.trim()).filter(is_in_range);
        match self.kind {
            FieldType::String => Some(Typed::Text(self.normalize.apply(text)?.into_owned())),
            FieldType::Integer => number()?.to_i64().map(Typed::Integer),
            FieldType::Amount => {
                number()?.scaled(self.scale.as_ref()?.factor(currency).ok()?).ok().map(Typed::Integer)
            }
            FieldType::Boolean => match text.trim().to_ascii_lowercase().as_str() {
                "true" | "t" | "yes" | "1" => Some(Typed::Boolean(true)),
                "false" | "f" | "no" | "0" => Some(Typed::Boolean(false)),
                _ => None,
            },
            FieldType::Time => time::read(text.trim()).map(Typed::Time),
        }
    }

    fn expected(&self) -> String {
        let kind = match self.kind {
            FieldType::String => "text of its kind",
            FieldType::Integer => "a whole number",
            FieldType::Amount => "an amount like 1250.50, no finer than its currency",
            FieldType::Boolean => "true or false",
            FieldType::Time => time::EXPECTED,
        };
        let list =
            if self.is_set { "a list in JSON, like [\"a\", \"b\"], of which each item is " } else { "" };
        let bound = |words, bound: &Option<Decimal>| {
            bound.as_ref().map(|bound| format!(", {words} {bound}")).unwrap_or_default()
        };
        format!("{list}{kind}{}{}", bound("at least", &self.min), bound("at most", &self.max))
    }
}

impl FactRule {
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }

    /// Each field that is compared, and what with.
    pub fn keys(&self) -> impl Iterator<Item = &(String, Operand)> {
        self.by.iter().chain(&self.also)
    }

    fn records<'a>(
        &self,
        key: Option<String>,
        call: &Resolved,
        item: Option<&Item>,
        evidence: &'a Evidence,
    ) -> Result<Vec<&'a Record>, Stop> {
        let wanted = |name: &str, text: Option<String>| {
            let Some((field, text)) = self.field(name).zip(text) else { return Ok(None) };
            // A value that cannot be compared is refused, since "no such record" would pass a deny list.
            let normal = field
                .comparison()
                .apply(&text)
                .ok_or_else(|| self.denial(item, "cannot be looked up by this value"));
            normal.map(|normal| Some((field, normal.into_owned())))
        };
        let (column, normalize, key) = match &self.by {
            None => (Column::Any, Normalize::Exact, String::new()),
            Some((by, _)) => {
                let Some((by, key)) = wanted(by, key)? else { return Ok(Vec::new()) };
                let key = key.chars().take(self.prefix.unwrap_or(usize::MAX)).collect();
                (Column::Named(by.column.clone()), by.comparison(), key)
            }
        };
        let arguments = call.arguments_for_sources.clone().filter(|_| self.takes_arguments);
        let query = Query::Registry { name: self.source.clone(), column, normalize, key, arguments };
        let mut records: Vec<_> = evidence.answer(query)?.iter().collect();
        for (name, operand) in &self.also {
            let Some((field, key)) = wanted(name, call.operand_in(operand, item))? else {
                return Ok(Vec::new());
            };
            records
                .retain(|record| record.field(&field.column).is_some_and(|text| field.matches(text, &key)));
        }
        Ok(records)
    }

    fn typed(&self, record: &Record, item: Option<&Item>) -> Result<BTreeMap<String, Typed>, Denial> {
        let mut typed = BTreeMap::new();
        for field in &self.fields {
            let currency =
                field.scale.as_ref().and_then(Scale::currency_name).and_then(|name| self.field(name));
            let currency = currency.and_then(|currency| record.field(&currency.column));
            let unusable =
                |fault: &str| self.denial(item, &format!("has a record whose `{}` {fault}", field.column));
            match record.field(&field.column) {
                None if field.required => return Err(unusable("is empty")),
                None => {}
                Some(text) => {
                    let value = field
                        .read(text, currency)
                        .ok_or_else(|| unusable(&format!("is not {}", field.expected())));
                    typed.insert(field.name.clone(), value?);
                }
            }
        }
        Ok(typed)
    }

    pub(super) fn find(
        &self,
        call: &Resolved,
        item: Option<&Item>,
        evidence: &Evidence,
    ) -> Result<Option<Fact>, Stop> {
        let key = self.by.as_ref().map(|(_, key)| key);
        let keys: Vec<_> = match key {
            Some(Operand::Param(list)) if self.every => {
                call.values_of(list).map(|value| value.json.scalar_text().map(str::to_owned)).collect()
            }
            _ => Vec::new(),
        };
        if keys.len() <= 1 {
            return self.find_by(key.and_then(|key| call.operand_in(key, item)), call, item, evidence);
        }
        let facts = collect_all(keys.into_iter().map(|key| self.find_by(key, call, item, evidence)))?;
        Ok(facts.into_iter().collect::<Option<Vec<_>>>().and_then(|facts| facts.into_iter().next()))
    }

    fn find_by(
        &self,
        key: Option<String>,
        call: &Resolved,
        item: Option<&Item>,
        evidence: &Evidence,
    ) -> Result<Option<Fact>, Stop> {
        let records = self.records(key, call, item, evidence)?;
        let mut found =
            records.into_iter().map(|record| self.typed(record, item)).collect::<Result<Vec<_>, _>>()?;
        if let Some(order) = &self.latest {
            let newest = found.iter().filter_map(|fields| fields.get(order)).max().cloned();
            found.retain(|fields| fields.get(order) == newest.as_ref());
        }
        found.dedup();
        match (found.pop(), found.is_empty()) {
            (Some(fields), true) => Ok(Some(Fact { name: self.name.clone(), fields })),
            (Some(_), false) => Err(self.denial(item, "has records that contradict each other").into()),
            (None, _) if self.required => Err(self.denial(item, "has no record for this call").into()),
            (None, _) => Ok(None),
        }
    }

    fn denial(&self, item: Option<&Item>, fault: &str) -> Denial {
        let item = item.map(|item| format!(" for `{}`", item.place)).unwrap_or_default();
        Denial::new(
            DenialCode::MissingFact,
            format!("the fact `{}` is needed{item}, but `{}` {fault}", self.name, self.source),
        )
    }

    /// A field's value with an amount in whole units, and not in cents.
    fn for_people(&self, fact: &Fact, name: &str, value: &Typed) -> Option<Json> {
        let (scale, Typed::Integer(units)) = (self.field(name)?.scale.as_ref()?, value) else { return None };
        let currency = scale.currency_name().and_then(|name| fact.fields.get(name)).map(Typed::to_json);
        let factor = scale.factor(currency.as_ref().and_then(Json::as_str)).ok()?;
        Some(Json::Number(super::operation::whole_units(*units, factor)))
    }
}

/// Finds the facts of the call as a whole.
pub(super) fn gather(call: &mut Resolved, evidence: &Evidence) -> Result<(), Stop> {
    let contract = Arc::clone(&call.contract);
    if contract.facts.iter().any(|rule| rule.takes_arguments) {
        call.arguments_for_sources = Some(call.arguments_without_secrets().to_string().into());
    }
    for rule in contract.facts.iter().filter(|rule| rule.list.is_none()) {
        let fact = rule.find(call, None, evidence)?;
        call.facts.extend(fact);
    }
    Ok(())
}

impl Resolved {
    /// The item's own value if its list has the parameter, and otherwise the call's.
    pub(super) fn value_of<'a>(&'a self, param: &'a str, item: Option<&'a Item>) -> Option<&'a Value> {
        match item.filter(|_| self.contract.list_of(param).is_some()) {
            Some(item) => item.values_of(param).next(),
            None => self.values_of(param).next(),
        }
    }

    pub(super) fn fact<'a>(&'a self, name: &str, item: Option<&'a Item>) -> Option<&'a Fact> {
        item.into_iter().flat_map(|item| &item.facts).chain(&self.facts).find(|fact| fact.name == name)
    }

    /// `None` when it depends on an optional parameter, fact or field that is absent.
    pub(super) fn operand(&self, operand: &Operand) -> Option<String> {
        self.operand_in(operand, None)
    }

    fn operand_in(&self, operand: &Operand, item: Option<&Item>) -> Option<String> {
        let json = match operand {
            Operand::Param(name) => self.value_of(name, item)?.json.clone(),
            Operand::Fact { fact, field } => self.fact(fact, item)?.fields.get(field)?.to_json(),
            Operand::Claim(claim) if let [value] = self.mandate.claim(claim) => value.as_str().into(),
            Operand::Claim(_) => return None,
            Operand::Principal => self.mandate.principal.as_str().into(),
            Operand::Literal(json) => json.clone(),
            Operand::Joined(parts) => {
                let parts = parts.iter().map(|part| self.operand_in(part, item));
                parts.collect::<Option<Vec<_>>>()?.join("/").into()
            }
        };
        match json {
            Json::Number(digits) => Normalize::Number.apply(&digits).map(Into::into),
            other => other.scalar_text().map(str::to_owned),
        }
    }

    /// The operand's normal form, which every spelling of the value shares.
    pub(super) fn normal_operand(&self, operand: &Operand) -> Option<String> {
        self.normal_operand_in(operand, None)
    }

    fn normal_operand_in(&self, operand: &Operand, item: Option<&Item>) -> Option<String> {
        let text = self.operand_in(operand, item)?;
        let param = if let Operand::Param(name) = operand { self.contract.param(name) } else { None };
        let normalize = param.and_then(Param::normal_form).unwrap_or_default();
        Some(normalize.apply(&text).unwrap_or(text.as_str().into()).into_owned())
    }

    fn record_keys<'a>(&self, records: impl IntoIterator<Item = &'a RecordName>) -> Vec<String> {
        let mut keys = BTreeSet::new();
        for RecordName { kind, id } in records {
            let name = self.contract.list_of_operand(id).map(|list| &list.name);
            let items = match self.each_list().find(|(rule, _)| Some(&rule.name) == name) {
                Some((_, list)) => list.items.iter().map(Some).collect(),
                None => vec![None],
            };
            let ids = items.into_iter().filter_map(|item| self.normal_operand_in(id, item));
            keys.extend(ids.map(|id| format!("{kind} {id}")));
        }
        keys.into_iter().collect()
    }

    /// The records that this call must lock, in locking order, which is not that of its items.
    pub fn locks(&self) -> Vec<String> {
        self.record_keys(self.contract.locks.iter().chain(&self.contract.consumes))
    }

    /// The records that this call would use up.
    pub fn consumes(&self) -> Vec<String> {
        self.record_keys(&self.contract.consumes)
    }

    /// The call's facts and then its items', which are named like `legs[0].flight`.
    fn shown_facts(&self, show: impl Fn(&Fact, &str, &Typed) -> Json) -> Vec<(String, Json)> {
        let fields = |fact: &Fact| {
            let fields = fact.fields.iter().map(|(name, value)| (name, show(fact, name, value)));
            super::operation::redacted(Json::object(fields))
        };
        let mut shown: Vec<_> = self.facts.iter().map(|fact| (fact.name.clone(), fields(fact))).collect();
        for (rule, list) in self.each_list() {
            for (at, item) in list.items.iter().enumerate() {
                let name = |fact: &Fact| format!("{}[{at}].{}", rule.name, rule.short_name(&fact.name));
                shown.extend(item.facts.iter().map(|fact| (name(fact), fields(fact))));
            }
        }
        shown
    }

    /// The facts, and each list's count and sums, as the policy sees them.
    pub fn facts_json(&self) -> Json {
        let mut shown = self.shown_facts(|_, _, value| value.to_json());
        for (rule, list) in self.each_list() {
            let tallies = list.tallies.iter().map(|(name, total)| (name.as_str(), Json::from(*total)));
            let count = ("count", Json::from(list.items.len() as i64));
            shown.push((rule.name.clone(), Json::object([count].into_iter().chain(tallies))));
        }
        Json::Object(shown)
    }

    /// The facts with amounts in whole units, and not in cents.
    pub fn facts_for_people(&self) -> Json {
        Json::Object(self.shown_facts(|fact, name, value| {
            let amount = self.contract.fact(&fact.name).and_then(|rule| rule.for_people(fact, name, value));
            amount.unwrap_or_else(|| value.to_json())
        }))
    }
}
