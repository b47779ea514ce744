//! The detectors, run on the gateway's own calls and results whether or not a monitor is running.

use std::collections::VecDeque;

use std::sync::Arc;

use crate::config::Registry;
use crate::config::detection::{default_data_dir, load_rules};
use crate::decide::Signals;
use crate::deployment::Deployment;
use crate::detect::{Machine, Rules, SessionDetector};
use crate::event::{Event, Finding, Kind, Scope, Severity};
use crate::store::{Result, Store};

/// How many sessions the detectors remember; the one idle longest makes room.
const MAX_SESSIONS: usize = 256;
/// How many of a session's latest events a wrapper reads to learn what other servers were sent and returned.
const MAX_CAUGHT_UP: u32 = 600;
/// How long after its time an event may reach the store.
const MAX_EVENT_DELAY_MS: i64 = 2 * 60 * 1000;
/// This many refusals in this time are a finding: the agent is feeling for a way through.
const DENIALS: usize = 3;
const DENIALS_WITHIN_MS: i64 = 10 * 60 * 1000;
/// Refusals at other stages are slips, outages or the person's own doing.
const TELLING_STAGES: &[&str] = &["provenance", "delegation", "budget", "policy"];

pub(super) struct Watch {
    rules: Arc<Rules>,
    machine: Arc<Machine>,
    /// The open project, if the config trusts it. The detectors then know which files are its own.
    project: Option<String>,
    /// The most recently active last.
    sessions: Vec<Watched>,
}

struct Watched {
    id: String,
    detectors: SessionDetector,
    denials_ms: VecDeque<i64>,
    is_marked: bool,
    /// Where in the log, and when, it last caught up.
    caught_up: (i64, i64),
    /// The latest calls to servers, each with whether this process made it.
    calls: VecDeque<(String, bool)>,
}

impl Watch {
    pub(super) fn new(deployment: &Deployment) -> Self {
        let rules = default_data_dir().map(|dir| load_rules(&dir)).transpose().unwrap_or_else(|error| {
            tracing::error!("your own detection rules are not in use: {error}");
            None
        });
        let machine =
            Arc::new(crate::disk::this_machine(&[&deployment.dir], &deployment.config.files_in_use()));
        let config = &deployment.config;
        let is_trusted =
            config.wrapping.is_some() || config.registries.values().any(Registry::holds_open_project);
        let opened = crate::project::folders().into_iter().next().filter(|_| is_trusted);
        let project = opened.and_then(|folder| folder.into_os_string().into_string().ok());
        Self { rules: rules.unwrap_or_else(Rules::shipped), machine, project, sessions: Vec::new() }
    }

    /// Before a wrapper's call is judged, shows its detectors what a gateway with all the servers would have seen.
    pub(super) fn catch_up(&mut self, store: &Store, call: &Event) -> Result<()> {
        let mut watched = self.take(&call.session_id);
        watched.note_call(call, true);
        let (seq, time_ms) = watched.caught_up;
        let entries =
            store.events().arrived_after(&call.session_id, seq, time_ms - MAX_EVENT_DELAY_MS, MAX_CAUGHT_UP);
        let outcome = entries.map(|entries| {
            watched.caught_up = (entries.last().map_or(seq, |last| last.position.seq), call.timestamp_ms);
            entries.into_iter().for_each(|entry| watched.replay(entry.event));
        });
        self.put_back(watched);
        outcome
    }

    pub(super) fn observe(&mut self, event: &mut Event) -> Vec<Finding> {
        let mut watched = self.take(&event.session_id);
        let mut findings = watched.detectors.observe(event);
        findings.extend(watched.count_denial(event));
        self.put_back(watched);
        findings
    }

    fn take(&mut self, session_id: &str) -> Watched {
        match self.sessions.iter().rposition(|watched| watched.id == session_id) {
            Some(at) => self.sessions.remove(at),
            None => {
                let mut detectors = SessionDetector::new(Arc::clone(&self.rules), Arc::clone(&self.machine));
                if let Some(project) = &self.project {
                    let start = serde_json::json!({"cwd": project});
                    drop(detectors.observe(&mut Event::new(session_id, 0, Kind::SessionStart, start)));
                }
                Watched {
                    id: session_id.to_owned(),
                    detectors,
                    denials_ms: VecDeque::new(),
                    is_marked: false,
                    caught_up: (0, 0),
                    calls: VecDeque::new(),
                }
            }
        }
    }

    fn put_back(&mut self, watched: Watched) {
        self.sessions.drain(..self.sessions.len().saturating_sub(MAX_SESSIONS - 1));
        self.sessions.push(watched);
    }

    /// Tells the store of the sessions that have newly read untrusted content.
    pub(super) fn save(&mut self, store: &Store) -> Result<()> {
        for watched in self
            .sessions
            .iter_mut()
            .filter(|watched| !watched.is_marked && watched.detectors.read_untrusted())
        {
            store.sessions().mark_read_untrusted(&watched.id)?;
            watched.is_marked = true;
        }
        Ok(())
    }
}

impl Watched {
    fn is_own(&self, event: &Event) -> Option<bool> {
        let id = event.call_id()?;
        self.calls.iter().rfind(|(call, _)| call == id).map(|(_, is_own)| *is_own)
    }

    fn note_call(&mut self, call: &Event, is_own: bool) {
        self.calls.drain(..self.calls.len().saturating_sub(MAX_CAUGHT_UP as usize));
        self.calls.extend(call.call_id().map(|id| (id.to_owned(), is_own)));
    }

    /// The process that made the call has reported its findings already.
    fn replay(&mut self, mut event: Event) {
        let is_to_a_server = event.text("tool_name").is_some_and(|tool| tool.starts_with("mcp__"));
        if event.kind == Kind::ToolCall && is_to_a_server && self.is_own(&event).is_none() {
            self.note_call(&event, false);
        }
        if self.is_own(&event) == Some(false) {
            drop((self.detectors.observe(&mut event), self.count_denial(&event)));
        }
    }

    fn count_denial(&mut self, event: &Event) -> Option<Finding> {
        event
            .text("stage")
            .filter(|stage| event.kind == Kind::GatewayDecision && TELLING_STAGES.contains(stage))?;
        let was_reported = self.denials_ms.len() > DENIALS;
        self.denials_ms.retain(|time_ms| event.timestamp_ms - time_ms < DENIALS_WITHIN_MS);
        self.denials_ms.push_back(event.timestamp_ms);
        self.denials_ms.drain(..self.denials_ms.len().saturating_sub(DENIALS + 1));
        let rationale =
            || format!("the gateway refused {DENIALS} calls within {} minutes", DENIALS_WITHIN_MS / 60_000);
        (self.denials_ms.len() == DENIALS && !was_reported).then(|| Finding {
            tool: event.text("tool_name").map(str::to_owned),
            ..Finding::new("repeated_denials", Severity::Medium, event, rationale())
        })
    }
}

/// What every observer has found in a session so far.
pub(crate) fn signals(store: &Store, session_id: &str) -> Result<Signals> {
    let findings = store.events().session_findings(session_id)?.into_iter().map(|stored| stored.finding);
    let findings: Vec<_> = findings
        .filter(|finding| finding.scope == Scope::Dynamic && finding.severity >= Severity::Medium)
        .collect();
    Ok(Signals {
        untrusted_read: store.sessions().has_read_untrusted(session_id)?,
        alarmed: findings.iter().any(Finding::is_alarm),
        findings: findings.into_iter().map(|finding| finding.kind).collect(),
        fidelity: store
            .sessions()
            .get(session_id)?
            .map(|session| session.fidelity.name().to_owned())
            .unwrap_or_default(),
    })
}
