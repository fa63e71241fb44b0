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

const DEFAULT_LIMIT: u32 = 25;
const MIN_SIMILARITY: f32 = 0.5;
const MAX_NEIGHBOURS: usize = 3;
const MAX_COMPARED: usize = 10;

struct DescribedItem {
    item: QueueItem,
    /// The state that it proposes, if that has new words.
    reworded: Option<State>,
}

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
    let page_request = PageRequest::new(Some(rank), input.limit.or(Some(DEFAULT_LIMIT)))?;
    let indexer = cx.indexer();
    indexer.calibrate().await;
    let mut tx = cx.begin().await?;
    let project_scope = projects::scope_to_list(&cx, &mut tx, &input.project).await?;
    let Page { items: waiting, next_cursor } =
        tx.queue().list(&input, project_scope, started, page_request).await?;
    let started = started.unwrap_or(tx.now()).timestamp_micros();
    let next_cursor = next_cursor.map(|rank| format!("{rank}.{started}"));
    let items = describe(&cx, &mut tx, &waiting).await?;
    let ids = Vec::from_iter(waiting.iter().map(|waiting| &waiting.memory_id));
    let stored = indexer.stored(&mut tx, &ids).await?;
    drop(tx);
    Ok(Page { items: with_neighbours(&cx, items, &stored).await?, next_cursor })
}

async fn describe(cx: &Context, tx: &mut OrgTx, waiting: &[Waiting]) -> Result<Vec<DescribedItem>> {
    let ids = Vec::from_iter(waiting.iter().map(|waiting| &waiting.memory_id));
    let memories = tx.memories().by_id(&ids, limits::CONTENT_CHARS).await?;
    let other_ids = Vec::from_iter(
        memories.values().flat_map(|memory| memory.supersedes.iter().chain(&memory.conflicts_with)),
    );
    let others = tx.memories().by_id(&other_ids, limits::NOTE_CHARS).await?;
    let groups = tx.origins().groups(&ids).await?;
    let item_ids = Vec::from_iter(waiting.iter().map(|waiting| waiting.id.as_str()));
    let merged = tx.reported_files().merged_among(&item_ids).await?;
    let merged_group =
        Group { id: files::MERGED_GROUP.into(), path: files::FOLDER.into(), drafts: merged.drafts };
    let all_details = tx.queue().details_of_each(&ids).await?;
    let edited = memories.values().filter(|memory| memory.version > 1);
    let edited_ids = Vec::from_iter(edited.map(|memory| &memory.id));
    let baselines = tx.history().baselines(&edited_ids).await?;
    let proposals = waiting.iter().filter(|waiting| waiting.item_type == ItemType::Proposal);
    let proposal_ids = Vec::from_iter(proposals.map(|waiting| waiting.id.as_str()));
    let proposals = tx.proposals().by_id(&proposal_ids).await?;

    let describe_one = |waiting: &Waiting| {
        let memory = memories.get(&waiting.memory_id)?;
        let details = all_details.get(&waiting.memory_id)?.clone();
        let group = if merged.ids.contains(&waiting.id) {
            Some(&merged_group)
        } else {
            groups.get(&memory.id)
        };
        let is_draft = waiting.item_type == ItemType::Draft;
        let baseline = baselines.iter().find(|baseline| is_draft && baseline.id == memory.id);
        let draft_diff = baseline.map(|baseline| diff(Some(&baseline.state), &memory.state));
        let item = QueueItem {
            id: waiting.id.clone(),
            item_type: waiting.item_type,
            version: memory.version,
            proposal: None,
            group: group.cloned(),
            diff: draft_diff.filter(|diff| !diff.is_empty()),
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
        if waiting.item_type != ItemType::Proposal {
            return Some(DescribedItem { item, reworded: None });
        }
        let (proposal, after) =
            proposals.iter().find(|(proposal, _)| proposal.id.as_str() == waiting.id)?;
        Some(with_proposal(item, proposal.clone(), after.clone()))
    };
    Ok(waiting.iter().filter_map(describe_one).collect())
}

fn with_proposal(item: QueueItem, proposal: Proposal, after: Option<State>) -> DescribedItem {
    let adds_words = proposal.targets[0].diff.lines().any(|line| line.starts_with('+'));
    let item = QueueItem {
        diff: Some(proposal.diff()),
        author: proposal.author.clone(),
        votes: proposal.votes.clone(),
        created_at: proposal.created_at,
        proposal: Some(proposal),
        ..item
    };
    DescribedItem { item, reworded: if adds_words { after } else { None } }
}

/// A proposal with new words gets the neighbours and conflicts that those would have.
async fn with_neighbours(
    cx: &Context,
    mut items: Vec<DescribedItem>,
    stored: &HashMap<MemoryId, Embedding>,
) -> Result<Vec<QueueItem>> {
    let mut searched_items = Vec::new();
    let mut queries = Vec::new();
    for item in &mut items {
        if let Some(query) = neighbour_query(cx, item, stored).await {
            searched_items.push(item);
            queries.push(query);
        }
    }
    let mut tx = cx.begin().await?;
    let mut nearest = tx.search().nearest_to_each(&queries).await?;
    for found in &mut nearest {
        found.retain(|&(_, similarity)| similarity >= MIN_SIMILARITY);
    }
    let ids = Vec::from_iter(nearest.iter().flatten().map(|(id, _)| id));
    let others = tx.memories().by_id(&ids, limits::CONTENT_CHARS).await?;

    for (item, found) in searched_items.into_iter().zip(&nearest) {
        add_neighbours(item, found, &others);
    }
    Ok(items.into_iter().map(|described| described.item).collect())
}

/// Returns `None` if there is no embedding to search with.
async fn neighbour_query(
    cx: &Context,
    DescribedItem { item, reworded }: &DescribedItem,
    stored: &HashMap<MemoryId, Embedding>,
) -> Option<NeighbourQuery> {
    let memory = &item.memory;
    let Some(state) = reworded else {
        let filter = Filter { status: Some(Status::Confirmed), ..Filter::around(memory) };
        let embedding = stored.get(&memory.id)?.clone();
        return Some(NeighbourQuery { filter, embedding, limit: MAX_NEIGHBOURS });
    };
    let filter = Filter::around(&Memory { state: state.clone(), ..memory.clone() });
    let text = embedding_input(state.title.as_deref().unwrap_or_default(), &state.content);
    let embedding = cx.indexer().one(&text, Role::Passage).await?;
    Some(NeighbourQuery { filter, embedding, limit: MAX_COMPARED })
}

fn add_neighbours(
    DescribedItem { item, reworded }: &mut DescribedItem,
    nearest: &[(MemoryId, f32)],
    memories: &HashMap<MemoryId, Memory>,
) {
    if reworded.is_some() {
        // These are the conflicts of the old words.
        item.conflicts.clear();
    }
    for (id, similarity) in nearest {
        let is_target =
            item.proposal.iter().flat_map(Proposal::existing).any(|target| target == id);
        if reworded.is_some() && is_target {
            continue;
        }
        let Some(other) = memories.get(id) else { continue };
        let similarity = Some(rounded(*similarity));
        if let Some(state) = reworded
            && let Some(note) = conflicts::between(state, &other.state)
        {
            item.conflicts.push(Neighbour::of(other, similarity, Some(note)));
        }
        if other.state.status == Status::Confirmed && item.neighbours.len() < MAX_NEIGHBOURS {
            item.neighbours.push(Neighbour::of(other, similarity, None));
        }
    }
}
