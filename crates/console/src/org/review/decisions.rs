//! The buttons of an item. Each names the version that is shown.

use maud::{Markup, html};
use teamlore_core::{
    code::anchors::Mend,
    memories::{Memory, Neighbour, reconcile::Reconcile},
    review::{ItemType, QueueItem, Review, SettleConflict, proposals::ReviewProposal},
};

use super::OrgRequest;
use crate::parts::forms::{
    ButtonStyle::{self, Main, Quiet},
    hint, input, shortcut_button, text_area,
};

/// The three ways to settle a conflict between two memories.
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
    let keep_this = if this.is_exception_to(other) {
        "Keep this one, as its project's exception"
    } else {
        "Keep this one"
    };
    html! {
        form.row method="post" {
            (shortcut_button(keep_this, "1", &keep(this, other, ""), Main))
            (shortcut_button("Keep the other", "2", &keep(other, this, ""), Quiet))
            (shortcut_button("Both are true", "b", &keep(this, other, "true"), Quiet))
        }
    }
}

/// The two things that a draft can be to the closest confirmed memory, other than new.
pub fn about_closest(org: &OrgRequest, draft: &Memory, closest: &Neighbour) -> Markup {
    let version = draft.version.to_string();
    let other_version = closest.version.to_string();
    let pair = [
        ("id", draft.id.as_str()),
        ("other", closest.id.as_str()),
        ("version", &version),
        ("other_version", &other_version),
    ];
    let replace = org.action::<SettleConflict>(&pair);
    let repeat = org.action::<Reconcile>(&[&pair[..], &[("verdict", "repeats")]].concat());
    let is_same_project = draft.state.project == closest.project;
    let is_draft_org_wide = draft.state.project.is_none();
    let is_closest_org_wide = closest.project.is_none();
    html! {
        form.row method="post" {
            @if is_same_project || is_draft_org_wide {
                (shortcut_button("It replaces this", "1", &replace, Quiet))
            } @else if is_closest_org_wide {
                (shortcut_button("It is an exception to this", "1", &replace, Quiet))
            }
            @if is_same_project || is_closest_org_wide {
                (shortcut_button("It repeats this", "2", &repeat, Quiet))
            }
        }
    }
}

/// A button that opens a form. Rejecting or retiring makes an unsaved edit pointless, so it may drop one.
fn expandable_form(words: &str, key: &str, action: &str, field: Markup, submit: &str) -> Markup {
    let rejects_or_retires = key == "r";
    html! {
        details {
            summary.button data-key=(key) { (words) (hint(key)) }
            form method="post" action=(action) data-discards[rejects_or_retires] {
                (field)
                button { (submit) } " "
                button.quiet type="reset" { "Discard" }
            }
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
        form method="post" { (shortcut_button("Still true", "c", &mend(""), Main)) }
        @if !memory.excerpt {
            (expandable_form("Reword", "e", &mend(""), content, "Save and re-anchor"))
        }
        @let note = input("Why? Optional.", "note", "");
        (expandable_form("Retire", "r", &mend("true"), note, "Retire it"))
    }
}

/// The version that a decision on this item must name.
pub fn version_of(item: &QueueItem) -> i32 {
    item.proposal.as_ref().and_then(|proposal| proposal.existing_version()).unwrap_or(item.version)
}

/// A form that is only a button, with the shortcut `c`.
fn accept_button(words: &str, action: &str, style: ButtonStyle) -> Markup {
    html! { form method="post" { (shortcut_button(words, "c", action, style)) } }
}

/// The buttons that decide on an item, which depend on its type.
pub fn buttons(org: &OrgRequest, item: &QueueItem) -> Markup {
    let memory = &item.memory;
    let version = version_of(item).to_string();
    let objections = item.objections.len().to_string();
    let fields = |status| {
        [
            ("id", item.id.as_str()),
            ("version", version.as_str()),
            ("objections", objections.as_str()),
            ("status", status),
        ]
    };
    let review = |status| org.action::<Review>(&fields(status));
    let review_proposal = |status| org.action::<ReviewProposal>(&fields(status));
    let note = input("Why? Optional; the author and their agent see it.", "note", "");
    let content = text_area("Text", "content", &memory.state.content, 5);
    let confirm_style = if item.conflicts.is_empty() { Main } else { Quiet };
    let edit = org.url_with(
        &format!("memories/{}/edit", memory.id),
        &[("project", ""), ("version", &version), ("confirm", "true"), ("back", &org.visitor.here)],
    );
    html! {
        div.row {
            @match item.item_type {
                ItemType::Proposal => {
                    (accept_button("Approve", &review_proposal("approved"), Main))
                    @let reject = review_proposal("rejected");
                    (expandable_form("Reject", "r", &reject, note, "Reject it"))
                }
                ItemType::Stale => (mending(org, memory)),
                other => {
                    @if other != ItemType::Conflict {
                        (accept_button("Confirm", &review("confirmed"), confirm_style))
                    }
                    @if !memory.excerpt {
                        (expandable_form("Edit", "e", &edit, content, "Save and confirm"))
                    }
                    (expandable_form("Reject", "r", &review("rejected"), note, "Reject it"))
                }
            }
        }
    }
}
