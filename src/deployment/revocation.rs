//! Revoking mandates.

use std::collections::BTreeSet;
use std::path::Path;

use super::{Deployment, copies};
use crate::audit::Transaction;
use crate::host;
use crate::identity::{ReceiptBody, jti_of};
use crate::store::{ALL_MANDATES, Durability, Result, Store, principal_stop, stopped_principal};
use crate::text::folded_principal;

/// How many receipts that mention an id are read to find the mandate that has it.
const MAX_MENTIONS: u32 = 1000;

/// Stops every call, or every call of one principal, of a config that no longer loads, since its gateways go on with the last good version.
///
/// Says whether the config is known. The next gateway or command writes the receipt.
pub(crate) fn revoke_without_config(config: &Path, principal: Option<&str>) -> Result<bool> {
    let (dir, real_path) = (host::state_dir()?, host::real_path(&std::path::absolute(config)?));
    let Some(deployment) = real_path.and_then(|path| copies::last_deployment(&dir, &path)) else {
        return Ok(false);
    };
    Store::open(&dir)?
        .ledger()
        .stop(&deployment, principal.map(principal_stop).as_deref().unwrap_or(ALL_MANDATES))?;
    Ok(true)
}

impl Deployment {
    /// Stops every call under the mandate with this id, or else under any mandate, whatever lock is held.
    pub(crate) fn revoke_mandate(&self, id: Option<&str>) -> Result<()> {
        self.store.ledger().stop(&self.id, id.unwrap_or(ALL_MANDATES))?;
        self.try_recording_revocations();
        Ok(())
    }

    /// Stops every call of this principal, in any letter case and tenant, whoever issues their token and whenever.
    pub(crate) fn revoke_principal(&self, name: &str) -> Result<()> {
        self.revoke_mandate(Some(&principal_stop(name)))
    }

    /// Lets a revoked principal back in. This loosens, so the caller has had `mandate renew` authorized.
    pub(crate) fn renew_principal(&self, name: &str) -> Result<()> {
        self.after_recording_revocations(|tx| tx.lift_stop(&principal_stop(name)))
    }

    /// Their names are in lower case.
    pub(crate) fn revoked_principals(&self) -> Result<Vec<String>> {
        let stops = self.store.ledger().stops(&self.id)?;
        Ok(stops.iter().filter_map(|stop| stopped_principal(stop)).map(str::to_owned).collect())
    }

    pub(crate) fn is_principal_revoked(&self, name: &str) -> Result<bool> {
        Ok(self.store.ledger().stops(&self.id)?.contains(&principal_stop(name)))
    }

    /// The config's own principal, and everyone whose calls are on record, in lower case.
    pub(crate) fn known_principals(&self) -> Result<BTreeSet<String>> {
        let callers = self.store.ledger().principals(&self.id)?;
        Ok(callers
            .iter()
            .chain([&self.config.mandate.principal])
            .map(|name| folded_principal(name))
            .collect())
    }

    /// A revocation holds without its receipt, which the next gateway or command writes if this fails.
    pub(crate) fn try_recording_revocations(&self) {
        let recorded = match self.store.ledger().has_stops_without_receipt(&self.id) {
            Ok(true) => self.after_recording_revocations(|_| Ok(())),
            nothing_to_do => nothing_to_do.map(drop),
        };
        if let Err(error) = recorded {
            tracing::warn!("the revocation is in force, and its receipt will be written later: {error}");
        }
    }

    /// Writes the receipts that revocations still lack, and makes `change` in the same transaction.
    pub(crate) fn after_recording_revocations(
        &self,
        change: impl FnOnce(&Transaction) -> Result<()>,
    ) -> Result<()> {
        let recorded = self.receipts.transact(&self.config.mandate.tenant, Durability::PowerLoss, |tx| {
            let mandates = tx.take_stops_without_receipt()?;
            for mandate in &mandates {
                if mandate == ALL_MANDATES {
                    tx.revoke_config_mandates()?;
                }
                let principal = stopped_principal(mandate);
                let id = Some(mandate.as_str()).filter(|id| *id != ALL_MANDATES && principal.is_none());
                tx.record(ReceiptBody::Revocation { mandate: id, principal })?;
            }
            change(tx).map(|()| mandates)
        })?;
        self.store.ledger().remove_stop_files(&self.id, &recorded)
    }

    /// Whether a mandate with this id or `jti` was issued here, or has had a call decided.
    pub(crate) fn knows_mandate(&self, id: &str) -> Result<bool> {
        if self.store.ledger().knows_mandate(&self.id, id)? {
            return Ok(true);
        }
        for tenant in self.store.receipts().tenants(&self.id)? {
            let account = self.account(Some(&tenant));
            for seq in self.store.receipts().containing(account, id, 0..i64::MAX, MAX_MENTIONS)? {
                let Some(receipt) = self.store.receipts().get(account, seq)? else { continue };
                let mandate = match receipt.text("kind") {
                    Some("decision") => receipt.text("mandate"),
                    _ => receipt.value("details").and_then(|details| details.get("jti")?.as_str()),
                };
                if mandate.is_some_and(|mandate| mandate == id || jti_of(mandate) == id) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}
