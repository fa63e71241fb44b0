//! Proposals: a change set, kept until reviewers decide on it.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use sqlx::types::Json;
use teamlore_core::{
    Error, Result,
    activity::events::EventKind,
    id::{MemberId, MemoryId, OrgId, ProjectId, ProposalId},
    memories::{
        ProjectScope, State,
        changes::{Action, ChangeSet, Proposal, ProposalStatus, Step, StoredState},
    },
    page::{Page, PageRequest},
};
use tokio::task::spawn_blocking;
use tracing::instrument;

use crate::{
    Effect, OrgTx,
    db::{
        events::NewEvent,
        query::{Order, Sql},
        rows::from_columns,
        subject::subject,
    },
    memories::{filter::author, history::votes_where},
};

/// Why a change set is proposed, and by whom.
#[derive(Clone, Copy, Debug, Default)]
pub struct Justification<'a> {
    pub reason: Option<&'a str>,
    pub evidence: Option<&'a str>,
    /// The git branch that the proposer is on.
    pub branch: Option<&'a str>,
    pub by_curator: bool,
    /// Confirming the successor approves the proposal too.
    pub on_confirmation: bool,
}

/// An earlier proposal of the same change set.
#[derive(Debug)]
pub struct EarlierProposal {
    pub id: ProposalId,
    pub status: ProposalStatus,
    pub author_id: Option<MemberId>,
}

#[derive(Debug, Serialize, Deserialize)]
struct StoredStep {
    id: MemoryId,
    creates: bool,
    state: StoredState,
}

/// A change set as the columns of `proposals` hold it.
struct Columns<'a> {
    memory_ids: Vec<&'a MemoryId>,
    versions: Vec<Option<i32>>,
    /// As text, since jsonb would reorder a memory's attributes.
    steps: String,
    targets: String,
}

impl<'a> Columns<'a> {
    async fn of(change_set: &'a ChangeSet) -> Result<Self> {
        let named = change_set.memories().map(|memory| (&memory.id, Some(memory.version)));
        // The successor comes last, with no version.
        let successor = change_set.successor().map(|id| (id, None));
        let (memory_ids, versions) = named.chain(successor).unzip();
        let stored = |step: &Step| StoredStep {
            id: step.id.clone(),
            creates: step.before.is_none(),
            state: step.after.clone().into(),
        };
        let steps = serde_json::to_string(&Vec::from_iter(change_set.steps.iter().map(stored)))?;
        // A document's diff takes too long for an async thread.
        let compared = change_set.clone();
        let targets = spawn_blocking(move || compared.targets()).await.map_err(Error::internal)?;
        Ok(Self { memory_ids, versions, steps, targets: serde_json::to_string(&targets)? })
    }
}

from_columns!(Proposal {
    id,
    action,
    status,
    targets: json,
    successor,
    on_confirmation,
    reason,
    evidence,
    flagged,
    carried_over,
    has_overlap,
    author: nullable_json,
    votes: json,
    waiting_for: unset,
    created_at,
    decided_at,
});

impl Sql {
    /// Keeps the proposals `p` that name `memory`, if given. Unlike `@>`, this is tested before the slower policy.
    fn naming(&mut self, memory: Option<&MemoryId>) -> &mut Self {
        match memory {
            Some(id) => self.push(" AND ").push_bind(id).push(" = ANY (p.memory_ids)"),
            None => self,
        }
    }
}

fn select_proposals(org: OrgId) -> Sql {
    let author = author(["p.author_id", "p.author_credential", "p.author_client"]);
    let votes = votes_where("v.org_id = $1 AND v.proposal_id = p.id");
    let select = format!(
        "SELECT p.id, p.position, p.action, p.status_now AS status, p.targets, p.successor_id AS successor,
            p.on_confirmation, p.reason, p.evidence, p.flagged, p.carried_over, p.has_overlap, p.created_at,
            p.decided_at, {author} AS author, {votes} AS votes
        FROM proposals_now p"
    );
    Sql::new(org, select)
}

subject!(ProposalStore, OrgTx::proposals);

impl ProposalStore<'_> {
    #[instrument(level = "debug", skip_all)]
    pub async fn insert(
        &mut self,
        change_set: &ChangeSet,
        justification: Justification<'_>,
    ) -> Result<Proposal> {
        let id = ProposalId::random();
        let Columns { memory_ids, versions, steps, targets } = Columns::of(change_set).await?;

        let successor_wording = match change_set.successor() {
            Some(successor) if !justification.on_confirmation => {
                self.worded_version(successor).await?
            }
            _ => None,
        };
        let projects = Vec::from_iter(change_set.projects().into_iter().flatten());
        let mut live_states =
            change_set.steps.iter().map(|step| &step.after).filter(|state| state.is_live());
        let is_flagged = live_states.any(|state| state.reads_like_an_order());
        let private_memory = change_set.memories().find(|memory| memory.state.is_private());
        let only_for = private_memory.map(|memory| &memory.author.member);
        let (member, credential, client) = if justification.by_curator {
            (None, None, None)
        } else {
            (self.tx.member.clone(), self.tx.credential.clone(), self.tx.client.clone())
        };
        sqlx::query!(
            "INSERT INTO proposals (org_id, id, action, fingerprint, memory_ids, versions, project_ids,
                targets, steps, successor_id, on_confirmation, reason, evidence, flagged, author_id,
                author_credential, author_client, only_for, branch, successor_wording)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8::text::json, $9::text::json, $10, $11, $12, $13, $14, $15,
                $16, $17, $18, $19, $20)",
            self.tx.org.0,
            id as _,
            change_set.action as _,
            change_set.fingerprint()?,
            memory_ids as _,
            versions as _,
            projects as _,
            targets,
            steps,
            change_set.successor() as _,
            justification.on_confirmation,
            justification.reason,
            justification.evidence,
            is_flagged,
            member as _,
            credential as _,
            client,
            only_for as _,
            justification.branch,
            successor_wording
        )
        .execute(self.tx.db())
        .await?;
        let event = self.event_about(EventKind::ProposalCreated, &id).await?;
        self.tx.events.push(event);
        self.tx.note(Effect::Proposed { id: id.clone() });
        self.get(&id).await
    }

    /// Returns the version that gave a memory its present words.
    async fn worded_version(&mut self, memory: &MemoryId) -> Result<Option<i32>> {
        let version = sqlx::query_scalar!(
            "SELECT worded_version FROM memories WHERE org_id = $1 AND id = $2",
            self.tx.org.0,
            memory as _
        );
        Ok(version.fetch_optional(self.tx.db()).await?)
    }

    /// Makes a proposal open, with this change set in place of its own.
    #[instrument(level = "debug", skip_all)]
    pub async fn rebase(
        &mut self,
        id: &ProposalId,
        change_set: &ChangeSet,
        has_overlap: bool,
    ) -> Result<()> {
        self.note_for_undo(id).await?;
        let Columns { memory_ids, versions, steps, targets } = Columns::of(change_set).await?;
        let rebase = sqlx::query!(
            "UPDATE proposals
            SET status = 'open', decided_at = NULL, fingerprint = $3, memory_ids = $4, versions = $5,
                targets = $6::text::json, steps = $7::text::json, has_overlap = $8, flagged = flagged OR $9,
                project_ids = ARRAY(SELECT DISTINCT unnest(project_ids || $10))
            WHERE org_id = $1 AND id = $2",
            self.tx.org.0,
            id as _,
            change_set.fingerprint()?,
            memory_ids as _,
            versions as _,
            targets,
            steps,
            has_overlap,
            change_set.steps.iter().any(|step| step.after.reads_like_an_order()),
            Vec::from_iter(change_set.projects().into_iter().flatten()) as _
        );
        rebase.execute(self.tx.db()).await?;
        let event = self.event_about(EventKind::ProposalReopened, id).await?;
        self.tx.events.push(event);
        Ok(())
    }

    /// Records that a proposal now applies to words that its earlier readers have not seen.
    #[instrument(level = "debug", skip_all)]
    pub async fn mark_carried_over(&mut self, id: &ProposalId) -> Result<()> {
        let mark = sqlx::query!(
            "UPDATE proposals SET carried_over = true WHERE org_id = $1 AND id = $2",
            self.tx.org.0,
            id as _
        );
        mark.execute(self.tx.db()).await?;
        Ok(())
    }

    /// Stops the votes on a proposal from counting, since it now says something else.
    #[instrument(level = "debug", skip_all)]
    pub async fn void_votes(&mut self, id: &ProposalId) -> Result<()> {
        let void = sqlx::query!(
            "UPDATE votes SET undone = true WHERE org_id = $1 AND proposal_id = $2",
            self.tx.org.0,
            id as _
        );
        void.execute(self.tx.db()).await?;
        Ok(())
    }

    /// Returns the undecided proposals that were made for this version of a memory, even if it is past.
    #[instrument(level = "debug", skip_all)]
    pub async fn for_version(&mut self, id: &MemoryId, version: i32) -> Result<Vec<Proposal>> {
        let mut sql = select_proposals(self.tx.org);
        sql.in_org("p").naming(Some(id));
        sql.push(" AND p.status = 'open' AND p.versions[array_position(p.memory_ids, ")
            .push_bind(id);
        sql.push(")] = ").push_bind(version).push(" ORDER BY p.position").fetch_all(self.tx).await
    }

    /// Notes a proposal's steps in the journal, before they are replaced.
    async fn note_for_undo(&mut self, id: &ProposalId) -> Result<()> {
        if !self.tx.journal.is_on {
            return Ok(());
        }
        let read = sqlx::query!(
            r#"SELECT memory_ids AS "memories: Vec<MemoryId>", steps::text AS "steps!", has_overlap
            FROM proposals WHERE org_id = $1 AND id = $2"#,
            self.tx.org.0,
            id as _
        );
        let row = read.fetch_one(self.tx.db()).await?;
        self.tx.note(Effect::ChangedProposal {
            id: id.clone(),
            memories: row.memories,
            steps: row.steps,
            had_overlap: row.has_overlap,
        });
        Ok(())
    }

    /// Returns an event about a proposal, for the caller to record. Its project is that of the first memory.
    pub(crate) async fn event_about(
        &mut self,
        kind: EventKind,
        id: &ProposalId,
    ) -> Result<NewEvent> {
        let about = sqlx::query!(
            r#"SELECT m.project_id AS "project_id: ProjectId", p.only_for AS "only_for: MemberId"
            FROM proposals p JOIN memories m ON m.org_id = $1 AND m.id = p.memory_ids[1]
            WHERE p.org_id = $1 AND p.id = $2"#,
            self.tx.org.0,
            id as _
        )
        .fetch_one(self.tx.db())
        .await?;
        let event = NewEvent::new(kind, id);
        Ok(NewEvent {
            proposal_id: Some(id.clone()),
            project_id: about.project_id,
            only_for: about.only_for,
            ..event
        })
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn get(&mut self, id: &ProposalId) -> Result<Proposal> {
        let mut sql = select_proposals(self.tx.org);
        sql.in_org("p").and("p.id = ", Some(id));
        sql.fetch_optional(self.tx).await?.ok_or_else(|| id.not_found())
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn list(
        &mut self,
        project_scope: &ProjectScope,
        status: ProposalStatus,
        memory: Option<&MemoryId>,
        page_request: PageRequest,
    ) -> Result<Page<Proposal>> {
        let mut sql = select_proposals(self.tx.org);
        sql.in_org("p").and("p.status_now = ", Some(status));
        // `status_now` is computed for each row, so the stored status narrows the rows down first.
        // A proposal that is out of date may still be stored as open.
        let stored =
            if status == ProposalStatus::OutOfDate { ProposalStatus::Open } else { status };
        sql.and("p.status = ANY ", Some([status, stored]))
            .naming(memory)
            .push(" AND EXISTS (SELECT FROM memories m");
        sql.in_org("m").in_scope("m", project_scope).push(" AND m.id = ANY (p.memory_ids))");
        sql.paged("p.position", Order::Descending, page_request);
        sql.fetch_page(self.tx, page_request).await
    }

    /// Returns the proposals, each with the state that it would give its first target.
    #[instrument(level = "debug", skip_all)]
    pub async fn by_id(&mut self, ids: &[&str]) -> Result<Vec<(Proposal, Option<State>)>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let states = sqlx::query!(
            r#"SELECT id AS "id: ProposalId", steps->0->'state' AS "state!: Json<StoredState>"
            FROM proposals WHERE org_id = $1 AND id = ANY ($2) AND steps->0 IS NOT NULL"#,
            self.tx.org.0,
            ids as _
        );
        let states = states.map(|row| (row.id, row.state)).fetch_all(self.tx.db()).await?;
        let mut states = HashMap::<_, _>::from_iter(states);
        let mut sql = select_proposals(self.tx.org);
        sql.in_org("p").and("p.id = ANY ", Some(ids));
        let proposals: Vec<Proposal> = sql.fetch_all(self.tx).await?;
        let mut with_states = Vec::with_capacity(proposals.len());
        for proposal in proposals {
            let state = states.remove(&proposal.id).map(|Json(state)| state.into());
            with_states.push((proposal, state));
        }
        Ok(with_states)
    }

    /// The open proposals that confirming `successor` approves.
    #[instrument(level = "debug", skip_all)]
    pub async fn linked_to(&mut self, successor: &MemoryId) -> Result<Vec<Proposal>> {
        let mut sql = select_proposals(self.tx.org);
        sql.in_org("p").and("p.successor_id = ", Some(successor));
        sql.push(" AND p.on_confirmation AND p.status_now = 'open' ORDER BY p.position");
        sql.fetch_all(self.tx).await
    }

    /// Makes it an ordinary proposal, which confirming its successor does not approve.
    #[instrument(level = "debug", skip_all)]
    pub async fn unlink(&mut self, id: &ProposalId) -> Result<()> {
        let unlink = sqlx::query!(
            "UPDATE proposals SET on_confirmation = false WHERE org_id = $1 AND id = $2",
            self.tx.org.0,
            id as _
        );
        unlink.execute(self.tx.db()).await?;
        Ok(())
    }

    /// Returns the earlier proposals of an equal change set, newest first.
    #[instrument(level = "debug", skip_all)]
    pub async fn earlier(&mut self, change_set: &ChangeSet) -> Result<Vec<EarlierProposal>> {
        let earlier = sqlx::query_as!(
            EarlierProposal,
            r#"SELECT id AS "id!: _", status_now AS "status!: _", author_id AS "author_id: _"
            FROM proposals_now WHERE org_id = $1 AND fingerprint = $2 ORDER BY position DESC"#,
            self.tx.org.0,
            change_set.fingerprint()?
        );
        Ok(earlier.fetch_all(self.tx.db()).await?)
    }

    /// Returns a proposal's status, or `None` if a purge has erased it.
    #[instrument(level = "debug", skip_all)]
    pub async fn status(&mut self, id: &ProposalId) -> Result<Option<ProposalStatus>> {
        let status = sqlx::query_scalar!(
            r#"SELECT status_now AS "status!: ProposalStatus" FROM proposals_now WHERE org_id = $1 AND id = $2"#,
            self.tx.org.0,
            id as _
        );
        Ok(status.fetch_optional(self.tx.db()).await?)
    }

    /// What approving an open proposal would do.
    #[instrument(level = "debug", skip_all)]
    pub async fn change_set_of(&mut self, id: &ProposalId) -> Result<ChangeSet> {
        let stored = sqlx::query!(
            r#"SELECT action AS "action: Action", steps::text AS "steps!" FROM proposals
            WHERE org_id = $1 AND id = $2"#,
            self.tx.org.0,
            id as _
        );
        let stored = stored.fetch_one(self.tx.db()).await?;
        self.change_set_from(stored.action, &stored.steps).await
    }

    /// Returns what a proposal's `stored` steps would do to the memories as they are now.
    pub async fn change_set_from(&mut self, action: Action, stored: &str) -> Result<ChangeSet> {
        let mut steps = Vec::new();
        for StoredStep { id, creates, state } in serde_json::from_str::<Vec<_>>(stored)? {
            let before = if creates { None } else { Some(self.tx.memories().get(&id).await?) };
            steps.push(Step { id, before, after: state.into() });
        }
        Ok(ChangeSet { action, steps })
    }

    /// Closes a proposal. `created` is added to the memories that it names, so that purging that
    /// memory erases the proposal too.
    #[instrument(level = "debug", skip_all)]
    pub async fn close(
        &mut self,
        id: &ProposalId,
        status: ProposalStatus,
        created: Option<&MemoryId>,
    ) -> Result<()> {
        self.note_for_undo(id).await?;
        sqlx::query!(
            "UPDATE proposals
            SET status = $3, decided_at = clock(), steps = '[]',
                memory_ids = array_remove(memory_ids || $4::text, NULL)
            WHERE org_id = $1 AND id = $2",
            self.tx.org.0,
            id as _,
            status as _,
            created as _
        )
        .execute(self.tx.db())
        .await?;
        let event = self.event_about(EventKind::ProposalClosed(status), id).await?;
        self.tx.events.push(event);
        Ok(())
    }

    /// Keeps the index of open proposals small. Readers already see these as out of date.
    #[instrument(level = "debug", skip_all)]
    pub async fn close_outdated(&mut self) -> Result<()> {
        let close = sqlx::query!(
            "UPDATE proposals SET status = 'out_of_date', steps = '[]'
            WHERE org_id = $1 AND id IN (
                SELECT id FROM proposals_now
                WHERE org_id = $1 AND status = 'open' AND status_now = 'out_of_date'
            )",
            self.tx.org.0
        );
        close.execute(self.tx.db()).await?;
        Ok(())
    }
}
