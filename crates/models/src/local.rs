//! A sentence embedder that runs in this process.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use anyhow::{Result, ensure};
use futures::{FutureExt, future::BoxFuture};
use sha2::{Digest, Sha256};

use crate::{
    Embedder, Piece, Prefixes, Priority, Profile, Published,
    encoder::{Encoder, WEIGHTS_FILE, Wanted},
    passages,
    pooling::{POOLING_FILE, pooled_tokens},
    threads,
    tokenizer::{MARKER_TOKENS, Tokenizer},
    unit_vector,
};

/// The most tokens that are read of a text, its markers included.
const WINDOW: usize = 256;

pub struct LocalEmbedder {
    network: Arc<LazyNetwork>,
    profile: Profile,
}

struct LazyNetwork {
    folder: PathBuf,
    loaded: OnceLock<Result<Network, String>>,
}

impl LazyNetwork {
    fn get(&self) -> Result<&Network> {
        let loaded = self
            .loaded
            .get_or_init(|| Network::load(&self.folder).map_err(|error| format!("{error:#}")));
        loaded.as_ref().map_err(|error| anyhow::anyhow!("{error}"))
    }
}

struct Network {
    encoder: Encoder,
    tokenizer: Tokenizer,
    /// The vector is the mean of these tokens' states.
    pooled: Wanted,
}

/// The file's SHA-256, in hex.
pub(crate) fn checksum(path: &Path) -> Result<String> {
    let mut file = BufReader::with_capacity(1 << 20, File::open(path)?);
    let mut hash = Sha256::new();
    loop {
        let chunk = file.fill_buf()?;
        if chunk.is_empty() {
            return Ok(hex::encode(hash.finalize()));
        }
        hash.update(chunk);
        let read = chunk.len();
        file.consume(read);
    }
}

impl LocalEmbedder {
    /// Reads a folder as sentence-transformers publishes it.
    pub fn load(folder: &Path, prefixes: Prefixes) -> Result<Self> {
        ensure!(
            folder.join(WEIGHTS_FILE).exists(),
            "{} has no {WEIGHTS_FILE}. A model's folder needs that, config.json, \
             tokenizer.json and {POOLING_FILE}; ONNX files are not read",
            folder.display()
        );
        let weights_checksum = checksum(&folder.join(WEIGHTS_FILE))?;
        let embedder = Self::unloaded(folder.into(), &weights_checksum, prefixes);
        // Loading it now makes a broken model fail here, and not at its first use.
        embedder.network.get()?;
        Ok(embedder)
    }

    /// Returns a built-in model that is loaded only if it is used, or `None` if it has not been fetched.
    pub fn on_demand(model: &Published, cache_dir: &Path) -> Option<Self> {
        Some(Self::unloaded(
            model.downloaded(cache_dir)?,
            model.weights_checksum(),
            Prefixes::default(),
        ))
    }

    fn unloaded(folder: PathBuf, weights_checksum: &str, prefixes: Prefixes) -> Self {
        // Named by its weights, so that another model in the folder is never mistaken for this one.
        let profile = Profile::new(&format!("built-in-{}", &weights_checksum[..8]), prefixes);
        Self { network: Arc::new(LazyNetwork { folder, loaded: OnceLock::new() }), profile }
    }
}

impl Network {
    fn load(folder: &Path) -> Result<Self> {
        let pooled = pooled_tokens(folder)?;
        Ok(Self { encoder: Encoder::load(folder)?, tokenizer: Tokenizer::load(folder)?, pooled })
    }

    fn embed(&self, text: &str) -> Result<Vec<f32>> {
        let ids = self.tokenizer.ids_within(text, WINDOW)?;
        let states = self.encoder.encode(&ids, &[], self.pooled)?;
        // The sum and the mean give the same unit vector.
        let mut sum = vec![0.0; self.encoder.width()];
        for token in states.chunks(sum.len()) {
            sum.iter_mut().zip(token).for_each(|(total, value)| *total += value);
        }
        unit_vector(sum)
    }
}

impl Embedder for LocalEmbedder {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn concurrency(&self) -> usize {
        threads::cores()
    }

    fn split(&self, title: Option<&str>, content: &str) -> Vec<Piece> {
        let count_tokens = |text: &str| {
            let ids = self.network.get().and_then(|network| network.tokenizer.ids(text));
            match ids {
                Ok(ids) => ids.len().saturating_sub(MARKER_TOKENS),
                Err(_) => text.len(),
            }
        };
        passages::split(title, content, WINDOW - MARKER_TOKENS, count_tokens)
    }

    fn embed(
        &self,
        texts: Vec<String>,
        priority: Priority,
    ) -> BoxFuture<'_, Result<Vec<Vec<f32>>>> {
        let network = Arc::clone(&self.network);
        threads::map(priority, texts, move |text| network.get()?.embed(text)).boxed()
    }
}
