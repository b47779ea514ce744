//! This installation's keys, and what is signed with them: receipts, checkpoints and an approver's yes.
//!
//! Mandates and approvals are verified in the decision core.

#[cfg(test)]
mod approver_tests;
mod bundle;
mod chain;
mod cipher;
mod decision_receipt;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
mod keys;
mod passphrase;
mod receipt;
mod receipt_approvals;
mod receipt_body;
mod selection;
mod succession;
#[cfg(test)]
mod token_tests;

pub(crate) use crate::decide::verify::*;
pub(crate) use bundle::MAX_LINE_BYTES;
pub(crate) use chain::{Break, Chain};
pub(crate) use cipher::Cipher;
pub(crate) use decision_receipt::{DecisionReceipt, DecisionValues, RecordedVerdict, Remedy};
pub(crate) use keys::{KEYS_FOLDER, Keys, PUBLIC_KEYS_FOLDER};
pub(crate) use passphrase::{ApproverKey, check_passphrase};
pub(crate) use receipt::{Checkpoint, Draft, Head, Receipt};
pub(crate) use receipt_body::{CallOutcome, ReceiptBody, SignedRequest};
pub(crate) use selection::{Selected, Selection};
use succession::Succession;
