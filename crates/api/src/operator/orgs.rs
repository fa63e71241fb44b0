//! What the operator does straight on the database, with no credential.

use chrono::Utc;
use teamlore_core::{
    Error, Result,
    access::{Holder, Role, Scope},
    activity::events::Audit,
    id::MemberId,
    identity::{
        keys::{Grant, Secret},
        members::{CreateMember, Member},
    },
    projects::Slug,
};
pub use teamlore_store::Org;
use teamlore_store::{OrgTx, Store, Viewer};

use crate::identity::{oauth::tokens, sign_in};

/// The org that a new server starts with.
pub(super) const DEFAULT_ORG: &str = "default";

/// An org that exists once it is committed, so that its keys can be put somewhere safe first.
pub struct NewOrg {
    tx: OrgTx,
    owner: MemberId,
    pub owner_key: Secret,
}

impl NewOrg {
    pub async fn named(store: &Store, slug: &Slug) -> Result<Self> {
        Self::with_owner(store.create_org(slug, Utc::now()).await?.into()).await
    }

    /// Begins the org `default`, if there is no org yet.
    pub async fn first(store: &Store) -> Result<Option<Self>> {
        match store.create_first_org(&DEFAULT_ORG.parse()?, Utc::now()).await? {
            Some(tx) => Self::with_owner(tx.into()).await.map(Some),
            None => Ok(None),
        }
    }

    async fn with_owner(mut tx: OrgTx) -> Result<Self> {
        let owner =
            CreateMember { name: "owner".into(), role: Role::Admin, kind: None, email: None };
        let owner = tx.members().insert(&owner).await?.id;
        let owner_key = issue(&mut tx, &owner, Holder::Person).await?;
        Ok(Self { tx, owner, owner_key })
    }

    pub async fn agent_key(&mut self) -> Result<Secret> {
        issue(&mut self.tx, &self.owner, Holder::Agent).await
    }

    pub async fn commit(self) -> Result<Secret> {
        self.tx.commit().await?;
        Ok(self.owner_key)
    }
}

pub async fn is_valid(store: &Store, key: &Secret) -> Result<bool> {
    Ok(store.actor(key, Utc::now()).await?.is_some())
}

pub async fn orgs(store: &Store) -> Result<Vec<Org>> {
    store.orgs(Utc::now()).await
}

pub async fn find(store: &Store, slug: &Slug) -> Result<Option<Org>> {
    Ok(orgs(store).await?.into_iter().find(|org| org.slug == *slug))
}

pub async fn org(store: &Store, slug: &Slug) -> Result<Org> {
    let org = find(store, slug).await?;
    org.ok_or_else(|| Error::not_found(format!("No org is named `{slug}`.")))
}

/// Issues a key to the org's longest-standing admin, or to their agent, to replace a lost one.
pub async fn new_key(store: &Store, slug: &Slug, holder: Holder) -> Result<Secret> {
    let (mut tx, admin) = first_admin(store, slug).await?;
    let secret = issue(&mut tx, &admin.id, holder).await?;
    tx.commit().await?;
    Ok(secret)
}

pub async fn save_limits(store: &Store, org: &Org) -> Result<()> {
    let mut tx = store.begin(Viewer::Server(org.id), Utc::now()).await?;
    tx.this_org().set_limits(org.memory_quota, org.rate_limit).await?;
    tx.commit().await
}

/// Asks the background jobs to rebuild the org's keyword index. Searches go on meanwhile.
pub async fn reindex(store: &Store, org: &Org) -> Result<()> {
    let mut tx = store.begin(Viewer::Server(org.id), Utc::now()).await?;
    tx.reindexing().request().await?;
    tx.commit().await
}

/// Erases what the org knows, and keeps its members, credentials, projects and settings.
pub async fn reset(store: &Store, org: &Org) -> Result<()> {
    let mut tx = store.begin_write(Viewer::Server(org.id), Utc::now).await?;
    tx.erasures().reset_org().await?;
    tx.commit().await
}

pub async fn delete(store: &Store, org: &Org) -> Result<()> {
    let mut tx = store.begin_write(Viewer::Server(org.id), Utc::now).await?;
    tx.erasures().delete_org().await?;
    tx.commit().await?;
    Ok(())
}

/// Returns a link with which the org's longest-standing admin sets up their sign-in.
pub async fn set_up_link(store: &Store, slug: &Slug, base: &str) -> Result<String> {
    let (mut tx, admin) = first_admin(store, slug).await?;
    let invitation = sign_in::invite(&mut tx, base, &admin, None).await?;
    tx.commit().await?;
    Ok(invitation.url)
}

/// Returns a password reset link. Only the operator may make one, because an account can belong to
/// several orgs, and one org's admin must not gain access to the others.
pub async fn reset_link(store: &Store, address: &str, base: &str) -> Result<String> {
    let login = login_for(store, &address.trim().to_lowercase()).await?;
    sign_in::offer_reset(store.begin_global(Utc::now()).await?, base, &login).await
}

/// Returns the address that someone signs in with, given that or the one which an org lists for them.
async fn login_for(store: &Store, address: &str) -> Result<String> {
    if store.begin_global(Utc::now()).await?.accounts().password_of(address).await?.is_some() {
        return Ok(address.into());
    }
    let mut logins = std::collections::BTreeSet::new();
    for org in store.orgs(Utc::now()).await? {
        let mut tx = store.begin(Viewer::Server(org.id), Utc::now()).await?;
        if let Some(member) = tx.members().with_email(address).await?
            && let Some(sign_in) = tx.members().sign_in_of(&member.id).await?
            && let Some(login) = sign_in.login
        {
            logins.insert(login);
        }
    }
    if logins.len() > 1 {
        let logins = Vec::from_iter(logins).join(", ");
        return Err(Error::invalid(format!(
            "Several people are listed with that address. They sign in as: {logins}."
        )));
    }
    Ok(logins.pop_first().unwrap_or_else(|| address.into()))
}

/// Retires the signing keys. Tokens already issued stay valid until they expire, unless `at_once`.
pub async fn rotate_signing_key(store: &Store, at_once: bool) -> Result<()> {
    let mut tx = store.begin_global(Utc::now()).await?;
    let verify_until = if at_once { tx.now() } else { tx.now() + tokens::LIFETIME };
    tx.oauth().retire_signing_keys(verify_until).await?;
    tx.commit().await?;
    for org in orgs(store).await? {
        audit(store, &org, Audit::SigningKeyRotated).await?;
    }
    Ok(())
}

pub(super) async fn audit(store: &Store, org: &Org, what: Audit) -> Result<()> {
    let mut tx = store.begin(Viewer::Server(org.id), Utc::now()).await?;
    tx.audit(what, &"org");
    tx.commit().await
}

async fn first_admin(store: &Store, slug: &Slug) -> Result<(OrgTx, Member)> {
    let org = org(store, slug).await?;
    let mut tx = store.begin(Viewer::Server(org.id), Utc::now()).await?;
    let admin = tx.members().admins().await?.into_iter().next();
    Ok((tx, admin.ok_or_else(|| Error::internal("an org has no admin"))?))
}

/// Makes a key for an admin or for their agent. It expires only if the policy sets `key_days`.
pub(crate) async fn issue(tx: &mut OrgTx, member: &MemberId, holder: Holder) -> Result<Secret> {
    let (name, scopes) = match holder {
        Holder::Person => ("owner", Scope::ALL),
        Holder::Agent => ("agent", Scope::FOR_AGENTS),
    };
    let grant = Grant {
        name: name.into(),
        member: member.clone(),
        holder,
        scopes: scopes.to_vec(),
        projects: None,
        expires_at: None,
    };
    tx.keys().insert(&grant).await?.key.ok_or_else(|| Error::internal("a new key has no secret"))
}
