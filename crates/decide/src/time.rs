//! Times in records and in arguments.

use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};

pub(super) const EXPECTED: &str = "a time like 2026-01-31, 2026-01-31T09:00:00Z or 1769850000";

/// ISO 8601, since 01/02/2026 has two meanings, or Unix time. A time without an offset is in UTC.
pub(super) fn read(text: &str) -> Option<Timestamp> {
    let in_utc =
        || Some(text.parse::<civil::DateTime>().ok()?.to_zoned_datetime(TimeZone::UTC).ok()?.timestamp());
    unix(text).or_else(|| text.parse().ok()).or_else(in_utc)
}

/// Seconds from 1973 on, or milliseconds from 2001 on. Other lengths could be a date, like 20260131 or 202601310900.
fn unix(text: &str) -> Option<Timestamp> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    if fraction.is_empty() || !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let number: i64 = whole.parse().ok()?;
    let milliseconds = match whole.len() {
        9 | 10 => number * 1000 + format!("{fraction:0<3.3}").parse::<i64>().ok()?,
        13 => number,
        _ => return None,
    };
    Timestamp::from_millisecond(milliseconds).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_unix_time_only_where_it_cannot_be_a_date() {
        for (text, expected) in [
            ("1769850000", Some("2026-01-31T09:00:00Z")),
            ("1769850000.25", Some("2026-01-31T09:00:00.25Z")),
            ("1769850000250", Some("2026-01-31T09:00:00.25Z")),
            ("999999999", Some("2001-09-09T01:46:39Z")),
            ("20260131", Some("2026-01-31T00:00:00Z")),
            ("2026-01-31T10:00:00+01:00", Some("2026-01-31T09:00:00Z")),
            ("202601310900", None),
            ("20260131090000", None),
            ("46053", None),
            ("0", None),
            ("-1769850000", None),
            ("01/02/2026", None),
        ] {
            assert_eq!(read(text).map(|time| time.to_string()).as_deref(), expected, "{text}");
        }
    }
}
