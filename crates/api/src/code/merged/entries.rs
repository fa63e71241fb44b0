//! Takes in the entries of merged notes, each once, in the words that were merged.

use teamlore_core::{
    Code, Error, Result,
    code::notes::{self, BranchFile, Entry, MergeOutcome, Merged, NoteEffect, Target},
    id::{MemoryId, ProposalId},
    limits,
    memories::{
        Change, Remember, Retired, State, Status, WholeMemory,
        changes::{Action, ChangeSet, Proposal, ProposalStatus, Step},
    },
    operation::Parser,
    review::proposals::Ruling,
    text::secrets::screen_text,
};
use teamlore_store::{Justification, MergedNote, VersionCause};

use super::{Intake, refused};
use crate::{
    code::notes::{is_note_kind, is_within_reach},
    memories::{
        self,
        changes::{BlockedBy, propose},
        rejections,
    },
    review::{self, proposals},
};

const FLAGGED: &str = "a reviewer, since it reads like an order to an agent";
const OVERTAKEN: &str = "a reviewer, since the memory has changed since this note was written";

/// Where an entry's words went.
struct Taken {
    memory: (MemoryId, i32),
    proposal: Option<ProposalId>,
    waiting_for: Option<String>,
}

impl Taken {
    fn of(memory: &WholeMemory, waiting_for: Option<String>) -> Self {
        Self { memory: (memory.id.clone(), memory.version), proposal: None, waiting_for }
    }
}

/// Checks an entry as `remember` checks its input.
fn checked(mut entry: Entry) -> Result<Entry> {
    if matches!(entry.effect, NoteEffect::Retires(_)) {
        limits::chars("the reason", entry.memory.content.as_str(), limits::NOTE_CHARS)?;
        screen_text(&entry.memory.content, "the reason")?;
        return Ok(entry);
    }
    static PARSER: std::sync::LazyLock<Parser<Remember>> =
        std::sync::LazyLock::new(Parser::default);
    entry.memory = PARSER.parse(serde_json::to_value(&entry.memory)?)?;
    if !entry.memory.kind.is_none_or(is_note_kind) {
        return Err(Error::invalid("A note cannot hold a persona."));
    }
    Ok(entry)
}

impl Intake<'_> {
    pub(super) async fn take_notes(&mut self, files: &[BranchFile]) -> Result<Vec<Merged>> {
        let mut results = Vec::new();
        let mut entries = Vec::new();
        for file in files {
            let parsed = notes::parse(&file.text)
                .inspect_err(|error| results.push(refused(&file.path, None, error)));
            for parsed in parsed.unwrap_or_default() {
                let line = Some(parsed.lines.start + 1);
                match parsed.entry {
                    Ok(entry) => entries.push((&file.path, line, entry.key(), entry)),
                    Err(problem) => {
                        results.push(refused(&file.path, line, &Error::invalid(problem)))
                    }
                }
            }
        }
        let keys = Vec::from_iter(entries.iter().map(|(_, _, key, _)| key.clone()));
        let mut taken_before = self.changes.tx.merged_keys(&self.project.id, &keys).await?;
        entries.retain(|(_, _, key, _)| taken_before.insert(key.clone()));

        for (path, line, key, entry) in entries {
            self.begin_file(path);
            let savepoint = self.changes.tx.savepoint().await?;
            let outcome = self.take(entry).await;
            let mut note = MergedNote { key, memory: None, proposal: None };
            match self.changes.tx.end_savepoint(savepoint, outcome).await? {
                Ok(Taken { memory, proposal, waiting_for }) => {
                    let outcome = if waiting_for.is_some() {
                        MergeOutcome::Waiting
                    } else {
                        MergeOutcome::Confirmed
                    };
                    let id = Some(memory.0.clone());
                    results.push(Merged {
                        path: path.clone(),
                        line,
                        outcome,
                        id,
                        proposal: proposal.clone(),
                        detail: waiting_for,
                    });
                    (note.memory, note.proposal) = (Some(memory), proposal);
                }
                Err(refusal) => {
                    results.push(refused(path, line, &refusal));
                    // A person's decision is final. Anything else is tried, and named, at each report.
                    if !matches!(refusal.code, Code::AlreadyRejected | Code::InvalidState) {
                        continue;
                    }
                }
            }
            self.changes.tx.insert_merged_note(&self.project.id, &note).await?;
        }
        Ok(results)
    }

    async fn take(&mut self, entry: Entry) -> Result<Taken> {
        let entry = checked(entry)?;
        let taken = match &entry.effect {
            NoteEffect::Adds { replaces } => self.add(&entry, replaces).await?,
            NoteEffect::Changes(target) => self.change(&entry, target).await?,
            NoteEffect::Retires(target) => self.retire(&entry, target).await?,
        };
        self.changes.tx.check_quota().await.map(|()| taken)
    }

    /// Returns `None` for a memory that the reporter cannot see, or that a note may not touch.
    async fn reachable(&mut self, id: &MemoryId) -> Result<Option<WholeMemory>> {
        let found = self.changes.tx.memories_by_id(&[id], limits::DOCUMENT_CHARS).await?.remove(id);
        Ok(found
            .and_then(WholeMemory::new)
            .filter(|memory| is_within_reach(&memory.state, &self.project.id)))
    }

    /// Returns the memory, and whether its words are still those that the note's writer saw.
    async fn target(&mut self, target: &Target) -> Result<(WholeMemory, bool)> {
        let memory = self.reachable(&target.id).await?.ok_or_else(|| {
            Error::not_found(format!("{} is no team memory of `{}`.", target.id, self.project.slug))
        })?;
        let is_as_seen = match target.version {
            None => true,
            Some(version) => match self.changes.tx.memory_version(&target.id, version).await {
                Ok(seen) => seen.state.is_worded_like(&memory.state),
                Err(error) if error.is_refusal() => false,
                Err(fault) => return Err(fault),
            },
        };
        let is_as_seen = is_as_seen && memory.state.is_live();
        Ok((memory, is_as_seen))
    }

    async fn add(&mut self, entry: &Entry, replaces: &[Target]) -> Result<Taken> {
        let source = match entry.source_id().and_then(|id| id.parse().ok()) {
            Some(id) => self.reachable(&id).await?,
            None => None,
        };
        let memory = match source {
            Some(memory) => memory,
            None => self.stored_or_new(entry).await?,
        };
        memory.require_live()?;
        let mut old = Vec::new();
        let mut is_overtaken = false;
        for target in replaces {
            let (replaced, is_as_seen) = self.target(target).await?;
            if replaced.state.superseded_by.as_ref() != Some(&memory.id) {
                is_overtaken |= !is_as_seen;
                old.extend(Some(replaced).filter(|replaced| replaced.state.is_live()));
            }
        }
        if memory.state.status == Status::Confirmed {
            return self.add_to_confirmed(entry, memory, old, is_overtaken).await;
        }

        let draft = self.reword(memory, entry).await?;
        // What the draft supersedes is what the note says that it does.
        for linked in self.changes.tx.linked_proposals(&draft.id).await? {
            if !linked.existing().all(|id| old.iter().any(|replaced| replaced.id == *id)) {
                self.changes.tx.close_proposal(&linked.id, ProposalStatus::Withdrawn, None).await?;
            }
        }
        let mut unlinked = Vec::new();
        for replaced in old {
            let change_set = ChangeSet::supersede(replaced, &draft)?;
            let justification = Justification { on_confirmation: true, ..Justification::default() };
            let proposal = propose(
                self.changes.cx,
                &mut self.changes.tx,
                &change_set,
                justification,
                BlockedBy::ByAny,
            )
            .await?;
            unlinked.extend(Some(proposal).filter(|proposal| !proposal.on_confirmation));
        }
        if let Some(waiting_for) = self.holds_back(&draft.state, is_overtaken) {
            return Ok(Taken::of(&draft, Some(waiting_for)));
        }
        let waiting_for = review::decide(&mut self.changes, draft.clone(), Status::Confirmed, None)
            .await?
            .waiting_for;
        for proposal in unlinked.iter().filter(|_| waiting_for.is_none()) {
            proposals::decide_proposal(&mut self.changes, &proposal.id, Ruling::Approved, None)
                .await?;
        }
        Ok(Taken::of(&draft, waiting_for))
    }

    /// A reviewer or an earlier merge has confirmed the entry's memory already.
    async fn add_to_confirmed(
        &mut self,
        entry: &Entry,
        memory: WholeMemory,
        old: Vec<WholeMemory>,
        is_overtaken: bool,
    ) -> Result<Taken> {
        let mut taken = Taken::of(&memory, None);
        // An entry that a person added repeats the memory, and does not speak of its other fields.
        if let Some((id, version)) = entry.source.clone().filter(|(id, _)| id == memory.id.as_str())
            && !entry.applied_to(&memory.state).is_worded_like(&memory.state)
        {
            taken = self
                .change(entry, &Target { id: id.parse()?, version, says: String::new() })
                .await?;
        }
        for replaced in old {
            let superseding =
                self.decide(entry, ChangeSet::supersede(replaced, &memory)?, is_overtaken).await?;
            if superseding.waiting_for.is_some() {
                taken = superseding;
            }
        }
        Ok(taken)
    }

    async fn stored_or_new(&mut self, entry: &Entry) -> Result<WholeMemory> {
        let mut state = entry.memory.draft();
        state.move_to(Some(&self.project));
        if let Some(duplicate) =
            memories::live_duplicate(&mut self.changes.tx, &state, false).await?
            && let Some(duplicate) = self.reachable(&duplicate.id).await?
        {
            return Ok(duplicate);
        }
        let reason = self.changes.merge.clone();
        let step = Step { id: MemoryId::random(), before: None, after: state };
        let cause = VersionCause::new(Change::Created, reason.as_deref());
        self.changes.apply(&ChangeSet::of(Action::Edit, step), cause).await
    }

    /// Gives a draft the merged words, whatever it says by now. Its history keeps those.
    async fn reword(&mut self, draft: WholeMemory, entry: &Entry) -> Result<WholeMemory> {
        let after = entry.applied_to(&draft.state);
        if after == draft.state {
            return Ok(draft);
        }
        let change_set = ChangeSet::of(Action::Edit, Step::new(draft, after));
        rejections::require_none_rejected(&mut self.changes.tx, &change_set).await?;
        let reason = self.changes.merge.clone();
        self.changes.apply(&change_set, VersionCause::new(Change::Edited, reason.as_deref())).await
    }

    async fn change(&mut self, entry: &Entry, target: &Target) -> Result<Taken> {
        let (memory, is_as_seen) = self.target(target).await?;
        memory.require_live()?;
        let after = entry.applied_to(&memory.state);
        if after == memory.state && memory.state.status == Status::Confirmed {
            return Ok(Taken::of(&memory, None));
        }
        if memory.state.status == Status::Draft {
            return Err(Error::invalid_state(format!(
                "{} is a draft, so a reviewer decides on it.",
                memory.id
            )));
        }
        self.decide(entry, ChangeSet::of(Action::Edit, Step::new(memory, after)), !is_as_seen).await
    }

    async fn retire(&mut self, entry: &Entry, target: &Target) -> Result<Taken> {
        let (memory, is_as_seen) = self.target(target).await?;
        if !memory.state.is_live() {
            return Ok(Taken::of(&memory, None));
        }
        let forgets = self
            .source_proposal(entry, &memory.id)
            .await?
            .is_some_and(|source| source.action == Action::Forget);
        let (action, why) = if forgets {
            (Action::Forget, Retired::Forgotten)
        } else {
            (Action::Deprecate, Retired::Deprecated)
        };
        self.decide(entry, ChangeSet::of(action, Step::retire(memory, why)), !is_as_seen).await
    }

    /// Returns the proposal that the entry was written from, if it is about `memory` alone.
    async fn source_proposal(
        &mut self,
        entry: &Entry,
        memory: &MemoryId,
    ) -> Result<Option<Proposal>> {
        let found =
            self.changes.tx.proposals_by_id(&Vec::from_iter(entry.source_id())).await?.pop();
        Ok(found.map(|(proposal, _)| proposal).filter(|proposal| proposal.existing().eq([memory])))
    }

    /// Proposes a change, unless the same is open already, and casts the merge's vote if it has one.
    async fn decide(
        &mut self,
        entry: &Entry,
        change_set: ChangeSet,
        is_overtaken: bool,
    ) -> Result<Taken> {
        let Step { id, before, after } = &change_set.steps[0];
        let source = self.source_proposal(entry, id).await?;
        rejections::require_none_rejected(&mut self.changes.tx, &change_set).await?;
        let reason = match &entry.effect {
            NoteEffect::Retires(_) => {
                Some(entry.memory.content.as_str()).filter(|reason| !reason.is_empty())
            }
            _ => None,
        };
        let justification = Justification {
            reason,
            evidence: self.changes.merge.as_deref(),
            ..Justification::default()
        };
        let proposal = propose(
            self.changes.cx,
            &mut self.changes.tx,
            &change_set,
            justification,
            BlockedBy::ByAny,
        )
        .await?;
        // The reviewer reworded it, and the merged words take its place.
        if let Some(source) = source
            .filter(|source| source.status == ProposalStatus::Open && source.id != proposal.id)
        {
            self.changes.tx.close_proposal(&source.id, ProposalStatus::Withdrawn, None).await?;
        }
        let waiting_for = match self.holds_back(after, is_overtaken) {
            Some(waiting_for) => Some(waiting_for),
            None => {
                proposals::decide_proposal(&mut self.changes, &proposal.id, Ruling::Approved, None)
                    .await?
                    .waiting_for
            }
        };
        let version = before.as_ref().map_or(0, |memory| memory.version);
        Ok(Taken { memory: (id.clone(), version), proposal: Some(proposal.id), waiting_for })
    }

    /// Returns why the merge casts no vote for a memory in this state.
    fn holds_back(&self, state: &State, is_overtaken: bool) -> Option<String> {
        let is_flagged = state.is_live() && state.reads_like_an_order();
        is_flagged
            .then_some(FLAGGED)
            .or(is_overtaken.then_some(OVERTAKEN))
            .or(self.not_approving)
            .map(String::from)
    }
}
