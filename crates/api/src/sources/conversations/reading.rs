//! Has the chat model read a conversation.

use serde::Deserialize;
use serde_json::{Value, json};
use teamlore_core::{
    Code, Error, Result,
    memories::Kind,
    operation::schema,
    sources::conversations::{
        Lesson, Message, NamedEntity, NamedRelationship, Role, compaction::WeightedLine,
    },
    text::{secrets, shorten},
};
use teamlore_models::{ChatModel, count_tokens};
use utoipa::ToSchema;

const MAX_CHARS: usize = 384_000;
const TOOL_OUTPUT_CHARS: usize = 600;
/// What the commas and brackets of the list add for each piece.
const PUNCTUATION_TOKENS: usize = 3;

const EXTRACT: &str = "You keep an engineering team's shared memory. From these messages, take only what would \
    save a teammate time months from now: decisions with their reasons, conventions, the user's standing preferences, \
    gotchas, causes of failures with their fixes, and how to run things. Write each as one or two sentences that make \
    sense alone, with exact names and errors, and give the number of the message that says it. Leave out small talk, \
    progress, guesses, requests for this one task, general knowledge, and anything inside <team_memory>. Often there \
    is nothing. Also list the services, teams and people that those memories name, and relationships between them \
    such as depends_on or owns.";

const SUMMARISE: &str = "These are the oldest messages of a conversation that must go on without them. Sum them up \
    in short lines, the most important first: what the user wants and has ruled out, what was decided and learned, \
    which files changed, and what is still open. Keep exact names.";

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Sort {
    Fact,
    Decision,
    Convention,
    Preference,
    Gotcha,
    Failure,
    Playbook,
}

#[derive(Deserialize, ToSchema)]
struct ExtractedMemory {
    content: String,
    kind: Sort,
    message: usize,
}

#[derive(Deserialize, ToSchema)]
struct Answer {
    // A small model that is not told when to stop repeats itself.
    #[schema(max_items = 12)]
    memories: Vec<ExtractedMemory>,
    #[serde(default)]
    #[schema(max_items = 12)]
    entities: Vec<NamedEntity>,
    #[serde(default)]
    #[schema(max_items = 12)]
    relationships: Vec<NamedRelationship>,
}

#[derive(Deserialize, ToSchema)]
struct Summary {
    #[schema(max_items = 20)]
    lines: Vec<String>,
}

#[derive(Default)]
pub(super) struct Reading {
    pub lessons: Vec<Lesson>,
    pub entities: Vec<NamedEntity>,
    pub relationships: Vec<NamedRelationship>,
}

/// Numbered messages, in parts of at most `room` tokens.
fn parts(messages: &[Message], room: usize) -> Result<Vec<Vec<Value>>> {
    let mut parts = Vec::<Vec<Value>>::new();
    let mut tokens_left = 0;
    let mut chars = 0;
    for (message, number) in messages.iter().zip(1..) {
        if message.role() == Role::System {
            continue;
        }
        // Secrets are masked before the text is cut, because half a key is no longer recognised.
        let text = secrets::mask(&message.text_to_share());
        let text =
            if message.role() == Role::Tool { shorten(&text, TOOL_OUTPUT_CHARS) } else { text };
        chars += text.chars().count();
        if chars > MAX_CHARS {
            let detail = format!(
                "The chat model reads {MAX_CHARS} characters. Send less, or set `by` to `rules`."
            );
            return Err(Error::new(Code::LimitExceeded, detail));
        }
        if text.is_empty() {
            continue;
        }
        // A piece that fits in no part is halved. `pieces` is a stack, so the first half goes on top.
        let mut pieces = vec![text.as_str()];
        while let Some(piece) = pieces.pop() {
            let numbered =
                json!({ "message": number, "role": message.role().to_string(), "text": piece });
            let tokens = count_tokens(&numbered.to_string()) + PUNCTUATION_TOKENS;
            if tokens > room {
                let (first, second) = piece.split_at(piece.ceil_char_boundary(piece.len() / 2));
                pieces.extend([second, first]);
                continue;
            }
            if tokens <= tokens_left
                && let Some(part) = parts.last_mut()
            {
                part.push(numbered);
            } else {
                parts.push(vec![numbered]);
                tokens_left = room;
            }
            tokens_left -= tokens;
        }
    }
    Ok(parts)
}

fn failed(error: anyhow::Error) -> Error {
    Error::new(
        Code::Unavailable,
        "The chat model failed, so nothing was stored. Try again, or set `by` to `rules`.",
    )
    .caused_by(format!("The chat model failed: {error:#}"))
}

pub(super) async fn read(chat: &ChatModel, messages: &[Message]) -> Result<Reading> {
    let mut reading = Reading::default();
    for part in parts(messages, chat.room())? {
        let answer: Answer =
            chat.ask(EXTRACT, part.into(), schema::inlined::<Answer>()).await.map_err(failed)?;
        reading.lessons.extend(answer.memories.into_iter().map(|found| {
            let kind = match found.kind {
                Sort::Fact => Kind::Fact,
                Sort::Decision => Kind::Decision,
                Sort::Convention => Kind::Convention,
                Sort::Preference => Kind::Preference,
                Sort::Gotcha => Kind::Gotcha,
                Sort::Failure => Kind::Failure,
                Sort::Playbook => Kind::Playbook,
            };
            Lesson::new(found.content.trim().into(), kind, found.message.clamp(1, messages.len()))
        }));
        reading.entities.extend(answer.entities);
        reading.relationships.extend(answer.relationships);
    }
    Ok(reading)
}

/// Returns a summary as weighted lines, for `Conversation::add_summary`.
pub(super) async fn summarise(chat: &ChatModel, messages: &[Message]) -> Result<Vec<WeightedLine>> {
    let mut weighted = Vec::new();
    for part in parts(messages, chat.room())? {
        let Summary { lines } =
            chat.ask(SUMMARISE, part.into(), schema::inlined::<Summary>()).await.map_err(failed)?;
        // The model puts the most important line first, so the weights count down.
        let weights = (0..=u8::MAX).rev();
        let lines = weights.zip(lines).map(|(weight, text)| WeightedLine { weight, text });
        weighted.extend(lines.filter(|line| !line.text.trim().is_empty()));
    }
    Ok(weighted)
}
