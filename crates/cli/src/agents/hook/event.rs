//! What the agents send to a hook, and how each wants to be answered.

use std::path::PathBuf;

use clap::ValueEnum;
use serde_json::{Value, json};
use teamlore_core::text::private::without_private;

use super::{REMINDER, tool_call};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Agent {
    ClaudeCode,
    Codex,
    Gemini,
    Cursor,
    Vscode,
    Opencode,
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
    /// VS Code and Gemini send one; Claude Code and Codex do not.
    has_timestamp: bool,
    pub moment: Moment,
    pub session: String,
    /// A subagent has a context of its own.
    pub subagent: Option<String>,
    pub folder: PathBuf,
    pub transcript: Option<PathBuf>,
}

/// Returns the first of these fields that is text. The agents spell them differently.
pub(super) fn text<'a>(object: &'a Value, names: &[&str]) -> Option<&'a str> {
    names.iter().find_map(|name| object[name].as_str()).filter(|text| !text.is_empty())
}

/// Only Cursor's events start in lower case.
fn is_from_cursor(name: &str) -> bool {
    name.starts_with(char::is_lowercase)
}

/// Agents also pass on, as prompts, text that nobody typed.
fn prompt_moment(prompt: &str) -> Moment {
    // Unattended, Gemini puts the opening briefing before the first prompt.
    let after_briefing = prompt
        .strip_prefix("<hook_context>")
        .and_then(|rest| rest.split_once("</hook_context>"))
        .map(|(_, typed)| typed);
    // What is private does not leave this machine.
    let typed = without_private(after_briefing.unwrap_or(prompt));
    let typed = typed.trim();
    // Claude Code announces the end of a background task with this tag.
    if typed == REMINDER || typed.starts_with("<task-notification>") {
        Moment::Other
    } else {
        Moment::Prompt(typed.into())
    }
}

impl Event {
    pub fn read(event: &Value) -> Self {
        let name = text(event, &["hook_event_name", "hookEventName"]).unwrap_or_default();
        let folder = text(event, &["cwd"]).or(event["workspace_roots"][0].as_str());
        let folder = PathBuf::from(folder.unwrap_or("."));
        let was_cut_short = matches!(event["status"].as_str(), Some("aborted" | "error"));
        let moment = match name.to_lowercase().as_str() {
            "sessionstart" => Moment::Start { is_resumed: event["source"] == "resume" },
            // Cursor can run Claude Code's hooks too, but takes no text at these two.
            "subagentstart" | "pretooluse" if is_from_cursor(name) => Moment::Other,
            "subagentstart" => Moment::Start { is_resumed: false },
            "userpromptsubmit" | "beforeagent" => {
                prompt_moment(text(event, &["prompt"]).unwrap_or_default())
            }
            "pretooluse" | "posttooluse" | "aftertool" => tool_call::moment(event, &folder),
            "posttoolusefailure" if event["is_interrupt"] != true => {
                let output = text(event, &["error", "error_message"]).unwrap_or_default();
                Moment::Failure(tool_call::end_of(output).into())
            }
            "precompact" => Moment::Compaction,
            // Gemini sends its "auto" before every request, whether or not it then compresses.
            "precompress" if event["trigger"] == "manual" => Moment::Compaction,
            // If a hook has kept it going, it may stop now.
            "stop" | "afteragent" if event["stop_hook_active"] != true && !was_cut_short => {
                Moment::Stop
            }
            "sessionend" => Moment::End,
            _ => Moment::Other,
        };
        let unnamed_subagent = (name == "SubagentStart").then_some("subagent");
        Self {
            name: name.into(),
            has_timestamp: !event["timestamp"].is_null(),
            moment,
            session: text(event, &["session_id", "sessionId", "conversation_id"])
                .unwrap_or_default()
                .into(),
            subagent: text(event, &["agent_id"]).or(unnamed_subagent).map(String::from),
            folder,
            transcript: text(event, &["transcript_path"]).map(PathBuf::from),
        }
    }

    /// Returns the answer that puts `text` before the model. Its shape follows the event and not
    /// `--agent`, since Cursor and VS Code also run Claude Code's hooks.
    pub fn answer(&self, text: &str) -> Value {
        match self.moment {
            Moment::Stop if is_from_cursor(&self.name) => json!({ "followup_message": text }),
            Moment::Stop => {
                let mut answer = json!({ "decision": "block", "reason": text });
                // VS Code looks only here, and Codex refuses the field.
                if self.has_timestamp {
                    answer["hookSpecificOutput"] =
                        json!({ "hookEventName": self.name, "decision": "block", "reason": text });
                }
                answer
            }
            _ if is_from_cursor(&self.name) => json!({ "additional_context": text }),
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
        let hi = || Moment::Prompt("hi".into());
        for (name, mut event, moment) in [
            ("UserPromptSubmit", json!({ "prompt": "hi", "transcript_path": null }), hi()),
            ("BeforeAgent", json!({ "prompt": "<hook_context>A pin.</hook_context>\n\nhi" }), hi()),
            ("BeforeAgent", json!({ "prompt": REMINDER }), Moment::Other),
            ("UserPromptSubmit", json!({ "prompt": "<task-notification>\n" }), Moment::Other),
            ("preToolUse", json!({ "tool_input": { "file_path": "a.rs" } }), Moment::Other),
            ("PreCompress", json!({ "trigger": "auto" }), Moment::Other),
            ("PreCompress", json!({ "trigger": "manual" }), Moment::Compaction),
            ("Stop", json!({ "stop_hook_active": true }), Moment::Other),
            ("stop", json!({ "status": "error" }), Moment::Other),
            ("stop", json!({ "status": "completed" }), Moment::Stop),
        ] {
            event["hook_event_name"] = name.into();
            assert_eq!(Event::read(&event).moment, moment, "{event}");
        }
    }

    #[test]
    fn cursor_and_vs_code_are_kept_going_in_their_own_words() {
        let answer = |event| Event::read(&event).answer("Go on.");
        assert_eq!(answer(json!({ "hook_event_name": "stop" }))["followup_message"], "Go on.");
        let vs_code =
            answer(json!({ "hookEventName": "Stop", "timestamp": "2026-02-09T10:30:00Z" }));
        assert_eq!(vs_code["hookSpecificOutput"]["reason"], "Go on.");
    }
}
