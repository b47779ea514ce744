//! A question that the client puts to the person for us. The client never gives their answer, but a call that has
//! run got a yes.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::deployment::Deployment;
use crate::event::short_hash;
use crate::host;
use crate::identity::{Cipher, Secret};
use crate::store::{Result, Sealed};

/// How long the person may take to answer, and the call to run.
pub(super) const LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Serialize, Deserialize)]
pub(super) struct Asked {
    pub(super) ticket: String,
    /// As JSON. They cannot be worked out again once the call has changed its files.
    pub(super) arguments: String,
    /// What the question said that a yes opens besides: a host for good, and folders for this session.
    pub(super) new_host: Option<String>,
    pub(super) folders: Vec<PathBuf>,
    /// The hashes of the files that the call destroys.
    pub(super) lost_files: Vec<String>,
}

impl Asked {
    pub(super) fn keep(&self, deployment: &Deployment, call_id: &str) -> Result<()> {
        let body = key(deployment).encrypt(call_id, &serde_json::to_string(self)?)?;
        let expires_ms = host::now_ms().saturating_add_unsigned(LIFETIME.as_secs() * 1000);
        deployment.store.sessions().keep_sealed(
            &subject(call_id),
            &[Sealed { name: String::new(), body }],
            expires_ms,
        )
    }

    pub(super) fn about(deployment: &Deployment, call_id: &str) -> Result<Option<Self>> {
        let note = deployment.store.sessions().sealed(&subject(call_id))?.pop();
        Ok(note.and_then(|note| serde_json::from_str(&key(deployment).decrypt(call_id, &note.body)?).ok()))
    }
}

fn key(deployment: &Deployment) -> Secret {
    deployment.keys.secret("asked", &deployment.id)
}

fn subject(call_id: &str) -> String {
    format!("asked {}", short_hash(call_id.as_bytes()))
}
