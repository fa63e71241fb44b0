//! The embedder, the cutting of text into passages that fit it, and the token counter.

mod download;
mod local;
mod passages;

use std::sync::Arc;

use futures::future::BoxFuture;

pub use self::{download::default_model, local::LocalEmbedder};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// Someone is waiting for this text.
    Query,
    /// Runs one text at a time, so that queries never queue behind an import.
    Bulk,
}

/// A passage before it is indexed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    pub heading: String,
    pub body: String,
}

pub trait Embedder: Send + Sync {
    /// Stored with every vector, since vectors from two models do not compare.
    fn model(&self) -> Arc<str>;

    /// Cuts `content` at Markdown boundaries into pieces that fit the model's window.
    fn split(&self, title: Option<&str>, content: &str) -> Vec<Piece>;

    /// One unit vector for each text, in order.
    fn embed(
        &self,
        texts: Vec<String>,
        priority: Priority,
    ) -> BoxFuture<'_, anyhow::Result<Vec<Vec<f32>>>>;
}

/// Counts as OpenAI's `cl100k_base` does, with special tokens read as plain text.
pub fn count_tokens(text: &str) -> usize {
    tiktoken_rs::cl100k_base_singleton().count_ordinary(text)
}
