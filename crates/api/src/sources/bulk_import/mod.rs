//! Storing what another product or org had, as the caller's own. It can forge no author and no approval.

mod memories;
mod parts;
mod placing;

use itertools::Itertools;
use teamlore_core::{
    Result,
    projects::Slug,
    sources::bulk_import::{ImportItem, ImportMemories, ImportResult, ImportResults, Part},
};
use teamlore_store::Lock;

use crate::{
    app::{context::Context, dispatch::report},
    memories::changes::Changes,
    projects,
};

/// They are stored under the write lock, which a reviewer may be waiting for.
const STORED_TOGETHER: usize = 16;

/// The import of one item.
struct ItemImport<'a, 'cx> {
    changes: &'a mut Changes<'cx>,
    request: &'a ImportMemories,
    item: &'a ImportItem,
    new_projects: Vec<Slug>,
}

pub(crate) async fn import_memories(cx: Context, input: ImportMemories) -> Result<ImportResults> {
    if let Some(name) = &input.project {
        // A project that takes no item fails the request, and not each item. Nothing is committed.
        projects::project_for_write(&cx, &mut cx.begin().await?, Some(name)).await?;
    }
    let _importing = cx.importing();
    let mut reply = ImportResults::default();
    // A plan may have hundreds of tasks, so it ends its group.
    let runs = input.items.split_inclusive(|item| !item["plan"].is_null());
    let groups: Vec<_> = runs.flat_map(|run| run.chunks(STORED_TOGETHER)).collect();
    for group in groups {
        let items: Vec<Result<ImportItem>> = group.iter().map(ImportItem::parse).collect();
        let mut changes = Changes::begin(&cx).await?;
        // Any item may create a project, and that lock comes before an earlier item's text.
        changes.tx.lock(Lock::Projects).await?;
        for item in items {
            let outcome = match item {
                Ok(item) => import_or_undo(&mut changes, &input, &item).await?,
                Err(refusal) => Err(refusal),
            };
            match outcome {
                Ok((result, new_projects)) => {
                    reply.results.push(result);
                    reply.new_projects.extend(new_projects);
                }
                Err(refusal) => reply.results.push(ImportResult::Failed { error: report(refusal) }),
            }
        }
        // The background embeds and links the memories.
        if !input.dry_run {
            changes.commit_only().await?;
        }
    }
    // A dry run creates a project again in each group.
    reply.new_projects = reply.new_projects.into_iter().unique_by(Slug::to_string).collect();
    Ok(reply)
}

/// Returns the item's result and the projects made for it. The inner error is its refusal, which leaves nothing behind.
async fn import_or_undo(
    changes: &mut Changes<'_>,
    request: &ImportMemories,
    item: &ImportItem,
) -> Result<Result<(ImportResult, Vec<Slug>)>> {
    let savepoint = changes.tx.savepoint().await?;
    let mut import = ItemImport { changes, request, item, new_projects: Vec::new() };
    let outcome = import.run().await.map(|result| (result, import.new_projects));
    changes.tx.end_savepoint(savepoint, outcome).await
}

impl ItemImport<'_, '_> {
    async fn run(&mut self) -> Result<ImportResult> {
        match self.item.part()? {
            Part::Memory(memory) => self.memory(memory).await,
            Part::Project(_) | Part::Entity(_) | Part::Plan(_)
                if !self.request.shares(self.item) =>
            {
                let skipped = "it is not shared, and only memories can be private".into();
                Ok(ImportResult::Skipped { skipped })
            }
            Part::Project(project) => self.project(project).await,
            Part::Entity(entity) => self.entity(entity).await,
            Part::Plan(plan) => self.plan(plan).await,
            Part::Link(link) => self.link(link).await,
            Part::EntityLink(link) => self.entity_link(link).await,
            Part::Relationship(relationship) => self.relationship(relationship).await,
        }
    }
}
