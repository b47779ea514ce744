//! A session as a graph, from the causes that were recorded when things happened.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::sign_in::Viewer;
use super::{Console, Reply, outcomes};
use crate::event::{Event, Kind, Severity};
use crate::store::{Position, Result, Store, StoredEvent};
use crate::text::head;

/// The graph has this many of the latest events, and this many older calls that have findings or were blocked.
const LATEST_EVENTS: u32 = 300;
const FLAGGED_CALLS: u32 = 20;
const MAX_LABEL_BYTES: usize = 120;

#[derive(Debug, Serialize)]
struct Node<'a> {
    id: &'a str,
    kind: Kind,
    label: &'a str,
    /// The step that it followed from.
    parent: Option<&'a str>,
    /// The results from which it took a value or an order that was refused or flagged.
    sources: BTreeSet<&'a str>,
    /// For a call: `allow`, `ask`, `deny`, or `unapproved` if all that it lacked was an approval.
    decision: Option<&'a str>,
    severity: Option<Severity>,
    /// What became of a call that got no answer.
    outcome: Option<&'a str>,
    call: Option<&'a str>,
    #[serde(flatten)]
    position: Position,
    /// How many steps just before it are not among the nodes.
    omitted: i64,
}

#[derive(Deserialize)]
pub(super) struct SessionQuery {
    session: String,
}

pub(super) fn draw(console: &Console, viewer: &Viewer, SessionQuery { session }: SessionQuery) -> Reply {
    viewer.must_see_all()?;
    let store = &console.queue.store;
    let (entries, whole_from) = gather(store, &session)?;
    let outcomes = outcomes::of_unanswered(console, entries.values())?;
    let mut nodes = nodes(&entries, &outcomes);
    if let Some(whole_from) = whole_from {
        let mut previous = None;
        for node in nodes.iter_mut().filter(|node| node.kind != Kind::ToolResult) {
            node.omitted = store.events().steps_between(&session, previous, node.position)?;
            if node.position >= whole_from {
                break;
            }
            previous = Some(node.position);
        }
    }
    Ok(json!({"nodes": nodes}))
}

type Entries = BTreeMap<Position, StoredEvent>;

/// With the place from which on no event is missing, if any is before it.
fn gather(store: &Store, session: &str) -> Result<(Entries, Option<Position>)> {
    let keyed = |entries: Vec<StoredEvent>| entries.into_iter().map(|entry| (entry.position, entry));
    let latest = store.events().entries_before(Some(session), None, LATEST_EVENTS)?;
    let whole_from = latest.get(LATEST_EVENTS as usize - 1).map(|oldest| oldest.position);
    let mut entries: Entries = keyed(latest).collect();
    let mut calls = store.events().flagged_calls(session, FLAGGED_CALLS)?;
    calls.extend(store.events().blocked_calls(session, FLAGGED_CALLS)?);
    // The latest events may begin in the middle of a call.
    calls.extend(entries.values().next().and_then(|oldest| oldest.event.call_id()).map(str::to_owned));
    for call in calls {
        entries.extend(keyed(store.events().entries_of_call(session, &call)?));
    }
    entries.extend(keyed(Vec::from_iter(store.events().first_prompt(session)?)));
    let events = || entries.values().map(|entry| &entry.event);
    let mut known: BTreeSet<_> = events().map(|event| event.event_id.as_str()).collect();
    let missing: Vec<_> = (events().rev())
        .filter_map(|event| {
            Some((
                event.timestamp_ms,
                event.text("source_event_id").filter(|id| known.insert(id))?.to_owned(),
            ))
        })
        .take(FLAGGED_CALLS as usize)
        .collect();
    for (time_ms, id) in missing {
        let Some(source) = store.events().earlier_entry(session, time_ms, &id)? else { continue };
        entries.extend(keyed(
            store.events().entries_of_call(session, source.event.call_id().unwrap_or_default())?,
        ));
        entries.insert(source.position, source);
    }
    Ok((entries, whole_from))
}

/// Decisions, findings and interventions are not steps: they mark the step that they are about.
fn nodes<'a>(entries: &'a Entries, outcomes: &'a HashMap<String, String>) -> Vec<Node<'a>> {
    let events = || entries.values().map(|entry| &entry.event);
    let calls: HashMap<_, &Event> = events()
        .filter(|event| event.kind == Kind::ToolCall)
        .filter_map(|call| Some((call.call_id()?, call)))
        .collect();
    let call_of = |event: &Event| calls.get(event.call_id()?).copied();
    let is_mark = |kind| {
        matches!(kind, Kind::GatewayDecision | Kind::ClassifierDecision | Kind::Finding | Kind::Intervention)
    };
    let steps =
        entries.values().filter(|entry| !is_mark(entry.event.kind) && entry.event.kind != Kind::ModelText);
    let mut nodes: Vec<_> = steps
        .map(|entry| {
            let event = &entry.event;
            let answered = call_of(event).filter(|_| event.kind == Kind::ToolResult);
            let names = ["tool_name", "server", "name", "text", "prompt", "command", "cwd"];
            let label =
                names.iter().find_map(|name| answered.unwrap_or(event).text(name)).unwrap_or_default();
            Node {
                id: &event.event_id,
                kind: event.kind,
                label: head(label, MAX_LABEL_BYTES),
                parent: answered.map(|call| call.event_id.as_str()).or(event.parent_event_id.as_deref()),
                sources: BTreeSet::new(),
                decision: None,
                severity: None,
                outcome: event.call_id().and_then(|call| outcomes.get(call)).map(String::as_str),
                call: event.call_id(),
                position: entry.position,
                omitted: 0,
            }
        })
        .collect();
    for mark in events().filter(|event| is_mark(event.kind)) {
        let named =
            mark.text("event_id").or(mark.parent_event_id.as_deref()).filter(|_| mark.kind == Kind::Finding);
        let position = |id: &str| nodes.iter().position(|node| node.id == id);
        let about = named.and_then(position).or_else(|| position(&call_of(mark)?.event_id));
        let Some(node) = about.and_then(|at| nodes.get_mut(at)) else { continue };
        let blocked = (mark.text("action") == Some("blocked_call")).then_some("deny");
        let blocked = blocked.or((mark.text("stage") == Some("approval")).then_some("unapproved"));
        node.decision = blocked.or(mark.text("decision")).or(mark.text("verdict")).or(node.decision);
        node.severity = node.severity.max(mark.text("severity").and_then(|severity| severity.parse().ok()));
        node.sources.extend(mark.text("source_event_id").filter(|source| *source != node.id));
    }
    nodes
}
