//! How one call is decided. The gateway, the hook, the library, `explain`, `policy diff` and pack cases all
//! call [`run`], and differ only in the [`State`] that they give it.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::{StreamExt, stream};

use super::guard::Guard;
use super::{Call, NoReply, Outcome, Route, Via};
use crate::approvals::additions::is_addable;
use crate::config::{Config, ToolRule};
use crate::decide::{self, Checked, Contract, Denial, Evidence, Mandate, Query, Record, Resolved, Snapshot};
use crate::decide::{DenialCode, Stop, Verdict};
use crate::json::Json;
use crate::sources::Batch;
use crate::text;

/// How many look-ups of one call run at once.
const PARALLEL_LOOKUPS: usize = 8;
/// How often the set of records that a call must lock may change before the call is refused.
const MAX_LOCK_ATTEMPTS: usize = 4;

/// Takes one call through every stage. `execute` sends it, and is reached only with a permit.
pub(super) async fn run<S: State, R, F: Future<Output = (Outcome, R)>>(
    state: &mut S,
    call: &Call,
    execute: impl FnOnce(S::Permit) -> F,
) -> Decided<S::Question, Result<R, NoReply>> {
    let config = state.config();
    let decided = async {
        // 1. Authenticate: the mandate is genuine, in force and covers the tool, and no argument names our files.
        let mandate = state.authenticate().await?;
        config.check_access(&mandate, &call.server, &call.tool)?;
        let arguments = call.arguments()?;
        let guard = state.guard().filter(|_| call.caller.via != Via::HookAsDescribed);
        let named = guard.map(|guard| guard.check(&call.tool, arguments)).transpose()?.unwrap_or_default();
        state.remember_secrets(&named.env_files)?;
        let credential = named.credential;

        // 2. Contract: every argument is declared and of its type. A passthrough tool has no contract.
        if state.route() == Route::Passthrough {
            if let Some(credential) = credential {
                return Err(credential.passthrough_denial());
            }
            return state.pass_through(arguments).map(Decided::Allow);
        }
        let rule = state.rule().cloned().ok_or_else(|| unknown_tool(call))?;
        let checked = decide::check(&mandate, &rule.contract, arguments, call.schema.as_deref())?;

        // 3. Provenance: each critical value is replaced by the equal value from a trusted source.
        let resolved = resolve_and_lock(state, &mandate, &checked).await?;
        let resolved = resolved.naming_credentials(credential.map(|argument| argument.0));
        // If the contract states an effect, each target gets its origin in this session.
        let resolved = if resolved.is_traced() { state.trace(resolved).await? } else { resolved };
        let resolved = resolved.with_exceptions(&config.exceptions);

        // The next stages share one transaction, so nothing that they read can change before the commit.
        let transaction = state.transact(resolved, |resolved, snapshot| {
            // 4. Budget: no earlier call holds this one back, and its amount fits every limit.
            let within_budget = resolved.check_budget(snapshot)?;
            // 5. Policy: Cedar permits it at some level of approval.
            let permitted = within_budget.check_policy()?;
            // 6. Approval: that level is none, or the right person approved this exact operation.
            Ok(permitted.check_approval())
        });
        transaction.await
    }
    .await;

    // 7. Receipt: a permit was committed together with its charge and its receipt. A refusal gets its receipt too.
    let permit = match state.record(decided).await {
        Decided::Deny(denial) => return Decided::Deny(denial),
        Decided::Ask(question) => return Decided::Ask(question),
        Decided::Allow(permit) => permit,
    };

    // 8. Execute: sending uses up the permit, which owns the arguments that were decided on.
    // A governing file that changes from here until the call is settled is held.
    if let Err(cause) = state.watch_files().await {
        drop(state.settle(Outcome::NotSent(cause.clone())).await);
        return Decided::Deny(Denial::new(DenialCode::NotSent, cause));
    }
    let (outcome, reply) = execute(permit).await;

    // 9. Settle: the outcome gets a receipt. If this line is never reached, the outcome counts as unknown.
    Decided::Allow(state.settle(outcome).await.map(|()| reply))
}

/// The three ways in which a call can be decided.
#[must_use]
pub(crate) enum Decided<Question, Allowed> {
    Deny(Denial),
    /// Put this to the person, then make the same call again with the answer.
    Ask(Question),
    Allow(Allowed),
}

/// The budget, policy and approval stages, which do no I/O.
pub(super) type Judge = for<'a> fn(&'a Resolved, &'a Snapshot<'a>) -> Result<Verdict<'a>, Denial>;

/// What one call reads and writes: the live store, or recorded state that nothing is written to.
pub(super) trait State {
    type Question;
    type Permit;

    fn config(&self) -> Arc<Config>;

    fn route(&self) -> Route;

    fn rule(&self) -> Option<&ToolRule>;

    /// A pack that is tested by itself has no files to guard.
    fn guard(&self) -> Option<&Guard>;

    async fn authenticate(&mut self) -> Result<Arc<Mandate>, Denial>;

    /// Notes the secrets in the env files that the call is about to use.
    fn remember_secrets(&self, _env_files: &[PathBuf]) -> Result<(), Denial> {
        Ok(())
    }

    fn pass_through(&mut self, arguments: &Json) -> Result<Self::Permit, Denial>;

    async fn look_up(
        &self,
        mandate: &Mandate,
        contract: &Contract,
        query: &Query,
        batch: &Batch,
    ) -> Result<Vec<Record>, Denial>;

    /// Looks the call's values up in its session's index of origins.
    async fn trace(&self, resolved: Resolved) -> Result<Resolved, Denial>;

    /// Locks these records in place of any that it holds, until the call is settled, refused or put to a person.
    /// Gives `false` if another call keeps one for too long.
    async fn lock(&mut self, mandate: &Mandate, records: &[String]) -> Result<bool, Denial>;

    /// Reads the ledger, calls `judge`, and commits the verdict with its charge and receipt.
    async fn transact(
        &mut self,
        resolved: Resolved,
        judge: Judge,
    ) -> Result<Decided<Self::Question, Self::Permit>, Denial>;

    /// Logs the decision. An `Err` is a refusal that has no receipt yet.
    async fn record(
        &mut self,
        decided: Result<Decided<Self::Question, Self::Permit>, Denial>,
    ) -> Decided<Self::Question, Self::Permit>;

    /// Starts to watch the governing files. The error says why it cannot.
    async fn watch_files(&mut self) -> Result<(), String> {
        Ok(())
    }

    async fn settle(&mut self, outcome: Outcome) -> Result<(), NoReply>;
}

fn unknown_tool(call: &Call) -> Denial {
    let tool = text::excerpt(&call.tool, 80);
    Denial::new(DenialCode::UnknownTool, format!("there is no tool `{tool}` that this agent may call"))
}

/// Only a call's facts tell which records it touches, so they are read again once those records are locked.
async fn resolve_and_lock(
    state: &mut impl State,
    mandate: &Mandate,
    checked: &Checked<'_>,
) -> Result<Resolved, Denial> {
    let mut locked = Vec::new();
    for _ in 0..MAX_LOCK_ATTEMPTS {
        let resolved = resolve(state, mandate, checked).await?;
        let needed = resolved.locks();
        if needed == locked {
            return Ok(resolved);
        }
        if !state.lock(mandate, &needed).await? {
            break;
        }
        locked = needed;
    }
    Err(Denial::new(
        DenialCode::CallInProgress,
        "another call is still working on the same record; try again later",
    ))
}

/// Answers the core's queries until it has resolved every value, or refuses one.
async fn resolve(state: &impl State, mandate: &Mandate, checked: &Checked<'_>) -> Result<Resolved, Denial> {
    let mut evidence = Evidence::default();
    loop {
        let queries: HashSet<Query> = match checked.resolve(&evidence) {
            Ok(resolved) => return Ok(resolved),
            Err(Stop::Deny(denial)) => {
                return Err(denial.with_remedies(|source| is_addable(&state.config(), source)));
            }
            Err(Stop::Needs(queries)) => queries.into_iter().collect(),
        };
        let batch = Batch::default();
        let lookups = stream::iter(queries).map(|query| async {
            let look_up = state.look_up(mandate, checked.contract, &query, &batch);
            let records = match state.guard() {
                Some(guard) => guard.check_source(&state.config(), &query, look_up).await,
                None => look_up.await,
            };
            (query, records)
        });
        let mut answers = lookups.buffer_unordered(PARALLEL_LOOKUPS);
        while let Some((query, records)) = answers.next().await {
            evidence.add(query, records?);
        }
    }
}
