//! The secrets in the project's env files, which the agent may read and may not send on.
//!
//! Each is kept as a keyed hash, so it is known again after its file has changed, and is not stored itself.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use intentplane_detect::CredentialFiles;
use intentplane_readers::redact;
use serde::{Deserialize, Serialize};

use crate::decide::{Denial, DenialCode, decoded};
use crate::identity::{Keys, Secret};
use crate::json::Json;
use crate::{host, notes, text};

/// How long a value is remembered after it was last seen in its file, and how many are.
const LIFETIME_MS: i64 = 7 * 24 * 60 * 60 * 1000;
const MAX_SECRETS: usize = 2048;
const MAX_FILE_BYTES: u64 = 1024 * 1024;
/// How deep in a project, and among how many names, env files are looked for.
const MAX_DEPTH: usize = 3;
const MAX_ENTRIES: usize = 10_000;
/// No secret is shorter.
const HINT_BYTES: usize = 8;

#[derive(Serialize, Deserialize)]
struct Fingerprint {
    variable: String,
    length: usize,
    /// Says where in a text the hash is worth working out.
    hint: u16,
    hash: String,
    expires_ms: i64,
}

pub(crate) struct EnvSecrets {
    note: PathBuf,
    key: Secret,
}

/// A secret that a call holds.
pub(crate) struct CarriedSecret {
    pub(crate) value: String,
    variable: String,
}

impl CarriedSecret {
    pub(crate) fn denial(&self) -> Denial {
        let reason = format!(
            "the call holds the value of {} from a project's env file, and a secret may not be sent on. Leave it \
             out, or have the server read it from its own environment",
            text::excerpt(&self.variable, 80)
        );
        Denial::new(DenialCode::CredentialFile, reason)
    }
}

impl EnvSecrets {
    pub(crate) fn new(state_dir: &Path, keys: &Keys) -> Self {
        Self { note: state_dir.join(super::HOOK_FOLDER).join("env-secrets"), key: keys.secret("env", "") }
    }

    /// The env files near the top of a project.
    pub(crate) fn files_in(project: &Path) -> Vec<PathBuf> {
        let (kinds, mut found, mut room) = (CredentialFiles::shipped(), Vec::new(), MAX_ENTRIES);
        let mut folders = std::collections::VecDeque::from([(project.to_owned(), 0)]);
        while let Some((folder, depth)) = folders.pop_front() {
            for entry in folder.read_dir().into_iter().flatten().flatten().take(room) {
                room -= 1;
                let name = entry.file_name().to_string_lossy().into_owned();
                if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    found.extend(kinds.is_env_file(&name).then(|| entry.path()));
                } else if depth < MAX_DEPTH && !name.starts_with('.') && !kinds.is_generated(&name) {
                    folders.push_back((entry.path(), depth + 1));
                }
            }
        }
        found
    }

    pub(crate) fn remember(&self, files: &[PathBuf]) -> io::Result<()> {
        let (now_ms, mut fresh) = (host::now_ms(), Vec::new());
        for file in files {
            // What a template holds too is a default, which is all over the project.
            let templates = [".env.example", ".env.sample", ".env.template"];
            let defaults = templates.map(|name| text_of(&file.with_file_name(name))).concat();
            let text = text_of(file);
            let secrets = redact::env_secrets(&text).filter(|(_, value)| !defaults.contains(value));
            fresh.extend(secrets.map(|(variable, value)| Fingerprint {
                variable: text::head(variable, 80).to_owned(),
                length: value.len(),
                hint: hint(value.as_bytes()),
                hash: self.key.pseudonym(value),
                expires_ms: now_ms + LIFETIME_MS,
            }));
        }
        if fresh.is_empty() {
            return Ok(());
        }
        let add = |known: &mut Vec<Fingerprint>| {
            known.retain(|old| old.expires_ms > now_ms && fresh.iter().all(|new| new.hash != old.hash));
            known.append(&mut fresh);
            known.drain(..known.len().saturating_sub(MAX_SECRETS));
        };
        notes::update(&self.note, add).map(drop)
    }

    /// The secrets in a value's strings, as they are or in percent escapes, base64 or hex.
    pub(crate) fn carried_by(&self, value: &Json) -> io::Result<Vec<CarriedSecret>> {
        let (known, now_ms): (Vec<Fingerprint>, _) = (notes::read(&self.note)?, host::now_ms());
        let mut by_hint = HashMap::<_, Vec<_>>::new();
        for secret in known.iter().filter(|secret| secret.expires_ms > now_ms) {
            by_hint.entry(secret.hint).or_default().push(secret);
        }
        let mut carried = Vec::new();
        if by_hint.is_empty() {
            return Ok(carried);
        }
        let mut search = |text: &str| {
            for (at, window) in text.as_bytes().windows(HINT_BYTES).enumerate() {
                let Some(candidates) = by_hint.get_mut(&hint(window)) else { continue };
                candidates.retain(|secret| {
                    let value = text.get(at..at.saturating_add(secret.length));
                    let found = value.filter(|value| self.key.pseudonym(value) == secret.hash);
                    let variable = || secret.variable.clone();
                    carried.extend(
                        found.map(|value| CarriedSecret { value: value.into(), variable: variable() }),
                    );
                    found.is_none()
                });
            }
        };
        value.each_string(&mut |text| {
            search(text);
            search(&decoded(text));
        });
        Ok(carried)
    }
}

fn hint(bytes: &[u8]) -> u16 {
    let start = u64::from_le_bytes(bytes.first_chunk::<HINT_BYTES>().copied().unwrap_or_default());
    (start.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as u16
}

/// Nothing for what is no ordinary file: opening a pipe would wait for ever.
fn text_of(file: &Path) -> String {
    let is_readable = file.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_FILE_BYTES);
    let bytes = is_readable.then(|| std::fs::read(file).ok()).flatten();
    String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
}
