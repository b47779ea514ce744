//! Having `store accept` signed under a store that has lost receipts, or changes to the approvers.
//!
//! While that command holds its lock, it and this host's console use the store's list of approvers as it is, for that
//! signature alone. Gateways and other commands go on refusing it, and nothing is forgotten before the signature.

use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::sync::Arc;

use miette::{IntoDiagnostic, bail, miette};

use super::{ApprovalQueue, StoredRequest};
use crate::audit::{ReceiptWriter, Transaction};
use crate::host;
use crate::identity::{Request, Subject};
use crate::store::{Durability, HEADS_FOLDER, RequestState, StoreError};

pub(crate) const ACCEPT_LOSS: &str = "store accept";

pub(crate) fn accepts_loss(request: &Request) -> bool {
    matches!(&request.subject, Subject::Command { act, .. } if act == ACCEPT_LOSS)
}

impl ApprovalQueue {
    /// The queue of a program in which `store accept` can be signed.
    pub(crate) fn able_to_recover(self) -> Self {
        Self { may_recover: true, ..self }
    }

    fn recovery_lock(&self) -> PathBuf {
        self.dir.join(HEADS_FOLDER).join("accept.lock")
    }

    pub(crate) fn is_recovering(&self) -> bool {
        self.may_recover
            && File::open(self.recovery_lock())
                .is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// What writes the receipt for a yes to this request. That of `store accept` may go into a chain that was cut short.
    pub(super) fn receipts_for(&self, request: &Request) -> Arc<ReceiptWriter> {
        if !(accepts_loss(request) && self.is_recovering()) {
            return Arc::clone(&self.receipts);
        }
        Arc::new(ReceiptWriter::new(self.store.ignoring_losses(), Arc::clone(&self.keys), &self.deployment))
    }

    /// Runs `authorize`, and tells it whether the store's list of approvers lacks changes. If it succeeds, this host
    /// goes on with that list.
    pub(crate) fn recover<T>(
        self,
        authorize: impl FnOnce(&Self, bool) -> miette::Result<T>,
    ) -> miette::Result<T> {
        let (anchor, _) = self.anchor().into_diagnostic()?;
        let roster = self.store.approvals().roster_entries().and_then(|entries| self.verified(&entries));
        let roster = roster.map_err(|error| match error {
            StoreError::OtherKeys(_) => miette!(
                "{error}. Approvers do not outlast their keys: in that case, first reset them (see Recovery in \
                 docs/guide/approvals.md)"
            ),
            error => miette!("{error}"),
        })?;
        host::create_private_dir(&self.dir.join(HEADS_FOLDER)).into_diagnostic()?;
        let lock =
            host::private_file().append(true).create(true).open(self.recovery_lock()).into_diagnostic()?;
        if lock.try_lock().is_err() {
            bail!("another `{ACCEPT_LOSS}` is waiting for its signature; sign that one, or end it");
        }
        let (queue, lacks_changes) =
            (self.able_to_recover(), anchor.is_some_and(|hash| !roster.history.contains(&hash)));
        // The request of a command that was killed would look like this one's.
        for StoredRequest { request, .. } in queue.requests(Some(RequestState::Pending)).into_diagnostic()? {
            if accepts_loss(&request) {
                let close = |tx: &Transaction| tx.close_request(&request.id);
                queue.receipts.transact(&request.tenant, Durability::Crash, close).into_diagnostic()?;
            }
        }
        let outcome = authorize(&queue, lacks_changes)?;
        if lacks_changes {
            queue.set_anchor(roster.history.last().map_or("", String::as_str)).into_diagnostic()?;
        }
        Ok(outcome)
    }
}
