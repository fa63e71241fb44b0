//! A repository's commit messages and pull requests, kept as evidence beside its memories.

mod discussion;
mod messages;
pub mod pull_requests;
pub mod reverts;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::messages::{Evidence, is_bot, is_coding_agent};
use crate::{
    Error, Result,
    access::Scope,
    limits,
    memories::check_commit,
    operation::{Effect, Method, Operation, Spec},
    page::Page,
    projects::ProjectRef,
    search::recall::Commit,
};
use crate::{apply, word_enum};

/// The most commits that are kept of one project.
pub const MAX_COMMITS: usize = 100_000;
/// The most hashes in one `sift_commits`.
pub const MAX_SIFTED: usize = 10_000;

/// The prompt that has an agent turn this history into memories.
pub const BOOTSTRAP: &str = include_str!("bootstrap.md");
pub const BOOTSTRAP_DESCRIPTION: &str = "Fill the team's memory from this repository's fixes, \
    reverts and review threads. Run it after `teamlore learn`, \
    and again when there are new threads.";

#[apply(word_enum)]
pub enum CommitKind {
    Fix,
    Revert,
    Change,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NewCommit {
    /// Its full hash.
    pub commit: String,
    pub committed_at: DateTime<Utc>,
    pub message: String,
    #[serde(default)]
    pub paths: Vec<String>,
}

fn check_hashes<'a>(hashes: impl Iterator<Item = &'a mut String>) -> Result<()> {
    for hash in hashes {
        check_commit(hash)?;
        hash.make_ascii_lowercase();
    }
    Ok(())
}

/// Index up to 500 commits of the default branch, as `teamlore learn` does. Secrets are masked, and addresses removed.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LearnCommits {
    pub project: Option<ProjectRef>,
    pub commits: Vec<NewCommit>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Learned {
    /// The rest were known, or explain nothing.
    pub learned: usize,
}

impl Operation for LearnCommits {
    type Output = Learned;
    const SPEC: Spec = Spec {
        name: "learn_commits",
        scope: Scope::Report,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/commits",
    };
    const REFUSES_SECRETS: bool = false;
    const IS_REPEATABLE: bool = true;

    fn check(&mut self) -> Result<()> {
        limits::items("commits", &self.commits, limits::BATCH_ITEMS)?;
        for commit in &self.commits {
            limits::items("paths", &commit.paths, limits::LIST_ITEMS)?;
        }
        check_hashes(self.commits.iter_mut().map(|commit| &mut commit.commit))
    }
}

/// Find out which of up to 10,000 commits the server has not been sent.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SiftCommits {
    pub project: Option<ProjectRef>,
    pub commits: Vec<String>,
    /// Ask about each commit's pull request, in place of its message.
    #[serde(default)]
    pub pull_requests: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Sifted {
    pub unknown: Vec<String>,
    /// How many commits the project holds, or with `pull_requests` how many passages of those.
    pub stored: i64,
}

impl Operation for SiftCommits {
    type Output = Sifted;
    const SPEC: Spec = Spec {
        name: "sift_commits",
        scope: Scope::Report,
        effect: Effect::Reads,
        method: Method::Post,
        path: "/v1/commits/sift",
    };

    fn check(&mut self) -> Result<()> {
        limits::items("commits", &self.commits, MAX_SIFTED)?;
        check_hashes(self.commits.iter_mut())
    }
}

/// List the commits that `teamlore learn` indexed, the latest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ListCommits {
    pub project: Option<ProjectRef>,
    pub kind: Option<CommitKind>,
    /// Only those that changed this file.
    pub path: Option<String>,
    pub cursor: Option<String>,
    /// Default 20.
    pub limit: Option<u32>,
}

impl Operation for ListCommits {
    type Output = Page<Commit>;
    const SPEC: Spec = Spec {
        name: "list_commits",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/commits",
    };
}

/// Count the indexed commits, and name the files that were fixed and changed most.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct SummariseCommits {
    pub project: Option<ProjectRef>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CommitSummary {
    pub commits: i64,
    /// Until all are, keywords alone find the rest.
    pub embedded: i64,
    pub fixes: i64,
    pub reverts: i64,
    #[serde(default)]
    pub pull_requests: i64,
    /// Among the latest 2,000 commits.
    pub much_changed: Vec<ChangedFile>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ChangedFile {
    pub path: String,
    pub changes: i64,
    pub fixes: i64,
}

impl Operation for SummariseCommits {
    type Output = CommitSummary;
    const SPEC: Spec = Spec {
        name: "commit_summary",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/commits/summary",
    };
}

/// Erase some of a project's indexed commits and their pull requests for good, or `all` of them until they are learned again.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ForgetCommits {
    pub project: Option<ProjectRef>,
    /// Hashes, or their starts.
    #[serde(default)]
    pub commits: Vec<String>,
    #[serde(default)]
    pub all: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ForgottenCommits {
    pub forgotten: usize,
}

impl Operation for ForgetCommits {
    type Output = ForgottenCommits;
    const SPEC: Spec = Spec {
        name: "forget_commits",
        scope: Scope::Admin,
        effect: Effect::Destroys,
        method: Method::Post,
        path: "/v1/commits/forget",
    };

    fn check(&mut self) -> Result<()> {
        let names_commits = !self.commits.is_empty();
        if self.all == names_commits {
            return Err(Error::invalid("Give either `commits` or `all`."));
        }
        limits::items("commits", &self.commits, limits::LIST_ITEMS)?;
        check_hashes(self.commits.iter_mut())
    }
}
