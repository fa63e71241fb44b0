//! Operations on memories.

mod browse;
mod change;
mod remember;

use teamlore_core::{
    Result,
    id::MemoryId,
    memories::{Filter, Memory, Neighbour},
    recall::{Embedding, Hit},
};
use teamlore_store::Tx;

pub(crate) use self::{browse::*, change::*, remember::*};
use crate::{context::Context, projects};

/// Locks a memory for a change by someone who read `version`.
pub(crate) async fn lock_for_change(
    cx: &Context,
    tx: &mut Tx,
    id: &MemoryId,
    version: i32,
) -> Result<Memory> {
    let memory = tx.lock_memory(id).await?;
    projects::require_writable(cx, tx, memory.state.project_id.as_ref()).await?;
    memory.require_version(version)?;
    Ok(memory)
}

/// Up to `most` memories with a cosine of at least `floor`, the closest first.
pub(crate) async fn neighbours(
    tx: &mut Tx,
    filter: &Filter,
    embedding: &Embedding,
    floor: f32,
    most: usize,
) -> Result<Vec<Neighbour>> {
    let mut nearest = tx.nearest(filter, embedding, most).await?;
    nearest.retain(|&(_, cosine)| cosine >= floor);
    let ids: Vec<&MemoryId> = nearest.iter().map(|(id, _)| id).collect();
    let memories = tx.memories_by_id(&ids, Hit::WHOLE_CHARS).await?;
    let mut neighbours = Vec::new();
    for (id, cosine) in &nearest {
        if let Some(memory) = memories.get(id) {
            neighbours.push(Neighbour::of(memory, *cosine, tx.why_gone(memory).await?));
        }
    }
    Ok(neighbours)
}
