//! The memories around a new or changed one: which are linked to it, which it contradicts, and which
//! it may replace or repeat.

use std::collections::HashMap;

use chrono::TimeDelta;
use itertools::Itertools;
use teamlore_core::{
    Result,
    id::{MemoryId, OrgId},
    limits,
    memories::{
        Filter, Kind, Liveness, Memory, Neighbour, Status,
        links::{Link, LinkKind},
        reconcile::{self, MIN_SIMILARITY},
    },
    policy::Policy,
    review::conflicts,
    search::{
        recall::{Embedding, rounded},
        vectors::Scale,
    },
};
use teamlore_store::{NeighbourQuery, OrgTx, ReviewDetails};

use crate::App;

const MAX_COMPARED: usize = 10;
const MAX_LINKED: usize = 3;
const MAX_SIMILAR: usize = 5;
const SIMILAR: f32 = 0.6;

/// Returns up to `limit` memories with a similarity of at least `min_similarity`, the closest first.
pub(crate) async fn closest(
    tx: &mut OrgTx,
    filter: &Filter,
    embedding: &Embedding,
    min_similarity: f32,
    limit: usize,
) -> Result<Vec<(Memory, f32)>> {
    let probe = NeighbourQuery { filter: filter.clone(), embedding: embedding.clone(), limit };
    let mut nearest = tx.search().nearest(&probe).await?;
    nearest.retain(|&(_, similarity)| similarity >= min_similarity);
    let ids: Vec<&MemoryId> = nearest.iter().map(|(id, _)| id).collect();
    let mut memories = tx.memories().by_id(&ids, limits::CONTENT_CHARS).await?;
    Ok(nearest
        .iter()
        .filter_map(|(id, similarity)| Some((memories.remove(id)?, *similarity)))
        .collect())
}

pub(crate) async fn neighbours(
    tx: &mut OrgTx,
    filter: &Filter,
    embedding: &Embedding,
    min_similarity: f32,
    limit: usize,
) -> Result<Vec<Neighbour>> {
    let closest = closest(tx, filter, embedding, min_similarity, limit).await?;
    Ok(closest
        .iter()
        .map(|(memory, similarity)| Neighbour::of(memory, Some(rounded(*similarity)), None))
        .collect())
}

#[derive(Default)]
pub(crate) struct Neighbours {
    /// Similar memories, including rejected and retired ones.
    pub similar: Vec<Neighbour>,
    pub conflicts: Vec<Neighbour>,
    /// What it may replace or repeat.
    pub candidates: Vec<Neighbour>,
}

fn live_around(memory: &Memory) -> Filter {
    Filter { seen_by: Some(memory.author.member.clone()), ..Filter::around(memory) }
}

/// Returns the closest memories, live or not. If those may have crowded out short live ones, or
/// confirmed ones, the closest of these are added.
async fn around(
    tx: &mut OrgTx,
    memory: &Memory,
    embedding: &Embedding,
    min_similarity: f32,
) -> Result<Vec<(Memory, f32)>> {
    let live = live_around(memory);
    // A text that the model cannot read is similar to nothing, but may still conflict word for word.
    let min_similarity = if embedding.scale == Scale::UNREADABLE { 0.0 } else { min_similarity };
    let live_or_not = Filter { liveness: Liveness::Any, ..live.clone() };
    let mut found = closest(tx, &live_or_not, embedding, min_similarity, MAX_COMPARED).await?;

    // Documents, drafts or what is retired can fill the list.
    let is_crowded = found.last().is_some_and(|(last, similarity)| {
        !last.is_short() || (found.len() == MAX_COMPARED && *similarity >= SIMILAR)
    });
    let short = Filter { kinds: Some(Kind::short()), ..live };
    let confirmed = Filter { status: Some(Status::Confirmed), ..short.clone() };
    for filter in [short, confirmed] {
        let now = tx.now();
        let hides_some =
            !found.iter().take(MAX_COMPARED).all(|(other, _)| filter.matches(other, now));
        if is_crowded && hides_some && tx.search().may_find_any(&filter).await? {
            found.extend(closest(tx, &filter, embedding, min_similarity, MAX_COMPARED).await?);
        }
    }
    Ok(found.into_iter().unique_by(|(other, _)| other.id.clone()).collect())
}

async fn with_shared_anchor(
    tx: &mut OrgTx,
    memory: &Memory,
    embedding: &Embedding,
) -> Result<Vec<(Memory, f32)>> {
    if memory.state.anchors.is_empty() {
        return Ok(Vec::new());
    }
    let filter = live_around(memory);
    let mut anchored = tx.briefing().anchored(&filter).await?;
    anchored.retain(|other| reconcile::share_an_anchor(&memory.state, &other.paths));
    if anchored.is_empty() {
        return Ok(Vec::new());
    }
    let only = Some(anchored.into_iter().map(|other| other.id).collect());
    closest(tx, &Filter { only, ..filter }, embedding, 0.0, MAX_COMPARED).await
}

async fn mark_conflicts(
    tx: &mut OrgTx,
    memory: &Memory,
    others: &[(Memory, f32)],
) -> Result<Vec<Neighbour>> {
    let mut conflicts = Vec::new();
    for (other, similarity) in others.iter().filter(|(other, _)| other.state.is_live()) {
        let Some(note) = conflicts::between(&memory.state, &other.state) else { continue };
        let similarity = Some(rounded(*similarity));
        let link = Link::new(&memory.id, LinkKind::Contradicts, &other.id, tx.now());
        tx.links().insert(&Link { similarity, note: Some(note.clone()), ..link }).await?;
        conflicts.push(Neighbour::of(other, similarity, Some(note)));
    }
    Ok(conflicts)
}

/// Looks for conflicts again. Two memories that were stored at the same moment did not see each other.
pub(crate) async fn check_for_conflicts(
    tx: &mut OrgTx,
    memory: &Memory,
    embedding: &Embedding,
) -> Result<()> {
    let others = around(tx, memory, embedding, SIMILAR).await?;
    mark_conflicts(tx, memory, &others).await?;
    Ok(())
}

/// Links a memory to its closest, and records which of them it contradicts.
pub(crate) async fn relate(
    tx: &mut OrgTx,
    memory: &Memory,
    embedding: &Embedding,
    policy: &Policy,
) -> Result<Neighbours> {
    let min_similarity = MIN_SIMILARITY.min(policy.link_similarity as f32);
    let others = around(tx, memory, embedding, min_similarity).await?;
    let mut found = Neighbours::default();
    let similar = others.iter().filter(|(_, similarity)| *similarity >= SIMILAR);
    for (other, similarity) in similar.take(MAX_SIMILAR) {
        let why_removed = tx.memories().reason_for_removal(other).await?;
        found.similar.push(Neighbour::of(other, Some(rounded(*similarity)), why_removed));
    }
    let close = others.iter().filter(|(other, similarity)| {
        other.state.is_live() && rounded(*similarity) >= policy.link_similarity
    });
    for (other, similarity) in close.take(MAX_LINKED) {
        let link = Link::new(&memory.id, LinkKind::Related, &other.id, tx.now());
        tx.links().insert(&Link { similarity: Some(rounded(*similarity)), ..link }).await?;
    }
    found.conflicts = mark_conflicts(tx, memory, &others).await?;

    if memory.is_short() {
        let anchored = with_shared_anchor(tx, memory, embedding).await?;
        let possible = others.iter().chain(&anchored).unique_by(|(other, _)| &other.id);
        let shown = |(other, similarity): &(Memory, f32)| {
            Neighbour::of(other, Some(rounded(*similarity)), None)
        };
        found.candidates =
            reconcile::candidates(&memory.state, possible).into_iter().map(shown).collect();
    }
    Ok(found)
}

pub(crate) async fn conflicts_of(tx: &mut OrgTx, memory: &Memory) -> Result<Vec<Neighbour>> {
    if memory.conflicts_with.is_empty() {
        return Ok(Vec::new());
    }
    let others =
        tx.memories().by_id(&Vec::from_iter(&memory.conflicts_with), limits::NOTE_CHARS).await?;
    Ok(conflicts_in(&tx.queue().details(&memory.id).await?, &others))
}

pub(crate) fn conflicts_in(
    details: &ReviewDetails,
    memories: &HashMap<MemoryId, Memory>,
) -> Vec<Neighbour> {
    let mut neighbours = Vec::new();
    for conflict in &details.conflicts {
        if let Some(other) = memories.get(&conflict.other_id) {
            neighbours.push(Neighbour::of(other, conflict.similarity, conflict.note.clone()));
        }
    }
    neighbours
}

/// Withdraws the conflicts that an earlier release raised and today's rule would not, unless someone has acted on them.
pub(crate) async fn withdraw_false_alarms(app: &App, org: OrgId) -> Result<Option<TimeDelta>> {
    // Most orgs have none, and need not wait for the write lock.
    if app.begin(org).await?.links().untouched_conflicts().await?.is_empty() {
        return Ok(None);
    }
    let mut tx = app.begin_write(org).await?;
    for links in tx.links().untouched_conflicts().await?.chunks(limits::LIST_ITEMS) {
        let ids = Vec::from_iter(links.iter().flat_map(|link| [&link.from, &link.to]));
        let memories = tx.memories().by_id(&ids, limits::CONTENT_CHARS).await?;
        for link in links {
            if let Some(from) = memories.get(&link.from)
                && let Some(to) = memories.get(&link.to)
                && conflicts::between(&from.state, &to.state).is_none()
            {
                tx.links().withdraw_conflict(link).await?;
            }
        }
    }
    tx.commit().await?;
    Ok(None)
}
