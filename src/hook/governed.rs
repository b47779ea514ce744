//! Which of the client's own tools the hook must decide, and whether it decides servers that are not wrapped.
//!
//! The config on the disk can add to them at once. It can take one away only once it is in force: signed, where
//! that is needed, and not held.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use toml::Value;

use super::built_in::TOOLS;
use super::payload::MCP_PREFIX;
use crate::approvals::ApprovalQueue;
use crate::config::{CLIENT, Config, Document, Pack};
use crate::deployment::Deployment;
use crate::event::short_hash;
use crate::file_cache::FileCache;
use crate::gateway::HOOK_FOLDER;
use crate::{atomic_file, host};

/// The client's tools to which a config's text may give a contract.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct ClientTools {
    names: BTreeSet<String>,
    /// A pack of the person's is bound to the client. Only loading the config shows which tools it takes.
    any: bool,
    /// The config infers contracts, or has servers that the client starts.
    #[serde(default)]
    servers: bool,
}

impl ClientTools {
    pub(super) fn in_config(text: &str) -> Self {
        text.parse().map_or_else(|_| Self::in_broken_config(text), |config| Self::in_table(&config))
    }

    fn in_table(config: &toml::Table) -> Self {
        let entries = |key| config.get(key).and_then(Value::as_array).into_iter().flatten();
        let is_for_client = |entry: &Value| entry.get("server").and_then(Value::as_str) == Some(CLIENT);
        let binds_client = |pack: &Value| {
            let actions =
                pack.get("actions").and_then(Value::as_table).into_iter().flat_map(toml::Table::values);
            actions.chain([pack]).any(is_for_client)
        };
        let tools = entries("tools").filter(|tool| is_for_client(tool));
        let is_shipped = |pack: &&Value| {
            pack.get("use").and_then(Value::as_str) == Some(CLIENT) && pack.get("actions").is_none()
        };
        let (shipped, own): (Vec<_>, Vec<_>) =
            entries("packs").filter(|it| binds_client(it)).partition(is_shipped);
        let names =
            tools.filter_map(|tool| tool.get("tool")?.as_str()).chain(shipped.iter().flat_map(|_| TOOLS));
        let is_on = |table: &Value, key| table.get(key).is_some_and(|value| *value != Value::Boolean(false));
        let servers = config.get("defaults").is_some_and(|defaults| is_on(defaults, "infer"))
            || entries("servers").any(|server| is_on(server, "wrapped"));
        Self { names: names.map(str::to_owned).collect(), any: !own.is_empty(), servers }
    }

    /// Every word may be a tool's name. A syntax error then stops only the tools that the config mentions.
    fn in_broken_config(text: &str) -> Self {
        let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        let words = lines.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c)));
        let names: BTreeSet<_> = words.map(str::to_owned).collect();
        let servers = names.contains("infer") || names.contains("wrapped");
        match names.contains(CLIENT) {
            true => Self { any: names.contains("packs"), names, servers },
            false => Self { servers, ..Self::default() },
        }
    }

    pub(super) fn contains(&self, tool: &str) -> bool {
        if tool.starts_with(MCP_PREFIX) { self.servers } else { self.any || self.names.contains(tool) }
    }

    fn with(mut self, other: Self) -> Self {
        self.names.extend(other.names);
        self.any |= other.any;
        self.servers |= other.servers;
        self
    }
}

/// The tools of every version of a config that may still be the one in force.
pub(super) struct GovernedTools {
    on_disk: ClientTools,
    /// Those of the versions that the hook has seen since it last found one in force.
    remembered: ClientTools,
    config: PathBuf,
    note: PathBuf,
}

impl GovernedTools {
    pub(super) fn read(config: &Path) -> miette::Result<Self> {
        static ON_DISK: FileCache<PathBuf, (ClientTools, bool)> = FileCache::new();
        let (on_disk, is_whole) = ON_DISK.of_file(config, || {
            let text = Document::read(config)?.text;
            miette::Result::<_>::Ok(match text.parse() {
                Ok(table) => (ClientTools::in_table(&table), true),
                Err(_) => (ClientTools::in_broken_config(&text), false),
            })
        })?;
        let failed = |error| miette::miette!("{}: {error}", config.display());
        let name = short_hash(std::path::absolute(config).map_err(failed)?.as_os_str().as_encoded_bytes());
        let note = host::state_dir().map_err(failed)?.join(HOOK_FOLDER).join(name);
        let remembered = std::fs::read(&note).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let mut tools =
            Self { on_disk, remembered: remembered.unwrap_or_default(), config: config.into(), note };
        if is_whole {
            tools.remember(tools.remembered.clone().with(tools.on_disk.clone()));
        }
        Ok(tools)
    }

    pub(super) fn contains(&self, tool: &str) -> bool {
        if self.on_disk.contains(tool) || self.remembered.contains(tool) {
            return true;
        }
        // A store that cannot be read must not stop every tool. The remembered list stands in for it.
        let signed =
            self.signed().inspect_err(|error| tracing::warn!("the signed config is unknown: {error}"));
        signed.is_ok_and(|signed| signed.contains(tool))
    }

    pub(super) fn decides_unwrapped_servers(&self) -> bool {
        self.contains(MCP_PREFIX)
    }

    /// The config on the disk is in force, so earlier versions no longer count.
    pub(super) fn forget_earlier_versions(&mut self) {
        self.remember(self.on_disk.clone());
    }

    fn signed(&self) -> miette::Result<ClientTools> {
        let dir = host::state_dir().map_err(|error| miette::miette!("{error}"))?;
        // An error here may only mean that the config names a store of its own.
        if ApprovalQueue::of_machine(&dir)?.roster().is_ok_and(|roster| !roster.is_guarded()) {
            return Ok(ClientTools::default());
        }
        // An empty config at the same path leads to the same records.
        let config = super::decision::load_config(&self.config, None).or_else(|_| {
            let path = host::real_path(&std::path::absolute(&self.config).unwrap_or_default());
            Config::from_document(&Document::new("", ""), path.unwrap_or_default(), &Pack::load).map(Arc::new)
        })?;
        let texts = ApprovalQueue::of(&Deployment::open_in(config, dir)?).signed_config_texts()?;
        Ok(texts
            .iter()
            .map(|text| ClientTools::in_config(text))
            .fold(ClientTools::default(), ClientTools::with))
    }

    fn remember(&mut self, tools: ClientTools) {
        if tools == self.remembered {
            return;
        }
        let write = || {
            self.note.parent().map(host::create_private_dir).transpose()?;
            atomic_file::write(&self.note, serde_json::to_vec(&tools)?)
        };
        write().unwrap_or_else(|error| tracing::warn!("{}: {error}", self.note.display()));
        self.remembered = tools;
    }
}
