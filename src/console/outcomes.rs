//! What became of a call, from the ledger and the receipts. The event log cannot tell: a person may have settled it.

use std::collections::{HashMap, HashSet};

use super::{ApiError, Console};
use crate::deployment::Deployment;
use crate::event::Kind;
use crate::identity::DecisionReceipt;
use crate::store::{CallState, StoredEvent};

/// How many receipts that mention a call are read to find its outcome.
const MAX_MENTIONS: u32 = 20;

/// A decision's receipt, and where it stands.
pub(super) struct Decision {
    pub(super) tenant: String,
    pub(super) seq: i64,
    pub(super) receipt: DecisionReceipt,
}

impl Decision {
    /// The last decision among a call's events, if this config made it.
    pub(super) fn of_call(
        deployment: &Deployment,
        entries: &[StoredEvent],
    ) -> Result<Option<Self>, ApiError> {
        let decisions = entries.iter().filter(|entry| entry.event.kind == Kind::GatewayDecision);
        let Some(last) = decisions.max_by_key(|entry| entry.position) else { return Ok(None) };
        let Some(seq) = receipt_number(last) else { return Ok(None) };
        let receipts = deployment.store.receipts();
        let in_chain = |tenant: String| {
            // The Receipts page reports one that is damaged.
            let receipt =
                DecisionReceipt::read(&receipts.get(deployment.account(Some(&tenant)), seq).ok()??)?;
            (last.event.call_id() == Some(receipt.tool_use_id.as_str())).then_some(Self {
                tenant,
                seq,
                receipt,
            })
        };
        match in_chain(deployment.config.mandate.tenant.clone()) {
            Some(found) => Ok(Some(found)),
            None => Ok(receipts.tenants(&deployment.id)?.into_iter().find_map(in_chain)),
        }
    }

    /// An outcome as receipts name it, or `under_way`. Nothing for a call that was not permitted.
    pub(super) fn outcome(&self, deployment: &Deployment) -> Result<Option<String>, ApiError> {
        let Some(id) = &self.receipt.call else { return Ok(None) };
        let Some(call) = deployment.store.ledger().call(&deployment.id, id)? else { return Ok(None) };
        if matches!(call.state, CallState::Sent | CallState::Unknown) {
            let is_unsettled = deployment.unsettled_calls()?.iter().any(|unsettled| unsettled.id == *id);
            return Ok(Some(if is_unsettled { "unknown" } else { "under_way" }.to_owned()));
        }
        let (receipts, account) = (deployment.store.receipts(), deployment.account(Some(&self.tenant)));
        let mut start = self.seq;
        for _ in 0..MAX_MENTIONS {
            let Some(seq) = receipts.mentioning(account, id, start + 1, 1)?.pop() else { break };
            start = seq;
            let Ok(Some(receipt)) = receipts.get(account, seq) else { continue };
            match receipt.text("outcome").filter(|_| receipt.text("call") == Some(id.as_str())) {
                Some("unknown") => break,
                Some(outcome) => return Ok(Some(outcome.to_owned())),
                None => {}
            }
        }
        Ok(Some(if call.state == CallState::Refunded { "did_not_happen" } else { "happened" }.to_owned()))
    }
}

fn receipt_number(decision: &StoredEvent) -> Option<i64> {
    decision.event.body.get("receipt")?.as_i64()
}

/// By call, the outcome of those among `entries` that got no answer.
pub(super) fn of_unanswered<'a>(
    console: &Console,
    entries: impl Iterator<Item = &'a StoredEvent>,
) -> Result<HashMap<String, String>, ApiError> {
    let unsettled =
        console.deployment.as_ref().map(Deployment::unsettled_calls).transpose()?.unwrap_or_default();
    let unsettled: HashSet<_> = unsettled.iter().map(|call| call.receipt).collect();
    let mut outcomes = HashMap::new();
    for entry in entries {
        let event = &entry.event;
        let logged = event.text("outcome").filter(|_| event.kind == Kind::ToolResult);
        let may_be_unsettled = event.kind == Kind::GatewayDecision
            && receipt_number(entry).is_some_and(|seq| unsettled.contains(&seq));
        let Some(call) = event.call_id().filter(|_| logged.is_some() || may_be_unsettled) else { continue };
        let mut booked = None;
        if let Some(deployment) = &console.deployment {
            let of_call = deployment.store.events().entries_of_call(&event.session_id, call)?;
            if let Some(decision) = Decision::of_call(deployment, &of_call)? {
                booked = decision.outcome(deployment)?;
            }
        }
        let booked = booked.filter(|outcome| logged.is_some() || outcome == "unknown");
        outcomes.extend(booked.or(logged.map(str::to_owned)).map(|outcome| (call.to_owned(), outcome)));
    }
    Ok(outcomes)
}
