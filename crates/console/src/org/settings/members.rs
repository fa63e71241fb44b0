//! Members and invitations.

use axum::body::Bytes;
use maud::{Markup, html};
use teamlore_core::{
    access::{MemberKind, Scope},
    identity::members::{
        CreateMember, InviteMember, ListMembers, Member, RemoveMember, UpdateMember,
    },
};

use super::OrgRequest;
use crate::{
    layout::Page,
    org::actions::invitation,
    org::notices::Notice,
    parts::{
        badge,
        forms::{Fields, choices, input, one_of, required},
        optional, question, table,
    },
};

fn row(org: &OrgRequest, member: &Member) -> Markup {
    let this = [("id", member.id.as_str())];
    let is_managed = org.can(Scope::Admin) && member.removed_at.is_none();
    let can_be_invited = member.kind == MemberKind::Person && !member.signs_in;
    html! {
        tr {
            td { (member.name) div.muted { (optional(member.email.as_ref())) } }
            td {
                @if member.removed_at.is_some() {
                    (badge("removed"))
                } @else if can_be_invited {
                    (badge("not_joined"))
                } @else {
                    (badge(member.kind))
                }
            }
            td {
                @if is_managed {
                    form.inline method="post" action=(org.action::<UpdateMember>(&this)) {
                        select name="role" aria-label={ "Role of " (member.name) } {
                            @for role in choices::<UpdateMember>("role") {
                                option selected[role == member.role.to_string()] { (role) }
                            }
                        }
                        button.quiet { "Change" }
                    }
                } @else { (member.role) }
            }
            td {
                @if is_managed {
                    div.inline {
                        @if can_be_invited { (org.button::<InviteMember>("Invite", &this, None)) }
                        // Whoever removes themselves goes on to a page that is not the org's.
                        form method="post" action=(org.action::<RemoveMember>(&this))
                            data-plain[member.id == org.actor.member]
                            data-ask=(question("Remove", &member.name, "Their keys stop working."))
                        {
                            button.quiet { "Remove" }
                        }
                    }
                }
            }
        }
    }
}

pub async fn list(org: OrgRequest) -> Page {
    let page = org.call_with_filters::<ListMembers>().await?;
    let rows = html! { @for member in &page.items { (row(&org, member)) } };
    let body = html! {
        section {
            (table("Members", &["Name", "Status", "Role", ""], rows))
            (org.pager(page.next_cursor.as_ref()))
        }
        @if org.can(Scope::Admin) {
            section {
                h2 { "Invite a person, or add a service" }
                form.row method="post" action=(org.url("settings")) {
                    (required("Name", "name")) (input("Email (optional)", "email", ""))
                    (one_of("Role", "role", &choices::<CreateMember>("role"), "member"))
                    (one_of("Kind", "kind", &choices::<CreateMember>("kind"), ""))
                    button { "Add" }
                }
            }
        }
    };
    super::page(&org, body).await
}

pub async fn add(org: OrgRequest, body: Bytes) -> Page {
    let member = org.submit::<CreateMember>(&Fields::parse(&body)).await?;
    match member.kind {
        MemberKind::Service => {
            Ok(org.redirect_with(Notice::new("Added."), &org.url("settings")).await)
        }
        MemberKind::Person => {
            let invited = org.call(InviteMember { id: member.id }).await?;
            invitation(&org, &invited.url, &org.url("settings")).await
        }
    }
}
