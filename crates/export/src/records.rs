//! What an export holds: one type for each table. Any change here needs a step in `upgrade`.

use chrono::{DateTime, NaiveDate, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use teamlore_core::{
    Error, Result,
    access::{MemberKind, Role},
    activity::hooks::SentAt,
    id::{EntityId, FailureId, KeyId, MemberId, MemoryId, PlanId, ProjectId, ProposalId, TaskId},
    memories::{
        Anchor, Change, Kind, Retired, Stale, Status, Visibility,
        changes::{Action, ProposalStatus, Verdict},
        feedback::Opinion,
        links::LinkKind,
    },
    projects::{ProjectStatus, Slug},
    tasks::{Criterion, PlanStatus, Priority, TaskState},
};

type Time = DateTime<Utc>;
/// Bytes, written as `\x` and hex digits.
type Hex = String;

/// Declares each record's struct, and its variant of [`Table`] and of [`Record`].
macro_rules! records {
    ($($table:literal => $name:ident { $($field:ident: $type:ty,)* })*) => {
        $(
            #[derive(Clone, Debug, Serialize, Deserialize)]
            #[serde(deny_unknown_fields)]
            pub struct $name {
                // Without this, serde would take a missing field for a null one.
                $(#[serde(deserialize_with = "Deserialize::deserialize")] pub $field: $type,)*
            }
        )*

        /// One row of an org.
        #[derive(Clone, Debug, Serialize)]
        #[serde(tag = "table", content = "row")]
        pub enum Record {
            $(#[serde(rename = $table)] $name(Box<$name>),)*
        }

        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Table {
            $($name,)*
        }

        impl Record {
            pub fn table(&self) -> Table {
                match self {
                    $(Self::$name(_) => Table::$name,)*
                }
            }
        }

        impl Table {
            /// In the file's order: a table comes after those that it refers to.
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$name => $table,)*
                }
            }

            pub fn fields(self) -> &'static [&'static str] {
                match self {
                    $(Self::$name => &[$(stringify!($field),)*],)*
                }
            }

            /// Reads a row of this table in today's format.
            pub fn record(self, row: Value) -> Result<Record> {
                let record = match self {
                    $(Self::$name => serde_path_to_error::deserialize(row).map(Record::$name),)*
                };
                record.map_err(|error| Error::invalid(format!("in `{}`, {error}", self.name())))
            }
        }
    };
}

impl Table {
    pub fn named(name: &str) -> Result<Self> {
        let table = Self::ALL.iter().copied().find(|table| table.name() == name);
        table.ok_or_else(|| Error::invalid(format!("there is no table `{name}`")))
    }
}

records! {
    "policies" => Policy {
        policy: teamlore_core::policy::Policy,
    }
    "members" => Member {
        id: MemberId,
        name: String,
        role: Role,
        kind: MemberKind,
        email: Option<String>,
        created_at: Time,
        removed_at: Option<Time>,
    }
    "projects" => Project {
        id: ProjectId,
        slug: Slug,
        description: Option<String>,
        status: ProjectStatus,
        restricted: bool,
        members: Vec<MemberId>,
        confirm_on_merge: bool,
        default_branch: Option<String>,
        created_at: Time,
    }
    "project_remotes" => ProjectRemote {
        remote: String,
        project_id: ProjectId,
    }
    "memories" => Memory {
        id: MemoryId,
        version: i32,
        indexed_version: i32,
        worded_version: i32,
        worded_by: Option<MemberId>,
        content: String,
        content_hash: Hex,
        title: Option<String>,
        kind: Kind,
        status: Status,
        retired: Option<Retired>,
        superseded_by: Option<MemoryId>,
        project_id: Option<ProjectId>,
        visibility: Visibility,
        context: Option<String>,
        tags: Vec<String>,
        importance: i16,
        source_ref: Option<String>,
        session: Option<String>,
        anchors: Vec<Anchor>,
        attributes: Map<String, Value>,
        pinned: bool,
        needed_when: Vec<String>,
        warn_on: Option<String>,
        expires_at: Option<Time>,
        flagged: bool,
        approvals: i16,
        commit: Option<String>,
        branch_only: bool,
        author_id: MemberId,
        author_credential: Option<KeyId>,
        author_client: Option<String>,
        branch: Option<String>,
        created_at: Time,
        updated_at: Time,
    }
    "memory_versions" => MemoryVersion {
        id: MemoryId,
        version: i32,
        indexed_version: i32,
        worded_version: i32,
        worded_by: Option<MemberId>,
        content: String,
        content_hash: Hex,
        title: Option<String>,
        kind: Kind,
        status: Status,
        retired: Option<Retired>,
        superseded_by: Option<MemoryId>,
        project_id: Option<ProjectId>,
        visibility: Visibility,
        context: Option<String>,
        tags: Vec<String>,
        importance: i16,
        source_ref: Option<String>,
        session: Option<String>,
        anchors: Vec<Anchor>,
        attributes: Map<String, Value>,
        pinned: bool,
        needed_when: Vec<String>,
        warn_on: Option<String>,
        expires_at: Option<Time>,
        flagged: bool,
        approvals: i16,
        commit: Option<String>,
        branch_only: bool,
        author_id: MemberId,
        author_credential: Option<KeyId>,
        author_client: Option<String>,
        branch: Option<String>,
        created_at: Time,
        updated_at: Time,
        change: Change,
        reason: Option<String>,
        actor_id: Option<MemberId>,
        actor_credential: Option<KeyId>,
        actor_client: Option<String>,
        proposal_id: Option<ProposalId>,
        replaced_at: Option<Time>,
    }
    "proposals" => Proposal {
        id: ProposalId,
        action: Action,
        status: ProposalStatus,
        fingerprint: Hex,
        memory_ids: Vec<MemoryId>,
        versions: Vec<Option<i32>>,
        project_ids: Vec<ProjectId>,
        only_for: Option<MemberId>,
        targets: Value,
        steps: Value,
        successor_id: Option<MemoryId>,
        successor_wording: Option<i32>,
        on_confirmation: bool,
        reason: Option<String>,
        evidence: Option<String>,
        flagged: bool,
        carried_over: bool,
        has_overlap: bool,
        author_id: Option<MemberId>,
        author_credential: Option<KeyId>,
        author_client: Option<String>,
        branch: Option<String>,
        created_at: Time,
        decided_at: Option<Time>,
    }
    "votes" => Vote {
        memory_id: Option<MemoryId>,
        version: Option<i32>,
        proposal_id: Option<ProposalId>,
        member_id: MemberId,
        verdict: Verdict,
        by_merge: bool,
        undone: bool,
        note: Option<String>,
        created_at: Time,
    }
    "feedback" => Feedback {
        memory_id: MemoryId,
        member_id: MemberId,
        version: i32,
        vote: Opinion,
        note: Option<String>,
        answered: bool,
        created_at: Time,
    }
    "links" => Link {
        from_id: MemoryId,
        kind: LinkKind,
        to_id: MemoryId,
        similarity: Option<f64>,
        note: Option<String>,
        author_id: Option<MemberId>,
        settled: bool,
        created_at: Time,
    }
    "purged_texts" => PurgedText {
        content_hash: Hex,
        memory_id: MemoryId,
    }
    "memories_to_link" => MemoryToLink {
        memory_id: MemoryId,
    }
    "memory_usage" => MemoryUsage {
        memory_id: MemoryId,
        recall_count: i64,
        last_seen_at: Time,
    }
    "origins" => Origin {
        memory_id: MemoryId,
        file: String,
        project_id: Option<ProjectId>,
        path: String,
        label: Option<String>,
        fingerprint: Hex,
        proposal_id: Option<ProposalId>,
        proposed: Option<Hex>,
        removed: bool,
        stale: Option<Stale>,
        by_reviewer: bool,
    }
    "imported_parts" => ImportedPart {
        fingerprint: Hex,
        subject: Option<String>,
    }
    "seen_anchors" => SeenAnchor {
        memory_id: MemoryId,
        key: String,
        anchor: Anchor,
        broken: Option<Stale>,
        now: Option<String>,
    }
    "checked_commits" => CheckedCommit {
        project_id: ProjectId,
        commit: String,
        committed_at: Time,
        branch: Option<String>,
        checked_event: Option<i64>,
    }
    // Only erased commits are exported, so the fields of type `()` are always null.
    "commits" => ErasedCommit {
        project_id: ProjectId,
        commit: String,
        passage_id: (),
        part: i32,
        pull_request: (),
        position: i64,
        committed_at: Time,
        kind: String,
        paths: Vec<String>,
        reverts: Option<String>,
        flagged: bool,
    }
    "repositories" => Repository {
        project_id: ProjectId,
        name: String,
        commit: String,
        committed_at: Time,
    }
    "reported_files" => ReportedFile {
        project_id: ProjectId,
        repository: String,
        path_hash: Hex,
        path: Option<String>,
        blob: Option<String>,
        said: Option<Map<String, Value>>,
        words: Option<Hex>,
        said_before: Option<Map<String, Value>>,
        is_refused: bool,
        is_unseen: bool,
        memory_id: Option<MemoryId>,
        version: Option<i32>,
        proposal_id: Option<ProposalId>,
        retiring_version: Option<i32>,
    }
    "written_files" => WrittenFile {
        memory_id: MemoryId,
        member_id: MemberId,
        wish: String,
        path_hash: Option<Hex>,
        path: Option<String>,
        said: Option<Map<String, Value>>,
        retiring_version: Option<i32>,
    }
    "entities" => Entity {
        id: EntityId,
        version: i32,
        name: String,
        kind: String,
        aliases: Vec<String>,
        notes: Option<String>,
        tags: Vec<String>,
        words: String,
        project_ids: Vec<ProjectId>,
        author_id: MemberId,
        created_at: Time,
        extracted: bool,
    }
    "entity_names" => EntityName {
        first_word: String,
        key: String,
        entity_id: EntityId,
    }
    "relationships" => Relationship {
        from_id: EntityId,
        kind: String,
        to_id: EntityId,
        strength: f64,
        metadata: Map<String, Value>,
    }
    "entity_memories" => EntityMemory {
        entity_id: EntityId,
        memory_id: MemoryId,
        linked: Option<bool>,
    }
    "plans" => Plan {
        id: PlanId,
        version: i32,
        project_id: Option<ProjectId>,
        title: String,
        goal: Option<String>,
        context: Option<String>,
        external_ref: Option<String>,
        status: PlanStatus,
        author_id: MemberId,
        created_at: Time,
        updated_at: Time,
    }
    "tasks" => Task {
        id: TaskId,
        plan_id: PlanId,
        version: i32,
        title: String,
        description: Option<String>,
        priority: Priority,
        state: TaskState,
        criteria: Vec<Criterion>,
        depends_on: Vec<TaskId>,
        memory_ids: Vec<MemoryId>,
        claim_hash: Option<Hex>,
        holder_id: Option<MemberId>,
        holder_agent: Option<String>,
        lease_seconds: Option<i32>,
        lease_until: Option<Time>,
        created_at: Time,
        updated_at: Time,
    }
    "task_notes" => TaskNote {
        task_id: TaskId,
        text: String,
        author_id: MemberId,
        agent: Option<String>,
        created_at: Time,
    }
    "failures" => Failure {
        id: FailureId,
        project_id: ProjectId,
        signature: String,
        category: String,
        test: Option<String>,
        file: Option<String>,
        message: String,
        excerpt: String,
        source_ref: Option<String>,
        count: i64,
        returns: i32,
        resolved: bool,
        fix_ids: Vec<MemoryId>,
        detached_ids: Option<Vec<MemoryId>>,
        first_seen_at: Time,
        last_seen_at: Time,
    }
    "failure_days" => FailureDay {
        failure_id: FailureId,
        day: NaiveDate,
        count: i32,
    }
    "recalls" => Recall {
        member_id: MemberId,
        credential_id: KeyId,
        client: Option<String>,
        project_id: Option<ProjectId>,
        session: Option<String>,
        query: String,
        memory_ids: Vec<MemoryId>,
        found: bool,
        moment: Option<SentAt>,
        tokens: Option<u16>,
        created_at: Time,
    }
    "events" => Event {
        seq: i64,
        kind: String,
        subject: String,
        version: Option<i32>,
        memory_id: Option<MemoryId>,
        other_memory_id: Option<MemoryId>,
        proposal_id: Option<ProposalId>,
        project_id: Option<ProjectId>,
        only_for: Option<MemberId>,
        actor_id: Option<MemberId>,
        credential_id: Option<KeyId>,
        created_at: Time,
    }
}
