//! Counting a tenant's questions and refusals by their tool and cause.

use std::collections::{BTreeMap, HashSet};

use miette::IntoDiagnostic;
use serde::Serialize;

use super::is_interruption;
use super::suggestion::{Suggestion, suggestions};
use crate::decide::{DenialCode, Stage};
use crate::deployment::Deployment;
use crate::identity::{DecisionReceipt, RecordedVerdict};
use crate::json::Json;
use crate::text::excerpt;

/// How many receipts back it reads, how many interruptions it keeps of those, and how many causes it reports.
const MAX_RECEIPTS: usize = 100_000;
const MAX_INTERRUPTIONS: usize = 5000;
const MAX_CAUSES: usize = 20;
const PAGE: u32 = 512;
const MAX_REASON_BYTES: usize = 400;

#[derive(Serialize)]
pub(crate) struct Ranking {
    causes: Vec<Cause>,
    interruptions: usize,
    /// Set if a limit ended the count before the time that was asked for.
    stopped_at_ms: Option<i64>,
}

#[derive(Serialize)]
struct Cause {
    tool: String,
    /// The rules that decided, or else the refusal's code.
    rules: Vec<String>,
    asked: usize,
    refused: usize,
    /// Of the latest one.
    time_ms: i64,
    receipt: i64,
    reason: Option<String>,
    suggestions: Vec<Suggestion>,
}

/// One question or refusal.
pub(super) struct Interruption {
    pub(super) seq: i64,
    time_ms: i64,
    pub(super) decision: DecisionReceipt,
    /// What a person later said to this very call.
    pub(super) was_approved: bool,
    pub(super) was_declined: bool,
}

/// The operations that people said yes and no to, and the requests that they rejected.
#[derive(Default)]
struct Answers {
    yes: HashSet<String>,
    no: HashSet<String>,
}

pub(crate) fn rank(deployment: &Deployment, tenant: &str, since_ms: i64) -> miette::Result<Ranking> {
    let (all, stopped_at_ms) = read(deployment, tenant, since_ms)?;
    let (interruptions, mut by_cause) = (all.len(), BTreeMap::<_, Vec<_>>::new());
    for interruption in all {
        let DecisionReceipt { server, tool, policies, code, .. } = &interruption.decision;
        let code = code.filter(|code| policies.is_empty() || code.stage() != Stage::Approval);
        let rules: Vec<_> = policies.iter().cloned().chain(code.map(|code| code.name().to_owned())).collect();
        by_cause.entry((format!("{server}.{tool}"), rules)).or_default().push(interruption);
    }
    let mut by_cause = Vec::from_iter(by_cause);
    by_cause.sort_by_key(|(_, of_cause)| std::cmp::Reverse(of_cause.len()));
    let mut causes = Vec::new();
    for ((tool, rules), of_cause) in by_cause.into_iter().take(MAX_CAUSES) {
        let Some(latest) = of_cause.first() else { continue };
        let asked = of_cause.iter().filter(|it| it.decision.decision == RecordedVerdict::Ask).count();
        let reason = latest.decision.values.reason.as_ref().and_then(Json::as_str);
        causes.push(Cause {
            tool,
            rules,
            asked,
            refused: of_cause.len() - asked,
            time_ms: latest.time_ms,
            receipt: latest.seq,
            reason: reason.map(first_sentence),
            suggestions: suggestions(deployment, tenant, &of_cause).into_diagnostic()?,
        });
    }
    Ok(Ranking { causes, interruptions, stopped_at_ms })
}

/// The rest of a refusal tells the agent how to get round it, which may be the very change that is not suggested.
fn first_sentence(reason: &str) -> String {
    let line = reason.lines().next().unwrap_or_default();
    excerpt(line.split_once(". ").map_or(line, |(first, _)| first), MAX_REASON_BYTES)
}

/// The latest first, so an answer is read before its question.
fn read(
    deployment: &Deployment,
    tenant: &str,
    since_ms: i64,
) -> miette::Result<(Vec<Interruption>, Option<i64>)> {
    let keys = crate::identity::Keys::all_public(&deployment.dir).into_diagnostic()?;
    let (mut all, mut answers) = (Vec::new(), Answers::default());
    let (account, mut before, mut count) = (deployment.account(Some(tenant)), i64::MAX, 0);
    loop {
        let rows = deployment.store.receipts().stored_before(account, before, PAGE).into_diagnostic()?;
        for row in &rows {
            let time_ms = row.ts.saturating_mul(1000);
            if time_ms < since_ms {
                return Ok((all, None));
            }
            if count == MAX_RECEIPTS || all.len() == MAX_INTERRUPTIONS {
                return Ok((all, Some(time_ms)));
            }
            (before, count) = (row.seq, count + 1);
            let marks =
                ["\"decision\":\"ask\"", "\"decision\":\"deny\"", "\"approvals\":", "\"kind\":\"rejection\""];
            let receipt =
                marks.iter().any(|mark| row.data.contains(mark)).then(|| row.parse().ok()).flatten();
            // A suggestion must not come from a receipt that someone has edited.
            let Some(receipt) = receipt.filter(|it| it.value("remedy").is_none() || it.check(&keys).is_ok())
            else {
                continue;
            };
            let Some(mut decision) = DecisionReceipt::read(&receipt) else {
                answers.no.extend(
                    ["subject", "request"].iter().filter_map(|it| receipt.text(it)).map(str::to_owned),
                );
                continue;
            };
            answers.note(&decision);
            if is_interruption(&decision) {
                (decision.values.resolved, decision.values.facts) = (None, None);
                let is_among = |set: &HashSet<String>| {
                    decision.operation.iter().chain(&decision.pending).any(|id| set.contains(id))
                };
                let (was_approved, was_declined) = (is_among(&answers.yes), is_among(&answers.no));
                all.push(Interruption { seq: row.seq, time_ms, decision, was_approved, was_declined });
            }
        }
        if rows.len() < PAGE as usize {
            return Ok((all, None));
        }
    }
}

impl Answers {
    fn note(&mut self, decision: &DecisionReceipt) {
        if decision.decision == RecordedVerdict::Allow {
            self.yes.extend(decision.operation.clone());
        } else if matches!(decision.code, Some(DenialCode::Declined | DenialCode::Rejected)) {
            self.no.extend(decision.operation.clone());
        }
    }
}
