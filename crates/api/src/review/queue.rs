//! Showing the queue. A page takes the same number of queries however long it is.

use std::collections::HashMap;

use chrono::DateTime;
use teamlore_core::{
    Result,
    code::files,
    id::MemoryId,
    limits,
    memories::{
        Filter, Memory, Neighbour, State, Status,
        changes::{Proposal, diff},
    },
    page::{Page, PageRequest},
    review::{CountQueue, Group, ItemType, QueueHealth, QueueItem, ReviewQueue, conflicts},
    search::recall::{Embedding, embedding_input, rounded},
};
use teamlore_store::{NeighbourQuery, OrgTx, Waiting};

use crate::{
    app::{context::Context, embedder::Role},
    memories::neighbours,
    projects,
};

const PAGE: u32 = 25;
const NEAR: f32 = 0.5;
const MAX_NEIGHBOURS: usize = 3;
const MAX_COMPARED: usize = 10;

/// An item, and the new words that it proposes.
type ItemWithState = (QueueItem, Option<State>);

pub(crate) async fn count(cx: Context, CountQueue(queue): CountQueue) -> Result<QueueHealth> {
    let mut tx = cx.begin().await?;
    let project_scope = projects::scope_to_list(&cx, &mut tx, &queue.project).await?;
    tx.queue().count(&queue, project_scope).await
}

pub(crate) async fn queue(cx: Context, input: ReviewQueue) -> Result<Page<QueueItem>> {
    // A cursor is the last item's rank, and when the first page was read.
    let cursor = input.cursor.as_deref().unwrap_or_default();
    let (rank, started) = cursor.split_once('.').unwrap_or((cursor, ""));
    let started = started.parse().ok().and_then(DateTime::from_timestamp_micros);
    let page_request = PageRequest::new(Some(rank), input.limit.or(Some(PAGE)))?;
    let indexer = cx.indexer();
    indexer.calibrate().await;
    let mut tx = cx.begin().await?;
    let project_scope = projects::scope_to_list(&cx, &mut tx, &input.project).await?;
    let Page { items: waiting, next_cursor } =
        tx.queue().list(&input, project_scope, started, page_request).await?;
    let started = started.unwrap_or(tx.now()).timestamp_micros();
    let next_cursor = next_cursor.map(|rank| format!("{rank}.{started}"));
    let items = describe(&cx, &mut tx, &waiting).await?;
    let stored =
        indexer.stored(&mut tx, &Vec::from_iter(waiting.iter().map(|it| &it.memory_id))).await?;
    drop(tx);
    Ok(Page { items: with_neighbours(&cx, items, &stored).await?, next_cursor })
}

async fn describe(cx: &Context, tx: &mut OrgTx, waiting: &[Waiting]) -> Result<Vec<ItemWithState>> {
    let ids = Vec::from_iter(waiting.iter().map(|it| &it.memory_id));
    let memories = tx.memories().by_id(&ids, limits::CONTENT_CHARS).await?;
    let others = Vec::from_iter(
        memories.values().flat_map(|it| it.supersedes.iter().chain(&it.conflicts_with)),
    );
    let others = tx.memories().by_id(&others, limits::NOTE_CHARS).await?;
    let groups = tx.origins().groups(&ids).await?;
    let (merged, drafts) = tx
        .reported_files()
        .merged_among(&Vec::from_iter(waiting.iter().map(|it| it.id.as_str())))
        .await?;
    let merged_group = Group { id: files::MERGED_GROUP.into(), path: files::FOLDER.into(), drafts };
    let all_details = tx.queue().details_of_each(&ids).await?;
    let baselines = tx
        .history()
        .baselines(&Vec::from_iter(memories.values().filter(|it| it.version > 1).map(|it| &it.id)))
        .await?;
    let proposals = waiting.iter().filter(|it| it.item_type == ItemType::Proposal);
    let proposals =
        tx.proposals().by_id(&Vec::from_iter(proposals.map(|it| it.id.as_str()))).await?;

    let item = |waiting: &Waiting| {
        let memory = memories.get(&waiting.memory_id)?;
        let details = all_details.get(&waiting.memory_id)?.clone();
        let baseline =
            baselines.iter().find(|it| it.id == memory.id && waiting.item_type == ItemType::Draft);
        let item = QueueItem {
            id: waiting.id.clone(),
            item_type: waiting.item_type,
            version: memory.version,
            proposal: None,
            group: merged
                .contains(&waiting.id)
                .then_some(&merged_group)
                .or(groups.get(&memory.id))
                .cloned(),
            diff: baseline
                .map(|it| diff(Some(&it.state), &memory.state))
                .filter(|it| !it.is_empty()),
            author: Some(memory.author.clone()),
            neighbours: Vec::new(),
            conflicts: neighbours::conflicts_in(&details, &others),
            supersedes: memory
                .supersedes
                .iter()
                .filter_map(|id| Some(Neighbour::of(others.get(id)?, None, None)))
                .collect(),
            broken_anchors: details.broken_anchors,
            holding_anchors: details.holding_anchors,
            objections: details.objections,
            votes: details.votes,
            approvals_needed: cx.actor.policy.approvals_needed,
            recall_count: memory.recall_count,
            created_at: memory.created_at,
            memory: memory.clone(),
        };
        match waiting.item_type {
            ItemType::Proposal => proposals
                .iter()
                .find(|it| it.0.id.as_str() == waiting.id)
                .cloned()
                .map(|(proposal, after)| proposed(item, proposal, after)),
            _ => Some((item, None)),
        }
    };
    Ok(waiting.iter().filter_map(item).collect())
}

fn proposed(item: QueueItem, proposal: Proposal, after: Option<State>) -> ItemWithState {
    let rewords = proposal.targets[0].diff.lines().any(|line| line.starts_with('+'));
    let diff = Some(proposal.diff());
    let author = proposal.author.clone();
    let votes = proposal.votes.clone();
    (
        QueueItem {
            diff,
            author,
            votes,
            created_at: proposal.created_at,
            proposal: Some(proposal),
            ..item
        },
        after.filter(|_| rewords),
    )
}

/// A proposal with new words gets the neighbours and conflicts that those would have.
async fn with_neighbours(
    cx: &Context,
    mut items: Vec<ItemWithState>,
    stored: &HashMap<MemoryId, Embedding>,
) -> Result<Vec<QueueItem>> {
    let mut places = Vec::new();
    let mut probes = Vec::new();
    for (at, (QueueItem { memory, .. }, after)) in items.iter().enumerate() {
        let probe = match after {
            Some(after) => {
                let filter = Filter::around(&Memory { state: after.clone(), ..memory.clone() });
                let text =
                    embedding_input(after.title.as_deref().unwrap_or_default(), &after.content);
                cx.indexer().one(&text, Role::Passage).await.map(|embedding| NeighbourQuery {
                    filter,
                    embedding,
                    limit: MAX_COMPARED,
                })
            }
            None => {
                let filter = Filter { status: Some(Status::Confirmed), ..Filter::around(memory) };
                stored.get(&memory.id).cloned().map(|embedding| NeighbourQuery {
                    filter,
                    embedding,
                    limit: MAX_NEIGHBOURS,
                })
            }
        };
        places.extend(probe.is_some().then_some(at));
        probes.extend(probe);
    }
    let mut tx = cx.begin().await?;
    let mut nearest = tx.search().nearest_to_each(&probes).await?;
    nearest.iter_mut().for_each(|found| found.retain(|it| it.1 >= NEAR));
    let others = tx
        .memories()
        .by_id(&Vec::from_iter(nearest.iter().flatten().map(|it| &it.0)), limits::CONTENT_CHARS)
        .await?;

    for (at, found) in places.into_iter().zip(&nearest) {
        let (item, after) = &mut items[at];
        item.conflicts.retain(|_| after.is_none());
        let is_target = |id: &MemoryId| {
            after.is_some() && item.proposal.iter().flat_map(Proposal::existing).any(|it| it == id)
        };
        for (other, cosine) in found
            .iter()
            .filter(|it| !is_target(&it.0))
            .filter_map(|(id, cosine)| Some((others.get(id)?, *cosine)))
        {
            let near = |reason| Neighbour::of(other, Some(rounded(cosine)), reason);
            item.conflicts.extend(
                after
                    .as_ref()
                    .and_then(|after| conflicts::between(after, &other.state))
                    .map(|it| near(Some(it))),
            );
            if other.state.status == Status::Confirmed && item.neighbours.len() < MAX_NEIGHBOURS {
                item.neighbours.push(near(None));
            }
        }
    }
    Ok(items.into_iter().map(|(item, _)| item).collect())
}
