//! `[retention]`: how long the values in this deployment's records are kept.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Period;

/// A lost reply holds a repeat back for this long, and the person who is asked then needs the first call's values.
const SHORTEST: Period = Period::seconds(24 * 60 * 60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Retention {
    /// The age at which arguments, facts, results and answered requests are erased; at least "1d".
    #[serde(deserialize_with = "long_enough")]
    pub(crate) erase_after: Period,
}

fn long_enough<'de, D: serde::Deserializer<'de>>(text: D) -> Result<Period, D::Error> {
    let advice = "give it in days, at least \"1d\", like \"90d\" or \"365d\" (`m` means minutes)";
    let period = String::deserialize(text)?.parse::<Period>().ok().filter(|period| period.0 >= SHORTEST.0);
    period
        .ok_or_else(|| serde::de::Error::custom(format!("this period is too short or unreadable; {advice}")))
}
