//! A server's `sandbox` table.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default, expecting = "a table, such as `sandbox.enabled = true`")]
pub(crate) struct ServerSandbox {
    pub(crate) enabled: bool,
    /// `false` confines a known server like an unknown one.
    pub(crate) least_privilege: bool,
    /// Further paths that it may read.
    pub(crate) read: Vec<PathBuf>,
    /// Further paths that it may read and write.
    pub(crate) write: Vec<PathBuf>,
    /// The same, but hidden from every other server.
    pub(crate) secrets: Vec<PathBuf>,
    /// Variables that it inherits and other servers do not, besides those that its entry names.
    pub(crate) variables: Vec<String>,
    pub(crate) network: Option<Network>,
}

impl Default for ServerSandbox {
    fn default() -> Self {
        Self {
            enabled: true,
            least_privilege: true,
            read: Vec::new(),
            write: Vec::new(),
            secrets: Vec::new(),
            variables: Vec::new(),
            network: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Network {
    None,
    /// Only the list of hosts, through a proxy.
    Hosts,
    All,
}
