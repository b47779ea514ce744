//! The pulse, and the timelines of sessions.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::sign_in::Viewer;
use super::{ApiError, Console, Reply, acts, findings, outcomes, requests, sessions};
use crate::event::Kind;
use crate::store::{Position, RequestState, StoredEvent};
use crate::text;

const PAGE: u32 = 100;
/// How much of each text and list in an event goes into a timeline. The page asks for the rest when the row is opened.
const MAX_TEXT_BYTES: usize = 4096;
const MAX_ITEMS: usize = 64;

/// What the page asks every few seconds: who the viewer is now, and what waits for them.
pub(super) fn pulse(console: &Console, viewer: &Viewer, _: IgnoredAny) -> Reply {
    let waiting = requests::visible(console, viewer, Some(RequestState::Pending))?;
    let (store, deployment) = (&console.queue.store, console.deployment.as_ref());
    Ok(json!({
        "name": viewer.approver.as_ref().map(|approver| &approver.terms.name),
        "sees_all": viewer.sees_all(),
        "cannot_loosen": acts::obstacle(console, viewer)?,
        "config": deployment.map(|deployment| &deployment.id),
        "waiting": waiting.iter().map(|(_, filed)| &filed.request.id).collect::<Vec<_>>(),
        "latest_event": viewer.sees_all().then(|| store.events().latest_seq()).transpose()?,
    }))
}

#[derive(Deserialize)]
pub(super) struct TimelinePage {
    session: Option<String>,
    before: Option<Position>,
}

pub(super) fn timeline(
    console: &Console,
    viewer: &Viewer,
    TimelinePage { session, before }: TimelinePage,
) -> Reply {
    viewer.must_see_all()?;
    let store = &console.queue.store;
    let entries = store.events().entries_before(session.as_deref(), before, PAGE)?;
    let next = entries.get(PAGE as usize - 1).map(|last| last.position);
    let record = session.map(|id| store.sessions().get(&id)).transpose()?.flatten();
    let record = record.map(|record| sessions::outline(store, &record)).transpose()?;
    let outcomes = outcomes::of_unanswered(console, entries.iter())?;
    let items = entries.into_iter().map(|mut entry| {
        let is_cut = entry.event.body.values_mut().fold(false, |is_cut, member| shorten(member) | is_cut);
        let outcome = entry.event.call_id().and_then(|call| outcomes.get(call));
        shown(entry, is_cut, outcome.map(String::as_str))
    });
    Ok(json!({"session": record, "items": Vec::from_iter(items), "next": next}))
}

#[derive(Deserialize)]
pub(super) struct EventNumber {
    seq: i64,
}

pub(super) fn event(console: &Console, viewer: &Viewer, EventNumber { seq }: EventNumber) -> Reply {
    viewer.must_see_all()?;
    let entry = console.queue.store.events().entry(seq)?;
    entry.map(whole).ok_or_else(|| ApiError::missing("The event log no longer holds this event."))
}

pub(super) fn whole(entry: StoredEvent) -> Value {
    shown(entry, false, None)
}

/// The whole body goes along, so a field that a detector adds shows without a change here.
fn shown(
    StoredEvent { position, observer, principal, event, .. }: StoredEvent,
    is_cut: bool,
    outcome: Option<&str>,
) -> Value {
    let title = (event.kind == Kind::Finding).then(|| findings::title(&event));
    let outcome = outcome.or(event.text("outcome"));
    json!({
        "seq": position.seq, "observer": observer, "person": sessions::named(principal), "event": event,
        "title": title, "is_cut": is_cut, "outcome": outcome,
    })
}

/// Says whether it left anything out.
fn shorten(value: &mut Value) -> bool {
    match value {
        Value::String(whole) if whole.len() > MAX_TEXT_BYTES => {
            *whole = format!("{}… [{} bytes in all]", text::head(whole, MAX_TEXT_BYTES), whole.len());
            true
        }
        Value::Array(items) => {
            let is_long = items.len() > MAX_ITEMS;
            if is_long {
                let note = format!("… [{} items in all]", items.len());
                items.splice(MAX_ITEMS.., [note.into()]);
            }
            items.iter_mut().fold(is_long, |is_cut, item| shorten(item) | is_cut)
        }
        Value::Object(members) => members.values_mut().fold(false, |is_cut, member| shorten(member) | is_cut),
        _ => false,
    }
}
