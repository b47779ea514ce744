//! An Ed25519 key that exists only while its passphrase is at hand.
//!
//! The key is Argon2id of the passphrase and a secret salt. The salt's file gives nothing without
//! the passphrase, and the public key in a receipt gives nothing to guess at without that file.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use argon2::{Algorithm, Argon2, Params, Version};
use ed25519_dalek::{Signer, SigningKey};
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;
use zeroize::Zeroizing;

use super::{Credential, Item, Proof, Signature, Statement};
use crate::host;

const MIN_PASSPHRASE_CHARS: usize = 12;
/// The second of RFC 9106's recommended settings.
const MEMORY_KIB: u32 = 64 * 1024;
const PASSES: u32 = 3;
const LANES: u32 = 4;

/// An unlocked key, and the name that it signs under.
pub(crate) struct ApproverKey {
    name: String,
    credential: Credential,
    signing: SigningKey,
}

#[derive(Serialize, Deserialize)]
struct KeyFile {
    version: u8,
    salt: String,
}

pub(crate) fn check_passphrase(passphrase: &str) -> io::Result<()> {
    match passphrase.chars().count() >= MIN_PASSPHRASE_CHARS {
        true => Ok(()),
        false => Err(io::Error::other(format!(
            "a passphrase has at least {MIN_PASSPHRASE_CHARS} characters; four or five unrelated words make a good one"
        ))),
    }
}

fn key_file(state_dir: &Path, credential: &Credential) -> PathBuf {
    state_dir.join(super::KEYS_FOLDER).join(format!("approver-{}.json", credential.id()))
}

fn public(signing: &SigningKey) -> String {
    hex::encode(signing.verifying_key().as_bytes())
}

impl ApproverKey {
    pub(crate) fn create(state_dir: &Path, name: &str, passphrase: &str) -> io::Result<Self> {
        check_passphrase(passphrase)?;
        let salt = hex::encode(host::random::<32>()?);
        let key = Self::derive(name, passphrase, &salt)?;
        let path = key_file(state_dir, &key.credential);
        let file = host::private_file().write(true).create_new(true).open(&path);
        let mut file = file.map_err(|error| super::keys::not_created(&path, error))?;
        writeln!(file, "{}", serde_json::to_string(&KeyFile { version: 1, salt })?)?;
        file.sync_all().map(|()| key)
    }

    /// Whether this machine has the file that goes with the passphrase.
    pub(crate) fn is_kept_in(state_dir: &Path, credential: &Credential) -> bool {
        matches!(credential, Credential::Passphrase(_)) && key_file(state_dir, credential).exists()
    }

    pub(crate) fn unlock(
        state_dir: &Path,
        name: &str,
        credential: &Credential,
        passphrase: &str,
    ) -> io::Result<Self> {
        let path = key_file(state_dir, credential);
        let file = std::fs::read(&path).and_then(|text| Ok(serde_json::from_slice::<KeyFile>(&text)?));
        let file = file.map_err(|error| io::Error::other(format!("{}: {error}", path.display())))?;
        let key =
            Some(Self::derive(name, passphrase, &file.salt)?).filter(|key| key.credential == *credential);
        key.ok_or_else(|| io::Error::other(format!("that is not {name}'s passphrase")))
    }

    /// Keyboards compose accents differently, so the passphrase is normalised first.
    fn derive(name: &str, passphrase: &str, salt: &str) -> io::Result<Self> {
        let (passphrase, mut seed) =
            (Zeroizing::new(passphrase.nfkc().collect::<String>()), Zeroizing::new([0; 32]));
        Params::new(MEMORY_KIB, PASSES, LANES, None)
            .map(|params| Argon2::new(Algorithm::Argon2id, Version::V0x13, params))
            .and_then(|argon2| argon2.hash_password_into(passphrase.as_bytes(), salt.as_bytes(), &mut *seed))
            .map_err(|error| io::Error::other(format!("the key cannot be derived: {error}")))?;
        let signing = SigningKey::from_bytes(&seed);
        Ok(Self { name: name.to_owned(), credential: Credential::Passphrase(public(&signing)), signing })
    }

    /// The key that an invitation's code stands for.
    pub(crate) fn of_invitation(name: &str, code: &[u8; 32], expires_ms: i64) -> Self {
        let signing = SigningKey::from_bytes(code);
        let credential = Credential::Invitation { public: public(&signing), expires_ms };
        Self { name: name.to_owned(), credential, signing }
    }

    pub(crate) fn credential(&self) -> &Credential {
        &self.credential
    }

    pub(crate) fn sign(&self, item: Item, time_ms: i64) -> Proof {
        let statement = Statement { approver: self.name.clone(), time_ms, items: vec![item] };
        let signature = hex::encode(self.signing.sign(statement.message().as_bytes()).to_bytes());
        Proof { statement, key: self.credential.clone(), signature: Signature::Ed25519(signature) }
    }
}
