//! Reads commit messages from git, and sends them to the server.

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use teamlore_client::Client;
use teamlore_core::{
    limits,
    projects::ProjectRef,
    sources::commits::{Evidence, LearnCommits, NewCommit, SiftCommits, is_bot},
};

use crate::checkout::{Checkout, commit_time};

/// How far back a report looks for commits that the server lacks.
const RECENT_COMMITS: usize = 200;

/// Returns the hashes of the latest commits up to `tip`.
pub fn history(checkout: &Checkout, tip: &str, limit: usize) -> Result<Vec<String>> {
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
