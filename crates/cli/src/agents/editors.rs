//! The table of agents and editors: where each keeps its MCP servers, rules, hooks and skills.

use clap::ValueEnum;
use serde_json::{Value, json};

use super::{hook::Agent, hook_files::HookFile};

/// What the bridge needs of its user's environment, to find a credential and reach the server.
const BRIDGE_VARIABLES: [&str; 8] = [
    "TEAMLORE_URL",
    "TEAMLORE_TOKEN",
    "TEAMLORE_CONFIG_DIR",
    "TEAMLORE_DATA_DIR",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "HTTPS_PROXY",
    "NO_PROXY",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Editor {
    #[value(alias = "claude")]
    ClaudeCode,
    Cursor,
    /// GitHub Copilot, in VS Code and at a terminal.
    #[value(alias = "vs-code", alias = "copilot")]
    Vscode,
    #[value(alias = "devin")]
    Windsurf,
    Cline,
    #[value(alias = "roo-code")]
    Roo,
    #[value(alias = "codex-cli")]
    Codex,
    Opencode,
    #[value(alias = "kilo-code")]
    Kilo,
    #[value(alias = "gemini-cli")]
    Gemini,
    Zed,
}

pub struct Layout {
    /// Settings files in a repository; the first is made if none exists.
    pub files: &'static [&'static str],
    /// For an editor that may read none of them, where its user pastes the entry.
    pub elsewhere: &'static str,
    /// The table or object that holds the servers.
    pub section: &'static str,
    /// Its instruction files, of which it reads only the first that exists.
    pub rules: &'static [&'static str],
    /// The instruction file that is made if there is none of those.
    pub new_rules: &'static str,
    pub hooks: Option<HookFile>,
    /// The folder that has its `skills` folder.
    pub skills: Option<&'static str>,
    /// Any of these in a repository or a home folder shows that it is in use.
    pub signs: &'static [&'static str],
}

/// How an editor reaches the server.
pub enum Route {
    Url {
        url: String,
        project: String,
    },
    /// The arguments of `teamlore`.
    Bridge(Vec<String>),
}

impl Editor {
    pub fn name(self) -> String {
        self.to_possible_value().map(|it| it.get_name().to_owned()).unwrap_or_default()
    }

    pub fn layout(self) -> Layout {
        let usual = |files, section, signs| Layout {
            files,
            elsewhere: "",
            section,
            rules: &[],
            new_rules: "AGENTS.md",
            hooks: None,
            skills: None,
            signs,
        };
        match self {
            Self::ClaudeCode => Layout {
                rules: &["CLAUDE.md", ".claude/CLAUDE.md"],
                new_rules: "CLAUDE.md",
                hooks: Some(HookFile {
                    agent: Agent::ClaudeCode,
                    path: ".claude/settings.json",
                    events: &[
                        ("SessionStart", None),
                        ("SubagentStart", None),
                        ("UserPromptSubmit", None),
                        ("PreToolUse", Some("Read|Edit|MultiEdit|Write|NotebookEdit")),
                        // A failing command that is piped into `tail` exits with 0.
                        ("PostToolUse", Some("Bash|PowerShell")),
                        ("PostToolUseFailure", Some("Bash|PowerShell")),
                        ("Stop", None),
                        ("SessionEnd", None),
                    ],
                }),
                skills: Some(".claude"),
                ..usual(&[".mcp.json"], "mcpServers", &[".claude", "CLAUDE.md"])
            },
            Self::Cursor => Layout {
                hooks: Some(HookFile {
                    agent: Agent::Cursor,
                    path: ".cursor/hooks.json",
                    events: &[
                        ("sessionStart", None),
                        ("postToolUse", None),
                        ("postToolUseFailure", Some("Shell")),
                        ("preCompact", None),
                        ("stop", None),
                    ],
                }),
                skills: Some(".agents"),
                ..usual(&[".cursor/mcp.json"], "mcpServers", &[".cursor", ".cursorrules"])
            },
            Self::Vscode => Layout {
                hooks: Some(HookFile {
                    agent: Agent::Vscode,
                    path: ".github/hooks/teamlore.json",
                    events: &[
                        ("SessionStart", None),
                        ("SubagentStart", None),
                        ("UserPromptSubmit", None),
                        ("PostToolUse", None),
                        ("PreCompact", None),
                        ("Stop", None),
                    ],
                }),
                skills: Some(".agents"),
                ..usual(
                    &[".vscode/mcp.json"],
                    "servers",
                    &[".vscode", ".copilot", ".github/copilot-instructions.md"],
                )
            },
            // Its Devin agent reads the repository's file, and its older Cascade only the user's.
            Self::Windsurf => Layout {
                elsewhere: "~/.codeium/windsurf/mcp_config.json",
                ..usual(
                    &[".devin/mcp_config.json"],
                    "mcpServers",
                    &[".devin", ".windsurf", ".windsurfrules", ".codeium/windsurf"],
                )
            },
            Self::Cline => Layout {
                elsewhere: "cline_mcp_settings.json",
                ..usual(&[], "mcpServers", &[".clinerules", ".cline"])
            },
            Self::Roo => usual(&[".roo/mcp.json"], "mcpServers", &[".roo", ".roomodes"]),
            Self::Codex => Layout {
                hooks: Some(HookFile {
                    agent: Agent::Codex,
                    path: ".codex/hooks.json",
                    events: &[
                        ("SessionStart", None),
                        ("SubagentStart", None),
                        ("UserPromptSubmit", None),
                        ("PostToolUse", Some("Bash|apply_patch")),
                        ("PreCompact", None),
                        ("Stop", None),
                    ],
                }),
                skills: Some(".agents"),
                ..usual(&[".codex/config.toml"], "mcp_servers", &[".codex"])
            },
            Self::Opencode => Layout {
                rules: &["AGENTS.md", "CLAUDE.md"],
                skills: Some(".agents"),
                ..usual(
                    &["opencode.json", "opencode.jsonc"],
                    "mcp",
                    &[".opencode", ".config/opencode"],
                )
            },
            Self::Kilo => Layout {
                rules: &["AGENTS.md", "CLAUDE.md"],
                ..usual(
                    &[".kilo/kilo.json", ".kilo/kilo.jsonc", "kilo.json", "kilo.jsonc"],
                    "mcp",
                    &[".kilo", ".kilocode", ".config/kilo"],
                )
            },
            Self::Gemini => Layout {
                new_rules: "GEMINI.md",
                hooks: Some(HookFile {
                    agent: Agent::Gemini,
                    path: ".gemini/settings.json",
                    events: &[
                        ("SessionStart", None),
                        ("BeforeAgent", None),
                        ("AfterTool", Some("read_file|write_file|replace|run_shell_command")),
                        ("PreCompress", Some("manual")),
                        ("AfterAgent", None),
                    ],
                }),
                skills: Some(".agents"),
                ..usual(&[".gemini/settings.json"], "mcpServers", &[".gemini", "GEMINI.md"])
            },
            Self::Zed => Layout {
                rules: &[
                    ".rules",
                    ".cursorrules",
                    ".windsurfrules",
                    ".clinerules",
                    ".github/copilot-instructions.md",
                    "AGENT.md",
                    "AGENTS.md",
                    "CLAUDE.md",
                    "GEMINI.md",
                ],
                ..usual(&[".zed/settings.json"], "context_servers", &[".zed", ".config/zed"])
            },
        }
    }

    /// Returns Teamlore's entry for this editor's list of MCP servers.
    pub fn entry(self, route: &Route) -> Value {
        match route {
            Route::Bridge(args) => self.bridge_entry(args),
            Route::Url { url, project } => self.url_entry(url, project),
        }
    }

    fn bridge_entry(self, args: &[String]) -> Value {
        match self {
            Self::Opencode | Self::Kilo => {
                let mut command = vec!["teamlore"];
                command.extend(args.iter().map(String::as_str));
                json!({ "type": "local", "command": command })
            }
            Self::ClaudeCode | Self::Vscode => {
                json!({ "type": "stdio", "command": "teamlore", "args": args })
            }
            // These two do not pass a key in the environment on unless they are told to.
            Self::Codex => {
                json!({ "command": "teamlore", "args": args, "env_vars": BRIDGE_VARIABLES })
            }
            Self::Gemini => {
                let env = json!({ "TEAMLORE_TOKEN": "${TEAMLORE_TOKEN}" });
                json!({ "command": "teamlore", "args": args, "env": env })
            }
            _ => json!({ "command": "teamlore", "args": args }),
        }
    }

    fn url_entry(self, url: &str, project: &str) -> Value {
        let mut entry = match self {
            Self::ClaudeCode | Self::Vscode | Self::Gemini => json!({ "type": "http", "url": url }),
            Self::Cursor | Self::Codex | Self::Windsurf | Self::Zed => json!({ "url": url }),
            Self::Cline => json!({ "type": "streamableHttp", "url": url }),
            Self::Roo => json!({ "type": "streamable-http", "url": url }),
            Self::Opencode | Self::Kilo => json!({ "type": "remote", "url": url }),
        };
        let headers = if self == Self::Codex { "http_headers" } else { "headers" };
        entry[headers] = json!({ "Teamlore-Project": project });
        entry
    }
}
