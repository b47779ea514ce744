//! How findings, events and sessions look in a terminal.

use std::fmt::Display;
use std::path::Path;

use crate::cli::output::{self, say};
use crate::store::StoredFinding;
use crate::text::{excerpt, printable, timestamp};

/// How much of someone else's text one line shows.
const LINE_BYTES: usize = 300;

pub(super) fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

pub(super) fn path(path: &Path) -> String {
    printable(&path.to_string_lossy()).into_owned()
}

pub(super) fn finding(stored: &StoredFinding, json: bool) {
    if json {
        return drop(output::json(stored));
    }
    let StoredFinding { finding, finding_id, timestamp_ms, .. } = stored;
    let session = printable(&finding.session_id);
    let (severity, kind) = (finding.severity, printable(&finding.kind));
    say(format_args!("{finding_id}  {severity:8}  {kind}  {}  session {session}", timestamp(*timestamp_ms)));
    say(format_args!("    {}", excerpt(&finding.rationale, LINE_BYTES)));
    let place: Vec<_> =
        [&finding.tool, &finding.argument, &finding.matched_value].into_iter().flatten().collect();
    if !place.is_empty() {
        say(format_args!(
            "    {}",
            Vec::from_iter(place.iter().map(|part| excerpt(part, LINE_BYTES))).join(": ")
        ));
    }
}
