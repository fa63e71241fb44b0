//! Memories as resources, which a user attaches to a conversation.

use rmcp::model::{
    ListResourcesResult, ReadResourceResult, Resource, ResourceContents, ResourceTemplate,
};
use serde_json::json;
use teamlore_core::{
    Error, Result,
    memories::{BrowseMemory, GetMemory},
    operation::for_agents::{WHOLE_TEXT_CHARS, compact},
    projects::{ListProjects, ProjectStatus},
    search::{briefing, recall::Hit},
    text::shorten,
};

use crate::{app::context::Context, operations};

/// Each is the plural of a kind of memory.
const LISTS: [&str; 3] = ["decisions", "gotchas", "failures"];
const NEWEST: u32 = 50;

pub(super) fn templates() -> Vec<ResourceTemplate> {
    let lists = LISTS.map(|list| {
        ResourceTemplate::new(format!("teamlore://projects/{{project}}/{list}"), list)
            .with_description(format!("A project's confirmed {list}."))
    });
    let memory = ResourceTemplate::new("teamlore://memories/{id}", "memory")
        .with_description("One memory, with its status.");
    [memory].into_iter().chain(lists).collect()
}

pub(super) async fn list(cx: Context, cursor: Option<String>) -> Result<ListResourcesResult> {
    let projects = operations::call::<ListProjects>(cx, json!({ "cursor": cursor })).await?;
    let active = projects.items.iter().filter(|project| project.status == ProjectStatus::Active);
    let resources = active.flat_map(|project| {
        LISTS.map(|list| {
            Resource::new(
                format!("teamlore://projects/{}/{list}", project.slug),
                format!("{} {list}", project.slug),
            )
        })
    });
    let mut page = ListResourcesResult::with_all_items(resources.collect());
    page.next_cursor = projects.next_cursor;
    Ok(page)
}

/// Returns a project's newest confirmed memories of one kind, written as in a briefing.
async fn confirmed_list(cx: Context, project: &str, kind: &str) -> Result<String> {
    let filter =
        json!({ "project": project, "kinds": kind, "status": "confirmed", "limit": NEWEST });
    let page = operations::call::<BrowseMemory>(cx, filter).await?;
    let mut entries = String::new();
    for mut memory in page.items {
        memory.excerpt |= memory.state.content.chars().count() > Hit::WHOLE_CHARS;
        memory.state.content = shorten(&memory.state.content, Hit::WHOLE_CHARS);
        entries.push_str(&briefing::entry(&memory));
    }
    if page.next_cursor.is_some() {
        entries.push_str("Older ones are left out; `browse_memory` lists them.\n");
    }
    Ok(briefing::Parts { rest: entries, ..Default::default() }.text())
}

pub(super) async fn read(cx: Context, uri: &str) -> Result<ReadResourceResult> {
    let path: Vec<&str> = uri.strip_prefix("teamlore://").unwrap_or_default().split('/').collect();
    let contents = match path[..] {
        ["memories", id] => {
            let mut memory = json!(operations::call::<GetMemory>(cx, json!({ "id": id })).await?);
            compact(&mut memory, WHOLE_TEXT_CHARS);
            ResourceContents::text(memory.to_string(), uri).with_mime_type("application/json")
        }
        ["projects", project, list] if LISTS.contains(&list) => {
            let text = confirmed_list(cx, project, list.trim_end_matches('s')).await?;
            ResourceContents::text(text, uri).with_mime_type("text/markdown")
        }
        _ => return Err(Error::not_found("No resource has that URI.")),
    };
    Ok(ReadResourceResult::new(vec![contents]))
}
