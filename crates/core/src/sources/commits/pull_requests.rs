//! What was written on a merged pull request. It is kept in passages, beside the commit that merged it.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Learned, check_hashes};
use crate::{
    Error, Result,
    access::Scope,
    limits,
    operation::{Effect, Method, Operation, Spec},
    projects::ProjectRef,
};

/// The most pull requests in one `learn_pull_requests`.
pub const MAX_SENT: usize = 20;
/// The most passages that are kept of one pull request, and the most commits and comments that it may come with.
pub const MAX_PARTS: usize = 1_000;
/// The most passages that are kept of one project's pull requests.
pub const MAX_PASSAGES: usize = 300_000;
/// A page of threads ends with the first thread that passes this many characters.
pub const PAGE_CHARS: usize = 20_000;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NewPullRequest {
    pub number: u32,
    pub url: String,
    /// The full hash of the commit that brought it to the default branch.
    pub commit: String,
    pub merged_at: DateTime<Utc>,
    pub title: String,
    #[serde(default)]
    pub description: String,
    /// The messages of its commits that the default branch lacks, as after a squash.
    #[serde(default)]
    pub messages: Vec<String>,
    #[serde(default)]
    pub threads: Vec<NewThread>,
}

/// A review thread, or a comment on the whole pull request.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct NewThread {
    pub url: String,
    pub path: Option<String>,
    /// The line of code that it is on.
    pub line: Option<String>,
    /// The first line of the function or type that holds that line.
    pub definition: Option<String>,
    /// The first one first.
    pub comments: Vec<String>,
}

/// Index up to 20 merged pull requests, as `teamlore learn --pull-requests` does. Secrets are masked, and addresses removed.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LearnPullRequests {
    pub project: Option<ProjectRef>,
    pub pull_requests: Vec<NewPullRequest>,
}

fn check_link(url: &str) -> Result<()> {
    limits::chars("url", url, limits::BRANCH_CHARS)?;
    let is_link = url::Url::parse(url).is_ok_and(|parsed| {
        matches!(parsed.scheme(), "http" | "https")
            && parsed.username().is_empty()
            && parsed.password().is_none()
            && parsed.query().is_none()
    });
    if !is_link || url.contains(char::is_whitespace) {
        return Err(Error::invalid(
            "`url` must be an http or https link, with no user and no query.",
        ));
    }
    Ok(())
}

impl Operation for LearnPullRequests {
    type Output = Learned;
    const SPEC: Spec = Spec {
        name: "learn_pull_requests",
        scope: Scope::Report,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/commits/pull-requests",
    };
    const REFUSES_SECRETS: bool = false;
    const IS_REPEATABLE: bool = true;

    fn check(&mut self) -> Result<()> {
        limits::items("pull_requests", &self.pull_requests, MAX_SENT)?;
        for pull_request in &self.pull_requests {
            check_link(&pull_request.url)?;
            limits::items("messages", &pull_request.messages, MAX_PARTS)?;
            limits::items("threads", &pull_request.threads, MAX_PARTS)?;
            for thread in &pull_request.threads {
                check_link(&thread.url)?;
                limits::items("comments", &thread.comments, MAX_PARTS)?;
            }
        }
        check_hashes(self.pull_requests.iter_mut().map(|pull_request| &mut pull_request.commit))
    }
}

/// Read the review threads of the learned pull requests, the oldest first, about 20,000 characters at a time.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ListThreads {
    pub project: Option<ProjectRef>,
    /// The `read_up_to` of an earlier page. It stays valid, so a later run can go on from it.
    pub after: Option<String>,
    /// Only those of pull requests merged since this time.
    pub since: Option<DateTime<Utc>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Thread {
    pub url: String,
    pub path: Option<String>,
    /// Its comments, with a blank line between them.
    pub text: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Threads {
    pub items: Vec<Thread>,
    /// Pass it as `after` for the threads that follow.
    pub read_up_to: Option<String>,
    /// When the last of these was merged.
    pub merged_at: Option<DateTime<Utc>>,
    /// How many threads follow.
    pub left: i64,
}

impl Operation for ListThreads {
    type Output = Threads;
    const SPEC: Spec = Spec {
        name: "list_threads",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/commits/threads",
    };
}
