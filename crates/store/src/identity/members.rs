//! Members. A removed one keeps their row, so that history still names them.

use teamlore_core::{
    Error, Result,
    activity::events::EventKind,
    id::MemberId,
    identity::members::{CreateMember, Member},
    page::{Page, PageRequest},
};
use tracing::instrument;

use crate::db::rows::from_columns;
use crate::{OrgTx, db::events::NewEvent, db::query::Sql, on_conflict};

const SELECT_MEMBER: &str = "
    SELECT *, id IN (SELECT member_id FROM memberships WHERE org_id = $1) AS signs_in FROM members m";

from_columns!(Member { id, name, role, kind, email, signs_in, created_at, removed_at });

fn on_same_email() -> impl FnOnce(sqlx::Error) -> Error {
    on_conflict("member_email_is_unique", "Another member has that email.".into())
}

impl OrgTx {
    #[instrument(level = "debug", skip_all)]
    pub async fn insert_member(&mut self, new: &CreateMember) -> Result<Member> {
        let id = MemberId::random();
        sqlx::query!(
            "INSERT INTO members (org_id, id, name, role, kind, email) VALUES ($1, $2, $3, $4, $5, $6)",
            self.org.0,
            id as _,
            new.name,
            new.role as _,
            new.kind.unwrap_or_default() as _,
            new.email
        ).execute(self.db())
        .await
        .map_err(on_same_email())?;
        self.events.push(NewEvent::new(EventKind::MemberCreated, &id));
        self.member(&id).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn member(&mut self, id: &MemberId) -> Result<Member> {
        let mut sql = self.present_members();
        sql.and("id = ", Some(id));
        sql.fetch_optional(self).await?.ok_or_else(|| id.not_found())
    }

    fn present_members(&self) -> Sql {
        let mut sql = Sql::new(self.org, SELECT_MEMBER);
        sql.in_org("m").push(" AND removed_at IS NULL");
        sql
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn members(&mut self, page_request: PageRequest) -> Result<Page<Member>> {
        let mut sql = self.present_members();
        sql.paged("position", false, page_request);
        sql.fetch_page(self, page_request).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn removed_members(&mut self, page_request: PageRequest) -> Result<Page<Member>> {
        let mut sql = Sql::new(self.org, SELECT_MEMBER);
        sql.in_org("m").push(" AND removed_at IS NOT NULL").paged("position", false, page_request);
        sql.fetch_page(self, page_request).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn present_or_removed_member(&mut self, id: &MemberId) -> Result<Member> {
        let mut sql = Sql::new(self.org, SELECT_MEMBER);
        sql.in_org("m").and("id = ", Some(id));
        sql.fetch_optional(self).await?.ok_or_else(|| id.not_found())
    }

    /// The people who are admins, longest-standing first.
    #[instrument(level = "debug", skip_all)]
    pub async fn admins(&mut self) -> Result<Vec<Member>> {
        let mut sql = self.present_members();
        sql.push(" AND role = 'admin' AND kind = 'person' ORDER BY position");
        sql.fetch_all(self).await
    }

    /// Whether some admin can act in person, by signing in or with a key that does not expire.
    #[instrument(level = "debug", skip_all)]
    pub async fn has_acting_admin(&mut self) -> Result<bool> {
        let mut shut_out: Vec<String> = Vec::new();
        if self.policy().await?.sso_only {
            let with_no_provider = sqlx::query_scalar!(
                "SELECT credential_id FROM memberships
                 WHERE org_id = $1 AND account_id NOT IN (SELECT account_id FROM identities)",
                self.org.0
            );
            shut_out = with_no_provider.fetch_all(self.db()).await?;
        }
        let any = sqlx::query_scalar!(
            r#"SELECT EXISTS (
                 SELECT FROM members m JOIN credentials c ON c.org_id = $1 AND c.member_id = m.id
                 WHERE m.org_id = $1 AND m.role = 'admin' AND m.kind = 'person' AND m.removed_at IS NULL
                     AND c.holder = 'person' AND 'admin' = ANY (c.scopes) AND c.projects IS NULL
                     AND c.revoked_at IS NULL AND c.expires_at IS NULL AND c.id <> ALL ($2)
               ) AS "any!""#,
            self.org.0,
            &shut_out
        );
        Ok(any.fetch_one(self.db()).await?)
    }

    /// Records a change to how a member signs in, which only they and the admins see.
    pub fn record_sign_in_change(&mut self, kind: EventKind, member: &MemberId) {
        self.events
            .push(NewEvent { only_for: Some(member.clone()), ..NewEvent::new(kind, member) });
    }

    /// The present member with this address, or else a removed one.
    #[instrument(level = "debug", skip_all)]
    pub async fn member_with_email(&mut self, email: &str) -> Result<Option<Member>> {
        let mut sql = Sql::new(self.org, SELECT_MEMBER);
        sql.in_org("m").and("email = ", Some(email)).push(" ORDER BY removed_at NULLS FIRST");
        sql.fetch_optional(self).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn save_member(&mut self, member: &Member) -> Result<()> {
        sqlx::query!(
            "UPDATE members SET name = $3, role = $4, email = $5, removed_at = $6
            WHERE org_id = $1 AND id = $2",
            self.org.0,
            member.id as _,
            member.name,
            member.role as _,
            member.email,
            member.removed_at
        )
        .execute(self.db())
        .await
        .map_err(on_same_email())?;
        let kind = if member.removed_at.is_some() {
            let leave_projects = sqlx::query!(
                "UPDATE projects SET members = array_remove(members, $2) WHERE org_id = $1 AND $2 = ANY (members)",
                self.org.0,
                member.id.as_str()
            );
            leave_projects.execute(self.db()).await?;
            EventKind::MemberRemoved
        } else {
            EventKind::MemberUpdated
        };
        self.events.push(NewEvent::new(kind, &member.id));
        Ok(())
    }
}
