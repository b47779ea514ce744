//! Recognising a config that was moved or copied, which would start with a full budget and no revocation.
//!
//! The state folder keeps a profile of each config. A config with no records is compared with those.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Failure, NAMES_FOLDER, note_path, write_note};
use crate::config::Config;
use crate::config::server::Transport;
use crate::decide::Contract;
use crate::identity::Keys;
use crate::store::Store;

/// What a config gives access to, as keyed hashes, since a server's arguments may hold a secret.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Profile {
    path: PathBuf,
    deployment: String,
    is_named: bool,
    /// The tenant and the principal.
    owner: String,
    tools: Vec<ToolProfile>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct ToolProfile {
    /// The tool's name with its server's name.
    by_name: String,
    /// The tool's name with its server's command or URL.
    by_server: String,
    /// Whether earlier calls count against later ones.
    is_limited: bool,
}

/// The config that another was moved or copied from.
pub(crate) struct Original {
    pub(crate) path: PathBuf,
    pub(super) deployment: String,
    pub(super) was_moved: bool,
}

impl Profile {
    pub(super) fn of(config: &Config, deployment: &str, keys: &Keys) -> Self {
        let key = keys.secret("config profile", "");
        let hash = |first: &str, second: &str| {
            crate::text::head(&key.pseudonym(&format!("{first}\0{second}")), 16).to_owned()
        };
        let decided = config
            .contracts()
            .map(|contract| (&contract.server, &contract.tool, is_limited(config, contract)));
        let passed = config.passthrough.iter().map(|(server, tool)| (server, tool, false));
        let tools = decided.chain(passed).map(|(server, tool, is_limited)| ToolProfile {
            by_name: hash(server, tool),
            by_server: hash(&server_address(config, server), tool),
            is_limited,
        });
        Self {
            path: config.path.clone(),
            deployment: deployment.to_owned(),
            is_named: config.store.name().is_some(),
            owner: hash(&config.mandate.tenant, &config.mandate.principal),
            tools: tools.collect(),
        }
    }

    pub(super) fn save(&self, dir: &Path) -> Result<(), Failure> {
        let (path, text) = (profile_path(dir, &self.path), serde_json::to_string(self)?);
        // An empty config stands in for one that does not load.
        if self.tools.is_empty() && path.exists() {
            return Ok(());
        }
        if fs::read_to_string(&path).ok().as_ref() != Some(&text) {
            write_note(&path, &text)?;
        }
        Ok(())
    }

    fn all_in(dir: &Path) -> Vec<Self> {
        let paths =
            fs::read_dir(dir.join(NAMES_FOLDER)).into_iter().flatten().flatten().map(|entry| entry.path());
        let profiles = paths.filter(|path| path.extension().is_some_and(|extension| extension == "json"));
        profiles.filter_map(|path| serde_json::from_slice(&fs::read(path).ok()?).ok()).collect()
    }

    /// Those of its tools that `other` has too. Moving a config often changes its servers' paths, so for
    /// one that is gone the names are enough, and the principal does not count.
    fn tools_shared_with(&self, other: &Self, is_gone: bool) -> Vec<&ToolProfile> {
        if !is_gone && (self.owner != other.owner || (self.is_named && other.is_named)) {
            return Vec::new();
        }
        let names: BTreeSet<_> = other.tools.iter().map(|tool| &tool.by_name).collect();
        let servers: BTreeSet<_> = other.tools.iter().map(|tool| &tool.by_server).collect();
        let is_shared = |tool: &&ToolProfile| {
            servers.contains(&tool.by_server) || (is_gone && names.contains(&tool.by_name))
        };
        self.tools.iter().filter(is_shared).collect()
    }
}

/// The config whose spending, revocation or unsettled calls `config` would escape.
pub(super) fn find_original(
    config: &Config,
    store: &Store,
    keys: &Keys,
    dir: &Path,
) -> Result<Option<Original>, Failure> {
    let new = Profile::of(config, "", keys);
    let mut profiles = Profile::all_in(dir);
    // Records of format 1 have no profile until their config is opened again.
    for deployment in store.deployments().all()? {
        let path = PathBuf::from(&deployment);
        if !path.is_absolute() || profiles.iter().any(|profile| profile.deployment == deployment) {
            continue;
        }
        if !is_gone(&path) {
            profiles.extend(Config::load(&path).map(|old| Profile::of(&old, &deployment, keys)));
        } else if calls_would_count(config, store, &deployment)? {
            return Ok(Some(Original { path, deployment, was_moved: true }));
        }
    }
    profiles.retain(|profile| profile.path != config.path);
    profiles.sort_by_cached_key(|profile| (!is_gone(&profile.path), profile.path.clone()));
    for old in profiles {
        let was_moved = is_gone(&old.path);
        let shared = old.tools_shared_with(&new, was_moved);
        if shared.is_empty() {
            continue;
        }
        let history = store.ledger().history(&old.deployment)?;
        let refills = history.has_calls && shared.iter().any(|tool| tool.is_limited);
        let is_mostly_the_same = shared.len() * 2 > old.tools.len();
        if refills || (is_mostly_the_same && (history.has_revocation || history.has_open_calls)) {
            return Ok(Some(Original { path: old.path, deployment: old.deployment, was_moved }));
        }
    }
    Ok(None)
}

/// For a config that is gone and left no profile, its calls are all that there is to compare.
fn calls_would_count(config: &Config, store: &Store, deployment: &str) -> Result<bool, Failure> {
    let (called, is_revoked) =
        (store.deployments().actions_called(deployment)?, store.ledger().history(deployment)?.has_revocation);
    Ok(config
        .contracts()
        .any(|contract| called.contains(&contract.action) && (is_revoked || is_limited(config, contract))))
}

/// The deployment that the config at this real path had when it was last opened.
pub(super) fn last_deployment(dir: &Path, config: &Path) -> Option<String> {
    let profile: Profile = serde_json::from_slice(&fs::read(profile_path(dir, config)).ok()?).ok()?;
    Some(profile.deployment)
}

pub(super) fn profile_path(dir: &Path, config: &Path) -> PathBuf {
    note_path(dir, config).with_extension("json")
}

/// A link in the old place counts as gone, since a config is known by its real path.
fn is_gone(path: &Path) -> bool {
    !path.canonicalize().is_ok_and(|real| real == path)
}

fn is_limited(config: &Config, contract: &Contract) -> bool {
    config.mandate.max_calls.is_some()
        || contract.budget_param.is_some()
        || !contract.budgets.is_empty()
        || !contract.consumes.is_empty()
}

/// As the config writes it, so that it is the same in a copy. A tool with no server is the client's own.
fn server_address(config: &Config, name: &str) -> String {
    let server = config.servers.iter().find(|server| server.name == name && !server.wrapped);
    match server.map(|server| &server.transport) {
        Some(Transport::Stdio { command, args, .. }) => {
            [command].into_iter().chain(args).map(|word| word.0.as_str()).collect::<Vec<_>>().join("\0")
        }
        Some(Transport::Http { url, .. }) => url.0.clone(),
        Some(Transport::Wrapped { .. }) | None => name.to_owned(),
    }
}
