//! Lists anchors for a pipeline, and applies what it found.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use teamlore_core::{
    Result,
    activity::events::EventKind,
    code::anchors::{
        AnchorList, AnchorResult, Anchored, ListAnchors, ReportAnchors, Reported, Standing,
    },
    id::{MemoryId, ProjectId},
    limits,
    memories::{
        Anchor, Change, Kind, Missing, ProjectScope, Stale, State, Status,
        changes::{Action, ChangeSet, Step},
    },
    page::PageRequest,
    text::{paths, shorten},
};
use teamlore_store::{CheckedAnchor, CheckedCommit, Listed, VersionCause};

use crate::{
    app::context::Context,
    memories::changes::Changes,
    projects::{self, name_a_project},
};

/// The most memories that one report gives new anchors. Each gets a new version, while the org's other
/// changes wait. The next report does the rest.
const MAX_NEWLY_ANCHORED: usize = 200;
const LISTED_CHARS: usize = 1_000;

/// Returns the paths in a memory's text that could become new anchors.
fn new_mentions(memory: &Anchored) -> Vec<String> {
    // A new version would put its proposals out of date.
    if !memory.proposals.is_empty() {
        return Vec::new();
    }
    let is_confirmed_document = memory.kind == Kind::Document && memory.status == Status::Confirmed;
    if !Kind::short().contains(&memory.kind) && !is_confirmed_document {
        return Vec::new();
    }
    let is_new = |path: &String| {
        // One that was seen and is no anchor now was removed by a person.
        !memory.seen.contains(&Anchor { path: path.clone(), quote: None }.key())
            && memory.anchors.iter().all(|anchor| paths::bare(&anchor.path) != *path)
    };
    paths::mentioned(&memory.content).into_iter().filter(is_new).collect()
}

pub(crate) async fn list(cx: Context, input: ListAnchors) -> Result<AnchorList> {
    let page_request = PageRequest::new(input.cursor.as_deref(), input.limit)?;
    let mut tx = cx.begin().await?;
    let project = match projects::scope_to_list(&cx, &mut tx, &input.project).await? {
        ProjectScope::Project(project) => project,
        // Nothing has been stored for this repository yet.
        ProjectScope::OrgWide => return Ok(AnchorList::default()),
        _ => return Err(name_a_project()),
    };
    let mut list = AnchorList::default();
    let mut listed = Listed::All;
    if !input.ids.is_empty() {
        listed = Listed::Only(input.ids);
    } else if input.only_warning {
        listed = Listed::Warning;
    } else if !input.paths.is_empty() {
        listed = Listed::About(&input.paths);
    } else {
        let checked = tx.anchors().checked_commit(&project).await?;
        let facts = tx.anchors().listing_facts(&project).await?;
        let checked_event = checked.as_ref().and_then(|checked| checked.checked_event);
        if facts.is_large
            && let Some(paths) = &input.changed_paths
            && let Some(event) = checked_event
        {
            listed = Listed::ChangedSince(event, paths);
            list.is_partial = true;
        }
        list.last_event = facts.last_event;
        list.checked_commit = checked.map(|checked| checked.commit);
        let files = tx.origins().followed_files(&project).await?;
        list.imported_files = files.into_iter().map(|file| file.path).dedup().collect();
    }
    let page = tx.anchors().memories_in(&project, listed, page_request).await?;
    let page = page.map(|memory| Anchored {
        mentions: new_mentions(&memory),
        content: shorten(&memory.content, LISTED_CHARS),
        ..memory
    });
    Ok(AnchorList { items: page.items, next_cursor: page.next_cursor, ..list })
}

pub(crate) async fn report(cx: Context, input: ReportAnchors) -> Result<Reported> {
    let mut changes = Changes::begin(&cx).await?;
    let tx = &mut changes.tx;
    let project = projects::project_to_report(&cx, tx, &input.project, &input.branch).await?.id;
    if let Some(last) = tx.anchors().checked_commit(&project).await?
        && input.reported_commit().is_older_than(&last.commit, last.committed_at)
    {
        return Ok(Reported { outdated: true, ..Reported::default() });
    }
    let stale_before = tx.anchors().stale_in(&project).await?;
    let mut reported = save_results(&mut changes, &project, &input).await?;

    let tx = &mut changes.tx;
    let is_complete = reported.reanchored.len() < MAX_NEWLY_ANCHORED;
    let checked = CheckedCommit {
        commit: input.commit.clone(),
        committed_at: input.committed_at,
        checked_event: if is_complete { input.checked_event } else { None },
    };
    tx.anchors().save_checked_commit(&project, &checked, input.branch.as_deref()).await?;

    let stale_now = tx.anchors().stale_in(&project).await?;
    reported.became_stale = difference(&stale_now, &stale_before);
    reported.recovered = difference(&stale_before, &stale_now);
    tx.anchors().record_events(&reported.became_stale, EventKind::MemoryStale).await?;
    tx.anchors().record_events(&reported.recovered, EventKind::MemoryRecovered).await?;
    tx.anchors().record_events(&reported.arrived, EventKind::MemoryArrived).await?;
    changes.commit().await?;
    Ok(reported)
}

fn difference(ids: &[MemoryId], without: &[MemoryId]) -> Vec<MemoryId> {
    ids.iter().filter(|id| !without.contains(id)).cloned().collect()
}

/// Saves what the report found of each anchor. Fills in `reanchored` and `arrived` of the reply.
async fn save_results(
    changes: &mut Changes<'_>,
    project: &ProjectId,
    input: &ReportAnchors,
) -> Result<Reported> {
    let now = changes.tx.now();
    let reason = format!("The code at commit {}.", input.commit);
    let mut by_memory = BTreeMap::<&MemoryId, Vec<&AnchorResult>>::new();
    for result in &input.results {
        by_memory.entry(&result.id).or_default().push(result);
    }
    let ids = Vec::from_iter(by_memory.keys().map(|&id| id.clone()));

    let mut reported = Reported::default();
    for group in ids.chunks(limits::LIST_ITEMS) {
        let listed = Listed::Only(group.to_vec());
        let page_request = PageRequest::new(None, Some(limits::PAGE_ITEMS))?;
        let memories = changes.tx.anchors().memories_in(project, listed, page_request).await?;
        let mut checked = Vec::new();
        let mut holding = Vec::new();
        for memory in memories.items {
            let results = &by_memory[&memory.id];
            let may_add = reported.reanchored.len() < MAX_NEWLY_ANCHORED;
            let (anchors, checked_anchors) =
                anchors_after(&memory, results, &input.commit, now, may_add);
            checked.extend(checked_anchors);
            if has_reached_default_branch(&memory, results) {
                holding.push(memory.id.clone());
            }
            if anchors != memory.anchors {
                // This is the one change to confirmed knowledge that needs no review.
                let before = changes.tx.memories().get(&memory.id).await?;
                let after = State { anchors, ..before.state.clone() };
                let change_set = ChangeSet::of(Action::Edit, Step::new(before, after));
                let cause = VersionCause::new(Change::Reanchored, Some(&reason));
                changes.apply(&change_set, cause).await?;
                reported.reanchored.push(memory.id);
            }
        }
        changes.tx.anchors().save_checked(&checked).await?;
        reported.arrived.extend(changes.tx.branches().release(&holding).await?);
    }
    Ok(reported)
}

/// Whether some of the memory's anchors were tested, and each of those holds now or has held before.
/// An anchor with no result is one that the checkout could not test.
fn has_reached_default_branch(memory: &Anchored, results: &[&AnchorResult]) -> bool {
    let mut tested = results.to_vec();
    tested.retain(|result| memory.anchors.iter().any(|anchor| anchor.key() == result.key));
    let has_held = |result: &AnchorResult| {
        matches!(result.standing, Standing::Holds | Standing::Moved)
            || memory.seen.contains(&result.key)
    };
    !tested.is_empty() && tested.into_iter().all(has_held)
}

/// Returns the memory's anchors after these results, and what to record of each anchor that was tested.
fn anchors_after(
    memory: &Anchored,
    results: &[&AnchorResult],
    commit: &str,
    checked_at: DateTime<Utc>,
    may_add: bool,
) -> (Vec<Anchor>, Vec<CheckedAnchor>) {
    let mut anchors = memory.anchors.clone();
    let mut checked_anchors = Vec::new();
    for result in results {
        let index = memory.anchors.iter().position(|anchor| anchor.key() == result.key);
        let at_new_path = result.path.clone().and_then(|path| {
            let quote = index.and_then(|index| anchors[index].quote.clone());
            let anchor = Anchor { path, quote };
            anchor.check().is_ok().then_some(anchor)
        });
        let (anchor, broken) = match (result.standing, index, at_new_path) {
            (Standing::Holds, Some(index), _) => (anchors[index].clone(), None),
            (Standing::Broken, Some(index), _) if memory.seen.contains(&result.key) => {
                let stale = Stale {
                    path: anchors[index].path.clone(),
                    missing: result.missing.unwrap_or(Missing::Quote),
                    commit: commit.into(),
                    since: checked_at,
                    changed_by: result.changed_by.clone(),
                };
                (anchors[index].clone(), Some(stale))
            }
            (Standing::Moved, Some(index), Some(moved)) => {
                anchors[index] = moved.clone();
                (moved, None)
            }
            (Standing::Mentioned, None, Some(new))
                if may_add
                    && anchors.len() < limits::ANCHORS
                    && new_mentions(memory).contains(&new.path)
                    && !anchors.contains(&new) =>
            {
                anchors.push(new.clone());
                (new, None)
            }
            _ => continue,
        };
        let lines_now = if broken.is_some() { result.now.clone() } else { None };
        checked_anchors.push(CheckedAnchor {
            memory_id: memory.id.clone(),
            key: anchor.key(),
            anchor,
            broken,
            now: lines_now,
        });
    }
    (anchors, checked_anchors)
}
