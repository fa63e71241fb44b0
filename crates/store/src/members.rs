//! Members. A removed one keeps their row, so that history still names them.

use teamlore_core::{
    Error, Result,
    id::MemberId,
    members::{CreateMember, Member},
    page::{Page, Window},
};

use crate::{Tx, events::NewEvent, filter::Sql, on_conflict, page_of};

fn on_same_email() -> impl FnOnce(sqlx::Error) -> Error {
    on_conflict("member_email_is_unique", "Another member has that email.".into())
}

impl Tx {
    pub async fn insert_member(&mut self, new: &CreateMember) -> Result<Member> {
        let member: Member = sqlx::query_as(
            "INSERT INTO members (id, name, role, kind, email) VALUES ($1, $2, $3, $4, $5) RETURNING *",
        )
        .bind(MemberId::random())
        .bind(&new.name)
        .bind(new.role)
        .bind(new.kind.unwrap_or_default())
        .bind(&new.email)
        .fetch_one(self.db())
        .await
        .map_err(on_same_email())?;
        self.events.push(NewEvent::new("member.created", &member.id));
        Ok(member)
    }

    pub async fn member(&mut self, id: &MemberId) -> Result<Member> {
        sqlx::query_as("SELECT * FROM members WHERE org_id = $1 AND id = $2 AND removed_at IS NULL")
            .bind(self.org)
            .bind(id)
            .fetch_optional(self.db())
            .await?
            .ok_or_else(|| id.not_found())
    }

    pub async fn members(&mut self, window: Window) -> Result<Page<Member>> {
        let mut sql = Sql::new("SELECT * FROM members m");
        sql.in_org("m", self.org).push(" AND removed_at IS NULL");
        sql.paged("position", false, window);
        Ok(page_of(window, sql.build_query_as().fetch_all(self.db()).await?))
    }

    /// The people who are admins, longest-standing first.
    pub async fn admins(&mut self) -> Result<Vec<Member>> {
        let admins = sqlx::query_as(
            "SELECT * FROM members
            WHERE org_id = $1 AND role = 'admin' AND kind = 'person' AND removed_at IS NULL
            ORDER BY position",
        );
        Ok(admins.bind(self.org).fetch_all(self.db()).await?)
    }

    pub async fn save_member(&mut self, member: &Member) -> Result<()> {
        sqlx::query(
            "UPDATE members SET name = $3, role = $4, email = $5, removed_at = $6
            WHERE org_id = $1 AND id = $2",
        )
        .bind(self.org)
        .bind(&member.id)
        .bind(&member.name)
        .bind(member.role)
        .bind(&member.email)
        .bind(member.removed_at)
        .execute(self.db())
        .await
        .map_err(on_same_email())?;
        let kind = if member.removed_at.is_some() { "member.removed" } else { "member.updated" };
        self.events.push(NewEvent::new(kind, &member.id));
        Ok(())
    }
}
