//! The signed statement that heads a bundle of some of a chain's receipts.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::receipt::signed_by;
use super::{Keys, PublicKey, Receipt};
use crate::json::Json;

/// It differs from a checkpoint's, so a selection cannot pass for a whole chain.
const DOMAIN: &str = "intentplane selection v1\n";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Selection {
    /// The search that found them.
    pub(crate) selection: Json,
    pub(super) deployment: String,
    pub(super) tenant: String,
    /// Of the receipts' hashes, each followed by a line feed.
    digest: String,
    /// Those whose values the store no longer had. Their erasure receipts need not be in the selection.
    pub(crate) without_values: Vec<i64>,
    /// The number of the chain's last receipt at the time.
    pub(crate) last_seq: i64,
    pub(crate) ts: i64,
    key: String,
    sig: String,
}

/// What a [`Selection`] says of its receipts, gathered as they go by.
#[derive(Default)]
pub(crate) struct Selected {
    digest: Sha256,
    without_values: Vec<i64>,
}

impl Selected {
    pub(crate) fn add(&mut self, receipt: &Receipt) {
        self.digest.update(format!("{}\n", receipt.hash));
        if receipt.values.is_none() && receipt.text("values_hash").is_some() {
            self.without_values.push(receipt.seq);
        }
    }

    fn digest(&self) -> String {
        hex::encode(self.digest.clone().finalize())
    }

    pub(crate) fn sign(
        self,
        search: Json,
        owner: [&str; 2],
        last_seq: i64,
        now_ms: i64,
        keys: &Keys,
    ) -> Selection {
        let [deployment, tenant] = owner.map(str::to_owned);
        let unsigned = Selection {
            selection: search,
            deployment,
            tenant,
            digest: self.digest(),
            without_values: self.without_values,
            last_seq,
            ts: now_ms / 1000,
            key: keys.public().id(),
            sig: String::new(),
        };
        Selection { sig: keys.sign(unsigned.message().as_bytes()), ..unsigned }
    }
}

impl Selection {
    pub(super) fn check(&self, read: &Selected, keys: &[PublicKey]) -> Result<(), &'static str> {
        signed_by(keys, &self.key, &self.message(), &self.sig)?;
        if read.digest() != self.digest {
            return Err("does not have the receipts that were exported: one was added, removed or moved");
        }
        Ok(())
    }

    fn message(&self) -> String {
        let json = Json::of(self);
        let unsigned = Json::object(json.members().iter().filter(|(name, _)| name != "sig").cloned());
        format!("{DOMAIN}{}", unsigned.canonical())
    }
}
