//! Reports of what has been spent, for the console and the command line.

use std::collections::{BTreeMap, BTreeSet};

use miette::IntoDiagnostic;

use super::OpenCall;
use super::totals::{Totals, window_start};
use crate::decide::{
    Budget, ChargeTerms, Contract, Limit, Mandate, Money, RoleBudget, Span, Spender, ToolName, TotalOf,
};
use crate::deployment::Deployment;
use crate::host;
use crate::store::CallRecord;
use crate::text::folded_principal;

/// A named budget's total for one person, or the whole tenant, in one currency.
pub(crate) struct Meter<'a> {
    pub(crate) budget: &'a Budget,
    pub(crate) spender: Spender,
    /// In the spender's scaled units. None where each payee or the like has a total.
    pub(crate) spent: Option<i64>,
    pub(crate) limit: Option<i64>,
}

/// A role's budget for one person, in one currency.
pub(crate) struct RoleMeter<'a> {
    pub(crate) budget: RoleBudget,
    pub(crate) spent: Money,
    /// The calls of unknown outcome that are part of `spent`, each with its share.
    pub(crate) unsettled: Vec<(&'a OpenCall, i64)>,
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
    /// How many scaled units make a whole one, if all contracts that charge agree in every currency used.
    pub(crate) fn common_scale(&self, tenant: &str) -> miette::Result<Option<u64>> {
        let spenders = self.spenders(tenant)?;
        let used = spenders.iter().map(|(_, spender)| spender.scale);
        let scales: BTreeSet<_> =
            used.chain(self.config.contracts().filter_map(|contract| scale(contract, None))).collect();
        Ok(scales.first().copied().filter(|_| scales.len() == 1))
    }

    /// The scale in which a tool's present contract counts a currency.
    pub(crate) fn scale_of(&self, tool: &ToolName, currency: Option<&str>) -> Option<u64> {
        scale(tool.find(&self.contracts())?, currency)
    }

    /// Who in a tenant has been charged under which contract. Those who spent most this month come first.
    pub(crate) fn spenders(&self, tenant: &str) -> miette::Result<Vec<(&Contract, Spender)>> {
        let mut buckets = self.with_totals(tenant, |totals| {
            let everything = TotalOf::Everything.hash(totals.key.as_bytes());
            totals.ledger.budget_buckets(&everything, window_start(Span::Month, totals.now_ms)?)
        })?;
        buckets.sort_by_key(|bucket| std::cmp::Reverse(bucket.spent));
        let (contracts, configured) = (self.contracts(), &self.config.mandate);
        let spenders = buckets.into_iter().filter_map(|bucket| {
            let ChargeTerms { tool, spender: Spender { owner, currency, scale: then }, .. } = bucket.terms;
            let owner = if owner.is_configured {
                self.owner(&configured.tenant, &configured.principal)
            } else {
                owner
            };
            let contract = tool.find(&contracts).filter(|_| owner.tenant == tenant)?;
            let scale = scale(contract, currency.as_deref()).unwrap_or(then);
            Some((contract, Spender { owner, currency, scale }))
        });
        Ok(spenders.collect())
    }

    /// It takes no lock, so a report holds up no call.
    fn with_totals<T>(
        &self,
        tenant: &str,
        read: impl FnOnce(&Totals) -> crate::store::Result<T>,
    ) -> miette::Result<T> {
        self.import_format_1().into_diagnostic()?;
        let (contracts, key, now_ms) = (&self.contracts(), &self.concealing_key(), host::now_ms());
        let read = |ledger: &crate::store::Ledger| read(&Totals { ledger, contracts, key, now_ms });
        self.store.ledger().inspect(self.account(Some(tenant)), read).into_diagnostic()
    }

    /// The terms under which a call was charged, if it was.
    pub(super) fn terms_of(&self, call: &CallRecord) -> miette::Result<Option<ChargeTerms>> {
        self.with_totals(&call.tenant, |totals| {
            totals.ledger.terms_of_call(&TotalOf::Everything.hash(totals.key.as_bytes()), &call.id)
        })
    }

    /// What a mandate has spent in each currency. Calls that name none count in each, as they do for the decision.
    pub(crate) fn spent_under(&self, mandate: &Mandate) -> miette::Result<Vec<Money>> {
        let (in_all, by_currency) = self.with_totals(&mandate.tenant, |totals| {
            Ok((totals.ledger.usage(&mandate.id)?.spent, totals.of_mandate_by_currency(&mandate.id)?))
        })?;
        let unnamed =
            by_currency.values().fold(in_all, |rest, (spent, _)| rest.saturating_sub(*spent)).max(0);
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

    /// What standing orders will yet pay under a mandate, in the unit of `spent`. That much of its budget is not free.
    pub(crate) fn due_under(&self, mandate: &Mandate, spent: &Money) -> miette::Result<i64> {
        let owner = self.owner(&mandate.tenant, &mandate.principal);
        let spender = Spender { owner, currency: spent.currency.clone(), scale: spent.scale };
        self.with_totals(&mandate.tenant, |totals| totals.standing_orders_under(mandate, &spender))
    }

    /// A tenant's mandates that have had calls, the latest first. A token's have only its limits and lifetime.
    pub(crate) fn used_mandates(&self, tenant: &str) -> miette::Result<Vec<Mandate>> {
        let (is_own_tenant, now_ms) = (tenant == self.config.mandate.tenant, host::now_ms());
        let used = self.store.ledger().used_mandates(self.account(Some(tenant)), is_own_tenant);
        let usual = self.config.mandate(String::new(), 0, 0);
        let mandates = used.into_diagnostic()?.into_iter().map(|used| {
            let (id, issued, expires) = (used.id, used.issued.unwrap_or_default(), used.expires_ms / 1000);
            let mut mandate = Mandate { id, issued, expires, tenant: tenant.to_owned(), ..usual.clone() };
            // While one of the config's own lasts, an edit of the config changes its terms.
            if !(used.is_of_config && now_ms < used.expires_ms) {
                mandate.principal = used.principal.unwrap_or(mandate.principal);
                (mandate.budget, mandate.max_calls) = (used.budget, used.max_calls);
                mandate.is_in_no_group = used.groups.as_ref().is_some_and(BTreeSet::is_empty);
                mandate.groups = used.groups.unwrap_or_default();
            }
            mandate
        });
        Ok(mandates.collect())
    }

    /// The named budgets of these spenders, as `spenders` gave them.
    pub(crate) fn meters<'a>(
        &self,
        tenant: &str,
        spenders: &[(&'a Contract, Spender)],
        is_shown: impl Fn(&str) -> bool,
    ) -> miette::Result<Vec<Meter<'a>>> {
        let mut budgets = BTreeMap::new();
        for (contract, spender) in spenders {
            let principal = &spender.owner.principal;
            for budget in contract.budgets.iter().filter(|budget| budget.shared || is_shown(principal)) {
                let key = (&budget.name, Some(principal).filter(|_| !budget.shared), &spender.currency);
                budgets.entry(key).or_insert((budget, spender));
            }
        }
        self.with_totals(tenant, |totals| {
            let mut meters = Vec::new();
            for (budget, spender) in budgets.into_values() {
                let spent =
                    budget.per.is_none().then(|| totals.of_budget(budget, None, spender)).transpose()?;
                let limit = limit(budget, spender.currency.as_deref(), spender.scale);
                meters.push(Meter { budget, spender: spender.clone(), spent, limit });
            }
            Ok(meters)
        })
    }

    /// The budgets of the roles that go with a mandate's groups, in each unit that its principal has spent in.
    pub(crate) fn role_meters<'a>(
        &self,
        mandate: &Mandate,
        spenders: &[(&Contract, Spender)],
        unsettled: &'a [OpenCall],
    ) -> miette::Result<Vec<RoleMeter<'a>>> {
        let mut paying = BTreeMap::new();
        for (contract, spender) in spenders.iter().filter(|(_, it)| it.owner.principal == mandate.principal) {
            for role in self.config.paying_roles(mandate, &contract.server, &contract.tool) {
                paying.insert((&role.name, &spender.currency), (role, spender));
            }
        }
        self.with_totals(&mandate.tenant, |totals| {
            let subject = TotalOf::Person(mandate.principal.clone()).hash(totals.key.as_bytes());
            let mut theirs = Vec::new();
            let person = folded_principal(&mandate.principal);
            let is_theirs = |terms: &ChargeTerms| folded_principal(&terms.spender.owner.principal) == person;
            for call in unsettled.iter().filter(|call| call.terms.as_ref().is_some_and(is_theirs)) {
                theirs.extend(
                    totals.ledger.terms_of_call(&subject, &call.record.id)?.map(|terms| (call, terms)),
                );
            }
            let mut meters = Vec::new();
            for (role, spender) in paying.into_values() {
                let Some(budget) = totals.of_role(&self.config, role, spender)? else { continue };
                let counted = theirs.iter().filter(|(call, terms)| {
                    !terms.spender.is_in_other_currency(spender)
                        && is_within(&call.record, self.config.role_windows(role, terms))
                });
                meters.push(RoleMeter {
                    spent: Money {
                        units: budget.spent,
                        scale: spender.scale,
                        currency: spender.currency.clone(),
                    },
                    unsettled: counted
                        .map(|(call, terms)| (*call, terms.rescaled(call.record.charge, spender)))
                        .collect(),
                    budget,
                });
            }
            Ok(meters)
        })
    }

    /// How much of a meter's total is this call's, if any is.
    pub(crate) fn share_in(&self, meter: &Meter, call: &OpenCall) -> Option<i64> {
        let terms = call.terms.as_ref()?;
        is_within(&call.record, terms.windows(meter.budget, &meter.spender, &self.contracts()))
            .then(|| terms.rescaled(call.record.charge, &meter.spender))
    }
}

fn is_within(call: &CallRecord, windows: Vec<Span>) -> bool {
    let now_ms = host::now_ms();
    windows.into_iter().filter_map(|span| window_start(span, now_ms).ok()).any(|start| start <= call.time_ms)
}
