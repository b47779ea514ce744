//! Once anyone is enrolled, a gateway runs only a version of its config that an administrator has signed.
//!
//! The store keeps each signature until it is withdrawn. One that only the signature file has is taken into the
//! store when it is first seen.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::PathBuf;

use miette::{IntoDiagnostic, bail, miette};

use super::signature_file::{self, SignatureFile, item_about};
use super::{ApprovalQueue, FilingResult, StoredRequest, view};
use crate::audit::Transaction;
use crate::config::{Config, Document};
use crate::host;
use crate::identity::{ApproverKey, Change, Grant, Proof, ReceiptBody, Request, Roster, Subject};
use crate::json::Json;
use crate::store::{Durability, RequestState, Result};
use intentplane_readers::redact;

/// All of a deployment's config requests share it.
pub(super) const LOOKUP: &str = "config";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    /// Nobody is enrolled.
    NotNeeded,
    Signed,
    Missing,
    /// It was signed. That was withdrawn, or the signer's key removed.
    Withdrawn,
}

/// An administrator's signature on one version.
pub(crate) struct ConfigSignature {
    pub(crate) request: Request,
    pub(crate) proof: Proof,
    pub(crate) digest: String,
}

impl ConfigSignature {
    pub(super) fn of(StoredRequest { request, state, proof }: StoredRequest) -> Option<Self> {
        let (Subject::Config { digest, .. }, RequestState::Approved) = (&request.subject, state) else {
            return None;
        };
        Some(Self { digest: digest.clone(), request, proof: proof? })
    }

    pub(crate) fn is_for(&self, config: &Config) -> bool {
        [&config.digest, &config.digest_as_written].contains(&&self.digest)
    }

    /// One of version 0.1.0 also covers the files' paths, so it cannot go into a signature file.
    pub(crate) fn is_portable(&self) -> bool {
        matches!(self.request.subject, Subject::Config { by_digest: true, .. })
    }
}

impl ApprovalQueue {
    /// The signatures that count now, oldest first.
    pub(crate) fn config_signatures(&self) -> Result<Vec<ConfigSignature>> {
        self.counting(&self.roster()?, self.stored_signatures()?)
    }

    /// The digests of the versions that were first signed before this one was. A second signature moves no version.
    pub(crate) fn versions_before(&self, config: &Config) -> Result<BTreeSet<String>> {
        let earlier = self.stored_signatures()?.into_iter().take_while(|signature| !signature.is_for(config));
        Ok(earlier.map(|signature| signature.digest).collect())
    }

    /// Whether a change to the approvers would void the last signature on this config.
    pub(crate) fn would_unsign(&self, config: &Config, change: &Change) -> Result<bool> {
        let Ok(after) = self.roster()?.after(change, None) else { return Ok(false) };
        let mut signatures = self.config_signatures()?;
        signatures.retain(|signature| signature.is_for(config));
        Ok(after.is_guarded() && !signatures.is_empty() && self.counting(&after, signatures)?.is_empty())
    }

    fn stored_signatures(&self) -> Result<Vec<ConfigSignature>> {
        let rows = self.store.approvals().approved_about(&self.deployment, LOOKUP, host::now_ms())?;
        let mut all: Vec<_> = self.unseal(rows).into_iter().filter_map(ConfigSignature::of).collect();
        all.sort_by_key(|signature| signature.proof.statement.time_ms);
        Ok(all)
    }

    fn counting(&self, roster: &Roster, signatures: Vec<ConfigSignature>) -> Result<Vec<ConfigSignature>> {
        let mut counting = Vec::new();
        for signature in signatures {
            if self.counts(roster, &signature.request, &signature.proof)? {
                counting.push(signature);
            }
        }
        Ok(counting)
    }

    /// A signature from a file was given on another request than the one under which it is stored.
    pub(super) fn counts(&self, roster: &Roster, request: &Request, proof: &Proof) -> Result<bool> {
        let Some(item) = item_about(proof, &request.subject) else { return Ok(false) };
        let signed =
            Request { id: item.request.clone(), deployment: item.deployment.clone(), ..request.clone() };
        Ok(roster.check_grant(&signed, proof, host::now_ms()).is_ok()
            && !self.store.approvals().is_used(&item.request)?)
    }

    /// The version that was signed last by someone who is still an administrator.
    pub(crate) fn signed_config(&self) -> Result<Option<Subject>> {
        let roster = self.roster()?;
        for ConfigSignature { request, proof, .. } in self.stored_signatures()?.into_iter().rev() {
            if self.counts(&roster, &request, &proof)? {
                return Ok(Some(request.subject));
            }
        }
        Ok(None)
    }

    /// The TOML files of that version.
    pub(crate) fn signed_config_texts(&self) -> miette::Result<Vec<String>> {
        let Some(Subject::Config { mut files, .. }) = self.signed_config().into_diagnostic()? else {
            return Ok(Vec::new());
        };
        files.retain(|name, _| !name.ends_with(".cedar"));
        let seal = format!("\n{}", view::WHOLE_TEXT);
        Ok(files
            .values()
            .map(|text| text.rsplit_once(&seal).map_or(&**text, |(text, _)| text).into())
            .collect())
    }

    /// True as well while nobody is enrolled.
    pub(crate) fn config_is_signed(&self, config: &Config) -> miette::Result<bool> {
        Ok(matches!(self.config_standing(config)?, Standing::NotNeeded | Standing::Signed))
    }

    pub(crate) fn config_standing(&self, config: &Config) -> miette::Result<Standing> {
        let roster = self.roster().into_diagnostic()?;
        if !roster.is_guarded() {
            return Ok(Standing::NotNeeded);
        }
        let mut stored = self.stored_signatures().into_diagnostic()?;
        stored.retain(|signature| signature.is_for(config));
        let mut was_signed = !stored.is_empty();
        if !self.counting(&roster, stored).into_diagnostic()?.is_empty() {
            return Ok(Standing::Signed);
        }
        if self.was_withdrawn(config).into_diagnostic()? {
            return Ok(Standing::Withdrawn);
        }
        let bare =
            self.draft(&config.mandate.tenant, signature_file::subject_of(config)).into_diagnostic()?;
        let mut counting = Vec::new();
        for proof in SignatureFile::genuine_signatures(config).unwrap_or_default() {
            let Some(item) = item_about(&proof, &bare.subject) else { continue };
            was_signed |= self.store.approvals().is_used(&item.request).into_diagnostic()?;
            if self.takes_signatures_for(&item.deployment).into_diagnostic()?
                && self.counts(&roster, &bare, &proof).into_diagnostic()?
            {
                counting.push(proof);
            }
        }
        if counting.is_empty() {
            return Ok(if was_signed { Standing::Withdrawn } else { Standing::Missing });
        }
        counting.iter().try_for_each(|proof| self.import(config, proof))?;
        Ok(Standing::Signed)
    }

    /// A config with no `[store] deployment` is known by its path, which differs from one checkout to the next.
    /// Beside an agent that is no excuse: it could put another project's signed config in this one's place.
    fn takes_signatures_for(&self, deployment: &str) -> Result<bool> {
        Ok(deployment == self.deployment
            || !(self.is_beside_an_agent() || self.store.deployments().has_name(&self.deployment)?))
    }

    /// Whether a client on this machine was set up with the config, and no other host shares its store.
    pub(crate) fn is_beside_an_agent(&self) -> bool {
        let is_installed = |config: &Config| crate::deployment::is_installed(&self.dir, &config.path);
        !self.store.is_remote() && self.config.as_deref().is_some_and(is_installed)
    }

    fn import(&self, config: &Config, proof: &Proof) -> miette::Result<()> {
        let request = self.config_request(config)?;
        let details = Json::object([("digest", config.digest.as_str().into()), ("proof", Json::of(proof))]);
        let import = |tx: &Transaction| {
            let stored = self.unseal(tx.requests_about(LOOKUP, request.created_ms)?);
            // Another replica may have been first.
            if stored.iter().any(|other| other.proof.as_ref() == Some(proof)) {
                return Ok(());
            }
            self.insert(tx, &request)?;
            tx.approve_request(&request.id, &serde_json::to_string(proof)?, i64::MAX)?;
            tx.drop_unsigned_requests(LOOKUP, &request.id)?;
            let act = "config signature from its file";
            tx.record(ReceiptBody::Administration { act, signature: None, details: Some(&details) }).map(drop)
        };
        self.receipts.transact(&request.tenant, Durability::PowerLoss, import).into_diagnostic()
    }

    pub(crate) fn config_request(&self, config: &Config) -> miette::Result<Request> {
        let read = |path: &PathBuf| {
            let whole = Document::read(path)?.text.replace("\r\n", "\n");
            // Redaction must not let an edit pass for no change.
            let shown = match redact::text(&whole) {
                Cow::Owned(rest) => {
                    format!("{rest}\n{}{}]\n", view::WHOLE_TEXT, self.seal.seal(&format!("config\0{whole}")))
                }
                Cow::Borrowed(all) => all.to_owned(),
            };
            Ok((path.strip_prefix(&config.dir).unwrap_or(path).display().to_string(), shown))
        };
        let files = config.files.iter().map(read).collect::<miette::Result<_>>()?;
        if Config::load(&config.path)?.digest != config.digest {
            bail!("{} changed while it was being read; try again", config.path.display());
        }
        let subject = Subject::Config { digest: config.digest.clone(), files, by_digest: true };
        self.draft(&config.mandate.tenant, subject).into_diagnostic()
    }

    pub(crate) fn sign_config(&self, config: &Config, key: &ApproverKey) -> miette::Result<()> {
        let request = self.config_request(config)?;
        self.submit(&request).into_diagnostic()?;
        self.sign(&request, Grant::ForGood, key)
    }

    /// What follows from a yes to a version, in its transaction.
    pub(super) fn note_signed(&self, tx: &Transaction, request: &Request, digest: &str) -> Result<()> {
        tx.drop_unsigned_requests(LOOKUP, &request.id)?;
        // The agent could put an earlier, looser version back.
        if self.is_beside_an_agent() {
            self.withdraw_in(tx, |other| other != digest, None)?;
        }
        Ok(())
    }

    /// Brings the signature file up to date with the store. Says whether there is a signature to put in it.
    pub(crate) fn write_signature_file(&self, config: &Config) -> miette::Result<bool> {
        let mut signatures = self.config_signatures().into_diagnostic()?;
        signatures.retain(|signature| signature.is_for(config) && signature.is_portable());
        if signatures.is_empty() {
            return Ok(false);
        }
        SignatureFile::write(config, signatures.into_iter().map(|signature| signature.proof).collect())
            .map(|()| true)
            .map_err(|error| {
                miette!(
                    "the signature is in the store, but {} cannot be written ({error}). Run `intentplane approvals \
                     sign-config` in a checkout, where it writes that file with no new signature",
                    config.signature_file.display()
                )
            })
    }

    /// The same for the config that is on the disk now. Gateways need only the store, so a failure is only logged.
    pub(super) fn try_writing_signature_file(&self) {
        let Some(Ok(config)) = self.config.as_ref().map(|config| Config::load(&config.path)) else { return };
        if let Err(error) = self.write_signature_file(&config) {
            tracing::warn!("{error}");
        }
    }

    /// Refuses an unsigned config, and puts it before the administrators in place of any earlier edit.
    pub(crate) fn require_signed(&self, config: &Config) -> miette::Result<()> {
        let why = match self.config_standing(config)? {
            Standing::NotNeeded | Standing::Signed => return Ok(()),
            Standing::Withdrawn => " Its signature was withdrawn, or the signer's key removed.".to_owned(),
            Standing::Missing => {
                Self::fault_in_file(config).map(|fault| format!(" {fault}.")).unwrap_or_default()
            }
        };
        let request = self.config_request(config)?;
        let file = |tx: &Transaction| {
            if matches!(self.file(tx, &request)?, FilingResult::New) {
                tx.drop_unsigned_requests(LOOKUP, &request.id)?;
            }
            Ok(())
        };
        self.receipts.transact(&request.tenant, Durability::Crash, file).into_diagnostic()?;
        let path = config.path.display();
        Err(miette!(
            "{path}: an approver is enrolled, and this version of the config and its policy is not signed.{why} \
             Review and sign it with `intentplane approvals sign-config --config {path}`, or in the console"
        ))
    }

    /// Why the file does not count, unless it is simply absent or from before an edit.
    fn fault_in_file(config: &Config) -> Option<String> {
        match SignatureFile::read(config) {
            Err(damage) => Some(damage.to_string()),
            Ok(file) => file.filter(|file| file.digest == config.digest).map(|_| {
                let path = config.signature_file.display();
                format!("{path} was not signed for this deployment by one of its administrators")
            }),
        }
    }
}
