//! The small value types of configs and packs.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SpanRelativeTo, Timestamp, tz::TimeZone};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::decide::Decimal;
use crate::json::Json;

/// The longest time that can be configured: ten years.
const LONGEST: Duration = Duration::from_secs(10 * 366 * 24 * 60 * 60);

/// Any TOML value, as JSON.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(from = "toml::Value")]
#[schemars(with = "serde_json::Value", inline)]
pub(crate) struct Literal(pub(crate) Json);

impl From<toml::Value> for Literal {
    fn from(value: toml::Value) -> Self {
        use toml::Value;
        Self(match value {
            Value::String(text) => Json::String(text),
            Value::Integer(number) => number.into(),
            Value::Float(number) if number.is_finite() => Json::Number(number.to_string()),
            Value::Float(number) => Json::String(number.to_string()),
            Value::Boolean(flag) => Json::Bool(flag),
            Value::Datetime(time) => Json::String(time.to_string()),
            Value::Array(items) => Json::List(items.into_iter().map(|item| Self::from(item).0).collect()),
            Value::Table(members) => {
                Json::object(members.into_iter().map(|(key, value)| (key, Self::from(value).0)))
            }
        })
    }
}

/// One value or a list of them, each as text.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "Literal")]
#[schemars(with = "Literal", extend("type" = ["string", "number", "boolean", "array"]))]
pub(crate) struct Texts(pub(crate) Vec<String>);

impl TryFrom<Literal> for Texts {
    type Error = &'static str;

    fn try_from(Literal(json): Literal) -> Result<Self, Self::Error> {
        let items = if let Json::List(items) = json { items } else { vec![json] };
        let texts: Option<_> = items.iter().map(|item| item.scalar_text().map(str::to_owned)).collect();
        texts.map(Self).ok_or("expected a value, or a list of values")
    }
}

/// A table whose keys have dots in them, written in quotes or not.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(from = "BTreeMap<String, Literal>")]
#[schemars(with = "BTreeMap<String, Literal>")]
pub(super) struct Dotted(pub(super) Vec<(String, Json)>);

impl From<BTreeMap<String, Literal>> for Dotted {
    fn from(table: BTreeMap<String, Literal>) -> Self {
        let (mut pending, mut flat) =
            (Vec::from_iter(table.into_iter().map(|(key, it)| (key, it.0))), Vec::new());
        while let Some((key, value)) = pending.pop() {
            match value {
                Json::Object(members) if !members.is_empty() => {
                    pending
                        .extend(members.into_iter().map(|(inner, value)| (format!("{key}.{inner}"), value)));
                }
                value => flat.push((key, value)),
            }
        }
        Self(flat)
    }
}

/// A number, bare or in quotes.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Literal")]
#[schemars(with = "Literal", extend("type" = ["number", "string"]))]
pub(crate) struct Number(pub(crate) Decimal);

impl TryFrom<Literal> for Number {
    type Error = &'static str;

    fn try_from(Literal(json): Literal) -> Result<Self, Self::Error> {
        json.scalar_text()
            .and_then(Decimal::parse)
            .map(Self)
            .ok_or("expected a number like 1000 or \"1000.00\"")
    }
}

/// A length of time such as `30s`, `12h` or `4d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub(crate) struct Period(pub(crate) Duration);

impl std::str::FromStr for Period {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let span =
            text.parse::<jiff::Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        let duration = span.ok().and_then(|span| Duration::try_from(span).ok());
        let duration = duration.filter(|duration| !duration.is_zero() && *duration <= LONGEST);
        duration.map(Self).ok_or("expected a length of time like \"30s\", \"12h\" or \"4d\"")
    }
}

impl TryFrom<String> for Period {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl Period {
    pub(crate) const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    pub(crate) fn as_ms(self) -> i64 {
        i64::try_from(self.0.as_millis()).unwrap_or(i64::MAX)
    }
}

/// How long a mandate or a budget lasts: `day`, `month`, `session`, or a time like `12h`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub(crate) enum Window {
    Lasts(Period),
    /// Until midnight in the machine's time zone.
    Day,
    Month,
    /// Each gateway process has a mandate of its own.
    Session,
}

impl Default for Window {
    fn default() -> Self {
        Self::Lasts(Self::DEFAULT_PERIOD)
    }
}

impl TryFrom<String> for Window {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.to_ascii_lowercase().as_str() {
            "day" => Ok(Self::Day),
            "month" => Ok(Self::Month),
            "session" => Ok(Self::Session),
            other => other
                .parse()
                .map(Self::Lasts)
                .or(Err("expected \"day\", \"month\", \"session\" or a time like \"12h\"")),
        }
    }
}

impl Window {
    const DEFAULT_PERIOD: Period = Period::seconds(12 * 60 * 60);

    /// When a mandate issued now expires, in Unix seconds.
    pub(crate) fn end(self, now_ms: i64, zone: impl FnOnce() -> TimeZone) -> Result<i64, jiff::Error> {
        let today = || Timestamp::from_millisecond(now_ms).map(|now| now.to_zoned_datetime(zone()));
        let after = |period: Period| Ok((now_ms + period.as_ms() + 999) / 1000);
        let last_day = match self {
            Self::Lasts(period) => return after(period),
            Self::Session => return after(Self::DEFAULT_PERIOD),
            Self::Day => today()?,
            Self::Month => today()?.last_of_month()?,
        };
        Ok(last_day.tomorrow()?.start_of_day()?.timestamp().as_second())
    }

    /// The start and end, in Unix seconds, of the window that every process agrees holds this moment.
    pub(crate) fn around(self, now_ms: i64, zone: impl Fn() -> TimeZone) -> Result<(i64, i64), jiff::Error> {
        let today = || Timestamp::from_millisecond(now_ms).map(|now| now.to_zoned_datetime(zone()));
        let every = |period: Period| {
            let length = (period.as_ms() / 1000).max(1);
            let start = now_ms / 1000 / length * length;
            Ok((start, start.saturating_add(length)))
        };
        let first_day = match self {
            Self::Lasts(period) => return every(period),
            Self::Session => return every(Self::DEFAULT_PERIOD),
            Self::Day => today()?,
            Self::Month => today()?.first_of_month()?,
        };
        Ok((first_day.start_of_day()?.timestamp().as_second(), self.end(now_ms, &zone)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::timestamp;

    #[test]
    fn windows_end_at_local_midnight_or_after_their_time() {
        let now_ms = "2026-01-30T23:30:00Z".parse::<Timestamp>().unwrap().as_millisecond();
        let end = |window: &str| {
            let zone = || TimeZone::fixed(jiff::tz::offset(1));
            timestamp(Window::try_from(window.to_owned()).unwrap().end(now_ms, zone).unwrap() * 1000)
        };
        assert_eq!(end("day"), "2026-01-31T23:00:00Z");
        assert_eq!(end("Month"), "2026-01-31T23:00:00Z");
        assert_eq!(end("2d"), "2026-02-01T23:30:00Z");
        assert_eq!(end("session"), "2026-01-31T11:30:00Z");
        assert!(Window::try_from("0s".to_owned()).is_err());
    }
}
