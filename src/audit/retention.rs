//! One pass of `[retention]` over a deployment's records.
//!
//! Each batch is a short transaction that checks again what it erases, so calls go on and replicas may overlap.

use std::collections::HashSet;
use std::sync::Arc;

use super::{ReceiptWriter, Transaction};
use crate::event::short_hash;
use crate::host;
use crate::identity::ReceiptBody;
use crate::store::{Durability, Result};
use crate::text::timestamp;

/// How many receipts, events or requests one transaction erases. Each takes a few round trips while calls wait.
const BATCH: u32 = 20;
/// How far from its receipt a call's event can lie. Clients choose calls' ids, and may use one again.
const CALL_SPAN_MS: i64 = 60 * 60 * 1000;

pub(crate) struct Sweep<'a> {
    writer: &'a ReceiptWriter,
    /// The mirror is rewritten once at the end, and not after each batch.
    unmirrored: ReceiptWriter,
    /// Whose chain gets the receipt for the pass.
    tenant: &'a str,
    before_ms: i64,
    /// Asked before each batch. It may pause.
    may_go_on: &'a dyn Fn() -> bool,
    /// The ids that their clients gave to open calls and standing orders.
    kept_calls: HashSet<String>,
    has_receipt: bool,
}

impl<'a> Sweep<'a> {
    /// Erases what is from before `before_ms`, but for what a person needs to settle a call or answer a request.
    pub(crate) fn run(
        writer: &'a ReceiptWriter,
        tenant: &'a str,
        before_ms: i64,
        may_go_on: &'a dyn Fn() -> bool,
    ) -> Result<()> {
        let (store, deployment) = (&writer.store, writer.account(tenant).deployment);
        let mut kept_calls = HashSet::new();
        for call in
            [store.ledger().open_calls(deployment)?, store.ledger().standing_orders(deployment)?].concat()
        {
            let receipt = store.receipts().get(writer.account(&call.tenant), call.receipt)?;
            kept_calls.extend(receipt.as_ref().and_then(|it| it.text("tool_use_id")).map(str::to_owned));
        }
        let unmirrored = ReceiptWriter::new(store.clone(), Arc::clone(&writer.keys), deployment);
        let mut sweep =
            Self { writer, unmirrored, tenant, before_ms, may_go_on, kept_calls, has_receipt: false };
        for tenant in store.receipts().tenants(deployment)? {
            sweep.receipts(&tenant)?;
            sweep.requests(&tenant)?;
            writer.catch_up(&tenant)?;
        }
        sweep.requests(tenant)?;
        sweep.events()?;
        store.linked_accounts().erase_unused(deployment, before_ms)?;
        Ok(writer.catch_up(tenant)?)
    }

    /// Says whether the pass goes on.
    fn erase(&mut self, tenant: &str, change: impl FnOnce(&Transaction) -> Result<()>) -> Result<bool> {
        if !(self.may_go_on)() {
            return Ok(false);
        }
        if !std::mem::replace(&mut self.has_receipt, true) {
            self.unmirrored.transact(self.tenant, Durability::PowerLoss, |tx| {
                if tx.raise_fact(&self.fact("retention until", ""), self.before_ms)? {
                    tx.record(ReceiptBody::Retention { before: &timestamp(self.before_ms) })?;
                }
                Ok(())
            })?;
        }
        self.unmirrored.transact(tenant, Durability::PowerLoss, |tx| {
            tx.overwrite_deleted_rows()?;
            change(tx)
        })?;
        Ok(true)
    }

    fn fact(&self, name: &str, tenant: &str) -> String {
        let deployment = self.writer.account(tenant).deployment;
        format!("{name} {}", short_hash(format!("{deployment}\0{tenant}").as_bytes()))
    }

    /// A pass starts after the last receipt up to which nothing is left to erase.
    fn receipts(&mut self, tenant: &str) -> Result<()> {
        let (writer, fact) = (self.writer, self.fact("retention done to", tenant));
        let start = writer.store.fact(&fact)?.and_then(|seq| seq.parse().ok()).unwrap_or(-1);
        let (mut after, mut done_to, mut has_kept) = (start, start, false);
        loop {
            let page = writer.store.receipts().after(writer.account(tenant), after, BATCH)?;
            let old: Vec<_> =
                page.iter().take_while(|it| it.ts.saturating_mul(1000) < self.before_ms).collect();
            let mut seqs = Vec::new();
            for receipt in &old {
                let is_kept = receipt.text("tool_use_id").is_some_and(|id| self.kept_calls.contains(id));
                if receipt.values.is_some() && !is_kept {
                    seqs.push(receipt.seq);
                }
                has_kept |= is_kept;
                after = receipt.seq;
                done_to = if has_kept { done_to } else { after };
            }
            if !seqs.is_empty() && !self.erase(tenant, |tx| erase_receipts(tx, &seqs))? {
                return Ok(());
            }
            if old.len() < BATCH as usize {
                break;
            }
        }
        if done_to > start {
            self.unmirrored.transact(tenant, Durability::Crash, |tx| tx.raise_fact(&fact, done_to))?;
        }
        Ok(())
    }

    fn requests(&mut self, tenant: &str) -> Result<()> {
        let (writer, before_ms, now_ms) = (self.writer, self.before_ms, host::now_ms());
        loop {
            let ids = writer.store.old_requests(writer.account(tenant), before_ms, now_ms, BATCH)?;
            if ids.is_empty() || !self.erase(tenant, |tx| tx.erase_old_requests(&ids, before_ms, now_ms))? {
                return Ok(());
            }
        }
    }

    fn events(&mut self) -> Result<()> {
        let (writer, tenant, mut after) = (self.writer, self.tenant, (i64::MIN, i64::MIN));
        loop {
            let mut events =
                writer.store.old_events(writer.account(tenant).deployment, self.before_ms, after, BATCH)?;
            let Some(last) = events.last() else { return Ok(()) };
            after = (last.time_ms, last.seq);
            events.retain(|event| event.call_id.as_ref().is_none_or(|id| !self.kept_calls.contains(id)));
            if !events.is_empty() && !self.erase(tenant, |tx| tx.erase_old_events(&events))? {
                return Ok(());
            }
        }
    }
}

fn erase_receipts(tx: &Transaction, seqs: &[i64]) -> Result<()> {
    let mut erased = Vec::new();
    for seq in seqs {
        // Another replica may have been first.
        let Some(receipt) = tx.receipt(*seq)?.filter(|receipt| receipt.values.is_some()) else { continue };
        let time_ms = receipt.ts.saturating_mul(1000);
        tx.erase_values(
            &receipt,
            time_ms.saturating_sub(CALL_SPAN_MS)..time_ms.saturating_add(CALL_SPAN_MS),
        )?;
        erased.push(receipt.seq);
    }
    if !erased.is_empty() {
        tx.record(ReceiptBody::Erasure { erased: &erased })?;
    }
    Ok(())
}
