//! Entities: the people, teams, services and other things that memories are about.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Relationship, names};
use crate::{
    Error, Result,
    access::Scope,
    id::{EntityId, MemberId, MemoryId, ProjectId},
    limits,
    memories::{Preview, check_note, tidy_tags},
    operation::{Effect, Method, Operation, Spec},
    page::Page,
    projects::{ProjectRef, Slug},
};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Entity {
    pub id: EntityId,
    pub version: i32,
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub aliases: Vec<String>,
    pub notes: Option<String>,
    pub tags: Vec<String>,
    /// Those that you can see. With none, it belongs to the whole org.
    pub projects: Vec<Slug>,
    #[serde(skip)]
    pub project_ids: Vec<ProjectId>,
    pub author: MemberId,
    pub created_at: DateTime<Utc>,
}

impl Entity {
    /// Returns the lookup keys of its name and aliases, sorted and without duplicates.
    pub fn keys(&self) -> Vec<String> {
        let all_names = std::iter::once(&self.name).chain(&self.aliases);
        all_names.map(|name| names::key(name)).sorted().dedup().collect()
    }

    /// Drops repeats, and applies the limits.
    pub fn tidy(&mut self) -> Result<()> {
        let mut seen = HashSet::from([names::key(&self.name)]);
        self.aliases.retain(|alias| seen.insert(names::key(alias)));
        self.project_ids.sort();
        self.project_ids.dedup();
        self.tags = tidy_tags(&self.tags)?;
        for tag in &self.tags {
            limits::chars("tags[]", tag.as_str(), limits::TAG_CHARS)?;
        }
        limits::items("aliases", &self.aliases, limits::ALIASES)?;
        limits::items("projects", &self.project_ids, limits::ENTITY_PROJECTS)?;
        limits::chars("notes", self.notes.as_deref(), limits::CONTENT_CHARS)
    }

    /// Merges the details of `other` into this entity.
    pub fn absorb(&mut self, other: &Self) {
        self.aliases.push(other.name.clone());
        self.aliases.extend_from_slice(&other.aliases);
        let new_tags: Vec<String> =
            other.tags.iter().filter(|tag| !self.tags.contains(tag)).cloned().collect();
        self.tags.extend(new_tags);
        let notes: Vec<&str> =
            [&self.notes, &other.notes].into_iter().flatten().map(String::as_str).collect();
        self.notes = crate::text::tidy(Some(notes.join("\n\n")));
    }
}

fn check_name(field: &str, name: &mut String) -> Result<()> {
    *name = name.split_whitespace().join(" ");
    limits::filled(field, name, limits::NAME_CHARS)?;
    if names::key(name).is_empty() {
        return Err(Error::invalid(format!("`{field}` needs letters or digits.")));
    }
    Ok(())
}

/// Normalises a type to lower-case words joined by `_`.
pub(super) fn check_type(kind: &mut String) -> Result<()> {
    crate::text::secrets::screen_text(kind, "type")?;
    *kind =
        kind.to_lowercase().split([' ', '-', '_']).filter(|word| !word.trim().is_empty()).join("_");
    limits::filled("type", kind, limits::TAG_CHARS)
}

/// Add an entity to the knowledge graph. Memories that mention its name or an alias are linked to it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CreateEntity {
    pub name: String,
    /// `person`, `team`, `organisation`, `service`, `device`, or any other.
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default)]
    pub aliases: Vec<String>,
    pub notes: Option<String>,
    #[serde(default)]
    pub tags: Vec<String>,
    /// Where it belongs, and so who sees it.
    #[serde(default)]
    pub projects: Vec<ProjectRef>,
}

impl Operation for CreateEntity {
    type Output = Entity;
    const SPEC: Spec = Spec {
        name: "create_entity",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/entities",
    };
    const STATUSES: &'static [u16] = &[201];

    fn check(&mut self) -> Result<()> {
        check_name("name", &mut self.name)?;
        limits::items("projects", &self.projects, limits::ENTITY_PROJECTS)?;
        self.aliases.iter_mut().try_for_each(|alias| check_name("aliases[]", alias))?;
        check_type(&mut self.kind)
    }
}

/// Change an entity's name, type, notes, aliases, tags or projects.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct UpdateEntity {
    /// Its id, name or alias.
    pub entity: String,
    /// The version you read.
    pub version: i32,
    pub name: Option<String>,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    /// Empty to remove them.
    pub notes: Option<String>,
    pub aliases: Option<Vec<String>>,
    pub tags: Option<Vec<String>>,
    /// Replaces those that you can see.
    pub projects: Option<Vec<ProjectRef>>,
}

impl Operation for UpdateEntity {
    type Output = Entity;
    const SPEC: Spec = Spec {
        name: "update_entity",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Patch,
        path: "/v1/entities/{entity}",
    };
    const ALSO_NEEDS: &'static [Scope] = &[Scope::Read];

    fn check(&mut self) -> Result<()> {
        limits::items(
            "projects",
            self.projects.as_deref().unwrap_or_default(),
            limits::ENTITY_PROJECTS,
        )?;
        if let Some(name) = &mut self.name {
            check_name("name", name)?;
        }
        self.aliases.iter_mut().flatten().try_for_each(|alias| check_name("aliases[]", alias))?;
        if let Some(kind) = &mut self.kind {
            check_type(kind)?;
        }
        Ok(())
    }
}

/// Read an entity, with its relationships and its newest memories.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct GetEntity {
    /// Its id, name or alias.
    pub entity: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct EntityDetail {
    #[serde(flatten)]
    pub entity: Entity,
    /// The 200 strongest.
    pub relationships: Vec<Relationship>,
    /// The 20 newest; `browse_memory` with `entity` lists them all.
    pub memories: Vec<Preview>,
}

impl Operation for GetEntity {
    type Output = EntityDetail;
    const SPEC: Spec = Spec {
        name: "get_entity",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/entities/{entity}",
    };
}

/// List or search the entities of the knowledge graph.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ListEntities {
    /// Words that its name, aliases, notes or tags must all hold. An exact name comes first, and a typo is forgiven.
    pub query: Option<String>,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    #[serde(default)]
    pub tags: Vec<String>,
    /// Its entities, and the org's.
    pub project: Option<ProjectRef>,
    /// Only those linked to this memory.
    pub memory: Option<MemoryId>,
    pub cursor: Option<String>,
    pub limit: Option<u32>,
}

impl Operation for ListEntities {
    type Output = Page<Entity>;
    const SPEC: Spec = Spec {
        name: "list_entities",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/entities",
    };

    fn check(&mut self) -> Result<()> {
        check_note("query", &mut self.query)?;
        self.tags = tidy_tags(&self.tags)?;
        if let Some(kind) = &mut self.kind {
            check_type(kind)?;
        }
        Ok(())
    }
}

/// Delete an entity that you made, or as a reviewer any, with its relationships. Its memories stay.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct DeleteEntity {
    /// Its id, name or alias.
    pub entity: String,
}

impl Operation for DeleteEntity {
    type Output = Entity;
    const SPEC: Spec = Spec {
        name: "delete_entity",
        scope: Scope::Write,
        effect: Effect::Destroys,
        method: Method::Delete,
        path: "/v1/entities/{entity}",
    };
    const ALSO_NEEDS: &'static [Scope] = &[Scope::Read];
}

/// Merge an entity into another of the same projects, which gains its names, relationships and memories.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct MergeEntities {
    /// The one that ceases to exist.
    pub entity: String,
    pub into: String,
}

impl Operation for MergeEntities {
    type Output = Entity;
    const SPEC: Spec = Spec {
        name: "merge_entities",
        scope: Scope::Write,
        effect: Effect::Destroys,
        method: Method::Post,
        path: "/v1/entities/{entity}/merge",
    };
    const ALSO_NEEDS: &'static [Scope] = &[Scope::Read];
}

/// Link a memory to an entity by hand, or with `linked: false` unlink it although it mentions the name.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LinkEntity {
    /// Its id, name or alias.
    pub entity: String,
    pub memory: MemoryId,
    /// Default true.
    pub linked: Option<bool>,
}

impl Operation for LinkEntity {
    type Output = Entity;
    const SPEC: Spec = Spec {
        name: "link_entity",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/entities/{entity}/memories",
    };
    const ALSO_NEEDS: &'static [Scope] = &[Scope::Read];
}
