//! Credentials: keys, connected apps and trusted CI systems.

use axum::body::Bytes;
use maud::{Markup, html};
use teamlore_core::{
    access::{MemberKind, Scope},
    id::{KeyId, MemberId},
    identity::{
        keys::{CreateKey, Key, ListKeys, RevokeKey},
        members::Member,
        trusts::{CreateTrust, ListTrusts, Trust, audience, parse_claims},
    },
};

use super::OrgRequest;
use crate::{
    layout::{Page, hidden},
    org::notices::Notice,
    parts::{
        badge,
        forms::{Fields, checkbox, input, picker, required, required_picker, text_area},
        joined, table, usable_scopes, when,
    },
};

/// The list of members holds only those who are still there.
fn is_removed(members: &[Member], id: &MemberId) -> bool {
    members.iter().all(|it| it.id != *id)
}

fn name_of<'a>(members: &'a [Member], id: &MemberId) -> &'a str {
    members.iter().find(|it| it.id == *id).map_or("A removed member", |it| &it.name)
}

fn services(members: &[Member]) -> impl Iterator<Item = (&str, &str)> {
    members
        .iter()
        .filter(|it| it.kind == MemberKind::Service && it.removed_at.is_none())
        .map(|it| (it.id.as_str(), it.name.as_str()))
}

fn scopes(scopes: &[Scope]) -> Markup {
    // The hidden field sends an empty list when none is ticked, so the operation refuses it instead
    // of using its default scopes.
    html! {
        fieldset.row {
            legend { "Scopes" }
            (hidden("scopes[]", ""))
            @for scope in scopes {
                @let name = scope.to_string();
                (checkbox(&name, "scopes", &name, Scope::FOR_AGENTS.contains(scope)))
            }
        }
    }
}

fn revoke(org: &OrgRequest, id: &KeyId, name: &str) -> Markup {
    org.button::<RevokeKey>(
        "Revoke",
        &[("id", id.as_str())],
        Some(&format!("Revoke {name}? It stops working at once.")),
    )
}

fn key_row(org: &OrgRequest, key: &Key, members: &[Member]) -> Markup {
    let owner = members.iter().find(|member| member.id == key.member);
    let scopes = owner.map_or(Vec::new(), |owner| usable_scopes(key, owner.role, owner.kind));
    let has_expired = key.expires_at.is_some_and(|end| end <= chrono::Utc::now());
    html! {
        tr {
            td { (key.name) " " (badge(key.kind)) }
            td { (name_of(members, &key.member)) }
            td {
                (joined(scopes))
                @if let Some(projects) = &key.projects { div.muted { "in " (joined(projects)) } }
            }
            td {
                (when(key.created_at))
                @if let Some(end) = key.expires_at {
                    div.muted { @if has_expired { "expired " } @else { "expires " } (when(end)) }
                }
            }
            td {
                @if key.revoked_at.is_some() {
                    (badge("revoked"))
                } @else if has_expired {
                    (badge("expired"))
                } @else if owner.is_none() {
                    (badge("member_removed"))
                } @else {
                    (revoke(org, &key.id, &key.name))
                }
            }
        }
    }
}

pub async fn keys(org: OrgRequest) -> Page {
    let page = org.call_with_filters::<ListKeys>().await?;
    let members = org.members().await?;
    let rows = html! { @for key in &page.items { (key_row(&org, key, &members)) } };
    let mut owners = vec![("", "Me")];
    if org.can(Scope::Admin) {
        owners.extend(services(&members));
    }
    let body = html! {
        section {
            (table("Keys and apps", &["Name", "Member", "Scopes", "Made", ""], rows))
            (org.pager(page.next_cursor.as_ref()))
        }
        @if org.can(Scope::Write) {
            section {
                h2 { "New key" }
                form method="post" action=(org.action::<CreateKey>(&[])) {
                    div.row {
                        (required("What it is for", "name"))
                        (picker("Whose", "member", owners, ""))
                        (input("Only in these projects", "projects", ""))
                        label { "Expires" input type="date" name="expires_at"; }
                    }
                    (scopes(&org.actor.scopes()))
                    button { "Make a key" }
                }
            }
        }
    };
    super::page(&org, body).await
}

/// Returns the claims as `name=value`, with no quotes around a string.
fn claims_of(trust: &Trust) -> String {
    joined(trust.claims.iter().map(|(name, value)| match value.as_str() {
        Some(text) => format!("{name}={text}"),
        None => format!("{name}={value}"),
    }))
}

pub async fn trusts(org: OrgRequest) -> Page {
    let page = org.call_with_filters::<ListTrusts>().await?;
    let members = org.members().await?;
    let projects = org.projects().await?;
    let rows = html! {
        @for trust in &page.items {
            tr {
                td { (trust.issuer) div.muted { (claims_of(trust)) } }
                td { (name_of(&members, &trust.member)) " in " (joined(&trust.projects)) }
                td { (joined(&trust.scopes)) }
                td {
                    @if is_removed(&members, &trust.member) {
                        (badge("service_removed"))
                    } @else {
                        (revoke(&org, &trust.id, &trust.name))
                    }
                }
            }
        }
    };
    let audience = audience(org.visitor.app.settings.base(), &org.actor.org_slug);
    let project_options =
        projects.iter().map(|project| (project.id.as_str(), project.slug.as_str()));
    let claims_label =
        "Exact claims, one a line, such as repository_id=123456 and ref=refs/heads/main";
    let body = html! {
        section {
            (table("Trusts", &["Issuer and claims", "Acts as", "Scopes", ""], rows))
            (org.pager(page.next_cursor.as_ref()))
        }
        section {
            h2 { "Trust a CI system" }
            p.muted {
                "Its jobs then need no stored secret. Their tokens' audience must be "
                code { (audience) } "."
            }
            @if services(&members).next().is_none() || projects.is_empty() {
                p { "First add a service under Members, and create a project." }
            } @else {
                form method="post" action=(org.url("settings/trusts")) {
                    div.row {
                        (input("Issuer", "issuer", "https://token.actions.githubusercontent.com"))
                        (picker("Service", "member", services(&members), ""))
                        (required_picker("In the project", "project", project_options))
                    }
                    div.row { (text_area(claims_label, "claims", "", 3)) }
                    (scopes(&[Scope::Read, Scope::Write, Scope::Report]))
                    button { "Trust it" }
                }
            }
        }
    };
    super::page(&org, body).await
}

pub async fn add_trust(org: OrgRequest, body: Bytes) -> Page {
    let fields = Fields::parse(&body);
    let claims = parse_claims(fields.get("claims").lines())?;
    // The form's `claims` is lines of text, which were parsed above, and not the JSON that the input takes.
    let others = fields.with("claims", "{}").to_input()?;
    org.call(CreateTrust { claims, ..others }).await?;
    Ok(org.redirect_with(Notice::new("Trusted."), &org.url("settings/trusts")).await)
}
