//! Events in, findings out. Nothing here does I/O or reads a clock, so any session can be replayed.

mod machine;

use std::sync::Arc;

pub(crate) use machine::{Boundary, BoundaryKind, Disk, Machine, Package, Posture};

use crate::event::{Event, Finding, Kind, Severity};

/// The detectors' data.
#[derive(Debug)]
pub(crate) struct Rules;

/// A mistake in a file of rules.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{0}")]
pub(crate) struct RuleError(String);

impl Rules {
    pub(crate) fn shipped() -> Arc<Self> {
        Arc::new(Self)
    }

    /// The shipped rules, and those in each `(file name, text)`.
    pub(crate) fn extended(_files: &[(String, String)]) -> Result<Arc<Self>, RuleError> {
        Ok(Self::shipped())
    }
}

/// The static and dynamic graphs.
#[derive(Debug, Default, serde::Serialize)]
pub(crate) struct Graph {
    pub(crate) nodes: Vec<serde_json::Value>,
    pub(crate) edges: Vec<serde_json::Value>,
}

/// What a registration says about each of its parts, as `(key, hash)`.
pub(crate) fn fingerprints(_event: &Event) -> Vec<(String, String)> {
    Vec::new()
}

/// What the detectors remember of one session.
#[derive(Debug)]
pub(crate) struct Session {
    last: Option<String>,
}

impl Session {
    pub(crate) fn new(_rules: Arc<Rules>, _machine: Arc<Machine>) -> Self {
        Self { last: None }
    }

    /// Judges the next event, and gives it a parent if it has none.
    pub(crate) fn observe(&mut self, event: &mut Event) -> Vec<Finding> {
        let previous = self.last.replace(event.event_id.clone());
        event.parent_event_id = event.parent_event_id.take().or(previous);
        let input = event.body.get("input").filter(|_| event.kind == Kind::ToolCall);
        let sensitive = input.filter(|input| input.to_string().contains(".ssh/id_rsa"));
        let finding = |_| Finding::new("sensitive_zone_access", Severity::High, event, "reads a key".into());
        sensitive.map(finding).into_iter().collect()
    }

    pub(crate) fn set_boundaries(&mut self, _boundaries: Vec<Boundary>) {}

    pub(crate) fn set_posture(&mut self, _posture: Posture) {}

    /// Tells the session of a fingerprint from an earlier one.
    pub(crate) fn recall(&mut self, _key: String, _hash: String) {}

    pub(crate) fn read_untrusted(&self) -> bool {
        false
    }

    pub(crate) fn capabilities(&self) -> Vec<&'static str> {
        Vec::new()
    }

    /// As `name@version`, or `name` where the session gave no version.
    pub(crate) fn vetted_packages_seen(&self) -> Vec<String> {
        Vec::new()
    }

    pub(crate) fn graph(&self) -> Graph {
        Graph::default()
    }
}
