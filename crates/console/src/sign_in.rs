//! Signing in and out.

use axum::{
    Form,
    extract::Query,
    response::{IntoResponse, Redirect},
};
use maud::{Markup, html};
use serde::Deserialize;
use teamlore_api::identity::sign_in;
use teamlore_core::{Error, identity::keys::Secret};

use crate::{
    layout::{Page, again, dialog, email_field, hidden},
    visit::{SESSION, Visit, own_page},
};

/// Holds `state` and where to go next, so that only the browser that began a sign-in can finish it.
const ATTEMPT: &str = "teamlore_sso";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Fields {
    next: String,
    email: String,
    password: String,
    provider: String,
    code: String,
    state: String,
}

pub fn sso_buttons(visit: &Visit, verb: &str, next: &str) -> Markup {
    html! {
        @if !visit.app.settings.providers.is_empty() {
            form.row method="post" action="/sso" {
                (hidden("next", next))
                @for provider in &visit.app.settings.providers {
                    button.quiet name="provider" value=(provider.id()) { (verb) " " (provider.name) }
                }
            }
        }
    }
}

fn form(visit: &Visit, fields: &Fields, alert: Markup) -> Markup {
    let body = html! {
        (alert)
        form method="post" action="/sign-in" {
            (hidden("next", &fields.next))
            (email_field(&fields.email))
            label { "Password" input type="password" name="password" autocomplete="current-password" required; }
            button { "Sign in" }
        }
        (sso_buttons(visit, "Continue with", &fields.next))
        p.muted {
            "No account? Ask an admin for an invitation. With a key, run " code { "teamlore members invite" }
            ". The server's operator can reset a password."
        }
    };
    dialog("Sign in", None, body)
}

pub async fn show(visit: Visit, Query(fields): Query<Fields>) -> Page {
    Ok(match visit.person {
        Some(_) => Redirect::to(&own_page(&fields.next)).into_response(),
        None => form(&visit, &fields, html! {}).into_response(),
    })
}

pub async fn with_password(visit: Visit, Form(fields): Form<Fields>) -> Page {
    Ok(match sign_in::sign_in(&visit.app, &fields.email, &fields.password).await {
        Ok(session) => visit.enter(&session, &fields.next),
        Err(error) => again(error, |alert| form(&visit, &fields, alert)),
    })
}

pub async fn sign_out(visit: Visit) -> Page {
    sign_in::sign_out(&visit.app, &visit.cookie(SESSION).unwrap_or_default().into()).await?;
    Ok(visit.go_with_cookie(SESSION, "", "/sign-in"))
}

pub async fn start_sso(visit: Visit, Form(fields): Form<Fields>) -> Page {
    let next = own_page(&fields.next);
    let invite = next.strip_prefix("/join?token=").map(Secret::from);
    // A form left open in another tab must not link someone else's account to this one.
    let linking = visit.person.as_ref().filter(|_| next == "/account#linked");
    let (url, state) =
        sign_in::start_sso(&visit.app, &fields.provider, linking, invite.as_ref()).await?;
    Ok(visit.go_with_cookie(ATTEMPT, &format!("{} {next}", state.expose()), url.as_str()))
}

pub async fn finish_sso(visit: Visit, Query(fields): Query<Fields>) -> Page {
    let attempt = visit
        .cookie(ATTEMPT)
        .and_then(|it| it.split_once(' '))
        .filter(|(state, _)| *state == fields.state);
    let (state, next) = attempt.ok_or_else(|| {
        Error::invalid("This sign-in was begun in another browser or tab. Start it again.")
    })?;
    if fields.code.is_empty() {
        return Err(Error::forbidden("The provider did not sign you in.").into());
    }
    Ok(visit.enter(&sign_in::finish_sso(&visit.app, &state.into(), &fields.code).await?, next))
}
