//! Accounts, their identities at sign-on providers, and the orgs that they belong to.

use teamlore_core::{
    Result,
    activity::events::EventKind,
    id::{AccountId, KeyId, MemberId, OrgId},
    identity::accounts::{Account, Identity},
};

use crate::{GlobalTx, Org, OrgTx, activity::events::NewEvent, on_conflict};

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Membership {
    pub org_id: OrgId,
    pub member_id: MemberId,
    pub credential_id: KeyId,
}

impl GlobalTx {
    pub async fn account(&mut self, id: &AccountId) -> Result<Account> {
        let account = sqlx::query_as(
            "SELECT *, ARRAY(SELECT verified_email FROM identities WHERE account_id = $1 AND verified_email IS NOT NULL) AS verified_emails
            FROM accounts WHERE id = $1",
        );
        account.bind(id).fetch_optional(self.db()).await?.ok_or_else(|| id.not_found())
    }

    pub async fn insert_account(&mut self, name: &str) -> Result<AccountId> {
        let insert =
            sqlx::query_scalar("INSERT INTO accounts (id, name) VALUES ($1, $2) RETURNING id");
        Ok(insert.bind(AccountId::random()).bind(name).fetch_one(self.db()).await?)
    }

    /// The account that signs in with this address, and its password's hash.
    pub async fn password_of(&mut self, login: &str) -> Result<Option<(AccountId, String)>> {
        let found = sqlx::query_as("SELECT id, password_hash FROM accounts WHERE login = $1");
        Ok(found.bind(login).fetch_optional(self.db()).await?)
    }

    pub async fn set_password(
        &mut self,
        account: &AccountId,
        login: &str,
        hash: &str,
    ) -> Result<()> {
        let taken = "That address already has an account. Sign in with it first.".to_owned();
        let set = sqlx::query("UPDATE accounts SET login = $2, password_hash = $3 WHERE id = $1");
        set.bind(account)
            .bind(login)
            .bind(hash)
            .execute(self.db())
            .await
            .map_err(on_conflict("login_is_unique", taken))?;
        Ok(())
    }

    /// The account that has this identity, whose address is brought up to date.
    pub async fn account_known_as(&mut self, identity: &Identity) -> Result<Option<AccountId>> {
        let found = sqlx::query_scalar(
            "UPDATE identities SET verified_email = $3 WHERE issuer = $1 AND subject = $2 RETURNING account_id",
        );
        Ok(found
            .bind(&identity.issuer)
            .bind(&identity.subject)
            .bind(&identity.verified_email)
            .fetch_optional(self.db())
            .await?)
    }

    pub async fn add_identity(&mut self, account: &AccountId, identity: &Identity) -> Result<()> {
        let add = sqlx::query(
            "INSERT INTO identities (issuer, subject, account_id, verified_email) VALUES ($1, $2, $3, $4)",
        );
        add.bind(&identity.issuer)
            .bind(&identity.subject)
            .bind(account)
            .bind(&identity.verified_email)
            .execute(self.db())
            .await?;
        Ok(())
    }

    pub async fn drop_identities(&mut self, account: &AccountId) -> Result<()> {
        sqlx::query("DELETE FROM identities WHERE account_id = $1")
            .bind(account)
            .execute(self.db())
            .await?;
        Ok(())
    }

    /// Also those whose member was removed.
    pub async fn memberships(&mut self, account: &AccountId) -> Result<Vec<Membership>> {
        let all = sqlx::query_as("SELECT * FROM memberships WHERE account_id = $1 ORDER BY org_id");
        Ok(all.bind(account).fetch_all(self.db()).await?)
    }

    pub async fn orgs_allowing(&mut self, domain: &str) -> Result<Vec<Org>> {
        let orgs = sqlx::query_as(
            "SELECT o.* FROM orgs o JOIN org_domains d ON d.org_id = o.id WHERE domain = $1 ORDER BY slug",
        );
        Ok(orgs.bind(domain).fetch_all(self.db()).await?)
    }
}

impl OrgTx {
    /// In the transaction's org, in place of any membership that the account had there.
    pub async fn add_membership(
        &mut self,
        account: &AccountId,
        member: &MemberId,
        credential: &KeyId,
    ) -> Result<()> {
        let add = sqlx::query(
            "INSERT INTO memberships VALUES ($1, current_org(), $2, $3)
            ON CONFLICT (account_id, org_id) DO UPDATE SET member_id = $2, credential_id = $3",
        );
        add.bind(account).bind(member).bind(credential).execute(self.db()).await?;
        self.events.push(NewEvent::new(EventKind::MemberJoined, member));
        Ok(())
    }

    /// The org that the transaction is in.
    pub async fn this_org(&mut self) -> Result<Org> {
        Ok(sqlx::query_as("SELECT * FROM orgs WHERE id = current_org()")
            .fetch_one(self.db())
            .await?)
    }
}
