//! Coding agents: what each reads, how `init` sets it up, the hook and the bridge.

pub mod bridge;
pub mod committed;
pub mod editors;
mod files_mcp;
pub mod hook;
pub mod hook_files;
pub mod instructions;
pub mod settings_files;
pub mod setup;
pub mod transcripts;
