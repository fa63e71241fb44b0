//! The buttons of an item. Each names the version that is shown.

use maud::{Markup, html};
use teamlore_core::{
    code::anchors::Mend,
    memories::{Memory, Neighbour, reconcile::Reconcile},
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
            (shortcut_button(if this.is_exception_to(other) { "Keep this one, as its project's exception" } else { "Keep this one" }, "1", &keep(this, other, ""), true))
            (shortcut_button("Keep the other", "2", &keep(other, this, ""), false))
            (shortcut_button("Both are true", "b", &keep(this, other, "true"), false))
        }
    }
}

/// The two things that a draft can be to the closest confirmed memory, other than new.
pub fn about_closest(org: &OrgRequest, draft: &Memory, closest: &Neighbour) -> Markup {
    let (version, other_version) = (draft.version.to_string(), closest.version.to_string());
    let pair = [("id", draft.id.as_str()), ("other", closest.id.as_str())];
    let read = [pair[0], pair[1], ("version", &version), ("other_version", &other_version)];
    let replace = org.action::<SettleConflict>(&read);
    let repeat = org.action::<Reconcile>(&[&read[..], &[("verdict", "repeats")]].concat());
    let (own, its) = (&draft.state.project, &closest.project);
    html! {
        form.row method="post" {
            @if own.is_none() || own == its { (shortcut_button("It replaces this", "1", &replace, false)) }
            @else if its.is_none() { (shortcut_button("It is an exception to this", "1", &replace, false)) }
            @if its.is_none() || own == its { (shortcut_button("It repeats this", "2", &repeat, false)) }
        }
    }
}

/// A button that opens a form. Rejecting or retiring makes an unsaved edit pointless, so it may drop one.
fn expandable_form(words: &str, key: &str, action: &str, field: Markup, submit: &str) -> Markup {
    html! {
        details {
            summary.button data-key=(key) { (words) (hint(key)) }
            form method="post" action=(action) data-discards[key == "r"] { (field) button { (submit) } " " button.quiet type="reset" { "Discard" } }
        }
    }
}

/// The three ways to settle a stale memory.
pub fn mending(org: &OrgRequest, memory: &Memory) -> Markup {
    let version = memory.version.to_string();
    let mend = |retire| {
        org.action::<Mend>(&[("id", memory.id.as_str()), ("version", &version), ("retire", retire)])
    };
    let content = text_area("Text", "content", &memory.state.content, 5);
    html! {
        form method="post" { (shortcut_button("Still true", "c", &mend(""), true)) }
        @if !memory.excerpt { (expandable_form("Reword", "e", &mend(""), content, "Save and re-anchor")) }
        (expandable_form("Retire", "r", &mend("true"), input("Why? Optional.", "note", ""), "Retire it"))
    }
}

pub fn of(org: &OrgRequest, item: &QueueItem) -> Markup {
    let memory = &item.memory;
    let version = item
        .proposal
        .as_ref()
        .and_then(|it| it.existing_version())
        .unwrap_or(item.version)
        .to_string();
    let objections = item.objections.len().to_string();
    let with = |name, value| {
        [
            ("id", item.id.as_str()),
            ("version", version.as_str()),
            ("objections", objections.as_str()),
            (name, value),
        ]
    };
    let note = input("Why? Optional; the author and their agent see it.", "note", "");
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
                    (expandable_form("Reject", "r", &org.action::<ReviewProposal>(&with("status", "rejected")), note, "Reject it"))
                }
                ItemType::Stale => (mending(org, memory)),
                other => {
                    @if other != ItemType::Conflict { (one_click_form("Confirm", org.action::<Review>(&with("status", "confirmed")), item.conflicts.is_empty())) }
                    @if !memory.excerpt { (expandable_form("Edit", "e", &edit, content, "Save and confirm")) }
                    (expandable_form("Reject", "r", &org.action::<Review>(&with("status", "rejected")), note, "Reject it"))
                }
            }
        }
    }
}
