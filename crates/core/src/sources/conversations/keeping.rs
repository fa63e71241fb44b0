//! A conversation as a document, for `extract` with `keep`.

use itertools::Itertools;

use super::{Message, Role};
use crate::text::{secrets, shorten};

const TITLE_CHARS: usize = 100;

/// Returns a title and what the user and the assistant said, or `None` if they said nothing. Tool output,
/// injected text and private spans are left out, and credentials masked.
pub fn as_document(messages: &[Message]) -> Option<(String, String)> {
    let spoken = messages.iter().filter(|message| message.role() != Role::System);
    let spoken = spoken
        .map(|message| (message.role() == Role::Assistant, secrets::mask(&message.own_words())));
    let spoken = Vec::from_iter(spoken.filter(|(_, words)| !words.is_empty()));

    // A greeting says nothing of the subject.
    let asked = spoken
        .iter()
        .find(|(is_assistant, words)| !is_assistant && words.split_whitespace().count() > 3);
    let subject = asked.or(spoken.first())?.1.split_whitespace().join(" ");
    let turn = |turn: &[(bool, String)]| {
        let speaker = if turn[0].0 { "Assistant" } else { "User" };
        format!("**{speaker}:** {}", turn.iter().map(|(_, words)| words).join("\n\n"))
    };
    let text = spoken.chunk_by(|a, b| a.0 == b.0).map(turn).join("\n\n");
    Some((shorten(&format!("Conversation: {subject}"), TITLE_CHARS), text))
}
