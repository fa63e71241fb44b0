//! A person's orgs, keys, connected apps and ways to sign in.

use axum::{
    Form,
    response::{IntoResponse, Redirect},
};
use axum_extra::extract::CookieJar;
use maud::{Markup, html};
use serde::Deserialize;
use teamlore_api::identity::sign_in::{self, Person};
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
    layout::{Page, hidden, new_password_field, page},
    parts::{copyable, forms::parse_field, question, table, usable_scopes},
    sign_in::sso_buttons,
    visitor::{NOTICE, Visitor, local_path},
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

/// Shows a button for each org that the person's verified email address lets them join.
pub async fn orgs_to_join(visitor: &Visitor, person: &Person, next: &str) -> Result<Markup> {
    let orgs = sign_in::joinable(&visitor.app, person).await?;
    Ok(html! {
        @for refusal in &person.refusals { p role="alert" { (refusal.detail) } }
        @if !orgs.is_empty() {
            p { "Your verified address lets you join:" }
            form.row method="post" action="/account/join" {
                (hidden("next", next))
                @for org in orgs { button name="org" value=(org) { "Join " (org) } }
            }
        } @else if person.members.is_empty() && person.refusals.is_empty() {
            p { "You are in no org. Ask an admin for an invitation." }
        }
    })
}

async fn own_keys(visitor: &Visitor, person: &Person, member: &Actor) -> Result<Vec<Key>> {
    let is_own_and_working = |key: &Key| {
        key.member == member.member
            && key.revoked_at.is_none()
            && key.expires_at.is_none_or(|end| end > chrono::Utc::now())
    };
    let mut keys = Vec::new();
    let mut cursor = None;
    loop {
        let input = ListKeys { cursor, limit: Some(limits::PAGE_ITEMS) };
        let page = person.call(&visitor.app, &member.org_slug, input).await?;
        keys.extend(page.items.into_iter().filter(is_own_and_working));
        cursor = page.next_cursor;
        if cursor.is_none() {
            return Ok(keys);
        }
    }
}

fn key_row(member: &Actor, key: &Key) -> Markup {
    let is_from_admin = key.issued_by.as_ref().is_some_and(|issuer| *issuer != member.member);
    let ask = question("Revoke", &key.name, "It stops working at once.");
    html! {
        tr {
            td { (key.name) " " small { (key.kind) @if is_from_admin { ", made by an admin" } } }
            td { (scope_text(&usable_scopes(key, member.role, member.kind))) }
            td { (key.created_at.date_naive()) }
            td {
                form method="post" action="/account/revoke" data-ask=(ask) {
                    (hidden("org", &member.org_slug))
                    button.quiet name="id" value=(key.id) aria-label={ "Revoke " (key.name) } {
                        "Revoke"
                    }
                }
            }
        }
    }
}

fn org_section(member: &Actor, keys: &[Key]) -> Markup {
    let rows = html! { @for key in keys { (key_row(member, key)) } };
    html! {
        section {
            h2 {
                a href={ "/orgs/" (member.org_slug) "/review" } { (member.org_slug) } " "
                small { (member.role) }
            }
            @if keys.is_empty() {
                p.muted { "No keys or connected apps." }
            } @else {
                (table("Keys and apps", &["Key or app", "Scopes", "Since", ""], rows))
            }
            @if member.can(Scope::Write) {
                form.row method="post" action="/account/keys" {
                    (hidden("org", &member.org_slug))
                    label {
                        "A key for an agent that cannot sign in"
                        input name="name" placeholder="What it is for" required;
                    }
                    button.quiet { "Make a key" }
                }
            }
        }
    }
}

pub async fn show(visitor: Visitor) -> Page {
    let person = visitor.signed_in(HERE)?;
    let mut orgs = Vec::new();
    for member in &person.members {
        orgs.push(org_section(member, &own_keys(&visitor, person, member).await?));
    }
    let base = visitor.app.settings.link_base();
    let account = &person.account;
    let body = html! {
        section {
            h2 { "Connect" }
            p { "Give your editor this MCP server, and it will send you here to allow it:" }
            pre { (base) "/mcp" }
            p { "Or set up a repository for the whole team:" }
            pre { "teamlore login " (base) "\nteamlore init" }
            (orgs_to_join(&visitor, person, HERE).await?)
        }
        @for org in orgs { (org) }
        section #linked {
            h2 { "Signing in" }
            @for email in &account.verified_emails {
                p { "By single sign-on, as " strong { (email) } "." }
            }
            @if let Some(login) = &account.login {
                p { "With a password, as " strong { (login) } "." }
                form.row method="post" action="/account/password" {
                    label {
                        "Current password"
                        input type="password" name="current" autocomplete="current-password"
                            required;
                    }
                    (new_password_field())
                    button.quiet { "Change it" }
                }
            }
            (sso_buttons(&visitor, "Also sign in with", "/account#linked"))
        }
    };
    let notice = visitor.cookie(NOTICE).and_then(|notice| notice.split_once('|'));
    let body =
        html! { @if let Some((_, words)) = notice { p.done role="status" { (words) } } (body) };
    Ok((visitor.without_cookie(NOTICE), page("Your account", person, body)).into_response())
}

pub async fn join(visitor: Visitor, Form(fields): Form<Fields>) -> Page {
    sign_in::join(&visitor.app, visitor.signed_in(HERE)?, &fields.org).await?;
    Ok(Redirect::to(&local_path(&fields.next)).into_response())
}

pub async fn create_key(visitor: Visitor, Form(fields): Form<Fields>) -> Page {
    let person = visitor.signed_in(HERE)?;
    let key = person
        .call(&visitor.app, &fields.org, CreateKey { name: fields.name, ..Default::default() })
        .await?;
    let body = html! {
        p {
            "It can read and store drafts in " strong { (fields.org) }
            ", and is shown only this once."
        }
        @if let Some(secret) = &key.key { (copyable(secret.expose())) }
        a href=(HERE) { "Back to your account" }
    };
    Ok(page("Your new key", person, html! { section { (body) } }).into_response())
}

pub async fn revoke(visitor: Visitor, Form(fields): Form<Fields>) -> Page {
    let person = visitor.signed_in(HERE)?;
    let id = parse_field("id", &fields.id)?;
    person.call(&visitor.app, &fields.org, RevokeKey { id }).await?;
    // Nothing stands before the `|`, because there is nothing to undo. See `NOTICE`.
    Ok(visitor.redirect_with_cookie(NOTICE, "|Revoked.", HERE))
}

pub async fn change_password(visitor: Visitor, Form(fields): Form<Fields>) -> Page {
    let person = visitor.signed_in(HERE)?;
    let session =
        sign_in::change_password(&visitor.app, person, &fields.current, &fields.password).await?;
    let notice = visitor.cookie_for(NOTICE, "|Your password is changed.");
    Ok((CookieJar::new().add(notice), visitor.start_session(&session, HERE)).into_response())
}
