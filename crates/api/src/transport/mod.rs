//! The ways in: HTTP, MCP and the console.

pub mod browser;
pub(crate) mod follow;
pub(crate) mod http;
pub(crate) mod mcp;
pub mod metrics;
