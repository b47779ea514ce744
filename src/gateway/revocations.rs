//! Ending the streams and long requests of a mandate that has been revoked.
//!
//! One task reads the deployment's revocations for all that wait, and only while any does.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::sleep;

use super::Gateway;
use crate::decide::{Denial, DenialCode, VerifiedMandate};
use crate::deployment::Deployment;
use crate::host::lock;
use crate::store::{blocking, stops_of};

/// How often the revocations are read. A request that is over sooner never waits for them.
pub(crate) const REVOCATION_POLL: Duration = Duration::from_millis(250);

/// In order.
type Stops = watch::Receiver<Vec<String>>;

#[derive(Default)]
pub(super) struct Revocations(Mutex<Weak<Stops>>);

impl Revocations {
    fn follow(&self, deployment: &Deployment) -> Arc<Stops> {
        let mut shared = lock(&self.0);
        shared.upgrade().unwrap_or_else(|| {
            let (sender, stops) = watch::channel(Vec::new());
            tokio::spawn(poll(deployment.clone(), sender));
            let stops = Arc::new(stops);
            *shared = Arc::downgrade(&stops);
            stops
        })
    }
}

async fn poll(deployment: Deployment, sender: watch::Sender<Vec<String>>) {
    while !sender.is_closed() {
        let (store, id) = (deployment.store.clone(), deployment.id.clone());
        // While the store cannot be read no call runs, and the calls report that.
        if let Ok(now) = blocking(move || store.ledger().stops(&id)).await {
            sender.send_if_modified(|known| std::mem::replace(known, now) != *known);
        }
        sleep(REVOCATION_POLL).await;
    }
}

impl Gateway {
    /// The refusal for a mandate that has been revoked since it was authenticated.
    pub(crate) async fn revocation_of(&self, mandate: &VerifiedMandate) -> Option<Denial> {
        let in_force = self.loaded().mandates.in_force(mandate.clone()).await;
        in_force.err().filter(|denial| denial.code == DenialCode::MandateRevoked)
    }

    /// Completes once the mandate has been revoked, by any process. Without one it never does.
    pub(crate) async fn revoked(&self, mandate: Option<&VerifiedMandate>) -> Denial {
        let Some(mandate) = mandate else { return std::future::pending().await };
        sleep(REVOCATION_POLL).await;
        let (shared, own) = (self.revocations.follow(&self.loaded().deployment), stops_of(mandate));
        let mut stops = Stops::clone(&shared);
        loop {
            drop(stops.wait_for(|all| own.iter().any(|stop| all.binary_search(stop).is_ok())).await);
            // What was read a moment ago may have been lifted since.
            if let Some(denial) = self.revocation_of(mandate).await {
                return denial;
            }
            sleep(REVOCATION_POLL).await;
        }
    }
}
