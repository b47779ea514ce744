//! What Cedar is told about a call.

use std::collections::{BTreeSet, HashMap, HashSet};

use cedar_policy::{Context, Entities, Entity, EntityId, EntityUid, Request, RestrictedExpression as Expr};
use jiff::Timestamp;

use super::facts::{Fact, Typed};
use super::lists::{Item, List};
use super::policy::{AttributesRead, Failure, Situation};
use super::provenance::Value;
use super::{
    Decimal, EACH, LedgerState, Level, Limit, ListRule, PREVIOUS, Param, ParamType, Resolved, Signals, time,
};
use intentplane_readers::json::Json;

/// What Cedar is asked at one level of approval, for tools that look into a policy.
pub struct Questions {
    pub call: Request,
    pub items: Vec<ItemQuestion>,
    pub entities: Entities,
}

pub struct ItemQuestion {
    pub list: String,
    /// Like `flights[1]`.
    pub place: String,
    pub request: Request,
}

/// A request with everything but its approval level.
pub(super) struct CedarRequest {
    principal: EntityUid,
    action: EntityUid,
    resource: EntityUid,
    pub(super) entities: Entities,
    context: Vec<(String, Expr)>,
}

impl CedarRequest {
    /// Built from typed parts: JSON would let an argument pose as an entity or an extension value.
    pub(super) fn new(
        call: &Resolved,
        situation: &Situation,
        reads: &AttributesRead,
    ) -> Result<Self, Failure> {
        let Situation { ledger, signals, now_ms } = *situation;
        let Resolved { mandate, contract, .. } = call;
        let uid = |kind: &str, id: &str| {
            Ok::<_, Failure>(EntityUid::from_type_name_and_id(kind.parse()?, EntityId::new(id)))
        };
        let principal = uid("Principal", &mandate.principal)?;
        let attributes = HashMap::from([
            ("scopes".to_owned(), if reads.scopes { strings(&mandate.scopes) } else { Expr::new_set([]) }),
            (
                "groups".to_owned(),
                if reads.mentions("groups") { strings(&mandate.groups) } else { Expr::new_set([]) },
            ),
            ("tenant".to_owned(), Expr::new_string(mandate.tenant.clone())),
            ("name".to_owned(), Expr::new_string(mandate.principal.clone())),
        ]);
        // The request is built again for each item, so the set of all items' values is left out unless it is read.
        let is_wanted = |name: &&String| contract.list_of(name).is_none() || reads.mentions(name);
        let present = call.present.iter().filter(is_wanted).filter_map(|name| contract.param(name));
        let values = present.map(|param| (param.name.as_str(), param, call.values_of(&param.name).collect()));
        let session = [
            ("untrusted_read", Expr::new_bool(signals.untrusted_read)),
            ("alarmed", Expr::new_bool(signals.alarmed)),
            ("findings", strings(&signals.findings)),
            (
                "fidelity",
                Expr::new_string(
                    if signals.fidelity.is_empty() { "unmonitored" } else { &signals.fidelity }.into(),
                ),
            ),
        ];
        let limits = contract
            .limits
            .iter()
            .filter_map(|(name, limit)| Some((name, Expr::new_long(call.limit(limit)?))));
        let mut context = vec![
            ("charge".to_owned(), Expr::new_long(call.charge().ok_or("the amounts overflow")?)),
            ("limits".to_owned(), record(limits)?),
            (
                "totals".to_owned(),
                record(call.totals(ledger).map(|(budget, total)| (&budget.name, Expr::new_long(total))))?,
            ),
            ("session".to_owned(), record(session)?),
            (
                "now".to_owned(),
                if reads.now { datetime(Timestamp::from_millisecond(now_ms)?) } else { Expr::new_set([]) },
            ),
        ];
        context.extend(call.params_and_origins(values, 0)?);
        if let Some(trace) = call.trace_expr(ledger) {
            context.push(("call".to_owned(), trace?));
        }
        for fact in &call.facts {
            context.push((fact.name.clone(), fact.to_expr()?));
        }
        for (rule, list) in call.each_list() {
            context.push((rule.name.clone(), call.list_expr(rule, list, None)?));
        }
        Ok(Self {
            entities: Entities::from_entities(
                [Entity::new(principal.clone(), attributes, HashSet::new())?],
                None,
            )?,
            principal,
            action: uid("Action", &contract.action)?,
            resource: uid("Resource", &contract.server)?,
            context,
        })
    }

    /// `list` is given in place of the attribute of its name.
    pub(super) fn at(&self, level: Level, list: Option<(String, Expr)>) -> Result<Request, Failure> {
        let level = ("approval_level".to_owned(), Expr::new_long(level as i64));
        let replaced = list.as_ref().map(|(name, _)| name.clone());
        let kept = self.context.iter().filter(|(name, _)| Some(name) != replaced.as_ref());
        let context = Context::from_pairs(kept.cloned().chain([level]).chain(list))?;
        Ok(Request::new(self.principal.clone(), self.action.clone(), self.resource.clone(), context, None)?)
    }

    /// The request about each item of a list.
    pub(super) fn about_items(
        &self,
        level: Level,
        call: &Resolved,
        rule: &ListRule,
        list: &List,
    ) -> Result<Vec<ItemQuestion>, Failure> {
        let question = |(at, item): (usize, &Item)| {
            let request = self.at(level, Some((rule.name.clone(), call.list_expr(rule, list, Some(at))?)))?;
            Ok(ItemQuestion { list: rule.name.clone(), place: item.place.to_string(), request })
        };
        list.items.iter().enumerate().map(question).collect()
    }
}

fn record<K: Into<String>>(fields: impl IntoIterator<Item = (K, Expr)>) -> Result<Expr, Failure> {
    Ok(Expr::new_record(fields.into_iter().map(|(name, value)| (name.into(), value)))?)
}

fn strings(items: &BTreeSet<String>) -> Expr {
    Expr::new_set(items.iter().cloned().map(Expr::new_string))
}

fn datetime(time: Timestamp) -> Expr {
    Expr::new_datetime(format!("{time:.3}"))
}

impl Typed {
    fn to_expr(&self) -> Expr {
        match self {
            Self::Text(text) => Expr::new_string(text.clone()),
            Self::Integer(number) => Expr::new_long(*number),
            Self::Boolean(flag) => Expr::new_bool(*flag),
            Self::Time(time) => datetime(*time),
            Self::Set(items) => Expr::new_set(items.iter().map(Self::to_expr)),
        }
    }
}

impl Fact {
    fn to_expr(&self) -> Result<Expr, Failure> {
        record(self.fields.iter().map(|(name, value)| (name, value.to_expr())))
    }
}

impl Param {
    /// Cedar has whole numbers only. Any other stays text, so comparing it is an error.
    pub(super) fn typed(&self, value: &Value) -> Typed {
        let text = value.json.scalar_text().unwrap_or_default();
        match (&value.json, value.scaled) {
            (_, Some(scaled)) => Typed::Integer(scaled),
            _ if self.kind == ParamType::Time
                && let Some(time) = time::read(text) =>
            {
                Typed::Time(time)
            }
            (Json::Bool(flag), _) => Typed::Boolean(*flag),
            (Json::Number(_), _) if let Some(whole) = Decimal::parse(text).and_then(|n| n.to_i64()) => {
                Typed::Integer(whole)
            }
            _ => Typed::Text(text.to_owned()),
        }
    }
}

/// A list is as trusted as its least trusted item.
fn origin_expr(values: &[&Value]) -> Expr {
    let is_among = |class: &&str| values.iter().any(|value| value.origin.class() == *class);
    let weakest = ["untrusted", "request", "user_channel"].into_iter().find(is_among);
    Expr::new_string(weakest.unwrap_or("system_of_record").to_owned())
}

impl Resolved {
    pub fn questions(
        &self,
        ledger: &LedgerState,
        signals: &Signals,
        now_ms: i64,
        level: Level,
    ) -> Option<Questions> {
        let situation = Situation { ledger, signals, now_ms };
        let question = CedarRequest::new(self, &situation, &AttributesRead::ALL).ok()?;
        let mut items = Vec::new();
        for (rule, list) in self.each_list() {
            items.extend(question.about_items(level, self, rule, list).ok()?);
        }
        Some(Questions { call: question.at(level, None).ok()?, items, entities: question.entities })
    }

    /// A parameter whose path goes through more than `depth` lists is a set.
    fn params_and_origins<'a>(
        &self,
        present: impl Iterator<Item = (&'a str, &'a Param, Vec<&'a Value>)>,
        depth: usize,
    ) -> Result<[(String, Expr); 2], Failure> {
        let (mut params, mut origins) = (Vec::new(), Vec::new());
        for (name, param, values) in present {
            let expr = match values.first() {
                Some(value) if param.path.depth() <= depth => self.value_expr(param, value),
                _ => Expr::new_set(values.iter().map(|value| self.value_expr(param, value))),
            };
            params.push((name, expr));
            origins.push((name, origin_expr(&values)));
        }
        Ok([("params".to_owned(), record(params)?), ("origin".to_owned(), record(origins)?)])
    }

    fn value_expr(&self, param: &Param, value: &Value) -> Expr {
        match (param.typed(value), param.validators.classify) {
            (Typed::Text(text), Some(classifier)) => {
                Expr::new_string(classifier.class_of(&text).name().to_owned())
            }
            (typed, _) if self.contract.policy_sees_normal_form => {
                typed.in_forms(param.normalize.as_slice()).to_expr()
            }
            (typed, _) => typed.to_expr(),
        }
    }

    /// `at` is the position of the item that is asked about.
    fn list_expr(&self, rule: &ListRule, list: &List, at: Option<usize>) -> Result<Expr, Failure> {
        let mut attributes = vec![("count", Expr::new_long(list.items.len().try_into()?))];
        attributes.extend(list.tallies.iter().map(|(name, total)| (name.as_str(), Expr::new_long(*total))));
        let before = |at: usize| at.checked_sub(1);
        let positions = [
            ("first", Some(0)),
            ("last", before(list.items.len())),
            (EACH, at),
            (PREVIOUS, at.and_then(before)),
        ];
        for (name, position) in positions {
            if let Some(item) = position.and_then(|at| list.items.get(at)) {
                attributes.push((name, self.item_expr(rule, item)?));
            }
        }
        record(attributes)
    }

    fn item_expr(&self, rule: &ListRule, item: &Item) -> Result<Expr, Failure> {
        let present = rule.item_params(&self.contract).filter_map(|param| {
            let values: Vec<_> = item.values_of(&param.name).collect();
            // A set that an item leaves out is empty.
            let is_present = !values.is_empty() || param.path.depth() > 1;
            is_present.then(|| (rule.short_name(&param.name), param, values))
        });
        let mut attributes = Vec::from(self.params_and_origins(present, 1)?);
        for fact in &item.facts {
            attributes.push((rule.short_name(&fact.name).to_owned(), fact.to_expr()?));
        }
        attributes.extend(item.tallies.iter().map(|(name, total)| (name.clone(), Expr::new_long(*total))));
        record(attributes)
    }

    /// An amount limit exists only for calls that have an amount. It is cut to a whole minor unit.
    pub(super) fn limit(&self, limit: &Limit) -> Option<i64> {
        match limit {
            Limit::Count(count) => Some(*count),
            Limit::Field { fact, field } => self.limit_on_record(fact, field),
            Limit::Amount { default, by_currency } => {
                let currency = self.currency();
                let amount = currency.as_ref().and_then(|code| by_currency.get(code)).unwrap_or(default);
                amount.scaled_down(self.scale()?.factor(currency.as_deref()).ok()?)
            }
        }
    }
}
