//! Amounts as people write them.

use std::fmt;

use intentplane_readers::amount::currency_scale;
use intentplane_readers::json::Json;

use super::{Contract, Decimal, Normalize, Operand, Operation, Resolved, Scale};

/// Shown like `9,990.00 EUR`.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Money {
    /// In scaled units, such as cents.
    pub units: i64,
    /// How many scaled units make a whole one.
    pub scale: u64,
    pub currency: Option<String>,
}

impl fmt::Display for Money {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (units, scale) = (self.units.unsigned_abs(), self.scale.max(1));
        let (whole, fraction, places) = ((units / scale).to_string(), units % scale, scale.ilog10());
        if self.units < 0 {
            formatter.write_str("-")?;
        }
        for (position, digit) in whole.char_indices() {
            let separator = if position > 0 && (whole.len() - position) % 3 == 0 { "," } else { "" };
            write!(formatter, "{separator}{digit}")?;
        }
        if 10_u64.pow(places) != scale {
            if fraction > 0 {
                write!(formatter, " {fraction}/{scale}")?;
            }
        } else if places > 0 {
            write!(formatter, ".{fraction:0width$}", width = places as usize)?;
        }
        self.currency.iter().try_for_each(|currency| write!(formatter, " {currency}"))
    }
}

impl Resolved {
    /// A number of scaled units, in this call's scale and currency.
    pub fn money(&self, units: i64) -> Money {
        let currency = self.currency();
        let scale = self.scale().and_then(|scale| scale.factor(currency.as_deref()).ok());
        Money { units, scale: scale.unwrap_or(1), currency }
    }
}

impl Operation {
    /// Its amount, with as many decimal places as its unit has.
    pub fn money(&self) -> Option<Money> {
        let amount = Decimal::parse(self.amount.as_deref()?)?;
        let usual = self.currency.as_deref().and_then(currency_scale);
        let mut scales = usual.into_iter().chain((0..=18).map(|places| 10_u64.pow(places)));
        let scale = scales.find(|scale| amount.scaled(*scale) == Ok(self.charge))?;
        Some(Money { units: self.charge, scale, currency: self.currency.clone() })
    }
}

impl Contract {
    /// The amount that a call's arguments name, for a call that was never charged.
    pub fn proposed_amount(&self, arguments: &Json) -> Option<Money> {
        let param = self.param(self.budget_param.as_deref()?)?;
        let rule = param.scale.as_ref()?;
        let currency = rule.currency_name().and_then(|name| {
            let param = self.param(name)?;
            let code = match &param.fixed {
                Some(Operand::Literal(code)) => code,
                _ => param.path.values_in(arguments)?.first().copied()?,
            };
            Some(Normalize::Upper.apply(code.as_str()?)?.into_owned())
        });
        let scale = rule.factor(currency.as_deref()).ok()?;
        let factor = if matches!(rule, Scale::Hundredths) { 1 } else { scale };
        let amounts = param.path.values_in(arguments).filter(|amounts| !amounts.is_empty())?;
        let units = amounts.into_iter().try_fold(0_i64, |sum, amount| {
            sum.checked_add(Decimal::parse(amount.scalar_text()?)?.scaled(factor).ok()?)
        })?;
        Some(Money { units, scale, currency })
    }
}
