//! How an agent is told to call `teamlore hook`.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::hook::Agent;

const TIMEOUT_SECONDS: u32 = 5;
pub const PLUGIN_MARK: &str = "Written by `teamlore init`";
pub const OPENCODE_PLUGIN: &str = ".opencode/plugins/teamlore.ts";

/// Returns the plugin that has OpenCode run `teamlore` with `arguments`. `old` is the file as it is.
pub fn opencode_plugin(old: &str, arguments: &[&str]) -> Result<String> {
    ensure!(
        old.trim().is_empty() || old.contains(PLUGIN_MARK),
        "it is a plugin of your own; give it another name"
    );
    let plugin = include_str!("opencode_plugin.ts").replace(
        "ARGUMENTS: string[] = []",
        &format!("ARGUMENTS: string[] = {}", json!(arguments)),
    );
    // Git may have given it other line endings.
    Ok(if old.lines().eq(plugin.lines()) { old.into() } else { plugin })
}

pub struct HookFile {
    pub agent: Agent,
    pub path: &'static str,
    /// Each event, with the pattern of the tools or triggers that it is wanted for.
    pub events: &'static [(&'static str, Option<&'static str>)],
}

impl HookFile {
    /// Returns what is added to an event's list.
    pub fn entry(&self, command: &str, tools: Option<&str>) -> Value {
        // Gemini counts in milliseconds.
        let timeout =
            if self.agent == Agent::Gemini { 1_000 * TIMEOUT_SECONDS } else { TIMEOUT_SECONDS };
        let mut hook = json!({ "type": "command", "command": command, "timeout": timeout });
        match (self.agent, tools) {
            (Agent::Cursor, Some(tools)) => {
                hook["matcher"] = tools.into();
                hook
            }
            (Agent::Cursor | Agent::Vscode, _) => hook,
            (_, Some(tools)) => json!({ "matcher": tools, "hooks": [hook] }),
            (_, None) => json!({ "hooks": [hook] }),
        }
    }
}
