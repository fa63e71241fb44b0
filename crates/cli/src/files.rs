//! Reading and writing files. One that may be in a repository goes through `checkout::guard` first.

use std::{
    fs::{self, File},
    io::{Read, Write},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use teamlore_core::limits;
use teamlore_files::folder_of;
pub use teamlore_files::{private_beside, put_in_place, write_private};

/// Reads a text file unchanged. A file that is binary, or too large to send, is an error.
pub fn read_unguarded(path: &Path) -> Result<String> {
    const MAX_BYTES: u64 = limits::BODY_BYTES as u64 / 2;
    let read = || {
        ensure!(fs::metadata(path)?.is_file(), "it is not a file");
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_BYTES, "a file is limited to {} MiB", MAX_BYTES >> 20);
        String::from_utf8(bytes)
            .ok()
            .filter(|text| !text.contains('\0'))
            .context("it is not UTF-8 text")
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Replaces a file in one step, so that a failure leaves it as it was. It keeps its permissions.
pub fn replace_unguarded(path: &Path, text: &str) -> Result<()> {
    let write = || {
        let folder = folder_of(path);
        fs::create_dir_all(folder)?;
        let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        if let Ok(old) = fs::metadata(path) {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        anyhow::Ok(file.persist(path)?)
    };
    write().map(drop).with_context(|| format!("cannot write {}", path.display()))
}

/// Returns the path with `/` between its parts, also on Windows.
pub fn slashed(path: &Path) -> String {
    path.iter().map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/")
}

#[cfg(unix)]
pub fn is_executable(path: &Path) -> bool {
    use std::os::unix::fs::PermissionsExt;
    fs::metadata(path).is_ok_and(|metadata| metadata.permissions().mode() & 0o100 != 0)
}

#[cfg(unix)]
pub fn set_executable(path: &Path, executable: bool) -> Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let mode = fs::metadata(path)?.permissions().mode() & !0o111;
    // Whoever may read it may then run it.
    let mode = if executable { mode | (mode & 0o444) >> 2 } else { mode };
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(mode))?)
}

#[cfg(not(unix))]
pub fn is_executable(_: &Path) -> bool {
    false
}

#[cfg(not(unix))]
pub fn set_executable(_: &Path, _: bool) -> Result<()> {
    Ok(())
}

/// Decodes text, without the byte order mark, CRLF line endings and trailing space that editors
/// add.
pub fn as_typed(bytes: Vec<u8>) -> Option<String> {
    let text = String::from_utf8(bytes).ok()?;
    Some(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").trim_end().to_owned())
}
