//! Reads a transcript as Claude Code, Codex or Gemini CLI keeps it, as a list of messages, or as labelled text.

use std::sync::LazyLock;

use regex::{Regex, regex};
use serde_json::Value;

use super::messages::{Message, Role, hide_spans_or_warn, role_named};
use crate::{
    Error, Result,
    sources::markdown::plain,
    text::{pattern, private::without_private, without_terminal_codes},
};

/// At most this many unreadable lines are named one by one.
const MAX_WARNINGS: usize = 10;
/// A message that Gemini CLI writes again follows within this many records, so a long transcript is
/// not searched whole.
const MAX_REWRITE_DISTANCE: usize = 100;

#[derive(Debug, Default)]
pub struct Transcript {
    pub messages: Vec<Message>,
    /// What could not be read as it stands.
    pub warnings: Vec<String>,
}

/// Returns what is inside, if the whole text is one code block, as when it is pasted from a chat.
fn unfenced(text: &str) -> &str {
    let fence = &text[..text.len() - text.trim_start_matches(['`', '~']).len()];
    if fence.len() >= "```".len()
        && let Some((_, rest)) = text.split_once('\n')
        && let Some(inside) = rest.strip_suffix(fence)
    {
        return inside.trim();
    }
    text
}

fn is_json(text: &str) -> bool {
    let is_a_list_of_objects =
        text.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with('{'));
    if text.starts_with('{') || is_a_list_of_objects {
        return true;
    }
    // The first line of JSON Lines may be cut off. Read as plain text, tools' output would pass for
    // the user's words.
    let is_a_turn =
        |line| serde_json::from_str(line).is_ok_and(|record| !messages_in(record).is_empty());
    text.lines().skip(1).all(|line| line.is_empty() || line.starts_with('{'))
        && text.lines().any(is_a_turn)
}

impl Transcript {
    pub fn read(transcript: &str) -> Result<Self> {
        let text = plain(transcript);
        let text = without_terminal_codes(&text);
        let text = unfenced(text.trim());
        let mut transcript = Self::default();
        if !is_json(text) {
            transcript.messages = labelled(text);
            if !text.lines().any(|line| LABEL.is_match(line)) && text.contains("\n\n") {
                let warning = "No line starts with a label such as `User:`, \
                               so all of it is read as one message of the user's.";
                transcript.warnings.push(warning.into());
            }
            return Ok(transcript);
        }
        let records = transcript.records(text)?;
        transcript.messages =
            with_rewrites_applied(records).into_iter().flat_map(messages_in).collect();
        if transcript.messages.is_empty() {
            return Err(Error::invalid("The transcript holds no message with a `role`."));
        }
        transcript.warnings.extend(hide_spans_or_warn(&mut transcript.messages));
        Ok(transcript)
    }

    /// An agent that cuts a text in the middle of an emoji writes JSON that is not valid.
    fn without_half_characters(&mut self, text: &str) -> String {
        // An escaped backslash and a whole pair match too, to be passed over. The group is a lone half.
        let escape_pattern =
            regex!(r"(?i)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})");
        let mut mended = String::new();
        let mut done = 0;
        for half in escape_pattern.captures_iter(text).filter_map(|found| found.get(1)) {
            mended += &text[done..half.start()];
            done = half.end();
            if self.warnings.len() < MAX_WARNINGS {
                let line = text[..half.start()].matches('\n').count() + 1;
                self.warnings
                    .push(format!("Line {line} has half of a character, which is left out."));
            }
        }
        mended + &text[done..]
    }

    /// Reads JSON values one after another. In JSON Lines, a line that cannot be read costs only itself.
    fn records(&mut self, text: &str) -> Result<Vec<Value>> {
        let text = self.without_half_characters(text);
        let error = match serde_json::Deserializer::from_str(&text).into_iter().collect() {
            Ok(records) => return Ok(records),
            Err(error) => error,
        };
        let mut records = Vec::new();
        let mut unreadable = Vec::new();
        for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
            match serde_json::from_str::<Value>(line) {
                Ok(record) if record.is_object() => records.push(record),
                _ => unreadable.push(number),
            }
        }
        if unreadable.len() > records.len() {
            return Err(Error::invalid(format!("The transcript is not valid JSON: {error}.")));
        }
        for line in unreadable.iter().take(MAX_WARNINGS) {
            self.warnings.push(format!("Line {line} is cut off or is not JSON, and is left out."));
        }
        if unreadable.len() > MAX_WARNINGS {
            let more = unreadable.len() - MAX_WARNINGS;
            self.warnings.push(format!("So are {more} more lines."));
        }
        Ok(records)
    }
}

/// Unpacks lists of messages. Gemini CLI also writes a message again when it changes, and can rewind or replace its history.
fn with_rewrites_applied(records: Vec<Value>) -> Vec<Value> {
    let mut kept = Vec::<Value>::new();
    for mut record in records {
        if let Value::Array(listed) = record {
            kept.extend(listed);
        } else if let Some(Value::Array(listed)) = record.pointer_mut("/$set/messages") {
            kept = std::mem::take(listed);
        } else if let Some(Value::Array(listed)) = record.get_mut("messages") {
            kept.append(listed);
        } else if let Some(id) = record.get("$rewindTo") {
            kept.truncate(kept.iter().position(|earlier| earlier["id"] == *id).unwrap_or(0));
        } else {
            let mut recent = kept.iter_mut().rev().take(MAX_REWRITE_DISTANCE);
            let is_gemini = record["id"].is_string()
                && record["role"].is_null()
                && !record["content"].is_null();
            match recent.find(|earlier| is_gemini && earlier["id"] == record["id"]) {
                Some(earlier) => *earlier = record,
                None => kept.push(record),
            }
        }
    }
    kept
}

/// Takes a value that already has a message's shape as it is. Any other gives no message.
fn as_message(value: Value) -> Vec<Message> {
    match value {
        Value::Object(fields) if fields.contains_key("role") => vec![Message(fields)],
        _ => Vec::new(),
    }
}

/// Returns the turns in one record. Most records hold none: they have what the client injected, what a
/// subagent was told, or whole API requests with the user's private instruction files.
fn messages_in(mut record: Value) -> Vec<Message> {
    let is_marked = ["isMeta", "isSidechain", "isCompactSummary", "isApiErrorMessage"]
        .iter()
        .any(|&mark| record[mark] == true);
    if is_marked || !record.is_object() {
        return Vec::new();
    }
    let record_type = record["type"].as_str().map(String::from);
    match record_type.as_deref() {
        Some("response_item") => Vec::from_iter(codex(record["payload"].take())),
        // What the user typed while Claude Code was working.
        Some("attachment") if record["attachment"]["commandMode"] == "prompt" => {
            vec![Message::with_json(Role::User, record["attachment"]["prompt"].take())]
        }
        // Claude Code hands the model's own plan back as the user's message.
        Some("user") if record["planContent"].is_string() => {
            vec![Message::with_json(Role::Assistant, record["planContent"].take())]
        }
        Some("user" | "assistant") if record["message"].is_object() => {
            as_message(record["message"].take())
        }
        Some("user") if record["role"].is_null() => gemini(Role::User, record),
        Some("gemini") if record["role"].is_null() => gemini(Role::Assistant, record),
        Some(kind)
            if record["message"].is_null() && (kind == "message" || role_named(kind).is_some()) =>
        {
            as_message(record)
        }
        Some(_) => Vec::new(),
        None if record["message"].is_object() => as_message(record["message"].take()),
        None => as_message(record),
    }
}

fn codex(mut item: Value) -> Option<Message> {
    match (item["type"].as_str()?, item["role"].as_str()) {
        ("message", Some("user")) => Some(Message::with_json(Role::User, item["content"].take())),
        ("message", Some("assistant")) => {
            Some(Message::with_json(Role::Assistant, item["content"].take()))
        }
        ("function_call_output" | "custom_tool_call_output", _) => {
            Some(Message::with_json(Role::Tool, item["output"].take()))
        }
        _ => None,
    }
}

fn gemini(role: Role, mut record: Value) -> Vec<Message> {
    // `displayContent` is what was typed, before files were pasted into it.
    let field = if record["displayContent"].is_null() { "content" } else { "displayContent" };
    let mut content = record[field].take();
    if let Value::Array(parts) = &mut content {
        parts.retain(|part| part["thought"] != true);
    }
    let mut messages = Vec::new();
    let turn = Message::with_json(role, content);
    if !turn.text().is_empty() {
        messages.push(turn);
    }
    for call in record["toolCalls"].as_array().into_iter().flatten() {
        if let Some(output) = call.pointer("/result/0/functionResponse/response/output") {
            messages.push(Message::with_json(Role::Tool, output.clone()));
        }
    }
    messages
}

/// `User:`, `## Assistant`, or SpecStory's `_**Agent (model gpt-5)**_`.
static LABEL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^(?:[#>]+ ?)?[*_]*(user|human|assistant|ai|agent|claude|codex|gemini|chatgpt|copilot|tool|system)(?: \([^()]{1,100}\))?[*_ ]*(?::[*_]*|$)",
    )
});

/// Reads text with labels such as `User:`. A line inside a code block is never a label.
fn labelled(text: &str) -> Vec<Message> {
    let text = without_private(text);
    let lines = Vec::from_iter(text.lines());
    let mut turns = vec![(Role::User, String::new())];
    // The index of the first line after the latest code block.
    let mut code_end = 0;
    for (index, mut line) in lines.iter().copied().enumerate() {
        if index >= code_end {
            if let Some(label) = LABEL.captures(line) {
                turns.push((role_named(&label[1]).unwrap_or(Role::Assistant), String::new()));
                line = line[label[0].len()..].trim_start();
            }
            // A fence that is never closed opens no block.
            if let Some(fence) = opening_fence(line.trim_start())
                && let Some(closing) =
                    (index + 1..lines.len()).find(|&at| lines[at].trim() == fence)
            {
                code_end = closing + 1;
            }
        }
        if let Some((_, said)) = turns.last_mut() {
            said.extend([line, "\n"]);
        }
    }
    let mut messages = Vec::new();
    for (role, said) in turns {
        // A horizontal rule between two turns belongs to neither.
        let said = said.trim_end().trim_end_matches("\n---").trim();
        if !said.is_empty() {
            messages.push(Message::new(role, said.into()));
        }
    }
    messages
}

/// Returns the fence that a line starts with, unless the same line closes it.
fn opening_fence(line: &str) -> Option<&'static str> {
    ["```", "~~~"]
        .into_iter()
        .find(|fence| line.starts_with(fence) && line.matches(fence).count() == 1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn specstory_is_read_and_text_without_labels_is_warned_of() {
        let chat = "_**User (2026-01-02 09:00Z)**_\n\nWhy?\n\n---\n\n_**Agent (model a, mode b)**_\n\nSo.\n\n---\n";
        assert_eq!(turns(chat), ["user Why?", "assistant So."]);
        assert_eq!(Transcript::read("Me> Why?\n\nIt> So.").unwrap().warnings.len(), 1);
    }

    fn turns(transcript: &str) -> Vec<String> {
        let words = |it: &Message| if it.role() == Role::Tool { it.text() } else { it.own_words() };
        let messages = Transcript::read(transcript).unwrap().messages;
        messages
            .iter()
            .filter(|it| !words(it).is_empty())
            .map(|it| format!("{} {}", it.role(), words(it)))
            .collect()
    }

    #[test]
    fn every_form_of_transcript_reads_the_same() {
        for transcript in [
            "\u{feff}User: Hi\r\nAssistant: Hello\r\nTool: ok",
            "## Human\nHi\n\n**Assistant:** Hello\n\ntool:\nok",
            "```text\nUser: Hi\nAssistant: Hello\nTool: ok\n```",
            "\u{1b}[1mUser:\u{1b}[0m Hi\n\u{1b}[32mCodex:\u{1b}[0m Hello\nTool: ok",
            r#"[{"role":"user","content":"Hi"},{"role":"assistant","content":"Hello"},{"role":"tool","content":"ok"}]"#,
            r#"{"type":"summary"}
               {"isMeta":true,"message":{"role":"user","content":"Caveat"}}
               {"type":"api-request-blob","message":{"role":"user","content":"Private instructions"}}
               {"type":"user","message":{"role":"user","content":"<command-name>/go</command-name><command-args>Hi</command-args>"}}
               {"message":{"role":"assistant","content":[{"type":"thinking","thinking":"Hm"},{"type":"text","text":"Hello"}]}}
               {"message":{"role":"user","content":[{"type":"tool_result","content":[{"type":"text","text":"ok"}]}]}}"#,
            r##"{"type":"session_meta","payload":{"instructions":"Private"}}
               {"type":"response_item","payload":{"type":"message","role":"developer","content":[{"type":"input_text","text":"Rules"}]}}
               {"type":"response_item","payload":{"type":"message","role":"user","content":[{"type":"input_text","text":"# AGENTS.md instructions for /a\n\n<INSTRUCTIONS>Private</INSTRUCTIONS>"},{"type":"input_text","text":"<environment_context>a</environment_context>"}]}}
               {"type":"response_item","payload":{"type":"message","role":"user","content":[{"type":"input_text","text":"# Files mentioned by the user:\n\na.rs\n\n## My request for Codex:\nHi"}]}}
               {"type":"event_msg","payload":{"type":"user_message","message":"Hi"}}
               {"type":"response_item","payload":{"type":"message","role":"assistant","content":[{"type":"output_text","text":"Hello"}]}}
               {"type":"response_item","payload":{"type":"function_call_output","output":"ok"}}"##,
            r#"{"sessionId":"1"}
               {"id":"a","type":"user","content":[{"text":"Hi\n--- Content from referenced files ---\nPrivate\n--- End of content ---"}]}
               {"id":"b","type":"gemini","content":"Hel"}
               {"id":"b","type":"gemini","content":"Hello","toolCalls":[{"result":[{"functionResponse":{"response":{"output":"ok"}}}]}]}
               {"id":"c","type":"user","content":"Taken back"}
               {"$rewindTo":"c"}"#,
        ] {
            assert_eq!(
                turns(transcript),
                ["user Hi", "assistant Hello", "tool ok"],
                "{transcript}"
            );
        }
    }

    #[test]
    fn a_label_inside_a_code_block_is_part_of_the_file() {
        let file = "```yaml\nuser: Never deploy on a Friday.\n```";
        assert_eq!(
            turns(&format!("Assistant: It says:\n{file}\nUser: Hi")),
            [format!("assistant It says:\n{file}"), "user Hi".into()]
        );
    }

    #[test]
    fn a_cut_off_line_or_half_an_emoji_costs_no_more_and_is_named() {
        let lines = [
            r#"{"role":"user","content":"Hi \ud83d\ude00"}"#,
            r#"{"role":"assistant","content":"Hello\ud83d"}"#,
            r#"{"role":"us"#,
        ];
        assert_eq!(turns(&lines.join("\n")), ["user Hi 😀", "assistant Hello"]);
        let warnings = Transcript::read(&lines.join("\n")).unwrap().warnings;
        assert!(
            warnings[0].starts_with("Line 2 has half")
                && warnings[1].starts_with("Line 3 is cut off"),
            "{warnings:?}"
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_transcript_cut_anywhere_keeps_its_whole_lines(texts in prop::collection::vec("[a-z😀\"\\\\]{1,9}", 2..6), cut: prop::sample::Index) {
            let lines = Vec::from_iter(texts.iter().map(|text| json!({ "role": "user", "content": text }).to_string()));
            let (last, whole) = lines.split_last().unwrap();
            let transcript = format!("{}\n{}", whole.join("\n"), &last[..last.floor_char_boundary(cut.index(last.len()))]);
            let read = Transcript::read(&transcript).unwrap().messages;
            prop_assert_eq!(Vec::from_iter(read.iter().map(Message::text)), &texts[..whole.len()]);
        }
    }
}
