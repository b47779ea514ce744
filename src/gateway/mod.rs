//! One call from start to finish. Read [`pipeline::run`] first.
//!
//! Nothing here knows MCP or hooks. An adapter passes in a [`Call`], and a function that sends it.

mod admission;
mod anchor;
mod announcing;
mod authorization;
mod call;
mod conversation;
mod detectors;
mod dialog;
mod dry_run;
mod guard;
mod holds;
mod import;
mod journal;
mod ledger_state;
mod live;
mod locks;
mod lookup;
mod mandates;
mod new_host;
mod offer;
mod open_calls;
mod origins;
mod pending_reply;
mod people;
mod pipeline;
mod private;
mod prompts;
mod question;
mod referral;
mod relay;
mod reload;
mod renewal;
mod retention;
mod revocations;
mod seen;
mod sessions;
mod settlement;
mod signature;
mod spending;
mod take_over;
mod totals;
mod transaction;

#[cfg(test)]
pub(crate) mod tests;

use std::sync::{Arc, Mutex};

use tokio::sync::{Notify, watch};

pub(crate) use authorization::Authorization;
pub(crate) use call::{Answer, Body, Call, Caller, NoReply, Outcome, Question, Reply, Via};
pub(crate) use detectors::signals as session_signals;
pub(crate) use dialog::Dialog;
pub(crate) use dry_run::{DryRun, DryRunResult, RecordedState};
pub(crate) use guard::{EnvSecrets, FileWatch, HOOK_FOLDER, edit_config};
pub(crate) use journal::result_text;
pub(crate) use open_calls::OpenCall;
pub(crate) use pending_reply::PendingReply;
pub(crate) use pipeline::Decided;
pub(crate) use prompts::Prompt;
pub(crate) use revocations::REVOCATION_POLL;
pub(crate) use sessions::{client_process_id, note_session, work_for_client};
pub(crate) use spending::{Meter, RoleMeter};

pub(crate) use crate::config::Route;
pub(crate) use crate::sources::Tools;

use crate::config::Config;
use crate::decide::{Denial, DenialCode, VerifiedMandate};
use crate::deployment::Deployment;
use crate::host;
use crate::identity::Ticket;
use crate::store::blocking;
use journal::Journal;
use live::Live;
use locks::RecordLocks;
use pipeline::State;
use reload::LoadedConfig;

pub(crate) struct Gateway {
    /// Replaced as a whole when the config changes. A call keeps the one that it began with.
    loaded: Mutex<Arc<LoadedConfig>>,
    reloaded: watch::Sender<()>,
    call_ended: Notify,
    /// The state of the config's files that was last dealt with. `None` if edits are not followed.
    files_seen: watch::Sender<Option<reload::Stamps>>,
    tools: Arc<dyn Tools>,
    locks: Arc<RecordLocks>,
    journal: Arc<Journal>,
    sessions: sessions::Sessions,
    admission: admission::Admission,
    /// Each call in the pipeline holds a copy.
    in_pipeline: Arc<()>,
    revocations: revocations::Revocations,
}

impl Gateway {
    pub(crate) fn new(deployment: Deployment, tools: Arc<dyn Tools>) -> miette::Result<Arc<Self>> {
        deployment.claim_keys()?;
        let failed = |error: std::io::Error| miette::miette!("{}: {error}", deployment.dir.display());
        let locks =
            RecordLocks::new(&deployment).map_err(|error| miette::miette!("{}: {error}", deployment.store));
        let locks = Arc::new(locks?);
        deployment.import_format_1().map_err(|error| miette::miette!("{}: {error}", deployment.store))?;
        let journal = Journal::start(&deployment).map_err(failed)?;
        if deployment.config.trial {
            tracing::warn!("TRIAL MODE, NOT ENFORCING: calls that would be refused are logged, and then run");
        }
        let sessions = sessions::Sessions::new(&deployment.config, locks.process());
        let loaded = LoadedConfig::new(deployment, Arc::clone(&tools), locks.process())?;
        let loaded = Mutex::new(Arc::new(loaded));
        Ok(Arc::new(Self {
            loaded,
            reloaded: watch::Sender::new(()),
            call_ended: Notify::new(),
            files_seen: watch::Sender::new(None),
            tools,
            locks,
            journal,
            sessions,
            revocations: revocations::Revocations::default(),
            admission: admission::Admission::new(),
            in_pipeline: Arc::default(),
        }))
    }

    fn loaded(&self) -> Arc<LoadedConfig> {
        Arc::clone(&host::lock(&self.loaded))
    }

    /// Whether no other call is in the pipeline than the one that asks.
    fn has_one_call(&self) -> bool {
        Arc::strong_count(&self.in_pipeline) <= 2
    }

    pub(crate) fn config(&self) -> Arc<Config> {
        Arc::clone(&self.loaded().deployment.config)
    }

    /// Fires when a changed config has been loaded.
    pub(crate) fn reloaded(&self) -> watch::Receiver<()> {
        self.reloaded.subscribe()
    }

    /// The identity provider, if the config names one.
    pub(crate) fn provider(&self) -> Option<Arc<crate::provider::Provider>> {
        self.loaded().mandates.people.as_ref().map(|people| Arc::clone(&people.provider))
    }

    /// The mandate that a bearer token stands for, if it is in force.
    pub(crate) async fn authenticate(&self, token: &str) -> Result<VerifiedMandate, Denial> {
        let mandate = self.loaded().mandates.of_token(token).await;
        mandate.inspect_err(|denial| self.admission.count_unauthenticated(denial))
    }

    /// Decides a call and, if it is allowed, has `execute` send it. `answer` is the person's reply to an earlier
    /// [`Decided::Ask`] about it. Dropping the future while `execute` runs leaves the outcome unknown.
    pub(crate) async fn call<R, F: Future<Output = (Outcome, R)>>(
        &self,
        call: &Call,
        answer: Option<Answer>,
        execute: impl FnOnce(Authorization) -> F,
    ) -> Decided<Question, Result<R, NoReply>> {
        let _ended = reload::NotifyOnDrop(&self.call_ended);
        self.wait_for_edit().await;
        pipeline::run(&mut Live::begin(self, call, answer).await, call, execute).await
    }

    /// The same for a request that is not a tool call, and that the config relays as it would a passthrough tool.
    pub(crate) async fn relay<R, F: Future<Output = (Outcome, R)>>(
        &self,
        call: &Call,
        execute: impl FnOnce(Authorization) -> F,
    ) -> Decided<Question, Result<R, NoReply>> {
        let _ended = reload::NotifyOnDrop(&self.call_ended);
        self.wait_for_edit().await;
        pipeline::run(&mut Live::begin(self, call, None).await.relayed(), call, execute).await
    }

    /// Notes where the values in a result came from, for a call that the client ran itself. `result` is an MCP result,
    /// other JSON or plain text. The agent must not act on it before this has returned.
    pub(crate) async fn record_result(
        &self,
        call: &Call,
        result: Body,
        succeeded: bool,
    ) -> Result<(), NoReply> {
        let mut live = Live::new(self, call, None).await;
        live.add_request().await.unwrap_or_else(|denial| live.mandate = Err(denial));
        live.record_result(result, succeeded).await
    }

    /// Records a refusal of the adapter's own, such as for a server that is down.
    pub(crate) async fn refuse(&self, call: &Call, denial: Denial) -> Denial {
        match Live::begin(self, call, None).await.record(Err(denial.clone())).await {
            Decided::Deny(recorded) => recorded,
            Decided::Ask(_) | Decided::Allow(_) => denial,
        }
    }

    /// How long ago the question with this ticket was asked.
    pub(crate) fn question_age_ms(&self, ticket: &str) -> Option<i64> {
        let loaded = self.loaded();
        let lifetime_ms = i64::try_from(loaded.deployment.config.ask_timeout.as_millis()).ok()?;
        Some(host::now_ms() - (Ticket::open(ticket, &loaded.ticket_key)?.expires_ms - lifetime_ms))
    }

    /// Writes the events that are still queued.
    pub(crate) fn flush(&self) {
        self.journal.drain();
    }
}

/// The agent learns that the store failed; the person learns how.
fn store_failed(error: impl std::fmt::Display) -> Denial {
    tracing::error!("{error}");
    Denial::new(
        DenialCode::StoreFailed,
        "the gateway cannot keep its records just now, so nothing runs; tell the person",
    )
}
