//! Sending a request's two events to its webhook.
//!
//! They are queued in the transaction that files or answers the request, so any gateway of the deployment can send
//! them, also after a restart. An event may arrive twice, and then has the same `webhook-id`.

use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use super::ApprovalQueue;
use super::announcement::{Announcement, Answer, Ending};
use crate::audit::Transaction;
use crate::host;
use crate::identity::Request;
use crate::store::{AnnouncementRow, Result, blocking};
use crate::text::head;
use crate::webhook::Endpoint;

/// The pause after each failed attempt, in seconds. After one more the event is given up.
const PAUSES: [i64; 8] = [2, 5, 20, 60, 300, 1800, 4 * 3600, 20 * 3600];
/// How long an event that is being sent is left to its sender, who may have died.
const CLAIM_MS: i64 = 30_000;
const PARALLEL_SENDS: usize = 8;

/// Who sends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sender {
    /// Its config is the one in force.
    Gateway,
    /// Its config may be unsigned and its environment anyone's, so it sends only where the gateway would have.
    Command,
}

#[derive(Serialize, Deserialize)]
struct Queued {
    announcement: Announcement,
    /// A keyed hash of the webhook's address and secret, as the gateway knew them.
    endpoint: Option<String>,
}

impl ApprovalQueue {
    fn fingerprint(&self, endpoint: &Endpoint) -> String {
        self.seal.pseudonym(&endpoint.identity())
    }

    pub(super) fn queue_announcement(&self, tx: &Transaction, request: &Request) -> Result<()> {
        let Some(endpoint) = self.settings.endpoint(request.route_name()) else { return Ok(()) };
        let Some(announcement) = Announcement::of(request, self.settings.console.origin()) else {
            return Ok(());
        };
        let endpoint = endpoint.ok().map(|endpoint| self.fingerprint(&endpoint));
        let body = serde_json::to_string(&Queued { announcement, endpoint })?;
        let seal = self.seal.seal(&format!("announcement\0{}\0{body}", request.id));
        tx.add_announcement(&request.id, &body, &seal, request.expires_ms)
    }

    pub(super) fn queue_answer(
        &self,
        tx: &Transaction,
        request: &str,
        state: Ending,
        by: Option<&str>,
    ) -> Result<()> {
        let answer = Answer { state, by: by.map(str::to_owned), time_ms: Some(host::now_ms()) };
        let answer = serde_json::to_string(&answer)?;
        tx.announce_answer(
            request,
            &format!("{} {answer}", self.seal.seal(&format!("answer\0{request}\0{answer}"))),
        )
    }

    /// Only a sealed answer is a yes or a no.
    fn answer_in(&self, row: &AnnouncementRow) -> Answer {
        let unanswered = |state| Answer { state, by: None, time_ms: None };
        let Some(stored) = &row.answer else { return unanswered(Ending::Expired) };
        let is_sealed = |(seal, answer): &(&str, &str)| {
            self.seal.has_sealed(&format!("answer\0{}\0{answer}", row.request), seal)
        };
        let sealed = stored.split_once(' ').filter(is_sealed);
        sealed.and_then(|(_, answer)| serde_json::from_str(answer).ok()).unwrap_or(unanswered(Ending::Closed))
    }

    /// Starts to send what is due, if a runtime is at hand.
    pub(crate) fn send_events_soon(&self, sender: Sender) {
        if let (true, Ok(runtime)) = (self.settings.has_webhook(), tokio::runtime::Handle::try_current()) {
            let queue = self.clone();
            runtime.spawn(async move { queue.send_events(sender).await });
        }
    }

    /// Tries each event that is due.
    pub(crate) async fn send_events(&self, sender: Sender) {
        let mut has_more = self.settings.has_webhook();
        while has_more {
            let queue = self.clone();
            let due = blocking(move || {
                queue.store.approvals().due_announcements(&queue.deployment, host::now_ms())
            });
            // Calls and the readiness probe report a store that is away.
            let Ok(due) = due.await else { return };
            let sends = stream::iter(due).map(|row| self.send(row, sender)).buffer_unordered(PARALLEL_SENDS);
            let outcomes: Vec<_> = sends.collect().await;
            outcomes
                .iter()
                .filter_map(|outcome| outcome.as_ref().err())
                .for_each(|error| tracing::warn!("{error}"));
            has_more = outcomes.iter().any(|outcome| matches!(outcome, Ok(true)));
        }
    }

    /// Says whether the event is done with.
    async fn send(&self, row: AnnouncementRow, sender: Sender) -> Result<bool> {
        let is_sealed =
            self.seal.has_sealed(&format!("announcement\0{}\0{}", row.request, row.body), &row.seal);
        let queued = serde_json::from_str::<Queued>(&row.body).ok().filter(|_| is_sealed);
        let endpoint =
            queued.as_ref().and_then(|it| self.settings.endpoint(it.announcement.route.as_deref()));
        let own = endpoint.iter().flatten().next().map(|endpoint| self.fingerprint(endpoint));
        if sender == Sender::Command && (own.is_none() || queued.as_ref().is_none_or(|it| it.endpoint != own))
        {
            return Ok(false);
        }
        let store = self.store.clone();
        let claim =
            move || Ok(store.approvals().claim_announcement(&row, host::now_ms() + CLAIM_MS)?.then_some(row));
        let Some(row) = blocking(claim).await? else { return Ok(false) };

        let (mut pause, mut is_taken) = (None, false);
        if let Some((queued, endpoint)) = queued.zip(endpoint) {
            let answer = row.is_announced.then(|| self.answer_in(&row));
            let id = format!(
                "msg_{}_{}",
                head(&row.seal, 24),
                if row.is_announced { "answered" } else { "requested" }
            );
            let sent = match endpoint {
                Ok(endpoint) => endpoint.send(&id, queued.announcement.event(answer.as_ref())).await,
                Err(cause) => Err(cause.into()),
            };
            is_taken = sent.is_ok();
            if let Err(cause) = sent {
                pause = usize::try_from(row.attempts).ok().and_then(|attempts| PAUSES.get(attempts));
                let next =
                    pause.map_or("it is given up".to_owned(), |pause| format!("trying again in {pause} s"));
                // The URL is often a secret, so it is never logged.
                tracing::warn!(
                    "the webhook did not take an event of request {}: {cause}; {next}",
                    row.request
                );
            }
        }
        let (store, request) = (self.store.clone(), row.request.clone());
        let is_done = blocking(move || match pause {
            Some(pause) => {
                store.approvals().retry_announcement(&row, host::now_ms() + pause * 1000).map(|()| false)
            }
            None => store.approvals().advance_announcement(&row).map(|()| true),
        })
        .await?;
        if is_taken && sender == Sender::Gateway {
            tracing::info!("the webhook took the event of request {request}");
        }
        Ok(is_done)
    }
}
