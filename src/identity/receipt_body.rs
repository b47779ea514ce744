//! What each kind of receipt says. Its members are a stored format: they may be added to, and never changed.

use serde::Serialize;

use super::{DecisionReceipt, DecisionValues, Grant, Proof, Request, Subject};
use crate::json::Json;

/// It serialises to the receipt's `data`, which is kept for good. A skipped field goes into `values`, which can be erased.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum ReceiptBody<'a> {
    Decision(&'a DecisionReceipt),
    /// What became of a permitted call.
    Outcome {
        call: &'a str,
        action: &'a str,
        decision_seq: i64,
        outcome: CallOutcome,
        refunded: bool,
        #[serde(skip)]
        reason: Option<&'a str>,
    },
    /// A command that loosens something. It is signed once an approver is enrolled.
    Administration {
        act: &'a str,
        #[serde(flatten)]
        signature: Option<SignedRequest<'a>>,
        #[serde(skip)]
        details: Option<&'a Json>,
    },
    Approval {
        act: &'a str,
        grant: Grant,
        #[serde(flatten)]
        signature: SignedRequest<'a>,
    },
    /// A no, or a yes that was taken back.
    Rejection {
        act: &'a str,
        request: &'a str,
        subject: String,
        outcome: &'a str,
        by: Option<&'a str>,
    },
    /// With neither a mandate nor a principal, all of the deployment's were revoked.
    Revocation {
        mandate: Option<&'a str>,
        principal: Option<&'a str>,
    },
    /// An edited config came into use.
    Reload {
        digest: &'a str,
    },
    /// The chain goes on in a mirror that someone else wrote last, or that an erasure rewrote.
    Adoption {
        file_sha256: &'a str,
        resumes: Option<&'a str>,
    },
    KeyRotation {
        next_key: String,
    },
    Erasure {
        erased: &'a [i64],
    },
    /// `[retention]` began to erase what is from before this time. Erasure receipts name the receipts among that.
    Retention {
        before: &'a str,
    },
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CallOutcome {
    Done,
    Error,
    NotSent,
    Unknown,
    /// The client runs the tool itself, so we never learn the result.
    HandedOver,
    /// A person settled it.
    Happened,
    DidNotHappen,
}

/// Who signed what, in the form that `receipts verify` checks.
#[derive(Serialize)]
pub(crate) struct SignedRequest<'a> {
    request: &'a str,
    subject: String,
    approver: &'a str,
    channel: &'a str,
    proof: &'a Proof,
    #[serde(skip)]
    signed: Json,
    /// A config's texts, where the signature covers only their digest.
    #[serde(skip)]
    files: Option<Json>,
}

impl<'a> SignedRequest<'a> {
    pub(crate) fn new(request: &'a Request, proof: &'a Proof) -> Self {
        Self {
            request: &request.id,
            subject: request.subject.hash(),
            approver: &proof.statement.approver,
            channel: proof.key.channel(),
            proof,
            signed: request.subject.to_json(),
            files: match &request.subject {
                Subject::Config { files, by_digest: true, .. } => Some(Json::of(files)),
                _ => None,
            },
        }
    }
}

impl ReceiptBody<'_> {
    /// The members that can be erased.
    pub(super) fn values(&self) -> Vec<(&'static str, Json)> {
        match self {
            Self::Decision(decision) => {
                let DecisionValues { proposal, resolved, facts, reason, remedy } = decision.values.clone();
                let values = [
                    ("proposal", proposal),
                    ("resolved", resolved),
                    ("facts", facts),
                    ("reason", reason),
                    ("remedy", remedy),
                ];
                values.map(|(name, value)| (name, value.into())).into()
            }
            Self::Outcome { reason, .. } => vec![("reason", (*reason).into())],
            Self::Administration { signature, details, .. } => vec![
                ("details", details.cloned().into()),
                ("signed", signature.as_ref().map(|signature| signature.signed.clone()).into()),
            ],
            Self::Approval { signature, .. } => {
                vec![("signed", signature.signed.clone()), ("files", signature.files.clone().into())]
            }
            Self::Rejection { .. }
            | Self::Revocation { .. }
            | Self::Reload { .. }
            | Self::Adoption { .. }
            | Self::KeyRotation { .. }
            | Self::Erasure { .. }
            | Self::Retention { .. } => Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::identity::{Draft, Keys, Receipt};

    #[test]
    fn an_outcome_is_written_as_the_first_release_wrote_it() {
        let sample = include_str!("../../tests/receipts/valid.jsonl").lines().last().unwrap();
        let sample: Receipt = serde_json::from_str(sample).unwrap();
        let body = |reason| ReceiptBody::Outcome {
            call: sample.text("call").unwrap(),
            action: "bank.pay",
            decision_seq: 2,
            outcome: CallOutcome::Done,
            refunded: false,
            reason,
        };
        let home = tempfile::tempdir().unwrap();
        let keys = Keys::open(home.path()).unwrap();
        let [plain, with_reason] = [None, Some("late")].map(|reason| {
            Draft::of(&body(reason), "/srv/example/intentplane.toml", "default").sign(None, 0, &keys).unwrap()
        });
        assert_eq!((&plain.data, &plain.values), (&sample.data, &None));
        assert_eq!((with_reason.text("reason"), with_reason.value("reason")), (None, Some(&"late".into())));
    }
}
