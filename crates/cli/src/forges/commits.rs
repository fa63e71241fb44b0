//! Reads commit messages from git, and sends them to the server.

use std::time::Duration;

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use indicatif::ProgressBar;
use itertools::Itertools;
use teamlore_client::Client;
use teamlore_core::{
    limits,
    projects::ProjectRef,
    sources::commits::{
        Evidence, LearnCommits, MAX_SIFTED, NewCommit, SiftCommits, Sifted, is_bot, is_coding_agent,
    },
};

use super::{host::Forge, pull_requests};
use crate::{
    checkout::{Checkout, commit_time},
    output,
};

/// How far back a report looks for commits that the server lacks.
const RECENT_COMMITS: usize = 200;

/// A job must not wait long for the forge.
pub(super) const FORGE_TIMEOUT: Duration = Duration::from_secs(60);

pub struct HistoryEntry {
    pub commit: String,
    pub committed_at: DateTime<Utc>,
    pub subject: String,
}

/// Returns the latest commits up to `tip`.
pub fn history(checkout: &Checkout, tip: &str, limit: usize) -> Result<Vec<HistoryEntry>> {
    let listed = checkout.git(&[
        "log",
        "--format=%H %ct %s",
        &format!("--max-count={limit}"),
        "--end-of-options",
        tip,
        "--",
    ]);
    let entry = |line: &str| {
        let (commit, time, subject) = line.splitn(3, ' ').collect_tuple()?;
        Some(HistoryEntry {
            commit: commit.into(),
            committed_at: commit_time(time),
            subject: subject.into(),
        })
    };
    Ok(listed.context("the default branch has no commit")?.lines().filter_map(entry).collect())
}

pub fn hashes(history: &[HistoryEntry]) -> Vec<String> {
    history.iter().map(|entry| entry.commit.clone()).collect()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SiftFor {
    Commits,
    PullRequests,
}

/// Asks which of the commits, or which of their pull requests, the server does not have.
pub async fn sift(
    client: &Client,
    project: &Option<ProjectRef>,
    hashes: &[String],
    wanted: SiftFor,
) -> Result<Sifted> {
    let pull_requests = wanted == SiftFor::PullRequests;
    let mut all = Sifted { unknown: Vec::new(), stored: 0 };
    for commits in hashes.chunks(MAX_SIFTED) {
        let input =
            SiftCommits { project: project.clone(), commits: commits.into(), pull_requests };
        let sifted = client.call_patiently(&input).await?;
        all.unknown.extend(sifted.unknown);
        all.stored = sifted.stored;
    }
    Ok(all)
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
    (!is_bot(author) || is_coding_agent(author)).then_some(evidence.commit)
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
pub async fn send(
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

/// For a report on the default branch: adds its new commits and pull requests, each if the project has
/// learned such before. Returns how many commits that were.
pub async fn keep_current(
    client: &Client,
    checkout: &Checkout,
    project: &Option<ProjectRef>,
) -> Result<usize> {
    let history = history(checkout, "HEAD", RECENT_COMMITS)?;
    let hashes = hashes(&history);
    let progress = ProgressBar::hidden();
    let sifted = sift(client, project, &hashes, SiftFor::Commits).await?;
    let learned = if sifted.stored > 0 {
        send(client, checkout, project, &sifted.unknown, &progress).await?
    } else {
        0
    };
    if sift(client, project, &hashes, SiftFor::PullRequests).await?.stored > 0 {
        let learning = async {
            let forge = Forge::of(checkout, None)?;
            let learning =
                pull_requests::learn(client, checkout, project, forge, &history, &progress);
            tokio::time::timeout(FORGE_TIMEOUT, learning)
                .await
                .context("the forge took too long")?
        };
        if let Err(error) = learning.await {
            output::warn(&format!("new pull requests were not learned: {error:#}"));
        }
    }
    Ok(learned)
}
