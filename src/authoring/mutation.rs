//! Weakening a policy in one place at a time, to see whether its cases would notice.

use std::sync::Arc;

use cedar_policy::pst::{ActionConstraint, BinaryOp, Expr, Literal};
use cedar_policy::{ValidationMode, Validator};
use serde::Serialize;

use super::cases::CaseResult;
use super::list_mutation::loosen_bounds;
use super::rules::{Condition, Rule, policy_set, rules};
use super::{Cases, Decision, StandalonePack};
use crate::decide::{Policy, Stage};

#[derive(Serialize)]
pub(crate) struct Mutant {
    pub(crate) name: String,
    #[serde(flatten)]
    pub(crate) fate: MutantOutcome,
}

#[derive(Serialize)]
#[serde(tag = "fate", rename_all = "snake_case")]
pub(crate) enum MutantOutcome {
    Caught { by: String },
    Equivalent { because: String },
    Survived,
}

/// What was done to a rule, and what is left of it.
type Weakening = (String, Option<Rule>);

/// The cases must pass. One catches a mutant by getting another decision; another reason is not enough.
pub(crate) async fn mutate(standalone: &StandalonePack, cases: &Cases) -> miette::Result<Vec<Mutant>> {
    let validator = Validator::new(standalone.contexts.schema()?);
    let mut tried = loosen_bounds(&standalone.pack, cases).await?;
    for rule in rules(&standalone.policy)? {
        let others =
            standalone.policy.policies().policies().filter(|other| other.id().to_string() != rule.id());
        let others: Vec<_> = others.cloned().collect();
        // The cases that name the rule are the likeliest to notice, so they go first.
        let mut results: Vec<_> = cases.results.iter().filter(|result| result.meets(&rule)).collect();
        results.sort_by_key(|result| !result.policies().iter().any(|id| id == rule.id()));
        for (change, weakened) in weakenings(&rule, &validator)? {
            let weakened = weakened.as_ref().map(Rule::to_policy).transpose()?;
            let policy = Policy::new(policy_set(others.iter().cloned().chain(weakened))?);
            let caught_by = results.iter().find(|result| result.notices(&policy));
            tried.push((format!("{}: {change}", rule.id()), caught_by.map(|result| result.name.clone())));
        }
    }
    let mutant = |(name, caught_by): (String, Option<String>)| {
        let fate = match (caught_by, cases.equivalent.get(&*name)) {
            (Some(by), _) => MutantOutcome::Caught { by },
            (None, Some(because)) if !because.trim().is_empty() => {
                MutantOutcome::Equivalent { because: because.clone() }
            }
            (None, _) => MutantOutcome::Survived,
        };
        Mutant { name, fate }
    };
    let mutants: Vec<_> = tried.into_iter().map(mutant).collect();
    let is_needed = |name: &str| {
        mutants
            .iter()
            .any(|mutant| mutant.name == name && !matches!(mutant.fate, MutantOutcome::Caught { .. }))
    };
    match cases.equivalent.keys().find(|name| !is_needed(name.get_ref())) {
        Some(stale) => Err(cases
            .document
            .mistake(stale.span(), "there is no such mutant, or a case catches it; remove this")),
        None => Ok(mutants),
    }
}

impl CaseResult {
    fn meets(&self, rule: &Rule) -> bool {
        let got_to_policy =
            self.result.outcome.as_ref().err().is_none_or(|denial| denial.stage() == Stage::Policy);
        got_to_policy
            && self.result.resolved.as_ref().is_some_and(|call| rule.covers(&call.contract().action))
    }

    fn policies(&self) -> &[String] {
        self.result.outcome.as_ref().map_or_else(|denial| &denial.policies, |ruling| &ruling.policies)
    }

    fn notices(&self, mutant: &Policy) -> bool {
        let outcome = self.result.under(mutant);
        outcome.is_some_and(|outcome| Decision::of(&outcome) != self.decision)
    }
}

fn weakenings(rule: &Rule, validator: &Validator) -> miette::Result<Vec<Weakening>> {
    let mut found = Vec::new();
    if !rule.is_permit() {
        found.push(("removed".to_owned(), None));
        found.extend(without_each_action(rule));
    }
    for condition in rule.conditions() {
        let Condition { expr, lenient, .. } = &condition;
        // Making a `has` true would only make the next condition fail.
        if *lenient && matches!(**expr, Expr::HasAttr { .. }) {
            found.push((format!("`{expr}` is not needed"), Some(rule.lenient_without(&condition)?)));
            continue;
        }
        let fixed = rule.replacing(&condition, Expr::Literal(Literal::Bool(*lenient)))?;
        found.push((format!("`{expr}` is always {lenient}"), Some(fixed)));
        if let Some(moved) = off_by_one(&condition).map(|moved| rule.replacing(&condition, moved)).transpose()?
            // One cannot be added to a time.
            && validator.validate(&policy_set([moved.to_policy()?])?, ValidationMode::Strict).validation_passed()
        {
            found.push((format!("`{expr}` is off by one"), Some(moved)));
        }
    }
    Ok(found)
}

fn without_each_action(rule: &Rule) -> Vec<Weakening> {
    let ActionConstraint::In(actions) = &rule.0.action else { return Vec::new() };
    let without = |left_out: &cedar_policy::pst::EntityUID| {
        let mut narrowed = rule.clone();
        narrowed.0.action =
            ActionConstraint::In(actions.iter().filter(|other| *other != left_out).cloned().collect());
        (format!("not for {}", left_out.eid), Some(narrowed))
    };
    actions.iter().filter(|_| actions.len() > 1).map(without).collect()
}

/// The comparison with its boundary moved by the least step, towards leniency.
fn off_by_one(condition: &Condition) -> Option<Expr> {
    use BinaryOp::{Add, Greater, GreaterEq, Less, LessEq, Sub};
    let Expr::BinaryOp { op, left, right } = &*condition.expr else { return None };
    let one = || Arc::new(Expr::Literal(Literal::Long(1)));
    let shifted = |op| Arc::new(Expr::BinaryOp { op, left: Arc::clone(right), right: one() });
    let (op, right) = match (op, condition.lenient) {
        (Less, true) => (LessEq, Arc::clone(right)),
        (Greater, true) => (GreaterEq, Arc::clone(right)),
        (LessEq, false) => (Less, Arc::clone(right)),
        (GreaterEq, false) => (Greater, Arc::clone(right)),
        (LessEq, true) | (Greater, false) => (*op, shifted(Add)),
        (GreaterEq, true) | (Less, false) => (*op, shifted(Sub)),
        _ => return None,
    };
    Some(Expr::BinaryOp { op, left: Arc::clone(left), right })
}
