//! Writing out the receipts that a search finds.

use std::collections::BTreeMap;
use std::io::Write;

use miette::{IntoDiagnostic, bail, ensure};

use super::{Cursor, PAGE, Query, Receipts, Status};
use crate::audit::Spreadsheet;
use crate::decide::Money;
use crate::host;
use crate::identity::{Keys, Receipt, Selected};
use crate::json::Json;

/// By number: what became of each receipt's call, and its charge. `None` for a receipt that is only such a call's outcome.
type Found = BTreeMap<i64, Option<(Option<Status>, Option<Money>)>>;

impl Receipts<'_> {
    /// One row for each receipt that is found, the oldest first. Gives their number.
    pub(crate) fn write_csv(&self, query: &Query, output: impl Write) -> miette::Result<usize> {
        let (found, _) = self.find_all(query)?;
        let mut sheet = Spreadsheet::begin(output).into_diagnostic()?;
        self.each_of(&found, !query.is_empty(), |receipt| {
            // An outcome has no row, but is verified, since a row's status comes from it.
            let Some(Some((status, charged))) = found.get(&receipt.seq) else { return Ok(()) };
            sheet.add(receipt, status.map_or("", Status::name), charged.as_ref()).into_diagnostic()
        })?;
        sheet.finish().into_diagnostic().map(|()| found.values().flatten().count())
    }

    /// A bundle of the receipts that are found and of their calls' outcomes.
    ///
    /// Its first line can be signed only at the end. So `body` gets the rest, and this gives that line and the count.
    pub(crate) fn write_selection(
        &self,
        query: &Query,
        mut body: impl Write,
    ) -> miette::Result<(String, usize)> {
        let (found, last_seq) = self.find_all(query)?;
        ensure!(!found.is_empty(), "No receipt fits this search, so there is nothing to export.");
        let (chain, mut selected) = (self.chain, Selected::default());
        chain.write_successions(&mut body)?;
        self.each_of(&found, true, |receipt| {
            selected.add(receipt);
            writeln!(body, "{}", serde_json::to_string(receipt).into_diagnostic()?).into_diagnostic()
        })?;
        let (keys, owner) =
            (Keys::open(&chain.dir).into_diagnostic()?, [chain.deployment.as_str(), &chain.tenant]);
        let selection = selected.sign(Json::of(&query.filter), owner, last_seq, host::now_ms(), &keys);
        Ok((serde_json::to_string(&selection).into_diagnostic()? + "\n", found.len()))
    }

    /// Also gives the number of the chain's last receipt.
    fn find_all(&self, query: &Query) -> miette::Result<(Found, i64)> {
        let (mut all, mut cursor) = (Found::new(), Cursor::default());
        while !cursor.is_done {
            self.step(query, &mut cursor, |found| {
                for seq in &found.outcomes {
                    all.entry(*seq).or_default();
                }
                all.insert(found.stored.seq, Some((found.status, found.charged)));
                true
            })?;
        }
        Ok((all, cursor.read.map_or(0, |(first, _)| first)))
    }

    fn each_of(
        &self,
        found: &Found,
        must_verify: bool,
        mut visit: impl FnMut(&Receipt) -> miette::Result<()>,
    ) -> miette::Result<()> {
        let keys =
            if must_verify { Keys::all_public(&self.chain.dir).into_diagnostic()? } else { Vec::new() };
        let mut wanted = found.keys().copied().peekable();
        while let Some(first) = wanted.peek().copied() {
            let near = found.range(first..first.saturating_add(PAGE.into())).count();
            let (account, limit) = (self.chain.account(), if near > 1 { PAGE } else { 1 });
            let rows = self.chain.store.receipts().stored_after(account, first.saturating_sub(1), limit);
            for row in rows.into_diagnostic()?.iter().filter(|row| wanted.next_if_eq(&row.seq).is_some()) {
                let receipt = row.parse().into_diagnostic()?;
                if must_verify && let Err(fault) = receipt.check(&keys) {
                    bail!("Nothing was exported: receipt {} {fault}.", receipt.seq);
                }
                visit(&receipt)?;
            }
            ensure!(wanted.peek() != Some(&first), "Receipt {first} was deleted during the export.");
        }
        Ok(())
    }
}
