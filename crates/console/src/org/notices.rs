//! What a page says about the form that led to it.

use std::fmt::Display;

use axum::response::Response;
use maud::{Markup, html};
use teamlore_core::{
    access::Scope,
    id::{MemoryId, TaskId},
    memories::{
        Status,
        changes::{Action, Changed, Proposal, ProposalStatus},
    },
    review::{
        Reviewed, Settled, Settlement,
        undo::{UndoReview, Undone},
    },
    tasks::GetTask,
    text::shorten,
};

use super::OrgRequest;
use crate::{
    parts::{
        forms::{ButtonStyle, shortcut_button},
        joined, one_line,
    },
    visitor::{NOTICE, local_path},
};

/// Stands in a form's `back` URL for an id that is only known once the form has been handled.
/// [`OrgRequest::redirect_with`] replaces it with the id that was given to [`Notice::made`].
pub const NEW_ID: &str = "NEW_ID";

/// A notice travels in a cookie, which must stay small.
const MAX_NOTICE_CHARS: usize = 400;

pub struct Notice {
    /// The ids of memories and tasks in it are shown as their first words.
    words: String,
    /// The memory or proposal whose decision the notice offers to undo.
    undo: Option<String>,
    /// What the form has made. It replaces [`NEW_ID`] in the next page's address.
    new_id: Option<String>,
}

impl Notice {
    pub fn new(words: impl Into<String>) -> Self {
        Self { words: words.into(), undo: None, new_id: None }
    }

    pub fn undoable(self, item: &impl Display) -> Self {
        Self { undo: Some(item.to_string()), ..self }
    }

    pub fn made(self, id: &impl Display) -> Self {
        Self { new_id: Some(id.to_string()), ..self }
    }

    fn vote_counted(needed: &str, about: &impl Display) -> Self {
        Self::new(format!("Your vote is counted. It still needs {needed}. {about}"))
    }
}

/// Ids, each with the text of what it stands for.
pub struct Names(Vec<(String, String)>);

impl Names {
    pub fn put_into(&self, text: &str) -> String {
        let mut named = text.to_owned();
        for (id, name) in &self.0 {
            named = named.replace(id, &format!("“{}”", one_line(name, 70)));
        }
        named
    }
}

pub fn reviewed(reply: &Reviewed) -> Notice {
    let id = &reply.memory.id;
    if let Some(needed) = &reply.waiting_for {
        return Notice::vote_counted(needed, id);
    }
    Notice::new(match reply.new_status {
        Status::Confirmed if reply.superseded.is_empty() => format!("Confirmed. {id}"),
        Status::Confirmed => format!("Confirmed. {id} It replaces {}.", joined(&reply.superseded)),
        Status::Draft => format!("Sent back to draft. {id}"),
        Status::Rejected => format!("Rejected. {id}"),
    })
}

pub fn ruled(proposal: &Proposal) -> Notice {
    let about = proposal.existing().next().map(ToString::to_string).unwrap_or_default();
    if let Some(needed) = &proposal.waiting_for {
        return Notice::vote_counted(needed, &about);
    }
    let retired = proposal.retired();
    Notice::new(match proposal.status {
        ProposalStatus::Approved if retired.is_empty() => format!("Approved. {about}"),
        ProposalStatus::Approved => format!("Approved, which retires {}.", joined(&retired)),
        ProposalStatus::Rejected if proposal.action == Action::Deprecate => {
            format!("The objection is dismissed, and the memory stays. {about}")
        }
        ProposalStatus::Rejected => {
            format!("The proposal is rejected, and the memory stays as it is. {about}")
        }
        ProposalStatus::Withdrawn => format!("The proposal is withdrawn. {about}"),
        ProposalStatus::Open | ProposalStatus::OutOfDate => {
            format!("Nothing has changed yet: it waits in the review queue. {about}")
        }
    })
}

pub fn settled(reply: &Settled) -> Notice {
    let id = &reply.memory.id;
    // Undo checks that the decision changed this one, and the memory that is kept may stay as it was.
    let is_kept_one_decided =
        reply.outcome == Settlement::Excepted || reply.memory.state.status == Status::Draft;
    let decided = if is_kept_one_decided { id } else { &reply.other.id };
    let notice = match &reply.waiting_for {
        Some(needed) => Notice::vote_counted(needed, id),
        None => {
            Notice::new(format!("{id} is {}.", reply.outcome.describe(reply.other.id.as_str())))
        }
    };
    notice.undoable(decided)
}

/// `words` say what the change does, if it needed no review.
pub fn changed(words: &str, reply: &Changed) -> Notice {
    match reply {
        Changed::Done(memory) => Notice::new(format!("{words} {}", memory.id)),
        Changed::Proposed { proposal } => ruled(proposal),
    }
}

pub fn undone(reply: &Undone) -> Notice {
    Notice::new(match &reply.memories[..] {
        [] => "Undone.".into(),
        [only] => format!("Undone. {}", only.id),
        [first, ..] => {
            format!("Undone, for {} memories, among them: {}", reply.memories.len(), first.id)
        }
    })
}

impl OrgRequest {
    /// Redirects to `next`, which then shows `notice`.
    pub async fn redirect_with(&self, notice: Notice, next: &str) -> Response {
        let words = shorten(&self.with_names(&notice.words).await, MAX_NOTICE_CHARS);
        let cookie = format!("{}|{words}", notice.undo.unwrap_or_default());
        let next = notice.new_id.map_or_else(|| next.to_owned(), |id| next.replace(NEW_ID, &id));
        self.visitor.redirect_with_cookie(NOTICE, &cookie, &local_path(&next))
    }

    /// Replaces the ids of memories and tasks in a message with their first words.
    pub async fn with_names(&self, message: &str) -> String {
        self.names_in([message]).await.put_into(message)
    }

    /// Looks up what the ids in `texts` stand for. One that cannot be read keeps its id.
    pub async fn names_in<'a>(&self, texts: impl IntoIterator<Item = &'a str>) -> Names {
        const MAX_TASKS: usize = 8;
        let words = Vec::from_iter(
            texts
                .into_iter()
                .flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_')),
        );
        let memory_ids: Vec<MemoryId> = words.iter().filter_map(|word| word.parse().ok()).collect();
        let task_ids: Vec<TaskId> =
            words.iter().filter_map(|word| word.parse().ok()).take(MAX_TASKS).collect();
        let mut names = Vec::new();
        if !memory_ids.is_empty() {
            let memories = self.memories(memory_ids).await.unwrap_or_default();
            names.extend(
                memories.into_values().map(|memory| (memory.id.to_string(), memory.state.content)),
            );
        }
        for id in task_ids {
            if let Ok(detail) = self.call(GetTask { id }).await {
                names.push((detail.task.id.to_string(), detail.task.title));
            }
        }
        Names(names)
    }

    pub fn undo_button(&self, words: &str, item: &str) -> Markup {
        let action = self.action::<UndoReview>(&[("item", item)]);
        html! {
            form method="post" data-undo {
                (shortcut_button(words, "u", &action, ButtonStyle::Quiet))
            }
        }
    }

    pub(super) fn notice(&self) -> Markup {
        let notice = self.visitor.cookie(NOTICE).and_then(|cookie| cookie.split_once('|'));
        html! {
            @if let Some((item, words)) = notice {
                div {
                    p { (words) }
                    @if !item.is_empty() && self.can(Scope::Review) {
                        (self.undo_button("Undo", item))
                    }
                }
            }
        }
    }
}
