//! A policy's rules as syntax: their conditions, what those read, and copies that differ in one place.

use std::collections::BTreeMap;
use std::sync::Arc;

use cedar_policy::pst::{self, ActionConstraint, BinaryOp, Clause, Effect, Expr, UnaryOp, Var};
use cedar_policy::{Entities, EvalResult, PolicySet, Request, eval_expression};
use miette::IntoDiagnostic;

use crate::decide::{Policy, attribute_path};

/// One `permit` or `forbid`.
#[derive(Clone)]
pub(super) struct Rule(pub(super) pst::Template);

/// A part of a rule with no `&&`, `||` or `!` at its top.
pub(super) struct Condition {
    pub(super) expr: Arc<Expr>,
    /// The value that it has when it lets more calls through.
    pub(super) lenient: bool,
    /// The rule's clause, and the route down to it: `true` takes the right-hand operand.
    clause: usize,
    route: Vec<bool>,
}

pub(super) fn rules(policy: &Policy) -> miette::Result<Vec<Rule>> {
    policy
        .policies()
        .policies()
        .map(|rule| Ok(Rule(rule.to_pst().into_diagnostic()?.body().clone())))
        .collect()
}

pub(super) fn policy_set(rules: impl IntoIterator<Item = cedar_policy::Policy>) -> miette::Result<PolicySet> {
    PolicySet::from_policies(rules).into_diagnostic()
}

impl Rule {
    pub(super) fn id(&self) -> &str {
        &self.0.id.0
    }

    pub(super) fn is_permit(&self) -> bool {
        self.0.effect == Effect::Permit
    }

    pub(super) fn reason(&self) -> Option<&str> {
        self.0.annotations.get("reason").map(|reason| reason.as_str())
    }

    pub(super) fn covers(&self, action: &str) -> bool {
        match &self.0.action {
            ActionConstraint::Any => true,
            ActionConstraint::Eq(only) => only.eid == action,
            ActionConstraint::In(listed) => listed.iter().any(|listed| listed.eid == action),
        }
    }

    /// What the rule's head asks of the principal, the action and the resource.
    pub(super) fn scope(&self) -> Vec<Arc<Expr>> {
        use pst::{EntityOrSlot::Entity, PrincipalConstraint as P, ResourceConstraint as R};
        let (principal_type, principal) = match &self.0.principal {
            P::Eq(Entity(uid)) | P::In(Entity(uid)) => (None, Some(uid)),
            P::IsIn(kind, Entity(uid)) => (Some(kind), Some(uid)),
            P::Is(kind) => (Some(kind), None),
            _ => (None, None),
        };
        let (resource_type, resource) = match &self.0.resource {
            R::Eq(Entity(uid)) | R::In(Entity(uid)) => (None, Some(uid)),
            R::IsIn(kind, Entity(uid)) => (Some(kind), Some(uid)),
            R::Is(kind) => (Some(kind), None),
            _ => (None, None),
        };
        let actions = match &self.0.action {
            ActionConstraint::Any => None,
            ActionConstraint::Eq(only) => Some(std::slice::from_ref(only)),
            ActionConstraint::In(listed) => Some(listed.as_slice()),
        };
        let is_among = |variable, uids: &[pst::EntityUID]| {
            let literals =
                uids.iter().map(|uid| Arc::new(Expr::Literal(pst::Literal::EntityUID(uid.clone()))));
            let (left, right) = (Arc::new(Expr::Var(variable)), Arc::new(Expr::Set(literals.collect())));
            Expr::BinaryOp { op: BinaryOp::In, left, right }
        };
        let is_of = |variable, kind: &pst::EntityType| Expr::Is {
            expr: Arc::new(Expr::Var(variable)),
            entity_type: kind.clone(),
            in_expr: None,
        };
        let parts = [
            actions.map(|actions| is_among(Var::Action, actions)),
            resource.map(|uid| is_among(Var::Resource, std::slice::from_ref(uid))),
            principal.map(|uid| is_among(Var::Principal, std::slice::from_ref(uid))),
            resource_type.map(|kind| is_of(Var::Resource, kind)),
            principal_type.map(|kind| is_of(Var::Principal, kind)),
        ];
        parts.into_iter().flatten().map(Arc::new).collect()
    }

    /// Its scope and its clauses, each with the value that it must have for the rule to apply.
    pub(super) fn requirements(&self) -> Vec<(Arc<Expr>, bool)> {
        let clauses = self.0.clauses().iter().map(|clause| match clause {
            Clause::When(expr) => (Arc::clone(expr), true),
            Clause::Unless(expr) => (Arc::clone(expr), false),
        });
        self.scope().into_iter().map(|expr| (expr, true)).chain(clauses).collect()
    }

    pub(super) fn to_policy(&self) -> miette::Result<cedar_policy::Policy> {
        let policy = pst::StaticPolicy::try_from(self.0.clone()).into_diagnostic()?;
        cedar_policy::Policy::from_pst(policy.into()).into_diagnostic()
    }

    /// The value that a clause has when it lets more calls through.
    fn lenient<'a>(&self, clause: &'a Clause) -> (&'a Arc<Expr>, bool) {
        match clause {
            Clause::When(expr) => (expr, self.is_permit()),
            Clause::Unless(expr) => (expr, !self.is_permit()),
        }
    }

    pub(super) fn conditions(&self) -> Vec<Condition> {
        let mut found = Vec::new();
        for (clause, (expr, lenient)) in
            self.0.clauses().iter().map(|clause| self.lenient(clause)).enumerate()
        {
            let mut left = vec![Condition { expr: Arc::clone(expr), lenient, clause, route: Vec::new() }];
            while let Some(at) = left.pop() {
                let below = |expr: &Arc<Expr>, takes_right: bool, lenient| {
                    let route = at.route.iter().copied().chain([takes_right]).collect();
                    Condition { expr: Arc::clone(expr), lenient, clause, route }
                };
                match &*at.expr {
                    Expr::UnaryOp { op: UnaryOp::Not, expr } => left.push(below(expr, false, !at.lenient)),
                    Expr::BinaryOp { op: BinaryOp::And | BinaryOp::Or, left: first, right } => {
                        left.extend([below(right, true, at.lenient), below(first, false, at.lenient)]);
                    }
                    _ => found.push(at),
                }
            }
        }
        found
    }

    /// The rule with `new` in a condition's place.
    pub(super) fn replacing(&self, condition: &Condition, new: Expr) -> miette::Result<Self> {
        self.editing(condition, |clause, _| replace(clause, &condition.route, &new))
    }

    /// The rule with the condition's whole clause lenient wherever the condition is false.
    pub(super) fn lenient_without(&self, condition: &Condition) -> miette::Result<Self> {
        self.editing(condition, |clause, lenient| {
            let (guard, right) = (Arc::clone(&condition.expr), Arc::clone(clause));
            let absent = Arc::new(Expr::UnaryOp { op: UnaryOp::Not, expr: Arc::clone(&guard) });
            let (op, left) = if lenient { (BinaryOp::Or, absent) } else { (BinaryOp::And, guard) };
            Arc::new(Expr::BinaryOp { op, left, right })
        })
    }

    fn editing(
        &self,
        condition: &Condition,
        edit: impl Fn(&Arc<Expr>, bool) -> Arc<Expr>,
    ) -> miette::Result<Self> {
        let clauses = self.0.clauses().iter().enumerate().map(|(position, clause)| {
            let (expr, lenient) = self.lenient(clause);
            match clause {
                _ if position != condition.clause => clause.clone(),
                Clause::When(_) => Clause::When(edit(expr, lenient)),
                Clause::Unless(_) => Clause::Unless(edit(expr, lenient)),
            }
        });
        self.0.clone().try_with_clauses(clauses).map(Self).into_diagnostic()
    }
}

fn replace(expr: &Arc<Expr>, route: &[bool], new: &Expr) -> Arc<Expr> {
    Arc::new(match (route.split_first(), &**expr) {
        (Some((_, rest)), Expr::UnaryOp { op, expr }) => {
            Expr::UnaryOp { op: *op, expr: replace(expr, rest, new) }
        }
        (Some((false, rest)), Expr::BinaryOp { op, left, right }) => {
            Expr::BinaryOp { op: *op, left: replace(left, rest, new), right: Arc::clone(right) }
        }
        (Some((true, rest)), Expr::BinaryOp { op, left, right }) => {
            Expr::BinaryOp { op: *op, left: Arc::clone(left), right: replace(right, rest, new) }
        }
        _ => new.clone(),
    })
}

pub(super) fn operands(expr: &Expr) -> Vec<&Expr> {
    match expr {
        Expr::UnaryOp { expr, .. }
        | Expr::GetAttr { expr, .. }
        | Expr::HasAttr { expr, .. }
        | Expr::Like { expr, .. } => vec![expr],
        Expr::BinaryOp { left, right, .. } => vec![left, right],
        Expr::Is { expr, in_expr, .. } => [expr].into_iter().chain(in_expr).map(Arc::as_ref).collect(),
        Expr::IfThenElse { cond, then_expr, else_expr } => vec![cond, then_expr, else_expr],
        Expr::Set(items) => items.iter().map(Arc::as_ref).collect(),
        Expr::Record(fields) => fields.values().map(Arc::as_ref).collect(),
        Expr::VariadicOp { left, rights, .. } => [left].into_iter().chain(rights).map(Arc::as_ref).collect(),
        _ => Vec::new(),
    }
}

/// The expression, and every one inside it.
pub(super) fn subexpressions(expr: &Expr) -> Vec<&Expr> {
    let (mut found, mut pending) = (Vec::new(), vec![expr]);
    while let Some(next) = pending.pop() {
        found.push(next);
        pending.extend(operands(next));
    }
    found
}

impl Condition {
    /// The attributes that it reads or tests with `has`.
    pub(super) fn reads(&self) -> Vec<Expr> {
        let whole = |expr: &Expr| attribute_path(expr).map(|_| vec![expr.clone()]);
        self.expr.reduce(&whole, &|first, second| [first, second].concat(), Vec::new())
    }
}

/// One request, as Cedar gets it.
pub(super) struct EvaluatedRequest(pub(super) Request, pub(super) Entities);

impl EvaluatedRequest {
    /// `None` when it reads something that is absent.
    pub(super) fn evaluate(&self, expr: &Expr) -> Option<EvalResult> {
        eval_expression(&self.0, &self.1, &expr.to_string().parse().ok()?).ok()
    }

    /// Whether all of the rule's clauses hold.
    pub(super) fn matches(&self, rule: &Rule) -> bool {
        rule.0.clauses().iter().all(|clause| match clause {
            Clause::When(expr) => self.evaluate(expr) == Some(EvalResult::Bool(true)),
            Clause::Unless(expr) => self.evaluate(expr) == Some(EvalResult::Bool(false)),
        })
    }

    /// The value of all that these conditions read.
    pub(super) fn values<'a>(
        &self,
        conditions: impl IntoIterator<Item = &'a Condition>,
    ) -> BTreeMap<String, String> {
        let reads = conditions.into_iter().flat_map(Condition::reads);
        reads.filter_map(|read| Some((read.to_string(), shown(&self.evaluate(&read)?)))).collect()
    }
}

fn shown(value: &EvalResult) -> String {
    // A time that the solver chose is written as a distance from 1970.
    let as_time = |text: &str| {
        let (_, offset) = text.split_once("duration(\"")?;
        jiff::Timestamp::from_millisecond(offset.split_once("ms")?.0.parse().ok()?).ok()
    };
    match value {
        EvalResult::ExtensionValue(text)
            if text.contains("datetime(")
                && let Some(time) = as_time(text) =>
        {
            format!("datetime(\"{time}\")")
        }
        other => other.to_string(),
    }
}
