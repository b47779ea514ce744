//! Putting an operation to a person.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use super::Question;
use super::dialog::{self, Content, Dialog, Entry};
use crate::config::Config;
use crate::decide::{
    Operation, Origin, Resolved, Ruling, Shown, StepUpReason, UNNAMED_PRINCIPAL, ValueOrigin,
};
use crate::host;
use crate::text::{excerpt, printable};

/// More than this, nobody reads, and so nobody can approve it in a prompt.
const MAX_QUESTION_BYTES: usize = 256 * 1024;
/// The same for a client that may not scroll.
const MAX_UNKNOWN_DIALOG_BYTES: usize = 8 * 1024;
/// About two lines of a terminal. Every value follows whole.
const MAX_SUMMARY_BYTES: usize = 160;
/// In a call with more values, their traced origins are not looked up one by one.
const MAX_TRACED_VALUES: usize = 256;

/// The question, without its ticket. `None` if the dialog cannot show the whole operation.
pub(super) fn of(
    dialog: Dialog,
    call: &Resolved,
    operation: &Operation,
    ruling: &Ruling,
) -> Option<Question> {
    let content = content(call, operation, ruling);
    let (message, fields) = match dialog {
        Dialog::FourLines => content.in_four_lines()?,
        Dialog::Window => (content.in_window()?, Vec::new()),
        Dialog::Whole | Dialog::Unknown => {
            let limit = if dialog == Dialog::Whole { MAX_QUESTION_BYTES } else { MAX_UNKNOWN_DIALOG_BYTES };
            (Some(whole(call, operation, ruling, &content)).filter(|text| text.len() <= limit)?, Vec::new())
        }
    };
    let because = reasons(ruling);
    Some(Question { message, fields, because, takes_yes: true, ..Question::default() })
}

/// Sends the person to their terminal, with the code that only this dialog shows.
pub(super) fn notice(
    dialog: Dialog,
    content: &Content,
    config: &Config,
    request: &str,
    code: &str,
) -> Question {
    let mut command = format!("intentplane approvals approve {request}");
    let mut fields = Vec::new();
    if host::default_config().and_then(|usual| host::real_path(&usual)).as_ref() != Some(&config.path) {
        match dialog {
            Dialog::FourLines => {
                fields = dialog::fields("with --config", "", &printable(&config.path.to_string_lossy()));
            }
            _ => command = config.command(&["approvals", "approve", request]),
        }
    }
    let lines = [
        Some(dialog::cut(&content.heading, dialog::LINE_COLUMNS)),
        content.first_value(),
        Some("Too long to approve here. Run this in another terminal, then press Enter:".to_owned()),
        Some(format!("{command}   # code {code}")),
    ];
    Question {
        message: lines.into_iter().flatten().collect::<Vec<_>>().join("\n"),
        fields,
        ..Question::default()
    }
}

fn origin_in_words(origin: ValueOrigin) -> &'static str {
    match origin {
        ValueOrigin::Request => "your request",
        ValueOrigin::Registry => "your list",
        ValueOrigin::Own => "made in this session",
        ValueOrigin::Record => "your records",
        ValueOrigin::Agent => "agent",
        ValueOrigin::Pointed => "a source that you named",
        ValueOrigin::Outsider => "an outsider",
        ValueOrigin::Selected => "chosen by untrusted text",
        ValueOrigin::Nowhere => "agent, no known source",
        ValueOrigin::Text => "untrusted text",
    }
}

/// Leaves out a reason that another gives too, alone or after a colon.
fn distinct_reasons(ruling: &Ruling) -> Vec<&StepUpReason> {
    let texts: Vec<_> = ruling.because.iter().map(StepUpReason::reason).collect();
    let is_repeated = |at: usize, text: &str| {
        let ending = format!(": {text}");
        texts.iter().take(at).flatten().any(|earlier| earlier == text)
            || texts.iter().flatten().any(|other| other.ends_with(&ending))
    };
    let distinct = ruling.because.iter().zip(&texts).enumerate();
    distinct
        .filter(|(at, (_, text))| !text.as_ref().is_some_and(|text| is_repeated(*at, text)))
        .map(|(_, (reason, _))| reason)
        .collect()
}

fn reasons(ruling: &Ruling) -> Vec<String> {
    let by_name = |rule: &str| format!("the rule `{rule}` needs your yes");
    let mut reasons: Vec<_> =
        distinct_reasons(ruling).iter().map(|it| it.reason().unwrap_or_else(|| by_name(it.id()))).collect();
    if reasons.is_empty() {
        // Nothing forbids the call, and the rule that permits it wants an approval.
        reasons.extend(ruling.policies.iter().map(|rule| by_name(rule)));
    }
    reasons.iter().map(|reason| printable(reason).into_owned()).collect()
}

pub(super) fn content(call: &Resolved, operation: &Operation, ruling: &Ruling) -> Content {
    let Operation { server, tool, principal, .. } = operation;
    let person = if principal == UNNAMED_PRINCIPAL { String::new() } else { format!(" for {principal}") };
    let amount = operation.amount.as_ref().map(|_| format!(" Amount: {}", call.money(operation.charge)));
    let heading = format!("intentplane: allow {server}.{tool}{person}?{}", amount.unwrap_or_default());
    let reason = reasons(ruling).join("; ");

    // The operation has credentials redacted, and the agent could hide any text by dressing it as one.
    let unredacted: HashMap<_, _> = call.untrusted_values().collect();
    let traced = |shown: &Shown| {
        let is_wanted = !shown.trusted && operation.values.len() <= MAX_TRACED_VALUES;
        is_wanted.then(|| call.traced_origin(&shown.argument)).flatten().map(origin_in_words)
    };
    let entry = |shown: &Shown| Entry {
        argument: printable(&shown.argument).into_owned(),
        value: printable(&unredacted.get(&shown.argument).copied().unwrap_or(&shown.value).to_string())
            .into_owned(),
        origin: traced(shown).map_or_else(|| printable(&shown.origin).into_owned(), str::to_owned),
        trusted: shown.trusted,
    };
    let mut entries: Vec<_> = operation.values.iter().map(entry).collect();
    let (agent, config) = (Origin::Untrusted.to_string(), Origin::Config.to_string());
    let with_role: HashSet<_> = operation
        .values
        .iter()
        .filter(|it| it.origin != agent || traced(it).is_some())
        .map(|it| &it.argument)
        .collect();
    // First what the reason is about, then the targets and the trusted values. The agent's long text comes last.
    entries.sort_by_cached_key(|entry| {
        let is_long = dialog::columns(&entry.value) > dialog::LINE_COLUMNS;
        (
            !reason.contains(&format!("`{}`", entry.argument)),
            entry.origin == config,
            !with_role.contains(&entry.argument),
            is_long,
        )
    });
    Content { heading: printable(&heading).into_owned(), entries, reason }
}

/// Every value is one line of JSON behind our own prefix, so the agent's text cannot pose as ours.
fn whole(call: &Resolved, operation: &Operation, ruling: &Ruling, content: &Content) -> String {
    let entry = |entry: &Entry| format!("{} = {}", entry.argument, entry.value);
    let Operation { server, tool, principal, .. } = operation;
    let mut text = format!(
        "intentplane: send this call to {}.{} for {}?\n",
        printable(server),
        printable(tool),
        printable(principal)
    );
    let (trusted, untrusted): (Vec<_>, Vec<_>) = content.entries.iter().partition(|shown| shown.trusted);
    // A client may show only the first lines, so the amount and the values that matter come before the reasons.
    let amount = operation.amount.as_ref().map(|_| format!("Amount: {}", call.money(operation.charge)));
    let summary: Vec<_> = amount.into_iter().chain(trusted.iter().map(|shown| entry(shown))).collect();
    if !summary.is_empty() {
        let _ = writeln!(text, "{}", excerpt(&summary.join("; "), MAX_SUMMARY_BYTES));
    } else if let Some(value) = content.first_value() {
        let _ = writeln!(text, "{value}");
    }
    for reason in distinct_reasons(ruling) {
        let _ = writeln!(text, "Asked because of {}", printable(&reason.to_string()));
    }
    section(&mut text, "From sources that you trust:", &trusted, |shown| {
        format!("  {} ({})", entry(shown), shown.origin)
    });
    section(&mut text, "Written by the agent, from no trusted source:", &untrusted, |shown| {
        let is_traced = shown.origin != Origin::Untrusted.to_string();
        format!(
            "  > {}{}",
            if is_traced { format!("[{}] ", shown.origin) } else { String::new() },
            entry(shown)
        )
    });
    text.push_str("\nA yes holds for this one call, and makes no value trusted.");
    text
}

fn section(text: &mut String, heading: &str, values: &[&Entry], line: impl Fn(&Entry) -> String) {
    if !values.is_empty() {
        let lines: Vec<_> = values.iter().map(|shown| line(shown)).collect();
        let _ = writeln!(text, "\n{heading}\n{}", lines.join("\n"));
    }
}
