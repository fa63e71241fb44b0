//! Relating entities, and walking from one to the next.

use std::collections::HashMap;

use teamlore_core::{
    Error, Result,
    graph::{
        Entity, Graph, Relate, Relationship, Subgraph, Unrelate,
        reach::{self, Reach, Reached},
    },
    id::MemoryId,
    limits,
    memories::{Filter, ProjectScope},
    text::terms::Terms,
};
use teamlore_store::OrgTx;

use super::entities::{is_restricted, named, require_not_archived};
use crate::app::context::Context;

const DEFAULT_STRENGTH: f64 = 1.0;
const DEFAULT_DEPTH: u32 = 2;
const DEFAULT_MAX_NODES: u32 = 50;
/// The most that one step of a walk reads.
const MAX_RELATIONSHIPS: u32 = 1_000;
/// How many entities' memories one recall weighs.
const MAX_REACHED: usize = 24;

/// Returns the two entities, if the caller may relate them.
pub(crate) async fn ends(
    cx: &Context,
    tx: &mut OrgTx,
    from: &str,
    to: &str,
) -> Result<(Entity, Entity)> {
    let from = named(cx, tx, from).await?;
    let to = named(cx, tx, to).await?;
    if from.project_ids.is_empty() && to.project_ids.is_empty() {
        cx.actor.require_whole_org()?;
    }
    if from.id == to.id {
        return Err(Error::invalid("A relationship needs two different entities."));
    }
    require_not_archived(tx, &from).await?;
    require_not_archived(tx, &to).await?;
    Ok((from, to))
}

/// Returns the end that a relationship's event is recorded on. Whoever sees that entity sees the
/// event.
async fn less_visible<'a>(tx: &mut OrgTx, from: &'a Entity, to: &'a Entity) -> Result<&'a Entity> {
    Ok(if is_restricted(tx, to).await? { to } else { from })
}

pub(crate) async fn relate(cx: Context, input: Relate) -> Result<Relationship> {
    let mut tx = cx.begin_write().await?;
    let (from, to) = ends(&cx, &mut tx, &input.from, &input.to).await?;
    let relationship = save_relationship(&mut tx, &from, &to, input).await?;
    tx.commit().await?;
    Ok(relationship)
}

/// Saves a relationship. One that exists keeps what `input` leaves out.
pub(crate) async fn save_relationship(
    tx: &mut OrgTx,
    from: &Entity,
    to: &Entity,
    input: Relate,
) -> Result<Relationship> {
    let earlier = tx.relationships().find(&from.id, &input.kind, &to.id).await?;
    let (earlier_strength, earlier_metadata) = match earlier {
        Some(earlier) => (earlier.strength, earlier.metadata),
        None => (DEFAULT_STRENGTH, Default::default()),
    };
    let relationship = Relationship {
        from: from.id.clone(),
        from_name: from.name.clone(),
        kind: input.kind,
        to: to.id.clone(),
        to_name: to.name.clone(),
        strength: input.strength.unwrap_or(earlier_strength),
        metadata: input.metadata.unwrap_or(earlier_metadata),
    };
    let subject = less_visible(tx, from, to).await?;
    tx.relationships().save(subject, &relationship).await?;
    Ok(relationship)
}

pub(crate) async fn unrelate(cx: Context, input: Unrelate) -> Result<Relationship> {
    let mut tx = cx.begin_write().await?;
    let (from, to) = ends(&cx, &mut tx, &input.from, &input.to).await?;
    let relationship =
        tx.relationships().find(&from.id, &input.kind, &to.id).await?.ok_or_else(|| {
            Error::not_found(format!(
                "{} has no `{}` relationship to {}.",
                from.name, input.kind, to.name
            ))
        })?;
    let subject = less_visible(&mut tx, &from, &to).await?;
    tx.relationships().delete(subject, &relationship).await?;
    tx.commit().await?;
    Ok(relationship)
}

pub(crate) async fn subgraph(cx: Context, input: Subgraph) -> Result<Graph> {
    let mut tx = cx.begin().await?;
    let mut ids = vec![named(&cx, &mut tx, &input.entity).await?.id];
    let depth = input.depth.unwrap_or(DEFAULT_DEPTH);
    let limit = input.max_nodes.unwrap_or(DEFAULT_MAX_NODES) as usize;
    let mut relationships = Vec::<Relationship>::new();
    // `ids` grows outwards, and its end holds the entities that the last step found.
    let mut frontier_start = 0;
    let mut truncated = false;
    // One step more than `depth` finds the relationships among the outermost entities.
    for step in 0..=depth {
        let frontier_end = ids.len();
        let frontier = Vec::from_iter(&ids[frontier_start..]);
        let found = tx
            .relationships()
            .around(&frontier, &ProjectScope::Everywhere, MAX_RELATIONSHIPS)
            .await?;
        truncated |= found.len() == MAX_RELATIONSHIPS as usize;
        for relationship in found {
            let Relationship { from, to, .. } = &relationship;
            let far_end = if ids[..frontier_end].contains(from) { to } else { from };
            if step < depth && !ids.contains(far_end) {
                truncated |= ids.len() == limit;
                if ids.len() < limit {
                    ids.push(far_end.clone());
                }
            }
            // One with an end before the frontier was found by an earlier step.
            let unwalked = &ids[frontier_start..];
            if unwalked.contains(from) && unwalked.contains(to) {
                relationships.push(relationship);
            }
        }
        frontier_start = frontier_end;
    }
    Ok(Graph {
        entities: tx.entities().by_id(&Vec::from_iter(&ids)).await?,
        relationships,
        truncated,
    })
}

/// The memories of the entities that a query names, and of those up to two relationships away.
pub(crate) async fn reach(
    tx: &mut OrgTx,
    query: &str,
    terms: &Terms,
    filter: &Filter,
) -> Result<HashMap<MemoryId, Reach>> {
    let named = tx.entities().named_in(query, &filter.project_scope).await?;
    if named.is_empty() {
        return Ok(HashMap::new());
    }
    let mut reached: Reached =
        named.into_iter().map(|(id, name)| (id, Reach::named(name))).collect();
    for hop in [reach::Hop::First, reach::Hop::Later] {
        let around = tx
            .relationships()
            .around(&Vec::from_iter(reached.keys()), &filter.project_scope, limits::PAGE_ITEMS)
            .await?;
        reach::step(&mut reached, &around, terms, hop);
    }
    let mut closest = Vec::from_iter(reached.keys());
    closest.sort_by(|&a, &b| reached[b].closeness.total_cmp(&reached[a].closeness).then(a.cmp(b)));
    closest.truncate(MAX_REACHED);
    let mut links = tx.mentions().memories_of(&closest, filter).await?;
    // The closest entity is sorted last, because a memory linked to several keeps the last one.
    links.sort_by_key(|(entity, _)| std::cmp::Reverse(closest.iter().position(|&id| id == entity)));
    Ok(links.into_iter().map(|(entity, memory)| (memory, reached[&entity].clone())).collect())
}
