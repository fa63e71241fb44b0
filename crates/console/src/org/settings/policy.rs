//! The org's policy, and its daily digest.

use maud::{Markup, html};
use serde_json::{Value, json};
use teamlore_core::{
    access::Scope,
    operation::Operation,
    review::{
        digest::{GetDigest, SendDigest, SetDigest},
        policy::UpdatePolicy,
    },
};

use super::OrgRequest;
use crate::{
    layout::Page,
    parts::{
        facts,
        forms::{as_shown, input, required},
        joined, optional, when,
    },
};

fn setting(name: &str, schema: &Value, value: &Value) -> Markup {
    let shown = match value.as_array() {
        Some(items) => joined(items.iter().filter_map(Value::as_str)),
        None => value.to_string(),
    };
    let description = schema["description"].as_str().unwrap_or_default().replace('`', "");
    html! {
        label.setting {
            span { (name.replace('_', " ")) small { (description) } }
            @if value.is_boolean() {
                select name=(name) {
                    @for it in ["true", "false"] { option selected[it == shown] { (it) } }
                }
            } @else {
                input name=(name) value=(shown) required[!value.is_array()];
            }
            (as_shown(name, &shown))
        }
    }
}

/// The form comes from the operation's schema, so it has every setting.
pub async fn show(org: OrgRequest) -> Page {
    let settings = &teamlore_api::operation(UpdatePolicy::SPEC.name)?.input["properties"];
    let policy = json!(org.actor.policy);
    let body = html! {
        section {
            form method="post" action=(org.action::<UpdatePolicy>(&[])) {
                fieldset disabled[!org.can(Scope::Admin)] {
                    @for (name, schema) in settings.as_object().into_iter().flatten() {
                        (setting(name, schema, &policy[name]))
                    }
                    @if org.can(Scope::Admin) {
                        button { "Save" }
                    } @else {
                        p.muted { "Only admins change these." }
                    }
                }
            }
        }
    };
    super::page(&org, body).await
}

pub async fn digest(org: OrgRequest) -> Page {
    let digest = org.call(GetDigest {}).await?;
    let body = html! {
        section {
            h2 { "Daily digest" }
            p.muted {
                "On each day that something waits, is in conflict or is stale, a channel gets the \
                 counts and the first items. Nothing private or restricted is in it."
            }
            @if digest.host.is_some() {
                (facts(&[
                    ("Sent to", optional(digest.host.as_ref())),
                    ("Next", digest.next_at.map(when).unwrap_or_default()),
                    ("Last failure", optional(digest.failure.as_ref())),
                ]))
                div.row {
                    (org.button::<SendDigest>("Send one now", &[], None))
                    (org.button::<SetDigest>("Stop it", &[], Some("Stop the digest?")))
                }
            }
            form.row method="post" action=(org.action::<SetDigest>(&[])) {
                (required("A Slack-compatible webhook's URL", "url"))
                (input("Hour, in UTC", "hour", &digest.hour.unwrap_or(9).to_string()))
                button { "Save" }
            }
        }
    };
    super::page(&org, body).await
}
