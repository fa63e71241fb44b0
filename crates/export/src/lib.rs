//! The export file, which the server writes and both the server and the client read.
//!
//! It is JSON Lines: a [`Header`], a [`Record`] for each row of an org, and a [`Footer`].

mod reader;
pub mod records;
mod upgrade;

use serde::{Deserialize, Serialize};
use teamlore_core::projects::Slug;

pub use self::{
    reader::Reader,
    records::{Record, Table},
    upgrade::FORMAT,
};

#[derive(Debug, Serialize, Deserialize)]
pub struct Header {
    /// The format that the file is in.
    #[serde(rename = "teamlore_export")]
    pub format: u32,
    pub org: Slug,
    /// Whether the file holds everyone's private memories, and the usage log.
    pub by_operator: bool,
}

/// A file without one was cut off.
#[derive(Debug, Serialize, Deserialize)]
pub struct Footer {
    pub rows: u64,
}
