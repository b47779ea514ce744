//! One chain of receipts in a store: its checkpoint, its bundle and its verification.

use std::io::Write;
use std::path::PathBuf;

use super::AuditError;
use crate::host;
use crate::identity::{Chain, Checkpoint, Keys, PublicKey};
use crate::store::{Account, Store};

pub(crate) struct StoredChain {
    pub(crate) store: Store,
    /// The state folder.
    pub(crate) dir: PathBuf,
    pub(crate) deployment: String,
    pub(crate) tenant: String,
}

impl StoredChain {
    pub(crate) fn account(&self) -> Account<'_> {
        Account { deployment: &self.deployment, tenant: &self.tenant }
    }

    pub(crate) fn checkpoint(&self) -> Result<Checkpoint, AuditError> {
        checkpoint(&self.store, self.account(), &Keys::open(&self.dir)?)?.ok_or(AuditError::NoReceipts)
    }

    /// A checkpoint, the keys' successions, and every receipt up to the checkpoint, one to a line.
    pub(crate) fn write_bundle(&self, mut output: impl Write) -> Result<(), AuditError> {
        let checkpoint = self.checkpoint()?;
        writeln!(output, "{}", serde_json::to_string(&checkpoint)?)?;
        self.write_successions(&mut output)?;
        self.store.receipts().for_each(self.account(), i64::MIN, |receipt| {
            if receipt.seq <= checkpoint.seq {
                writeln!(output, "{}", serde_json::to_string(&receipt)?)?;
            }
            Ok::<_, AuditError>(())
        })?;
        Ok(output.flush()?)
    }

    pub(crate) fn write_successions(&self, mut output: impl Write) -> Result<(), AuditError> {
        for succession in Keys::open(&self.dir)?.lineage(&self.dir)?.1 {
            writeln!(output, "{}", serde_json::to_string(&succession)?)?;
        }
        Ok(())
    }

    pub(super) fn push_into(&self, chain: &mut Chain) -> Result<(), AuditError> {
        self.store.receipts().for_each(self.account(), i64::MIN, |receipt| Ok(chain.push(&receipt)?))
    }

    /// Fails if the chain lacks the last receipt that this host saw committed.
    pub(super) fn check_not_cut(&self) -> Result<(), AuditError> {
        let lost = self.store.lost_heads(&self.dir, Some(&self.deployment))?;
        match lost.iter().find(|lost| lost.tenant == self.tenant) {
            Some(lost) => Err(AuditError::CutOff(lost.head.seq)),
            None => Ok(()),
        }
    }
}

/// The head is flushed first: a checkpoint of a receipt that a power cut then took would look like tampering.
pub(super) fn checkpoint(
    store: &Store,
    account: Account,
    keys: &Keys,
) -> crate::store::Result<Option<Checkpoint>> {
    let head = store.receipts().flushed_head(account)?;
    Ok(head.map(|head| Checkpoint::sign(account.deployment, account.tenant, head, host::now_ms(), keys)))
}

/// Verifies every chain in a store, and counts the chains and their receipts.
pub(crate) fn verify_store(store: &Store, keys: &[PublicKey]) -> Result<(usize, u64), AuditError> {
    let (chains, mut receipts) = (store.receipts().chains()?, 0);
    for (deployment, tenant) in &chains {
        let mut chain = Chain::new(keys);
        let mut verify = || -> Result<(), AuditError> {
            store.receipts().for_each(Account { deployment, tenant }, i64::MIN, |receipt| {
                chain.push(&receipt).map_err(AuditError::Broken)
            })?;
            Ok(chain.check_erasures()?)
        };
        verify()
            .map_err(|fault| AuditError::at(format!("the chain of `{tenant}` in `{deployment}`"), &fault))?;
        receipts += chain.count;
    }
    Ok((chains.len(), receipts))
}
