//! `at_most`: all that is charged for one record stays within one of the record's fields.

use super::facts::Typed;
use super::{Budget, Denial, DenialCode, FieldType, Limit, Operand, Resolved, Scale, Span, Terms};

/// A record's charges count for ten years, the longest window that there is.
const WINDOW: Span = Span::Rolling(3660 * 24 * 60 * 60 * 1000);

impl Terms {
    /// Adds a budget for each of the fact's records, whose limit is this field.
    pub fn limit_by(&mut self, fact: &str, field: &str) -> Result<(), String> {
        let charged = self.budget_param.as_deref().and_then(|name| self.param(name));
        let charged = charged.ok_or("needs a `budget_param`")?;
        let rule =
            self.facts.iter().find(|rule| rule.name == fact).ok_or("names a fact that is not declared")?;
        let Some((by, key)) = rule.by.as_ref().filter(|_| rule.list.is_none() && !rule.every) else {
            return Err("needs a fact that has one record, found with `by` and `key`".to_owned());
        };
        let limit = rule.field(field).filter(|it| matches!(it.kind, FieldType::Amount | FieldType::Integer));
        let limit = limit.filter(|it| !it.is_set).ok_or("must name an amount or an integer of the fact")?;
        let is_in_other_units = match (&charged.scale, limit.scale.as_ref().unwrap_or(&Scale::Times(1))) {
            (Some(Scale::Times(own)), Scale::Times(its)) => own != its,
            (own, its) => matches!(own, Some(Scale::Currency(_))) != matches!(its, Scale::Currency(_)),
        };
        if is_in_other_units {
            return Err(format!(
                "needs `{field}` and `{}` to have the same `scale`, or each a `currency`",
                charged.name
            ));
        }
        // The record's own spelling is the same however the call spells its key.
        let per = if rule.required {
            Operand::Fact { fact: fact.to_owned(), field: by.clone() }
        } else {
            key.clone()
        };
        self.budgets.push(Budget {
            name: format!("{fact}_{field}"),
            limit: Some(Limit::Field { fact: fact.to_owned(), field: field.to_owned() }),
            span: WINDOW,
            per: Some(per),
            shared: true,
        });
        Ok(())
    }
}

impl Resolved {
    fn fact_field(&self, fact: &str, field: &str) -> Option<&Typed> {
        self.facts.iter().find(|found| found.name == fact)?.fields.get(field)
    }

    pub(super) fn limit_on_record(&self, fact: &str, field: &str) -> Option<i64> {
        if let Typed::Integer(limit) = self.fact_field(fact, field)? { Some(*limit) } else { None }
    }

    fn has_amount(&self) -> bool {
        self.contract.budget_param.iter().any(|name| self.values_of(name).next().is_some())
    }

    /// A call that names no amount takes all that its record allows, as a refund does.
    pub(super) fn implied_charge(&self) -> Option<i64> {
        let mut limits = self.contract.budgets.iter().filter(|_| !self.has_amount());
        limits.find_map(|budget| match &budget.limit {
            Some(Limit::Field { fact, field }) => self.limit_on_record(fact, field).map(|limit| limit.max(0)),
            _ => None,
        })
    }

    /// `total` is what has been charged for the record, with this call. A fact that is absent limits nothing.
    pub(super) fn check_record_limit(
        &self,
        fact: &str,
        field: &str,
        total: i64,
        is_first: bool,
    ) -> Result<(), Denial> {
        let scale =
            self.contract.facts.iter().find(|rule| rule.name == fact).and_then(|rule| rule.field(field));
        let currency = scale.and_then(|field| self.fact_field(fact, field.scale.as_ref()?.currency_name()?));
        let is_other =
            |code: &String| self.currency().is_none_or(|own| !own.eq_ignore_ascii_case(code.trim()));
        let reason = match self.limit_on_record(fact, field) {
            None if !self.has_amount() => {
                format!(
                    "the call names no amount, and the {fact}'s `{field}` is not known; give one, or list the {fact} first"
                )
            }
            Some(_) if matches!(currency, Some(Typed::Text(code)) if is_other(code)) => {
                format!("the call is in another currency than the {fact}")
            }
            Some(limit) if total > limit && is_first => {
                format!("for this {fact}, the call comes to more than its `{field}`")
            }
            Some(limit) if total > limit => {
                format!("with earlier calls for the same {fact}, this comes to more than its `{field}`")
            }
            _ => return Ok(()),
        };
        Err(Denial::new(DenialCode::OverBudget, reason))
    }
}
