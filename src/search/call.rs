//! One call's events, or one event that belongs to no call, put together for a search.

use serde::Serialize;

use super::summary::Summary;
use super::text::Searchable;
use super::{Query, Status};
use crate::deployment::Deployment;
use crate::event::Kind;
use crate::json::Json;
use crate::store::{CallRecord, CallState, EventRow, Result};
use crate::text::head;

const MAX_ARGUMENTS: usize = 8;
const MAX_SHOWN_BYTES: usize = 240;
/// The members of an event's body that are ids, or that only the program reads.
const NOT_TEXT: [&str; 7] =
    ["tool_use_id", "event_id", "source_event_id", "finding_id", "subjects", "receipt", "decision"];

/// Its texts are cut short, and are otherwise as they were stored.
#[derive(Serialize)]
pub(crate) struct FoundCall {
    /// The number of the event by which it was found.
    pub(crate) seq: i64,
    pub(crate) session: String,
    pub(crate) call: Option<String>,
    pub(crate) time_ms: i64,
    pub(crate) kind: Kind,
    pub(crate) tool: Option<String>,
    pub(crate) principal: Option<String>,
    pub(crate) tenant: Option<String>,
    pub(crate) status: Option<Status>,
    pub(crate) amount: Option<String>,
    pub(crate) receipt: Option<i64>,
    pub(crate) arguments: Vec<(String, String)>,
    pub(crate) reason: Option<String>,
    /// The place in a result or another text where a word was found.
    pub(crate) excerpt: Option<String>,
}

/// Its events in their order of arrival, each with its body.
pub(super) struct Call(Vec<(EventRow, Json)>);

impl Call {
    pub(super) fn new(rows: Vec<EventRow>) -> Self {
        let with_body = |row: EventRow| {
            let body = serde_json::from_str(&row.body).unwrap_or(Json::Null);
            (row, body)
        };
        Self(rows.into_iter().map(with_body).collect())
    }

    fn last(&self, kind: Kind) -> Option<&(EventRow, Json)> {
        self.0.iter().rfind(|(row, _)| row.kind == kind)
    }

    fn member(&self, kind: Kind, name: &str) -> Option<&Json> {
        self.last(kind)?.1.get(name)
    }

    fn text(&self, kind: Kind, name: &str) -> Option<&str> {
        self.member(kind, name)?.as_str()
    }

    pub(super) fn found(
        &self,
        query: &Query,
        seq: i64,
        deployment: Option<&Deployment>,
        unsettled: &[CallRecord],
    ) -> Result<Option<FoundCall>> {
        let Some((first, _)) = self.last(Kind::ToolCall).or(self.0.first()) else { return Ok(None) };
        let tool = self.0.iter().find_map(|(_, body)| body.get("tool_name")?.as_str());
        let tool = tool
            .map(|name| name.strip_prefix("mcp__").map_or(name.to_owned(), |it| it.replacen("__", ".", 1)));
        let owner = self.0.iter().map(|(row, _)| row).find(|row| row.principal.is_some());
        let principal = owner.and_then(|row| row.principal.as_deref());
        let input = self.member(Kind::ToolCall, "input");
        let mut text = Searchable::default();
        input.into_iter().for_each(|input| text.add_values(input));
        let fits = query.value.as_ref().is_none_or(|value| value.is_in(&text))
            && query.person.as_ref().is_none_or(|name| principal.is_some_and(|person| name.is(person)))
            && query.tool.as_ref().is_none_or(|wanted| wanted.is_in(&Searchable::of(tool.as_deref())));
        if !fits {
            return Ok(None);
        }

        let receipt = self.receipt(deployment)?;
        let status = self.status(receipt.as_ref().map(|(_, summary)| summary), deployment, unsettled)?;
        if !query.words.is_empty() {
            tool.as_deref().into_iter().chain(principal).for_each(|name| text.add(name));
            for (row, body) in &self.0 {
                let members = body
                    .members()
                    .iter()
                    .filter(|(name, _)| name != "input" && !NOT_TEXT.contains(&name.as_str()));
                members.for_each(|(_, member)| text.add_values(member));
                text.add(&row.result);
            }
        }
        let ids = [first.session_id.as_str(), first.call_id.as_deref().unwrap_or_default()];
        if !query.admits(status) || !query.words.iter().all(|word| word.finds(status, &text, &ids)) {
            return Ok(None);
        }

        let amount = receipt
            .as_ref()
            .and_then(|(_, it)| it.charged(deployment).or_else(|| it.proposed(deployment, input?)));
        let short = |text: &str| {
            if text.len() > MAX_SHOWN_BYTES {
                format!("{}…", head(text, MAX_SHOWN_BYTES))
            } else {
                text.to_owned()
            }
        };
        let argument = |(name, value): &(String, Json)| {
            (short(name), value.scalar_text().map_or_else(|| short(&value.to_string()), short))
        };
        Ok(Some(FoundCall {
            seq,
            session: first.session_id.clone(),
            call: first.call_id.clone(),
            time_ms: first.time_ms,
            kind: first.kind,
            tool: tool.as_deref().map(short),
            principal: principal.map(str::to_owned),
            tenant: owner.and_then(|row| row.tenant.clone()),
            status,
            amount: amount.map(|amount| amount.to_string()),
            receipt: receipt.map(|(seq, _)| seq),
            arguments: input
                .map(Json::members)
                .unwrap_or_default()
                .iter()
                .take(MAX_ARGUMENTS)
                .map(argument)
                .collect(),
            reason: self.text(Kind::GatewayDecision, "reason").map(short),
            excerpt: self.excerpt(query),
        }))
    }

    /// The number and summary of its last decision's receipt, if that is one of this deployment's.
    fn receipt(&self, deployment: Option<&Deployment>) -> Result<Option<(i64, Summary)>> {
        let Some(((row, body), deployment)) = self.last(Kind::GatewayDecision).zip(deployment) else {
            return Ok(None);
        };
        let Some(seq) = body.get("receipt").and_then(|seq| seq.scalar_text()?.parse().ok()) else {
            return Ok(None);
        };
        let stored = deployment.store.receipts().stored(deployment.account(row.tenant.as_deref()), seq)?;
        let summary = stored.and_then(|stored| Summary::read(&stored.data));
        Ok(summary
            .filter(|summary| row.call_id.as_ref() == Some(&summary.tool_use_id))
            .map(|summary| (seq, summary)))
    }

    fn status(
        &self,
        receipt: Option<&Summary>,
        deployment: Option<&Deployment>,
        unsettled: &[CallRecord],
    ) -> Result<Option<Status>> {
        let by_result =
            self.last(Kind::ToolResult).map(|(_, body)| match body.get("outcome").and_then(Json::as_str) {
                Some("unknown") => Status::Unknown,
                _ if body.get("is_error") == Some(&Json::Bool(true)) => Status::Failed,
                _ => Status::Done,
            });
        // The log is never changed, so only the ledger knows of refunds and settlements.
        if let Some((id, deployment)) = receipt.and_then(|it| it.call.as_ref()).zip(deployment) {
            let call = deployment.store.ledger().call(&deployment.id, id)?;
            let has_failed = by_result == Some(Status::Failed)
                && self.text(Kind::ToolResult, "outcome") != Some("not_sent");
            return Ok(Some(match call.map(|call| call.state) {
                _ if unsettled.iter().any(|call| call.id == *id) => Status::Unknown,
                Some(CallState::Unknown) => Status::Unknown,
                Some(CallState::Sent) => Status::UnderWay,
                Some(CallState::Refunded) if has_failed => Status::FailedAndRefunded,
                Some(CallState::Refunded) => Status::Refunded,
                Some(CallState::Charged) if by_result == Some(Status::Unknown) => Status::Done,
                Some(CallState::Charged) | None => by_result.unwrap_or(Status::Allowed),
            }));
        }
        if self.0.iter().any(|(_, body)| body.get("action").and_then(Json::as_str) == Some("blocked_call")) {
            return Ok(Some(Status::Blocked));
        }
        Ok(match (receipt.and_then(Summary::decided), self.text(Kind::GatewayDecision, "decision")) {
            // The client's own dialog answers a hook's question, so only the result shows a yes.
            (Some(Status::Asked), _) | (None, Some("ask")) if by_result == Some(Status::Done) => by_result,
            (Some(decided), _) => Some(decided),
            (None, Some("deny")) => Some(Status::Blocked),
            (None, Some("ask")) => Some(Status::Asked),
            (None, _) => by_result,
        })
    }

    fn excerpt(&self, query: &Query) -> Option<String> {
        let mut texts = Vec::new();
        for (row, body) in
            self.0.iter().filter(|(row, _)| !matches!(row.kind, Kind::ToolCall | Kind::GatewayDecision))
        {
            texts.push(row.result.as_str());
            let members = body.members().iter().filter(|(name, _)| !NOT_TEXT.contains(&name.as_str()));
            members.for_each(|(_, member)| member.each_string(&mut |text| texts.push(text)));
        }
        // Folding changes a text's length, so the place is found by trying pieces that overlap.
        let mut pieces = texts.into_iter().flat_map(|text| {
            let starts = (0..text.len()).step_by(MAX_SHOWN_BYTES / 2);
            starts
                .filter_map(|start| Some(head(text.get(text.floor_char_boundary(start)..)?, MAX_SHOWN_BYTES)))
        });
        let holds_a_word = |piece: &&str| {
            let piece = Searchable::of([*piece]);
            query.words.iter().any(|word| word.term.is_in(&piece))
        };
        if query.words.is_empty() { None } else { pieces.find(holds_a_word).map(str::to_owned) }
    }
}
