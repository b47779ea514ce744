//! Verifying a stored chain again and again, a step at a time.
//!
//! Every pass reads every receipt. Signatures are slow to check, so a stretch whose rows hash as they did when it
//! was verified is not verified again.

use std::time::{Duration, Instant};

use serde::Serialize;
use sha2::{Digest, Sha256};

use super::{AuditError, StoredChain};
use crate::identity::{Break, Chain, Keys, PublicKey};
use crate::store::StoredReceipt;

/// What is wrong with a receipt whose row is not JSON.
pub(crate) const UNREADABLE: &str = "is damaged and cannot be read";
const STRETCH: u32 = 256;
const STEP: Duration = Duration::from_millis(200);
const NOTE_WAIT: Duration = Duration::from_millis(200);

/// What earlier passes have verified, from the first receipt on.
#[derive(Default)]
pub(crate) struct Recheck {
    chain: Chain,
    key_ids: Vec<String>,
    stretches: Vec<Stretch>,
}

#[derive(Default)]
struct Stretch {
    last_seq: i64,
    count: u32,
    digest: Sha256,
}

/// How far a pass has come.
#[derive(Serialize)]
pub(crate) struct Progress {
    /// Where the pass goes on. Without this it is over.
    next: Option<usize>,
    verified: u64,
    fault: Option<String>,
    /// The receipt that is at fault, if it is still there.
    fault_at: Option<i64>,
}

impl Stretch {
    fn add(&mut self, row: &StoredReceipt) {
        let texts = [&row.data, &row.prev, &row.key, &row.hash, &row.sig].into_iter().chain(&row.values);
        for number in [row.seq, row.ts, row.values.is_some().into()] {
            self.digest.update(number.to_le_bytes());
        }
        for text in texts {
            self.digest.update(text.len().to_le_bytes());
            self.digest.update(text);
        }
        (self.last_seq, self.count) = (row.seq, self.count + 1);
    }

    fn is(&self, rows: &[StoredReceipt]) -> bool {
        let mut again = Self::default();
        rows.iter().for_each(|row| again.add(row));
        again.digest.finalize() == self.digest.clone().finalize()
    }
}

impl Recheck {
    fn new(keys: &[PublicKey]) -> Self {
        Self {
            chain: Chain::new(keys),
            key_ids: keys.iter().map(PublicKey::id).collect(),
            stretches: Vec::new(),
        }
    }

    /// Takes a pass one step further. `at` is 0, or the last step's `next`.
    pub(crate) fn step(&mut self, stored: &StoredChain, mut at: usize) -> Result<Progress, AuditError> {
        let (keys, started) = (Keys::all_public(&stored.dir)?, Instant::now());
        if !keys.iter().map(PublicKey::id).eq(self.key_ids.iter().cloned()) {
            *self = Self::new(&keys);
        }
        loop {
            at = at.min(self.stretches.len());
            let before = at.checked_sub(1).and_then(|before| self.stretches.get(before));
            let after_seq = before.map_or(i64::MIN, |before| before.last_seq);
            let limit = self.stretches.get(at).map_or(STRETCH, |known| known.count);
            let rows = stored.store.receipts().stored_after(stored.account(), after_seq, limit)?;
            match self.stretches.get(at) {
                Some(known) if known.is(&rows) => at += 1,
                // An erasure changes rows too, so only verifying them tells whether this is a fault.
                Some(_) => (*self, at) = (Self::new(&keys), 0),
                None => {
                    if let Err(fault) = rows.iter().try_for_each(|row| self.push(row)) {
                        return Ok(self.verdict(Some(fault.into())));
                    }
                    if rows.len() < STRETCH as usize {
                        return self.finish(stored);
                    }
                    at = self.stretches.len();
                }
            }
            if started.elapsed() >= STEP {
                let verified = self.stretches.iter().take(at).map(|it| u64::from(it.count)).sum();
                return Ok(Progress { next: Some(at), verified, fault: None, fault_at: None });
            }
        }
    }

    fn push(&mut self, row: &StoredReceipt) -> Result<(), Break> {
        self.chain.push(&row.parse().map_err(|_| Break::Receipt(row.seq, UNREADABLE))?)?;
        if self.stretches.last().is_none_or(|last| last.count == STRETCH) {
            self.stretches.push(Stretch::default());
        }
        if let Some(last) = self.stretches.last_mut() {
            last.add(row);
        }
        Ok(())
    }

    fn finish(&self, stored: &StoredChain) -> Result<Progress, AuditError> {
        match self.chain.check_erasures().map_err(AuditError::from).and_then(|()| stored.check_not_cut()) {
            Ok(()) => {
                // Gateways note only the receipts that they flush, so without this a tail of refusals could go unseen.
                let store = stored.store.clone().with_lock_wait(NOTE_WAIT);
                if let Err(error) = store.receipts().note_latest_head(stored.account()) {
                    tracing::warn!("the latest receipt was not noted in the state folder: {error}");
                }
                Ok(self.verdict(None))
            }
            Err(fault @ (AuditError::Broken(_) | AuditError::CutOff(_))) => Ok(self.verdict(Some(fault))),
            Err(error) => Err(error),
        }
    }

    fn verdict(&self, fault: Option<AuditError>) -> Progress {
        let fault_at = match &fault {
            Some(AuditError::Broken(Break::Receipt(seq, _))) => Some(*seq),
            _ => None,
        };
        Progress { next: None, verified: self.chain.count, fault: fault.map(|it| it.to_string()), fault_at }
    }
}
