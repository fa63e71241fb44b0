//! Turns one of a file's blocks into a memory, or brings the one that it became before up to date.

use teamlore_core::{
    Error, Result,
    access::Scope,
    id::MemoryId,
    memories::{
        Change, Memory, Retired, State, Status, WholeMemory,
        changes::{Action, ChangeSet, Changed, ProposalStatus, Step},
    },
    sources::{
        imports::{self, Imported, Item, Origin, Outcome, Why},
        skills,
    },
};
use teamlore_store::{Justification, SourceFile, Subject, VersionCause};

use crate::{
    memories::{self, IfRejected, changes::Changes, rejections::require_not_purged},
    review::edits,
};

pub(crate) struct FileImport<'a, 'cx> {
    pub changes: &'a mut Changes<'cx>,
    pub file: SourceFile,
    /// The file is one memory, rather than one for each block.
    pub is_whole: bool,
    /// False for a dry run.
    pub apply: bool,
    /// Whether to approve the changes too. A step may turn it off for the block in hand, and it is
    /// restored after that block.
    pub confirm: bool,
}

pub(super) fn skipped(row: Imported, why: Why, detail: impl ToString) -> Imported {
    Imported { outcome: Outcome::Skipped, why: Some(why), detail: Some(detail.to_string()), ..row }
}

/// Makes `row` a result about this memory.
pub(super) fn about(memory: &Memory, outcome: Outcome, row: Imported) -> Imported {
    Imported {
        outcome,
        id: Some(memory.id.clone()),
        status: Some(memory.state.status),
        kind: memory.state.kind,
        ..row
    }
}

/// Whether a memory holds nothing that whoever read the block has not seen.
fn says_only_the_block(memory: &State, block: &Item) -> bool {
    let stored = State { anchors: memory.chosen_anchors(), ..memory.clone() };
    // The source, the tags and the status are left out of the comparison.
    let read = State {
        anchors: block.state.chosen_anchors(),
        source_ref: memory.source_ref.clone(),
        tags: memory.tags.clone(),
        status: memory.status,
        ..block.state.clone()
    };
    stored == read
}

impl FileImport<'_, '_> {
    pub(super) async fn add(&mut self, item: &Item) -> Result<Imported> {
        let copies = self.changes.tx.memories().duplicates(&item.state).await?;
        // A rejection of these words under another heading says nothing about this block.
        let is_rejected = |copy: &Memory| copy.state.status == Status::Rejected;
        let is_this_block =
            |copy: &Memory| imports::is_under_the_same_heading(&copy.state, &item.state);
        let is_rejected_elsewhere = !self.is_whole
            && copies.iter().any(is_rejected)
            && !copies.iter().any(|copy| is_rejected(copy) && is_this_block(copy));
        let if_rejected = if is_rejected_elsewhere { IfRejected::Allow } else { IfRejected::Fail };
        let same = memories::live_duplicate(&mut self.changes.tx, &item.state, if_rejected).await?;
        let duplicate =
            same.into_iter().chain(copies).find(|copy| copy.state.is_live() && is_this_block(copy));
        let covers_its_files = |duplicate: &Memory| {
            duplicate.state.chosen_anchors().is_empty()
                || duplicate.state.chosen_anchors() == item.state.anchors
        };
        if let Some(duplicate) = duplicate.filter(covers_its_files) {
            let duplicate = self.changes.tx.memories().get(&duplicate.id).await?;
            if !item.in_marked_block && duplicate.state.chosen_anchors() == item.state.anchors {
                self.take_over(&duplicate, item).await?;
            }
            let duplicate = self.confirm_draft(duplicate, item).await?;
            let row = about(&duplicate, Outcome::Skipped, item.row());
            let detail = format!("{} has the same text.", duplicate.id);
            return Ok(skipped(row, Why::Duplicate, detail));
        }
        require_not_purged(&mut self.changes.tx, &item.state).await?;
        if !self.apply {
            return Ok(item.row());
        }
        let step = Step { id: MemoryId::random(), before: None, after: item.state.clone() };
        let created = VersionCause::new(Change::Created, None);
        let memory = self.changes.apply(&ChangeSet::of(Action::Edit, step), created).await?;
        if !item.in_marked_block {
            let origin = Origin::settled(memory.clone(), item);
            self.changes.tx.origins().save(&self.file, &origin).await?;
        }
        let memory = self.confirm_draft(memory, item).await?;
        Ok(about(&memory, Outcome::New, item.row()))
    }

    /// A block that has moved here from another file, or whose file was renamed, is followed here from now on.
    async fn take_over(&mut self, duplicate: &WholeMemory, item: &Item) -> Result<()> {
        // Whoever may move a memory to another file could have it retired with that file.
        let actor = &self.changes.cx.actor;
        let is_own_draft =
            duplicate.state.status == Status::Draft && duplicate.author.member == actor.member;
        let may_move = is_own_draft
            || duplicate.state.is_private()
            || actor.can(Scope::Review)
            || self.changes.is_merge();
        if !may_move {
            return Ok(());
        }
        let Some(earlier) = self.changes.tx.origins().elsewhere(&self.file, &duplicate.id).await?
        else {
            return Ok(());
        };
        self.withdraw(&earlier).await?;
        self.changes.tx.origins().save(&self.file, &Origin::settled(duplicate.clone(), item)).await
    }

    /// A SKILL.md that comes alone leaves the skill's other files as they are.
    pub(super) async fn keep_skill_files(&mut self, skill: &mut State) -> Result<()> {
        let origins = self.changes.tx.origins().in_file(&self.file).await?;
        let live = origins.iter().find(|origin| origin.memory.state.is_live());
        if let Some(Origin { memory, .. }) = live {
            let has_files = skills::copy_files(&memory.state, skill);
            if has_files && memory.state.status != Status::Confirmed {
                self.confirm = false;
            }
        }
        Ok(())
    }

    /// With `confirm`, approves a draft that says just what the block says.
    async fn confirm_draft(&mut self, memory: WholeMemory, item: &Item) -> Result<Memory> {
        if !self.confirm
            || memory.state.status != Status::Draft
            || memory.flagged
            || !says_only_the_block(&memory.state, item)
            || !memory.supersedes.is_empty()
            || self.has_merge_voted(Subject::Version(&memory)).await?
            || (self.changes.is_merge() && self.was_sent_back(&memory).await?)
        {
            return Ok(memory.into());
        }
        let memory = self.changes.read(&memory.id, None).await?;
        Ok(crate::review::decide(self.changes, memory, Status::Confirmed, None).await?.memory)
    }

    /// Whether a merge would approve over what a reviewer has done to the memory: an edit, or sending it back.
    pub(super) async fn would_undo_a_reviewer(&mut self, origin: &Origin) -> Result<bool> {
        if !self.changes.is_merge() {
            return Ok(false);
        }
        let now = imports::fingerprint(&origin.memory.state);
        let is_edited = origin.memory.version > 1
            && now != origin.fingerprint
            && Some(&now) != origin.proposed.as_ref();
        Ok(is_edited || self.was_sent_back(&origin.memory).await?)
    }

    async fn was_sent_back(&mut self, memory: &Memory) -> Result<bool> {
        Ok(memory.state.status == Status::Draft
            && memory.version > 1
            && self.changes.tx.reported_files().was_ever_confirmed(&memory.id).await?)
    }

    /// A file may change again, but merges vote once.
    async fn has_merge_voted(&mut self, subject: Subject<'_>) -> Result<bool> {
        if !self.changes.is_merge() {
            return Ok(false);
        }
        let votes = self.changes.tx.votes().list(subject).await?;
        Ok(votes.iter().any(|vote| vote.member == self.changes.cx.actor.member))
    }

    pub(super) async fn keep(&mut self, item: &Item, origin: Origin) -> Result<Imported> {
        let memory = origin.memory.clone();
        if memory.state.retired == Some(Retired::Forgotten) && origin.removed {
            let change_set = ChangeSet::of(Action::Restore, Step::restore(memory.clone()));
            let row = about(&memory, Outcome::Restored, item.row());
            let (row, _) = self.submit(change_set, "It is back in", row).await?;
            return Ok(row);
        }
        if let Err(gone) = memory.require_live() {
            return Ok(skipped(about(&memory, Outcome::Skipped, item.row()), Why::Rejected, gone));
        }
        self.withdraw(&origin).await?;
        let settled = Origin::settled(origin.memory, item);
        if origin.proposal.is_some() || origin.removed || origin.fingerprint != settled.fingerprint
        {
            self.changes.tx.origins().save(&self.file, &settled).await?;
        }
        let memory = self.confirm_draft(memory, item).await?;
        Ok(about(&memory, Outcome::Unchanged, item.row()))
    }

    pub(super) async fn edit(
        &mut self,
        item: &Item,
        origin: Origin,
        update: fn(&State, &State) -> State,
    ) -> Result<Imported> {
        let memory = origin.memory.clone();
        let row = about(&memory, Outcome::Edited, item.row());
        let settled = Origin::settled(memory.clone(), item);
        let after = update(&memory.state, &item.state);
        // Approving a draft's edit confirms all of it, also what its author has set outside the file.
        if memory.state.status == Status::Draft && !says_only_the_block(&after, item) {
            self.confirm = false;
        }
        if origin.proposed.as_ref() == Some(&settled.fingerprint)
            && let Some(row) = self.raised_before(&origin, row.clone()).await?
        {
            return Ok(row);
        }
        self.withdraw(&origin).await?;
        let (row, changed) = self.revise(memory, after, row).await?;
        let origin = match changed {
            Changed::Done(_) => settled,
            Changed::Proposed { proposal } => Origin {
                proposal: Some(proposal.id),
                proposed: Some(settled.fingerprint),
                removed: false,
                ..origin
            },
        };
        self.changes.tx.origins().save(&self.file, &origin).await?;
        Ok(row)
    }

    pub(super) async fn revise(
        &mut self,
        memory: WholeMemory,
        after: State,
        row: Imported,
    ) -> Result<(Imported, Changed)> {
        after.check()?;
        if after.content != memory.state.content {
            require_not_purged(&mut self.changes.tx, &after).await?;
        }
        let change_set = ChangeSet::of(Action::Edit, Step::new(memory, after));
        self.submit(change_set, "It was changed in", row).await
    }

    pub(super) async fn retire(
        &mut self,
        origin: Origin,
        why: &str,
        row: Imported,
    ) -> Result<Imported> {
        if origin.removed
            && let Some(row) = self.raised_before(&origin, row.clone()).await?
        {
            return Ok(row);
        }
        self.withdraw(&origin).await?;
        let change_set =
            ChangeSet::of(Action::Forget, Step::retire(origin.memory.clone(), Retired::Forgotten));
        let (row, changed) = self.submit(change_set, why, row).await?;
        let proposal = match changed {
            Changed::Done(_) => None,
            Changed::Proposed { proposal } => Some(proposal.id),
        };
        let origin = Origin { proposal, proposed: None, removed: true, ..origin };
        self.changes.tx.origins().save(&self.file, &origin).await?;
        Ok(row)
    }

    /// How the last import's proposal stands, unless it must be raised anew.
    async fn raised_before(&mut self, origin: &Origin, row: Imported) -> Result<Option<Imported>> {
        let Some(id) = &origin.proposal else { return Ok(None) };
        Ok(match self.changes.tx.proposals().status(id).await? {
            Some(ProposalStatus::Rejected) => {
                Some(skipped(row, Why::Rejected, format!("This change was rejected as {id}.")))
            }
            Some(ProposalStatus::Open) => {
                let proposal = self.changes.tx.proposals().get(id).await?;
                let approves = self.confirm
                    && !proposal.flagged
                    && !self.has_merge_voted(Subject::Proposal(id)).await?;
                let mut changed = Changed::Proposed { proposal: Box::new(proposal) };
                if approves {
                    changed = edits::approve(self.changes, changed).await?;
                }
                Some(self.with_change(&changed, row))
            }
            _ => None,
        })
    }

    /// Closes a proposal that the file no longer bears out.
    pub(super) async fn withdraw(&mut self, origin: &Origin) -> Result<()> {
        let Some(id) = &origin.proposal else { return Ok(()) };
        if self.changes.tx.proposals().status(id).await? != Some(ProposalStatus::Open) {
            return Ok(());
        }
        // What a merge proposed has made the memory stale. An older checkout must not take that back.
        let actor = &self.changes.cx.actor;
        if origin.memory.stale.is_some() && !self.changes.is_merge() && !actor.can(Scope::Review) {
            let author = self.changes.tx.proposals().get(id).await?.author;
            if author.is_none_or(|author| author.member != actor.member) {
                return Err(Error::invalid_state(format!(
                    "The default branch has changed this, which waits for a reviewer as {id}."
                )));
            }
        }
        self.changes.tx.proposals().close(id, ProposalStatus::Withdrawn, None).await
    }

    /// `why` is the start of the reason, and the file's path ends it.
    async fn submit(
        &mut self,
        change_set: ChangeSet,
        why: &str,
        row: Imported,
    ) -> Result<(Imported, Changed)> {
        let reason = format!("{why} {}.", self.file.path);
        let justification = Justification { reason: Some(&reason), ..Justification::default() };
        let approves = self.confirm && !change_set.steps[0].after.reads_like_an_order();
        // If a teammate imported the file first, its drafts are theirs.
        let mut changed = self.changes.submit_or_propose(change_set, justification).await?;
        // Retiring or restoring a draft needs no approval, and does not confirm it.
        if approves
            && (row.outcome == Outcome::Edited || matches!(changed, Changed::Proposed { .. }))
        {
            changed = edits::approve(self.changes, changed).await?;
        }
        Ok((self.with_change(&changed, row), changed))
    }

    fn with_change(&self, changed: &Changed, row: Imported) -> Imported {
        match changed {
            Changed::Done(memory) => about(memory, row.outcome, row),
            Changed::Proposed { proposal } => Imported {
                proposed: true,
                proposal: self.apply.then(|| proposal.id.clone()),
                ..row
            },
        }
    }
}
