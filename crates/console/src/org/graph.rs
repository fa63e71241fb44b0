//! The graph around one entity or memory: what points to it on the left, and what it points to on the right.

use maud::{Markup, html};
use teamlore_core::{
    Result,
    graph::{GetEntity, ListEntities},
    id::EntityId,
    memories::{GetMemory, Preview, links::ListLinks},
};

use super::OrgRequest;
use crate::{
    layout::Page,
    parts::{
        diagram::{Edge, Node, diagram},
        empty,
        forms::{input, parse_field},
        joined, one_line, place,
    },
};

const MAX_ON_A_SIDE: usize = 20;
const MAX_MEMORIES: usize = 8;

struct Drawing<'a> {
    org: &'a OrgRequest,
    /// The first node is drawn in the middle, with the others around it.
    nodes: Vec<Node>,
    edges: Vec<Edge>,
}

impl Drawing<'_> {
    fn entity(&self, id: &EntityId, name: &str, caption: &str) -> Node {
        let href = self.org.url_with("graph", &[("entity", id.as_str())]);
        Node {
            id: id.to_string(),
            column: 1,
            label: name.into(),
            caption: caption.into(),
            word: "entity".into(),
            href,
        }
    }

    fn memory(&self, memory: &Preview) -> Node {
        let href = self.org.url_with("graph", &[("memory", memory.id.as_str())]);
        let caption =
            format!("{} {} in {}", memory.status, memory.kind, place(memory.project.as_ref()));
        Node {
            id: memory.id.to_string(),
            column: 1,
            label: memory.content.clone(),
            caption,
            word: memory.status.to_string(),
            href,
        }
    }

    fn join(&mut self, node: Node, label: &str, is_outgoing: bool) {
        let middle = self.nodes[0].id.clone();
        let other = node.id.clone();
        if self.nodes.iter().all(|it| it.id != other) {
            self.nodes.push(Node { column: if is_outgoing { 2 } else { 0 }, ..node });
        }
        let (from, to) = if is_outgoing { (middle, other) } else { (other, middle) };
        match self.edges.iter_mut().find(|it| it.from == from && it.to == to) {
            Some(edge) => edge.label = joined([&edge.label, label]),
            None => self.edges.push(Edge { from, to, label: label.into() }),
        }
    }

    async fn around_entity(mut self, name: &str) -> Result<Markup> {
        let details = self.org.call(GetEntity { entity: name.into() }).await?;
        let entity = &details.entity;
        self.nodes.push(self.entity(&entity.id, &entity.name, &entity.kind));
        for related in details.relationships.iter().take(MAX_ON_A_SIDE) {
            let is_outgoing = related.from == entity.id;
            let (id, name) = if is_outgoing {
                (&related.to, &related.to_name)
            } else {
                (&related.from, &related.from_name)
            };
            self.join(self.entity(id, name, "entity"), &related.kind, is_outgoing);
        }
        for memory in details.memories.iter().take(MAX_MEMORIES) {
            self.join(self.memory(memory), "", false);
        }
        Ok(html! {
            h2 { (entity.name) " " small { (joined(&entity.aliases)) } }
            @if let Some(notes) = &entity.notes { p.source { (notes) } }
            (diagram("Graph", &self.nodes, &self.edges))
            @if details.relationships.len() > MAX_ON_A_SIDE { p.muted { "The " (MAX_ON_A_SIDE) " strongest relationships are shown." } }
            a href=(self.org.url_with("memories", &[("entity", entity.id.as_str()), ("project", "")])) { "All its memories" }
        })
    }

    async fn around_memory(mut self, id: &str) -> Result<Markup> {
        let memory = self
            .org
            .call(GetMemory { id: parse_field("id", id)?, as_of: None, version: None })
            .await?;
        let links = self
            .org
            .call(ListLinks {
                id: memory.id.clone(),
                all: false,
                cursor: None,
                limit: Some(MAX_ON_A_SIDE as u32),
            })
            .await?
            .items;
        let others = self
            .org
            .memories(Vec::from_iter(links.iter().map(|it| it.other_end(&memory.id).clone())))
            .await?;
        self.nodes.push(self.memory(&(&memory).into()));
        for entity in self
            .org
            .call(ListEntities {
                memory: Some(memory.id.clone()),
                limit: Some(MAX_ON_A_SIDE as u32),
                ..Default::default()
            })
            .await?
            .items
        {
            self.join(self.entity(&entity.id, &entity.name, &entity.kind), "mentions", true);
        }
        for (link, other) in
            links.iter().filter_map(|it| Some((it, others.get(it.other_end(&memory.id))?)))
        {
            self.join(
                self.memory(&other.into()),
                &link.kind.to_string(),
                link.from == memory.id && !link.kind.is_mutual(),
            );
        }
        Ok(
            html! { p { (self.org.memory_link(&memory.id, &memory.state.content)) } (diagram("Graph", &self.nodes, &self.edges)) },
        )
    }
}

pub async fn show(org: OrgRequest) -> Page {
    let entities =
        org.call(org.query.clone().with("memory", "").to_input::<ListEntities>()?).await?;
    let drawing = Drawing { org: &org, nodes: Vec::new(), edges: Vec::new() };
    let drawn = match (org.query.get("memory"), org.query.get("entity"), entities.items.first()) {
        ("", "", None) => empty(
            "No entities here. Agents add them with create_entity, and you with: teamlore entity add",
        ),
        ("", "", Some(first)) => drawing.around_entity(first.id.as_str()).await?,
        ("", entity, _) => drawing.around_entity(entity).await?,
        (memory, ..) => drawing.around_memory(memory).await?,
    };
    let body = html! {
        section { (drawn) }
        section {
            form.row role="search" { (org.project_field()) (input("Find an entity", "query", org.query.get("query"))) button.quiet { "Find" } }
            div.row { @for it in &entities.items { a.button href=(org.url_with("graph", &[("entity", it.id.as_str())])) { (one_line(&it.name, 30)) " " small { (one_line(&it.kind, 20)) } } } }
            (org.pager(entities.next_cursor.as_ref()))
        }
    };
    org.page("graph", "Graph", body).await
}
