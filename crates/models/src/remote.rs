//! An embedder behind an OpenAI-compatible endpoint.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::{FutureExt, future::BoxFuture};
use serde::Deserialize;
use serde_json::json;

use crate::{
    Embedder, Endpoint, Piece, Prefixes, Priority, Profile, count_tokens, passages,
    tokenizer::MARKER_TOKENS, unit_vector,
};

/// Fits models with a window of 512 of their own tokens.
const WINDOW: usize = 256;
/// Text Embeddings Inference takes 32 by default; OpenAI takes 2,048, of 300,000 tokens in all.
const BATCH: usize = 32;
/// The most dimensions that pgvector's `halfvec` can hold.
const MAX_DIMENSIONS: usize = 16_000;
/// After this long, a recall stops waiting and goes on with keywords alone.
const QUERY_TIMEOUT: Duration = Duration::from_secs(5);

pub struct RemoteEmbedder {
    endpoint: Endpoint,
    profile: Profile,
}

#[derive(Deserialize)]
struct Reply {
    data: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    /// Gemini leaves it out when it is 0.
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl RemoteEmbedder {
    pub fn new(endpoint: Endpoint, prefixes: Prefixes) -> Self {
        Self { profile: Profile::new(&endpoint.model, prefixes), endpoint }
    }

    /// Returns the text, or its first piece if it is too long for the window.
    fn cut_to_window(&self, text: &str) -> String {
        if count_tokens(text) <= WINDOW {
            return text.to_owned();
        }
        let first_piece = self.split(None, text).into_iter().next();
        first_piece.map(|piece| piece.body).unwrap_or_default()
    }

    async fn embed_batch(&self, texts: &[String], timeout: Duration) -> Result<Vec<Vec<f32>>> {
        let input = Vec::from_iter(texts.iter().map(|text| self.cut_to_window(text)));
        let body = json!({ "input": input, "encoding_format": "float" });
        let Reply { mut data } = self.endpoint.post("embeddings", body, timeout).await?;
        data.sort_by_key(|item| item.index);
        ensure!(
            data.iter().map(|item| item.index).eq(0..texts.len()),
            "it gave {} vectors, or the wrong ones, for {} texts",
            data.len(),
            texts.len()
        );
        let unit = |Item { embedding, .. }| {
            ensure!(embedding.len() <= MAX_DIMENSIONS, "it gave a vector that is too long");
            unit_vector(embedding)
        };
        data.into_iter().map(unit).collect()
    }
}

impl Embedder for RemoteEmbedder {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn split(&self, title: Option<&str>, content: &str) -> Vec<Piece> {
        passages::split(title, content, WINDOW - MARKER_TOKENS, count_tokens)
    }

    fn embed(
        &self,
        texts: Vec<String>,
        priority: Priority,
    ) -> BoxFuture<'_, Result<Vec<Vec<f32>>>> {
        let timeout = if priority == Priority::Query {
            self.endpoint.timeout.min(QUERY_TIMEOUT)
        } else {
            self.endpoint.timeout
        };
        async move {
            let mut vectors = Vec::with_capacity(texts.len());
            for batch in texts.chunks(BATCH) {
                vectors.extend(self.embed_batch(batch, timeout).await?);
            }
            Ok(vectors)
        }
        .boxed()
    }
}
