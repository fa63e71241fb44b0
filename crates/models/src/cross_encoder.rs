//! `ms-marco-MiniLM-L6-v2`: a small BERT that reads a query and a text together.

use std::path::Path;

use anyhow::Result;

use crate::{
    encoder::{Encoder, Head, Wanted},
    tokenizer::Tokenizer,
};

const QUERY_TOKENS: usize = 96;
const TEXT_TOKENS: usize = 288;

pub(crate) struct CrossEncoder {
    tokenizer: Tokenizer,
    encoder: Encoder,
    pooler: Head,
    classifier: Head,
}

impl CrossEncoder {
    pub fn load(folder: &Path) -> Result<Self> {
        let encoder = Encoder::load(folder)?;
        Ok(Self {
            tokenizer: Tokenizer::load(folder)?,
            pooler: encoder.head("pooler.dense")?,
            classifier: encoder.head("classifier")?,
            encoder,
        })
    }

    /// From about -11, for a text that has nothing to do with the query, to 11.
    pub fn logit(&self, query: &str, text: &str) -> Result<f32> {
        let query = self.tokenizer.ids_within(query, QUERY_TOKENS)?;
        let text = self.tokenizer.ids_within(text, TEXT_TOKENS)?;
        // Only the pair as a whole has a start marker.
        let state = self.encoder.encode(&query, &text[1..], Wanted::FirstToken)?;
        let pooled = Vec::from_iter(self.pooler.apply(&state).into_iter().map(f32::tanh));
        Ok(self.classifier.apply(&pooled)[0])
    }
}
