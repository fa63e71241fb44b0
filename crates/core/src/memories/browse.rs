//! Reading memories without searching.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Category, Kind, Memory, Retired, Status, Template, Visibility, tidy_tags};
use crate::{
    Result,
    access::Scope,
    id::{MemberId, MemoryId, ProjectId},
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
    pub since: Option<DateTime<Utc>>,
    pub until: Option<DateTime<Utc>>,
}

/// Read one memory in full.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct GetMemory {
    pub id: MemoryId,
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
            since: self.since.map(|since| since.start(now)),
            until: self.until.map(|until| until.end(now)),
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
        Ok(())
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
