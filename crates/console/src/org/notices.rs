//! What a page says about the form that led to it.

use axum::response::Response;
use maud::{Markup, html};
use serde_json::Value;
use teamlore_core::{
    access::Scope, memories::GetMemory, review::undo::UndoReview, tasks::GetTask, text::shorten,
};

use super::OrgRequest;
use crate::{
    parts::{count, forms::shortcut_button, one_line},
    visitor::local_path,
};

/// Carries a form's outcome to the next page. It is a cookie because anyone could forge it in a URL.
pub const NOTICE: &str = "teamlore_notice";

/// The operations whose call is a review decision, and so can be undone.
const DECISIONS: [&str; 5] = ["review", "review_proposal", "settle_conflict", "mend", "reconcile"];

impl OrgRequest {
    /// Redirects to `next`, which then shows `notice`.
    pub fn redirect_with_notice(&self, notice: &str, next: &str) -> Response {
        self.redirect_with_undo(notice, "", next)
    }

    /// The notice also offers to undo the decision on `item`, unless that is empty.
    pub fn redirect_with_undo(&self, notice: &str, item: &str, next: &str) -> Response {
        self.visitor.redirect_with_cookie(
            NOTICE,
            &format!("{item}|{}", shorten(notice, 300)),
            &local_path(next),
        )
    }

    /// Redirects to `next`, which says what `operation` on `item` has done.
    pub fn redirect_with_outcome(
        &self,
        operation: &str,
        item: &str,
        reply: &Value,
        next: &str,
    ) -> Response {
        self.redirect_with_undo(
            &outcome(operation, reply),
            if DECISIONS.contains(&operation) { item } else { "" },
            next,
        )
    }

    /// Replaces the first few ids of memories and tasks in a message with their first words.
    pub async fn with_names(&self, message: &str) -> String {
        let words = message.split(|c: char| !c.is_alphanumeric() && c != '_');
        let ids = Vec::from_iter(
            words.filter(|word| word.starts_with("mem_") || word.starts_with("tsk_")).take(8),
        );
        let mut named = message.to_owned();
        for word in ids {
            let name = match (word.parse(), word.parse()) {
                (Ok(id), _) => self
                    .call(GetMemory { id, as_of: None, version: None })
                    .await
                    .map(|it| it.state.content),
                (_, Ok(id)) => self.call(GetTask { id }).await.map(|it| it.task.title),
                _ => continue,
            };
            if let Ok(name) = name {
                named = named.replace(word, &format!("“{}”", one_line(&name, 50)));
            }
        }
        named
    }

    pub fn undo_button(&self, words: &str, item: &str) -> Markup {
        html! { form method="post" data-undo { (shortcut_button(words, "u", &self.action::<UndoReview>(&[("item", item)]), false)) } }
    }

    pub(super) fn notice(&self) -> Markup {
        html! {
            @if let Some((item, words)) = self.visitor.cookie(NOTICE).and_then(|it| it.split_once('|')) {
                div { p { (words) } @if !item.is_empty() && self.can(Scope::Review) { (self.undo_button("Undo", item)) } }
            }
        }
    }
}

/// Says what has happened, and to which memory.
pub fn outcome(operation: &str, reply: &Value) -> String {
    let named = [
        &reply["memory"],
        &reply["proposal"]["targets"][0],
        &reply["targets"][0],
        &reply["memories"][0],
        reply,
    ];
    let name = named.iter().find_map(|it| it["content"].as_str());
    let name = name.map(|text| format!(" “{}”", one_line(text, 70))).unwrap_or_default();
    what_happened(operation, reply) + &name
}

fn what_happened(operation: &str, reply: &Value) -> String {
    if let Some(needed) =
        reply["waiting_for"].as_str().or(reply["proposal"]["waiting_for"].as_str())
    {
        return format!("Your vote is counted. It still needs {needed}.");
    }
    if let Some(outcome) = reply["outcome"].as_str() {
        return outcome.into();
    }
    let length = |list: &str| reply[list].as_array().map_or(0, Vec::len) as i64;
    let other = &reply["other"];
    let words = match (operation, reply["new_status"].as_str().or(reply["status"].as_str())) {
        _ if !reply["proposal"].is_null() => {
            "Nothing has changed yet: it waits in the review queue."
        }
        ("review", _) if length("superseded") > 0 => {
            return format!(
                "Confirmed, and it replaces {}.",
                count(length("superseded"), "memory", "memories")
            );
        }
        ("undo_review", _) if length("memories") > 1 => {
            return format!("Undone, for {} memories, among them:", length("memories"));
        }
        ("undo_review", _) => "Undone.",
        ("review" | "confirm_private", Some("confirmed")) => "Confirmed.",
        ("review", Some("draft")) => "Sent back to draft.",
        ("review" | "review_proposal", Some("rejected")) => "Rejected.",
        ("review_proposal", _) => "Approved.",
        ("withdraw_proposal", _) => "Withdrawn.",
        ("settle_conflict", _) if !other["retired"].is_null() => "Kept, in place of the other.",
        ("settle_conflict", _) if other["status"] == "rejected" => {
            "Kept, and the other is rejected."
        }
        ("settle_conflict", _) => "Kept, and the other still holds.",
        ("mend", _) if !reply["retired"].is_null() => "Retired.",
        ("mend", _) => "Saved, with its anchors mended.",
        ("revise" | "revise_and_confirm", Some("confirmed")) => "Saved and confirmed.",
        ("revise_and_confirm", Some("draft")) => {
            "Saved. Your vote is counted, and it needs another reviewer."
        }
        ("revise", _) => "Saved as a draft.",
        ("revert", _) => "It has its earlier text again.",
        ("share", _) => "Shared. It waits in the review queue.",
        ("feedback", _) => "Your feedback is counted.",
        ("revoke_key", _) => "Revoked.",
        ("forget_memory", _) => "Forgotten.",
        ("restore", _) => "Restored.",
        ("resolve_failure", _) => "Resolved. Builds are told of a fix once it is confirmed.",
        ("reopen_failure", _) if reply["resolved"] == true => {
            "Detached. The failure is still resolved."
        }
        ("reopen_failure", _) => "The failure is unresolved again.",
        ("transition_task", _) => {
            return format!("The task is now {}.", reply["state"].as_str().unwrap_or_default());
        }
        ("merge_projects" | "merge_entities", _) => "Merged.",
        ("delete_entity" | "unrelate", _) => "Removed.",
        ("send_digest", _) => "Sent.",
        ("remove_member", _) if reply["issued_keys"][0].is_object() => {
            "Removed. Keys that they made for others still work; see Keys and apps."
        }
        ("remove_member", _) => "Removed.",
        _ => "Saved.",
    };
    words.into()
}
