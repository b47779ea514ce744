//! One call in full: what was decided, by which rule, and the result in which its value first appeared.

use cedar_policy::ActionConstraint;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::outcomes::Decision;
use super::sign_in::Viewer;
use super::{ApiError, Console, Reply, activity};
use crate::decide::{Contract, Stage, squashed};
use crate::deployment::Deployment;
use crate::event::Kind;
use crate::identity::{DecisionReceipt, RecordedVerdict, Remedy};
use crate::json::Json;
use crate::store::{Result, Store, StoredEvent};

/// How many of a call's arguments are traced when its decision names no source, and how long each may be.
const MAX_TRACED: usize = 8;
const TRACED_BYTES: std::ops::RangeInclusive<usize> = 4..=4096;

#[derive(Deserialize)]
pub(super) struct Step {
    session: String,
    call: String,
}

#[derive(Serialize)]
struct Rule {
    name: String,
    text: String,
}

/// A result, and the values that the call took from it.
struct Source {
    result: StoredEvent,
    values: Vec<String>,
}

pub(super) fn show(console: &Console, viewer: &Viewer, Step { session, call }: Step) -> Reply {
    viewer.must_see_all()?;
    let store = &console.queue.store;
    let mut entries = store.events().entries_of_call(&session, &call)?;
    if entries.is_empty() {
        // A gateway's events move to the client's session once that is known.
        let moved = store.events().session_of_call(&call)?;
        entries =
            moved.map(|moved| store.events().entries_of_call(&moved, &call)).transpose()?.unwrap_or_default();
    }
    entries.sort_by_key(|entry| entry.position);
    let first = entries.first().ok_or_else(|| ApiError::missing("The event log does not hold this call."))?;
    let mut reply = json!({"session": first.event.session_id, "rules": []});
    let (mut refused_value, mut traced) = (None, Vec::new());
    if let Ok(deployment) = console.deployment()
        && let Some(decision) = Decision::of_call(&deployment, &entries)?
    {
        let receipt = &decision.receipt;
        let contract = deployment.config.rule(&receipt.server, &receipt.tool).map(|rule| &rule.contract);
        if let Some(Remedy::Trust { value, .. }) = receipt.remedy() {
            refused_value = Some(value);
        }
        if receipt.decision != RecordedVerdict::Allow {
            traced = trace(&deployment, &entries)?;
        }
        let has_changed =
            contract.zip(receipt.version.as_ref()).is_some_and(|(now, then)| now.version != *then);
        reply = json!({
            "session": first.event.session_id,
            "receipt": decision.seq,
            "tenant": decision.tenant,
            "request": receipt.pending,
            "reason": receipt.values.reason.as_ref().and_then(Json::as_str),
            "outcome": decision.outcome(&deployment)?,
            "rules": contract.map(|contract| rules(contract, receipt)).unwrap_or_default(),
            "rules_have_changed": has_changed,
        });
    }
    let named = named_sources(store, &entries, refused_value.as_deref())?;
    let sources = if named.is_empty() { traced } else { named };
    let sources =
        sources.into_iter().map(|source| shown_source(store, source)).collect::<Result<Vec<_>>>()?;
    if let Some(members) = reply.as_object_mut() {
        members.insert("sources".to_owned(), sources.into());
        members.insert("entries".to_owned(), entries.into_iter().map(activity::whole).collect());
    }
    Ok(reply)
}

/// The policy's rules that the decision names, or what the contract asks of the refused argument.
fn rules(contract: &Contract, receipt: &DecisionReceipt) -> Vec<Rule> {
    let reason = receipt.values.reason.as_ref().and_then(Json::as_str).unwrap_or_default();
    let is_in_reason = |name: &str| reason.contains(&format!("`{name}`"));
    if receipt.stage == Some(Stage::Provenance) {
        let critical = || contract.params.iter().filter(|param| param.critical);
        let names_any = critical().any(|param| is_in_reason(&param.path.to_string()));
        let rule = |param: &crate::decide::Param| {
            let sources: Vec<_> = param.sources.iter().map(ToString::to_string).collect();
            let text = format!(
                "`{}` is critical, so its value must be found in {}",
                param.path,
                sources.join(" or ")
            );
            Rule { name: format!("the contract of {}", contract.action), text }
        };
        return critical()
            .filter(|param| !names_any || is_in_reason(&param.path.to_string()))
            .map(rule)
            .collect();
    }
    let mut ids = receipt.policies.clone();
    if let Some(Remedy::Exception(exception)) = receipt.remedy() {
        ids.extend(exception.rules);
    }
    let id_of = |policy: &cedar_policy::Policy| AsRef::<str>::as_ref(policy.id()).to_owned();
    let is_asking = |id: &str| reason.split("; ").any(|part| part.split(':').next() == Some(id));
    let all = || contract.policy.policies().policies();
    let mut chosen: Vec<_> =
        all().filter(|policy| ids.contains(&id_of(policy)) || is_asking(&id_of(policy))).collect();
    // No rule permitted the call, so the reader needs all that might have.
    if chosen.is_empty() && receipt.stage == Some(Stage::Policy) {
        chosen = all().filter(|policy| covers(policy, &contract.action)).collect();
    }
    let mut rules: Vec<_> =
        chosen.into_iter().map(|policy| Rule { name: id_of(policy), text: policy.to_string() }).collect();
    rules.sort_by(|a, b| a.name.cmp(&b.name));
    rules
}

fn covers(policy: &cedar_policy::Policy, action: &str) -> bool {
    match policy.action_constraint() {
        ActionConstraint::Any => true,
        ActionConstraint::Eq(only) => only.id().unescaped() == action,
        ActionConstraint::In(listed) => listed.iter().any(|listed| listed.id().unescaped() == action),
    }
}

fn add(sources: &mut Vec<Source>, result: StoredEvent, values: Vec<String>) {
    match sources.iter_mut().find(|known| known.result.position == result.position) {
        Some(known) => known.values.extend(values),
        None => sources.push(Source { result, values }),
    }
}

/// The results that the call's decision and findings name as the source of a value or an order.
fn named_sources(store: &Store, entries: &[StoredEvent], refused_value: Option<&str>) -> Result<Vec<Source>> {
    let mut sources = Vec::new();
    for StoredEvent { event, .. } in entries {
        let Some(id) = event.text("source_event_id") else { continue };
        if entries.iter().any(|own| own.event.event_id == id) {
            continue;
        }
        let Some(result) = store.events().earlier_entry(&event.session_id, event.timestamp_ms, id)? else {
            continue;
        };
        // A finding may name an address and a file together.
        let matched = event.text("matched_value").into_iter().flat_map(|matched| matched.split(", "));
        let refused = refused_value.filter(|_| event.kind == Kind::GatewayDecision);
        add(&mut sources, result, matched.chain(refused).map(str::to_owned).collect());
    }
    Ok(sources)
}

/// The earlier results in which the call's arguments first appeared.
fn trace(deployment: &Deployment, entries: &[StoredEvent]) -> Result<Vec<Source>> {
    let (mut values, mut sources) = (Vec::new(), Vec::new());
    let Some(call) = entries.iter().find(|entry| entry.event.kind == Kind::ToolCall) else {
        return Ok(sources);
    };
    let (session, time_ms) = (&call.event.session_id, call.event.timestamp_ms);
    if let Some(input) = call.event.body.get("input") {
        Json::from(input).each_string(&mut |text| values.push(text.to_owned()));
    }
    for value in values.into_iter().filter(|value| TRACED_BYTES.contains(&value.len())).take(MAX_TRACED) {
        let sighting = deployment.origins(session).first_sighting(&value, session)?;
        let Some(id) = sighting.and_then(|sighting| sighting.event_id) else { continue };
        let result = deployment.store.events().earlier_entry(session, time_ms, &id)?;
        let holds_it = |result: &StoredEvent| {
            squashed(result.event.text("content").unwrap_or_default()).contains(&squashed(&value))
        };
        if let Some(result) = result.filter(holds_it) {
            add(&mut sources, result, vec![value]);
        }
    }
    Ok(sources)
}

fn shown_source(store: &Store, Source { result, values }: Source) -> Result<Value> {
    let event = &result.event;
    let of_call = store.events().entries_of_call(&event.session_id, event.call_id().unwrap_or_default())?;
    Ok(json!({
        "call": event.call_id(),
        "tool": of_call.iter().find_map(|entry| entry.event.text("tool_name")),
        "time_ms": event.timestamp_ms,
        "text": event.text("content").or(event.text("text")),
        "values": values,
    }))
}
