//! Accounts, their identities at sign-on providers, and the orgs that they belong to.

use teamlore_core::{
    Result,
    activity::events::EventKind,
    id::{AccountId, KeyId, MemberId, OrgId},
    identity::accounts::{Account, Identity},
};
use tracing::instrument;

use crate::{
    GlobalTx, Org,
    db::{events::NewEvent, subject::subject},
    identity::members::MemberStore,
    on_conflict,
};

#[derive(Clone, Debug)]
pub struct Membership {
    pub org_id: OrgId,
    pub member_id: MemberId,
    pub credential_id: KeyId,
}

/// How a member signs in to the console.
pub struct ConsoleSignIn {
    pub credential: KeyId,
    /// The address that goes with their password, if they have one.
    pub login: Option<String>,
}

subject!(AccountStore, GlobalTx::accounts);

impl AccountStore<'_> {
    #[instrument(level = "debug", skip_all)]
    pub async fn get(&mut self, id: &AccountId) -> Result<Account> {
        let account = sqlx::query_as!(
            Account,
            r#"SELECT id AS "id: _", name, login,
                ARRAY(SELECT verified_email FROM identities
                    WHERE account_id = $1 AND verified_email IS NOT NULL) AS "verified_emails!"
            FROM accounts WHERE id = $1"#,
            id as _
        );
        account.fetch_optional(self.tx.db()).await?.ok_or_else(|| id.not_found())
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn insert(&mut self, name: &str) -> Result<AccountId> {
        let insert = sqlx::query_scalar!(
            r#"INSERT INTO accounts (id, name) VALUES ($1, $2) RETURNING id AS "id: AccountId""#,
            AccountId::random() as _,
            name
        );
        Ok(insert.fetch_one(self.tx.db()).await?)
    }

    /// The account that signs in with this address, and its password's hash.
    #[instrument(level = "debug", skip_all)]
    pub async fn password_of(&mut self, login: &str) -> Result<Option<(AccountId, String)>> {
        let found = sqlx::query!(
            r#"SELECT id AS "id: AccountId", password_hash AS "hash!" FROM accounts WHERE login = $1"#,
            login
        );
        Ok(found.fetch_optional(self.tx.db()).await?.map(|account| (account.id, account.hash)))
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn set_password(
        &mut self,
        account: &AccountId,
        login: &str,
        hash: &str,
    ) -> Result<()> {
        let taken = "That address already has an account. Sign in with it first.".to_owned();
        let set = sqlx::query!(
            "UPDATE accounts SET login = $2, password_hash = $3 WHERE id = $1",
            account as _,
            login,
            hash
        );
        set.execute(self.tx.db()).await.map_err(on_conflict("login_is_unique", taken))?;
        Ok(())
    }

    /// The account that has this identity, whose address is brought up to date.
    #[instrument(level = "debug", skip_all)]
    pub async fn known_as(&mut self, identity: &Identity) -> Result<Option<AccountId>> {
        let found = sqlx::query_scalar!(
            r#"UPDATE identities SET verified_email = $3 WHERE issuer = $1 AND subject = $2
            RETURNING account_id AS "id: AccountId""#,
            identity.issuer,
            identity.subject,
            identity.verified_email
        );
        Ok(found.fetch_optional(self.tx.db()).await?)
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn add_identity(&mut self, account: &AccountId, identity: &Identity) -> Result<()> {
        let add = sqlx::query!(
            "INSERT INTO identities (issuer, subject, account_id, verified_email) VALUES ($1, $2, $3, $4)",
            identity.issuer,
            identity.subject,
            account as _,
            identity.verified_email
        );
        add.execute(self.tx.db()).await?;
        Ok(())
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn has_identity(&mut self, account: &AccountId) -> Result<bool> {
        let any = sqlx::query_scalar!(
            r#"SELECT EXISTS (SELECT FROM identities WHERE account_id = $1) AS "any!""#,
            account as _
        );
        Ok(any.fetch_one(self.tx.db()).await?)
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn drop_identities(&mut self, account: &AccountId) -> Result<()> {
        sqlx::query!("DELETE FROM identities WHERE account_id = $1", account as _)
            .execute(self.tx.db())
            .await?;
        Ok(())
    }

    /// Returns an account's memberships, including those whose member was removed.
    #[instrument(level = "debug", skip_all)]
    pub async fn memberships(&mut self, account: &AccountId) -> Result<Vec<Membership>> {
        let all = sqlx::query_as!(
            Membership,
            r#"SELECT org_id AS "org_id: _", member_id AS "member_id: _", credential_id AS "credential_id: _"
            FROM memberships WHERE account_id = $1 ORDER BY org_id"#,
            account as _
        );
        Ok(all.fetch_all(self.tx.db()).await?)
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn orgs_allowing(&mut self, domain: &str) -> Result<Vec<Org>> {
        let orgs = sqlx::query_as!(
            Org,
            r#"SELECT id AS "id: _", slug AS "slug: _", memory_quota, rate_limit, created_at
            FROM orgs o JOIN org_domains d ON d.org_id = o.id
            WHERE domain = $1 ORDER BY slug"#,
            domain
        );
        Ok(orgs.fetch_all(self.tx.db()).await?)
    }
}

impl MemberStore<'_> {
    /// Adds the account to this org, replacing any membership that it had here.
    #[instrument(level = "debug", skip_all)]
    pub async fn add_membership(
        &mut self,
        account: &AccountId,
        member: &MemberId,
        credential: &KeyId,
    ) -> Result<()> {
        let add = sqlx::query!(
            "INSERT INTO memberships (account_id, org_id, member_id, credential_id)
            VALUES ($2, $1, $3, $4)
            ON CONFLICT (account_id, org_id) DO UPDATE SET member_id = $3, credential_id = $4",
            self.tx.org.0,
            account as _,
            member as _,
            credential as _
        );
        add.execute(self.tx.db()).await?;
        self.tx.events.push(NewEvent::new(EventKind::MemberJoined, member));
        Ok(())
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn sign_in_of(&mut self, member: &MemberId) -> Result<Option<ConsoleSignIn>> {
        let found = sqlx::query_as!(
            ConsoleSignIn,
            r#"SELECT credential_id AS "credential: KeyId", login
            FROM memberships JOIN accounts a ON a.id = account_id
            WHERE org_id = $1 AND member_id = $2"#,
            self.tx.org.0,
            member as _
        );
        Ok(found.fetch_optional(self.tx.db()).await?)
    }
}
