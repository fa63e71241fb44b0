//! Asking a person whether an app may act for them.

use axum::{
    Form,
    extract::Query,
    http::HeaderMap,
    response::{IntoResponse, Redirect, Response},
};
use maud::{Markup, html};
use serde::Deserialize;
use teamlore_api::identity::{
    oauth::{self, Authorization, Choice, Parameters},
    sign_in::Person,
};
use teamlore_core::{
    Result,
    access::Scope,
    identity::oauth::{CLI, is_loopback},
};

use crate::{
    account,
    layout::{Page, dialog, hidden, show_with_error},
    visitor::{LAST_ORG, Visitor},
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Answer {
    decision: String,
    org: String,
    review: Option<String>,
    admin: Option<String>,
    code: String,
}

impl Answer {
    /// What a form starts with: the org that the person was last in.
    fn starting_from(visitor: &Visitor) -> Self {
        Self { org: visitor.cookie(LAST_ORG).unwrap_or_default().into(), ..Self::default() }
    }

    /// Returns what the person allowed, or `None` if they denied the request.
    fn choice<'a>(&self, person: &'a Person) -> Result<Option<Choice<'a>>> {
        if self.decision != "allow" {
            return Ok(None);
        }
        let actor = person.in_org(&self.org)?;
        Ok(Some(Choice { actor, review: self.review.is_some(), admin: self.admin.is_some() }))
    }
}

/// `is_cli` says that the app is Teamlore's command line, which acts as the person themselves.
fn choices(person: &Person, chosen: &Answer, everyday: &[Scope], is_cli: bool) -> Markup {
    let may = |scope| person.members.iter().any(|member| member.can(scope));
    html! {
        @if let [only] = &person.members[..] {
            (hidden("org", &only.org_slug))
            p { "In the org " strong { (only.org_slug) } ", it will be able to:" }
        } @else {
            label {
                "Org"
                select name="org" {
                    @for member in &person.members {
                        option selected[member.org_slug.as_str() == chosen.org] {
                            (member.org_slug)
                        }
                    }
                }
            }
            p { "There, as far as your role allows, it will be able to:" }
        }
        ul {
            li { "Read what you can read, your private memories too" }
            @if everyday.contains(&Scope::Write) && may(Scope::Write) {
                li { "Store drafts and propose changes" }
            }
            @if is_cli { li { "Act as you in person, and make keys" } }
        }
        @if may(Scope::Review) {
            label {
                input type="checkbox" name="review" checked[chosen.review.is_some()];
                " Also " strong { "review" } ": confirm and reject in your name."
                @if !is_cli { " Only for an agent that asks you each time." }
            }
        }
        @if may(Scope::Admin) {
            label {
                input type="checkbox" name="admin" checked[chosen.admin.is_some()];
                " Also " strong { "admin" } ": manage members, keys, CI reports and policy."
            }
        }
        div.row {
            button name="decision" value="allow" { "Allow" }
            button.quiet name="decision" value="deny" { "Deny" }
        }
    }
}

async fn no_org(visitor: &Visitor, person: &Person) -> Result<Response> {
    let orgs = account::orgs_to_join(visitor, person, &visitor.here).await?;
    Ok(dialog("Join an org first", Some(person), orgs).into_response())
}

pub async fn show(
    visitor: Visitor,
    headers: HeaderMap,
    Query(parameters): Query<Parameters>,
) -> Page {
    // Sign-in is checked first, so that an anonymous caller cannot cause a fetch or a redirect.
    let person = visitor.signed_in(&visitor.here)?;
    let issuer = oauth::issuer(&visitor.app.settings, &headers);
    let request = Authorization::check(&visitor.app, parameters, issuer).await?;
    if let Some(url) = request.fault() {
        return Ok(Redirect::to(url.as_str()).into_response());
    }
    if person.members.is_empty() {
        return Ok(no_org(&visitor, person).await?);
    }
    let Authorization { client, redirect, .. } = &request;
    let answer = Answer::starting_from(&visitor);
    // A client whose id is a URL got its name from the document at that URL.
    let vouching_host =
        url::Url::parse(&client.id).ok().and_then(|url| url.host_str().map(String::from));
    let body = html! {
        p {
            @if let Some(host) = vouching_host { "Its name comes from " strong { (host) } ". " }
            @else if client.id != CLI { "It chose its name itself. " }
            "Access goes to " strong { (redirect.host_str().unwrap_or_default()) }
            @if is_loopback(redirect) || redirect.scheme() != "https" {
                ", a program on this computer"
            }
            ". Allow it only if you have just asked to connect it."
        }
        form method="post" {
            (choices(person, &answer, &request.everyday_scopes(), client.id == CLI))
        }
    };
    Ok(dialog(&format!("Connect {}?", client.name), Some(person), body).into_response())
}

pub async fn decide(
    visitor: Visitor,
    headers: HeaderMap,
    Query(parameters): Query<Parameters>,
    Form(answer): Form<Answer>,
) -> Page {
    let person = visitor.signed_in(&visitor.here)?;
    let issuer = oauth::issuer(&visitor.app.settings, &headers);
    let request = Authorization::check(&visitor.app, parameters, issuer).await?;
    let url = request.decide(&visitor.app, answer.choice(person)?).await?;
    Ok(Redirect::to(url.as_str()).into_response())
}

/// The code must be typed. If a link could carry it, an attacker could send one with their own code.
fn device_form(person: &Person, answer: &Answer, alert: Markup) -> Markup {
    let is_cli = true;
    let body = html! {
        (alert)
        p {
            "Type the code that " code { "teamlore login" }
            " shows in your own terminal. Never use one that someone sent you."
        }
        form method="post" {
            label {
                "Code"
                input name="code" value=(answer.code) autocomplete="off" autofocus required;
            }
            (choices(person, answer, Scope::FOR_AGENTS, is_cli))
        }
    };
    dialog("Sign in on the command line", Some(person), body)
}

pub async fn show_device(visitor: Visitor) -> Page {
    let person = visitor.signed_in(&visitor.here)?;
    Ok(if person.members.is_empty() {
        no_org(&visitor, person).await?
    } else {
        device_form(person, &Answer::starting_from(&visitor), html! {}).into_response()
    })
}

pub async fn decide_device(visitor: Visitor, Form(answer): Form<Answer>) -> Page {
    let person = visitor.signed_in(&visitor.here)?;
    let choice = answer.choice(person)?;
    let title = if choice.is_some() {
        format!("You are signed in to {}", answer.org)
    } else {
        "Denied".into()
    };
    Ok(match oauth::decide_device(&visitor.app, person, &answer.code, choice).await {
        Ok(()) => dialog(&title, Some(person), html! { p { "You can go back to your terminal." } })
            .into_response(),
        Err(error) => show_with_error(error, |alert| device_form(person, &answer, alert)),
    })
}
