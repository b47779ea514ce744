//! Approving a request, rejecting it, and lifting a rejection.

use miette::{IntoDiagnostic, bail, miette};

use super::announcement::Ending;
use super::{ApprovalQueue, StoredRequest};
use crate::audit::Transaction;
use crate::decide::HoldKind;
use crate::host;
use crate::identity::{ApproverKey, Grant, Proof, ReceiptBody, Request, RequestKind, SignedRequest, Subject};
use crate::store::{Durability, RequestState, Result};
use crate::text::printable;

/// A no, or a wait, that a person may end with [`ApprovalQueue::lift`].
pub(crate) struct Liftable {
    pub(crate) id: String,
    pub(crate) tenant: String,
    /// What it is about, for the administrator who signs.
    pub(crate) title: String,
}

impl ApprovalQueue {
    pub(crate) fn sign(&self, request: &Request, grant: Grant, key: &ApproverKey) -> miette::Result<()> {
        let now_ms = host::now_ms();
        self.approve(request, &key.sign(request.item(grant, now_ms), now_ms))
    }

    /// Records an approver's yes. Only a request that is still waiting can get one.
    pub(crate) fn approve(&self, request: &Request, proof: &Proof) -> miette::Result<()> {
        let refused = |fault| miette!("request {}: {fault}", request.id);
        let roster = self.roster().into_diagnostic()?;
        let item = roster.check_grant(request, proof, host::now_ms()).map_err(refused)?;
        let answer = |tx: &Transaction| {
            if let Some(id) = self.rejection_of(tx, request)? {
                return Ok(Err(format!(
                    "it was rejected, and a yes does not overrule that; `intentplane approvals lift {id}` does"
                )));
            }
            let until_ms = item.expires_ms.unwrap_or(i64::MAX);
            if !tx.approve_request(&request.id, &serde_json::to_string(proof)?, until_ms)? {
                return Ok(Err("it has been answered already".to_owned()));
            }
            tx.change_hold(&request.id, HoldKind::Waiting, until_ms)?;
            self.queue_answer(tx, &request.id, Ending::Approved, Some(&proof.statement.approver))?;
            if let Subject::Config { digest, .. } = &request.subject {
                self.note_signed(tx, request, digest)?;
            }
            let (act, signature) = (request.subject.kind().name(), SignedRequest::new(request, proof));
            tx.record(ReceiptBody::Approval { act, grant: item.grant, signature })?;
            Ok(Ok(()))
        };
        self.receipts_for(request)
            .transact(&request.tenant, Durability::PowerLoss, answer)
            .into_diagnostic()?
            .map_err(refused)?;
        if request.subject.kind() == RequestKind::Config {
            self.try_writing_signature_file();
        }
        Ok(())
    }

    /// The requests with these ids, or else all waiting calls. A value is never among them.
    pub(crate) fn to_approve(&self, ids: &[String]) -> miette::Result<Vec<(Self, StoredRequest)>> {
        if ids.is_empty() {
            let mut waiting = self.all_requests(Some(RequestState::Pending))?;
            waiting.retain(|(_, filed)| filed.request.subject.kind() == RequestKind::Call);
            return Ok(waiting);
        }
        let requests = self.find_all(ids)?;
        if let Some((_, filed)) =
            requests.iter().find(|(_, it)| it.request.subject.kind() == RequestKind::Value)
        {
            let id = &filed.request.id;
            bail!(
                "request {id} would make a value trusted, which is an act of its own: `intentplane approvals trust {id}`"
            );
        }
        Ok(requests)
    }

    /// Signs a request to trust a value, and files it first if the person made it themselves.
    pub(crate) fn trust(&self, request: &Request, grant: Grant, key: &ApproverKey) -> miette::Result<()> {
        if request.call.is_none() && self.find(&request.id).is_err() {
            self.submit(request).into_diagnostic()?;
        }
        self.sign(request, grant, key)
    }

    /// The id of the rejected request that stands in the way of a yes: this one, or another for the same value.
    fn rejection_of(&self, tx: &Transaction, request: &Request) -> Result<Option<String>> {
        let mut requests = self.requests_for_same_value(tx, request, true)?;
        requests.extend(self.request_in(tx, &request.id)?);
        let rejected = requests.into_iter().find(|filed| filed.state == RequestState::Rejected);
        Ok(rejected.map(|filed| filed.request.id))
    }

    /// Rejects a waiting request, or takes back a yes. That only tightens, so it needs no signature.
    ///
    /// Gives the ids of the other requests for the same value, which are rejected with it.
    pub(crate) fn reject(&self, request: &Request, by: Option<&str>) -> miette::Result<Vec<String>> {
        if let Subject::Config { digest, .. } = &request.subject
            && self.find(&request.id)?.1.state == RequestState::Approved
        {
            return self.withdraw_versions(&request.tenant, |other| other == digest, by).map(|_| Vec::new());
        }
        let answer = |tx: &Transaction| {
            let Some(state) = record_rejection(tx, request, by)? else { return Ok(None) };
            self.queue_answer(tx, &request.id, Ending::Rejected, by)?;
            let (is_taken_back, mut others) = (state == RequestState::Withdrawn, Vec::new());
            // A value that is taken back must not stay trusted through another source either.
            for other in self.requests_for_same_value(tx, request, !is_taken_back)? {
                if is_taken_back && other.state == RequestState::Pending {
                    tx.close_request(&other.request.id)?;
                } else if record_rejection(tx, &other.request, by)?.is_none() {
                    continue;
                }
                self.queue_answer(tx, &other.request.id, Ending::Rejected, by)?;
                others.push(other.request.id);
            }
            Ok(Some(others))
        };
        let others =
            self.receipts.transact(&request.tenant, Durability::PowerLoss, answer).into_diagnostic()?;
        others.ok_or_else(|| miette!("request {} has been used or rejected already", request.id))
    }

    /// The rejection, declined question or waiting call with this id.
    pub(crate) fn liftable(&self, id: &str) -> miette::Result<Liftable> {
        let hold = self.store.ledger().hold(&self.deployment, id).into_diagnostic()?;
        let hold = hold.filter(|hold| !matches!(hold.kind, HoldKind::Sent | HoldKind::Asked));
        let row = self.store.approvals().request(&self.deployment, id, host::now_ms()).into_diagnostic()?;
        let (tenant, title) = match (self.unseal(Vec::from_iter(row)).pop(), hold) {
            (Some(StoredRequest { request, state: RequestState::Rejected, .. }), _)
            | (
                Some(StoredRequest {
                    request, state: RequestState::Pending | RequestState::Withdrawn, ..
                }),
                Some(_),
            ) => (request.tenant.clone(), super::view::title(&request)),
            (None, Some(hold)) => {
                let effect = hold.effect;
                let words: Vec<_> =
                    [effect.tool.action].into_iter().chain(effect.amount).chain(effect.currency).collect();
                (effect.owner.tenant, printable(&words.join(" ")).into_owned())
            }
            _ => bail!(
                "`{}` is not a rejection; `intentplane approvals list --all` shows those",
                printable(id)
            ),
        };
        Ok(Liftable { id: id.to_owned(), tenant, title })
    }

    /// Forgets a no. It approves nothing: the call or value is decided afresh when it comes again.
    pub(crate) fn lift(
        &self,
        Liftable { id, tenant, title }: &Liftable,
        authorize: impl FnOnce(&str, serde_json::Value) -> miette::Result<()>,
    ) -> miette::Result<()> {
        authorize("approvals lift", serde_json::json!({"id": id, "about": title}))?;
        let lift = |tx: &Transaction| {
            if let Some(filed) = self.request_in(tx, id)? {
                for other in self.requests_for_same_value(tx, &filed.request, true)? {
                    if other.state == RequestState::Rejected {
                        tx.drop_request(&other.request.id)?;
                    }
                }
            }
            tx.drop_request(id)?;
            tx.drop_hold(id)
        };
        self.receipts.transact(tenant, Durability::PowerLoss, lift).into_diagnostic()
    }
}

/// Gives the request's new state, or nothing if it was used or rejected before.
pub(super) fn record_rejection(
    tx: &Transaction,
    request: &Request,
    by: Option<&str>,
) -> Result<Option<RequestState>> {
    // A rejected call stays rejected until a person lifts that.
    let expires_ms = if matches!(request.subject, Subject::Call(_)) { i64::MAX } else { request.expires_ms };
    let Some(state) = tx.reject_request(&request.id, expires_ms)? else { return Ok(None) };
    tx.change_hold(&request.id, HoldKind::Rejected, i64::MAX)?;
    tx.record(ReceiptBody::Rejection {
        act: request.subject.kind().name(),
        request: &request.id,
        subject: request.subject.hash(),
        outcome: state.name(),
        by,
    })?;
    Ok(Some(state))
}
