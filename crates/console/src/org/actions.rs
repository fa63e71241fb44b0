//! The generic route for forms that call one operation, which the URL names.

use axum::body::Bytes;
use maud::html;
use serde_json::Value;
use teamlore_core::{Code, Error};

use super::OrgRequest;
use crate::{
    layout::Page,
    parts::{copyable, forms::Fields},
};

pub async fn call(org: OrgRequest, body: Bytes) -> Page {
    let fields = Fields::parse(&body).overlaid(&org.query);
    let reply =
        org.call_untyped(&org.id, fields.to_untyped_input(teamlore_api::operation(&org.id)?)).await;
    let reply = reply.map_err(|error| match error.code {
        Code::StaleVersion => Error::new(
            error.code,
            "It changed after this page was loaded, so nothing was done. Read it again first.",
        ),
        _ => error,
    })?;
    let back = fields.get("back");
    match (org.id.as_str(), reply["key"].as_str().or(reply["url"].as_str())) {
        ("create_key", Some(key)) => {
            shown_once(&org, "The new key", "It is shown only this once.", key, back).await
        }
        ("invite_member", Some(url)) => invitation(&org, url, back).await,
        (_, Some(_)) => Err(Error::invalid("This operation has no page.").into()),
        _ => Ok(org.redirect_with_notice(&outcome(&org.id, &reply), back)),
    }
}

pub fn outcome(operation: &str, reply: &Value) -> String {
    if let Some(needed) =
        reply["waiting_for"].as_str().or(reply["proposal"]["waiting_for"].as_str())
    {
        return format!("Your vote is counted. It still needs {needed}.");
    }
    let words = match (operation, reply["new_status"].as_str().or(reply["status"].as_str())) {
        _ if !reply["proposal"].is_null() => "It is in the review queue.",
        ("review" | "confirm_private", Some("confirmed")) => "Confirmed.",
        ("review", Some("draft")) => "Sent back to draft.",
        ("review" | "review_proposal", Some("rejected")) => "Rejected.",
        ("review_proposal", _) => "Approved.",
        ("settle_conflict", _) => "The conflict is settled.",
        ("feedback", _) => "Your feedback is counted.",
        ("revoke_key", _) => "Revoked.",
        ("forget_memory", _) => "Forgotten.",
        ("restore", _) => "Restored.",
        ("resolve_failure", _) => "Resolved. Builds are told of a fix once it is confirmed.",
        ("send_digest", _) => "Sent.",
        ("remove_member", _) if reply["issued_keys"][0].is_object() => {
            "Removed. Keys that they made for others still work; see Keys and apps."
        }
        _ => "Saved.",
    };
    words.into()
}

pub async fn invitation(org: &OrgRequest, url: &str, back: &str) -> Page {
    shown_once(
        org,
        "The invitation",
        "Send this link to them alone. It works once, and is shown only now.",
        url,
        back,
    )
    .await
}

async fn shown_once(org: &OrgRequest, title: &str, about: &str, secret: &str, back: &str) -> Page {
    let body = html! { section { p { (about) } (copyable(secret)) a.button href=(crate::visitor::local_path(back)) { "Done" } } };
    org.page("settings", title, body).await
}
