//! Settles a memory whose code has changed.

use std::collections::HashMap;

use teamlore_core::{
    Error, Result,
    access::Scope,
    code::anchors::{BrokenAnchor, Mend},
    memories::{
        Anchor, Missing, Retired, Stale, State,
        changes::{Action, ChangeSet, Changed, Step},
    },
};
use teamlore_store::CheckedAnchor;

use crate::{
    app::context::Context,
    memories::changes::{BlockedBy, Changes, justification},
    review::edits,
};

pub(crate) async fn mend(cx: Context, input: Mend) -> Result<Changed> {
    let mut changes = Changes::begin_decision(&cx).await?;
    let memory = changes.read_live(&input.id, input.version).await?;
    let reported = changes.tx.queue().details(&memory.id).await?.broken_anchors;
    // Until a report has seen the change, its code may never be merged, so even a reviewer only proposes.
    let approves = !reported.is_empty() && cx.actor.can(Scope::Review);
    let given = input.anchors.as_deref().unwrap_or_default();
    let asks_for_change =
        !input.broken.is_empty() || !given.is_empty() || input.content.is_some() || input.retire;
    if reported.is_empty() && !asks_for_change {
        return Err(Error::invalid_state(format!(
            "{} is not stale. If your change breaks its anchors, give the new `anchors`.",
            memory.id
        )));
    }
    // Each broken anchor's key leads to an anchor on the lines that are there now.
    let mut successors = HashMap::new();
    for BrokenAnchor { anchor, now } in reported {
        successors.insert(anchor.key(), Anchor { quote: now, ..anchor });
    }
    let is_broken = |anchor: &Anchor| {
        // If none is known to be broken, the given anchors replace those in their files.
        if successors.is_empty() && input.broken.is_empty() {
            return given.iter().any(|new| new.file() == anchor.file());
        }
        successors.contains_key(&anchor.key()) || input.broken.contains(&anchor.key())
    };
    let (gone, holding): (Vec<Anchor>, Vec<Anchor>) =
        memory.state.anchors.iter().cloned().partition(is_broken);
    let followed = anchors_to_follow(&gone, &successors, memory.stale.as_ref());
    // Lines that a report saw are on the default branch, so their next change makes it stale again.
    let checked = |anchor: &Anchor| CheckedAnchor {
        memory_id: memory.id.clone(),
        key: anchor.key(),
        anchor: anchor.clone(),
        broken: None,
        now: None,
    };
    changes.tx.anchors().save_checked(&Vec::from_iter(followed.iter().map(checked))).await?;
    let change_set = if input.retire {
        ChangeSet::of(Action::Deprecate, Step::retire(memory, Retired::Deprecated))
    } else {
        let after = State {
            anchors: [holding, input.anchors.unwrap_or(followed)].concat(),
            content: input.content.unwrap_or(memory.state.content.clone()),
            ..memory.state.clone()
        };
        after.check()?;
        ChangeSet::of(Action::Edit, Step::new(memory, after))
    };
    let blocked_by = if approves { BlockedBy::Nothing } else { BlockedBy::AnyRejection };
    let mut changed =
        changes.submit(change_set, justification(&input.note, &None), blocked_by).await?;
    if approves && matches!(changed, Changed::Proposed { .. }) {
        changed = edits::approve(&mut changes, changed).await?;
    }
    changes.commit_with(changed).await
}

/// Returns an anchor in place of each one that is `gone`, if its lines or its file are still there.
fn anchors_to_follow(
    gone: &[Anchor],
    successors: &HashMap<String, Anchor>,
    stale: Option<&Stale>,
) -> Vec<Anchor> {
    let mut followed = Vec::new();
    for anchor in gone.iter().filter_map(|anchor| successors.get(&anchor.key())) {
        let has_file =
            stale.is_some_and(|stale| stale.path != anchor.path || stale.missing != Missing::File);
        if anchor.quote.is_some() {
            followed.push(anchor.clone());
        } else if has_file {
            // With no lines to follow, it is still about that file.
            followed.push(Anchor { path: anchor.file(), quote: None });
        }
    }
    followed
}
