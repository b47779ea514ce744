//! The gateway's part in bringing requests to their approvers.

use std::sync::Arc;
use std::time::Duration;

use super::{Gateway, blocking};
use crate::approvals::Sender;

/// How often the store is asked for events that are due, such as for answers that other processes took.
const POLL: Duration = Duration::from_secs(1);

impl Gateway {
    /// Applies each config's routes, and sends its webhooks' events. Without a webhook it sleeps until a reload.
    pub(crate) async fn keep_announcing(self: Arc<Self>) {
        let mut reloaded = self.reloaded();
        loop {
            let (queue, config) = (self.loaded().queue.clone(), self.config());
            queue.settings.endpoint_faults().for_each(|fault| tracing::error!("{fault}"));
            let routing = queue.clone();
            if let Err(error) = blocking(move || routing.follow_routes(&config)).await {
                tracing::warn!("waiting requests keep their approvers until their calls come again: {error}");
            }
            while queue.settings.has_webhook() && reloaded.has_changed().is_ok_and(|changed| !changed) {
                queue.send_events(Sender::Gateway).await;
                tokio::time::sleep(POLL).await;
            }
            if reloaded.changed().await.is_err() {
                return;
            }
        }
    }
}
