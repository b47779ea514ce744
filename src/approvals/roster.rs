//! Reading and changing who is enrolled.
//!
//! The changes are rows of the store. Each is sealed, so that an inserted row cannot enrol a first approver.
//! The hash of the latest is kept in the state folder and in memory, so that deleting rows cannot undo a change.

use std::io;
use std::path::PathBuf;

use miette::{IntoDiagnostic, bail, miette};
use serde::{Deserialize, Serialize};

use super::{ApprovalQueue, DEFAULT_TENANT};
use crate::audit::Transaction;
use crate::identity::{
    ApproverKey, Change, Credential, Grant, Passkey, Proof, ReceiptBody, Request, SignedRequest,
};
use crate::identity::{KEYS_FOLDER, Roster, Subject, Terms};
use crate::store::{Durability, HEADS_FOLDER, Result, StoreError};
use crate::{atomic_file, host};

#[derive(Serialize, Deserialize)]
struct SealedChange {
    change: Change,
    proof: Proof,
    seal: String,
}

impl ApprovalQueue {
    pub(crate) fn roster(&self) -> Result<Roster> {
        self.replay(|| self.store.approvals().roster_entries())
    }

    pub(crate) fn roster_in(&self, tx: &Transaction) -> Result<Roster> {
        self.replay(|| tx.roster_entries())
    }

    /// Where the latest change is noted, and where version 0.1.0 noted it.
    fn anchor_files(&self) -> [PathBuf; 2] {
        [HEADS_FOLDER, KEYS_FOLDER].map(|folder| self.dir.join(folder).join("approvers.head"))
    }

    /// The hash of the latest change that this host has seen, and whether it is noted in its present place.
    pub(super) fn anchor(&self) -> Result<(Option<String>, bool)> {
        let [present, earlier] = self.anchor_files();
        // The first place is read again, since another process may be moving the note there.
        for path in [&present, &earlier, &present] {
            match std::fs::read_to_string(path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                text => {
                    return Ok((
                        Some(text?.trim().to_owned()).filter(|hash| !hash.is_empty()),
                        *path == present,
                    ));
                }
            }
        }
        Ok((None, false))
    }

    pub(super) fn set_anchor(&self, hash: &str) -> Result<()> {
        let [present, _] = self.anchor_files();
        host::create_private_dir(&self.dir.join(HEADS_FOLDER))?;
        Ok(atomic_file::write(&present, format!("{hash}\n"))?)
    }

    /// The note is read before the rows, so a change made meanwhile does not look like a loss.
    fn replay(&self, entries: impl FnOnce() -> Result<Vec<String>>) -> Result<Roster> {
        let ((anchor, is_in_place), seen) = (self.anchor()?, host::lock(&self.seen).clone());
        let roster = self.verified(&entries()?)?;
        if !anchor.iter().chain(&seen).all(|hash| roster.history.contains(hash)) {
            if self.is_recovering() {
                return Ok(roster);
            }
            return Err(StoreError::Lost(
                "the list of approvers has lost changes that this host has seen, so the store was replaced by a copy \
                 from before the last enrolment or removal"
                    .to_owned(),
            ));
        }
        if let Some(latest) = roster.history.last() {
            *host::lock(&self.seen) = Some(latest.clone());
            if !is_in_place || anchor.as_ref() != Some(latest) {
                self.set_anchor(latest)?;
            }
            // In a read-only folder it stays, and is no longer read.
            let [_, earlier] = self.anchor_files();
            let _ = std::fs::remove_file(earlier);
        }
        Ok(roster)
    }

    pub(super) fn verified(&self, entries: &[String]) -> Result<Roster> {
        let (seal, mut roster) = (self.keys.secret("roster", ""), Roster::default());
        for (position, text) in entries.iter().enumerate() {
            let next = serde_json::from_str::<SealedChange>(text).ok().and_then(|entry| {
                let next = roster.apply(&entry.change, &entry.proof).ok()?;
                seal.has_sealed(next.history.last()?, &entry.seal).then_some(next)
            });
            let Some(next) = next else {
                self.store.check_keys(&self.keys, &self.dir)?;
                return Err(StoreError::Damaged(format!(
                    "the list of approvers has a change (number {position}) that nobody signed here. Restore the \
                     store and `keys` from one backup (see docs/guide/backup.md)"
                )));
            };
            roster = next;
        }
        Ok(roster)
    }

    /// What an administrator must sign to make a change, or why it cannot be made.
    pub(crate) fn propose_change(&self, change: Change) -> miette::Result<Request> {
        let roster = self.roster().into_diagnostic()?;
        roster.after(&change, None).map_err(|fault| miette!("{fault}"))?;
        self.machine().draft(DEFAULT_TENANT, roster.subject(change)).into_diagnostic()
    }

    pub(crate) fn change_roster(&self, request: &Request, proof: &Proof) -> miette::Result<()> {
        let Subject::Roster { change, .. } = &request.subject else { bail!("not a change to the approvers") };
        let roster = self.roster().into_diagnostic()?;
        let next =
            roster.apply(change, proof).map_err(|fault| miette!("the approvers are unchanged: {fault}"))?;
        let seal = self.keys.secret("roster", "").seal(next.history.last().map_or("", String::as_str));
        let entry = SealedChange { change: change.clone(), proof: proof.clone(), seal };
        let act =
            if matches!(change, Change::Remove { .. }) { "approvers remove" } else { "approvers enrol" };
        let append = |tx: &Transaction| {
            tx.add_roster_entry(roster.history.len(), &serde_json::to_string(&entry)?)?;
            tx.use_approval(&request.id)?;
            tx.count_signature_change()?;
            let signature = Some(SignedRequest::new(request, proof));
            tx.record(ReceiptBody::Administration { act, signature, details: None })
        };
        self.machine().receipts.transact(DEFAULT_TENANT, Durability::PowerLoss, append).into_diagnostic()?;
        self.roster().map(drop).into_diagnostic()
    }

    /// Makes a change under a key that is at hand.
    pub(crate) fn change_as(&self, change: Change, key: &ApproverKey) -> miette::Result<()> {
        let (request, now_ms) = (self.propose_change(change)?, host::now_ms());
        self.change_roster(&request, &key.sign(request.item(Grant::Once, now_ms), now_ms))
    }

    /// Enrols an administrator where nobody is enrolled yet.
    #[cfg(test)]
    pub(crate) fn enrol_first(&self, terms: Terms, passphrase: &str) -> miette::Result<ApproverKey> {
        let key = ApproverKey::create(&self.dir, &terms.name, passphrase).into_diagnostic()?;
        let first = crate::identity::Approver {
            terms: Terms { admin: true, ..terms },
            key: key.credential().clone(),
        };
        self.change_as(Change::Enrol(first), &key).map(|()| key)
    }

    /// The open invitation that a link's code stands for, and its key.
    pub(crate) fn invitation(&self, code: &str) -> miette::Result<(Terms, ApproverKey)> {
        let mut seed = [0; 32];
        let is_code = hex::decode_to_slice(code, &mut seed).is_ok();
        let open = self.roster().into_diagnostic()?.members.into_iter().find_map(|member| {
            let Credential::Invitation { expires_ms, .. } = member.key else { return None };
            let key = ApproverKey::of_invitation(&member.terms.name, &seed, expires_ms);
            (is_code && *key.credential() == member.key && host::now_ms() < expires_ms)
                .then_some((member.terms, key))
        });
        open.ok_or_else(|| {
            miette!("this invitation has been used, withdrawn or has expired; ask for a new one")
        })
    }

    pub(crate) fn accept_invitation(&self, invitation: &ApproverKey, passkey: Passkey) -> miette::Result<()> {
        self.change_as(Change::Accept(Credential::Passkey(passkey)), invitation)
    }
}
