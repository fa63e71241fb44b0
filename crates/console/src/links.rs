//! Where invitation and reset links lead. Opening one changes nothing, since chat apps preview links.

use axum::{
    Form,
    extract::Query,
    response::{IntoResponse, Redirect},
};
use maud::{Markup, html};
use serde::Deserialize;
use teamlore_api::identity::sign_in;
use teamlore_core::{
    identity::{keys::Secret, members::Member},
    projects::Slug,
};

use crate::{
    layout::{Page, dialog, email_field, new_password_field, show_with_error},
    sign_in::sso_buttons,
    visitor::{Visitor, sign_in_url},
};

#[derive(Deserialize)]
pub struct Link {
    #[serde(default)]
    token: String,
}

impl Link {
    fn secret(&self) -> Secret {
        self.token.as_str().into()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Fields {
    name: String,
    email: String,
    password: String,
}

fn invitation(
    visitor: &Visitor,
    org: &Slug,
    member: &Member,
    fields: &Fields,
    alert: Markup,
) -> Markup {
    let body = html! {
        (alert)
        p {
            "This link makes you " strong { (member.name) } ", with the role "
            strong { (member.role) } "."
        }
        form method="post" {
            @if visitor.person.is_none() {
                label {
                    "Your name"
                    input name="name" value=(fields.name) autocomplete="name" required;
                }
                (email_field(&fields.email))
                (new_password_field())
            }
            button { "Join " (org) }
        }
        @if visitor.person.is_none() {
            (sso_buttons(visitor, "Continue with", &visitor.here))
            p.muted {
                "Already have an account here? "
                a href=(sign_in_url(&visitor.here)) { "Sign in first" }
                "."
            }
        }
    };
    dialog(&format!("Join {org}"), visitor.person.as_ref(), body)
}

pub async fn show_invitation(visitor: Visitor, Query(link): Query<Link>) -> Page {
    let (org, member) = sign_in::invitation(&visitor.app, &link.secret()).await?;
    let fields = Fields {
        name: member.name.clone(),
        email: member.email.clone().unwrap_or_default(),
        ..Fields::default()
    };
    Ok(invitation(&visitor, &org, &member, &fields, html! {}).into_response())
}

pub async fn accept(
    visitor: Visitor,
    Query(link): Query<Link>,
    Form(fields): Form<Fields>,
) -> Page {
    let token = link.secret();
    let (org, member) = sign_in::invitation(&visitor.app, &token).await?;
    let home = format!("/orgs/{org}/review");
    let joined = match &visitor.person {
        Some(person) => sign_in::accept(&visitor.app, person, &token)
            .await
            .map(|()| Redirect::to(&home).into_response()),
        None => {
            let Fields { name, email, password } = &fields;
            let session = sign_in::sign_up(&visitor.app, &token, name, email, password).await;
            session.map(|session| visitor.start_session(&session, &home))
        }
    };
    Ok(joined.unwrap_or_else(|error| {
        show_with_error(error, |alert| invitation(&visitor, &org, &member, &fields, alert))
    }))
}

fn reset_form(login: &str, alert: Markup) -> Markup {
    let body = html! {
        (alert)
        p {
            "For " strong { (login) }
            ". This signs you out everywhere else, and disconnects your apps and sign-on accounts."
        }
        form method="post" { (new_password_field()) button { "Set the password" } }
    };
    dialog("Reset your password", None, body)
}

pub async fn show_reset(visitor: Visitor, Query(link): Query<Link>) -> Page {
    let login = sign_in::reset_of(&visitor.app, &link.secret()).await?;
    Ok(reset_form(&login, html! {}).into_response())
}

pub async fn reset(visitor: Visitor, Query(link): Query<Link>, Form(fields): Form<Fields>) -> Page {
    let login = sign_in::reset_of(&visitor.app, &link.secret()).await?;
    Ok(match sign_in::reset_password(&visitor.app, &link.secret(), &fields.password).await {
        Ok(session) => visitor.start_session(&session, "/"),
        Err(error) => show_with_error(error, |alert| reset_form(&login, alert)),
    })
}
