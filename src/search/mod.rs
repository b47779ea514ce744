//! Searching receipts and the event log, and exporting the receipts that were found.
//!
//! There is no index: one would slow every call, and would hold a second copy of what an erasure must remove.
//! A search reads from the latest record back, in steps of bounded length, and says how far it has come.

mod call;
mod calls;
mod export;
mod query;
mod receipts;
mod status;
mod summary;
mod text;

use std::time::Duration;

pub(crate) use call::FoundCall;
pub(crate) use calls::Calls;
pub(crate) use query::{Filter, Query};
pub(crate) use receipts::{Cursor, FoundReceipt, Receipts};
pub(crate) use status::Status;
pub(crate) use text::Name;

/// How long one step reads, and how many rows it holds at a time.
const STEP: Duration = Duration::from_millis(200);
const PAGE: u32 = 512;
