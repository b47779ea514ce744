//! Signed receipts: writing, mirroring, anchoring, verifying and erasing them, and rotating their key.

mod anchors;
mod backlog;
mod erasure;
mod group_commit;
mod mirror;
mod mirror_verification;
mod receipt_writer;
mod recheck;
mod retention;
mod rotation;
mod spreadsheet;
mod stored_chain;
mod verification;

pub(crate) use erasure::{Criteria, Erasure};
pub(crate) use group_commit::Change;
pub(crate) use mirror_verification::verify_file;
pub(crate) use receipt_writer::{ReceiptWriter, Transaction};
pub(crate) use recheck::{Recheck, UNREADABLE};
pub(crate) use retention::Sweep;
pub(crate) use rotation::rotate_key;
pub(crate) use spreadsheet::Spreadsheet;
pub(crate) use stored_chain::{StoredChain, verify_store};
pub(crate) use verification::{ChainSource, VerifiedChain, verify};

use crate::identity::Break;
use crate::store::StoreError;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub(crate) enum AuditError {
    #[error(transparent)]
    Broken(#[from] Break),
    #[error("receipt {0} was committed, and is not in this chain: its tail was cut off or replaced")]
    CutOff(i64),
    #[error("{name} (key {key}) signed, and is not among the approvers given")]
    UnknownApprover { name: String, key: String },
    #[error("there are no receipts yet")]
    NoReceipts,
    #[error("{place}: {cause}")]
    At { place: String, cause: String },
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}

impl AuditError {
    fn at(place: impl ToString, cause: &impl ToString) -> Self {
        Self::At { place: place.to_string(), cause: cause.to_string() }
    }
}
