//! Finds and deletes what belonged to one person alone.

use teamlore_core::{
    Result,
    id::{AccountId, MemberId, MemoryId},
};

use crate::{archive::erase::ErasureStore, identity::accounts::AccountStore};

impl ErasureStore<'_> {
    /// Those that are not purged yet. Only the server's own transaction finds another member's.
    pub async fn private_memories_of(&mut self, member: &MemberId) -> Result<Vec<MemoryId>> {
        let ids = sqlx::query_scalar!(
            r#"SELECT id AS "id: MemoryId" FROM memories
            WHERE org_id = $1 AND author_id = $2 AND visibility = 'private'
                AND retired IS DISTINCT FROM 'purged'"#,
            self.tx.org.0,
            member as _
        );
        Ok(ids.fetch_all(self.tx.db()).await?)
    }

    /// Deletes what their memories said before they shared them, and the proposals from that time.
    pub async fn delete_private_history_of(&mut self, member: &MemberId) -> Result<()> {
        let proposals = sqlx::query!(
            "DELETE FROM proposals WHERE org_id = $1 AND only_for = $2",
            self.tx.org.0,
            member as _
        );
        proposals.execute(self.tx.db()).await?;
        let versions = sqlx::query!(
            "DELETE FROM memory_versions
            WHERE org_id = $1 AND author_id = $2 AND visibility = 'private' AND replaced_at IS NOT NULL",
            self.tx.org.0,
            member as _
        );
        self.tx.unrestricted(async |db| versions.execute(db).await).await?;
        Ok(())
    }

    pub async fn delete_usage_of(&mut self, member: &MemberId) -> Result<()> {
        let delete = sqlx::query!(
            "DELETE FROM recalls WHERE org_id = $1 AND member_id = $2",
            self.tx.org.0,
            member as _
        );
        delete.execute(self.tx.db()).await?;
        Ok(())
    }

    /// Returns the account that the member signed in with.
    pub async fn delete_membership(&mut self, member: &MemberId) -> Result<Option<AccountId>> {
        let delete = sqlx::query_scalar!(
            r#"DELETE FROM memberships WHERE org_id = $1 AND member_id = $2
            RETURNING account_id AS "account: AccountId""#,
            self.tx.org.0,
            member as _
        );
        Ok(delete.fetch_optional(self.tx.db()).await?)
    }
}

impl AccountStore<'_> {
    /// Deletes it with its sessions, links and identities.
    pub async fn delete(&mut self, account: &AccountId) -> Result<()> {
        let delete = sqlx::query!(
            "WITH sessions AS (DELETE FROM tickets WHERE subject = $1),
            identities AS (DELETE FROM identities WHERE account_id = $1),
            memberships AS (DELETE FROM memberships WHERE account_id = $1)
            DELETE FROM accounts WHERE id = $1",
            account as _
        );
        delete.execute(self.tx.db()).await?;
        Ok(())
    }
}
