//! Members' opinions of memories: one each, about the text as it then was.

use teamlore_core::{
    Result,
    activity::events::EventKind,
    id::MemoryId,
    memories::{Memory, feedback::Opinion},
};
use tracing::instrument;

use crate::{OrgTx, db::events::NewEvent};

impl OrgTx {
    #[instrument(level = "debug", skip_all)]
    pub async fn give_feedback(
        &mut self,
        memory: &Memory,
        vote: Opinion,
        note: Option<&str>,
    ) -> Result<()> {
        // Saying the same again does not reopen what a reviewer has answered.
        let is_repeat = sqlx::query_scalar!(
            r#"SELECT EXISTS (SELECT FROM feedback f JOIN memories m ON m.org_id = f.org_id AND m.id = f.memory_id
                WHERE f.org_id = $1 AND memory_id = $2 AND member_id = viewer() AND f.version >= m.worded_version
                    AND vote = $3 AND ($4::text IS NULL OR note = $4)) AS "is_repeat!""#,
            self.org.0,
            memory.id as _,
            vote as _,
            note
        );
        if is_repeat.fetch_one(self.db()).await? {
            return Ok(());
        }
        // The earlier vote may be on a version that its member can no longer see.
        let earlier = sqlx::query!(
            "DELETE FROM feedback WHERE org_id = $1 AND memory_id = $2 AND member_id = viewer()",
            self.org.0,
            memory.id as _
        );
        self.unrestricted(async |db| earlier.execute(db).await).await?;
        sqlx::query!("INSERT INTO feedback (org_id, memory_id, version, member_id, vote, note) VALUES ($1, $2, $3, viewer(), $4, $5)", self.org.0, memory.id as _, memory.version, vote as _, note)
            .execute(self.db())
            .await?;
        self.events.push(NewEvent::about(EventKind::MemoryFeedback, memory));
        Ok(())
    }

    /// Records that reviewers have heard the objections to a memory, and hold that it is true.
    #[instrument(level = "debug", skip_all)]
    pub async fn answer_objections(&mut self, id: &MemoryId) -> Result<()> {
        let answer = sqlx::query!(
            "UPDATE feedback SET answered = true WHERE org_id = $1 AND memory_id = $2 AND vote = 'wrong'",
            self.org.0,
            id as _
        );
        answer.execute(self.db()).await?;
        Ok(())
    }
}
