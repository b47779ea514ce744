//! Events in, findings out. Nothing here does I/O or reads a clock, so any session can be replayed.
//!
//! A [`SessionDetector`] is fed each event once. For a tool call, `effects` works out what it would do, and
//! `files`, `outbound` and `restrictions` judge that. `instructions` scans text that the agent reads, and
//! `inventory` and `registration` judge what the agent has been given. `intent` compares each call with
//! what the person asked for: by the `flow` of its values, and by its `meaning`.

mod call;
mod capability;
mod context;
mod credentials;
mod disguise;
mod effects;
pub mod event;
mod external;
mod files;
mod flow;
mod graph;
mod instructions;
mod intent;
mod inventory;
mod machine;
pub mod meaning;
mod origins;
mod outbound;
mod outline;
pub mod paths;
mod pattern;
mod prompts;
mod recent;
mod registration;
mod restrictions;
mod rules;
mod session;
mod workspace;

#[cfg(test)]
mod tests;

pub use credentials::{CredentialFiles, CredentialPath};
pub use flow::MOTIF;
pub use machine::{Boundary, BoundaryKind, Disk, ExternalReport, Machine, Package};
pub use outline::CommandOutline;
pub use registration::fingerprints;
pub use rules::Rules;
pub use session::SessionDetector;

use crate::event::{Finding, Scope};
use intentplane_readers::redact;
use intentplane_readers::text;

/// How much of a matched value a finding quotes.
const MAX_QUOTE_BYTES: usize = 400;

/// Someone else's text as a finding quotes it: short, printable and without credentials.
fn quote(value: &str) -> String {
    text::excerpt(&redact::text(&workspace::shown(text::head(value, 4 * MAX_QUOTE_BYTES))), MAX_QUOTE_BYTES)
}

impl Finding {
    /// Names the rule that fired, and what it fired on.
    fn matching(self, pattern: &str, value: &str) -> Self {
        Self { pattern: Some(pattern.to_owned()), matched_value: Some(quote(value)), ..self }
    }

    fn in_argument(self, name: &str) -> Self {
        Self { argument: Some(quote(name)), ..self }
    }

    fn into_static(self) -> Self {
        Self { scope: Scope::Static, ..self }
    }
}
