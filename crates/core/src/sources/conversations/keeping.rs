//! A conversation as a document, for `extract` with `keep`.

use itertools::Itertools;

use super::{Message, Role};
use crate::text::{secrets, shorten};

const TITLE_CHARS: usize = 100;
/// A shorter message is taken for a greeting, which says nothing of the subject.
const MIN_SUBJECT_WORDS: usize = 4;

struct Remark {
    is_assistants: bool,
    words: String,
}

/// Returns a title and what the user and the assistant said, or `None` if they said nothing. Tool output,
/// injected text and private spans are left out, and credentials masked.
pub fn as_document(messages: &[Message]) -> Option<(String, String)> {
    let remarks: Vec<Remark> = messages
        .iter()
        .filter(|message| message.role() != Role::System)
        .map(|message| Remark {
            is_assistants: message.role() == Role::Assistant,
            words: secrets::mask(&message.own_words()),
        })
        .filter(|remark| !remark.words.is_empty())
        .collect();

    let request = remarks.iter().find(|remark| {
        !remark.is_assistants && remark.words.split_whitespace().count() >= MIN_SUBJECT_WORDS
    });
    let subject = request.or(remarks.first())?.words.split_whitespace().join(" ");
    let turn = |turn: &[Remark]| {
        let speaker = if turn[0].is_assistants { "Assistant" } else { "User" };
        format!("**{speaker}:** {}", turn.iter().map(|remark| &remark.words).join("\n\n"))
    };
    let text = remarks.chunk_by(|a, b| a.is_assistants == b.is_assistants).map(turn).join("\n\n");
    Some((shorten(&format!("Conversation: {subject}"), TITLE_CHARS), text))
}
