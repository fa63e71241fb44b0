//! Writes a memory. Every write leaves a version and an event, and keeps the passages in step.

use chrono::{DateTime, Utc};
use sqlx::types::Json;
use teamlore_core::{
    Result,
    activity::events::EventKind,
    id::{MemberId, MemoryId, OrgId, ProposalId},
    limits,
    memories::{Author, Change, GitHead, Retired, State, Status, WholeMemory, content_hash},
    search::recall::Passage,
};
use tracing::instrument;

use super::{filter::author, select_state, whole};
use crate::{
    Effect, WriteTx,
    db::{events::NewEvent, query::Sql},
    memories::MemoryStore,
};

/// Why a memory has a new version.
#[derive(Clone, Copy, Debug)]
pub struct VersionCause<'a> {
    pub change: Change,
    pub reason: Option<&'a str>,
    pub proposal: Option<&'a ProposalId>,
    /// How many reviewers approved it; `None` leaves the count as it was.
    pub approvals: Option<usize>,
    /// Who wrote the change, if not the viewer, who then only approved it.
    pub writer: Writer<'a>,
    /// For a new memory: where in git it was learned.
    pub learned_at: Option<&'a GitHead>,
    /// For a new memory: nothing shows yet that its anchors hold on the default branch.
    pub may_be_branch_only: bool,
    /// For a new memory: when another product first had it.
    pub first_written_at: Option<DateTime<Utc>>,
}

#[derive(Clone, Copy, Debug)]
pub enum Writer<'a> {
    Viewer,
    Proposer(&'a Author),
    Curator,
}

impl<'a> VersionCause<'a> {
    pub fn new(change: Change, reason: Option<&'a str>) -> Self {
        Self {
            change,
            reason,
            proposal: None,
            approvals: None,
            writer: Writer::Viewer,
            learned_at: None,
            may_be_branch_only: false,
            first_written_at: None,
        }
    }
}

/// Like [`super::select_memories`], but much faster, for a new memory that nothing refers to yet.
fn select_new_memory(org: OrgId) -> Sql {
    let state = select_state(limits::DOCUMENT_CHARS, "clock()");
    let author = author(["m.author_id", "m.author_credential", "m.author_client"]);
    let select = format!(
        "{state}, m.id, m.position, m.flagged, m.approvals, m.created_at, {author} AS author, m.branch,
            m.commit, m.branch_only, NULL AS editor, 'hot' AS tier, NULL::timestamptz AS last_seen_at,
            0::bigint AS recall_count,
            jsonb_build_object('useful', 0, 'not_useful', 0, 'wrong', 0) AS feedback,
            '{{}}'::text[] AS conflicts_with, NULL::jsonb AS stale, '{{}}'::text[] AS supersedes
        FROM memories m"
    );
    Sql::new(org, select)
}

const STATE_COLUMNS: &str = "title, kind, status, retired, superseded_by,
    project_id, visibility, context, tags, importance, source_ref, session, anchors, attributes,
    pinned, expires_at, needed_when, warn_on, flagged";

/// Binds the values of [`STATE_COLUMNS`].
fn push_state(sql: &mut Sql, state: &State) -> Result<()> {
    sql.separated(", ")
        .push_bind(&state.title)
        .push_bind(state.kind)
        .push_bind(state.status)
        // Expiry is not stored, but computed when the memory is read.
        .push_bind(state.retired.filter(|&why| why != Retired::Expired))
        .push_bind(&state.superseded_by)
        .push_bind(&state.project_id)
        .push_bind(state.visibility)
        .push_bind(&state.context)
        .push_bind(&state.tags)
        .push_bind(state.importance)
        .push_bind(&state.source_ref)
        .push_bind(&state.session)
        .push_bind(Json(&state.anchors))
        .push_bind(serde_json::to_string(&state.attributes)?)
        .push_unseparated("::json")
        .push_bind(state.pinned)
        .push_bind(state.expires_at)
        .push_bind(&state.when)
        .push_bind(&state.warn_on)
        .push_bind(state.reads_like_an_order());
    Ok(())
}

impl MemoryStore<'_> {
    /// Stores a new memory. Its author is whoever proposed it, or else the viewer.
    #[instrument(level = "debug", skip_all)]
    pub async fn insert(
        &mut self,
        id: &MemoryId,
        state: &State,
        passages: &[Passage],
        cause: VersionCause<'_>,
    ) -> Result<WholeMemory> {
        let insert = format!(
            "INSERT INTO memories (org_id, version, indexed_version, worded_version, id, author_id,
                author_credential, author_client, approvals, branch, commit, branch_only, created_at,
                content, content_hash, {STATE_COLUMNS})
            VALUES ($1, 1, 1, 1, "
        );
        let mut sql = Sql::new(self.tx.org, insert);
        let branch = cause.learned_at.and_then(|head| head.branch.as_deref());
        let commit = cause.learned_at.and_then(|head| head.commit.as_deref());
        let branch_only = cause.may_be_branch_only && self.is_branch_only(state, branch).await?;
        let (member, credential, client) = match cause.writer {
            Writer::Proposer(author) => (Some(&author.member), &author.credential, &author.client),
            Writer::Viewer | Writer::Curator => {
                (self.tx.member.as_ref(), &self.tx.credential, &self.tx.client)
            }
        };
        let approvals =
            if state.status == Status::Confirmed { cause.approvals.unwrap_or(0) } else { 0 };
        let now = self.tx.now();
        let created_at =
            cause.first_written_at.map_or(now, |time| time.clamp(DateTime::UNIX_EPOCH, now));
        sql.separated(", ")
            .push_bind(id)
            .push_bind(member)
            .push_bind(credential)
            .push_bind(client)
            .push_bind(approvals as i16)
            .push_bind(branch)
            .push_bind(commit)
            .push_bind(branch_only)
            .push_bind(created_at)
            .push_bind(&state.content)
            .push_bind(content_hash(&state.content));
        sql.push(", ");
        push_state(&mut sql, state)?;
        sql.push(")").execute(self.tx).await?;
        self.tx.passages().insert(id, None, passages).await?;
        self.tx.mentions().find_in(id, state).await?;
        let memory = self.record_version(id, cause).await?;
        self.tx.live_memories_added += i64::from(memory.state.is_live());
        Ok(memory)
    }
}

impl WriteTx {
    /// Makes `state` the next version of the memory `before`. `passages` are needed if its text changed.
    #[instrument(level = "debug", skip_all)]
    pub async fn save_memory(
        &mut self,
        before: &WholeMemory,
        state: &State,
        passages: Option<&[Passage]>,
        cause: VersionCause<'_>,
    ) -> Result<WholeMemory> {
        let id = &before.id;
        // A change may have waited for the write lock, and versions must stay in order of time.
        let mut sql = Sql::new(
            self.org,
            "UPDATE memories m SET version = version + 1, updated_at = greatest(updated_at, clock()), ",
        );
        if state.content != before.state.content {
            // The versions that have the old text hold no copy of it until now.
            let keep_text = sqlx::query!(
                "UPDATE memory_versions SET content = $3 WHERE org_id = $1 AND id = $2 AND content IS NULL",
                self.org.0,
                id as _,
                before.state.content
            );
            self.unrestricted(async |db| keep_text.execute(db).await).await?;
            sql.push("content = ")
                .push_bind(&state.content)
                .push(", content_hash = ")
                .push_bind(content_hash(&state.content))
                .push(", ");
        }
        if passages.is_some() {
            sql.push("indexed_version = version + 1, ");
        }
        if !state.is_worded_like(&before.state) {
            let writer: Option<&MemberId> = match cause.writer {
                Writer::Viewer => self.member.as_ref(),
                Writer::Proposer(author) => Some(&author.member),
                Writer::Curator => None,
            };
            sql.push("worded_version = version + 1, worded_by = ").push_bind(writer).push(", ");
        }
        let approvals = if state.status == Status::Confirmed { cause.approvals } else { Some(0) };
        sql.push("approvals = coalesce(").push_bind(approvals.map(|count| count as i16));
        sql.push(format_args!(", approvals), ({STATE_COLUMNS}) = ("));
        push_state(&mut sql, state)?;
        sql.push(")");
        sql.in_org("m").and("id = ", Some(id)).execute(self).await?;
        self.passages().sync(id).await?;
        if let Some(passages) = passages {
            self.passages().insert(id, None, passages).await?;
            self.mentions().drop_in(id).await?;
            self.mentions().find_in(id, state).await?;
        } else if state.labels() != before.state.labels() {
            self.passages().relabel(id, &state.labels()).await?;
        }
        let memory = self.memories().record_version(id, cause).await?;
        self.live_memories_added +=
            i64::from(memory.state.is_live()) - i64::from(before.state.is_live());
        Ok(memory)
    }
}

impl MemoryStore<'_> {
    /// Copies the memory's row into its history, except the text, which follows once it is replaced.
    /// A new column of `memories` belongs in both lists.
    async fn record_version(
        &mut self,
        id: &MemoryId,
        cause: VersionCause<'_>,
    ) -> Result<WholeMemory> {
        sqlx::query!(
            "WITH m AS (SELECT * FROM memories WHERE org_id = $1 AND id = $2),
            replaced AS (
                UPDATE memory_versions v SET replaced_at = m.updated_at FROM m
                WHERE v.org_id = $1 AND v.id = $2 AND v.version = m.version - 1
            )
            INSERT INTO memory_versions (
                org_id, id, position, version, indexed_version, worded_version, worded_by, content_hash,
                title, kind, status, retired, superseded_by, project_id, visibility, context, tags,
                importance, source_ref, session, anchors, attributes, pinned, expires_at, needed_when,
                warn_on, flagged, approvals, author_id, author_credential, author_client, branch, commit,
                branch_only, created_at, updated_at, change, reason, actor_id, actor_credential, actor_client,
                proposal_id
            )
            SELECT org_id, id, position, version, indexed_version, worded_version, worded_by, content_hash,
                title, kind, status, retired, superseded_by, project_id, visibility, context, tags,
                importance, source_ref, session, anchors, attributes, pinned, expires_at, needed_when,
                warn_on, flagged, approvals, author_id, author_credential, author_client, branch, commit,
                branch_only, created_at, updated_at, $3, $4, viewer(), $5, $6, $7
            FROM m RETURNING version",
            self.tx.org.0,
            id as _,
            cause.change as _,
            cause.reason,
            self.tx.credential as _,
            self.tx.client,
            cause.proposal as _
        )
        .fetch_all(self.tx.db())
        .await?;
        let memory = match cause.change {
            Change::Created => whole(self.look_up(select_new_memory(self.tx.org), id).await?)?,
            _ => self.get(id).await?,
        };
        self.tx.events.push(NewEvent::about(EventKind::Memory(cause.change), &memory));
        self.tx.note(Effect::Saved { id: id.clone(), version: memory.version });
        Ok(memory)
    }

    async fn is_branch_only(&mut self, state: &State, branch: Option<&str>) -> Result<bool> {
        let (Some(branch), Some(project)) = (branch, &state.project_id) else {
            return Ok(false);
        };
        if state.anchors.is_empty() {
            return Ok(false);
        }
        let default = sqlx::query_scalar!(
            "SELECT default_branch FROM projects WHERE org_id = $1 AND id = $2",
            self.tx.org.0,
            project as _
        );
        let default = default.fetch_optional(self.tx.db()).await?.flatten();
        Ok(teamlore_core::memories::is_branch_only(branch, default.as_deref(), &state.anchors))
    }
}
