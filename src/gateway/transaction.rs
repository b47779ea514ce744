//! The one transaction in which a call's ledger is read, and its verdict, charge and receipt are committed.

use std::sync::Arc;

use super::journal::CallContext;
use super::ledger_state::{self, CallKeys};
use super::locks::RecordLock;
use super::pipeline::{Decided, Judge};
use super::referral::{Obstacle, Referral};
use super::reload::LoadedConfig;
use super::settlement::Reservation;
use super::{Answer, Authorization, Dialog, Question, Reply, holds, question};
use crate::approvals::{Sender, additions};
use crate::audit::{Change, Transaction};
use crate::config::Channel;
use crate::decide::{Allowed, DenialCode, LedgerState, Signals, Snapshot, Verdict, VerifiedApproval};
use crate::decide::{Denial, Operation, Permit, Resolved, VerifiedMandate};
use crate::host;
use crate::identity::{DecisionReceipt, ReceiptBody, Ticket};
use crate::json::Json;
use crate::store::{CallRecord, CallState, Durability, Ledger, Result};

/// A resolved call, with all that its transaction needs on another thread.
pub(super) struct PendingCall {
    pub(super) loaded: Arc<LoadedConfig>,
    pub(super) process: String,
    pub(super) context: Arc<CallContext>,
    pub(super) mandate: VerifiedMandate,
    pub(super) resolved: Resolved,
    pub(super) operation: Operation,
    pub(super) operation_hash: String,
    pub(super) keys: CallKeys,
    pub(super) locks: Vec<RecordLock>,
    pub(super) signals: Signals,
    pub(super) step_up: Channel,
    pub(super) can_ask: bool,
    pub(super) dialog: Dialog,
    /// The client has skipped its own prompt, because we were going to ask.
    pub(super) needs_yes: bool,
    pub(super) report: Option<std::sync::Weak<crate::telemetry::CallReport>>,
    pub(super) answer: Option<Answer>,
    pub(super) draft: DecisionReceipt,
    pub(super) judge: Judge,
    /// Whether it has waited for the identical calls that other processes had under way.
    pub(super) has_waited: bool,
    /// The id under which it was charged, though perhaps in a transaction that failed.
    pub(super) reserved: Option<String>,
    pub(super) chosen_host: Option<String>,
}

pub(super) struct Committed {
    pub(super) decided: Decided<Question, Authorization>,
    pub(super) receipt: i64,
    pub(super) reservation: Option<Reservation>,
}

pub(super) enum Attempt {
    /// If it has a permit, the call's charge and receipt are on the disk.
    Committed(Box<Committed>),
    /// It is to be tried again once these calls have ended.
    Waiting(Box<PendingCall>, Vec<String>),
}

/// What the transaction wrote, with the receipt's number.
pub(super) enum Written {
    Refusal(Denial, i64),
    Question(Question, i64),
    Referral(Box<Referral>, i64),
    Reservation(Permit, CallRecord),
    /// No receipt, because other processes have these identical calls under way.
    Nothing(Vec<String>),
}

impl Change for PendingCall {
    type Written = Written;
    type Outcome = Result<Attempt>;
    const DURABILITY: Durability = Durability::PowerLoss;

    fn write(&mut self, tx: &Transaction) -> Result<Written> {
        let written = self.judge_and_write(tx)?;
        (self.reserved, self.chosen_host) = (None, None);
        if let Written::Reservation(_, call) = &written {
            self.reserved = Some(call.id.clone());
            if self.answer.as_ref().is_some_and(|answer| answer.reply == Reply::ConfirmedWithHost) {
                self.chosen_host = self.host_to_offer(tx)?;
            }
            self.locks.iter().try_for_each(RecordLock::confirm)?;
        }
        Ok(written)
    }

    fn finish(mut self, written: Result<Written>) -> Result<Attempt> {
        let receipts = Arc::clone(&self.loaded.deployment.receipts);
        if let (Err(_), Some(call)) = (&written, &self.reserved) {
            receipts.withdraw(&self.mandate.tenant, call);
        }
        let (decided, receipt, reservation) = match written? {
            Written::Nothing(calls) => return Ok(Attempt::Waiting(Box::new(self), calls)),
            Written::Refusal(denial, receipt) => (Decided::Deny(self.naming_new_host(denial)), receipt, None),
            Written::Question(question, receipt) => (Decided::Ask(question), receipt, None),
            Written::Referral(referral, receipt) => {
                if referral.fresh.is_some() {
                    self.loaded.queue.send_events_soon(Sender::Gateway);
                }
                match *referral {
                    Referral { notice: Some(notice), .. } => (Decided::Ask(notice), receipt, None),
                    Referral { denial, .. } => (Decided::Deny(self.naming_new_host(denial)), receipt, None),
                }
            }
            Written::Reservation(permit, record) => {
                let (receipt, chosen_host) = (record.receipt, self.chosen_host.take());
                self.add_chosen_host(chosen_host);
                let reservation = Reservation {
                    receipts,
                    record: Some(record),
                    resolved: self.resolved,
                    keys: self.keys,
                    _locks: self.locks,
                };
                (Decided::Allow(Authorization::Decided(permit)), receipt, Some(reservation))
            }
        };
        Ok(Attempt::Committed(Box::new(Committed { decided, receipt, reservation })))
    }
}

impl PendingCall {
    /// Adds to the receipt what is known before the transaction, in which other calls have to wait.
    pub(super) fn described(mut self) -> Self {
        self.draft.operation = Some(self.operation_hash.clone());
        self.draft.values.resolved = Some(Json::of(&self.operation.values));
        self.draft.values.facts =
            Some(self.resolved.facts_json()).filter(|facts| !facts.members().is_empty());
        self
    }

    fn judge_and_write(&self, tx: &Transaction) -> Result<Written> {
        let session = Some(self.signals.clone()).filter(|signals| *signals != Signals::default());
        let draft = DecisionReceipt { session, ..self.draft.clone() };
        let answered = match self.answered(tx)? {
            Ok(approval) => approval,
            Err(denial) => return refuse(tx, draft, denial),
        };
        if let Some(denial) = additions::check(tx, &self.resolved)? {
            return refuse(tx, draft, denial);
        }
        let (operation, now_ms) = (&self.operation, host::now_ms());
        let (approvals, (ledger, elsewhere)) = tx.gather(|| {
            let mut approvals = self.signed_approvals(tx)?;
            approvals.extend(answered.clone());
            let state = self.ledger_state(tx, &approvals, now_ms)?;
            Ok((approvals, state))
        })?;
        if !self.has_waited && !elsewhere.is_empty() {
            return Ok(Written::Nothing(elsewhere));
        }
        let snapshot =
            Snapshot { ledger: &ledger, signals: &self.signals, operation, approvals: &approvals, now_ms };
        let ruling = match (self.judge)(&self.resolved, &snapshot)
            .inspect(|verdict| self.report_rules(verdict))
        {
            Err(denial) => return refuse(tx, draft, denial),
            Ok(Verdict::Allow(allowed)) if self.needs_yes && allowed.approval().is_none() => {
                let reason = "the client skipped its prompt for a question of ours that is no longer needed, so \
                              nobody was asked. Nothing was sent; call again";
                return refuse(tx, draft, Denial::new(DenialCode::CannotAsk, reason));
            }
            Ok(Verdict::Allow(allowed)) => return self.reserve(tx, draft, allowed, &ledger, now_ms),
            Ok(Verdict::Ask(ruling)) => ruling,
        };
        let question = question::of(self.dialog, &self.resolved, operation, &ruling);
        if let Some(referral) = self.refer(tx, &ruling, &ledger.holds, self.obstacle(question.is_some()))? {
            let receipt = record(tx, &referral.receipt(draft, &ruling))?;
            return Ok(Written::Referral(Box::new(referral), receipt));
        }
        match self.ask(tx, question, now_ms)? {
            Err(denial) => refuse(tx, draft, Denial { policies: ruling.policies, ..denial }),
            Ok(question) => Ok(Written::Question(question, record(tx, &draft.asked(&ruling))?)),
        }
    }

    fn report_rules(&self, verdict: &Verdict) {
        let ruling = match verdict {
            Verdict::Ask(ruling) => ruling,
            Verdict::Allow(allowed) => allowed.ruling(),
        };
        self.report
            .iter()
            .filter_map(|report| report.upgrade())
            .for_each(|it| it.note_rules(&ruling.policies));
    }

    /// Why the client's dialog cannot settle this call, if it cannot.
    fn obstacle(&self, fits_dialog: bool) -> Option<Obstacle> {
        match self.answer.as_ref().map(|answer| answer.reply) {
            _ if !self.can_ask => Some(Obstacle::CannotAsk),
            _ if !fits_dialog => Some(Obstacle::TooLong),
            Some(Reply::DeclinedByClient) => Some(Obstacle::DeclinedByClient),
            Some(Reply::Unanswered) => Some(Obstacle::Unanswered),
            Some(Reply::Confirmed | Reply::ConfirmedWithHost | Reply::Declined) | None => None,
        }
    }

    fn ledger_state(
        &self,
        ledger: &Ledger,
        approvals: &[VerifiedApproval],
        now_ms: i64,
    ) -> Result<(LedgerState, Vec<String>)> {
        let Self { loaded, resolved, keys, process, .. } = self;
        ledger_state::read(ledger, &loaded.deployment, resolved, keys, approvals, process, now_ms)
    }

    /// A question if the call needs an approval, whether or not it has one. Nothing is written.
    pub(super) fn preview(self) -> Result<Committed> {
        let (deployment, operation, now_ms) = (&self.loaded.deployment, &self.operation, host::now_ms());
        let read = |ledger: &Ledger| self.ledger_state(ledger, &[], now_ms);
        let account = deployment.account(Some(&operation.tenant));
        let (ledger, _) = deployment.store.ledger().transact(account, Durability::Crash, read)?;
        let snapshot =
            Snapshot { ledger: &ledger, signals: &self.signals, operation, approvals: &[], now_ms };
        let decided = match (self.judge)(&self.resolved, &snapshot) {
            Ok(Verdict::Ask(_)) => Decided::Ask(Question::default()),
            Ok(Verdict::Allow(_)) => Decided::Deny(Denial::new(DenialCode::NotSent, "it needs no approval")),
            Err(denial) => Decided::Deny(denial),
        };
        Ok(Committed { decided, receipt: 0, reservation: None })
    }

    /// Charges the call, and uses up its approval and the values that were added for it.
    fn reserve(
        &self,
        tx: &Transaction,
        draft: DecisionReceipt,
        allowed: Allowed,
        ledger: &LedgerState,
        now_ms: i64,
    ) -> Result<Written> {
        let (ruling, approval) = (allowed.ruling().clone(), allowed.approval().cloned());
        let permit = match allowed.permit(&self.mandate) {
            Ok(permit) => permit,
            Err(denial) => return refuse(tx, draft, denial),
        };
        if let Some(approval) = &approval {
            tx.use_approval(&approval.id)?;
        }
        let (id, operation) = (hex::encode(host::random::<8>()?), &self.operation);
        let decision = DecisionReceipt {
            added: additions::spend(tx, &self.resolved)?,
            call: Some(id.clone()),
            charge: Some(operation.charge),
            scale: (operation.charge != 0).then(|| self.resolved.money(0).scale),
            currency: operation.currency.clone(),
            approvals: approval.map(|approval| vec![crate::decide::Approval::clone(&approval)]),
            ..draft.allowed(&ruling)
        };
        let receipt = record(tx, &decision)?;
        let record = CallRecord {
            id,
            tenant: operation.tenant.clone(),
            mandate: self.mandate.id.clone(),
            fingerprint: self.keys.fingerprint.clone(),
            action: operation.action.clone(),
            charge: operation.charge,
            time_ms: now_ms,
            process: self.process.clone(),
            state: CallState::Sent,
            receipt,
        };
        tx.reserve(&self.mandate, &record, &self.resolved.consumes())?;
        ledger_state::record_sent(tx, &self.loaded.deployment, &self.resolved, &self.keys, ledger, &record)?;
        Ok(Written::Reservation(permit, record))
    }

    /// The approval that the client's answer amounts to. Anything but a yes ends the call, and uses up its ticket.
    fn answered(&self, tx: &Transaction) -> Result<Result<Option<VerifiedApproval>, Denial>> {
        let Some(answer) = &self.answer else { return Ok(Ok(None)) };
        let refuse = |code, reason| Ok(Err(Denial::new(code, reason)));
        let ticket = Ticket::open(&answer.ticket, &self.loaded.ticket_key)
            .filter(|ticket| ticket.mandate == self.mandate.id);
        let Some(Ticket { id, operation, .. }) = ticket else {
            return refuse(
                DenialCode::InvalidAnswer,
                "the answer is not to a question that this gateway asked under this mandate; call again to ask",
            );
        };
        let (code, reason) = match answer.reply {
            // A notice's ticket is for no operation, and either of its buttons only closes it.
            _ if operation.is_empty() => return Ok(Ok(None)),
            Reply::Confirmed | Reply::ConfirmedWithHost if self.takes_own_yes() => {
                return Ok(Ok(VerifiedApproval::in_client(
                    &answer.ticket,
                    &self.loaded.ticket_key,
                    &self.mandate,
                )));
            }
            Reply::Confirmed | Reply::ConfirmedWithHost => {
                (DenialCode::InvalidAnswer, "this call can no longer be approved in the client; call again")
            }
            Reply::Declined => {
                holds::declined(tx, &self.loaded.deployment, &id, &self.keys.effect)?;
                (DenialCode::Declined, "the person declined this call; do not try it again unless they ask")
            }
            Reply::Unanswered | Reply::DeclinedByClient => return tx.use_approval(&id).map(|()| Ok(None)),
        };
        tx.use_approval(&id)?;
        refuse(code, reason)
    }

    fn ask(
        &self,
        tx: &Transaction,
        question: Option<Question>,
        now_ms: i64,
    ) -> Result<Result<Question, Denial>> {
        let refuse = |code, reason| Ok(Err(Denial::new(code, reason)));
        if self.answer.is_some() {
            return refuse(
                DenialCode::InvalidAnswer,
                "the approval was for another operation, has been used, or has expired; call again to ask",
            );
        }
        // Only in trial mode, where nothing is referred.
        let Some(question) = question.filter(|_| self.can_ask) else {
            return refuse(
                DenialCode::CannotAsk,
                "this call needs the person's approval, and this client cannot ask them",
            );
        };
        let ticket = self.ticket(self.operation_hash.clone(), now_ms)?;
        holds::asked(tx, &ticket.id, &self.keys.effect, ticket.expires_ms)?;
        let (arguments, new_host) = (Some(self.resolved.arguments().clone()), self.host_to_offer(tx)?);
        Ok(Ok(Question { ticket: ticket.seal(&self.loaded.ticket_key), arguments, new_host, ..question }))
    }

    /// A yes with this ticket approves the operation with that hash.
    pub(super) fn ticket(&self, operation: String, now_ms: i64) -> Result<Ticket> {
        let lifetime_ms =
            i64::try_from(self.loaded.deployment.config.ask_timeout.as_millis()).unwrap_or_default();
        Ok(Ticket {
            id: host::random_id()?,
            operation,
            mandate: self.mandate.id.clone(),
            call: self.context.call_id.clone(),
            expires_ms: now_ms + lifetime_ms,
        })
    }
}

/// The receipt of a call that was refused before it reached the ledger.
pub(super) struct EarlyRefusal(pub(super) DecisionReceipt);

impl Change for EarlyRefusal {
    type Written = i64;
    type Outcome = Result<i64>;
    const DURABILITY: Durability = Durability::Crash;

    fn write(&mut self, tx: &Transaction) -> Result<i64> {
        record(tx, &self.0)
    }

    fn finish(self, receipt: Result<i64>) -> Result<i64> {
        receipt
    }
}

fn refuse(tx: &Transaction, draft: DecisionReceipt, denial: Denial) -> Result<Written> {
    let receipt = record(tx, &draft.denied(&denial))?;
    Ok(Written::Refusal(denial, receipt))
}

/// Gives the receipt's number.
fn record(tx: &Transaction, decision: &DecisionReceipt) -> Result<i64> {
    Ok(tx.record(ReceiptBody::Decision(decision))?.seq)
}
