//! The approval queue: requests that wait for an approver, and the checks on their answers.
//!
//! Rows of the store are not trusted. A request counts only with this installation's MAC (its seal), and
//! an approval only with the signature of someone who is still enrolled when it is used.

pub(crate) mod additions;
mod announcement;
mod answers;
mod background;
mod codes;
mod commands;
mod configs;
mod delivery;
mod enrolment;
mod recovery;
mod roster;
mod routes;
mod signature_file;
mod status;
mod view;
mod withdrawal;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use miette::{IntoDiagnostic, bail, miette};

pub(crate) use background::Background;
pub(crate) use configs::{ConfigSignature, Standing};
pub(crate) use delivery::Sender;
pub(crate) use enrolment::NewKey;
pub(crate) use recovery::{ACCEPT_LOSS, accepts_loss};
pub(crate) use signature_file::SignatureFile;
pub(crate) use status::Status;
pub(crate) use view::{RequestView, Row};
pub(crate) use withdrawal::{VERSION_DIGITS, version_name};

use crate::audit::{ReceiptWriter, Transaction};
use crate::config::{Approvals, Config};
use crate::decide::{Level, VerifiedApproval};
use crate::deployment::Deployment;
use crate::host;
use crate::identity::{Grant, Keys, Proof, ReceiptBody, Request, Roster, Secret, SignedRequest, Subject};
use crate::store::{Durability, Ledger, RequestRow, RequestState, Result, Store};
use crate::text::printable;

/// The receipt chain, and its one tenant, for commands that belong to no config.
pub(crate) const MONITOR: &str = "monitor";
pub(crate) const DEFAULT_TENANT: &str = "default";
/// How many requests of one kind may wait in one tenant.
pub(crate) const MAX_WAITING: i64 = 1000;

#[derive(Clone)]
pub(crate) struct ApprovalQueue {
    pub(crate) store: Store,
    /// The state folder.
    pub(crate) dir: PathBuf,
    pub(crate) deployment: String,
    pub(crate) settings: Approvals,
    /// As it was when the queue was opened. The machine's queue has none.
    config: Option<Arc<Config>>,
    keys: Arc<Keys>,
    pub(crate) receipts: Arc<ReceiptWriter>,
    seal: Secret,
    /// The latest change to the approvers that this process has seen.
    seen: Arc<Mutex<Option<String>>>,
    /// See [`recovery`].
    may_recover: bool,
}

/// A stored request whose seal is valid, and its state. The proof has not been checked yet.
#[derive(Clone, Debug)]
pub(crate) struct StoredRequest {
    pub(crate) request: Request,
    pub(crate) state: RequestState,
    pub(crate) proof: Option<Proof>,
}

impl StoredRequest {
    /// When it stops waiting or, once it is approved, when the yes runs out.
    pub(crate) fn expires_ms(&self) -> i64 {
        let item =
            self.proof.as_ref().and_then(|proof| proof.item(&self.request.id, &self.request.subject.hash()));
        item.map_or(self.request.expires_ms, |item| item.expires_ms.unwrap_or(i64::MAX))
    }
}

/// The result of filing a request.
pub(crate) enum FilingResult {
    New,
    /// The same was asked before, and is waiting or was rejected.
    Earlier(Box<StoredRequest>),
    Full,
}

impl ApprovalQueue {
    pub(crate) fn of(deployment: &Deployment) -> Self {
        let Deployment { config, store, keys, receipts, id, dir } = deployment.clone();
        let (settings, seal) = (config.approvals.clone(), keys.secret("request", &id));
        Self {
            store,
            dir,
            deployment: id,
            settings,
            config: Some(config),
            keys,
            receipts,
            seal,
            seen: Arc::default(),
            may_recover: false,
        }
    }

    /// The queue for requests that belong to no config, such as enrolments.
    pub(crate) fn of_machine(dir: &Path) -> miette::Result<Self> {
        let store = Store::open(dir).into_diagnostic()?;
        let keys = store.open_keys(dir).into_diagnostic()?;
        Ok(Self::without_config(store, Arc::new(keys), dir.to_owned()))
    }

    pub(crate) fn without_config(store: Store, keys: Arc<Keys>, dir: PathBuf) -> Self {
        let receipts = Arc::new(ReceiptWriter::new(store.clone(), Arc::clone(&keys), MONITOR));
        let (deployment, seal) = (MONITOR.to_owned(), keys.secret("request", MONITOR));
        Self {
            store,
            dir,
            deployment,
            settings: Approvals::default(),
            config: None,
            keys,
            receipts,
            seal,
            seen: Arc::default(),
            may_recover: false,
        }
    }

    pub(crate) fn machine(&self) -> Self {
        let plain = Self::without_config(self.store.clone(), Arc::clone(&self.keys), self.dir.clone());
        Self {
            settings: self.settings.clone(),
            seen: Arc::clone(&self.seen),
            may_recover: self.may_recover,
            ..plain
        }
    }

    /// This queue and the machine's: all that an approver answers.
    pub(crate) fn with_machine(&self) -> Vec<Self> {
        [self.clone()].into_iter().chain((self.deployment != MONITOR).then(|| self.machine())).collect()
    }

    /// A request that is not filed yet.
    pub(crate) fn draft(&self, tenant: &str, subject: Subject) -> Result<Request> {
        let created_ms = host::now_ms();
        Ok(Request {
            id: hex::encode(host::random::<6>()?),
            deployment: self.deployment.clone(),
            tenant: tenant.to_owned(),
            subject,
            level: Level::StepUp,
            because: Vec::new(),
            rules: Vec::new(),
            groups: Default::default(),
            route: None,
            context: None,
            call: None,
            session: None,
            created_ms,
            expires_ms: created_ms.saturating_add(self.settings.expires.as_ms()),
        })
    }

    fn unseal(&self, rows: Vec<RequestRow>) -> Vec<StoredRequest> {
        let open = |row: RequestRow| {
            let sealed = self.seal.has_sealed(&row.body, &row.seal);
            let request = serde_json::from_str::<Request>(&row.body).ok();
            let Some(request) = request.filter(|request| sealed && request.id == row.id) else {
                tracing::warn!(
                    "request {} was not written by intentplane, and is ignored",
                    printable(&row.id)
                );
                return None;
            };
            let proof = row.proof.and_then(|proof| serde_json::from_str(&proof).ok());
            Some(StoredRequest { request, state: row.state, proof })
        };
        rows.into_iter().filter_map(open).collect()
    }

    /// Every request that has not expired, oldest first; or only those in one state.
    pub(crate) fn requests(&self, state: Option<RequestState>) -> Result<Vec<StoredRequest>> {
        Ok(self.unseal(self.store.approvals().requests(&self.deployment, state, host::now_ms())?))
    }

    #[cfg(test)]
    pub(crate) fn waiting(&self) -> Result<Vec<Request>> {
        Ok(self.requests(Some(RequestState::Pending))?.into_iter().map(|filed| filed.request).collect())
    }

    /// A request from this queue or the machine's, with the queue that holds it.
    pub(crate) fn find(&self, id: &str) -> miette::Result<(Self, StoredRequest)> {
        for queue in self.with_machine() {
            let row =
                queue.store.approvals().request(&queue.deployment, id, host::now_ms()).into_diagnostic()?;
            if let Some(filed) = queue.unseal(Vec::from_iter(row)).pop() {
                return Ok((queue, filed));
            }
        }
        bail!("there is no request `{}`; it may have expired, or belong to another config", printable(id))
    }

    pub(crate) fn find_all(&self, ids: &[String]) -> miette::Result<Vec<(Self, StoredRequest)>> {
        ids.iter().map(|id| self.find(id)).collect()
    }

    /// The requests of this queue and of the machine's, each with its queue.
    pub(crate) fn all_requests(
        &self,
        state: Option<RequestState>,
    ) -> miette::Result<Vec<(Self, StoredRequest)>> {
        let mut all = Vec::new();
        for queue in self.with_machine() {
            all.extend(
                queue.requests(state).into_diagnostic()?.into_iter().map(|filed| (queue.clone(), filed)),
            );
        }
        Ok(all)
    }

    pub(crate) fn request_in(&self, ledger: &Ledger, id: &str) -> Result<Option<StoredRequest>> {
        Ok(self.unseal(Vec::from_iter(ledger.request(id, host::now_ms())?)).pop())
    }

    /// The index key of a request. Requests about the same thing share it.
    fn lookup(&self, subject: &Subject) -> String {
        match subject {
            Subject::Value(addition) => self.value_lookup(addition),
            Subject::Config { .. } => configs::LOOKUP.to_owned(),
            other => other.hash(),
        }
    }

    fn insert(&self, tx: &Transaction, request: &Request) -> Result<()> {
        let body = serde_json::to_string(request)?;
        let (id, seal) = (request.id.clone(), self.seal.seal(&body));
        let row = RequestRow { id, body, seal, state: RequestState::Pending, proof: None };
        tx.add_request(request, &self.lookup(&request.subject), &row)
    }

    /// A duplicate is not filed, so an agent that retries in a loop cannot flood the queue.
    pub(crate) fn file(&self, tx: &Transaction, request: &Request) -> Result<FilingResult> {
        tx.drop_expired_requests(request.created_ms)?;
        tx.drop_expired_holds(request.created_ms)?;
        let hash = request.subject.hash();
        let is_duplicate =
            |earlier: &StoredRequest| match (earlier.state, &earlier.request.subject, &request.subject) {
                // A no to a value holds for every tool and argument.
                (RequestState::Rejected, Subject::Value(_), Subject::Value(_)) => true,
                (RequestState::Pending | RequestState::Rejected, subject, _) => {
                    earlier.request.level == request.level && subject.hash() == hash
                }
                _ => false,
            };
        let alike = tx.requests_about(&self.lookup(&request.subject), request.created_ms)?;
        if let Some(duplicate) = self.unseal(alike).into_iter().find(is_duplicate) {
            if duplicate.state == RequestState::Pending && duplicate.request.route != request.route {
                self.reroute(tx, &duplicate.request, request)?;
            }
            return Ok(FilingResult::Earlier(Box::new(duplicate)));
        }
        if tx.count_waiting(request.subject.kind())? >= MAX_WAITING {
            return Ok(FilingResult::Full);
        }
        self.insert(tx, request)?;
        self.queue_announcement(tx, request).map(|()| FilingResult::New)
    }

    /// Files a request that the person made themselves.
    pub(crate) fn submit(&self, request: &Request) -> Result<()> {
        self.receipts.transact(&request.tenant, Durability::Crash, |tx| self.insert(tx, request))
    }

    /// The requests under `lookup` whose approval holds now, each with its proof and what that grants.
    pub(crate) fn granted(&self, lookup: &str) -> Result<Vec<(Request, Proof, Grant)>> {
        self.signed_requests(lookup, |roster, request, proof, now_ms| {
            Ok(roster.check_grant(request, proof, now_ms)?.grant)
        })
    }

    /// The approvals that hold now for exactly the operation with this hash.
    pub(crate) fn approvals(&self, hash: &str) -> Result<Vec<VerifiedApproval>> {
        let verified = self.signed_requests(hash, |roster, request, proof, now_ms| {
            VerifiedApproval::by_signature(roster, request, proof, now_ms)
        })?;
        Ok(verified.into_iter().map(|(.., approval)| approval).chain(self.approvals_by_code(hash)?).collect())
    }

    /// The approved requests under `lookup` that `verify` accepts.
    fn signed_requests<T>(
        &self,
        lookup: &str,
        verify: impl Fn(&Roster, &Request, &Proof, i64) -> std::result::Result<T, String>,
    ) -> Result<Vec<(Request, Proof, T)>> {
        let now_ms = host::now_ms();
        let approved =
            self.unseal(self.store.approvals().approved_about(&self.deployment, lookup, now_ms)?);
        let roster = if approved.is_empty() { Roster::default() } else { self.roster()? };
        let check = |StoredRequest { request, proof, .. }| {
            let proof = proof?;
            let ignored =
                |fault: &String| tracing::warn!("the approval of request {} is ignored: {fault}", request.id);
            let verified = verify(&roster, &request, &proof, now_ms).inspect_err(ignored).ok()?;
            Some((request, proof, verified))
        };
        Ok(approved.into_iter().filter_map(check).collect())
    }

    /// Records a command that loosens something, which needs a proof once anyone is enrolled.
    pub(crate) fn record_command(&self, request: &Request, proof: Option<&Proof>) -> miette::Result<()> {
        let Subject::Command { act, details } = &request.subject else { bail!("not a command") };
        let roster = self.roster().into_diagnostic()?;
        let mut signature = None;
        if roster.is_guarded() {
            let proof = proof.ok_or_else(|| miette!("`{act}` needs an administrator's signature"))?;
            roster
                .check_grant(request, proof, host::now_ms())
                .map_err(|fault| miette!("`{act}`: {fault}"))?;
            signature = Some(SignedRequest::new(request, proof));
        }
        let record = |tx: &Transaction| {
            proof.map(|_| tx.use_approval(&request.id)).transpose()?;
            tx.record(ReceiptBody::Administration { act, signature, details: Some(details) })
        };
        self.receipts.transact(&request.tenant, Durability::PowerLoss, record).map(drop).into_diagnostic()
    }
}
