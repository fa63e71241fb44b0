//! The git checkout around a folder.

pub mod anchors;
mod branches;
pub mod changed_here;
pub mod guard;
mod remotes;

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
};

use anyhow::{Context, Result, anyhow, bail};
use chrono::{DateTime, Utc};
use teamlore_core::{
    projects::{ProjectRef, Remote},
    text::sha256,
};

use crate::{connecting::committed::committed_settings, files};

#[derive(Clone, Debug)]
pub struct Checkout {
    /// With no symbolic link in it.
    pub root: PathBuf,
    /// `origin` first.
    pub remotes: Vec<Remote>,
}

fn command(folder: &Path, arguments: &[&str]) -> Command {
    let mut git = Command::new("git");
    // With `log.showSignature`, a signature's lines would be read as file names.
    git.current_dir(folder).args(["-c", "log.showSignature=false"]).args(arguments);
    git
}

fn git(folder: &Path, arguments: &[&str]) -> Option<String> {
    let output = command(folder, arguments).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}

static HERE: LazyLock<Result<Option<Checkout>>> = LazyLock::new(|| Checkout::find(Path::new(".")));

impl Checkout {
    /// Returns `None` outside a repository, and an error in one that git cannot open.
    fn find(folder: &Path) -> Result<Option<Self>> {
        if !folder.canonicalize()?.ancestors().any(|above| above.join(".git").exists()) {
            return Ok(None);
        }
        let output = command(folder, &["rev-parse", "--show-toplevel"])
            .output()
            .context("this is a git checkout, but git cannot be run; install it")?;
        if !output.status.success() {
            bail!(
                "git cannot open this checkout: {}",
                String::from_utf8_lossy(&output.stderr).trim()
            );
        }
        let root = Path::new(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n'))
            .canonicalize()?;
        Ok(Some(Self { root, remotes: remotes::of(folder) }))
    }

    pub fn around(folder: &Path) -> Option<Self> {
        Self::find(folder).ok().flatten()
    }

    /// The checkout around the working folder, if there is one that git can open.
    pub fn here() -> Option<Self> {
        Self::here_or_why_not().ok().flatten()
    }

    pub fn here_or_why_not() -> Result<Option<Self>> {
        HERE.as_ref().map(Clone::clone).map_err(|error| anyhow!("{error:#}"))
    }

    pub fn required() -> Result<Self> {
        Self::here_or_why_not()?.context("run this inside a git checkout")
    }

    /// The names that the server tries for this checkout's project: the one that `init` committed, then
    /// every remote. So a fork finds its upstream's project, and does not get an open one of its own.
    pub fn project(&self) -> Option<ProjectRef> {
        let committed = committed_settings(&self.root).and_then(|settings| settings.project);
        ProjectRef::first_known(
            committed.into_iter().chain(self.remotes.iter().cloned().map(ProjectRef::Remote)),
        )
    }

    /// What makes the file at `path` the same one in every clone, for an import.
    pub fn origin_of(&self, path: &str) -> String {
        match self.remotes.first() {
            Some(remote) => format!("{remote} {path}"),
            None => hex::encode(sha256(files::slashed(&self.root.join(path)))),
        }
    }

    /// A path as the user typed it, from the root instead. One that exists only from there is so already.
    pub fn path_from_root(&self, typed: &str) -> String {
        let real = Path::new(typed).canonicalize().ok().or_else(|| {
            std::path::absolute(typed).ok().filter(|_| !self.root.join(typed).exists())
        });
        let inside = real.as_deref().unwrap_or(Path::new(typed)).strip_prefix(&self.root);
        inside.map_or_else(|_| typed.to_owned(), files::slashed)
    }

    /// Reads a file of the working tree, by its path from the root.
    pub fn read(&self, path: &str) -> Result<String> {
        files::read_unguarded(&guard::inside(&self.root, path)?)
    }

    pub fn ignores(&self, path: &str) -> bool {
        self.git(&["check-ignore", "--quiet", "--", &format!("./{path}")]).is_some()
    }

    /// A yes or no in this clone's own git settings.
    pub fn is_set(&self, setting: &str) -> bool {
        self.git(&["config", "--bool", setting]).is_some_and(|it| it.trim() == "true")
    }

    pub fn set(&self, setting: &str, value: bool) -> Option<()> {
        self.git(&["config", "--local", setting, &value.to_string()]).map(drop)
    }

    /// Runs git, and returns its output if it succeeds.
    pub fn git(&self, arguments: &[&str]) -> Option<String> {
        git(&self.root, arguments)
    }

    /// Whether the history of `HEAD`, as far as this clone has it, ever had `path`.
    pub fn has_ever_had(&self, path: &str) -> bool {
        let found = self.git(&["--literal-pathspecs", "log", "-1", "--format=%H", "--", path]);
        found.is_some_and(|commit| !commit.is_empty())
    }

    /// Runs git with `input`, and returns its output if it succeeds.
    pub fn git_with_input(&self, arguments: &[&str], input: String) -> Option<Vec<u8>> {
        let mut git = command(&self.root, arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .ok()?;
        let mut stdin = git.stdin.take()?;
        // On a thread, or git's output would fill its pipe while this is still writing.
        std::thread::spawn(move || stdin.write_all(input.as_bytes()));
        git.wait_with_output()
            .ok()
            .filter(|output| output.status.success())
            .map(|output| output.stdout)
    }

    /// Returns each file as its commit has it, or `None` where there is none. A folder is not text.
    pub fn committed(&self, files: &[(&str, &str)]) -> Result<Vec<Option<Vec<u8>>>> {
        let name =
            |(commit, path): &(&str, &str)| format!("{commit}:{path}").replace('\n', " ") + "\n";
        let names: String = files.iter().map(name).collect();
        let output = self
            .git_with_input(&["cat-file", "--batch=%(objectsize)"], names)
            .context("git cannot read this checkout's commits")?;

        let mut rest = &output[..];
        let mut found = Vec::new();
        for _ in files {
            let end = rest
                .iter()
                .position(|&byte| byte == b'\n')
                .context("git cannot read this checkout's commits")?;
            let size = String::from_utf8_lossy(&rest[..end]).parse::<usize>().ok();
            rest = &rest[end + 1..];
            found.push(size.and_then(|size| rest.get(..size)).map(<[u8]>::to_vec));
            rest = rest.get(size.map_or(0, |size| size + 1)..).unwrap_or_default();
        }
        Ok(found)
    }
}

/// Reads git's `%ct`. A commit may claim any date, so one in the future counts as made now.
pub fn commit_time(seconds: &str) -> DateTime<Utc> {
    let now = Utc::now();
    let claimed = seconds.parse().ok().and_then(DateTime::from_timestamp_secs);
    claimed.map_or(now, |time| time.clamp(DateTime::UNIX_EPOCH, now))
}
