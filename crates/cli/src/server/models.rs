//! The settings that choose the embedder and the chat model.

use std::{
    env,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use clap::Args;
use teamlore_core::text::tidy;
use teamlore_models::{
    ChatModel, Embedder, Endpoint, LocalEmbedder, RemoteEmbedder, Reranker, default_model,
    downloaded_model,
};

use crate::logins::http_url;

#[derive(Args)]
#[command(next_help_heading = "Models")]
pub struct Models {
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

impl Models {
    /// Loads the models. The embedder is the first available of: an endpoint, a folder, the built-in
    /// model. Unless a previous endpoint is set, the next local one is kept to search older vectors.
    pub async fn load(&self, cache: &Path) -> Result<teamlore_api::Models> {
        let remote = |endpoint| Arc::new(RemoteEmbedder(endpoint)) as Arc<dyn Embedder>;
        let chat = endpoint("TEAMLORE_CHAT", &self.chat_url, &self.chat_model, self.chat_timeout)?
            .map(ChatModel);
        let current =
            endpoint("TEAMLORE_EMBEDDING", &self.embedding_url, &self.embedding_model, 20)?
                .map(remote);
        let previous = endpoint(
            "TEAMLORE_PREVIOUS_EMBEDDING",
            &self.previous_embedding_url,
            &self.previous_embedding_model,
            20,
        )?
        .map(remote);
        let reranker = endpoint("TEAMLORE_RERANK", &self.rerank_url, &self.rerank_model, 20)?;
        let reranker =
            Some(reranker.map_or_else(|| Reranker::built_in(cache.into()), Reranker::remote));
        let mut folders = self.model_dir.clone().into_iter().chain(downloaded_model(cache));
        let local = |folder: PathBuf| {
            LocalEmbedder::load(&folder).map(|embedder| Arc::new(embedder) as Arc<dyn Embedder>)
        };
        let embedder = match current {
            Some(remote) => remote,
            None => match folders.next() {
                Some(folder) => local(folder)?,
                None => local(default_model(cache).await?)?,
            },
        };
        let previous_embedder =
            previous.map(Ok).or_else(|| folders.next().map(local)).transpose()?;
        Ok(teamlore_api::Models {
            previous_embedder: previous_embedder
                .filter(|previous| previous.model() != embedder.model()),
            embedder,
            reranker,
            chat,
        })
    }
}
