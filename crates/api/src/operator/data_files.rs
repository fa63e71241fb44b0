//! The files through which a server tells the command line on its machine how to reach it.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use teamlore_core::identity::keys::Secret;
use url::Url;

pub const OWNER_KEY: &str = "owner.key";
pub const AGENT_KEY: &str = "agent.key";
pub const SERVER_URL: &str = "server.url";

/// Replaces a file in the data folder with one line that only its owner can read.
pub(super) fn write(folder: &Path, name: &str, line: &str) -> Result<()> {
    teamlore_files::write_private(&folder.join(name), format!("{line}\n").as_bytes())
        .context("check TEAMLORE_DATA_DIR")
}

/// Writes a key file. An existing key may open another database, so it is renamed, not overwritten.
pub(super) fn write_key(folder: &Path, name: &str, key: &Secret) -> Result<()> {
    if folder.join(name).exists() {
        let dated_name = format!("{name}.{}", chrono::Utc::now().format("%Y%m%dT%H%M%S"));
        fs::rename(folder.join(name), folder.join(dated_name))?;
    }
    write(folder, name, key.expose())
}

pub(super) fn owner_key(folder: &Path) -> Option<Secret> {
    Some(fs::read_to_string(folder.join(OWNER_KEY)).ok()?.as_str().into())
}

/// Returns the URL and the owner's key of the server that uses this data folder.
pub fn url_and_owner_key(folder: &Path) -> Option<(Url, Secret)> {
    let url = fs::read_to_string(folder.join(SERVER_URL)).ok()?;
    Some((url.trim().parse().ok()?, owner_key(folder)?))
}
