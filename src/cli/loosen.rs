//! Every command that loosens anything comes through here first. It leaves a receipt and, once an
//! approver is enrolled, needs an administrator's signature.

use std::path::Path;

use miette::IntoDiagnostic;
use serde_json::Value;

use super::signer::Signer;
use crate::gateway::{Deployment, Desk};
use crate::identity::Subject;
use crate::json::Json;

pub(super) use crate::gateway::{DEFAULT_TENANT, MONITOR};

pub(super) fn deployment(deployment: &Deployment, act: &str, details: Value) -> miette::Result<()> {
    record(&Desk::of(deployment), &deployment.config.mandate.tenant, act, &details)
}

pub(super) fn monitor(store_dir: &Path, act: &str, details: Value) -> miette::Result<()> {
    record(&Desk::of_machine(store_dir)?, DEFAULT_TENANT, act, &details)
}

/// Has the config signed as it stands, if it needs that.
pub(super) fn config(deployment: &Deployment) -> miette::Result<()> {
    config_as(deployment, &Signer::from_environment())
}

pub(super) fn config_as(deployment: &Deployment, signer: &Signer) -> miette::Result<()> {
    let desk = Desk::of(deployment);
    if desk.config_is_signed(&deployment.config)? {
        return Ok(());
    }
    let request = desk.config_request(&deployment.config)?;
    let proof = signer.obtain(&desk, &request)?;
    // One that was signed in the console is on file already.
    if !desk.config_is_signed(&deployment.config)? {
        desk.submit(&request).into_diagnostic()?;
        desk.approve(&request, &proof)?;
    }
    Ok(())
}

fn record(desk: &Desk, tenant: &str, act: &str, details: &Value) -> miette::Result<()> {
    let subject = Subject::Command { act: act.to_owned(), details: Json::from(details) };
    let request = desk.draft(tenant, subject).into_diagnostic()?;
    let is_guarded = desk.roster().into_diagnostic()?.is_guarded();
    let proof = is_guarded.then(|| Signer::from_environment().obtain(desk, &request)).transpose()?;
    desk.record_command(&request, proof.as_ref())
}
