//! When a merge counts as an approval, and what becomes of a file's change.

use teamlore_core::{
    Error, Result,
    code::files::{
        Fields,
        report::{A_REVIEWER, BranchFile, FileChange, FileResult},
    },
    id::{MemoryId, ProposalId},
    memories::{State, Status, WholeMemory, changes::ChangeSet},
    review::proposals::Ruling,
};
use teamlore_store::{Justification, ReportedFile};

use super::report::Report;
use crate::{
    memories::{
        changes::{BlockedBy, Changes},
        rejections,
    },
    review::{self, proposals},
};

/// Why a merge casts no vote, though it would in this project.
#[derive(Clone, Copy, strum::Display)]
pub(super) enum Doubt {
    #[strum(to_string = "it reads like an order to an agent")]
    Flagged,
    #[strum(to_string = "git's attributes keep this file out of diffs")]
    Hidden,
    #[strum(to_string = "the memory has also changed on the server")]
    ChangedOnServer,
    #[strum(to_string = "a reviewer has sent it back")]
    SentBack,
    #[strum(to_string = "this new file would change a confirmed memory")]
    ChangesAnother,
    #[strum(to_string = "an earlier change to this file, which no diff showed, still waits")]
    EarlierUnseen,
}

impl Doubt {
    pub fn of_file(file: &BranchFile) -> Option<Self> {
        file.is_hidden.then_some(Self::Hidden)
    }

    /// Whether the next commit's diff would leave out what this one's did, so that the doubt must be kept.
    fn is_about_the_diff(self) -> bool {
        matches!(self, Self::Hidden | Self::ChangesAnother | Self::EarlierUnseen)
    }
}

/// What became of one file's change.
pub(super) struct Taken {
    pub change: FileChange,
    pub memory: Option<MemoryId>,
    /// The memory's version, if it now says just what the file says.
    pub version: Option<i32>,
    pub proposal: Option<ProposalId>,
    /// What the proposal's change is measured from.
    pub base: Option<Fields>,
    pub waiting_for: Option<String>,
    /// It waits, and no diff showed it.
    pub is_unseen: bool,
}

impl Taken {
    pub fn waiting_addition(waiting_for: &str) -> Self {
        Self {
            change: FileChange::Adds,
            memory: None,
            version: None,
            proposal: None,
            base: None,
            waiting_for: Some(waiting_for.into()),
            is_unseen: false,
        }
    }

    pub fn of(change: FileChange, memory: &WholeMemory, file: &Fields) -> Self {
        let is_in_step = file.updated_to(&memory.state) == *file;
        Self {
            change,
            memory: Some(memory.id.clone()),
            version: is_in_step.then_some(memory.version),
            proposal: None,
            base: None,
            waiting_for: None,
            is_unseen: false,
        }
    }

    pub fn result(&self, path: &str, file: &Fields) -> FileResult {
        FileResult {
            path: path.into(),
            line: None,
            outcome: Report::outcome(&self.waiting_for),
            change: Some(self.change),
            says: Some(file.summary()),
            id: self.memory.clone(),
            proposal: self.proposal.clone(),
            detail: self.waiting_for.clone(),
        }
    }

    /// Returns the file's record after this change.
    pub fn recorded(self, before: ReportedFile, file: Fields) -> ReportedFile {
        let is_still_retired = self.change == FileChange::Restores && self.waiting_for.is_some();
        ReportedFile {
            words: Some(file.content_hash()),
            said: Some(file),
            said_before: self.base,
            is_refused: false,
            is_unseen: self.is_unseen,
            memory_id: self.memory,
            version: self.version,
            proposal_id: self.proposal,
            retiring_version: if is_still_retired { before.retiring_version } else { None },
            ..before
        }
    }
}

impl Report {
    /// Returns what `state` waits for, if the merge casts no vote for it.
    pub(super) fn waits_for(&self, state: &State, doubt: Option<Doubt>) -> Option<String> {
        let is_flagged = state.is_live() && state.reads_like_an_order();
        let doubt = if is_flagged { Some(Doubt::Flagged) } else { doubt };
        match doubt {
            Some(doubt) => Some(format!("{A_REVIEWER}, since {doubt}")),
            None if self.project.confirm_on_merge => None,
            None => Some(A_REVIEWER.into()),
        }
    }

    /// Casts the merge's vote for a draft, if it says nothing that `file` does not show.
    pub(super) async fn confirm(
        &mut self,
        changes: &mut Changes<'_>,
        change: FileChange,
        draft: WholeMemory,
        file: &Fields,
        mut doubt: Option<Doubt>,
    ) -> Result<Taken> {
        if file.expires_at.is_some_and(|end| end <= changes.tx.now()) {
            return Err(Error::invalid("Its `expires_at` has passed."));
        }
        let is_unseen = doubt.is_some_and(Doubt::is_about_the_diff);
        let taken = Taken { is_unseen, ..Taken::of(change, &draft, file) };
        if taken.version.is_none() {
            doubt = Some(Doubt::ChangedOnServer);
        }
        if draft.version > 1 && changes.tx.reported_files().was_ever_confirmed(&draft.id).await? {
            doubt = Some(Doubt::SentBack);
        }
        if let Some(waiting_for) = self.waits_for(&draft.state, doubt) {
            return Ok(Taken { waiting_for: Some(waiting_for), ..taken });
        }
        // A vote for a draft is also one for what it supersedes, which the diff must show as deleted.
        for linked in changes.tx.proposals().linked_to(&draft.id).await? {
            let mut is_shown = true;
            for old in linked.existing() {
                is_shown &= self.deletes_file_of(changes, old).await?;
            }
            if !is_shown {
                changes.tx.proposals().unlink(&linked.id).await?;
            }
        }
        let reviewed = review::decide(changes, draft, Status::Confirmed, None).await?;
        self.replaced.extend(reviewed.superseded);
        let version = Some(reviewed.memory.version);
        Ok(Taken { version, waiting_for: reviewed.waiting_for, ..taken })
    }

    /// Proposes a change to one memory, and casts the merge's vote if it has one.
    pub(super) async fn propose(
        &self,
        changes: &mut Changes<'_>,
        change: FileChange,
        change_set: ChangeSet,
        file: &Fields,
        doubt: Option<Doubt>,
    ) -> Result<Taken> {
        let step = &change_set.steps[0];
        rejections::require_none_rejected(&mut changes.tx, &change_set).await?;
        let merge_note = changes.merge_note();
        let evidence = merge_note.as_deref();
        let justification = Justification { evidence, ..Justification::default() };
        let proposal = changes.propose(&change_set, justification, BlockedBy::AnyRejection).await?;
        let mut waiting_for = self.waits_for(&step.after, doubt);
        if waiting_for.is_none() {
            let decided = proposals::decide_proposal(changes, &proposal.id, Ruling::Approved, None);
            waiting_for = decided.await?.waiting_for;
        }
        let memory = changes.tx.memories().get(&step.id).await?;
        let is_unseen = doubt.is_some_and(Doubt::is_about_the_diff);
        Ok(Taken {
            proposal: Some(proposal.id),
            waiting_for,
            is_unseen,
            ..Taken::of(change, &memory, file)
        })
    }
}
