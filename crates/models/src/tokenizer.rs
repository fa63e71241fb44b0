//! A model's tokenizer.

use std::path::Path;

use anyhow::{Result, anyhow};
use tokenizers::{EncodeOptions, Override, Tokenizer as Pipeline};

pub(crate) const FILE: &str = "tokenizer.json";
/// A tokenizer puts one marker at the start of a text, and one at its end.
pub(crate) const MARKER_TOKENS: usize = 2;

pub(crate) struct Tokenizer(Pipeline);

impl Tokenizer {
    pub fn load(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE);
        tokenizers::from_file(&path)
            .map(Self)
            .map_err(|error| anyhow!("cannot load {}: {error}", path.display()))
    }

    /// Returns at most `most` token ids. A longer text is cut, and keeps its end marker.
    pub fn ids_within(&self, text: &str, most: usize) -> Result<Vec<u32>> {
        let mut ids = self.ids(text)?;
        if ids.len() > most {
            let end_marker = ids.len() - 1;
            ids.drain(most - 1..end_marker);
        }
        Ok(ids)
    }

    /// Returns the token ids with the start and end markers, ignoring the tokenizer file's padding
    /// and truncation.
    pub fn ids(&self, text: &str) -> Result<Vec<u32>> {
        // A `[SEP]` that a user wrote is encoded as ordinary text, not as the special token.
        let options = EncodeOptions::default()
            .with_encode_special_tokens(true)
            .with_padding(Override::Off)
            .with_truncation(Override::Off);
        let encodings = self.0.encode(text, &options).wait().map_err(|error| anyhow!(error))?;
        Ok(encodings.iter().flat_map(|encoding| encoding.ids()).copied().collect())
    }
}
