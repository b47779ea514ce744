//! The calls that a person has to close: those of unknown outcome, and standing orders.

use miette::{IntoDiagnostic, miette};
use serde::Serialize;
use serde_json::{Value, json};

use crate::audit::Transaction;
use crate::decide::{ChargeTerms, Money};
use crate::deployment::Deployment;
use crate::host;
use crate::identity::{Keys, Receipt};
use crate::store::{CallRecord, Durability};
use crate::text::{excerpt, printable, timestamp};

/// How many of a call's arguments a person is shown, and how much of each.
const MAX_ARGUMENTS: usize = 20;
const MAX_ARGUMENT_BYTES: usize = 200;

#[derive(Serialize)]
pub(crate) struct OpenCall {
    #[serde(flatten)]
    pub(crate) record: CallRecord,
    /// Its charge, unless it has none.
    pub(crate) amount: Option<Money>,
    pub(crate) principal: Option<String>,
    /// Printable names and values. There are none if its receipt does not verify, or they were erased.
    pub(crate) arguments: Vec<(String, String)>,
    #[serde(skip)]
    pub(super) terms: Option<ChargeTerms>,
}

impl OpenCall {
    pub(crate) fn summary(&self) -> String {
        let amount = self.amount.as_ref().map(|amount| format!(", {amount}"));
        printable(&format!("{}{}", self.record.action, amount.unwrap_or_default())).into_owned()
    }

    /// What an administrator reads and signs to say `verdict` of it.
    pub(crate) fn details(&self, (name, verdict): (&str, bool)) -> Value {
        let mut details = serde_json::Map::new();
        details.insert("about".to_owned(), self.summary().into());
        details.insert(name.to_owned(), verdict.into());
        for (name, value) in &self.arguments {
            details.insert(format!("argument {name}"), value.as_str().into());
        }
        details.extend(self.principal.iter().map(|principal| ("for".to_owned(), json!(principal))));
        details.insert("sent".to_owned(), timestamp(self.record.time_ms).into());
        details.insert("call".to_owned(), self.record.id.as_str().into());
        details.into()
    }
}

impl Deployment {
    fn describe(&self, record: CallRecord) -> miette::Result<OpenCall> {
        let (terms, keys) = (self.terms_of(&record)?, Keys::all_public(&self.dir).into_diagnostic()?);
        let stored = self.store.receipts().stored(self.account(Some(&record.tenant)), record.receipt);
        let receipt = stored.into_diagnostic()?.and_then(|stored| stored.parse().ok());
        let receipt = receipt.filter(|it| it.check(&keys).is_ok() && it.text("call") == Some(&record.id));
        let text = |name| receipt.as_ref().and_then(|receipt| receipt.text(name)).map(str::to_owned);
        let (scale, currency) = match &terms {
            Some(terms) => (terms.spender.scale, terms.spender.currency.clone()),
            None => (1, None),
        };
        let arguments =
            receipt.iter().flat_map(Receipt::arguments).take(MAX_ARGUMENTS).map(|(name, value)| {
                let value = value.scalar_text().map_or_else(|| value.to_string(), str::to_owned);
                (excerpt(name, MAX_ARGUMENT_BYTES), excerpt(&value, MAX_ARGUMENT_BYTES))
            });
        Ok(OpenCall {
            amount: (record.charge != 0).then_some(Money { units: record.charge, scale, currency }),
            principal: text("principal"),
            arguments: arguments.collect(),
            terms,
            record,
        })
    }

    pub(crate) fn with_amounts(&self, calls: Vec<CallRecord>) -> miette::Result<Vec<OpenCall>> {
        calls.into_iter().map(|record| self.describe(record)).collect()
    }

    /// Settles a call of unknown outcome, once `authorize` has accepted the details for the call's tenant.
    pub(crate) fn settle_call(
        &self,
        call: &OpenCall,
        happened: bool,
        authorize: impl FnOnce(&str, Value) -> miette::Result<()>,
    ) -> miette::Result<()> {
        authorize(&call.record.tenant, call.details(("happened", happened)))?;
        self.settle_by_hand(&call.record, happened)
    }

    pub(crate) fn calls_to_settle(&self) -> miette::Result<Vec<OpenCall>> {
        self.with_amounts(self.unsettled_calls()?)
    }

    pub(crate) fn call_to_settle(&self, id: &str) -> miette::Result<OpenCall> {
        let call = self.unsettled_calls()?.into_iter().find(|call| call.id == id);
        self.describe(call.ok_or_else(|| {
            miette!("`{}` is not a call of unknown outcome; `intentplane settle` lists those", printable(id))
        })?)
    }

    /// The calls that set up standing orders which still count against the budgets.
    pub(crate) fn standing_orders(&self) -> miette::Result<Vec<OpenCall>> {
        self.with_amounts(self.store.ledger().standing_orders(&self.id).into_diagnostic()?)
    }

    pub(crate) fn standing_order(&self, id: &str) -> miette::Result<OpenCall> {
        let call = self.standing_orders()?.into_iter().find(|call| call.record.id == id);
        call.ok_or_else(|| {
            miette!(
                "`{}` is not a running standing order; `intentplane settle --orders` lists those",
                printable(id)
            )
        })
    }

    /// Records that a standing order pays no more. What it has paid still counts.
    pub(crate) fn end_standing_order(&self, call: &CallRecord) -> miette::Result<()> {
        let end = |tx: &Transaction| tx.end_standing_order(call, host::now_ms());
        self.receipts.transact(&call.tenant, Durability::PowerLoss, end).into_diagnostic()
    }
}
