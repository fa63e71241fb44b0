//! The org's settings, a tab for each subject.

pub mod keys;
pub mod members;
pub mod policy;
pub mod server;

use maud::{Markup, html};
use teamlore_core::access::Scope;

use super::OrgRequest;
use crate::{layout::Page, parts::text};

const TABS: [(&str, &str, Scope); 6] = [
    ("Members", "settings", Scope::Read),
    ("Keys and apps", "settings/keys", Scope::Read),
    ("Trusted CI", "settings/trusts", Scope::Admin),
    ("Policy", "settings/policy", Scope::Read),
    ("Digest", "settings/digest", Scope::Admin),
    ("Server", "settings/server", Scope::Read),
];

async fn page(org: &OrgRequest, body: Markup) -> Page {
    let tabs = Vec::from_iter(
        TABS.iter().filter(|it| org.can(it.2)).map(|(name, page, _)| (text(name), org.url(page))),
    );
    org.page("settings", "Settings", html! { (org.tabs(&tabs)) (body) }).await
}
