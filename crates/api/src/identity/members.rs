//! Managing members.

use teamlore_core::{
    Error, Result,
    access::{MemberKind, Role, Scope},
    id::MemberId,
    identity::members::{
        CreateMember, Identity, Invitation, InviteMember, ListMembers, Member, RemoveMember,
        Removed, UpdateMember, WhoAmI,
    },
    page::{Page, PageRequest},
};
use teamlore_store::Lock;

use crate::{app::context::Context, identity::sign_in};

pub(crate) async fn whoami(cx: Context, _: WhoAmI) -> Result<Identity> {
    let actor = cx.actor;
    Ok(Identity {
        scopes: actor.scopes(),
        org: actor.org_slug,
        member: actor.member,
        name: actor.name,
        role: actor.role,
        credential: actor.credential,
        holder: actor.holder,
        projects: actor.projects,
        expires_at: actor.expires_at,
    })
}

pub(crate) async fn create(cx: Context, input: CreateMember) -> Result<Member> {
    let mut tx = cx.begin().await?;
    let member = tx.members().insert(&input).await?;
    tx.commit().await?;
    Ok(member)
}

pub(crate) async fn list(cx: Context, input: ListMembers) -> Result<Page<Member>> {
    let page_request = PageRequest::new(input.cursor.as_deref(), input.limit)?;
    let mut tx = cx.begin().await?;
    if input.removed {
        tx.members().list_removed(page_request).await
    } else {
        tx.members().list(page_request).await
    }
}

pub(crate) async fn update(cx: Context, input: UpdateMember) -> Result<Member> {
    let UpdateMember { id, name, role, email } = input;
    change(&cx, &id, |member| Member {
        name: name.unwrap_or(member.name),
        role: role.unwrap_or(member.role),
        email: email.or(member.email),
        ..member
    })
    .await
}

pub(crate) async fn remove(cx: Context, input: RemoveMember) -> Result<Removed> {
    let issued_keys = cx.begin().await?.keys().issued_by(&input.id).await?;
    let member =
        change(&cx, &input.id, |member| Member { removed_at: Some(cx.now()), ..member }).await?;
    Ok(Removed { member, issued_keys })
}

pub(crate) async fn invite(cx: Context, input: InviteMember) -> Result<Invitation> {
    let mut tx = cx.begin().await?;
    let member = tx.members().get(&input.id).await?;
    if member.id != cx.actor.member {
        cx.actor.require(Scope::Admin)?;
    }
    cx.actor.require_powers_of(member.role)?;
    let base = cx.settings().link_base();
    let invitation = sign_in::invite(&mut tx, &base, &member, Some(&cx.actor.credential)).await?;
    tx.commit().await?;
    Ok(invitation)
}

async fn change(
    cx: &Context,
    id: &MemberId,
    edit: impl FnOnce(Member) -> Member,
) -> Result<Member> {
    let mut tx = cx.begin().await?;
    // Without this lock, two admins could demote each other at once.
    tx.lock(Lock::Members).await?;
    let before = tx.members().get(id).await?;
    let was_admin = before.role == Role::Admin && before.kind == MemberKind::Person;
    let member = edit(before);
    tx.members().save(&member).await?;
    let steps_down = was_admin && (member.role != Role::Admin || member.removed_at.is_some());
    if steps_down && !tx.members().has_acting_admin().await? {
        return Err(Error::invalid_state(
            "This is the org's last admin who can act. Make another person an admin first, \
             and wait until they have signed in.",
        ));
    }
    tx.commit().await?;
    Ok(member)
}
