//! Lists anchors for a pipeline, and applies what it found.

use std::collections::BTreeMap;

use itertools::Itertools;
use teamlore_core::{
    Result,
    activity::events::EventKind,
    code::anchors::{
        AnchorList, AnchorResult, Anchored, ListAnchors, ReportAnchors, Reported, Standing,
    },
    id::MemoryId,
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

/// Each is a new version, made while the org's other changes wait. The next report goes on.
const MAX_NEWLY_ANCHORED: usize = 200;

fn mentions(memory: &Anchored) -> Vec<String> {
    let is_new = |path: &String| {
        // One that was seen and is no anchor now was removed by a person.
        !memory.seen.contains(&Anchor { path: path.clone(), quote: None }.key())
            && memory.anchors.iter().all(|it| paths::bare(&it.path) != *path)
    };
    // A new version would put its proposals out of date.
    let is_open = memory.proposals.is_empty()
        && (Kind::short().contains(&memory.kind)
            || memory.kind == Kind::Document && memory.status == Status::Confirmed);
    if is_open {
        paths::mentioned(&memory.content).into_iter().filter(is_new).collect()
    } else {
        Vec::new()
    }
}

pub(crate) async fn list(cx: Context, input: ListAnchors) -> Result<AnchorList> {
    let page_request = PageRequest::new(input.cursor.as_deref(), input.limit)?;
    let mut tx = cx.begin().await?;
    let project = match projects::scope_to_list(&cx, &mut tx, &input.project).await? {
        ProjectScope::Project(project) => project,
        ProjectScope::OrgWide => {
            return Ok(AnchorList::default());
        }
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
        let (last_event, is_large) = tx.anchors().last_event_and_is_large(&project).await?;
        let checked_event = checked.as_ref().and_then(|checked| checked.checked_event);
        if let (Some(paths), Some(event), true) = (&input.changed_paths, checked_event, is_large) {
            listed = Listed::ChangedSince(event, paths);
            list.is_partial = true;
        }
        list.last_event = last_event;
        list.checked_commit = checked.map(|checked| checked.commit);
        let files = tx.origins().followed_files(&project).await?;
        list.imported_files = files.into_iter().map(|file| file.path).dedup().collect();
    }
    let page = tx.anchors().memories_in(&project, listed, page_request).await?;
    let page = page.map(|it| Anchored {
        mentions: mentions(&it),
        content: shorten(&it.content, 1_000),
        ..it
    });
    Ok(AnchorList { items: page.items, next_cursor: page.next_cursor, ..list })
}

/// The memory's anchors after these results, and what was seen of them.
fn apply(
    memory: &Anchored,
    results: &[&AnchorResult],
    stale: impl Fn(&Anchor, Missing) -> Stale,
    may_add: bool,
) -> (Vec<Anchor>, Vec<CheckedAnchor>) {
    let mut anchors = memory.anchors.clone();
    let mut checked_anchors = Vec::new();
    for result in results {
        let known = memory.anchors.iter().position(|it| it.key() == result.key);
        let elsewhere = result
            .path
            .clone()
            .map(|path| Anchor { path, quote: known.and_then(|at| anchors[at].quote.clone()) });
        let (anchor, broken) =
            match (result.standing, known, elsewhere.filter(|it| it.check().is_ok())) {
                (Standing::Holds, Some(at), _) => (anchors[at].clone(), None),
                (Standing::Broken, Some(at), _) if memory.seen.contains(&result.key) => (
                    anchors[at].clone(),
                    Some(Stale {
                        changed_by: result.changed_by.clone(),
                        ..stale(&anchors[at], result.missing.unwrap_or(Missing::Quote))
                    }),
                ),
                (Standing::Moved, Some(at), Some(moved)) => {
                    anchors[at] = moved.clone();
                    (moved, None)
                }
                (Standing::Mentioned, None, Some(new))
                    if may_add
                        && anchors.len() < limits::ANCHORS
                        && mentions(memory).contains(&new.path)
                        && !anchors.contains(&new) =>
                {
                    anchors.push(new.clone());
                    (new, None)
                }
                _ => continue,
            };
        let now = result.now.clone().filter(|_| broken.is_some());
        checked_anchors.push(CheckedAnchor {
            memory_id: memory.id.clone(),
            key: anchor.key(),
            anchor,
            broken,
            now,
        });
    }
    (anchors, checked_anchors)
}

pub(crate) async fn report(cx: Context, input: ReportAnchors) -> Result<Reported> {
    let mut changes = Changes::begin(&cx).await?;
    let tx = &mut changes.tx;
    let project = projects::project_to_report(&cx, tx, &input.project, &input.branch).await?.id;
    let last = tx.anchors().checked_commit(&project).await?;
    if last
        .is_some_and(|last| input.reported_commit().is_older_than(&last.commit, last.committed_at))
    {
        return Ok(Reported { outdated: true, ..Reported::default() });
    }
    let stale_before = changes.tx.anchors().stale_in(&project).await?;
    let since = changes.tx.now();

    let mut results = BTreeMap::<&MemoryId, Vec<&AnchorResult>>::new();
    input.results.iter().for_each(|result| results.entry(&result.id).or_default().push(result));
    let mut reported = Reported::default();
    let reason = format!("The code at commit {}.", input.commit);
    for ids in Vec::from_iter(results.keys().map(|&id| id.clone())).chunks(limits::LIST_ITEMS) {
        let mut seen = Vec::new();
        let mut holding = Vec::new();
        for memory in changes
            .tx
            .anchors()
            .memories_in(
                &project,
                Listed::Only(ids.to_vec()),
                PageRequest::new(None, Some(limits::PAGE_ITEMS))?,
            )
            .await?
            .items
        {
            let stale = |anchor: &Anchor, missing| Stale {
                path: anchor.path.clone(),
                missing,
                commit: input.commit.clone(),
                since,
                changed_by: None,
            };
            let (anchors, checked_anchors) = apply(
                &memory,
                &results[&memory.id],
                stale,
                reported.reanchored.len() < MAX_NEWLY_ANCHORED,
            );
            // An anchor with no result is one that the checkout could not test.
            let has_held = |result: &&AnchorResult| {
                matches!(result.standing, Standing::Holds | Standing::Moved)
                    || memory.seen.contains(&result.key)
            };
            let is_current = |result: &&&AnchorResult| {
                memory.anchors.iter().any(|anchor| anchor.key() == result.key)
            };
            let tested = Vec::from_iter(results[&memory.id].iter().filter(is_current).copied());
            if !tested.is_empty() && tested.iter().all(has_held) {
                holding.push(memory.id.clone());
            }
            if anchors != memory.anchors {
                // The one change to confirmed knowledge that needs no review.
                let before = changes.tx.memories().get(&memory.id).await?;
                let after = State { anchors, ..before.state.clone() };
                changes
                    .apply(
                        &ChangeSet::of(Action::Edit, Step::new(before, after)),
                        VersionCause::new(Change::Reanchored, Some(&reason)),
                    )
                    .await?;
                reported.reanchored.push(memory.id);
            }
            seen.extend(checked_anchors);
        }
        changes.tx.anchors().save_checked(&seen).await?;
        reported.arrived.extend(changes.tx.anchors().release_from_branch(&holding).await?);
    }

    let checked = CheckedCommit {
        commit: input.commit.clone(),
        committed_at: input.committed_at,
        checked_event: input
            .checked_event
            .filter(|_| reported.reanchored.len() < MAX_NEWLY_ANCHORED),
    };
    changes.tx.anchors().save_checked_commit(&project, &checked, input.branch.as_deref()).await?;
    let stale_now = changes.tx.anchors().stale_in(&project).await?;
    let only_in = |ours: &[MemoryId], theirs: &[MemoryId]| {
        Vec::from_iter(ours.iter().filter(|id| !theirs.contains(id)).cloned())
    };
    (reported.became_stale, reported.recovered) =
        (only_in(&stale_now, &stale_before), only_in(&stale_before, &stale_now));
    changes.tx.anchors().record_staleness(&reported.became_stale, EventKind::MemoryStale).await?;
    changes.tx.anchors().record_staleness(&reported.recovered, EventKind::MemoryRecovered).await?;
    changes.tx.anchors().record_staleness(&reported.arrived, EventKind::MemoryArrived).await?;
    changes.commit().await?;
    Ok(reported)
}
