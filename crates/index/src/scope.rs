//! Which passages are worth proposing. This spares the shortlist what PostgreSQL would drop, and decides nothing.

use std::{collections::HashSet, sync::Arc};

use chrono::{DateTime, Utc};
use teamlore_core::{
    id::{MemberId, ProjectId},
    memories::{Filter, Liveness, ProjectScope, Retired, Status, Visibility},
};

use crate::segment::{IndexedPassage, Segment, SharedFields, Source, memory_key};

#[derive(Clone, Debug, Default)]
pub struct Viewer {
    pub member: Option<MemberId>,
    pub sees_drafts: bool,
    /// Private memories too.
    pub sees_everything: bool,
    pub active_projects: HashSet<ProjectId>,
    pub archived_projects: HashSet<ProjectId>,
}

#[derive(Clone)]
pub struct Scope {
    viewer: Arc<Viewer>,
    pub(crate) source: Source,
    filter: Filter,
    now: DateTime<Utc>,
    /// The [`memory_key`] of each memory that the filter leaves out.
    left_out: HashSet<u64>,
    /// If set, these are in scope and no others.
    exactly: Option<HashSet<i64>>,
}

/// A scope's verdicts on one segment's lists, so that testing a passage compares no text.
/// Each list here is in the order of the segment's list of the same name.
pub(crate) struct Gate<'a> {
    scope: &'a Scope,
    projects: Vec<bool>,
    authors: Vec<Verdict>,
    shared_fields: Vec<Verdict>,
}

/// A set of the bits below. An author's verdict says whose passages theirs are, and that of shared fields
/// says whose passages are in scope with those fields. A passage is admitted if the two share a bit.
type Verdict = u8;
const NOBODY: Verdict = 0;
/// Written by another member than the viewer.
const OTHERS: Verdict = 1;
/// Written by the viewer.
const OWN: Verdict = 2;

impl Scope {
    /// Only the conditions on what a passage copies from its memory are applied.
    pub fn new(viewer: Arc<Viewer>, source: Source, filter: &Filter, now: DateTime<Utc>) -> Self {
        let left_out = filter.without_ids.iter().chain(&filter.except).map(memory_key).collect();
        Self { viewer, source, filter: filter.clone(), now, left_out, exactly: None }
    }

    /// The same scope, for passages that PostgreSQL has listed.
    pub fn exactly(self, ids: impl IntoIterator<Item = i64>) -> Self {
        Self { exactly: Some(ids.into_iter().collect()), ..self }
    }

    /// Everything that the viewer sees today, whatever the filter.
    pub(crate) fn unfiltered(&self) -> Self {
        let filter = Filter { liveness: Liveness::Any, ..Filter::default() };
        Self::new(Arc::clone(&self.viewer), self.source, &filter, self.now)
    }

    /// Whether the passage is one of those given to [`Self::exactly`].
    pub(crate) fn lists(&self, entry: &IndexedPassage) -> bool {
        self.exactly.as_ref().is_some_and(|ids| ids.contains(&entry.id))
    }

    pub(crate) fn gate(&self, segment: &Segment) -> Gate<'_> {
        Gate {
            scope: self,
            projects: segment
                .projects
                .iter()
                .map(|project| self.covers(project.as_ref()))
                .collect(),
            authors: segment.authors.iter().map(|author| self.for_author(author)).collect(),
            shared_fields: segment
                .shared_fields
                .iter()
                .map(|shared| self.for_shared_fields(shared))
                .collect(),
        }
    }

    fn covers(&self, project: Option<&ProjectId>) -> bool {
        let scope = &self.filter.project_scope;
        let is_searched = |id: &ProjectId| {
            self.viewer.active_projects.contains(id)
                || (*scope != ProjectScope::Active && self.viewer.archived_projects.contains(id))
        };
        scope.covers(project) && project.is_none_or(is_searched)
    }

    fn for_author(&self, author: &MemberId) -> Verdict {
        if self.filter.author.as_ref().is_some_and(|wanted| wanted != author) {
            return NOBODY;
        }
        let owner = self.viewer.member.as_ref().or(self.filter.seen_by.as_ref());
        if owner == Some(author) { OWN } else { OTHERS }
    }

    fn for_shared_fields(&self, shared: &SharedFields) -> Verdict {
        let Self { viewer, filter, .. } = self;
        let has_expired = shared.expires_at.is_some_and(|time| time <= self.now);
        let retired = shared.retired.or(has_expired.then_some(Retired::Expired));
        let passes = shared.source == self.source
            && shared.is_current
            && filter.admits(shared.status, retired, shared.kind, shared.visibility);
        let others_see_it = match shared.visibility {
            Visibility::Team => shared.status == Status::Confirmed || viewer.sees_drafts,
            Visibility::Private => viewer.sees_everything && filter.seen_by.is_none(),
        };
        match (passes, others_see_it) {
            (false, _) => NOBODY,
            (true, false) => OWN,
            (true, true) => OWN | OTHERS,
        }
    }
}

impl Gate<'_> {
    /// Whether the whole segment can be skipped.
    pub fn is_shut(&self) -> bool {
        self.scope.exactly.is_none()
            && (!self.projects.contains(&true)
                || self.shared_fields.iter().all(|&verdict| verdict == NOBODY))
    }

    #[inline]
    pub fn admits(&self, entry: &IndexedPassage) -> bool {
        if let Some(ids) = &self.scope.exactly {
            return ids.contains(&entry.id);
        }
        if !self.projects[usize::from(entry.project)] {
            return false;
        }
        let author = self.authors[usize::from(entry.author)];
        let shared = self.shared_fields[usize::from(entry.shared)];
        (author & shared) != NOBODY && !self.scope.left_out.contains(&entry.memory)
    }
}
