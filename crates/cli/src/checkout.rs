//! The git checkout around a folder.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use teamlore_core::projects::Remote;

#[derive(Clone, Debug)]
pub struct Checkout {
    /// With no symbolic link in it.
    pub root: PathBuf,
    pub remote: Option<Remote>,
}

fn git(folder: &Path, arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").current_dir(folder).args(arguments).output().ok()?;
    String::from_utf8(output.stdout).ok().filter(|_| output.status.success())
}

fn remote(folder: &Path) -> Option<Remote> {
    let names = git(folder, &["remote"])?;
    let name = names.lines().find(|&name| name == "origin").or(names.lines().next())?;
    let url = git(folder, &["remote", "get-url", "--", name])?;
    // A folder on this machine names nothing that teammates share.
    url.contains(':').then(|| url.parse().ok())?
}

impl Checkout {
    pub fn around(folder: &Path) -> Option<Self> {
        let root = git(folder, &["rev-parse", "--show-toplevel"])?;
        Some(Self {
            root: Path::new(root.strip_suffix('\n')?).canonicalize().ok()?,
            remote: remote(folder),
        })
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

    pub fn here() -> Option<Self> {
        Self::around(Path::new("."))
    }
}
