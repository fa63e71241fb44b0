//! Goes through a file's blocks, and the memories whose blocks are gone. It can pause between any two.

use std::{collections::VecDeque, time::Instant};

use teamlore_core::{
    Code, Result,
    memories::{State, Status},
    sources::imports::{self, Imported, Item, Match, Origin, Outcome, Why},
};
use teamlore_store::Savepoint;

use super::applying::{FileImport, about, skipped};

/// What is left to do for a file, and what has become of the rest.
pub(crate) struct Work<'a> {
    items: &'a [Item],
    /// The blocks, each with the memory that it became before.
    blocks: VecDeque<(&'a Item, Option<(Match, Origin)>)>,
    /// The memories whose blocks are gone.
    unmatched: VecDeque<Origin>,
    /// The file's memories that a reviewer has rejected.
    rejected: Vec<State>,
    /// The write lock has been released since the origins were read.
    was_paused: bool,
    pub results: Vec<Imported>,
}

impl FileImport<'_, '_> {
    /// Ends one block's work. If it was refused, none of it stays, and the other blocks go on.
    async fn end_block(
        &mut self,
        savepoint: Savepoint,
        mut outcome: Result<Imported>,
        row: Imported,
    ) -> Result<Imported> {
        // Undoing an import takes back its approvals, and leaves its drafts and proposals.
        self.changes.tx.pause_journal();
        let adds_a_memory = outcome
            .as_ref()
            .is_ok_and(|row| matches!(row.outcome, Outcome::New | Outcome::Restored));
        if adds_a_memory && let Err(error) = self.changes.tx.check_quota().await {
            outcome = Err(error);
        }
        Ok(match self.changes.tx.end_savepoint(savepoint, outcome).await? {
            Ok(imported) => imported,
            Err(refusal) if refusal.code == Code::AlreadyRejected => {
                skipped(row, Why::Rejected, refusal)
            }
            Err(refusal) => skipped(row, Why::Invalid, refusal),
        })
    }

    /// Imports all of a file in the present transaction.
    pub async fn run(&mut self, items: &[Item]) -> Result<Vec<Imported>> {
        let mut work = self.plan(items).await?;
        self.advance(&mut work, None).await?;
        Ok(work.results)
    }

    pub async fn plan<'a>(&mut self, items: &'a [Item]) -> Result<Work<'a>> {
        let origins = self.changes.tx.origins().in_file(&self.file).await?;
        let matches = imports::pair(items, &origins, self.is_whole);
        let states = origins.iter().map(|origin| &origin.memory.state);
        let rejected = states.filter(|state| state.status == Status::Rejected).cloned().collect();
        // Each block takes its origin out of this list, which leaves the origins that have no block.
        let mut origins: Vec<Option<Origin>> = origins.into_iter().map(Some).collect();
        let mut blocks = VecDeque::new();
        for (item, found) in items.iter().zip(matches) {
            if let Some(found) = found
                && let Some(origin) = origins[found.origin()].take()
            {
                blocks.push_back((item, Some((found, origin))));
            } else {
                blocks.push_back((item, None));
            }
        }
        let unmatched = origins.into_iter().flatten().collect();
        Ok(Work { items, blocks, unmatched, rejected, was_paused: false, results: Vec::new() })
    }

    /// Works until `deadline`, and returns whether all is done.
    pub async fn advance(
        &mut self,
        work: &mut Work<'_>,
        deadline: Option<Instant>,
    ) -> Result<bool> {
        loop {
            if let Some((item, mut matched)) = work.blocks.pop_front() {
                if let Some((found, origin)) = matched.take() {
                    matched = self.up_to_date(origin, work).await?.map(|origin| (found, origin));
                }
                work.results.push(self.import_block(item, matched, &work.rejected).await?);
            } else if let Some(origin) = work.unmatched.pop_front()
                && let Some(origin) = self.up_to_date(origin, work).await?
                && origin.memory.state.is_live()
            {
                work.results.extend(self.retire_unmatched(origin, work.items).await?);
            }
            let is_done = work.blocks.is_empty() && work.unmatched.is_empty();
            if is_done || deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                work.was_paused = true;
                return Ok(is_done);
            }
        }
    }

    /// Reads an origin again if another writer may have changed it. Returns `None` if it is gone.
    async fn up_to_date(&mut self, origin: Origin, work: &Work<'_>) -> Result<Option<Origin>> {
        if work.was_paused {
            self.changes.tx.origins().find(&self.file, &origin.memory.id).await
        } else {
            Ok(Some(origin))
        }
    }

    async fn import_block(
        &mut self,
        item: &Item,
        matched: Option<(Match, Origin)>,
        rejected: &[State],
    ) -> Result<Imported> {
        let confirm_for_file = self.confirm;
        // A list with an item that was once rejected is for a reviewer to judge.
        if self.confirm && rejected.iter().any(|part| imports::is_part_of(part, &item.state)) {
            self.confirm = false;
        }
        if let Some((_, origin)) = &matched
            && self.would_undo_a_reviewer(origin).await?
        {
            self.confirm = false;
        }
        let savepoint = self.changes.tx.savepoint().await?;
        let result = match (&item.exported, matched) {
            (Some(entry), _) => self.entry(item, entry).await,
            _ if item.skip.is_some() => Ok(item.row()),
            (_, None) => self.add(item).await,
            (_, Some((Match::Same(_), origin))) => self.keep(item, origin).await,
            (_, Some((Match::Retitled(_), origin))) => {
                self.edit(item, origin, imports::retitled).await
            }
            (_, Some((Match::Changed(_), origin))) => {
                self.edit(item, origin, imports::updated).await
            }
        };
        self.confirm = confirm_for_file;
        self.end_block(savepoint, result, item.row()).await
    }

    async fn retire_unmatched(
        &mut self,
        origin: Origin,
        items: &[Item],
    ) -> Result<Option<Imported>> {
        if items.iter().flat_map(|item| &item.exported).any(|entry| entry.id == origin.memory.id) {
            // Its text has moved into the marked block, which follows the memory from now on.
            self.withdraw(&origin).await?;
            self.changes.tx.origins().delete(&origin.memory.id).await?;
            return Ok(None);
        }
        let row = Imported::of(&origin.memory.state, Outcome::Retired);
        let row = about(&origin.memory, Outcome::Retired, row);
        let savepoint = self.changes.tx.savepoint().await?;
        let is_joined = items.iter().any(|item| {
            item.skip.is_none() && imports::is_part_of(&origin.memory.state, &item.state)
        });
        let why =
            if is_joined { "It is now part of a longer memory from" } else { "It is gone from" };
        let confirm_for_file = self.confirm;
        if self.would_undo_a_reviewer(&origin).await? {
            self.confirm = false;
        }
        let result = self.retire(origin, why, row.clone()).await;
        self.confirm = confirm_for_file;
        self.end_block(savepoint, result, row).await.map(Some)
    }
}
