//! `teamlore learn`: sends the default branch's commit messages and pull requests to the server.

use anyhow::{Context, Result, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;
use teamlore_core::{
    projects::ProjectRef,
    sources::commits::{ForgetCommits, MAX_COMMITS},
};

use crate::{
    agents::committed::project_of,
    checkout::Checkout,
    forges::{
        commits::{hashes, history, send, sift},
        host::Forge,
        pull_requests::{self, Tally},
    },
    output,
    session::Session,
};

#[derive(Args)]
pub struct Learn {
    /// Also read the merged pull requests from GitHub or GitLab, with GITHUB_TOKEN or GITLAB_TOKEN.
    #[arg(long)]
    pull_requests: bool,
    /// The repository on the forge, such as OWNER/NAME [default: the first remote's].
    #[arg(long, value_name = "PATH", requires = "pull_requests")]
    repository: Option<String>,
    /// Read only this many of the latest commits.
    #[arg(long, value_name = "N", default_value_t = MAX_COMMITS)]
    limit: usize,
    /// A slug or git remote [default: this checkout's].
    #[arg(long, short)]
    project: Option<ProjectRef>,
    /// For an admin: erase these commits and their pull requests from the server for good, or with none named, all that was learned.
    #[arg(long, value_name = "COMMIT", num_args = 0.., conflicts_with = "limit")]
    forget: Option<Vec<String>>,
}

impl Learn {
    pub fn all(project: Option<ProjectRef>) -> Self {
        Self { limit: MAX_COMMITS, project, forget: None, pull_requests: false, repository: None }
    }

    pub async fn run(self, session: &Session) -> Result<()> {
        let Self { limit, project, forget, pull_requests, repository } = self;
        if let Some(commits) = forget {
            let input = ForgetCommits { project, all: commits.is_empty(), commits };
            return session
                .show(&input, |reply| {
                    let erased = output::count(reply.forgotten, "commit", "commits");
                    if reply.forgotten < input.commits.len() {
                        return format!("Erased {erased}. The rest are not on the server, and will never be learned.");
                    }
                    format!("Erased {erased}.")
                })
                .await;
        }
        let checkout = Checkout::required()?;
        ensure!(
            project.is_some() || project_of(&checkout).is_some(),
            "this checkout has no remote; name its project with --project"
        );
        // What has not been pushed and merged is not the team's yet.
        let tip = match checkout.default_branch() {
            Some((name, references)) => references
                .into_iter()
                .next()
                .with_context(|| format!("this clone does not have `{name}`; fetch it first"))?,
            None => anyhow::bail!(
                "cannot tell which branch is the default; `git remote set-head origin BRANCH` says so"
            ),
        };
        let forge =
            pull_requests.then(|| Forge::of(&checkout, repository.as_deref())).transpose()?;
        let all = history(&checkout, &tip, limit.min(MAX_COMMITS))?;
        let unknown = sift(&session.client, &project, &hashes(&all), false).await?.unknown;
        let style = ProgressStyle::with_template("{bar:40} {pos}/{len} commits")?;
        let progress = ProgressBar::new(unknown.len() as u64).with_style(style);
        let learned = send(&session.client, &checkout, &project, &unknown, &progress).await;
        progress.finish_and_clear();
        let learned = learned
            .context("not every commit was learned; running this again goes on from here")?;

        let known = all.len() - unknown.len();
        let skipped = unknown.len() - learned;
        let mut tally = None;
        if let Some(forge) = forge {
            let style =
                ProgressStyle::with_template("{bar:40} {pos}/{len} pull requests, {eta} left")?;
            let progress = ProgressBar::new(0).with_style(style);
            let read =
                pull_requests::learn(&session.client, &checkout, &project, forge, &all, &progress)
                    .await;
            progress.finish_and_clear();
            tally = Some(read.context(
                "not every pull request was learned; running this again goes on from here",
            )?);
        }
        if session.json {
            let mut counts = json!({ "learned": learned, "known": known, "skipped": skipped });
            if let Some(tally) = tally {
                counts["pull_requests"] = json!(tally);
            }
            return output::print_json(&counts);
        }
        let mut text = format!(
            "Learned {}. Already known: {known}. Skipped, as a bot's or as explaining nothing: {skipped}.\n",
            output::count(learned, "commit", "commits")
        );
        if let Some(Tally { learned, known, skipped }) = tally {
            text += &format!(
                "Learned {}. Already known: {known}. Skipped, as a bot's or as not on this branch: {skipped}.\n",
                output::count(learned, "pull request", "pull requests")
            );
        }
        if checkout.is_shallow() {
            text += "This clone is shallow; `git fetch --unshallow` brings the rest.\n";
        }
        if learned > 0 || tally.is_some_and(|tally| tally.learned > 0) {
            text += "`teamlore recall` finds them by keyword now, and by meaning once they are embedded.\n\
                Next: ask your agent to run the `teamlore-bootstrap` skill, which turns this history into memories.\n";
        }
        output::print(&text)
    }
}
