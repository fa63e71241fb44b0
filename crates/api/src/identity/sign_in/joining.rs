//! The two ways into an org: an invitation, or a verified address in a domain that it allows.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use teamlore_core::{
    Code, Error, Result,
    access::{Actor, Holder, MemberKind, Role, Scope},
    activity::events::EventKind,
    id::{AccountId, KeyId, MemberId, OrgId},
    identity::{
        accounts::domain_of,
        keys::{CredentialKind, Grant, Secret},
        members::{CreateMember, Invitation, Member, check_email},
    },
    limits,
    projects::Slug,
};
use teamlore_store::{GlobalTx, Lock, Org, OrgTx, Ticket};

use super::{Person, SignedInBy, open_session, passwords};
use crate::App;

#[derive(Serialize, Deserialize)]
struct Invite {
    org: OrgId,
    member: MemberId,
    /// The credential that made the invitation, or `None` if the operator did.
    issuer: Option<KeyId>,
}

impl Ticket for Invite {
    const KIND: &str = "invitation";
    const LIFETIME: TimeDelta = TimeDelta::days(7);

    fn subject(&self) -> &str {
        self.member.as_str()
    }
}

pub(super) fn used_link_error() -> Error {
    Error::not_found("This link has been used or has expired. Ask for a new one.")
}

pub(crate) async fn invite(
    tx: &mut OrgTx,
    base: &str,
    member: &Member,
    issuer: Option<&KeyId>,
) -> Result<Invitation> {
    if member.kind == MemberKind::Service {
        return Err(Error::invalid_state("A service does not sign in; make it a key."));
    }
    if member.signs_in {
        return Err(Error::invalid_state(format!(
            "{} can already sign in. The server's operator can reset a password.",
            member.name
        )));
    }
    tx.tickets().void::<Invite>(member.id.as_str()).await?;
    let invite = Invite { org: tx.org(), member: member.id.clone(), issuer: issuer.cloned() };
    let token = tx.tickets().issue(&invite).await?;
    tx.members().record_sign_in_change(EventKind::MemberInvited, &member.id);
    Ok(Invitation {
        member: member.id.clone(),
        url: format!("{base}/join?token={}", token.expose()),
        expires_at: tx.now() + Invite::LIFETIME,
    })
}

/// Lets the invitations made with a credential outlive it, when its holder signs out of it themselves.
pub(crate) async fn keep_invitations(tx: &mut OrgTx, leaving: &Actor) -> Result<()> {
    let Some(console) = tx.members().sign_in_of(&leaving.member).await? else { return Ok(()) };
    tx.tickets()
        .replace_in::<Invite>("issuer", leaving.credential.as_str(), console.credential.as_str())
        .await
}

/// Returns a transaction in the org, and the invited member. An invitation stops working once its
/// issuer could no longer make it.
async fn invitee(tx: GlobalTx, invite: Option<Invite>) -> Result<(OrgTx, Member)> {
    let invite = invite.ok_or_else(used_link_error)?;
    let mut tx = tx.enter(invite.org).await?;
    let member = match tx.members().get(&invite.member).await {
        Err(error) if error.code == Code::NotFound => return Err(used_link_error()),
        found => found?,
    };
    let is_backed = match &invite.issuer {
        None => true,
        Some(issuer) => tx.keys().actor(issuer).await?.is_some_and(|issuer| {
            // The policy's `key_days` may have given the credential an expiry since. It has not
            // expired yet, so that must not count against it.
            let issuer = Actor { expires_at: None, ..issuer };
            (issuer.member == member.id || issuer.can(Scope::Admin))
                && issuer.require_powers_of(member.role).is_ok()
        }),
    };
    if is_backed && !member.signs_in { Ok((tx, member)) } else { Err(used_link_error()) }
}

/// Returns the org and the member that an invitation link is for.
pub async fn invitation(app: &App, token: &Secret) -> Result<(Slug, Member)> {
    let mut tx = app.begin_global().await?;
    let invite = tx.tickets().peek(token).await?;
    let (mut tx, member) = invitee(tx, invite).await?;
    Ok((tx.this_org().get().await?.slug, member))
}

/// Lets `account` sign in as `member`, through a new credential for the console.
async fn add_membership(tx: &mut OrgTx, account: &AccountId, member: &Member) -> Result<()> {
    // Their address is recorded so that, if they are removed, they cannot rejoin through an allowed
    // domain.
    let known = tx.accounts().get(account).await?;
    let address = known.verified_emails.into_iter().next().or(known.login);
    if member.email.is_none()
        && let Some(email) = address
        && tx.members().with_email(&email).await?.is_none()
    {
        tx.members().save(&Member { email: Some(email), ..member.clone() }).await?;
    }
    let org = tx.org();
    let credential = KeyId::random();
    let memberships = tx.accounts().memberships(account).await?;
    if let Some(earlier) = memberships.iter().find(|membership| membership.org_id == org)
        && tx.keys().actor(&earlier.credential_id).await?.is_some()
    {
        return Err(Error::invalid_state(
            "You are already a member of this org. The link is for someone else.",
        ));
    }
    let grant = Grant {
        name: "console".into(),
        member: member.id.clone(),
        holder: Holder::Person,
        scopes: Scope::ALL.into(),
        projects: None,
        expires_at: None,
    };
    tx.keys().insert_credential(&credential, CredentialKind::Console, &grant).await?;
    tx.members().add_membership(account, &member.id, &credential).await
}

pub async fn accept(app: &App, person: &Person, token: &Secret) -> Result<()> {
    let mut tx = app.begin_global().await?;
    let invite = tx.tickets().take_once(token).await?;
    let (mut tx, member) = invitee(tx, invite).await?;
    add_membership(&mut tx, &person.account.id, &member).await?;
    tx.commit().await
}

/// Accepts an invitation with a new account, and signs that account in.
pub async fn sign_up(
    app: &App,
    token: &Secret,
    name: &str,
    login: &str,
    password: &str,
) -> Result<Secret> {
    invitation(app, token).await?;
    let name = name.trim().replace(char::is_control, "");
    let mut login = Some(login.replace(char::is_control, ""));
    limits::filled("name", &name, limits::NAME_CHARS)?;
    check_email(&mut login)?;
    let login = login.ok_or_else(|| Error::invalid("Give an email address to sign in with."))?;
    let hash = passwords::hash(password).await?;

    let mut tx = app.begin_global().await?;
    let invite = tx.tickets().take_once(token).await?;
    let (mut tx, invited) = invitee(tx, invite).await?;
    let member = Member { name, ..invited };
    let account = tx.accounts().insert(&member.name).await?;
    tx.accounts().set_password(&account, &login, &hash).await?;
    tx.members().save(&member).await?;
    add_membership(&mut tx, &account, &member).await?;
    open_session(tx.leave().await?, account, SignedInBy::Password).await
}

/// Returns each org that a verified address lets the person join, with that address. Orgs that
/// removed them are left out.
async fn open_to(tx: &mut GlobalTx, person: &Person) -> Result<Vec<(Org, String)>> {
    let known = tx.accounts().memberships(&person.account.id).await?;
    let mut open = Vec::<(Org, String)>::new();
    for email in &person.account.verified_emails {
        for org in tx.accounts().orgs_allowing(domain_of(email)).await? {
            let has_joined = known.iter().any(|membership| membership.org_id == org.id);
            let is_listed = open.iter().any(|(listed, _)| listed.id == org.id);
            if !has_joined && !is_listed {
                open.push((org, email.clone()));
            }
        }
    }
    Ok(open)
}

pub async fn joinable(app: &App, person: &Person) -> Result<Vec<Slug>> {
    let open = open_to(&mut app.begin_global().await?, person).await?;
    Ok(open.into_iter().map(|(org, _)| org.slug).collect())
}

/// Whether a verified address is enough to become this member, whom an admin has added with it.
fn can_be_claimed_by_address(member: &Member) -> bool {
    member.removed_at.is_none()
        && !member.signs_in
        && member.kind != MemberKind::Service
        && member.role <= Role::Member
}

/// Joins an org that allows the person's domain. It is never automatic, because any admin may allow
/// any domain.
pub async fn join(app: &App, person: &Person, slug: &str) -> Result<()> {
    let refusal = || {
        Error::forbidden(
            "You cannot join that org by your address. Ask one of its admins for an invitation.",
        )
    };
    let mut tx = app.begin_global().await?;
    let found =
        open_to(&mut tx, person).await?.into_iter().find(|(org, _)| org.slug.as_str() == slug);
    let (org, email) = found.ok_or_else(refusal)?;
    let mut tx = tx.enter(org.id).await?;
    tx.lock(Lock::Members).await?;
    let member = match tx.members().with_email(&email).await? {
        Some(listed) if can_be_claimed_by_address(&listed) => listed,
        Some(_) => return Err(refusal()),
        None => {
            let name = person.account.name.clone();
            let new = CreateMember { name, role: Role::Member, kind: None, email: Some(email) };
            tx.members().insert(&new).await?
        }
    };
    add_membership(&mut tx, &person.account.id, &member).await?;
    tx.commit().await
}
