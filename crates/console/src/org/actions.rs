//! The generic route for forms that call one operation, which the URL names.

use axum::body::Bytes;
use maud::html;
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
    let mut reply = match reply {
        Ok(reply) => reply,
        Err(error) if error.code == Code::StaleVersion => {
            let detail = "Someone changed it, decided on it or called it wrong after this page was loaded, so nothing was done.";
            return Err(Error::new(error.code, detail).into());
        }
        Err(error) if error.is_refusal() => {
            return Err(Error::new(error.code, org.with_names(&error.to_string()).await).into());
        }
        Err(error) => return Err(error.into()),
    };
    if let Some(outcome) = reply["outcome"].as_str() {
        reply["outcome"] = org.with_names(outcome).await.into();
    }
    let back = fields.get("back");
    match (org.id.as_str(), reply["key"].as_str().or(reply["url"].as_str())) {
        ("create_key", Some(key)) => {
            shown_once(&org, "The new key", "It is shown only this once.", key, back).await
        }
        ("invite_member", Some(url)) => invitation(&org, url, back).await,
        (_, Some(_)) => Err(Error::invalid("This operation has no page.").into()),
        _ => {
            // A form that makes something goes on to its page, whose address is known only now.
            let back = back.replace("NEW_ID", reply["id"].as_str().unwrap_or_default());
            Ok(org.redirect_with_outcome(&org.id, fields.get("id"), &reply, &back))
        }
    }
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
