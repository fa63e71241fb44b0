//! An embedder that may fail, hang or refuse a text, none of which may hold up the service.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use teamlore_core::search::recall::Embedding;
use teamlore_models::{Embedder, Priority};
use tokio::{sync::Mutex, time::timeout};

const TIMEOUT: Duration = Duration::from_secs(20);
/// A call that takes this long to fail is not one to make again for each item.
const SLOW_FAILURE: Duration = Duration::from_secs(2);
/// How long a caller waits to learn whether a hanging embedder is back.
const RECOVERY_WAIT: Duration = Duration::from_millis(500);
const PROBE_TEXT: &str = "Does the embedder answer?";

pub(crate) struct GuardedEmbedder {
    pub model: Arc<dyn Embedder>,
    /// The size of its first vector, which all others must have.
    dimensions: OnceLock<usize>,
    /// While this is set, calls fail at once, and one probe at a time finds out whether it is back.
    is_hanging: AtomicBool,
    probing: Arc<Mutex<()>>,
}

impl GuardedEmbedder {
    pub fn new(model: &Arc<dyn Embedder>) -> Arc<Self> {
        Arc::new(Self {
            model: Arc::clone(model),
            dimensions: OnceLock::new(),
            is_hanging: AtomicBool::new(false),
            probing: Arc::default(),
        })
    }

    /// Embeds a text that any model takes, so a failure is the embedder's own.
    pub async fn probe(&self) -> Option<Embedding> {
        let started = Instant::now();
        let embedding = self.call(vec![PROBE_TEXT.into()], Priority::Query).await;
        let is_hanging = embedding.is_none() && started.elapsed() >= SLOW_FAILURE;
        self.is_hanging.store(is_hanging, Ordering::Relaxed);
        embedding?.pop()
    }

    /// Returns one embedding for each text, or `None` if the embedder is down or refuses one of them.
    pub async fn embed(
        self: &Arc<Self>,
        texts: Vec<String>,
        priority: Priority,
    ) -> Option<Vec<Embedding>> {
        if texts.is_empty() {
            return Some(Vec::new());
        }
        if self.is_hanging.load(Ordering::Relaxed) && !self.has_recovered().await {
            return None;
        }
        let started = Instant::now();
        let embeddings = self.call(texts, priority).await;
        if embeddings.is_none() && started.elapsed() >= SLOW_FAILURE {
            // If it was only busy, the next caller's probe clears this at once.
            self.is_hanging.store(true, Ordering::Relaxed);
        }
        embeddings
    }

    /// Like [`Self::embed`], but a text that is refused gets `None` and costs the others nothing.
    pub async fn embed_each(
        self: &Arc<Self>,
        texts: Vec<String>,
    ) -> Option<Vec<Option<Embedding>>> {
        if let Some(all) = self.embed(texts.clone(), Priority::Bulk).await {
            return Some(all.into_iter().map(Some).collect());
        }
        // Servers refuse a text with any status, so a refusal is a failure while the probe passes.
        self.probe().await?;
        let mut embeddings = Vec::new();
        for text in texts {
            let embedding =
                self.call(vec![text], Priority::Bulk).await.and_then(|mut one| one.pop());
            if embedding.is_none() {
                self.probe().await?;
            }
            embeddings.push(embedding);
        }
        Some(embeddings)
    }

    async fn has_recovered(self: &Arc<Self>) -> bool {
        let Ok(only_probe) = Arc::clone(&self.probing).try_lock_owned() else { return false };
        let embedder = Arc::clone(self);
        let probe = tokio::spawn(async move {
            let _held = only_probe;
            embedder.probe().await.is_some()
        });
        matches!(timeout(RECOVERY_WAIT, probe).await, Ok(Ok(true)))
    }

    async fn call(&self, texts: Vec<String>, priority: Priority) -> Option<Vec<Embedding>> {
        let wanted = texts.len();
        let is_usual =
            |vector: &Vec<f32>| vector.len() == *self.dimensions.get_or_init(|| vector.len());
        let failure = match timeout(TIMEOUT, self.model.embed(texts, priority)).await {
            Ok(Ok(vectors)) if vectors.len() == wanted && vectors.iter().all(is_usual) => {
                // Two sizes of one model do not compare either.
                let model: Arc<str> = format!("{}:{}", self.model.model(), vectors[0].len()).into();
                let embedding = |vector| Embedding { model: Arc::clone(&model), vector };
                return Some(vectors.into_iter().map(embedding).collect());
            }
            Ok(Ok(vectors)) => {
                format!("{} vectors for {wanted} texts, or vectors of another size", vectors.len())
            }
            Ok(Err(error)) => format!("{error:#}"),
            Err(elapsed) => elapsed.to_string(),
        };
        tracing::warn!("The embedder failed: {failure}");
        None
    }
}
