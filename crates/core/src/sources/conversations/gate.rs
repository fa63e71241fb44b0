//! The quality gate that every lesson passes, whether rules or a model found it.

use super::{DropReason, Dropped, Lesson, Message, rules};
use crate::{
    id::MemoryId,
    limits,
    review::conflicts::Wording,
    search::briefing::{CLOSING, OPENING},
    text::secrets,
};

/// The most lessons that pass. Each is compared with all the others, and then with what is stored.
const MAX_LESSONS: usize = 200;
const MIN_LESSON_CHARS: usize = 15;

/// The entries of every briefing in the conversation.
fn briefed(messages: &[Message]) -> Vec<String> {
    let texts: Vec<String> = messages.iter().map(Message::text).collect();
    let briefings = texts
        .iter()
        .flat_map(|text| text.split(OPENING).skip(1))
        .filter_map(|rest| rest.split(CLOSING).next());
    let mut entries = Vec::new();
    for briefing in briefings {
        // In a tool's result the briefing is a JSON string, so its line breaks are escaped.
        let briefing = briefing.replace("\\n", "\n");
        // An entry is written as `- [label] text`.
        for item in briefing.split("\n- [").skip(1) {
            if let Some((_, text)) = item.split_once("] ") {
                entries.push(text.to_owned());
            }
        }
    }
    entries.sort();
    entries.dedup();
    entries
}

fn cites_a_memory(text: &str) -> bool {
    let mut words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    text.contains("mem_") && words.any(|word| word.parse::<MemoryId>().is_ok())
}

/// Returns the lessons that pass, and adds the others to `dropped`.
pub fn pass(lessons: Vec<Lesson>, messages: &[Message], dropped: &mut Vec<Dropped>) -> Vec<Lesson> {
    let entries = briefed(messages);
    let briefed: Vec<Wording> = entries.iter().map(|entry| Wording::of(entry)).collect();
    let mut kept: Vec<(&Lesson, Wording)> = Vec::new();
    for lesson in &lessons {
        let text = &lesson.content;
        let wording = Wording::of(&lesson.content);
        let why = if !secrets::find(text).is_empty() {
            DropReason::Secret
        } else if wording.is_empty()
            || text.chars().count() < MIN_LESSON_CHARS
            || text.len() > limits::NOTE_CHARS
        {
            DropReason::Chatter
        } else if rules::is_passing_state(text) {
            DropReason::PassingState
        } else if kept.len() == MAX_LESSONS {
            DropReason::TooMany
        } else if cites_a_memory(text) || briefed.iter().any(|entry| wording.restates(entry)) {
            DropReason::Restated
        } else if kept.iter().any(|(_, earlier)| wording.repeats(earlier)) {
            DropReason::Duplicate
        } else {
            kept.push((lesson, wording));
            continue;
        };
        dropped.push(Dropped::new(text, why, lesson.message));
    }
    kept.into_iter().map(|(lesson, _)| lesson.clone()).collect()
}
