//! GitLab's REST API.

use std::collections::HashSet;

use anyhow::Result;
use chrono::{DateTime, Utc};
use reqwest::{Method, header::HeaderName};
use serde::Deserialize;
use serde_json::{Value, json};
use teamlore_core::sources::commits::{is_bot, pull_requests::NewThread};

use super::{
    api::Api,
    host::{Comment, Discussion, Merged},
};
use crate::settings::{http_url, setting};

pub struct GitLab {
    pub api: Api,
    /// `projects/ID`.
    project: String,
    /// Its members and the authors of what it has merged, since a note does not say who its author is to the project.
    trusted: HashSet<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct User {
    username: String,
    bot: bool,
}

impl User {
    /// An access token's user is called like `project_42_bot_…`.
    fn is_bot(&self) -> bool {
        self.bot || is_bot(&self.username.replace('_', " "))
    }
}

#[derive(Deserialize)]
struct MergeRequest {
    iid: u32,
    web_url: String,
    title: String,
    description: Option<String>,
    author: Option<User>,
    updated_at: DateTime<Utc>,
    merged_at: Option<DateTime<Utc>>,
    squash_commit_sha: Option<String>,
    merge_commit_sha: Option<String>,
    sha: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Note {
    id: u64,
    body: String,
    author: User,
    created_at: Option<DateTime<Utc>>,
    /// GitLab wrote it, about something that happened.
    system: bool,
    /// Only some of those who see the project may read it. Older versions call that `confidential`.
    internal: bool,
    confidential: Option<bool>,
    position: Value,
}

#[derive(Deserialize)]
struct Thread {
    notes: Vec<Note>,
}

impl GitLab {
    /// `project` is its path or its id.
    pub fn new(api: &str, project: &str) -> Result<Self> {
        let token = setting("TEAMLORE_GITLAB_TOKEN").or(setting("GITLAB_TOKEN"));
        let token = token.map(|token| (HeaderName::from_static("private-token"), token));
        Ok(Self {
            api: Api::new(http_url(api)?, "TEAMLORE_GITLAB_TOKEN", token)?,
            project: format!("projects/{}", project.replace('/', "%2F")),
            trusted: HashSet::new(),
        })
    }

    pub async fn merged(&mut self, since: DateTime<Utc>) -> Result<Vec<Merged>> {
        let members = self.api.all::<User>(format!("{}/members/all", self.project)).await?;
        self.trusted.extend(members.into_iter().map(|member| member.username));
        let mut pages = self
            .api
            .pages(&format!("{}/merge_requests?state=merged&order_by=updated_at", self.project))?;
        let mut merged = Vec::new();
        while let Some(page) = pages.next::<MergeRequest>().await? {
            let is_past = page.iter().all(|request| request.updated_at < since);
            for request in page {
                let author = request.author.unwrap_or_default();
                self.trusted.insert(author.username.clone());
                merged.push(Merged {
                    number: request.iid,
                    url: request.web_url,
                    title: request.title,
                    description: request.description.unwrap_or_default(),
                    is_by_bot: author.is_bot(),
                    author: author.username,
                    merged_at: request.merged_at.unwrap_or(request.updated_at),
                    commits: [request.squash_commit_sha, request.merge_commit_sha, request.sha]
                        .into_iter()
                        .flatten()
                        .collect(),
                });
            }
            if is_past {
                break;
            }
        }
        Ok(merged)
    }

    /// Resolving a thread changes its notes' `updated_at`, so that cannot tell of a later edit.
    fn counts_for(&self, note: &Note, merged: &Merged) -> bool {
        let author = &note.author;
        let is_trusted = author.username == merged.author
            || (self.trusted.contains(&author.username) && !author.is_bot());
        let is_public = !note.internal && note.confidential != Some(true);
        is_trusted
            && is_public
            && !note.system
            && note.created_at.is_some_and(|time| time <= merged.merged_at)
    }

    pub async fn discussion(&self, merged: &Merged) -> Result<Discussion> {
        let path = |list: &str| format!("{}/merge_requests/{}/{list}", self.project, merged.number);
        let (commits, discussions) = tokio::try_join!(
            self.api.all::<Value>(path("commits")),
            self.api.all::<Thread>(path("discussions")),
        )?;
        let message = |commit: &Value| {
            Some((commit["id"].as_str()?.into(), commit["message"].as_str()?.into()))
        };

        let mut threads = Vec::new();
        for Thread { mut notes } in discussions {
            notes.retain(|note| self.counts_for(note, merged));
            let Some(first) = notes.first() else { continue };
            threads.push(NewThread {
                url: format!("{}#note_{}", merged.url, first.id),
                path: first.position["new_path"].as_str().map(String::from),
                comments: notes.into_iter().map(|note| note.body).collect(),
                ..NewThread::default()
            });
        }
        Ok(Discussion { messages: commits.iter().rev().filter_map(message).collect(), threads })
    }

    pub async fn own_name(&self) -> Result<String> {
        Ok(self.api.call::<User>(Method::GET, "user", None).await?.username)
    }

    fn notes(&self, number: u32) -> String {
        format!("{}/merge_requests/{number}/notes", self.project)
    }

    pub async fn comments(&self, number: u32) -> Result<Vec<Comment>> {
        let notes = self.api.all::<Note>(self.notes(number)).await?;
        Ok(notes
            .into_iter()
            .map(|note| Comment { id: note.id, author: note.author.username, body: note.body })
            .collect())
    }

    pub async fn write_comment(&self, number: u32, id: Option<u64>, body: &str) -> Result<()> {
        let (method, path) = match id {
            Some(id) => (Method::PUT, format!("{}/{id}", self.notes(number))),
            None => (Method::POST, self.notes(number)),
        };
        self.api.call::<Value>(method, &path, Some(&json!({ "body": body }))).await?;
        Ok(())
    }
}
