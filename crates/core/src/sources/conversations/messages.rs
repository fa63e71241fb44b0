//! Chat messages, as OpenAI's and Anthropic's APIs write them, and transcripts.

use std::sync::LazyLock;

use itertools::Itertools;
use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use crate::{Error, Result, limits, sources::markdown::plain};

const MAX_MESSAGES: usize = 10_000;

/// A `role` and its `content`, in OpenAI's or Anthropic's shape. Other fields are kept as they are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(value_type = Object)]
pub struct Message(pub Map<String, Value>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    System,
    User,
    Assistant,
    Tool,
}

fn role_named(name: &str) -> Option<Role> {
    Some(match name.to_lowercase().as_str() {
        "system" | "developer" => Role::System,
        "user" | "human" => Role::User,
        "assistant" | "ai" | "agent" | "model" | "claude" => Role::Assistant,
        "tool" | "function" => Role::Tool,
        _ => return None,
    })
}

fn text_of(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().map(text_of).filter(|it| !it.is_empty()).join("\n\n"),
        Value::Object(part) => {
            part.get("text").or(part.get("content")).map(text_of).unwrap_or_default()
        }
        _ => String::new(),
    }
}

fn without_private(text: &str) -> String {
    static TAG: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("(?i)</?private>").expect("the pattern is valid"));
    let mut kept = String::new();
    let mut from = 0;
    let mut depth = 0_usize;
    for tag in TAG.find_iter(text) {
        if depth == 0 {
            kept += &format!("{}\n\n", &text[from..tag.start()]);
        }
        depth = if tag.as_str().starts_with("</") { depth.saturating_sub(1) } else { depth + 1 };
        from = tag.end();
    }
    kept + if depth == 0 { &text[from..] } else { "" }
}

fn spans_of(tags: &str) -> Regex {
    let spans = tags.split_whitespace().map(|tag| format!("<{tag}>.*?(?:</{tag}>|$)"));
    Regex::new(&format!("(?s){}", Vec::from_iter(spans).join("|"))).expect("the pattern is valid")
}

/// Briefings and summaries. They stay in what is shared, so that extraction knows a restated memory.
static OURS: LazyLock<Regex> = LazyLock::new(|| spans_of("team_memory earlier_turns"));

/// A client injects the user's private instruction files and open files among these.
fn without_injected(text: &str) -> String {
    static INJECTED: LazyLock<Regex> = LazyLock::new(|| {
        spans_of(
            "system-reminder local-command-stdout local-command-stderr local-command-caveat
             bash-stdout bash-stderr task-notification ide_selection ide_opened_file",
        )
    });
    static BRIEFING: LazyLock<Regex> = LazyLock::new(|| spans_of("team_memory"));
    let briefings_in = |span: &regex::Captures| {
        String::from_iter(BRIEFING.find_iter(&span[0]).map(|found| found.as_str())) + "\n\n"
    };
    INJECTED.replace_all(text, briefings_in).into_owned()
}

impl Message {
    pub fn new(role: Role, content: String) -> Self {
        Self(Map::from_iter([
            ("role".into(), role.to_string().into()),
            ("content".into(), content.into()),
        ]))
    }

    fn parts(&self, kind: &'static str) -> impl Iterator<Item = &Value> {
        self.0
            .get("content")
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .filter(move |part| part["type"] == kind)
    }

    /// Returns `Role::Tool` for a tool's result, even where the API wraps it in a user's message.
    pub fn role(&self) -> Role {
        let named = self.0.get("role").and_then(Value::as_str).and_then(role_named);
        named.filter(|_| self.parts("tool_result").next().is_none()).unwrap_or(Role::Tool)
    }

    pub fn text(&self) -> String {
        self.0.get("content").map(text_of).unwrap_or_default()
    }

    /// Its text, less what the user put between `<private>` tags and what the client put in.
    pub fn text_to_share(&self) -> String {
        without_injected(&without_private(&self.text()))
    }

    /// What its author wrote. In a tool's result, that is what the user typed beside it.
    pub fn own_words(&self) -> String {
        let text = match self.role() {
            Role::Tool if self.parts("tool_result").next().is_none() => String::new(),
            Role::Tool => self.parts("text").map(text_of).join("\n\n"),
            _ => self.text(),
        };
        let said = without_injected(&without_private(&text));
        OURS.replace_all(&said, "\n\n").trim().to_owned()
    }

    /// Returns each tool call as its name and arguments.
    pub fn tool_calls(&self) -> Vec<String> {
        let listed = self.0.get("tool_calls").and_then(Value::as_array).into_iter().flatten();
        let listed = listed.map(|call| (&call["function"]["name"], &call["function"]["arguments"]));
        let calls =
            listed.chain(self.parts("tool_use").map(|call| (&call["name"], &call["input"])));
        let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        calls.map(|(name, arguments)| format!("{} {}", plain(name), plain(arguments))).collect()
    }

    /// Counts the tokens of its text, plus a few for framing and a flat rate for each image or
    /// attached file.
    pub fn tokens(&self, count: &impl Fn(&str) -> usize) -> usize {
        const FRAMING: usize = 4;
        const IMAGE: usize = 1_600;
        fn is_binary(part: &Value) -> bool {
            ["image", "image_url", "file", "input_audio"].iter().any(|&kind| part["type"] == kind)
                || part["source"]["type"] == "base64"
        }
        fn of(value: &Value, count: &impl Fn(&str) -> usize) -> usize {
            match value {
                Value::String(text) => count(text),
                Value::Array(items) => items.iter().map(|item| of(item, count)).sum(),
                Value::Object(_) if is_binary(value) => IMAGE,
                Value::Object(fields) => {
                    fields.iter().map(|(name, it)| count(name) + of(it, count)).sum()
                }
                _ => 1,
            }
        }
        FRAMING + self.0.values().map(|value| of(value, count)).sum::<usize>()
    }
}

pub(super) fn check_messages(messages: &[Message]) -> Result<()> {
    limits::items("messages", messages, MAX_MESSAGES)?;
    if messages.is_empty() {
        return Err(Error::invalid("`messages` is empty."));
    }
    for (index, Message(fields)) in messages.iter().enumerate() {
        if fields.get("role").and_then(Value::as_str).and_then(role_named).is_none() {
            return Err(Error::invalid(format!(
                "`messages[{index}].role` must be one of: system, user, assistant, tool."
            )));
        }
        if !["content", "tool_calls", "function_call"].iter().any(|&name| fields.contains_key(name))
        {
            return Err(Error::invalid(format!("`messages[{index}].content` is required.")));
        }
    }
    Ok(())
}

/// Whether a transcript's record is a turn of the conversation. Others hold what the client
/// injected, what a subagent was told, or whole API requests with the user's private instruction files.
fn is_spoken(record: &Value) -> bool {
    let is_a_turn = match record["type"].as_str() {
        Some(kind) if record.get("message").is_some() => ["user", "assistant"].contains(&kind),
        Some(kind) => kind == "message" || role_named(kind).is_some(),
        None => true,
    };
    is_a_turn
        && ["isMeta", "isSidechain", "isCompactSummary"]
            .iter()
            .all(|&mark| record[mark] != json!(true))
}

/// Reads a JSON list of messages, JSON Lines as Claude Code keeps them, or text with `User:` and `Assistant:` labels.
pub fn read_transcript(transcript: &str) -> Result<Vec<Message>> {
    static LABEL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"(?im)^(?:[#>]+ ?)?\**(user|human|assistant|ai|agent|claude|tool|system)[* ]*(?::\**|$)",
        )
        .expect("the pattern is valid")
    });
    let text = plain(transcript);
    let text = text.trim();
    if text.starts_with('{')
        || text.strip_prefix('[').is_some_and(|it| it.trim_start().starts_with('{'))
    {
        let mut messages = Vec::new();
        for record in serde_json::Deserializer::from_str(text).into_iter::<Value>() {
            let record = record.map_err(|error| {
                Error::invalid(format!("The transcript is not valid JSON: {error}."))
            })?;
            let listed = record.as_array().or(record["messages"].as_array()).cloned();
            let spoken = listed.unwrap_or(vec![record]).into_iter().filter(is_spoken);
            let bare =
                spoken.filter_map(|it| it.get("message").unwrap_or(&it).as_object().cloned());
            messages.extend(bare.filter(|it| it.contains_key("role")).map(Message));
        }
        return if messages.is_empty() {
            Err(Error::invalid("The transcript holds no message with a `role`."))
        } else {
            Ok(messages)
        };
    }
    let text = &without_private(text);
    let mut messages = Vec::new();
    let mut role = Role::User;
    let mut start = 0;
    for label in LABEL.captures_iter(text) {
        let found = label.get_match();
        messages.push(Message::new(role, text[start..found.start()].trim().into()));
        (role, start) = (role_named(&label[1]).unwrap_or(role), found.end());
    }
    messages.push(Message::new(role, text[start..].trim().into()));
    messages.retain(|message| !message.text().is_empty());
    Ok(messages)
}

/// The paragraphs and list items of a message, each as its sentences. Code blocks, tables and quotations are left out.
pub fn paragraphs(text: &str) -> Vec<Vec<String>> {
    let mut found = Vec::new();
    let mut current = String::new();
    let mut skipping = 0;
    for event in Parser::new_ext(text, pulldown_cmark::Options::ENABLE_TABLES) {
        match event {
            Event::Start(
                Tag::CodeBlock(_) | Tag::Table(_) | Tag::BlockQuote(_) | Tag::Heading { .. },
            ) => skipping += 1,
            Event::End(
                TagEnd::CodeBlock | TagEnd::Table | TagEnd::BlockQuote(_) | TagEnd::Heading(_),
            ) => skipping -= 1,
            _ if skipping > 0 => {}
            Event::Text(words) | Event::InlineHtml(words) => current += &words,
            Event::Code(code) => current += &format!("`{code}`"),
            Event::SoftBreak | Event::HardBreak => current.push(' '),
            Event::Start(Tag::List(_)) | Event::End(TagEnd::Paragraph | TagEnd::Item) => {
                found.push(sentences(&std::mem::take(&mut current)));
            }
            _ => {}
        }
    }
    found.retain(|sentences| !sentences.is_empty());
    found
}

fn sentences(paragraph: &str) -> Vec<String> {
    let mut found = Vec::new();
    let mut current = Vec::new();
    let mut in_code = false;
    for word in paragraph.split_whitespace() {
        current.push(word);
        in_code ^= word.matches('`').count() % 2 == 1;
        let is_abbreviation =
            ["e.g.", "i.e.", "vs.", "etc.", "cf."].contains(&word.trim_start_matches('('));
        if word.ends_with(['.', '!', '?', '。']) && !in_code && !is_abbreviation {
            found.push(std::mem::take(&mut current).join(" "));
        }
    }
    if !current.is_empty() {
        found.push(current.join(" "));
    }
    found
}

/// The first line of a tool's output that reports an error.
pub fn error_line(output: &str) -> Option<&str> {
    static ERROR: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)\w*(error|exception)\b[:\[ ]|\bpanic(ked)?\b|\bfatal\b|\bfailed:")
            .expect("the pattern is valid")
    });
    output.lines().map(str::trim).find(|line| ERROR.is_match(line))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_transcript_reads_the_same() {
        for transcript in [
            "\u{feff}User: Hi\r\nAssistant: Hello\r\nTool: ok",
            "## Human\nHi\n\n**Assistant:** Hello\n\ntool:\nok",
            r#"[{"role":"user","content":"Hi"},{"role":"assistant","content":"Hello"},{"role":"tool","content":"ok"}]"#,
            r#"{"type":"summary"}
            {"isMeta":true,"message":{"role":"user","content":"Caveat"}}
            {"message":{"role":"user","content":"Hi"}}
            {"message":{"role":"assistant","content":[{"type":"thinking","thinking":"Hm"},{"type":"text","text":"Hello"}]}}
            {"message":{"role":"user","content":[{"type":"tool_result","content":[{"type":"text","text":"ok"}]}]}}"#,
        ] {
            let read = read_transcript(transcript).unwrap();
            let read = Vec::from_iter(read.iter().map(|it| format!("{} {}", it.role(), it.text())));
            assert_eq!(read, ["user Hi", "assistant Hello", "tool ok"], "{transcript}");
        }
    }
}
