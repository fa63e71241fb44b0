//! The git checkout around a folder.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use teamlore_core::{
    memories::Anchor,
    projects::{ProjectRef, Remote},
    text::paths::with_lines,
};

use crate::connecting::committed::committed_settings;

#[derive(Clone, Debug)]
pub struct Checkout {
    /// With no symbolic link in it.
    pub root: PathBuf,
    /// `origin` first.
    pub remotes: Vec<Remote>,
}

fn git(folder: &Path, arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").current_dir(folder).args(arguments).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}

fn remotes(folder: &Path) -> Vec<Remote> {
    let listed = git(folder, &["remote", "--verbose"]).unwrap_or_default();
    let fetched =
        listed.lines().filter_map(|line| line.rsplit_once(" (fetch)")?.0.split_once('\t'));
    // A folder on this machine names nothing that teammates share.
    let shared = fetched.filter(|(_, url)| url.contains(':'));
    shared
        .sorted_by_key(|(name, _)| *name != "origin")
        .filter_map(|(_, url)| url.parse().ok())
        .collect()
}

impl Checkout {
    pub fn around(folder: &Path) -> Option<Self> {
        let root = git(folder, &["rev-parse", "--show-toplevel"])?;
        Some(Self {
            root: Path::new(root.strip_suffix('\n')?).canonicalize().ok()?,
            remotes: remotes(folder),
        })
    }

    /// The names that the server tries for this checkout's project: the one that `init` committed, then
    /// every remote. So a fork finds its upstream's project, and does not get an open one of its own.
    pub fn project(&self) -> Option<ProjectRef> {
        let committed = committed_settings(&self.root).and_then(|settings| settings.project);
        ProjectRef::first_known(
            committed.into_iter().chain(self.remotes.iter().cloned().map(ProjectRef::Remote)),
        )
    }

    /// A path as the user typed it, from the root instead. One that exists only from there is so already.
    pub fn path_from_root(&self, typed: &str) -> String {
        let real = Path::new(typed).canonicalize().ok().or_else(|| {
            std::path::absolute(typed).ok().filter(|_| !self.root.join(typed).exists())
        });
        let inside = real.as_deref().unwrap_or(Path::new(typed)).strip_prefix(&self.root);
        inside.map_or_else(|_| typed.to_owned(), crate::files::slashed)
    }

    pub fn ignores(&self, path: &str) -> bool {
        git(&self.root, &["check-ignore", "--quiet", "--", &format!("./{path}")]).is_some()
    }

    /// A yes or no in this clone's own git settings.
    pub fn is_set(&self, setting: &str) -> bool {
        git(&self.root, &["config", "--bool", setting]).is_some_and(|it| it.trim() == "true")
    }

    pub fn set(&self, setting: &str, value: bool) -> Option<()> {
        git(&self.root, &["config", "--local", setting, &value.to_string()]).map(drop)
    }

    /// Its output, if it succeeds.
    pub fn git(&self, arguments: &[&str]) -> Option<String> {
        git(&self.root, arguments)
    }

    pub fn here() -> Option<Self> {
        Self::around(Path::new("."))
    }
}

/// From `PATH`, or `PATH:10-20` with those lines as its quote.
pub fn anchor(typed: &str) -> Result<Anchor> {
    let ((path, lines), checkout) = (with_lines(typed.trim()), Checkout::here());
    let mut from_root =
        checkout.as_ref().map_or_else(|| path.to_owned(), |it| it.path_from_root(path));
    if path.ends_with('/') && !from_root.ends_with('/') {
        from_root.push('/');
    }
    let Some([first, last]) = lines else { return Ok(Anchor { path: from_root, quote: None }) };
    let checkout =
        checkout.context("an anchor's lines can be quoted only inside a git checkout")?;
    let real = checkout
        .root
        .join(&from_root)
        .canonicalize()
        .with_context(|| format!("cannot read {path}"))?;
    let inside = real
        .strip_prefix(&checkout.root)
        .ok()
        .filter(|it| !it.starts_with(".git") && !checkout.ignores(&crate::files::slashed(it)));
    ensure!(inside.is_some(), "{path} is outside the checkout, or ignored by git");
    let text = crate::files::read(&real)?;
    let all = Vec::from_iter(text.trim_start_matches('\u{feff}').lines());
    let quote = first
        .checked_sub(1)
        .and_then(|start| all.get(start..last))
        .map(|it| it.join("\n"))
        .filter(|it| !it.trim().is_empty());
    ensure!(quote.is_some(), "{typed} quotes nothing; the file has {} lines", all.len());
    Ok(Anchor { path: from_root, quote })
}
