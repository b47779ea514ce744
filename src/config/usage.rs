//! How contracts and policies use each registry. That decides how strictly it is read.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use cedar_policy::pst::{BinaryOp, Clause, Effect, Expr, UnaryOp, Var};

use super::registry::{DenyKey, Role};
use super::{Config, Registry};
use crate::decide::{Contract, FactRule, Normalize, Operand, Policy, SEEN, SourceRef, attribute_path};

pub(super) fn record_usage(config: &mut Config) -> miette::Result<()> {
    let contracts: Vec<_> = config.contracts().cloned().collect();
    let mut by_policy = HashMap::new();
    for contract in &contracts {
        for fact in &contract.facts {
            if !fact.required && !by_policy.contains_key(&Arc::as_ptr(&contract.policy)) {
                by_policy.insert(Arc::as_ptr(&contract.policy), restricting_facts(&contract.policy)?);
            }
            let is_added_up =
                contract.lists.iter().flat_map(|list| &list.tallies).any(|it| it.reads(&fact.name));
            let restricts =
                by_policy.get(&Arc::as_ptr(&contract.policy)).is_some_and(|facts| facts.contains(&fact.name));
            miette::ensure!(
                !((restricts || is_added_up) && !fact.required && can_be_left_unseen(contract, fact)),
                "`{}`: a call could pass for lack of the fact `{}`, and the agent chooses what `{}` holds; make the \
                 fact required, or its key a critical parameter of that source",
                contract.action,
                fact.name,
                fact.source
            );
            let Some(registry) = config.registries.get_mut(&fact.source) else { continue };
            if restricts && !fact.required {
                miette::ensure!(
                    !fact.every,
                    "`{}`: a rule forbids when the fact `{}` exists, so with `every` one unlisted item would let a \
                     listed one through",
                    contract.action,
                    fact.name
                );
                add_deny_keys(registry, fact);
            } else if (fact.latest.is_some() || (is_added_up && !fact.required))
                && registry.role == Role::Lookup
            {
                registry.role = Role::History;
            }
        }
    }
    for (name, comparison) in comparisons(&contracts) {
        if let Some(registry) = config.registries.get_mut(name) {
            registry.compared_as = comparison;
        }
    }
    Ok(())
}

/// Whether an agent could make a fact absent by not listing its record.
fn can_be_left_unseen(contract: &Contract, fact: &FactRule) -> bool {
    let is_its_source =
        |source: &SourceRef| matches!(source, SourceRef::Registry { name, .. } if *name == fact.source);
    let key = if let Some((_, Operand::Param(name))) = &fact.by { contract.param(name) } else { None };
    fact.source.starts_with(SEEN)
        && !key.is_some_and(|key| key.critical && key.sources.iter().all(is_its_source))
}

/// How parameters compare their values with each registry's; exactly, if they disagree.
fn comparisons(contracts: &[Arc<Contract>]) -> BTreeMap<&str, Normalize> {
    let mut found = BTreeMap::new();
    for param in contracts.iter().flat_map(|contract| contract.checked_values()) {
        for source in &param.sources {
            let SourceRef::Registry { name, normalize } = source else { continue };
            let comparison = param.normalize.unwrap_or(*normalize);
            let known = found.entry(name.as_str()).or_insert(comparison);
            if *known != comparison {
                *known = Normalize::Exact;
            }
        }
    }
    found
}

fn add_deny_keys(registry: &mut Registry, fact: &FactRule) {
    let mut keys = registry.deny_keys().to_vec();
    let names = fact
        .by
        .iter()
        .map(|(name, _)| (name, fact.prefix))
        .chain(fact.also.iter().map(|(name, _)| (name, None)));
    for (name, prefix) in names {
        let Some(field) = fact.fields.iter().find(|field| field.name == *name) else { continue };
        match keys.iter_mut().find(|key| key.column == field.column) {
            Some(key) => key.prefixes.extend(prefix),
            None => keys.push(DenyKey {
                column: field.column.clone(),
                normalize: field.comparison(),
                prefixes: BTreeSet::from_iter(prefix),
            }),
        }
    }
    registry.role = Role::DenyList(keys);
}

/// The facts whose absence can let a call through, like `sanctioned` in `forbid … when { context has sanctioned }`.
fn restricting_facts(policy: &Policy) -> miette::Result<BTreeSet<String>> {
    let mut facts = BTreeSet::new();
    for rule in policy.policies().policies() {
        let rule = rule.to_pst().map_err(|error| miette::miette!("`{}`: {error}", rule.id()))?;
        let is_forbid = rule.body().effect == Effect::Forbid;
        for clause in rule.body().clauses() {
            match clause {
                Clause::When(expr) => collect(expr, is_forbid, &mut facts),
                Clause::Unless(expr) => collect(expr, !is_forbid, &mut facts),
            }
        }
    }
    Ok(facts)
}

/// `restricts` is whether the expression's being true makes the policy stricter.
fn collect(expr: &Expr, restricts: bool, facts: &mut BTreeSet<String>) {
    let tested = |expr: &Expr| match expr {
        Expr::HasAttr { attrs, .. } if let Some((Var::Context, path)) = attribute_path(expr) => {
            let is_tested = |at: usize| path.len().saturating_sub(attrs.len()) <= at;
            let of_call = path.first().filter(|_| is_tested(0)).map(|fact| (*fact).to_owned());
            // As in `context.payments.each has sanctioned`.
            let of_item = path.first().zip(path.get(2)).filter(|_| is_tested(2));
            Some(of_call.into_iter().chain(of_item.map(|(list, fact)| format!("{list}.{fact}"))).collect())
        }
        _ => None,
    };
    match expr {
        Expr::UnaryOp { op: UnaryOp::Not, expr } => collect(expr, !restricts, facts),
        Expr::BinaryOp { op: BinaryOp::And | BinaryOp::Or, left, right } => {
            collect(left, restricts, facts);
            collect(right, restricts, facts);
        }
        Expr::HasAttr { .. } if !restricts => {}
        // Inside anything else, such as an `if`, a test could work either way.
        _ => facts.extend(expr.reduce(&tested, &|one, other| [one, other].concat(), Vec::new())),
    }
}
