//! The CI systems that an org trusts.

use sqlx::types::Json;
use teamlore_core::{
    Result,
    id::KeyId,
    identity::trusts::{CreateTrust, Trust},
    page::{Page, PageRequest},
};

use crate::{OrgTx, memories::filter::Sql, page_of};

impl OrgTx {
    fn select_trusts(&self) -> Sql {
        let mut sql = Sql::new(
            "SELECT id, position, name, issuer, claims, member_id AS member, scopes,
                ARRAY(SELECT slug FROM projects WHERE id = ANY (c.projects)) AS projects
            FROM trusts t JOIN credentials c ON c.org_id = t.org_id AND c.id = t.credential_id",
        );
        sql.in_org("t", self.org).push(" AND revoked_at IS NULL");
        sql
    }

    pub async fn insert_trust(&mut self, credential: &KeyId, trust: &CreateTrust) -> Result<Trust> {
        let insert =
            sqlx::query("INSERT INTO trusts (credential_id, issuer, claims) VALUES ($1, $2, $3)");
        insert
            .bind(credential)
            .bind(&trust.issuer)
            .bind(Json(&trust.claims))
            .execute(self.db())
            .await?;
        Ok(self
            .select_trusts()
            .and("id = ", Some(credential))
            .build_query_as()
            .fetch_one(self.db())
            .await?)
    }

    pub async fn trusts(&mut self, page_request: PageRequest) -> Result<Page<Trust>> {
        let mut sql = self.select_trusts();
        sql.paged("position", false, page_request);
        Ok(page_of(page_request, sql.build_query_as().fetch_all(self.db()).await?))
    }

    /// Returns the trusts in this issuer, the strongest first.
    pub async fn trusts_in(&mut self, issuer: &str) -> Result<Vec<Trust>> {
        let mut sql = self.select_trusts();
        sql.and("rtrim(issuer, '/') = ", Some(issuer.trim_end_matches('/')))
            .push(" ORDER BY cardinality(scopes) DESC, position");
        Ok(sql.build_query_as().fetch_all(self.db()).await?)
    }
}
