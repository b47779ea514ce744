//! Acts that loosen something. They go through the same check, signature and receipt as the commands do.
//!
//! The page sends an act twice. The first time its handler stops at the [`Authorizer`], and the page is given what
//! would be signed. The second time the person's confirmation comes along, and counts only if that is unchanged.

use std::cell::RefCell;

use miette::{IntoDiagnostic, bail, miette};
use serde::Deserialize;
use serde_json::{Value, json};

use super::sign_in::{Answer, Viewer};
use super::{ApiError, Console, Reply};
use crate::approvals::{ApprovalQueue, DEFAULT_TENANT, StoredRequest};
use crate::deployment::Deployment;
use crate::host;
use crate::identity::{Approver, Credential, Proof, Request, Statement};
use crate::store::RequestState;

#[derive(Deserialize)]
pub(super) struct Act<Input> {
    input: Input,
    confirmed: Option<Confirmation>,
}

#[derive(Deserialize)]
struct Confirmation {
    /// The id and hash of the request that the page showed.
    id: String,
    hash: String,
    answer: Option<Answer>,
}

/// The console's counterpart of `cli::authorize`. A handler changes nothing before it has called this.
pub(super) struct Authorizer<'a> {
    console: &'a Console,
    pub(super) viewer: &'a Viewer,
    confirmed: RefCell<Option<Confirmation>>,
    /// What the person has yet to confirm.
    question: RefCell<Option<Value>>,
}

pub(super) type Handler<Input> = fn(&Console, &Authorizer, Input) -> Reply;

pub(super) fn run<Input>(
    console: &Console,
    viewer: &Viewer,
    act: Act<Input>,
    handle: Handler<Input>,
) -> Reply {
    if let Some(obstacle) = obstacle(console, viewer)? {
        return Err(ApiError::refused(obstacle));
    }
    let authorizer =
        Authorizer { console, viewer, confirmed: act.confirmed.into(), question: RefCell::default() };
    let reply = handle(console, &authorizer, act.input);
    match authorizer.question.take() {
        Some(question) => Ok(json!({"confirm": question})),
        None => Ok(json!({"done": reply?})),
    }
}

/// Why this viewer can loosen nothing, if they cannot.
pub(super) fn obstacle(console: &Console, viewer: &Viewer) -> Result<Option<&'static str>, ApiError> {
    Ok(match &viewer.approver {
        Some(approver) => (!approver.terms.admin).then_some("Only an administrator can do this."),
        None if console.queue.roster()?.is_guarded() => {
            Some("This takes an administrator's signature. Sign in with a passkey.")
        }
        None if viewer.started_console => None,
        None => Some(
            "This sign-in loosens nothing, since an agent could have read its link in a log. Run `intentplane \
             console` in a terminal and open the link that it prints, or enrol a passkey.",
        ),
    })
}

impl Authorizer<'_> {
    pub(super) fn deployment(
        &self,
        deployment: &Deployment,
        act: &str,
        details: Value,
    ) -> miette::Result<()> {
        self.record(&ApprovalQueue::of(deployment), &deployment.config.mandate.tenant, act, &details)
    }

    /// For an act whose details hold a tenant's values. Its receipt goes into that tenant's chain.
    pub(super) fn for_tenant(
        &self,
        deployment: &Deployment,
        tenant: &str,
        act: &str,
        details: Value,
    ) -> miette::Result<()> {
        self.record(&ApprovalQueue::of(deployment), tenant, act, &details)
    }

    pub(super) fn monitor(&self, act: &str, details: Value) -> miette::Result<()> {
        self.record(&self.console.queue.machine(), DEFAULT_TENANT, act, &details)
    }

    fn record(&self, queue: &ApprovalQueue, tenant: &str, act: &str, details: &Value) -> miette::Result<()> {
        let request = queue.command_request(tenant, act, details)?;
        let Some(Confirmation { id, hash, answer }) = self.confirmed.take() else {
            self.question.replace(Some(self.ask(queue, request)?));
            bail!("`{act}` has not been confirmed")
        };
        if hash != request.subject.hash() {
            bail!("This has changed since it was shown, so nothing was done. Read it again.");
        }
        queue.authorize(&Request { id, ..request }, || {
            let signed = answer.zip(self.viewer.approver.as_ref());
            let (answer, approver) =
                signed.ok_or_else(|| miette!("`{act}` needs an administrator's signature"))?;
            let statement = self.console.sign_ins.expected(self.viewer, &answer.challenge);
            let statement = statement.ok_or_else(|| miette!("That took too long; try again."))?;
            Ok(Proof::by_passkey(statement, approver.key.clone(), answer.assertion))
        })
    }

    fn ask(&self, queue: &ApprovalQueue, request: Request) -> miette::Result<Value> {
        let time_ms = host::now_ms();
        let passkey = self.viewer.approver.as_ref().map(|approver| {
            let items = vec![request.item(request.usual_grant(), time_ms)];
            let statement = Statement { approver: approver.terms.name.clone(), time_ms, items };
            self.console.challenge_for(self.viewer, approver, statement)
        });
        let unfiled = StoredRequest { request, state: RequestState::Pending, proof: None };
        Ok(json!({"view": queue.view(&unfiled).into_diagnostic()?, "passkey": passkey}))
    }
}

impl Console {
    /// What the page needs to have a statement signed with an approver's passkey.
    pub(super) fn challenge_for(&self, viewer: &Viewer, approver: &Approver, statement: Statement) -> Value {
        let credential =
            if let Credential::Passkey(passkey) = &approver.key { Some(&passkey.id) } else { None };
        json!({"challenge": self.sign_ins.expect(viewer, statement), "credential": credential})
    }
}
