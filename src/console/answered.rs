//! The requests that have been answered, a page at a time, and searching them.

use serde::Deserialize;
use serde_json::json;

use super::sign_in::Viewer;
use super::{Console, Reply, on_file, requests};
use crate::approvals::{RequestView, Row, Status};
use crate::decide::squashed;
use crate::text::excerpt;

const PAGE: usize = 50;
/// How many requests are read at once, and how often for one page. The page asks again for the rest.
const STEP: u32 = 64;
const MAX_STEPS: usize = 32;
/// How many values a row names, and how much of each.
const MAX_NAMED: usize = 4;
const MAX_NAMED_BYTES: usize = 80;

#[derive(Deserialize)]
pub(super) struct Query {
    #[serde(default)]
    search: String,
    before: Option<(i64, String)>,
}

pub(super) fn page(console: &Console, viewer: &Viewer, Query { search, before }: Query) -> Reply {
    let words: Vec<_> = search.split_whitespace().map(squashed).collect();
    let checker = requests::Checker::new(console)?;
    let (mut items, mut position) = (Vec::new(), before.unwrap_or((i64::MAX, String::new())));
    for _ in 0..MAX_STEPS {
        let step = console.queue.answered_before((position.0, &position.1), STEP)?;
        if step.is_empty() {
            return Ok(json!({"items": items, "next": null}));
        }
        for (queue, filed) in &step {
            if requests::is_visible(viewer, &filed.request)
                && (words.is_empty() || has_all(&queue.view(filed)?, &words))
            {
                if items.len() == PAGE {
                    return Ok(json!({"items": items, "next": position}));
                }
                let view = checker.view(queue, filed)?;
                items.push(json!({
                    "id": view.id,
                    "title": view.title,
                    "about": about(&view),
                    "state": view.state,
                    "grant": view.grant,
                    "approver": view.approver,
                    "created": view.created,
                }));
            }
            position = (filed.request.created_ms, filed.request.id.clone());
        }
    }
    Ok(json!({"items": items, "next": position}))
}

/// Spacing, punctuation and letter case hide nothing, so an account is found however it is grouped.
fn has_all(view: &RequestView, words: &[String]) -> bool {
    let rows = view
        .trusted
        .iter()
        .chain(&view.untrusted)
        .chain(&view.facts)
        .flat_map(|row| row.origin.as_deref().into_iter().chain([row.value.as_str()]));
    let fields =
        [&view.value, &view.principal, &view.approver, &view.tool].into_iter().flatten().map(String::as_str);
    // Whether a yes still counts is checked only for the rows that are shown.
    let state = (view.state != Status::Approved).then(|| view.state.name());
    let fixed = [view.id.as_str(), view.title.as_str(), view.grant.name()];
    let texts: Vec<_> = rows.chain(fields).chain(fixed).chain(state).map(squashed).collect();
    words.iter().all(|word| texts.iter().any(|text| text.contains(word)))
}

/// Whom or what a request is about: the value, its records' names, and then its texts that the title does not give.
fn about(view: &RequestView) -> Vec<String> {
    fn text_of(row: &Row) -> Option<&str> {
        row.value.strip_prefix('"')?.strip_suffix('"')
    }
    let mut names: Vec<_> = on_file::names(view).into_iter().filter_map(text_of).collect();
    if names.is_empty() {
        let records = view
            .trusted
            .iter()
            .filter_map(|row| row.origin.as_ref()?.strip_prefix("registry:")?.split_once('/'));
        names.extend(records.map(|(_, id)| id).filter(|id| !id.starts_with("added-")));
    }
    // The person's own account is the same in every row.
    let is_own = |row: &&Row| {
        row.origin.as_ref().is_some_and(|origin| origin == "config" || origin.starts_with("mandate:"))
    };
    let (own, others): (Vec<_>, Vec<_>) = view.trusted.iter().chain(&view.untrusted).partition(is_own);
    let texts = names.into_iter().chain(others.into_iter().chain(own).filter_map(text_of));
    let (title, mut named) = (squashed(&view.title), Vec::new());
    for text in view.value.as_deref().into_iter().chain(texts.filter(|text| !title.contains(&squashed(text))))
    {
        if named.len() < MAX_NAMED && !named.iter().any(|known: &String| squashed(known) == squashed(text)) {
            named.push(excerpt(text, MAX_NAMED_BYTES));
        }
    }
    named
}
