//! `teamlore entity`.

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::json;
use teamlore_core::graph::{
    self, CreateEntity, DeleteEntity, EntityDetail, GetEntity, Graph, LinkEntity, ListEntities,
    MergeEntities, Relate, Relationship, Subgraph, Unrelate, UpdateEntity,
};

use super::Paging;
use crate::{arguments, output, session::Session};

/// An ENTITY is an id, a name or an alias.
#[derive(Subcommand)]
pub enum Entity {
    /// List them, or search their names, aliases, notes and tags.
    List {
        query: Option<String>,
        /// Only this type.
        #[arg(long)]
        r#type: Option<String>,
        /// A slug or git remote, or '*' for all [default: this checkout's, else all].
        #[arg(long, short)]
        project: Option<String>,
        #[command(flatten)]
        paging: Paging,
    },
    /// Add one. Memories that mention its name or an alias are linked to it.
    Add {
        /// person, team, organisation, service, device, or any other.
        r#type: String,
        name: String,
        #[command(flatten)]
        details: Details,
    },
    /// Show one, with its relationships and newest memories.
    Show { entity: String },
    /// Change one. A list that you give replaces the old one.
    Edit {
        entity: String,
        /// Its new name.
        #[arg(long)]
        name: Option<String>,
        /// Its new type.
        #[arg(long)]
        r#type: Option<String>,
        #[command(flatten)]
        details: Details,
    },
    /// Record a relationship, such as: checkout depends_on ledger.
    Relate {
        from: String,
        r#type: String,
        to: String,
        /// From 0 to 1 [default: 1].
        #[arg(long)]
        strength: Option<f64>,
        /// A JSON object.
        #[arg(long)]
        metadata: Option<String>,
    },
    /// Remove a relationship.
    Unrelate { from: String, r#type: String, to: String },
    /// Link a memory that does not mention it.
    Link { entity: String, memory: String },
    /// Unlink a memory, even if it mentions the name.
    Unlink { entity: String, memory: String },
    /// Show the relationships around one.
    Graph {
        entity: String,
        /// Up to 5 [default: 2].
        #[arg(long)]
        depth: Option<u32>,
        /// Up to 200 [default: 50].
        #[arg(long)]
        max_nodes: Option<u32>,
    },
    /// Merge one into another, which gains its names, relationships and memories.
    Merge { entity: String, into: String },
    /// Delete one, with its relationships. Its memories stay.
    Delete { entity: String },
}

#[derive(Args)]
pub struct Details {
    /// Another name for it; repeat it for more.
    #[arg(long = "alias", value_name = "NAME")]
    aliases: Option<Vec<String>>,
    /// Free text, which is not reviewed.
    #[arg(long)]
    notes: Option<String>,
    /// Repeat it, or separate tags with commas.
    #[arg(long = "tag", value_name = "TAG", value_delimiter = ',')]
    tags: Option<Vec<String>>,
    /// A slug or git remote, or '*' for the whole org [default for a new one: this checkout's].
    #[arg(long = "project", short, value_name = "PROJECT")]
    projects: Option<Vec<String>>,
}

fn projects_label(entity: &graph::Entity) -> String {
    if entity.projects.is_empty() {
        output::project_label(None)
    } else {
        output::joined(&entity.projects)
    }
}

/// Returns a renderer that says what was done to an entity.
fn done(verb: &str) -> impl FnOnce(graph::Entity) -> String {
    move |entity| {
        let projects = projects_label(&entity);
        format!("{verb} {} ({} {}, {projects}).", entity.id, entity.kind, entity.name)
    }
}

fn row(entity: graph::Entity) -> [String; 5] {
    let projects = projects_label(&entity);
    [entity.id.to_string(), entity.kind, projects, entity.name, output::joined(entity.aliases)]
}

fn render_relationship(relationship: &Relationship) -> String {
    let Relationship { from_name, kind, to_name, strength, metadata, .. } = relationship;
    let mut text = format!("{from_name} {kind} {to_name}");
    if *strength < 1.0 {
        text += &format!(" (strength {strength})");
    }
    if !metadata.is_empty() {
        text += &format!(" {}", json!(metadata));
    }
    text + "\n"
}

fn render_entity(EntityDetail { entity, relationships, memories }: EntityDetail) -> String {
    let mut text =
        format!("{}  {}  {}  {}\n", entity.id, entity.kind, entity.name, projects_label(&entity));
    text += &output::field("Aliases", Some(output::joined(&entity.aliases)));
    text += &output::field("Tags", Some(output::joined(&entity.tags)));
    if let Some(notes) = &entity.notes {
        text += &output::indented(notes);
    }
    for relationship in &relationships {
        text += &output::field("Relationship", Some(render_relationship(relationship)));
    }
    for memory in &memories {
        let start = output::one_line(&memory.content, 100);
        text += &format!("  {} ({}): {start}\n", memory.id, memory.status);
    }
    text
}

fn render_graph(graph: Graph) -> String {
    let lines: String = graph.relationships.iter().map(render_relationship).collect();
    if graph.truncated {
        lines + "There is more; raise --max-nodes."
    } else if lines.is_empty() {
        "No relationships.".into()
    } else {
        lines
    }
}

impl Entity {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::List { query, r#type: kind, project, paging } => {
                let input = ListEntities {
                    query,
                    kind,
                    project: arguments::optional("project", project)?,
                    cursor: paging.cursor,
                    limit: paging.limit,
                    ..ListEntities::default()
                };
                let heading = ["ID", "TYPE", "PROJECTS", "NAME", "ALIASES"];
                session.show(&input, |page| output::page_table(page, heading, row)).await
            }
            Self::Add { r#type: kind, name, details } => {
                let input = CreateEntity {
                    name,
                    kind,
                    aliases: details.aliases.unwrap_or_default(),
                    notes: details.notes,
                    tags: details.tags.unwrap_or_default(),
                    projects: arguments::list("projects", details.projects)?,
                };
                session.show(&input, done("Added")).await
            }
            Self::Show { entity } => session.show(&GetEntity { entity }, render_entity).await,
            Self::Edit { entity, name, r#type: kind, details } => {
                let current = session.client.call(&GetEntity { entity: entity.clone() }).await?;
                let input = UpdateEntity {
                    entity,
                    version: current.entity.version,
                    name,
                    kind,
                    notes: details.notes,
                    aliases: details.aliases,
                    tags: details.tags,
                    projects: arguments::optional_list("projects", details.projects)?,
                };
                session.show(&input, done("Changed")).await
            }
            Self::Relate { from, r#type: kind, to, strength, metadata } => {
                let metadata = arguments::json_object("metadata", metadata)?;
                let input = Relate { from, kind, to, strength, metadata };
                session.show(&input, |added| render_relationship(&added)).await
            }
            Self::Unrelate { from, r#type: kind, to } => {
                let render = |removed| format!("Removed: {}", render_relationship(&removed));
                session.show(&Unrelate { from, kind, to }, render).await
            }
            Self::Link { entity, memory } => {
                let memory = arguments::required("memory", memory)?;
                session.show(&LinkEntity { entity, memory, linked: None }, done("Linked to")).await
            }
            Self::Unlink { entity, memory } => {
                let memory = arguments::required("memory", memory)?;
                let input = LinkEntity { entity, memory, linked: Some(false) };
                session.show(&input, done("Unlinked from")).await
            }
            Self::Graph { entity, depth, max_nodes } => {
                session.show(&Subgraph { entity, depth, max_nodes }, render_graph).await
            }
            Self::Merge { entity, into } => {
                session.show(&MergeEntities { entity, into }, done("Merged into")).await
            }
            Self::Delete { entity } => {
                session.show(&DeleteEntity { entity }, done("Deleted")).await
            }
        }
    }
}
