//! Waiting for record locks, and for identical calls that other gateways have under way.

use std::time::{Duration, Instant};

use super::holds::Applying;
use super::store_failed;
use crate::decide::{Denial, DenialCode};
use crate::deployment::Deployment;
use crate::event::short_hash;
use crate::host;
pub(super) use crate::store::RecordLock;
use crate::store::{ProcessLocks, Result, blocking};

/// How long a call waits for a record lock, or for an identical call to end.
const MAX_WAIT: Duration = Duration::from_secs(120);
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

pub(super) struct RecordLocks {
    locks: ProcessLocks,
    deployment: String,
    process: String,
}

impl RecordLocks {
    pub(super) fn new(deployment: &Deployment) -> Result<Self> {
        let process = host::random_id()?;
        let locks = deployment.store.register_process(&process)?;
        Ok(Self { locks, deployment: deployment.id.clone(), process })
    }

    pub(super) fn process(&self) -> &str {
        &self.process
    }

    /// `records` are sorted, so two calls cannot wait for each other. `None` if the wait ran out.
    pub(super) async fn take(&self, tenant: &str, records: &[String]) -> Result<Option<Vec<RecordLock>>> {
        let (mut backoff, mut held) = (Backoff::new(), Vec::new());
        while let Some(record) = records.get(held.len()) {
            let name = short_hash(format!("{}\0{tenant}\0{record}", self.deployment).as_bytes());
            match self.locks.try_lock(&name).await? {
                Some(turn) => held.push(turn),
                None if backoff.pause().await => {}
                None => return Ok(None),
            }
        }
        Ok(Some(held))
    }

    /// Waits until these identical calls, which other gateways have under way, are settled, or known not to be.
    ///
    /// A gateway whose host has vanished looks alive for some seconds, which is just when its client tries again.
    pub(super) async fn wait_for_duplicate_calls(
        &self,
        deployment: &Deployment,
        effect: &crate::decide::Effect,
        mut awaited: Vec<String>,
    ) -> Result<(), Denial> {
        let mut backoff = Backoff::new();
        while !awaited.is_empty() {
            if !backoff.pause().await {
                return Err(Denial::new(
                    DenialCode::CallInProgress,
                    "an identical call is still under way; do not repeat it",
                ));
            }
            let (deployment, effect, process) = (deployment.clone(), effect.clone(), self.process.clone());
            let under_way = blocking(move || {
                let stored = deployment.store.ledger().holds_like(&deployment.id, &effect, host::now_ms())?;
                Ok(Applying::of(stored, &deployment, &effect, &process).elsewhere)
            });
            let under_way = under_way.await.map_err(store_failed)?;
            // Calls that began after this one are not waited for.
            awaited.retain(|call| under_way.contains(call));
        }
        Ok(())
    }
}

struct Backoff {
    started: Instant,
    pause: Duration,
}

impl Backoff {
    fn new() -> Self {
        Self { started: Instant::now(), pause: FIRST_PAUSE }
    }

    /// Says whether to try again.
    async fn pause(&mut self) -> bool {
        tokio::time::sleep(self.pause).await;
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
        self.started.elapsed() < MAX_WAIT
    }
}
