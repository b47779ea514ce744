//! Which tenant's records a viewer is shown.

use serde::Deserialize;
use serde_json::json;

use super::sign_in::Viewer;
use super::{ApiError, Console, Reply};
use crate::approvals::DEFAULT_TENANT;
use crate::audit::StoredChain;

pub(super) struct Tenants {
    pub(super) tenant: String,
    /// All that the viewer could choose.
    pub(super) all: Vec<String>,
}

impl Tenants {
    /// Fails if the viewer may not see the tenant that was asked for.
    pub(super) fn of(console: &Console, viewer: &Viewer, asked: Option<String>) -> Result<Self, ApiError> {
        let queue = &console.queue;
        let own = console.deployment.as_ref().map_or(DEFAULT_TENANT, |it| &it.config.mandate.tenant);
        let mut all = queue.store.receipts().tenants(&queue.deployment)?;
        // A chain that was deleted whole must stay on the page, to be reported.
        all.extend(
            queue.store.lost_heads(&queue.dir, Some(&queue.deployment))?.into_iter().map(|it| it.tenant),
        );
        all.sort();
        all.dedup();
        all.retain(|tenant| tenant != own);
        all.insert(0, own.to_owned());
        all.retain(|tenant| viewer.sees(tenant) && (viewer.sees_all() || console.deployment.is_some()));
        let chosen = all.iter().find(|tenant| asked.as_ref().is_none_or(|asked| asked == *tenant)).cloned();
        let tenant =
            chosen.ok_or_else(|| ApiError::refused("There are no records here of a tenant of yours."))?;
        Ok(Self { tenant, all })
    }

    pub(super) fn chain(&self, console: &Console) -> StoredChain {
        let queue = &console.queue;
        StoredChain {
            store: queue.store.clone(),
            dir: queue.dir.clone(),
            deployment: queue.deployment.clone(),
            tenant: self.tenant.clone(),
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Asked {
    tenant: Option<String>,
}

pub(super) fn list(console: &Console, viewer: &Viewer, asked: Asked) -> Reply {
    let Tenants { tenant, all } = Tenants::of(console, viewer, asked.tenant)?;
    Ok(json!({"tenant": tenant, "tenants": all}))
}
