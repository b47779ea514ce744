//! Approving a call at the terminal while nobody is enrolled.
//!
//! The client's dialog, which the agent does not see, shows a code. Typing it proves that the person is there.

use miette::{IntoDiagnostic, bail};

use super::ApprovalQueue;
use super::announcement::Ending;
use crate::audit::Transaction;
use crate::decide::{Level, VerifiedApproval, squashed};
use crate::host;
use crate::identity::{Request, RequestKind};
use crate::store::{Durability, Result};
use crate::text::head;

/// In hex, so 40 bits.
const CODE_CHARS: usize = 10;

impl ApprovalQueue {
    pub(crate) fn code(&self, request: &str) -> String {
        head(&self.seal.pseudonym(request), CODE_CHARS).to_owned()
    }

    /// Whether a code is the way to approve this request.
    pub(crate) fn takes_code(&self, request: &Request) -> Result<bool> {
        let is_step_up = request.subject.kind() == RequestKind::Call && request.level == Level::StepUp;
        Ok(is_step_up && request.route.is_none() && !self.roster()?.serves(&request.tenant))
    }

    pub(crate) fn approve_with_code(&self, request: &Request, code: &str) -> miette::Result<()> {
        if !self.takes_code(request).into_diagnostic()? || squashed(code) != self.code(&request.id) {
            bail!("that is not the code of request {}", request.id);
        }
        let seal = self.seal.seal(&VerifiedApproval::terminal_answer(request));
        let approve = |tx: &Transaction| {
            let is_approved = tx.approve_request(&request.id, &seal, request.expires_ms)?;
            if is_approved {
                self.queue_answer(tx, &request.id, Ending::Approved, None)?;
            }
            Ok(is_approved)
        };
        if !self.receipts.transact(&request.tenant, Durability::PowerLoss, approve).into_diagnostic()? {
            bail!("request {} has been answered already", request.id);
        }
        Ok(())
    }

    /// The approvals that were given with a code for the operation with this hash.
    pub(super) fn approvals_by_code(&self, hash: &str) -> Result<Vec<VerifiedApproval>> {
        let rows = self.store.approvals().approved_about(&self.deployment, hash, host::now_ms())?;
        let verify = |row: crate::store::RequestRow| {
            let seal = row.proof.clone()?;
            VerifiedApproval::at_terminal(&self.unseal(vec![row]).pop()?.request, &seal, &self.seal)
        };
        Ok(rows.into_iter().filter_map(verify).collect())
    }
}
