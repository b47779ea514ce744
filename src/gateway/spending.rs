//! Reports of what has been spent, for the console and the command line.

use std::collections::{BTreeMap, BTreeSet};

use miette::IntoDiagnostic;
use serde::Serialize;

use super::totals::Totals;
use crate::decide::{Budget, Contract, Limit, Mandate, Money, Span, Spender};
use crate::deployment::Deployment;
use crate::host;
use crate::store::Durability;

/// The report lists the principals and currencies that appear in this many of the latest receipts.
const RECENT_RECEIPTS: u32 = 500;

/// A named budget's total for one person, or the whole tenant, in one currency.
#[derive(Debug, Serialize)]
pub(crate) struct Meter {
    name: String,
    window: String,
    principal: Option<String>,
    currency: Option<String>,
    /// In scaled units, `scale` of which make a whole one. None where each payee or the like has a total.
    spent: Option<i64>,
    limit: Option<i64>,
    scale: u64,
}

fn scale(contract: &Contract, currency: Option<&str>) -> Option<u64> {
    contract.param(contract.budget_param.as_deref()?)?.scale.as_ref()?.factor(currency).ok()
}

fn limit(budget: &Budget, currency: Option<&str>, scale: u64) -> Option<i64> {
    match budget.limit.as_ref()? {
        Limit::Count(count) => Some(*count),
        Limit::Field { .. } => None,
        Limit::Amount { default, by_currency } => {
            currency.and_then(|code| by_currency.get(code)).unwrap_or(default).scaled(scale).ok()
        }
    }
}

impl Deployment {
    /// How many scaled units make a whole one, if all contracts that charge agree in every currency used lately.
    pub(crate) fn common_scale(&self, tenant: &str) -> miette::Result<Option<u64>> {
        let lately = self.spenders(tenant)?;
        let used = lately.iter().filter_map(|(contract, _, currency)| scale(contract, currency.as_deref()));
        let scales: BTreeSet<_> =
            used.chain(self.config.contracts().filter_map(|contract| scale(contract, None))).collect();
        Ok(scales.first().copied().filter(|_| scales.len() == 1))
    }

    /// The contract, the principal and the currency of each recent call that ran.
    fn spenders(&self, tenant: &str) -> miette::Result<Vec<(&Contract, String, Option<String>)>> {
        let recent = self
            .store
            .receipts()
            .before(self.account(Some(tenant)), i64::MAX, RECENT_RECEIPTS)
            .into_diagnostic()?;
        let spenders =
            recent.iter().filter(|receipt| receipt.text("decision") == Some("allow")).filter_map(|receipt| {
                let rule = self.config.rule(receipt.text("server")?, receipt.text("tool")?)?;
                Some((
                    &*rule.contract,
                    receipt.text("principal")?.to_owned(),
                    receipt.text("currency").map(str::to_owned),
                ))
            });
        Ok(spenders.collect())
    }

    fn with_totals<T>(
        &self,
        tenant: &str,
        read: impl FnOnce(&Totals) -> crate::store::Result<T>,
    ) -> miette::Result<T> {
        self.import_format_1().into_diagnostic()?;
        let (contracts, key, now_ms) = (&self.contracts(), &self.concealing_key(), host::now_ms());
        let read = |ledger: &crate::store::Ledger| read(&Totals { ledger, contracts, key, now_ms });
        self.store.ledger().transact(self.account(Some(tenant)), Durability::Crash, read).into_diagnostic()
    }

    /// A call's charge in its own unit, if it has one.
    pub(super) fn amount_of(&self, call: &crate::store::CallRecord) -> miette::Result<Option<Money>> {
        if call.charge == 0 {
            return Ok(None);
        }
        let receipt =
            self.store.receipts().get(self.account(Some(&call.tenant)), call.receipt).into_diagnostic()?;
        let text = |name| receipt.as_ref().and_then(|receipt| receipt.text(name)).map(str::to_owned);
        let (server, tool) = (text("server").unwrap_or_default(), text("tool").unwrap_or_default());
        let contract =
            crate::decide::ToolName { server, tool, action: call.action.clone() }.find(&self.contracts());
        let currency = text("currency");
        let scale = contract.and_then(|contract| scale(contract, currency.as_deref())).unwrap_or(1);
        Ok(Some(Money { units: call.charge, scale, currency }))
    }

    /// What a mandate has spent in each currency. Calls that name none count in each, as they do for the decision.
    pub(crate) fn spent_under(&self, mandate: &Mandate) -> miette::Result<Vec<Money>> {
        let (in_all, by_currency) = self.with_totals(&mandate.tenant, |totals| {
            Ok((totals.ledger.usage(&mandate.id)?.spent, totals.of_mandate_by_currency(&mandate.id)?))
        })?;
        let unnamed = by_currency.values().fold(in_all, |rest, (spent, _)| rest.saturating_sub(*spent));
        if by_currency.is_empty() {
            let scale = self.common_scale(&mandate.tenant)?.unwrap_or(1);
            return Ok(vec![Money { units: unnamed, scale, currency: None }]);
        }
        let money = |(currency, (spent, scale)): (String, (i64, u64))| Money {
            units: spent.saturating_add(unnamed),
            scale,
            currency: Some(currency),
        };
        Ok(by_currency.into_iter().map(money).collect())
    }

    /// The named budgets that were charged lately.
    pub(crate) fn meters(&self, tenant: &str) -> miette::Result<Vec<Meter>> {
        let mut budgets = BTreeMap::new();
        for (contract, principal, currency) in self.spenders(tenant)? {
            let scale = scale(contract, currency.as_deref()).unwrap_or(1);
            let spender =
                Spender { owner: self.owner(tenant, &principal), currency: currency.clone(), scale };
            for budget in &contract.budgets {
                let principal = Some(principal.clone()).filter(|_| !budget.shared);
                budgets.insert((&budget.name, principal, currency.clone()), (budget, spender.clone()));
            }
        }
        self.with_totals(tenant, |totals| {
            let mut meters = Vec::new();
            for ((name, principal, currency), (budget, spender)) in budgets {
                let spent =
                    budget.per.is_none().then(|| totals.of_budget(budget, None, &spender)).transpose()?;
                let (limit, scale) = (limit(budget, currency.as_deref(), spender.scale), spender.scale);
                let window = window_in_words(budget.span);
                meters.push(Meter { name: name.clone(), window, principal, currency, spent, limit, scale });
            }
            Ok(meters)
        })
    }
}

fn window_in_words(span: Span) -> String {
    match span {
        Span::Rolling(length_ms) => format!("the last {:#}", jiff::SignedDuration::from_millis(length_ms)),
        Span::Day => "today".to_owned(),
        Span::Month => "this month".to_owned(),
    }
}
