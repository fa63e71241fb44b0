//! The queue: what waits for a reviewer, with all that a decision needs.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    Problem, Result,
    access::Scope,
    code::anchors::BrokenAnchor,
    id::{MemberId, MemoryId},
    limits,
    memories::{
        Anchor, Author, Filter, Kind, Memory, Neighbour, ProjectScope,
        changes::{Proposal, Verdict, Vote},
        check_note,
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
pub struct Decision {
    /// A memory's or a proposal's.
    pub id: String,
    /// `confirmed` and `approved` mean the same here.
    pub status: Verdict,
    /// For a memory, the version you read.
    pub version: Option<i32>,
    /// For a memory, how many objections you read. Confirming is refused if there are more by now.
    pub objections: Option<u32>,
    pub note: Option<String>,
}

/// Decide on up to 500 drafts and proposals. Each succeeds or fails on its own.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReviewBatch {
    #[schema(value_type = Vec<Decision>)]
    pub items: Vec<Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Decisions {
    /// One for each item, in order.
    pub results: Vec<Decided>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum Decided {
    Done { id: String, status: String, waiting_for: Option<String> },
    Failed { error: Problem },
}

impl Operation for ReviewBatch {
    type Output = Decisions;
    const SPEC: Spec = Spec {
        name: "review_batch",
        scope: Scope::Review,
        effect: Effect::Destroys,
        method: Method::Post,
        path: "/v1/reviews",
    };
    const ITEMS_FAIL_ALONE: bool = true;

    fn check(&mut self) -> Result<()> {
        limits::items("items", &self.items, limits::BATCH_ITEMS)
    }
}

/// Settle a conflict: confirm this memory, and supersede the `other` or reject it if a draft; or keep both.
/// A project's draft that is kept over an org-wide memory becomes that project's exception to it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SettleConflict {
    pub id: MemoryId,
    /// The version you read.
    pub version: i32,
    pub other: MemoryId,
    pub other_version: i32,
    #[serde(default)]
    pub keep_both: bool,
    pub note: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Settled {
    pub memory: Memory,
    pub other: Memory,
    /// What the org's policy still needs; the next reviewer settles it the same way.
    pub waiting_for: Option<String>,
}

impl Operation for SettleConflict {
    type Output = Settled;
    const SPEC: Spec = Spec {
        name: "settle_conflict",
        scope: Scope::Review,
        effect: Effect::Destroys,
        method: Method::Post,
        path: "/v1/memories/{id}/settle",
    };

    fn check(&mut self) -> Result<()> {
        check_note("note", &mut self.note)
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

/// Count what waits for review. The filters are those of `review_queue`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct CountQueue {
    pub project: Option<ProjectRef>,
    #[serde(default)]
    pub kinds: Vec<Kind>,
    #[serde(default)]
    pub tags: Vec<String>,
    pub author: Option<MemberId>,
    pub session: Option<String>,
    pub branch: Option<String>,
    pub path: Option<String>,
    pub changed_by: Option<String>,
    pub source_ref: Option<String>,
    pub group: Option<String>,
    #[serde(rename = "type")]
    pub item_type: Option<ItemType>,
    #[serde(default)]
    pub conflicts: bool,
}

impl From<CountQueue> for ReviewQueue {
    fn from(count: CountQueue) -> Self {
        let CountQueue {
            project,
            kinds,
            tags,
            author,
            session,
            branch,
            path,
            changed_by,
            source_ref,
            group,
            item_type,
            conflicts,
        } = count;
        Self {
            project,
            kinds,
            tags,
            author,
            session,
            branch,
            path,
            changed_by,
            source_ref,
            group,
            item_type,
            conflicts,
            cursor: None,
            limit: None,
        }
    }
}

impl Operation for CountQueue {
    type Output = QueueHealth;
    const SPEC: Spec = Spec {
        name: "count_queue",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/reviews/count",
    };
}
