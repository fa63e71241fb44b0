//! Events are gathered during a transaction, and written to the log as it commits.

use serde::Serialize;
use sqlx::types::Json;
use teamlore_core::{
    Result,
    access::Actor,
    activity::events::{Audit, EventKind},
    id::{MemberId, MemoryId, ProjectId, ProposalId},
    memories::Memory,
};

use crate::OrgTx;

/// `index_changes` keeps its rows for a day. Its versions are times, in microseconds.
const INDEX_CHANGES_KEPT_MICROSECONDS: i64 = 86_400_000_000;

#[derive(Serialize)]
pub(crate) struct NewEvent {
    pub kind: String,
    pub subject: String,
    pub version: Option<i32>,
    pub memory_id: Option<MemoryId>,
    pub other_memory_id: Option<MemoryId>,
    pub proposal_id: Option<ProposalId>,
    pub project_id: Option<ProjectId>,
    /// Hides it from other members; admins still see it unless it is about a memory.
    pub only_for: Option<MemberId>,
}

impl NewEvent {
    /// Seen only by those who see the memory, and never by others if it is private now.
    pub fn about(kind: EventKind, memory: &Memory) -> Self {
        Self {
            version: Some(memory.version),
            memory_id: Some(memory.id.clone()),
            project_id: memory.state.project_id.clone(),
            only_for: memory.state.is_private().then(|| memory.author.member.clone()),
            ..Self::new(kind, &memory.id)
        }
    }

    pub fn new(kind: EventKind, subject: &impl ToString) -> Self {
        Self {
            kind: kind.to_string(),
            subject: subject.to_string(),
            version: None,
            memory_id: None,
            other_memory_id: None,
            proposal_id: None,
            project_id: None,
            only_for: None,
        }
    }
}

impl OrgTx {
    pub fn audit(&mut self, what: Audit, subject: &impl ToString) {
        self.events.push(NewEvent::new(EventKind::Audit(what), subject));
    }

    /// Audits what the server has done as itself on `actor`'s request. Call it last: all of the
    /// transaction's events then name them.
    pub fn audit_for(&mut self, actor: &Actor, what: Audit, subject: &impl ToString) {
        self.member = Some(actor.member.clone());
        self.credential = Some(actor.credential.clone());
        self.audit(what, subject);
    }

    /// Also logs the passages that changed, since the counter's lock puts both in the order of commits.
    pub(crate) async fn write_events(&mut self) -> Result<()> {
        let events = std::mem::take(&mut self.events);
        let changed = std::mem::take(&mut self.changed_passages);
        if events.is_empty() && changed.is_empty() {
            return Ok(());
        }
        // A version is a time, so that none is given out again after a restore.
        let index_version = (!changed.is_empty()).then(|| chrono::Utc::now().timestamp_micros());
        sqlx::query!(
            "WITH counter AS (
                INSERT INTO event_counters AS c (org_id, last_seq, index_version)
                VALUES ($1, $2, coalesce($6::bigint, 0))
                ON CONFLICT (org_id) DO UPDATE
                SET last_seq = c.last_seq + $2, earlier_index_version = c.index_version,
                    index_version = greatest(c.index_version + ($6 IS NOT NULL)::integer, $6)
                RETURNING last_seq - $2 AS before
            )
            INSERT INTO events (org_id, seq, kind, subject, version, memory_id, other_memory_id, proposal_id,
                project_id, only_for, actor_id, credential_id)
            SELECT $1, before + ordinality, kind, subject, version, memory_id, other_memory_id, proposal_id,
                project_id, only_for, $4, $5
            FROM counter, jsonb_populate_recordset(NULL::events, $3) WITH ORDINALITY RETURNING seq",
            self.org.0,
            events.len() as i64,
            Json(events) as _,
            self.member as _,
            self.credential as _,
            index_version
        )
        .fetch_all(self.db())
        .await?;
        if let Some(version) = index_version {
            sqlx::query!(
                "WITH pruned AS (DELETE FROM index_changes WHERE org_id = $1 AND version < $3)
                INSERT INTO index_changes (org_id, version, earlier_version, passage_ids)
                SELECT $1, index_version, earlier_index_version, $2 FROM event_counters
                WHERE org_id = $1 RETURNING version",
                self.org.0,
                changed.listed(),
                version - INDEX_CHANGES_KEPT_MICROSECONDS
            )
            .fetch_all(self.db())
            .await?;
        }
        Ok(())
    }
}
