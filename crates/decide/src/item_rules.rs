//! Rules that read `context.LIST.each` or `context.LIST.previous`. Cedar has no loops, so such a rule is
//! evaluated once for each item, and the call is forbidden if it applies to any.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use cedar_policy::pst::{self, ActionConstraint, Clause, Effect, Expr, Var};
use cedar_policy::{PolicySet, PolicySetError};

use super::{ListRule, Policy, Terms};

/// The attributes of a list that change from item to item.
pub const EACH: &str = "each";
pub const PREVIOUS: &str = "previous";

/// The variable and the attributes of an expression like `context.vendor.iban` or `context.vendor has phone`.
pub fn attribute_path(expr: &Expr) -> Option<(&Var, Vec<&str>)> {
    let (inner, names): (_, Vec<&str>) = match expr {
        Expr::Var(variable) => return Some((variable, Vec::new())),
        Expr::GetAttr { expr, attr } => (expr, vec![attr]),
        Expr::HasAttr { expr, attrs } => (expr, attrs.iter().map(|name| name.as_str()).collect()),
        _ => return None,
    };
    attribute_path(inner).map(|(variable, path)| (variable, [path, names].concat()))
}

/// The attributes of `context` whose items the rule reads. Only a contract can say which of them are lists.
pub fn items_read_by(rule: &pst::Template) -> BTreeSet<String> {
    let read = |expr: &Expr| {
        attribute_path(expr).map(|(variable, path)| match (variable, path.as_slice()) {
            (Var::Context, [list, EACH | PREVIOUS, ..]) => vec![(*list).to_owned()],
            _ => Vec::new(),
        })
    };
    let of_clause = |(Clause::When(expr) | Clause::Unless(expr)): &Clause| {
        expr.reduce(&read, &|one, other| [one, other].concat(), Vec::new())
    };
    rule.clauses().iter().flat_map(of_clause).collect()
}

/// The rules that may be about items, by id.
#[derive(Debug, Default)]
pub(super) struct ItemRules(HashMap<String, (pst::Template, BTreeSet<String>)>);

impl ItemRules {
    pub(super) fn of(policies: &PolicySet) -> Self {
        let found = policies.policies().filter_map(|policy| {
            let rule = policy.to_pst().ok()?.body().clone();
            let lists = items_read_by(&rule);
            (!lists.is_empty()).then(|| (policy.id().to_string(), (rule, lists)))
        });
        Self(found.collect())
    }
}

impl Policy {
    fn lists_read_by<'a>(&self, id: &str, terms: &'a Terms) -> Vec<&'a ListRule> {
        let Some((rule, names)) = self.item_rules.0.get(id) else { return Vec::new() };
        let covers = match &rule.action {
            ActionConstraint::Any => true,
            ActionConstraint::Eq(only) => only.eid == terms.action,
            ActionConstraint::In(listed) => listed.iter().any(|listed| listed.eid == terms.action),
        };
        terms.lists.iter().filter(|list| covers && names.contains(&list.name)).collect()
    }

    pub(super) fn check_item_rules(&self, terms: &Terms) -> Result<(), String> {
        for (id, (rule, _)) in &self.item_rules.0 {
            match self.lists_read_by(id, terms).as_slice() {
                [list, ..] if rule.effect == Effect::Permit => {
                    return Err(format!(
                        "the permit `{id}` reads the items of `{}`, which only a forbid may; put that condition in \
                         a `forbid … unless {{ … }}`",
                        list.name
                    ));
                }
                [one, other, ..] => {
                    return Err(format!(
                        "the rule `{id}` reads the items of both `{}` and `{}`; to pair them by position, make \
                         them one list",
                        one.name, other.name
                    ));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The rules about the whole call, or those about each item of `list`.
    pub(super) fn rules_about(
        &self,
        list: Option<&ListRule>,
        terms: &Terms,
    ) -> Result<Cow<'_, PolicySet>, Box<PolicySetError>> {
        if terms.lists.is_empty() {
            return Ok(Cow::Borrowed(self.policies()));
        }
        let rules = self.policies().policies().filter(|rule| {
            let read = self.lists_read_by(rule.id().as_ref(), terms);
            read.first().map(|it| &it.name) == list.map(|it| &it.name)
        });
        Ok(Cow::Owned(PolicySet::from_policies(rules.cloned())?))
    }
}
