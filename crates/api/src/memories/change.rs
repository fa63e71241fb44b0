//! Editing, forgetting and restoring memories.

use teamlore_core::{
    Code, Error, Result,
    access::{Holder, Scope},
    memories::{
        Change, Filter, Forget, ForgetMemory, Forgetting, Memory, Restore, Retired, Revise, State,
        Status,
    },
};
use teamlore_models::Priority;

use super::lock_for_change;
use crate::{context::Context, projects};

const DEFAULT_MIN_SCORE: f32 = 0.3;

pub(crate) async fn revise(cx: Context, input: Revise) -> Result<Memory> {
    let read = cx.begin().await?.memory(&input.id).await?;
    read.require_version(input.version)?;
    read.require_live()?;
    read.require_direct_change(&cx.actor)?;
    let mut state = input.apply(&read.state)?;
    let passages = match state.is_indexed_like(&read.state) {
        true => None,
        false => Some(cx.indexer().passages(&state, Priority::Query).await?),
    };

    let mut tx = cx.begin().await?;
    let memory = lock_for_change(&cx, &mut tx, &input.id, input.version).await?;
    if input.project.is_some() {
        state.move_to(projects::to_write_in(&cx, &mut tx, input.project.as_ref()).await?.as_ref());
    }
    if state == memory.state {
        return Ok(memory);
    }
    if cx.actor.holder == Holder::Agent {
        // Only its owner, in person, vouches for the new words of a private memory.
        state.status = Status::Draft;
    }
    let reason = input.reason.as_deref();
    let memory =
        tx.save_memory(&memory.id, &state, passages.as_deref(), Change::Edited, reason).await?;
    tx.commit().await?;
    Ok(memory)
}

pub(crate) async fn forget_by_id(cx: Context, input: ForgetMemory) -> Result<Memory> {
    let mut tx = cx.begin().await?;
    let memory = lock_for_change(&cx, &mut tx, &input.id, input.version).await?;
    memory.require_live()?;
    memory.require_direct_change(&cx.actor)?;
    let state = State { retired: Some(Retired::Forgotten), ..memory.state };
    let reason = input.reason.as_deref();
    let memory = tx.save_memory(&memory.id, &state, None, Change::Forgotten, reason).await?;
    tx.commit().await?;
    Ok(memory)
}

pub(crate) async fn forget(cx: Context, input: Forget) -> Result<Forgetting> {
    if let (Some(id), Some(version)) = (input.id, input.version) {
        let forgotten =
            forget_by_id(cx, ForgetMemory { id, version, reason: input.reason }).await?;
        return Ok(Forgetting::Done(Box::new(forgotten)));
    }
    cx.actor.require(Scope::Read)?;
    let embedding =
        cx.indexer().query(&input.query.unwrap_or_default()).await.ok_or_else(|| {
            Error::new(Code::Unavailable, "The embedder is down. Find the memory with `recall`.")
        })?;
    let mut tx = cx.begin().await?;
    let place = projects::place_to_search(&cx, &mut tx, &input.project).await?;
    let filter = Filter { place, ..Filter::default() };
    let floor = input.min_score.unwrap_or(DEFAULT_MIN_SCORE);
    let closest = super::neighbours(&mut tx, &filter, &embedding, floor, 1).await?.pop();
    let next_step = match &closest {
        Some(it) => format!(
            "Nothing is forgotten yet. If this is the one, forget id {} at version {}.",
            it.id, it.version
        ),
        None => format!("No memory scores {floor} or more, so nothing is forgotten."),
    };
    Ok(Forgetting::Preview { closest, next_step })
}

pub(crate) async fn restore(cx: Context, input: Restore) -> Result<Memory> {
    let mut tx = cx.begin().await?;
    let memory = lock_for_change(&cx, &mut tx, &input.id, input.version).await?;
    if memory.state.retired.is_none() || memory.state.status == Status::Rejected {
        memory.require_live()?;
        return Err(Error::invalid_state(format!("{} is not retired.", memory.id)));
    }
    memory.require_direct_change(&cx.actor)?;
    let state = State {
        retired: None,
        superseded_by: None,
        expires_at: memory.state.expires_at.filter(|&expiry| expiry > tx.now()),
        ..memory.state
    };
    let reason = input.reason.as_deref();
    let memory = tx.save_memory(&memory.id, &state, None, Change::Restored, reason).await?;
    tx.commit().await?;
    Ok(memory)
}
