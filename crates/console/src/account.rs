//! A person's orgs, keys, connected apps and ways to sign in.

use axum::{
    Form,
    response::{IntoResponse, Redirect},
};
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;
use teamlore_api::identity::sign_in::{
    Person, {self},
};
use teamlore_core::{
    Result,
    access::{Actor, Scope},
    identity::{
        keys::{CreateKey, Key, ListKeys, RevokeKey},
        oauth::scope_text,
    },
    limits,
};

use crate::{
    layout::{Page, dialog, hidden, new_password_field, page},
    sign_in::sso_buttons,
    visit::{Visit, own_page},
};

const HERE: &str = "/account";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Fields {
    org: String,
    next: String,
    id: String,
    name: String,
    current: String,
    password: String,
}

/// The orgs that their address lets them join.
pub async fn offers(visit: &Visit, person: &Person, next: &str) -> Result<Markup> {
    let orgs = sign_in::joinable(&visit.app, person).await?;
    Ok(html! {
        @if !orgs.is_empty() {
            p { "Your verified address lets you join:" }
            form.row method="post" action="/account/join" {
                (hidden("next", next))
                @for org in orgs { button name="org" value=(org) { "Join " (org) } }
            }
        } @else if person.members.is_empty() {
            p { "You are in no org. Ask an admin for an invitation." }
        }
    })
}

async fn own_keys(visit: &Visit, person: &Person, member: &Actor) -> Result<Vec<Key>> {
    let mut keys = Vec::new();
    let mut cursor = None;
    loop {
        let page = person
            .call::<ListKeys>(
                &visit.app,
                &member.org_slug,
                json!({ "cursor": cursor, "limit": limits::PAGE_ITEMS }),
            )
            .await?;
        keys.extend(
            page.items
                .into_iter()
                .filter(|it| it.member == member.member && it.revoked_at.is_none()),
        );
        cursor = page.next_cursor;
        if cursor.is_none() {
            return Ok(keys);
        }
    }
}

fn org_section(member: &Actor, keys: &[Key]) -> Markup {
    let org = hidden("org", &member.org_slug);
    html! {
        section {
            h2 { a href={ "/orgs/" (member.org_slug) "/review" } { (member.org_slug) } " " small { (member.role) } }
            @if keys.is_empty() { p.muted { "No keys or connected apps." } } @else {
                table {
                    tr { th { "Key or app" } th { "Scopes" } th { "Since" } td {} }
                    @for key in keys {
                        tr {
                            td {
                                (key.name) " " small {
                                    (key.kind)
                                    @if key.issued_by.as_ref().is_some_and(|it| *it != member.member) { ", made by an admin" }
                                }
                            }
                            td { (scope_text(&key.scopes)) }
                            td { (key.created_at.date_naive()) }
                            td {
                                form method="post" action="/account/revoke" {
                                    (org) button.quiet name="id" value=(key.id) aria-label={ "Revoke " (key.name) } { "Revoke" }
                                }
                            }
                        }
                    }
                }
            }
            @if member.can(Scope::Write) {
                form.row method="post" action="/account/keys" {
                    (org)
                    label { "A key for an agent that cannot sign in" input name="name" placeholder="What it is for" required; }
                    button.quiet { "Make a key" }
                }
            }
        }
    }
}

pub async fn show(visit: Visit) -> Page {
    let person = visit.signed_in(HERE)?;
    let mut orgs = Vec::new();
    for member in &person.members {
        orgs.push(org_section(member, &own_keys(&visit, person, member).await?));
    }
    let base = visit.app.settings.base();
    let account = &person.account;
    let body = html! {
        section {
            h2 { "Connect" }
            p { "Give your editor this MCP server, and it will send you here to allow it:" }
            pre { (base) "/mcp" }
            p { "Or set up a repository for the whole team:" }
            pre { "teamlore login " (base) "\nteamlore init" }
            (offers(&visit, person, HERE).await?)
        }
        @for org in orgs { (org) }
        section #linked {
            h2 { "Signing in" }
            @for email in &account.verified_emails { p { "By single sign-on, as " strong { (email) } "." } }
            @if let Some(login) = &account.login {
                p { "With a password, as " strong { (login) } "." }
                form.row method="post" action="/account/password" {
                    label { "Current password" input type="password" name="current" autocomplete="current-password" required; }
                    (new_password_field())
                    button.quiet { "Change it" }
                }
            }
            (sso_buttons(&visit, "Also sign in with", "/account#linked"))
        }
    };
    Ok(page("Your account", person, body).into_response())
}

pub async fn join(visit: Visit, Form(fields): Form<Fields>) -> Page {
    sign_in::join(&visit.app, visit.signed_in(HERE)?, &fields.org).await?;
    Ok(Redirect::to(&own_page(&fields.next)).into_response())
}

pub async fn create_key(visit: Visit, Form(fields): Form<Fields>) -> Page {
    let person = visit.signed_in(HERE)?;
    let key =
        person.call::<CreateKey>(&visit.app, &fields.org, json!({ "name": fields.name })).await?;
    let body = html! {
        p { "It can read and store drafts in " strong { (fields.org) } ", and is shown only this once." }
        pre { @if let Some(secret) = &key.key { (secret.expose()) } }
        a href=(HERE) { "Back to your account" }
    };
    Ok(dialog("Your new key", Some(person), body).into_response())
}

pub async fn revoke(visit: Visit, Form(fields): Form<Fields>) -> Page {
    visit
        .signed_in(HERE)?
        .call::<RevokeKey>(&visit.app, &fields.org, json!({ "id": fields.id }))
        .await?;
    Ok(Redirect::to(HERE).into_response())
}

pub async fn change_password(visit: Visit, Form(fields): Form<Fields>) -> Page {
    let session = sign_in::change_password(
        &visit.app,
        visit.signed_in(HERE)?,
        &fields.current,
        &fields.password,
    )
    .await?;
    Ok(visit.enter(&session, HERE))
}
