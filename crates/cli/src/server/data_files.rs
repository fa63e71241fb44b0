//! The files through which a server tells the command line on its machine how to reach it.

use std::{env, fs, path::Path};

use anyhow::{Context, Result};
use teamlore_core::identity::keys::Secret;
use teamlore_embedded_pg::Folders;
use url::Url;

pub const OWNER_KEY: &str = "owner.key";
pub const AGENT_KEY: &str = "agent.key";
pub const SERVER_URL: &str = "server.url";

/// Replaces a file, whole, with one of mode 0600.
pub fn write(folder: &Path, name: &str, line: &str) -> Result<()> {
    crate::files::write_private(&folder.join(name), format!("{line}\n").as_bytes())
        .context("check TEAMLORE_DATA_DIR")
}

/// A key already there opens another database, so it is set aside rather than lost.
pub fn write_key(folder: &Path, name: &str, key: &Secret) -> Result<()> {
    if folder.join(name).exists() {
        let aside = format!("{name}.{}", chrono::Utc::now().format("%Y%m%dT%H%M%S"));
        fs::rename(folder.join(name), folder.join(aside))?;
    }
    write(folder, name, key.expose())
}

/// The URL and owner's key of the server that uses this machine's data folder.
pub fn local_access() -> Option<(Url, Secret)> {
    let folder =
        Folders::resolve(env::var_os("TEAMLORE_DATA_DIR").map(Into::into), None).ok()?.data;
    let url = fs::read_to_string(folder.join(SERVER_URL)).ok()?;
    Some((url.trim().parse().ok()?, owner_key(&folder)?))
}

pub fn owner_key(folder: &Path) -> Option<Secret> {
    Some(fs::read_to_string(folder.join(OWNER_KEY)).ok()?.as_str().into())
}
