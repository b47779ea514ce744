//! What servers offer.

use std::collections::BTreeSet;
use std::time::Duration;

use miette::IntoDiagnostic;

use super::{Client, ServerEntry};
use crate::config::server::{Launch, START_TIMEOUT, ServerConfig};
use crate::config::{Config, Document, Pack};
use crate::deployment::Deployment;
use crate::host;
use crate::json::Json;
use crate::mcp::{INSTRUCTIONS, survey};

/// How many servers are started side by side.
const MAX_STARTING: usize = 8;
/// How long a remote server has to show that it needs no sign-in.
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
/// The parts of MCP besides tools that a server can declare, which are also their names in `relay`.
const FEATURES: [&str; 4] = ["resources", "prompts", "completions", "logging"];

pub(super) struct ServerOffer {
    pub(super) tools: Vec<Tool>,
    pub(super) features: Vec<&'static str>,
}

pub(super) struct Tool {
    pub(super) name: String,
    pub(super) definition: Json,
}

/// Starts each server once, which also pins its tools.
pub(super) async fn offers(
    deployment: &Deployment,
    servers: &[ServerConfig],
) -> Vec<Result<ServerOffer, String>> {
    let mut offers = Vec::new();
    for some in servers.chunks(MAX_STARTING) {
        for (server, found) in some.iter().zip(survey(deployment, &Vec::from_iter(some)).await) {
            offers.push(found.map_err(|error| error.to_string()).and_then(|found| {
                let mut offer = pinned(deployment, &server.name)?;
                offer.tools.retain(|tool| found.tools.contains(&tool.name));
                offer.tools.sort_by_cached_key(|tool| found.tools.iter().position(|name| *name == tool.name));
                offer
                    .features
                    .extend(FEATURES.into_iter().filter(|it| found.capabilities.iter().any(|has| has == it)));
                Ok(offer)
            }));
        }
    }
    offers
}

/// The tools that a server offered when it last ran.
pub(super) fn pinned(deployment: &Deployment, server: &str) -> Result<ServerOffer, String> {
    let pins =
        deployment.store.pins().of_server(&deployment.id, server).map_err(|error| error.to_string())?;
    let tools = pins.into_iter().filter(|pin| pin.tool != INSTRUCTIONS).filter_map(|pin| {
        Some(Tool { definition: Json::parse(&pin.offered.or(pin.pinned)?).ok()?, name: pin.tool })
    });
    Ok(ServerOffer { tools: tools.collect(), features: Vec::new() })
}

/// The tools of a server that the config lets the agent call.
pub(super) fn configured<'a>(config: &'a Config, server: &str) -> BTreeSet<&'a str> {
    let decided = config.contracts().map(|contract| (&contract.server, &contract.tool));
    let all = decided.chain(config.passthrough.iter().map(|(server, tool)| (server, tool)));
    all.filter(|(owner, _)| *owner == server).map(|(_, tool)| tool.as_str()).collect()
}

/// The entry's server, with the folder and the variables that its client would give it.
pub(super) fn as_client_starts(name: &str, entry: &ServerEntry) -> Result<ServerConfig, String> {
    let mut server = ServerConfig::wrapped(name).launched(&entry.launch()?);
    server.start_timeout = START_TIMEOUT;
    // These two give a server only a few of their own variables.
    server.wrapped = !matches!(entry.place.client, Client::Codex | Client::ClaudeDesktop);
    Ok(server)
}

/// Whether each of these remote servers lists its tools with no sign-in. Nothing is stored.
pub(super) fn answer_without_sign_in<'a>(
    launches: impl Iterator<Item = &'a Launch>,
) -> miette::Result<Vec<bool>> {
    let server = |(at, launch): (usize, &Launch)| ServerConfig {
        start_timeout: PROBE_TIMEOUT,
        ..ServerConfig::wrapped(&at.to_string()).launched(launch)
    };
    let servers: Vec<_> = launches.enumerate().map(server).collect();
    if servers.is_empty() {
        return Ok(Vec::new());
    }
    let folder = tempfile::tempdir().into_diagnostic()?;
    let config = Config::from_document(&Document::new("", ""), folder.path().join("none.toml"), &Pack::load)?;
    let deployment = Deployment::open_in(config, folder.path().join("state"))?;
    let found = host::block_on(survey(&deployment, &Vec::from_iter(&servers)))?;
    Ok(found.iter().map(Result::is_ok).collect())
}
