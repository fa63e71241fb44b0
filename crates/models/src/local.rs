//! A BERT-style sentence embedder that runs in this process.

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result};
use futures::{FutureExt, future::BoxFuture};
use rten::{Model, ModelOptions, RunOptions, ThreadPool};
use rten_tensor::{NdTensor, prelude::*};
use teamlore_core::text::sha256;
use tokio::sync::Semaphore;

use crate::{Embedder, Piece, Priority, passages, tokenizer::Tokenizer};

pub(crate) const FILE: &str = "onnx/model_quantized.onnx";

/// The tokens that the model was trained to read, its two markers included.
const WINDOW: usize = 256;

pub struct LocalEmbedder {
    name: Arc<str>,
    network: Arc<Network>,
    queries: Semaphore,
    bulk: Semaphore,
    /// About half of the cores, so that an import leaves room for its own writes and for queries.
    bulk_threads: Arc<ThreadPool>,
}

struct Network {
    model: Model,
    tokenizer: Tokenizer,
}

impl LocalEmbedder {
    /// Reads `tokenizer.json` and `onnx/model_quantized.onnx` from `folder`.
    pub fn load(folder: &Path) -> Result<Self> {
        let unreadable = |file: &str| format!("cannot load {}", folder.join(file).display());
        let weights = std::fs::read(folder.join(FILE)).with_context(|| unreadable(FILE))?;
        // Named by its weights, so that another model in the folder is never mistaken for this one.
        let name = format!("built-in-{}", hex::encode(&sha256(&weights)[..4])).into();
        let model = (ModelOptions::with_all_ops().prepack_weights(true).load(weights))
            .with_context(|| unreadable(FILE))?;
        let tokenizer = Tokenizer::load(folder)?;
        let cores = std::thread::available_parallelism()?.get();
        Ok(Self {
            name,
            network: Arc::new(Network { model, tokenizer }),
            queries: Semaphore::new(cores),
            bulk: Semaphore::new(2),
            bulk_threads: Arc::new(ThreadPool::with_num_threads(cores / 2 + 1)),
        })
    }
}

impl Network {
    /// Embeds one text at a time: batching gains nothing here, and would let one text's
    /// quantisation shift another's.
    fn embed(&self, text: &str, threads: Option<Arc<ThreadPool>>) -> Result<Vec<f32>> {
        let ids = self.tokenizer.ids_within(text, WINDOW)?;
        let shape = [1, ids.len()];
        let inputs = vec![
            (self.model.node_id("input_ids")?, NdTensor::from_data(shape, ids).into()),
            (self.model.node_id("attention_mask")?, NdTensor::full(shape, 1).into()),
            (self.model.node_id("token_type_ids")?, NdTensor::full(shape, 0).into()),
        ];
        let [states] = self.model.run_n(
            inputs,
            [self.model.node_id("last_hidden_state")?],
            Some(RunOptions::default().with_thread_pool(threads)),
        )?;
        let states: NdTensor<f32, 3> = states.try_into()?;

        // Mean pooling; the division by the count is absorbed by the normalising.
        let mut sum = vec![0.0; states.size(2)];
        for token in states.to_vec().chunks(states.size(2)) {
            sum.iter_mut().zip(token).for_each(|(total, value)| *total += value);
        }
        let length = sum.iter().map(|value| value * value).sum::<f32>().sqrt().max(f32::EPSILON);
        Ok(sum.into_iter().map(|value| value / length).collect())
    }
}

impl Embedder for LocalEmbedder {
    fn model(&self) -> Arc<str> {
        Arc::clone(&self.name)
    }

    fn split(&self, title: Option<&str>, content: &str) -> Vec<Piece> {
        let count = |text: &str| match self.network.tokenizer.ids(text) {
            Ok(ids) => ids.len().saturating_sub(2),
            Err(_) => text.len(),
        };
        passages::split(title, content, WINDOW - 2, count)
    }

    fn embed(
        &self,
        texts: Vec<String>,
        priority: Priority,
    ) -> BoxFuture<'_, Result<Vec<Vec<f32>>>> {
        let (lane, threads) = match priority {
            Priority::Query => (&self.queries, None),
            Priority::Bulk => (&self.bulk, Some(&self.bulk_threads)),
        };
        async move {
            let mut vectors = Vec::with_capacity(texts.len());
            for text in texts {
                let _turn = lane.acquire().await?;
                let network = Arc::clone(&self.network);
                let threads = threads.cloned();
                vectors.push(
                    tokio::task::spawn_blocking(move || network.embed(&text, threads)).await??,
                );
            }
            Ok(vectors)
        }
        .boxed()
    }
}
