//! The git checkout around a folder.

pub mod anchors;
mod branches;
pub mod changed_here;
pub mod changes;
mod excludes;
pub mod guard;
mod remotes;
pub mod tree;
mod worktrees;

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
};

use anyhow::{Context, Result, anyhow, bail};
use chrono::{DateTime, Utc};
use itertools::Itertools;
use teamlore_core::{
    projects::{ProjectRef, Remote},
    text::sha256,
};

use crate::{files, settings::setting};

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
    git.current_dir(folder).args(["-c", "log.showSignature=false"]);
    // In a job's container, the checkout that the runner made belongs to another user.
    if let Some(workspace) = setting("GITHUB_WORKSPACE").or(setting("CI_PROJECT_DIR")) {
        git.args(["-c", &format!("safe.directory={workspace}")]);
    }
    git.args(arguments);
    git
}

fn git(folder: &Path, arguments: &[&str]) -> Option<String> {
    let output = command(folder, arguments).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}

static HERE: LazyLock<Result<Option<Checkout>>> = LazyLock::new(|| Checkout::find(Path::new(".")));

/// Returns the root of the checkout that has `path`, which need not exist yet. It runs no git.
pub fn root_above(path: &Path) -> Option<PathBuf> {
    path.ancestors().find(|above| above.join(".git").exists())?.canonicalize().ok()
}

impl Checkout {
    /// Returns `None` outside a repository, and an error in one that git cannot open.
    fn find(folder: &Path) -> Result<Option<Self>> {
        if !folder.canonicalize()?.ancestors().any(|above| above.join(".git").exists()) {
            return Ok(None);
        }
        // The remotes are read while this runs.
        let finding_root = command(folder, &["rev-parse", "--show-toplevel"])
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context("this is a git checkout, but git cannot be run; install it")?;
        let remotes = remotes::of(folder);
        let output = finding_root.wait_with_output()?;
        if !output.status.success() {
            bail!(
                "git cannot open this checkout: {}",
                String::from_utf8_lossy(&output.stderr).trim()
            );
        }
        let root = Path::new(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n'))
            .canonicalize()?;
        Ok(Some(Self { root, remotes }))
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

    /// The names that the server tries for this checkout's project: every remote, and then `committed`. A
    /// remote comes first, because anyone's pull request or copied file can change what is committed.
    pub fn project_or(&self, committed: Option<ProjectRef>) -> Option<ProjectRef> {
        ProjectRef::first_known(
            self.remotes.iter().cloned().map(ProjectRef::Remote).chain(committed),
        )
    }

    /// Whether `name` could be this checkout's project, as far as can be told with no server.
    pub fn may_be(&self, name: &ProjectRef) -> bool {
        name.candidates().iter().any(|name| match name {
            ProjectRef::Remote(remote) => self.remotes.contains(remote),
            ProjectRef::Slug(slug) => {
                self.root.ends_with(slug.as_str())
                    || self.remotes.iter().any(|remote| remote.slugs().contains(slug))
            }
            ProjectRef::WholeOrg | ProjectRef::FirstKnown(_) => false,
        })
    }

    /// What makes the file at `path` the same one in every clone, for an import.
    pub fn origin_of(&self, path: &str) -> String {
        match self.remotes.first() {
            Some(remote) => format!("{remote} {path}"),
            None => hex::encode(sha256(files::slashed(&self.root.join(path)))),
        }
    }

    /// Turns a path as the user typed it into one from the root. One that exists only when read from
    /// the root is returned as it is.
    pub fn path_from_root(&self, typed: &str) -> String {
        let real = match Path::new(typed).canonicalize() {
            Ok(real) => Some(real),
            Err(_) if self.root.join(typed).exists() => None,
            Err(_) => std::path::absolute(typed).ok(),
        };
        let inside = real.as_deref().unwrap_or(Path::new(typed)).strip_prefix(&self.root);
        inside.map_or_else(|_| typed.to_owned(), files::slashed)
    }

    /// Reads a file of the working tree, by its path from the root.
    pub fn read(&self, path: &str) -> Result<String> {
        files::read_unguarded(&guard::inside(&self.root, path)?)
    }

    /// Returns the files that git tracks or does not ignore, each with a NUL after it.
    pub fn list_files(&self) -> Option<String> {
        self.git(&["ls-files", "-z", "--cached", "--others", "--exclude-standard"])
    }

    pub fn ignores(&self, path: &str) -> bool {
        self.git(&["check-ignore", "--quiet", "--", &format!("./{path}")]).is_some()
    }

    /// Whether git tracks this file, or any file in this folder.
    pub fn tracks(&self, path: &str) -> bool {
        self.git(&["--literal-pathspecs", "ls-files", "--", path])
            .is_some_and(|listed| !listed.is_empty())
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

    /// Runs git with no prompt, and returns whether it succeeded. `secret` is a setting's name and
    /// value, which must not show among the arguments.
    pub fn git_with_setting(&self, arguments: &[&str], secret: Option<(&str, &str)>) -> bool {
        let mut git = command(&self.root, arguments);
        git.env("GIT_TERMINAL_PROMPT", "0");
        if let Some((name, value)) = secret {
            let index: u32 =
                setting("GIT_CONFIG_COUNT").and_then(|count| count.parse().ok()).unwrap_or(0);
            git.env("GIT_CONFIG_COUNT", (index + 1).to_string())
                .env(format!("GIT_CONFIG_KEY_{index}"), name)
                .env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        git.output().is_ok_and(|output| output.status.success())
    }

    /// Whether the history of `HEAD`, as far as this clone has it, ever had `path`.
    pub fn has_ever_had(&self, path: &str) -> bool {
        let found = self.git(&["--literal-pathspecs", "log", "-1", "--format=%H", "--", path]);
        found.is_some_and(|commit| !commit.is_empty())
    }

    /// Whether any branch or stash has ever had `path`.
    pub fn has_anywhere(&self, path: &str) -> bool {
        let stashes = self.git(&["stash", "list", "--format=%H"]).unwrap_or_default();
        let mut arguments =
            vec!["--literal-pathspecs", "log", "-1", "--format=%H", "--full-history", "--all"];
        arguments.extend(stashes.lines().chain(["--", path]));
        self.git(&arguments).is_none_or(|commit| !commit.is_empty())
    }

    pub fn is_shallow(&self) -> bool {
        self.git(&["rev-parse", "--is-shallow-repository"])
            .is_some_and(|answer| answer.trim() == "true")
    }

    pub fn has_commit(&self, commit: &str) -> bool {
        self.git(&["cat-file", "-e", "--end-of-options", &format!("{commit}^{{commit}}")]).is_some()
    }

    /// Returns the old and new paths of every change since `commit`, committed or not.
    pub fn touched_since(&self, commit: &str) -> Result<Vec<String>> {
        let diff = self.git(&[
            "diff",
            "-z",
            "--no-renames",
            "--name-only",
            "--end-of-options",
            commit,
            "--",
        ]);
        let diff = diff.context("git cannot compare the change")?;
        let untracked =
            self.git(&["ls-files", "-z", "--others", "--exclude-standard"]).unwrap_or_default();
        let touched = diff.split_terminator('\0').chain(untracked.split_terminator('\0'));
        Ok(touched.sorted().dedup().map(String::from).collect())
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
        let output = git.wait_with_output().ok()?;
        output.status.success().then_some(output.stdout)
    }

    /// Reads each `(commit, path)`, or gives `None` where there is none. A folder comes as git's
    /// listing of it, which is not text.
    pub fn committed(&self, files: &[(&str, &str)]) -> Result<Vec<Option<Vec<u8>>>> {
        let name =
            |(commit, path): &(&str, &str)| format!("{commit}:{path}").replace('\n', " ") + "\n";
        let names: String = files.iter().map(name).collect();
        let output = self
            .git_with_input(&["cat-file", "--batch=%(objectsize)"], names)
            .context("git cannot read this checkout's commits")?;

        // For each file, git prints a line with its size, then its bytes and a newline. For one that
        // is missing, it prints only a line that is no number.
        let mut rest = &output[..];
        let mut found = Vec::new();
        for _ in files {
            let end = rest
                .iter()
                .position(|&byte| byte == b'\n')
                .context("git cannot read this checkout's commits")?;
            let size = String::from_utf8_lossy(&rest[..end]).parse::<usize>();
            rest = &rest[end + 1..];
            if let Ok(size) = size {
                found.push(rest.get(..size).map(<[u8]>::to_vec));
                rest = rest.get(size + 1..).unwrap_or_default();
            } else {
                found.push(None);
            }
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
