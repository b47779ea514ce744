//! Deciding by where each value came from, for a contract that states only a tool's effect and targets.
//!
//! As results arrive, `result` and `passage` turn them into marks on terms, which the gateway keeps for the session.
//! `call` looks a call's values up among those marks, and `context` tells the policy what it found.

mod call;
mod content;
mod context;
mod index;
mod origin;
mod passage;
mod pointing;
mod profile;
mod result;
mod rows;
mod selection;
mod wording;

pub(crate) use call::{TargetValue, targets_on_file};
pub use call::{Trace, Tracing};
pub use context::{TRACE_FLAGS, TRACED_KINDS};
pub use index::{Mark, Marks, Sighting, Sightings, terms_of_value};
pub use origin::ValueOrigin;
pub use profile::{FieldTrust, Profile, Results, TargetKind, ToolEffect};
pub use result::{Part, ResultOf};
pub use selection::Selection;
