//! The one path by which stored memories change: a change set is applied, or becomes a proposal.

use teamlore_core::{
    Code, Error, Result,
    access::{Holder, Scope},
    id::{MemoryId, ProposalId},
    memories::{
        GitHead, Status, WholeMemory,
        changes::{
            Action, CarriedOver, ChangeSet, Changed, Proposal, ProposalStatus, Route, Step,
            Verdict, carry_over,
        },
        links::{Link, LinkKind},
    },
    policy::Voters,
};
use teamlore_store::{Justification, OrgTx, Subject, VersionCause, WriteTx};

use super::{
    backlog,
    merge_authority::{Merge, MergeAuthority},
};
use crate::{
    app::{context::Context, threads::off_thread},
    memories::rejections,
    projects, report,
};

/// Which rejections keep an equal proposal from being raised again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum BlockedBy {
    AnyRejection,
    /// Only the rejection of a proposal that the caller raised.
    OwnRejection,
    /// A reviewer is approving it as they propose it.
    Nothing,
}

/// Raises a proposal, or returns the equal one that is open.
pub(crate) async fn propose(
    cx: &Context,
    tx: &mut OrgTx,
    change_set: &ChangeSet,
    justification: Justification<'_>,
    blocked_by: BlockedBy,
) -> Result<Proposal> {
    let earlier_proposals = tx.proposals().earlier(change_set).await?;
    let open = earlier_proposals.iter().find(|earlier| earlier.status == ProposalStatus::Open);
    if let Some(open) = open {
        return tx.proposals().get(&open.id).await;
    }
    let blocking = earlier_proposals
        .iter()
        .filter(|earlier| earlier.status == ProposalStatus::Rejected)
        .find(|rejected| match blocked_by {
            BlockedBy::AnyRejection => true,
            BlockedBy::OwnRejection => rejected.author_id.as_ref() == Some(&cx.actor.member),
            BlockedBy::Nothing => false,
        });
    if let Some(rejected) = blocking {
        let rejected = tx.proposals().get(&rejected.id).await?;
        let note = rejected.votes.last().and_then(|vote| vote.note.as_deref());
        let detail = format!(
            "The same change was rejected as {} ({}).",
            rejected.id,
            note.unwrap_or("no reason given")
        );
        return Err(Error::new(Code::AlreadyRejected, detail).with_current(&rejected));
    }
    tx.proposals().insert(change_set, justification).await
}

/// A transaction that holds the org's write lock, and changes memories for one caller.
pub(crate) struct Changes<'a> {
    pub cx: &'a Context,
    pub tx: WriteTx,
    /// A reviewer is typing the text, so an earlier rejection of it does not stand in the way.
    pub overrides_rejection: bool,
    /// The caller reports this merge, so their votes are the merge's.
    merge: Option<Merge>,
    /// Where in git these changes are made: the caller's checkout, or the merged commit.
    head: GitHead,
    /// Embedded and linked after the commit, when no connection is held.
    reworded: Vec<MemoryId>,
}

impl<'a> Changes<'a> {
    pub async fn begin(cx: &'a Context) -> Result<Self> {
        Ok(Self {
            cx,
            tx: cx.begin_write().await?,
            overrides_rejection: false,
            merge: None,
            head: cx.head.clone(),
            reworded: Vec::new(),
        })
    }

    /// Like [`Self::begin`], for a review decision, which the caller can then undo.
    pub async fn begin_decision(cx: &'a Context) -> Result<Self> {
        let mut changes = Self::begin(cx).await?;
        if cx.actor.can(Scope::Review) {
            changes.start_journal();
        }
        Ok(changes)
    }

    fn start_journal(&mut self) {
        self.tx.start_journal(self.cx.bulk_decision.as_deref());
    }

    /// From here on, votes and new memories are those of the merge of this file.
    pub fn act_as_merge(&mut self, authority: &MergeAuthority, path: &str) {
        self.merge = Some(authority.for_file(path));
        self.head = GitHead { branch: None, commit: authority.commit().map(String::from) };
    }

    pub fn is_merge(&self) -> bool {
        self.merge.is_some()
    }

    /// Names the commit and the file, if these changes are a merge's.
    pub fn merge_note(&self) -> Option<String> {
        self.merge.as_ref().map(|merge| merge.note().into())
    }

    /// A memory that the caller may write to, at the `version` they read if they name one.
    pub async fn read(
        &mut self,
        id: &MemoryId,
        version: impl Into<Option<i32>>,
    ) -> Result<WholeMemory> {
        let memory = self.tx.memories().get(id).await?;
        if memory.author.credential.as_ref() != Some(&self.cx.actor.credential) {
            // Replies and refusals show the memory.
            self.cx.actor.require(Scope::Read)?;
        }
        projects::require_writable(self.cx, &mut self.tx, memory.state.project_id.as_ref()).await?;
        memory.require_version(version.into().unwrap_or(memory.version))?;
        Ok(memory)
    }

    pub async fn read_live(
        &mut self,
        id: &MemoryId,
        version: impl Into<Option<i32>>,
    ) -> Result<WholeMemory> {
        let memory = self.read(id, version).await?;
        memory.require_live()?;
        Ok(memory)
    }

    pub async fn require_writable(&mut self, change_set: &ChangeSet) -> Result<()> {
        for project in change_set.projects() {
            projects::require_writable(self.cx, &mut self.tx, project).await?;
        }
        Ok(())
    }

    /// Casts the caller's vote, and returns all who now hold that verdict.
    pub async fn vote(
        &mut self,
        subject: Subject<'_>,
        verdict: Verdict,
        note: Option<&str>,
    ) -> Result<Voters> {
        // Whatever a vote leads to can be undone, by whichever operation it was cast.
        if !self.is_merge() {
            self.start_journal();
        }
        let note = self.merge.as_ref().map(Merge::note).or(note);
        self.tx.votes().cast(subject, verdict, note, self.merge.is_some()).await
    }

    /// Returns whether [`Self::require_writable`] would pass.
    pub async fn is_writable(&mut self, change_set: &ChangeSet) -> Result<bool> {
        for id in change_set.projects() {
            let project = match id {
                Some(id) => Some(self.tx.projects().get(id).await?),
                None => None,
            };
            if projects::require_open(self.cx, project.as_ref()).is_err() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Raises a proposal, or returns the equal one that is open.
    pub async fn propose(
        &mut self,
        change_set: &ChangeSet,
        justification: Justification<'_>,
        blocked_by: BlockedBy,
    ) -> Result<Proposal> {
        let justification = Justification { branch: self.head.branch.as_deref(), ..justification };
        propose(self.cx, &mut self.tx, change_set, justification, blocked_by).await
    }

    /// Applies a change set, or proposes it if it needs review.
    pub async fn submit(
        &mut self,
        change_set: ChangeSet,
        justification: Justification<'_>,
        blocked_by: BlockedBy,
    ) -> Result<Changed> {
        let route = change_set.route(&self.cx.actor)?;
        self.submit_by(route, change_set, justification, blocked_by).await
    }

    /// Like [`Self::submit`], but proposes what the caller may not change directly instead of
    /// refusing it.
    pub async fn submit_or_propose(
        &mut self,
        change_set: ChangeSet,
        justification: Justification<'_>,
    ) -> Result<Changed> {
        let route = change_set.route(&self.cx.actor).unwrap_or(Route::Proposal);
        self.submit_by(route, change_set, justification, BlockedBy::AnyRejection).await
    }

    async fn submit_by(
        &mut self,
        route: Route,
        mut change_set: ChangeSet,
        justification: Justification<'_>,
        blocked_by: BlockedBy,
    ) -> Result<Changed> {
        self.require_writable(&change_set).await?;
        if !self.overrides_rejection {
            rejections::require_none_rejected(&mut self.tx, &change_set).await?;
        }
        if route == Route::Proposal {
            let proposal = self.propose(&change_set, justification, blocked_by).await?;
            return Ok(Changed::Proposed { proposal: Box::new(proposal) });
        }
        if self.cx.actor.holder == Holder::Agent
            && matches!(change_set.action, Action::Edit | Action::Revert | Action::Unmerge)
        {
            // Only its owner, in person, vouches for the new words of a private memory.
            change_set.steps[0].after.status = Status::Draft;
        }
        let cause = VersionCause::new(change_set.action.change(), justification.reason);
        let memory = self.apply(&change_set, cause).await?;
        Ok(Changed::Done(Box::new(memory.into())))
    }

    /// Submits a change set as the whole of a request.
    pub async fn finish(
        mut self,
        change_set: ChangeSet,
        justification: Justification<'_>,
    ) -> Result<Changed> {
        let changed = self.submit(change_set, justification, BlockedBy::AnyRejection).await?;
        self.commit_with(changed).await
    }

    /// Carries out a change set that is allowed or approved, and returns its first memory.
    pub async fn apply(
        &mut self,
        change_set: &ChangeSet,
        cause: VersionCause<'_>,
    ) -> Result<WholeMemory> {
        let mut saved = Vec::new();
        for step in &change_set.steps {
            saved.push(self.save(step, cause).await?);
            self.link_to_successor(change_set.action, step).await?;
        }
        if matches!(change_set.action, Action::Edit | Action::Revert)
            && let Some(before) = &change_set.steps[0].before
        {
            self.carry_edits_over(before, cause.proposal).await?;
        }
        Ok(saved.swap_remove(0))
    }

    /// Keeps members' other edits of `before` in the queue, as edits of its new version.
    async fn carry_edits_over(
        &mut self,
        before: &WholeMemory,
        approved: Option<&ProposalId>,
    ) -> Result<()> {
        if before.state.status != Status::Confirmed {
            return Ok(());
        }
        for proposal in self.tx.proposals().for_version(&before.id, before.version).await? {
            if proposal.action != Action::Edit
                || proposal.author.is_none()
                || Some(&proposal.id) == approved
            {
                continue;
            }
            let mut change_set = self.tx.proposals().change_set_of(&proposal.id).await?;
            let [Step { before: Some(current), after, .. }] = &mut change_set.steps[..] else {
                continue;
            };
            let base = before.state.clone();
            let latest = current.state.clone();
            let proposed = after.clone();
            let CarriedOver { state, has_overlap } =
                off_thread(move |_| carry_over(&base, &latest, &proposed)).await??;
            if state == current.state || state.check().is_err() {
                continue;
            }
            if !state.is_worded_like(after) || has_overlap {
                self.tx.proposals().void_votes(&proposal.id).await?;
            }
            *after = state;
            let has_overlap = has_overlap || proposal.has_overlap;
            self.tx.proposals().rebase(&proposal.id, &change_set, has_overlap).await?;
            self.tx.proposals().mark_carried_over(&proposal.id).await?;
        }
        Ok(())
    }

    /// Saves one step, and nothing that follows from it.
    pub async fn save(&mut self, step: &Step, cause: VersionCause<'_>) -> Result<WholeMemory> {
        let Step { id, before, after } = step;
        let passages = match before {
            Some(before) if after.is_indexed_like(&before.state) => None,
            _ => Some(self.cx.indexer().split(after).await?),
        };
        let Some(stored) = before else {
            let cause = VersionCause { learned_at: cause.learned_at.or(Some(&self.head)), ..cause };
            let memory =
                self.tx.memories().insert(id, after, &passages.unwrap_or_default(), cause).await?;
            self.relink(id).await?;
            return Ok(memory);
        };
        let before = &stored.state;
        let changes_meaning = after.content != before.content
            || after.title != before.title
            || after.kind != before.kind
            || after.project_id != before.project_id;
        let changes_visibility = after.visibility != before.visibility;
        if changes_meaning {
            self.tx.links().drop_inferred(id).await?;
        }
        if changes_visibility {
            self.tx.links().drop_notes(id).await?;
        }
        if after.is_live() && (changes_meaning || changes_visibility || !before.is_live()) {
            self.relink(id).await?;
        }
        self.tx.save_memory(stored, after, passages.as_deref(), cause).await
    }

    async fn relink(&mut self, id: &MemoryId) -> Result<()> {
        self.reworded.push(id.clone());
        self.tx.links().queue_for_linking(id).await
    }

    pub async fn link_to_successor(&mut self, action: Action, step: &Step) -> Result<()> {
        let now = self.tx.now();
        let earlier = step.before.as_ref().and_then(|memory| memory.state.superseded_by.as_ref());
        match (earlier, &step.after.superseded_by) {
            (None, Some(successor)) => {
                let kind = if action == Action::Merge {
                    LinkKind::DerivedFrom
                } else {
                    LinkKind::Supersedes
                };
                self.tx.links().insert(&Link::new(successor, kind, &step.id, now)).await
            }
            // A `derived_from` link stays: the merged text did come from it.
            (Some(successor), None) => {
                let link = Link::new(successor, LinkKind::Supersedes, &step.id, now);
                self.tx.links().delete(&link).await
            }
            _ => Ok(()),
        }
    }

    pub async fn commit(self) -> Result<()> {
        let cx = self.cx;
        let reworded = self.commit_only().await?;
        catch_up(cx, &reworded).await;
        Ok(())
    }

    /// Commits without embedding or linking. Returns the memories that [`catch_up`] should get.
    pub async fn commit_only(self) -> Result<Vec<MemoryId>> {
        if self.merge.as_ref().is_some_and(Merge::is_preview) {
            return Err(Error::internal("a preview must not be committed"));
        }
        self.tx.commit().await?;
        Ok(self.reworded)
    }

    /// Commits, and adds to `changed` the conflicts that its new words turn out to have.
    pub async fn commit_with(self, mut changed: Changed) -> Result<Changed> {
        let cx = self.cx;
        let any_reworded = !self.reworded.is_empty();
        self.commit().await?;
        if any_reworded && let Changed::Done(memory) = &mut changed {
            let linked = cx.begin().await?.memories().get(&memory.id).await?;
            memory.conflicts_with = linked.conflicts_with.clone();
        }
        Ok(changed)
    }
}

/// Embeds and links reworded memories. The background does the same later if this fails.
pub(crate) async fn catch_up(cx: &Context, reworded: &[MemoryId]) {
    if let Err(error) = backlog::catch_up(&cx.app, cx.actor.org, reworded).await {
        report(error);
    }
}

pub(crate) fn justification<'a>(
    reason: &'a Option<String>,
    evidence: &'a Option<String>,
) -> Justification<'a> {
    Justification {
        reason: reason.as_deref(),
        evidence: evidence.as_deref(),
        ..Justification::default()
    }
}
