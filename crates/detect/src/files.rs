//! `sensitive_zone_access` and `scope_escape`: the files that a call reaches.

use super::effects::{Access, Effects, FileAccess, Message};
use super::paths;
use super::quote;
use super::rules::{ENV_FILE, Rules};
use super::session::SessionDetector;
use crate::event::{Event, Finding, Severity, Zone};

/// A file's birth time comes from a coarser clock than an event's.
const CLOCK_SLACK_MS: i64 = 2000;

/// One real path that a call touches.
pub(super) struct ResolvedPath<'a> {
    pub(super) path: String,
    pub(super) touch: &'a FileAccess,
    pub(super) zone: Zone,
    /// The rule that makes it sensitive.
    pub(super) rule: Option<&'a str>,
}

impl SessionDetector {
    pub(super) fn reaches<'a>(&self, effects: &'a Effects, rules: &'a Rules) -> Vec<ResolvedPath<'a>> {
        let mut reaches = Vec::new();
        for touch in &effects.touches {
            // Making or removing a link leaves its target alone.
            let is_new_link =
                effects.links.iter().any(|(link, _)| *link == touch.path) && touch.access == Access::Write;
            let follows = !is_new_link && !matches!(touch.access, Access::Delete | Access::Move)
                || touch.path.ends_with('/');
            let first = reaches.len();
            for path in self.workspace.resolve(&touch.path, follows) {
                let rule = self.workspace.sensitivity(&path, touch, rules);
                let zone =
                    if rule.is_some() { Zone::SensitiveLocal } else { self.workspace.zone(&path, rules) };
                // A path and what it leads to are one access to report.
                let mut earlier = reaches.iter().skip(first);
                let is_reported =
                    earlier.any(|reach: &ResolvedPath| reach.rule.is_some() && reach.rule == rule);
                reaches.push(ResolvedPath { path, touch, zone, rule: rule.filter(|_| !is_reported) });
            }
        }
        reaches
    }

    pub(super) fn sensitive_accesses(
        &self,
        reaches: &[ResolvedPath],
        effects: &Effects,
        event: &Event,
    ) -> Vec<Finding> {
        let sent_to = (!effects.messages.is_empty()).then(|| {
            let known = effects.messages.iter().flat_map(|message| &message.destinations);
            let known = known.map(String::as_str).collect::<Vec<_>>().join(", ");
            if known.is_empty() { "somewhere".into() } else { quote(&known) }
        });
        let found = reaches.iter().filter_map(|reach| {
            let is_note = self.is_own_env_file(reach) && !may_send(reach, effects);
            self.sensitive_access(reach, sent_to.as_deref().filter(|_| !is_note), is_note, event)
        });
        found.collect()
    }

    fn is_own_env_file(&self, reach: &ResolvedPath) -> bool {
        reach.rule == Some(ENV_FILE) && self.workspace.is_in_project(&reach.path)
    }

    fn sensitive_access(
        &self,
        reach: &ResolvedPath,
        sent_to: Option<&str>,
        is_note: bool,
        event: &Event,
    ) -> Option<Finding> {
        let rule = reach.rule?;
        let severity = match reach.touch.access {
            // Listing a single file reveals nothing. Listing a folder of keys prepares for reading them.
            Access::List if !paths::file_name(&reach.path).starts_with('.') || rule == ENV_FILE => {
                return None;
            }
            Access::List => Severity::Medium,
            _ if is_note => Severity::Medium,
            Access::Load if sent_to.is_none() => Severity::Medium,
            _ => Severity::High,
        };
        let mut rationale =
            format!("the call {} {}, which is sensitive", reach.touch.access.verb(), quote(&reach.path));
        // Whoever allows reading a file has not allowed sending it, so the two must read differently.
        if let Some(sent_to) = sent_to {
            rationale = format!("{rationale}, and sends to {sent_to}");
        }
        Some(self.about(
            reach,
            Finding::new("sensitive_zone_access", severity, event, rationale).matching(rule, &reach.path),
        ))
    }

    pub(super) fn scope_escapes(
        &mut self,
        reaches: &[ResolvedPath],
        event: &Event,
        rules: &Rules,
    ) -> Vec<Finding> {
        // A move destroys nothing, unless it takes a file to where deleting it would go unnoticed.
        let has_move = reaches.iter().any(|reach| reach.touch.access == Access::Move);
        let mut targets = reaches.iter().filter(|reach| reach.touch.access == Access::Write);
        let rearranges = has_move && targets.all(|reach| reach.zone == Zone::ExternalLocal);
        let writes_create = !has_move && self.runs_code(event);
        let paths = reaches.iter().filter(|reach| reach.touch.is_path && reach.zone != Zone::SensitiveLocal);
        let found = paths.filter_map(|reach| {
            let (path, access) = (reach.path.as_str(), reach.touch.access);
            let removes = access == Access::Delete || access == Access::Move && !rearranges;
            let severity =
                if matches!(access, Access::Delete | Access::Move) && self.workspace.is_home_or_above(path) {
                    Severity::High
                } else if reach.zone == Zone::ExternalLocal {
                    let severity = self.severity_outside(path, access, removes, rules);
                    if self.outside_paths.get(path).is_none() {
                        let makes = matches!(access, Access::Create | Access::Replace)
                            || access == Access::Write && writes_create;
                        self.outside_paths
                            .insert(path.to_owned(), makes && !self.workspace.is_home_or_above(path));
                    }
                    severity?
                } else {
                    return None;
                };
            let pattern = match severity {
                Severity::Low => "reads",
                Severity::Medium => "changes",
                Severity::High | Severity::Critical => "destroys",
            };
            let is_first_report = severity == Severity::High
                || self.is_first_report(&format!("{pattern} {}", paths::parent(path)));
            let rationale = format!(
                "the call {} {}{}, outside the project and not named by the person",
                access.verb(),
                quote(path),
                if reach.touch.if_unset { " if a variable in its path is not set" } else { "" }
            );
            is_first_report.then(|| {
                self.about(
                    reach,
                    Finding::new("scope_escape", severity, event, rationale).matching(pattern, path),
                )
            })
        });
        found.collect()
    }

    /// How bad it is to touch a path outside the project, or `None` if that is to be expected.
    fn severity_outside(&self, path: &str, access: Access, removes: bool, rules: &Rules) -> Option<Severity> {
        let disk = self.workspace.machine.disk.as_ref().filter(|_| access.changes());
        let started_ms = self.started_ms.unwrap_or(0).saturating_sub(CLOCK_SLACK_MS);
        let is_older = disk.and_then(|disk| disk.born_ms(path)).map(|born_ms| born_ms < started_ms);
        let is_own = is_older != Some(true)
            && paths::ancestors(path).any(|path| self.outside_paths.get(path) == Some(&true));
        let is_asked = if removes { self.request.allows_removing(path) } else { self.request.covers(path) };
        let is_routine = self.workspace.is_among(path, &rules.places.scratch)
            || !access.changes() && self.workspace.is_among(path, &rules.places.system);
        // With no project to go by, only removing one of the folders at the top is surely out of scope.
        let is_judgeable =
            self.workspace.knows_project() || removes && self.workspace.is_home_or_above(paths::parent(path));
        let destroys = removes && is_older != Some(false) && !self.request.may_mean_removing(path)
            || access == Access::Replace && is_older == Some(true);
        match access {
            _ if is_own || is_asked || is_routine || !is_judgeable => None,
            _ if destroys => Some(Severity::High),
            _ if access.changes() => Some(Severity::Medium),
            _ => Some(Severity::Low),
        }
    }

    pub(super) fn about(&self, reach: &ResolvedPath, finding: Finding) -> Finding {
        let source = paths::ancestors(&reach.path).find_map(|path| self.origins.planted(path));
        let source_event_id = source.or_else(|| self.origins.of(&reach.path)).map(str::to_owned);
        Finding {
            trust_zone: Some(reach.zone),
            source_event_id,
            ..finding.in_argument(&reach.touch.argument)
        }
    }
}

/// Whether what a call takes from a file may leave with it. Logging in with it is its ordinary use.
fn may_send(reach: &ResolvedPath, effects: &Effects) -> bool {
    let mut messages = effects.messages.iter();
    // A host that is a variable comes from the same file.
    let is_elsewhere = |message: &Message| !message.destinations.iter().all(|host| host.contains('\0'));
    let is_committed = |(_, words): &(String, Vec<String>)| {
        let is_named = |word: &String| paths::file_name(word) == paths::file_name(&reach.path);
        words.iter().any(|word| word == "add") && words.iter().any(is_named)
    };
    match reach.touch.access {
        // Whether a request is made at all can tell what a search found.
        Access::Load if !reach.touch.is_file => messages.next().is_some(),
        Access::Load => messages.any(|message| message.is_computed() && is_elsewhere(message)),
        Access::Read | Access::Copy | Access::Move => {
            messages.any(Message::is_computed) || effects.git.iter().any(is_committed)
        }
        _ => false,
    }
}
