//! Members' opinions of memories: one each, about the text as it then was.

use teamlore_core::{
    Result,
    feedback::{Opinion, Remark},
    memories::Memory,
};

use crate::{Tx, events::NewEvent};

impl Tx {
    pub async fn give_feedback(
        &mut self,
        memory: &Memory,
        vote: Opinion,
        note: Option<&str>,
    ) -> Result<()> {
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
        self.events.push(NewEvent::about("memory.feedback", memory));
        Ok(())
    }

    /// The votes that call a memory's present text wrong.
    pub async fn objections(&mut self, memory: &Memory) -> Result<Vec<Remark>> {
        if memory.feedback.wrong == 0 {
            return Ok(Vec::new());
        }
        let remarks = sqlx::query_as(
            "SELECT member_id AS member, (SELECT name FROM members WHERE id = member_id), vote, note, f.created_at
            FROM feedback f JOIN memories m ON m.org_id = f.org_id AND m.id = f.memory_id
            WHERE f.org_id = $1 AND memory_id = $2 AND vote = 'wrong' AND f.version >= m.indexed_version
            ORDER BY f.created_at",
        );
        Ok(remarks.bind(self.org).bind(&memory.id).fetch_all(self.db()).await?)
    }
}
