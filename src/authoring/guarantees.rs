//! What the gateway keeps true of every request for an action, and types do not say. Proofs assume it.

use super::schema::{Attribute, AttributeType, in_contract, quoted};
use super::target::Target;
use crate::decide::{Contract, Decimal, FieldType, ListRule, Operand, Param, ParamType, Scale, Tally};

/// The least and the greatest value of a number.
type Range = (i64, i64);

const ANY: Range = (i64::MIN, i64::MAX);
/// The least and the greatest number of minor units that a currency has.
const CURRENCY_SCALES: [u64; 2] = [1, 10_000];

/// As a Cedar condition.
pub(super) fn guarantees(contract: &Contract, context: &[Attribute]) -> String {
    let charged = contract.budget_param.as_deref().and_then(|name| contract.param(name));
    let charge = charged.filter(|param| param.required && !param.path.is_plural());
    let charge = charge.map(|param| format!("context.charge == context.params[{}]", quoted(&param.name)));
    let totals =
        contract.budgets.iter().map(|it| format!("context.totals[{}] >= context.charge", quoted(&it.name)));
    let of_lists = contract.lists.iter().flat_map(|list| of_list(contract, list));
    let of_values = invariant(&Target::of_pack(contract), &[], context);
    of_values.into_iter().chain(charge).chain(totals).chain(of_lists).collect::<Vec<_>>().join(" && ")
}

fn written(path: &[&str]) -> String {
    path.iter().fold("context".to_owned(), |text, name| format!("{text}[{}]", quoted(name)))
}

fn invariant(target: &Target, outer: &[&str], attributes: &[Attribute]) -> Option<String> {
    let of_attribute = |Attribute { name, kind, required }: &Attribute| {
        let path = [outer, &[name.as_str()]].concat();
        let value = written(&path);
        let holds = match kind {
            AttributeType::TrustedOrigin => format!("{value} != \"untrusted\""),
            AttributeType::Level => between(&value, (0, 2))?,
            AttributeType::Integer => between(&value, range(target.contract, &path))?,
            AttributeType::Amount => {
                let (least, most) = range(target.contract, &path);
                between(&value, (least.max(0), most))?
            }
            AttributeType::Time => {
                format!(
                    "{value} >= datetime(\"0000-01-01\") && {value} <= datetime(\"9999-12-31T23:59:59.999Z\")"
                )
            }
            // An `enum` admits every spelling of a number.
            AttributeType::Text if path.contains(&"params") => {
                let words = target.vocabulary(&path)?;
                let words = words.iter().map(|word| Decimal::parse(word).is_none().then(|| quoted(word)));
                format!("[{}].contains({value})", words.collect::<Option<Vec<_>>>()?.join(", "))
            }
            AttributeType::Record(inner) => invariant(target, &path, inner)?,
            AttributeType::Text | AttributeType::Boolean | AttributeType::Set(_) => return None,
        };
        Some(if *required {
            format!("({holds})")
        } else {
            format!("(if {} has {} then {holds} else true)", written(outer), quoted(name))
        })
    };
    let conditions: Vec<_> = attributes.iter().filter_map(of_attribute).collect();
    (!conditions.is_empty()).then(|| conditions.join(" && "))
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

/// How a list's totals relate to its count, to each item and to the charge.
fn of_list(contract: &Contract, list: &ListRule) -> Vec<String> {
    let (whole, count) = (written(&[&list.name]), written(&[&list.name, "count"]));
    let mut found = vec![format!("(({count} > 0) == ({whole} has first && {whole} has last))")];
    for tally in list.tallies.iter().filter(|tally| tally.per.is_empty()) {
        let total = written(&[&list.name, &tally.name]);
        found.push(format!("({count} > 0 || {total} == 0)"));
        let value = match tally.factors.as_slice() {
            [] => {
                found.push(format!("{total} <= {count}"));
                continue;
            }
            [value] if counts_every_item(contract, tally) && of_operand(contract, value).0 >= 0 => value,
            _ => continue,
        };
        let item = match value {
            Operand::Param(name) if list.params.contains(name) => ["params", list.short_name(name)],
            Operand::Fact { fact, field } if list.short_name(fact) != fact => [list.short_name(fact), field],
            _ => continue,
        };
        let item = written(&[&[list.name.as_str(), "each"][..], &item].concat());
        found.push(format!("({count} == 0 || {total} >= {item})"));
        if matches!(value, Operand::Param(name) if Some(name) == contract.budget_param.as_ref()) {
            found.push(format!("context.charge == {total}"));
        }
    }
    found
}
