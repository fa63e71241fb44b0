//! Acts on an agent's or a reviewer's word that a new memory replaces or repeats another.

use teamlore_core::{
    Error, Result,
    access::Holder,
    activity::events::EventKind,
    memories::{
        Change, Retired, Status, WholeMemory,
        changes::{Action, ChangeSet, Changed, Step},
        feedback::Opinion,
        links::{Link, LinkKind},
        reconcile::{Reconcile, Reconciled, Relation},
    },
};
use teamlore_store::{Justification, VersionCause};

use crate::{
    app::context::Context,
    memories::changes::{BlockedBy, Changes},
};

pub(crate) async fn reconcile(cx: Context, input: Reconcile) -> Result<Reconciled> {
    let mut changes = match cx.actor.holder {
        Holder::Person => Changes::begin_decision(&cx).await?,
        Holder::Agent => Changes::begin(&cx).await?,
    };
    let new = changes.read_live(&input.id, input.version).await?;
    let old = changes.tx.memories().get(&input.other).await?;
    old.require_version(input.other_version.unwrap_or(old.version))?;
    old.require_live()?;
    if new.id == old.id {
        return Err(Error::invalid("Name two different memories."));
    }
    let reconciled = match input.verdict {
        Relation::Replaces => replace(&mut changes, new, old).await?,
        Relation::Repeats => retire_repeat(&mut changes, new, old).await?,
        Relation::BothHold => keep_both(&mut changes, &new, &old).await?,
    };
    changes.commit().await?;
    Ok(reconciled)
}

async fn keep_both(
    changes: &mut Changes<'_>,
    new: &WholeMemory,
    old: &WholeMemory,
) -> Result<Reconciled> {
    let link = Link {
        author: Some(changes.cx.actor.member.clone()),
        ..Link::new(&new.id, LinkKind::Related, &old.id, changes.tx.now())
    };
    changes.tx.links().insert(&link).await?;
    changes.tx.links().record_change(EventKind::LinkCreated, new, old);
    let mut outcome = String::from("Both stay, and are linked.");
    if new.conflicts_with.contains(&old.id) {
        outcome += " Only a reviewer settles their conflict.";
    }
    Ok(Reconciled { outcome, proposal: None })
}

async fn replace(
    changes: &mut Changes<'_>,
    new: WholeMemory,
    old: WholeMemory,
) -> Result<Reconciled> {
    let old_id = old.id.clone();
    let change_set = ChangeSet::supersede(old, &new)?;
    changes.require_writable(&change_set).await?;
    // An edit that changes nothing is enough to ask whether the caller may edit it.
    let empty_edit = ChangeSet::of(Action::Edit, Step::new(new.clone(), new.state.clone()));
    let may_edit_new = empty_edit.route(&changes.cx.actor).is_ok();
    let on_confirmation = new.state.status == Status::Draft && may_edit_new;
    // The new version makes a reviewer who has read the draft read it again, since confirming it now does more.
    if on_confirmation && !new.supersedes.contains(&old_id) {
        let reason = format!("It replaces {old_id}.");
        let cause = VersionCause::new(Change::Edited, Some(&reason));
        changes.tx.save_memory(&new, &new.state, None, cause).await?;
    }
    let justification = Justification { on_confirmation, ..Justification::default() };
    let proposal = changes.propose(&change_set, justification, BlockedBy::AnyRejection).await?;
    let when = if proposal.on_confirmation {
        format!("{} is confirmed", new.id)
    } else {
        format!("{} is approved", proposal.id)
    };
    Ok(Reconciled {
        outcome: format!("{old_id} will be retired once {when}."),
        proposal: Some(proposal.id),
    })
}

async fn retire_repeat(
    changes: &mut Changes<'_>,
    new: WholeMemory,
    old: WholeMemory,
) -> Result<Reconciled> {
    let reason = format!("It repeats {}.", old.id);
    let new_id = new.id.clone();
    // A private memory cannot point to the team's as its successor, so it is just put away.
    let change_set = if new.state.is_private() && !old.state.is_private() {
        ChangeSet::of(Action::Forget, Step::retire(new, Retired::Forgotten))
    } else {
        ChangeSet::supersede(new, &old)?
    };
    let justification = Justification { reason: Some(&reason), ..Justification::default() };
    let changed = changes.submit(change_set, justification, BlockedBy::AnyRejection).await?;
    changes.tx.feedback().give(&old, Opinion::Useful, None).await?;
    Ok(match changed {
        Changed::Done(_) => Reconciled {
            outcome: format!(
                "{new_id} is retired and out of the queue, and counts as your vote for {}.",
                old.id
            ),
            proposal: None,
        },
        Changed::Proposed { proposal } => Reconciled {
            outcome: format!(
                "Your vote for {} is counted. {new_id} will be retired once {} is approved.",
                old.id, proposal.id
            ),
            proposal: Some(proposal.id),
        },
    })
}
