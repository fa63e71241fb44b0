//! Operations on links, and on finding similar memories.

use teamlore_core::{
    Code, Error, Result,
    access::Scope,
    activity::events::EventKind,
    memories::{
        Filter, Liveness, Memory, Neighbour, WholeMemory,
        links::{CreateLink, Link, LinkKind, ListLinks, Nearness, RemoveLink, Similar},
    },
    page::{Page, PageRequest},
};
use teamlore_store::SourceLinks;

use crate::{
    app::context::Context,
    memories::{changes::Changes, neighbours::neighbours},
};

const DEFAULT_LIMIT: u32 = 10;
const DEFAULT_MIN_SCORE: f32 = 0.5;

pub(crate) async fn similar(cx: Context, input: Similar) -> Result<Page<Neighbour>> {
    let indexer = cx.indexer();
    indexer.calibrate().await;
    let mut tx = cx.begin().await?;
    let memory = tx.memories().get(&input.id).await?;
    let filter = Filter::around(&memory);
    let limit = input.limit.unwrap_or(DEFAULT_LIMIT) as usize;
    let items = match input.by.unwrap_or_default() {
        Nearness::Time => {
            let around = tx.memories().stored_around(&memory, &filter, limit).await?;
            around.iter().map(|other| Neighbour::of(other, None, None)).collect()
        }
        Nearness::Content => {
            let mut embeddings = indexer.stored(&mut tx, &[&memory.id]).await?;
            let Some(embedding) = embeddings.remove(&memory.id) else {
                memory.require_live()?;
                let detail = "It is not embedded yet. Try again shortly.";
                return Err(Error::new(Code::Unavailable, detail));
            };
            let min_score = input.min_score.unwrap_or(DEFAULT_MIN_SCORE);
            neighbours(&mut tx, &filter, &embedding, min_score, limit).await?
        }
    };
    Ok(Page { items, next_cursor: None })
}

pub(crate) async fn list(cx: Context, input: ListLinks) -> Result<Page<Link>> {
    let page_request = PageRequest::new(input.cursor.as_deref(), input.limit)?;
    let mut tx = cx.begin().await?;
    // This fails if the caller cannot see the memory.
    tx.memories().get(&input.id).await?;
    let other_end = Filter {
        liveness: if input.all { Liveness::Any } else { Liveness::Live },
        ..Filter::default()
    };
    tx.links().list(&[&input.id], &other_end, SourceLinks::All, page_request).await
}

pub(crate) async fn create(cx: Context, input: CreateLink) -> Result<Link> {
    let mut changes = Changes::begin(&cx).await?;
    let (from, to) = ends(&mut changes, &input).await?;
    if let Some(existing) = changes.tx.links().find(&from.id, input.kind, &to.id).await? {
        return Ok(existing);
    }
    let link = insert(&mut changes, &input, &from, &to).await?;
    changes.commit().await?;
    Ok(link)
}

/// Returns the two memories, if the caller may link them.
pub(crate) async fn ends(
    changes: &mut Changes<'_>,
    input: &CreateLink,
) -> Result<(WholeMemory, WholeMemory)> {
    let from = changes.read_live(&input.id, None).await?;
    let to = changes.tx.memories().get(&input.to).await?;
    to.require_live()?;
    if from.id == to.id {
        return Err(Error::invalid("A memory cannot link to itself."));
    }
    Ok((from, to))
}

pub(crate) async fn insert(
    changes: &mut Changes<'_>,
    input: &CreateLink,
    from: &Memory,
    to: &Memory,
) -> Result<Link> {
    let link = Link {
        author: Some(changes.cx.actor.member.clone()),
        note: input.note.clone(),
        ..Link::new(&from.id, input.kind, &to.id, changes.tx.now())
    };
    changes.tx.links().insert(&link).await?;
    changes.tx.links().record_change(EventKind::LinkCreated, from, to);
    Ok(link)
}

pub(crate) async fn remove(cx: Context, input: RemoveLink) -> Result<Link> {
    let mut changes = Changes::begin(&cx).await?;
    let from = changes.read(&input.id, None).await?;
    let to = changes.tx.memories().get(&input.to).await?;
    let link = changes.tx.links().find(&from.id, input.kind, &to.id).await?;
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
    changes.tx.links().delete(&link).await?;
    changes.tx.links().record_change(EventKind::LinkRemoved, &from, &to);
    changes.commit().await?;
    Ok(link)
}
