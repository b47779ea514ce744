//! `[audit]`: where checkpoints are sent, so that nobody who holds the store can shorten its history unseen.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Period;
use super::server::Template;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Audit {
    /// A file that signed checkpoints are appended to.
    pub(crate) anchor_file: Option<PathBuf>,
    /// A URL that they are posted to.
    pub(crate) anchor_webhook: Option<Template>,
    pub(crate) anchor_every: Period,
}

impl Default for Audit {
    fn default() -> Self {
        Self { anchor_file: None, anchor_webhook: None, anchor_every: Period::seconds(60) }
    }
}

impl Audit {
    pub(crate) fn is_anchored(&self) -> bool {
        self.anchor_file.is_some() || self.anchor_webhook.is_some()
    }
}
