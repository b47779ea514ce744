//! Receipts, the chain that they form, and checkpoints of it. `docs/reference/receipts.md` gives the format.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Keys, PublicKey, ReceiptBody};
use crate::json::Json;

/// Put before what is signed, so that one kind of signature cannot pass for the other.
const RECEIPT_DOMAIN: &str = "intentplane receipt v1\n";
const CHECKPOINT_DOMAIN: &str = "intentplane checkpoint v1\n";
pub(super) const NO_HASH: &str = "0000000000000000000000000000000000000000000000000000000000000000";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Receipt {
    pub(crate) seq: i64,
    /// In Unix seconds.
    pub(crate) ts: i64,
    pub(crate) data: Json,
    pub(crate) prev: String,
    pub(crate) key: String,
    pub(crate) hash: String,
    pub(crate) sig: String,
    /// Arguments, facts and reasons. `data` commits to them, so they can be erased.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) values: Option<Json>,
}

/// The last receipt of a chain.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Head {
    pub(crate) seq: i64,
    pub(crate) hash: String,
}

/// A receipt's members as JSON, before it is numbered and signed.
#[derive(Clone, Debug)]
pub(crate) struct Draft {
    data: Vec<(String, Json)>,
    values: Vec<(String, Json)>,
}

impl Draft {
    /// Members that are null are left out.
    pub(crate) fn of(body: &ReceiptBody, deployment: &str, tenant: &str) -> Self {
        let mut data = Json::of(body).members().to_vec();
        data.extend([("deployment".to_owned(), deployment.into()), ("tenant".to_owned(), tenant.into())]);
        let mut values: Vec<_> =
            body.values().into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        data.retain(|(_, value)| *value != Json::Null);
        values.retain(|(_, value)| *value != Json::Null);
        Self { data, values }
    }

    /// Whatever someone who has the signing key might write.
    #[cfg(any(test, fuzzing))]
    pub(crate) fn arbitrary(data: &Json) -> Self {
        Self { data: data.members().to_vec(), values: Vec::new() }
    }

    pub(crate) fn sign(mut self, after: Option<&Head>, now_ms: i64, keys: &Keys) -> std::io::Result<Receipt> {
        let mut values = None;
        if !self.values.is_empty() {
            self.values.push(("salt".to_owned(), crate::host::random_id()?.into()));
            let salted = values.insert(Json::Object(self.values));
            self.data.push(("values_hash".to_owned(), sha256(salted).into()));
        }
        let mut receipt = Receipt {
            seq: after.map_or(0, |head| head.seq.saturating_add(1)),
            ts: now_ms / 1000,
            data: Json::Object(self.data),
            prev: after.map_or(NO_HASH, |head| &head.hash).to_owned(),
            key: keys.public().id(),
            hash: String::new(),
            sig: String::new(),
            values,
        };
        receipt.hash = receipt.digest();
        receipt.sig = keys.sign(format!("{RECEIPT_DOMAIN}{}", receipt.hash).as_bytes());
        Ok(receipt)
    }
}

fn sha256(json: &Json) -> String {
    hex::encode(Sha256::digest(json.canonical()))
}

pub(super) fn signed_by(
    keys: &[PublicKey],
    key_id: &str,
    message: &str,
    signature: &str,
) -> Result<(), &'static str> {
    let key = keys
        .iter()
        .find(|key| key.id() == key_id)
        .ok_or("is signed by a key that is not among those given")?;
    let genuine = hex::decode(signature).is_ok_and(|signature| key.verifies(message.as_bytes(), &signature));
    genuine.then_some(()).ok_or("has a signature that does not verify")
}

impl Receipt {
    pub(super) fn digest(&self) -> String {
        sha256(&Json::object([
            ("seq", self.seq.into()),
            ("ts", self.ts.into()),
            ("data", self.data.clone()),
            ("prev", self.prev.as_str().into()),
            ("key", self.key.as_str().into()),
        ]))
    }

    pub(crate) fn head(&self) -> Head {
        Head { seq: self.seq, hash: self.hash.clone() }
    }

    /// A text field of `data`.
    pub(crate) fn text(&self, name: &str) -> Option<&str> {
        self.data.get(name)?.as_str()
    }

    /// A field of `values`.
    pub(crate) fn value(&self, name: &str) -> Option<&Json> {
        self.values.as_ref()?.get(name)
    }

    /// Whether it takes over a file in which someone else wrote last.
    pub(crate) fn is_adoption(&self) -> bool {
        self.text("kind") == Some("adoption")
    }

    /// The receipts that it names, if it is an erasure receipt.
    pub(crate) fn erased_seqs(&self) -> Vec<i64> {
        let named = self.data.get("erased").filter(|_| self.text("kind") == Some("erasure"));
        named.iter().flat_map(|seqs| seqs.items()).filter_map(|seq| seq.to_string().parse().ok()).collect()
    }

    /// Checks its hash, signature and values, and not its place in the chain.
    pub(crate) fn check(&self, keys: &[PublicKey]) -> Result<(), &'static str> {
        if self.hash != self.digest() {
            return Err("was edited: its hash does not match");
        }
        signed_by(keys, &self.key, &format!("{RECEIPT_DOMAIN}{}", self.hash), &self.sig)?;
        match &self.values {
            Some(values) if self.text("values_hash") != Some(&sha256(values)) => {
                Err("has values that were edited")
            }
            _ => Ok(()),
        }
    }
}

/// A signed statement of how far a chain had come. Kept elsewhere, it shows a tail that was cut off.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Checkpoint {
    pub(crate) deployment: String,
    pub(crate) tenant: String,
    pub(crate) seq: i64,
    pub(crate) hash: String,
    pub(crate) ts: i64,
    pub(crate) key: String,
    pub(crate) sig: String,
}

impl Checkpoint {
    pub(crate) fn sign(deployment: &str, tenant: &str, head: Head, now_ms: i64, keys: &Keys) -> Self {
        let (deployment, tenant, Head { seq, hash }) = (deployment.to_owned(), tenant.to_owned(), head);
        let unsigned = Self {
            deployment,
            tenant,
            seq,
            hash,
            ts: now_ms / 1000,
            key: keys.public().id(),
            sig: String::new(),
        };
        Self { sig: keys.sign(unsigned.message().as_bytes()), ..unsigned }
    }

    pub(super) fn check(&self, keys: &[PublicKey]) -> Result<(), &'static str> {
        signed_by(keys, &self.key, &self.message(), &self.sig)
    }

    fn message(&self) -> String {
        let json = Json::of(self);
        let unsigned = Json::object(json.members().iter().filter(|(name, _)| name != "sig").cloned());
        format!("{CHECKPOINT_DOMAIN}{}", unsigned.canonical())
    }
}
