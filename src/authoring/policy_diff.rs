//! PastCall decisions, made again under a changed policy.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::Arc;

use miette::{IntoDiagnostic, Result, miette};
use serde::Serialize;

use super::Decision;
use crate::config::{Config, Document, Location, Pack};
use crate::decide::{Denial, Ruling, Shown, Stage};
use crate::deployment::Deployment;
use crate::gateway::{DryRun, DryRunResult, RecordedState};
use crate::identity::{DecisionReceipt, Receipt};
use crate::json::Json;
use crate::sources::NoTools;
use crate::text::timestamp;

#[derive(Default, Serialize)]
pub(crate) struct PolicyDiff {
    pub(crate) compared: usize,
    /// Decisions that rested on something that receipts do not keep.
    pub(crate) not_comparable: usize,
    pub(crate) changes: Vec<Change>,
}

#[derive(Serialize)]
pub(crate) struct Change {
    pub(crate) receipt: i64,
    pub(crate) time: String,
    pub(crate) tool: String,
    pub(crate) arguments: Json,
    pub(crate) was: Decision,
    pub(crate) becomes: Decision,
    pub(crate) because: String,
}

/// A recorded decision, with as much of its situation as the receipt has.
struct PastCall<'a> {
    server: &'a str,
    tool: &'a str,
    arguments: &'a Json,
    decision: Decision,
    /// A call that was refused for want of a yes does not say whose.
    is_level_known: bool,
    values: Vec<Shown>,
    /// The principal and their groups, if those decide what they may do.
    person: Option<(String, BTreeSet<String>)>,
}

fn load(current: &Config, changed: &Path) -> Result<Config> {
    if changed.extension().is_some_and(|kind| kind.eq_ignore_ascii_case("toml")) {
        return Config::load(changed);
    }
    let policy = changed.canonicalize().map_err(|error| miette!("{}: {error}", changed.display()))?;
    let document = Document::read(&current.path)?;
    let mut table: toml::Table = document.toml()?;
    let file = ("file".to_owned(), policy.to_string_lossy().as_ref().into());
    table.insert("policy".to_owned(), toml::Table::from_iter([file]).into());
    Config::from_document(
        &Document::new(document.name, &table.to_string()),
        current.path.clone(),
        &Pack::load,
    )
}

impl PolicyDiff {
    /// Decides the `last` receipts again under `changed`, a policy or a whole config, or else under the present config.
    pub(crate) async fn of(deployment: &Deployment, changed: Option<&Path>, last: u32) -> Result<Self> {
        let current = &deployment.config;
        let candidate = changed.map(|file| load(current, file).map(Arc::new)).transpose()?;
        let mut receipts =
            deployment.store.receipts().before(deployment.account(None), i64::MAX, last).into_diagnostic()?;
        receipts.sort_by_key(|receipt| receipt.seq);
        // A call that asked has a second receipt, for the answer.
        let mut seen = HashSet::new();
        let decisions = receipts.iter().filter(|it| {
            it.text("decision").is_some() && seen.insert((it.text("tool_use_id"), it.text("operation")))
        });

        let dry_run =
            |config: &Arc<Config>| DryRun::deployed(deployment, Arc::clone(config), Arc::new(NoTools));
        let config = candidate.as_ref().unwrap_or(current);
        let (new, old) = (dry_run(config), candidate.as_ref().map(|_| dry_run(current)));
        let mut diff = Self::default();
        for receipt in decisions {
            let is_own = receipt.text("principal") == Some(&config.mandate.principal);
            let Some(past) = PastCall::of(receipt).filter(|past| is_own || past.person.is_some()) else {
                diff.not_comparable += 1;
                continue;
            };
            let session =
                deployment.store.events().session_of_call(receipt.text("tool_use_id").unwrap_or_default());
            let session = session.ok().flatten();
            let result = past.decide(&new, receipt, config, session.clone()).await;
            let unreadable = result.unreadable_source.as_ref().and_then(|name| config.registries.get(name));
            // What a session has seen is forgotten after a day.
            let is_forgotten = past.values.iter().any(|shown| shown.origin.starts_with(crate::decide::SEEN))
                && result.outcome.as_ref().is_err_and(|denial| denial.reason.contains(crate::decide::SEEN));
            if is_forgotten
                || unreadable.is_some_and(|source| matches!(source.location, Location::Tool { .. }))
            {
                diff.not_comparable += 1;
                continue;
            }
            diff.compared += 1;
            let becomes = Decision::of(&result.outcome);
            if becomes == past.decision || (!past.is_level_known && becomes == Decision::FourEyes) {
                continue;
            }
            // What differs under the present config too is not caused by the change.
            if let Some(old) = &old
                && Decision::of(&past.decide(old, receipt, current, session).await.outcome) == becomes
            {
                continue;
            }
            diff.changes.push(Change {
                receipt: receipt.seq,
                time: timestamp(receipt.ts.saturating_mul(1000)),
                tool: format!("{}.{}", past.server, past.tool),
                arguments: past.arguments.clone(),
                was: past.decision,
                becomes,
                because: because(&result.outcome),
            });
        }
        Ok(diff)
    }
}

fn because(outcome: &Result<Ruling, Denial>) -> String {
    match outcome {
        Err(denial) => format!("[{}] {}", denial.stage(), denial.reason),
        Ok(ruling) if ruling.policies.is_empty() => "it passes through".to_owned(),
        Ok(ruling) if ruling.because.is_empty() => format!("by {}", ruling.policies.join(", ")),
        Ok(ruling) => {
            let reasons: Vec<_> = ruling.because.iter().map(ToString::to_string).collect();
            format!("by {} ({})", ruling.policies.join(", "), reasons.join("; "))
        }
    }
}

impl<'a> PastCall<'a> {
    fn of(receipt: &'a Receipt) -> Option<Self> {
        let recorded = DecisionReceipt::read(receipt).filter(|recorded| recorded.values_cut.is_none())?;
        let decision = match (recorded.stage, recorded.level()) {
            (Some(Stage::Contract | Stage::Provenance | Stage::Delegation | Stage::Policy), _) => {
                Decision::Deny
            }
            (Some(Stage::Approval), _) => Decision::StepUp,
            (None, Some(level)) => level.into(),
            _ => return None,
        };
        let values =
            receipt.value("resolved").and_then(|values| serde_json::from_value(values.to_value()).ok());
        let (values, arguments): (Vec<Shown>, _) = (values.unwrap_or_default(), receipt.value("proposal")?);
        let mut is_whole = !values.iter().any(|value| value.origin.starts_with("request"));
        arguments.each_string(&mut |text| {
            is_whole &= !text.starts_with("[secret ") && !text.contains("[whole text ")
        });
        let (server, tool, is_level_known) =
            (receipt.text("server")?, receipt.text("tool")?, recorded.stage != Some(Stage::Approval));
        let person = recorded.person();
        is_whole.then_some(Self { server, tool, arguments, decision, is_level_known, values, person })
    }

    async fn decide(
        &self,
        dry_run: &DryRun,
        receipt: &Receipt,
        config: &Config,
        session: Option<String>,
    ) -> DryRunResult {
        let mut state = RecordedState::fresh(config, receipt.ts.saturating_mul(1000));
        if let Some((principal, groups)) = &self.person {
            state = state.of_person(config, principal, groups);
        }
        let signals =
            receipt.data.get("session").and_then(|signals| serde_json::from_value(signals.to_value()).ok());
        state.signals = signals.unwrap_or_default();
        state.session = session;
        for shown in &self.values {
            if let Some((name, value)) = shown.origin.strip_prefix("created:").zip(shown.value.scalar_text())
            {
                state.created.entry(name.to_owned()).or_default().push(value.to_owned());
            }
        }
        dry_run.decide(state, self.server, self.tool, self.arguments).await
    }
}
