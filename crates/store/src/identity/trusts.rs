//! The CI systems that an org trusts.

use sqlx::types::Json;
use teamlore_core::{
    Result,
    id::KeyId,
    identity::trusts::{CreateTrust, Trust},
    page::{Page, PageRequest},
};
use tracing::instrument;

use crate::{
    OrgTx,
    db::{
        query::{Order, Sql},
        rows::from_columns,
        subject::subject,
    },
};

from_columns!(Trust { id, name, issuer, claims: json, audience: unset, member, projects, scopes });

subject!(TrustStore, OrgTx::trusts);

impl TrustStore<'_> {
    fn select(&self) -> Sql {
        let mut sql = Sql::new(self.tx.org,
            "SELECT id, position, name, issuer, claims, member_id AS member, scopes,
                ARRAY(SELECT slug FROM projects WHERE org_id = $1 AND id = ANY (c.projects)) AS projects
            FROM trusts t JOIN credentials c ON c.org_id = $1 AND c.id = t.credential_id",
        );
        sql.in_org("t").push(" AND revoked_at IS NULL");
        sql
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn insert(&mut self, credential: &KeyId, trust: &CreateTrust) -> Result<Trust> {
        let insert = sqlx::query!(
            "INSERT INTO trusts (org_id, credential_id, issuer, claims) VALUES ($1, $2, $3, $4)",
            self.tx.org.0,
            credential as _,
            trust.issuer,
            Json(&trust.claims) as _
        );
        insert.execute(self.tx.db()).await?;
        self.select().and("id = ", Some(credential)).fetch_one(self.tx).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn list(&mut self, page_request: PageRequest) -> Result<Page<Trust>> {
        let mut sql = self.select();
        sql.paged("position", Order::Ascending, page_request);
        sql.fetch_page(self.tx, page_request).await
    }

    /// Returns the trusts in this issuer, the strongest first.
    #[instrument(level = "debug", skip_all)]
    pub async fn in_issuer(&mut self, issuer: &str) -> Result<Vec<Trust>> {
        let mut sql = self.select();
        sql.and("rtrim(issuer, '/') = ", Some(issuer.trim_end_matches('/')))
            .push(" ORDER BY cardinality(scopes) DESC, position");
        sql.fetch_all(self.tx).await
    }
}
