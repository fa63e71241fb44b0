//! Reading memories without searching.

use teamlore_core::{
    Code, Error, Result,
    memories::{
        BrowseMemory, Filter, GetMemory, ListTemplates, Memory, MemorySummary, Preview, Summary,
        Template,
    },
    page::{Page, PageRequest},
    search::offline::{Checksum, GetChecksum},
};
use teamlore_store::Order;

use crate::{app::context::Context, graph, projects};

const RECENT: u32 = 5;

pub(crate) async fn get(cx: Context, input: GetMemory) -> Result<Memory> {
    let mut tx = cx.begin().await?;
    let memory = tx.memories().get(&input.id).await?;
    if let Some(version) = input.version {
        return Ok(tx.history().version(&input.id, version).await?.into());
    }
    let Some(as_of) = input.as_of else { return Ok(memory.into()) };
    let then = as_of.end(tx.now());
    tx.look_back(then).await?;
    match tx.memories().get(&input.id).await {
        Ok(earlier) => Ok(earlier.into()),
        Err(error) if error.code == Code::NotFound => {
            Err(Error::not_found(format!("{} has no version from {then}.", input.id)))
        }
        Err(error) => Err(error),
    }
}

pub(crate) async fn browse(cx: Context, input: BrowseMemory) -> Result<Page<Memory>> {
    let page_request = PageRequest::new(input.cursor.as_deref(), input.limit)?;
    let mut tx = cx.begin().await?;
    let project_scope = projects::scope_to_list(&cx, &mut tx, &input.project).await?;
    let entity = match &input.entity {
        Some(name) => Some(graph::named(&cx, &mut tx, name).await?.id),
        None => None,
    };
    let filter = Filter { entity, ..input.filter(project_scope, tx.now()) };
    tx.memories().list(&filter, Order::Descending, page_request).await
}

pub(crate) async fn summary(cx: Context, input: MemorySummary) -> Result<Summary> {
    let mut tx = cx.begin().await?;
    let project_scope = projects::scope_to_list(&cx, &mut tx, &input.project).await?;
    let counts = tx.counts().summary(&project_scope).await?;
    let live = Filter { project_scope, ..Filter::default() };
    let page_request = PageRequest::new(None, Some(RECENT))?;
    let recent = tx.memories().list(&live, Order::Descending, page_request).await?;
    Ok(Summary { recent: recent.items.iter().map(Preview::from).collect(), ..counts })
}

pub(crate) async fn templates(_: Context, _: ListTemplates) -> Result<Page<Template>> {
    Ok(Page { items: Template::all(), next_cursor: None })
}

pub(crate) async fn checksum(cx: Context, _: GetChecksum) -> Result<Checksum> {
    Ok(Checksum::of(cx.begin().await?.memories().live_revisions().await?))
}
