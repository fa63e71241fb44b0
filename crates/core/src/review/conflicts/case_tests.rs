//! The ways in which two texts disagree, or only seem to. `teamlore-bench team` measures the rates.

use proptest::prelude::*;

use super::{are_duplicates, between};
use crate::memories::{Remember, State};

/// What stands before ` | ` is the title.
fn memory(text: &str) -> State {
    let (title, content) =
        text.split_once(" | ").map_or((None, text), |(title, rest)| (Some(title.into()), rest));
    Remember { title, content: content.into(), ..Remember::default() }.draft()
}

fn conflict(a: &str, b: &str) -> bool {
    let found = between(&memory(a), &memory(b)).is_some();
    assert_eq!(found, between(&memory(b), &memory(a)).is_some(), "the order matters: {a} / {b}");
    found
}

#[test]
fn the_same_statement_with_another_value_or_denied_conflicts() {
    for (a, b) in [
        (
            "The billing service listens on port 8081.",
            "The billing service now listens on port 8091.",
        ),
        (
            "An account is locked after five failed attempts.",
            "An account is locked after 10 failed attempts.",
        ),
        (
            "Sensors send a heartbeat every 20 seconds.",
            "Sensors send a heartbeat every 20 minutes.",
        ),
        ("The helpdesk app runs on Rails 6.1.", "The helpdesk app runs on Rails 7.1."),
        ("Production runs on AWS.", "Production runs on GCP."),
        ("The default branch is main.", "The default branch is master."),
        ("Use tabs for indentation.", "Use spaces for indentation."),
        ("Updates can be rolled back.", "Updates can't be rolled back."),
        (
            "We still publish the SDK to Maven Central.",
            "We no longer publish the SDK to Maven Central.",
        ),
        ("The `id` column is nullable.", "The `id` column is non-nullable."),
        ("Retries are enabled in staging.", "Retries are disabled in staging."),
        ("Never | Commit generated files.", "Always commit generated files."),
    ] {
        assert!(conflict(a, b), "{a} / {b}");
    }
}

#[test]
fn statements_that_can_both_hold_do_not() {
    for (a, b) in [
        ("Service A uses port 8001.", "Service B uses port 8002."),
        ("Retries are enabled for GET requests.", "Retries are disabled for POST requests."),
        ("Clips are encoded at 720p.", "Clips are 15 seconds long."),
        ("Never log card numbers.", "Never log session tokens."),
        ("Do not use Node 17.", "Do not use Node 19."),
        ("The CI matrix includes Python 3.10.", "The CI matrix includes Python 3.12."),
        ("Exit code 1 means a failure.", "Exit code 2 means a failure."),
        ("The default branch is main.", "The default branch is protected."),
        ("The firmware repo is private.", "The firmware repo is not public."),
        ("Read `billing/NOTES.md` first.", "Read `search/NOTES.md` first."),
        ("Staging | The timeout is 30 seconds.", "Production | The timeout is 60 seconds."),
        ("In staging: the timeout is 30 seconds.", "In production: the timeout is 60 seconds."),
        (
            "Never | Commit generated files to the repository",
            "Never commit generated files to the repository.",
        ),
    ] {
        assert!(!conflict(a, b), "{a} / {b}");
    }
}

#[test]
fn blocks_of_one_file_never_conflict() {
    let at = |text: &str, place: &str| State { source_ref: Some(place.into()), ..memory(text) };
    let first = at("The timeout is 30 seconds.", "AGENTS.md:3");
    assert_eq!(between(&first, &at("The timeout is 60 seconds.", "AGENTS.md:9-10")), None);
    assert!(between(&first, &at("The timeout is 60 seconds.", "CLAUDE.md:9")).is_some());
}

const TEXT: &str = "((the|not|can|a|is|on|port|Redis|Kafka|before|after|ms|1|2\\.5|10:30|9{25}|%|-x|,|\\.|\\PC{1,3}) ?){0,30}";

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn any_two_texts_compare_and_none_conflicts_with_itself(a in TEXT, b in TEXT) {
        prop_assert!(!(conflict(&a, &b) && are_duplicates(&memory(&a), &memory(&b))));
        prop_assert!(!conflict(&a, &a));
    }

    #[test]
    fn another_amount_conflicts_and_the_same_in_other_units_does_not(minutes in 1..500_u32) {
        let says = |amount: u32, unit: &str| format!("The lease lasts {amount}{unit}.");
        prop_assert!(!conflict(&says(minutes, " minutes"), &says(minutes * 60, "s")));
        prop_assert!(conflict(&says(minutes, " minutes"), &says(minutes * 2, " minutes")));
    }
}
