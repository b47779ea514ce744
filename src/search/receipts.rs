//! Searching one chain of receipts.

use std::collections::{BTreeMap, HashSet};
use std::time::Instant;

use miette::IntoDiagnostic;
use serde::{Deserialize, Serialize};

use super::summary::Summary;
use super::text::Searchable;
use super::{PAGE, Query, STEP, Status};
use crate::audit::StoredChain;
use crate::decide::Money;
use crate::deployment::Deployment;
use crate::identity::Receipt;
use crate::json::Json;
use crate::store::StoredReceipt;

/// The members of `data` that are searched: hashes and ids, and words.
const IDS: [&str; 7] = ["call", "tool_use_id", "operation", "mandate", "pending", "request", "subject"];
const WORDS: [&str; 13] = [
    "kind",
    "action",
    "act",
    "principal",
    "approver",
    "by",
    "stage",
    "code",
    "policies",
    "currency",
    "grant",
    "channel",
    "groups",
];

pub(crate) struct Receipts<'a> {
    pub(crate) chain: &'a StoredChain,
    pub(crate) deployment: Option<&'a Deployment>,
}

/// Where a search stands, and what it has found so far. It starts as the default.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Cursor {
    /// The first and the last receipt that were read, by number.
    pub(crate) read: Option<(i64, i64)>,
    pub(crate) reached_ms: Option<i64>,
    pub(crate) is_done: bool,
    pub(crate) found: u64,
    pub(crate) totals: Vec<Total>,
    /// By their decisions, which are older and so have not been reached yet.
    outcomes: BTreeMap<i64, Outcome>,
}

/// What the calls that were found cost in one currency.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Total {
    pub(crate) currency: Option<String>,
    pub(crate) scale: u64,
    /// All that was not refunded. The next two are parts of it.
    pub(crate) charged: i64,
    pub(crate) failed: i64,
    pub(crate) unknown: i64,
    pub(crate) refunded: i64,
}

#[derive(Serialize, Deserialize)]
struct Outcome {
    status: Status,
    receipts: Vec<i64>,
}

pub(crate) struct FoundReceipt {
    pub(crate) stored: StoredReceipt,
    /// For a decision, what became of its call.
    pub(crate) status: Option<Status>,
    pub(crate) charged: Option<Money>,
    /// The receipts that say so.
    pub(super) outcomes: Vec<i64>,
    summary: Option<Summary>,
}

impl FoundReceipt {
    /// What its call was charged, or else what it asked for.
    pub(crate) fn amount(&self, receipt: &Receipt, deployment: Option<&Deployment>) -> Option<Money> {
        self.charged
            .clone()
            .or_else(|| self.summary.as_ref()?.proposed(deployment, receipt.value("proposal")?))
    }

    /// For an outcome receipt, its decision's number and what it says.
    pub(crate) fn outcome(&self) -> Option<(i64, Status)> {
        self.summary.as_ref().and_then(|summary| Some((summary.decision_seq?, summary.ended())))
    }
}

impl Cursor {
    fn note_outcome(&mut self, stored: &StoredReceipt) {
        let Some(summary) = Summary::read(&stored.data) else { return };
        let Some(decision) = summary.decision_seq else { return };
        let outcome = self
            .outcomes
            .entry(decision)
            .or_insert(Outcome { status: summary.ended(), receipts: Vec::new() });
        // A person's settlement stands, even if the gateway wrote later.
        if summary.is_settlement() {
            outcome.status = summary.ended();
        }
        outcome.receipts.push(stored.seq);
    }

    fn count(&mut self, found: &FoundReceipt) {
        self.found += 1;
        let Some(Money { units, scale, currency }) = &found.charged else { return };
        let is_its = |total: &Total| (&total.currency, total.scale) == (currency, *scale);
        if !self.totals.iter().any(is_its) {
            self.totals.push(Total { currency: currency.clone(), scale: *scale, ..Total::default() });
        }
        let Some(total) = self.totals.iter_mut().find(|total| is_its(total)) else { return };
        let sums = match found.status {
            Some(Status::Refunded | Status::FailedAndRefunded) => vec![&mut total.refunded],
            Some(Status::Failed) => vec![&mut total.charged, &mut total.failed],
            Some(Status::Unknown | Status::UnderWay) => vec![&mut total.charged, &mut total.unknown],
            _ => vec![&mut total.charged],
        };
        sums.into_iter().for_each(|sum| *sum = sum.saturating_add(*units));
    }
}

impl Receipts<'_> {
    /// Searches on from `cursor`, the latest first, for a short time or until `take` says that it has enough.
    pub(crate) fn step(
        &self,
        query: &Query,
        cursor: &mut Cursor,
        mut take: impl FnMut(FoundReceipt) -> bool,
    ) -> miette::Result<()> {
        let (started, account) = (Instant::now(), self.chain.account());
        let unsettled = self.deployment.map(Deployment::unsettled_calls).transpose()?.unwrap_or_default();
        let unsettled: HashSet<_> = unsettled.into_iter().map(|call| call.id).collect();
        while !cursor.is_done {
            let before = cursor.read.map_or(i64::MAX, |(_, last)| last);
            let rows = self.chain.store.receipts().stored_before(account, before, PAGE).into_diagnostic()?;
            let (is_last_page, mut rows) = (rows.len() < PAGE as usize, rows.into_iter());
            for stored in rows.by_ref() {
                cursor.read = Some((cursor.read.map_or(stored.seq, |(first, _)| first), stored.seq));
                cursor.reached_ms = Some(stored.ts.saturating_mul(1000));
                if stored.data.contains("\"decision_seq\"") {
                    cursor.note_outcome(&stored);
                }
                let outcome = cursor.outcomes.remove(&stored.seq);
                if let Some(found) = self.find(query, stored, outcome, &unsettled) {
                    cursor.count(&found);
                    if !take(found) {
                        cursor.is_done = is_last_page && rows.next().is_none();
                        return Ok(());
                    }
                }
            }
            cursor.is_done = is_last_page;
            if started.elapsed() >= STEP {
                break;
            }
        }
        Ok(())
    }

    /// The cheap tests come first: the row's raw text, then its summary, and only then its parsed values.
    fn find(
        &self,
        query: &Query,
        stored: StoredReceipt,
        outcome: Option<Outcome>,
        unsettled: &HashSet<String>,
    ) -> Option<FoundReceipt> {
        if !query.covers(stored.ts.saturating_mul(1000)) {
            return None;
        }
        let mut raw = Searchable::default();
        if query.reads_text() {
            raw = Searchable::of(
                [&stored.data, &stored.hash].into_iter().chain(&stored.values).map(String::as_str),
            );
        }
        // `server.tool` stands in no row as one text.
        let may_hold = |status| {
            query.words.iter().all(|word| {
                word.seq == Some(stored.seq)
                    || word.term.is_in(&raw)
                    || word.names(status)
                    || (status.is_none() && word.status.is_some())
                    || word
                        .term
                        .folded
                        .rsplit_once('.')
                        .is_some_and(|(_, tool)| stored.data.contains(&format!("\"tool\":\"{tool}")))
            })
        };
        if !may_hold(None) || query.value.as_ref().is_some_and(|value| !value.is_in(&raw)) {
            return None;
        }
        let Some(summary) = Summary::read(&stored.data) else {
            // Nothing more can be told of a damaged row, and leaving it out would hide the damage.
            return Some(FoundReceipt {
                stored,
                status: None,
                charged: None,
                outcomes: Vec::new(),
                summary: None,
            });
        };
        let is_unsettled = summary.call.as_ref().is_some_and(|call| unsettled.contains(call));
        let status = summary.decided().map(|decided| match &outcome {
            Some(outcome) => outcome.status,
            None if is_unsettled => Status::Unknown,
            None => decided,
        });
        let fits = query.admits(status)
            && (status.is_some() || !query.is_about_calls())
            // A call's row shows its outcome, so a search would otherwise find each call twice.
            && (summary.kind != "outcome" || query.is_empty() || !query.words.is_empty())
            && query.person.as_ref().is_none_or(|name| summary.people().any(|person| name.is(person)))
            && query.tool.as_ref().is_none_or(|tool| tool.is_in(&Searchable::of(summary.tool_names().iter().map(String::as_str))))
            && may_hold(status)
            && (!query.reads_text() || stored.parse().ok().is_none_or(|it| holds(query, &it, &summary, status)));
        fits.then(|| FoundReceipt {
            stored,
            status,
            charged: summary.charged(self.deployment),
            outcomes: outcome.map(|outcome| outcome.receipts).unwrap_or_default(),
            summary: Some(summary),
        })
    }
}

fn holds(query: &Query, receipt: &Receipt, summary: &Summary, status: Option<Status>) -> bool {
    let mut text = Searchable::default();
    receipt.arguments().into_iter().for_each(|(_, value)| text.add_values(value));
    receipt.value("proposal").into_iter().for_each(|proposal| text.add_values(proposal));
    if query.value.as_ref().is_some_and(|value| !value.is_in(&text)) {
        return false;
    }
    let values = receipt.values.iter().flat_map(Json::members);
    let values =
        values.filter(|(name, _)| !matches!(name.as_str(), "salt" | "proposal" | "resolved" | "signed"));
    values.for_each(|(_, value)| text.add_values(value));
    // What an approver signed is a whole operation, with its hashes.
    let signed = receipt.value("signed").map(Json::members).unwrap_or_default();
    signed
        .iter()
        .filter(|(name, _)| !matches!(name.as_str(), "salt" | "version"))
        .for_each(|(_, it)| text.add_values(it));
    if summary.kind != "outcome" {
        WORDS.iter().filter_map(|name| receipt.data.get(name)).for_each(|value| text.add_values(value));
        summary.people().chain(&summary.tool_names()).for_each(|name| text.add(name));
    }
    let ids: Vec<_> =
        IDS.iter().filter_map(|name| receipt.text(name)).chain([receipt.hash.as_str()]).collect();
    query.words.iter().all(|word| word.seq == Some(receipt.seq) || word.finds(status, &text, &ids))
}
