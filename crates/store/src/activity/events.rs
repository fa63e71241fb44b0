//! The event log. Events are gathered during a transaction and written as it commits.

use serde::Serialize;
use sqlx::types::Json;
use teamlore_core::{
    Error, Result,
    activity::events::{Event, EventKind, ListEvents},
    id::{MemberId, MemoryId, ProjectId, ProposalId},
    memories::{Memory, ProjectScope},
    page::{Page, PageRequest},
};

use crate::{OrgTx, memories::filter::Sql};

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

/// What an event can be about, and the words that name it.
const NAMED: [(&str, &str); 9] = [
    ("memories", "content"),
    ("proposals", "targets->0->>'content'"),
    ("tasks", "title"),
    ("plans", "title"),
    ("failures", "message"),
    ("entities", "name"),
    ("members", "name"),
    ("credentials", "name"),
    ("projects", "slug"),
];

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
        sqlx::query(
            "WITH counter AS (
                INSERT INTO event_counters AS c (last_seq) VALUES ($1)
                ON CONFLICT (org_id) DO UPDATE SET last_seq = c.last_seq + $1
                RETURNING last_seq - $1 AS before
            )
            INSERT INTO events
                (seq, kind, subject, version, memory_id, other_memory_id, proposal_id,
                project_id, only_for, actor_id, credential_id)
            SELECT before + ordinality, kind, subject, version, memory_id, other_memory_id, proposal_id,
                project_id, only_for, $3, $4
            FROM counter, jsonb_populate_recordset(NULL::events, $2) WITH ORDINALITY",
        )
        .bind(events.len() as i64)
        .bind(Json(events))
        .bind(self.member.clone())
        .bind(self.credential.clone())
        .execute(self.db())
        .await?;
        Ok(())
    }

    async fn last_seq(&mut self) -> Result<i64> {
        let last = sqlx::query_scalar("SELECT last_seq FROM event_counters WHERE org_id = $1");
        Ok(last.bind(self.org).fetch_one(self.db()).await?)
    }

    pub async fn events(
        &mut self,
        wanted: &ListEvents,
        project_scope: &ProjectScope,
        page_request: PageRequest,
    ) -> Result<Page<Event>> {
        let look_up = |(table, words)| {
            format!(
                "(SELECT substr({words}, 1, 200) FROM {table} it WHERE it.org_id = e.org_id AND it.id = e.subject)"
            )
        };
        let about = if wanted.describe {
            format!("coalesce({})", NAMED.map(look_up).join(", "))
        } else {
            "NULL".into()
        };
        let mut sql = Sql::new(format!(
            "SELECT seq, kind, subject, version, actor_id AS actor, credential_id AS credential, created_at,
                (SELECT slug FROM projects WHERE id = e.project_id) AS project,
                (SELECT name FROM members WHERE id = e.actor_id) AS actor_name, {about} AS about
            FROM events e"
        ));
        sql.in_org("e", self.org)
            .in_scope("e", project_scope)
            .and("subject = ", wanted.subject.as_ref());
        sql.paged("seq", wanted.newest_first, page_request);
        let events: Vec<Event> = sql.build_query_as().fetch_all(self.db()).await?;
        if events.is_empty()
            && !wanted.newest_first
            && page_request.after > Some(self.last_seq().await?)
        {
            return Err(Error::invalid_state(
                "`cursor` is past the end of the log, so it is from before a restore or from another server. Start again without it.",
            ));
        }
        Ok(page_request.page(events, |event: &Event| event.seq))
    }
}
