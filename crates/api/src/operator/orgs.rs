//! What the operator does straight on the database, with no credential.

use chrono::Utc;
use teamlore_core::{
    Error, Result,
    access::{Holder, Role, Scope},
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

    /// The org `default`, if there is no org yet.
    pub async fn first(store: &Store) -> Result<Option<Self>> {
        match store.create_first_org(&"default".parse()?, Utc::now()).await? {
            Some(tx) => Self::with_owner(tx.into()).await.map(Some),
            None => Ok(None),
        }
    }

    async fn with_owner(mut tx: OrgTx) -> Result<Self> {
        let owner =
            CreateMember { name: "owner".into(), role: Role::Admin, kind: None, email: None };
        let owner = tx.insert_member(&owner).await?.id;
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

pub async fn org(store: &Store, slug: &Slug) -> Result<Org> {
    let org = orgs(store).await?.into_iter().find(|org| org.slug == *slug);
    org.ok_or_else(|| Error::not_found(format!("No org is named `{slug}`.")))
}

/// A new key for the org's longest-standing admin, or for their agent, for when theirs is lost.
pub async fn new_key(store: &Store, slug: &Slug, holder: Holder) -> Result<Secret> {
    let (mut tx, admin) = first_admin(store, slug).await?;
    let secret = issue(&mut tx, &admin.id, holder).await?;
    tx.commit().await?;
    Ok(secret)
}

pub async fn save_limits(store: &Store, org: &Org) -> Result<()> {
    let mut tx = store.begin(Viewer::Server(org.id), Utc::now()).await?;
    tx.set_limits(org.memory_quota, org.rate_limit).await?;
    tx.commit().await
}

/// Has the background rebuild the org's keyword index. Searches go on meanwhile.
pub async fn reindex(store: &Store, org: &Org) -> Result<()> {
    let mut tx = store.begin(Viewer::Server(org.id), Utc::now()).await?;
    tx.request_reindexing().await?;
    tx.commit().await
}

/// Erases what it knows, and keeps its members, credentials, projects and settings.
pub async fn reset(store: &Store, org: &Org) -> Result<()> {
    let mut tx = store.begin_write(Viewer::Server(org.id), Utc::now).await?;
    tx.reset_org().await?;
    tx.commit().await
}

pub async fn delete(store: &Store, org: &Org) -> Result<()> {
    let mut tx = store.begin_write(Viewer::Server(org.id), Utc::now).await?;
    tx.delete_org().await?;
    tx.commit().await?;
    store.drop_vector_indexes(org.id, "").await
}

/// A link with which the org's longest-standing admin sets up their sign-in.
pub async fn set_up_link(store: &Store, slug: &Slug, base: &str) -> Result<String> {
    let (mut tx, admin) = first_admin(store, slug).await?;
    let invitation = sign_in::invite(&mut tx, base, &admin, None).await?;
    tx.commit().await?;
    Ok(invitation.url)
}

/// Only the operator makes one: an account may reach into orgs that no one admin answers for.
pub async fn reset_link(store: &Store, login: &str, base: &str) -> Result<String> {
    sign_in::offer_reset(store.begin_global(Utc::now()).await?, base, login).await
}

/// Tokens already issued run out as usual, unless `at_once`. Apps then refresh theirs.
pub async fn rotate_signing_key(store: &Store, at_once: bool) -> Result<()> {
    let mut tx = store.begin_global(Utc::now()).await?;
    let verify_until = if at_once { tx.now() } else { tx.now() + tokens::LIFETIME };
    tx.retire_signing_keys(verify_until).await?;
    tx.commit().await
}

async fn first_admin(store: &Store, slug: &Slug) -> Result<(OrgTx, Member)> {
    let org = org(store, slug).await?;
    let mut tx = store.begin(Viewer::Server(org.id), Utc::now()).await?;
    let admin = tx.admins().await?.into_iter().next();
    Ok((tx, admin.ok_or_else(|| Error::internal("an org has no admin"))?))
}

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
    tx.insert_key(&grant).await?.key.ok_or_else(|| Error::internal("a new key has no secret"))
}
