//! Changing the ledger and signing the receipt for it, in one transaction.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::backlog::Backlog;
use super::group_commit::Queues;
use super::mirror::{Foreign, Mirror, each_line};
use crate::event::short_hash;
use crate::host;
use crate::identity::{Draft, Head, Keys, Receipt, ReceiptBody};
use crate::store::{Account, CallRecord, CallState, Durability, Ledger, Result, Store, StoreError};

pub(crate) struct ReceiptWriter {
    pub(super) store: Store,
    pub(super) keys: Arc<Keys>,
    deployment: String,
    /// The file that mirrors a chain, and the tenant whose chain it is.
    file: Option<(PathBuf, String)>,
    mirrors: Mutex<HashMap<String, Arc<Mutex<Mirror>>>>,
    pub(super) queues: Queues,
    backlog: Arc<Backlog>,
    /// The tenants whose chains may have grown since they were last anchored.
    grown: Arc<Mutex<HashSet<String>>>,
}

/// A ledger transaction that signs receipts.
pub(crate) struct Transaction<'a> {
    ledger: &'a Ledger<'a>,
    keys: &'a Keys,
    signed: RefCell<Vec<Receipt>>,
}

impl<'a> std::ops::Deref for Transaction<'a> {
    type Target = Ledger<'a>;

    fn deref(&self) -> &Ledger<'a> {
        self.ledger
    }
}

impl Transaction<'_> {
    pub(crate) fn record(&self, body: ReceiptBody) -> Result<Head> {
        self.record_after(self.head()?.as_ref(), &body)
    }

    fn record_after(&self, head: Option<&Head>, body: &ReceiptBody) -> Result<Head> {
        let draft = Draft::of(body, self.account.deployment, self.account.tenant);
        let receipt = draft.sign(head, host::now_ms(), self.keys)?;
        self.append(&receipt)?;
        let head = receipt.head();
        self.signed.borrow_mut().push(receipt);
        Ok(head)
    }
}

impl ReceiptWriter {
    pub(crate) fn new(store: Store, keys: Arc<Keys>, deployment: &str) -> Self {
        Self {
            store,
            keys,
            deployment: deployment.to_owned(),
            file: None,
            mirrors: Mutex::default(),
            queues: Queues::default(),
            backlog: Arc::default(),
            grown: Arc::default(),
        }
    }

    pub(crate) fn mirrored(&self, file: Option<PathBuf>, tenant: &str) -> Self {
        Self {
            file: file.map(|file| (file, tenant.to_owned())),
            backlog: Arc::clone(&self.backlog),
            grown: Arc::clone(&self.grown),
            ..Self::new(self.store.clone(), Arc::clone(&self.keys), &self.deployment)
        }
    }

    pub(super) fn account<'a>(&'a self, tenant: &'a str) -> Account<'a> {
        Account { deployment: &self.deployment, tenant }
    }

    /// Writes one receipt, durably.
    pub(crate) fn record(&self, tenant: &str, body: ReceiptBody) -> Result<Head> {
        self.transact(tenant, Durability::PowerLoss, |tx| tx.record(body))
    }

    /// The store is the record: a mirror that cannot be written is reported, and catches up later.
    pub(crate) fn transact<T>(
        &self,
        tenant: &str,
        durability: Durability,
        change: impl FnOnce(&Transaction) -> Result<T>,
    ) -> Result<T> {
        let account = self.account(tenant);
        let Some(mirror) = self.mirror(tenant) else {
            return self.write(&self.store, account, durability, change);
        };
        let mut mirror = host::lock(&mirror);
        let opened = self.open(&mut mirror, account);
        self.write_and_mirror(&self.store, &mut mirror, opened, account, durability, change)
    }

    /// The same if nothing has to be waited for. Otherwise it gives [`StoreError::Busy`], and `change` has not run.
    pub(super) fn try_transact<T>(
        &self,
        tenant: &str,
        durability: Durability,
        change: impl FnOnce(&Transaction) -> Result<T>,
    ) -> Result<T> {
        if self.store.is_remote() {
            return Err(StoreError::Busy);
        }
        let (store, account) = (self.store.clone().with_lock_wait(Duration::ZERO), self.account(tenant));
        let Some(mirror) = self.mirror(tenant) else {
            return self.write(&store, account, durability, change);
        };
        let mut mirror = mirror.try_lock().map_err(|_| StoreError::Busy)?;
        let file = mirror.open_unchanged().ok_or(StoreError::Busy)?;
        self.write_and_mirror(&store, &mut mirror, Ok(file), account, durability, change)
    }

    fn write_and_mirror<T>(
        &self,
        store: &Store,
        mirror: &mut Mirror,
        opened: Result<File>,
        account: Account,
        durability: Durability,
        change: impl FnOnce(&Transaction) -> Result<T>,
    ) -> Result<T> {
        let written = self.write(store, account, durability, |tx| Ok((change(tx)?, tx.signed.take())));
        let (outcome, signed) = match written {
            Ok((outcome, signed)) => (Ok(outcome), signed),
            Err(error) => (Err(error), Vec::new()),
        };
        if let Err(error) = opened.and_then(|file| self.update(mirror, &file, account, &signed)) {
            tracing::warn!("{}: {error}", mirror.path().display());
        }
        outcome
    }

    /// Makes `change` as soon as the store takes it, if the call is then recorded as under way.
    ///
    /// A commit that failed may have taken effect all the same, as when only its confirmation was lost.
    pub(crate) fn conclude_later(
        self: &Arc<Self>,
        tenant: &str,
        call: &str,
        change: impl Fn(&Transaction, &CallRecord) -> Result<()> + Send + Sync + 'static,
    ) {
        let (receipts, tenant, id) = (Arc::clone(self), tenant.to_owned(), call.to_owned());
        self.backlog.add(call.to_owned(), move || {
            receipts.transact(&tenant, Durability::Crash, |tx| {
                let under_way = tx.call(&id)?.filter(|call| call.state == CallState::Sent);
                under_way.map_or(Ok(()), |call| change(tx, &call))
            })
        });
    }

    /// Whether this process knows any outcome that the store does not.
    pub(crate) fn is_behind(&self) -> bool {
        !self.backlog.is_empty()
    }

    /// Whether this process knows an outcome of the call that the store does not.
    pub(crate) fn is_behind_on(&self, call: &str) -> bool {
        self.backlog.holds(call)
    }

    /// Brings the tenant's mirror up to date, or says why it cannot be written. A locked one catches up later.
    pub(crate) fn catch_up(&self, tenant: &str) -> std::io::Result<()> {
        match self.erase_from_mirror(tenant, &BTreeSet::new()) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(()),
            outcome => outcome,
        }
    }

    /// Brings the tenant's mirror up to date, and takes out the values of these receipts.
    pub(super) fn erase_from_mirror(&self, tenant: &str, seqs: &BTreeSet<i64>) -> std::io::Result<()> {
        let Some(mirror) = self.mirror(tenant) else { return Ok(()) };
        let (mut mirror, account) = (host::lock(&mirror), self.account(tenant));
        mirror.to_erase.extend(seqs);
        let outcome =
            self.open(&mut mirror, account).and_then(|file| self.update(&mut mirror, &file, account, &[]));
        outcome.map_err(|error| {
            let kind = if let StoreError::Io(error) = &error { error.kind() } else { ErrorKind::Other };
            std::io::Error::new(kind, format!("{}: {error}", mirror.path().display()))
        })
    }

    /// The tenant's mirror, if one of its lines matches.
    pub(super) fn mirror_holding(&self, tenant: &str, matches: impl Fn(&str) -> bool) -> Option<PathBuf> {
        let (path, mut found) = (host::lock(&*self.mirror(tenant)?).path().to_owned(), false);
        let search = |line: &[u8]| {
            found |= matches(&String::from_utf8_lossy(line));
            std::io::Result::Ok(())
        };
        each_line(File::open(&path).ok()?, search).ok()?;
        found.then_some(path)
    }

    /// Erasure receipts take effect in each mirror that they reach, so also in those of other hosts.
    fn update(&self, mirror: &mut Mirror, locked: &File, account: Account, latest: &[Receipt]) -> Result<()> {
        mirror.append_new(locked, &self.store, account, latest)?;
        if !mirror.to_erase.is_empty()
            && let Some((file, Some(rewritten))) = mirror.erase(account)?
        {
            self.adopt(account, rewritten)?;
            mirror.append_new(&file, &self.store, account, &[])?;
        }
        Ok(())
    }

    fn write<T>(
        &self,
        store: &Store,
        account: Account,
        durability: Durability,
        change: impl FnOnce(&Transaction) -> Result<T>,
    ) -> Result<T> {
        let outcome = store.ledger().transact(account, durability, |ledger| {
            change(&Transaction { ledger, keys: &self.keys, signed: RefCell::default() })
        });
        self.note_grown(account.tenant);
        outcome
    }

    pub(super) fn note_grown(&self, tenant: &str) {
        host::lock(&self.grown).insert(tenant.to_owned());
    }

    pub(super) fn take_grown(&self) -> HashSet<String> {
        std::mem::take(&mut host::lock(&self.grown))
    }

    fn open(&self, mirror: &mut Mirror, account: Account) -> Result<File> {
        mirror.open(&self.store, account, |foreign| self.adopt(account, foreign))
    }

    /// If someone else wrote last, the chain goes on from their last line, with a hash of all that is there.
    fn adopt(&self, account: Account, foreign: Foreign) -> Result<Head> {
        self.write(&self.store, account, Durability::PowerLoss, |tx| {
            let ours = tx.head()?;
            let resumes = ours.as_ref().map(|head| head.hash.as_str());
            let body = ReceiptBody::Adoption { file_sha256: &foreign.sha256, resumes };
            let seq = foreign.last.iter().chain(&ours).map(|head| head.seq).max().unwrap_or_default();
            let after = foreign.last.or(ours.clone()).map(|head| Head { seq, ..head });
            tx.record_after(after.as_ref(), &body)
        })
    }

    /// Another tenant's file lies beside the config's, under a hash of its name.
    fn mirror(&self, tenant: &str) -> Option<Arc<Mutex<Mirror>>> {
        let (file, own_tenant) = self.file.as_ref()?;
        let path = || match tenant == own_tenant {
            true => file.clone(),
            false => file.with_extension(format!("{}.jsonl", short_hash(tenant.as_bytes()))),
        };
        let mut mirrors = host::lock(&self.mirrors);
        Some(Arc::clone(
            mirrors.entry(tenant.to_owned()).or_insert_with(|| Arc::new(Mutex::new(Mirror::new(path())))),
        ))
    }
}
