//! Writes files that only their owner can read, such as keys and backups.
//!
//! Each is written under a temporary name and then renamed, so a failure never leaves half a file.

use std::{fs, io::Write, path::Path};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

/// Returns the folder that holds `path`, which is `.` for a bare file name.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| parent.components().next().is_some()).unwrap_or(Path::new("."))
}

/// Creates a private temporary file in the same folder as `path`, for [`put_in_place`] to rename.
pub fn private_beside(path: &Path) -> Result<NamedTempFile> {
    let folder = folder_of(path);
    fs::create_dir_all(folder)
        .and_then(|()| NamedTempFile::new_in(folder))
        .with_context(|| format!("cannot write in {}", folder.display()))
}

/// Flushes `file` to disk and renames it to `path`.
pub fn put_in_place(file: NamedTempFile, path: &Path) -> Result<()> {
    file.as_file().sync_all()?;
    file.persist(path).map(drop).with_context(|| format!("cannot write {}", path.display()))
}

/// Replaces `path` with a private file that holds `bytes`.
pub fn write_private(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut file = private_beside(path)?;
    file.write_all(bytes)?;
    put_in_place(file, path)
}
