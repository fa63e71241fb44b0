//! The queue: what waits for a reviewer, with all that a decision needs.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Result,
    access::Scope,
    code::anchors::BrokenAnchor,
    id::MemberId,
    memories::{
        Anchor, Author, Filter, Kind, Memory, Neighbour, ProjectScope,
        changes::{Proposal, Vote},
        feedback::Remark,
        tidy_tags,
    },
    operation::{Effect, Method, Operation, Spec},
    page::Page,
    projects::ProjectRef,
};
use crate::{apply, word_enum};

/// A confirmed memory waits as a `conflict` with another, or is `disputed`: a member called it wrong,
/// or a reviewer voted against it; or `stale`: its code has changed.
#[apply(word_enum)]
pub enum ItemType {
    Draft,
    Proposal,
    Conflict,
    Disputed,
    Stale,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct QueueItem {
    /// The memory's or the proposal's.
    pub id: String,
    #[serde(rename = "type")]
    pub item_type: ItemType,
    /// The memory's version, to name in a decision.
    pub version: i32,
    /// The memory, or the first that the proposal would change.
    pub memory: Memory,
    pub proposal: Option<Proposal>,
    /// The file that the memory was imported from, or the merged memory files. Its drafts can be confirmed together.
    pub group: Option<Group>,
    /// What a proposal would change, or how a draft differs from its last confirmed or first version.
    pub diff: Option<String>,
    /// Null for the curator.
    pub author: Option<Author>,
    /// The nearest confirmed memories.
    pub neighbours: Vec<Neighbour>,
    pub conflicts: Vec<Neighbour>,
    /// What confirming this draft retires.
    pub supersedes: Vec<Neighbour>,
    pub broken_anchors: Vec<BrokenAnchor>,
    /// Those of its anchors that held in the default branch's last report.
    #[serde(default)]
    pub holding_anchors: Vec<Anchor>,
    /// From members who called it wrong.
    pub objections: Vec<Remark>,
    pub votes: Vec<Vote>,
    pub approvals_needed: u32,
    pub recall_count: i64,
    pub created_at: DateTime<Utc>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Group {
    /// As the queue's `group` filter takes it.
    pub id: String,
    pub path: String,
    pub drafts: i64,
}

/// List the drafts and proposals that wait for review: merged memory files first, then conflicts, then the most recalled.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ReviewQueue {
    pub project: Option<ProjectRef>,
    /// `stale` also finds the items of other types whose memory is stale.
    #[serde(rename = "type")]
    pub item_type: Option<ItemType>,
    /// Only items with a conflict.
    #[serde(default)]
    pub conflicts: bool,
    #[serde(default)]
    pub kinds: Vec<Kind>,
    /// Must have them all.
    #[serde(default)]
    pub tags: Vec<String>,
    /// Of the draft or the proposal.
    pub author: Option<MemberId>,
    pub session: Option<String>,
    /// The git branch that it was learned on.
    pub branch: Option<String>,
    /// Only stale items whose code this author changed, as git names them.
    pub changed_by: Option<String>,
    /// A file or folder that it is anchored in.
    pub path: Option<String>,
    pub source_ref: Option<String>,
    /// The id or path of an imported file, or `merged` for what came in merged memory files.
    pub group: Option<String>,
    pub cursor: Option<String>,
    pub limit: Option<u32>,
}

impl ReviewQueue {
    /// What an item's memory must match.
    pub fn filter(&self, project_scope: ProjectScope) -> Filter {
        Filter {
            project_scope: project_scope.without_archived(),
            kinds: Kind::among(&self.kinds, None),
            tags: self.tags.clone(),
            session: self.session.clone(),
            source_ref: self.source_ref.clone(),
            files: Vec::from_iter(self.group.clone()),
            ..Filter::default()
        }
    }
}

impl Operation for ReviewQueue {
    type Output = Page<QueueItem>;
    const SPEC: Spec = Spec {
        name: "review_queue",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/reviews",
    };

    fn check(&mut self) -> Result<()> {
        self.tags = tidy_tags(&self.tags)?;
        Ok(())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct QueueHealth {
    pub drafts: i64,
    pub proposals: i64,
    /// Items of any type whose memory is stale.
    pub stale: i64,
    /// Items of any type that have a conflict.
    pub in_conflict: i64,
    pub all: i64,
    pub oldest_days: Option<f64>,
    pub median_days: Option<f64>,
}

/// Count what `review_queue` lists for the same input, over all of its pages.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct CountQueue(pub ReviewQueue);

impl Operation for CountQueue {
    type Output = QueueHealth;
    const SPEC: Spec = Spec {
        name: "count_queue",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/reviews/count",
    };

    fn check(&mut self) -> Result<()> {
        self.0.check()
    }
}
