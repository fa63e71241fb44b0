//! The forge that hosts a repository, and what both kinds of forge have in common.

use anyhow::{Context, Result, bail};
use chrono::{DateTime, Utc};
use teamlore_core::sources::commits::pull_requests::NewThread;

use super::{api::Api, github::GitHub, gitlab::GitLab};
use crate::{checkout::Checkout, settings::setting};

pub enum Forge {
    GitHub(GitHub),
    GitLab(GitLab),
}

/// A merged pull request, as a list gives it.
pub struct Merged {
    pub number: u32,
    pub url: String,
    pub title: String,
    pub description: String,
    pub author: String,
    pub is_by_bot: bool,
    pub merged_at: DateTime<Utc>,
    /// The commits that may have brought it to the default branch, the likeliest first.
    pub commits: Vec<String>,
}

/// The parts of a merged pull request that take further requests to read.
pub struct Discussion {
    /// The hash and the message of each commit.
    pub messages: Vec<(String, String)>,
    pub threads: Vec<NewThread>,
}

/// A comment on a pull request.
pub struct Comment {
    pub id: u64,
    pub author: String,
    pub body: String,
}

impl Forge {
    /// Finds the forge by the settings that name one, or else by the remote. A token goes only to the forge
    /// that is named, or to the public one that it is for.
    pub fn of(checkout: &Checkout, repository: Option<&str>) -> Result<Self> {
        let remote = checkout.remotes.first().and_then(|remote| remote.as_ref().split_once('/'));
        let host = remote.map_or("", |(host, _)| host);
        let path = repository
            .or(remote.map(|(_, path)| path))
            .context("this checkout has no remote; name its repository with --repository")?;
        let gitlab = setting("GITLAB_API_URL").or(setting("CI_API_V4_URL"));
        Ok(match (setting("GITHUB_API_URL"), gitlab, host) {
            (Some(api), ..) => Self::GitHub(GitHub::new(&api, path)?),
            (_, Some(api), _) => Self::GitLab(GitLab::new(&api, path)?),
            (_, _, "github.com") => Self::GitHub(GitHub::new("https://api.github.com", path)?),
            (_, _, "gitlab.com") => Self::GitLab(GitLab::new("https://gitlab.com/api/v4", path)?),
            _ => bail!(
                "cannot tell which forge {host} is; set GITHUB_API_URL=https://{host}/api/v3, \
                 or GITLAB_API_URL=https://{host}/api/v4"
            ),
        })
    }

    pub fn api(&mut self) -> &mut Api {
        match self {
            Self::GitHub(github) => &mut github.api,
            Self::GitLab(gitlab) => &mut gitlab.api,
        }
    }

    /// Lists the merged pull requests, as far back as those that last changed at `since`.
    pub async fn merged(&mut self, since: DateTime<Utc>) -> Result<Vec<Merged>> {
        match self {
            Self::GitHub(github) => github.merged(since).await,
            Self::GitLab(gitlab) => gitlab.merged(since).await,
        }
    }

    /// Reads what the author, the project's members and its past contributors wrote before the merge.
    pub async fn discussion(&self, merged: &Merged) -> Result<Discussion> {
        match self {
            Self::GitHub(github) => github.discussion(merged).await,
            Self::GitLab(gitlab) => gitlab.discussion(merged).await,
        }
    }

    /// Returns the id of the token's own comment that starts with `marker`. Anyone can copy the marker.
    pub async fn own_comment(&self, number: u32, marker: &str) -> Result<Option<u64>> {
        let (own_name, comments) = match self {
            Self::GitHub(github) => (GitHub::JOB_USER.into(), github.comments(number).await?),
            Self::GitLab(gitlab) => (gitlab.own_name().await?, gitlab.comments(number).await?),
        };
        let own = comments
            .iter()
            .find(|comment| comment.author == own_name && comment.body.starts_with(marker));
        Ok(own.map(|comment| comment.id))
    }

    /// Edits the comment `id`, or with none makes one.
    pub async fn write_comment(&self, number: u32, id: Option<u64>, body: &str) -> Result<()> {
        match self {
            Self::GitHub(github) => github.write_comment(number, id, body).await,
            Self::GitLab(gitlab) => gitlab.write_comment(number, id, body).await,
        }
    }
}
