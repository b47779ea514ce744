//! Verifying a chain of receipts, wherever it is kept.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use serde::Serialize;

use super::anchors::read_checkpoints;
use super::{AuditError, StoredChain, verify_file};
use crate::identity::{Chain, Head, PublicKey, Selection};
use crate::text::printable;

pub(crate) enum ChainSource<'a> {
    Store(StoredChain),
    /// A mirror, or a copy of one. Its values may have been taken out before it was passed on.
    File(&'a Path),
    Bundle {
        path: &'a Path,
        values_withheld: bool,
    },
}

/// What a sound chain holds.
#[derive(Serialize)]
pub(crate) struct VerifiedChain {
    ok: bool,
    /// False for a selection, whose receipts are genuine but have others between them.
    is_whole_chain: bool,
    pub(crate) selection: Option<Selection>,
    pub(crate) receipts: u64,
    pub(crate) deployment: String,
    pub(crate) tenant: String,
    head: Option<Head>,
    pub(crate) anchored_to: Option<i64>,
    pub(crate) damaged_checkpoint_lines: Vec<usize>,
    /// Receipts whose values an erasure receipt accounts for.
    pub(crate) erased: u64,
    /// Receipts whose values are missing from a copy without one.
    pub(crate) withheld: usize,
    /// Names, by their keys' fingerprints.
    pub(crate) approvers: BTreeMap<String, String>,
    pub(crate) foreign_lines: u64,
    pub(crate) began_elsewhere: bool,
}

/// `approvers` are the fingerprints of the keys that may have signed approvals; with none, any key may have.
pub(crate) fn verify(
    source: &ChainSource,
    keys: &[PublicKey],
    checkpoints: Option<&Path>,
    approvers: &[String],
) -> Result<VerifiedChain, AuditError> {
    let (mut chain, mut foreign_lines) = (Chain::new(keys), 0);
    let (checkpoints, damaged_checkpoint_lines) =
        checkpoints.map(read_checkpoints).transpose()?.unwrap_or_default();
    chain.expect(checkpoints);
    match source {
        ChainSource::Store(stored) => stored.push_into(&mut chain)?,
        ChainSource::File(path) => foreign_lines = verify_file(path, &mut chain)?,
        ChainSource::Bundle { path, .. } => {
            let file = File::open(path).map_err(|error| AuditError::at(path.display(), &error))?;
            chain
                .push_bundle(BufReader::new(file))
                .map_err(|fault| AuditError::at(path.display(), &fault))?;
        }
    }
    let anchored_to = chain.finish()?;
    match source {
        ChainSource::Store(stored) => {
            chain.check_erasures()?;
            stored.check_not_cut()?;
        }
        ChainSource::Bundle { values_withheld: false, .. } => chain.check_erasures()?,
        ChainSource::Bundle { .. } | ChainSource::File(_) => {}
    }
    if !approvers.is_empty()
        && let Some((key, name)) = chain.signers.iter().find(|(key, _)| !approvers.contains(key))
    {
        return Err(AuditError::UnknownApprover { name: printable(name).to_string(), key: key.clone() });
    }
    let [deployment, tenant] = chain.owner.unwrap_or_default();
    Ok(VerifiedChain {
        ok: true,
        is_whole_chain: chain.selection.is_none() && !chain.began_elsewhere,
        head: chain.head.filter(|_| chain.selection.is_none()),
        selection: chain.selection,
        receipts: chain.count,
        deployment,
        tenant,
        anchored_to,
        damaged_checkpoint_lines,
        erased: chain.erased,
        withheld: chain.without_values.len(),
        approvers: chain.signers,
        foreign_lines,
        began_elsewhere: chain.began_elsewhere,
    })
}
