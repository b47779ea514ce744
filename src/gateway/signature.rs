//! Stopping a running gateway once its config's signature no longer counts.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::reload::LoadedConfig;
use super::{Gateway, store_failed};
use crate::approvals::Standing;
use crate::config::Config;
use crate::decide::{Denial, DenialCode, VerifiedMandate};

/// How long a call waits for a signed version to take the place of one that was withdrawn.
const MAX_RELOAD_WAIT: Duration = Duration::from_secs(5);

/// What a call runs under.
pub(super) struct Authority {
    pub(super) loaded: Arc<LoadedConfig>,
    pub(super) mandate: Result<VerifiedMandate, Denial>,
    pub(super) signature: Result<(), Denial>,
}

enum Finding {
    Holds,
    Withdrawn { has_successor: bool },
}

impl Gateway {
    pub(super) async fn authority(&self, token: Option<&str>) -> Authority {
        let mut may_wait = true;
        loop {
            let loaded = self.loaded();
            // This also reads the count that tells whether the signature must be checked again.
            let mandate = loaded.mandates.of_call(token).await;
            let signature = match loaded.check_signature().await {
                Ok(Finding::Holds) => Ok(()),
                Ok(Finding::Withdrawn { has_successor: true }) if std::mem::take(&mut may_wait) => {
                    let mut reloaded = self.reloaded();
                    if Arc::ptr_eq(&loaded, &self.loaded()) {
                        let _ = tokio::time::timeout(MAX_RELOAD_WAIT, reloaded.changed()).await;
                    }
                    continue;
                }
                Ok(Finding::Withdrawn { .. }) => Err(Denial::new(
                    DenialCode::ConfigWithdrawn,
                    "the signature on this gateway's config was withdrawn, or its signer removed, so nothing runs \
                     until an administrator signs it; tell the person",
                )),
                Err(error) => Err(store_failed(error)),
            };
            return Authority { loaded, mandate, signature };
        }
    }
}

impl LoadedConfig {
    /// `changes` is the store's count of signature changes. A config that was loaded before anyone was enrolled goes on
    /// until it has been signed and withdrawn.
    pub(super) fn is_withdrawn(&self, changes: i64) -> miette::Result<bool> {
        if self.was_checked_at(changes) {
            return Ok(false);
        }
        let is_withdrawn = self.queue.config_standing(&self.deployment.config)? == Standing::Withdrawn;
        if !is_withdrawn {
            self.signature_checked_at.fetch_max(changes, Ordering::SeqCst);
        }
        Ok(is_withdrawn)
    }

    fn was_checked_at(&self, changes: i64) -> bool {
        changes <= self.signature_checked_at.load(Ordering::SeqCst)
    }

    async fn check_signature(self: &Arc<Self>) -> miette::Result<Finding> {
        let changes = self.deployment.store.approvals().signature_changes_seen();
        if self.was_checked_at(changes) {
            return Ok(Finding::Holds);
        }
        let loaded = Arc::clone(self);
        let check = move || -> miette::Result<Finding> {
            if !loaded.is_withdrawn(changes)? {
                return Ok(Finding::Holds);
            }
            let (queue, config) = (&loaded.queue, &loaded.deployment.config);
            // This also puts the version on the disk before the administrators, if it is not signed.
            let on_disk = Config::load(&config.path).and_then(|on_disk| queue.require_signed(&on_disk));
            let has_successor = on_disk.inspect_err(|error| tracing::error!("no call runs: {error}")).is_ok();
            Ok(Finding::Withdrawn { has_successor })
        };
        tokio::task::spawn_blocking(check).await.map_err(|error| miette::miette!("{error}"))?
    }
}
