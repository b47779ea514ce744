//! Writes events to the store in batches, on a thread of its own, so that no call waits for the disk.
//!
//! The gateway and the monitor each supply a [`Sink`], which says what is written and what a full queue does.

use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::host;
use crate::store::{Result, StoreError};

/// A batch that the store refuses is tried again this often, for this long, and then given up.
const RETRY_PAUSE: Duration = Duration::from_millis(500);
const RETRY_FOR: Duration = Duration::from_secs(60);

/// What happens when the queue is past its limits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Overflow {
    /// Every item is queued, and [`Writer::make_room`] holds new work back until the queue is written.
    Wait,
    /// New items go to [`Sink::give_up`]. Nobody waits.
    Drop,
}

pub(crate) trait Sink: Send + Sync + 'static {
    type Item: Send;
    const OVERFLOW: Overflow;
    const MAX_ITEMS: u64;
    const MAX_BYTES: usize;
    /// How long items gather, so that one transaction holds many.
    const BATCH_DELAY: Duration;

    /// Writes a batch, which may be empty, and leaves in it whatever was not written.
    fn write(&self, batch: &mut Vec<Self::Item>) -> Result<()>;

    /// Removes the items that may be lost. Any that it leaves of a refused batch are tried again.
    fn give_up(&self, items: &mut Vec<Self::Item>);
}

struct Queue<T> {
    items: Vec<T>,
    /// Of these items, and of those in the batch.
    bytes: usize,
    /// How many items have been queued so far, and how many of them have been written or given up.
    submitted: u64,
    finished: u64,
    /// Whether the thread should write now, and even with nothing queued.
    is_urgent: bool,
    /// Why the last write failed, until one succeeds.
    failure: Option<String>,
}

/// The items that have left the queue and are not written yet.
pub(crate) struct Batch<T> {
    items: Vec<T>,
    refused_since: Option<Instant>,
}

pub(crate) struct Writer<S: Sink> {
    pub(crate) sink: S,
    queue: Mutex<Queue<S::Item>>,
    changed: Condvar,
    /// It is parked while there is nothing to write.
    thread: OnceLock<Thread>,
    /// Held while it is written, so that batches keep their order.
    batch: Mutex<Batch<S::Item>>,
}

impl<S: Sink> Writer<S> {
    pub(crate) fn start(sink: S) -> io::Result<Arc<Self>> {
        let queue =
            Queue { items: Vec::new(), bytes: 0, submitted: 0, finished: 0, is_urgent: false, failure: None };
        let writer = Arc::new(Self {
            sink,
            queue: Mutex::new(queue),
            changed: Condvar::new(),
            thread: OnceLock::new(),
            batch: Mutex::new(Batch { items: Vec::new(), refused_since: None }),
        });
        let weak = Arc::downgrade(&writer);
        let thread =
            thread::Builder::new().name("event writer".to_owned()).spawn(move || Self::run(&weak))?;
        writer.thread.get_or_init(|| thread.thread().clone());
        Ok(writer)
    }

    fn unpark(&self) {
        self.thread.get().into_iter().for_each(Thread::unpark);
    }

    /// Queues an item that takes about `bytes` of memory, and returns its number for [`Self::is_finished`].
    pub(crate) fn submit(&self, item: S::Item, bytes: usize) -> Option<u64> {
        let mut queue = host::lock(&self.queue);
        if S::OVERFLOW == Overflow::Drop && Self::is_full(&queue) {
            self.sink.give_up(&mut vec![item]);
            // The sink may have the loss to record.
            queue.is_urgent = true;
            self.unpark();
            return None;
        }
        queue.items.push(item);
        queue.bytes += bytes;
        queue.submitted += 1;
        if queue.items.len() == 1 {
            self.unpark();
        }
        Some(queue.submitted)
    }

    fn is_full(queue: &Queue<S::Item>) -> bool {
        queue.submitted - queue.finished > S::MAX_ITEMS || queue.bytes > S::MAX_BYTES
    }

    /// Waits, if the queue is full, until it has been written.
    pub(crate) async fn make_room(self: &Arc<Self>) {
        if Self::is_full(&host::lock(&self.queue)) {
            let writer = Arc::clone(self);
            let _ = tokio::task::spawn_blocking(move || writer.write_now()).await;
        }
    }

    pub(crate) fn is_finished(&self, number: u64) -> bool {
        host::lock(&self.queue).finished >= number
    }

    pub(crate) fn waiting_bytes(&self) -> usize {
        host::lock(&self.queue).bytes
    }

    /// Why the last write failed, until one succeeds.
    pub(crate) fn failure(&self) -> Option<String> {
        host::lock(&self.queue).failure.clone()
    }

    /// Waits until all that was submitted is written, the store fails, or `timeout` passes. True in the first case.
    pub(crate) fn flush(&self, timeout: Duration) -> bool {
        let mut queue = host::lock(&self.queue);
        let target = queue.submitted;
        if queue.finished < target && queue.failure.is_none() {
            queue.is_urgent = true;
            self.changed.notify_all();
            self.unpark();
        }
        self.wait(queue, timeout, |queue| queue.finished < target && queue.failure.is_none()).finished
            >= target
    }

    /// Writes all that was submitted, on the caller's thread.
    pub(crate) fn write_now(&self) -> Result<()> {
        let mut batch = host::lock(&self.batch);
        let mut queue = host::lock(&self.queue);
        batch.items.append(&mut queue.items);
        queue.is_urgent = false;
        let (bytes, submitted) = (queue.bytes, queue.submitted);
        let holds_callers_back = S::OVERFLOW == Overflow::Wait && Self::is_full(&queue);
        drop(queue);

        let outcome = self.sink.write(&mut batch.items);
        let is_finished = outcome.is_ok()
            || holds_callers_back
            || batch.refused_since.get_or_insert_with(Instant::now).elapsed() > RETRY_FOR;
        if is_finished {
            batch.refused_since = None;
            if !batch.items.is_empty() {
                tracing::error!("events were lost, because the store did not take them in time");
                self.sink.give_up(&mut batch.items);
            }
        }

        let mut queue = host::lock(&self.queue);
        if is_finished {
            queue.bytes -= bytes;
            queue.finished = submitted;
        }
        Self::report(&mut queue, outcome.as_ref().err());
        self.changed.notify_all();
        outcome.inspect_err(|_| self.unpark())
    }

    fn report(queue: &mut Queue<S::Item>, error: Option<&StoreError>) {
        match (std::mem::replace(&mut queue.failure, error.map(ToString::to_string)), error) {
            (None, Some(error)) => {
                tracing::error!("degraded: {error}. Events wait until the store takes them")
            }
            (Some(_), None) => tracing::info!("the store works again"),
            _ => {}
        }
    }

    fn run(writer: &Weak<Self>) {
        while let Some(writer) = writer.upgrade() {
            let queue = host::lock(&writer.queue);
            if queue.items.is_empty() && !queue.is_urgent && queue.failure.is_none() {
                drop(queue);
                drop(writer);
                thread::park();
                continue;
            }
            drop(writer.wait(queue, S::BATCH_DELAY, |queue| !queue.is_urgent));
            if writer.write_now().is_err() {
                thread::sleep(RETRY_PAUSE);
            }
        }
    }

    fn wait<'a>(
        &self,
        queue: MutexGuard<'a, Queue<S::Item>>,
        timeout: Duration,
        keep_waiting: impl FnMut(&mut Queue<S::Item>) -> bool,
    ) -> MutexGuard<'a, Queue<S::Item>> {
        self.changed
            .wait_timeout_while(queue, timeout, keep_waiting)
            .unwrap_or_else(PoisonError::into_inner)
            .0
    }
}

impl<S: Sink> Drop for Writer<S> {
    fn drop(&mut self) {
        // The thread had not yet woken for these, and now only ends.
        if !host::lock(&self.queue).items.is_empty() {
            drop(self.write_now());
        }
        self.unpark();
    }
}

#[cfg(test)]
impl<S: Sink> Writer<S> {
    /// Nothing is written while the guard lives.
    pub(crate) fn stall(&self) -> MutexGuard<'_, Batch<S::Item>> {
        host::lock(&self.batch)
    }

    pub(crate) fn with_queued<R>(&self, visit: impl FnOnce(&mut Vec<S::Item>) -> R) -> R {
        visit(&mut host::lock(&self.queue).items)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use super::*;

    #[derive(Default)]
    struct Numbers {
        is_down: AtomicBool,
        written: Mutex<Vec<u8>>,
    }

    impl Sink for Numbers {
        type Item = u8;
        const OVERFLOW: Overflow = Overflow::Wait;
        const MAX_ITEMS: u64 = 3;
        const MAX_BYTES: usize = 100;
        const BATCH_DELAY: Duration = Duration::from_secs(3600);

        fn write(&self, batch: &mut Vec<u8>) -> Result<()> {
            if self.is_down.load(Ordering::SeqCst) {
                return Err(io::Error::other("down").into());
            }
            host::lock(&self.written).append(batch);
            Ok(())
        }

        /// Odd numbers must not be lost.
        fn give_up(&self, items: &mut Vec<u8>) {
            items.retain(|number| number % 2 == 1);
        }
    }

    /// What gets written when the store refuses once, after `count` items, and one more follows.
    fn written_after_a_refusal(count: u8) -> Vec<u8> {
        let writer = Writer::start(Numbers { is_down: true.into(), ..Numbers::default() }).unwrap();
        (0..count).for_each(|number| _ = writer.submit(number, 1));
        assert!(writer.write_now().is_err() && writer.failure().is_some());
        writer.sink.is_down.store(false, Ordering::SeqCst);
        let last = writer.submit(count, 1).unwrap();
        writer.write_now().unwrap();
        assert!(writer.is_finished(last) && writer.failure().is_none() && writer.waiting_bytes() == 0);
        host::lock(&writer.sink.written).clone()
    }

    #[test]
    fn a_refused_batch_is_written_later_and_in_order() {
        assert_eq!(written_after_a_refusal(3), [0, 1, 2, 3]);
    }

    #[test]
    fn a_full_queue_that_the_store_refuses_keeps_only_what_must_not_be_lost() {
        assert_eq!(written_after_a_refusal(4), [1, 3, 4]);
    }
}
