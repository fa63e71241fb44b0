//! Named cases of what the rules keep from a conversation, and what they drop.
//! `teamlore-bench extraction` measures the rates on whole sets.

use serde_json::json;

use super::{Lesson, gate, read_transcript, rules};

const RULE: &str =
    "We never use anyhow in library crates, only thiserror, callers need to match on the variant.";
const CAUSE: &str = "The root cause is that zstd decompression runs on the Tokio workers and a few large batches starve every other task.";

/// Returns what the rules and the gate keep of these `(role, content)` messages.
fn kept(messages: &[(&str, &str)]) -> Vec<Lesson> {
    let messages =
        messages.iter().map(|(role, content)| json!({ "role": role, "content": content }));
    let messages = read_transcript(&serde_json::Value::from_iter(messages).to_string()).unwrap();
    let mut dropped = Vec::new();
    gate::pass(rules::lessons(&messages, &mut dropped), &messages, &mut dropped)
}

fn kept_texts(messages: &[(&str, &str)]) -> Vec<String> {
    kept(messages).into_iter().map(|lesson| lesson.content).collect()
}

#[track_caller]
fn assert_nothing_kept(messages: &[(&str, &str)]) {
    assert_eq!(kept_texts(messages), Vec::<String>::new());
}

#[test]
fn a_team_rule_is_kept_without_the_instructions_for_this_task() {
    let message = format!("Ok do it. Don't touch the tests for now. {RULE}");
    assert_eq!(kept_texts(&[("user", &message)]), [RULE]);
}

#[test]
fn a_root_cause_is_kept_with_the_error_that_it_explains() {
    let lessons =
        kept(&[("tool", "Error: timed out waiting for connection"), ("assistant", CAUSE)]);
    assert_eq!(lessons[0].content, CAUSE);
    assert_eq!(
        lessons[0].context.as_deref(),
        Some("After the error: Error: timed out waiting for connection")
    );
}

#[test]
fn a_lesson_that_is_said_twice_is_kept_once() {
    assert_eq!(kept_texts(&[("user", RULE), ("assistant", RULE)]), [RULE]);
}

#[test]
fn a_guess_is_dropped() {
    assert_nothing_kept(&[(
        "assistant",
        "My first guess is that the database pool is too small. I'll double it and rerun the load test.",
    )]);
}

#[test]
fn narration_and_a_summary_of_the_work_are_dropped() {
    assert_nothing_kept(&[
        ("assistant", "Let me look at the worker loop and the latest load test output."),
        (
            "assistant",
            "Done. Here's a summary:\n\n- Updated `worker.rs` and `error.rs`\n- The load test passes",
        ),
    ]);
}

#[test]
fn small_talk_is_dropped_even_when_it_sounds_like_a_rule() {
    assert_nothing_kept(&[
        (
            "user",
            "Morning! We always go for noodles on Fridays, because the place next door is cheap.",
        ),
        ("assistant", "That sounds lovely. Enjoy your lunch!"),
    ]);
}

#[test]
fn nothing_is_kept_from_a_tool_a_system_message_or_private_tags() {
    let private = format!("<private>{RULE}</private>");
    assert_nothing_kept(&[("system", RULE), ("tool", RULE), ("user", &private)]);
}
