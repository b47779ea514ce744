//! Reading how much of a named budget, or of a mandate's, has been spent.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;

use crate::config::{Config, GroupRole};
use crate::decide::{Budget, ChargeTerms, Contract, Mandate, RoleBudget, Span, Spender, TotalOf};
use crate::identity::Secret;
use crate::store::{BudgetBucket, Ledger, Result};

/// Reads totals as they stand at one moment.
pub(super) struct Totals<'a> {
    pub(super) ledger: &'a Ledger<'a>,
    pub(super) contracts: &'a [&'a Contract],
    pub(super) key: &'a Secret,
    pub(super) now_ms: i64,
}

impl Totals<'_> {
    /// What counts against a named budget, in the spender's scaled units. `per` is the call's value of its `per`.
    pub(super) fn of_budget(&self, budget: &Budget, per: Option<TotalOf>, spender: &Spender) -> Result<i64> {
        let own_start = window_start(budget.span, self.now_ms)?;
        let (mut current, mut imported) = (0_i64, 0_i64);
        for subject in per.iter().chain([&TotalOf::Everything]) {
            for bucket in self.ledger.budget_buckets(&subject.hash(self.key.as_bytes()), own_start)? {
                let windows = bucket.terms.windows(budget, spender, self.contracts);
                let spent = self.most_within(&bucket, &windows, (budget.span, own_start))?;
                let sum = if bucket.terms.is_imported { &mut imported } else { &mut current };
                *sum = sum.saturating_add(bucket.terms.rescaled(spent, spender));
            }
        }
        // Format 1's own total also has the calls whose payee was erased before the import.
        let per = if let Some(TotalOf::Value(value)) = &per { value.as_deref() } else { None };
        let Spender { owner, currency, .. } = spender;
        let old_key = budget.format_1_key(&owner.principal, currency.as_deref(), per, self.key.as_bytes());
        let (by_name, _) = self.ledger.total(&owner.tenant, &old_key, own_start)?;
        Ok(current.saturating_add(imported.max(by_name)))
    }

    /// The largest total of a bucket in any of these windows. It was read for the window that begins at `own_start`.
    fn most_within(
        &self,
        bucket: &BudgetBucket,
        windows: &[Span],
        (own, own_start): (Span, i64),
    ) -> Result<i64> {
        let mut most = 0;
        for &span in windows {
            let start = if span == own { own_start } else { window_start(span, self.now_ms)? };
            most = most.max(match &bucket.terms.standing_order {
                Some((schedule, _)) => bucket.spent.saturating_mul(schedule.payments_in_window(
                    span,
                    start,
                    self.now_ms,
                    bucket.ended_ms,
                )),
                None if span == own => bucket.spent,
                None => self.ledger.total(&bucket.terms.spender.owner.tenant, &bucket.key, start)?.0,
            });
        }
        Ok(most)
    }

    /// A role's budget with what one person has spent of it, under whichever roles and tokens they had then.
    pub(super) fn of_role(
        &self,
        config: &Config,
        role: &GroupRole,
        spender: &Spender,
    ) -> Result<Option<RoleBudget>> {
        let Some(mut budget) = role.budget() else { return Ok(None) };
        let start = window_start(budget.span, self.now_ms)?;
        let windows = |terms: &ChargeTerms| config.role_windows(role, terms);
        (budget.spent, budget.spent_in_other_currencies) =
            self.of_person(spender, budget.span, start, windows)?;
        Ok(Some(budget))
    }

    /// What a signed-in person has spent since their mandate's window began, also under other windows' mandates.
    pub(super) fn of_person_under(&self, mandate: &Mandate, spender: &Spender) -> Result<(i64, i64)> {
        // Totals are kept by the minute, and one in which a window begins also holds the window before.
        let start = (mandate.issued.saturating_add(59) / 60).saturating_mul(60_000);
        // An empty span counts no payment of a standing order that is still to come.
        self.of_person(spender, Span::Rolling(0), start, |_| vec![Span::Rolling(0)])
    }

    /// What one person has spent since `start`, or in a longer one of the `windows`, in the spender's currency and in others.
    fn of_person(
        &self,
        spender: &Spender,
        span: Span,
        start: i64,
        windows: impl Fn(&ChargeTerms) -> Vec<Span>,
    ) -> Result<(i64, i64)> {
        let subject = TotalOf::Person(spender.owner.principal.clone()).hash(self.key.as_bytes());
        let (mut own, mut others) = (0_i64, 0_i64);
        for bucket in self.ledger.budget_buckets(&subject, start)? {
            let then = &bucket.terms.spender;
            if !then.owner.is_same_tenant(&spender.owner) {
                continue;
            }
            let spent = self.most_within(&bucket, &windows(&bucket.terms), (span, start))?;
            match then.is_in_other_currency(spender) {
                true => others = others.saturating_add(spent),
                false => own = own.saturating_add(bucket.terms.rescaled(spent, spender)),
            }
        }
        Ok((own, others))
    }

    /// What a mandate has spent in each currency. Calls that name no currency are left out.
    pub(super) fn of_mandate_by_currency(&self, mandate: &str) -> Result<BTreeMap<String, (i64, u64)>> {
        let mut totals = BTreeMap::new();
        let subject = TotalOf::Mandate(mandate.to_owned()).hash(self.key.as_bytes());
        for bucket in self.ledger.budget_buckets(&subject, 0)? {
            let Spender { currency: Some(currency), scale, .. } = bucket.terms.spender else { continue };
            let (spent, _) = totals.entry(currency).or_insert((0_i64, scale));
            *spent = spent.saturating_add(bucket.spent);
        }
        Ok(totals)
    }

    /// What standing orders pay while the mandate lasts, beyond the first payments that were charged to it.
    pub(super) fn standing_orders_under(&self, mandate: &Mandate, spender: &Spender) -> Result<i64> {
        let mut due = 0_i64;
        for bucket in self.ledger.budget_buckets(&TotalOf::Everything.hash(self.key.as_bytes()), i64::MAX)? {
            let Some((schedule, set_up_under)) = &bucket.terms.standing_order else { continue };
            let then = &bucket.terms.spender;
            let is_its_own = *set_up_under == mandate.id;
            let is_inherited = then.owner.is_configured && spender.owner.is_configured;
            if (is_its_own || is_inherited) && !then.is_in_other_currency(spender) {
                // The first payment belongs to the mandate under which the order was set up.
                let start = mandate.issued.saturating_mul(1000).max(schedule.first_ms.saturating_add(1));
                let end = mandate.horizon_ms(self.now_ms).min(bucket.ended_ms.unwrap_or(i64::MAX));
                due = due.saturating_add(bucket.spent.saturating_mul(schedule.payments_between(start, end)));
            }
        }
        Ok(due)
    }
}

pub(super) fn window_start(span: Span, now_ms: i64) -> std::io::Result<i64> {
    let calendar = || {
        let today = jiff::Timestamp::from_millisecond(now_ms)?.to_zoned_datetime(TimeZone::system());
        let first_day = if span == Span::Month { today.first_of_month()? } else { today };
        Ok::<_, jiff::Error>(first_day.start_of_day()?.timestamp().as_millisecond())
    };
    match span {
        Span::Rolling(length_ms) => Ok(now_ms.saturating_sub(length_ms)),
        Span::Day | Span::Month => calendar().map_err(std::io::Error::other),
    }
}
