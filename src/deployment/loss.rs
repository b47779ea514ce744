//! Noticing that the store or the keys have been lost, and going on without them when a person says so.

use std::path::Path;
use std::sync::Arc;

use miette::{IntoDiagnostic, bail};

use super::Deployment;
use crate::audit::ReceiptWriter;
use crate::config::server::Template;
use crate::identity::{Keys, ReceiptBody};
use crate::json::Json;
use crate::store::{NotedHead, Store, StoreError};

impl Deployment {
    /// Fails if the store lacks a receipt of this deployment that this host has seen committed.
    pub(crate) fn check_nothing_lost(&self) -> miette::Result<()> {
        match self.store.lost_heads(&self.dir, Some(&self.id)).into_diagnostic()?.first() {
            Some(lost) => bail!("{}: {}", self.store, lost.as_lost()),
            None => Ok(()),
        }
    }

    /// Done when a gateway starts. One that is running goes on with its keys after a rotation elsewhere.
    pub(crate) fn claim_keys(&self) -> miette::Result<()> {
        self.store
            .check_keys(&self.keys, &self.dir)
            .and_then(|()| self.store.note_keys(&self.keys))
            .into_diagnostic()
    }

    /// What a gateway does before it relies on the records.
    pub(crate) fn prepare_records(&self) -> miette::Result<()> {
        self.check_nothing_lost()?;
        self.store.receipts().note_first_head(self.account(None)).into_diagnostic()?;
        self.try_recording_revocations();
        Ok(())
    }
}

/// What a state folder once had and its store or keys now lack.
pub(crate) struct Loss<'a> {
    /// The store as it is now.
    pub(crate) store: Store,
    pub(crate) keys: Arc<Keys>,
    /// The last known receipt of each chain that was cut short.
    pub(crate) heads: Vec<NotedHead>,
    /// Whether the keys are others than the store was written with.
    pub(crate) master_key: bool,
    /// Whether the store opens as this state folder's.
    opens: bool,
    dir: &'a Path,
    url: Option<&'a Template>,
}

impl<'a> Loss<'a> {
    /// `url` is the database that the config names.
    pub(crate) fn find(dir: &'a Path, url: Option<&'a Template>) -> miette::Result<Self> {
        let opens = Store::open_at(dir, url).is_ok();
        let store = Store::open_after_loss(dir, url).into_diagnostic()?;
        // Replicas cannot go on with new keys.
        let keys = if store.is_remote() { store.open_keys(dir) } else { Keys::open(dir).map_err(Into::into) };
        let keys = Arc::new(keys.into_diagnostic()?);
        if store.is_remote() {
            store.check_shared_keys(&keys, dir).into_diagnostic()?;
        }
        let heads = store.lost_heads(dir, None).into_diagnostic()?;
        let master_key = match store.check_keys(&keys, dir) {
            Err(StoreError::OtherKeys(_)) => true,
            checked => checked.map(|()| false).into_diagnostic()?,
        };
        Ok(Self { store, keys, heads, master_key, opens, dir, url })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.opens && self.heads.is_empty() && !self.master_key
    }

    /// Leaves a receipt in each chain that was cut short, and lets gateways start again.
    pub(crate) fn accept(self) -> crate::store::Result<()> {
        for lost in &self.heads {
            let details = Json::object([("last_known_receipt", Json::of(&lost.head))]);
            let body =
                ReceiptBody::Administration { act: "store accept", signature: None, details: Some(&details) };
            ReceiptWriter::new(self.store.clone(), Arc::clone(&self.keys), &lost.deployment)
                .record(&lost.tenant, body)?;
        }
        self.store.note_keys(&self.keys)?;
        self.store.accept_loss(self.dir, self.url, &self.heads)
    }
}
