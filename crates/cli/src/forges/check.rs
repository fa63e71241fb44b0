//! What `teamlore check` does: for the checkout as it is, for a pull request, or as a report of the default branch.

use std::{cell::LazyCell, collections::HashMap};

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use itertools::Itertools;
use teamlore_client::Client;
use teamlore_core::{
    code::{
        anchors::{AnchorList, Anchored, ListAnchors, Proposed, ReportAnchors},
        files::{
            FOLDER,
            report::{FileResult, PreviewFiles, ReportFiles},
        },
        mistakes::{Patterns, Repeat},
    },
    limits,
    memories::Visibility,
    projects::ProjectRef,
};

use super::{
    anchors, commits,
    files::{self, FileBatch},
    findings::{Outcome, Warning, name_of},
};
use crate::{
    checkout::{Checkout, changes::Changes, tree::Tree},
    local::{
        knowledge::{Knowledge, list_anchors},
        memory_files::{MemoryFiles, as_anchored},
    },
    output,
};

const OLD_NOTES: &str = ".teamlore/notes/";

pub struct Checker<'a> {
    pub client: &'a Client,
    pub checkout: &'a Checkout,
    pub project: Option<ProjectRef>,
}

/// A pull request, or the work that will become one.
struct Work<'a> {
    /// Where it branched off.
    fork: &'a str,
    touched: Vec<String>,
}

impl<'a> Work<'a> {
    fn since(checkout: &Checkout, fork: &'a str) -> Result<Self> {
        Ok(Self { fork, touched: checkout.touched_since(fork)? })
    }
}

/// How `HEAD` is ordered against the last reported commit. Both are `None` if git cannot tell.
#[derive(Default)]
struct HeadOrder {
    /// That commit, if `HEAD` comes after it.
    after: Option<String>,
    /// That commit, if `HEAD` comes before it.
    before: Option<String>,
}

impl HeadOrder {
    fn of(checkout: &Checkout, head: &str, last: Option<&str>) -> Self {
        match last {
            Some(last) if last == head => Self::default(),
            Some(last) if checkout.is_ancestor(last, head) => {
                Self { after: Some(last.into()), before: None }
            }
            Some(last) if checkout.is_ancestor(head, last) => {
                Self { after: None, before: Some(last.into()) }
            }
            _ => Self::default(),
        }
    }
}

/// Returns the hash of `HEAD`, and when it was committed.
fn head_commit(checkout: &Checkout) -> Result<(String, DateTime<Utc>)> {
    const END_OF_9999: i64 = 253_402_300_799;
    let head =
        checkout.git(&["log", "-1", "--format=%H %ct"]).context("this checkout has no commit")?;
    let (commit, time) = head.trim().split_once(' ').context("git gave no commit")?;
    // A commit may claim any date. The server passes over one in the future.
    let seconds = time.parse().unwrap_or(END_OF_9999).clamp(0, END_OF_9999);
    Ok((commit.into(), DateTime::from_timestamp_secs(seconds).unwrap_or_default()))
}

/// Tests `memories` against the tree, or only those that `work` touches.
fn test_anchors(
    checkout: &Checkout,
    tree: &Tree,
    memories: &[Anchored],
    work: Option<&Work>,
) -> Result<Outcome> {
    let Some(Work { fork, touched }) = work else {
        return Ok(Outcome { findings: anchors::test_all(tree, memories)?, ..Outcome::default() });
    };
    let mut findings = anchors::for_change(checkout, tree, memories, fork, touched)?;
    let rules = rules_in_force(checkout, tree, memories, touched);
    let patterns = Patterns::of(&rules);
    let is_worth_reading = |path: &&String| {
        patterns.any_applies_to(path)
            || findings.iter().any(|finding| finding.anchor.file() == **path)
    };
    let paths = Vec::from_iter(touched.iter().filter(is_worth_reading).cloned());
    let changes = Changes::since(checkout, fork, &paths)?;
    for finding in &mut findings {
        finding.is_at_change = changes.touch(&finding.anchor);
    }
    Ok(Outcome {
        findings,
        repeats: warnings(changes.repeats(&patterns), &rules),
        remarks: remarks_on_old_notes(tree, touched),
        touched: Some(touched.len()),
        ..Outcome::default()
    })
}

/// Returns the team's memories, but for those that the change ends on purpose, by deleting the
/// memory's file or proposing to retire it.
fn rules_in_force(
    checkout: &Checkout,
    tree: &Tree,
    memories: &[Anchored],
    touched: &[String],
) -> Vec<Anchored> {
    let branch = LazyCell::new(|| checkout.head().branch);
    let is_retired_here = |proposal: &Proposed| {
        proposal.retires && proposal.branch.is_some() && proposal.branch == *branch
    };
    let is_ended = |memory: &Anchored| {
        memory.file.iter().any(|file| touched.contains(file) && !tree.has_file(file))
            || memory.proposals.iter().any(is_retired_here)
    };
    let shared = memories.iter().filter(|memory| memory.visibility == Visibility::Team);
    shared.filter(|memory| !is_ended(memory)).cloned().collect()
}

/// Only the first few are annotated, so each memory's first line comes before any second one.
fn warnings(repeats: Vec<Repeat>, memories: &[Anchored]) -> Vec<Warning> {
    let mut counts = HashMap::new();
    let mut numbered = Vec::new();
    for repeat in repeats {
        let Some(memory) = memories.iter().find(|memory| memory.id == repeat.id) else { continue };
        let count = counts.entry(&memory.id).or_insert(0);
        *count += 1;
        let warning = Warning { repeat, content: memory.titled(), name: name_of(memory) };
        numbered.push((*count, warning));
    }
    numbered.sort_by_key(|(number, _)| *number);
    numbered.into_iter().map(|(_, warning)| warning).collect()
}

fn remarks_on_old_notes(tree: &Tree, touched: &[String]) -> Vec<String> {
    let old_notes =
        touched.iter().filter(|path| path.starts_with(OLD_NOTES) && tree.has_file(path));
    let remark = |path| {
        format!(
            "{path} is no longer read. Run `teamlore notes`, \
             repeat in {FOLDER}/ any edit or deletion that you made in it, and delete it."
        )
    };
    old_notes.map(remark).collect()
}

fn remark_on_not_imported(path: &str) -> String {
    format!(
        "Nobody has imported {path}. \
         If agents that do not load it need it, run `teamlore md import {path}`."
    )
}

/// Returns what the work since `start` does to memories, as its pull request would show it.
pub async fn check_work(
    knowledge: &Knowledge,
    checkout: &Checkout,
    start: &str,
) -> Result<Outcome> {
    let work = Work::since(checkout, start)?;
    if work.touched.is_empty() {
        return Ok(Outcome::default());
    }
    let (anchored, warning) =
        tokio::try_join!(knowledge.anchored_to(&work.touched), knowledge.with_warn_on(None))?;
    let memories =
        Vec::from_iter(anchored.into_iter().chain(warning).unique_by(|memory| memory.id.clone()));
    let tree = Tree::read(checkout, Some(start.into()))?;
    test_anchors(checkout, &tree, &memories, Some(&work))
}

/// With no server, the memories are the checkout's own files.
pub fn check_files(files: &MemoryFiles, tree: &Tree, fork: Option<&str>) -> Result<Outcome> {
    let work = fork.map(|fork| Work::since(&files.checkout, fork)).transpose()?;
    let mut memories = Vec::new();
    let mut refused = Vec::new();
    for (path, says) in files.read_all()? {
        match says {
            Ok(says) => memories.extend(as_anchored(&path, says)),
            Err(problem) if work.as_ref().is_none_or(|work| work.touched.contains(&path)) => {
                refused.push(FileResult::refused(&path, format!("{problem:#}")))
            }
            Err(_) => {}
        }
    }
    let outcome = test_anchors(&files.checkout, tree, &memories, work.as_ref())?;
    Ok(Outcome { preview: refused, is_from_files: true, ..outcome })
}

impl Checker<'_> {
    async fn list(&self, changed_paths: Option<Vec<String>>) -> Result<AnchorList> {
        let input =
            ListAnchors { project: self.project.clone(), changed_paths, ..ListAnchors::default() };
        list_anchors(self.client, input).await
    }

    /// For a pull request, `fork` is where it branched off.
    pub async fn check(&self, fork: Option<&str>) -> Result<Outcome> {
        let Self { client, checkout, project } = self;
        let list = self.list(None).await?;
        let tree = Tree::read(checkout, fork.map(String::from).or(list.checked_commit))?;
        let work = fork.map(|fork| Work::since(checkout, fork)).transpose()?;
        let mut outcome = test_anchors(checkout, &tree, &list.items, work.as_ref())?;
        let Some(Work { fork, touched }) = work else { return Ok(outcome) };

        let last = files::last_reported(client, checkout, project).await?;
        let changed = files::changed(checkout, &tree, &last, Some(fork), Some(&touched))?;
        for FileBatch { files, deleted } in changed.in_batches() {
            if !files.is_empty() || !deleted.is_empty() {
                let repository = last.repository.clone();
                let input = PreviewFiles { project: project.clone(), repository, files, deleted };
                outcome.preview.extend(client.call(&input).await?.results);
            }
        }
        for finding in &mut outcome.findings {
            finding.is_changed_by_notes = finding.file.is_none()
                && outcome.preview.iter().any(|file| file.id.as_ref() == Some(&finding.id));
        }
        Ok(outcome)
    }

    pub async fn report(&self) -> Result<Outcome> {
        let Self { client, checkout, project } = self;
        let last = files::last_reported(client, checkout, project).await?;
        let branch = Some(checkout.require_default_branch(last.default_branch.as_deref())?);
        let (commit, committed_at) = head_commit(checkout)?;

        let tree = Tree::read(checkout, last.checked_commit.clone())?;
        let mut outcome = Outcome::default();
        // Files come first, so that the anchors of what was merged are tested in the same run.
        let since = last.commit.as_deref().or(last.checked_commit.as_deref());
        let changed = files::changed(checkout, &tree, &last, since, None)?;
        outcome.remarks =
            changed.not_imported.iter().map(|path| remark_on_not_imported(path)).collect();
        let HeadOrder { after, before } = HeadOrder::of(checkout, &commit, last.commit.as_deref());
        for FileBatch { files, deleted } in changed.in_batches() {
            let input = ReportFiles {
                project: project.clone(),
                repository: last.repository.clone(),
                branch: branch.clone(),
                commit: commit.clone(),
                committed_at,
                after: after.clone(),
                before: before.clone(),
                files,
                deleted,
            };
            outcome.merged.extend(client.call(&input).await?.results);
        }

        let changed_paths =
            last.checked_commit.as_ref().and_then(|checked| checkout.touched_since(checked).ok());
        let list =
            self.list(changed_paths.filter(|paths| paths.len() <= limits::LIST_ITEMS / 2)).await?;
        outcome.findings = anchors::test_all(&tree, &list.items)?;
        outcome.is_partial = list.is_partial;
        let HeadOrder { after, before } =
            HeadOrder::of(checkout, &commit, last.checked_commit.as_deref());
        let input = ReportAnchors {
            project: project.clone(),
            commit,
            committed_at,
            after,
            before,
            branch,
            results: anchors::results(checkout, &tree, &list.items, &outcome.findings),
            checked_event: Some(list.last_event),
        };
        outcome.reported = Some(client.call(&input).await?);
        match commits::keep_current(client, checkout, project).await {
            Ok(learned) => outcome.learned = learned,
            // The report itself has gone through, and the next one sends these too.
            Err(error) => output::warn(&format!("new commits were not learned: {error}")),
        }
        Ok(outcome)
    }
}
