//! When a provider's keys are fetched, and for how long they count. Only a token causes a fetch; there is no timer.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::ProviderError;
use super::discovery::{self, Metadata};
use crate::host::lock;
use crate::identity::KeySet;

/// Older keys are fetched again before they are used, so a key that was removed works for no longer than this.
const FRESH: Duration = Duration::from_secs(5 * 60);
/// How long they are used all the same while the provider is unavailable.
const USABLE: Duration = Duration::from_secs(60 * 60);
/// Anyone can send a token that names an unknown key. After a few fetches in a row, there is one in each interval.
const FETCH_INTERVAL: Duration = Duration::from_secs(5);
const FETCHES_IN_A_ROW: u32 = 5;

#[derive(Clone)]
pub(super) struct Published {
    pub(super) metadata: Arc<Metadata>,
    pub(super) keys: Arc<KeySet>,
    pub(super) fetched: Instant,
}

#[derive(Default)]
struct State {
    published: Option<Published>,
    /// Why the last fetch failed, if it did, and when it ended.
    failure: Option<(String, Instant)>,
    /// When the fetches so far would all have had their interval.
    rested: Option<Instant>,
}

impl State {
    fn younger_than(&self, age: Duration, now: Instant) -> Option<Published> {
        self.published.clone().filter(|published| now.duration_since(published.fetched) < age)
    }

    fn may_fetch(&mut self, now: Instant) -> bool {
        let rested = self.rested.unwrap_or(now).max(now) + FETCH_INTERVAL;
        let may = rested.duration_since(now) <= FETCH_INTERVAL * FETCHES_IN_A_ROW;
        if may {
            self.rested = Some(rested);
        }
        may
    }

    fn outcome(&self) -> Result<Published, ProviderError> {
        match (&self.failure, &self.published) {
            (Some((cause, _)), _) => Err(ProviderError::Unavailable(cause.clone())),
            (None, Some(published)) => Ok(published.clone()),
            (None, None) => Err(ProviderError::Unavailable("its keys have not been fetched".to_owned())),
        }
    }
}

pub(super) struct KeyCache {
    issuer: String,
    state: Mutex<State>,
    /// Held during a fetch, whose outcome then serves all who waited.
    fetching: tokio::sync::Mutex<()>,
}

impl KeyCache {
    /// One for each issuer in a process, so that loading an edited config loses no keys.
    pub(super) fn of(issuer: &str) -> Arc<Self> {
        static ALL: Mutex<BTreeMap<String, Arc<KeyCache>>> = Mutex::new(BTreeMap::new());
        let new = || {
            Arc::new(Self {
                issuer: issuer.to_owned(),
                state: Mutex::default(),
                fetching: Default::default(),
            })
        };
        Arc::clone(lock(&ALL).entry(issuer.to_owned()).or_insert_with(new))
    }

    pub(super) async fn current(self: &Arc<Self>) -> Result<Published, ProviderError> {
        self.current_at(Instant::now()).await
    }

    async fn current_at(self: &Arc<Self>, now: Instant) -> Result<Published, ProviderError> {
        let (usable, is_failing) = {
            let state = lock(&self.state);
            if let Some(fresh) = state.younger_than(FRESH, now) {
                return Ok(fresh);
            }
            (state.younger_than(USABLE, now), state.failure.is_some())
        };
        let fetch = self.fetch_unless_newer_than(None);
        match usable {
            // No call waits for a provider that failed the last time.
            Some(usable) if is_failing => Ok(usable),
            Some(usable) => Ok(fetch.await.unwrap_or(usable)),
            None => fetch.await,
        }
    }

    /// The latest keys, after a fetch if one is allowed. `known` is when those were fetched that did not do.
    ///
    /// The fetch starts at once in a task of its own, so that a client that hangs up does not cancel it for the others.
    pub(super) fn fetch_unless_newer_than(
        self: &Arc<Self>,
        known: Option<Instant>,
    ) -> impl Future<Output = Result<Published, ProviderError>> + use<> {
        let (cache, asked) = (Arc::clone(self), Instant::now());
        let task = tokio::spawn(async move {
            let _turn = cache.fetching.lock().await;
            let is_due = {
                let mut state = lock(&cache.state);
                let is_answered = state.failure.as_ref().is_some_and(|(_, ended)| *ended > asked)
                    || state.published.as_ref().is_some_and(|it| it.fetched > known.unwrap_or(asked));
                !is_answered && state.may_fetch(Instant::now())
            };
            if is_due {
                cache.keep(discovery::fetch(&cache.issuer).await);
            }
            lock(&cache.state).outcome()
        });
        async move { task.await.unwrap_or_else(|error| Err(ProviderError::Unavailable(error.to_string()))) }
    }

    fn keep(&self, fetched: Result<(Metadata, KeySet), String>) {
        let mut state = lock(&self.state);
        match fetched {
            Ok((metadata, keys)) => {
                let same = state.published.take().map(|it| it.keys).filter(|known| **known == keys);
                let keys = same.unwrap_or_else(|| Arc::new(keys));
                state.published =
                    Some(Published { metadata: Arc::new(metadata), keys, fetched: Instant::now() });
                if state.failure.take().is_some() {
                    tracing::info!("the identity provider is available again");
                }
            }
            Err(cause) => {
                if state.failure.as_ref().is_none_or(|(last, _)| *last != cause) {
                    tracing::warn!(
                        "the identity provider is unavailable: {}",
                        crate::text::printable(&cause)
                    );
                }
                state.failure = Some((cause, Instant::now()));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_few_fetches_in_a_row_there_is_one_in_each_interval() {
        let (mut state, start) = (State::default(), Instant::now());
        let mut fetches = |now| (0..100).filter(|_| state.may_fetch(now)).count();
        assert_eq!(fetches(start), 5);
        assert_eq!(fetches(start + FETCH_INTERVAL / 2), 0);
        assert_eq!(fetches(start + FETCH_INTERVAL), 1);
        assert_eq!(fetches(start + USABLE), 5);
    }

    #[tokio::test]
    async fn old_keys_are_fetched_again_and_outlast_the_provider_only_for_a_while() {
        // Every fetch fails, since this is no address.
        let cache = KeyCache::of("unavailable");
        assert!(matches!(cache.current().await, Err(ProviderError::Unavailable(_))));
        cache.keep(Ok((Metadata::default(), KeySet::read(br#"{"keys": []}"#).unwrap())));
        let (start, has_tried) = (Instant::now(), || lock(&cache.state).failure.is_some());
        assert!(cache.current_at(start + FRESH / 2).await.is_ok() && !has_tried());
        assert!(cache.current_at(start + FRESH).await.is_ok() && has_tried());
        assert!(cache.current_at(start + USABLE / 2).await.is_ok());
        assert!(matches!(cache.current_at(start + USABLE).await, Err(ProviderError::Unavailable(_))));
    }
}
