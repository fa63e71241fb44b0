//! Where a checkout's memories come from, and which of them its change touches.

use anyhow::Result;
use teamlore_client::Client;
use teamlore_core::{
    code::anchors::{AnchorList, Anchored, ListAnchors},
    limits,
};

use super::{is_down, memory_files::MemoryFiles};
use crate::checkout::Checkout;

pub enum Knowledge {
    /// With the checkout's project as its default.
    Server(Client),
    Files(MemoryFiles),
}

/// Returns the checkout's memory files if `error` says that the server is down, and otherwise that error.
pub fn files_in_outage(error: anyhow::Error, checkout: Option<&Checkout>) -> Result<MemoryFiles> {
    match checkout {
        Some(checkout) if is_down(&error) => MemoryFiles::of(checkout).ok_or(error),
        _ => Err(error),
    }
}

/// Returns every page, as one.
pub async fn list_anchors(client: &Client, mut input: ListAnchors) -> Result<AnchorList> {
    input.limit = Some(limits::PAGE_ITEMS);
    let mut list = client.call(&input).await?;
    while let Some(cursor) = list.next_cursor.take() {
        input.cursor = Some(cursor);
        let page = client.call(&input).await?;
        list.items.extend(page.items);
        list.next_cursor = page.next_cursor;
    }
    Ok(list)
}

impl Knowledge {
    /// Returns the memories that are anchored to one of `paths`, and perhaps others.
    pub async fn anchored_to(&self, paths: &[String]) -> Result<Vec<Anchored>> {
        match self {
            Self::Files(files) => files.anchored_to(paths),
            Self::Server(client) => {
                // The paths travel in the URL, so with many of them every memory is asked for.
                let are_few = paths.len() <= limits::LIST_ITEMS / 2;
                let paths = if are_few { paths.to_vec() } else { Vec::new() };
                let input = ListAnchors { paths, ..ListAnchors::default() };
                Ok(list_anchors(client, input).await?.items)
            }
        }
    }

    /// Returns the memories that have a `warn_on`. It may leave out those that cannot match any of `texts`.
    pub async fn with_warn_on(&self, texts: Option<&[&str]>) -> Result<Vec<Anchored>> {
        match self {
            Self::Files(files) => files.with_warn_on(texts),
            Self::Server(client) => {
                let input = ListAnchors { only_warning: true, ..ListAnchors::default() };
                Ok(list_anchors(client, input).await?.items)
            }
        }
    }
}
