//! What the agents send to a hook, and how each wants to be answered.

use std::path::PathBuf;

use clap::ValueEnum;
use serde_json::{Value, json};

use super::{
    prompt, stop,
    tool_call::{self, Edit},
};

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
        /// Empty if they are only read.
        edits: Vec<Edit>,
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

fn prompt_moment(prompt: &str) -> Moment {
    let typed = prompt::typed_words(prompt);
    // An agent may pass on our own request, or the summary of a conversation, as a prompt.
    let is_not_typed = typed.starts_with(stop::OPENING)
        || typed.starts_with("This session is being continued from a previous conversation");
    if typed.is_empty() || is_not_typed { Moment::Other } else { Moment::Prompt(typed) }
}

/// Cursor on Windows sends `/c:/Users/…`.
fn working_folder(named: &str) -> PathBuf {
    let has_drive = cfg!(windows) && named.starts_with('/') && named.get(2..3) == Some(":");
    PathBuf::from(if has_drive { &named[1..] } else { named })
}

impl Event {
    pub fn read(event: &Value) -> Self {
        let name = text(event, &["hook_event_name", "hookEventName"]).unwrap_or_default();
        let folder = text(event, &["cwd"]).or(event["workspace_roots"][0].as_str());
        let folder = working_folder(folder.unwrap_or("."));
        let was_cut_short = matches!(event["status"].as_str(), Some("aborted" | "error"));
        let moment = match name.to_lowercase().as_str() {
            // Copilot runs its own hooks and Claude Code's, and so starts a new session twice.
            "sessionstart" => Moment::Start {
                is_resumed: matches!(event["source"].as_str(), Some("resume" | "new" | "startup")),
            },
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
    pub fn answer(&self, text: &str, agent: Option<Agent>) -> Value {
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
                let inner = json!({ "hookEventName": self.name, "additionalContext": text });
                // Copilot also runs Claude Code's hooks, and reads only the outer field. Codex refuses that one.
                if self.has_timestamp && agent != Some(Agent::Gemini) {
                    json!({ "additionalContext": text, "hookSpecificOutput": inner })
                } else {
                    json!({ "hookSpecificOutput": inner })
                }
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
            (
                "BeforeAgent",
                json!({ "prompt": stop::request(&Default::default(), true) }),
                Moment::Other,
            ),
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
        let answer = |event| Event::read(&event).answer("Go on.", None);
        assert_eq!(answer(json!({ "hook_event_name": "stop" }))["followup_message"], "Go on.");
        let vs_code =
            answer(json!({ "hookEventName": "Stop", "timestamp": "2026-02-09T10:30:00Z" }));
        assert_eq!(vs_code["hookSpecificOutput"]["reason"], "Go on.");
    }
}
