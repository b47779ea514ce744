//! Adding to the log. Events go in together, so that a batch costs a server a few round trips and not a few for each.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::{CALL_JOIN_WINDOW_MS, MadeBy, ObservedEvent, RESULT_LIFETIME_MS};
use crate::event::{Event, Finding, Kind, Observer};
use crate::store::sessions::{self, Seen};
use crate::store::sql::{Param, Sql, Value, params};
use crate::store::{Result, findings, key};

/// How a gateway's session is named when it does not know the client's.
const UNJOINED: &str = "gateway-";

/// A sighting on its way into the log.
struct PendingEvent {
    event: Event,
    observer: Observer,
    identity: String,
    findings: Vec<Finding>,
    call_id: Option<String>,
    /// The deployment, the tenant and the principal.
    made_by: [Option<String>; 3],
    /// The session that its observer named, which need not be the one that it is filed under.
    logged_under: String,
    /// Its row, once it has one. A repeated sighting gets none.
    seq: Option<i64>,
}

impl PendingEvent {
    fn new(ObservedEvent { mut event, observer, identity, findings, made_by }: ObservedEvent) -> Self {
        event.session_id = key(&event.session_id).into_owned();
        let call_id = event.call_id().map(|id| key(id).into_owned());
        let (identity, logged_under) = (key(&identity).into_owned(), event.session_id.clone());
        let made_by = made_by.map_or_else(Default::default, |MadeBy { deployment, tenant, principal }| {
            [deployment, tenant, principal].map(|name| Some(key(&name).into_owned()))
        });
        Self { event, observer, identity, findings, call_id, made_by, logged_under, seq: None }
    }

    fn is_unjoined(&self) -> bool {
        self.logged_under.starts_with(UNJOINED)
    }

    fn call(&self) -> Option<(&str, i64)> {
        Some((self.call_id.as_deref()?, self.event.timestamp_ms))
    }
}

/// Says of each sighting whether it was new.
pub(super) fn append(sql: Sql, sightings: Vec<ObservedEvent>, now_ms: i64) -> Result<Vec<bool>> {
    let mut arrivals: Vec<_> = sightings.into_iter().map(PendingEvent::new).collect();
    // Findings follow their event at once, and a client's events and a gateway's look for each other in the log.
    let go_together =
        |a: &PendingEvent, b: &PendingEvent| a.findings.is_empty() && a.is_unjoined() == b.is_unjoined();
    for run in arrivals.chunk_by_mut(go_together) {
        if run.iter().any(PendingEvent::is_unjoined) { join(sql, run) } else { refile(sql, run) }?;
        store(sql, run, now_ms)?;
        run.iter_mut().try_for_each(|arrival| store_findings(sql, arrival, now_ms))?;
    }
    sql.queue("DELETE FROM result_bodies WHERE expires_ms < ?", params![now_ms])?;
    Ok(arrivals.iter().map(|arrival| arrival.seq.is_some()).collect())
}

/// By call, the latest session in which it was seen not long before its time: a gateway's own, or else a client's.
pub(super) fn sessions_of_calls<'a>(
    sql: Sql,
    calls: impl IntoIterator<Item = (&'a str, i64)>,
    unjoined: bool,
) -> Result<HashMap<String, String>> {
    // The `+ 0` keeps the planner from walking the whole log backwards.
    let query = format!(
        "SELECT column1, (SELECT session_id FROM events WHERE call_id = column1 AND time_ms > column2
                          AND substr(session_id, 1, 8) {} '{UNJOINED}' ORDER BY seq + 0 DESC LIMIT 1)
         FROM (VALUES ...) AS calls",
        if unjoined { "=" } else { "<>" }
    );
    let since = |time_ms: i64| Value::Integer(Some(time_ms.saturating_sub(CALL_JOIN_WINDOW_MS)));
    let calls: HashMap<_, _> = calls.into_iter().collect();
    found(sql, &query, calls.into_iter().map(|(id, time_ms)| [id.value(), since(time_ms)]))
}

/// By the ids that observers gave to events, those under which the log holds them, where the two differ.
fn stored_ids<'a>(sql: Sql, ids: impl Iterator<Item = &'a String>) -> Result<HashMap<String, String>> {
    let query =
        "SELECT column1, (SELECT event_id FROM event_aliases JOIN events USING (seq) WHERE alias = column1)
                 FROM (VALUES ...) AS ids";
    found(sql, query, ids.map(|id| [id.value()]))
}

/// For a query that gives each key, and what it found for it or null.
fn found<'a, const N: usize>(
    sql: Sql,
    query: &str,
    keys: impl Iterator<Item = [Value<'a>; N]>,
) -> Result<HashMap<String, String>> {
    let pairs = sql.over(query, keys, |row| Ok(Some(row.get(0)?).zip(row.get(1)?)))?;
    Ok(pairs.into_iter().flatten().collect())
}

/// Files a gateway's events under the sessions in which a client has been seen to make their calls.
fn join(sql: Sql, run: &mut [PendingEvent]) -> Result<()> {
    let sessions = sessions_of_calls(sql, run.iter().filter_map(PendingEvent::call), false)?;
    for arrival in run {
        if let Some(session_id) = arrival.call_id.as_ref().and_then(|id| sessions.get(id)) {
            arrival.event.session_id.clone_from(session_id);
        }
    }
    Ok(())
}

/// Files under each call's session all that a gateway logged about it before that session was known.
fn refile(sql: Sql, run: &[PendingEvent]) -> Result<()> {
    let calls = || run.iter().filter(|arrival| arrival.event.kind == Kind::ToolCall);
    let logged_by_gateway = sessions_of_calls(sql, calls().filter_map(PendingEvent::call), true)?;
    calls()
        .filter(|call| call.call_id.as_ref().is_some_and(|id| logged_by_gateway.contains_key(id)))
        .try_for_each(|call| refile_call(sql, call))
}

fn refile_call(sql: Sql, PendingEvent { event: call, call_id, .. }: &PendingEvent) -> Result<()> {
    let unjoined: Vec<(i64, String)> = sql.all(
        "SELECT seq, session_id FROM events WHERE call_id = ? AND substr(session_id, 1, 8) = ? AND time_ms > ?
         ORDER BY seq + 0",
        params![call_id, UNJOINED, call.timestamp_ms.saturating_sub(CALL_JOIN_WINDOW_MS)],
        |row| Ok((row.get(0)?, row.get(1)?)),
    )?;
    for (seq, former) in unjoined {
        let moved = sql.execute(
            "UPDATE events SET session_id = ?1 WHERE seq = ?2 AND NOT EXISTS
                 (SELECT 1 FROM events AS same WHERE same.session_id = ?1 AND same.identity = events.identity)",
            params![call.session_id, seq],
        )?;
        if moved == 1 {
            sessions::note(sql, [Seen { event: call, observer: Observer::Gateway, is_new: true }])?;
            sessions::forget_one(sql, &former)?;
            findings::refile(sql, seq)?;
        }
    }
    Ok(())
}

/// Inserts the actions that their sessions do not have yet.
fn store(sql: Sql, run: &mut [PendingEvent], now_ms: i64) -> Result<()> {
    let mut first_ids = first_ids(sql, run)?;
    let mut stored_ids = stored_ids(sql, run.iter().filter_map(|it| it.event.parent_event_id.as_ref()))?;
    let mut new = Vec::new();
    for arrival in run.iter_mut() {
        let Event { event_id, session_id, parent_event_id, .. } = &mut arrival.event;
        *parent_event_id = parent_event_id.take().map(|id| stored_ids.get(&id).cloned().unwrap_or(id));
        match first_ids.entry((session_id.clone(), arrival.identity.clone())) {
            Entry::Occupied(first) => {
                stored_ids.entry(event_id.clone()).or_insert_with(|| first.get().clone());
            }
            Entry::Vacant(first) => {
                first.insert(event_id.clone());
                new.push(arrival);
            }
        }
    }
    insert(sql, new, now_ms)?;
    let seen =
        run.iter().map(|it| Seen { event: &it.event, observer: it.observer, is_new: it.seq.is_some() });
    sessions::note(sql, seen)?;
    run.iter_mut()
        .filter(|arrival| arrival.seq.is_none())
        .try_for_each(|repeat| merge_into_first(sql, repeat))
}

/// By session and identity, the ids of those actions that the log has already.
fn first_ids(sql: Sql, run: &[PendingEvent]) -> Result<HashMap<(String, String), String>> {
    let pairs = sql.over(
        "SELECT column1, column2, (SELECT event_id FROM events WHERE session_id = column1 AND identity = column2)
         FROM (VALUES ...) AS actions",
        run.iter().map(|arrival| [arrival.event.session_id.value(), arrival.identity.value()]),
        |row| row.get::<Option<String>>(2)?.map(|id| Ok(((row.get(0)?, row.get(1)?), id))).transpose(),
    )?;
    Ok(pairs.into_iter().flatten().collect())
}

fn insert(sql: Sql, mut new: Vec<&mut PendingEvent>, now_ms: i64) -> Result<()> {
    let (mut bodies, mut contents) = (Vec::new(), Vec::new());
    for PendingEvent { event, .. } in &mut new {
        contents.push((event.kind == Kind::ToolResult).then(|| event.body.shift_remove("content")).flatten());
        bodies.push(serde_json::to_string(&event.body)?);
    }
    let events = new.iter().zip(&bodies).map(
        |(PendingEvent { event, observer, identity, call_id, made_by, .. }, body)| {
            let [deployment, tenant, principal] = made_by;
            [
                event.event_id.value(),
                event.session_id.value(),
                event.timestamp_ms.value(),
                event.parent_event_id.value(),
                event.trust_zone.name().value(),
                event.content_hash.value(),
                event.kind.name().value(),
                observer.name().value(),
                call_id.value(),
                identity.value(),
                body.value(),
                deployment.value(),
                tenant.value(),
                principal.value(),
            ]
        },
    );
    let mut seqs: Vec<i64> = sql.over(
        "INSERT INTO events (event_id, session_id, time_ms, parent_id, zone, content_hash, kind, observer,
                             call_id, identity, body, deployment, tenant, principal)
         VALUES ... RETURNING seq",
        events,
        |row| row.get(0),
    )?;
    // Rows are numbered in their order, but may be returned in any.
    seqs.sort_unstable();
    new.into_iter().zip(&seqs).for_each(|(arrival, seq)| arrival.seq = Some(*seq));
    let expires_ms = now_ms + RESULT_LIFETIME_MS;
    let results = seqs.iter().zip(&contents).filter_map(|(seq, content)| {
        Some([seq.value(), expires_ms.value(), content.as_ref()?.as_str()?.value()])
    });
    sql.queue_over("INSERT INTO result_bodies (seq, expires_ms, content) VALUES ...", results)
}

/// Gives a repeated sighting the id and time of the first, and remembers the id that it came with.
fn merge_into_first(
    sql: Sql,
    PendingEvent { event, identity, made_by, .. }: &mut PendingEvent,
) -> Result<()> {
    let (seq, event_id, time_ms): (i64, String, i64) = sql.one(
        "SELECT seq, event_id, time_ms FROM events WHERE session_id = ? AND identity = ?",
        params![event.session_id, *identity],
        |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)),
    )?;
    if event_id != event.event_id {
        sql.queue(
            "INSERT INTO event_aliases (seq, alias) VALUES (?, ?) ON CONFLICT DO NOTHING",
            params![seq, event.event_id],
        )?;
    }
    if let [deployment, tenant, Some(principal)] = made_by {
        sql.queue(
            "UPDATE events SET deployment = ?, tenant = ?, principal = ? WHERE seq = ? AND principal IS NULL",
            params![*deployment, *tenant, *principal, seq],
        )?;
    }
    (event.event_id, event.timestamp_ms) = (event_id, time_ms);
    Ok(())
}

fn store_findings(sql: Sql, about: &mut PendingEvent, now_ms: i64) -> Result<()> {
    for mut finding in std::mem::take(&mut about.findings) {
        let stored_ids = stored_ids(sql, finding.event_id.iter().chain(&finding.source_event_id))?;
        for id in [&mut finding.event_id, &mut finding.source_event_id] {
            *id = id.take().map(|id| stored_ids.get(&id).cloned().unwrap_or(id));
        }
        let stored = findings::StoredFinding::new(finding, &about.event, &about.identity);
        let mut arrival = PendingEvent::new(stored.sighting(&about.event, about.observer)?);
        store(sql, std::slice::from_mut(&mut arrival), now_ms)?;
        arrival.seq.map_or(Ok(()), |seq| findings::index(sql, seq, &stored, &about.logged_under))?;
    }
    Ok(())
}
