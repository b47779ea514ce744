//! Placing and releasing holds, so that a call's history follows it into every session and config.

use std::collections::HashMap;

use super::ledger_state::REPEAT_MS;
use crate::decide::{Contract, Effect, Hold, HoldKind, Level};
use crate::deployment::Deployment;
use crate::host;
use crate::identity::Request;
use crate::store::{Ledger, Result, StoredHold};

/// The holds that apply to a call, and what has become of the calls among them.
#[derive(Default)]
pub(super) struct Applying {
    pub(super) holds: Vec<Hold>,
    /// A call for whose answer nobody is waiting any more.
    pub(super) unsettled: Option<String>,
    /// The calls that other processes have under way.
    pub(super) elsewhere: Vec<String>,
}

impl Applying {
    /// `process` is the one that asks.
    pub(super) fn of(
        stored: Vec<StoredHold>,
        deployment: &Deployment,
        effect: &Effect,
        process: &str,
    ) -> Self {
        let (mut found, mut running) = (Self::default(), HashMap::from([(process.to_owned(), true)]));
        for (hold, sender) in applying(stored, effect, &deployment.contracts()) {
            if hold.kind == HoldKind::Sent {
                let sender = sender.filter(|sender| {
                    !deployment.receipts.is_behind_on(&hold.id)
                        && *running
                            .entry(sender.clone())
                            .or_insert_with(|| deployment.store.is_running(sender))
                });
                match sender {
                    None => found.unsettled = found.unsettled.or_else(|| Some(hold.id.clone())),
                    Some(sender) if sender != process => found.elsewhere.push(hold.id.clone()),
                    Some(_) => {}
                }
            }
            found.holds.push(hold);
        }
        found
    }
}

/// Those of the stored holds that apply to a call with this effect, each with its sender.
fn applying(
    stored: Vec<StoredHold>,
    effect: &Effect,
    contracts: &[&Contract],
) -> Vec<(Hold, Option<String>)> {
    let apply = |StoredHold { id, kind, level, effect: earlier, sender }| {
        let is_payment = earlier.amount.is_some() && effect.amount.is_some();
        // Money is the tenant's. An answer about any other call concerns only the person whose call it was.
        let concerns_caller =
            is_payment || kind == HoldKind::Sent || earlier.owner.is_same_person(&effect.owner);
        let is_same_act = is_payment || earlier.text == effect.text;
        let hold = Hold { id, kind, level, is_same_act };
        (concerns_caller && earlier.is_repeated_by(effect, contracts)).then_some((hold, sender))
    };
    stored.into_iter().filter_map(apply).collect()
}

pub(super) fn place(
    ledger: &Ledger,
    id: &str,
    kind: HoldKind,
    level: Level,
    effect: &Effect,
    expires_ms: i64,
) -> Result<()> {
    ledger.add_hold(
        &StoredHold { id: id.to_owned(), kind, level, effect: effect.clone(), sender: None },
        expires_ms,
    )
}

/// Closes the other questions and requests about the same act. A yes to one of them would run it again.
fn close_open_requests(ledger: &Ledger, holds: &[Hold]) -> Result<()> {
    for hold in holds {
        if hold.is_same_act && matches!(hold.kind, HoldKind::Asked | HoldKind::Waiting) {
            ledger.close_request(&hold.id)?;
            ledger.drop_hold(&hold.id)?;
        }
    }
    Ok(())
}

/// `holds` are those that applied to the call, and that its approval has answered.
pub(super) fn sent(ledger: &Ledger, call: &str, effect: &Effect, holds: &[Hold]) -> Result<()> {
    close_open_requests(ledger, holds)?;
    for hold in holds.iter().filter(|hold| matches!(hold.kind, HoldKind::Declined | HoldKind::ReplyLost)) {
        ledger.drop_hold(&hold.id)?;
    }
    place(ledger, call, HoldKind::Sent, Level::StepUp, effect, i64::MAX)
}

/// Notes an open question about a payment, so that it can be closed if the payment runs by another way.
pub(super) fn asked(ledger: &Ledger, ticket: &str, effect: &Effect, expires_ms: i64) -> Result<()> {
    if effect.amount.is_none() {
        return Ok(());
    }
    ledger.drop_expired_holds(host::now_ms())?;
    place(ledger, ticket, HoldKind::Asked, Level::StepUp, effect, expires_ms)
}

/// `holds` are those that applied to the call when the request was filed.
pub(super) fn waiting(ledger: &Ledger, request: &Request, effect: &Effect, holds: &[Hold]) -> Result<()> {
    // A call that waits only because it resembles another must not hold back further calls.
    let resemblances = holds.iter().filter(|hold| !hold.is_same_act && hold.kind != HoldKind::Sent).count();
    let only_resembles = resemblances > 0 && resemblances == request.because.len();
    let effect = if only_resembles { &effect.with_all_values_as_targets() } else { effect };
    place(ledger, &request.id, HoldKind::Waiting, request.level, effect, request.expires_ms)
}

/// After a no in the client, the call runs only after a new question and a yes.
pub(super) fn declined(
    ledger: &Ledger,
    deployment: &Deployment,
    ticket: &str,
    effect: &Effect,
) -> Result<()> {
    let holds = applying(ledger.holds_like(effect, host::now_ms())?, effect, &deployment.contracts());
    let holds: Vec<_> = holds.into_iter().map(|(hold, _)| hold).collect();
    close_open_requests(ledger, &holds)?;
    let mut level = Level::StepUp;
    for hold in holds.iter().filter(|hold| hold.is_same_act) {
        level = level.max(hold.level);
        if hold.kind == HoldKind::Declined {
            ledger.drop_hold(&hold.id)?;
        }
    }
    place(ledger, ticket, HoldKind::Declined, level, effect, i64::MAX)
}

pub(super) fn reply_lost(ledger: &Ledger, call: &str, effect: &Effect) -> Result<()> {
    place(ledger, call, HoldKind::ReplyLost, Level::StepUp, effect, host::now_ms().saturating_add(REPEAT_MS))
}
