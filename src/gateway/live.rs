//! The pipeline's state for a real call: the store, the clock, the locks and the event log.

mod decision;

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use serde_json::json;

use super::guard::{CallWatch, Guard};
use super::journal::{CallContext, CallEvent};
use super::locks::RecordLock;
use super::lookup::{Registries, records_of};
use super::pipeline::{Decided, Judge, State};
use super::private::Vault;
use super::reload::LoadedConfig;
use super::seen::{self, Seen};
use super::settlement::{self, Reservation};
use super::signature::Authority;
use super::transaction::EarlyRefusal;
use super::{
    Answer, Authorization, Call, Gateway, NoReply, Outcome, Prompt, Question, Route, Via, store_failed,
};
use crate::config::{Config, ToolRule};
use crate::decide::{
    Contract, Denial, DenialCode, Mandate, Query, Record, Resolved, SEEN, Sightings, SourceRef,
    VerifiedMandate,
};
use crate::identity::{DecisionReceipt, DecisionValues, Ticket};
use crate::json::Json;
use crate::sources::Batch;
use crate::store::blocking;
use crate::text;

pub(super) struct Live<'a> {
    gateway: &'a Gateway,
    pub(super) loaded: Arc<LoadedConfig>,
    pub(super) call: &'a Call,
    route: Route,
    pub(super) rule: Option<ToolRule>,
    answer: Option<Answer>,
    arrived: Instant,
    pub(super) context: Arc<CallContext>,
    pub(super) mandate: Result<VerifiedMandate, Denial>,
    /// Whether the config's signature still counts.
    signature: Result<(), Denial>,
    /// Values that must be kept out of the record of this call. If they cannot be read, no argument is recorded.
    private: Result<Vec<String>, Denial>,
    locks: Vec<RecordLock>,
    /// The number of the decision's receipt.
    receipt: Option<i64>,
    reservation: Option<Reservation>,
    watch: Option<CallWatch>,
    /// It only finds out whether the call needs an approval, and records nothing.
    is_preview: bool,
    proposal: OnceLock<Json>,
    _in_pipeline: Arc<()>,
}

impl<'a> Live<'a> {
    /// Logs the call.
    pub(super) async fn begin(gateway: &'a Gateway, call: &'a Call, answer: Option<Answer>) -> Self {
        let live = Self::new(gateway, call, answer).await;
        // The log cannot tell by its id that a token's call is the one that was asked about.
        let is_logged = call.caller.token.is_some() && live.answer.is_some() && live.rule.is_some();
        // The monitor logs a described call as the agent made it.
        if !is_logged && call.caller.via != Via::HookAsDescribed {
            gateway.journal.note(&live.context, CallEvent::Call(live.logged_arguments()));
        }
        live
    }

    /// The pipeline then ends with a question if the call needs an approval, and otherwise with a refusal.
    pub(super) async fn preview(gateway: &'a Gateway, call: &'a Call) -> Self {
        Self { is_preview: true, ..Self::new(gateway, call, None).await }
    }

    /// The mandate is looked up here, because the log files a call under its mandate.
    pub(super) async fn new(gateway: &'a Gateway, call: &'a Call, answer: Option<Answer>) -> Self {
        static CALLS: AtomicU64 = AtomicU64::new(0);
        let (arrived, in_pipeline) = (Instant::now(), Arc::clone(&gateway.in_pipeline));
        gateway.journal.make_room().await;
        let caller = &call.caller;
        let Authority { loaded, mandate, signature } = gateway.authority(caller.token.as_deref()).await;
        let process = text::head(gateway.locks.process(), 12);
        let ticket = answer.as_ref().and_then(|answer| Ticket::open(&answer.ticket, &loaded.ticket_key));
        let own_id = || format!("gw_{process}_{}", CALLS.fetch_add(1, Ordering::Relaxed));
        let call_id = caller.call_id.clone().or(ticket.map(|ticket| ticket.call)).unwrap_or_else(own_id);
        let context = CallContext::new(
            call,
            call_id,
            &gateway.sessions,
            mandate.as_deref().ok().or(caller.authenticated.as_deref()),
            gateway.admission.open(),
        );
        let private = match &mandate {
            Ok(mandate) if !loaded.deployment.config.private.is_empty() => {
                let vault = Vault::of(&loaded.deployment, mandate);
                blocking(move || vault.values()).await.map_err(store_failed)
            }
            _ => Ok(Vec::new()),
        };
        // The guard refuses the call if these cannot be read.
        let carried = call.arguments.iter().flat_map(|it| loaded.guard.env_secrets.carried_by(it)).flatten();
        let private = private.map(|values| values.into_iter().chain(carried.map(|it| it.value)).collect());
        Self {
            rule: call.rule(&loaded.deployment.config),
            route: loaded.deployment.config.route(&call.server, &call.tool),
            context: Arc::new(context),
            gateway,
            loaded,
            call,
            answer,
            arrived,
            mandate,
            signature,
            private,
            locks: Vec::new(),
            receipt: None,
            reservation: None,
            watch: None,
            is_preview: false,
            proposal: OnceLock::new(),
            _in_pipeline: in_pipeline,
        }
    }

    /// For a request that is not a tool call, and that the config relays.
    pub(super) fn relayed(self) -> Self {
        Self { route: Route::Passthrough, ..self }
    }

    /// The store redacts credentials by itself, but it does not know secret parameters and private values.
    fn logged_arguments(&self) -> Json {
        let has_secrets =
            self.rule().is_some_and(|rule| rule.contract.params.iter().any(|param| param.secret));
        if !has_secrets && self.private.as_ref().is_ok_and(Vec::is_empty) {
            return self.call.arguments.clone().unwrap_or(Json::Null);
        }
        self.proposal().clone()
    }

    /// The agent's own arguments, as they may be stored.
    fn proposal(&self) -> &Json {
        self.proposal.get_or_init(|| {
            let (Ok(arguments), Ok(private)) = (&self.call.arguments, &self.private) else {
                return Json::Null;
            };
            let contract = self.rule().map(|rule| &*rule.contract);
            super::private::without(
                private,
                Contract::conceal(contract, arguments, self.loaded.secret_key.as_bytes()),
            )
        })
    }

    /// Adds the person's request to the mandate, if a hook left one for this call. A token's holder is not the
    /// hook's user.
    pub(super) async fn add_request(&mut self) -> Result<(), Denial> {
        let mandate = self.mandate.clone()?;
        let (caller, deployment) = (&self.call.caller, &self.loaded.deployment);
        let reads_request = |contract: &Contract| {
            !contract.intent.is_empty()
                || contract.sources().any(|source| matches!(source, SourceRef::Request(_)))
        };
        let is_wanted = caller.token.is_none()
            && mandate.request.is_none()
            && (deployment.config.traces_values()
                || self.rule().is_some_and(|rule| reads_request(&rule.contract)));
        let Some(call_id) = caller.call_id.clone().filter(|_| is_wanted) else { return Ok(()) };
        let keys = Arc::clone(&deployment.keys);
        let left = deployment.store.look_up(move |store| Prompt::left_for(&call_id, store, &keys)).await;
        if let Some((session, prompt)) = left.map_err(store_failed)?
            && caller.session_id.as_ref().is_none_or(|own| *own == session)
            && let Some(request) = prompt.request(&deployment.config.requests)
        {
            self.mandate = Ok(mandate.for_request(request));
        }
        Ok(())
    }

    /// Whose call this is, even if their mandate has ended since the request arrived.
    fn claimed_mandate(&self) -> Option<&VerifiedMandate> {
        self.mandate.as_ref().ok().or(self.call.caller.authenticated.as_ref())
    }

    /// What every decision's receipt says.
    fn draft(&self) -> DecisionReceipt {
        let (contract, mandate) = (self.rule().map(|rule| &rule.contract), self.claimed_mandate());
        DecisionReceipt {
            server: self.call.server.clone(),
            tool: text::head(&self.call.tool, 256).to_owned(),
            action: contract.map(|contract| contract.action.clone()),
            version: contract.map(|contract| contract.version.clone()),
            principal: mandate.map(|mandate| mandate.principal.clone()),
            groups: mandate.filter(|mandate| mandate.has_groups()).map(|mandate| mandate.groups.clone()),
            mandate: mandate.map(|mandate| mandate.id.clone()),
            conversation: mandate.and_then(|mandate| mandate.conversation.clone()),
            tool_use_id: text::head(&self.context.call_id, 256).to_owned(),
            trace_id: self.call.caller.report.as_ref().map(|report| report.trace_id()),
            trial: self.loaded.deployment.config.trial.then_some(true),
            values: DecisionValues { proposal: Some(self.proposal().clone()), ..DecisionValues::default() },
            ..DecisionReceipt::default()
        }
    }

    /// Writes the receipt for a refusal that came before the ledger's transaction.
    async fn record_refusal(&mut self, mut denial: Denial) -> Denial {
        let deployment = &self.loaded.deployment;
        let tenant = self
            .claimed_mandate()
            .map_or(&deployment.config.mandate.tenant, |mandate| &mandate.tenant)
            .clone();
        if let (Ok(mandate), Some(_)) = (&self.mandate, &denial.unresolved) {
            denial =
                self.loaded.offer_to_add(mandate, self.call, &self.context, self.proposal(), denial).await;
        }
        self.gateway.journal.trace(&self.context, &mut denial).await;
        let refusal = EarlyRefusal(self.draft().denied(&denial));
        match deployment.receipts.commit(tenant, self.gateway.has_one_call(), refusal).await.flatten() {
            Ok(receipt) => self.receipt = Some(receipt),
            Err(error) => tracing::error!("a refusal has no receipt: {error}"),
        }
        denial
    }

    fn log_decision(&self, decided: &Decided<Question, Authorization>) {
        let (decision, denial) = match decided {
            Decided::Deny(denial) => ("deny", Some(denial)),
            Decided::Ask(_) => ("ask", None),
            Decided::Allow(_) if self.call.caller.via == Via::HookAsDescribed => return,
            Decided::Allow(Authorization::Decided(_)) => ("allow", None),
            Decided::Allow(Authorization::Passthrough(_) | Authorization::Trial(_)) => return,
        };
        let (tool, receipt) = (&self.context.tool_name, self.receipt);
        let stage = denial.map(|denial| denial.stage().name());
        let body = json!({
            "tool_name": tool,
            "decision": decision,
            "stage": stage,
            "reason": denial.map(|denial| &denial.reason),
            "receipt": receipt,
            "source_event_id": denial.and_then(|denial| denial.unresolved.as_ref()?.first_seen.as_ref()),
        });
        self.gateway.journal.note(&self.context, CallEvent::Decision(body));
    }

    /// In trial mode, a call that its contract, budget or policy would stop is logged and then runs as proposed.
    fn trial_run(&self, decided: &Decided<Question, Authorization>) -> Option<Authorization> {
        if !self.loaded.deployment.config.trial || self.rule().is_none() {
            return None;
        }
        let objection = match decided {
            Decided::Deny(denial) if denial.code.is_waived_in_trial_mode() => denial.to_string(),
            Decided::Ask(_) => "the person would be asked".to_owned(),
            Decided::Deny(_) | Decided::Allow(_) => return None,
        };
        let (mandate, arguments) = (self.mandate.as_ref().ok()?, self.call.arguments().ok()?);
        let (tool, objection) = (&self.context.tool_name, text::printable(&objection));
        tracing::warn!("TRIAL MODE, NOT ENFORCING: {tool} runs, though: {objection}");
        Some(Authorization::trial(mandate, self.call, arguments))
    }
}

impl State for Live<'_> {
    type Question = Question;
    type Permit = Authorization;

    fn config(&self) -> Arc<Config> {
        Arc::clone(&self.loaded.deployment.config)
    }

    fn route(&self) -> Route {
        self.route
    }

    fn rule(&self) -> Option<&ToolRule> {
        self.rule.as_ref()
    }

    fn guard(&self) -> Option<&Guard> {
        Some(&self.loaded.guard)
    }

    async fn authenticate(&mut self) -> Result<Arc<Mandate>, Denial> {
        let mandate = self.mandate.clone()?;
        self.signature.clone()?;
        self.gateway.admission.admit(&mandate, self.loaded.deployment.config.calls_per_minute)?;
        self.private.as_ref().map_err(Denial::clone)?;
        self.add_request().await?;
        Ok(self.mandate.clone()?.terms())
    }

    fn remember_secrets(&self, env_files: &[PathBuf]) -> Result<(), Denial> {
        self.loaded.guard.env_secrets.remember(env_files).map_err(store_failed)
    }

    fn pass_through(&mut self, arguments: &Json) -> Result<Authorization, Denial> {
        Ok(Authorization::passthrough(&self.mandate.clone()?, self.call, arguments))
    }

    async fn look_up(
        &self,
        mandate: &Mandate,
        contract: &Contract,
        query: &Query,
        batch: &Batch,
    ) -> Result<Vec<Record>, Denial> {
        let LoadedConfig { deployment, sources, queue, .. } = &*self.loaded;
        let records = match query {
            Query::Registry { name, .. } if name.starts_with(SEEN) => {
                let (loaded, context) = (Arc::clone(&self.loaded), Arc::clone(&self.context));
                let (mandate, query) = (mandate.clone(), query.clone());
                let records = blocking(move || {
                    let deployment = &loaded.deployment;
                    let seen = Seen { deployment, mandate: &mandate, session: context.session(deployment) };
                    seen::answer(&query, |source| seen.rows(source))
                });
                records.await.map_err(|error| error.to_string().into())
            }
            // The hook has only just started, so it would foresee a question that the wrapper does not ask.
            Query::Registry { name, .. }
                if self.is_preview
                    && deployment
                        .config
                        .registries
                        .get(name)
                        .is_some_and(|it| it.depends_on_start_time()) =>
            {
                Ok(Vec::new())
            }
            Query::Registry { .. } => {
                let registries = Registries { config: &deployment.config, sources, queue: Some(queue) };
                registries.look_up(mandate, contract, query, batch).await
            }
            Query::Created { name } => {
                let (id, mandate, name) =
                    (deployment.id.clone(), mandate.conversation_or_id().to_owned(), name.clone());
                let values =
                    deployment.store.look_up(move |store| store.ledger().created(&id, &mandate, &name)).await;
                values.map(records_of).map_err(|error| error.to_string().into())
            }
            Query::Private => Ok(records_of(self.private.clone()?)),
        };
        records.map_err(|unreadable| {
            tracing::warn!("{}", unreadable.cause);
            unreadable.denial(query)
        })
    }

    async fn trace(&self, resolved: Resolved) -> Result<Resolved, Denial> {
        let (loaded, context) = (Arc::clone(&self.loaded), Arc::clone(&self.context));
        let traced = blocking(move || {
            let origins = loaded.deployment.origins(context.session(&loaded.deployment));
            let trace = Sightings::settle(|terms| origins.sightings(terms), |seen| resolved.trace(seen))?;
            Ok(resolved.with_trace(trace))
        });
        traced.await.map_err(store_failed)
    }

    async fn lock(&mut self, mandate: &Mandate, records: &[String]) -> Result<bool, Denial> {
        self.locks.clear();
        let Some(locks) = self.gateway.locks.take(&mandate.tenant, records).await.map_err(store_failed)?
        else {
            return Ok(false);
        };
        self.locks = locks;
        Ok(true)
    }

    async fn transact(
        &mut self,
        resolved: Resolved,
        judge: Judge,
    ) -> Result<Decided<Question, Authorization>, Denial> {
        self.decide(resolved, judge).await
    }

    async fn record(
        &mut self,
        decided: Result<Decided<Question, Authorization>, Denial>,
    ) -> Decided<Question, Authorization> {
        self.locks.clear();
        let decided = match decided {
            Ok(Decided::Ask(question)) if self.is_preview => return Decided::Ask(question),
            _ if self.is_preview => {
                return Decided::Deny(Denial::new(DenialCode::NotSent, "this is a preview"));
            }
            Ok(Decided::Deny(denial)) if let (Ok(mandate), Some(_)) = (&self.mandate, &denial.unresolved) => {
                Decided::Deny(
                    self.loaded
                        .offer_to_add(mandate, self.call, &self.context, self.proposal(), denial)
                        .await,
                )
            }
            Ok(decided) => decided,
            Err(denial) => Decided::Deny(self.record_refusal(denial).await),
        };
        self.log_decision(&decided);
        let decided = self.trial_run(&decided).map_or(decided, Decided::Allow);
        self.call.report(
            &self.loaded.deployment.config,
            self.mandate.as_deref().ok(),
            &decided,
            self.receipt,
        );
        self.gateway.admission.count_decision(&decided, self.arrived.elapsed());
        decided
    }

    async fn watch_files(&mut self) -> Result<(), String> {
        let (call, contract) = (self.call, self.rule().map(|rule| &*rule.contract));
        let watch =
            self.loaded.guard.watch.begin(&self.loaded.deployment.config, &call.server, &call.tool, contract);
        self.watch = Some(watch.await.map_err(|error| error.to_string())?);
        Ok(())
    }

    async fn settle(&mut self, outcome: Outcome) -> Result<(), NoReply> {
        if let Some(watch) = self.watch.take().filter(|_| !matches!(outcome, Outcome::Unknown(_))) {
            watch.finish().await;
        }
        let recorded = match &outcome {
            Outcome::Done(result) | Outcome::Failed(result) => {
                self.record_result(result.clone(), matches!(outcome, Outcome::Done(_))).await
            }
            _ => Ok(()),
        };
        let (deployment, call) = (&self.loaded.deployment, self.call);
        let mandate = self.mandate.as_ref().ok();
        let vault =
            mandate.and_then(|mandate| Vault::for_tool(deployment, mandate, &call.server, &call.tool));
        let sent = settlement::SentCall {
            call,
            context: &self.context,
            reservation: self.reservation.take(),
            vault,
        };
        sent.settle(self.gateway, outcome).await.and(recorded)
    }
}
