//! The budget stage: the mandate's limits, and named budgets, which are totals over a window of time.

use intentplane_readers::json::Json;
use serde::{Deserialize, Serialize};

use super::facts::Typed;
use super::operation::keyed_hash;
use super::{
    Contract, Denial, DenialCode, LedgerState, Level, Limit, Mandate, Operand, Origin, Resolved, Scale,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Span {
    /// The last so many milliseconds.
    Rolling(i64),
    /// The current calendar day or month.
    Day,
    Month,
}

impl std::fmt::Display for Span {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match *self {
            Self::Rolling(length_ms) => {
                write!(formatter, "the last {:#}", jiff::SignedDuration::from_millis(length_ms))
            }
            Self::Day => formatter.write_str("today"),
            Self::Month => formatter.write_str("this month"),
        }
    }
}

/// What one person may spend under a role and has spent, in scaled units. Each currency has its own total.
#[derive(Clone, Debug)]
pub struct RoleBudget {
    pub role: String,
    pub limit: i64,
    pub span: Span,
    pub spent: i64,
    pub spent_in_other_currencies: i64,
}

#[derive(Clone, Debug)]
pub struct Budget {
    pub name: String,
    /// Without one the total is kept for policies only.
    pub limit: Option<Limit>,
    pub span: Span,
    /// A total for each value of this, such as each payee.
    pub per: Option<Operand>,
    /// One total for the whole tenant, and not one for each principal.
    pub shared: bool,
}

/// A stored total, and the window over which it is read.
#[derive(Clone, Debug)]
pub struct Bucket {
    pub key: String,
    pub span: Span,
}

impl Budget {
    /// The total that every contract with an effect and an amount adds to. Its limits are in the policy.
    pub const DEFAULT: &str = "inferred";

    /// The key under which store format 1 kept this budget's total.
    pub fn format_1_key(
        &self,
        principal: &str,
        currency: Option<&str>,
        per: Option<&str>,
        key: &[u8],
    ) -> String {
        let principal = Some(principal).filter(|_| !self.shared);
        keyed_hash(&Json::of(&[Some(self.name.as_str()), principal, currency, per]), key)
    }
}

impl Contract {
    /// A budget that both contracts share although their amounts have different scales.
    pub fn budget_in_other_units(&self, other: &Self) -> Option<&str> {
        // Amounts that are scaled by their currency have a total for each, and share none with these.
        let factor = |contract: &Self| match contract.param(contract.budget_param.as_deref()?)?.scale {
            Some(Scale::Times(factor)) => Some(factor),
            _ => None,
        };
        let is_shared = |budget: &&Budget| other.budgets.iter().any(|theirs| theirs.name == budget.name);
        let shared = self.budgets.iter().find(is_shared)?;
        (factor(self)? != factor(other)?).then_some(&shared.name)
    }
}

impl Mandate {
    /// Until when the future payments of standing orders count against its budget: its end, or a month from now.
    pub fn horizon_ms(&self, now_ms: i64) -> i64 {
        self.expires_ms().min(now_ms.saturating_add(Span::Month.length_ms()))
    }
}

impl Resolved {
    /// Each budget's total with this call included. A total that the ledger lacks counts as nothing spent.
    pub(super) fn totals<'a>(&'a self, ledger: &'a LedgerState) -> impl Iterator<Item = (&'a Budget, i64)> {
        let before = ledger.totals.iter().copied().chain(std::iter::repeat(0));
        self.contract.budgets.iter().zip(before).map(|(budget, before)| {
            (budget, before.saturating_add(self.charge_within(budget.span.length_ms()).unwrap_or(i64::MAX)))
        })
    }

    pub(super) fn check_spending_limits(&self, ledger: &LedgerState, now_ms: i64) -> Result<(), Denial> {
        if let Some(kind) = ledger.consumed.as_deref().and_then(|record| record.split(' ').next()) {
            let reason =
                format!("this {kind} was already used by an earlier call, and can be used only once");
            return Err(Denial::new(DenialCode::AlreadyUsed, reason));
        }
        if let Some(most) = self.mandate.max_calls.filter(|most| ledger.calls >= *most) {
            let reason = format!("the mandate allows {most} calls, and all have been made");
            return Err(Denial::new(DenialCode::CallLimit, reason));
        }
        self.check_mandate_budget(ledger, now_ms)?;
        self.check_role_budgets(ledger)?;
        self.check_named_budgets(ledger)
    }

    /// What would be left of a role's budget after this call. Negative if the call does not fit.
    fn left_after(&self, budget: &RoleBudget) -> i64 {
        let charge = self.charge_within(budget.span.length_ms()).unwrap_or(i64::MAX);
        budget.limit.saturating_sub(budget.spent).max(0).saturating_sub(charge)
    }

    fn check_role_budgets(&self, ledger: &LedgerState) -> Result<(), Denial> {
        let roomiest = ledger.role_budgets.iter().max_by_key(|budget| self.left_after(budget));
        let Some(budget) = roomiest.filter(|budget| self.left_after(budget) < 0) else { return Ok(()) };
        let reason = format!(
            "this call costs {}, and {} is left of the {} that the role `{}` allows each person for {}",
            self.money(self.charge_within(budget.span.length_ms()).unwrap_or(i64::MAX)),
            self.money(budget.limit.saturating_sub(budget.spent).max(0)),
            self.money(budget.limit),
            budget.role,
            budget.span
        );
        Err(Denial::new(DenialCode::OverBudget, reason))
    }

    fn check_mandate_budget(&self, ledger: &LedgerState, now_ms: i64) -> Result<(), Denial> {
        let all_spent = ledger.spent.saturating_add(ledger.spent_in_other_currencies);
        let charge = self.charge_within(self.mandate.horizon_ms(now_ms).saturating_sub(now_ms));
        let Some(charge) = charge.filter(|charge| all_spent.checked_add(*charge).is_some()) else {
            return Err(Denial::new(DenialCode::OverBudget, "the amount is too large to add up"));
        };
        let Some(budget) = self.mandate.budget else { return Ok(()) };
        let left = budget.saturating_sub(ledger.spent).max(0);
        if charge <= left {
            return Ok(());
        }
        let (charge, left) = (self.money(charge), self.money(left));
        let reason = format!("this call costs {charge}, and {left} of the mandate's budget is left");
        Err(Denial::new(DenialCode::OverBudget, reason))
    }

    fn check_named_budgets(&self, ledger: &LedgerState) -> Result<(), Denial> {
        for (budget, total) in self.totals(ledger) {
            let Some(limit) = &budget.limit else { continue };
            if let Limit::Field { fact, field } = limit {
                let is_first = self.charge_within(budget.span.length_ms()).is_none_or(|own| total <= own);
                self.check_record_limit(fact, field, total, is_first)?;
                continue;
            }
            let limit = self.limit(limit);
            if limit.is_none_or(|limit| total > limit) {
                let limit = limit.map(|limit| format!(", whose limit is {}", self.money(limit)));
                let reason = format!(
                    "this call would exceed the budget `{}`{}: the total would be {}",
                    budget.name,
                    limit.unwrap_or_default(),
                    self.money(total)
                );
                return Err(Denial::new(DenialCode::OverBudget, reason));
            }
        }
        Ok(())
    }

    /// Each currency has a total of its own, so an agent that may name any currency could multiply the budget of its mandate or role.
    ///
    /// Gives the approval that the call then needs. A role limits the person too, so their own yes does not do.
    pub(super) fn approval_for_its_currency(&self, ledger: &LedgerState) -> Option<Level> {
        let name = self.scale().and_then(Scale::currency_name);
        let param = self.contract.param(name?)?;
        let currency = self.currency().map(Typed::Text);
        let is_on_record =
            self.facts.iter().flat_map(|fact| fact.fields.values()).any(|it| Some(it) == currency.as_ref());
        let is_agents_choice = !is_on_record
            && param.validators.one_of.is_empty()
            && self.values_of(&param.name).any(|value| value.origin == Origin::Untrusted);
        let charge = self.charge().unwrap_or(i64::MAX);
        let all_spent = ledger.spent.saturating_add(ledger.spent_in_other_currencies);
        let exceeds_mandate =
            self.mandate.budget.is_some_and(|budget| all_spent.saturating_add(charge) > budget);
        let exceeds_roles = !ledger.role_budgets.is_empty()
            && ledger
                .role_budgets
                .iter()
                .all(|budget| self.left_after(budget) < budget.spent_in_other_currencies);
        let level = if exceeds_roles { Level::FourEyes } else { Level::StepUp };
        (is_agents_choice && charge > 0 && (exceeds_mandate || exceeds_roles)).then_some(level)
    }
}
