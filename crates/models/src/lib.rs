//! The embedder, the reranker, the chat model, the cutting of text into passages, and the token counter.

mod chat;
mod cross_encoder;
mod download;
mod encoder;
mod endpoint;
mod local;
mod passages;
mod pooling;
mod profile;
mod remote;
mod reranker;
mod threads;
mod tokenizer;

use futures::future::BoxFuture;

pub use self::{
    chat::ChatModel,
    download::Published,
    endpoint::Endpoint,
    local::LocalEmbedder,
    profile::{Calibration, Prefixes, Profile, calibration},
    remote::RemoteEmbedder,
    reranker::Reranker,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// A caller is waiting for this embedding.
    Query,
    /// Bulk work has its own capacity, so that queries never wait behind an import.
    Bulk,
}

/// A passage before it is indexed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    pub heading: String,
    pub body: String,
}

pub trait Embedder: Send + Sync {
    fn profile(&self) -> &Profile;

    /// About how many calls it works on at once.
    fn concurrency(&self) -> usize {
        32
    }

    /// Cuts `content` at Markdown boundaries into pieces that fit the model's window.
    fn split(&self, title: Option<&str>, content: &str) -> Vec<Piece>;

    /// One unit vector for each text, in order. The caller adds the profile's prefixes.
    fn embed(
        &self,
        texts: Vec<String>,
        priority: Priority,
    ) -> BoxFuture<'_, anyhow::Result<Vec<Vec<f32>>>>;
}

fn unit_vector(vector: Vec<f32>) -> anyhow::Result<Vec<f32>> {
    let length = teamlore_core::search::vectors::dot(&vector, &vector).sqrt();
    anyhow::ensure!(length.is_normal(), "it gave a vector that is empty or zero");
    Ok(vector.into_iter().map(|value| value / length).collect())
}

/// Counts as OpenAI's `cl100k_base` does, with special tokens read as plain text.
pub fn count_tokens(text: &str) -> usize {
    // The tokenizer's pattern runs out of stack on one endless word or gap, so a long text goes in pieces.
    const PIECE_BYTES: usize = 64 * 1024;
    let mut rest = text;
    let mut tokens = 0;
    while !rest.is_empty() {
        let piece;
        (piece, rest) = rest.split_at(rest.floor_char_boundary(PIECE_BYTES));
        tokens += tiktoken_rs::cl100k_base_singleton().count_ordinary(piece);
        // Each cut counts as one more token.
        if !rest.is_empty() {
            tokens += 1;
        }
    }
    tokens
}
