//! The signatures on a config, as a file that is committed beside it.
//!
//! It names its own keys, so it counts only with a list of trusted ones from elsewhere.

use std::io::{self, ErrorKind};

use miette::{bail, miette};
use serde::{Deserialize, Serialize};

use crate::atomic_file;
use crate::config::{Config, Document};
use crate::identity::{Grant, Item, Proof, Subject};
use crate::text::printable;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) struct SignatureFile {
    format: u32,
    pub(super) digest: String,
    pub(super) signatures: Vec<Proof>,
}

/// The line of a proof's statement that is about this config.
pub(super) fn item_about<'a>(proof: &'a Proof, subject: &Subject) -> Option<&'a Item> {
    let hash = subject.hash();
    proof.statement.items.iter().find(|item| item.subject == hash && item.grant == Grant::ForGood)
}

/// What a signature in the file covers.
pub(super) fn subject_of(config: &Config) -> Subject {
    Subject::Config { digest: config.digest.clone(), files: Default::default(), by_digest: true }
}

impl SignatureFile {
    /// `None` if there is no file. A sandbox may leave an empty one in its place.
    pub(super) fn read(config: &Config) -> miette::Result<Option<Self>> {
        let path = &config.signature_file;
        let text = path.exists().then(|| Document::read(path)).transpose()?.map(|document| document.text);
        let Some(text) = text.filter(|text| !text.trim().is_empty()) else { return Ok(None) };
        let file: Self = serde_json::from_str(&text).map_err(|error| {
            let (path, cause) = (path.display(), error.to_string());
            miette!(
                "{path} is damaged ({}); `intentplane approvals sign-config` writes it anew",
                printable(&cause)
            )
        })?;
        if file.format != FORMAT {
            bail!(
                "{} has format {}, and this program knows {FORMAT}; upgrade intentplane",
                path.display(),
                file.format
            );
        }
        Ok(Some(file))
    }

    /// It gets the config's permissions, since whoever runs the config must read it.
    pub(super) fn write(config: &Config, signatures: Vec<Proof>) -> io::Result<()> {
        let file = Self { format: FORMAT, digest: config.digest.clone(), signatures };
        let (path, text) = (&config.signature_file, serde_json::to_string_pretty(&file)? + "\n");
        if std::fs::read_to_string(path).is_ok_and(|old| old.lines().eq(text.lines())) {
            return Ok(());
        }
        atomic_file::write(path, text)?;
        std::fs::set_permissions(path, config.path.metadata()?.permissions())
    }

    pub(super) fn remove(config: &Config) -> io::Result<()> {
        match std::fs::remove_file(&config.signature_file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        }
    }

    /// The file's genuine signatures on the config as it is now, whoever made them. At least one.
    pub(crate) fn genuine_signatures(config: &Config) -> miette::Result<Vec<Proof>> {
        let path = config.signature_file.display();
        let Some(mut file) = Self::read(config)? else {
            bail!("{path} is missing; write it with `intentplane approvals sign-config`, and commit it");
        };
        if file.digest != config.digest {
            bail!(
                "{path} is for another version: the config, its policy or a pack has changed since. Sign with \
                 `intentplane approvals sign-config`, and commit that file"
            );
        }
        let subject = subject_of(config);
        file.signatures.retain(|proof| {
            !proof.key.is_invitation() && item_about(proof, &subject).is_some() && proof.is_genuine()
        });
        if file.signatures.is_empty() {
            bail!("{path} holds no signature that verifies for this config");
        }
        Ok(file.signatures)
    }
}
