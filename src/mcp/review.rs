//! Showing the person how a server's tools have changed, and accepting only what they were shown.

use miette::{IntoDiagnostic, Result, bail};
use serde::Serialize;
use serde_json::{Value, json};

use super::servers::{INSTRUCTIONS, ServerError, survey, takes_the_same_calls};
use crate::config::Route;
use crate::config::server::ServerConfig;
use crate::deployment::Deployment;
use crate::identity::ReceiptBody;
use crate::json::Json;
use crate::store::{Durability, Pin};
use crate::text::{excerpt, printable};

/// How many of a server's withheld tools a notice names.
const MAX_NAMED: usize = 5;

#[derive(Serialize)]
pub(crate) struct ServerReport {
    pub(crate) name: String,
    pub(crate) error: Option<String>,
    pub(crate) tools: Vec<ToolReport>,
    /// Identifies the definitions in this report, for `tools accept --shown`.
    pub(crate) shown: String,
}

#[derive(Serialize)]
pub(crate) struct ToolReport {
    pub(crate) name: String,
    pub(crate) route: &'static str,
    pub(crate) status: &'static str,
    pub(crate) diff: Option<String>,
    /// A wrapped server's tool that was only reworded goes on working, with the text that was pinned.
    pub(crate) withheld: bool,
}

/// The withheld definitions that one `tools accept` is about.
pub(crate) struct Changes {
    pub(crate) report: ServerReport,
    pub(crate) review: Review,
    pins: Vec<Pin>,
    is_whole_server: bool,
}

/// Whether the person has seen those definitions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Review {
    Shown,
    NeverShown,
    /// They reviewed this server, and it now offers other text.
    ChangedSince,
}

/// Starts the servers and reports on their tools. The caller must show the reports, which now count as shown.
pub(crate) async fn list_tools(
    deployment: &Deployment,
    servers: &[&ServerConfig],
) -> Result<Vec<ServerReport>> {
    let mut reports = Vec::new();
    for (server, found) in servers.iter().zip(survey(deployment, servers).await) {
        let pins = deployment.store.pins().of_server(&deployment.id, &server.name).into_diagnostic()?;
        deployment.store.pins().note_reviewed(&deployment.id, &server.name, &pins).into_diagnostic()?;
        let is_current = |pin: &&Pin| match &found {
            _ if pin.offered.is_some() => true,
            Ok(found) => found.tools.contains(&pin.tool),
            Err(_) => pin.tool != INSTRUCTIONS,
        };
        let tools = pins.iter().filter(is_current).map(|pin| report(deployment, &server.name, pin)).collect();
        // The tools of a wrapped or personal server are those that its clients last saw.
        let error = found
            .err()
            .filter(|it| !matches!(it, ServerError::Wrapped | ServerError::Personal))
            .map(|error| error.to_string());
        reports.push(ServerReport {
            name: server.name.clone(),
            error,
            tools,
            shown: Pin::digest_of_all(&pins),
        });
    }
    Ok(reports)
}

impl Changes {
    /// The changes to one tool or to all. `shown` is what a report or the console gave as that.
    pub(crate) async fn find(
        deployment: &Deployment,
        server: &ServerConfig,
        tool: Option<&str>,
        shown: Option<&str>,
    ) -> Result<Self> {
        let pins = deployment.store.pins().of_server(&deployment.id, &server.name).into_diagnostic()?;
        let is_changed = |pin: &Pin| tool.is_none_or(|tool| pin.tool == tool) && pin.offered.is_some();
        // What is on record is what the person could review, so the server is asked only when nothing is.
        if server.is_reachable()
            && !server.is_personal()
            && !pins.iter().any(is_changed)
            && let Some(Err(cause)) = survey(deployment, &[server]).await.pop()
        {
            bail!("the server `{}` is not available: {cause}", server.name);
        }
        Self::on_record(deployment, &server.name, tool, shown)
    }

    /// The same without asking the server. A refused definition is among them only if its tool is named.
    pub(crate) fn on_record(
        deployment: &Deployment,
        server: &str,
        tool: Option<&str>,
        shown: Option<&str>,
    ) -> Result<Self> {
        let Deployment { store, id, .. } = deployment;
        let mut pins = store.pins().of_server(id, server).into_diagnostic()?;
        let digest = Pin::digest_of_all(&pins);
        pins.retain(|pin| tool.map_or(!pin.is_refused, |tool| pin.tool == tool));
        if let Some(tool) = tool.filter(|_| pins.is_empty()) {
            bail!("the server `{server}` has no tool `{tool}`");
        }
        pins.retain(|pin| pin.offered.is_some());
        let reviewed = store.pins().reviewed(id, server).into_diagnostic()?;
        let review = match shown {
            Some(shown) if shown == digest => Review::Shown,
            None if reviewed.is_empty() => Review::NeverShown,
            None if pins.iter().all(|pin| reviewed.get(&pin.tool) == Some(&pin.digest())) => Review::Shown,
            _ => Review::ChangedSince,
        };
        let tools = pins.iter().map(|pin| report(deployment, server, pin)).collect();
        let report = ServerReport { name: server.to_owned(), error: None, tools, shown: digest };
        Ok(Self { report, review, pins, is_whole_server: tool.is_none() })
    }

    /// Pins these definitions, whatever the server has offered since.
    pub(crate) fn accept(
        &self,
        deployment: &Deployment,
        authorize: impl FnOnce(&str, Value) -> Result<()>,
    ) -> Result<()> {
        let (Deployment { store, id, .. }, server) = (deployment, &self.report.name);
        authorize("tools accept", json!({"server": server, "tools": self.report.tools}))?;
        store.pins().accept(id, server, &self.pins).into_diagnostic()?;
        if self.is_whole_server {
            store.pins().forget_reviews(id, server).into_diagnostic()?;
        }
        Ok(())
    }

    /// Keeps these definitions from the agent, and stops asking about them. That only tightens, so it needs no signature.
    pub(crate) fn refuse(&self, deployment: &Deployment, by: Option<&str>) -> Result<()> {
        let server = &self.report.name;
        let record = |tx: &crate::audit::Transaction| {
            self.pins.iter().try_for_each(|pin| {
                let (request, subject) = (&format!("{server}.{}", excerpt(&pin.tool, 200)), pin.digest());
                tx.record(ReceiptBody::Rejection { act: "tool", request, subject, outcome: "rejected", by })
                    .map(drop)
            })
        };
        deployment
            .receipts
            .transact(&deployment.config.mandate.tenant, Durability::PowerLoss, record)
            .into_diagnostic()?;
        deployment.store.pins().refuse(&deployment.id, server, &self.pins).into_diagnostic()
    }
}

pub(crate) fn report(deployment: &Deployment, server: &str, pin: &Pin) -> ToolReport {
    let (name, route) = match deployment.config.route(server, &pin.tool) {
        _ if pin.tool == INSTRUCTIONS => ("(instructions)", "passthrough"),
        Route::Decided => (pin.tool.as_str(), "decided"),
        Route::Passthrough => (pin.tool.as_str(), "passthrough"),
        Route::Hidden => (pin.tool.as_str(), "hidden"),
    };
    let status = match (&pin.pinned, &pin.offered) {
        (_, None) => "pinned",
        _ if pin.is_refused => "refused",
        (Some(_), Some(_)) => "changed",
        (None, Some(_)) => "new",
    };
    let is_wrapped = deployment.config.servers.iter().any(|entry| entry.name == server && entry.wrapped);
    let withheld = pin.offered.is_some() && !(is_wrapped && still_works(pin));
    ToolReport { name: name.to_owned(), route, status, diff: pin.diff(), withheld }
}

fn still_works(pin: &Pin) -> bool {
    let parse = |text: &Option<String>| Json::parse(text.as_ref()?).ok();
    parse(&pin.pinned).zip(parse(&pin.offered)).is_some_and(|(old, new)| takes_the_same_calls(&old, &new))
}

impl Deployment {
    /// For each server that has withheld tools, a sentence that tells the person how to get them back.
    pub(crate) fn withheld_tools(&self) -> Result<Vec<String>> {
        let mut notices = Vec::new();
        for ServerConfig { name, .. } in &self.config.servers {
            let pins = self.store.pins().of_server(&self.id, name).into_diagnostic()?;
            let changed = pins
                .iter()
                .filter(|pin| pin.offered.is_some() && !pin.is_refused)
                .map(|pin| report(self, name, pin));
            let tools: Vec<_> = changed.filter(|tool| tool.withheld && tool.route != "hidden").collect();
            let mut named: Vec<_> =
                tools.iter().take(MAX_NAMED).map(|tool| excerpt(&tool.name, 60)).collect();
            named.extend((tools.len() > MAX_NAMED).then(|| format!("{} more", tools.len() - MAX_NAMED)));
            if !named.is_empty() {
                notices.push(format!(
                    "The server `{}` has new or changed tools, which are withheld: {}. Review and allow them with `{}`",
                    printable(name),
                    named.join(", "),
                    self.config.command(&["tools", "accept", name])
                ));
            }
        }
        Ok(notices)
    }
}
