//! Reads merged pull requests from the forge, and sends them to the server.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use chrono::Utc;
use indicatif::ProgressBar;
use itertools::Itertools;
use serde::Serialize;
use teamlore_client::Client;
use teamlore_core::{
    projects::ProjectRef,
    sources::commits::{
        is_coding_agent,
        pull_requests::{LearnPullRequests, MAX_PARTS, NewPullRequest},
    },
};

use super::{
    commits::{HistoryEntry, SiftFor, sift},
    host::{Discussion, Forge, Merged},
};
use crate::checkout::Checkout;

/// An interruption loses what was read of at most this many pull requests.
const SENT_TOGETHER: usize = 5;
/// A line that this many descriptions share is of a template, perhaps an earlier one.
const TEMPLATE_USES: usize = 5;

#[derive(Default, Serialize)]
pub struct Tally {
    pub learned: usize,
    pub known: usize,
    /// Those by a bot, commits that explain nothing, and pull requests that this clone's default
    /// branch does not have.
    pub skipped: usize,
}

/// Returns the lines of the repository's templates for a description.
fn template_lines(checkout: &Checkout, merged: &[Merged]) -> HashSet<String> {
    let listed = checkout
        .git(&[
            "ls-files",
            "-z",
            "--",
            ":(icase)*pull_request_template*",
            ".gitlab/merge_request_templates",
        ])
        .unwrap_or_default();
    let templates =
        Vec::from_iter(listed.split_terminator('\0').filter_map(|path| checkout.read(path).ok()));
    let uses = merged
        .iter()
        .flat_map(|merged| merged.description.lines().map(str::trim).unique())
        .counts();
    let shared =
        uses.into_iter().filter(|(_, count)| *count >= TEMPLATE_USES).map(|(line, _)| line);
    // Marks that open or close something are left for the reader of the text.
    let is_text = |line: &&str| {
        line.contains(char::is_alphabetic)
            && !["```", "<!--", "-->"].iter().any(|mark| line.contains(mark))
    };
    templates
        .iter()
        .flat_map(|text| text.lines().map(str::trim))
        .chain(shared)
        .filter(is_text)
        .map(String::from)
        .collect()
}

/// Returns the pull requests worth learning, each by the one of `hashes` that it brought.
fn by_commit<'a>(merged: &'a [Merged], hashes: &HashSet<&String>) -> HashMap<String, &'a Merged> {
    let mut by_commit = HashMap::new();
    for pull_request in merged {
        if pull_request.is_by_bot && !is_coding_agent(&pull_request.author) {
            continue;
        }
        if let Some(commit) = pull_request.commits.iter().find(|commit| hashes.contains(commit)) {
            by_commit.entry(commit.clone()).or_insert(pull_request);
        }
    }
    by_commit
}

/// Returns what is sent of a pull request. It is cleaned here, so that no address or secret leaves
/// this machine.
fn to_send(
    merged: &Merged,
    commit: &str,
    mut discussion: Discussion,
    template: &HashSet<String>,
) -> NewPullRequest {
    for thread in &mut discussion.threads {
        thread.comments.truncate(MAX_PARTS);
    }
    let mut own_lines = merged.description.lines().filter(|line| !template.contains(line.trim()));
    let pull_request = NewPullRequest {
        number: merged.number,
        url: merged.url.clone(),
        commit: commit.into(),
        merged_at: merged.merged_at,
        title: merged.title.clone(),
        description: own_lines.join("\n"),
        messages: discussion.messages.into_iter().map(|(_, message)| message).collect(),
        threads: discussion.threads,
    };
    pull_request.cleaned()
}

/// Learns the pull requests that brought the commits of `history`, the latest first.
pub async fn learn(
    client: &Client,
    checkout: &Checkout,
    project: &Option<ProjectRef>,
    mut forge: Forge,
    history: &[HistoryEntry],
    progress: &ProgressBar,
) -> Result<Tally> {
    forge.api().progress = progress.clone();
    let since = history.iter().map(|entry| entry.committed_at).min().unwrap_or_else(Utc::now);
    let merged = forge.merged(since).await?;
    let template = template_lines(checkout, &merged);
    let hashes = HashSet::<&String>::from_iter(history.iter().map(|entry| &entry.commit));
    let subjects = HashSet::<&str>::from_iter(history.iter().map(|entry| entry.subject.as_str()));

    let by_commit = by_commit(&merged, &hashes);
    let in_order = history
        .iter()
        .map(|entry| entry.commit.clone())
        .filter(|commit| by_commit.contains_key(commit));
    let unknown =
        sift(client, project, &Vec::from_iter(in_order), SiftFor::PullRequests).await?.unknown;
    let mut tally = Tally {
        learned: 0,
        known: by_commit.len() - unknown.len(),
        skipped: merged.len() - by_commit.len(),
    };

    progress.set_length(unknown.len() as u64);
    for commits in unknown.chunks(SENT_TOGETHER) {
        let mut pull_requests = Vec::new();
        for commit in commits {
            let merged = by_commit[commit];
            let mut discussion = forge.discussion(merged).await?;
            // A merge or a rebase has brought these to the default branch, where they are learned as commits.
            let is_on_branch = |hash: &String, message: &str| {
                hashes.contains(hash)
                    || subjects.contains(message.lines().next().unwrap_or_default())
            };
            discussion.messages.retain(|(hash, message)| !is_on_branch(hash, message));
            pull_requests.push(to_send(merged, commit, discussion, &template));
            progress.inc(1);
        }
        let input = LearnPullRequests { project: project.clone(), pull_requests };
        tally.learned += client.call_patiently(&input).await?.learned;
    }
    Ok(tally)
}
