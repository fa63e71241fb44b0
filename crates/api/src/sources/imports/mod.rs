//! Importing a file: reads it, and applies it in steps that let other writers in.

mod applying;
mod entries;
mod export;
mod walking;

use std::time::{Duration, Instant};

use teamlore_core::{
    Error, Result,
    access::Scope,
    id::{MemoryId, random_text},
    limits,
    memories::{Kind, Visibility},
    sources::imports::{self, ImportFile, ImportReport, Imported, IndexProgress, Progress},
    text::sha256,
};
use teamlore_store::SourceFile;

pub(crate) use self::{
    applying::FileImport,
    export::{export_markdown, export_skills},
};
use crate::{
    app::context::Context,
    memories::changes::{Changes, catch_up},
    projects,
};

/// How long an import holds the org's write lock before it lets others in.
pub(crate) const MAX_LOCK_TIME: Duration = Duration::from_millis(25);

pub(crate) async fn progress(cx: Context, input: IndexProgress) -> Result<Progress> {
    let mut tx = cx.begin().await?;
    let visible = tx.memories().by_id(&[&input.id], limits::NO_CONTENT).await?;
    if !visible.contains_key(&input.id) {
        return Err(input.id.not_found());
    }
    tx.passages().progress(&input.id).await
}

pub(crate) async fn import_file(mut cx: Context, input: ImportFile) -> Result<ImportReport> {
    cx.bulk_decision = Some(random_text(16));
    let is_private = input.visibility == Some(Visibility::Private);
    if input.confirm && is_private {
        cx.actor.require_person("confirm a private memory")?;
    }
    let read =
        tokio::task::spawn_blocking(move || imports::read(&input).map(|reading| (input, reading)));
    let (input, mut reading) = read.await.map_err(Error::internal)??;

    let mut changes = Changes::begin(&cx).await?;
    let project =
        projects::project_for_write(&cx, &mut changes.tx, cx.project_or_default(&input.project))
            .await?;
    for item in &mut reading.items {
        item.state.move_to(project.as_ref());
    }
    let owner = if is_private { cx.actor.member.as_str() } else { "" };
    let file = SourceFile {
        id: file_id(owner, &reading.origin),
        project: project.as_ref().map(|project| project.id.clone()),
        path: input.path.clone(),
    };
    let mut import = FileImport {
        changes: &mut changes,
        file,
        is_whole: reading.is_whole,
        apply: input.apply,
        confirm: input.confirm,
    };
    if input.files.is_none()
        && let [item] = &mut reading.items[..]
        && item.state.kind == Kind::Skill
    {
        import.keep_skill_files(&mut item.state).await?;
    }
    let mut work = import.plan(&reading.items).await?;
    let mut reworded = Vec::new();
    let _importing = cx.importing();
    while !import.advance(&mut work, Some(Instant::now() + MAX_LOCK_TIME)).await? {
        // Others get the write lock for a moment. `import` borrows the transaction, so it is made anew.
        let FileImport { file, is_whole, apply, confirm, .. } = import;
        if apply {
            reworded.extend(changes.commit_only().await?);
        } else {
            drop(changes);
        }
        changes = Changes::begin(&cx).await?;
        import = FileImport { changes: &mut changes, file, is_whole, apply, confirm };
    }
    let mut results = work.results;
    if cx.actor.can(Scope::Review) && !is_private {
        import.changes.tx.origins().mark_followed(&import.file).await?;
    }
    if is_private && imports::is_personal_memory(&input.text) {
        // What the team holds from this file is one person's, and is retired.
        import.file.id = team_file_id(&reading.origin);
        import.confirm &= cx.actor.can(Scope::Review);
        results.extend(import.run(&[]).await?);
    }

    // A dry run makes every change but the slow inserts, and rolls them back.
    if input.apply {
        reworded.extend(changes.commit_only().await?);
        catch_up(&cx, &reworded).await;
        add_conflicts(&cx, &mut results).await?;
    }
    Ok(ImportReport {
        path: input.path,
        project: project.map(|project| project.slug),
        private: is_private,
        applied: input.apply,
        results,
    })
}

/// What makes a file the same one at its next import. `owner` is empty for the team's.
pub(crate) fn file_id(owner: &str, origin: &str) -> String {
    hex::encode(&sha256(format!("{owner}\n{origin}"))[..8])
}

pub(crate) fn team_file_id(origin: &str) -> String {
    file_id("", origin)
}

async fn add_conflicts(cx: &Context, results: &mut [Imported]) -> Result<()> {
    let ids: Vec<&MemoryId> = results.iter().filter_map(|row| row.id.as_ref()).collect();
    let memories = cx.begin().await?.memories().by_id(&ids, limits::NO_CONTENT).await?;
    for row in results {
        let memory = row.id.as_ref().and_then(|id| memories.get(id));
        row.conflicts_with = memory.map(|memory| memory.conflicts_with.clone()).unwrap_or_default();
    }
    Ok(())
}
