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
use tracing::instrument;

use crate::{OrgTx, db::events::NewEvent, db::query::Sql};

/// What a vote is on.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Version(&'a Memory),
    Proposal(&'a ProposalId),
}

const VOTES_AS_JSON: &str = "
    SELECT coalesce(jsonb_agg(jsonb_build_object(
        'member', v.member_id, 'name', (SELECT name FROM members WHERE org_id = $1 AND id = v.member_id),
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
    #[instrument(level = "debug", skip_all)]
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
        sqlx::query!(
            "INSERT INTO votes (org_id, memory_id, version, proposal_id, member_id, verdict, note)
            VALUES ($1, $2, $3, $4, viewer(), $5, $6)",
            self.org.0,
            event.memory_id as _,
            event.version,
            event.proposal_id as _,
            verdict as _,
            note
        )
        .execute(self.db())
        .await?;
        self.events.push(event);

        let mut sql = Sql::new(
            self.org,
            "SELECT member_id FROM (SELECT DISTINCT ON (member_id) * FROM votes v",
        );
        sql.in_org("v").on(subject).push(
            " ORDER BY member_id, position DESC) latest JOIN members m ON m.org_id = $1 AND m.id = member_id
            WHERE (m.id = viewer() OR (m.role IN ('reviewer', 'admin') AND m.removed_at IS NULL))",
        );
        sql.and("verdict = ", Some(verdict)).fetch_column(self).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn votes(&mut self, subject: Subject<'_>) -> Result<Vec<Vote>> {
        let mut sql = Sql::new(self.org, VOTES_AS_JSON);
        let Json(votes) = sql.in_org("v").on(subject).fetch_value(self).await?;
        Ok(votes)
    }
}
