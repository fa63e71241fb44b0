//! Which memories a list or a search covers.

use chrono::{DateTime, Utc};
use serde_json::{Map, Value};

use super::{Kind, Memory, Retired, Status, Visibility};
use crate::{
    Result,
    id::{EntityId, MemberId, MemoryId, ProjectId},
    limits,
    memories::feedback::Tier,
};

/// Which projects' memories a read covers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ProjectScope {
    #[default]
    Everywhere,
    /// Everywhere but in archived projects.
    Active,
    OrgWide,
    Project(ProjectId),
    ProjectAndOrgWide(ProjectId),
}

impl ProjectScope {
    /// Whether it covers a memory of this project, or an org-wide one. Archiving is not looked at.
    pub fn covers(&self, project: Option<&ProjectId>) -> bool {
        match self {
            Self::Everywhere | Self::Active => true,
            Self::OrgWide => project.is_none(),
            Self::Project(id) => project == Some(id),
            Self::ProjectAndOrgWide(id) => project.is_none_or(|own| own == id),
        }
    }

    /// Archived projects count only when they are named.
    pub fn without_archived(self) -> Self {
        if self == Self::Everywhere { Self::Active } else { self }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Liveness {
    /// Neither retired nor, unless that status is asked for, rejected.
    #[default]
    Live,
    Retired(Retired),
    Any,
}

/// The filters of lists and searches, with names and times resolved.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub project_scope: ProjectScope,
    pub liveness: Liveness,
    pub status: Option<Status>,
    pub kinds: Option<Vec<Kind>>,
    /// A memory must have them all.
    pub tags: Vec<String>,
    pub visibility: Option<Visibility>,
    pub author: Option<MemberId>,
    pub session: Option<String>,
    pub source_ref: Option<String>,
    pub min_importance: Option<i16>,
    /// A memory must have each of these, with an equal value.
    pub attributes: Map<String, Value>,
    pub pinned: Option<bool>,
    pub tier: Option<Tier>,
    pub entity: Option<EntityId>,
    /// Imported from one of these files, each an id or a path.
    pub files: Vec<String>,
    pub without_ids: Vec<MemoryId>,
    /// If set, a memory must be one of these.
    pub only: Option<Vec<MemoryId>>,
    pub without_stale: bool,
    pub without_noise: bool,
    /// Leaves out what holds only on a branch other than `branch`.
    pub without_other_branches: bool,
    pub branch: Option<String>,
    /// Leaves out others' private memories, for the server, which sees them all.
    pub seen_by: Option<MemberId>,
    /// Leaves out this one memory, such as the one whose neighbours are wanted.
    pub except: Option<MemoryId>,
    pub since: Option<DateTime<Utc>>,
    pub until: Option<DateTime<Utc>>,
}

pub fn check_attribute_filter(attributes: &Option<Map<String, Value>>) -> Result<()> {
    let conditions = Vec::from_iter(attributes.iter().flatten());
    limits::items("attributes", &conditions, limits::FILTER_ATTRIBUTES)
}

impl Filter {
    /// Tests the conditions that the search index can test too. `retired` must be `Expired` for a
    /// memory that has expired, and `kind` is `None` for a commit.
    pub fn admits(
        &self,
        status: Status,
        retired: Option<Retired>,
        kind: Option<Kind>,
        visibility: Visibility,
    ) -> bool {
        let liveness_matches = match self.liveness {
            Liveness::Live => {
                retired.is_none() && (status != Status::Rejected || self.status.is_some())
            }
            Liveness::Retired(why) => retired == Some(why),
            Liveness::Any => true,
        };
        let kind_matches = match (&self.kinds, kind) {
            (None, _) => true,
            (Some(wanted), Some(kind)) => wanted.contains(&kind),
            (Some(_), None) => false,
        };
        liveness_matches
            && self.status.is_none_or(|wanted| wanted == status)
            && self.visibility.is_none_or(|wanted| wanted == visibility)
            && kind_matches
    }

    /// Whether a memory in hand passes, for the local copy. `store` writes the same conditions as SQL.
    /// Both take the filter apart field by field, so a new field does not compile until both know it.
    pub fn matches(&self, memory: &Memory, now: DateTime<Utc>) -> bool {
        let Self {
            project_scope,
            // `admits` tests these.
            liveness: _,
            status: _,
            kinds: _,
            visibility: _,
            tags,
            author,
            session,
            source_ref,
            min_importance,
            attributes,
            pinned,
            tier,
            without_ids,
            only,
            without_stale,
            without_noise,
            without_other_branches,
            branch,
            seen_by,
            except,
            since,
            until,
            // Only the server knows these, and no recall sets them.
            entity: _,
            files: _,
        } = self;
        let state = &memory.state;
        let has_expired = state.expires_at.is_some_and(|time| time <= now);
        let retired = match state.retired {
            None if has_expired => Some(Retired::Expired),
            retired => retired,
        };
        project_scope.covers(state.project_id.as_ref())
            && self.admits(state.status, retired, Some(state.kind), state.visibility)
            && tags.iter().all(|tag| state.tags.contains(tag))
            && author.as_ref().is_none_or(|wanted| *wanted == memory.author.member)
            && (session.is_none() || *session == state.session)
            && (source_ref.is_none() || *source_ref == state.source_ref)
            && min_importance.is_none_or(|least| least <= state.importance)
            && attributes.iter().all(|(name, value)| state.attributes.get(name) == Some(value))
            && pinned.is_none_or(|wanted| wanted == state.pinned)
            && tier.is_none_or(|wanted| wanted == memory.tier)
            && !without_ids.contains(&memory.id)
            && only.as_ref().is_none_or(|ids| ids.contains(&memory.id))
            && !(*without_stale && memory.stale.is_some())
            && !(*without_noise && memory.tier == Tier::Noise)
            && !(*without_other_branches && memory.other_branch(branch.as_deref()).is_some())
            && seen_by
                .as_ref()
                .is_none_or(|member| !state.is_private() || *member == memory.author.member)
            && except.as_ref() != Some(&memory.id)
            && since.is_none_or(|start| start <= memory.created_at)
            && until.is_none_or(|end| end >= memory.created_at)
    }

    /// The other memories that hold where `memory` does.
    pub fn around(memory: &Memory) -> Self {
        let project_scope = match &memory.state.project_id {
            Some(project) => ProjectScope::ProjectAndOrgWide(project.clone()),
            None => ProjectScope::Active,
        };
        Self { project_scope, except: Some(memory.id.clone()), ..Self::default() }
    }
}
