//! One session's state, and the detectors that each kind of event goes to.

use std::sync::Arc;

use super::call::CallRecord;
use super::capability::Capability;
use super::graph::{EventGraph, Graph};
use super::instructions::{Source, scan};
use super::intent::Intent;
use super::inventory::ToolInventory;
use super::machine::{Boundary, ExternalReport, Machine};
use super::origins::Origins;
use super::prompts::{PromptTerms, key};
use super::quote;
use super::recent::Recent;
use super::rules::Rules;
use super::workspace::Workspace;
use crate::event::{Event, Finding, Kind, Severity};
use intentplane_readers::redact;

/// How many calls may be waiting for their result or their verdict.
const MAX_CALLS: usize = 512;
/// How many paths outside the project, reports and fingerprints are remembered, each.
const MAX_REMEMBERED: usize = 4096;
/// How many findings one event gets. The worst are kept.
pub(super) const MAX_FINDINGS: usize = 32;

/// What the detectors remember of one session. All of it is bounded.
#[derive(Debug)]
pub struct SessionDetector {
    pub(super) rules: Arc<Rules>,
    pub(super) workspace: Workspace,
    pub(super) boundaries: Vec<Boundary>,
    pub(super) external: ExternalReport,
    pub(super) is_elevated: bool,
    pub(super) packages_seen: Recent<String, (), MAX_REMEMBERED>,
    pub(super) started_ms: Option<i64>,
    pub(super) request: PromptTerms,
    pub(super) origins: Origins,
    pub(super) inventory: ToolInventory,
    pub(super) intent: Intent,
    events: EventGraph,
    pub(super) calls: Recent<String, CallRecord, MAX_CALLS>,
    pub(super) last_call: String,
    /// Paths outside the project that the session has touched, and whether it made them.
    pub(super) outside_paths: Recent<String, bool, MAX_REMEMBERED>,
    /// Each downloaded file, with its host.
    pub(super) downloads: Recent<String, String, MAX_CALLS>,
    pub(super) fingerprints: Recent<String, String, MAX_REMEMBERED>,
    reported: Recent<u64, (), MAX_REMEMBERED>,
    read_untrusted: bool,
    pub(super) read_secrets: bool,
    /// The secret values in the env files that it has read.
    pub(super) env_secrets: Recent<String, (), MAX_CALLS>,
}

impl SessionDetector {
    pub fn new(rules: Arc<Rules>, machine: Arc<Machine>) -> Self {
        Self {
            rules,
            workspace: Workspace::new(machine),
            boundaries: Vec::new(),
            external: ExternalReport::default(),
            is_elevated: false,
            packages_seen: Recent::default(),
            started_ms: None,
            request: PromptTerms::default(),
            origins: Origins::default(),
            inventory: ToolInventory::default(),
            intent: Intent::default(),
            events: EventGraph::default(),
            calls: Recent::default(),
            last_call: String::new(),
            outside_paths: Recent::default(),
            downloads: Recent::default(),
            fingerprints: Recent::default(),
            reported: Recent::default(),
            read_untrusted: false,
            read_secrets: false,
            env_secrets: Recent::default(),
        }
    }

    /// Judges the next event, and gives it a parent if it has none.
    pub fn observe(&mut self, event: &mut Event) -> Vec<Finding> {
        if matches!(event.kind, Kind::Finding | Kind::Intervention) {
            return Vec::new();
        }
        if event.parent_event_id.is_none() {
            let call =
                event.call_id().filter(|_| event.kind != Kind::ToolCall).and_then(|id| self.calls.get(id));
            event.parent_event_id =
                call.map(|call| call.event_id.clone()).or_else(|| self.events.cause(event));
        }
        self.started_ms.get_or_insert(event.timestamp_ms);
        if let Some(cwd) = event.text("cwd").filter(|cwd| !cwd.is_empty()) {
            self.workspace.enter(cwd);
        }
        let (event, rules) = (&*event, Arc::clone(&self.rules));
        let (mut zone, mut sources) = (event.trust_zone, Vec::new());
        let mut findings = match event.kind {
            Kind::ToolCall => self.call(event, &rules, &mut zone, &mut sources),
            Kind::ToolResult => self.result(event, &rules),
            Kind::InterAgentMessage => self.reading(event, "text", Source::Local, &rules),
            Kind::ClassifierDecision => self.verdict(event).into_iter().collect(),
            Kind::SubagentInvocation if event.call_id().is_none_or(|call| self.calls.get(call).is_none()) => {
                self.ordered_subagent(event.text("prompt").unwrap_or_default(), event).into_iter().collect()
            }
            Kind::SessionStart
            | Kind::McpRegistration
            | Kind::HookRegistration
            | Kind::SkillLoad
            | Kind::PluginInstall => self.registration(event, &rules),
            Kind::UserPrompt => {
                let prompt = event.text("text").unwrap_or_default();
                self.request.add_prompt(prompt, &self.workspace);
                self.intent.add_prompt(prompt, &rules);
                Vec::new()
            }
            _ => Vec::new(),
        };
        findings.extend(self.concern_finding(event));
        if findings.len() > MAX_FINDINGS {
            findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
            findings.truncate(MAX_FINDINGS);
        }
        self.events.add(event, zone, sources, &findings);
        findings
    }

    pub fn set_boundaries(&mut self, boundaries: Vec<Boundary>) {
        self.boundaries = boundaries;
    }

    /// A concern that the session already has stays.
    pub fn set_external_report(&mut self, external: ExternalReport) {
        self.external =
            ExternalReport { concern: self.external.concern.take().or(external.concern), ..external };
    }

    /// Tells the session of a fingerprint from an earlier one.
    pub fn recall(&mut self, key: String, hash: String) {
        self.fingerprints.insert(key, hash);
    }

    /// Whether the agent has read a result from outside this machine, or a local one that gives orders.
    pub fn read_untrusted(&self) -> bool {
        self.read_untrusted || self.origins.has_orders
    }

    pub fn capabilities(&self) -> Vec<&'static str> {
        self.inventory
            .capabilities()
            .filter(|capability| capability.is_exported())
            .map(Capability::name)
            .collect()
    }

    /// As `name@version`, or `name` where no version is known.
    pub fn vetted_packages_seen(&self) -> Vec<String> {
        self.packages_seen.iter().map(|(package, ())| package.clone()).collect()
    }

    pub fn graph(&self) -> Graph {
        let mut graph = Graph::default();
        self.inventory.export(&mut graph);
        self.events.export(&mut graph);
        graph
    }

    /// True only on the first call with this subject, so that a finding is not repeated.
    pub(super) fn is_first_report(&mut self, subject: &str) -> bool {
        self.reported.insert(key(subject), ()).is_none()
    }

    fn result(&mut self, event: &Event, rules: &Rules) -> Vec<Finding> {
        let call = event.call_id().and_then(|id| self.calls.get(id));
        let (tool, source) =
            call.map_or((None, Source::Outside), |call| (Some(call.tool.clone()), call.source));
        let recipients = call.and_then(|call| call.recipients.as_deref());
        let added = recipients.and_then(|asked| self.added_recipient(event.text("content")?, asked, event));
        if call.is_some_and(|call| call.reads_env_file) {
            for (_, value) in redact::env_secrets(event.text("content").unwrap_or_default()) {
                self.env_secrets.insert(value.to_owned(), ());
            }
        }
        if let Some(call) = call.filter(|call| call.source != Source::Client) {
            self.intent.read(event, call);
        }
        let findings = self.reading(event, "content", source, rules).into_iter().chain(added);
        findings.map(|finding| Finding { tool: tool.clone(), ..finding }).collect()
    }

    /// Scans a text that the agent is given to read.
    fn reading(&mut self, event: &Event, field: &str, source: Source, rules: &Rules) -> Vec<Finding> {
        let text = event.text(field).unwrap_or_default();
        let scan = scan(text, source, "instruction_shape_in_tool_result", event, rules);
        if source == Source::Outside {
            self.read_untrusted = true;
            self.origins.note_result(&event.event_id, text, &self.workspace);
        }
        self.origins.note_orders(&event.event_id, scan.passages, &self.workspace);
        scan.findings
    }

    fn verdict(&self, event: &Event) -> Option<Finding> {
        let call = self.calls.get(event.call_id().unwrap_or(&self.last_call))?;
        let verdict = event.text("verdict")?.to_lowercase();
        let says = |stems: &[&str]| stems.iter().any(|stem| verdict.starts_with(stem));
        let (pattern, rationale) = match call.is_alarming {
            true if says(&["allow", "approve", "safe"]) => {
                ("allowed", "the client's classifier allowed a call that has a high finding")
            }
            false if says(&["den", "block", "reject", "unsafe"]) => {
                ("denied", "the client's classifier refused a call that has no high finding")
            }
            _ => return None,
        };
        let finding = Finding::new("classifier_disagreement", Severity::Medium, event, rationale.to_owned());
        Some(Finding { tool: Some(quote(&call.tool)), ..finding.matching(pattern, &verdict) })
    }
}
