//! `teamlore learn`: sends the default branch's commit messages and pull requests to the server.

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;
use teamlore_client::Client;
use teamlore_core::{
    projects::ProjectRef,
    sources::commits::{ForgetCommits, MAX_COMMITS},
};

use crate::{
    agents::committed::project_of,
    checkout::Checkout,
    forges::{
        commits::{HistoryEntry, SiftFor, hashes, history, send, sift},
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
            return forget_commits(session, project, commits).await;
        }
        let checkout = Checkout::required()?;
        ensure!(
            project.is_some() || project_of(&checkout).is_some(),
            "this checkout has no remote; name its project with --project"
        );
        // What has not been pushed and merged is not the team's yet.
        let tip = default_branch_tip(&checkout)?;
        let forge =
            if pull_requests { Some(Forge::of(&checkout, repository.as_deref())?) } else { None };
        let history = history(&checkout, &tip, limit.min(MAX_COMMITS))?;
        let client = &session.client;
        let commits = learn_commits(client, &checkout, &project, &history).await?;
        let pull_requests = match forge {
            Some(forge) => {
                Some(learn_pull_requests(client, &checkout, &project, forge, &history).await?)
            }
            None => None,
        };
        if session.json {
            let mut counts = json!(commits);
            if let Some(tally) = pull_requests {
                counts["pull_requests"] = json!(tally);
            }
            return output::print_json(&counts);
        }
        output::print(&render(&checkout, &commits, pull_requests.as_ref()))
    }
}

/// With no `commits`, it forgets all that was learned.
async fn forget_commits(
    session: &Session,
    project: Option<ProjectRef>,
    commits: Vec<String>,
) -> Result<()> {
    let input = ForgetCommits { project, all: commits.is_empty(), commits };
    session
        .show(&input, |reply| {
            let erased = output::count(reply.forgotten, "commit", "commits");
            let mut text = format!("Erased {erased}.");
            if reply.forgotten < input.commits.len() {
                text += " The rest are not on the server, and will never be learned.";
            }
            text
        })
        .await
}

/// Returns the remote's reference to the default branch, or else the local one.
fn default_branch_tip(checkout: &Checkout) -> Result<String> {
    let Some(branch) = checkout.default_branch() else {
        bail!(
            "cannot tell which branch is the default; `git remote set-head origin BRANCH` says so"
        );
    };
    let tip = branch.references.into_iter().next();
    tip.with_context(|| format!("this clone does not have `{}`; fetch it first", branch.name))
}

async fn learn_commits(
    client: &Client,
    checkout: &Checkout,
    project: &Option<ProjectRef>,
    history: &[HistoryEntry],
) -> Result<Tally> {
    let unknown = sift(client, project, &hashes(history), SiftFor::Commits).await?.unknown;
    let style = ProgressStyle::with_template("{bar:40} {pos}/{len} commits")?;
    let progress = ProgressBar::new(unknown.len() as u64).with_style(style);
    let learned = send(client, checkout, project, &unknown, &progress).await;
    progress.finish_and_clear();
    let learned =
        learned.context("not every commit was learned; running this again goes on from here")?;
    Ok(Tally { learned, known: history.len() - unknown.len(), skipped: unknown.len() - learned })
}

async fn learn_pull_requests(
    client: &Client,
    checkout: &Checkout,
    project: &Option<ProjectRef>,
    forge: Forge,
    history: &[HistoryEntry],
) -> Result<Tally> {
    let style = ProgressStyle::with_template("{bar:40} {pos}/{len} pull requests, {eta} left")?;
    let progress = ProgressBar::new(0).with_style(style);
    let tally = pull_requests::learn(client, checkout, project, forge, history, &progress).await;
    progress.finish_and_clear();
    tally.context("not every pull request was learned; running this again goes on from here")
}

fn render(checkout: &Checkout, commits: &Tally, pull_requests: Option<&Tally>) -> String {
    let mut text = format!(
        "Learned {}. Already known: {}. Skipped, as a bot's or as explaining nothing: {}.\n",
        output::count(commits.learned, "commit", "commits"),
        commits.known,
        commits.skipped
    );
    if let Some(tally) = pull_requests {
        text += &format!(
            "Learned {}. Already known: {}. Skipped, as a bot's or as not on this branch: {}.\n",
            output::count(tally.learned, "pull request", "pull requests"),
            tally.known,
            tally.skipped
        );
    }
    if checkout.is_shallow() {
        text += "This clone is shallow; `git fetch --unshallow` brings the rest.\n";
    }
    if commits.learned > 0 || pull_requests.is_some_and(|tally| tally.learned > 0) {
        text += "`teamlore recall` finds them by keyword now, \
                 and by meaning once they are embedded.\n\
                 Next: ask your agent to run the `teamlore-bootstrap` skill, \
                 which turns this history into memories.\n";
    }
    text
}
