//! Fetches the built-in models, once.

use std::{
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use teamlore_core::text::sha256;

use crate::{cross_encoder, local, tokenizer};

/// A model on the Hugging Face Hub, with the SHA-256 of each file.
struct Published {
    repository: &'static str,
    revision: &'static str,
    files: [(&'static str, &'static str); 2],
}

const EMBEDDER: Published = Published {
    repository: "Xenova/all-MiniLM-L6-v2",
    revision: "751bff37182d3f1213fa05d7196b954e230abad9",
    files: [
        (tokenizer::FILE, "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0"),
        (local::FILE, "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1"),
    ],
};

const RERANKER: Published = Published {
    repository: "cross-encoder/ms-marco-MiniLM-L6-v2",
    revision: "233902d25c440f23af6f7d6e94d2946bac0bee0a",
    files: [
        (tokenizer::FILE, "d241a60d5e8f04cc1b2b3e9ef7a4921b27bf526d9f6050ab90f9267a1f9e5c66"),
        (cross_encoder::FILE, "821d1aa69520101d6e0737f78a042ae25b19e5cb9160701909d10434f4aeb0ae"),
    ],
};

impl Published {
    fn folder(&self, cache_dir: &Path) -> PathBuf {
        cache_dir.join("models").join(self.repository).join(self.revision)
    }

    /// Downloads the files that are not in the cache yet, and returns their folder.
    async fn fetch(&self, cache_dir: &Path) -> Result<PathBuf> {
        let (folder, Self { repository, revision, files }) = (self.folder(cache_dir), self);
        for (file, checksum) in files.iter().filter(|(file, _)| !folder.join(file).exists()) {
            tracing::info!("Downloading {repository}/{file}");
            let url = format!("https://huggingface.co/{repository}/resolve/{revision}/{file}");
            download(&url, checksum, &folder.join(file))
                .await
                .with_context(|| format!("cannot download {url}"))?;
        }
        Ok(folder)
    }
}

/// The built-in embedder's folder, if it has been fetched.
pub fn downloaded_model(cache_dir: &Path) -> Option<PathBuf> {
    Some(EMBEDDER.folder(cache_dir))
        .filter(|it| EMBEDDER.files.iter().all(|(file, _)| it.join(file).exists()))
}

/// The built-in embedder's folder in `cache_dir`.
pub async fn default_model(cache_dir: &Path) -> Result<PathBuf> {
    EMBEDDER.fetch(cache_dir).await.context("without network access, set TEAMLORE_MODEL_DIR")
}

pub async fn default_reranker(cache_dir: &Path) -> Result<PathBuf> {
    RERANKER.fetch(cache_dir).await
}

async fn download(url: &str, checksum: &str, path: &Path) -> Result<()> {
    let timeout = Duration::from_secs(60);
    let client =
        reqwest::Client::builder().connect_timeout(timeout).read_timeout(timeout).build()?;
    let mut response = client.get(url).send().await?.error_for_status()?;
    let progress = ProgressBar::new(response.content_length().unwrap_or(0))
        .with_style(ProgressStyle::with_template("{bar:40} {bytes}/{total_bytes}")?);
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        progress.inc(chunk.len() as u64);
        bytes.extend(chunk);
    }
    progress.finish_and_clear();
    ensure!(hex::encode(sha256(&bytes)) == checksum, "the file does not match its checksum");

    let folder = path.parent().context("a model file has a folder")?;
    std::fs::create_dir_all(folder)?;
    // Renamed into place, so that an interrupted download is never taken for the model.
    let mut partial = tempfile::NamedTempFile::new_in(folder)?;
    partial.write_all(&bytes)?;
    partial.as_file().sync_all()?;
    partial.persist(path)?;
    Ok(())
}
