//! A request on the terminal.

use std::fmt::Write;

use crate::approvals::Background;
use crate::approvals::RequestView;
use crate::approvals::Row;
use crate::identity::RequestKind;

/// Its line in a list.
pub(super) fn line(view: &RequestView) -> String {
    let value = view.value.as_ref().map(|value| format!(": {}", crate::text::excerpt(value, 80)));
    let person = view.principal.as_ref().map(|principal| format!("  (for {principal})"));
    let person = person
        .map(|person| person + &view.route.as_ref().map(|route| format!("  to {route}")).unwrap_or_default());
    let RequestView { id, state, created, title, .. } = view;
    format!("{id}  {state:<9}  {created}  {title}{}{}", value.unwrap_or_default(), person.unwrap_or_default())
}

/// All that a signature would cover. Each of the agent's values is one line behind our own prefix.
pub(super) fn body(view: &RequestView) -> String {
    let mut text = format!("{}\n", view.title);
    let person = view.principal.as_ref().map(|principal| format!("{principal}, tenant {}", view.tenant));
    let facts = [("value", &view.value), ("for", &person), ("tool", &view.tool), ("goes to", &view.route)];
    let facts = facts.into_iter().filter_map(|(label, text)| Some((label, text.as_ref()?)));
    let reasons = view.because.iter().map(|reason| ("because", reason));
    for (label, fact) in facts.chain(reasons).chain(view.warnings.iter().map(|text| ("warning", text))) {
        let _ = writeln!(text, "  {label:<9}{fact}");
    }
    let heading = if view.principal.is_some() { "From sources that you trust:" } else { "Details:" };
    section(&mut text, heading, "", &view.trusted);
    section(&mut text, "Written by the agent, from no trusted source:", "> ", &view.untrusted);
    section(&mut text, "On record:", "", &view.facts);
    if !view.changes.is_empty() {
        let heading =
            if view.kind == RequestKind::Config { "Changes since it was last signed" } else { "Changes" };
        let _ = writeln!(text, "\n{heading}:\n{}", view.changes.join("\n"));
    }
    text
}

fn section(text: &mut String, heading: &str, prefix: &str, rows: &[Row]) {
    if !rows.is_empty() {
        let _ = writeln!(text, "\n{heading}");
    }
    for Row { name, value, origin } in rows {
        let origin = origin.as_ref().map(|origin| format!("  ({origin})")).unwrap_or_default();
        let _ = writeln!(text, "  {prefix}{name} = {value}{origin}");
    }
}

pub(super) fn whole(view: &RequestView, background: &Background) -> String {
    let mut text = body(view);
    if let Some(seen) = &background.first_seen {
        let _ = writeln!(
            text,
            "\nThe agent first saw it at {} in {}:\n  > {}",
            seen.time, seen.place, seen.excerpt
        );
    }
    for record in &background.resembles {
        let _ = writeln!(text, "\nOn file, and {}: {}", record.why, record.value);
        for Row { name, value, .. } in &record.fields {
            let _ = writeln!(text, "  {name} = {value}");
        }
    }
    if let Some(cause) = &background.not_compared {
        let _ = writeln!(text, "\nNot compared with the records on file: {cause}");
    }
    let by = view.approver.as_ref().map(|name| format!(", signed by {name}")).unwrap_or_default();
    let until = view.expires.as_ref().map_or("for good".to_owned(), |time| format!("until {time}"));
    text + &format!("\nRequest {}: {}{by}, {until}.", view.id, view.state)
}
