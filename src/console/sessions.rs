//! The list of sessions, and resuming one.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::{Value, json};

use super::acts::Authorizer;
use super::sign_in::Viewer;
use super::{ApiError, Console, Reply, findings};
use crate::decide::UNNAMED_PRINCIPAL;
use crate::event::Event;
use crate::monitor::admin;
use crate::store::{Result, SessionRecord, State, Store};
use crate::text::head;

const PAGE: u32 = 50;
/// A row has this much of a prompt or a reason, counts blocks up to this many, and names the kinds of so many findings.
const MAX_LINE_BYTES: usize = 300;
const MAX_BLOCKS: u32 = 100;
const MAX_FINDINGS: u32 = 30;

#[derive(Deserialize)]
pub(super) struct Page {
    before: Option<(i64, String)>,
}

pub(super) fn list(console: &Console, viewer: &Viewer, Page { before }: Page) -> Reply {
    viewer.must_see_all()?;
    let store = &console.queue.store;
    let sessions =
        store.sessions().page(before.as_ref().map(|(time_ms, id)| (*time_ms, id.as_str())), PAGE)?;
    let next = sessions.get(PAGE as usize - 1).map(|last| (last.last_ms, &last.session_id));
    let items = sessions.iter().map(|session| outline(store, session)).collect::<Result<Vec<_>>>()?;
    Ok(json!({"items": items, "next": next}))
}

/// A session's record, with what was asked of it and what went wrong.
pub(super) fn outline(store: &Store, session: &SessionRecord) -> Result<Value> {
    let (events, id) = (store.events(), session.session_id.as_str());
    let (prompt, blocked) = (events.first_prompt(id)?, events.blocked_calls(id, MAX_BLOCKS)?);
    let last_block =
        blocked.first().map(|call| events.entries_of_call(id, call)).transpose()?.unwrap_or_default();
    let of_last_block =
        |name: &str| Some(head(last_block.iter().find_map(|entry| entry.event.text(name))?, MAX_LINE_BYTES));
    // Nearly every session has grave findings about what its tools could do, so those must not make a row stand out.
    let gravest = events.gravest_findings(id, MAX_FINDINGS)?;
    let (risks, acts): (Vec<_>, Vec<_>) =
        gravest.iter().map(|entry| &entry.event).partition(|finding| finding.text("scope") == Some("static"));
    let blocks = blocked.first().map(|call| {
        json!({
            "count": blocked.len(),
            "has_more": blocked.len() == MAX_BLOCKS as usize,
            "call": call,
            "tool": of_last_block("tool_name"),
            "reason": of_last_block("reason").or_else(|| of_last_block("rationale")),
        })
    });
    let prompt =
        prompt.as_ref().and_then(|entry| entry.event.text("text")).map(|text| head(text, MAX_LINE_BYTES));
    let mut shown = json!(session);
    if let Some(members) = shown.as_object_mut() {
        let added = [
            ("person", json!(named(events.principal_of(id)?))),
            ("prompt", json!(prompt)),
            ("blocks", json!(blocks)),
            ("gravest_act", json!(acts.first().and_then(|finding| finding.text("severity")))),
            ("finding_titles", json!(titles(&acts))),
            ("risk_titles", json!(titles(&risks))),
        ];
        members.extend(added.map(|(name, value)| (name.to_owned(), value)));
    }
    Ok(shown)
}

/// The default principal names nobody.
pub(super) fn named(principal: Option<String>) -> Option<String> {
    principal.filter(|name| name != UNNAMED_PRINCIPAL)
}

fn titles(found: &[&Event]) -> Vec<String> {
    let mut seen = HashSet::new();
    found.iter().map(|finding| findings::title(finding)).filter(|title| seen.insert(title.clone())).collect()
}

#[derive(Deserialize)]
pub(super) struct SessionId {
    session: String,
}

pub(super) fn resume(console: &Console, authorizer: &Authorizer, SessionId { session }: SessionId) -> Reply {
    authorizer.viewer.must_see_all()?;
    let store = &console.queue.store;
    let stopped = store.sessions().get(&session)?.filter(|record| record.standing.state != State::Active);
    let stopped = stopped.ok_or_else(|| ApiError::missing("This session is not paused."))?;
    admin::resume(store, &stopped, |act, details| authorizer.monitor(act, details))?;
    Ok(json!({}))
}
