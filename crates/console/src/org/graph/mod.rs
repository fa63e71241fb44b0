//! The graph around one entity or memory, and the search for an entity.

mod editing;

use maud::{Markup, html};
use teamlore_core::{
    Result,
    access::Scope,
    graph::{Entity, EntityDetail, GetEntity, ListEntities, Subgraph},
    memories::{GetMemory, Preview, links::ListLinks},
    text::sha256,
};

use super::OrgRequest;
use crate::{
    layout::{Page, hidden},
    parts::{
        diagram::{Edge, Node, diagram},
        empty,
        forms::{input, parse_field},
        joined, one_line, place,
    },
};

const MAX_DRAWN: u32 = 40;
/// If two hops reach more entities than this, one hop is drawn until the person asks for two.
const EASY_TO_FOLLOW: usize = 14;

fn entity_url(org: &OrgRequest, id: &str) -> String {
    org.url_with("graph", &[("entity", id)])
}

/// The style sheet has this many colours for types of entity.
const TYPE_COLOURS: u8 = 6;

/// A type has the same colour on every page. The usual types each have their own.
fn colour_of(kind: &str) -> String {
    let usual = ["service", "team", "person", "database", "library", "system"]
        .iter()
        .position(|usual| *usual == kind);
    format!("type-{}", usual.unwrap_or_else(|| usize::from(sha256(kind)[0] % TYPE_COLOURS)))
}

fn entity_node(org: &OrgRequest, entity: &Entity) -> Node {
    Node {
        id: entity.id.to_string(),
        label: entity.name.clone(),
        caption: entity.kind.replace('_', " "),
        href: entity_url(org, entity.id.as_str()),
        word: colour_of(&entity.kind),
        is_centre: false,
    }
}

fn memory_node(org: &OrgRequest, memory: &Preview) -> Node {
    Node {
        id: memory.id.to_string(),
        label: memory.content.clone(),
        caption: format!("{} {} in {}", memory.status, memory.kind, place(memory.project.as_ref())),
        word: memory.status.to_string(),
        href: org.url_with("graph", &[("memory", memory.id.as_str())]),
        is_centre: false,
    }
}

async fn around_entity(org: &OrgRequest, name: &str) -> Result<Markup> {
    let details = org.call(GetEntity { entity: name.into() }).await?;
    let entity = &details.entity;
    let around = |depth| {
        org.call(Subgraph {
            entity: entity.id.to_string(),
            depth: Some(depth),
            max_nodes: Some(MAX_DRAWN),
        })
    };
    let asked = org.query.optional("hops")?;
    let mut depth = asked.unwrap_or(2);
    let mut graph = around(depth).await?;
    if asked.is_none() && graph.entities.len() > EASY_TO_FOLLOW {
        depth = 1;
        graph = around(depth).await?;
    }
    let node =
        |drawn: &Entity| Node { is_centre: drawn.id == entity.id, ..entity_node(org, drawn) };
    let nodes: Vec<Node> = graph.entities.iter().map(node).collect();
    let edges = graph.relationships.iter().map(|it| Edge {
        from: it.from.to_string(),
        to: it.to.to_string(),
        label: it.kind.clone(),
    });
    let choices = if org.can(Scope::Write) { editing::choices(org).await? } else { Vec::new() };
    Ok(html! {
        section {
            h2 {
                (entity.name) " "
                small {
                    (entity.kind.replace('_', " "))
                    @if !entity.aliases.is_empty() { ", also called " (joined(&entity.aliases)) }
                }
            }
            @if let Some(notes) = &entity.notes { p.source { (notes) } }
            nav.tabs aria-label="Hops" {
                @for (words, hops) in [("One hop", 1), ("Two hops", 2)] {
                    @let url = org.here_with("hops", &hops.to_string());
                    a href=(url) aria-current=[(hops == depth).then_some("true")] { (words) }
                }
            }
            (diagram("Graph", &nodes, &Vec::from_iter(edges)))
            @if graph.truncated {
                p.muted {
                    "Only the " (MAX_DRAWN)
                    " nearest entities are drawn. Its own relationships are listed below."
                }
            }
            @if org.can(Scope::Write) { (editing::entity_controls(org, entity, &choices)) }
        }
        div.grid {
            (editing::relationships(org, &details))
            (newest_memories(org, &details))
        }
    })
}

fn newest_memories(org: &OrgRequest, details: &EntityDetail) -> Markup {
    let all = org.url_with("memories", &[("entity", details.entity.id.as_str()), ("project", "")]);
    html! {
        section {
            h2 { "Its newest memories" }
            @if details.memories.is_empty() {
                (empty("No memory mentions it."))
            } @else {
                @for memory in &details.memories {
                    p { (org.memory_link(&memory.id, &memory.content)) }
                }
                a.button href=(all) { "All its memories" }
            }
        }
    }
}

async fn around_memory(org: &OrgRequest, id: &str) -> Result<Markup> {
    let memory =
        org.call(GetMemory { id: parse_field("id", id)?, as_of: None, version: None }).await?;
    let links = org
        .call(ListLinks { id: memory.id.clone(), all: false, cursor: None, limit: Some(MAX_DRAWN) })
        .await?;
    let others = org
        .memories(Vec::from_iter(links.items.iter().map(|it| it.other_end(&memory.id).clone())))
        .await?;
    let entities = org
        .call(ListEntities {
            memory: Some(memory.id.clone()),
            limit: Some(MAX_DRAWN),
            ..Default::default()
        })
        .await?;

    let mut nodes = vec![Node { is_centre: true, ..memory_node(org, &Preview::from(&memory)) }];
    nodes.extend(others.values().map(|other| memory_node(org, &Preview::from(other))));
    // `others` is a hash map, whose order would differ from one request to the next.
    nodes.sort_by(|a, b| a.id.cmp(&b.id));
    nodes.extend(entities.items.iter().map(|entity| entity_node(org, entity)));
    let linked = links.items.iter().map(|it| Edge {
        from: it.from.to_string(),
        to: it.to.to_string(),
        label: it.kind.to_string(),
    });
    let mentioned = entities.items.iter().map(|it| Edge {
        from: memory.id.to_string(),
        to: it.id.to_string(),
        label: "mentions".into(),
    });
    Ok(html! {
        section {
            p { (org.memory_link(&memory.id, &memory.state.content)) }
            (diagram("Graph", &nodes, &Vec::from_iter(linked.chain(mentioned))))
            @if links.next_cursor.is_some() || entities.next_cursor.is_some() {
                p.muted { "It has more links than are drawn. Its own page lists them." }
            }
        }
    })
}

pub async fn show(org: OrgRequest) -> Page {
    let entities =
        org.call(org.query.clone().with("memory", "").to_input::<ListEntities>()?).await?;
    let memory = org.query.get("memory");
    let entity = org.query.get("entity");
    let drawn = if !memory.is_empty() {
        around_memory(&org, memory).await?
    } else if !entity.is_empty() {
        around_entity(&org, entity).await?
    } else if let Some(first) = entities.items.first() {
        around_entity(&org, first.id.as_str()).await?
    } else if org.query.get("query").is_empty() {
        empty("No entities here. They are the services, teams and people that memories are about.")
    } else {
        empty("No entity has those words.")
    };
    let body = html! {
        form.row.filters role="search" {
            (org.project_field())
            (hidden("entity", entity))
            (input("Find an entity", "query", org.query.get("query")))
            button.quiet { "Find" }
        }
        (drawn)
        section {
            h2 { "Entities" }
            div.row {
                @for listed in &entities.items {
                    a.button href=(entity_url(&org, listed.id.as_str())) {
                        (one_line(&listed.name, 30)) " "
                        small { (one_line(&listed.kind, 20)) }
                    }
                }
            }
            (org.pager(entities.next_cursor.as_ref()))
            @if org.can(Scope::Write) { (editing::new_entity(&org)) }
        }
    };
    org.page("graph", "Graph", body).await
}
