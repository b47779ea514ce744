//! Searching the event log, which also has passthrough calls, prompts and findings.

use std::collections::HashSet;
use std::time::Instant;

use miette::IntoDiagnostic;

use super::call::{Call, FoundCall};
use super::text::Searchable;
use super::{PAGE, Query, STEP, Status};
use crate::deployment::Deployment;
use crate::event::Kind;
use crate::store::{CallRecord, EventRow, Store};

pub(crate) struct Calls<'a> {
    pub(crate) store: &'a Store,
    /// With it, a call's amount and settlement are known.
    pub(crate) deployment: Option<&'a Deployment>,
    /// Limits the search to the deployment's calls for the tenants that this accepts, without their results' text.
    pub(crate) sees: Option<&'a dyn Fn(&str) -> bool>,
    /// Whether a step gives only the latest find of each session.
    pub(crate) one_per_session: bool,
}

pub(crate) struct Step {
    pub(crate) items: Vec<FoundCall>,
    /// Where the search goes on. Without this it is over.
    pub(crate) next: Option<i64>,
    /// The time of the last event that was read.
    pub(crate) reached_ms: Option<i64>,
}

impl Calls<'_> {
    /// Searches the events before `before`, the latest first, for a short time or until it has `want` finds.
    pub(crate) fn step(&self, query: &Query, before: Option<i64>, want: usize) -> miette::Result<Step> {
        let (started, events) = (Instant::now(), self.store.events());
        let unsettled = self.deployment.map(Deployment::unsettled_calls).transpose()?.unwrap_or_default();
        let with_results = self.sees.is_none() && !query.words.is_empty();
        let (mut step, mut sessions) =
            (Step { items: Vec::new(), next: before, reached_ms: None }, HashSet::new());
        loop {
            let rows =
                events.rows_before(step.next.unwrap_or(i64::MAX), PAGE, with_results).into_diagnostic()?;
            let is_last_page = rows.len() < PAGE as usize;
            for row in rows {
                (step.next, step.reached_ms) = (Some(row.seq), Some(row.time_ms));
                if sessions.contains(&row.session_id) || !self.leads(query, &row, &unsettled) {
                    continue;
                }
                if let Some(found) = self.follow(query, row, with_results, &unsettled)? {
                    sessions.extend(self.one_per_session.then(|| found.session.clone()));
                    step.items.push(found);
                }
                if step.items.len() >= want || started.elapsed() >= STEP {
                    return Ok(step);
                }
            }
            step.next.take_if(|_| is_last_page);
            if is_last_page || started.elapsed() >= STEP {
                return Ok(step);
            }
        }
    }

    fn is_visible(&self, row: &EventRow) -> bool {
        self.sees.is_none_or(|sees| {
            let is_ours = self.deployment.is_some_and(|ours| row.deployment.as_ref() == Some(&ours.id));
            is_ours && row.tenant.as_deref().is_some_and(sees)
        })
    }

    /// Whether an event by itself gives a reason to read its whole call. Every call that fits has such an event.
    fn leads(&self, query: &Query, row: &EventRow, unsettled: &[CallRecord]) -> bool {
        let is_theirs =
            query.person.as_ref().zip(row.principal.as_ref()).map(|(name, person)| name.is(person));
        if !query.covers(row.time_ms) || !self.is_visible(row) || is_theirs == Some(false) {
            return false;
        }
        let body = || Searchable::of([row.body.as_str()]);
        let word = query.words.iter().max_by_key(|word| (word.status.is_none(), word.term.folded.len()));
        let word = word.filter(|word| word.status.is_none() || !query.is_about_calls());
        if let Some(word) = word {
            let (term, is_call) = (&word.term, row.kind == Kind::ToolCall);
            term.is_in(&Searchable::of([
                row.body.as_str(),
                &row.result,
                row.principal.as_deref().unwrap_or(""),
            ])) || (is_call && term.starts_id(&row.session_id))
                || (is_call && term.folded.contains('.') && body_names_tool(&row.body, &term.folded))
                || word.status.is_some_and(|status| may_have(status, row, unsettled))
        } else if let Some(value) = &query.value {
            row.kind == Kind::ToolCall && value.is_in(&body())
        } else if let Some(status) = query.filter.decision {
            may_have(status, row, unsettled)
        } else if query.person.is_some() {
            is_theirs.is_some()
        } else if let Some(tool) = &query.tool {
            row.kind == Kind::ToolCall && tool.is_in(&body())
        } else {
            row.kind == Kind::ToolCall || self.one_per_session
        }
    }

    /// The call of a leading event, if it fits. A call with several such events is found by its latest.
    fn follow(
        &self,
        query: &Query,
        lead: EventRow,
        with_results: bool,
        unsettled: &[CallRecord],
    ) -> miette::Result<Option<FoundCall>> {
        let (seq, mut rows) = (lead.seq, Vec::new());
        if let Some(call) = &lead.call_id {
            rows = self
                .store
                .events()
                .rows_of_call(call, Some(&lead.session_id), with_results)
                .into_diagnostic()?;
        }
        rows.retain(|row| self.is_visible(row));
        // A token's holder can give many calls one id. Each has the events up to the next.
        let calls = Vec::from_iter(rows.iter().filter(|row| row.kind == Kind::ToolCall).map(|row| row.seq));
        let (earlier, later) = calls.split_at(calls.partition_point(|start| *start <= seq));
        if calls.len() > 1 {
            let start = earlier.last().copied().unwrap_or(seq);
            rows.retain(|row| start <= row.seq && later.first().is_none_or(|end| row.seq < *end));
        }
        if rows.iter().any(|row| row.seq > seq && self.leads(query, row, unsettled)) {
            return Ok(None);
        }
        if !rows.iter().any(|row| row.seq == seq) {
            rows.insert(0, lead);
        }
        Call::new(rows).found(query, seq, self.deployment, unsettled).into_diagnostic()
    }
}

/// A client writes `server.tool` as `mcp__server__tool`.
fn body_names_tool(body: &str, name: &str) -> bool {
    body.to_ascii_lowercase().contains(&name.replacen('.', "__", 1))
}

/// Whether this is the kind of event that every call with this status has.
fn may_have(status: Status, row: &EventRow, unsettled: &[CallRecord]) -> bool {
    let is_error = || row.kind == Kind::ToolResult && row.body.contains("\"is_error\":true");
    let is_permit = || row.kind == Kind::GatewayDecision && row.body.contains("\"decision\":\"allow\"");
    match status {
        Status::Blocked | Status::Asked | Status::Trial => {
            matches!(row.kind, Kind::GatewayDecision | Kind::Intervention) && !is_permit()
        }
        Status::Failed | Status::FailedAndRefunded => is_error(),
        // A gateway that died logged no result.
        Status::Unknown => {
            is_error()
                || (is_permit()
                    && unsettled.iter().any(|it| row.body.contains(&format!("\"receipt\":{}", it.receipt))))
        }
        Status::Refunded => is_error() || is_permit(),
        Status::Allowed | Status::UnderWay | Status::Done => row.kind == Kind::ToolCall,
    }
}
