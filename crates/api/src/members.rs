//! Managing members.

use teamlore_core::{
    Error, Result,
    id::MemberId,
    members::{CreateMember, Identity, ListMembers, Member, RemoveMember, UpdateMember, WhoAmI},
    page::{Page, Window},
};

use crate::context::Context;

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
    let member = tx.insert_member(&input).await?;
    tx.commit().await?;
    Ok(member)
}

pub(crate) async fn list(cx: Context, input: ListMembers) -> Result<Page<Member>> {
    let window = Window::new(input.cursor.as_deref(), input.limit)?;
    cx.begin().await?.members(window).await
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

pub(crate) async fn remove(cx: Context, input: RemoveMember) -> Result<Member> {
    change(&cx, &input.id, |member| Member { removed_at: Some(cx.now()), ..member }).await
}

async fn change(
    cx: &Context,
    id: &MemberId,
    edit: impl FnOnce(Member) -> Member,
) -> Result<Member> {
    let mut tx = cx.begin().await?;
    // Or two admins could demote each other at once.
    tx.lock(b"members").await?;
    let member = edit(tx.member(id).await?);
    tx.save_member(&member).await?;
    if tx.admins().await?.is_empty() {
        return Err(Error::invalid_state(
            "This is the org's last admin. Make another person an admin first.",
        ));
    }
    tx.commit().await?;
    Ok(member)
}
