//! What `teamlore check` does: for the checkout as it is, for a pull request, or as a report of the default branch.

use anyhow::{Context, Result};
use chrono::DateTime;
use teamlore_client::Client;
use teamlore_core::{
    code::{
        anchors::{AnchorList, Anchored, ListAnchors, ReportAnchors},
        files::{
            FOLDER,
            report::{FileResult, PreviewFiles, ReportFiles},
        },
    },
    limits,
    memories::{Anchor, Status, Visibility},
    projects::ProjectRef,
    text::shorten,
};

use super::{anchors, commits, files, findings::Outcome};
use crate::{
    checkout::{Checkout, tree::Tree},
    local::memory_files::{MemoryFiles, id_of},
    output,
};

const OLD_NOTES: &str = ".teamlore/notes/";

pub struct Checker<'a> {
    pub client: &'a Client,
    pub checkout: &'a Checkout,
    pub project: Option<ProjectRef>,
}

/// Tests `memories` against the tree, or for a pull request those that it touches since `fork`.
fn test_anchors(
    checkout: &Checkout,
    tree: &Tree,
    memories: &[Anchored],
    fork: Option<&str>,
) -> Result<Outcome> {
    let Some(fork) = fork else {
        return Ok(Outcome { findings: anchors::test_all(tree, memories)?, ..Outcome::default() });
    };
    let touched = checkout.touched_since(fork)?;
    let old_notes =
        touched.iter().filter(|path| path.starts_with(OLD_NOTES) && tree.has_file(path));
    let remark = |path| {
        format!("{path} is no longer read. Run `teamlore notes`, commit {FOLDER}/, and delete it.")
    };
    Ok(Outcome {
        findings: anchors::for_pull_request(checkout, tree, memories, fork, &touched)?,
        remarks: old_notes.map(remark).collect(),
        touched: Some(touched.len()),
        ..Outcome::default()
    })
}

/// With no server, the memories are the checkout's own files.
pub fn check_files(files: &MemoryFiles, tree: &Tree, fork: Option<&str>) -> Result<Outcome> {
    let mut memories = Vec::new();
    let mut refused = Vec::new();
    let all = files.read_all()?;
    let touched = fork.map(|fork| files.checkout.touched_since(fork)).transpose()?;
    for (path, says) in &all {
        match says {
            Ok(says) if says.draft().is_live_at(chrono::Utc::now()) => memories.push(Anchored {
                id: id_of(path),
                status: Status::Confirmed,
                visibility: Visibility::Team,
                kind: says.kind,
                content: shorten(&says.content, 1_000),
                seen: says.anchors.iter().map(Anchor::key).collect(),
                anchors: says.anchors.clone(),
                mentions: Vec::new(),
                proposals: Vec::new(),
            }),
            Err(problem) if touched.as_ref().is_none_or(|touched| touched.contains(path)) => {
                refused.push(FileResult::refused(path, format!("{problem:#}")));
            }
            _ => {}
        }
    }
    let mut outcome = test_anchors(&files.checkout, tree, &memories, fork)?;
    for finding in &mut outcome.findings {
        finding.file =
            all.iter().map(|(path, _)| path).find(|path| id_of(path) == finding.id).cloned();
        finding.status = None;
    }
    Ok(Outcome { preview: refused, is_from_files: true, ..outcome })
}

impl Checker<'_> {
    /// Returns every page, as one.
    async fn list(&self, changed_paths: Option<Vec<String>>) -> Result<AnchorList> {
        let limit = Some(limits::PAGE_ITEMS);
        let mut input = ListAnchors {
            project: self.project.clone(),
            changed_paths,
            limit,
            ..ListAnchors::default()
        };
        let mut list = self.client.call(&input).await?;
        while let Some(cursor) = list.next_cursor.take() {
            input.cursor = Some(cursor);
            let page = self.client.call(&input).await?;
            list.items.extend(page.items);
            list.next_cursor = page.next_cursor;
        }
        Ok(list)
    }

    /// For a pull request, `fork` is where it branched off.
    pub async fn check(&self, fork: Option<&str>) -> Result<Outcome> {
        let Self { client, checkout, project } = self;
        let list = self.list(None).await?;
        let tree = Tree::read(checkout, fork.map(String::from).or(list.checked_commit))?;
        let mut outcome = test_anchors(checkout, &tree, &list.items, fork)?;
        let Some(fork) = fork else { return Ok(outcome) };

        let last = files::last_reported(client, checkout, project).await?;
        let changed = files::changed(
            checkout,
            &tree,
            &last,
            Some(fork),
            Some(&checkout.touched_since(fork)?),
        )?;
        for (files, deleted) in changed.in_requests() {
            if !files.is_empty() || !deleted.is_empty() {
                let repository = last.repository.clone();
                let input = PreviewFiles { project: project.clone(), repository, files, deleted };
                outcome.preview.extend(client.call(&input).await?.results);
            }
        }
        for finding in &mut outcome.findings {
            finding.is_changed_by_notes =
                outcome.preview.iter().any(|file| file.id.as_ref() == Some(&finding.id));
        }
        Ok(outcome)
    }

    /// Returns `last` as the commit that `HEAD` comes after, and as the one that it comes before, where git knows.
    fn place_of_head(&self, head: &str, last: &Option<String>) -> [Option<String>; 2] {
        let last = last.clone().filter(|last| last != head);
        let after = last.clone().filter(|last| self.checkout.is_ancestor(last, head));
        let before = last.filter(|last| after.is_none() && self.checkout.is_ancestor(head, last));
        [after, before]
    }

    pub async fn report(&self) -> Result<Outcome> {
        let Self { client, checkout, project } = self;
        let last = files::last_reported(client, checkout, project).await?;
        let branch = Some(checkout.require_default_branch(last.default_branch.as_deref())?);
        let head = checkout
            .git(&["log", "-1", "--format=%H %ct"])
            .context("this checkout has no commit")?;
        let (commit, time) = head.trim().split_once(' ').context("git gave no commit")?;
        // A commit may claim any date. The server passes over one in the future.
        const END_OF_9999: i64 = 253_402_300_799;
        let seconds = time.parse().unwrap_or(END_OF_9999).clamp(0, END_OF_9999);
        let committed_at = DateTime::from_timestamp_secs(seconds).unwrap_or_default();

        let tree = Tree::read(checkout, last.checked_commit.clone())?;
        let mut outcome = Outcome::default();
        // Files come first, so that the anchors of what was merged are tested in the same run.
        let since = last.commit.as_deref().or(last.checked_commit.as_deref());
        let changed = files::changed(checkout, &tree, &last, since, None)?;
        let remark = |path| {
            format!(
                "Nobody has imported {path}. If agents that do not load it need it, run `teamlore md import {path}`."
            )
        };
        outcome.remarks = changed.not_imported.iter().map(remark).collect();
        let [after, before] = self.place_of_head(commit, &last.commit);
        for (files, deleted) in changed.in_requests() {
            let input = ReportFiles {
                project: project.clone(),
                repository: last.repository.clone(),
                branch: branch.clone(),
                commit: commit.into(),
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
        let [after, before] = self.place_of_head(commit, &last.checked_commit);
        let input = ReportAnchors {
            project: project.clone(),
            commit: commit.into(),
            committed_at,
            after,
            before,
            branch,
            results: anchors::results(&tree, &list.items, &outcome.findings),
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
