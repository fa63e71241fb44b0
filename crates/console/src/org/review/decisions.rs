//! The buttons of an item. Each names the version that is shown.

use maud::{Markup, html};
use teamlore_core::{
    code::anchors::Mend,
    memories::Memory,
    review::{ItemType, QueueItem, Review, SettleConflict, proposals::ReviewProposal},
};

use super::Org;
use crate::parts::forms::{hint, input, keyed, text_area};

pub fn settle(org: &Org, this: &Memory, other: &Memory) -> Markup {
    let keep = |kept: &Memory, other: &Memory, both| {
        let version = kept.version.to_string();
        let other_version = other.version.to_string();
        let fields = [
            ("id", kept.id.as_str()),
            ("version", &version),
            ("other", other.id.as_str()),
            ("other_version", &other_version),
            ("keep_both", both),
        ];
        org.action::<SettleConflict>(&fields)
    };
    html! {
        form.row method="post" {
            (keyed("Keep this one", "1", &keep(this, other, ""), true))
            (keyed("Keep the other", "2", &keep(other, this, ""), false))
            (keyed("Both are true", "b", &keep(this, other, "true"), false))
        }
    }
}

/// A button that opens a form. A `plain` one is sent as a page of its own, which keeps what was typed if it fails.
fn unfolding(
    words: &str,
    key: &str,
    action: &str,
    plain: bool,
    field: Markup,
    submit: &str,
) -> Markup {
    html! {
        details {
            summary.button data-key=(key) { (words) (hint(key)) }
            form method="post" action=(action) data-plain[plain] { (field) button { (submit) } }
        }
    }
}

pub fn of(org: &Org, item: &QueueItem) -> Markup {
    let memory = &item.memory;
    let version = item.version.to_string();
    let with =
        |name, value| [("id", item.id.as_str()), ("version", version.as_str()), (name, value)];
    let note = input("Why? The author and their agent see this.", "note", "");
    let content = text_area("Text", "content", &memory.state.content, 5);
    let at_once = |words, action: String, is_main| html! { form method="post" { (keyed(words, "c", &action, is_main)) } };
    let edit = org.to_with(
        &format!("memories/{}/edit", memory.id),
        &[("project", ""), ("version", &version), ("confirm", "true"), ("back", &org.visit.here)],
    );
    html! {
        div.row {
            @match item.item_type {
                ItemType::Proposal => {
                    (at_once("Approve", org.action::<ReviewProposal>(&with("status", "approved")), true))
                    (unfolding("Reject", "r", &org.action::<ReviewProposal>(&with("status", "rejected")), false, note, "Reject it"))
                }
                ItemType::Stale => {
                    (at_once("Still true", org.action::<Mend>(&with("retire", "")), true))
                    @if !memory.excerpt { (unfolding("Edit", "e", &org.action::<Mend>(&with("retire", "")), false, content, "Save and re-anchor")) }
                    (unfolding("Retire", "r", &org.action::<Mend>(&with("retire", "true")), false, note, "Retire it"))
                }
                other => {
                    @if other != ItemType::Conflict { (at_once("Confirm", org.action::<Review>(&with("status", "confirmed")), item.conflicts.is_empty())) }
                    @if !memory.excerpt { (unfolding("Edit", "e", &edit, true, content, "Save and confirm")) }
                    (unfolding("Reject", "r", &org.action::<Review>(&with("status", "rejected")), false, note, "Reject it"))
                }
            }
        }
    }
}
