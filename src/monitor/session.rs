//! What the monitor remembers of one session: which actions it has seen, and which raised an alarm.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::action::{self, Action, Call};
use super::controls::ActiveControls;
use super::files;
use super::lenient_json::{self, Fields};
use crate::detect::{self, Machine, Rules};
use crate::event::{Event, Finding, Kind, Observer, Scope};
use crate::store::{self, BlockState, Control, ObservedEvent, Store, StoredEvent, StoredFinding};

/// How many actions are remembered. Past that the history is scanned once more; the store still
/// keeps each action once.
const MAX_KNOWN: usize = 500_000;
/// How many actions with an alarm are remembered. Twenty end a session unless the person says otherwise.
const MAX_ALARMS: usize = 4096;
/// How many warnings' places are remembered. A conversation has one, and each subagent is a conversation.
const MAX_WARNINGS: usize = 4096;

/// The high findings about one call and its result, or about one text.
#[derive(Debug, Default)]
pub(super) struct Alarm {
    pub(super) findings: Vec<StoredFinding>,
    /// Whether a request has been refused for it already.
    pub(super) refused: bool,
}

#[derive(Debug)]
pub(super) struct Session {
    pub(super) id: String,
    pub(super) detector: detect::SessionDetector,
    pub(super) cwd: Option<String>,
    pub(super) project: Option<String>,
    pub(super) active_controls: ActiveControls,
    pub(super) standing: BlockState,
    /// Whether any dynamic finding has fired.
    pub(super) is_suspect: bool,
    /// How many replies the proxy has passed back since the daemon started.
    pub(super) replies: u64,
    /// The id of each event, by the keyed hash of its identity.
    known: HashMap<u64, u64>,
    hasher: RandomState,
    /// By subject.
    alarms: HashMap<String, Alarm>,
    /// Where in its conversations the model has been warned, oldest first.
    pub(super) warnings: Vec<String>,
}

impl Session {
    pub(super) fn new(id: &str, rules: &Arc<Rules>, machine: &Arc<Machine>) -> Self {
        Self {
            id: id.to_owned(),
            detector: detect::SessionDetector::new(Arc::clone(rules), Arc::clone(machine)),
            cwd: None,
            project: None,
            active_controls: ActiveControls::default(),
            standing: BlockState::default(),
            is_suspect: false,
            replies: 0,
            known: HashMap::new(),
            hasher: RandomState::new(),
            alarms: HashMap::new(),
            warnings: Vec::new(),
        }
    }

    /// Restores a session from its stored events, and passes each to `visit`.
    pub(super) fn restore(
        &mut self,
        store: &Store,
        mut visit: impl FnMut(&Event) -> store::Result<()>,
    ) -> store::Result<()> {
        let Some(record) = store.sessions().get(&self.id)? else { return Ok(()) };
        self.standing = record.standing;
        self.set_cwd(record.cwd.as_deref());
        store.events().each_entry(&self.id.clone(), |StoredEvent { identity, mut event, .. }| {
            visit(&event)?;
            self.learn(&identity, &event.event_id);
            match event.kind {
                Kind::Finding => self.remember(serde_json::from_value(event.body.into())?),
                Kind::Intervention => self.note_intervention(&event),
                kind => {
                    if kind == Kind::SessionStart && self.cwd.is_some() {
                        event.body.insert("cwd".to_owned(), self.cwd.clone().into());
                    }
                    self.detector.observe(&mut event);
                }
            }
            Ok(())
        })
    }

    /// Sets the working folder, if it is not known yet. A session keeps its first.
    pub(super) fn set_cwd(&mut self, cwd: Option<&str>) {
        if self.cwd.is_none() {
            self.cwd = cwd.map(str::to_owned);
            self.project = cwd.map(|cwd| files::project_of(Path::new(cwd)));
        }
    }

    pub(super) fn apply(&mut self, controls: Vec<Control>) {
        let active_controls = ActiveControls::new(controls);
        if active_controls.boundaries != self.active_controls.boundaries {
            self.detector.set_boundaries(active_controls.boundaries.clone());
        }
        self.active_controls = active_controls;
    }

    pub(super) fn knows(&self, identity: &str) -> bool {
        self.known.contains_key(&self.hasher.hash_one(identity))
    }

    /// Whether this is the first time that the session is shown `thing`.
    pub(super) fn is_first(&mut self, thing: impl std::hash::Hash) -> bool {
        self.known.insert(self.hasher.hash_one(("first", thing)), 0).is_none()
    }

    /// Whether `is_first` has been asked about `thing`.
    pub(super) fn has_seen(&self, thing: impl std::hash::Hash) -> bool {
        self.known.contains_key(&self.hasher.hash_one(("first", thing)))
    }

    /// Whether the session knows a call by this identity that is not this call.
    pub(super) fn knows_another(&self, identity: &str, call: &Call) -> bool {
        self.knows(identity) && !self.has_seen((identity, Some(call.name.as_str()), Some(&call.input)))
    }

    /// Lets an action be judged again. The store still keeps it, and each finding, once.
    pub(super) fn forget(&mut self, identity: &str) {
        self.known.remove(&self.hasher.hash_one(identity));
    }

    fn learn(&mut self, identity: &str, event_id: &str) {
        if self.known.len() >= MAX_KNOWN {
            self.known.clear();
        }
        self.known
            .insert(self.hasher.hash_one(identity), u64::from_str_radix(event_id, 16).unwrap_or_default());
    }

    /// Makes an event of an action, unless the session has seen it.
    pub(super) fn admit(
        &mut self,
        action: Action,
        observer: Observer,
        time_ms: i64,
    ) -> Option<ObservedEvent> {
        let Action { kind, identity, mut body, cause, alert } = action;
        if kind == Kind::SessionStart {
            self.set_cwd(body.at("cwd").as_str());
            if let Some(cwd) = &self.cwd {
                lenient_json::set(&mut body, "cwd", cwd.as_str());
            }
            // The store merges what a second start adds, and notes who saw it.
            if !self.is_first((observer, body.to_string())) {
                return None;
            }
        } else if self.knows(&identity) {
            return None;
        }
        let mut event = Event::new(&self.id, time_ms, kind, body);
        if event.body.contains_key(action::ADDED_AS) && !self.detector.is_injection(&event) {
            self.learn(&identity, "");
            return None;
        }
        let cause = cause.and_then(|cause| self.known.get(&self.hasher.hash_one(cause)));
        event.parent_event_id = cause.map(|id| format!("{id:016x}"));
        self.learn(&identity, &event.event_id);
        if kind == Kind::ToolCall {
            self.is_first((&identity, event.text("tool_name"), event.body.get("input")));
        }
        let findings =
            Vec::from_iter(alert.map(|(name, severity, why)| Finding::new(name, severity, &event, why)));
        Some(ObservedEvent { event, observer, identity, findings, made_by: None })
    }

    /// Runs the detectors, adds what they find to the sighting, and says whether it is worth logging.
    pub(super) fn judge(&mut self, sighting: &mut ObservedEvent) -> bool {
        let ObservedEvent { event, identity, findings, .. } = sighting;
        if event.kind == Kind::Intervention {
            self.note_intervention(event);
            return true;
        }
        if event.kind == Kind::UserPrompt {
            self.is_first(("prompt", event.text("text").unwrap_or_default().trim()));
        }
        findings.extend(self.detector.observe(event));
        // What a script spells out was reported when the script was.
        let script = event.text("parent_tool_use_id").filter(|_| event.kind == Kind::ToolCall);
        let script = script.or(event.call_id()).map(str::to_owned);
        findings.retain(|finding| {
            let is_first = self.is_first((&script, &finding.kind, &finding.matched_value));
            is_first || event.text("parent_tool_use_id").is_none()
        });
        for finding in &*findings {
            self.remember(StoredFinding::new(finding.clone(), event, identity));
        }
        !findings.is_empty() || !event.body.contains_key(action::SPELLED_OUT)
    }

    pub(super) fn remember(&mut self, stored: StoredFinding) {
        self.is_suspect |= stored.finding.scope == Scope::Dynamic;
        // A verdict's finding is about the client's classifier, not about the call's content.
        let is_verdict = stored.about.starts_with(Kind::ClassifierDecision.name());
        if stored.finding.is_alarm() && !is_verdict && self.alarms.len() < MAX_ALARMS {
            let alarm = self.alarms.entry(action::subject(&stored.about).to_owned()).or_default();
            alarm.findings.retain(|known| known.finding_id != stored.finding_id);
            alarm.findings.push(stored);
        }
    }

    fn note_intervention(&mut self, event: &Event) {
        if let Some(place) = event.text("after_message") {
            if self.warnings.len() == MAX_WARNINGS {
                self.warnings.remove(0);
            }
            self.warnings.push(place.to_owned());
        }
        let subjects = event.body.get("subjects").and_then(Value::as_array).into_iter().flatten();
        for subject in subjects.filter_map(Value::as_str) {
            if event.call_id().is_some() {
                // The call never ran, so no result of it will come.
                self.alarms.remove(subject);
            } else if let Some(alarm) = self.alarms.get_mut(subject) {
                alarm.refused = true;
            }
        }
    }

    pub(super) fn has_alarms(&self) -> bool {
        !self.alarms.is_empty()
    }

    /// Whether a finding blocks: it is an alarm, and the person has not overruled it.
    pub(super) fn is_blocking(&self, finding: &Finding) -> bool {
        finding.is_alarm()
            && !self.active_controls.allows(finding)
            && !self.active_controls.only_reports(finding)
    }

    /// The blocking findings about a subject, if it has any.
    pub(super) fn alarm(&self, subject: &str) -> Option<Alarm> {
        let alarm = self.alarms.get(subject)?;
        let standing = alarm.findings.iter().filter(|stored| self.is_blocking(&stored.finding));
        let findings: Vec<_> = standing.cloned().collect();
        (!findings.is_empty()).then_some(Alarm { findings, refused: alarm.refused })
    }
}
