//! Memories that hold only on their branch, until their code reaches the default one.

use teamlore_core::{
    Result,
    id::{MemoryId, ProjectId, ProposalId},
    memories::changes::ProposalStatus,
};
use tracing::instrument;

use crate::{OrgTx, db::subject::subject};

subject!(BranchStore, OrgTx::branches);

impl BranchStore<'_> {
    #[instrument(level = "debug", skip_all)]
    pub async fn confirmed_on_others(
        &mut self,
        project: &ProjectId,
        branch: Option<&str>,
    ) -> Result<Vec<MemoryId>> {
        let ids = sqlx::query_scalar!(
            r#"SELECT id AS "id: MemoryId" FROM memories
            WHERE org_id = $1 AND project_id = $2 AND branch_only AND status = 'confirmed'
                AND branch IS DISTINCT FROM $3"#,
            self.tx.org.0,
            project as _,
            branch
        );
        Ok(ids.fetch_all(self.tx.db()).await?)
    }

    /// Makes these memories hold on every branch, and returns those that held only on their branch until now.
    #[instrument(level = "debug", skip_all)]
    pub async fn release(&mut self, ids: &[MemoryId]) -> Result<Vec<MemoryId>> {
        let released = sqlx::query_scalar!(
            r#"UPDATE memories SET branch_only = false
            WHERE org_id = $1 AND id = ANY ($2) AND branch_only RETURNING id AS "id: MemoryId""#,
            self.tx.org.0,
            ids as _
        );
        let released = released.fetch_all(self.tx.db()).await?;
        // The curator may have proposed to retire some of them for not being merged.
        let retirements = sqlx::query_scalar!(
            r#"SELECT id AS "id!: ProposalId" FROM open_proposals
            WHERE org_id = $1 AND author_id IS NULL AND action = 'deprecate' AND memory_ids <@ $2"#,
            self.tx.org.0,
            released as _
        );
        for id in retirements.fetch_all(self.tx.db()).await? {
            self.tx.proposals().close(&id, ProposalStatus::Withdrawn, None).await?;
        }
        Ok(released)
    }
}
