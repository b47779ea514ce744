//! Signing and verifying: mandate tokens, tickets for questions, and receipts.

mod cipher;
mod keys;
mod receipt;
mod ticket;
mod token;

pub(crate) use keys::{Keys, PublicKey, Secret};
pub(crate) use receipt::{Break, Chain, Checkpoint, Draft, Head, Receipt};
pub(crate) use ticket::Ticket;
pub(crate) use token::Issuers;
