//! Storing another product's memories as one group of drafts.

use std::sync::LazyLock;

use serde_json::Value;
use teamlore_core::{
    Result,
    id::MemoryId,
    memories::{
        Change, Remember, State,
        changes::{Action, ChangeSet, Step},
    },
    operation::{self, Parser, schema},
    sources::{
        imports::Origin,
        other_products::{DatedMemory, ImportMemories, ImportedMemories, ImportedMemory},
    },
};
use teamlore_store::{Justification, SourceFile, VersionCause};

use super::imports::file_id;
use crate::{
    app::{context::Context, dispatch::report},
    memories::{self, changes::Changes, rejections::require_not_purged},
    projects,
};

/// They are stored under the write lock, which a reviewer may be waiting for.
const STORED_TOGETHER: usize = 16;

pub(crate) async fn import_memories(
    cx: Context,
    input: ImportMemories,
) -> Result<ImportedMemories> {
    let _importing = cx.importing();
    let mut results = Vec::new();
    for group in input.items.chunks(STORED_TOGETHER) {
        let mut changes = Changes::begin(&cx).await?;
        // Creating a project takes a lock that comes before any text's.
        let mut drafts = Vec::new();
        for item in group {
            let savepoint = changes.tx.savepoint().await?;
            let draft = draft(&mut changes, item).await;
            drafts.push(changes.tx.end_savepoint(savepoint, draft).await?);
        }
        for draft in drafts {
            let savepoint = changes.tx.savepoint().await?;
            let stored = match draft {
                Ok((item, state)) => store(&mut changes, &input.source, &item, state).await,
                Err(refusal) => Err(refusal),
            };
            let stored = changes.tx.end_savepoint(savepoint, stored).await?;
            results.push(
                stored.unwrap_or_else(|refusal| ImportedMemory::Failed { error: report(refusal) }),
            );
        }
        // The background embeds and links them.
        if !input.dry_run {
            changes.commit_only().await?;
        }
    }
    Ok(ImportedMemories { results })
}

async fn draft(changes: &mut Changes<'_>, item: &Value) -> Result<(DatedMemory, State)> {
    static SCHEMA: LazyLock<Value> = LazyLock::new(schema::inlined::<DatedMemory>);
    static MEMORY: LazyLock<Parser<Remember>> = LazyLock::new(Parser::default);
    let mut item: DatedMemory = operation::fit(item.clone(), &SCHEMA)?;
    item.memory = MEMORY.parse(serde_json::to_value(&item.memory)?)?;
    let cx = changes.cx;
    let project = projects::project_for_write(
        cx,
        &mut changes.tx,
        cx.project_or_default(&item.memory.project),
    )
    .await?;
    let mut state = item.memory.draft();
    state.move_to(project.as_ref());
    Ok((item, state))
}

async fn store(
    changes: &mut Changes<'_>,
    source: &str,
    item: &DatedMemory,
    state: State,
) -> Result<ImportedMemory> {
    let member = changes.cx.actor.member.as_str();
    let group_of = |owner| SourceFile {
        id: file_id(owner, &format!("product\n{source}")),
        project: None,
        path: source.into(),
    };
    let (teams, own) = (group_of(""), group_of(member));
    // A note is known by its words. The product changes its attributes, such as `updated_at`, at any time.
    let words = State { attributes: Default::default(), ..state.clone() };
    // It stays where it came, and as reviewers have left it: reworded, rejected or forgotten.
    if let Some(id) = changes.tx.imported_as(&teams, &words).await? {
        return Ok(ImportedMemory::of(&changes.tx.memory(&id).await?.into(), true));
    }
    let kept_private = match changes.tx.imported_as(&own, &words).await? {
        Some(id) => Some(changes.read(&id, None).await?),
        None => None,
    };
    // What its owner has written into it since is not the product's to share.
    if let Some(kept) =
        kept_private.as_deref().filter(|kept| state.is_private() || kept.version > 1)
    {
        return Ok(ImportedMemory::of(kept, true));
    }
    if let Some(same) = memories::live_duplicate(&mut changes.tx, &state, false).await? {
        return Ok(ImportedMemory::of(&same, true));
    }

    require_not_purged(&mut changes.tx, &state).await?;
    let group = if state.is_private() { own } else { teams };
    let memory = match kept_private {
        Some(private) => {
            let id = private.id.clone();
            let mut share = Step::share(private);
            // The private note may have been another user's, or have come before its project existed.
            let State { project, project_id, source_ref, attributes, .. } = state;
            share.after = State { source_ref, attributes, ..share.after };
            if share.after.project_id.is_none() {
                share.after = State { project, project_id, ..share.after };
            }
            changes
                .submit_or_propose(ChangeSet::of(Action::Share, share), Justification::default())
                .await?;
            changes.tx.memory(&id).await?
        }
        None => {
            let cause = VersionCause {
                first_written_at: item.created_at,
                ..VersionCause::new(Change::Created, None)
            };
            changes
                .save(&Step { id: MemoryId::random(), before: None, after: state }, cause)
                .await?
        }
    };
    changes.tx.check_quota().await?;
    let stored = ImportedMemory::of(&memory, false);
    let group = SourceFile { project: memory.state.project_id.clone(), ..group };
    changes.tx.save_origin(&group, &Origin::whole(memory, &words)).await?;
    Ok(stored)
}
