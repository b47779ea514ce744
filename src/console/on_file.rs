//! The facts that an approver must not have to look for: whose record a call is about, and what it would replace.

use crate::approvals::{RequestView, Row};
use crate::decide::{Normalize, squashed};

fn field(row: &Row) -> &str {
    row.name.rsplit('.').next().unwrap_or_default()
}

/// The names in the records behind a call, each once.
pub(super) fn names(view: &RequestView) -> Vec<&Row> {
    let mut names: Vec<&Row> = Vec::new();
    for row in view.facts.iter().filter(|row| field(row) == "name") {
        if names.iter().all(|known| known.value != row.value) {
            names.push(row);
        }
    }
    names
}

/// The fields that are named like one of the call's arguments, and hold another value.
pub(super) fn differing(view: &RequestView) -> Vec<&Row> {
    let plain = |row: &Row| {
        let text = row.value.trim_matches('"');
        Normalize::Number.apply(text).map_or_else(|| squashed(text), |number| number.into_owned())
    };
    let differs = |fact: &&Row| {
        let mut arguments = view.trusted.iter().chain(&view.untrusted);
        arguments.any(|argument| argument.name == field(fact) && plain(argument) != plain(fact))
    };
    // An item's facts belong to that item's arguments, and not to the call's.
    view.facts.iter().filter(|fact| !fact.name.contains('[')).filter(differs).collect()
}
