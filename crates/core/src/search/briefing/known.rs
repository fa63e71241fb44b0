//! What an agent's instruction files already say, so that a briefing need not repeat it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Error, Result, text::sha256};

const CONTENT_BYTES: usize = 32;
const HEADING_BYTES: usize = 8;

/// The SHA-256 of a block's text, then the first 8 bytes of that of its headings, in hex.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String)]
pub struct BlockHash(Vec<u8>);

impl BlockHash {
    /// The headings count, because the same words under "Never" are another rule.
    pub fn new(content_hash: &[u8], title: Option<&str>) -> Self {
        Self([content_hash, &sha256(title.unwrap_or_default())[..HEADING_BYTES]].concat())
    }

    pub fn content_hash(&self) -> &[u8] {
        &self.0[..CONTENT_BYTES]
    }
}

impl TryFrom<String> for BlockHash {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let bytes =
            hex::decode(text).ok().filter(|bytes| bytes.len() == CONTENT_BYTES + HEADING_BYTES);
        bytes.map(Self).ok_or_else(|| Error::invalid("not a block's hash, which has 80 hex digits"))
    }
}

impl From<BlockHash> for String {
    fn from(hash: BlockHash) -> Self {
        hex::encode(hash.0)
    }
}
