//! Merging memories, and undoing that.

use teamlore_core::{
    Error, Result, limits,
    memories::{
        Filter, Retired, Visibility,
        changes::{Action, ChangeSet, Changed, Step},
        merges::{self, Consolidate, Merge, Unmerge},
    },
    page::PageRequest,
    text::quote,
};
use teamlore_store::Order;

use crate::{
    app::context::Context,
    memories::changes::{Changes, justification},
    projects,
};

pub(crate) async fn merge(cx: Context, input: Merge) -> Result<Changed> {
    let mut changes = Changes::begin(&cx).await?;
    let mut sources = Vec::new();
    for (index, id) in input.ids.iter().enumerate() {
        let version = input.versions.as_ref().map(|versions| versions[index]);
        sources.push(changes.read(id, version).await?);
    }
    let into = match &input.into {
        Some(id) => Some(changes.read(id, input.into_version).await?),
        None => None,
    };
    let change_set = merges::change_set(sources, into, input.content, input.title)?;
    changes.finish(change_set, justification(&input.reason, &None)).await
}

pub(crate) async fn consolidate(cx: Context, input: Consolidate) -> Result<Changed> {
    let mut changes = Changes::begin(&cx).await?;
    let filter = Filter {
        project_scope: projects::scope_to_list(&cx, &mut changes.tx, &input.project).await?,
        source_ref: Some(input.source_ref.clone()),
        visibility: Some(Visibility::Team),
        ..Filter::default()
    };
    let page_request = PageRequest::new(None, Some(limits::PAGE_ITEMS))?;
    let found = changes.tx.memories().list(&filter, Order::Ascending, page_request).await?;
    if found.items.len() < 2 || found.next_cursor.is_some() {
        return Err(Error::invalid_state(format!(
            "Consolidating takes 2 to {} live memories, and {}{} came from `{}`.",
            limits::PAGE_ITEMS,
            if found.next_cursor.is_some() { "more than " } else { "" },
            found.items.len(),
            quote(&input.source_ref)
        )));
    }
    let mut sources = Vec::new();
    for listed in &found.items {
        sources.push(changes.read(&listed.id, None).await?);
    }
    let change_set = merges::change_set(sources, None, None, input.title)?;
    changes.finish(change_set, justification(&input.reason, &None)).await
}

pub(crate) async fn unmerge(cx: Context, input: Unmerge) -> Result<Changed> {
    let mut changes = Changes::begin(&cx).await?;
    let merged = changes.read(&input.id, input.version).await?;
    let mut steps = Vec::new();
    let source_ids = changes.tx.links().derivations(&merged.id).await?;
    for id in source_ids {
        let source = changes.tx.memories().get(&id).await?;
        if source.state.superseded_by.as_ref() == Some(&merged.id) {
            if source.state.visibility != merged.state.visibility {
                return Err(Error::invalid_state(
                    "It was shared after the merge. Restore its private sources one by one.",
                ));
            }
            steps.push(Step::restore(source));
        }
    }
    let merge_version = match changes.tx.history().first_merge(&merged.id).await? {
        Some(version) if !steps.is_empty() => version,
        _ => return Err(Error::invalid_state(format!("No memory is merged into {}.", merged.id))),
    };
    merged.require_live()?;
    let was_created_by_merge = merge_version == 1;
    let undo = if was_created_by_merge {
        Step::retire(merged, Retired::Forgotten)
    } else {
        let before = changes.tx.history().version(&merged.id, merge_version - 1).await?;
        let state = merged.state.reverted_to(before.state.clone());
        Step::new(merged, state)
    };
    steps.insert(0, undo);
    let change_set = ChangeSet { action: Action::Unmerge, steps };
    changes.finish(change_set, justification(&input.reason, &None)).await
}
