//! The budget, policy and approval stages. Each returns a type that only it can build, and that the next one needs.

use super::policy::Situation;
use super::{
    Approval, Denial, DenialCode, Level, Operation, Policy, Resolved, Ruling, Signals, VerifiedApproval,
};

/// What the ledger holds about one call.
#[derive(Clone, Debug, Default)]
pub struct LedgerState {
    pub revoked: bool,
    /// What the mandate has spent in this call's currency, and in the others.
    pub spent: i64,
    pub spent_in_other_currencies: i64,
    pub calls: i64,
    /// Those of the principal's roles that cover the call. If there are any, it must fit one of them.
    pub role_budgets: Vec<super::RoleBudget>,
    /// An identical call whose outcome nobody knows.
    pub unsettled: Option<String>,
    /// A record that this call would consume and an earlier one has.
    pub consumed: Option<String>,
    /// Whether an identical call was made lately.
    pub repeated: bool,
    /// Whether a call with the same arguments ran under the id that the client gave this one.
    pub resent: bool,
    pub holds: Vec<super::Hold>,
    /// What is in each of the contract's budgets, and in its [`Resolved::request_bucket`].
    pub totals: Vec<i64>,
    pub request_spent: i64,
    pub request_calls: i64,
    /// Those of the offered approvals that have been used.
    pub used_approvals: Vec<String>,
}

/// All that these stages read besides the call. It is read in the transaction that records their verdict.
pub struct Snapshot<'a> {
    pub ledger: &'a LedgerState,
    pub signals: &'a Signals,
    /// The call's own.
    pub operation: &'a Operation,
    /// They may be for any operation, expired or used.
    pub approvals: &'a [VerifiedApproval],
    pub now_ms: i64,
}

/// A call that has passed the budget stage.
pub struct WithinBudget<'a> {
    call: &'a Resolved,
    snapshot: &'a Snapshot<'a>,
}

/// A call that the policy permits at some level of approval.
pub struct Permitted<'a> {
    call: &'a Resolved,
    snapshot: &'a Snapshot<'a>,
    ruling: Ruling,
}

/// A call that has passed every stage.
pub struct Allowed<'a> {
    pub(super) call: &'a Resolved,
    ruling: Ruling,
    approval: Option<&'a Approval>,
}

#[must_use]
pub enum Verdict<'a> {
    /// It may run once it is approved at the ruling's level.
    Ask(Ruling),
    Allow(Allowed<'a>),
}

impl Resolved {
    /// Checks the mandate again, then the holds of earlier calls, then every limit on spending.
    pub fn check_budget<'a>(&'a self, snapshot: &'a Snapshot<'a>) -> Result<WithinBudget<'a>, Denial> {
        let Snapshot { ledger, now_ms, .. } = *snapshot;
        // Look-ups and locks take time, in which the mandate may have ended.
        self.mandate.check_in_force(ledger.revoked, now_ms)?;
        let action = &self.contract.action;
        if !self.mandate.scopes.contains(action) {
            return Err(Denial::new(
                DenialCode::OutOfScope,
                format!("the mandate does not cover `{action}`"),
            ));
        }
        self.check_holds(ledger)?;
        self.check_spending_limits(ledger, now_ms)?;
        Ok(WithinBudget { call: self, snapshot })
    }
}

impl<'a> WithinBudget<'a> {
    pub fn check_policy(self) -> Result<Permitted<'a>, Denial> {
        let ruling = self.ruling_under(&self.call.contract.policy)?;
        Ok(Permitted { call: self.call, snapshot: self.snapshot, ruling })
    }

    /// What the call would need under `policy`. Only the contract's own policy can lead to a permit.
    pub fn ruling_under(&self, policy: &Policy) -> Result<Ruling, Denial> {
        let Snapshot { ledger, signals, now_ms, .. } = *self.snapshot;
        let reasons = self.call.step_up_reasons(ledger);
        let floor = reasons.iter().map(|reason| reason.level()).max().unwrap_or(Level::None);
        let mut ruling = policy.rule(self.call, &Situation { ledger, signals, now_ms }, floor)?;
        ruling.policies.extend(reasons.iter().map(|reason| reason.id().to_owned()));
        ruling.because.extend(reasons);
        Ok(self.call.apply_exceptions(ruling, signals))
    }
}

impl<'a> Permitted<'a> {
    pub fn check_approval(self) -> Verdict<'a> {
        if self.ruling.level == Level::None {
            return Verdict::Allow(Allowed { call: self.call, ruling: self.ruling, approval: None });
        }
        match self.snapshot.approvals.iter().find(|approval| self.is_covered_by(approval)) {
            Some(approval) => {
                Verdict::Allow(Allowed { call: self.call, ruling: self.ruling, approval: Some(approval) })
            }
            None => Verdict::Ask(self.ruling),
        }
    }

    fn is_covered_by(&self, approval: &VerifiedApproval) -> bool {
        let Snapshot { ledger, operation, now_ms, .. } = *self.snapshot;
        let is_second_person = approval.approver != self.call.mandate.principal;
        approval.level >= self.ruling.level
            && (self.ruling.level < Level::FourEyes || is_second_person)
            && now_ms < approval.expires_ms
            && !ledger.used_approvals.contains(&approval.id)
            && approval.operation == operation.hash()
    }
}

impl Allowed<'_> {
    pub fn ruling(&self) -> &Ruling {
        &self.ruling
    }

    /// The approval that the call uses up, if it needs one.
    pub fn approval(&self) -> Option<&Approval> {
        self.approval
    }
}
