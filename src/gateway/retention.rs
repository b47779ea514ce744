//! When the gateway carries out `[retention]`.

use std::sync::Arc;
use std::time::Duration;

use super::Gateway;
use crate::audit::Sweep;
use crate::config::Retention;
use crate::host;
use crate::store::blocking;

const CHECK_INTERVAL: Duration = Duration::from_secs(60 * 60);
const RETRY_INTERVAL: Duration = Duration::from_secs(60);
/// Between two batches, so that calls get the store's lock.
const PAUSE: Duration = Duration::from_millis(10);
const DAY_MS: i64 = 24 * 60 * 60 * 1000;

impl Gateway {
    /// Erases what has grown too old, for as long as it is awaited. Without `[retention]` it sets no timer.
    pub(crate) async fn keep_retention(self: Arc<Self>) {
        let mut reloaded = self.reloaded();
        loop {
            if self.config().retention.is_none() {
                let _ = reloaded.changed().await;
                continue;
            }
            let wait = match self.apply_retention(host::now_ms()).await {
                Ok(()) => CHECK_INTERVAL,
                Err(error) => {
                    tracing::warn!("`[retention]` was interrupted, and goes on in a minute: {error}");
                    RETRY_INTERVAL
                }
            };
            let _ = tokio::time::timeout(wait, reloaded.changed()).await;
        }
    }

    pub(super) async fn apply_retention(&self, now_ms: i64) -> crate::store::Result<()> {
        // Before the config is read, so that no later edit goes unnoticed.
        let reloaded = self.reloaded();
        let loaded = self.loaded();
        let Some(Retention { erase_after }) = loaded.deployment.config.retention else { return Ok(()) };
        // Whole days, so that all replicas agree, and a day's records go in one pass.
        let before_ms = now_ms.saturating_sub(erase_after.as_ms()).div_euclid(DAY_MS) * DAY_MS;
        // The pass ends when this future is dropped, so it never holds up the gateway's exit.
        let awaited = Arc::new(());
        let is_awaited = Arc::downgrade(&awaited);
        blocking(move || {
            let config = &loaded.deployment.config;
            let may_go_on = || {
                std::thread::sleep(PAUSE);
                is_awaited.strong_count() > 0
                    && reloaded.has_changed().is_ok_and(|has_changed| !has_changed)
                    && loaded.queue.config_is_signed(config).unwrap_or(false)
            };
            Sweep::run(&loaded.deployment.receipts, &config.mandate.tenant, before_ms, &may_go_on)
        })
        .await
    }
}
