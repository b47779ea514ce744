//! What a request's answer is worth now. A row says "approved" for good, but the yes may have stopped counting.

use intentplane_readers::named_enum;

use super::{ApprovalQueue, RequestView, StoredRequest};
use crate::config::Config;
use crate::host;
use crate::identity::{Request, RequestKind, Roster, Subject};
use crate::store::{RequestState, Result};

/// A command that is still waiting takes up its signature well within this time.
const PICK_UP_MS: i64 = 3000;

named_enum! {
    Status {
        Pending = "pending",
        Approved = "approved",
        Used = "used",
        Rejected = "rejected",
        Withdrawn = "withdrawn",
        Expired = "expired",
        /// Signed, but the signature would not be accepted now.
        Void = "void",
        /// Signed after the command that asked for it had stopped.
        NotCarriedOut = "not_carried_out",
    }
}

impl StoredRequest {
    /// As far as the row and the clock tell.
    pub(super) fn status(&self) -> Status {
        let now_ms = host::now_ms();
        let is_for_command =
            matches!(self.request.subject.kind(), RequestKind::Command | RequestKind::Roster);
        let is_left = self.proof.as_ref().is_some_and(|proof| proof.statement.time_ms < now_ms - PICK_UP_MS);
        match self.state {
            RequestState::Approved if is_for_command && is_left => Status::NotCarriedOut,
            RequestState::Pending | RequestState::Approved if self.expires_ms() <= now_ms => Status::Expired,
            RequestState::Pending => Status::Pending,
            RequestState::Approved => Status::Approved,
            RequestState::Used => Status::Used,
            RequestState::Rejected => Status::Rejected,
            RequestState::Withdrawn => Status::Withdrawn,
        }
    }
}

impl ApprovalQueue {
    /// The view of a request, with its yes checked as a gateway would check it.
    pub(crate) fn checked_view(
        &self,
        filed: &StoredRequest,
        roster: &Roster,
        config: Option<&Config>,
    ) -> Result<RequestView> {
        let mut view = self.view(filed)?;
        if view.state == Status::NotCarriedOut {
            let stopped =
                "The command that asked for this had stopped, so nothing has changed. Run it again.";
            view.warnings.push(stopped.to_owned());
        }
        if view.state == Status::Approved
            && let Some(cause) = self.why_void(filed, roster, config)?
        {
            view.state = Status::Void;
            view.warnings.push(format!("This approval no longer counts: {cause}."));
        }
        Ok(view)
    }

    fn why_void(
        &self,
        filed: &StoredRequest,
        roster: &Roster,
        config: Option<&Config>,
    ) -> Result<Option<String>> {
        let StoredRequest { request, proof, .. } = filed;
        match proof {
            Some(proof)
                if request.subject.kind() == RequestKind::Config
                    && self.counts(roster, request, proof)? => {}
            Some(proof) if !roster.approvers().any(|approver| approver.key == proof.key) => {
                return Ok(Some("the key that signed it is no longer enrolled".to_owned()));
            }
            Some(proof) => {
                if let Err(cause) = roster.check_grant(request, proof, host::now_ms()) {
                    return Ok(Some(cause));
                }
            }
            None if self.approvals_by_code(&request.subject.hash())?.is_empty() => {
                return Ok(Some("it has no valid signature".to_owned()));
            }
            None => {}
        }
        let is_outdated = config.is_some_and(|config| self.has_other_rules(config, request));
        Ok(is_outdated
            .then(|| "the tool's contract or policy has changed, so the call is decided afresh".to_owned()))
    }

    /// An edit counts only once gateways run it.
    fn has_other_rules(&self, config: &Config, request: &Request) -> bool {
        let Subject::Call(call) = &request.subject else { return false };
        config.rule(&call.server, &call.tool).is_some_and(|rule| rule.contract.version != call.version)
            && self.config_is_signed(config).unwrap_or(false)
    }

    /// A request from this queue or the machine's, even if it has expired, for as long as the store keeps it.
    pub(crate) fn find_kept(&self, id: &str) -> Result<Option<(Self, StoredRequest)>> {
        for queue in self.with_machine() {
            let row = queue.store.approvals().request(&queue.deployment, id, i64::MIN)?;
            if let Some(filed) = queue.unseal(Vec::from_iter(row)).pop() {
                return Ok(Some((queue, filed)));
            }
        }
        Ok(None)
    }

    /// The answered requests of this queue and the machine's that were filed before a time and id, the latest first.
    pub(crate) fn answered_before(
        &self,
        before: (i64, &str),
        limit: u32,
    ) -> Result<Vec<(Self, StoredRequest)>> {
        let mut all = Vec::new();
        for queue in self.with_machine() {
            let rows = queue.store.approvals().answered_before(&queue.deployment, before, limit)?;
            all.extend(queue.unseal(rows).into_iter().map(|filed| (queue.clone(), filed)));
        }
        all.sort_by_key(|(_, filed)| std::cmp::Reverse((filed.request.created_ms, filed.request.id.clone())));
        all.truncate(limit as usize);
        Ok(all)
    }
}
