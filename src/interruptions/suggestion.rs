//! The changes that would stop the interruptions of one cause, unless those look like an attack.
//!
//! Repeating a call is free for an attacker, so how often it came says nothing for it. A change is suggested only if
//! a person approved such a call, or the agent made it before it had read anything untrusted.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path};

use serde::Serialize;

use super::advice::{Change, advice, exception_table, values_of};
use super::ranking::Interruption;
use crate::approvals::ApprovalQueue;
use crate::decide::{DenialCode, Exception, HoldKind, Signals};
use crate::deployment::Deployment;
use crate::event::Kind;
use crate::gateway::session_signals;
use crate::host;
use crate::identity::{DecisionReceipt, RecordedVerdict};
use crate::store::{RequestState, Result};
use crate::text::is_deceptive;

/// How many different changes one cause lists, and for how many of each one's calls the session is looked up.
const MAX_CHANGES: usize = 5;
const MAX_LOOKED_UP: usize = 5;

const ALARM: &str = "The monitor found signs of an attack in its session.";
const DECLINED: &str = "A person said no to this call.";
const SOME_DECLINED: &str = "A person said no to at least one of these calls.";
const GUARDED: &str = "This guard is not one to loosen for an agent that keeps running into it.";
const UNTRUSTED_VALUE: &str =
    "A value that is not on file is what a fraud looks like. Check it elsewhere first.";
const READ_FIRST: &str =
    "The agent took a value from a result that it had read, and nobody approved the call.";
const UNVOUCHED: &str = "The agent may have read untrusted content before, and nobody approved the call.";
const HIDDEN_TEXT: &str = "A value has line breaks or invisible characters.";
const ODD_FOLDER: &str = "The folder is hidden, or outside your home folder.";

#[derive(Serialize)]
pub(super) struct Suggestion {
    /// How many of the cause's interruptions it is about.
    calls: usize,
    /// The latest of them.
    receipt: i64,
    /// For each of their requests that still waits, and so would hold its call back, the command that ends it.
    lift: Vec<String>,
    #[serde(flatten)]
    text: Text,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Text {
    /// Lines to add to the config.
    Config {
        lines: String,
        has_any_values: bool,
    },
    Command {
        advice: &'static str,
        command: Option<String>,
    },
    /// The config has it already.
    Made,
    Withheld {
        because: &'static str,
    },
}

/// `of_cause` has the latest first.
pub(super) fn suggestions(
    deployment: &Deployment,
    tenant: &str,
    of_cause: &[Interruption],
) -> Result<Vec<Suggestion>> {
    let mut by_change: Vec<(Option<Change>, Vec<&Interruption>)> = Vec::new();
    // Finding a change reads files, so it is done once for each remedy.
    let mut by_remedy = BTreeMap::<_, Vec<_>>::new();
    for call in of_cause {
        by_remedy
            .entry(call.decision.values.remedy.as_ref().map(ToString::to_string))
            .or_default()
            .push(call);
    }
    for calls in by_remedy.into_values() {
        let change = calls.first().and_then(|call| Change::for_decision(deployment, &call.decision));
        match by_change.iter_mut().find(|(known, _)| *known == change) {
            Some((_, earlier)) => earlier.extend(calls),
            None => by_change.push((change, calls)),
        }
    }
    by_change.iter_mut().for_each(|(_, calls)| calls.sort_by_key(|call| Reverse(call.seq)));
    by_change.sort_by_key(|(_, calls)| Reverse((calls.len(), calls.first().map(|call| call.seq))));
    let mut all = Vec::new();
    for (change, calls) in by_change.iter().take(MAX_CHANGES) {
        let Some(latest) = calls.first() else { continue };
        let text = match objection(deployment, change.as_ref(), calls)? {
            _ if matches!(change, Some(Change::Exception(it)) if is_made(deployment, it)) => Text::Made,
            Some(because) => Text::Withheld { because },
            None => text(deployment, tenant, change.as_ref(), latest),
        };
        let is_suggested = change.is_some() && !matches!(text, Text::Withheld { .. });
        let lift = if is_suggested { lift_commands(deployment, calls)? } else { Vec::new() };
        all.push(Suggestion { calls: calls.len(), receipt: latest.seq, lift, text });
    }
    // Where the values keep changing and a person said yes every time, only an exception for any values would help.
    if let Some((Some(Change::Exception(first)), _)) = by_change.first()
        && by_change.len() > MAX_CHANGES
        && by_change
            .iter()
            .all(|(change, _)| matches!(change, Some(Change::Exception(it)) if it.rules == first.rules))
        && of_cause.iter().all(|it| it.was_approved && recorded_objection(it).is_none())
        && all.iter().all(|it| matches!(it.text, Text::Config { .. }))
    {
        let (calls, receipt) = (of_cause.len(), of_cause.first().map_or(0, |it| it.seq));
        let text = lines(&Exception { params: None, ..first.clone() });
        all.push(Suggestion { calls, receipt, lift: Vec::new(), text });
    }
    Ok(all)
}

fn lift_commands(deployment: &Deployment, calls: &[&Interruption]) -> Result<Vec<String>> {
    let filed: BTreeSet<_> = calls.iter().filter_map(|call| call.decision.pending.as_ref()).collect();
    let mut commands = Vec::new();
    if filed.is_empty() {
        return Ok(commands);
    }
    let waiting = ApprovalQueue::of(deployment).requests(Some(RequestState::Pending))?;
    for request in waiting.iter().map(|it| &it.request).filter(|it| filed.contains(&it.id)) {
        let hold = deployment.store.ledger().hold(&deployment.id, &request.id)?;
        if hold.is_some_and(|hold| hold.kind == HoldKind::Waiting) {
            commands.push(deployment.config.command(&["approvals", "lift", &request.id]));
        }
    }
    Ok(commands)
}

fn is_made(deployment: &Deployment, needed: &Exception) -> bool {
    deployment.config.exceptions.iter().any(|exception| exception.covers(needed))
}

fn lines(exception: &Exception) -> Text {
    let lines = format!("[[exceptions]]\n{}", exception_table(exception));
    Text::Config { lines, has_any_values: exception.params.is_none() }
}

fn text(deployment: &Deployment, tenant: &str, change: Option<&Change>, latest: &Interruption) -> Text {
    match change {
        Some(Change::Exception(exception)) => lines(exception),
        Some(change) => {
            Text::Command { advice: change.advice(), command: Some(change.command(deployment, latest.seq)) }
        }
        None => {
            // Approving one request stops no later question.
            let decision = DecisionReceipt { pending: None, ..latest.decision.clone() };
            let (advice, command) = advice(deployment, latest.seq, &decision);
            let is_config_s = tenant == deployment.config.mandate.tenant;
            Text::Command { advice, command: command.filter(|_| is_config_s) }
        }
    }
}

/// Why no change is suggested for these calls, which the same change would let run.
fn objection(
    deployment: &Deployment,
    change: Option<&Change>,
    calls: &[&Interruption],
) -> Result<Option<&'static str>> {
    if let Some(because) = calls.iter().find_map(|call| recorded_objection(call)) {
        let is_about_some = because == DECLINED && !calls.iter().all(|call| call.was_declined);
        return Ok(Some(if is_about_some { SOME_DECLINED } else { because }));
    }
    let (mut is_vouched_for, mut doubt) = (calls.iter().any(|call| call.was_approved), None);
    for call in calls.iter().take(MAX_LOOKED_UP) {
        let seen = Seen::of(deployment, &call.decision)?;
        if seen.signals.as_ref().is_some_and(has_findings) {
            return Ok(Some(ALARM));
        }
        is_vouched_for |= seen.has_run && call.decision.decision == RecordedVerdict::Ask;
        if seen.has_value_from_result {
            doubt = Some(READ_FIRST);
        } else if call.decision.session.as_ref().or(seen.signals.as_ref()).is_none_or(|it| it.untrusted_read)
        {
            doubt = doubt.or(Some(UNVOUCHED));
        }
    }
    let is_untrusted = calls.iter().any(|call| call.decision.code == Some(DenialCode::UntrustedValue));
    Ok(match change {
        Some(Change::Folder(folder)) if !is_ordinary(folder) => Some(ODD_FOLDER),
        Some(Change::Trust { .. }) => doubt.filter(|it| *it == READ_FIRST).or(Some(UNTRUSTED_VALUE)),
        None if is_untrusted => doubt.filter(|it| *it == READ_FIRST).or(Some(UNTRUSTED_VALUE)),
        // The advice for these only points to where more can be read.
        None if calls.iter().all(|call| !asks_for_more_room(call)) => None,
        _ => doubt.filter(|_| !is_vouched_for),
    })
}

fn asks_for_more_room(call: &Interruption) -> bool {
    matches!(call.decision.code, Some(DenialCode::OverBudget | DenialCode::CallLimit))
}

/// What the receipts alone say against it.
fn recorded_objection(call: &Interruption) -> Option<&'static str> {
    use DenialCode::{
        Alarm, AlreadyUsed, CredentialFile, InvalidAnswer, InvalidMandate, MandateRevoked, OtherTenant,
        ProtectedFile,
    };
    let (decision, remedy) = (&call.decision, call.decision.remedy());
    if decision.session.as_ref().is_some_and(has_findings) || decision.code == Some(Alarm) {
        Some(ALARM)
    } else if call.was_declined {
        Some(DECLINED)
    } else if remedy.iter().flat_map(values_of).any(|value| value.chars().any(is_deceptive)) {
        Some(HIDDEN_TEXT)
    } else {
        let guards = [
            AlreadyUsed,
            CredentialFile,
            InvalidAnswer,
            InvalidMandate,
            MandateRevoked,
            OtherTenant,
            ProtectedFile,
        ];
        decision.code.filter(|code| guards.contains(code)).map(|_| GUARDED)
    }
}

/// That calls were refused repeatedly is what is being explained, and so is no sign of an attack here.
fn has_findings(signals: &Signals) -> bool {
    signals.alarmed || signals.findings.iter().any(|kind| kind != "repeated_denials")
}

fn is_ordinary(folder: &Path) -> bool {
    let home = host::user_home().and_then(|home| host::real_path(&home));
    let is_visible = |part: Component| !part.as_os_str().to_string_lossy().starts_with('.');
    home.and_then(|home| folder.strip_prefix(home).ok())
        .is_some_and(|inside| inside.components().all(is_visible))
}

/// What the event log adds to a decision's receipt.
#[derive(Default)]
struct Seen {
    /// Of its session as that is now. There are none if the log no longer has the call.
    signals: Option<Signals>,
    has_value_from_result: bool,
    has_run: bool,
}

impl Seen {
    fn of(deployment: &Deployment, decision: &DecisionReceipt) -> Result<Self> {
        let rows = deployment.store.events().rows_of_call(&decision.tool_use_id, None, false)?;
        let is_ours = |row: &&crate::store::EventRow| {
            row.kind == Kind::GatewayDecision && row.deployment.as_ref().is_none_or(|id| *id == deployment.id)
        };
        let Some(decided) = rows.iter().rfind(is_ours) else { return Ok(Self::default()) };
        let (session, remedy) = (decided.session_id.as_str(), decision.remedy());
        let mut has_value_from_result = decided.body.contains("\"source_event_id\":\"");
        for value in remedy.iter().flat_map(values_of).take(MAX_LOOKED_UP) {
            let first = deployment.origins(session).first_sighting(value, session)?;
            has_value_from_result |= first.is_some_and(|first| first.source.time_ms <= decided.time_ms);
        }
        let has_run = rows.iter().any(|row| {
            row.kind == Kind::ToolResult
                && row.session_id == session
                && row.body.contains("\"is_error\":false")
        });
        Ok(Self {
            signals: Some(session_signals(&deployment.store, session)?),
            has_value_from_result,
            has_run,
        })
    }
}
