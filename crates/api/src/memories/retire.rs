//! Taking memories out of service, and bringing them back.

use teamlore_core::{
    Code, Error, Result,
    memories::{
        Deprecate, Filter, Forget, ForgetMemory, Forgetting, Restore, Retired, Status, Supersede,
        changes::{Action, ChangeSet, Changed, Step},
    },
};

use crate::{
    app::context::Context,
    memories::{
        changes::{Changes, justification},
        neighbours,
    },
    projects,
};

const DEFAULT_MIN_SCORE: f32 = 0.3;

pub(crate) async fn deprecate(cx: Context, input: Deprecate) -> Result<Changed> {
    let mut changes = Changes::begin(&cx).await?;
    let memory = changes.read_live(&input.id, input.version).await?;
    let change_set = ChangeSet::of(Action::Deprecate, Step::retire(memory, Retired::Deprecated));
    changes.finish(change_set, justification(&input.reason, &input.evidence)).await
}

pub(crate) async fn supersede(cx: Context, input: Supersede) -> Result<Changed> {
    let mut changes = Changes::begin(&cx).await?;
    let old = changes.read_live(&input.id, input.version).await?;
    let successor = changes.tx.memory(&input.by).await?;
    let change_set = ChangeSet::supersede(old, &successor)?;
    changes.finish(change_set, justification(&input.reason, &input.evidence)).await
}

pub(crate) async fn forget_by_id(cx: Context, input: ForgetMemory) -> Result<Changed> {
    let mut changes = Changes::begin(&cx).await?;
    let memory = changes.read_live(&input.id, input.version).await?;
    let change_set = ChangeSet::of(Action::Forget, Step::retire(memory, Retired::Forgotten));
    changes.finish(change_set, justification(&input.reason, &None)).await
}

pub(crate) async fn forget(cx: Context, input: Forget) -> Result<Forgetting> {
    if let (Some(id), Some(version)) = (input.id, input.version) {
        let by_id = ForgetMemory { id, version, reason: input.reason };
        return forget_by_id(cx, by_id).await.map(Forgetting::Changed);
    }
    let embedding =
        cx.indexer().query(&input.query.unwrap_or_default()).await.ok_or_else(|| {
            Error::new(
                Code::Unavailable,
                "The embedder is down, or cannot read this script. Find the memory with `recall`.",
            )
        })?;
    let mut tx = cx.begin().await?;
    let project_scope = projects::scope_to_search(&cx, &mut tx, &input.project).await?;
    let filter = Filter { project_scope, ..Filter::default() };
    let floor = input.min_score.unwrap_or(DEFAULT_MIN_SCORE);
    let closest = neighbours::neighbours(&mut tx, &filter, &embedding, floor, 1).await?.pop();
    let next_step = match &closest {
        Some(it) => format!(
            "Nothing is forgotten yet. If this is the one, forget id {} at version {}.",
            it.id, it.version
        ),
        None => format!("No memory scores {floor} or more, so nothing is forgotten."),
    };
    Ok(Forgetting::Preview { closest, next_step })
}

pub(crate) async fn restore(cx: Context, input: Restore) -> Result<Changed> {
    let mut changes = Changes::begin(&cx).await?;
    let memory = changes.read(&input.id, input.version).await?;
    if matches!(memory.state.retired, None | Some(Retired::Purged))
        || memory.state.status == Status::Rejected
    {
        memory.require_live()?;
        return Err(Error::invalid_state(format!("{} is not retired.", memory.id)));
    }
    changes
        .finish(
            ChangeSet::of(Action::Restore, Step::restore(memory)),
            justification(&input.reason, &None),
        )
        .await
}
