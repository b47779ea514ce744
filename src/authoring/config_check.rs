//! Everything that can be known to be wrong with a config without starting its servers.

use std::sync::Arc;

use serde::Serialize;

use super::validation::{Validation, validate_own_policy};
use super::{StandalonePack, validate};
use crate::config::{Config, advice, unknown_names};
use crate::decide::TargetKind;
use crate::identity::PublicKey;
use crate::sources::{NoTools, Sources};

#[derive(Default, Serialize)]
pub(crate) struct ConfigReport {
    pub(crate) ok: bool,
    pub(crate) errors: Vec<String>,
    pub(crate) warnings: Vec<String>,
    /// How many of the warnings are about a rule that never applies.
    pub(crate) redundant_rules: usize,
    /// How many are about something that nobody can use yet.
    #[serde(skip)]
    pub(crate) unusable_parts: usize,
    servers: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) issuer: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) routes: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) roles: Vec<String>,
    pub(crate) tools: Vec<DecidedTool>,
    pub(crate) passthrough: Vec<String>,
    pub(crate) registries: Vec<SourceSummary>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) signed_by: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct DecidedTool {
    pub(crate) tool: String,
    pub(crate) action: String,
    pub(crate) critical: Vec<String>,
    /// Of a tool that is decided by the origins of its targets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) effect: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) targets: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct SourceSummary {
    pub(crate) name: String,
    /// Unknown for a source that answers one key at a time.
    pub(crate) records: Option<usize>,
}

/// Without `needs_sources`, one that cannot be opened is only a warning: a CI job has neither their data nor their secrets.
pub(crate) async fn check_config(config: Arc<Config>, needs_sources: bool) -> ConfigReport {
    let tools = config.contracts().map(|contract| DecidedTool {
        tool: format!("{}.{}", contract.server, contract.tool),
        action: contract.action.clone(),
        critical: contract
            .params
            .iter()
            .filter(|param| param.critical)
            .map(|param| param.name.clone())
            .collect(),
        effect: contract.tracing.as_ref().map(|tracing| tracing.profile.effect.name()),
        targets: contract
            .tracing
            .iter()
            .flat_map(|tracing| &tracing.profile.targets)
            .filter(|(_, kind)| **kind != TargetKind::Text)
            .map(|(path, _)| path.clone())
            .collect(),
    });
    let mut report = ConfigReport {
        warnings: advice(&config),
        servers: config.servers.iter().map(|server| server.name.clone()).collect(),
        issuer: config.identity.as_ref().map(|identity| identity.issuer.clone()),
        routes: config.approval_routes().iter().map(ToString::to_string).collect(),
        roles: config.roles_in_words(),
        tools: tools.collect(),
        passthrough: config.passthrough.iter().map(|(server, tool)| format!("{server}.{tool}")).collect(),
        ..ConfigReport::default()
    };
    let bad_keys = config.mandate.issuers.iter().filter_map(|key| key.parse::<PublicKey>().err());
    let causes = bad_keys.map(|cause| format!("`[mandate] issuers`: {cause}")).chain(unknown_names(&config));
    let causes = causes.chain(config.approvals.secret_faults());
    report.add_unusable(config.linking_faults());
    report.errors.extend(causes.map(|cause| format!("{}: {cause}", config.path.display())));
    report.add(validate_own_policy(&config));
    for folder in
        config.files.iter().filter(|file| file.ends_with("pack.toml")).filter_map(|file| file.parent())
    {
        report.add(StandalonePack::open(&folder.to_string_lossy()).and_then(|pack| validate(&pack)));
    }
    let sources = Sources::new(Arc::clone(&config), Arc::new(NoTools));
    for name in config.registries.keys() {
        match sources.inspect(name).await {
            Ok(found) => {
                report.registries.push(SourceSummary { name: name.clone(), records: found.records });
                add_new(&mut report.errors, found.errors);
                add_new(&mut report.warnings, found.warnings);
            }
            Err(error) if needs_sources => add_new(&mut report.errors, vec![error.to_string()]),
            Err(error) => add_new(&mut report.warnings, vec![error.to_string()]),
        }
    }
    report.ok = report.errors.is_empty();
    report
}

impl ConfigReport {
    pub(crate) fn of_unloadable(error: &miette::Report) -> Self {
        Self { errors: vec![error.to_string()], ..Self::default() }
    }

    pub(crate) fn add_unusable(&mut self, faults: Vec<String>) {
        self.unusable_parts += faults.len();
        self.warnings.extend(faults);
    }

    pub(crate) fn add_signers(&mut self, signers: miette::Result<Vec<String>>) {
        match signers {
            Ok(signers) => self.signed_by = signers,
            Err(error) => self.errors.push(error.to_string()),
        }
        self.ok = self.errors.is_empty();
    }

    fn add(&mut self, outcome: miette::Result<Validation>) {
        let found =
            outcome.unwrap_or_else(|error| Validation { errors: vec![error], ..Validation::default() });
        self.redundant_rules += found.redundant.len();
        self.errors.extend(found.errors.iter().map(ToString::to_string));
        self.warnings.extend(found.warnings.iter().chain(&found.redundant).map(ToString::to_string));
    }
}

/// One file can serve as several sources.
fn add_new(list: &mut Vec<String>, messages: Vec<String>) {
    for message in messages {
        if !list.contains(&message) {
            list.push(message);
        }
    }
}
