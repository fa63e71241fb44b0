//! Erasing a memory for good, with its copies if asked.

use teamlore_core::{
    Result,
    access::{Actor, Scope},
    memories::{
        Memory, Preview, Retired,
        history::{EntityLeft, Purge, Purged},
    },
};
use teamlore_store::OrphanedEntity;

use crate::app::context::Context;

/// An admin purges what they can see. Nobody else sees a private memory, so its owner purges that.
fn require_may_purge(actor: &Actor, memory: &Memory) -> Result<()> {
    if memory.state.is_private() && !actor.can(Scope::Admin) {
        actor.require(Scope::Read)?;
        return actor.require_person("purge a private memory");
    }
    actor.require(Scope::Admin)
}

/// Works in an archived project too: a leak there is still a leak.
pub(crate) async fn purge(cx: Context, input: Purge) -> Result<Purged> {
    let mut tx = cx.begin_write().await?;
    let memory = tx.memories().get(&input.id).await?;
    require_may_purge(&cx.actor, &memory)?;
    memory.require_version(input.version)?;
    // A second purge is only for the copies that the first one left. `require_live` refuses any other.
    let is_purged = memory.state.retired == Some(Retired::Purged);
    if is_purged && !input.with_copies && !input.dry_run {
        memory.require_live()?;
    }

    let copies = tx.purges().copies_of(&memory.id).await?;
    let mut to_erase = Vec::new();
    let mut left = Vec::new();
    if !is_purged {
        to_erase.push(memory.clone());
    }
    for id in &copies.all {
        let copy = tx.memories().get(id).await?;
        if input.with_copies && require_may_purge(&cx.actor, &copy).is_ok() {
            to_erase.push(copy);
        } else {
            left.push(Preview::from(&*copy));
        }
    }

    let mut erased = Vec::from_iter(to_erase.iter().map(|memory| memory.id.to_string()));
    let mut entities_left = Vec::new();
    let ids = Vec::from_iter(to_erase.iter().map(|memory| &memory.id));
    for OrphanedEntity { entity, is_extracted } in tx.purges().entities_only_in(&ids).await? {
        // A private memory's owner has no say over the team's graph.
        if cx.actor.can(Scope::Admin) && (is_extracted || input.with_copies) {
            erased.push(entity.id.to_string());
            tx.entities().delete(&entity, None).await?;
        } else {
            entities_left.push(EntityLeft { id: entity.id, name: entity.name });
        }
    }

    let mut tombstone = memory;
    if !input.dry_run {
        for memory in &to_erase {
            tx.purge(memory, input.reason.as_deref()).await?;
        }
        tombstone = tx.memories().get(&input.id).await?;
        tx.commit().await?;
    }
    let is_left = |id: &_| left.iter().any(|copy| copy.id == *id);
    let derived = copies.derived.into_iter().filter(is_left).collect();
    Ok(Purged {
        tombstone: tombstone.into(),
        erased,
        copies: left,
        derived,
        entities: entities_left,
    })
}
