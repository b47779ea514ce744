//! How many calls come and go: counted and reported for operators, and limited for each principal.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub(super) use crate::telemetry::Open;

use super::{Authorization, Call, Decided, Gateway, Outcome, Question, Route};
use crate::config::Config;
use crate::decide::{Denial, DenialCode, Mandate, Stage};
use crate::deployment::Deployment;
use crate::host;
use crate::listen::{Readiness, STORE_IS_AWAY};
use crate::telemetry::{Decision, Metrics};

const MINUTE: Duration = Duration::from_secs(60);
/// Past this many principals, those who have their whole allowance again are forgotten.
const PRUNE_AT: usize = 4096;
const DRAIN_POLL: Duration = Duration::from_millis(20);
/// How long a drain waits for a store that is away to take the last outcomes.
const STORE_WAIT: Duration = Duration::from_secs(30);

pub(super) struct Admission {
    metrics: Metrics,
    /// For each tenant and principal, when their allowance will be whole again.
    refilled_at: Mutex<HashMap<(String, String), Instant>>,
}

impl Admission {
    pub(super) fn new() -> Self {
        Self { metrics: Metrics::new(), refilled_at: Mutex::default() }
    }

    pub(super) fn open(&self) -> Open {
        self.metrics.open()
    }

    /// A minute's calls may come at once; after that they are let through evenly.
    pub(super) fn admit(
        &self,
        mandate: &Mandate,
        per_minute: Option<std::num::NonZeroU32>,
    ) -> Result<(), Denial> {
        let Some(per_minute) = per_minute else { return Ok(()) };
        let (now, mut refilled_at) = (Instant::now(), host::lock(&self.refilled_at));
        if refilled_at.len() > PRUNE_AT {
            refilled_at.retain(|_, time| *time > now);
        }
        let time = refilled_at.entry((mandate.tenant.clone(), mandate.principal.clone())).or_insert(now);
        let after = now.max(*time) + MINUTE / per_minute.get();
        if let Some(wait) = after.checked_duration_since(now + MINUTE).filter(|wait| !wait.is_zero()) {
            let reason =
                format!("more than {per_minute} calls a minute; call again in {} s", wait.as_secs() + 1);
            return Err(Denial::new(DenialCode::RateLimit, reason));
        }
        *time = after;
        Ok(())
    }

    pub(super) fn count_decision(&self, decided: &Decided<Question, Authorization>, took: Duration) {
        let stage = match decided {
            Decided::Deny(denial) => denial.stage().name(),
            Decided::Ask(_) => Stage::Approval.name(),
            Decided::Allow(_) => "",
        };
        self.metrics.count_decision(decision_name(decided), stage);
        self.metrics.time_decision(took);
    }

    /// A request whose token could not be accepted never becomes a call.
    pub(super) fn count_unauthenticated(&self, denial: &Denial) {
        self.metrics.count_decision("deny", denial.stage().name());
        // Only this reason is about a genuine token, and it names a revoked person who goes on calling.
        let reason =
            (denial.code == crate::decide::DenialCode::MandateRevoked).then_some(denial.reason.as_str());
        tracing::info!(decision = "deny", rule = denial.code.name(), reason, "token");
    }

    pub(super) fn count_outcome(&self, call: &Call, outcome: &Outcome) {
        let name = match outcome {
            Outcome::Done(_) => "done",
            Outcome::Failed(_) => "error",
            Outcome::NotSent(_) => "not_sent",
            Outcome::Unknown(_) => "unknown",
            Outcome::HandedOver => "handed_over",
        };
        self.metrics.count_outcome(name);
        call.caller.report.iter().for_each(|report| report.note_outcome(name));
    }
}

fn decision_name(decided: &Decided<Question, Authorization>) -> &'static str {
    match decided {
        // As in its receipt, a call that has gone to an approver is a question.
        Decided::Ask(_) | Decided::Deny(Denial { code: DenialCode::ApprovalPending, .. }) => "ask",
        Decided::Deny(_) => "deny",
        Decided::Allow(Authorization::Decided(_)) => "allow",
        Decided::Allow(Authorization::Passthrough(_) | Authorization::Trial(_)) => "passthrough",
    }
}

impl Call {
    /// Notes the decision for the call's log line and span. A refusal's reason may quote a value, so it is left out.
    pub(super) fn report(
        &self,
        config: &Config,
        mandate: Option<&Mandate>,
        decided: &Decided<Question, Authorization>,
        receipt: Option<i64>,
    ) {
        let Some(report) = &self.caller.report else { return };
        let (server, tool) = (&self.server, &self.tool);
        let denial = if let Decided::Deny(denial) = decided { Some(denial) } else { None };
        denial.iter().for_each(|denial| report.note_rules(&denial.policies));
        // The agent can call any name, and so could put a value in it.
        let is_known = self.caller.names_known_tool
            || config.rule(server, tool).is_some()
            || config.route(server, tool) == Route::Passthrough;
        report.note_decision(Decision {
            principal: mandate.map(|mandate| mandate.principal.clone()),
            tenant: mandate.map(|mandate| mandate.tenant.clone()),
            tool: is_known.then(|| format!("{server}.{tool}")),
            decision: decision_name(decided),
            code: denial.map(|denial| denial.code.name()),
            receipt,
        });
    }
}

impl Gateway {
    /// In the OpenMetrics text format.
    pub(crate) fn metrics(&self) -> String {
        self.admission.metrics.text()
    }

    /// Calls can be served while the store answers and has lost nothing, and the config's signature holds.
    pub(crate) fn readiness(self: &Arc<Self>) -> Readiness {
        let gateway = Arc::clone(self);
        Arc::new(move || {
            let loaded = gateway.loaded();
            let Deployment { store, id, .. } = &loaded.deployment;
            if store.receipts().lacks_last_noted(id).map_err(|_| STORE_IS_AWAY)? {
                return Err("the store has lost receipts");
            }
            let changes = store.approvals().read_signature_changes();
            match loaded.is_withdrawn(changes.map_err(|_| STORE_IS_AWAY)?) {
                Ok(false) => Ok(()),
                Ok(true) => Err("the config's signature was withdrawn"),
                Err(_) => Err("the config's signature cannot be checked"),
            }
        })
    }

    /// Once every call has ended, waits for their outcomes and events to be in the store.
    pub(crate) async fn settled(&self) {
        let receipts = Arc::clone(&self.loaded().deployment.receipts);
        let deadline = Instant::now() + STORE_WAIT;
        while (self.admission.metrics.open_calls() > 0 || receipts.is_behind()) && Instant::now() < deadline {
            tokio::time::sleep(DRAIN_POLL).await;
        }
        if receipts.is_behind() {
            tracing::error!(
                "the store has not taken the last outcomes; `intentplane settle` lists their calls"
            );
        }
    }
}
