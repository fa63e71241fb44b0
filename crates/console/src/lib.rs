//! The web pages. They call operations as the member who is signed in, and never reach the store.
//!
//! The scripts in `scripts/` act on `data-` attributes of the HTML. These are the common ones:
//!
//! - `data-ask` is a question to confirm before a form is sent. `forms.js` replaces `{into}` and
//!   `{selected}` in it with what the person has chosen.
//! - `data-plain` lets the browser send a form and load the next page, instead of `forms.js`.
//! - `data-live` sends a form as soon as one of its drop-downs changes.
//! - `data-key` is an element's keyboard shortcut.

mod account;
mod consent;
mod layout;
mod links;
mod org;
mod parts;
mod sign_in;
mod visitor;

use std::sync::Arc;

use axum::{
    Router,
    extract::DefaultBodyLimit,
    http::header,
    middleware,
    routing::{MethodRouter, get, post},
};
use teamlore_api::App;

/// For the pages outside an org. `org::routes` sets its own limit.
const MAX_FORM_BYTES: usize = 256 * 1024;

fn script(source: &'static str) -> MethodRouter<Arc<App>> {
    get(([(header::CONTENT_TYPE, "text/javascript")], source))
}

/// Every route of the server: the pages, and the API beside them.
pub fn router(app: Arc<App>) -> Router {
    let pages = Router::new()
        .route("/", get(org::home))
        .route(
            "/console.css",
            get(([(header::CONTENT_TYPE, "text/css")], include_str!("console.css"))),
        )
        .route("/console.js", script(include_str!("console.js")))
        .route("/scripts/forms.js", script(include_str!("scripts/forms.js")))
        .route("/scripts/keys.js", script(include_str!("scripts/keys.js")))
        .route("/scripts/live.js", script(include_str!("scripts/live.js")))
        .route("/scripts/pickers.js", script(include_str!("scripts/pickers.js")))
        .route("/scripts/slips.js", script(include_str!("scripts/slips.js")))
        .route("/scripts/typed.js", script(include_str!("scripts/typed.js")))
        .route("/scripts/page.js", script(include_str!("scripts/page.js")))
        .merge(org::routes())
        .route("/sign-in", get(sign_in::show).post(sign_in::with_password))
        .route("/sign-out", post(sign_in::sign_out))
        .route("/sso", post(sign_in::start_sso))
        .route("/sso/callback", get(sign_in::finish_sso))
        .route("/join", get(links::show_invitation).post(links::accept))
        .route("/reset", get(links::show_reset).post(links::reset))
        .route("/oauth/authorize", get(consent::show).post(consent::decide))
        .route("/device", get(consent::show_device).post(consent::decide_device))
        .route("/account", get(account::show))
        .route("/account/join", post(account::join))
        .route("/account/keys", post(account::create_key))
        .route("/account/revoke", post(account::revoke))
        .route("/account/password", post(account::change_password))
        .layer(middleware::from_fn_with_state(Arc::clone(&app), visitor::guard))
        .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
        .with_state(Arc::clone(&app));
    teamlore_api::router(app, pages)
}
