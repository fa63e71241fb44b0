//! Reading memories without searching.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Category, Kind, Memory, Retired, Status, Template, Visibility, tidy_tags};
use crate::{
    Error, Result,
    access::Scope,
    id::{MemberId, MemoryId},
    limits,
    memories::{Filter, Liveness, ProjectScope, feedback::Tier},
    operation::{
        Effect, Method, Operation, Spec,
        for_agents::{ForAgents, WHOLE_TEXT_CHARS},
    },
    page::Page,
    projects::{ProjectRef, Slug},
    time::Moment,
};

/// Read one memory in full, as it is or as it was.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct GetMemory {
    pub id: MemoryId,
    pub as_of: Option<Moment>,
    pub version: Option<i32>,
}

impl Operation for GetMemory {
    type Output = Memory;
    const FOR_AGENTS: ForAgents = ForAgents { max_chars: WHOLE_TEXT_CHARS, ..ForAgents::USUAL };
    const SPEC: Spec = Spec {
        name: "get_memory",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/memories/{id}",
    };

    fn check(&mut self) -> Result<()> {
        if self.as_of.is_some() && self.version.is_some() {
            return Err(Error::invalid("Give `as_of` or `version`, not both."));
        }
        Ok(())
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
    /// Only memories that have each of these attributes, with an equal value.
    #[schema(value_type = Option<Object>)]
    pub attributes: Option<serde_json::Map<String, serde_json::Value>>,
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
    pub fn filter(self, project_scope: ProjectScope, now: DateTime<Utc>) -> Filter {
        let liveness = match self.retired {
            Some(why) => Liveness::Retired(why),
            None if self.all => Liveness::Any,
            None => Liveness::Live,
        };
        Filter {
            project_scope,
            liveness,
            status: self.status,
            kinds: Kind::among(&self.kinds, self.category),
            tags: self.tags,
            visibility: self.visibility,
            author: self.author,
            session: self.session,
            source_ref: self.source_ref,
            min_importance: self.min_importance,
            attributes: self.attributes.clone().unwrap_or_default(),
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
        super::check_attribute_filter(&self.attributes)?;
        limits::items("ids", self.ids.as_deref().unwrap_or_default(), limits::LIST_ITEMS)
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
    pub recent: Vec<Preview>,
}

/// Enough of a memory to recognise it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Glimpse)]
pub struct Preview {
    pub id: MemoryId,
    pub version: i32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// Its first 300 characters.
    pub content: String,
    pub status: Status,
    pub kind: Kind,
    pub project: Option<Slug>,
    pub created_at: DateTime<Utc>,
}

impl Preview {
    pub const CHARS: usize = 300;
}

impl From<&Memory> for Preview {
    fn from(memory: &Memory) -> Self {
        Self {
            id: memory.id.clone(),
            version: memory.version,
            title: memory.state.title.clone(),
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
