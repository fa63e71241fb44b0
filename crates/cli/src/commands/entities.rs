//! `teamlore entity`.

use anyhow::Result;
use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::json;
use teamlore_core::graph::{
    CreateEntity, DeleteEntity, EntityDetail, GetEntity, Graph, LinkEntity, ListEntities,
    MergeEntities, Relate, Relationship, Subgraph, Unrelate, UpdateEntity, {self},
};

use super::Paging;
use crate::{output, session::Session};

/// An ENTITY is an id, a name or an alias.
#[derive(Subcommand, Serialize)]
#[serde(untagged)]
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
        #[serde(flatten)]
        paging: Paging,
    },
    /// Add one. Memories that mention its name or an alias are linked to it.
    Add {
        /// person, team, organisation, service, device, or any other.
        r#type: String,
        name: String,
        #[command(flatten)]
        #[serde(flatten)]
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
        #[serde(flatten)]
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

#[derive(Args, Serialize)]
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

fn place(entity: &graph::Entity) -> String {
    if entity.projects.is_empty() { output::place(None) } else { output::joined(&entity.projects) }
}

fn done(verb: &str) -> impl FnOnce(graph::Entity) -> String {
    move |it| format!("{verb} {} ({} {}, {}).", it.id, it.kind, it.name, place(&it))
}

fn relationship(it: &Relationship) -> String {
    let strength = (it.strength < 1.0).then(|| format!(" (strength {})", it.strength));
    let metadata = (!it.metadata.is_empty()).then(|| format!(" {}", json!(it.metadata)));
    format!(
        "{} {} {}{}{}\n",
        it.from_name,
        it.kind,
        it.to_name,
        strength.unwrap_or_default(),
        metadata.unwrap_or_default()
    )
}

fn detail(EntityDetail { entity, relationships, memories }: EntityDetail) -> String {
    let mut text = format!("{}  {}  {}  {}\n", entity.id, entity.kind, entity.name, place(&entity));
    text += &output::field("Aliases", Some(output::joined(&entity.aliases)));
    text += &output::field("Tags", Some(output::joined(&entity.tags)));
    text.extend(entity.notes.as_deref().map(output::indented));
    text.extend(
        relationships.iter().map(|it| output::field("Relationship", Some(relationship(it)))),
    );
    text.extend(memories.iter().map(|it| {
        format!("  {} ({}): {}\n", it.id, it.status, output::one_line(&it.content, 100))
    }));
    text
}

fn around(graph: Graph) -> String {
    let lines: String = graph.relationships.iter().map(relationship).collect();
    match (lines.is_empty(), graph.truncated) {
        (_, true) => lines + "There is more; raise --max-nodes.",
        (true, _) => "No relationships.".into(),
        _ => lines,
    }
}

impl Entity {
    pub async fn run(self, session: &Session) -> Result<()> {
        let mut input = json!(self);
        match self {
            Self::List { .. } => {
                let row = |it: graph::Entity| {
                    [
                        it.id.to_string(),
                        it.kind.clone(),
                        place(&it),
                        it.name,
                        output::joined(it.aliases),
                    ]
                };
                let heading = ["ID", "TYPE", "PROJECTS", "NAME", "ALIASES"];
                session
                    .show::<ListEntities>(input, |page| output::page_table(page, heading, row))
                    .await
            }
            Self::Add { .. } => session.show::<CreateEntity>(input, done("Added")).await,
            Self::Show { .. } => session.show::<GetEntity>(input, detail).await,
            Self::Edit { entity, .. } => {
                input["version"] =
                    session.client.call(&GetEntity { entity }).await?.entity.version.into();
                session.show::<UpdateEntity>(input, done("Changed")).await
            }
            Self::Relate { .. } => session.show::<Relate>(input, |it| relationship(&it)).await,
            Self::Unrelate { .. } => {
                session
                    .show::<Unrelate>(input, |it| format!("Removed: {}", relationship(&it)))
                    .await
            }
            Self::Link { .. } => session.show::<LinkEntity>(input, done("Linked to")).await,
            Self::Unlink { .. } => {
                input["linked"] = false.into();
                session.show::<LinkEntity>(input, done("Unlinked from")).await
            }
            Self::Graph { .. } => session.show::<Subgraph>(input, around).await,
            Self::Merge { .. } => session.show::<MergeEntities>(input, done("Merged into")).await,
            Self::Delete { .. } => session.show::<DeleteEntity>(input, done("Deleted")).await,
        }
    }
}
