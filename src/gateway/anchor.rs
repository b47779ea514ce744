//! When the gateway anchors its chains of receipts.

use std::sync::Arc;

use super::Gateway;

impl Gateway {
    /// Anchors at the config's interval, for as long as it is awaited.
    pub(crate) async fn keep_anchoring(self: Arc<Self>) {
        let mut reloaded = self.reloaded();
        loop {
            while !self.config().audit.is_anchored() && reloaded.changed().await.is_ok() {}
            tokio::time::sleep(self.config().audit.anchor_every.0).await;
            self.anchor().await;
        }
    }

    pub(crate) async fn anchor(&self) {
        let deployment = self.loaded().deployment.clone();
        deployment.receipts.anchor(&deployment.config).await;
    }
}
