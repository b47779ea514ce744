//! Every command that loosens anything comes through here first. It leaves a receipt and, once an
//! approver is enrolled, needs an administrator's signature.

use std::path::Path;

use miette::IntoDiagnostic;
use serde_json::Value;

use super::signer::Signer;
use crate::approvals::{ACCEPT_LOSS, ApprovalQueue};
use crate::deployment::Deployment;

pub(super) use crate::approvals::DEFAULT_TENANT;
pub(super) use crate::approvals::MONITOR;

pub(super) fn deployment(deployment: &Deployment, act: &str, details: Value) -> miette::Result<()> {
    deployment_as(deployment, &Signer::from_environment(), act, details)
}

pub(super) fn deployment_as(
    deployment: &Deployment,
    signer: &Signer,
    act: &str,
    details: Value,
) -> miette::Result<()> {
    record(&ApprovalQueue::of(deployment), signer, &deployment.config.mandate.tenant, act, &details)
}

/// For an act whose details hold a tenant's values. Its receipt goes into that tenant's chain.
pub(super) fn for_tenant(
    deployment: &Deployment,
    tenant: &str,
    act: &str,
    details: Value,
) -> miette::Result<()> {
    record(&ApprovalQueue::of(deployment), &Signer::from_environment(), tenant, act, &details)
}

pub(super) fn monitor(store_dir: &Path, act: &str, details: Value) -> miette::Result<()> {
    record(&ApprovalQueue::of_machine(store_dir)?, &Signer::from_environment(), DEFAULT_TENANT, act, &details)
}

pub(super) fn store_loss(queue: &ApprovalQueue, details: Value) -> miette::Result<()> {
    record(queue, &Signer::from_environment(), DEFAULT_TENANT, ACCEPT_LOSS, &details)
}

/// Has the config signed as it stands, if it needs that.
pub(super) fn config(deployment: &Deployment) -> miette::Result<()> {
    config_as(deployment, &Signer::from_environment())
}

pub(super) fn config_as(deployment: &Deployment, signer: &Signer) -> miette::Result<()> {
    let queue = ApprovalQueue::of(deployment);
    if queue.config_is_signed(&deployment.config)? {
        return Ok(());
    }
    let request = queue.config_request(&deployment.config)?;
    let proof = signer.obtain(&queue, &request)?;
    // One that was signed in the console is on file already.
    if !queue.config_is_signed(&deployment.config)? {
        queue.submit(&request).into_diagnostic()?;
        queue.approve(&request, &proof)?;
    }
    Ok(())
}

pub(super) fn record(
    queue: &ApprovalQueue,
    signer: &Signer,
    tenant: &str,
    act: &str,
    details: &Value,
) -> miette::Result<()> {
    let request = queue.command_request(tenant, act, details)?;
    queue.authorize(&request, || signer.obtain(queue, &request))
}
