use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::FutureExt;
use futures_util::future::join_all;

use super::*;
use crate::identity::{Keys, ReceiptBody};
use crate::store::Store;
use crate::store::tests::{fail_commits_with_receipt, tamper};

const TENANT: &str = "t";

/// Signs a receipt that names it, and gives that receipt's number and how many were committed before its transaction.
struct Named {
    name: &'static str,
    receipts: Arc<ReceiptWriter>,
    writes: Arc<AtomicUsize>,
}

impl Change for Named {
    type Written = (i64, usize);
    type Outcome = Option<(i64, usize)>;
    const DURABILITY: Durability = Durability::PowerLoss;

    fn write(&mut self, tx: &Transaction) -> Result<(i64, usize)> {
        self.writes.fetch_add(1, Ordering::SeqCst);
        let seq = tx.record(ReceiptBody::Reload { digest: self.name })?.seq;
        match self.name {
            "gives up" => return Err(abandoned()),
            // On PostgreSQL this shows only with a later statement.
            "breaks a constraint" => tx.append(&tx.receipt(seq)?.unwrap())?,
            _ => {}
        }
        Ok((seq, stored(&self.receipts).len()))
    }

    fn finish(self, written: Result<(i64, usize)>) -> Self::Outcome {
        written.ok()
    }
}

fn stored(receipts: &ReceiptWriter) -> Vec<String> {
    let chain = receipts.store.receipts().after(receipts.account(TENANT), -1, 1000).unwrap();
    chain.iter().map(|receipt| receipt.text("digest").unwrap().to_owned()).collect()
}

struct Chain {
    receipts: Arc<ReceiptWriter>,
    writes: Arc<AtomicUsize>,
    home: tempfile::TempDir,
}

impl Chain {
    fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        let (store, keys) = (Store::open(home.path()).unwrap(), Keys::open(home.path()).unwrap());
        let receipts = ReceiptWriter::new(store, Arc::new(keys), "d");
        let receipts = Arc::new(receipts.mirrored(Some(home.path().join("receipts.jsonl")), TENANT));
        receipts.catch_up(TENANT).unwrap();
        Self { receipts, writes: Arc::default(), home }
    }

    /// Queues the changes while another process holds the lock. The first is alone, and must not wait in place.
    async fn commit_at_once(&self, names: &[&'static str]) -> Vec<Option<(i64, usize)>> {
        let commit = |name: &&'static str| {
            let (receipts, writes) = (Arc::clone(&self.receipts), Arc::clone(&self.writes));
            Box::pin(self.receipts.commit(TENANT.to_owned(), true, Named { name, receipts, writes }))
        };
        let mut commits: Vec<_> = names.iter().map(commit).collect();
        let queue_all =
            |_: &crate::store::Ledger| Ok(commits.iter_mut().all(|it| it.now_or_never().is_none()));
        let other = Store::open(self.home.path()).unwrap();
        assert!(
            other.ledger().transact(self.receipts.account(TENANT), Durability::Crash, queue_all).unwrap()
        );
        join_all(commits).await.into_iter().map(Result::unwrap).collect()
    }

    #[track_caller]
    fn assert_holds(&self, names: &[&str]) {
        assert_eq!(stored(&self.receipts), names);
        let mirror = std::fs::read_to_string(self.home.path().join("receipts.jsonl")).unwrap();
        assert_eq!(mirror.lines().count(), names.len());
    }
}

#[tokio::test]
async fn changes_that_wait_together_share_a_transaction_up_to_the_limit() {
    let (chain, names) = (Chain::new(), ["a"; MAX_GROUP + 2]);
    let expected =
        (0..names.len()).map(|seq| Some((seq as i64, if seq < MAX_GROUP { 0 } else { MAX_GROUP })));
    assert_eq!(chain.commit_at_once(&names).await, Vec::from_iter(expected));
    chain.assert_holds(&names);
}

#[tokio::test]
async fn a_change_that_fails_leaves_nothing_and_fails_no_other() {
    for failing in ["gives up", "breaks a constraint"] {
        for position in 0..3 {
            let (chain, mut names) = (Chain::new(), vec!["a", "b"]);
            names.insert(position, failing);
            let mut outcomes = chain.commit_at_once(&names).await;
            assert_eq!(outcomes.remove(position), None);
            assert_eq!(outcomes, [Some((0, 0)), Some((1, 1))]);
            chain.assert_holds(&["a", "b"]);
        }
    }
}

#[tokio::test]
async fn a_commit_that_fails_fails_all_and_is_not_tried_again() {
    let chain = Chain::new();
    fail_commits_with_receipt(&chain.receipts.store, 1);
    assert_eq!(chain.commit_at_once(&["a", "b", "c"]).await, [None; 3]);
    assert_eq!(chain.writes.load(Ordering::SeqCst), 3);
    chain.assert_holds(&[]);
    tamper(&chain.receipts.store, "INSERT INTO allowed (seq) VALUES (1)");
    assert_eq!(chain.commit_at_once(&["d", "e"]).await, [Some((0, 0)), Some((1, 0))]);
    chain.assert_holds(&["d", "e"]);
}
