//! What the environment says: settings, URLs, and where this user's own files are kept.

use std::{env, path::PathBuf};

use anyhow::{Context, Result};
use url::Url;

pub const DEFAULT_URL: &str = "http://127.0.0.1:7411";

pub fn setting(name: &str) -> Option<String> {
    // An editor passes `${NAME}` on as it stands if its own environment has no such setting.
    env::var(name).ok().filter(|value| !value.trim().is_empty() && *value != format!("${{{name}}}"))
}

pub fn http_url(text: &str) -> Result<Url> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.with_context(|| format!("`{text}` is not a URL such as {DEFAULT_URL}"))
}

/// A server's URL, also when it is given as that of its MCP endpoint.
pub fn server_url(text: &str) -> Result<Url> {
    http_url(text.trim().trim_end_matches('/').trim_end_matches("/mcp"))
}

pub fn origin(url: &Url) -> String {
    url.origin().ascii_serialization().replace("//localhost:", "//127.0.0.1:")
}

pub fn config_folder() -> Result<PathBuf> {
    let folder = setting("TEAMLORE_CONFIG_DIR")
        .map(PathBuf::from)
        .or_else(|| Some(dirs::config_dir()?.join("teamlore")));
    folder.context("there is no home folder; set TEAMLORE_CONFIG_DIR")
}
