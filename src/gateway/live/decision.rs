//! Taking a resolved call to its transaction, and waiting for identical calls in other processes.

use std::sync::Arc;

use super::Live;
use crate::config::Channel;
use crate::decide::{Denial, Resolved, Signals};
use crate::gateway::ledger_state::CallKeys;
use crate::gateway::pipeline::{Decided, Judge, State};
use crate::gateway::settlement::Reservation;
use crate::gateway::transaction::{Attempt, Committed, PendingCall};
use crate::gateway::{Authorization, Question, store_failed, take_over};
use crate::store::blocking;

impl Live<'_> {
    pub(super) async fn decide(
        &mut self,
        resolved: Resolved,
        judge: Judge,
    ) -> Result<Decided<Question, Authorization>, Denial> {
        let (deployment, caller) = (&self.loaded.deployment, &self.call.caller);
        let operation = resolved.operation(self.loaded.secret_key.as_bytes());
        let keys = CallKeys::new(deployment, &resolved, &operation, caller.call_id.as_deref());
        let pending = PendingCall {
            loaded: Arc::clone(&self.loaded),
            process: self.gateway.locks.process().to_owned(),
            context: Arc::clone(&self.context),
            mandate: self.mandate.clone()?,
            draft: self.draft(),
            step_up: self.rule().map_or(Channel::Approver, |rule| rule.step_up),
            can_ask: caller.can_ask,
            dialog: caller.dialog,
            needs_yes: false,
            report: caller.report.as_ref().map(Arc::downgrade),
            answer: self.answer.take(),
            locks: std::mem::take(&mut self.locks),
            signals: Signals::default(),
            operation_hash: operation.hash(),
            resolved,
            operation,
            keys,
            judge,
            has_waited: false,
            reserved: None,
            chosen_host: None,
        };
        let mut attempt = self.attempt(pending.described()).await;
        let committed = loop {
            match attempt {
                Ok(Attempt::Waiting(pending, calls)) => {
                    self.gateway
                        .locks
                        .wait_for_duplicate_calls(deployment, &pending.keys.effect, calls)
                        .await?;
                    attempt = self.attempt(PendingCall { has_waited: true, ..*pending }).await;
                }
                Ok(Attempt::Committed(committed)) => break Ok(*committed),
                Err(error) => break Err(error),
            }
        };
        Ok(match committed {
            Ok(Committed { decided, receipt, reservation }) => {
                if let (Some(pending), Some(Reservation { receipts, record: Some(record), keys, .. })) =
                    (&caller.reply, &reservation)
                {
                    pending.belongs_to(receipts, &record.id, &keys.effect);
                }
                (self.receipt, self.reservation) = (Some(receipt), reservation);
                decided
            }
            // A second write would fail too, and would double the agent's wait.
            Err(error) => Decided::Deny(store_failed(error)),
        })
    }

    /// Reads what the decision needs from outside the ledger, and then tries its transaction.
    async fn attempt(&self, mut pending: PendingCall) -> crate::store::Result<Attempt> {
        let deployment = &self.loaded.deployment;
        if pending.resolved.contract().policy.reads_session() {
            let (journal, context) = (Arc::clone(&self.gateway.journal), Arc::clone(&self.context));
            pending.signals = blocking(move || journal.signals(&context)).await?;
        }
        pending.needs_yes |= take_over::take_note(deployment, self.call).await?;
        if self.is_preview {
            return blocking(move || pending.preview()).await.map(Box::new).map(Attempt::Committed);
        }
        deployment
            .receipts
            .commit(pending.mandate.tenant.clone(), self.gateway.has_one_call(), pending)
            .await?
    }
}
