//! Every command that loosens anything comes through here first, and leaves a receipt.

use std::path::Path;
use std::sync::Arc;

use miette::IntoDiagnostic;
use serde_json::Value;

use crate::gateway::{Deployment, Notary};
use crate::identity::{Draft, Keys};
use crate::json::Json;
use crate::store::Store;

/// The chain of acts that belong to no config.
pub(super) const MONITOR: &str = "monitor";
pub(super) const DEFAULT_TENANT: &str = "default";

pub(super) fn deployment(deployment: &Deployment, act: &str, details: Value) -> miette::Result<()> {
    record(&deployment.notary, &deployment.config.mandate.tenant, act, &details)
}

pub(super) fn monitor(store_dir: &Path, act: &str, details: Value) -> miette::Result<()> {
    let (store, keys) = (Store::open(store_dir).into_diagnostic()?, Keys::open(store_dir).into_diagnostic()?);
    record(&Notary::new(store, Arc::new(keys), MONITOR), DEFAULT_TENANT, act, &details)
}

fn record(notary: &Notary, tenant: &str, act: &str, details: &Value) -> miette::Result<()> {
    let draft = Draft::new("administration").with("act", act).with_value("details", Json::from(details));
    notary.record(tenant, draft).map(drop).into_diagnostic()
}
