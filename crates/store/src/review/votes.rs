//! Reviewers' votes. All are kept; a member's latest is the one that counts.

use sqlx::types::Json;
use teamlore_core::{
    Result,
    activity::events::EventKind,
    id::{MemberId, ProposalId},
    memories::{
        Memory,
        changes::{Verdict, Vote},
    },
};

use crate::{OrgTx, activity::events::NewEvent, memories::filter::Sql};

/// What a vote is on.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Version(&'a Memory),
    Proposal(&'a ProposalId),
}

const VOTES_AS_JSON: &str = "
    SELECT coalesce(jsonb_agg(jsonb_build_object(
        'member', v.member_id, 'name', (SELECT name FROM members WHERE id = v.member_id),
        'verdict', v.verdict, 'note', v.note, 'created_at', v.created_at
    ) ORDER BY v.position), '[]') FROM votes v";

pub(crate) fn votes_where(condition: &str) -> String {
    format!("({VOTES_AS_JSON} WHERE {condition})")
}

impl Sql {
    fn on(&mut self, subject: Subject<'_>) -> &mut Self {
        match subject {
            Subject::Version(it) => {
                self.and("memory_id = ", Some(&it.id)).and("version = ", Some(it.version))
            }
            Subject::Proposal(id) => self.and("proposal_id = ", Some(id)),
        }
    }
}

impl OrgTx {
    /// Casts the viewer's vote, and returns all who now hold that verdict and may still review.
    pub async fn vote(
        &mut self,
        subject: Subject<'_>,
        verdict: Verdict,
        note: Option<&str>,
    ) -> Result<Vec<MemberId>> {
        let event = match subject {
            Subject::Version(memory) => NewEvent::about(EventKind::MemoryVoted, memory),
            Subject::Proposal(id) => self.proposal_event(EventKind::ProposalVoted, id).await?,
        };
        sqlx::query(
            "INSERT INTO votes (memory_id, version, proposal_id, member_id, verdict, note)
            VALUES ($1, $2, $3, viewer(), $4, $5)",
        )
        .bind(&event.memory_id)
        .bind(event.version)
        .bind(&event.proposal_id)
        .bind(verdict)
        .bind(note)
        .execute(self.db())
        .await?;
        self.events.push(event);

        let mut sql =
            Sql::new("SELECT member_id FROM (SELECT DISTINCT ON (member_id) * FROM votes v");
        sql.in_org("v", self.org).on(subject).push(
            " ORDER BY member_id, position DESC) latest JOIN members m ON m.id = member_id
            WHERE (m.id = viewer() OR (m.role IN ('reviewer', 'admin') AND m.removed_at IS NULL))",
        );
        Ok(sql.and("verdict = ", Some(verdict)).build_query_scalar().fetch_all(self.db()).await?)
    }

    pub async fn votes(&mut self, subject: Subject<'_>) -> Result<Vec<Vote>> {
        let mut sql = Sql::new(VOTES_AS_JSON);
        let Json(votes) =
            sql.in_org("v", self.org).on(subject).build_query_scalar().fetch_one(self.db()).await?;
        Ok(votes)
    }
}
