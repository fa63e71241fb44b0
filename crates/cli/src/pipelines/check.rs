//! `teamlore check`.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use clap::Args;
use teamlore_core::{
    code::{
        anchors::{
            AnchorList, AnchorResult, Anchored, ListAnchors, ReportAnchors, Reported, Standing,
        },
        notes::{Merged, ReportFiles},
        quotes::Searchable,
    },
    limits,
    memories::{Anchor, Status, Visibility},
    projects::ProjectRef,
    text::{paths, secrets},
};

use super::{
    Outage,
    findings::{Finding, Format, Outcome},
    learn, merged,
    notes_preview::NotesPreview,
    tree::{Tree, Verdict, changes},
};
use crate::{checkout::Checkout, output, session::Session};

#[derive(Args)]
pub struct Check {
    /// For a pull request: what is confirmed about the files changed since REF, what the change breaks, and what merging it confirms.
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// For the default branch: take in merged notes, follow imported files and moved code, and make broken memories stale.
    #[arg(long, conflicts_with = "base")]
    report: bool,
    /// Fail on a break that no open proposal mends.
    #[arg(long)]
    strict: bool,
    /// How to print it [default: text].
    #[arg(long)]
    format: Option<Format>,
    /// A slug or git remote [default: this checkout's].
    #[arg(long, short)]
    project: Option<ProjectRef>,
    #[command(flatten)]
    outage: Outage,
}

impl Check {
    pub async fn run(self, json: bool) -> Result<()> {
        let checkout = Checkout::required()?;
        ensure!(
            self.project.is_some() || checkout.project().is_some(),
            "this checkout has no remote; name its project with --project"
        );
        let default_branch = if self.report { checkout.require_default_branch()? } else { None };
        let fork = self.base.as_ref().map(|base| checkout.fork_point(base)).transpose()?;
        let format = if json { Format::Json } else { self.format.unwrap_or(Format::Text) };
        self.outage
            .survive(format == Format::Json, async |session| {
                self.check(&session, &checkout, fork, default_branch, format).await
            })
            .await
    }

    /// Returns every page, as one.
    async fn list(&self, session: &Session) -> Result<AnchorList> {
        let mut input = ListAnchors {
            project: self.project.clone(),
            limit: Some(limits::PAGE_ITEMS),
            ..ListAnchors::default()
        };
        let mut list = session.client.call(&input).await?;
        while let Some(cursor) = list.next_cursor.take() {
            input.cursor = Some(cursor);
            let page = session.client.call(&input).await?;
            list.items.extend(page.items);
            list.next_cursor = page.next_cursor;
        }
        Ok(list)
    }

    async fn check(
        &self,
        session: &Session,
        checkout: &Checkout,
        fork: Option<String>,
        default_branch: Option<String>,
        format: Format,
    ) -> Result<()> {
        let mut list = self.list(session).await?;
        let tree = Tree::read(checkout, fork.clone().or(list.checked_commit.clone()))?;
        let mut outcome = Outcome::default();
        if let Some(fork) = &fork {
            let touched = touched_since(checkout, fork)?;
            outcome.findings = for_pull_request(checkout, &tree, &list.items, fork, &touched)?;
            outcome.notes = Some(
                NotesPreview::of(
                    &session.client,
                    self.project.clone(),
                    checkout,
                    &tree,
                    fork,
                    &touched,
                )
                .await?,
            );
            for finding in &mut outcome.findings {
                finding.is_changed_by_notes =
                    outcome.notes.iter().any(|notes| notes.changed.contains(&finding.id));
            }
            outcome.touched = Some(touched.len());
        } else if self.report {
            let report =
                self.empty_report(checkout, list.checked_commit.clone(), default_branch)?;
            // First, so that the anchors of what was merged are tested in the same run.
            outcome.merged = report_files(session, checkout, &tree, &list, &report).await?;
            if !outcome.merged.is_empty() {
                list = self.list(session).await?;
            }
            outcome.findings = findings(&tree, anchors_of(list.items.iter()))?;
            outcome.reported =
                Some(report_anchors(session, &tree, &list.items, &outcome.findings, report).await?);
            outcome.learned = learn::keep_current(&session.client, checkout, &self.project)
                .await
                .unwrap_or_else(|error| {
                    // The report itself has gone through, and the next one sends these too.
                    eprintln!(
                        "warning: new commits were not learned: {}",
                        output::escape_controls(&error.to_string())
                    );
                    0
                });
        } else {
            outcome.findings = findings(&tree, anchors_of(list.items.iter()))?;
        }
        output::print(&outcome.render(format, &tree)?)?;
        let unmended = outcome
            .findings
            .iter()
            .filter(|it| it.standing == Standing::Broken && it.mended_by.is_none())
            .count();
        ensure!(
            !self.strict || unmended == 0,
            "{} broken, with no proposal that mends it",
            output::count(unmended, "anchor is", "anchors are")
        );
        Ok(())
    }

    /// Returns a report of `HEAD` with no results yet. `checked` is the commit of the last one.
    fn empty_report(
        &self,
        checkout: &Checkout,
        checked: Option<String>,
        branch: Option<String>,
    ) -> Result<ReportAnchors> {
        let head = checkout
            .git(&["log", "-1", "--format=%H %ct"])
            .context("this checkout has no commit")?;
        let (commit, time) = head.trim().split_once(' ').context("git gave no commit")?;
        Ok(ReportAnchors {
            project: self.project.clone(),
            commit: commit.into(),
            committed_at: crate::checkout::commit_time(time),
            after: checked.clone().filter(|last| checkout.is_ancestor(last, commit)),
            before: checked.filter(|last| checkout.is_ancestor(commit, last)),
            branch,
            results: Vec::new(),
        })
    }
}

async fn report_files(
    session: &Session,
    checkout: &Checkout,
    tree: &Tree<'_>,
    list: &AnchorList,
    report: &ReportAnchors,
) -> Result<Vec<Merged>> {
    let files =
        merged::files(checkout, tree, &list.imported_files, list.checked_commit.as_deref())?;
    let mut results = Vec::new();
    for files in merged::in_requests(files) {
        let ReportAnchors { project, commit, committed_at, after, before, .. } = report.clone();
        let input = ReportFiles { project, commit, committed_at, after, before, files };
        results.extend(session.client.call(&input).await?.results);
    }
    Ok(results)
}

async fn report_anchors(
    session: &Session,
    tree: &Tree<'_>,
    memories: &[Anchored],
    findings: &[Finding],
    report: ReportAnchors,
) -> Result<Reported> {
    let result = |it: &Finding| AnchorResult {
        id: it.id.clone(),
        key: it.anchor.key(),
        standing: it.standing,
        path: it.moved_to.clone(),
        missing: it.missing,
        now: it
            .now
            .clone()
            .filter(|now| now.len() <= limits::NOTE_CHARS && secrets::find(now).is_empty()),
    };
    let mentions = memories.iter().flat_map(|memory| {
        let held = memory.mentions.iter().filter(|path| tree.has_file(path)).cloned();
        held.map(|path| AnchorResult {
            id: memory.id.clone(),
            key: String::new(),
            standing: Standing::Mentioned,
            path: Some(path),
            missing: None,
            now: None,
        })
    });
    let results = findings.iter().map(result).chain(mentions).collect();
    Ok(session.client.call(&ReportAnchors { results, ..report }).await?)
}

fn anchors_of<'a>(
    memories: impl Iterator<Item = &'a Anchored>,
) -> impl Iterator<Item = (&'a Anchored, &'a Anchor)> {
    memories.flat_map(|memory| memory.anchors.iter().map(move |anchor| (memory, anchor)))
}

fn findings<'a>(
    tree: &Tree,
    anchors: impl Iterator<Item = (&'a Anchored, &'a Anchor)>,
) -> Result<Vec<Finding>> {
    let (memories, anchors): (Vec<&Anchored>, Vec<&Anchor>) = anchors.unzip();
    let mut found = Vec::new();
    for ((memory, anchor), verdict) in
        memories.into_iter().zip(&anchors).zip(tree.verdicts(&anchors)?)
    {
        let mut finding = Finding::holding(memory, anchor);
        match verdict {
            Verdict::Unknown => continue,
            Verdict::Holds => {}
            Verdict::Moved(path) => {
                (finding.standing, finding.moved_to) = (Standing::Moved, Some(path))
            }
            Verdict::Gone { missing, now } => {
                finding.standing = if memory.seen.contains(&anchor.key()) {
                    Standing::Broken
                } else {
                    Standing::Pending
                };
                (finding.missing, finding.now) = (Some(missing), now);
                for proposal in &memory.proposals {
                    let is_sound = || {
                        Ok::<_, anyhow::Error>(
                            !tree
                                .verdicts(&Vec::from_iter(&proposal.anchors))?
                                .iter()
                                .any(|it| matches!(it, Verdict::Gone { .. })),
                        )
                    };
                    if proposal.retires || is_sound()? {
                        finding.mended_by = Some(proposal.id.clone());
                    }
                }
            }
        }
        found.push(finding);
    }
    Ok(found)
}

/// Returns the old and new paths of every change since `fork`, committed or not.
fn touched_since(checkout: &Checkout, fork: &str) -> Result<Vec<String>> {
    let diff = checkout
        .git(&["diff", "-z", "-M", "--name-status", fork, "--"])
        .context("git cannot compare the change")?;
    let untracked =
        checkout.git(&["ls-files", "-z", "--others", "--exclude-standard"]).unwrap_or_default();
    let touched = changes(&diff)
        .into_iter()
        .flat_map(|(old, new)| [old, new])
        .chain(untracked.split_terminator('\0').map(String::from));
    Ok(Vec::from_iter(BTreeSet::from_iter(touched)))
}

/// Anyone who reads the pull request reads these, so they hold confirmed team memories only.
fn for_pull_request(
    checkout: &Checkout,
    tree: &Tree,
    memories: &[Anchored],
    fork: &str,
    touched: &[String],
) -> Result<Vec<Finding>> {
    let shared = memories
        .iter()
        .filter(|it| it.status == Status::Confirmed && it.visibility == Visibility::Team);
    let anchors = anchors_of(shared);
    let mut findings = findings(
        tree,
        anchors.filter(|(_, anchor)| paths::cover(&anchor.path, touched).is_some()),
    )?;
    // What did not hold before this change is not its doing.
    findings.retain_mut(|it| {
        let before = || {
            checkout.git(&["cat-file", "-p", &format!("{fork}:{}", paths::bare(&it.anchor.path))])
        };
        let held = |text: String| {
            it.anchor.quote.as_ref().is_none_or(|quote| Searchable::new(&text).holds(quote))
        };
        let is_gone = it.missing.is_some();
        let is_kept =
            !is_gone || before().is_some_and(held) || paths::glob(&it.anchor.path).is_some();
        if is_gone {
            it.standing = Standing::Broken;
        }
        is_kept
    });
    Ok(findings)
}
