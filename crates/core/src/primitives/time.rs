//! Points in time as people write them.

use std::{ops::RangeInclusive, str::FromStr};

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};
use regex::regex;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Error;

/// A date, an RFC 3339 time, `today`, `yesterday`, `last_week`, `last_month` or a span such as `3d`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String)]
pub struct Moment(Written);

#[derive(Clone, Debug)]
enum Written {
    Instant(DateTime<Utc>),
    Day(NaiveDate),
    Today,
    Yesterday,
    HoursAgo(u32),
}

impl Moment {
    /// The first instant meant, for `since`.
    pub fn start(&self, now: DateTime<Utc>) -> DateTime<Utc> {
        let midnight = |day: NaiveDate| day.and_time(NaiveTime::MIN).and_utc();
        match self.0 {
            Written::Instant(instant) => instant,
            Written::Day(day) => midnight(day),
            Written::Today => midnight(now.date_naive()),
            Written::Yesterday => midnight(now.date_naive()) - TimeDelta::days(1),
            Written::HoursAgo(hours) => now - TimeDelta::hours(hours.into()),
        }
    }

    /// The last instant meant, for `until` and `as_of`: a day counts whole.
    pub fn end(&self, now: DateTime<Utc>) -> DateTime<Utc> {
        match self.0 {
            Written::Instant(_) | Written::HoursAgo(_) => self.start(now),
            _ => self.start(now) + TimeDelta::days(1) - TimeDelta::microseconds(1),
        }
    }
}

/// RFC 3339 writes a year in four digits, so no other could be read back.
const YEARS: RangeInclusive<i32> = 1000..=9999;

/// Reads an RFC 3339 time, or a date or time without a zone as UTC.
pub fn instant(text: &str) -> Option<DateTime<Utc>> {
    let text = without_spaces(&text.trim().to_ascii_uppercase());
    let instant = if let Ok(zoned) = text.parse::<DateTime<Utc>>() {
        zoned
    } else if let Ok(time) = text.parse::<NaiveDateTime>() {
        time.and_utc()
    } else {
        text.parse::<NaiveDate>().ok()?.and_time(NaiveTime::MIN).and_utc()
    };
    YEARS.contains(&instant.year()).then_some(instant)
}

/// Turns the spaces that people and programs put in a time into what RFC 3339 has there.
fn without_spaces(text: &str) -> String {
    // `2026-03-01 09:30:00` has one in place of the `T`.
    let text = regex!(r"^([\d-]+) ").replace(text, "${1}T");
    // Git has one before the offset, and an unescaped `+02:00` reaches a query string as ` 02:00`.
    text.replace(" +", "+").replace(" -", "-").replace(' ', "+")
}

/// Reads a span such as `3d`, `last_week` or `past_2_days`. Returns `None` beyond a hundred years.
fn hours_in(span: &str) -> Option<u32> {
    const MAX_HOURS: u32 = 100 * 365 * 24;
    let span = span.strip_prefix("last_").or(span.strip_prefix("past_")).unwrap_or(span);
    let unit_start = span.find(|c: char| !c.is_ascii_digit())?;
    let (count, unit) = span.split_at(unit_start);
    let count: u32 = if count.is_empty() { 1 } else { count.parse().ok()? };
    let hours = match unit.trim_start_matches('_').trim_end_matches('s') {
        "h" | "hour" => 1,
        "d" | "day" => 24,
        "w" | "week" => 7 * 24,
        "month" => 30 * 24,
        "y" | "year" => 365 * 24,
        _ => return None,
    };
    count.checked_mul(hours).filter(|&hours| hours <= MAX_HOURS)
}

impl FromStr for Moment {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let words = text.trim().to_ascii_lowercase().replace([' ', '-'], "_");
        let written = match (words.as_str(), instant(text)) {
            (_, Some(instant)) if text.contains(':') => Some(Written::Instant(instant)),
            (_, Some(midnight)) => Some(Written::Day(midnight.date_naive())),
            ("today", _) => Some(Written::Today),
            ("yesterday", _) => Some(Written::Yesterday),
            (span, _) => hours_in(span).map(Written::HoursAgo),
        };
        written.map(Self).ok_or_else(|| {
            Error::invalid(
                "not a time; write 2026-03-01, 2026-03-01T09:00:00Z, today, yesterday, \
                 last_week, last_month or a span such as 3d",
            )
        })
    }
}

impl TryFrom<String> for Moment {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<Moment> for String {
    fn from(moment: Moment) -> Self {
        match moment.0 {
            Written::Instant(instant) => instant.to_rfc3339(),
            Written::Day(day) => day.to_string(),
            Written::Today => "today".into(),
            Written::Yesterday => "yesterday".into(),
            Written::HoursAgo(hours) => format!("{hours}h"),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn now() -> DateTime<Utc> {
        "2026-03-10T12:00:00Z".parse().unwrap()
    }

    #[test]
    fn each_spelling_gives_the_instant_meant() {
        for (written, meant) in [
            ("2026-03-01", "2026-03-01T00:00:00Z"),
            ("2026-03-01T09:30:00Z", "2026-03-01T09:30:00Z"),
            ("2026-03-01 09:30:00", "2026-03-01T09:30:00Z"),
            ("2026-03-01T09:30:00+02:00", "2026-03-01T07:30:00Z"),
            ("2026-03-01T09:30:00 02:00", "2026-03-01T07:30:00Z"),
            ("2026-03-01 09:30:00 +0200", "2026-03-01T07:30:00Z"),
            ("2026-03-01 09:30:00 -0500", "2026-03-01T14:30:00Z"),
            ("last_week", "2026-03-03T12:00:00Z"),
            ("Last 2 days", "2026-03-08T12:00:00Z"),
            ("yesterday", "2026-03-09T00:00:00Z"),
        ] {
            let start = written.parse::<Moment>().unwrap().start(now());
            assert_eq!(start, meant.parse::<DateTime<Utc>>().unwrap(), "{written}");
        }
    }

    #[test]
    fn a_day_ends_at_its_last_instant() {
        let end = "2026-03-01".parse::<Moment>().unwrap().end(now());
        assert_eq!(end.to_rfc3339(), "2026-03-01T23:59:59.999999+00:00");
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn whatever_parses_survives_a_round_trip(text in "[0-9]{1,9}[hdwy]|2[0-9]{3}-0[1-9]-[12][0-8]|\\PC{0,24}") {
            if let Ok(moment) = text.parse::<Moment>() {
                let again: Moment = String::from(moment.clone()).parse().unwrap();
                prop_assert_eq!(again.end(now()), moment.end(now()));
            }
        }
    }
}
