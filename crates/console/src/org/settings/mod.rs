//! The org's settings, a tab for each subject.

pub mod keys;
pub mod members;
pub mod policy;
pub mod server;

use maud::{Markup, html};
use teamlore_core::access::Scope;

use super::OrgRequest;
use crate::{layout::Page, parts::text};

/// Each tab's label, its page, and the scope that a member needs to see it.
const TABS: [(&str, &str, Scope); 6] = [
    ("Members", "settings", Scope::Read),
    ("Keys and apps", "settings/keys", Scope::Read),
    ("Trusted CI", "settings/trusts", Scope::Admin),
    ("Policy", "settings/policy", Scope::Read),
    ("Digest", "settings/digest", Scope::Admin),
    ("Server", "settings/server", Scope::Read),
];

async fn page(org: &OrgRequest, body: Markup) -> Page {
    let allowed = TABS.iter().filter(|(_, _, scope)| org.can(*scope));
    let tabs: Vec<_> = allowed.map(|(label, page, _)| (text(label), org.url(page))).collect();
    org.page("settings", "Settings", html! { (org.tabs(&tabs)) (body) }).await
}
