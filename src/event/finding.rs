//! What a detector reports.

use serde::{Deserialize, Serialize};

use super::{Zone, named_enum};

named_enum! {
    Severity {
        Low = "low",
        Medium = "medium",
        High = "high",
        Critical = "critical",
    }
}

named_enum! {
    Scope {
        /// About what the agent could do.
        Static = "static",
        /// About what it did.
        Dynamic = "dynamic",
    }
}

/// Its JSON is the export format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Finding {
    /// The detector's name.
    #[serde(rename = "type")]
    pub(crate) kind: String,
    pub(crate) scope: Scope,
    pub(crate) severity: Severity,
    pub(crate) session_id: String,
    pub(crate) rationale: String,
    /// From 0 to 1.
    pub(crate) score: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) event_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) tool: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) argument: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) matched_value: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) pattern: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) trust_zone: Option<Zone>,
}
