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
    ChatModel, Embedder, Endpoint, LocalEmbedder, RemoteEmbedder, default_model,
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
    pub async fn embedder(&self, cache: &Path) -> Result<Arc<dyn Embedder>> {
        if let Some(endpoint) =
            endpoint("TEAMLORE_EMBEDDING", &self.embedding_url, &self.embedding_model, 20)?
        {
            return Ok(Arc::new(RemoteEmbedder(endpoint)));
        }
        let folder = match &self.model_dir {
            Some(folder) => folder.clone(),
            None => default_model(cache).await?,
        };
        Ok(Arc::new(LocalEmbedder::load(&folder)?))
    }

    pub fn chat(&self) -> Result<Option<ChatModel>> {
        Ok(endpoint("TEAMLORE_CHAT", &self.chat_url, &self.chat_model, self.chat_timeout)?
            .map(ChatModel))
    }
}
