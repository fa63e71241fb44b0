//! Members' opinions of memories: one each, about the text as it then was.

use teamlore_core::{
    Result,
    activity::events::EventKind,
    id::{MemberId, MemoryId},
    memories::{Memory, feedback::Opinion},
};
use tracing::instrument;

use crate::{
    Effect, OrgTx,
    db::{events::NewEvent, subject::subject},
};

subject!(FeedbackStore, OrgTx::feedback);

impl FeedbackStore<'_> {
    #[instrument(level = "debug", skip_all)]
    pub async fn give(&mut self, memory: &Memory, vote: Opinion, note: Option<&str>) -> Result<()> {
        // Saying the same again does not reopen what a reviewer has answered.
        let is_repeat = sqlx::query_scalar!(
            r#"SELECT EXISTS (SELECT FROM feedback f JOIN memories m ON m.org_id = $1 AND m.id = f.memory_id
                WHERE f.org_id = $1 AND memory_id = $2 AND member_id = viewer()
                    AND f.version >= m.worded_version AND vote = $3 AND ($4::text IS NULL OR note = $4))
                AS "is_repeat!""#,
            self.tx.org.0,
            memory.id as _,
            vote as _,
            note
        );
        if is_repeat.fetch_one(self.tx.db()).await? {
            return Ok(());
        }
        let earlier = self.take_back(&memory.id).await?;
        self.tx.note(Effect::GaveFeedback { id: memory.id.clone(), earlier });
        sqlx::query!(
            "INSERT INTO feedback (org_id, memory_id, version, member_id, vote, note)
            VALUES ($1, $2, $3, viewer(), $4, $5)",
            self.tx.org.0,
            memory.id as _,
            memory.version,
            vote as _,
            note
        )
        .execute(self.tx.db())
        .await?;
        self.tx.events.push(NewEvent::about(EventKind::MemoryFeedback, memory));
        Ok(())
    }

    /// Deletes the viewer's feedback on a memory, and returns it if it still counted.
    pub(crate) async fn take_back(
        &mut self,
        id: &MemoryId,
    ) -> Result<Option<(Opinion, Option<String>)>> {
        let take = sqlx::query!(
            r#"DELETE FROM feedback f USING memories m
            WHERE f.org_id = $1 AND memory_id = $2 AND member_id = viewer() AND m.org_id = $1 AND m.id = $2
            RETURNING vote AS "vote: Opinion", note,
                f.version >= m.worded_version AND NOT answered AS "counts!""#,
            self.tx.org.0,
            id as _
        );
        // It may be on a version that its member can no longer see.
        let taken = self.tx.unrestricted(async |db| take.fetch_optional(db).await).await?;
        Ok(taken.filter(|feedback| feedback.counts).map(|feedback| (feedback.vote, feedback.note)))
    }

    /// Records that reviewers have heard the objections to a memory, and hold that it is true.
    #[instrument(level = "debug", skip_all)]
    pub async fn answer_objections(&mut self, id: &MemoryId) -> Result<()> {
        let answer = sqlx::query_scalar!(
            r#"UPDATE feedback SET answered = true
            WHERE org_id = $1 AND memory_id = $2 AND vote = 'wrong' AND NOT answered
            RETURNING member_id AS "member: MemberId""#,
            self.tx.org.0,
            id as _
        );
        let members = answer.fetch_all(self.tx.db()).await?;
        self.tx.note(Effect::AnsweredObjections { id: id.clone(), members });
        Ok(())
    }
}
