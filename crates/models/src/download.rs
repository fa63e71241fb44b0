//! Fetches the built-in models, once.

use std::{
    fs::Permissions,
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use crate::{
    encoder::{CONFIG_FILE, WEIGHTS_FILE},
    local::checksum,
    pooling::POOLING_FILE,
    tokenizer,
};

/// A model on the Hugging Face Hub, with the SHA-256 of each file.
pub struct Published {
    repository: &'static str,
    revision: &'static str,
    files: &'static [(&'static str, &'static str)],
}

impl Published {
    pub const ENGLISH: Self = Self {
        repository: "ibm-granite/granite-embedding-30m-english",
        revision: "9b5b096411652ec1189c68fcfb90d0a82c5b45af",
        files: &[
            (CONFIG_FILE, "875a866ab8bd1bdf0aa304977ce49c03c97323546ea67cb24110c00214cff984"),
            (POOLING_FILE, "7fae3727656cff4a760964a58f1e4b31695c97c75d2e26346df32a87d494bbca"),
            (tokenizer::FILE, "33465117406b9007673e8ba283f7f1383d9b5094df947481af60eec94ed7d7bd"),
            (WEIGHTS_FILE, "3b1fcdc9c5eb954f603bc386474e321505ff29c6c67f21e3aa8db3d2d1a533cf"),
        ],
    };

    pub const MULTILINGUAL: Self = Self {
        repository: "ibm-granite/granite-embedding-97m-multilingual-r2",
        revision: "d0638e6c9b1f30388df3fd3187951b547c422883",
        files: &[
            (CONFIG_FILE, "de948b0bdc6f356afad7a84b276d8dd7e7fe10fb9add1bb5e610621c28e41ebc"),
            (POOLING_FILE, "8bc5c9a40814fcf48d2fbe7cfeff4bee6736c3c2a823ba0ce098985c59d12ab7"),
            (tokenizer::FILE, "4f2842d568e2724370aec203652a42ac783c7937f8347a1a2cc7506d71f1582f"),
            (WEIGHTS_FILE, "f3ea88b230492811046145513710e76b4cc8c2ad49e8708da0e7247e548903be"),
        ],
    };

    pub const RERANKER: Self = Self {
        repository: "cross-encoder/ms-marco-MiniLM-L6-v2",
        revision: "233902d25c440f23af6f7d6e94d2946bac0bee0a",
        files: &[
            (CONFIG_FILE, "380e02c93f431831be65d99a4e7e5f67c133985bf2e77d9d4eba46847190bacc"),
            (tokenizer::FILE, "d241a60d5e8f04cc1b2b3e9ef7a4921b27bf526d9f6050ab90f9267a1f9e5c66"),
            (WEIGHTS_FILE, "821d1aa69520101d6e0737f78a042ae25b19e5cb9160701909d10434f4aeb0ae"),
        ],
    };

    fn folder(&self, cache_dir: &Path) -> PathBuf {
        cache_dir.join("models").join(self.repository).join(self.revision)
    }

    pub(crate) fn weights_checksum(&self) -> &'static str {
        self.files
            .iter()
            .find(|(file, _)| *file == WEIGHTS_FILE)
            .map_or("", |(_, checksum)| checksum)
    }

    /// Returns the model's folder, if it has been fetched.
    pub(crate) fn downloaded(&self, cache_dir: &Path) -> Option<PathBuf> {
        let folder = self.folder(cache_dir);
        self.files.iter().all(|(file, _)| folder.join(file).exists()).then_some(folder)
    }

    /// Downloads the files that are not in the cache yet, and returns their folder.
    pub async fn fetch(&self, cache_dir: &Path) -> Result<PathBuf> {
        let Self { repository, revision, files } = self;
        let folder = self.folder(cache_dir);
        let hub = std::env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
        for (file, expected_checksum) in
            files.iter().filter(|(file, _)| !folder.join(file).exists())
        {
            tracing::info!("Downloading {repository}/{file}");
            let url =
                format!("{}/{repository}/resolve/{revision}/{file}", hub.trim_end_matches('/'));
            download(&url, expected_checksum, &folder.join(file))
                .await
                .with_context(|| format!("cannot download {url}"))?;
        }
        Ok(folder)
    }
}

async fn download(url: &str, expected_checksum: &str, path: &Path) -> Result<()> {
    let timeout = Duration::from_secs(60);
    let client =
        reqwest::Client::builder().connect_timeout(timeout).read_timeout(timeout).build()?;
    let mut response = client.get(url).send().await?.error_for_status()?;
    let progress = ProgressBar::new(response.content_length().unwrap_or(0))
        .with_style(ProgressStyle::with_template("{bar:40} {bytes}/{total_bytes}")?);

    let folder = path.parent().context("a model file has a folder")?;
    std::fs::create_dir_all(folder)?;
    // Renamed into place, so that an interrupted download is never taken for the model. Anyone may
    // read it, since an image may be run as another user than the one that built it.
    let readable = Permissions::from_mode(0o644);
    let mut partial = tempfile::Builder::new().permissions(readable).tempfile_in(folder)?;
    while let Some(chunk) = response.chunk().await? {
        progress.inc(chunk.len() as u64);
        partial.write_all(&chunk)?;
    }
    progress.finish_and_clear();
    ensure!(checksum(partial.path())? == expected_checksum, "the file does not match its checksum");
    partial.as_file().sync_all()?;
    partial.persist(path)?;
    Ok(())
}
