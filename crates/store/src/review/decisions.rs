//! Each member's latest review decision, and the parts of undoing it that make no new version.

use chrono::{DateTime, Utc};
use itertools::Itertools;
use teamlore_core::{
    Result,
    activity::events::EventKind,
    id::{MemoryId, random_text},
    memories::{
        Memory,
        links::{Link, LinkKind},
    },
};
use tracing::instrument;

use crate::{
    Effect, OrgTx, WriteTx,
    db::{events::NewEvent, subject::subject},
};

pub struct LatestDecision {
    /// The ids of the memories and proposals that it touched.
    pub subjects: Vec<String>,
    pub effects: Vec<Effect>,
    /// When its last part was made.
    made_at: DateTime<Utc>,
}

impl LatestDecision {
    pub fn is_before(&self, time: Option<DateTime<Utc>>) -> bool {
        time.is_some_and(|time| self.made_at < time)
    }
}

impl OrgTx {
    /// Keeps the journal as the viewer's latest decision, or adds to that if it came from the same request.
    #[instrument(level = "debug", skip_all)]
    pub(crate) async fn save_decision(&mut self) -> Result<()> {
        let journal = std::mem::take(&mut self.journal.effects);
        if journal.is_empty() {
            return Ok(());
        }
        // Outside a bulk request, a random name keeps it from joining the decision before it.
        let request = self.journal.request.take().unwrap_or_else(|| random_text(16));
        let subjects = journal.iter().flat_map(Effect::subjects).unique().collect_vec();
        let effects: Vec<String> = journal.iter().map(serde_json::to_string).try_collect()?;
        let save = sqlx::query!(
            "INSERT INTO decisions AS d (org_id, member_id, request, subjects, effects)
            VALUES ($1, viewer(), $2, $3, $4)
            ON CONFLICT (org_id, member_id) DO UPDATE
            SET request = $2, subjects = CASE WHEN d.request = $2 THEN d.subjects END || $3,
                effects = CASE WHEN d.request = $2 THEN d.effects END || $4,
                created_at = excluded.created_at",
            self.org.0,
            request,
            subjects as _,
            effects as _
        );
        save.execute(self.db()).await?;
        Ok(())
    }
}

subject!(DecisionStore, WriteTx::decisions);

impl DecisionStore<'_> {
    /// Removes the viewer's latest decision, and returns it.
    #[instrument(level = "debug", skip_all)]
    pub async fn take_latest(&mut self) -> Result<Option<LatestDecision>> {
        let take = sqlx::query!(
            "DELETE FROM decisions WHERE org_id = $1 AND member_id = viewer()
            RETURNING subjects, effects, created_at",
            self.tx.org.0
        );
        let Some(row) = take.fetch_optional(self.tx.db()).await? else { return Ok(None) };
        let effects = row.effects.iter().map(|json| serde_json::from_str(json)).try_collect()?;
        Ok(Some(LatestDecision { subjects: row.subjects, effects, made_at: row.created_at }))
    }

    /// Whether a member has since made a proposal about the memory, or has voted on it or objected to it as it is.
    #[instrument(level = "debug", skip_all)]
    pub async fn is_built_on(
        &mut self,
        memory: &Memory,
        decision: &LatestDecision,
    ) -> Result<bool> {
        let query = sqlx::query_scalar!(
            r#"SELECT EXISTS (
                SELECT FROM proposals
                WHERE org_id = $1 AND $2 = ANY (memory_ids) AND id <> ALL ($4)
                    AND (status = 'approved' AND decided_at > $5
                        OR status = 'open' AND author_id IS NOT NULL AND created_at > $5)
            ) OR EXISTS (
                SELECT FROM votes
                WHERE org_id = $1 AND memory_id = $2 AND version = $3 AND member_id <> viewer() AND NOT undone
            ) OR EXISTS (
                SELECT FROM feedback f JOIN memories m ON m.org_id = $1 AND m.id = f.memory_id
                WHERE f.org_id = $1 AND memory_id = $2 AND f.version = $3 AND vote = 'wrong'
                    AND m.worded_version = $3
            ) AS "is_built_on!""#,
            self.tx.org.0,
            memory.id.as_str(),
            memory.version,
            &decision.subjects,
            decision.made_at
        );
        self.tx.unrestricted(async |db| query.fetch_one(db).await).await
    }

    /// Gives a memory's new version all that hung on `earlier`, whose state it has again: who
    /// worded it and so its feedback, its approvals, its votes and its place among what was merged.
    #[instrument(level = "debug", skip_all)]
    pub async fn restore_standing(&mut self, memory: &Memory, earlier: i32) -> Result<()> {
        let restore = sqlx::query!(
            "WITH earlier AS (
                SELECT worded_version, worded_by, approvals FROM memory_versions
                WHERE org_id = $1 AND id = $2 AND version = $4
            ), in_history AS (
                UPDATE memory_versions
                SET (worded_version, worded_by, approvals) = (SELECT * FROM earlier)
                WHERE org_id = $1 AND id = $2 AND version = $3
            ), in_file AS (
                UPDATE reported_files SET version = $3 WHERE org_id = $1 AND memory_id = $2 AND version = $4
            ), voted AS (
                INSERT INTO votes (org_id, memory_id, version, member_id, verdict, note, by_merge, created_at)
                SELECT org_id, memory_id, $3, member_id, verdict, note, by_merge, created_at FROM votes
                WHERE org_id = $1 AND memory_id = $2 AND version = $4 AND NOT undone ORDER BY position
                RETURNING position
            )
            UPDATE memories SET (worded_version, worded_by, approvals) = (SELECT * FROM earlier)
            WHERE org_id = $1 AND id = $2",
            self.tx.org.0,
            memory.id.as_str(),
            memory.version,
            earlier
        );
        self.tx.unrestricted(async |db| restore.execute(db).await.map(drop)).await
    }

    /// Reverses a vote, feedback or a change to a link. Versions and proposals are the caller's to reverse.
    #[instrument(level = "debug", skip_all)]
    pub async fn reverse(&mut self, effect: &Effect) -> Result<()> {
        match effect {
            Effect::VotedOnMemory { position, id, .. } => {
                let memory = self.tx.memories().get(id).await?;
                let event = NewEvent::about(EventKind::MemoryVoted, &memory);
                self.withdraw_vote(*position, event).await
            }
            Effect::VotedOnProposal { position, id } => {
                let event = self.tx.proposals().event_about(EventKind::ProposalVoted, id).await?;
                self.withdraw_vote(*position, event).await
            }
            Effect::AnsweredObjections { id, members } => {
                let reopen = sqlx::query!(
                    "UPDATE feedback SET answered = false
                    WHERE org_id = $1 AND memory_id = $2 AND member_id = ANY ($3)",
                    self.tx.org.0,
                    id as _,
                    members as _
                );
                reopen.execute(self.tx.db()).await?;
                Ok(())
            }
            Effect::GaveFeedback { id, earlier: Some((vote, note)) } => {
                let memory = self.tx.memories().get(id).await?;
                self.tx.feedback().give(&memory, *vote, note.as_deref()).await
            }
            Effect::GaveFeedback { id, earlier: None } => {
                self.tx.feedback().take_back(id).await.map(drop)
            }
            // The undone merge's history still holds its sources' text, and a purge finds it by this link.
            Effect::Linked { kind: LinkKind::DerivedFrom, .. } => Ok(()),
            Effect::Linked { from, kind, to } => {
                let link = Link::new(from, *kind, to, self.tx.now());
                self.tx.links().delete(&link).await
            }
            Effect::SettledConflict { from, to } => self.reopen_conflict(from, to).await,
            Effect::Saved { .. } | Effect::Proposed { .. } | Effect::ChangedProposal { .. } => {
                Ok(())
            }
        }
    }

    async fn withdraw_vote(&mut self, position: i64, event: NewEvent) -> Result<()> {
        // With it go its copies on later versions.
        let withdraw = sqlx::query!(
            "UPDATE votes v SET undone = true FROM votes cast_vote
            WHERE cast_vote.org_id = $1 AND cast_vote.position = $2 AND v.org_id = $1
                AND (v.position = $2
                    OR (v.memory_id, v.member_id, v.created_at) =
                        (cast_vote.memory_id, cast_vote.member_id, cast_vote.created_at))",
            self.tx.org.0,
            position
        );
        withdraw.execute(self.tx.db()).await?;
        self.tx.events.push(event);
        Ok(())
    }

    async fn reopen_conflict(&mut self, from: &MemoryId, to: &MemoryId) -> Result<()> {
        let reopen = sqlx::query!(
            "UPDATE links SET settled = false WHERE org_id = $1 AND from_id = $2 AND kind = $3 AND to_id = $4",
            self.tx.org.0,
            from as _,
            LinkKind::Contradicts as _,
            to as _
        );
        reopen.execute(self.tx.db()).await?;
        let from = self.tx.memories().get(from).await?;
        let to = self.tx.memories().get(to).await?;
        self.tx.links().record_change(EventKind::LinkCreated, &from, &to);
        Ok(())
    }
}
