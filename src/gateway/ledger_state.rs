//! What the ledger holds about one call before it is decided, and what is added once it is permitted.

use super::holds::{self, Applying};
use super::totals::{Totals, window_start};
use crate::decide::{
    Contract, Effect, LedgerState, Mandate, Operation, Owner, Resolved, Span, VerifiedApproval,
};
use crate::deployment::Deployment;
use crate::event::short_hash;
use crate::json::Json;
use crate::store::{CallRecord, Ledger, Result};

/// How long an identical call counts as a repeat.
pub(super) const REPEAT_MS: i64 = 24 * 60 * 60 * 1000;

/// The keys under which the ledger finds earlier calls like this one.
#[derive(Clone)]
pub(super) struct CallKeys {
    pub(super) effect: Effect,
    /// Store format 1 counted repeats under it.
    pub(super) fingerprint: String,
    /// The standing order that the call changes or ends.
    pub(super) standing_order: Option<String>,
    /// The bucket of identical calls, if the contract asks about repeats.
    repeats: Option<String>,
    /// The bucket of identical payments to which the client gave this id.
    resends: Option<String>,
}

impl CallKeys {
    pub(super) fn new(
        deployment: &Deployment,
        call: &Resolved,
        operation: &Operation,
        client_id: Option<&str>,
    ) -> Self {
        let owner = deployment.owner(&operation.tenant, &operation.principal);
        let effect = call.effect(operation, owner, deployment.concealing_key().as_bytes());
        let bucket =
            |kind: &str, name: &str| short_hash(Json::of(&[kind, name, &effect.text]).to_string().as_bytes());
        Self {
            repeats: call.contract().ask_on_repeat.then(|| bucket("repeats", &operation.tool)),
            resends: client_id.filter(|_| effect.amount.is_some()).map(|id| bucket("resends", id)),
            standing_order: call.standing_order_key(deployment.concealing_key().as_bytes()),
            fingerprint: operation.fingerprint(),
            effect,
        }
    }
}

impl Deployment {
    pub(super) fn owner(&self, tenant: &str, principal: &str) -> Owner {
        let configured = &self.config.mandate;
        let is_configured = configured.tenant == tenant && configured.principal == principal;
        Owner { tenant: tenant.to_owned(), principal: principal.to_owned(), is_configured }
    }

    pub(super) fn contracts(&self) -> Vec<&Contract> {
        self.config.contracts().map(|contract| &**contract).collect()
    }
}

/// Also gives the identical calls that are under way in other processes than this `process`.
pub(super) fn read(
    ledger: &Ledger,
    deployment: &Deployment,
    call: &Resolved,
    keys: &CallKeys,
    approvals: &[VerifiedApproval],
    process: &str,
    now_ms: i64,
) -> Result<(LedgerState, Vec<String>)> {
    let (mandate, contracts, key) = (call.mandate(), deployment.contracts(), deployment.concealing_key());
    let usage = ledger.usage_of(mandate)?;
    let mut state = LedgerState {
        revoked: usage.revoked,
        spent: usage.spent,
        calls: usage.calls,
        ..LedgerState::default()
    };

    let Applying { holds, unsettled, elsewhere } =
        Applying::of(ledger.holds_like(&keys.effect, now_ms)?, deployment, &keys.effect, process);
    (state.holds, state.unsettled) = (holds, unsettled.filter(|_| !call.contract().read_only));
    for approval in approvals {
        if ledger.is_used(&approval.id)? {
            state.used_approvals.push(approval.id.clone());
        }
    }
    for record in call.consumes() {
        if ledger.is_consumed(&record)? {
            state.consumed = Some(record);
            break;
        }
    }

    let totals = Totals { ledger, contracts: &contracts, key: &key, now_ms };
    let spender = call.spender(keys.effect.owner.clone());
    for budget in &call.contract().budgets {
        state.totals.push(totals.of_budget(budget, call.per_value(budget), &spender)?);
    }
    let (config, contract) = (&deployment.config, call.contract());
    if contract.budget_param.is_some() {
        for role in config.paying_roles(mandate, &contract.server, &contract.tool) {
            state.role_budgets.extend(totals.of_role(config, role, &spender)?);
        }
    }
    if mandate.budget.is_some() && keys.effect.amount.is_some() {
        state.spent_in_other_currencies = other_currencies(&totals, mandate, spender.currency.as_deref())?;
        state.spent = (usage.spent.saturating_sub(state.spent_in_other_currencies))
            .saturating_add(totals.standing_orders_under(mandate, &spender)?);
        // A person's mandate is named after its window, so an edit of `budget_window` gives them another.
        if mandate.is_signed_in {
            let (own, others) = totals.of_person_under(mandate, &spender)?;
            state.spent = state.spent.max(own);
            state.spent_in_other_currencies = state.spent_in_other_currencies.max(others);
        }
    }

    let total = |bucket: &str, span| ledger.total(&mandate.tenant, bucket, window_start(span, now_ms)?);
    let ran_lately = |bucket: &str| total(bucket, Span::Rolling(REPEAT_MS)).map(|(_, calls)| calls > 0);
    if let Some(bucket) = call.request_bucket() {
        (state.request_spent, state.request_calls) = total(&bucket.key, bucket.span)?;
    }
    if let Some(bucket) = &keys.repeats {
        state.repeated = ran_lately(bucket)? || ran_lately(&keys.fingerprint)?;
    }
    if let Some(bucket) = &keys.resends {
        state.resent = ran_lately(bucket)?;
    }
    Ok((state, elsewhere))
}

/// A call that names no currency could be in any, so it shares the largest total.
fn other_currencies(totals: &Totals, mandate: &Mandate, currency: Option<&str>) -> Result<i64> {
    let by_currency = totals.of_mandate_by_currency(&mandate.id)?;
    let amounts = || by_currency.values().map(|(spent, _)| *spent);
    let own = match currency {
        Some(currency) => by_currency.get(currency).map(|(spent, _)| *spent),
        None => amounts().max(),
    };
    Ok(amounts().fold(0, i64::saturating_add).saturating_sub(own.unwrap_or_default()))
}

/// Adds a permitted call to the totals, and replaces the holds that it settles by one of its own.
pub(super) fn record_sent(
    ledger: &Ledger,
    deployment: &Deployment,
    call: &Resolved,
    keys: &CallKeys,
    state: &LedgerState,
    record: &CallRecord,
) -> Result<()> {
    let (key, contract) = (deployment.concealing_key(), call.contract());
    let roles = deployment.config.role_scopes(call.mandate(), &contract.server, &contract.tool);
    for (subject, terms) in
        call.totals_charged(keys.effect.owner.clone(), &deployment.contracts(), roles, record.time_ms)
    {
        ledger.add_to_budget_bucket(
            &subject.hash(key.as_bytes()),
            &terms,
            keys.standing_order.as_deref(),
            record,
        )?;
    }
    let of_request = call.request_bucket().map(|bucket| bucket.key);
    for bucket in of_request.iter().chain(&keys.repeats).chain(&keys.resends) {
        ledger.add_to_total(bucket, record)?;
    }
    holds::sent(ledger, &record.id, &keys.effect, &state.holds)
}
