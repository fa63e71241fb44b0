//! Members' opinions of memories: one each, about the text as it then was.

use teamlore_core::{
    Result,
    activity::events::EventKind,
    id::MemoryId,
    memories::{Memory, feedback::Opinion},
};

use crate::{OrgTx, activity::events::NewEvent};

impl OrgTx {
    pub async fn give_feedback(
        &mut self,
        memory: &Memory,
        vote: Opinion,
        note: Option<&str>,
    ) -> Result<()> {
        // Saying the same again does not reopen what a reviewer has answered.
        let is_repeat = sqlx::query_scalar(
            "SELECT EXISTS (SELECT FROM feedback f JOIN memories m ON m.org_id = f.org_id AND m.id = f.memory_id
                WHERE f.org_id = $1 AND memory_id = $2 AND member_id = viewer() AND f.version >= m.worded_version
                    AND vote = $3 AND ($4::text IS NULL OR note = $4))",
        );
        if is_repeat
            .bind(self.org)
            .bind(&memory.id)
            .bind(vote)
            .bind(note)
            .fetch_one(self.db())
            .await?
        {
            return Ok(());
        }
        // The earlier vote may be on a version that its member can no longer see.
        let member = self.member.as_ref().map(ToString::to_string).unwrap_or_default();
        let earlier =
            "DELETE FROM feedback WHERE org_id = $1 AND memory_id = $2 AND member_id = $3";
        self.upkeep(&[earlier], &[memory.id.as_str(), &member]).await?;
        sqlx::query("INSERT INTO feedback (memory_id, version, member_id, vote, note) VALUES ($1, $2, viewer(), $3, $4)")
            .bind(&memory.id)
            .bind(memory.version)
            .bind(vote)
            .bind(note)
            .execute(self.db())
            .await?;
        self.events.push(NewEvent::about(EventKind::MemoryFeedback, memory));
        Ok(())
    }

    /// Records that reviewers have heard the objections to a memory, and hold that it is true.
    pub async fn answer_objections(&mut self, id: &MemoryId) -> Result<()> {
        let answer = sqlx::query(
            "UPDATE feedback SET answered = true WHERE org_id = $1 AND memory_id = $2 AND vote = 'wrong'",
        );
        answer.bind(self.org).bind(id).execute(self.db()).await?;
        Ok(())
    }
}
