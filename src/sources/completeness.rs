//! Whether a list is whole, judging by the fields that came with it.
//!
//! A field that we do not understand could say "more pages follow", so it makes the list unusable.

use super::error::ReadError;
use crate::config::Registry;
use crate::json::Json;
use crate::text::excerpt;

/// Fields that say that a list goes on or has failed, in lower case and without separators.
const PAGING_MARKS: &[&str] = &[
    "hasmore",
    "hasnext",
    "hasnextpage",
    "more",
    "next",
    "nextcursor",
    "nextpage",
    "nextpagetoken",
    "nexttoken",
    "nextlink",
    "odatanextlink",
    "continuationtoken",
    "truncated",
    "istruncated",
    "partial",
    "incomplete",
    "error",
    "errors",
    "warnings",
];
/// Words of a flag that is true when the list is whole.
const COMPLETION: &[&str] = &[
    "ok",
    "success",
    "successful",
    "complete",
    "completed",
    "done",
    "last",
    "final",
    "finished",
    "end",
    "valid",
    "all",
];
const STATUS: &[&str] = &["status", "state", "code", "message", "result"];
const GOOD_STATUS: &[&str] = &["ok", "success", "succeeded", "complete", "completed", "done", "200"];
const COUNT: &[&str] = &["total", "count", "size", "length", "hits", "found", "returned"];
/// Words that may stand beside those of a flag or a count. Any other, such as `not` or `remaining`, changes its meaning.
const NEUTRAL: &[&str] = &[
    "data", "elements", "entries", "entry", "is", "item", "items", "list", "match", "matches", "num",
    "number", "odata", "of", "page", "record", "records", "result", "results", "row", "rows",
];
/// Words of an object that only groups other fields.
const GROUP: &[&str] =
    &["header", "info", "links", "meta", "metadata", "pagination", "paging", "response", "stats", "summary"];
/// What a field like `type` holds in a reply that reports a failure.
const FAILURE: &[&str] = &["error", "exception", "failed", "failure", "fault", "problem"];
const PAGE_SIZE: &[&str] = &["limit", "max", "per"];
/// Words of a field that only describes the list.
const DESCRIPTIVE: &[&str] = &[
    "as",
    "at",
    "comment",
    "created",
    "date",
    "description",
    "duration",
    "elapsed",
    "first",
    "generated",
    "id",
    "key",
    "kind",
    "last",
    "list",
    "modified",
    "ms",
    "name",
    "object",
    "of",
    "on",
    "principal",
    "provider",
    "published",
    "query",
    "request",
    "schema",
    "self",
    "source",
    "tenant",
    "time",
    "timestamp",
    "title",
    "took",
    "trace",
    "type",
    "updated",
    "url",
    "version",
];

/// Whether this field says that the list goes on, or that reading it failed.
pub(super) fn is_paging_mark(name: &str, value: &Json) -> bool {
    is_paging_field(name) && !is_blank(value)
}

pub(super) fn is_paging_field(name: &str) -> bool {
    PAGING_MARKS.contains(&words(name).concat().as_str())
}

/// Whether a field of this name says that a part is missing, and not that it follows on another page.
pub(super) fn is_failure_field(name: &str) -> bool {
    let marks = ["truncated", "partial", "incomplete", "errors", "warnings", "skipped"];
    words(name).iter().any(|word| marks.contains(&word.as_str()) || FAILURE.contains(&word.as_str()))
}

/// Whether a field of this name says how a request went.
pub(super) fn is_status_field(name: &str) -> bool {
    let words = words(name);
    !words.is_empty() && are_all_in(&words, &[STATUS, COMPLETION])
}

fn are_all_in(words: &[String], lists: &[&[&str]]) -> bool {
    words.iter().all(|word| lists.iter().any(|list| list.contains(&word.as_str())))
}

pub(super) fn paging_error(name: &str, value: &Json) -> ReadError {
    ReadError::Incomplete(format!("it has `{}: {}`", excerpt(name, 60), excerpt(&value.to_string(), 60)))
}

/// Checks one field that stands beside a list of `records` records.
pub(super) fn check_field(
    name: &str,
    value: &Json,
    records: usize,
    registry: &Registry,
) -> Result<(), ReadError> {
    if registry.ignore.iter().any(|ignored| ignored == name) {
        return Ok(());
    }
    if is_paging_mark(name, value) {
        return Err(paging_error(name, value));
    }
    if let Json::Object(members) = value {
        members.iter().try_for_each(|(name, value)| check_field(name, value, records, registry))?;
    }
    if is_harmless(&words(name), value, records) {
        return Ok(());
    }
    Err(ReadError::Incomplete(format!(
        "beside its {records} records it has `{0}: {1}`. If that is no record and says nothing of missing ones, \
         add `ignore = [\"{0}\"]` to the source",
        excerpt(name, 60),
        excerpt(&value.to_string(), 60)
    )))
}

fn is_harmless(words: &[String], value: &Json, records: usize) -> bool {
    let has = |known: &[&str]| words.iter().any(|word| known.contains(&word.as_str()));
    let all = |known: &[&str]| words.iter().all(|word| known.contains(&word.as_str()));
    let number = value.scalar_text().and_then(|text| text.parse::<usize>().ok());
    let is_plain = |known: &[&str]| has(known) && are_all_in(words, &[known, NEUTRAL]);
    let names_a_failure =
        || value.as_str().is_some_and(|text| self::words(text).iter().any(|word| FAILURE.contains(&&**word)));
    match (value, number) {
        // Its members have been checked, but the `id` in a `cursor` is not the list's own.
        (Json::Object(members), _) => {
            are_all_in(words, &[GROUP, NEUTRAL, DESCRIPTIVE, STATUS, COUNT])
                || members.iter().all(|(_, member)| is_blank(member))
        }
        (Json::Bool(flag), _) if is_plain(COMPLETION) => *flag,
        (Json::Bool(flag), _) => !flag && is_paging_field(&words.concat()),
        _ if is_blank(value) && number.is_none() => true,
        // A cursor: where the next page starts, or where this one ended.
        _ if has(&["next"]) && number != Some(0) => false,
        _ if has(&["last"]) && has(&["id", "key", "name"]) => false,
        _ if has(&["kind", "object", "type"]) && names_a_failure() => false,
        // With no records, such a text is more likely an explanation than the list's heading.
        _ if records == 0 && has(&["comment", "description", "title"]) => false,
        _ if all(STATUS) => {
            value.scalar_text().is_some_and(|text| GOOD_STATUS.contains(&&*text.to_lowercase()))
        }
        (_, Some(size)) if has(PAGE_SIZE) || (has(&["page"]) && has(&["size"])) => records < size,
        (_, Some(page)) if has(&["page", "pages"]) => page <= 1,
        (_, Some(count)) if is_plain(COUNT) => count == records,
        (_, Some(0))
            if has(&["offset", "skip", "start", "remaining", "error"])
                || is_paging_field(&words.concat()) =>
        {
            true
        }
        (Json::List(_), _) => false,
        _ => all(DESCRIPTIVE),
    }
}

fn is_blank(value: &Json) -> bool {
    match value {
        Json::Null | Json::Bool(false) => true,
        Json::Bool(true) => false,
        Json::String(text) | Json::Number(text) => {
            ["", "0", "false", "f", "no"].contains(&&*text.to_lowercase())
        }
        Json::List(items) => items.is_empty(),
        Json::Object(members) => members.is_empty(),
    }
}

/// The words of `totalCount` or `total_count`, in lower case.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (c, before) in name.chars().zip(" ".chars().chain(name.chars())) {
        if c.is_uppercase() && before.is_lowercase() {
            spaced.push(' ');
        }
        spaced.extend(c.to_lowercase());
    }
    spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}
