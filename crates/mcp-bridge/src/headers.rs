//! The HTTP headers that must agree with an MCP message.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

/// What a 2025 client says once, and a 2026 client in every message.
#[derive(Default)]
pub struct Handshake {
    version: Option<String>,
    client: Option<String>,
}

/// Wraps a value that a header cannot carry, in the way that MCP does.
fn fit_for_a_header(text: &str) -> String {
    let is_plain = text.trim() == text
        && !text.starts_with("=?")
        && text.chars().all(|c| c == ' ' || c.is_ascii_graphic());
    if is_plain { text.into() } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(text)) }
}

impl Handshake {
    pub fn note(&mut self, message: &Value, reply: &Value) {
        if message["method"] == "initialize" {
            self.version = reply["result"]["protocolVersion"].as_str().map(String::from);
            self.client = message["params"]["clientInfo"]["name"].as_str().map(String::from);
        }
    }

    pub fn headers_for(&self, message: &Value) -> Vec<(&'static str, String)> {
        let params = &message["params"];
        let agreed = self.version.as_deref().filter(|_| message["method"] != "initialize");
        let headers = [
            ("Accept", Some("application/json, text/event-stream")),
            (
                "MCP-Protocol-Version",
                params["_meta"]["io.modelcontextprotocol/protocolVersion"].as_str().or(agreed),
            ),
            ("Mcp-Method", message["method"].as_str()),
            ("Mcp-Name", params["name"].as_str().or(params["uri"].as_str())),
            ("User-Agent", self.client.as_deref()),
        ];
        headers
            .into_iter()
            .filter_map(|(name, value)| Some((name, fit_for_a_header(value?))))
            .collect()
    }
}
