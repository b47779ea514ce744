//! What the gateway keeps true of every request for an action, and types do not say. Proofs assume it.

use cedar_policy::pst::Var;

use super::rules::Rule;
use super::schema::{Attribute, AttributeType, in_contract, quoted};
use super::target::Target;
use crate::decide::{
    Contract, Decimal, EACH, FieldType, ListRule, Operand, Param, ParamType, Scale, Tally, attribute_path,
};

/// The least and the greatest value of a number.
type Range = (i64, i64);

const ANY: Range = (i64::MIN, i64::MAX);
/// The least and the greatest number of minor units that a currency has.
const CURRENCY_SCALES: [u64; 2] = [1, 10_000];

/// The attributes of `context` on which a contract sets no bounds.
const GENERAL: [&str; 6] = ["approval_level", "origin", "charge", "totals", "limits", "now"];

/// Cedar conditions, each with the paths into `context` that it is about.
#[derive(Clone)]
pub(super) struct Guarantees(Vec<(String, Vec<Vec<String>>)>);

impl Guarantees {
    pub(super) fn of(contract: &Contract, context: &[Attribute]) -> Self {
        let mut found = Self(Vec::new());
        found.add_values(&Target::of_pack(contract), &[], "true", context);
        let charged = contract.budget_param.as_deref().and_then(|name| contract.param(name));
        if let Some(param) = charged.filter(|param| param.required && !param.path.is_plural()) {
            found.add([&["charge"], &["params", &param.name]], |[charge, amount]| {
                format!("{charge} == {amount}")
            });
        }
        for budget in &contract.budgets {
            found.add([&["totals", &budget.name], &["charge"]], |[total, charge]| {
                format!("{total} >= {charge}")
            });
        }
        contract.lists.iter().for_each(|list| found.add_list(contract, list));
        found
    }

    /// Those that bear on what the rules read, as one condition. The others would only slow the solver.
    pub(super) fn for_rules<'a>(&self, rules: impl IntoIterator<Item = &'a Rule>) -> String {
        let reads: Vec<_> = rules.into_iter().flat_map(Rule::conditions).flat_map(|it| it.reads()).collect();
        let mut paths: Vec<Vec<String>> = (reads.iter().filter_map(attribute_path))
            .filter(|(variable, _)| **variable == Var::Context)
            .map(|(_, path)| path.into_iter().map(str::to_owned).collect())
            .collect();
        let (mut left, mut chosen) = (Vec::from_iter(&self.0), Vec::new());
        while let Some(read) = paths.pop() {
            let bearing = left.extract_if(.., |(_, about)| about.iter().any(|path| path.starts_with(&read)));
            for (condition, about) in bearing {
                chosen.push(condition.as_str());
                paths.extend(about.iter().cloned());
            }
        }
        all_of(&chosen)
    }

    /// Keeps only what holds under any contract.
    pub(super) fn forget_bounds(&mut self) {
        let is_general = |name: &String| GENERAL.contains(&name.as_str());
        self.0.retain(|(_, about)| about.iter().all(|path| path.first().is_some_and(is_general)));
    }

    fn add<const N: usize>(&mut self, paths: [&[&str]; N], condition: impl FnOnce([String; N]) -> String) {
        let about = paths.iter().map(|path| path.iter().map(|name| (*name).to_owned()).collect());
        self.0.push((format!("({})", condition(paths.map(written))), about.collect()));
    }

    /// `exists` is the condition under which the record at `outer` is there.
    fn add_values(&mut self, target: &Target, outer: &[&str], exists: &str, attributes: &[Attribute]) {
        for Attribute { name, kind, required } in attributes {
            let path = [outer, &[name.as_str()]].concat();
            let exists = match required {
                true => exists.to_owned(),
                false => format!("{exists} && {} has {}", written(outer), quoted(name)),
            };
            if let AttributeType::Record(inner) = kind {
                self.add_values(target, &path, &exists, inner);
            } else if let Some(holds) = of_value(target, &path, kind) {
                self.add([&path], |_| format!("if {exists} then {holds} else true"));
            }
        }
    }

    /// How a list's totals relate to its count, to each item and to the charge.
    fn add_list(&mut self, contract: &Contract, list: &ListRule) {
        let (name, whole) = (list.name.as_str(), written(&[&list.name]));
        let count: &[&str] = &[name, "count"];
        if list.least_count() == 0 {
            for end in ["first", "last"] {
                self.add([count, &[name, end]], |[count, _]| format!("({count} > 0) == ({whole} has {end})"));
            }
        }
        for tally in list.tallies.iter().filter(|tally| tally.per.is_empty()) {
            let total: &[&str] = &[name, &tally.name];
            if list.least_count() == 0 {
                self.add([count, total], |[count, total]| format!("{count} > 0 || {total} == 0"));
            }
            let value = match tally.factors.as_slice() {
                [] => {
                    self.add([count, total], |[count, total]| format!("{total} <= {count}"));
                    continue;
                }
                [value] if counts_every_item(contract, tally) && of_operand(contract, value).0 >= 0 => value,
                _ => continue,
            };
            let item = match value {
                Operand::Param(param) if list.params.contains(param) => {
                    [name, EACH, "params", list.short_name(param)]
                }
                Operand::Fact { fact, field } if list.short_name(fact) != fact => {
                    [name, EACH, list.short_name(fact), field]
                }
                _ => continue,
            };
            self.add([count, total, &item], |[count, total, item]| {
                format!("{count} == 0 || {total} >= {item}")
            });
            if matches!(value, Operand::Param(param) if Some(param) == contract.budget_param.as_ref()) {
                self.add([&["charge"], total], |[charge, total]| format!("{charge} == {total}"));
            }
        }
    }
}

/// Nested by halves, since the time to compile a proof grows steeply with the depth of a condition.
fn all_of(conditions: &[&str]) -> String {
    match conditions {
        [] => "true".to_owned(),
        [only] => (*only).to_owned(),
        _ => {
            let (first, second) = conditions.split_at(conditions.len() / 2);
            format!("({} && {})", all_of(first), all_of(second))
        }
    }
}

fn written(path: &[&str]) -> String {
    path.iter().fold("context".to_owned(), |text, name| format!("{text}[{}]", quoted(name)))
}

fn of_value(target: &Target, path: &[&str], kind: &AttributeType) -> Option<String> {
    let value = written(path);
    match kind {
        AttributeType::TrustedOrigin => Some(format!("{value} != \"untrusted\"")),
        AttributeType::Level => between(&value, (0, 2)),
        AttributeType::Integer => between(&value, range(target.contract, path)),
        AttributeType::Amount => {
            let (least, most) = range(target.contract, path);
            between(&value, (least.max(0), most))
        }
        AttributeType::Time => Some(format!(
            "{value} >= datetime(\"0000-01-01\") && {value} <= datetime(\"9999-12-31T23:59:59.999Z\")"
        )),
        // An `enum` admits every spelling of a number.
        AttributeType::Text if path.contains(&"params") => {
            let words = target.vocabulary(path)?;
            let words = words.iter().map(|word| Decimal::parse(word).is_none().then(|| quoted(word)));
            Some(format!("[{}].contains({value})", words.collect::<Option<Vec<_>>>()?.join(", ")))
        }
        AttributeType::Text | AttributeType::Boolean | AttributeType::Set(_) | AttributeType::Record(_) => {
            None
        }
    }
}

fn between(value: &str, (least, most): Range) -> Option<String> {
    let bounds = [
        (least > i64::MIN).then(|| format!("{value} >= {least}")),
        (most < i64::MAX).then(|| format!("{value} <= {most}")),
    ];
    bounds.into_iter().flatten().reduce(|one, other| format!("{one} && {other}"))
}

fn range(contract: &Contract, path: &[&str]) -> Range {
    if let [name, .., last] = path
        && path.len() <= 3
        && let Some(list) = contract.lists.iter().find(|list| list.name == *name)
    {
        return match list.tallies.iter().find(|tally| tally.name == *last) {
            Some(tally) => of_tally(contract, list, tally),
            None => (list.least_count() as i64, list.max_items as i64),
        };
    }
    match in_contract(contract, path) {
        Some(("params", name)) => of_operand(contract, &Operand::Param(name.to_owned())),
        Some((fact, field)) => {
            of_operand(contract, &Operand::Fact { fact: fact.to_owned(), field: field.to_owned() })
        }
        None => ANY,
    }
}

fn of_operand(contract: &Contract, operand: &Operand) -> Range {
    if let Operand::Param(name) = operand
        && let Some(param @ Param { validators, .. }) = contract.param(name)
        && (param.scale.is_some() || param.kind == ParamType::Integer)
    {
        return scaled(contract, param.scale.as_ref(), &validators.min, &validators.max);
    }
    match contract.field(operand) {
        Some(field) if field.kind == FieldType::Integer => scaled(contract, None, &field.min, &field.max),
        Some(field) => match &field.scale {
            // Its currency is the record's, and no parameter's.
            Some(Scale::Currency(_)) => by_factors(&CURRENCY_SCALES, &field.min, &field.max),
            scale => scaled(contract, scale.as_ref(), &field.min, &field.max),
        },
        None => ANY,
    }
}

fn scaled(contract: &Contract, scale: Option<&Scale>, min: &Option<Decimal>, max: &Option<Decimal>) -> Range {
    let whole = |bound: &Option<Decimal>| bound.as_ref()?.to_i64();
    match scale {
        None => (whole(min).unwrap_or(i64::MIN), whole(max).unwrap_or(i64::MAX)),
        Some(Scale::Times(factor)) => by_factors(&[*factor], min, max),
        Some(Scale::Hundredths) => by_factors(&[1], min, max),
        Some(scale @ Scale::Currency(name)) => {
            let codes = Target::of_pack(contract).vocabulary(&["params", name]).unwrap_or_default();
            let factors: Vec<_> = codes.iter().filter_map(|code| scale.factor(Some(code)).ok()).collect();
            by_factors(if factors.is_empty() { &CURRENCY_SCALES } else { &factors }, min, max)
        }
    }
}

/// The range of an amount that is scaled by one of these factors. No amount is negative.
fn by_factors(factors: &[u64], min: &Option<Decimal>, max: &Option<Decimal>) -> Range {
    let times = |bound: &Option<Decimal>, factor: Option<&u64>| {
        bound.as_ref().filter(|bound| **bound >= Decimal::from(0))?.scaled_down(*factor?)
    };
    (times(min, factors.iter().min()).unwrap_or(0), times(max, factors.iter().max()).unwrap_or(i64::MAX))
}

/// A total that overflows is refused, so saturating loses nothing.
fn of_tally(contract: &Contract, list: &ListRule, tally: &Tally) -> Range {
    let times = |(a, b): Range, (c, d): Range| {
        let corners = [a.saturating_mul(c), a.saturating_mul(d), b.saturating_mul(c), b.saturating_mul(d)];
        corners.iter().fold((i64::MAX, i64::MIN), |(least, most), it| (least.min(*it), most.max(*it)))
    };
    let term = tally.factors.iter().map(|factor| of_operand(contract, factor)).fold((1, 1), times);
    let least_items = match tally.per.is_empty() {
        _ if !counts_every_item(contract, tally) => 0,
        true => list.least_count(),
        false => 1,
    };
    times(term, (least_items as i64, list.max_items as i64))
}

fn counts_every_item(contract: &Contract, tally: &Tally) -> bool {
    let is_required = |operand: &Operand| match operand {
        Operand::Param(name) => contract.param(name).is_some_and(|param| param.required),
        Operand::Fact { fact, .. } => {
            contract.fact(fact).is_some_and(|it| it.required)
                && contract.field(operand).is_some_and(|it| it.required)
        }
        _ => false,
    };
    tally.filters.is_empty() && tally.factors.iter().all(is_required)
}
