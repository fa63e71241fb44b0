//! Tests memories' anchors against the working tree.

use anyhow::Result;
use teamlore_core::{
    code::{
        anchors::{AnchorResult, Anchored, Standing},
        quotes::Searchable,
    },
    limits,
    memories::{Anchor, Status, Visibility},
    text::{paths, secrets},
};

use super::findings::Finding;
use crate::checkout::{
    Checkout,
    tree::{Tree, Verdict},
};

/// Returns what a report tells the server.
pub fn results(tree: &Tree, memories: &[Anchored], findings: &[Finding]) -> Vec<AnchorResult> {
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
    findings.iter().map(result).chain(mentions).collect()
}

pub fn test_all(tree: &Tree, memories: &[Anchored]) -> Result<Vec<Finding>> {
    findings(tree, anchors_of(memories.iter()))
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

/// Anyone who reads the pull request reads these, so they hold confirmed team memories only.
pub fn for_pull_request(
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
