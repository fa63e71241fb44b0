//! Reading memories without searching.

use teamlore_core::{
    Code, Error, Result,
    memories::{
        BrowseMemory, Filter, GetMemory, Glimpse, Life, ListTemplates, Memory, MemorySummary,
        Summary, Template,
    },
    offline::{Checksum, GetChecksum},
    page::{Page, Window},
};

use crate::{context::Context, graph, projects};

const RECENT: u32 = 5;

pub(crate) async fn get(cx: Context, input: GetMemory) -> Result<Memory> {
    let mut tx = cx.begin().await?;
    let memory = tx.memory(&input.id).await?;
    match (input.version, input.as_of) {
        (Some(version), _) => tx.memory_version(&input.id, version).await,
        (_, Some(as_of)) => {
            let then = as_of.end(tx.now());
            tx.look_back(then).await?;
            tx.memory(&input.id).await.map_err(|error| match error.code {
                Code::NotFound => {
                    Error::not_found(format!("{} has no version from {then}.", input.id))
                }
                _ => error,
            })
        }
        _ => Ok(memory),
    }
}

pub(crate) async fn browse(cx: Context, input: BrowseMemory) -> Result<Page<Memory>> {
    let window = Window::new(input.cursor.as_deref(), input.limit)?;
    let mut tx = cx.begin().await?;
    let place = projects::place_to_list(&cx, &mut tx, &input.project).await?;
    let entity = match &input.entity {
        Some(name) => Some(graph::named(&cx, &mut tx, name).await?.id),
        None => None,
    };
    tx.memories(&Filter { entity, ..input.filter(place, tx.now()) }, true, window).await
}

pub(crate) async fn summary(cx: Context, input: MemorySummary) -> Result<Summary> {
    let mut tx = cx.begin().await?;
    let place = projects::place_to_list(&cx, &mut tx, &input.project).await?;
    let live = Filter { place, ..Filter::default() };
    let recent = tx.memories(&live, true, Window::new(None, Some(RECENT))?).await?;
    let counts = tx.count_memories(&Filter { life: Life::Any, ..live }).await?;
    Ok(Summary { recent: recent.items.iter().map(Glimpse::from).collect(), ..counts })
}

pub(crate) async fn templates(_: Context, _: ListTemplates) -> Result<Page<Template>> {
    Ok(Page { items: Template::all(), next_cursor: None })
}

pub(crate) async fn checksum(cx: Context, _: GetChecksum) -> Result<Checksum> {
    Ok(Checksum { checksum: cx.begin().await?.checksum().await? })
}
