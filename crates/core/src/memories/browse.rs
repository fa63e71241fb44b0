//! Reading memories without searching.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Category, Kind, Memory, Retired, Status, Template, Visibility, tidy_tags};
use crate::{
    Result,
    access::Scope,
    feedback::Tier,
    id::{EntityId, MemberId, MemoryId, ProjectId},
    operation::{Effect, Method, Operation, Spec},
    page::Page,
    projects::{ProjectRef, Slug},
    time::Moment,
};

/// Which projects' memories a read covers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Place {
    #[default]
    Everywhere,
    /// Everywhere but in archived projects.
    Active,
    OrgWide,
    Project(ProjectId),
    ProjectAndOrgWide(ProjectId),
}

impl Place {
    /// Archived projects count only when they are named.
    pub fn without_archived(self) -> Self {
        if self == Self::Everywhere { Self::Active } else { self }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Life {
    /// Neither retired nor, unless that status is asked for, rejected.
    #[default]
    Live,
    Retired(Retired),
    Any,
}

/// The filters of lists and searches, with names and times resolved.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub place: Place,
    pub life: Life,
    pub status: Option<Status>,
    pub kinds: Option<Vec<Kind>>,
    /// A memory must have them all.
    pub tags: Vec<String>,
    pub visibility: Option<Visibility>,
    pub author: Option<MemberId>,
    pub session: Option<String>,
    pub source_ref: Option<String>,
    pub min_importance: Option<i16>,
    pub pinned: Option<bool>,
    pub tier: Option<Tier>,
    pub entity: Option<EntityId>,
    /// Imported from one of these files, each an id or a path.
    pub files: Vec<String>,
    pub without_ids: Vec<MemoryId>,
    pub only: Option<Vec<MemoryId>>,
    pub without_stale: bool,
    pub without_noise: bool,
    /// Leaves out others' private memories, for the server, which sees them all.
    pub seen_by: Option<MemberId>,
    pub except: Option<MemoryId>,
    pub since: Option<DateTime<Utc>>,
    pub until: Option<DateTime<Utc>>,
}

impl Filter {
    /// The other memories that hold where `memory` does.
    pub fn around(memory: &Memory) -> Self {
        let place = memory.state.project_id.clone().map_or(Place::Active, Place::ProjectAndOrgWide);
        Self { place, except: Some(memory.id.clone()), ..Self::default() }
    }
}

/// Read one memory in full, as it is or as it was.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct GetMemory {
    pub id: MemoryId,
    pub as_of: Option<Moment>,
    pub version: Option<i32>,
}

impl Operation for GetMemory {
    type Output = Memory;
    const SPEC: Spec = Spec {
        name: "get_memory",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/memories/{id}",
    };

    fn check(&mut self) -> Result<()> {
        match (&self.as_of, self.version) {
            (Some(_), Some(_)) => {
                Err(crate::Error::invalid("Give `as_of` or `version`, not both."))
            }
            _ => Ok(()),
        }
    }
}

/// List memories, newest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct BrowseMemory {
    pub project: Option<ProjectRef>,
    pub status: Option<Status>,
    #[serde(default)]
    pub kinds: Vec<Kind>,
    pub category: Option<Category>,
    /// Must have them all.
    #[serde(default)]
    pub tags: Vec<String>,
    pub visibility: Option<Visibility>,
    pub author: Option<MemberId>,
    pub session: Option<String>,
    pub source_ref: Option<String>,
    pub min_importance: Option<i16>,
    pub pinned: Option<bool>,
    pub tier: Option<Tier>,
    /// Only these.
    pub ids: Option<Vec<MemoryId>>,
    /// Linked to the entity with this id, name or alias.
    pub entity: Option<String>,
    /// List memories retired for this reason, instead of live ones.
    pub retired: Option<Retired>,
    /// Include rejected and retired memories.
    #[serde(default)]
    pub all: bool,
    pub since: Option<Moment>,
    pub until: Option<Moment>,
    pub cursor: Option<String>,
    pub limit: Option<u32>,
}

impl BrowseMemory {
    pub fn filter(self, place: Place, now: DateTime<Utc>) -> Filter {
        let life = if self.all { Life::Any } else { Life::Live };
        Filter {
            place,
            life: self.retired.map_or(life, Life::Retired),
            status: self.status,
            kinds: Kind::among(&self.kinds, self.category),
            tags: self.tags,
            visibility: self.visibility,
            author: self.author,
            session: self.session,
            source_ref: self.source_ref,
            min_importance: self.min_importance,
            pinned: self.pinned,
            tier: self.tier,
            only: self.ids,
            since: self.since.map(|since| since.start(now)),
            until: self.until.map(|until| until.end(now)),
            ..Filter::default()
        }
    }
}

impl Operation for BrowseMemory {
    type Output = Page<Memory>;
    const SPEC: Spec = Spec {
        name: "browse_memory",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/memories",
    };

    fn check(&mut self) -> Result<()> {
        self.tags = tidy_tags(&self.tags)?;
        crate::limits::items(
            "ids",
            self.ids.as_deref().unwrap_or_default(),
            crate::limits::LIST_ITEMS,
        )
    }
}

/// Count memories by status, kind and project, with a few recent ones.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct MemorySummary {
    pub project: Option<ProjectRef>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Summary {
    /// Live memories: neither rejected nor retired.
    pub total: i64,
    pub retired: i64,
    /// All but retired memories.
    pub by_status: BTreeMap<String, i64>,
    pub by_kind: BTreeMap<String, i64>,
    /// `*` is the whole org.
    pub by_project: BTreeMap<String, i64>,
    pub recent: Vec<Glimpse>,
}

/// Enough of a memory to recognise it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Glimpse {
    pub id: MemoryId,
    pub version: i32,
    /// Its first 300 characters.
    pub content: String,
    pub status: Status,
    pub kind: Kind,
    pub project: Option<Slug>,
    pub created_at: DateTime<Utc>,
}

impl Glimpse {
    pub const CHARS: usize = 300;
}

impl From<&Memory> for Glimpse {
    fn from(memory: &Memory) -> Self {
        Self {
            id: memory.id.clone(),
            version: memory.version,
            content: crate::text::shorten(&memory.state.content, Self::CHARS),
            status: memory.state.status,
            kind: memory.state.kind,
            project: memory.state.project.clone(),
            created_at: memory.created_at,
        }
    }
}

impl Operation for MemorySummary {
    type Output = Summary;
    const SPEC: Spec = Spec {
        name: "memory_summary",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/summary",
    };
}

/// List the presets of kind and tags that `remember` takes as `template`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ListTemplates {}

impl Operation for ListTemplates {
    type Output = Page<Template>;
    const SPEC: Spec = Spec {
        name: "list_templates",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/templates",
    };
}
