//! From a proposal to a refusal, a question or a clearance.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::{StreamExt, stream};
use serde_json::json;

use super::journal::{Happening, Thread};
use super::setup::Setup;
use super::turns::Turn;
use super::verdict::{Case, Judged};
use super::{Answer, Call, Clearance, Gateway, Route, Step, blocking, unrecorded};
use crate::config::Rule;
use crate::decide::{
    self, Authenticated, Checked, Contract, Denial, Evidence, Permit, Query, Record, Resolved,
};
use crate::decide::{Signals, Stage, Stop};
use crate::identity::{Draft, Ticket};
use crate::json::Json;
use crate::store::Survives;
use crate::text;

/// How many look-ups of one call run at once.
const PARALLEL_LOOKUPS: usize = 8;
/// How often the records that a call needs may change under it before it gives up.
const MAX_REGATHERS: usize = 4;

/// One pass of one call through the stages.
pub(super) struct Attempt<'a> {
    gateway: &'a Gateway,
    setup: Arc<Setup>,
    call: &'a Call,
    answer: Option<Answer>,
    thread: Arc<Thread>,
    mandate: Option<Authenticated>,
}

impl<'a> Attempt<'a> {
    pub(super) fn begin(gateway: &'a Gateway, call: &'a Call, answer: Option<Answer>) -> Self {
        static CALLS: AtomicU64 = AtomicU64::new(0);
        let setup = gateway.setup();
        let asked_under = answer.as_ref().and_then(|answer| Ticket::open(&answer.ticket, &setup.ticket_key));
        let own_id = || {
            format!(
                "gw_{}_{}",
                text::head(gateway.turns.process(), 12),
                CALLS.fetch_add(1, Ordering::Relaxed)
            )
        };
        let thread = Arc::new(Thread {
            call_id: call
                .caller
                .call_id
                .clone()
                .or(asked_under.map(|ticket| ticket.call))
                .unwrap_or_else(own_id),
            session_id: call.caller.session_id.clone(),
            tool_name: format!("mcp__{}__{}", call.server, call.tool),
        });
        let attempt = Self { gateway, setup, call, answer, thread, mandate: None };
        // The store redacts credentials by itself, but only a contract knows its secret parameters.
        let has_secrets =
            attempt.rule().is_some_and(|rule| rule.contract.params.iter().any(|param| param.secret));
        let input =
            if has_secrets { attempt.proposal() } else { call.arguments.clone().unwrap_or(Json::Null) };
        gateway.journal.note(&attempt.thread, Happening::Call(input));
        attempt
    }

    pub(super) fn route(&self) -> Route {
        self.setup.deployment.config.route(&self.call.server, &self.call.tool)
    }

    fn rule(&self) -> Option<&Rule> {
        self.setup.deployment.config.rule(&self.call.server, &self.call.tool)
    }

    /// The raw arguments, as they may be stored.
    fn proposal(&self) -> Json {
        let contract = self.rule().map(|rule| &*rule.contract);
        let conceal = |arguments| Contract::conceal(contract, arguments, self.setup.secret_key.as_bytes());
        self.call.arguments.as_ref().map_or(Json::Null, conceal)
    }

    /// What every call must pass, decided or not.
    async fn enter(&mut self) -> Result<(Authenticated, &'a Json), Denial> {
        let mandate = self.setup.mandates.of_call(self.call.caller.token.as_deref()).await?;
        self.mandate = Some(mandate.clone());
        let malformed = |error| Denial::new(Stage::Contract, format!("the arguments are malformed: {error}"));
        let arguments = self.call.arguments.as_ref().map_err(malformed)?;
        self.setup.guard.check(&self.call.tool, arguments)?;
        Ok((mandate, arguments))
    }

    pub(super) async fn pass(mut self) -> Step {
        match self.enter().await {
            Ok((mandate, arguments)) => {
                let permit =
                    Permit::passthrough(&mandate, &self.call.server, &self.call.tool, arguments.clone());
                Step::Run(Box::new(Clearance { permit, thread: self.thread, booking: None }))
            }
            Err(denial) => Step::Refuse(self.refuse(denial).await),
        }
    }

    pub(super) async fn decide(mut self) -> Step {
        let case = match self.prepare().await {
            Ok(case) => case,
            Err(denial) => return Step::Refuse(self.refuse(denial).await),
        };
        match blocking(move || case.judge()).await {
            Ok(Judged { step, receipt }) => {
                self.note_decision(Some(receipt), &step);
                step
            }
            Err(error) => {
                let step = Step::Refuse(unrecorded(error));
                self.note_decision(None, &step);
                step
            }
        }
    }

    /// The stages that need no books.
    async fn prepare(&mut self) -> Result<Case, Denial> {
        let (mandate, arguments) = self.enter().await?;
        let hidden =
            || format!("there is no tool `{}` that this agent may call", text::excerpt(&self.call.tool, 80));
        let rule = self.rule().ok_or_else(|| Denial::new(Stage::Contract, hidden()))?;
        let checked = decide::check(&mandate, &rule.contract, arguments, self.call.schema.as_deref())?;
        let (resolved, turns) = self.gather_in_turn(&mandate, &checked).await?;
        Ok(Case {
            draft: self.draft(),
            step_up: rule.step_up,
            setup: Arc::clone(&self.setup),
            process: self.gateway.turns.process().to_owned(),
            thread: Arc::clone(&self.thread),
            signals: Signals::default(),
            can_ask: self.call.caller.can_ask,
            answer: self.answer.take(),
            mandate: mandate.clone(),
            resolved,
            turns,
        })
    }

    /// Which records a call touches is known only from its facts, so they are read again once it has its turn.
    async fn gather_in_turn(
        &self,
        mandate: &Authenticated,
        checked: &Checked<'_>,
    ) -> Result<(Resolved, Vec<Turn>), Denial> {
        let busy = || {
            Denial::new(Stage::Budget, "another call is still working on the same record; try again later")
        };
        let (mut held, mut turns) = (Vec::new(), Vec::new());
        for _ in 0..MAX_REGATHERS {
            let resolved = self.gather(mandate, checked).await?;
            let needed = resolved.locks();
            if needed == held {
                return Ok((resolved, turns));
            }
            turns.clear();
            turns = self
                .gateway
                .turns
                .take(&mandate.tenant, &needed)
                .await
                .map_err(unrecorded)?
                .ok_or_else(busy)?;
            held = needed;
        }
        Err(busy())
    }

    async fn gather(&self, mandate: &Authenticated, checked: &Checked<'_>) -> Result<Resolved, Denial> {
        let mut evidence = Evidence::default();
        loop {
            let queries: HashSet<Query> = match checked.resolve(&evidence) {
                Ok(resolved) => return Ok(resolved),
                Err(Stop::Deny(denial)) => return Err(denial),
                Err(Stop::Needs(queries)) => queries.into_iter().collect(),
            };
            let lookups = stream::iter(queries).map(|query| async {
                let records = self.answer_query(mandate, &query).await;
                (query, records.inspect_err(|cause| tracing::warn!("{cause}")).ok())
            });
            let mut answers = lookups.buffer_unordered(PARALLEL_LOOKUPS);
            while let Some((query, records)) = answers.next().await {
                // One source that fails denies the call, so the other look-ups need not wait for their time-outs.
                let records = records.ok_or_else(|| query.unanswerable())?;
                evidence.add(query, records);
            }
        }
    }

    async fn answer_query(&self, mandate: &Authenticated, query: &Query) -> Result<Vec<Record>, String> {
        let deployment = &self.setup.deployment;
        match query {
            Query::Registry { name, column, normalize, key } => {
                self.setup.sources.look_up(mandate, name, column, *normalize, key).await
            }
            Query::Created { name } => {
                let (id, mandate, name) = (deployment.id.clone(), mandate.id.clone(), name.clone());
                let values = deployment.store.ask(move |store| store.created(&id, &mandate, &name)).await;
                let values = values.map_err(|error| error.to_string())?;
                Ok(values
                    .into_iter()
                    .map(|value| Record { value: Some(value), ..Record::default() })
                    .collect())
            }
        }
    }

    /// What every decision's receipt says.
    fn draft(&self) -> Draft {
        let contract = self.rule().map(|rule| &rule.contract);
        Draft::new("decision")
            .with("server", self.call.server.as_str())
            .with("tool", text::head(&self.call.tool, 256))
            .with("action", contract.map(|contract| contract.action.as_str()))
            .with("version", contract.map(|contract| contract.version.as_str()))
            .with("principal", self.mandate.as_ref().map(|mandate| mandate.principal.as_str()))
            .with("mandate", self.mandate.as_ref().map(|mandate| mandate.id.as_str()))
            .with("tool_use_id", text::head(&self.thread.call_id, 256))
            .with_value("proposal", self.proposal())
    }

    /// Records a denial that came before the books were opened.
    pub(super) async fn refuse(&self, denial: Denial) -> Denial {
        let deployment = &self.setup.deployment;
        let tenant = self
            .mandate
            .as_ref()
            .map_or(&deployment.config.mandate.tenant, |mandate| &mandate.tenant)
            .clone();
        let (notary, draft) = (Arc::clone(&deployment.notary), super::verdict::denied(self.draft(), &denial));
        let receipt =
            blocking(move || notary.transact(&tenant, Survives::Crash, |page| page.record(draft))).await;
        let receipt = receipt.inspect_err(|error| tracing::error!("a refusal has no receipt: {error}"));
        self.note_decision(receipt.ok().map(|receipt| receipt.seq), &Step::Refuse(denial.clone()));
        denial
    }

    fn note_decision(&self, receipt: Option<i64>, step: &Step) {
        let (decision, denial) = match step {
            Step::Refuse(denial) => ("deny", Some(denial)),
            Step::Ask(_) => ("ask", None),
            Step::Run(_) => ("allow", None),
        };
        let body = json!({
            "tool_name": self.thread.tool_name,
            "decision": decision,
            "stage": denial.map(|denial| denial.stage),
            "reason": denial.map(|denial| &denial.reason),
            "receipt": receipt,
        });
        self.gateway.journal.note(&self.thread, Happening::Decision(body));
    }
}
