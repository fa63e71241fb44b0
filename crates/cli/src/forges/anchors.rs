//! Tests memories' anchors against the working tree.

use anyhow::Result;
use itertools::izip;
use teamlore_core::{
    code::{
        anchors::{AnchorResult, Anchored, Standing},
        files::is_memory_file,
        source::Source,
    },
    limits,
    memories::{Anchor, Kind, Status, Visibility},
    text::{
        paths::{self, Paths},
        secrets,
    },
};

use super::findings::Finding;
use crate::checkout::{
    Checkout,
    tree::{Tree, Verdict},
};
use crate::local::memory_files::MemoryFiles;

/// A document that names more files is a map of the code, and about none of them.
const MAX_FILES_OF_A_DOCUMENT: usize = 10;

/// Returns the author of the last commit that changed what an anchor is about.
fn changed_by(checkout: &Checkout, anchor: &Anchor) -> Option<String> {
    let file = anchor.file();
    let last = |options: &[&str]| {
        let log = ["--literal-pathspecs", "log", "-1", "--format=%aN"];
        let author = checkout.git(&[&log, options, &["--", &file]].concat())?;
        Some(author.trim().to_owned()).filter(|author| !author.is_empty())
    };
    let lines = anchor.quote.as_deref().or(anchor.name()).unwrap_or_default();
    // `-S` finds the commits that added or removed this text.
    match last(&[&format!("-S{}", lines.trim())]) {
        Some(author) if !lines.is_empty() => Some(author),
        _ => last(&[]),
    }
}

/// Returns what a report tells the server.
pub fn results(
    checkout: &Checkout,
    tree: &Tree,
    memories: &[Anchored],
    findings: &[Finding],
) -> Vec<AnchorResult> {
    let is_fit_to_send =
        |now: &String| now.len() <= limits::NOTE_CHARS && secrets::find(now).is_empty();
    let result = |finding: &Finding| AnchorResult {
        id: finding.id.clone(),
        key: finding.anchor.key(),
        standing: finding.standing,
        path: finding.moved_to.clone(),
        missing: finding.missing,
        changed_by: match finding.standing {
            Standing::Broken => changed_by(checkout, &finding.anchor),
            _ => None,
        },
        now: finding.now.clone().filter(is_fit_to_send),
    };
    let mentions = memories.iter().flat_map(|memory| {
        let mut held =
            Vec::from_iter(memory.mentions.iter().filter(|path| tree.has_file(path)).cloned());
        if memory.kind == Kind::Document && held.len() > MAX_FILES_OF_A_DOCUMENT {
            held.clear();
        }
        held.into_iter().map(|path| AnchorResult {
            id: memory.id.clone(),
            key: String::new(),
            standing: Standing::Mentioned,
            path: Some(path),
            missing: None,
            now: None,
            changed_by: None,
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

fn has_broken_anchor(tree: &Tree, anchors: &[Anchor]) -> Result<bool> {
    let verdicts = tree.verdicts(&Vec::from_iter(anchors))?;
    Ok(verdicts.iter().any(|verdict| matches!(verdict, Verdict::Gone { .. })))
}

fn findings<'a>(
    tree: &Tree,
    anchors: impl Iterator<Item = (&'a Anchored, &'a Anchor)>,
) -> Result<Vec<Finding>> {
    let (memories, anchors): (Vec<&Anchored>, Vec<&Anchor>) = anchors.unzip();
    let verdicts = tree.verdicts(&anchors)?;
    let mut found = Vec::new();
    for (memory, anchor, verdict) in izip!(memories, anchors, verdicts) {
        let mut finding = Finding::holding(memory, anchor);
        match verdict {
            Verdict::Unknown => continue,
            Verdict::Holds => {}
            Verdict::Moved(path) => {
                finding.standing = Standing::Moved;
                finding.moved_to = Some(path);
            }
            Verdict::Gone { missing, now } => {
                finding.standing = if memory.seen.contains(&anchor.key()) {
                    Standing::Broken
                } else {
                    Standing::Pending
                };
                finding.missing = Some(missing);
                finding.now = now;
                for proposal in &memory.proposals {
                    if proposal.retires || !has_broken_anchor(tree, &proposal.anchors)? {
                        finding.mended_by = Some(proposal.id.clone());
                    }
                }
            }
        }
        found.push(finding);
    }
    Ok(found)
}

/// Returns what a change since `fork` does to the memories about the files in `touched`. Anyone who
/// reads the pull request reads these, so they hold confirmed team memories only.
pub fn for_change(
    checkout: &Checkout,
    tree: &Tree,
    memories: &[Anchored],
    fork: &str,
    touched: &[String],
) -> Result<Vec<Finding>> {
    // The change has rewritten or deleted these, so their files say how they stand.
    let is_in_the_change =
        |memory: &&Anchored| memory.file.iter().any(|file| touched.contains(file));
    let shared = memories
        .iter()
        .filter(|it| it.status == Status::Confirmed && it.visibility == Visibility::Team);
    let covered = Paths::new(touched);
    let anchors = anchors_of(shared.filter(|memory| !is_in_the_change(memory)));
    let mut found =
        findings(tree, anchors.filter(|(_, anchor)| covered.cover(&anchor.path).is_some()))?;
    // What did not hold before this change is not its doing.
    found.retain(|finding| {
        let file = finding.anchor.file();
        let before = || checkout.git(&["cat-file", "-p", &format!("{fork}:{file}")]);
        finding.missing.is_none()
            || paths::glob(&finding.anchor.path).is_some()
            || before().is_some_and(|text| Source::new(&file, &text).has(&finding.anchor))
    });

    // The memory files that the change writes are tested as it leaves them.
    let files = MemoryFiles { checkout: checkout.clone() };
    let changed = touched.iter().filter(|path| is_memory_file(path) && tree.has_file(path));
    let changed = Vec::from_iter(changed.filter_map(|path| files.anchored(path)));
    let own = findings(tree, anchors_of(changed.iter()))?.into_iter();
    found.extend(own.filter(|finding| finding.standing != Standing::Holds));
    for finding in found.iter_mut().filter(|finding| finding.missing.is_some()) {
        finding.standing = Standing::Broken;
    }
    Ok(found)
}
