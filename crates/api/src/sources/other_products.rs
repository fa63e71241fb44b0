//! Storing another product's memories as one group of drafts.

use std::sync::LazyLock;

use serde_json::Value;
use teamlore_core::{
    Result,
    id::MemoryId,
    memories::{
        Change, Remember, State, Visibility,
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
    memories::{self, changes::Changes},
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
        changes.commit_only().await?;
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
        project: state.project_id.clone(),
        path: source.into(),
    };
    let group = group_of(if state.is_private() { member } else { "" });
    // A note is known by its words. The product changes its attributes, such as `updated_at`, at any time.
    let words = State { attributes: Default::default(), ..state.clone() };
    // It stays as reviewers have left it, reworded, rejected or forgotten.
    if let Some(id) = changes.tx.imported_as(&group, &words).await? {
        return Ok(ImportedMemory::Stored { id, existed: true });
    }
    if let Some(same) = memories::live_duplicate(&mut changes.tx, &state, false).await? {
        return Ok(ImportedMemory::Stored { id: same.id, existed: true });
    }

    let imported_privately = changes
        .tx
        .imported_as(&group_of(member), &State { visibility: Visibility::Private, ..words.clone() })
        .await?;
    let memory = match imported_privately {
        Some(id) => {
            let private = changes.read(&id, None).await?;
            if !private.state.is_live() || !private.state.is_private() {
                return Ok(ImportedMemory::Stored { id, existed: true });
            }
            // The private note may have been another user's, or come before its project.
            let mut share = Step::share(private);
            let State { project, project_id, source_ref, attributes, .. } = state;
            share.after = State { project, project_id, source_ref, attributes, ..share.after };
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
    let id = memory.id.clone();
    changes.tx.save_origin(&group, &Origin::whole(memory, &words)).await?;
    Ok(ImportedMemory::Stored { id, existed: false })
}
