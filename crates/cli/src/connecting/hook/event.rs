//! What the agents send to a hook, and how each wants to be answered.

use std::{path::PathBuf, sync::LazyLock};

use clap::ValueEnum;
use regex::Regex;
use serde_json::{Value, json};
use teamlore_core::code::failures::Fault;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Agent {
    ClaudeCode,
    Codex,
    Gemini,
    Cursor,
    Vscode,
}

#[derive(Debug, PartialEq)]
pub enum Moment {
    /// With an empty context, or with one that still holds what it was told.
    Start {
        is_resumed: bool,
    },
    Prompt(String),
    Files {
        paths: Vec<String>,
        is_edit: bool,
    },
    /// A command failed with this output.
    Failure(String),
    /// The context is about to be summarised, and will lose what it was told.
    Compaction,
    Stop,
    End,
    Other,
}

pub struct Event {
    name: String,
    pub moment: Moment,
    pub session: String,
    /// A subagent has a context of its own.
    pub subagent: Option<String>,
    pub folder: PathBuf,
    pub transcript: Option<PathBuf>,
}

/// Returns the first of these fields that is text. The agents spell them differently.
fn text<'a>(object: &'a Value, names: &[&str]) -> Option<&'a str> {
    names.iter().find_map(|name| object[name].as_str()).filter(|text| !text.is_empty())
}

/// Returns all the text in a tool's input or result, whatever its shape.
fn all_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => Vec::from_iter(items.iter().map(all_text)).join("\n"),
        Value::Object(fields) => Vec::from_iter(fields.values().map(all_text)).join("\n"),
        _ => String::new(),
    }
}

fn has_failed(result: &Value, output: &str) -> bool {
    static EXIT_CODE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?i)exit(?:ed with)?[ _]?code"?:? ?(\d+)"#).expect("the pattern is valid")
    });
    match EXIT_CODE.captures(&result.to_string()) {
        Some(code) => &code[1] != "0",
        // Codex gives only the output.
        None => !Fault::in_log(output).is_empty(),
    }
}

fn tool_moment(event: &Value, is_done: bool) -> Moment {
    static PATCHED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^\*\*\* (?:Update|Add) File: (.+)$").expect("the pattern is valid")
    });
    let field = |names: &[&str]| {
        names.iter().map(|name| &event[name]).find(|value| !value.is_null()).unwrap_or(&Value::Null)
    };
    let input = field(&["tool_input", "toolInput"]);
    let tool = text(event, &["tool_name", "toolName"]).unwrap_or_default().to_lowercase();

    let patch = all_text(input);
    let patched =
        Vec::from_iter(PATCHED.captures_iter(&patch).map(|found| found[1].trim().to_owned()));
    if !patched.is_empty() {
        return Moment::Files { paths: patched, is_edit: true };
    }
    if let Some(path) = text(input, &["file_path", "filePath", "notebook_path", "absolute_path"]) {
        return Moment::Files { paths: vec![path.into()], is_edit: !tool.contains("read") };
    }
    let result = field(&["tool_response", "toolResponse", "tool_output"]);
    let output = all_text(result);
    let is_command = !input["command"].is_null() || !input["cmd"].is_null();
    if is_done && is_command && has_failed(result, &output) {
        Moment::Failure(output)
    } else {
        Moment::Other
    }
}

impl Event {
    pub fn read(event: &Value) -> Self {
        let name = text(event, &["hook_event_name", "hookEventName"]).unwrap_or_default();
        let moment = match name.to_lowercase().as_str() {
            "sessionstart" => Moment::Start { is_resumed: event["source"] == "resume" },
            "subagentstart" => Moment::Start { is_resumed: false },
            "userpromptsubmit" | "beforeagent" => {
                Moment::Prompt(text(event, &["prompt"]).unwrap_or_default().into())
            }
            "pretooluse" => tool_moment(event, false),
            "posttooluse" | "aftertool" => tool_moment(event, true),
            "posttoolusefailure" if event["is_interrupt"] != true => {
                Moment::Failure(text(event, &["error", "error_message"]).unwrap_or_default().into())
            }
            "precompact" => Moment::Compaction,
            // If a hook has kept it going, it may stop now.
            "stop" | "afteragent"
                if event["stop_hook_active"] != true && event["status"] != "aborted" =>
            {
                Moment::Stop
            }
            "sessionend" => Moment::End,
            _ => Moment::Other,
        };
        let unnamed_subagent = (name == "SubagentStart").then_some("subagent");
        Self {
            name: name.into(),
            moment,
            session: text(event, &["session_id", "sessionId", "conversation_id"])
                .unwrap_or_default()
                .into(),
            subagent: text(event, &["agent_id"]).or(unnamed_subagent).map(String::from),
            folder: text(event, &["cwd"])
                .or(event["workspace_roots"][0].as_str())
                .unwrap_or(".")
                .into(),
            transcript: text(event, &["transcript_path"]).map(PathBuf::from),
        }
    }

    /// Only Cursor's events start in lower case.
    fn is_from_cursor(&self) -> bool {
        self.name.starts_with(char::is_lowercase)
    }

    /// Returns the answer that puts `text` before the model.
    pub fn answer(&self, agent: Option<Agent>, text: &str) -> Value {
        match self.moment {
            Moment::Stop if self.is_from_cursor() => json!({ "followup_message": text }),
            Moment::Stop if agent == Some(Agent::Vscode) => {
                json!({ "hookSpecificOutput": { "hookEventName": self.name, "decision": "block", "reason": text } })
            }
            Moment::Stop => json!({ "decision": "block", "reason": text }),
            _ if self.is_from_cursor() => json!({ "additional_context": text }),
            _ => {
                json!({ "hookSpecificOutput": { "hookEventName": self.name, "additionalContext": text } })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_agents_events_mean_the_same_moments() {
        let file = |is_edit| Moment::Files { paths: vec!["a.rs".into()], is_edit };
        let failed = "Output: no such table\nExit Code: 1";
        for (event, moment) in [
            (
                json!({ "hookEventName": "UserPromptSubmit", "prompt": "hi", "transcript_path": null }),
                Moment::Prompt("hi".into()),
            ),
            (
                json!({ "hook_event_name": "PreToolUse", "tool_name": "Read", "tool_input": { "file_path": "a.rs" } }),
                file(false),
            ),
            (
                json!({ "hook_event_name": "PostToolUse", "tool_input": { "command": "*** Begin Patch\n*** Update File: a.rs\n" } }),
                file(true),
            ),
            (
                json!({ "hook_event_name": "AfterTool", "tool_input": { "command": "make" }, "tool_response": { "llmContent": failed } }),
                Moment::Failure(failed.into()),
            ),
            (
                json!({ "hook_event_name": "postToolUse", "tool_input": { "command": "cat log" }, "tool_output": { "exitCode": 0, "stdout": "error: old" } }),
                Moment::Other,
            ),
            (json!({ "hook_event_name": "Stop", "stop_hook_active": true }), Moment::Other),
        ] {
            assert_eq!(Event::read(&event).moment, moment, "{event}");
        }
    }
}
