//! The projects, links, entities and plans that bulk imports have brought, each known by a fingerprint.

use teamlore_core::Result;
use tracing::instrument;

use crate::{OrgTx, db::subject::subject};

subject!(ImportedPartStore, OrgTx::imported_parts);

impl ImportedPartStore<'_> {
    /// Notes that a part has come, with the id that it got. Returns false if it had come before.
    #[instrument(level = "debug", skip_all)]
    pub async fn note(&mut self, fingerprint: &[u8], id: Option<&str>) -> Result<bool> {
        let insert = sqlx::query!(
            "INSERT INTO imported_parts (org_id, fingerprint, subject) VALUES ($1, $2, $3)
            ON CONFLICT DO NOTHING",
            self.tx.org.0,
            fingerprint,
            id
        );
        Ok(insert.execute(self.tx.db()).await?.rows_affected() > 0)
    }

    /// Returns the id that a part got, if it has come.
    #[instrument(level = "debug", skip_all)]
    pub async fn id_of(&mut self, fingerprint: &[u8]) -> Result<Option<String>> {
        let id = sqlx::query_scalar!(
            "SELECT subject FROM imported_parts WHERE org_id = $1 AND fingerprint = $2",
            self.tx.org.0,
            fingerprint
        );
        Ok(id.fetch_optional(self.tx.db()).await?.flatten())
    }
}
