//! What the rules keep from a conversation, and what they leave.

use super::{Transcript, gate, rules};

const RULE: &str =
    "We never use anyhow in library crates, only thiserror, callers need to match on the variant.";
const RECAP: &str = "Settled: overage bills in blocks of 50 units, rounded up. The first 25 units of each month are free.";

fn kept(transcript: &str) -> Vec<String> {
    let messages = Transcript::read(transcript).unwrap().messages;
    let mut dropped = Vec::new();
    let lessons = gate::pass(rules::lessons(&messages, &mut dropped), &messages, &mut dropped);
    lessons.into_iter().map(|lesson| lesson.content).collect()
}

#[test]
fn a_standing_order_is_kept_whole_and_without_the_instructions_for_this_task() {
    assert_eq!(
        kept(&format!("User: Ok do it. Don't touch the tests for now. {RULE} Can you go on?")),
        [RULE]
    );
    for order in [
        "don't use the mock server for the billing tests, it returns the old schema",
        "Never run migrations against the replica. It is read-only, and the job hangs.",
        "We decided to stay on PostgreSQL 15. The audit extension has no build for 16.",
    ] {
        assert_eq!(kept(&format!("User: {order}\nAssistant: Done.")), [order]);
    }
}

#[test]
fn an_accepted_recap_stands_for_all_that_was_said_on_its_subject() {
    let order = "User: We always round overage up to blocks of 50 units.";
    assert_eq!(
        kept(&format!("{order}\nAssistant: {RECAP} Shall I write it?\nUser: Yes, exactly.")),
        [RECAP]
    );
    assert_eq!(kept(&format!("Assistant: {RECAP}\nUser: Right. Go on.")), [RECAP]);
    for reply in [
        "Yes, but make it 30.",
        "That's the wrong rule.",
        "Correct the size to 30.",
        "Right now it fails.",
    ] {
        assert!(kept(&format!("Assistant: {RECAP}\nUser: {reply}")).is_empty(), "{reply}");
    }

    let told = "User: Bill overage in blocks of 50 units, rounded up, with the first 25 free.";
    assert_eq!(kept(&format!("{told}\nAssistant: {RECAP}")), [RECAP]);
    assert!(kept(&format!("User: What do you suggest?\nAssistant: {RECAP}")).is_empty());
}

#[test]
fn narration_guesses_small_talk_and_what_was_taken_back_are_left() {
    for transcript in [
        "User: fix the lint error in cart.go\nAssistant: The variable `total` on line 42 is never used.\n\n\
         - `cart.go` - Removed the `strings` import since `errors` is already imported.\nUser: thanks",
        "User: why is the export slow?\nAssistant: The root cause is a missing index on the orders table.\n\
         User: No, that is wrong, the index is there.\nAssistant: You are right, sorry.",
        "User: Always pin the docker base image.\nAssistant: Will do.\nUser: Scratch that, we rebuild nightly.",
        "User: Always pin the docker base image.\n\nScratch that.",
        "User: Maybe we should never cache the session token.",
        "User: Morning! We always go for noodles on Fridays, because the place next door is cheap.",
        "User: ## Operating constraints\n\nNever modify any files in the repository.",
        &format!(
            "System: {RULE}\nTool: {RULE}\nAssistant: {RULE}\nUser: <private>{RULE}</private>"
        ),
    ] {
        assert_eq!(kept(transcript), [""; 0], "{transcript}");
    }
}

#[test]
fn a_task_that_follows_an_order_is_no_part_of_it() {
    let said =
        "User: We always pin Docker images by digest. Now create the Dockerfile for the worker.";
    assert_eq!(kept(said), ["We always pin Docker images by digest."]);
}

#[test]
fn a_cut_off_first_line_costs_only_itself() {
    let order = "Always pin Docker images by digest.";
    let said = format!("ontent\":\"hi\"}}\n{{\"role\":\"user\",\"content\":\"{order}\"}}");
    assert_eq!(kept(&said), [order]);
}
