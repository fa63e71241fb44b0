//! The commands that connect people and agents to a server.

mod init;
mod login;
mod offers;

use anyhow::Result;
use clap::Subcommand;

use crate::agents::{bridge, hook};

#[derive(Subcommand)]
pub enum Command {
    /// Sign in to a server, in the browser.
    Login(login::Login),
    /// Sign out, here and on the server.
    Logout {
        /// [default: the server in use]
        url: Option<String>,
    },
    /// Connect this repository's editors and agents.
    Init(init::Init),
    /// Serve MCP on standard input and output, by way of the server.
    Mcp(bridge::Mcp),
    /// Brief a coding agent; `init` installs it as a hook.
    Hook(hook::Hook),
}

impl Command {
    pub async fn run(self, json: bool) -> Result<()> {
        match self {
            Self::Login(command) => command.run(json).await,
            Self::Logout { url } => login::logout(url, json).await,
            Self::Init(command) => command.run(json).await,
            Self::Mcp(command) => command.run().await,
            Self::Hook(command) => {
                command.run().await;
                Ok(())
            }
        }
    }
}
