//! `teamlore check`.

use std::{collections::HashSet, env};

use anyhow::{Context, Result, ensure};
use clap::Args;
use teamlore_core::{
    code::{
        anchors::{AnchorResult, Anchored, ListAnchors, ReportAnchors, Reported, Standing},
        quotes::squeezed,
    },
    limits,
    memories::{Anchor, Status, Visibility},
    projects::ProjectRef,
    text::{paths, secrets},
};

use super::{
    Outage,
    findings::{Finding, Format, Outcome},
    tree::{Tree, Verdict, changes},
};
use crate::{checkout::Checkout, output, session::Session};

#[derive(Args)]
pub struct Check {
    /// For a pull request: what is confirmed about the files changed since REF, and what the change breaks.
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// For the default branch: tell the server, so that anchors follow the code and broken memories become stale.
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

/// Where a pull request branched off. A shallow clone may know only `base` itself.
fn fork_point(checkout: &Checkout, base: &str) -> Result<String> {
    let commit = |name: &str| {
        checkout.git(&[
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            &format!("{name}^{{commit}}"),
        ])
    };
    let tip = commit(base).or_else(|| commit(&format!("origin/{base}"))).with_context(|| {
        format!("this clone does not have `{base}`; fetch it first, such as with `git fetch --depth 1 origin BRANCH` and --base FETCH_HEAD")
    })?;
    let fork = checkout.git(&["merge-base", tip.trim(), "HEAD"]).unwrap_or_else(|| {
        eprintln!("warning: this clone's history does not reach where it left {base}, so it is compared with its tip");
        tip
    });
    Ok(fork.trim().into())
}

fn require_default_branch(checkout: &Checkout) -> Result<()> {
    let name = |reference| {
        checkout
            .git(&["symbolic-ref", "--quiet", "--short", reference])
            .map(|it| it.trim().to_owned())
    };
    let exists = |branch: &&str| {
        ["heads", "remotes/origin"].iter().any(|it| {
            checkout.git(&["show-ref", "--verify", &format!("refs/{it}/{branch}")]).is_some()
        })
    };
    let usual = Vec::from_iter(
        ["main", "master"].into_iter().filter(exists).map(|it| format!("origin/{it}")),
    );
    let defaults = name("refs/remotes/origin/HEAD").map_or(usual, |it| vec![it]);
    let by_git = name("HEAD")
        .is_some_and(|here| !defaults.is_empty() && !defaults.contains(&format!("origin/{here}")));
    let by_gitlab = env::var("CI_DEFAULT_BRANCH")
        .is_ok_and(|default| env::var("CI_COMMIT_BRANCH") != Ok(default));
    let by_github = env::var("GITHUB_HEAD_REF").is_ok_and(|it| !it.is_empty());
    ensure!(
        !(by_git || by_gitlab || by_github),
        "--report is for the default branch; on another, use --base. `git remote set-head origin BRANCH` says which that is"
    );
    Ok(())
}

impl Check {
    pub async fn run(self, json: bool) -> Result<()> {
        let checkout = Checkout::here().context("run this inside a git checkout")?;
        ensure!(
            self.project.is_some() || checkout.project().is_some(),
            "this checkout has no remote; name its project with --project"
        );
        if self.report {
            require_default_branch(&checkout)?;
        }
        let fork = self.base.as_ref().map(|base| fork_point(&checkout, base)).transpose()?;
        let format = if json { Format::Json } else { self.format.unwrap_or(Format::Text) };
        self.outage
            .survive(format == Format::Json, async |session| {
                self.check(&session, &checkout, fork, format).await
            })
            .await
    }

    async fn check(
        &self,
        session: &Session,
        checkout: &Checkout,
        fork: Option<String>,
        format: Format,
    ) -> Result<()> {
        let mut memories = Vec::new();
        let mut input = ListAnchors {
            project: self.project.clone(),
            cursor: None,
            limit: Some(limits::PAGE_ITEMS),
        };
        let checked = loop {
            let page = session.client.call(&input).await?;
            memories.extend(page.items);
            let Some(next) = page.next_cursor else { break page.checked_commit };
            input.cursor = Some(next);
        };
        let tree = Tree::read(checkout, fork.clone().or(checked.clone()))?;
        let mut outcome = match &fork {
            Some(fork) => for_pull_request(checkout, &tree, &memories, fork)?,
            None => Outcome {
                findings: findings(
                    &tree,
                    memories
                        .iter()
                        .flat_map(|it| it.anchors.iter().map(move |anchor| (it, anchor))),
                )?,
                ..Outcome::default()
            },
        };
        if self.report {
            outcome.reported = Some(
                self.report(session, checkout, &tree, &memories, &outcome.findings, checked)
                    .await?,
            );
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

    async fn report(
        &self,
        session: &Session,
        checkout: &Checkout,
        tree: &Tree<'_>,
        memories: &[Anchored],
        findings: &[Finding],
        checked: Option<String>,
    ) -> Result<Reported> {
        let head = checkout
            .git(&["log", "-1", "--no-show-signature", "--format=%H %cI"])
            .context("this checkout has no commit")?;
        let (commit, time) = head.trim().split_once(' ').context("git gave no commit")?;
        let is_ancestor = |older: &str, newer: &str| {
            checkout
                .git(&["merge-base", "--is-ancestor", "--end-of-options", older, newer])
                .is_some()
        };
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
        let report = ReportAnchors {
            project: self.project.clone(),
            commit: commit.into(),
            committed_at: time.parse()?,
            after: checked.clone().filter(|last| is_ancestor(last, commit)),
            before: checked.filter(|last| is_ancestor(commit, last)),
            results: findings.iter().map(result).chain(mentions).collect(),
        };
        Ok(session.client.call(&report).await?)
    }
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

/// A pull request's notes are read by anyone who reads it, so they hold confirmed team memories only.
fn for_pull_request(
    checkout: &Checkout,
    tree: &Tree,
    memories: &[Anchored],
    fork: &str,
) -> Result<Outcome> {
    let diff = checkout
        .git(&["diff", "-z", "-M", "--name-status", fork, "--"])
        .context("git cannot compare the change")?;
    let untracked =
        checkout.git(&["ls-files", "-z", "--others", "--exclude-standard"]).unwrap_or_default();
    let touched = changes(&diff)
        .into_iter()
        .flat_map(|(old, new)| [old, new])
        .chain(untracked.split_terminator('\0').map(String::from));
    let touched = Vec::from_iter(HashSet::<String>::from_iter(touched));

    let shared = memories
        .iter()
        .filter(|it| it.status == Status::Confirmed && it.visibility == Visibility::Team);
    let anchors = shared.flat_map(|it| it.anchors.iter().map(move |anchor| (it, anchor)));
    let mut findings = findings(
        tree,
        anchors.filter(|(_, anchor)| paths::cover(&anchor.path, &touched).is_some()),
    )?;
    // What did not hold before this change is not its doing.
    findings.retain_mut(|it| {
        let before = || {
            checkout.git(&["cat-file", "-p", &format!("{fork}:{}", paths::bare(&it.anchor.path))])
        };
        let held = |text: String| {
            it.anchor.quote.as_ref().is_none_or(|quote| squeezed(&text).contains(&squeezed(quote)))
        };
        let is_gone = it.missing.is_some();
        let is_kept =
            !is_gone || before().is_some_and(held) || paths::glob(&it.anchor.path).is_some();
        if is_gone {
            it.standing = Standing::Broken;
        }
        is_kept
    });
    Ok(Outcome { findings, touched: Some(touched.len()), reported: None })
}
