//! The layout around every page, and the pieces that pages share. `maud` escapes all that is put in.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};
use maud::{DOCTYPE, Markup, html};
use teamlore_api::{identity::sign_in::Person, report};
use teamlore_core::Error;

pub type Page = Result<Response, PageError>;

/// Why a page is not shown.
pub enum PageError {
    Failed(Error),
    /// Nobody is signed in. It holds the URL of the sign-in page to redirect to.
    SignIn(String),
}

impl From<Error> for PageError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        match self {
            Self::SignIn(url) => Redirect::to(&url).into_response(),
            Self::Failed(error) => show_with_error(error, |alert| {
                dialog("That did not work", None, html! { (alert) a href="/" { "Go to Teamlore" } })
            }),
        }
    }
}

/// Returns an error's HTTP status, and its message as an alert.
pub fn status_and_alert(error: Error) -> (StatusCode, Markup) {
    let problem = report(error);
    // A 401 asks for HTTP authentication, which these pages do not use, so it becomes a 403.
    let status = match StatusCode::from_u16(problem.status) {
        Ok(StatusCode::UNAUTHORIZED) | Err(_) => StatusCode::FORBIDDEN,
        Ok(status) => status,
    };
    (status, html! { p.alert role="alert" { (problem.detail) } })
}

/// Shows a page again with the error in it, so that a form keeps what was typed.
pub fn show_with_error(error: Error, page: impl FnOnce(Markup) -> Markup) -> Response {
    let (status, alert) = status_and_alert(error);
    (status, page(alert)).into_response()
}

pub fn document(title: &str, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Teamlore" }
                link rel="stylesheet" href="/console.css";
                link rel="icon" href="data:,";
                script type="module" src="/console.js" {}
            }
            body { (body) }
        }
    }
}

pub fn banner(person: Option<&Person>, org: Option<&str>) -> Markup {
    html! {
        header.banner {
            a.brand href="/" { "Teamlore" }
            @if let (Some(org), Some(person)) = (org, person) {
                details.orgs {
                    summary aria-label={ "Org: " (org) } { (org) }
                    nav aria-label="Your orgs" {
                        @for member in &person.members {
                            @let current = (member.org_slug.as_str() == org).then_some("true");
                            a href={ "/orgs/" (member.org_slug) "/review" } aria-current=[current] {
                                (member.org_slug) " "
                                small { (member.role) }
                            }
                        }
                        a href="/account" { "Your account" }
                    }
                }
            }
            @if let Some(person) = person {
                a.person href="/account" { (person.account.name) }
                form method="post" action="/sign-out" data-plain { button.quiet { "Sign out" } }
            }
        }
    }
}

fn with_banner(title: &str, person: Option<&Person>, class: &str, body: Markup) -> Markup {
    let id = (class == "page").then_some("main");
    let body = html! {
        (banner(person, None))
        main id=[id] class=(class) { h1 { (title) } (body) }
    };
    document(title, body)
}

pub fn page(title: &str, person: &Person, body: Markup) -> Markup {
    with_banner(title, Some(person), "page", body)
}

/// A narrow page that asks one thing.
pub fn dialog(title: &str, person: Option<&Person>, body: Markup) -> Markup {
    with_banner(title, person, "dialog", body)
}

pub fn hidden(name: &str, value: &str) -> Markup {
    html! { input type="hidden" name=(name) value=(value); }
}

pub fn email_field(value: &str) -> Markup {
    html! {
        label {
            "Email"
            input type="email" name="email" value=(value) autocomplete="username" required;
        }
    }
}

pub fn new_password_field() -> Markup {
    html! {
        label {
            "New password " small { "(12 characters or more)" }
            input type="password" name="password" autocomplete="new-password" minlength="12"
                required;
        }
    }
}
