//! What this machine keeps for when a server cannot be reached: a queue of memories, and a copy to recall from.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use serde::{Serialize, de::DeserializeOwned};
use teamlore_core::text::sha256;

use crate::{files, logins::Server, settings};

/// What this machine keeps for one server. Each credential has its own copy, and its own items in the queue.
pub struct OfflineStore {
    pub(super) folder: PathBuf,
    /// The credential's fingerprint, which does not give it away.
    pub credential: String,
}

/// Whether the server is unavailable. A rate limit does not count, since the server is up.
pub fn is_down(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<teamlore_client::Error>()
        .is_some_and(|it| it.is_outage() && it.code() != Some(teamlore_core::Code::RateLimited))
}

impl OfflineStore {
    pub fn of(server: &Server) -> Result<Self> {
        let name = hex::encode(&sha256(settings::origin(&server.url))[..8]);
        Ok(Self {
            folder: settings::config_folder()?.join("offline").join(name),
            credential: server.fingerprint()?,
        })
    }

    pub fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = self.folder.join(name);
        if !path.exists() {
            return Ok(None);
        }
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(&path)?)?);
        read().map(Some).with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn write(&self, name: &str, value: &impl Serialize) -> Result<()> {
        files::write_private(&self.folder.join(name), &serde_json::to_vec(value)?)
    }
}
