//! Links, neighbours and conflicts.

use std::collections::HashMap;

use teamlore_core::{
    Code, Error, Result,
    access::Scope,
    activity::events::EventKind,
    id::MemoryId,
    limits,
    memories::{
        Filter, Liveness, Memory, Neighbour,
        links::{CreateLink, Link, LinkKind, ListLinks, Nearness, RemoveLink, Similar},
    },
    page::{Page, PageRequest},
    policy::Policy,
    review::conflicts::{
        CLOSE_ENOUGH, {self},
    },
    search::recall::{Embedding, rounded},
};
use teamlore_store::{NeighbourQuery, OrgTx, ReviewDetails};

use crate::{app::context::Context, memories::changes::Changes};

const MAX_COMPARED: usize = 10;
const MAX_LINKED: usize = 3;
const MAX_SIMILAR: usize = 5;
const SIMILAR: f32 = 0.6;

/// Returns up to `limit` memories with a cosine of at least `floor`, the closest first.
pub(crate) async fn closest(
    tx: &mut OrgTx,
    filter: &Filter,
    embedding: &Embedding,
    floor: f32,
    limit: usize,
) -> Result<Vec<(Memory, f32)>> {
    let probe = NeighbourQuery { filter: filter.clone(), embedding: embedding.clone(), limit };
    let mut nearest = tx.nearest(&[probe]).await?.concat();
    nearest.retain(|&(_, cosine)| cosine >= floor);
    let ids: Vec<&MemoryId> = nearest.iter().map(|(id, _)| id).collect();
    let mut memories = tx.memories_by_id(&ids, limits::CONTENT_CHARS).await?;
    Ok(nearest.iter().filter_map(|(id, cosine)| Some((memories.remove(id)?, *cosine))).collect())
}

pub(crate) async fn neighbours(
    tx: &mut OrgTx,
    filter: &Filter,
    embedding: &Embedding,
    floor: f32,
    limit: usize,
) -> Result<Vec<Neighbour>> {
    let closest = closest(tx, filter, embedding, floor, limit).await?;
    Ok(closest
        .iter()
        .map(|(memory, cosine)| Neighbour::of(memory, Some(rounded(*cosine)), None))
        .collect())
}

#[derive(Default)]
pub(crate) struct Neighbours {
    /// Similar memories, including rejected and retired ones.
    pub similar: Vec<Neighbour>,
    pub conflicts: Vec<Neighbour>,
}

/// Links a memory to its closest, and records which of them it contradicts.
pub(crate) async fn relate(
    tx: &mut OrgTx,
    memory: &Memory,
    embedding: &Embedding,
    policy: &Policy,
) -> Result<Neighbours> {
    let filter = Filter {
        liveness: Liveness::Any,
        seen_by: Some(memory.author.member.clone()),
        ..Filter::around(memory)
    };
    let floor = SIMILAR.min(CLOSE_ENOUGH).min(policy.link_similarity as f32);
    let mut found = Neighbours::default();
    let mut linked = 0;
    for (other, cosine) in closest(tx, &filter, embedding, floor, MAX_COMPARED).await? {
        let similarity = Some(rounded(cosine));
        if cosine >= SIMILAR && found.similar.len() < MAX_SIMILAR {
            found.similar.push(Neighbour::of(
                &other,
                similarity,
                tx.reason_for_removal(&other).await?,
            ));
        }
        if !other.state.is_live() {
            continue;
        }
        let link =
            Link { similarity, ..Link::new(&memory.id, LinkKind::Related, &other.id, tx.now()) };
        if rounded(cosine) >= policy.link_similarity && linked < MAX_LINKED {
            tx.insert_link(&link).await?;
            linked += 1;
        }
        let note = conflicts::between(&memory.state, &other.state, cosine);
        if note.is_some() {
            tx.insert_link(&Link { kind: LinkKind::Contradicts, note: note.clone(), ..link })
                .await?;
            found.conflicts.push(Neighbour::of(&other, similarity, note));
        }
    }
    Ok(found)
}

pub(crate) async fn conflicts_of(tx: &mut OrgTx, memory: &Memory) -> Result<Vec<Neighbour>> {
    if memory.conflicts_with.is_empty() {
        return Ok(Vec::new());
    }
    let others =
        tx.memories_by_id(&Vec::from_iter(&memory.conflicts_with), limits::NOTE_CHARS).await?;
    Ok(conflicts_in(&tx.review_details(&memory.id).await?, &others))
}

pub(crate) fn conflicts_in(
    details: &ReviewDetails,
    memories: &HashMap<MemoryId, Memory>,
) -> Vec<Neighbour> {
    details
        .conflicts
        .iter()
        .filter_map(|it| {
            Some(Neighbour::of(memories.get(&it.other_id)?, it.similarity, it.note.clone()))
        })
        .collect()
}

pub(crate) async fn similar(cx: Context, input: Similar) -> Result<Page<Neighbour>> {
    let mut tx = cx.begin().await?;
    let memory = tx.memory(&input.id).await?;
    let filter = Filter::around(&memory);
    let limit = input.limit.unwrap_or(10) as usize;
    let items = match input.by.unwrap_or_default() {
        Nearness::Time => {
            let around = tx.stored_around(&memory, &filter, limit).await?;
            around.iter().map(|it| Neighbour::of(it, None, None)).collect()
        }
        Nearness::Content => match tx.embedding_of(&memory.id).await? {
            Some(embedding) => {
                neighbours(&mut tx, &filter, &embedding, input.min_score.unwrap_or(0.5), limit)
                    .await?
            }
            None => {
                memory.require_live()?;
                return Err(Error::new(
                    Code::Unavailable,
                    "It is not embedded yet. Try again shortly.",
                ));
            }
        },
    };
    Ok(Page { items, next_cursor: None })
}

pub(crate) async fn list(cx: Context, input: ListLinks) -> Result<Page<Link>> {
    let page_request = PageRequest::new(input.cursor.as_deref(), input.limit)?;
    let mut tx = cx.begin().await?;
    tx.memory(&input.id).await?;
    let other_end = Filter {
        liveness: if input.all { Liveness::Any } else { Liveness::Live },
        ..Filter::default()
    };
    tx.links(&[&input.id], &other_end, true, page_request).await
}

pub(crate) async fn create(cx: Context, input: CreateLink) -> Result<Link> {
    let mut changes = Changes::begin(&cx).await?;
    let from = changes.read_live(&input.id, None).await?;
    let to = changes.tx.memory(&input.to).await?;
    to.require_live()?;
    if from.id == to.id {
        return Err(Error::invalid("A memory cannot link to itself."));
    }
    if let Some(existing) = changes.tx.link(&from.id, input.kind, &to.id).await? {
        return Ok(existing);
    }
    let author = Some(cx.actor.member.clone());
    let link = Link {
        author,
        note: input.note,
        ..Link::new(&from.id, input.kind, &to.id, changes.tx.now())
    };
    changes.tx.insert_link(&link).await?;
    changes.tx.record_link_change(EventKind::LinkCreated, &from, &to);
    changes.commit().await?;
    Ok(link)
}

pub(crate) async fn remove(cx: Context, input: RemoveLink) -> Result<Link> {
    let mut changes = Changes::begin(&cx).await?;
    let from = changes.read(&input.id, None).await?;
    let to = changes.tx.memory(&input.to).await?;
    let link = changes.tx.link(&from.id, input.kind, &to.id).await?;
    let link = link.ok_or_else(|| {
        Error::not_found(format!("{} has no `{}` link to {}.", from.id, input.kind, to.id))
    })?;
    if link.kind == LinkKind::DerivedFrom && to.state.superseded_by.as_ref() == Some(&from.id) {
        return Err(Error::invalid_state("This link records a merge; undo that with `unmerge`."));
    }
    let is_own = link.author.as_ref() == Some(&cx.actor.member) && !link.settled;
    if !is_own && !from.state.is_private() && !to.state.is_private() {
        cx.actor.require(Scope::Review)?;
    }
    changes.tx.delete_link(&link).await?;
    changes.tx.record_link_change(EventKind::LinkRemoved, &from, &to);
    changes.commit().await?;
    Ok(link)
}
