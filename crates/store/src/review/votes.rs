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
    policy::Voters,
};
use tracing::instrument;

use crate::{
    Effect, OrgTx,
    db::{events::NewEvent, query::Sql, subject::subject},
    memories::history::VOTES_AS_JSON,
};

/// What a vote is on.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Version(&'a Memory),
    Proposal(&'a ProposalId),
}

impl Sql {
    /// Keeps the votes on `subject` that count.
    fn on(&mut self, subject: Subject<'_>) -> &mut Self {
        self.push(" AND NOT undone");
        match subject {
            Subject::Version(memory) => {
                self.and("memory_id = ", Some(&memory.id)).and("version = ", Some(memory.version))
            }
            Subject::Proposal(id) => self.and("proposal_id = ", Some(id)),
        }
    }
}

subject!(VoteStore, OrgTx::votes);

impl VoteStore<'_> {
    /// Casts the viewer's vote, or with `by_merge` that of a merge which they report.
    /// Returns all who now hold that verdict and may still review.
    #[instrument(level = "debug", skip_all)]
    pub async fn cast(
        &mut self,
        subject: Subject<'_>,
        verdict: Verdict,
        note: Option<&str>,
        by_merge: bool,
    ) -> Result<Voters> {
        let event = match subject {
            Subject::Version(memory) => NewEvent::about(EventKind::MemoryVoted, memory),
            Subject::Proposal(id) => {
                self.tx.proposals().event_about(EventKind::ProposalVoted, id).await?
            }
        };
        let position = sqlx::query_scalar!(
            "INSERT INTO votes (org_id, memory_id, version, proposal_id, member_id, verdict, note, by_merge)
            VALUES ($1, $2, $3, $4, viewer(), $5, $6, $7) RETURNING position",
            self.tx.org.0,
            event.memory_id as _,
            event.version,
            event.proposal_id as _,
            verdict as _,
            note,
            by_merge
        )
        .fetch_one(self.tx.db())
        .await?;
        self.tx.events.push(event);
        self.tx.note(match subject {
            Subject::Version(memory) => {
                Effect::VotedOnMemory { position, id: memory.id.clone(), version: memory.version }
            }
            Subject::Proposal(id) => Effect::VotedOnProposal { position, id: id.clone() },
        });

        let mut sql = Sql::new(
            self.tx.org,
            "SELECT member_id, by_merge FROM (SELECT DISTINCT ON (member_id) * FROM votes v",
        );
        sql.in_org("v").on(subject).push(
            " ORDER BY member_id, position DESC) latest JOIN members m ON m.org_id = $1 AND m.id = member_id
            WHERE (by_merge OR m.id = viewer() OR (m.role IN ('reviewer', 'admin') AND m.removed_at IS NULL))",
        );
        let votes: Vec<(MemberId, bool)> =
            sql.and("verdict = ", Some(verdict)).fetch_all(self.tx).await?;
        let mut voters = Voters { members: Vec::new(), merge: false };
        for (member, by_merge) in votes {
            if by_merge {
                voters.merge = true;
            } else {
                voters.members.push(member);
            }
        }
        Ok(voters)
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn list(&mut self, subject: Subject<'_>) -> Result<Vec<Vote>> {
        let mut sql = Sql::new(self.tx.org, VOTES_AS_JSON);
        let Json(votes) = sql.in_org("v").on(subject).fetch_value(self.tx).await?;
        Ok(votes)
    }
}
