//! The time that a query speaks of, as in "what did we decide last week?".

use std::{ops::RangeInclusive, sync::LazyLock};

use chrono::{DateTime, Utc};
use regex::Regex;

use crate::{text::terms::Terms, time::Moment};

static PERIOD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\b(?:today|yesterday|(?:last|past|this)[ _]((?:\d{1,3}[ _])?(?:hour|day|week|month|year)s?))\b")
        .expect("the pattern is valid")
});

/// Words that ask what there is, without saying about what.
static VAGUE: LazyLock<Terms> = LazyLock::new(|| {
    Terms::of(
        "happen change learn learnt decide decision new news recent recently latest anything everything something \
         store stored add added note record remember memory memories know find found show tell list summarise summarize \
         update team work worked done go going since",
    )
});

pub fn named_in(query: &str, now: DateTime<Utc>) -> Option<RangeInclusive<DateTime<Utc>>> {
    let found = PERIOD.captures(query)?;
    match found.get(1) {
        Some(span) => Some(span.as_str().parse::<Moment>().ok()?.start(now)..=now),
        None => found[0].parse::<Moment>().ok().map(|day| day.start(now)..=day.end(now)),
    }
}

/// Whether a query asks about anything but a time.
pub fn has_topic(query: &str) -> bool {
    Terms::of(&PERIOD.replace_all(query, "")).0.keys().any(|term| !VAGUE.0.contains_key(term))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_and_topics_are_told_apart() {
        let now: DateTime<Utc> = "2026-03-10T12:00:00Z".parse().unwrap();
        for (query, hours_ago, topic) in [
            ("What did we decide last week?", Some(168), false),
            ("deploy failures in the past 3 days", Some(72), true),
            ("anything new since yesterday", Some(36), false),
            ("the last migration", None, true),
        ] {
            let start = named_in(query, now).map(|period| (now - *period.start()).num_hours());
            assert_eq!((start, has_topic(query)), (hours_ago, topic), "{query}");
        }
    }
}
