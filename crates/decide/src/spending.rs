//! Which earlier charges count against a named budget.
//!
//! A charge is stored with the [`ChargeTerms`] under which it was made, not under a budget's name. It
//! counts against a budget if it fits that budget as it is now, or as it was then. So no edit takes a
//! charge out of a total before its window ends; only a higher limit makes room.

use std::collections::BTreeSet;

use intentplane_readers::json::Json;
use intentplane_readers::text::folded_principal;
use serde::{Deserialize, Serialize};

use super::effect::folded;
use super::operation::keyed_hash;
use super::{Budget, Contract, Operand, Owner, Resolved, Scale, Schedule, Span, ToolName};

/// What a stored total adds up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TotalOf {
    Everything,
    /// Calls with this value of a budget's `per`, such as one payee.
    Value(Option<String>),
    /// Calls under the mandate with this id.
    Mandate(String),
    /// This principal's calls under any mandate that has groups, so that roles' budgets can add them up.
    Person(String),
}

impl TotalOf {
    /// Keyed, so that the store neither holds a payee nor confirms a guess of one.
    pub fn hash(&self, key: &[u8]) -> String {
        let (kind, value) = match self {
            Self::Everything => ("everything", None),
            Self::Value(value) => ("value", value.as_deref().map(folded)),
            Self::Mandate(id) => ("mandate", Some(id.clone())),
            Self::Person(name) => ("person", Some(folded_principal(name))),
        };
        keyed_hash(&Json::of(&(kind, value)), key)
    }
}

/// A budget without its limit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct BudgetScope {
    name: String,
    span: Span,
    per: Option<String>,
    shared: bool,
}

impl BudgetScope {
    fn of(budget: &Budget) -> Self {
        let per = budget.per.as_ref().map(Operand::to_string);
        Self { name: budget.name.clone(), span: budget.span, per, shared: budget.shared }
    }
}

/// A role as it was when a charge was made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RoleScope {
    pub name: String,
    pub span: Span,
    /// The groups through which the person had it.
    pub groups: BTreeSet<String>,
}

/// Who spends, and in which unit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spender {
    pub owner: Owner,
    pub currency: Option<String>,
    /// How many scaled units make a whole one.
    pub scale: u64,
}

impl Spender {
    /// A call that names no currency could be in any.
    pub fn is_in_other_currency(&self, other: &Self) -> bool {
        self.currency.as_ref().zip(other.currency.as_ref()).is_some_and(|(own, theirs)| own != theirs)
    }
}

/// What all charges in one stored total have in common.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChargeTerms {
    pub tool: ToolName,
    pub spender: Spender,
    /// For a [`TotalOf::Value`], the `per` that has this value.
    per: Option<String>,
    /// The budgets that covered the tool, and the names of those that did not.
    budgets: Vec<BudgetScope>,
    other_budgets: BTreeSet<String>,
    /// For a [`TotalOf::Person`], their roles that covered the tool.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub roles: Vec<RoleScope>,
    /// Whether the charges were made under store format 1.
    pub is_imported: bool,
    /// A standing order has totals of its own. This is its schedule and its mandate's id.
    pub standing_order: Option<(Schedule, String)>,
}

impl ChargeTerms {
    /// `contract` is the tool's own, if the config has one.
    pub(super) fn new(
        tool: ToolName,
        spender: Spender,
        contract: Option<&Contract>,
        all: &[&Contract],
    ) -> Self {
        let budgets: Vec<_> = contract.iter().flat_map(|it| &it.budgets).map(BudgetScope::of).collect();
        let names =
            all.iter().filter(|_| contract.is_some()).flat_map(|it| &it.budgets).map(|it| it.name.clone());
        let other_budgets = names.filter(|name| budgets.iter().all(|own| own.name != *name)).collect();
        let (per, roles, standing_order) = (None, Vec::new(), None);
        Self { tool, spender, per, budgets, other_budgets, roles, is_imported: false, standing_order }
    }

    /// The totals that a charge adds to. `value_of` gives nothing for a `per` whose value is not known.
    pub(super) fn totals(
        self,
        mandate: &str,
        contract: Option<&Contract>,
        value_of: impl Fn(&Operand) -> Option<TotalOf>,
    ) -> Vec<(TotalOf, Self)> {
        let mut totals = Vec::new();
        for per in contract.iter().flat_map(|it| &it.budgets).filter_map(|budget| budget.per.as_ref()) {
            let total = value_of(per).map(|of| (of, Self { per: Some(per.to_string()), ..self.clone() }));
            totals.extend(total.filter(|total| !totals.contains(total)));
        }
        // The mandate's own row has the sum of all currencies.
        if self.spender.currency.is_some() {
            totals
                .push((TotalOf::Mandate(mandate.to_owned()), Self { standing_order: None, ..self.clone() }));
        }
        totals.push((TotalOf::Everything, self));
        totals
    }

    /// What `budget` was when these charges were made: the one of its name, or else any that it may have replaced.
    fn earlier_forms(&self, budget: &BudgetScope, tool: Option<&Contract>) -> Vec<&BudgetScope> {
        if let Some(same_name) = self.budgets.iter().find(|then| then.name == budget.name) {
            return vec![same_name];
        }
        let covers_now = |name: &str| tool.is_some_and(|tool| tool.budgets.iter().any(|it| it.name == name));
        if self.other_budgets.contains(&budget.name) && !covers_now(&budget.name) {
            return Vec::new();
        }
        let gone: Vec<_> = self.budgets.iter().filter(|then| !covers_now(&then.name)).collect();
        let is_renamed = |then: &&&BudgetScope| {
            (then.span, &then.per, then.shared) == (budget.span, &budget.per, budget.shared)
        };
        gone.iter().find(is_renamed).map_or_else(|| gone.clone(), |renamed| vec![*renamed])
    }

    /// The windows in which these charges count against `budget`. There are none if they do not count.
    pub fn windows(&self, budget: &Budget, spender: &Spender, contracts: &[&Contract]) -> Vec<Span> {
        let (budget, tool) = (BudgetScope::of(budget), self.tool.find(contracts));
        let earlier = self.earlier_forms(&budget, tool);
        let is_covered = match tool {
            Some(tool) => tool.budgets.iter().any(|it| it.name == budget.name),
            None => !self.other_budgets.contains(&budget.name),
        };
        let is_theirs = if budget.shared || earlier.iter().any(|then| then.shared) {
            self.spender.owner.is_same_tenant(&spender.owner)
        } else {
            self.spender.owner.is_same_person(&spender.owner)
        };
        let counts = (is_covered || !earlier.is_empty())
            && is_theirs
            && self.is_in_currency(spender, tool)
            && self.is_the_total_for(&budget, &earlier, tool);
        if !counts {
            return Vec::new();
        }
        earlier.iter().map(|then| then.span).chain([budget.span]).collect()
    }

    /// Currencies never share a total. But where an edit has added or removed the currency, it may be the same money.
    fn is_in_currency(&self, spender: &Spender, tool: Option<&Contract>) -> bool {
        let has_currency = |tool: &Contract| {
            let amount = tool.budget_param.as_deref().and_then(|name| tool.param(name));
            amount.is_some_and(|param| matches!(param.scale, Some(Scale::Currency(_))))
        };
        match (&self.spender.currency, &spender.currency) {
            (Some(then), Some(now)) => then == now,
            (None, None) => true,
            (then, _) => tool.is_none_or(|tool| has_currency(tool) != then.is_some()),
        }
    }

    /// Each charge is in one total of everything, and in one for each `per`. This picks the one to count.
    ///
    /// After a change of `per`, nothing says which value the earlier charges had, so they count for every value.
    fn is_the_total_for(
        &self,
        budget: &BudgetScope,
        earlier: &[&BudgetScope],
        tool: Option<&Contract>,
    ) -> bool {
        let Some(per) = &budget.per else { return self.per.is_none() };
        let is_renamed_param = |then: &str| {
            let name = then.strip_prefix("params.").filter(|_| per.starts_with("params."));
            name.is_some_and(|name| tool.is_none_or(|tool| tool.param(name).is_none()))
        };
        let is_same_key =
            |then: &&BudgetScope| then.per.as_ref().is_some_and(|it| it == per || is_renamed_param(it));
        if !earlier.iter().all(is_same_key) {
            return self.per.is_none();
        }
        match earlier.first() {
            Some(then) => self.per == then.per,
            None => self.per.as_ref() == Some(per),
        }
    }

    /// A sum of these charges in the spender's scale, rounded up.
    pub fn rescaled(&self, units: i64, spender: &Spender) -> i64 {
        let product = u128::from(units.max(0).unsigned_abs()) * u128::from(spender.scale);
        i64::try_from(product.div_ceil(self.spender.scale.max(1).into())).unwrap_or(i64::MAX)
    }
}

impl Resolved {
    pub fn spender(&self, owner: Owner) -> Spender {
        let unit = self.money(0);
        Spender { owner, currency: unit.currency, scale: unit.scale }
    }

    /// This call's value of the budget's `per`, if it has one.
    pub fn per_value(&self, budget: &Budget) -> Option<TotalOf> {
        budget.per.as_ref().map(|per| TotalOf::Value(self.normal_operand(per)))
    }

    /// The stored totals that this call adds to. `contracts` are all of the config's.
    pub fn totals_charged(
        &self,
        owner: Owner,
        contracts: &[&Contract],
        roles: Vec<RoleScope>,
        now_ms: i64,
    ) -> Vec<(TotalOf, ChargeTerms)> {
        if self.contract.budget_param.is_none() {
            return Vec::new();
        }
        let contract = Some(&*self.contract);
        let mut terms =
            ChargeTerms::new(ToolName::of(&self.contract), self.spender(owner), contract, contracts);
        terms.standing_order = self.schedule(now_ms).map(|schedule| (schedule, self.mandate.id.clone()));
        let of_person = self.mandate.has_groups().then(|| {
            (TotalOf::Person(self.mandate.principal.clone()), ChargeTerms { roles, ..terms.clone() })
        });
        let mut totals =
            terms.totals(&self.mandate.id, contract, |per| Some(TotalOf::Value(self.normal_operand(per))));
        totals.extend(of_person);
        totals
    }
}
