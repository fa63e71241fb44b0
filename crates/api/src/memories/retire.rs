//! Taking memories out of service, and bringing them back.

use teamlore_core::{
    Code, Error, Result,
    id::MemoryId,
    memories::{
        Change, Deprecate, Filter, Forget, ForgetMemory, Forgetting, Restore, Retired, State,
        Status, Supersede, WholeMemory,
        changes::{Action, ChangeSet, Changed, Step},
    },
};
use teamlore_store::{Justification, VersionCause};

use crate::{
    app::context::Context,
    memories::{
        IfRejected,
        changes::{Changes, justification},
        live_duplicate, neighbours,
    },
    projects,
};

const DEFAULT_MIN_SCORE: f32 = 0.3;

/// Why a memory is taken out of service.
enum Retirement {
    Deprecated,
    Forgotten,
    SupersededBy(MemoryId),
}

async fn retire(
    cx: &Context,
    id: &MemoryId,
    version: Option<i32>,
    retirement: Retirement,
    justification: Justification<'_>,
) -> Result<Changed> {
    let mut changes = Changes::begin(cx).await?;
    let memory = changes.read_live(id, version).await?;
    let change_set = match retirement {
        Retirement::Deprecated => {
            ChangeSet::of(Action::Deprecate, Step::retire(memory, Retired::Deprecated))
        }
        Retirement::Forgotten => {
            ChangeSet::of(Action::Forget, Step::retire(memory, Retired::Forgotten))
        }
        Retirement::SupersededBy(successor) => {
            let successor = changes.tx.memories().get(&successor).await?;
            ChangeSet::supersede(memory, &successor)?
        }
    };
    changes.finish(change_set, justification).await
}

pub(crate) async fn deprecate(cx: Context, input: Deprecate) -> Result<Changed> {
    let why = justification(&input.reason, &input.evidence);
    retire(&cx, &input.id, input.version.into(), Retirement::Deprecated, why).await
}

pub(crate) async fn supersede(cx: Context, input: Supersede) -> Result<Changed> {
    let why = justification(&input.reason, &input.evidence);
    retire(&cx, &input.id, input.version.into(), Retirement::SupersededBy(input.by), why).await
}

pub(crate) async fn forget_by_id(cx: Context, input: ForgetMemory) -> Result<Changed> {
    let why = justification(&input.reason, &None);
    retire(&cx, &input.id, input.version.into(), Retirement::Forgotten, why).await
}

pub(crate) async fn forget(cx: Context, input: Forget) -> Result<Forgetting> {
    if let (Some(id), Some(version)) = (input.id, input.version) {
        let by_id = ForgetMemory { id, version, reason: input.reason };
        return forget_by_id(cx, by_id).await.map(Forgetting::Changed);
    }
    let query = input.query.unwrap_or_default();
    let Some(embedding) = cx.indexer().query(&query).await else {
        let detail =
            "The embedder is down, or cannot read this script. Find the memory with `recall`.";
        return Err(Error::new(Code::Unavailable, detail));
    };
    let mut tx = cx.begin().await?;
    let project_scope = projects::scope_to_search(&cx, &mut tx, &input.project).await?;
    let filter = Filter { project_scope, ..Filter::default() };
    let min_score = input.min_score.unwrap_or(DEFAULT_MIN_SCORE);
    let closest = neighbours::neighbours(&mut tx, &filter, &embedding, min_score, 1).await?.pop();
    let next_step = match &closest {
        Some(memory) => format!(
            "Nothing is forgotten yet. If this is the one, forget id {} at version {}.",
            memory.id, memory.version
        ),
        None => format!("No memory scores {min_score} or more, so nothing is forgotten."),
    };
    Ok(Forgetting::Preview { closest, next_step })
}

pub(crate) async fn restore(cx: Context, input: Restore) -> Result<Changed> {
    let mut changes = Changes::begin(&cx).await?;
    let memory = changes.read(&input.id, input.version).await?;
    if input.override_rejection
        && memory.state.status == Status::Rejected
        && memory.state.retired.is_none()
    {
        return override_rejection(changes, memory, input.reason.as_deref()).await;
    }
    if matches!(memory.state.retired, None | Some(Retired::Purged))
        || memory.state.status == Status::Rejected
    {
        // For a purged or rejected memory, this gives the error that says so.
        memory.require_live()?;
        return Err(Error::invalid_state(format!("{} is not retired.", memory.id)));
    }
    let change_set = ChangeSet::of(Action::Restore, Step::restore(memory));
    changes.finish(change_set, justification(&input.reason, &None)).await
}

/// Makes a rejected memory a draft again, so that its history keeps the rejection.
async fn override_rejection(
    mut changes: Changes<'_>,
    memory: WholeMemory,
    reason: Option<&str>,
) -> Result<Changed> {
    if memory.state.is_private() {
        changes.cx.actor.require_person("review a private memory")?;
    }
    let draft = State { status: Status::Draft, ..memory.state.clone() };
    if let Some(same) = live_duplicate(&mut changes.tx, &draft, IfRejected::Allow).await? {
        return Err(Error::new(
            Code::AlreadyExists,
            format!("Its text has been stored again, as {}.", same.id),
        ));
    }
    let change_set = ChangeSet::of(Action::Restore, Step::new(memory, draft));
    let cause =
        VersionCause::new(Change::SentBack, reason.or(Some("A reviewer overrode its rejection.")));
    let restored = changes.apply(&change_set, cause).await?;
    changes.commit_with(Changed::Done(Box::new(restored.into()))).await
}
