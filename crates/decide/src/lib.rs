//! The decision: a proposal, a contract, a mandate and the evidence go in, a verdict comes out.
//!
//! Nothing here reads a file or a clock, so every decision can be replayed. A call moves through
//! types that only the previous stage can build:
//!
//! ```text
//! check ──► Checked ──resolve──► Resolved ──check_budget──► WithinBudget
//!       ──check_policy──► Permitted ──check_approval──► Allowed ──permit──► Permit
//! ```

mod access;
mod arguments;
mod budget;
mod context;
mod contract;
mod denial;
mod effect;
mod evidence;
mod exception;
mod facts;
mod free_text;
mod hold;
mod item_rules;
mod lists;
mod mandate;
mod matching;
mod money;
mod operation;
mod path;
mod permit;
mod policy;
mod provenance;
mod record_limit;
mod recorded;
mod remarks;
pub mod schema;
mod spending;
mod standing_order;
mod step_up;
mod tally;
mod time;
mod trace;
mod undeclared;
mod validator;
mod verdict;
pub mod verify;

#[cfg(doctest)]
#[doc = include_str!("../compile-fail.md")]
struct CompileFailTests;

pub use access::{AccessRules, NO_PASSTHROUGH_SCOPE, PASSTHROUGH_SCOPE, Target, check_access};
pub use arguments::{Checked, check};
pub use budget::{Bucket, Budget, RoleBudget, Span};
pub use context::{ItemQuestion, Questions};
pub use contract::{
    Contract, CreatedFrom, Limit, Operand, Param, ParamType, RecordName, SEEN, Scale, SourceRef, Terms,
};
pub use denial::{Denial, DenialCode, Stage, Unresolved};
pub use effect::{Effect, Owner, ToolName};
pub use evidence::{Column, Evidence, Query, Record, Stop};
pub use exception::Exception;
pub use facts::{FactRule, Field, FieldType};
pub use free_text::{FreeText, MIN_SECRET_LENGTH, decoded, squashed};
pub use hold::{Hold, HoldKind};
pub use intentplane_readers::amount::Decimal;
pub use intentplane_readers::classify::Classifier;
pub use intentplane_readers::normalize::Normalize;
pub use intentplane_readers::request::{Request, RequestKind, RequestRules, Usage};
pub use intentplane_readers::shape::is_email;
pub use item_rules::{EACH, PREVIOUS, attribute_path, items_read_by};
pub use lists::{ListRule, MAX_ITEMS};
pub use mandate::{Audience, Mandate, UNNAMED_PRINCIPAL};
pub use money::Money;
pub use operation::{Approval, Level, Operation, Shown};
pub use path::{ArgPath, Found, PathError, Place};
pub use permit::{OutgoingCall, Permit};
pub use policy::{Policy, Ruling, Signals};
pub use provenance::{Origin, Resolved};
pub use recorded::RecordedCall;
pub use spending::{ChargeTerms, RoleScope, Spender, TotalOf};
pub use standing_order::{Schedule, StandingOrderRule};
pub use step_up::StepUpReason;
pub use tally::{Filter, Tally};
pub use trace::{
    FieldTrust, Mark, Marks, Part, Profile, ResultOf, Results, Selection, Sighting, Sightings, TRACE_FLAGS,
    TRACED_KINDS, TargetKind, ToolEffect, Trace, Tracing, ValueOrigin, terms_of_value,
};
pub use validator::{Format, Validators};
pub use verdict::{Allowed, LedgerState, Permitted, Snapshot, Verdict, WithinBudget};
pub use verify::{VerifiedApproval, VerifiedMandate};
