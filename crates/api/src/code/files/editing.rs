//! A file that has a memory has changed, or has come back.

use teamlore_core::{
    Error, Result,
    code::files::{
        Fields, Merged, may_have_file,
        report::{BranchFile, FileChange},
    },
    id::MemoryId,
    limits,
    memories::{
        Retired, State, Status, WholeMemory,
        changes::{Action, ChangeSet, ProposalStatus, Step},
    },
};
use teamlore_store::{ReportedFile, VersionCause};

use super::{
    report::Report,
    voting::{Doubt, Taken},
};
use crate::memories::{changes::Changes, rejections};

/// An expired memory is still its file's, which may move the date.
pub(super) fn is_in_force(state: &State) -> bool {
    state.is_live() || (state.retired == Some(Retired::Expired) && state.status != Status::Rejected)
}

/// Whether deleting its file retired the memory, as opposed to a person's decision.
pub(super) fn was_retired_by_deletion(memory: &WholeMemory, retiring_version: Option<i32>) -> bool {
    retiring_version == Some(memory.version)
        && matches!(memory.state.retired, Some(Retired::Forgotten | Retired::Superseded))
}

pub(super) fn refuse_to_revive(memory: &WholeMemory) -> Error {
    let why = memory.state.retired.map_or("rejected".into(), |why| why.to_string());
    Error::invalid_state(format!(
        "Its memory, {}, was {why} on the server, and no file brings it back. \
         Delete the file, or ask a reviewer.",
        memory.id
    ))
}

/// Withdraws the file's last change if it still waits. Returns what the file said when a change of it last counted.
pub(super) async fn withdraw_last_change(
    changes: &mut Changes<'_>,
    reported: &ReportedFile,
) -> Result<Fields> {
    let mut base = reported.said.as_ref();
    if let Some(proposal) = &reported.proposal_id {
        let status = changes.tx.proposals().status(proposal).await?;
        if status == Some(ProposalStatus::Open) {
            changes.tx.proposals().close(proposal, ProposalStatus::Withdrawn, None).await?;
        }
        if !matches!(status, Some(ProposalStatus::Approved | ProposalStatus::Rejected)) {
            base = reported.said_before.as_ref().or(base);
        }
    }
    Ok(base.cloned().unwrap_or_default())
}

/// Applies a file's change to a draft, which needs no approval.
pub(super) async fn change_draft(
    changes: &mut Changes<'_>,
    draft: WholeMemory,
    after: State,
) -> Result<WholeMemory> {
    if after == draft.state {
        return Ok(draft);
    }
    let action = match (draft.state.is_live(), after.is_live()) {
        (false, true) => Action::Restore,
        (true, false) => Action::Forget,
        _ => Action::Edit,
    };
    let change_set = ChangeSet::of(action, Step::new(draft, after));
    rejections::require_none_rejected(&mut changes.tx, &change_set).await?;
    let reason = changes.merge_note();
    changes.apply(&change_set, VersionCause::new(action.change(), reason.as_deref())).await
}

impl Report {
    /// Returns `None` for a memory that the reporter cannot see, or that this project's files may not touch.
    pub(super) async fn reachable(
        &self,
        changes: &mut Changes<'_>,
        id: &MemoryId,
    ) -> Result<Option<WholeMemory>> {
        let mut found = changes.tx.memories().by_id(&[id], limits::DOCUMENT_CHARS).await?;
        let memory = found.remove(id).and_then(WholeMemory::new);
        Ok(memory.filter(|memory| may_have_file(&memory.state, &self.project.id)))
    }

    pub(super) async fn add_or_edit(
        &mut self,
        changes: &mut Changes<'_>,
        file: &BranchFile,
        reported: &ReportedFile,
        fields: &Fields,
    ) -> Result<Taken> {
        let has_new_words = reported.words != Some(fields.content_hash());
        if has_new_words || reported.memory_id.is_none() {
            rejections::require_not_purged(&mut changes.tx, &fields.draft()).await?;
        }
        let Some(id) = &reported.memory_id else {
            // It was refused, and the diff that mends it shows only the mending.
            let is_hidden = file.is_hidden || reported.is_unseen;
            return self.add(changes, &BranchFile { is_hidden, ..file.clone() }, fields).await;
        };
        let memory = self.reachable(changes, id).await?;
        let still_has_memory = memory.as_ref().is_some_and(|memory| {
            is_in_force(&memory.state) || was_retired_by_deletion(memory, reported.retiring_version)
        });
        // A new file may reuse the name of one that was deleted.
        let was_deleted = reported.blob.is_none() && reported.path.is_some();
        if was_deleted && has_new_words && !still_has_memory {
            return self.add(changes, file, fields).await;
        }
        self.edit(changes, file, reported, fields).await
    }

    pub(super) async fn edit(
        &mut self,
        changes: &mut Changes<'_>,
        file: &BranchFile,
        reported: &ReportedFile,
        fields: &Fields,
    ) -> Result<Taken> {
        let memory = match &reported.memory_id {
            Some(id) => self.reachable(changes, id).await?,
            None => None,
        };
        let memory = memory.ok_or_else(|| {
            Error::not_found(format!(
                "Its memory is no longer a team memory of `{}`, or is hidden from this credential.",
                self.project.slug
            ))
        })?;
        if !is_in_force(&memory.state)
            && !was_retired_by_deletion(&memory, reported.retiring_version)
        {
            return Err(refuse_to_revive(&memory));
        }
        let base = withdraw_last_change(changes, reported).await?;
        let is_undecided = memory.state.status == Status::Draft
            || reported.is_refused
            || reported.said.as_ref() != Some(&base);
        let mut doubt = Doubt::of_file(file);
        if doubt.is_none() && reported.is_unseen && is_undecided {
            doubt = Some(Doubt::EarlierUnseen);
        }
        self.merge(changes, memory, base, fields, doubt).await
    }

    /// Brings what the file has changed since `base` into its memory, and restores that if it is retired.
    pub(super) async fn merge(
        &mut self,
        changes: &mut Changes<'_>,
        memory: WholeMemory,
        base: Fields,
        fields: &Fields,
        mut doubt: Option<Doubt>,
    ) -> Result<Taken> {
        let chosen_anchors = changes.tx.reported_files().chosen_anchors(&memory.id).await?;
        let Merged { state: mut after, has_overlap } =
            fields.merged_into(&base, &memory.state, &chosen_anchors);
        let restores = !is_in_force(&memory.state);
        if restores || after != memory.state {
            after.retired = None;
            after.superseded_by = None;
        }
        if has_overlap || (restores && !fields.is_worded_like(&Fields::of(&after))) {
            doubt = doubt.or(Some(Doubt::ChangedOnServer));
        }
        let (change, action) = if restores {
            (FileChange::Restores, Action::Restore)
        } else {
            (FileChange::Changes, Action::Edit)
        };
        if memory.state.status == Status::Draft && !has_overlap {
            let draft = change_draft(changes, memory, after).await?;
            return self.confirm(changes, change, draft, fields, doubt).await;
        }
        if after == memory.state {
            return Ok(Taken::of(change, &memory, fields));
        }
        let change_set = ChangeSet::of(action, Step::new(memory, after));
        let taken = self.propose(changes, change, change_set, fields, doubt).await?;
        Ok(Taken { base: Some(base), ..taken })
    }
}
