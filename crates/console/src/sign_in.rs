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
    layout::{Page, dialog, email_field, hidden, show_with_error},
    visitor::{SESSION, Visitor, local_path},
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

pub fn sso_buttons(visitor: &Visitor, verb: &str, next: &str) -> Markup {
    html! {
        @if !visitor.app.settings.providers.is_empty() {
            form.row method="post" action="/sso" data-plain {
                (hidden("next", next))
                @for provider in &visitor.app.settings.providers {
                    button.quiet name="provider" value=(provider.id()) {
                        (verb) " " (provider.name)
                    }
                }
            }
        }
    }
}

fn form(visitor: &Visitor, fields: &Fields, alert: Markup) -> Markup {
    let body = html! {
        (alert)
        form method="post" action="/sign-in" {
            (hidden("next", &fields.next))
            (email_field(&fields.email))
            label {
                "Password"
                input type="password" name="password" autocomplete="current-password" required;
            }
            button { "Sign in" }
        }
        (sso_buttons(visitor, "Continue with", &fields.next))
        p.muted {
            "No account? Ask an admin for an invitation. With a key, run "
            code { "teamlore members invite" }
            ". The server's operator can reset a password."
        }
    };
    dialog("Sign in", None, body)
}

pub async fn show(visitor: Visitor, Query(fields): Query<Fields>) -> Page {
    Ok(match visitor.person {
        Some(_) => Redirect::to(&local_path(&fields.next)).into_response(),
        None => form(&visitor, &fields, html! {}).into_response(),
    })
}

pub async fn with_password(visitor: Visitor, Form(fields): Form<Fields>) -> Page {
    Ok(match sign_in::sign_in(&visitor.app, &fields.email, &fields.password).await {
        Ok(session) => visitor.start_session(&session, &fields.next),
        Err(error) => show_with_error(error, |alert| form(&visitor, &fields, alert)),
    })
}

pub async fn sign_out(visitor: Visitor) -> Page {
    sign_in::sign_out(&visitor.app, &visitor.cookie(SESSION).unwrap_or_default().into()).await?;
    Ok(visitor.redirect_with_cookie(SESSION, "", "/sign-in"))
}

pub async fn start_sso(visitor: Visitor, Form(fields): Form<Fields>) -> Page {
    let next = local_path(&fields.next);
    let invite = next.strip_prefix("/join?token=").map(Secret::from);
    // A form left open in another tab must not link someone else's account to this one.
    let linking = visitor.person.as_ref().filter(|_| next == "/account#linked");
    let (url, state) =
        sign_in::start_sso(&visitor.app, &fields.provider, linking, invite.as_ref()).await?;
    Ok(visitor.redirect_with_cookie(ATTEMPT, &format!("{} {next}", state.expose()), url.as_str()))
}

pub async fn finish_sso(visitor: Visitor, Query(fields): Query<Fields>) -> Page {
    let attempt = visitor.cookie(ATTEMPT).and_then(|cookie| cookie.split_once(' '));
    let Some((state, next)) = attempt.filter(|(state, _)| *state == fields.state) else {
        let detail = "This sign-in was begun in another browser or tab. Start it again.";
        return Err(Error::invalid(detail).into());
    };
    if fields.code.is_empty() {
        return Err(Error::forbidden("The provider did not sign you in.").into());
    }
    let session = sign_in::finish_sso(&visitor.app, &state.into(), &fields.code).await?;
    Ok(visitor.start_session(&session, next))
}
