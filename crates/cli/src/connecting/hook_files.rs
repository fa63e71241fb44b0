//! Where each agent keeps its hooks, and at which events it should call `teamlore hook`.

use serde_json::{Value, json};

use super::{editors::Editor, hook::Agent};

const TIMEOUT_SECONDS: u32 = 5;

pub struct HookFile {
    pub agent: Agent,
    pub path: &'static str,
    /// Each event, with the pattern of the tools that it is wanted for.
    pub events: &'static [(&'static str, Option<&'static str>)],
}

impl HookFile {
    pub fn of(editor: Editor) -> Option<Self> {
        let (agent, path, events): (_, _, &[_]) = match editor {
            Editor::ClaudeCode => (
                Agent::ClaudeCode,
                ".claude/settings.json",
                &[
                    ("SessionStart", None),
                    ("SubagentStart", None),
                    ("UserPromptSubmit", None),
                    ("PreToolUse", Some("Read|Edit|MultiEdit|Write|NotebookEdit")),
                    ("PostToolUseFailure", Some("Bash|PowerShell")),
                    ("Stop", None),
                    ("SessionEnd", None),
                ],
            ),
            Editor::Codex => (
                Agent::Codex,
                ".codex/hooks.json",
                &[
                    ("SessionStart", None),
                    ("UserPromptSubmit", None),
                    ("PostToolUse", None),
                    ("Stop", None),
                ],
            ),
            Editor::Gemini => (
                Agent::Gemini,
                ".gemini/settings.json",
                &[
                    ("SessionStart", None),
                    ("BeforeAgent", None),
                    ("AfterTool", Some("read_file|write_file|replace|run_shell_command")),
                    ("AfterAgent", None),
                ],
            ),
            Editor::Cursor => (
                Agent::Cursor,
                ".cursor/hooks.json",
                &[
                    ("sessionStart", None),
                    ("postToolUse", None),
                    ("preCompact", None),
                    ("stop", None),
                ],
            ),
            Editor::Vscode => (
                Agent::Vscode,
                ".github/hooks/teamlore.json",
                &[
                    ("SessionStart", None),
                    ("SubagentStart", None),
                    ("PostToolUse", None),
                    ("PreCompact", None),
                    ("Stop", None),
                ],
            ),
            _ => return None,
        };
        Some(Self { agent, path, events })
    }

    /// Returns what is added to an event's list.
    pub fn entry(&self, command: &str, tools: Option<&str>) -> Value {
        let timeout =
            if self.agent == Agent::Gemini { 1_000 * TIMEOUT_SECONDS } else { TIMEOUT_SECONDS };
        let hook = json!({ "type": "command", "command": command, "timeout": timeout });
        match (self.agent, tools) {
            (Agent::Cursor | Agent::Vscode, _) => hook,
            (_, Some(tools)) => json!({ "matcher": tools, "hooks": [hook] }),
            (_, None) => json!({ "hooks": [hook] }),
        }
    }
}
