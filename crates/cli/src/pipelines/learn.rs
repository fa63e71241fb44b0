//! `teamlore learn`: sends the default branch's commit messages to the server.

use anyhow::{Context, Result, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;
use teamlore_client::Client;
use teamlore_core::{
    limits,
    projects::ProjectRef,
    sources::commits::{
        Evidence, ForgetCommits, LearnCommits, MAX_COMMITS, MAX_SIFTED, NewCommit, SiftCommits,
        is_bot,
    },
};

use crate::{
    checkout::{Checkout, commit_time},
    output,
    session::Session,
};

/// How far back a report looks for commits that the server lacks.
const RECENT_COMMITS: usize = 200;

#[derive(Args)]
pub struct Learn {
    /// Read only this many of the latest commits.
    #[arg(long, value_name = "N", default_value_t = MAX_COMMITS)]
    limit: usize,
    /// A slug or git remote [default: this checkout's].
    #[arg(long, short)]
    project: Option<ProjectRef>,
    /// For an admin: erase these commits from the server for good, or with none named, all that was learned.
    #[arg(long, value_name = "COMMIT", num_args = 0.., conflicts_with = "limit")]
    forget: Option<Vec<String>>,
}

/// Returns the hashes of the latest commits up to `tip`.
fn history(checkout: &Checkout, tip: &str, limit: usize) -> Result<Vec<String>> {
    let listed =
        checkout.git(&["rev-list", &format!("--max-count={limit}"), "--end-of-options", tip, "--"]);
    Ok(listed.context("the default branch has no commit")?.lines().map(String::from).collect())
}

/// Reads one commit of `git log -z`. Returns `None` for a bot's, and for one that explains nothing.
fn parse(record: &str) -> Option<NewCommit> {
    let mut fields = record.split('\0');
    let [commit, parents, time, author, message] =
        std::array::from_fn(|_| fields.next().unwrap_or_default());
    let paths =
        fields.map(|path| path.trim_start_matches('\n').to_owned()).filter(|path| !path.is_empty());
    // The oldest commit of a shallow clone seems to add every file.
    let paths =
        if parents.is_empty() { Vec::new() } else { paths.take(limits::LIST_ITEMS).collect() };
    let committed_at = commit_time(time);
    // It is cleaned here, so that no address or secret leaves this machine.
    let evidence = Evidence::of(NewCommit {
        commit: commit.into(),
        committed_at,
        message: message.into(),
        paths,
    })?;
    (!is_bot(author)).then_some(evidence.commit)
}

fn read(checkout: &Checkout, hashes: &[String]) -> Result<Vec<NewCommit>> {
    // No field can hold a NUL, so this cannot be forged by a message.
    const SEPARATOR: &str = "\0\u{1}commit\0";
    let options = [
        "log",
        "--no-walk=unsorted",
        "--stdin",
        "-z",
        "--name-only",
        "--no-renames",
        "--diff-merges=first-parent",
        "--encoding=UTF-8",
        "--format=%x00%x01commit%x00%H%x00%P%x00%ct%x00%an <%ae>%x00%B",
    ];
    let log = checkout
        .git_with_input(&options, hashes.join("\n") + "\n")
        .context("git cannot read the commits; it must be 2.31 or newer")?;
    Ok(String::from_utf8_lossy(&log).split(SEPARATOR).filter_map(parse).collect())
}

/// Sends the commits, the latest first. Returns how many the server kept.
async fn send(
    client: &Client,
    checkout: &Checkout,
    project: &Option<ProjectRef>,
    hashes: &[String],
    progress: &ProgressBar,
) -> Result<usize> {
    let mut learned = 0;
    for batch in hashes.chunks(limits::BATCH_ITEMS) {
        let commits = read(checkout, batch)?;
        if !commits.is_empty() {
            learned +=
                client.call(&LearnCommits { project: project.clone(), commits }).await?.learned;
        }
        progress.inc(batch.len() as u64);
    }
    Ok(learned)
}

/// For a report on the default branch: adds its new commits, if the project's history has been learned.
pub async fn keep_current(
    client: &Client,
    checkout: &Checkout,
    project: &Option<ProjectRef>,
) -> Result<usize> {
    let commits = history(checkout, "HEAD", RECENT_COMMITS)?;
    let sifted = client.call(&SiftCommits { project: project.clone(), commits }).await?;
    if sifted.stored == 0 {
        return Ok(0);
    }
    send(client, checkout, project, &sifted.unknown, &ProgressBar::hidden()).await
}

impl Learn {
    pub fn all(project: Option<ProjectRef>) -> Self {
        Self { limit: MAX_COMMITS, project, forget: None }
    }

    pub async fn run(self, session: &Session) -> Result<()> {
        let Self { limit, project, forget } = self;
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
            project.is_some() || checkout.project().is_some(),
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
        let all = history(&checkout, &tip, limit.min(MAX_COMMITS))?;

        let mut unknown = Vec::new();
        for commits in all.chunks(MAX_SIFTED) {
            unknown.extend(
                session
                    .client
                    .call(&SiftCommits { project: project.clone(), commits: commits.into() })
                    .await?
                    .unknown,
            );
        }
        let style = ProgressStyle::with_template("{bar:40} {pos}/{len} commits")?;
        let progress = ProgressBar::new(unknown.len() as u64).with_style(style);
        let learned = send(&session.client, &checkout, &project, &unknown, &progress).await;
        progress.finish_and_clear();
        let learned = learned
            .context("not every commit was learned; running this again goes on from here")?;

        let known = all.len() - unknown.len();
        let skipped = unknown.len() - learned;
        if session.json {
            return output::print_json(
                &json!({ "learned": learned, "known": known, "skipped": skipped }),
            );
        }
        let mut text = format!(
            "Learned {}. Already known: {known}. Skipped, as a bot's or as explaining nothing: {skipped}.\n",
            output::count(learned, "commit", "commits")
        );
        if checkout
            .git(&["rev-parse", "--is-shallow-repository"])
            .is_some_and(|answer| answer.trim() == "true")
        {
            text += "This clone is shallow; `git fetch --unshallow` brings the rest.\n";
        }
        if learned > 0 {
            text += "`teamlore recall` finds them by keyword now, and by meaning once they are embedded.\n\
                Next: ask your agent to run the `teamlore-bootstrap` skill, which turns this history into memories.\n";
        }
        output::print(&text)
    }
}
