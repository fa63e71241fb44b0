//! An embedder that may fail, hang or refuse a text, none of which may hold up the service.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use teamlore_core::search::vectors::{Embedding, Scale, Script};
use teamlore_models::{Calibration, Embedder, Priority, calibration};
use tokio::{sync::Mutex, time::timeout};

const TIMEOUT: Duration = Duration::from_secs(20);
/// A call that takes this long to fail is not one to make again for each item.
const SLOW_FAILURE: Duration = Duration::from_secs(2);
/// How long a caller waits to learn whether a hanging embedder is back.
const RECOVERY_WAIT: Duration = Duration::from_millis(500);
const PROBE_TEXT: &str = "Does the embedder answer?";

/// Many models embed a query differently from the text that answers it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Query,
    Passage,
}

pub(crate) struct GuardedEmbedder {
    pub model: Arc<dyn Embedder>,
    /// Set at the first call that succeeds.
    calibration: OnceLock<Calibration>,
    /// While this is set, calls fail at once, and one probe at a time finds out whether it is back.
    is_hanging: AtomicBool,
    probing: Arc<Mutex<()>>,
}

impl GuardedEmbedder {
    pub fn new(model: &Arc<dyn Embedder>) -> Arc<Self> {
        Arc::new(Self {
            model: Arc::clone(model),
            calibration: OnceLock::new(),
            is_hanging: AtomicBool::new(false),
            probing: Arc::default(),
        })
    }

    pub fn name(&self) -> &str {
        &self.model.profile().name
    }

    /// Whether its vectors are stored under `model`, which is a name and a size.
    pub fn made(&self, model: &str) -> bool {
        model.rsplit_once(':').is_some_and(|(name, _)| name == self.name())
    }

    /// Measures the model, unless that has been done. Returns false if it is down.
    pub async fn calibrate(self: &Arc<Self>) -> bool {
        self.calibration.get().is_some()
            || self.embed(vec![PROBE_TEXT.into()], Role::Query, Priority::Query).await.is_some()
    }

    /// Returns `None` until the model has been measured.
    pub fn scale(&self, role: Role, text: &str) -> Option<Scale> {
        let calibration = self.calibration.get()?;
        if Script::of(text).is_some_and(|script| calibration.unreadable.contains(&script)) {
            return Some(Scale::UNREADABLE);
        }
        Some(match role {
            Role::Query => calibration.queries,
            Role::Passage => calibration.passages,
        })
    }

    /// Embeds a text that any model takes, so a failure is the embedder's own.
    pub async fn probe(&self) -> Option<Embedding> {
        let started = Instant::now();
        let embedding = self.call(vec![PROBE_TEXT.into()], Role::Query, Priority::Query).await;
        let is_hanging = embedding.is_none() && started.elapsed() >= SLOW_FAILURE;
        self.is_hanging.store(is_hanging, Ordering::Relaxed);
        embedding?.pop()
    }

    /// Returns one embedding for each text, or `None` if the embedder is down or refuses one of them.
    pub async fn embed(
        self: &Arc<Self>,
        texts: Vec<String>,
        role: Role,
        priority: Priority,
    ) -> Option<Vec<Embedding>> {
        if texts.is_empty() {
            return Some(Vec::new());
        }
        if self.is_hanging.load(Ordering::Relaxed) && !self.has_recovered().await {
            return None;
        }
        let started = Instant::now();
        let embeddings = self.call(texts, role, priority).await;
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
        if let Some(all) = self.embed(texts.clone(), Role::Passage, Priority::Bulk).await {
            return Some(all.into_iter().map(Some).collect());
        }
        // Servers refuse a text with any status, so a refusal is a failure while the probe passes.
        self.probe().await?;
        let mut embeddings = Vec::new();
        for text in texts {
            let embedding = self
                .call(vec![text], Role::Passage, Priority::Bulk)
                .await
                .and_then(|mut one| one.pop());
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
        // In a task of its own, the probe goes on after this caller has stopped waiting.
        let probe = tokio::spawn(async move {
            let _held = only_probe;
            embedder.probe().await.is_some()
        });
        matches!(timeout(RECOVERY_WAIT, probe).await, Ok(Ok(true)))
    }

    async fn call(
        &self,
        texts: Vec<String>,
        role: Role,
        priority: Priority,
    ) -> Option<Vec<Embedding>> {
        let in_time = timeout(TIMEOUT, self.try_call(texts, role, priority)).await;
        let embeddings = in_time.unwrap_or_else(|elapsed| Err(elapsed.into()));
        embeddings.inspect_err(|error| tracing::warn!("The embedder failed: {error:#}")).ok()
    }

    async fn try_call(
        &self,
        texts: Vec<String>,
        role: Role,
        priority: Priority,
    ) -> anyhow::Result<Vec<Embedding>> {
        let measured = calibration(&*self.model).await?;
        let dimensions = self.calibration.get_or_init(|| measured.clone()).dimensions;
        let prefixes = &self.model.profile().prefixes;
        let prefix = if role == Role::Query { &prefixes.query } else { &prefixes.passage };
        let prefixed = texts.iter().map(|text| format!("{prefix}{text}")).collect();
        let vectors = self.model.embed(prefixed, priority).await?;
        anyhow::ensure!(
            vectors.len() == texts.len() && vectors.iter().all(|vector| vector.len() == dimensions),
            "{} vectors for {} texts, or vectors of another size",
            vectors.len(),
            texts.len()
        );
        // Two sizes of one model do not compare either.
        let model: Arc<str> = format!("{}:{dimensions}", self.name()).into();
        let embedding = |(vector, text): (Vec<f32>, &String)| Embedding {
            model: Arc::clone(&model),
            vector,
            scale: self.scale(role, text).unwrap_or_default(),
        };
        Ok(vectors.into_iter().zip(&texts).map(embedding).collect())
    }
}
