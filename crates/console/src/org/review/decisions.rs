//! The buttons of an item. Each names the version that is shown.

use maud::{Markup, html};
use teamlore_core::{
    code::anchors::Mend,
    memories::Memory,
    review::{ItemType, QueueItem, Review, SettleConflict, proposals::ReviewProposal},
};

use super::OrgRequest;
use crate::parts::forms::{hint, input, shortcut_button, text_area};

pub fn settle(org: &OrgRequest, this: &Memory, other: &Memory) -> Markup {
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
            (shortcut_button("Keep this one", "1", &keep(this, other, ""), true))
            (shortcut_button("Keep the other", "2", &keep(other, this, ""), false))
            (shortcut_button("Both are true", "b", &keep(this, other, "true"), false))
        }
    }
}

/// A button that opens a form. A `plain` one is sent as a page of its own, which keeps what was typed if it fails.
fn expandable_form(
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

pub fn of(org: &OrgRequest, item: &QueueItem) -> Markup {
    let memory = &item.memory;
    let version = item.version.to_string();
    let with =
        |name, value| [("id", item.id.as_str()), ("version", version.as_str()), (name, value)];
    let note = input("Why? The author and their agent see this.", "note", "");
    let content = text_area("Text", "content", &memory.state.content, 5);
    let one_click_form = |words, action: String, is_main| html! { form method="post" { (shortcut_button(words, "c", &action, is_main)) } };
    let edit = org.url_with(
        &format!("memories/{}/edit", memory.id),
        &[("project", ""), ("version", &version), ("confirm", "true"), ("back", &org.visitor.here)],
    );
    html! {
        div.row {
            @match item.item_type {
                ItemType::Proposal => {
                    (one_click_form("Approve", org.action::<ReviewProposal>(&with("status", "approved")), true))
                    (expandable_form("Reject", "r", &org.action::<ReviewProposal>(&with("status", "rejected")), false, note, "Reject it"))
                }
                ItemType::Stale => {
                    (one_click_form("Still true", org.action::<Mend>(&with("retire", "")), true))
                    @if !memory.excerpt { (expandable_form("Edit", "e", &org.action::<Mend>(&with("retire", "")), false, content, "Save and re-anchor")) }
                    (expandable_form("Retire", "r", &org.action::<Mend>(&with("retire", "true")), false, note, "Retire it"))
                }
                other => {
                    @if other != ItemType::Conflict { (one_click_form("Confirm", org.action::<Review>(&with("status", "confirmed")), item.conflicts.is_empty())) }
                    @if !memory.excerpt { (expandable_form("Edit", "e", &edit, true, content, "Save and confirm")) }
                    (expandable_form("Reject", "r", &org.action::<Review>(&with("status", "rejected")), false, note, "Reject it"))
                }
            }
        }
    }
}
