//! Where each editor keeps its MCP servers, and how it wants one written.

use clap::ValueEnum;
use serde_json::{Value, json};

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
    pub rules: &'static str,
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
            rules: "AGENTS.md",
            signs,
        };
        match self {
            Self::ClaudeCode => Layout {
                rules: "CLAUDE.md",
                ..usual(&[".mcp.json"], "mcpServers", &[".claude", "CLAUDE.md"])
            },
            Self::Cursor => {
                usual(&[".cursor/mcp.json"], "mcpServers", &[".cursor", ".cursorrules"])
            }
            Self::Vscode => usual(&[".vscode/mcp.json"], "servers", &[".vscode"]),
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
            Self::Codex => usual(&[".codex/config.toml"], "mcp_servers", &[".codex"]),
            Self::Opencode => usual(
                &["opencode.json", "opencode.jsonc"],
                "mcp",
                &[".opencode", ".config/opencode"],
            ),
            Self::Kilo => usual(
                &[".kilo/kilo.json", ".kilo/kilo.jsonc", "kilo.json", "kilo.jsonc"],
                "mcp",
                &[".kilo", ".kilocode", ".config/kilo"],
            ),
            Self::Gemini => Layout {
                rules: "GEMINI.md",
                ..usual(&[".gemini/settings.json"], "mcpServers", &[".gemini", "GEMINI.md"])
            },
            Self::Zed => {
                usual(&[".zed/settings.json"], "context_servers", &[".zed", ".config/zed"])
            }
        }
    }

    pub fn entry(self, route: &Route) -> Value {
        let (url, project) = match (self, route) {
            (Self::Opencode | Self::Kilo, Route::Bridge(args)) => {
                return json!({ "type": "local", "command": Vec::from_iter(["teamlore"].into_iter().chain(args.iter().map(String::as_str))) });
            }
            (Self::ClaudeCode | Self::Vscode, Route::Bridge(args)) => {
                return json!({ "type": "stdio", "command": "teamlore", "args": args });
            }
            // These two do not pass a key in the environment on unless they are told to.
            (Self::Codex, Route::Bridge(args)) => {
                return json!({ "command": "teamlore", "args": args, "env_vars": BRIDGE_VARIABLES });
            }
            (Self::Gemini, Route::Bridge(args)) => {
                return json!({ "command": "teamlore", "args": args, "env": { "TEAMLORE_TOKEN": "${TEAMLORE_TOKEN}" } });
            }
            (_, Route::Bridge(args)) => return json!({ "command": "teamlore", "args": args }),
            (_, Route::Url { url, project }) => (url, project),
        };
        let mut entry = match self {
            Self::ClaudeCode | Self::Vscode | Self::Gemini => json!({ "type": "http", "url": url }),
            Self::Cursor | Self::Codex | Self::Windsurf | Self::Zed => json!({ "url": url }),
            Self::Cline => json!({ "type": "streamableHttp", "url": url }),
            Self::Roo => json!({ "type": "streamable-http", "url": url }),
            Self::Opencode | Self::Kilo => json!({ "type": "remote", "url": url }),
        };
        entry[if self == Self::Codex { "http_headers" } else { "headers" }] =
            json!({ "Teamlore-Project": project });
        entry
    }
}
