//! Withdrawing the signatures on a version of a config. That only tightens, so it needs no signature itself.

use miette::IntoDiagnostic;

use super::ApprovalQueue;
use super::answers::record_rejection;
use super::configs::{ConfigSignature, LOOKUP};
use super::signature_file::{SignatureFile, item_about};
use crate::audit::Transaction;
use crate::config::Config;
use crate::host;
use crate::store::{Durability, Result};

/// How many digits of its digest name a version.
pub(crate) const VERSION_DIGITS: usize = 12;

/// The name by which people know the version with this digest.
pub(crate) fn version_name(digest: &str) -> &str {
    crate::text::head(digest, VERSION_DIGITS)
}

impl ApprovalQueue {
    /// Withdraws the versions whose digests `is_chosen`, and gives their names. Their gateways run no more calls.
    pub(crate) fn withdraw_versions(
        &self,
        tenant: &str,
        is_chosen: impl Fn(&str) -> bool,
        by: Option<&str>,
    ) -> miette::Result<Vec<String>> {
        let withdraw = |tx: &Transaction| self.withdraw_in(tx, &is_chosen, by);
        let versions = self.receipts.transact(tenant, Durability::PowerLoss, withdraw).into_diagnostic()?;
        // A check that has no store goes by the file.
        if let Some(config) = &self.config
            && let Ok(Some(file)) = SignatureFile::read(config)
            && is_chosen(&file.digest)
            && let Err(error) = SignatureFile::remove(config)
        {
            tracing::warn!(
                "{} no longer counts, and was not removed: {error}",
                config.signature_file.display()
            );
        }
        Ok(versions)
    }

    /// Keeps out any file's signature on a version, also one that this store has not seen.
    pub(crate) fn bar_version(&self, tenant: &str, version: &str) -> Result<()> {
        self.receipts.transact(tenant, Durability::PowerLoss, |tx| tx.use_approval(&self.marker(version)))
    }

    pub(super) fn withdraw_in(
        &self,
        tx: &Transaction,
        is_chosen: impl Fn(&str) -> bool,
        by: Option<&str>,
    ) -> Result<Vec<String>> {
        let (now_ms, mut versions) = (host::now_ms(), Vec::new());
        let stored =
            self.unseal(tx.requests_about(LOOKUP, now_ms)?).into_iter().filter_map(ConfigSignature::of);
        for ConfigSignature { request, proof, digest } in stored.filter(|it| is_chosen(&it.digest)) {
            record_rejection(tx, &request, by)?;
            tx.keep_request_until(&request.id, now_ms.saturating_add(self.settings.expires.as_ms()))?;
            // The row expires. These two marks stay, so no copy of the file brings the signature back.
            item_about(&proof, &request.subject).map(|item| tx.use_approval(&item.request)).transpose()?;
            tx.use_approval(&self.marker(&digest))?;
            let version = version_name(&digest).to_owned();
            if !versions.contains(&version) {
                versions.push(version);
            }
        }
        if !versions.is_empty() {
            tx.count_signature_change()?;
        }
        Ok(versions)
    }

    /// Whether this version was ever withdrawn here. Only a new signature in the store then counts for it.
    pub(super) fn was_withdrawn(&self, config: &Config) -> Result<bool> {
        let is_marked = |digest| self.store.approvals().is_used(&self.marker(digest));
        Ok(is_marked(&config.digest)? || is_marked(&config.digest_as_written)?)
    }

    fn marker(&self, digest: &str) -> String {
        format!("config {} {}", version_name(digest), crate::event::short_hash(self.deployment.as_bytes()))
    }
}
