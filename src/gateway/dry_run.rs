//! The pipeline's state for a dry run, which sends nothing, asks nobody and records nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::{Arc, OnceLock};

use miette::IntoDiagnostic;

use super::guard::Guard;
use super::ledger_state::{self, CallKeys};
use super::lookup::{Registries, records_of};
use super::origins::{AnsweredCall, MemoryOrigins};
use super::pipeline::{self, Decided, Judge, State};
use super::private::Vault;
use super::seen::{self, Seen};
use super::{Call, Caller, NoReply, Outcome, Route, Tools};
use crate::approvals::ApprovalQueue;
use crate::config::{Config, ToolRule, Yield};
use crate::decide::Sightings;
use crate::decide::{
    Approval, Contract, Denial, LedgerState, Level, Mandate, Operation, Policy, Query, Record,
};
use crate::decide::{
    DenialCode, Questions, Resolved, Ruling, SEEN, Signals, Snapshot, Verdict, VerifiedApproval,
};
use crate::deployment::Deployment;
use crate::host;
use crate::json::Json;
use crate::sources::{Batch, Sources, yielded};
use crate::store::{self, Durability};

/// A config and its sources, which it reads as they are now.
pub(crate) struct DryRun {
    config: Arc<Config>,
    sources: Sources,
    /// Has the tools' pinned schemas, and the values that approvers added.
    deployed: Option<Deployed>,
}

struct Deployed {
    deployment: Deployment,
    guard: Guard,
    queue: ApprovalQueue,
}

/// What a live call takes from the store and the clock.
#[derive(Clone, Debug)]
pub(crate) struct RecordedState {
    pub(crate) mandate: Mandate,
    pub(crate) now_ms: i64,
    pub(crate) ledger: LedgerState,
    pub(crate) signals: Signals,
    /// What the mandate's calls have created, by name.
    pub(crate) created: BTreeMap<String, Vec<String>>,
    /// The rows that results have yielded, by source. With a `session`, they are read from the store.
    pub(crate) seen: BTreeMap<String, Vec<Json>>,
    pub(crate) session: Option<String>,
    /// What the results so far have shown.
    origins: MemoryOrigins,
    /// The values that may not leave in free text.
    pub(crate) private: Vec<String>,
    /// Whether the deployment's ledger and approvals are read for the call, in place of `ledger`.
    reads_store: bool,
}

pub(crate) struct DryRunResult {
    /// The least approval with which the call runs. A passthrough call needs none, by no policy.
    pub(crate) outcome: Result<Ruling, Denial>,
    /// The call, if it got past the provenance stage.
    pub(crate) resolved: Option<Resolved>,
    /// The approval that has been given already, and that the call would use.
    pub(crate) approval: Option<Approval>,
    /// The registry that could not be read, if that is why the call was refused.
    pub(crate) unreadable_source: Option<String>,
    pub(crate) state: RecordedState,
}

impl RecordedState {
    /// The config's own mandate, unspent, in a session of which nothing is known.
    pub(crate) fn fresh(config: &Config, now_ms: i64) -> Self {
        Self {
            mandate: config.mandate("dry-run".to_owned(), now_ms / 1000, i64::MAX / 1000),
            now_ms,
            ledger: LedgerState::default(),
            signals: Signals::default(),
            created: BTreeMap::new(),
            seen: BTreeMap::new(),
            session: None,
            origins: MemoryOrigins::default(),
            private: Vec::new(),
            reads_store: false,
        }
    }

    /// The config's mandate as it stands, or the one that its next call would be given.
    pub(crate) fn current(deployment: &Deployment) -> miette::Result<Self> {
        let mut state = Self::fresh(&deployment.config, host::now_ms());
        state.mandate = deployment.current_mandate()?.unwrap_or(state.mandate);
        state.read_from(deployment)
    }

    /// The same for a person who has signed in, and is in these groups.
    pub(crate) fn of_person(self, config: &Config, principal: &str, groups: &BTreeSet<String>) -> Self {
        let Ok(terms) = config.mandate_of_person(principal, groups, self.now_ms) else { return self };
        Self { mandate: Mandate { id: "dry-run".to_owned(), ..terms }, ..self }
    }

    /// How that person stands now: whether they are revoked, and what they have read that is private.
    pub(crate) fn current_of_person(
        deployment: &Deployment,
        principal: &str,
        groups: &BTreeSet<String>,
    ) -> miette::Result<Self> {
        let fresh = Self::fresh(&deployment.config, host::now_ms());
        fresh.of_person(&deployment.config, principal, groups).read_from(deployment)
    }

    fn read_from(mut self, deployment: &Deployment) -> miette::Result<Self> {
        let Deployment { store, id, .. } = deployment;
        deployment.import_format_1().into_diagnostic()?;
        self.ledger.revoked = store.ledger().usage_of(id, &self.mandate).into_diagnostic()?.revoked;
        self.private = Vault::of(deployment, &self.mandate).values().into_diagnostic()?;
        Ok(Self { reads_store: true, ..self })
    }

    /// As if the tool had given this MCP `result`. The error says why a part of it yields nothing.
    pub(crate) fn see(
        &mut self,
        config: &Config,
        server: &str,
        tool: &str,
        result: &Json,
    ) -> Result<(), String> {
        let rules = config.yields.of_tool(server, tool);
        self.read(config, server, tool, &Json::Object(Vec::new()), &result.to_string());
        if rules.is_empty() && !config.infers() {
            return Err("the tool has no `yields`".to_owned());
        }
        let mut outcome = Ok(());
        for rule in rules {
            match yielded(rule, result) {
                Ok(rows) => {
                    let known = self.seen.entry(rule.source.clone()).or_default();
                    known.retain(|old| rows.iter().all(|new| new.get(Yield::VALUE) != old.get(Yield::VALUE)));
                    known.extend(rows);
                }
                Err(cause) => outcome = Err(format!("it yields nothing to `{}`: {cause}", rule.source)),
            }
        }
        outcome
    }

    /// As if this call had given this result, which is an MCP result, other JSON or plain text.
    pub(crate) fn read(&mut self, config: &Config, server: &str, tool: &str, arguments: &Json, result: &str) {
        let answered = AnsweredCall {
            is_built_in: false,
            server: server.to_owned(),
            tool: tool.to_owned(),
            arguments: arguments.clone(),
            definition: None,
            rule: config.rule(server, tool).cloned(),
            mandate: Some(Arc::new(self.mandate.clone())),
        };
        self.origins.add(&answered, result);
    }

    fn snapshot<'a>(&'a self, operation: &'a Operation, approvals: &'a [VerifiedApproval]) -> Snapshot<'a> {
        Snapshot { ledger: &self.ledger, signals: &self.signals, operation, approvals, now_ms: self.now_ms }
    }
}

impl DryRunResult {
    /// What the call would need under another policy, if it got past the provenance stage.
    pub(crate) fn under(&self, policy: &Policy) -> Option<Result<Ruling, Denial>> {
        let resolved = self.resolved.as_ref()?;
        let operation = resolved.operation(&[]);
        let snapshot = self.state.snapshot(&operation, &[]);
        Some(resolved.check_budget(&snapshot).and_then(|call| call.ruling_under(policy)))
    }

    /// What Cedar is asked about the call at one level of approval.
    pub(crate) fn questions(&self, level: Level) -> Option<Questions> {
        let RecordedState { ledger, signals, now_ms, .. } = &self.state;
        self.resolved.as_ref()?.questions(ledger, signals, *now_ms, level)
    }
}

impl DryRun {
    /// For a config that is not deployed, such as the one that binds a pack for its cases.
    pub(crate) fn new(config: Arc<Config>, tools: Arc<dyn Tools>) -> Self {
        Self { sources: Sources::new(Arc::clone(&config), tools), config, deployed: None }
    }

    /// `config` is the deployment's own, or one that might replace it.
    pub(crate) fn deployed(deployment: &Deployment, config: Arc<Config>, tools: Arc<dyn Tools>) -> Self {
        let (guard, queue) =
            (Guard::new(&config, &deployment.dir, &deployment.keys), ApprovalQueue::of(deployment));
        Self {
            deployed: Some(Deployed { deployment: deployment.clone(), guard, queue }),
            ..Self::new(config, tools)
        }
    }

    pub(crate) async fn decide(
        &self,
        state: RecordedState,
        server: &str,
        tool: &str,
        arguments: &Json,
    ) -> DryRunResult {
        let definition = self.pinned_definition(server, tool);
        let call = Call {
            server: server.to_owned(),
            tool: tool.to_owned(),
            arguments: Ok(arguments.clone()),
            schema: definition.as_ref().and_then(|it| it.get("inputSchema").cloned()).map(Arc::new),
            definition: definition.map(Arc::new),
            caller: Caller::default(),
        };
        let mut recorded = Recorded {
            dry_run: self,
            route: self.config.route(server, tool),
            rule: call.rule(&self.config),
            state,
            resolved: None,
            approval: None,
            unreadable_source: OnceLock::new(),
        };
        let send_nothing = async |ruling| (Outcome::NotSent("this is a dry run".to_owned()), ruling);
        let outcome = match pipeline::run(&mut recorded, &call, send_nothing).await {
            Decided::Deny(denial) => Err(denial),
            Decided::Ask(ruling) | Decided::Allow(Ok(ruling)) => Ok(ruling),
            Decided::Allow(Err(no_reply)) => Err(Denial::new(DenialCode::NotSent, no_reply.to_string())),
        };
        let Recorded { state, resolved, approval, unreadable_source, .. } = recorded;
        DryRunResult { outcome, resolved, approval, unreadable_source: unreadable_source.into_inner(), state }
    }

    /// Without a schema an undeclared argument is refused, as it is for a tool that no gateway has seen yet.
    fn pinned_definition(&self, server: &str, tool: &str) -> Option<Json> {
        self.deployed.as_ref()?.deployment.pinned_definition(server, tool)
    }
}

impl Deployment {
    pub(super) fn pinned_definition(&self, server: &str, tool: &str) -> Option<Json> {
        let pins = self.store.pins().of_server(&self.id, server).ok()?;
        let definition = pins.into_iter().find(|pin| pin.tool == tool)?.pinned?;
        Json::parse(&definition).ok()
    }
}

impl Deployed {
    fn read_ledger(
        &self,
        call: &Resolved,
        now_ms: i64,
    ) -> store::Result<(Operation, LedgerState, Vec<VerifiedApproval>)> {
        let deployment = &self.deployment;
        let operation = call.operation(deployment.concealing_key().as_bytes());
        let keys = CallKeys::new(deployment, call, &operation, None);
        let approvals = self.queue.approvals(&operation.hash())?;
        let account = deployment.account(Some(&operation.tenant));
        let read = |ledger: &store::Ledger| {
            ledger_state::read(ledger, deployment, call, &keys, &approvals, "", now_ms)
        };
        let (state, _) = deployment.store.ledger().transact(account, Durability::Crash, read)?;
        Ok((operation, state, approvals))
    }
}

/// One dry run. It has no verified mandate, so it cannot get a permit.
struct Recorded<'a> {
    dry_run: &'a DryRun,
    route: Route,
    rule: Option<ToolRule>,
    state: RecordedState,
    resolved: Option<Resolved>,
    approval: Option<Approval>,
    unreadable_source: OnceLock<String>,
}

impl State for Recorded<'_> {
    type Question = Ruling;
    type Permit = Ruling;

    fn config(&self) -> Arc<Config> {
        Arc::clone(&self.dry_run.config)
    }

    fn route(&self) -> Route {
        self.route
    }

    fn rule(&self) -> Option<&ToolRule> {
        self.rule.as_ref()
    }

    async fn trace(&self, resolved: Resolved) -> Result<Resolved, Denial> {
        let Ok(trace) = Sightings::settle(
            |terms| Ok::<_, Infallible>(self.state.origins.sightings(terms)),
            |seen| resolved.trace(seen),
        );
        Ok(resolved.with_trace(trace))
    }

    fn guard(&self) -> Option<&Guard> {
        self.dry_run.deployed.as_ref().map(|deployed| &deployed.guard)
    }

    async fn authenticate(&mut self) -> Result<Arc<Mandate>, Denial> {
        self.state.mandate.check_in_force(self.state.ledger.revoked, self.state.now_ms)?;
        Ok(Arc::new(self.state.mandate.clone()))
    }

    fn pass_through(&mut self, _: &Json) -> Result<Ruling, Denial> {
        Ok(Ruling { level: Level::None, policies: Vec::new(), because: Vec::new(), exception: None })
    }

    async fn look_up(
        &self,
        mandate: &Mandate,
        contract: &Contract,
        query: &Query,
        batch: &Batch,
    ) -> Result<Vec<Record>, Denial> {
        let DryRun { config, sources, deployed } = self.dry_run;
        match query {
            Query::Registry { name, .. } if name.starts_with(SEEN) => {
                let rows = |source: &str| match deployed.as_ref().zip(self.state.session.as_deref()) {
                    Some((Deployed { deployment, .. }, session)) => {
                        Seen { deployment, mandate, session }.rows(source)
                    }
                    None => Ok(self.state.seen.get(source).cloned().unwrap_or_default()),
                };
                seen::answer(query, rows).map_err(super::store_failed)
            }
            Query::Registry { name, .. } => {
                let queue = deployed.as_ref().map(|deployed| &deployed.queue);
                let records =
                    Registries { config, sources, queue }.look_up(mandate, contract, query, batch).await;
                // No agent reads this refusal, so it may say why the source failed.
                records.map_err(|unreadable| {
                    self.unreadable_source.get_or_init(|| name.clone());
                    Denial { reason: unreadable.cause, ..query.unanswerable() }
                })
            }
            Query::Created { name }
                if let Some(deployed) = deployed.as_ref().filter(|_| self.state.reads_store) =>
            {
                let Deployment { store, id, .. } = &deployed.deployment;
                store
                    .ledger()
                    .created(id, mandate.conversation_or_id(), name)
                    .map(records_of)
                    .map_err(super::store_failed)
            }
            Query::Created { name } => {
                Ok(records_of(self.state.created.get(name).cloned().unwrap_or_default()))
            }
            Query::Private => Ok(records_of(self.state.private.clone())),
        }
    }

    async fn lock(&mut self, _: &Mandate, _: &[String]) -> Result<bool, Denial> {
        Ok(true)
    }

    async fn transact(
        &mut self,
        resolved: Resolved,
        judge: Judge,
    ) -> Result<Decided<Ruling, Ruling>, Denial> {
        let resolved = &*self.resolved.insert(resolved);
        let (operation, approvals) = match &self.dry_run.deployed {
            Some(deployed) if self.state.reads_store => {
                let read = deployed.read_ledger(resolved, self.state.now_ms);
                let (operation, ledger, approvals) = read.map_err(super::store_failed)?;
                self.state.ledger = ledger;
                (operation, approvals)
            }
            _ => (resolved.operation(&[]), Vec::new()),
        };
        Ok(match judge(resolved, &self.state.snapshot(&operation, &approvals))? {
            Verdict::Ask(ruling) => Decided::Ask(ruling),
            Verdict::Allow(allowed) => {
                self.approval = allowed.approval().cloned();
                Decided::Allow(allowed.ruling().clone())
            }
        })
    }

    async fn record(&mut self, decided: Result<Decided<Ruling, Ruling>, Denial>) -> Decided<Ruling, Ruling> {
        decided.unwrap_or_else(Decided::Deny)
    }

    async fn settle(&mut self, _: Outcome) -> Result<(), NoReply> {
        Ok(())
    }
}
