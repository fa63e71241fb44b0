//! Members. A removed one keeps their row, so that history still names them.

use teamlore_core::{
    Error, Result,
    activity::events::EventKind,
    id::MemberId,
    identity::members::{CreateMember, Member},
    page::{Page, PageRequest},
};
use tracing::instrument;

use crate::{
    OrgTx,
    db::{
        events::NewEvent,
        query::{Order, Sql},
        rows::from_columns,
        subject::subject,
    },
    on_conflict,
};

const SELECT_MEMBER: &str = "
    SELECT *, id IN (SELECT member_id FROM memberships WHERE org_id = $1) AS signs_in FROM members m";

from_columns!(Member { id, name, role, kind, email, signs_in, created_at, removed_at });

fn on_same_email() -> impl FnOnce(sqlx::Error) -> Error {
    on_conflict("member_email_is_unique", "Another member has that email.".into())
}

subject!(MemberStore, OrgTx::members);

impl MemberStore<'_> {
    #[instrument(level = "debug", skip_all)]
    pub async fn insert(&mut self, new: &CreateMember) -> Result<Member> {
        let id = MemberId::random();
        let insert = sqlx::query!(
            "INSERT INTO members (org_id, id, name, role, kind, email) VALUES ($1, $2, $3, $4, $5, $6)",
            self.tx.org.0,
            id as _,
            new.name,
            new.role as _,
            new.kind.unwrap_or_default() as _,
            new.email
        );
        insert.execute(self.tx.db()).await.map_err(on_same_email())?;
        self.tx.events.push(NewEvent::new(EventKind::MemberCreated, &id));
        self.get(&id).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn get(&mut self, id: &MemberId) -> Result<Member> {
        let mut sql = self.select_present();
        sql.and("id = ", Some(id));
        sql.fetch_optional(self.tx).await?.ok_or_else(|| id.not_found())
    }

    fn select_present(&self) -> Sql {
        let mut sql = Sql::new(self.tx.org, SELECT_MEMBER);
        sql.in_org("m").push(" AND removed_at IS NULL");
        sql
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn list(&mut self, page_request: PageRequest) -> Result<Page<Member>> {
        let mut sql = self.select_present();
        sql.paged("position", Order::Ascending, page_request);
        sql.fetch_page(self.tx, page_request).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn list_removed(&mut self, page_request: PageRequest) -> Result<Page<Member>> {
        let mut sql = Sql::new(self.tx.org, SELECT_MEMBER);
        sql.in_org("m").push(" AND removed_at IS NOT NULL");
        sql.paged("position", Order::Ascending, page_request);
        sql.fetch_page(self.tx, page_request).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn present_or_removed(&mut self, id: &MemberId) -> Result<Member> {
        let mut sql = Sql::new(self.tx.org, SELECT_MEMBER);
        sql.in_org("m").and("id = ", Some(id));
        sql.fetch_optional(self.tx).await?.ok_or_else(|| id.not_found())
    }

    /// The people who are admins, longest-standing first.
    #[instrument(level = "debug", skip_all)]
    pub async fn admins(&mut self) -> Result<Vec<Member>> {
        let mut sql = self.select_present();
        sql.push(" AND role = 'admin' AND kind = 'person' ORDER BY position");
        sql.fetch_all(self.tx).await
    }

    /// Whether some admin can act in person, by signing in or with a key that does not expire.
    #[instrument(level = "debug", skip_all)]
    pub async fn has_acting_admin(&mut self) -> Result<bool> {
        let mut shut_out: Vec<String> = Vec::new();
        if self.tx.this_org().policy().await?.sso_only {
            let with_no_provider = sqlx::query_scalar!(
                "SELECT credential_id FROM memberships
                WHERE org_id = $1 AND account_id NOT IN (SELECT account_id FROM identities)",
                self.tx.org.0
            );
            shut_out = with_no_provider.fetch_all(self.tx.db()).await?;
        }
        let any = sqlx::query_scalar!(
            r#"SELECT EXISTS (
                SELECT FROM members m JOIN credentials c ON c.org_id = $1 AND c.member_id = m.id
                WHERE m.org_id = $1 AND m.role = 'admin' AND m.kind = 'person' AND m.removed_at IS NULL
                    AND c.holder = 'person' AND 'admin' = ANY (c.scopes) AND c.projects IS NULL
                    AND c.revoked_at IS NULL AND c.expires_at IS NULL AND c.id <> ALL ($2)
            ) AS "any!""#,
            self.tx.org.0,
            &shut_out
        );
        Ok(any.fetch_one(self.tx.db()).await?)
    }

    /// Records a change to how a member signs in, which only they and the admins see.
    pub fn record_sign_in_change(&mut self, kind: EventKind, member: &MemberId) {
        self.tx
            .events
            .push(NewEvent { only_for: Some(member.clone()), ..NewEvent::new(kind, member) });
    }

    /// The present member with this address, or else a removed one.
    #[instrument(level = "debug", skip_all)]
    pub async fn with_email(&mut self, email: &str) -> Result<Option<Member>> {
        let mut sql = Sql::new(self.tx.org, SELECT_MEMBER);
        sql.in_org("m").and("email = ", Some(email)).push(" ORDER BY removed_at NULLS FIRST");
        sql.fetch_optional(self.tx).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn set_email_of_removed(&mut self, id: &MemberId, email: &str) -> Result<()> {
        let update = sqlx::query!(
            "UPDATE members SET email = $3 WHERE org_id = $1 AND id = $2 AND removed_at IS NOT NULL",
            self.tx.org.0,
            id as _,
            email
        );
        update.execute(self.tx.db()).await.map_err(on_same_email())?;
        Ok(())
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn save(&mut self, member: &Member) -> Result<()> {
        sqlx::query!(
            "UPDATE members SET name = $3, role = $4, email = $5, removed_at = $6
            WHERE org_id = $1 AND id = $2",
            self.tx.org.0,
            member.id as _,
            member.name,
            member.role as _,
            member.email,
            member.removed_at
        )
        .execute(self.tx.db())
        .await
        .map_err(on_same_email())?;
        let kind = if member.removed_at.is_some() {
            let leave_projects = sqlx::query!(
                "UPDATE projects SET members = array_remove(members, $2)
                WHERE org_id = $1 AND $2 = ANY (members)",
                self.tx.org.0,
                member.id.as_str()
            );
            leave_projects.execute(self.tx.db()).await?;
            EventKind::MemberRemoved
        } else {
            EventKind::MemberUpdated
        };
        self.tx.events.push(NewEvent::new(kind, &member.id));
        Ok(())
    }
}
