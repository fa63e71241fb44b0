//! The settings that choose the embedder and the chat model.

use std::{
    env,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use clap::{Args, ValueEnum};
use teamlore_core::text::tidy;
use teamlore_models::{
    ChatModel, Embedder, Endpoint, LocalEmbedder, Prefixes, Published, RemoteEmbedder, Reranker,
};

use crate::settings::http_url;

/// How long a remote embedder or reranker may take to answer.
const TIMEOUT_SECONDS: u32 = 20;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum BuiltIn {
    English,
    Multilingual,
}

impl BuiltIn {
    pub fn published(self) -> Published {
        match self {
            Self::English => Published::ENGLISH,
            Self::Multilingual => Published::MULTILINGUAL,
        }
    }
}

#[derive(Args)]
pub struct ModelChoice {
    /// The built-in embedder.
    #[arg(long, env = "TEAMLORE_MODEL", default_value = "english", value_name = "NAME")]
    pub model: BuiltIn,
}

#[derive(Args)]
#[command(next_help_heading = "Models")]
pub struct Models {
    #[command(flatten)]
    built_in: ModelChoice,
    /// What the embedder wants before a query, such as 'query: '.
    #[arg(long, env = "TEAMLORE_QUERY_PREFIX", value_name = "TEXT")]
    query_prefix: Option<String>,
    /// What it wants before a stored text, such as 'passage: '.
    #[arg(long, env = "TEAMLORE_PASSAGE_PREFIX", value_name = "TEXT")]
    passage_prefix: Option<String>,
    /// The same for the previous embedder.
    #[arg(long, env = "TEAMLORE_PREVIOUS_QUERY_PREFIX", value_name = "TEXT")]
    previous_query_prefix: Option<String>,
    /// The same for the previous embedder.
    #[arg(long, env = "TEAMLORE_PREVIOUS_PASSAGE_PREFIX", value_name = "TEXT")]
    previous_passage_prefix: Option<String>,
    /// A folder with the embedding model, instead of downloading it.
    #[arg(long, env = "TEAMLORE_MODEL_DIR", value_name = "DIR")]
    model_dir: Option<PathBuf>,
    /// An OpenAI-compatible API for embeddings; its key is read from TEAMLORE_EMBEDDING_KEY.
    #[arg(long, env = "TEAMLORE_EMBEDDING_URL", value_name = "URL", hide_env_values = true)]
    embedding_url: Option<String>,
    /// The model to ask it for.
    #[arg(long, env = "TEAMLORE_EMBEDDING_MODEL", value_name = "NAME")]
    embedding_model: Option<String>,
    /// The API that made the stored vectors, while they are made again; its key is read from TEAMLORE_PREVIOUS_EMBEDDING_KEY.
    #[arg(
        long,
        env = "TEAMLORE_PREVIOUS_EMBEDDING_URL",
        value_name = "URL",
        hide_env_values = true
    )]
    previous_embedding_url: Option<String>,
    /// The model to ask it for.
    #[arg(long, env = "TEAMLORE_PREVIOUS_EMBEDDING_MODEL", value_name = "NAME")]
    previous_embedding_model: Option<String>,
    /// An API with Cohere's /rerank, for thorough recall; its key is read from TEAMLORE_RERANK_KEY.
    #[arg(long, env = "TEAMLORE_RERANK_URL", value_name = "URL", hide_env_values = true)]
    rerank_url: Option<String>,
    /// The model to ask it for.
    #[arg(long, env = "TEAMLORE_RERANK_MODEL", value_name = "NAME")]
    rerank_model: Option<String>,
    /// An OpenAI-compatible API for chat; its key is read from TEAMLORE_CHAT_KEY.
    #[arg(long, env = "TEAMLORE_CHAT_URL", value_name = "URL", hide_env_values = true)]
    chat_url: Option<String>,
    /// The model to ask it for.
    #[arg(long, env = "TEAMLORE_CHAT_MODEL", value_name = "NAME")]
    chat_model: Option<String>,
    /// How long a chat reply may take.
    #[arg(long, env = "TEAMLORE_CHAT_TIMEOUT", default_value_t = 120, value_name = "SECONDS")]
    chat_timeout: u32,
    /// How many tokens the chat model takes, as its server runs it. Ollama's default is 4096.
    #[arg(long, env = "TEAMLORE_CHAT_WINDOW", default_value_t = ChatModel::DEFAULT_WINDOW as u32, value_name = "TOKENS")]
    #[arg(value_parser = clap::value_parser!(u32).range(2_048..))]
    chat_window: u32,
}

fn endpoint(
    prefix: &str,
    url: &Option<String>,
    model: &Option<String>,
    seconds: u32,
) -> Result<Option<Endpoint>> {
    match (tidy(url.clone()), tidy(model.clone())) {
        (None, None) => Ok(None),
        (Some(url), Some(model)) => {
            let url = http_url(&url).with_context(|| format!("{prefix}_URL"))?;
            let key = tidy(env::var(format!("{prefix}_KEY")).ok());
            Endpoint::new(url, model, key, Duration::from_secs(seconds.into())).map(Some)
        }
        _ => bail!("set both {prefix}_URL and {prefix}_MODEL, or neither"),
    }
}

fn prefixes(query: &Option<String>, passage: &Option<String>) -> Prefixes {
    // A settings file drops the space after `query:`, which every such model wants.
    let spaced = |prefix: &Option<String>| match prefix.clone().unwrap_or_default() {
        prefix if prefix.ends_with(':') => prefix + " ",
        prefix => prefix,
    };
    Prefixes { query: spaced(query), passage: spaced(passage) }
}

fn local(folder: &Path, prefixes: Prefixes) -> Result<Arc<dyn Embedder>> {
    Ok(Arc::new(LocalEmbedder::load(folder, prefixes)?))
}

impl Models {
    /// The embedder is the first that is set of: an endpoint, a folder, the built-in model.
    async fn embedder(&self, cache: &Path) -> Result<Arc<dyn Embedder>> {
        let prefixes = prefixes(&self.query_prefix, &self.passage_prefix);
        if let Some(endpoint) = endpoint(
            "TEAMLORE_EMBEDDING",
            &self.embedding_url,
            &self.embedding_model,
            TIMEOUT_SECONDS,
        )? {
            return Ok(Arc::new(RemoteEmbedder::new(endpoint, prefixes)));
        }
        if let Some(folder) = &self.model_dir {
            return local(folder, prefixes);
        }
        let folder = self.built_in.model.published().fetch(cache).await;
        local(&folder.context("without network access, set TEAMLORE_MODEL_DIR")?, prefixes)
    }

    /// Returns the other embedders that may have made stored vectors. Only one that did is ever loaded.
    fn previous_embedders(&self, cache: &Path) -> Result<Vec<Arc<dyn Embedder>>> {
        let prefixes = prefixes(&self.previous_query_prefix, &self.previous_passage_prefix);
        let named = endpoint(
            "TEAMLORE_PREVIOUS_EMBEDDING",
            &self.previous_embedding_url,
            &self.previous_embedding_model,
            TIMEOUT_SECONDS,
        )?;
        let mut previous: Vec<Arc<dyn Embedder>> = Vec::new();
        if let Some(endpoint) = named {
            previous.push(Arc::new(RemoteEmbedder::new(endpoint, prefixes.clone())));
        }
        // An endpoint takes the place of the folder's model, which may then be the previous one.
        if self.embedding_url.is_some()
            && let Some(folder) = &self.model_dir
        {
            previous.push(local(folder, prefixes)?);
        }
        for model in BuiltIn::value_variants() {
            if let Some(embedder) = LocalEmbedder::on_demand(&model.published(), cache) {
                previous.push(Arc::new(embedder));
            }
        }
        Ok(previous)
    }

    pub async fn load(&self, cache: &Path) -> Result<teamlore_api::Models> {
        let chat = endpoint("TEAMLORE_CHAT", &self.chat_url, &self.chat_model, self.chat_timeout)?
            .map(|endpoint| ChatModel::new(endpoint, self.chat_window as usize));
        let reranker =
            endpoint("TEAMLORE_RERANK", &self.rerank_url, &self.rerank_model, TIMEOUT_SECONDS)?;
        let reranker =
            Some(reranker.map_or_else(|| Reranker::built_in(cache.into()), Reranker::remote));
        let mut previous_embedders = self.previous_embedders(cache)?;
        let embedder = self.embedder(cache).await?;
        previous_embedders.retain(|previous| previous.profile().name != embedder.profile().name);
        Ok(teamlore_api::Models { embedder, previous_embedders, reranker, chat })
    }
}
