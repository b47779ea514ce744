//! Why a call was decided as it was, stage by stage, and what would have to differ.

use std::collections::BTreeMap;
use std::sync::Arc;

use cedar_policy::EvalResult;
use serde::Serialize;

use super::Decision;
use super::rules::{EvaluatedRequest, Rule, rules};
use crate::decide::{
    Denial, Level, Money, Questions, Resolved, Shown, SourceRef, Stage, StepUpReason, items_read_by,
};
use crate::deployment::Deployment;
use crate::gateway::{DryRun, DryRunResult, RecordedState};
use crate::host::block_on;
use crate::identity::{DecisionReceipt, Receipt, RecordedVerdict};
use crate::json::Json;
use crate::sources::NoTools;

const STAGES: [Stage; 7] = [
    Stage::Authn,
    Stage::Contract,
    Stage::Provenance,
    Stage::Delegation,
    Stage::Budget,
    Stage::Policy,
    Stage::Approval,
];

#[derive(Serialize)]
pub(crate) struct Explanation {
    pub(crate) decision: Decision,
    /// Up to the one that refused.
    pub(crate) stages: Vec<StageResult>,
    pub(crate) would_have_to_differ: Vec<Obstacle>,
}

#[derive(Serialize)]
pub(crate) struct StageResult {
    pub(crate) stage: Stage,
    pub(crate) passed: bool,
    pub(crate) details: Vec<String>,
}

/// A rule, or a missing value, that stands in the call's way.
#[derive(Serialize)]
pub(crate) struct Obstacle {
    pub(crate) name: String,
    pub(crate) reason: Option<String>,
    pub(crate) changes: Vec<Change>,
}

#[derive(Serialize)]
pub(crate) struct Change {
    pub(crate) needed: String,
    /// What the condition reads, as it is now.
    pub(crate) values: BTreeMap<String, String>,
}

/// What a receipt and a dry run both know of a call.
struct CallSummary {
    principal: String,
    groups: Vec<String>,
    /// `None` for a tool without a contract.
    action: Option<String>,
    values: Vec<Shown>,
    facts: Json,
    charge: Option<Money>,
    approval: Option<String>,
    decision: Decision,
    policies: Vec<String>,
    /// The stage that refused, and why.
    refusal: Option<(Stage, String)>,
}

impl Explanation {
    /// How the config's mandate would fare with this call now.
    pub(crate) fn of_call(
        deployment: &Deployment,
        state: RecordedState,
        server: &str,
        tool: &str,
        arguments: &Json,
    ) -> miette::Result<Self> {
        let dry_run = DryRun::deployed(deployment, Arc::clone(&deployment.config), Arc::new(NoTools));
        let result = &block_on(dry_run.decide(state, server, tool, arguments))?;
        let action = deployment.config.rule(server, tool).map(|rule| rule.contract.action.as_str());
        let call = result.resolved.as_ref();
        let operation = call.map(|call| call.operation(&[]));
        let mut explanation = Self::of(&CallSummary {
            principal: result.state.mandate.principal.clone(),
            groups: result.state.mandate.groups.iter().cloned().collect(),
            action: action.map(str::to_owned),
            facts: call.map_or(Json::Null, Resolved::facts_json),
            charge: call
                .zip(operation.as_ref().filter(|it| it.charge > 0))
                .map(|(call, it)| call.money(it.charge)),
            values: operation.map(|operation| operation.values).unwrap_or_default(),
            approval: result
                .approval
                .as_ref()
                .map(|given| format!("given by {} ({})", given.approver, given.channel)),
            decision: Decision::of(&result.outcome),
            policies: result
                .outcome
                .as_ref()
                .map_or_else(|denial| &denial.policies, |ruling| &ruling.policies)
                .clone(),
            refusal: result.outcome.as_ref().err().map(|denial| (denial.stage(), denial.reason.clone())),
        });
        explanation.would_have_to_differ = obstacles(result)?;
        Ok(explanation)
    }

    /// As it was recorded. `None` for a receipt that holds no decision.
    fn of_receipt(receipt: &Receipt) -> Option<Self> {
        let recorded = DecisionReceipt::read(receipt)?;
        let (decision, refusal) = if recorded.decision == RecordedVerdict::Deny {
            let reason = recorded.values.reason.as_ref().and_then(Json::as_str);
            (
                Decision::Deny,
                Some((recorded.stage?, reason.unwrap_or("the reason has been erased").to_owned())),
            )
        } else {
            (recorded.level().unwrap_or(Level::None).into(), None)
        };
        let approval = recorded.approvals.iter().flatten().next();
        let values =
            recorded.values.resolved.and_then(|values| serde_json::from_str(&values.to_string()).ok());
        Some(Self::of(&CallSummary {
            principal: recorded.principal.unwrap_or_default(),
            groups: recorded.groups.into_iter().flatten().collect(),
            action: recorded.action,
            values: values.unwrap_or_default(),
            facts: recorded.values.facts.unwrap_or(Json::Null),
            // A receipt keeps no scale. Its resolved values show the amount.
            charge: None,
            approval: approval.map(|given| format!("given by {} ({})", given.approver, given.channel)),
            decision,
            policies: recorded.policies,
            refusal,
        }))
    }

    /// A receipt's decision, and how the same call would be decided now if that differs.
    pub(crate) fn of_past_call(
        deployment: &Deployment,
        receipt: &Receipt,
    ) -> miette::Result<(Self, Option<Self>)> {
        let mut recorded = Self::of_receipt(receipt).ok_or_else(|| {
            miette::miette!(
                help = "see `intentplane receipts list`",
                "receipt {} does not record a decision",
                receipt.seq
            )
        })?;
        // Only the config's own mandate and its roles are known here. A receipt does not keep a token's claims.
        let mut state = match DecisionReceipt::read(receipt).and_then(|recorded| recorded.person()) {
            Some((principal, groups)) => RecordedState::current_of_person(deployment, &principal, &groups)?,
            None => RecordedState::current(deployment)?,
        };
        let own = &state.mandate;
        let is_own =
            receipt.text("principal") == Some(&own.principal) && receipt.text("tenant") == Some(&own.tenant);
        let is_whole = DecisionReceipt::read(receipt).is_some_and(|recorded| recorded.values_cut.is_none());
        let Some(arguments) = receipt.value("proposal").filter(|_| is_own && is_whole) else {
            return Ok((recorded, None));
        };
        let [server, tool] = ["server", "tool"].map(|name| receipt.text(name).unwrap_or_default());
        let call_id = receipt.text("tool_use_id").unwrap_or_default();
        state.session = deployment.store.events().session_of_call(call_id).ok().flatten();
        let now = Self::of_call(deployment, state, server, tool, arguments)?;
        if !now.agrees_with(&recorded) {
            return Ok((recorded, Some(now)));
        }
        recorded.would_have_to_differ = now.would_have_to_differ;
        Ok((recorded, None))
    }

    /// Whether both came to the same decision at the same stage.
    fn agrees_with(&self, other: &Self) -> bool {
        self.decision == other.decision && self.stages.len() == other.stages.len()
    }

    fn of(summary: &CallSummary) -> Self {
        // A call that repeats one of unknown outcome is refused at the budget stage.
        let shown_at = |stage: Stage| if STAGES.contains(&stage) { stage } else { Stage::Budget };
        let mut stages = Vec::new();
        for stage in STAGES {
            if let Some((_, reason)) =
                summary.refusal.as_ref().filter(|(refusing, _)| shown_at(*refusing) == stage)
            {
                stages.push(StageResult { stage, passed: false, details: vec![reason.clone()] });
                break;
            }
            stages.push(StageResult { stage, passed: true, details: summary.details(stage) });
            if stage == Stage::Contract && summary.action.is_none() {
                // It has no other stages, but a role, a rate limit or a withheld tool can still stop it.
                stages.extend(summary.refusal.iter().map(|(stage, reason)| StageResult {
                    stage: *stage,
                    passed: false,
                    details: vec![reason.clone()],
                }));
                break;
            }
        }
        Self { decision: summary.decision, stages, would_have_to_differ: Vec::new() }
    }
}

impl CallSummary {
    fn details(&self, stage: Stage) -> Vec<String> {
        vec![match (stage, &self.action) {
            (Stage::Authn, _) if !self.groups.is_empty() => {
                format!("the mandate of {} is in force; groups: {}", self.principal, self.groups.join(", "))
            }
            (Stage::Authn, _) => format!("the mandate of {} is in force", self.principal),
            (_, None) => "the tool passes through without a decision".to_owned(),
            (Stage::Contract, Some(action)) => format!("the arguments fit {action}"),
            (Stage::Provenance, _) => {
                let values = self
                    .values
                    .iter()
                    .map(|it| format!("{} = {}, from {}", it.argument, it.value, it.origin));
                let facts =
                    self.facts.members().iter().map(|(name, fields)| format!("fact {name} = {fields}"));
                return values.chain(facts).collect();
            }
            (Stage::Delegation, Some(action)) => format!("the mandate covers {action}"),
            (Stage::Budget, _) => match &self.charge {
                None => "within the mandate's limits".to_owned(),
                Some(charge) => {
                    format!("a charge of {charge} is within the mandate's limits")
                }
            },
            (Stage::Policy, _) => format!("decided by {}", self.policies.join(", ")),
            _ => {
                let needed = match self.decision {
                    Decision::StepUp => "a step-up",
                    Decision::FourEyes => "four eyes",
                    Decision::Allow | Decision::Deny => "no approval",
                };
                format!(
                    "needs {needed}{}",
                    self.approval.as_ref().map(|by| format!(", {by}")).unwrap_or_default()
                )
            }
        }]
    }
}

fn obstacles(result: &DryRunResult) -> miette::Result<Vec<Obstacle>> {
    let (level, named) = match &result.outcome {
        Err(Denial { unresolved: Some(unresolved), .. }) => {
            let changes = unresolved
                .sources
                .iter()
                .map(|source| Change { needed: way_into(source), values: BTreeMap::new() });
            let reason = Some("its value is in none of its sources; one of these would do".to_owned());
            return Ok(vec![Obstacle {
                name: unresolved.argument.clone(),
                reason,
                changes: changes.collect(),
            }]);
        }
        Err(denial) if denial.stage() == Stage::Policy => (Level::FourEyes, &denial.policies),
        Ok(ruling) if ruling.level == Level::FourEyes => (Level::StepUp, &ruling.policies),
        Ok(ruling) if ruling.level == Level::StepUp => (Level::None, &ruling.policies),
        _ => return Ok(Vec::new()),
    };
    let Some(call) = &result.resolved else { return Ok(Vec::new()) };
    let Some(questions) = result.questions(level) else { return Ok(Vec::new()) };
    let asked = EvaluatedRequest(questions.call.clone(), questions.entities.clone());
    let rules = rules(&call.contract().policy)?;
    let in_the_way = |rule: &&Rule| !rule.is_permit() && named.iter().any(|id| id == rule.id());
    let mut found: Vec<_> = rules
        .iter()
        .filter(in_the_way)
        .map(|rule| in_items(rule, &questions).unwrap_or_else(|| obstacle(rule, &asked)))
        .collect();
    let permits: Vec<_> =
        rules.iter().filter(|rule| rule.is_permit() && rule.covers(&call.contract().action)).collect();
    if !permits.iter().any(|rule| asked.matches(rule)) {
        found.extend(permits.iter().map(|rule| obstacle(rule, &asked)));
    }
    for rule in &mut found {
        rule.reason = rule.reason.as_deref().map(|reason| call.worded(reason));
    }
    // The contract's own reasons to ask, such as a repeat, are not rules of the policy.
    for reason in result.outcome.iter().flat_map(|ruling| &ruling.because) {
        if !matches!(reason, StepUpReason::Rule { .. }) {
            found.push(Obstacle {
                name: reason.id().to_owned(),
                reason: reason.reason(),
                changes: Vec::new(),
            });
        }
    }
    Ok(found)
}

/// What would have to differ in each item to which the rule applies. `None` for a rule about the whole call.
fn in_items(rule: &Rule, questions: &Questions) -> Option<Obstacle> {
    let lists = items_read_by(&rule.0);
    let obstacles = questions.items.iter().filter(|item| lists.contains(&item.list)).filter_map(|item| {
        let asked = EvaluatedRequest(item.request.clone(), questions.entities.clone());
        let mut found = asked.matches(rule).then(|| obstacle(rule, &asked))?;
        found.changes.iter_mut().for_each(|change| change.needed += &format!(" for `{}`", item.place));
        Some(found)
    });
    obstacles.reduce(|mut all, next| {
        all.changes.extend(next.changes);
        all
    })
}

fn obstacle(rule: &Rule, asked: &EvaluatedRequest) -> Obstacle {
    let conditions = rule.conditions();
    let strict =
        conditions.iter().filter(|it| asked.evaluate(&it.expr) != Some(EvalResult::Bool(it.lenient)));
    let changes = strict.map(|condition| Change {
        needed: format!("`{}` would have to be {}", condition.expr, condition.lenient),
        values: asked.values([condition]),
    });
    Obstacle {
        name: rule.id().to_owned(),
        reason: rule.reason().map(str::to_owned),
        changes: changes.collect(),
    }
}

fn way_into(source: &SourceRef) -> String {
    match source {
        SourceRef::Mandate(claim) => format!("the mandate's claim `{claim}` would have to list it"),
        SourceRef::Registry { name, .. } if name.starts_with(crate::decide::SEEN) => {
            format!(
                "an earlier result in the session would have to yield it to `{name}`; try one with `--after`"
            )
        }
        SourceRef::Registry { name, .. } => {
            format!("the source `{name}` would have to hold it, for this tenant and principal")
        }
        SourceRef::Request(kind) => {
            format!("the person's request would have to name it, as `request:{kind}`")
        }
        SourceRef::Created(name) => {
            format!("a call under this mandate would have to have created it, as `{name}`")
        }
    }
}
