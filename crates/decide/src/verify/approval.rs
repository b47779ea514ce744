//! The ways in which a yes is verified: by an approver's signature, or by our seal on the question or the answer.

use intentplane_readers::json::Json;

use super::{Grant, Proof, Request, Roster, Secret, Subject, Ticket, VerifiedMandate};
use crate::{Approval, Level};

/// The channel that receipts name for a yes given in the client.
const IN_CLIENT: &str = "client";
const AT_TERMINAL: &str = "terminal";

/// A yes to one operation. Only the functions here make one.
#[derive(Clone, Debug)]
pub struct VerifiedApproval(Approval);

impl VerifiedApproval {
    /// A signature on the request for a call, by someone who is enrolled now and may approve it.
    pub fn by_signature(
        roster: &Roster,
        request: &Request,
        proof: &Proof,
        now_ms: i64,
    ) -> Result<Self, String> {
        let item = roster.check_grant(request, proof, now_ms)?;
        let (Subject::Call(operation), Some(expires_ms)) = (&request.subject, item.expires_ms) else {
            return Err("the signature is not for one call".to_owned());
        };
        Ok(Self(Approval {
            id: request.id.clone(),
            operation: operation.hash(),
            approver: proof.statement.approver.clone(),
            level: if item.grant == Grant::FourEyes { Level::FourEyes } else { Level::StepUp },
            channel: proof.key.channel().to_owned(),
            expires_ms,
            proof: Some(Json::of(proof)),
        }))
    }

    /// What we seal once the person has typed a request's code at their terminal.
    pub fn terminal_answer(request: &Request) -> String {
        format!("yes\0{}\0{}", request.id, request.subject.hash())
    }

    /// The yes that `seal` stands for, if it is the seal of `key` on this request's [`Self::terminal_answer`].
    pub fn at_terminal(request: &Request, seal: &str, key: &Secret) -> Option<Self> {
        let Subject::Call(operation) = &request.subject else { return None };
        key.has_sealed(&Self::terminal_answer(request), seal).then(|| {
            Self(Approval {
                id: request.id.clone(),
                operation: operation.hash(),
                approver: operation.principal.clone(),
                level: Level::StepUp,
                channel: AT_TERMINAL.to_owned(),
                expires_ms: request.expires_ms,
                proof: None,
            })
        })
    }

    /// The client's yes to a question that we sealed with `key` under this mandate.
    pub fn in_client(sealed_ticket: &str, key: &Secret, mandate: &VerifiedMandate) -> Option<Self> {
        let ticket = Ticket::open(sealed_ticket, key).filter(|ticket| ticket.mandate == mandate.id)?;
        Some(Self(Approval {
            id: ticket.id,
            operation: ticket.operation,
            approver: mandate.principal.clone(),
            level: Level::StepUp,
            channel: IN_CLIENT.to_owned(),
            expires_ms: ticket.expires_ms,
            proof: None,
        }))
    }
}

impl std::ops::Deref for VerifiedApproval {
    type Target = Approval;

    fn deref(&self) -> &Approval {
        &self.0
    }
}
