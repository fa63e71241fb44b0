//! The time that a query speaks of, as in "what did we decide last week?".

use std::{ops::RangeInclusive, sync::LazyLock};

use chrono::{DateTime, Datelike, Month, Months, NaiveDate, NaiveTime, TimeDelta, Utc};
use regex::{Captures, Regex};

use crate::{
    text::{pattern, terms::Terms},
    time::Moment,
};

const RECENT: TimeDelta = TimeDelta::days(14);

static PERIOD: LazyLock<Regex> = LazyLock::new(|| {
    let months =
        "january|february|march|april|may|june|july|august|september|october|november|december";
    pattern(&format!(
        r"(?ix)\b(?:
            (?<recent> recently | lately )
            | (?:last|past|this)[\ _] (?<span> (?:\d{{1,3}}[\ _])? (?:hour|day|week|month|year)s? )
            | (?<lead> (?:since|in|during|from|last)\ )? (?:
                (?<day> today | yesterday | \d{{4}}-\d\d-\d\d )
                | (?<month> {months} ) (?:,?\ (?<year> \d{{4}} ))?
            )
        )\b"
    ))
});

/// Words that ask what there is, without saying about what.
static VAGUE: LazyLock<Terms> = LazyLock::new(|| {
    Terms::of(
        "happen change learn learnt decide decision new news recent recently latest anything everything something \
         store stored add added note record remember memory memories know find found show tell list summarise summarize \
         update team work worked done go going since",
    )
});

pub struct Period {
    pub range: RangeInclusive<DateTime<Utc>>,
    /// It is named by the calendar, so a memory may also mention it.
    pub is_date: bool,
}

/// With no year, it is the latest such month that has begun.
fn month(found: &Captures, now: DateTime<Utc>) -> Option<RangeInclusive<DateTime<Utc>>> {
    let month: Month = found.name("month")?.as_str().parse().ok()?;
    let year = found.name("year").and_then(|year| year.as_str().parse().ok());
    // "May" is more often a verb.
    if month == Month::May && year.is_none() && found.name("lead").is_none() {
        return None;
    }
    let month = month.number_from_month();
    let latest_year = if month > now.month() { now.year() - 1 } else { now.year() };
    let year = year.unwrap_or(latest_year);
    let start = NaiveDate::from_ymd_opt(year, month, 1)?.and_time(NaiveTime::MIN).and_utc();
    let next_month = start.checked_add_months(Months::new(1))?;
    Some(start..=next_month - TimeDelta::microseconds(1))
}

fn period(found: &Captures, now: DateTime<Utc>) -> Option<Period> {
    let moment = |name: &str| found.name(name)?.as_str().parse::<Moment>().ok();
    let range = if found.name("recent").is_some() {
        now - RECENT..=now
    } else if let Some(span) = moment("span") {
        span.start(now)..=now
    } else if let Some(day) = moment("day") {
        day.start(now)..=day.end(now)
    } else {
        month(found, now)?
    };
    let lasts_until_now =
        found.name("lead").is_some_and(|lead| lead.as_str().eq_ignore_ascii_case("since "));
    Some(Period {
        range: if lasts_until_now { *range.start()..=now } else { range },
        is_date: found.name("month").is_some() || found[0].contains('-'),
    })
}

pub fn named_in(query: &str, now: DateTime<Utc>) -> Option<Period> {
    PERIOD.captures_iter(query).find_map(|found| period(&found, now))
}

/// Whether a query asks about anything but a time.
pub fn has_topic(query: &str) -> bool {
    let terms = Terms::of(&PERIOD.replace_all(query, ""));
    terms.0.keys().any(|term| !VAGUE.0.contains_key(term))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_and_topics_are_told_apart() {
        let now: DateTime<Utc> = "2026-03-10T12:00:00Z".parse().unwrap();
        for (query, days, topic) in [
            ("What did we decide last week?", "2026-03-03 2026-03-10", false),
            ("deploy failures in the past 3 days", "2026-03-07 2026-03-10", true),
            ("anything new since yesterday", "2026-03-09 2026-03-10", false),
            ("what changed recently?", "2026-02-24 2026-03-10", false),
            ("what did we decide on 2026-01-05", "2026-01-05 2026-01-05", false),
            ("outages in November", "2025-11-01 2025-11-30", true),
            ("February 2024", "2024-02-01 2024-02-29", false),
            ("the build may fail", "", true),
            ("the last migration", "", true),
        ] {
            let named = named_in(query, now).map(|Period { range, .. }| {
                format!("{} {}", range.start().date_naive(), range.end().date_naive())
            });
            assert_eq!(
                (named.as_deref().unwrap_or_default(), has_topic(query)),
                (days, topic),
                "{query}"
            );
        }
    }
}
