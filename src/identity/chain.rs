//! Verifying a chain of receipts.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::receipt::NO_HASH;
use super::{Checkpoint, Head, PublicKey, Receipt, Selected, Selection, Succession};

/// Why a chain does not verify.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Break {
    #[error("receipt {0} {1}")]
    Receipt(i64, &'static str),
    #[error("the checkpoint {0}")]
    Checkpoint(&'static str),
    #[error("the selection {0}")]
    Selection(&'static str),
}

/// Verifies receipts one after another, with public keys alone.
#[derive(Default)]
pub(crate) struct Chain {
    /// Those given, and those that a rotation signed by one of them has named.
    keys: Vec<PublicKey>,
    checkpoints: Vec<Checkpoint>,
    /// A bundle's own. Whoever rewrote a chain could sign that too, so it stands in for none of the others.
    pub(super) seal: Option<Checkpoint>,
    /// Set for a bundle that holds only some of a chain's receipts, which therefore need not follow each other.
    pub(crate) selection: Option<Selection>,
    selected: Selected,
    /// For each checkpoint's hash, whether its receipt has been seen.
    seen: HashMap<String, bool>,
    /// The deployment and tenant of the first receipt.
    pub(crate) owner: Option<[String; 2]>,
    pub(crate) head: Option<Head>,
    pub(crate) count: u64,
    /// How many receipts lack their values and are named by an erasure receipt.
    pub(crate) erased: u64,
    /// Receipts that lack their values, and that no erasure receipt has named so far.
    pub(crate) without_values: BTreeSet<i64>,
    /// Whether the first receipt seen resumes a chain that is not at hand.
    pub(crate) began_elsewhere: bool,
    /// The approvers whose signatures were checked, by their keys' fingerprints.
    pub(crate) signers: BTreeMap<String, String>,
}

impl Chain {
    pub(crate) fn new(keys: &[PublicKey]) -> Self {
        Self { keys: keys.to_vec(), ..Self::default() }
    }

    /// The chain must hold the receipt of each of these that is about it, and at least one must be.
    pub(crate) fn expect(&mut self, checkpoints: impl IntoIterator<Item = Checkpoint>) {
        self.checkpoints.extend(checkpoints);
        self.seen = self.checkpoints.iter().map(|checkpoint| (checkpoint.hash.clone(), false)).collect();
    }

    /// One by a key that we do not trust says nothing: the auditor may have begun with a later key.
    pub(super) fn succeed(&mut self, succession: &Succession) {
        self.keys.extend(succession.vouched_by(&self.keys));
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
        receipt.check(&self.keys).map_err(broken)?;
        let proofs = super::receipt_approvals::check_proofs(receipt).map_err(broken)?;
        self.signers.extend(proofs.into_iter().map(|proof| (proof.key.id(), proof.statement.approver)));
        let follows = match &self.head {
            // Its digest fixes the receipts and their order.
            _ if self.selection.is_some() => {
                self.selected.add(receipt);
                true
            }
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
        self.seen.entry(receipt.hash.clone()).and_modify(|seen| *seen = true);
        self.owner.get_or_insert_with(|| {
            ["deployment", "tenant"].map(|name| receipt.text(name).unwrap_or_default().to_owned())
        });
        self.keys.extend(
            receipt
                .text("next_key")
                .filter(|_| receipt.text("kind") == Some("key_rotation"))
                .and_then(|key| key.parse().ok()),
        );
        self.head = Some(receipt.head());
        self.count += 1;
        let is_declared = |it: &Selection| it.without_values.binary_search(&receipt.seq).is_ok();
        if receipt.values.is_none()
            && receipt.text("values_hash").is_some()
            && !self.selection.as_ref().is_some_and(is_declared)
        {
            self.without_values.insert(receipt.seq);
        }
        for seq in receipt.erased_seqs() {
            self.erased += u64::from(self.without_values.remove(&seq));
        }
        Ok(())
    }

    /// At the chain's end: every receipt that lacks its values must have been erased on record.
    pub(crate) fn check_erasures(&self) -> Result<(), Break> {
        match self.without_values.first() {
            Some(seq) => {
                Err(Break::Receipt(*seq, "has lost its values, and no erasure receipt accounts for that"))
            }
            None => Ok(()),
        }
    }

    /// Returns the number of the last receipt that one of the expected checkpoints names.
    pub(crate) fn finish(&self) -> Result<Option<i64>, Break> {
        if let Some(selection) = &self.selection {
            selection.check(&self.selected, &self.keys).map_err(Break::Selection)?;
            if self.owner != Some([selection.deployment.clone(), selection.tenant.clone()]) {
                return Err(Break::Selection("has no receipts of its deployment and tenant"));
            }
            if !self.checkpoints.is_empty() {
                return Err(Break::Selection("is not a whole chain, so no checkpoint can vouch for it"));
            }
        }
        let is_about_it = |checkpoint: &&Checkpoint| {
            self.owner.as_ref().is_none_or(|[deployment, tenant]| {
                (deployment, tenant) == (&checkpoint.deployment, &checkpoint.tenant)
            })
        };
        match &self.seal {
            Some(seal)
                if is_about_it(&seal) && self.head.as_ref().is_some_and(|head| head.hash == seal.hash) =>
            {
                seal.check(&self.keys).map_err(Break::Checkpoint)?;
            }
            Some(_) => {
                return Err(Break::Checkpoint(
                    "of the bundle is not that of its last receipt: its tail was cut off or replaced",
                ));
            }
            None => {}
        }
        let own: Vec<_> = self.checkpoints.iter().filter(is_about_it).collect();
        if own.is_empty() && !self.checkpoints.is_empty() {
            return Err(Break::Checkpoint("is of another deployment or tenant"));
        }
        let check = |checkpoint: &&Checkpoint| match self.seen.get(&checkpoint.hash) {
            Some(true) => checkpoint.check(&self.keys),
            _ => Err("names a receipt that is not in this chain: its tail was cut off or replaced"),
        };
        own.iter().try_for_each(check).map_err(Break::Checkpoint)?;
        Ok(own.iter().map(|checkpoint| checkpoint.seq).max())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::identity::{Draft, Keys, ReceiptBody};

    fn chain_of_four(keys: &Keys) -> Vec<Receipt> {
        let mut receipts: Vec<Receipt> = Vec::new();
        for amount in 0..4_i64 {
            let details = Some(&amount.into());
            let draft =
                Draft::of(&ReceiptBody::Administration { act: "settle", signature: None, details }, "d", "t");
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
        let public = Keys::all_public(home.path()).unwrap();
        let verify = |tamper: &dyn Fn(&mut Vec<Receipt>)| {
            let mut receipts = whole.clone();
            tamper(&mut receipts);
            let mut chain = Chain::new(&public);
            chain.expect([checkpoint.clone()]);
            let verdict =
                receipts.iter().try_for_each(|receipt| chain.push(receipt)).and_then(|()| chain.finish());
            let verdict = verdict.and_then(|_| chain.check_erasures());
            verdict.map_or_else(|fault| fault.to_string(), |()| format!("sound, {} erased", chain.erased))
        };
        assert_eq!(verify(&|_| {}), "sound, 0 erased");
        assert!(verify(&|all| all[1].values = None).starts_with("receipt 1 has lost its values"));
        let erase = |all: &mut Vec<Receipt>, named: i64| {
            all[1].values = None;
            let erasure = Draft::of(&ReceiptBody::Erasure { erased: &[named] }, "d", "t");
            all.push(erasure.sign(Some(&all[3].head()), 0, &keys).unwrap());
        };
        assert_eq!(verify(&|all| erase(all, 1)), "sound, 1 erased");
        assert!(verify(&|all| erase(all, 2)).starts_with("receipt 1 has lost its values"));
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
        for forged in [
            Checkpoint { seq: 2, ..checkpoint.clone() },
            Checkpoint { tenant: "u".into(), ..checkpoint.clone() },
        ] {
            let mut chain = Chain::new(&public);
            chain.expect([forged]);
            whole.iter().for_each(|receipt| chain.push(receipt).unwrap());
            assert!(matches!(chain.finish(), Err(Break::Checkpoint(_))));
        }
    }
}
