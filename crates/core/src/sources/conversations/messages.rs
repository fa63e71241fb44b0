//! Chat messages, as OpenAI's and Anthropic's APIs write them.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::{Regex, regex};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::{
    Error, Result, limits,
    text::{
        pattern,
        private::{PrivateSpans, without_private},
        unquoted, without_terminal_codes,
    },
};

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

pub(super) fn role_named(name: &str) -> Option<Role> {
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
        Value::Array(parts) => {
            parts.iter().map(text_of).filter(|text| !text.is_empty()).join("\n\n")
        }
        Value::Object(part) => {
            part.get("text").or(part.get("content")).map(text_of).unwrap_or_default()
        }
        _ => String::new(),
    }
}

/// Matches `<tag>…</tag>` for any of `tags`. A span that is never closed runs to the end.
fn spans_of(tags: &str) -> Regex {
    let spans = tags.split_whitespace().map(|tag| format!(r"<{tag}(?: [^>]*)?>.*?(?:</{tag}>|$)"));
    pattern(&format!("(?s){}", Vec::from_iter(spans).join("|")))
}

/// Briefings and summaries. They stay in what is shared, so that extraction knows a restated memory.
static OUR_SPANS: LazyLock<Regex> = LazyLock::new(|| spans_of("team_memory earlier_turns"));

/// Removes what the client put into a message, which includes the user's private instruction files
/// and open files. A briefing inside it stays.
fn without_injected(text: &str) -> String {
    static INJECTED: LazyLock<Regex> = LazyLock::new(|| {
        spans_of(
            "system-reminder local-command-stdout local-command-stderr local-command-caveat bash-input bash-stdout bash-stderr
             command-name command-message task-notification ide_selection ide_opened_file user-prompt-submit-hook teammate-message
             system_instruction system-instruction environment_context user_instructions INSTRUCTIONS skill turn_aborted
             subagent_notification user_shell_command hook_prompt session_context hook_context state_snapshot background_output",
        )
    });
    static UNTAGGED: LazyLock<Regex> = LazyLock::new(|| {
        let injected = [
            r"(?m:^# AGENTS\.md instructions for .*$)",
            r"(?s:\A# (?:Files mentioned by the user|Context from my).*?## My request for Codex:)",
            r"(?s:--- Content from referenced files ---.*?(?:--- End of content ---|\z))",
            r"(?s:\A(?:Here is the user's editor context|Here is a summary of changes in the user's editor|I ran the following shell command:).*)",
            r"\[Request interrupted by user[^\]]*\]|\A(?:Tool loaded\.|(?:System: )?Please continue\.)\z",
            r"(?m:^(?:Full transcript available at|Read the output file to retrieve the result): .*$)",
            r"</?(?:command-args|image)(?: [^>]*)?>",
        ];
        pattern(&injected.join("|"))
    });
    static BRIEFING: LazyLock<Regex> = LazyLock::new(|| spans_of("team_memory"));
    let briefings_in = |span: &regex::Captures| {
        String::from_iter(BRIEFING.find_iter(&span[0]).map(|found| found.as_str())) + "\n\n"
    };
    let text = INJECTED.replace_all(text, briefings_in);
    let text = UNTAGGED.replace_all(&text, "");
    without_terminal_codes(&text).into_owned()
}

/// When a user turns down one of Claude Code's tool calls, what they type instead arrives as its result.
fn typed_into(result: &str) -> Option<String> {
    let rest = result.strip_prefix("The user doesn't want to proceed with this tool use.")?;
    let (_, typed) = rest.split_once("the user said:")?;
    Some(typed.into())
}

impl Message {
    pub fn new(role: Role, content: String) -> Self {
        Self::with_json(role, content.into())
    }

    /// `content` is a text or a list of parts.
    pub(super) fn with_json(role: Role, content: Value) -> Self {
        Self(Map::from_iter([
            ("role".into(), role.to_string().into()),
            ("content".into(), content),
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

    fn has_tool_result(&self) -> bool {
        self.parts("tool_result").next().is_some()
    }

    /// Returns `Role::Tool` for a tool's result, even where the API wraps it in a user's message.
    pub fn role(&self) -> Role {
        if self.has_tool_result() {
            return Role::Tool;
        }
        self.0.get("role").and_then(Value::as_str).and_then(role_named).unwrap_or(Role::Tool)
    }

    pub fn text(&self) -> String {
        self.0.get("content").map(text_of).unwrap_or_default()
    }

    /// Its text, less what the user put between `<private>` tags and what the client put in.
    pub fn text_to_share(&self) -> String {
        without_injected(&without_private(&self.text()))
    }

    /// What its author wrote, less private spans.
    pub fn own_words(&self) -> String {
        let said = without_injected(&without_private(&self.written()));
        OUR_SPANS.replace_all(&said, "\n\n").trim().to_owned()
    }

    /// Its text, or in a tool's result what the user typed beside it.
    fn written(&self) -> String {
        match self.role() {
            Role::Tool if !self.has_tool_result() => String::new(),
            Role::Tool => {
                let typed =
                    self.parts("tool_result").filter_map(|result| typed_into(&text_of(result)));
                typed.chain(self.parts("text").map(text_of)).join("\n\n")
            }
            _ => self.text(),
        }
    }

    /// Returns each tool call as its name and arguments.
    pub fn tool_calls(&self) -> Vec<String> {
        let shown =
            |name: &Value, arguments: &Value| format!("{} {}", unquoted(name), unquoted(arguments));
        let mut calls = Vec::new();
        // OpenAI lists them beside the content, and Anthropic among its parts.
        for call in self.0.get("tool_calls").and_then(Value::as_array).into_iter().flatten() {
            calls.push(shown(&call["function"]["name"], &call["function"]["arguments"]));
        }
        for call in self.parts("tool_use") {
            calls.push(shown(&call["name"], &call["input"]));
        }
        calls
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
        fn tokens_in(value: &Value, count: &impl Fn(&str) -> usize) -> usize {
            match value {
                Value::String(text) => count(text),
                Value::Array(items) => items.iter().map(|item| tokens_in(item, count)).sum(),
                Value::Object(_) if is_binary(value) => IMAGE,
                Value::Object(fields) => {
                    fields.iter().map(|(name, field)| count(name) + tokens_in(field, count)).sum()
                }
                _ => 1,
            }
        }
        FRAMING + self.0.values().map(|value| tokens_in(value, count)).sum::<usize>()
    }
}

/// Empties what follows a `<private>` tag in later messages, up to its closing tag. Each message hides
/// the spans that open in it by itself. Returns the number of the message whose span never closes.
pub(super) fn hide_spans_across_turns(messages: &mut [Message]) -> Option<usize> {
    let mut spans = PrivateSpans::default();
    let mut opened_in = None;
    for (message, number) in messages.iter_mut().zip(1..) {
        let role = message.role();
        let was_open = spans.is_open();
        // A tag in a file, a system prompt or a code span is a mention, and must not hide the rest.
        let written = if role == Role::System { String::new() } else { message.written() };
        let written =
            regex!("`</?private>`").replace_all(&without_injected(&written), "").into_owned();
        let outside = spans.outside(&written);
        // Any text outside the spans shows that the one from before has closed.
        if !was_open || !outside.is_empty() {
            opened_in = Some(number);
        }
        if was_open {
            let is_typed = role == Role::Tool && !outside.is_empty();
            *message = Message::new(if is_typed { Role::User } else { role }, outside);
        }
    }
    if spans.is_open() { opened_in } else { None }
}

/// Hides spans as [`hide_spans_across_turns`] does, and returns a warning if that leaves messages out for good.
pub(super) fn hide_spans_or_warn(messages: &mut [Message]) -> Option<String> {
    let number = hide_spans_across_turns(messages)?;
    if number == messages.len() {
        return None;
    }
    Some(format!(
        "The <private> tag in message {number} is never closed, so all after it is left out."
    ))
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

/// The first line of a tool's output that reports an error.
pub fn error_line(output: &str) -> Option<&str> {
    let error_pattern =
        regex!(r"(?i)\w*(error|exception)\b[:\[ ]|\bpanic(ked)?\b|\bfatal\b|\bfailed:");
    output.lines().map(str::trim).find(|line| error_pattern.is_match(line))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_span_that_never_closes_is_named_by_the_message_that_opens_it() {
        let texts = ["<private>a", "</private> b <private>c", "d"];
        let mut messages = texts.map(|text| Message::new(Role::User, text.to_owned()));
        assert_eq!(hide_spans_across_turns(&mut messages), Some(2));
    }
}
