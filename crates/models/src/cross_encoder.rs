//! `ms-marco-MiniLM-L6-v2`: a small BERT that reads a query and a text together.

use std::path::Path;

use anyhow::Result;

use crate::{
    encoder::{Encoder, Wanted},
    tokenizer::Tokenizer,
};

const QUERY_TOKENS: usize = 96;
const TEXT_TOKENS: usize = 288;

pub(crate) struct CrossEncoder {
    tokenizer: Tokenizer,
    encoder: Encoder,
    pooler: (Vec<f32>, Vec<f32>),
    classifier: (Vec<f32>, Vec<f32>),
}

fn linear((weights, bias): &(Vec<f32>, Vec<f32>), input: &[f32]) -> Vec<f32> {
    let dot = |row: &[f32]| row.iter().zip(input).map(|(a, b)| a * b).sum::<f32>();
    weights.chunks(input.len()).zip(bias).map(|(row, bias)| dot(row) + bias).collect()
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
        let pooled = Vec::from_iter(linear(&self.pooler, &state).into_iter().map(f32::tanh));
        Ok(linear(&self.classifier, &pooled)[0])
    }
}
