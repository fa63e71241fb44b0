//! Directed, typed relationships between entities.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::{Entity, check_type};
use crate::{
    Result,
    access::Scope,
    id::EntityId,
    limits,
    operation::{Effect, Method, Operation, Spec},
};

/// Reads as "`from` `type` `to`".
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Relationship {
    pub from: EntityId,
    pub from_name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub to: EntityId,
    pub to_name: String,
    pub strength: f64,
    #[schema(value_type = Object)]
    pub metadata: Map<String, Value>,
}

/// Record a relationship between two entities, such as `depends_on` or `owns`, or change one.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Relate {
    /// An entity's id, name or alias.
    pub from: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub to: String,
    /// From 0 to 1; default 1.
    pub strength: Option<f64>,
    #[schema(value_type = Option<Object>)]
    pub metadata: Option<Map<String, Value>>,
}

impl Operation for Relate {
    type Output = Relationship;
    const SPEC: Spec = Spec {
        name: "relate",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/relationships",
    };
    const ALSO_NEEDS: &'static [Scope] = &[Scope::Read];

    fn check(&mut self) -> Result<()> {
        limits::within("strength", self.strength, 0.0..=1.0)?;
        let metadata = serde_json::to_string(&self.metadata)?;
        limits::chars("metadata", metadata.as_str(), limits::NOTE_CHARS)?;
        check_type(&mut self.kind)
    }
}

/// Remove a relationship between two entities.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Unrelate {
    /// An entity's id, name or alias.
    pub from: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub to: String,
}

impl Operation for Unrelate {
    type Output = Relationship;
    const SPEC: Spec = Spec {
        name: "unrelate",
        scope: Scope::Write,
        effect: Effect::Destroys,
        method: Method::Delete,
        path: "/v1/relationships",
    };
    const ALSO_NEEDS: &'static [Scope] = &[Scope::Read];

    fn check(&mut self) -> Result<()> {
        check_type(&mut self.kind)
    }
}

/// Get the part of the knowledge graph around an entity, nearest and strongest first.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Subgraph {
    /// Its id, name or alias.
    pub entity: String,
    /// How many relationships to follow, up to 5; default 2.
    pub depth: Option<u32>,
    /// Up to 200; default 50.
    pub max_nodes: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Graph {
    pub entities: Vec<Entity>,
    pub relationships: Vec<Relationship>,
    /// More lies within `depth` than fitted.
    pub truncated: bool,
}

impl Operation for Subgraph {
    type Output = Graph;
    const SPEC: Spec = Spec {
        name: "subgraph",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/entities/{entity}/subgraph",
    };

    fn check(&mut self) -> Result<()> {
        limits::within("depth", self.depth, 0..=5)?;
        limits::within("max_nodes", self.max_nodes, 1..=limits::PAGE_ITEMS)
    }
}
