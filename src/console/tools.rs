//! What servers have changed in their tools, and accepting or refusing that.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::acts::Authorizer;
use super::sign_in::Viewer;
use super::{ApiError, Console, Reply};
use crate::config::server::ServerConfig;
use crate::deployment::Deployment;
use crate::mcp::review::{Changes, Review, report};
use crate::store::Pin;

pub(super) fn list(console: &Console, viewer: &Viewer, _: IgnoredAny) -> Reply {
    viewer.must_see_all()?;
    let deployment = console.deployment()?;
    let of_server = |server: &ServerConfig| {
        let pins = deployment.store.pins().of_server(&deployment.id, &server.name)?;
        // The page refreshes by itself, so for `tools accept` only what it showed first counts as reviewed.
        if deployment.store.pins().reviewed(&deployment.id, &server.name)?.is_empty() {
            deployment.store.pins().note_reviewed(&deployment.id, &server.name, &pins)?;
        }
        let (changed, unchanged): (Vec<_>, Vec<_>) = pins.iter().partition(|pin| pin.offered.is_some());
        let changed = changed.into_iter().map(|pin| {
            json!({"tool": pin.tool, "digest": pin.digest(), "report": report(&deployment, &server.name, pin)})
        });
        let unchanged = unchanged.into_iter().map(|pin| &pin.tool).filter(|tool| !tool.is_empty());
        Ok(json!({
            "server": server.name,
            "shown": Pin::digest_of_all(&pins),
            "changed": Vec::from_iter(changed),
            "unchanged": Vec::from_iter(unchanged),
        }))
    };
    deployment.config.servers.iter().map(of_server).collect()
}

#[derive(Deserialize)]
pub(super) struct Choice {
    server: String,
    /// Without one, all of the server's changes that have not been refused.
    tool: Option<String>,
    /// Identifies the definitions that the page showed.
    shown: String,
}

fn as_read(deployment: &Deployment, Choice { server, tool, shown }: &Choice) -> Result<Changes, ApiError> {
    let changes = Changes::on_record(deployment, server, tool.as_deref(), Some(shown))?;
    if changes.review != Review::Shown {
        let again = "The server has changed its tools again since they were shown, so nothing was done. Read them again.";
        return Err(miette::miette!("{again}").into());
    }
    if changes.report.tools.is_empty() {
        return Err(miette::miette!("No such change is waiting.").into());
    }
    Ok(changes)
}

pub(super) fn accept(console: &Console, authorizer: &Authorizer, choice: Choice) -> Reply {
    authorizer.viewer.must_see_all()?;
    let deployment = console.deployment()?;
    as_read(&deployment, &choice)?
        .accept(&deployment, |act, details| authorizer.deployment(&deployment, act, details))?;
    Ok(json!({}))
}

pub(super) fn refuse(console: &Console, viewer: &Viewer, choice: Choice) -> Reply {
    viewer.must_see_all()?;
    let deployment = console.deployment()?;
    let by = viewer.approver.as_ref().map(|approver| approver.terms.name.as_str());
    as_read(&deployment, &choice)?.refuse(&deployment, by)?;
    Ok(json!({}))
}
