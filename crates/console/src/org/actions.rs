//! The forms that call one operation, each with what the next page says about it.

use std::sync::Arc;

use axum::{Router, body::Bytes, routing::post};
use maud::html;
use teamlore_api::App;
use teamlore_core::{
    code::{
        anchors::Mend,
        failures::{ReopenFailure, ResolveFailure},
    },
    graph::{CreateEntity, DeleteEntity, MergeEntities, Relate, Unrelate, UpdateEntity},
    identity::{
        keys::{CreateKey, RevokeKey},
        members::{InviteMember, RemoveMember, UpdateMember},
    },
    memories::{
        ForgetMemory, Restore, Share, feedback::Feedback, history::Revert, reconcile::Reconcile,
    },
    operation::Operation,
    projects::{CreateProject, MergeProjects, UpdateProject},
    review::{
        ConfirmPrivate, Review, SettleConflict,
        digest::{SendDigest, SetDigest},
        policy::UpdatePolicy,
        proposals::{ReviewProposal, WithdrawProposal},
        undo::UndoReview,
    },
    tasks::{ChangeDependencies, MeetCriteria, NoteTask, TransitionTask, UpdatePlan},
};

use super::{
    OrgRequest,
    notices::{self, Notice},
};
use crate::{
    layout::Page,
    parts::{copyable, forms::Fields},
    visitor::local_path,
};

type Routes = Router<Arc<App>>;

pub fn routes() -> Routes {
    decisions().merge(memories()).merge(work()).merge(settings())
}

fn decisions() -> Routes {
    Router::new()
        .merge(action(|_: Review, reply| notices::reviewed(&reply).undoable(&reply.memory.id)))
        .merge(action(|_: ConfirmPrivate, reply| notices::reviewed(&reply)))
        .merge(action(|_: ReviewProposal, reply| notices::ruled(&reply).undoable(&reply.id)))
        .merge(action(|_: WithdrawProposal, reply| notices::ruled(&reply)))
        .merge(action(|_: SettleConflict, reply| notices::settled(&reply)))
        .merge(action(|input: Reconcile, reply| Notice::new(reply.outcome).undoable(&input.id)))
        .merge(action(|input: Mend, reply| {
            let words = if input.retire { "Retired." } else { "Saved, with its anchors mended." };
            notices::changed(words, &reply).undoable(&input.id)
        }))
        .merge(action(|_: UndoReview, reply| notices::undone(&reply)))
}

fn memories() -> Routes {
    Router::new()
        .merge(action(|_: Revert, reply| {
            notices::changed("It has its earlier text again.", &reply)
        }))
        .merge(action(|_: Share, reply| {
            notices::changed("Shared. It waits in the review queue.", &reply)
        }))
        .merge(action(|_: ForgetMemory, reply| notices::changed("Forgotten.", &reply)))
        .merge(action(|input: Restore, reply| {
            notices::changed(
                if input.override_rejection { "It is a draft again." } else { "Restored." },
                &reply,
            )
        }))
        .merge(says::<Feedback>("Your feedback is counted."))
        .merge(action(|_: CreateEntity, entity| Notice::new("Added.").made(&entity.id)))
        .merge(action(|_: MergeEntities, entity| Notice::new("Merged.").made(&entity.id)))
        .merge(says::<UpdateEntity>("Saved."))
        .merge(says::<DeleteEntity>("Removed."))
        .merge(says::<Relate>("Added."))
        .merge(says::<Unrelate>("Removed."))
}

fn work() -> Routes {
    Router::new()
        .merge(says::<ResolveFailure>("Resolved. Builds are told of a fix once it is confirmed."))
        .merge(action(|_: ReopenFailure, failure| {
            Notice::new(if failure.resolved {
                "Detached. The failure is still resolved."
            } else {
                "The failure is unresolved again."
            })
        }))
        .merge(action(|_: TransitionTask, task| {
            Notice::new(format!("The task is now {}.", task.state))
        }))
        .merge(says::<ChangeDependencies>("Saved."))
        .merge(says::<MeetCriteria>("Saved."))
        .merge(says::<NoteTask>("Added."))
        .merge(says::<UpdatePlan>("Saved."))
}

fn settings() -> Routes {
    Router::new()
        .merge(says::<CreateProject>("Created."))
        .merge(action(|_: UpdateProject, project| Notice::new("Saved.").made(&project.id)))
        .merge(action(|_: MergeProjects, project| {
            Notice::new(format!("Merged into {}.", project.slug)).made(&project.id)
        }))
        .merge(says::<UpdateMember>("Saved."))
        .merge(says::<RevokeKey>("Revoked."))
        .merge(says::<UpdatePolicy>("Saved."))
        .merge(says::<SetDigest>("Saved."))
        .merge(says::<SendDigest>("Sent."))
        .route(&path::<RemoveMember>(), post(remove_member))
        .route(&path::<InviteMember>(), post(invite_member))
        .route(&path::<CreateKey>(), post(create_key))
}

fn path<O: Operation>() -> String {
    format!("/do/{}", O::SPEC.name)
}

/// The route of a form whose notice is always the same.
fn says<O: Operation + Clone>(words: &'static str) -> Routes {
    action(move |_: O, _| Notice::new(words))
}

/// The route of a form that calls `O`, and then goes to the page that its field `back` names.
fn action<O: Operation + Clone>(
    notice: impl Fn(O, O::Output) -> Notice + Clone + Send + Sync + 'static,
) -> Routes {
    let handler = async move |org: OrgRequest, body: Bytes| -> Page {
        let fields = Fields::parse(&body).overlaid(&org.query);
        let input: O = fields.to_input()?;
        let reply = org.call_from_form(input.clone()).await?;
        let notice = notice(input, reply);
        Ok(org.redirect_with(notice, fields.get("back")).await)
    };
    Router::new().route(&path::<O>(), post(handler))
}

async fn remove_member(org: OrgRequest) -> Page {
    let input: RemoveMember = org.query.to_input()?;
    let is_self = input.id == org.actor.member;
    let removed = org.call(input).await?;
    if is_self {
        let notice = Notice::new(format!("You have left {}.", org.actor.org_slug));
        return Ok(org.redirect_with(notice, "/account").await);
    }
    let keys = if removed.issued_keys.is_empty() {
        ""
    } else {
        " Keys that they made for others still work; see Keys and apps."
    };
    Ok(org.redirect_with(Notice::new(format!("Removed.{keys}")), org.query.get("back")).await)
}

async fn invite_member(org: OrgRequest) -> Page {
    let invited = org.call_with_filters::<InviteMember>().await?;
    invitation(&org, &invited.url, org.query.get("back")).await
}

pub async fn invitation(org: &OrgRequest, url: &str, back: &str) -> Page {
    let about = "Send this link to them alone. It works once, and is shown only now.";
    shown_once(org, "The invitation", about, url, back).await
}

async fn create_key(org: OrgRequest, body: Bytes) -> Page {
    let made = org.submit::<CreateKey>(&Fields::parse(&body)).await?;
    let key = made.key.as_ref().map_or("", |secret| secret.expose());
    shown_once(&org, "The new key", "It is shown only this once.", key, org.query.get("back")).await
}

async fn shown_once(org: &OrgRequest, title: &str, about: &str, secret: &str, back: &str) -> Page {
    let body = html! {
        section { p { (about) } (copyable(secret)) a.button href=(local_path(back)) { "Done" } }
    };
    org.page("settings", title, body).await
}
