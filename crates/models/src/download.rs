//! Fetches the default embedding model, once.

use std::{
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use teamlore_core::text::sha256;

use crate::local::{MODEL_FILE, TOKENIZER_FILE};

const REPOSITORY: &str = "Xenova/all-MiniLM-L6-v2";
const REVISION: &str = "751bff37182d3f1213fa05d7196b954e230abad9";
const CHECKSUMS: [(&str, &str); 2] = [
    (TOKENIZER_FILE, "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0"),
    (MODEL_FILE, "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1"),
];

/// The folder in `cache_dir` that holds the model. Only missing files need the network.
pub async fn default_model(cache_dir: &Path) -> Result<PathBuf> {
    let folder = cache_dir.join("models").join(REPOSITORY).join(REVISION);
    for (file, checksum) in CHECKSUMS {
        let path = folder.join(file);
        if !path.exists() {
            tracing::info!("Downloading {REPOSITORY}/{file}");
            let url = format!("https://huggingface.co/{REPOSITORY}/resolve/{REVISION}/{file}");
            download(&url, checksum, &path).await.with_context(|| {
                format!("cannot download {url}; without network access, set TEAMLORE_MODEL_DIR")
            })?;
        }
    }
    Ok(folder)
}

async fn download(url: &str, checksum: &str, path: &Path) -> Result<()> {
    let patience = Duration::from_secs(60);
    let client =
        reqwest::Client::builder().connect_timeout(patience).read_timeout(patience).build()?;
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
