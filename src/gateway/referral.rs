//! A call that the client cannot approve goes to an approver or to the person's terminal, and comes back with a yes.

use crate::approvals::{ApprovalQueue, FilingResult, MAX_WAITING};
use crate::audit::Transaction;
use crate::config::Channel;
use crate::decide::{Denial, DenialCode, Hold, HoldKind, Level, Ruling, VerifiedApproval};
use crate::gateway::transaction::PendingCall;
use crate::gateway::{Dialog, Question, question};
use crate::identity::{ApprovalRoute, Approver, DecisionReceipt, Request, Subject};
use crate::store::{RequestState, Result};

/// An approver cannot be expected to read more than this before signing.
const MAX_OPERATION_BYTES: usize = 1024 * 1024;
const ASK_ADMINISTRATOR: &str = "; the gateway's administrator can change that";

/// Why the client's dialog cannot settle a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Obstacle {
    CannotAsk,
    TooLong,
    Unanswered,
    DeclinedByClient,
}

impl Obstacle {
    fn explanation(self) -> &'static str {
        match self {
            Self::CannotAsk => "this call needs the person's approval, and this client cannot ask them",
            Self::TooLong => "this call needs the person's approval, and is too long to show in the client",
            Self::Unanswered => "this call needs the person's approval, and the question got no answer",
            Self::DeclinedByClient => {
                "this call needs the person's approval, and the client declined the question by itself, as it does \
                 when it is set never to ask"
            }
        }
    }
}

/// What the agent is told about a call that has gone to an approver.
pub(super) struct Referral {
    pub(super) denial: Denial,
    /// The request that is waiting, if one is.
    waiting: Option<String>,
    /// To announce once it is on the disk.
    pub(super) fresh: Option<Request>,
    /// To show the person first.
    pub(super) notice: Option<Question>,
}

impl Referral {
    pub(super) fn receipt(&self, draft: DecisionReceipt, ruling: &Ruling) -> DecisionReceipt {
        if self.denial.code == DenialCode::CannotAsk && self.notice.is_none() {
            // The denial's text is for the agent. The person needs what the question would have said.
            let refused = draft.denied(&self.denial).explained_by(ruling);
            return DecisionReceipt { pending: self.waiting.clone(), ..refused };
        }
        match &self.waiting {
            Some(id) => DecisionReceipt { pending: Some(id.clone()), ..draft.asked(ruling) },
            None => draft.denied(&self.denial),
        }
    }
}

impl ApprovalQueue {
    /// The id of a waiting request for the same payment that differs only in its free text.
    /// An approver who was shown both could take them for two payments.
    fn waiting_with_other_text(
        &self,
        tx: &Transaction,
        holds: &[Hold],
        new: &Request,
    ) -> Result<Option<String>> {
        let Subject::Call(call) = &new.subject else { return Ok(None) };
        let mut found = None;
        for hold in holds.iter().filter(|hold| hold.kind == HoldKind::Waiting && call.amount.is_some()) {
            let Some(filed) = self.request_in(tx, &hold.id)? else { continue };
            let Subject::Call(earlier) = &filed.request.subject else { continue };
            // A yes under another policy version, or at a lower level, would not let the payment run.
            let is_usable = (&earlier.version, &earlier.principal) == (&call.version, &call.principal)
                && filed.request.level >= new.level;
            if filed.state == RequestState::Pending && is_usable {
                if earlier.hash() == call.hash() {
                    return Ok(None);
                }
                found = Some(filed.request.id);
            }
        }
        Ok(found)
    }
}

impl PendingCall {
    /// Who alone may approve this call, by the config that decides it.
    pub(super) fn route(&self) -> Option<ApprovalRoute> {
        let (config, call) = (&self.loaded.deployment.config, &self.operation);
        config.approval_route((&call.server, &call.tool), Some(&call.action), &self.mandate.groups)
    }

    /// Whether the person's own yes, in the client or with a code, settles a step-up.
    pub(super) fn takes_own_yes(&self) -> bool {
        self.step_up == Channel::Client && self.route().is_none()
    }

    /// The approvals that count for this call.
    pub(super) fn signed_approvals(&self, tx: &Transaction) -> Result<Vec<VerifiedApproval>> {
        if !tx.has_approved_about(&self.operation_hash)? {
            return Ok(Vec::new());
        }
        let mut approvals = self.loaded.queue.approvals(&self.operation_hash)?;
        approvals.retain(|approval| match &approval.proof {
            // The route may have changed since it was signed.
            Some(_) => self.route().is_none_or(|route| route.includes(&approval.approver)),
            None => self.takes_own_yes(),
        });
        Ok(approvals)
    }

    /// Files the call for an approver, unless the client is the one to ask.
    pub(super) fn refer(
        &self,
        tx: &Transaction,
        ruling: &Ruling,
        holds: &[Hold],
        obstacle: Option<Obstacle>,
    ) -> Result<Option<Referral>> {
        let needs_approver = ruling.level == Level::FourEyes || !self.takes_own_yes();
        let needs_approver = needs_approver || holds.iter().any(|hold| hold.kind == HoldKind::Rejected);
        if self.loaded.deployment.config.trial || !(needs_approver || obstacle.is_some()) {
            return Ok(None);
        }
        if !needs_approver && self.only_lacks_its_host() {
            let reason =
                "this call needs the person's approval, and got none in this client. Nothing was sent";
            let denial =
                Denial { policies: ruling.policies.clone(), ..Denial::new(DenialCode::CannotAsk, reason) };
            return Ok(Some(Referral { denial, waiting: None, fresh: None, notice: None }));
        }
        let (queue, operation) = (&self.loaded.queue, &self.operation);
        let roster = queue.roster_in(tx)?;
        let (has_approver, policy) = (roster.serves(&self.mandate.tenant), &self.resolved.contract().policy);
        let is_for_terminal = !needs_approver && !has_approver;
        let request = Request {
            level: ruling.level,
            because: ruling.because.iter().map(ToString::to_string).collect(),
            rules: ruling.because.iter().map(|reason| reason.without_values(policy)).collect(),
            groups: self.mandate.groups.clone(),
            route: self.route(),
            context: Some(self.resolved.facts_for_people()),
            call: Some(self.context.call_id.clone()),
            ..queue.draft(&operation.tenant, Subject::Call(Box::new(operation.clone())))?
        };
        let needs = match (ruling.level, obstacle) {
            (Level::FourEyes, _) => "this call needs a second person's approval",
            (_, Some(obstacle)) if !needs_approver => obstacle.explanation(),
            _ => "this call needs an approver's signature",
        };
        let denial = |code, reason| Denial { policies: ruling.policies.clone(), ..Denial::new(code, reason) };
        let ended = |code, reason| {
            Ok(Some(Referral { denial: denial(code, reason), waiting: None, fresh: None, notice: None }))
        };
        if operation.to_json().to_string().len() > MAX_OPERATION_BYTES {
            let mib = MAX_OPERATION_BYTES >> 20;
            return ended(
                DenialCode::CannotAsk,
                format!("{needs}, and is too long to show them (over {mib} MiB); make it shorter"),
            );
        }
        let can_answer = |approver: &Approver| approver.terms.obstacle(&request).is_none();
        let how = match &request.route {
            Some(route) if roster.approvers().any(can_answer) => format!("it has gone to {route}"),
            Some(route) => {
                let remedy =
                    if self.context.has_token { ASK_ADMINISTRATOR } else { " (`intentplane approvers`)" };
                format!("it is for {route}, and none of them is enrolled who may approve it{remedy}")
            }
            None if self.context.has_token && has_approver => "an approver must answer it".to_owned(),
            None if self.context.has_token => {
                format!("an approver must answer it, and nobody is enrolled yet{ASK_ADMINISTRATOR}")
            }
            None if has_approver => "`intentplane approvals` or the console shows it".to_owned(),
            None => "nobody is enrolled to approve it yet (`intentplane approvers enrol`)".to_owned(),
        };
        if let Some(id) = queue.waiting_with_other_text(tx, holds, &request)? {
            let reason = format!(
                "{needs}, and the same payment with other text is waiting as request {id}. Nothing was sent. Once that \
                 is approved, make exactly that call again, and it will run once"
            );
            return Ok(Some(Referral {
                denial: denial(DenialCode::ApprovalPending, reason),
                waiting: Some(id),
                fresh: None,
                notice: None,
            }));
        }
        let (id, fresh) = match queue.file(tx, &request)? {
            FilingResult::New if is_for_terminal => {
                // It holds nothing back, and is closed when the call is answered in the client after all.
                let effect = &self.keys.effect;
                super::holds::place(
                    tx,
                    &request.id,
                    HoldKind::Asked,
                    request.level,
                    effect,
                    request.expires_ms,
                )?;
                (request.id.clone(), Some(request))
            }
            FilingResult::New => {
                super::holds::waiting(tx, &request, &self.keys.effect, holds)?;
                (request.id.clone(), Some(request))
            }
            FilingResult::Earlier(earlier) if earlier.state == RequestState::Pending => {
                (earlier.request.id, None)
            }
            FilingResult::Earlier(earlier) => {
                return ended(
                    DenialCode::Rejected,
                    format!(
                        "an approver rejected this call (request {}); do not try it again",
                        earlier.request.id
                    ),
                );
            }
            FilingResult::Full => {
                return ended(
                    DenialCode::CannotAsk,
                    format!("{needs}, and {MAX_WAITING} requests are waiting already; tell the person"),
                );
            }
        };
        if is_for_terminal && !self.context.has_token {
            return self
                .refer_to_terminal(ruling, obstacle == Some(Obstacle::TooLong), needs, id, fresh)
                .map(Some);
        }
        let reason = format!(
            "{needs}, and is waiting as request {id}. Nothing was sent. Tell the person: {how}. Once it is approved, \
             make exactly the same call again, and it will run once"
        );
        Ok(Some(Referral {
            denial: denial(DenialCode::ApprovalPending, reason),
            waiting: Some(id),
            fresh,
            notice: None,
        }))
    }

    /// With nobody enrolled, the person answers at their terminal.
    fn refer_to_terminal(
        &self,
        ruling: &Ruling,
        is_too_long: bool,
        needs: &str,
        id: String,
        fresh: Option<Request>,
    ) -> Result<Referral> {
        let config = &self.loaded.deployment.config;
        let shows_code = is_too_long && self.dialog != Dialog::Whole;
        let mut without_code = String::new();
        if !shows_code {
            without_code += ", which first has them choose a passphrase";
            if ruling.exception.is_some() {
                without_code += "; `intentplane why` gives a command that needs none, and allows it for good";
            }
        }
        let reason = format!(
            "{needs}. Nothing was sent. Tell the person that they can read and approve it in a terminal of their \
             own, with `{}`{without_code}. Then make exactly the same call again, and it will run once",
            config.command(&["approvals", "approve", &id])
        );
        let denial =
            Denial { policies: ruling.policies.clone(), ..Denial::new(DenialCode::CannotAsk, reason) };
        let mut notice = None;
        if shows_code && self.answer.is_none() {
            let content = question::content(&self.resolved, &self.operation, ruling);
            let ticket = self.ticket(String::new(), crate::host::now_ms())?.seal(&self.loaded.ticket_key);
            let code = self.loaded.queue.code(&id);
            notice = Some(Question { ticket, ..question::notice(self.dialog, &content, config, &id, &code) });
        }
        Ok(Referral { denial, waiting: Some(id), fresh, notice })
    }
}
