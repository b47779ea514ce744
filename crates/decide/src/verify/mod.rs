//! Verifying mandates and approvals. Only this module can build a [`VerifiedMandate`] or a [`VerifiedApproval`].

mod approval;
mod approver;
mod jwt;
mod key_set;
mod keys;
mod passkey;
mod person;
mod proof;
mod request;
mod roster;
mod ticket;
mod token;

pub use approval::VerifiedApproval;
pub use approver::{Approver, Limit, Terms};
pub use key_set::{KeySet, SignatureFault};
pub use keys::{PublicKey, Secret};
pub use passkey::{Assertion, Passkey, Registration};
pub use person::{Claims, ProviderToken, VerifiedClaims};
pub use proof::{Credential, Grant, Item, Proof, Signature, Statement};
pub use request::{Addition, ApprovalRoute, Request, RequestKind, Subject};
pub use roster::{Change, Roster};
pub use ticket::Ticket;
pub use token::{Issuers, VerifiedMandate, jti_of};
