//! Outcomes that could not be written. They are retried until the write succeeds.
//!
//! The queue is bounded by the calls that were under way, since none starts while writes fail.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::host;
use crate::store::Result;

const RETRY_PAUSE: Duration = Duration::from_millis(200);

type Write = Arc<dyn Fn() -> Result<()> + Send + Sync>;

/// Each call's id, and how to write its outcome.
#[derive(Default)]
pub(super) struct Backlog(Mutex<VecDeque<(String, Write)>>);

impl Backlog {
    pub(super) fn is_empty(&self) -> bool {
        host::lock(&self.0).is_empty()
    }

    pub(super) fn holds(&self, call: &str) -> bool {
        host::lock(&self.0).iter().any(|(id, _)| id == call)
    }

    /// `write` must be harmless if an earlier try took effect after all.
    pub(super) fn add(
        self: &Arc<Self>,
        call: String,
        write: impl Fn() -> Result<()> + Send + Sync + 'static,
    ) {
        let mut queue = host::lock(&self.0);
        queue.push_back((call, Arc::new(write)));
        if queue.len() == 1 {
            let backlog = Arc::clone(self);
            if let Err(error) = std::thread::Builder::new()
                .name("backlog".to_owned())
                .spawn(move || backlog.retry_until_empty())
            {
                tracing::error!("outcomes that were not recorded stay unknown: {error}");
            }
        }
    }

    fn retry_until_empty(&self) {
        let mut next = host::lock(&self.0).front().cloned();
        while let Some(entry) = next {
            let written = (entry.1)().is_ok();
            if !written {
                std::thread::sleep(RETRY_PAUSE);
            }
            let mut queue = host::lock(&self.0);
            queue.pop_front();
            queue.extend((!written).then_some(entry));
            next = queue.front().cloned();
        }
    }
}
