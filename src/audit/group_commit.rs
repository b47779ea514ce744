//! Committing the changes of concurrent calls together, so that they share one lock and one flush.
//!
//! Nobody waits for company: a group is whatever queued up for a tenant's chain during the commit before it.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::{Arc, Mutex};

use tokio::sync::oneshot;

use super::{ReceiptWriter, Transaction};
use crate::host;
use crate::store::{Durability, Result, StoreError};

/// The most changes in one transaction, which other processes have to wait for.
const MAX_GROUP: usize = 32;

/// One call's part of a transaction. It sees the changes that came before it in the group.
pub(crate) trait Change: Send + 'static {
    type Written: Send;
    type Outcome: Send;
    const DURABILITY: Durability;

    /// Runs again if the transaction was rolled back because another change in it failed.
    fn write(&mut self, tx: &Transaction) -> Result<Self::Written>;

    /// Runs once, even if the caller has stopped waiting. It gets `Ok` only if the change has been committed.
    fn finish(self, written: Result<Self::Written>) -> Self::Outcome;
}

/// A [`Change`] of any type, and the way to its caller.
trait Queued: Send {
    fn durability(&self) -> Durability;

    fn write(&mut self, tx: &Transaction) -> Result<()>;

    fn finish(self: Box<Self>, committed: Result<()>);
}

struct Entry<C: Change> {
    change: C,
    written: Option<C::Written>,
    caller: oneshot::Sender<C::Outcome>,
}

impl<C: Change> Queued for Entry<C> {
    fn durability(&self) -> Durability {
        C::DURABILITY
    }

    fn write(&mut self, tx: &Transaction) -> Result<()> {
        self.written = Some(self.change.write(tx)?);
        Ok(())
    }

    fn finish(self: Box<Self>, committed: Result<()>) {
        let Self { change, written, caller } = *self;
        drop(caller.send(change.finish(committed.and_then(|()| written.ok_or_else(abandoned)))));
    }
}

fn abandoned() -> StoreError {
    io::Error::other("a transaction was abandoned").into()
}

type Queue = VecDeque<Box<dyn Queued>>;

/// By tenant. A queue exists just as long as its [`Committer`]. Each entry is a call under way, which bounds it.
#[derive(Default)]
pub(super) struct Queues(Mutex<HashMap<String, Queue>>);

impl ReceiptWriter {
    /// Commits `change` with those of other calls. If the caller `is_alone` in this process and no lock has to be
    /// waited for, it commits on its own thread, which is quicker than waking another.
    pub(crate) async fn commit<C: Change>(
        self: &Arc<Self>,
        tenant: String,
        is_alone: bool,
        change: C,
    ) -> Result<C::Outcome> {
        let (caller, outcome) = oneshot::channel();
        if let Some(mut committer) = self.enqueue(tenant, Box::new(Entry { change, written: None, caller })) {
            if is_alone {
                committer.commit_group(false);
            }
            if committer.has_work() {
                tokio::task::spawn_blocking(move || committer.run());
            }
        }
        outcome.await.map_err(|_| abandoned())
    }

    /// Gives the queue's committer, if it had none.
    fn enqueue(self: &Arc<Self>, tenant: String, entry: Box<dyn Queued>) -> Option<Committer> {
        let mut queues = host::lock(&self.queues.0);
        if let Some(queue) = queues.get_mut(&tenant) {
            queue.push_back(entry);
            return None;
        }
        queues.insert(tenant.clone(), Queue::from([entry]));
        Some(Committer { receipts: Arc::clone(self), tenant, to_retry: 0, is_done: false })
    }
}

/// Works through one tenant's queue.
struct Committer {
    receipts: Arc<ReceiptWriter>,
    tenant: String,
    /// How many at the front of the queue were in a group that failed. Each gets a transaction of its own.
    to_retry: usize,
    is_done: bool,
}

impl Committer {
    fn run(mut self) {
        while self.has_work() {
            self.commit_group(true);
        }
    }

    /// Removes the queue if it is empty.
    fn has_work(&mut self) -> bool {
        let mut queues = host::lock(&self.receipts.queues.0);
        self.is_done = queues.get(&self.tenant).is_none_or(Queue::is_empty);
        if self.is_done {
            queues.remove(&self.tenant);
        }
        !self.is_done
    }

    fn with_queue<T: Default>(&self, visit: impl FnOnce(&mut Queue) -> T) -> T {
        host::lock(&self.receipts.queues.0).get_mut(&self.tenant).map(visit).unwrap_or_default()
    }

    /// The changes at the front of the queue for which a commit of this durability is enough.
    fn take_group(&self, durability: Durability) -> Queue {
        let most = if self.to_retry > 0 { 1 } else { MAX_GROUP };
        self.with_queue(|queue| {
            let fitting =
                queue.iter().take(most).take_while(|entry| entry.durability() <= durability).count();
            queue.drain(..fitting).collect()
        })
    }

    fn commit_group(&mut self, may_wait: bool) {
        // SQLite must be told before the transaction begins.
        let needed =
            self.with_queue(|queue| queue.iter().take(MAX_GROUP).map(|entry| entry.durability()).max());
        let durability = needed.unwrap_or(Durability::PowerLoss);
        let (mut group, mut reached_commit) = (Queue::new(), false);
        let write = |tx: &Transaction| {
            // Only now, so that those who came while the lock was awaited are in it.
            group = self.take_group(durability);
            group.iter_mut().try_for_each(|entry| entry.write(tx))?;
            if group.len() > 1 {
                tx.check_changes()?;
            }
            reached_commit = true;
            Ok(())
        };
        let committed = if may_wait {
            self.receipts.transact(&self.tenant, durability, write)
        } else {
            self.receipts.try_transact(&self.tenant, durability, write)
        };
        self.to_retry = self.to_retry.saturating_sub(1);
        match committed {
            Ok(()) => group.into_iter().for_each(|entry| entry.finish(Ok(()))),
            Err(_) if group.is_empty() && !may_wait => {}
            // No transaction could begin, and those who are queued would only wait as long again.
            Err(error) if group.is_empty() => {
                self.to_retry = 0;
                fail(self.with_queue(std::mem::take), &error);
            }
            // Nothing was committed, and the fault may be one change's alone.
            Err(_) if group.len() > 1 && !reached_commit => {
                self.to_retry = group.len();
                self.with_queue(|queue| group.into_iter().rev().for_each(|entry| queue.push_front(entry)));
            }
            // A commit that failed may have taken effect, so it is never tried again.
            Err(error) => fail(group, &error),
        }
    }
}

fn fail(group: Queue, error: &StoreError) {
    for entry in group {
        entry.finish(Err(io::Error::other(error.to_string()).into()));
    }
}

/// If its thread panics or never starts, the callers get an error and the next change gets a new committer.
impl Drop for Committer {
    fn drop(&mut self) {
        if !self.is_done {
            let queue = host::lock(&self.receipts.queues.0).remove(&self.tenant);
            fail(queue.unwrap_or_default(), &abandoned());
        }
    }
}

#[cfg(test)]
mod tests;
