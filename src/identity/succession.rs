//! A key-rotation statement: the next signing key, signed by the old one. It belongs to no chain, so it also serves a chain that began after it.

use serde::{Deserialize, Serialize};

use super::{Keys, PublicKey};

const DOMAIN: &str = "intentplane succession v1\n";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Succession {
    /// Public keys, in hex.
    pub(super) old_key: String,
    pub(super) next_key: String,
    sig: String,
}

impl Succession {
    pub(super) fn sign(old: &Keys, next: &PublicKey) -> Self {
        let sig = old.sign(format!("{DOMAIN}{next}").as_bytes());
        Self { old_key: old.public().to_string(), next_key: next.to_string(), sig }
    }

    /// The next key, if one of `trusted` has signed this.
    pub(super) fn vouched_by(&self, trusted: &[PublicKey]) -> Option<PublicKey> {
        let old = trusted.iter().find(|key| key.to_string() == self.old_key)?;
        let message = format!("{DOMAIN}{}", self.next_key);
        old.verifies(message.as_bytes(), &hex::decode(&self.sig).ok()?).then(|| self.next_key.parse().ok())?
    }
}
