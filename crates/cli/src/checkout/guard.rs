//! The one guard on a repository's files.
//!
//! Anyone who can commit can add a symbolic link, such as an AGENTS.md that leads to `~/.bashrc`. So a
//! link in a checkout is followed only to another of its files. One that git ignores is the user's own.

use std::{
    io::ErrorKind,
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use super::git;
use crate::files;

/// Returns `path` with its links followed. Its last parts need not exist yet.
pub fn real_path(path: &Path) -> Result<PathBuf> {
    let mut real = PathBuf::new();
    for part in std::path::absolute(path)?.components() {
        if part == Component::ParentDir {
            real.pop();
            continue;
        }
        real.push(part);
        if real.is_symlink() {
            real = follow(&real)?;
        }
    }
    // On Windows, this also gives it the form that a checkout's root has.
    match real.canonicalize() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(real),
        other => other.with_context(|| format!("cannot read {}", path.display())),
    }
}

fn follow(link: &Path) -> Result<PathBuf> {
    let name = link.display();
    let target =
        link.canonicalize().with_context(|| format!("{name} is a symbolic link to nothing"))?;
    let Some(root) = link.ancestors().skip(1).find(|above| above.join(".git").exists()) else {
        return Ok(target);
    };
    let is_ignored = |path: &Path| {
        git(root, &["check-ignore", "--quiet", "--", &path.to_string_lossy()]).is_some()
    };
    let leads_to_shared_file = is_inside(root, &target) && !is_ignored(&target);
    ensure!(
        leads_to_shared_file || is_ignored(link),
        "{name} is a symbolic link that leads out of the checkout, or to a file that git ignores"
    );
    Ok(target)
}

fn is_inside(root: &Path, real: &Path) -> bool {
    let is_in_git_folder =
        |inside: &Path| inside.iter().any(|part| part.eq_ignore_ascii_case(".git"));
    real.strip_prefix(root).is_ok_and(|inside| !is_in_git_folder(inside))
}

/// Like [`real_path`], for a name that the user did not type. It must also stay inside `folder`.
pub fn inside(folder: &Path, name: impl AsRef<Path>) -> Result<PathBuf> {
    let folder = real_path(folder)?;
    let real = real_path(&folder.join(&name))?;
    ensure!(
        is_inside(&folder, &real),
        "{} leads out of {}, by `..` or a symbolic link",
        name.as_ref().display(),
        folder.display()
    );
    Ok(real)
}

pub fn read(path: &Path) -> Result<String> {
    files::read_unguarded(&real_path(path)?)
}

/// Writes through a link, since a CLAUDE.md often points at AGENTS.md.
pub fn write(path: &Path, text: &str) -> Result<()> {
    files::replace_unguarded(&real_path(path)?, text)
}
