//! Who is visiting, and the guards that every page shares.

use std::sync::Arc;

use axum::{
    extract::{FromRequestParts, OriginalUri, Request, State},
    http::{HeaderMap, HeaderValue, Method, header, request::Parts},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use axum_extra::extract::{
    CookieJar,
    cookie::{Cookie, SameSite},
};
use teamlore_api::{
    App,
    identity::{oauth, sign_in::Person},
};
use teamlore_core::{Error, identity::keys::Secret};
use url::{Url, form_urlencoded};

use crate::layout::PageError;

pub const SESSION: &str = "teamlore_session";
pub const LAST_ORG: &str = "teamlore_org";
/// Carries a form's outcome to the next page, after the id of what can be undone and a `|`. It is a
/// cookie because anyone could forge it in a URL.
pub const NOTICE: &str = "teamlore_notice";

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; \
    connect-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'";

const HEADERS: [(&str, &str); 3] = [
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
];

/// Detects cross-site request forgery from headers that the browser sets and a page cannot change.
fn is_from_another_site(app: &App, headers: &HeaderMap) -> bool {
    match (headers.get("sec-fetch-site"), headers.get(header::ORIGIN)) {
        (Some(site), _) => site != "same-origin" && site != "none",
        (None, Some(origin)) => *origin != oauth::issuer(&app.settings, headers),
        (None, None) => false,
    }
}

pub async fn guard(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    // Signing in and consenting end in a redirect to another site, which `form-action` would block.
    let forms =
        if request.uri().path().starts_with("/orgs/") { "; form-action 'self'" } else { "" };
    let mut response =
        if request.method() != Method::GET && is_from_another_site(&app, request.headers()) {
            PageError::from(Error::forbidden(
                "This form was sent from another site, so nothing was done.",
            ))
            .into_response()
        } else {
            next.run(request).await
        };
    let policy = HeaderValue::try_from(format!("{POLICY}{forms}")).expect("it is plain text");
    response.headers_mut().insert(header::CONTENT_SECURITY_POLICY, policy);
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Returns `next` if it is a path on this site, and otherwise `/`, to prevent open redirects.
pub fn local_path(next: &str) -> String {
    let base = Url::parse("http://own.invalid").expect("the URL is valid");
    match base.join(next) {
        Ok(url) if url.origin() == base.origin() && !url.path().starts_with("//") => {
            url[url::Position::BeforePath..].to_owned()
        }
        _ => "/".into(),
    }
}

pub fn sign_in_url(next: &str) -> String {
    let encoded: String = form_urlencoded::byte_serialize(next.as_bytes()).collect();
    format!("/sign-in?next={encoded}")
}

pub struct Visitor {
    pub app: Arc<App>,
    pub person: Option<Person>,
    pub cookies: CookieJar,
    /// This page's path and query.
    pub here: String,
}

impl FromRequestParts<Arc<App>> for Visitor {
    type Rejection = PageError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, PageError> {
        let uri = parts.extensions.get().map_or(&parts.uri, |OriginalUri(uri)| uri);
        let here = uri.path_and_query().map(ToString::to_string).unwrap_or_default();
        let mut visitor = Self {
            app: Arc::clone(app),
            person: None,
            cookies: CookieJar::from_headers(&parts.headers),
            here,
        };
        if let Some(session) = visitor.cookie(SESSION) {
            visitor.person = Person::in_session(app, &session.into()).await?;
        }
        Ok(visitor)
    }
}

impl Visitor {
    /// Returns the signed-in person, or an error that redirects to sign-in and then back to `then`.
    pub fn signed_in(&self, then: &str) -> Result<&Person, PageError> {
        self.person.as_ref().ok_or_else(|| PageError::SignIn(sign_in_url(then)))
    }

    fn is_secure(&self) -> bool {
        self.app.settings.public_url.scheme() == "https"
    }

    /// The `__Host-` prefix stops a sibling subdomain from setting the cookie.
    fn cookie_name(&self, name: &str) -> String {
        format!("{}{name}", if self.is_secure() { "__Host-" } else { "" })
    }

    pub fn cookie(&self, name: &str) -> Option<&str> {
        self.cookies.get(&self.cookie_name(name)).map(Cookie::value)
    }

    /// Sessions expire on the server, so the cookie itself does not need to.
    pub fn cookie_for(&self, name: &str, value: &str) -> Cookie<'static> {
        let cookie = Cookie::build((self.cookie_name(name), value.to_owned()))
            .path("/")
            .http_only(true)
            .permanent();
        cookie.same_site(SameSite::Lax).secure(self.is_secure()).build()
    }

    pub fn redirect_with_cookie(&self, name: &str, value: &str, url: &str) -> Response {
        (self.cookies.clone().add(self.cookie_for(name, value)), Redirect::to(url)).into_response()
    }

    pub fn without_cookie(&self, name: &str) -> CookieJar {
        self.cookies
            .clone()
            .remove(Cookie::build(self.cookie_name(name)).path("/").secure(self.is_secure()))
    }

    pub fn start_session(&self, session: &Secret, next: &str) -> Response {
        self.redirect_with_cookie(SESSION, session.expose(), &local_path(next))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn next_never_leaves_the_site() {
        assert_eq!(super::local_path("/join?token=a"), "/join?token=a");
        for next in [
            "",
            "//example.com",
            "/\\example.com",
            "https://example.com",
            "/.//example.com",
            "/\t/example.com",
            "javascript:x",
        ] {
            assert_eq!(super::local_path(next), "/", "{next}");
        }
    }
}
