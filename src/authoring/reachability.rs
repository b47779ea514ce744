//! Whether any request can make a rule apply, found by trying the values that its conditions tell apart.
//!
//! A condition that is not modelled may be true or false, so a rule is called dead only if it is.

use std::collections::HashMap;
use std::sync::Arc;

use cedar_policy::pst::{BinaryOp, Expr, Literal, PatternElem, UnaryOp, Var};

use super::rules::{Rule, operands, subexpressions};
use super::schema::AttributeType;
use super::target::{Assume, Target};
use crate::decide::attribute_path;

/// How many partial requests are tried for one rule and tool. Past that, the rule counts as live.
const MAX_TRIES: usize = 20_000;
/// Stands for every text that the rule does not name.
const OTHER_TEXT: &str = "\u{0}other";
pub(super) const PRINCIPAL_ATTRIBUTES: [&str; 4] = ["name", "tenant", "scopes", "groups"];

#[derive(Clone, Debug, PartialEq)]
enum Value {
    Bool(bool),
    Long(i64),
    Text(String),
    Entity { kind: String, id: String },
    Set(Vec<Self>),
    Unmodelled,
}

enum Interruption {
    /// The rule reads an attribute that this request lacks.
    Missing,
    /// The outcome depends on something that has not been chosen yet.
    Choose(String, Vec<Value>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outcome {
    Applies,
    ReadsMissingAttribute,
}

/// Whether some request for the target gives the rule this outcome.
pub(super) fn is_possible(outcome: Outcome, rule: &Rule, target: &Target, assume: Assume) -> bool {
    satisfy(outcome, &rule.requirements(), target, assume)
}

/// Whether the rule's head, before its `when` and `unless`, covers the target.
pub(super) fn is_in_scope(rule: &Rule, target: &Target) -> bool {
    let scope: Vec<_> = rule.scope().into_iter().map(|expr| (expr, true)).collect();
    satisfy(Outcome::Applies, &scope, target, Assume::Little)
}

fn satisfy(outcome: Outcome, requirements: &[(Arc<Expr>, bool)], target: &Target, assume: Assume) -> bool {
    let (mut numbers, mut texts) = (vec![0], vec![OTHER_TEXT.to_owned()]);
    for expr in requirements.iter().flat_map(|(expr, _)| subexpressions(expr)) {
        match expr {
            Expr::Literal(Literal::Long(n)) => numbers.extend([n.saturating_sub(1), *n, n.saturating_add(1)]),
            Expr::Literal(Literal::String(text)) => texts.push(text.to_string()),
            Expr::Literal(Literal::EntityUID(entity)) => texts.push(entity.eid.to_string()),
            _ => {}
        }
    }
    let mut pending = vec![HashMap::new()];
    for _ in 0..MAX_TRIES {
        let Some(chosen) = pending.pop() else { return false };
        let request = PartialRequest { target, assume, numbers: &numbers, texts: &texts, chosen: &chosen };
        match request.meets(requirements) {
            Ok(true) if outcome == Outcome::Applies => return true,
            Err(Interruption::Missing) if outcome == Outcome::ReadsMissingAttribute => return true,
            Ok(_) | Err(Interruption::Missing) => {}
            Err(Interruption::Choose(name, values)) => pending.extend(values.into_iter().map(|value| {
                let mut next = chosen.clone();
                next.insert(name.clone(), value);
                next
            })),
        }
    }
    true
}

/// A request of which some parts have been chosen.
struct PartialRequest<'a> {
    target: &'a Target<'a>,
    assume: Assume,
    /// One value from each range that the rule's constants divide numbers and texts into.
    numbers: &'a [i64],
    texts: &'a [String],
    chosen: &'a HashMap<String, Value>,
}

impl PartialRequest<'_> {
    fn meets(&self, requirements: &[(Arc<Expr>, bool)]) -> Result<bool, Interruption> {
        for (expr, wanted) in requirements {
            if self.truth(expr)? != *wanted {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn choose(&self, name: String, values: impl FnOnce() -> Vec<Value>) -> Result<Value, Interruption> {
        self.chosen.get(&name).cloned().ok_or_else(|| Interruption::Choose(name, values()))
    }

    fn choose_flag(&self, name: String) -> Result<bool, Interruption> {
        Ok(self.choose(name, || vec![Value::Bool(false), Value::Bool(true)])? == Value::Bool(true))
    }

    fn choose_text(&self, name: String, known: Option<Vec<String>>) -> Result<Value, Interruption> {
        self.choose(name, || {
            known.unwrap_or_else(|| self.texts.to_vec()).into_iter().map(Value::Text).collect()
        })
    }

    fn truth(&self, expr: &Expr) -> Result<bool, Interruption> {
        match self.value(expr)? {
            Value::Bool(flag) => Ok(flag),
            _ => self.choose_flag(expr.to_string()),
        }
    }

    fn value(&self, expr: &Expr) -> Result<Value, Interruption> {
        let entity = |kind: &str, id: Value| match id {
            Value::Text(id) => Value::Entity { kind: kind.to_owned(), id },
            _ => Value::Unmodelled,
        };
        let contract = self.target.contract;
        Ok(match expr {
            Expr::Literal(Literal::Bool(flag)) => Value::Bool(*flag),
            Expr::Literal(Literal::Long(number)) => Value::Long(*number),
            Expr::Literal(Literal::String(text)) => Value::Text(text.to_string()),
            Expr::Literal(Literal::EntityUID(uid)) => {
                Value::Entity { kind: uid.ty.to_string(), id: uid.eid.to_string() }
            }
            Expr::Var(Var::Principal) => entity("Principal", self.read(&Var::Principal, &["name"])?),
            Expr::Var(Var::Action) => entity("Action", Value::Text(contract.action.clone())),
            Expr::Var(Var::Resource) => {
                let server = self.target.config.map(|_| vec![contract.server.clone()]);
                entity("Resource", self.choose_text("resource".to_owned(), server)?)
            }
            Expr::GetAttr { .. } if let Some((variable, path)) = attribute_path(expr) => {
                self.read(variable, &path)?
            }
            Expr::HasAttr { .. } if let Some((variable, path)) = attribute_path(expr) => {
                Value::Bool(self.has(variable, &path)?)
            }
            Expr::UnaryOp { op: UnaryOp::Not, expr } => Value::Bool(!self.truth(expr)?),
            Expr::BinaryOp { op: BinaryOp::And, left, right } => {
                Value::Bool(self.truth(left)? && self.truth(right)?)
            }
            Expr::BinaryOp { op: BinaryOp::Or, left, right } => {
                Value::Bool(self.truth(left)? || self.truth(right)?)
            }
            // No entity has tags.
            Expr::BinaryOp { op: BinaryOp::HasTag, .. } => Value::Bool(false),
            // The chosen values tell a variable from constants, and not from other variables.
            Expr::BinaryOp { op, left, right } if is_constant(left) || is_constant(right) => {
                compare(*op, &self.value(left)?, &self.value(right)?).map_or(Value::Unmodelled, Value::Bool)
            }
            Expr::IfThenElse { cond, then_expr, else_expr } => {
                self.value(if self.truth(cond)? { then_expr } else { else_expr })?
            }
            Expr::Set(items) => {
                Value::Set(items.iter().map(|item| self.value(item)).collect::<Result<_, _>>()?)
            }
            Expr::Is { expr, entity_type, in_expr: None } => match self.value(expr)? {
                Value::Entity { kind, .. } => Value::Bool(kind == entity_type.to_string()),
                _ => Value::Unmodelled,
            },
            Expr::Like { expr, pattern } => match (self.value(expr)?, attribute_path(expr)) {
                (Value::Text(text), Some((Var::Context, path)))
                    if self.target.vocabulary(&path).is_some() =>
                {
                    is_like(&text, pattern).map_or(Value::Unmodelled, Value::Bool)
                }
                _ => Value::Unmodelled,
            },
            _ => {
                operands(expr).into_iter().try_for_each(|operand| self.value(operand).map(drop))?;
                Value::Unmodelled
            }
        })
    }

    fn has(&self, variable: &Var, path: &[&str]) -> Result<bool, Interruption> {
        if *variable != Var::Context {
            return Ok(
                *variable == Var::Principal && matches!(path, [name] if PRINCIPAL_ATTRIBUTES.contains(name))
            );
        }
        let attributes = self.target.attributes(path);
        for (depth, attribute) in attributes.iter().enumerate() {
            if !attribute.required && !self.choose_flag(format!("has {:?}", path.get(..=depth)))? {
                return Ok(false);
            }
        }
        Ok(attributes.len() == path.len())
    }

    fn read(&self, variable: &Var, path: &[&str]) -> Result<Value, Interruption> {
        if !self.has(variable, path)? {
            return Err(Interruption::Missing);
        }
        let name = format!("{variable:?} {path:?}");
        if *variable == Var::Principal {
            let only = self.target.only_principal().filter(|_| self.assume == Assume::ThisConfig);
            return match path {
                ["name"] => self.choose_text(name, only.map(|principal| vec![principal.to_owned()])),
                ["tenant"] => self.choose_text(name, None),
                _ => Ok(Value::Unmodelled),
            };
        }
        match self.target.attributes(path).last().map(|attribute| &attribute.kind) {
            Some(AttributeType::Text | AttributeType::TrustedOrigin) => {
                self.choose_text(name, self.target.texts(path, self.assume))
            }
            Some(AttributeType::Integer | AttributeType::Amount | AttributeType::Level) => {
                self.choose(name, || {
                    self.target
                        .numbers(path)
                        .unwrap_or_else(|| self.numbers.to_vec())
                        .into_iter()
                        .filter(|number| {
                            *number >= 0 || self.assume == Assume::Little || !self.target.is_charge(path)
                        })
                        .map(Value::Long)
                        .collect()
                })
            }
            Some(AttributeType::Boolean) => self.choose_flag(name).map(Value::Bool),
            _ => Ok(Value::Unmodelled),
        }
    }
}

fn is_constant(expr: &Expr) -> bool {
    match expr {
        Expr::Set(items) => items.iter().all(|item| is_constant(item)),
        other => matches!(other, Expr::Literal(_)),
    }
}

fn compare(op: BinaryOp, left: &Value, right: &Value) -> Option<bool> {
    let is_scalar = |value: &Value| !matches!(value, Value::Set(_) | Value::Unmodelled);
    let holds = |items: &[Value], item: &Value| {
        items.iter().chain([item]).all(is_scalar).then(|| items.contains(item))
    };
    match (op, left, right) {
        (BinaryOp::Contains, Value::Set(items), item) | (BinaryOp::In, item, Value::Set(items)) => {
            holds(items, item)
        }
        _ if !is_scalar(left) || !is_scalar(right) => None,
        // No entity has a parent, so `in` is equality.
        (BinaryOp::Eq | BinaryOp::In, ..) => Some(left == right),
        (BinaryOp::NotEq, ..) => Some(left != right),
        (BinaryOp::Less, Value::Long(left), Value::Long(right)) => Some(left < right),
        (BinaryOp::LessEq, Value::Long(left), Value::Long(right)) => Some(left <= right),
        (BinaryOp::Greater, Value::Long(left), Value::Long(right)) => Some(left > right),
        (BinaryOp::GreaterEq, Value::Long(left), Value::Long(right)) => Some(left >= right),
        _ => None,
    }
}

fn is_like(text: &str, pattern: &[PatternElem]) -> Option<bool> {
    let part = |element: &PatternElem| match element {
        PatternElem::Char(c) => regex::escape(&c.to_string()),
        PatternElem::Wildcard => ".*".to_owned(),
    };
    Some(
        regex::Regex::new(&format!("(?s)^{}$", pattern.iter().map(part).collect::<String>()))
            .ok()?
            .is_match(text),
    )
}
