//! Events are gathered during a transaction, and written to the log as it commits.

use serde::Serialize;
use sqlx::types::Json;
use teamlore_core::{
    Result,
    activity::events::EventKind,
    id::{MemberId, MemoryId, ProjectId, ProposalId},
    memories::Memory,
};

use crate::OrgTx;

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
    pub(crate) async fn write_events(&mut self) -> Result<()> {
        let events = std::mem::take(&mut self.events);
        if events.is_empty() {
            return Ok(());
        }
        sqlx::query!("WITH counter AS (
                INSERT INTO event_counters AS c (org_id, last_seq) VALUES ($1, $2)
                ON CONFLICT (org_id) DO UPDATE SET last_seq = c.last_seq + $2
                RETURNING last_seq - $2 AS before
            )
            INSERT INTO events
                (org_id, seq, kind, subject, version, memory_id, other_memory_id, proposal_id,
                project_id, only_for, actor_id, credential_id)
            SELECT $1, before + ordinality, kind, subject, version, memory_id, other_memory_id, proposal_id,
                project_id, only_for, $4, $5
            FROM counter, jsonb_populate_recordset(NULL::events, $3) WITH ORDINALITY", self.org.0, events.len() as i64, Json(events) as _, self.member.clone() as _, self.credential.clone() as _)
        .execute(self.db())
        .await?;
        Ok(())
    }
}
