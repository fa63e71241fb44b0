//! Members and invitations.

use axum::body::Bytes;
use maud::{Markup, html};
use serde_json::json;
use teamlore_core::{
    access::{MemberKind, Scope},
    identity::members::{
        CreateMember, InviteMember, ListMembers, Member, RemoveMember, UpdateMember,
    },
};

use super::Org;
use crate::{
    layout::Page,
    org::actions::invitation,
    parts::{
        badge,
        forms::{Fields, choices, input, one_of, required},
        optional, table,
    },
};

fn row(org: &Org, it: &Member) -> Markup {
    let this = [("id", it.id.as_str())];
    let is_managed = org.can(Scope::Admin) && it.removed_at.is_none();
    let can_be_invited = it.kind == MemberKind::Person && !it.signs_in;
    html! {
        tr {
            td { (it.name) div.muted { (optional(it.email.as_ref())) } }
            td { @if it.removed_at.is_some() { (badge("removed")) } @else if can_be_invited { (badge("not_joined")) } @else { (badge(it.kind)) } }
            td {
                @if is_managed {
                    form.inline method="post" action=(org.action::<UpdateMember>(&this)) {
                        select name="role" aria-label={ "Role of " (it.name) } {
                            @for role in choices::<UpdateMember>("role") { option selected[role == it.role.to_string()] { (role) } }
                        }
                        button.quiet { "Change" }
                    }
                } @else { (it.role) }
            }
            td {
                @if is_managed {
                    div.inline {
                        @if can_be_invited { (org.button::<InviteMember>("Invite", &this, None)) }
                        (org.button::<RemoveMember>("Remove", &this, Some(&format!("Remove {}? Their keys stop working.", it.name))))
                    }
                }
            }
        }
    }
}

pub async fn list(org: Org) -> Page {
    let page = org.ask::<ListMembers>().await?;
    let body = html! {
        section { (table("Members", &["Name", "Status", "Role", ""], html! { @for it in &page.items { (row(&org, it)) } })) (org.pager(page.next_cursor.as_ref())) }
        @if org.can(Scope::Admin) {
            section {
                h2 { "Invite a person, or add a service" }
                form.row method="post" action=(org.to("settings")) {
                    (required("Name", "name")) (input("Email (optional)", "email", ""))
                    (one_of("Role", "role", &choices::<CreateMember>("role"), "member")) (one_of("Kind", "kind", &choices::<CreateMember>("kind"), ""))
                    button { "Add" }
                }
            }
        }
    };
    super::page(&org, body).await
}

pub async fn add(org: Org, body: Bytes) -> Page {
    let member = org.submit::<CreateMember>(&Fields::parse(&body), &[]).await?;
    match member.kind {
        MemberKind::Service => Ok(org.done("Added.", &org.to("settings"))),
        MemberKind::Person => {
            invitation(
                &org,
                &org.call::<InviteMember>(json!({ "id": member.id })).await?.url,
                &org.to("settings"),
            )
            .await
        }
    }
}
