//! GitHub's REST API, which Enterprise Server has too.

use anyhow::Result;
use chrono::{DateTime, Utc};
use itertools::Itertools;
use reqwest::{Method, header::AUTHORIZATION};
use serde::Deserialize;
use serde_json::{Value, json};
use teamlore_core::sources::commits::{is_bot, pull_requests::NewThread};

use super::{
    api::Api,
    host::{Comment, Discussion, Merged},
};
use crate::settings::{http_url, setting};

/// Membership can be private, so most of a team's reviewers show as `CONTRIBUTOR`.
const TRUSTED: [&str; 4] = ["OWNER", "MEMBER", "COLLABORATOR", "CONTRIBUTOR"];

pub struct GitHub {
    pub api: Api,
    /// `repos/OWNER/NAME`.
    repository: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct User {
    login: String,
    #[serde(rename = "type")]
    kind: String,
}

impl User {
    fn is_bot(&self) -> bool {
        self.kind == "Bot" || is_bot(&self.login)
    }
}

#[derive(Deserialize)]
struct PullRequest {
    number: u32,
    html_url: String,
    title: Option<String>,
    body: Option<String>,
    /// Null once the account is deleted.
    user: Option<User>,
    updated_at: Option<DateTime<Utc>>,
    merged_at: Option<DateTime<Utc>>,
    merge_commit_sha: Option<String>,
    #[serde(default)]
    head: Value,
}

/// A comment, a review's summary, or a comment in a review thread.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Remark {
    id: u64,
    html_url: Option<String>,
    body: Option<String>,
    user: Option<User>,
    author_association: Option<String>,
    created_at: Option<DateTime<Utc>>,
    submitted_at: Option<DateTime<Utc>>,
    updated_at: Option<DateTime<Utc>>,
    in_reply_to_id: Option<u64>,
    path: Option<String>,
    diff_hunk: Option<String>,
}

impl Remark {
    /// One that was edited after the merge may say what no reviewer saw.
    fn counts_for(&self, merged: &Merged) -> bool {
        let Some(user) = &self.user else { return false };
        let is_trusted = user.login == merged.author
            || self.author_association.as_deref().is_some_and(|role| TRUSTED.contains(&role));
        let is_person = !user.is_bot() || user.login == merged.author;
        let written_at = self.submitted_at.or(self.updated_at).or(self.created_at);
        is_trusted && is_person && written_at.is_some_and(|time| time <= merged.merged_at)
    }
}

fn thread(remarks: Vec<Remark>, merged: &Merged) -> NewThread {
    let first = &remarks[0];
    // A hunk ends with the line that the comment is on. Each line starts with a +, a - or a space.
    let hunk = first.diff_hunk.as_deref().unwrap_or_default();
    let (header, lines) = hunk.split_once('\n').unwrap_or((hunk, ""));
    let lines = Vec::from_iter(lines.lines().filter_map(|line| line.get(1..)));
    let line = lines.last().copied();
    // As git does, take the nearest line that is not indented. The header has the one above the hunk.
    let is_definition = |line: &&str| line.starts_with(|c: char| c.is_alphabetic() || c == '_');
    let definition = lines.iter().copied().rfind(is_definition).or(header.splitn(3, "@@").nth(2));
    NewThread {
        url: first.html_url.clone().unwrap_or_else(|| merged.url.clone()),
        path: first.path.clone(),
        line: line.map(String::from),
        definition: definition.map(String::from),
        comments: remarks.into_iter().filter_map(|remark| remark.body).collect(),
    }
}

impl GitHub {
    /// Who a job's token writes as.
    pub const JOB_USER: &str = "github-actions[bot]";

    pub fn token() -> Option<String> {
        setting("GITHUB_TOKEN").or(setting("GH_TOKEN"))
    }

    pub fn new(api: &str, repository: &str) -> Result<Self> {
        let token = Self::token().map(|token| (AUTHORIZATION, format!("Bearer {}", token.trim())));
        Ok(Self {
            api: Api::new(http_url(api)?, "GITHUB_TOKEN", token)?,
            repository: format!("repos/{repository}"),
        })
    }

    pub async fn merged(&self, since: DateTime<Utc>) -> Result<Vec<Merged>> {
        let mut pages = self.api.pages(&format!(
            "{}/pulls?state=closed&sort=updated&direction=desc",
            self.repository
        ))?;
        let mut merged = Vec::new();
        while let Some(page) = pages.next::<PullRequest>().await? {
            let is_past = page.iter().all(|pull| pull.updated_at.is_some_and(|time| time < since));
            for pull in page {
                let Some(merged_at) = pull.merged_at else { continue };
                let user = pull.user.unwrap_or_default();
                // After a merge that was pushed by hand, GitHub may know only the head.
                let head = pull.head["sha"].as_str().map(String::from);
                merged.push(Merged {
                    number: pull.number,
                    url: pull.html_url,
                    title: pull.title.unwrap_or_default(),
                    description: pull.body.unwrap_or_default(),
                    is_by_bot: user.is_bot(),
                    author: user.login,
                    merged_at,
                    commits: pull.merge_commit_sha.into_iter().chain(head).collect(),
                });
            }
            if is_past {
                break;
            }
        }
        Ok(merged)
    }

    pub async fn discussion(&self, merged: &Merged) -> Result<Discussion> {
        let path =
            |kind: &str, list: &str| format!("{}/{kind}/{}/{list}", self.repository, merged.number);
        let (commits, on_code, reviews, comments) = tokio::try_join!(
            self.api.all::<Value>(path("pulls", "commits")),
            self.api.all::<Remark>(path("pulls", "comments")),
            self.api.all::<Remark>(path("pulls", "reviews")),
            self.api.all::<Remark>(path("issues", "comments")),
        )?;
        let message = |commit: &Value| {
            Some((commit["sha"].as_str()?.into(), commit["commit"]["message"].as_str()?.into()))
        };

        let root = |remark: &Remark| remark.in_reply_to_id.unwrap_or(remark.id);
        let on_code = on_code
            .into_iter()
            .filter(|remark| remark.counts_for(merged))
            .sorted_by_key(|remark| (root(remark), remark.id));
        let mut threads = Vec::new();
        for (_, remarks) in &on_code.chunk_by(root) {
            threads.push(thread(remarks.collect(), merged));
        }
        let on_the_whole =
            reviews.into_iter().chain(comments).filter(|remark| remark.counts_for(merged));
        for remark in on_the_whole.sorted_by_key(|remark| remark.submitted_at.or(remark.created_at))
        {
            threads.push(thread(vec![remark], merged));
        }
        Ok(Discussion { messages: commits.iter().filter_map(message).collect(), threads })
    }

    pub async fn comments(&self, number: u32) -> Result<Vec<Comment>> {
        let path = format!("{}/issues/{number}/comments", self.repository);
        let remarks = self.api.all::<Remark>(path).await?;
        let comment = |remark: Remark| Comment {
            id: remark.id,
            author: remark.user.unwrap_or_default().login,
            body: remark.body.unwrap_or_default(),
        };
        Ok(remarks.into_iter().map(comment).collect())
    }

    pub async fn write_comment(&self, number: u32, id: Option<u64>, body: &str) -> Result<()> {
        let (method, path) = match id {
            Some(id) => (Method::PATCH, format!("{}/issues/comments/{id}", self.repository)),
            None => (Method::POST, format!("{}/issues/{number}/comments", self.repository)),
        };
        self.api.call::<Value>(method, &path, Some(&json!({ "body": body }))).await?;
        Ok(())
    }
}
