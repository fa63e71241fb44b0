//! What belongs in a branch's notes, and which entries reports have taken in.

use std::collections::HashSet;

use teamlore_core::{
    Result,
    code::notes::MAX_ENTRIES,
    id::{MemoryId, ProjectId, ProposalId},
};
use tracing::instrument;

use crate::OrgTx;

/// An entry that a report has taken in, and the version or proposal that holds its words.
pub struct MergedNote {
    pub key: Vec<u8>,
    pub memory: Option<(MemoryId, i32)>,
    pub proposal: Option<ProposalId>,
}

impl OrgTx {
    /// Returns the team drafts learned on these branches, oldest first. An imported one is reviewed in its own file.
    #[instrument(level = "debug", skip_all)]
    pub async fn branch_drafts(
        &mut self,
        project: &ProjectId,
        branches: &[String],
    ) -> Result<Vec<MemoryId>> {
        let drafts = sqlx::query_scalar!(
            r#"SELECT id AS "id!: MemoryId" FROM live_memories
            WHERE org_id = $1 AND project_id = $2 AND branch = ANY ($3) AND status = 'draft' AND visibility = 'team'
                AND id NOT IN (SELECT memory_id FROM origins WHERE org_id = $1)
                AND id NOT IN (SELECT id FROM merged_items WHERE org_id = $1)
            ORDER BY position LIMIT $4"#,
            self.org.0,
            project as _,
            branches,
            MAX_ENTRIES as i64 + 1
        );
        Ok(drafts.fetch_all(self.db()).await?)
    }

    /// Returns the open proposals made on these branches that touch only this project, oldest first.
    #[instrument(level = "debug", skip_all)]
    pub async fn branch_proposals(
        &mut self,
        project: &ProjectId,
        branches: &[String],
    ) -> Result<Vec<ProposalId>> {
        let proposals = sqlx::query_scalar!(
            r#"SELECT id AS "id!: ProposalId" FROM open_proposals
            WHERE org_id = $1 AND project_ids = ARRAY[$2] AND branch = ANY ($3) AND only_for IS NULL
                AND id NOT IN (SELECT proposal_id FROM origins WHERE org_id = $1 AND proposal_id IS NOT NULL)
                AND id NOT IN (SELECT id FROM merged_items WHERE org_id = $1)
            ORDER BY position LIMIT $4"#,
            self.org.0,
            project as _,
            branches,
            MAX_ENTRIES as i64 + 1
        );
        Ok(proposals.fetch_all(self.db()).await?)
    }

    /// Returns those of `keys` that have been taken in.
    #[instrument(level = "debug", skip_all)]
    pub async fn merged_keys(
        &mut self,
        project: &ProjectId,
        keys: &[Vec<u8>],
    ) -> Result<HashSet<Vec<u8>>> {
        let merged = sqlx::query_scalar!(
            "SELECT key FROM merged_notes WHERE org_id = $1 AND project_id = $2 AND key = ANY ($3)",
            self.org.0,
            project as _,
            keys
        );
        Ok(merged.fetch_all(self.db()).await?.into_iter().collect())
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn insert_merged_note(
        &mut self,
        project: &ProjectId,
        note: &MergedNote,
    ) -> Result<()> {
        let (memory, version) = note.memory.clone().unzip();
        let insert = sqlx::query!(
            "INSERT INTO merged_notes (org_id, project_id, key, memory_id, version, proposal_id)
            VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING",
            self.org.0,
            project as _,
            note.key,
            memory as _,
            version,
            note.proposal as _
        );
        insert.execute(self.db()).await?;
        Ok(())
    }

    /// Returns those of `ids`, each a draft's or a proposal's, that were merged, and how many drafts were in all.
    #[instrument(level = "debug", skip_all)]
    pub async fn merged_among(&mut self, ids: &[&str]) -> Result<(Vec<String>, i64)> {
        let merged = sqlx::query!(
            r#"SELECT coalesce(array_agg(id) FILTER (WHERE id = ANY ($2)), '{}') AS "ids!",
                count(DISTINCT id) FILTER (WHERE id = memory_id) AS "drafts!"
            FROM merged_items WHERE org_id = $1"#,
            self.org.0,
            ids as _
        );
        let merged = merged.fetch_one(self.db()).await?;
        Ok((merged.ids, merged.drafts))
    }
}
