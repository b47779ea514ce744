//! Receipts, the chain that they form, and checkpoints of it. `docs/receipts.md` gives the format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Keys, PublicKey};
use crate::json::Json;

/// Put before what is signed, so that one kind of signature cannot pass for the other.
const RECEIPT_DOMAIN: &str = "intentplane receipt v1\n";
const CHECKPOINT_DOMAIN: &str = "intentplane checkpoint v1\n";
const NO_HASH: &str = "0000000000000000000000000000000000000000000000000000000000000000";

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

/// A receipt before it has a place in a chain.
#[derive(Clone, Debug)]
pub(crate) struct Draft {
    data: Vec<(String, Json)>,
    values: Vec<(String, Json)>,
}

impl Draft {
    pub(crate) fn new(kind: &str) -> Self {
        Self { data: vec![("kind".to_owned(), kind.into())], values: Vec::new() }
    }

    /// Adds a field that stays for good. Null is left out.
    pub(crate) fn with(mut self, name: &str, value: impl Into<Json>) -> Self {
        self.data.extend(Some((name.to_owned(), value.into())).filter(|(_, value)| *value != Json::Null));
        self
    }

    /// Adds a field that can be erased. Null is left out.
    pub(crate) fn with_value(mut self, name: &str, value: impl Into<Json>) -> Self {
        self.values.extend(Some((name.to_owned(), value.into())).filter(|(_, value)| *value != Json::Null));
        self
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

fn signed_by(keys: &[PublicKey], key_id: &str, message: &str, signature: &str) -> Result<(), &'static str> {
    let key = keys
        .iter()
        .find(|key| key.id() == key_id)
        .ok_or("is signed by a key that is not among those given")?;
    let genuine = hex::decode(signature).is_ok_and(|signature| key.verifies(message.as_bytes(), &signature));
    genuine.then_some(()).ok_or("has a signature that does not verify")
}

impl Receipt {
    fn digest(&self) -> String {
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

    fn check(&self, keys: &[PublicKey]) -> Result<(), &'static str> {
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

    fn message(&self) -> String {
        let json = Json::of(self);
        let unsigned = Json::object(json.members().iter().filter(|(name, _)| name != "sig").cloned());
        format!("{CHECKPOINT_DOMAIN}{}", unsigned.canonical())
    }
}

/// Why a chain does not verify.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Break {
    #[error("receipt {0} {1}")]
    Receipt(i64, &'static str),
    #[error("the checkpoint {0}")]
    Checkpoint(&'static str),
}

/// Verifies receipts one after another, with public keys alone.
pub(crate) struct Chain<'a> {
    keys: &'a [PublicKey],
    /// Until the receipt that it names has been seen.
    checkpoint: Option<&'a Checkpoint>,
    pub(crate) head: Option<Head>,
    pub(crate) count: u64,
    /// Receipts whose values are gone.
    pub(crate) erased: u64,
    /// Whether the first receipt seen resumes a chain that is not at hand.
    pub(crate) began_elsewhere: bool,
    /// The approvers whose signatures were checked, by their keys' fingerprints.
    pub(crate) signers: BTreeMap<String, String>,
}

impl<'a> Chain<'a> {
    pub(crate) fn new(keys: &'a [PublicKey], checkpoint: Option<&'a Checkpoint>) -> Result<Self, Break> {
        if let Some(checkpoint) = checkpoint {
            signed_by(keys, &checkpoint.key, &checkpoint.message(), &checkpoint.sig)
                .map_err(Break::Checkpoint)?;
        }
        Ok(Self {
            keys,
            checkpoint,
            head: None,
            count: 0,
            erased: 0,
            began_elsewhere: false,
            signers: BTreeMap::new(),
        })
    }

    pub(crate) fn knows_key(&self, receipt: &Receipt) -> bool {
        self.keys.iter().any(|key| key.id() == receipt.key)
    }

    /// Lets a file begin with an adoption whose earlier receipts were never mirrored.
    pub(crate) fn start_at(&mut self, adoption: &Receipt) {
        if let (None, Some(hash)) = (&self.head, adoption.text("resumes")) {
            self.head = Some(Head { seq: adoption.seq, hash: hash.to_owned() });
            self.began_elsewhere = true;
        }
    }

    pub(crate) fn push(&mut self, receipt: &Receipt) -> Result<(), Break> {
        let broken = |fault| Break::Receipt(receipt.seq, fault);
        receipt.check(self.keys).map_err(broken)?;
        let proofs = super::approver::check_proofs(receipt).map_err(broken)?;
        self.signers.extend(proofs.into_iter().map(|proof| (proof.key.id(), proof.statement.approver)));
        let follows = match &self.head {
            // An adoption links to the other writer's last line, and names our own last receipt apart.
            head if receipt.is_adoption() => {
                receipt.text("resumes") == head.as_ref().map(|head| head.hash.as_str())
            }
            Some(head) => receipt.prev == head.hash && Some(receipt.seq) == head.seq.checked_add(1),
            None => receipt.prev == NO_HASH && receipt.seq == 0,
        };
        if !follows {
            return Err(broken("does not follow the one before it: one is missing, or they were reordered"));
        }
        self.checkpoint = self.checkpoint.filter(|checkpoint| checkpoint.hash != receipt.hash);
        self.head = Some(receipt.head());
        self.count += 1;
        self.erased += u64::from(receipt.values.is_none() && receipt.text("values_hash").is_some());
        Ok(())
    }

    pub(crate) fn finish(&self) -> Result<(), Break> {
        match self.checkpoint {
            Some(_) => Err(Break::Checkpoint(
                "names a receipt that is not in this chain: its tail was cut off or replaced",
            )),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chain_of_four(keys: &Keys) -> Vec<Receipt> {
        let mut receipts: Vec<Receipt> = Vec::new();
        for amount in 0..4_i64 {
            let draft = Draft::new("decision").with("tool", "pay").with_value("amount", amount);
            receipts.push(draft.sign(receipts.last().map(Receipt::head).as_ref(), 0, keys).unwrap());
        }
        receipts
    }

    #[test]
    fn every_kind_of_tampering_shows() {
        let (home, other_home) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let (keys, other_keys) = (Keys::open(home.path()).unwrap(), Keys::open(other_home.path()).unwrap());
        let whole = chain_of_four(&keys);
        let checkpoint = Checkpoint::sign("d", "t", whole[3].head(), 0, &keys);
        let public = PublicKey::all_in(home.path()).unwrap();
        let verify = |tamper: &dyn Fn(&mut Vec<Receipt>)| {
            let mut receipts = whole.clone();
            tamper(&mut receipts);
            let mut chain = Chain::new(&public, Some(&checkpoint)).unwrap();
            let verdict =
                receipts.iter().try_for_each(|receipt| chain.push(receipt)).and_then(|()| chain.finish());
            verdict.map_or_else(|fault| fault.to_string(), |()| format!("sound, {} erased", chain.erased))
        };
        assert_eq!(verify(&|_| {}), "sound, 0 erased");
        assert_eq!(verify(&|all| all[1].values = None), "sound, 1 erased");
        assert!(verify(&|all| all[1].ts = 9).starts_with("receipt 1 was edited"));
        assert!(verify(&|all| all[1].values = whole[2].values.clone()).starts_with("receipt 1 has values"));
        assert!(verify(&|all| drop(all.remove(0))).starts_with("receipt 1 does not follow"));
        assert!(verify(&|all| drop(all.remove(1))).starts_with("receipt 2 does not follow"));
        assert!(verify(&|all| all.swap(1, 2)).starts_with("receipt 2 does not follow"));
        assert!(verify(&|all| drop(all.pop())).contains("cut off"));
        assert!(verify(&|all| *all = chain_of_four(&other_keys)).contains("not among those given"));
        let rehash = |all: &mut Vec<Receipt>| {
            all[3].ts = 9;
            all[3].hash = all[3].digest();
        };
        assert!(verify(&rehash).starts_with("receipt 3 has a signature"));
        assert!(Chain::new(&public, Some(&Checkpoint { seq: 2, ..checkpoint.clone() })).is_err());
    }
}
