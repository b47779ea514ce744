//! What became of a call that was allowed.

use std::sync::Arc;

use miette::{IntoDiagnostic, miette};

use super::journal::{CallContext, CallEvent};
use super::locks::RecordLock;
use super::private::Vault;
use super::{Call, Gateway, NoReply, Outcome, blocking};
use crate::audit::{Change, ReceiptWriter, Transaction};
use crate::decide::{Denial, DenialCode, Resolved};
use crate::deployment::Deployment;
use crate::identity::{CallOutcome, ReceiptBody};
use crate::sources::structured_content;
use crate::store::{CallRecord, CallState, Durability, Result};

/// A call that was allowed, and whose outcome is about to be recorded.
pub(super) struct SentCall<'a> {
    pub(super) call: &'a Call,
    pub(super) context: &'a Arc<CallContext>,
    /// A passthrough call has none.
    pub(super) reservation: Option<Reservation>,
    /// Set if the tool's results are private.
    pub(super) vault: Option<Vault>,
}

/// A call's charge in the ledger, and its locks on the records that it touches.
pub(super) struct Reservation {
    pub(super) receipts: Arc<ReceiptWriter>,
    /// Until it is settled.
    pub(super) record: Option<CallRecord>,
    pub(super) resolved: Resolved,
    pub(super) keys: super::ledger_state::CallKeys,
    pub(super) _locks: Vec<RecordLock>,
}

impl SentCall<'_> {
    pub(super) async fn settle(
        self,
        gateway: &Gateway,
        outcome: Outcome,
    ) -> std::result::Result<(), NoReply> {
        let Self { call, context, reservation, vault } = self;
        let record = reservation.as_ref().and_then(|reservation| reservation.record.as_ref());
        let reply = match (&outcome, record) {
            (Outcome::Done(_) | Outcome::Failed(_) | Outcome::HandedOver, _) => Ok(()),
            (Outcome::NotSent(cause), _) => Err(NoReply::NotSent(Denial::new(
                DenialCode::NotSent,
                format!("{cause}; nothing was sent or charged"),
            ))),
            (Outcome::Unknown(cause), None) => Err(NoReply::NoResult { cause: cause.clone() }),
            (Outcome::Unknown(cause), Some(record)) => {
                Err(NoReply::Unknown { call: record.id.clone(), cause: cause.clone() })
            }
        };
        if let Some(pending) = call.caller.reply.as_ref().filter(|_| !matches!(outcome, Outcome::Done(_))) {
            pending.dismiss();
        }
        gateway.admission.count_outcome(call, &outcome);
        let mut secrets =
            reservation.as_ref().map(|reservation| reservation.resolved.secrets()).unwrap_or_default();
        if let Some(mut reservation) = reservation
            && let Some(conclusion) = reservation.conclude(&outcome)
        {
            let (receipts, tenant) = (Arc::clone(&reservation.receipts), conclusion.call.tenant.clone());
            let settlement = Settlement { conclusion, reservation };
            if let Err(error) = receipts.commit(tenant, gateway.has_one_call(), settlement).await.flatten() {
                tracing::error!("a call's outcome counts as unknown until the store takes it: {error}");
            }
        }
        if let (Some(vault), Outcome::Done(result) | Outcome::Failed(result)) = (vault, outcome.clone()) {
            let (server, tool) = (call.server.clone(), call.tool.clone());
            match blocking(move || vault.remember(&server, &tool, &result.text())).await {
                Ok(private) => secrets.extend(private),
                Err(error) => {
                    tracing::error!("a private result is withheld: {error}");
                    // Its private values are not known, so it cannot be logged without them.
                    gateway.journal.note(
                        context,
                        CallEvent::Result(Outcome::Unknown(NoReply::Withheld.to_string()), secrets),
                    );
                    return Err(NoReply::Withheld);
                }
            }
        }
        // The monitor logs the result of a call that the client runs.
        if !matches!(outcome, Outcome::HandedOver) {
            gateway.journal.note(context, CallEvent::Result(outcome, secrets));
        }
        if gateway.sessions.is_wrapper {
            // The very next call may go to another wrapper, which knows only what is in the store.
            let journal = Arc::clone(&gateway.journal);
            let _ = tokio::task::spawn_blocking(move || journal.drain()).await;
        }
        reply
    }
}

/// What the ledger is told of a call's outcome.
struct Conclusion {
    call: CallRecord,
    outcome: CallOutcome,
    state: CallState,
    cause: Option<String>,
    created: Vec<(String, String)>,
    /// The conversation or mandate that may use those values.
    creator: String,
    replaced_order: Option<String>,
}

impl Conclusion {
    fn write(&self, tx: &Transaction) -> Result<()> {
        let Self { call, outcome, state, cause, created, creator, replaced_order } = self;
        // A person may have settled it meanwhile, and then their settlement stands.
        let booked =
            if tx.settle(call, *state)? { Some(*state) } else { tx.call(&call.id)?.map(|now| now.state) };
        replaced_order.iter().try_for_each(|order| tx.replace_standing_order(order, call))?;
        created.iter().try_for_each(|(name, value)| tx.note_created(creator, name, value))?;
        tx.record(outcome_receipt(call, *outcome, booked.unwrap_or(*state), cause.as_deref())).map(drop)
    }
}

/// The reservation keeps the call's records locked until the conclusion is committed.
struct Settlement {
    conclusion: Conclusion,
    reservation: Reservation,
}

impl Change for Settlement {
    type Written = ();
    type Outcome = Result<()>;
    /// Losing this commit to a power cut leaves the call unknown and charged, which is safe.
    const DURABILITY: Durability = Durability::Crash;

    fn write(&mut self, tx: &Transaction) -> Result<()> {
        self.conclusion.write(tx)
    }

    fn finish(self, written: Result<()>) -> Result<()> {
        written.inspect_err(|_| self.reservation.retry_later(self.conclusion))
    }
}

impl Reservation {
    fn retry_later(&self, conclusion: Conclusion) {
        let (tenant, call) = (conclusion.call.tenant.clone(), conclusion.call.id.clone());
        self.receipts.conclude_later(&tenant, &call, move |tx, _| conclusion.write(tx));
    }

    /// `None` if it has been concluded already.
    fn conclude(&mut self, outcome: &Outcome) -> Option<Conclusion> {
        let call = self.record.take()?;
        let contract = self.resolved.contract();
        let (name, state, cause) = match outcome {
            Outcome::Done(_) => (CallOutcome::Done, CallState::Charged, None),
            Outcome::Failed(_) if contract.errors_mean_nothing_happened => {
                (CallOutcome::Error, CallState::Refunded, None)
            }
            Outcome::Failed(_) => (CallOutcome::Error, CallState::Charged, None),
            Outcome::HandedOver => (CallOutcome::HandedOver, CallState::Charged, None),
            Outcome::NotSent(cause) => (CallOutcome::NotSent, CallState::Refunded, Some(cause)),
            Outcome::Unknown(cause) => (CallOutcome::Unknown, CallState::Unknown, Some(cause)),
        };
        let created = match outcome {
            Outcome::Done(result) if !contract.creates.is_empty() => {
                self.resolved.created(structured_content(&result.text()).ok().as_ref())
            }
            _ => Vec::new(),
        };
        let creator = self.resolved.mandate().conversation_or_id().to_owned();
        let cause = cause.map(|cause| intentplane_readers::redact::text(cause).into_owned());
        let replaced_order = self.keys.standing_order.clone().filter(|_| matches!(outcome, Outcome::Done(_)));
        Some(Conclusion { call, outcome: name, state, cause, created, creator, replaced_order })
    }
}

impl ReceiptWriter {
    /// Refunds a call that was refused because its commit failed, should that commit have taken effect.
    pub(super) fn withdraw(self: &Arc<Self>, tenant: &str, call: &str) {
        self.conclude_later(tenant, call, |tx, call| {
            tx.settle(call, CallState::Refunded)?;
            tx.record(outcome_receipt(call, CallOutcome::NotSent, CallState::Refunded, None)).map(drop)
        });
    }
}

/// A reservation that is dropped unsettled must not look like a call still under way.
impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some(conclusion) = self.conclude(&Outcome::Unknown("the gateway lost track of it".to_owned()))
            && let Err(error) =
                self.receipts
                    .transact(&conclusion.call.tenant, Settlement::DURABILITY, |tx| conclusion.write(tx))
        {
            tracing::error!("{error}");
            self.retry_later(conclusion);
        }
    }
}

fn outcome_receipt<'a>(
    call: &'a CallRecord,
    outcome: CallOutcome,
    state: CallState,
    reason: Option<&'a str>,
) -> ReceiptBody<'a> {
    let refunded = state == CallState::Refunded;
    ReceiptBody::Outcome {
        call: &call.id,
        action: &call.action,
        decision_seq: call.receipt,
        outcome,
        refunded,
        reason,
    }
}

impl Deployment {
    /// Whether a call was sent and nobody is waiting for its answer any more.
    pub(super) fn is_unsettled(&self, call: &CallRecord) -> bool {
        call.state == CallState::Unknown
            || self.receipts.is_behind_on(&call.id)
            || !self.store.is_running(&call.process)
    }

    pub(crate) fn unsettled_calls(&self) -> miette::Result<Vec<CallRecord>> {
        let mut calls = self.store.ledger().open_calls(&self.id).into_diagnostic()?;
        calls.retain(|call| self.is_unsettled(call));
        Ok(calls)
    }

    /// Records what a person found out. A call that did not happen is refunded.
    pub(crate) fn settle_by_hand(&self, call: &CallRecord, happened: bool) -> miette::Result<()> {
        let (name, state) = if happened {
            (CallOutcome::Happened, CallState::Charged)
        } else {
            (CallOutcome::DidNotHappen, CallState::Refunded)
        };
        let settle = |tx: &Transaction| {
            tx.settle(call, state)?.then(|| tx.record(outcome_receipt(call, name, state, None))).transpose()
        };
        let receipt =
            self.receipts.transact(&call.tenant, Durability::PowerLoss, settle).into_diagnostic()?;
        receipt.map(drop).ok_or_else(|| miette!("call {} has been settled already", call.id))
    }
}
