//! One named case for each way in which two texts disagree, or only seem to.
//! `teamlore-bench conflicts` measures the rates on whole sets.

use super::difference;

/// A cosine at which two texts count as being on one topic.
const CLOSE: f32 = 0.9;

#[track_caller]
fn assert_conflict(a: &str, b: &str) {
    assert!(difference(a, b, CLOSE).is_some());
    assert!(difference(b, a, CLOSE).is_some());
}

#[track_caller]
fn assert_compatible(a: &str, b: &str) {
    assert_eq!(difference(a, b, CLOSE), None);
    assert_eq!(difference(b, a, CLOSE), None);
}

#[test]
fn another_number_conflicts_in_digits_or_in_words() {
    assert_conflict(
        "The billing service listens on port 8081.",
        "The billing service listens on port 8091.",
    );
    assert_conflict(
        "An account is locked after five failed sign-in attempts.",
        "An account is locked after ten failed sign-in attempts.",
    );
}

#[test]
fn another_unit_conflicts() {
    assert_conflict(
        "Sensors send a heartbeat to the MQTT broker every 20 seconds.",
        "Sensors send a heartbeat to the MQTT broker every 20 minutes.",
    );
}

#[test]
fn another_amount_conflicts_in_a_reworded_sentence() {
    assert_conflict("Test coverage must be at least 80%.", "We require 90% test coverage.");
}

#[test]
fn another_version_conflicts() {
    assert_conflict(
        "The helpdesk app runs on Rails 6.1 in production.",
        "The helpdesk app runs on Rails 7.1 in production.",
    );
}

#[test]
fn a_rival_name_conflicts() {
    assert_conflict("Production runs on AWS.", "Production runs on GCP.");
    assert_conflict("The default branch is main.", "The default branch is master.");
}

#[test]
fn a_negation_conflicts() {
    assert_conflict(
        "Firmware updates can be rolled back over the air.",
        "Firmware updates can't be rolled back over the air.",
    );
    assert_conflict(
        "We still publish the partner SDK to Maven Central.",
        "We no longer publish the partner SDK to Maven Central.",
    );
}

#[test]
fn an_opposite_word_conflicts() {
    assert_conflict("The `id` column is nullable.", "The `id` column is non-nullable.");
}

#[test]
fn claims_about_different_subjects_are_compatible() {
    assert_compatible("Service A uses port 8001.", "Service B uses port 8002.");
    assert_compatible(
        "Retries are enabled for GET requests.",
        "Retries are disabled for POST requests.",
    );
}

#[test]
fn claims_about_different_properties_are_compatible() {
    assert_compatible("Preview clips are encoded at 720p.", "Preview clips are 15 seconds long.");
}

#[test]
fn claims_that_can_both_be_true_are_compatible() {
    assert_compatible("Never log card numbers.", "Never log session tokens.");
    assert_compatible(
        "The CLI's CI matrix includes Python 3.10.",
        "The CLI's CI matrix includes Python 3.12.",
    );
}

#[test]
fn a_paraphrase_is_compatible() {
    assert_compatible(
        "Run the linter before the unit tests.",
        "Run the unit tests after the linter.",
    );
    assert_compatible("The firmware repo is private.", "The firmware repo is not public.");
}

#[test]
fn added_detail_is_compatible() {
    assert_compatible(
        "Terraform state is kept in S3.",
        "Terraform state is kept in S3, with locking through DynamoDB.",
    );
}
