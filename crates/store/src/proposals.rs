//! Proposals: a plan, kept until reviewers decide on it.

use serde::{Deserialize, Serialize};
use sqlx::types::Json;
use teamlore_core::{
    Result,
    id::{MemberId, MemoryId, ProposalId},
    memories::{Place, State},
    page::{Page, Window},
    proposals::{Action, Plan, Proposal, ProposalStatus, Step, StoredState},
};

use crate::{
    OrgTx,
    events::NewEvent,
    filter::{Sql, author},
    page_of,
    votes::votes_where,
};

/// Why a plan is proposed, and by whom.
#[derive(Clone, Copy, Debug, Default)]
pub struct Case<'a> {
    pub reason: Option<&'a str>,
    pub evidence: Option<&'a str>,
    pub by_curator: bool,
    pub on_confirmation: bool,
}

/// An earlier proposal of the same plan.
#[derive(Debug, sqlx::FromRow)]
pub struct Precedent {
    pub id: ProposalId,
    pub status: ProposalStatus,
    pub author_id: Option<MemberId>,
}

#[derive(Serialize, Deserialize)]
struct StoredStep {
    id: MemoryId,
    creates: bool,
    state: StoredState,
}

fn select_proposals() -> Sql {
    Sql::new(format!(
        "SELECT p.id, p.position, p.action, p.status_now AS status, p.targets, p.successor_id AS successor,
            p.on_confirmation, p.reason, p.evidence, p.flagged, p.created_at, p.decided_at,
            {} AS author, {} AS votes
        FROM proposals_now p",
        author(["p.author_id", "p.author_credential", "p.author_client"]),
        votes_where("v.org_id = p.org_id AND v.proposal_id = p.id"),
    ))
}

impl OrgTx {
    pub async fn insert_proposal(&mut self, plan: &Plan, case: Case<'_>) -> Result<Proposal> {
        let id = ProposalId::random();
        let named = plan.memories().map(|it| (&it.id, Some(it.version)));
        let (memory_ids, versions): (Vec<_>, Vec<_>) =
            named.chain(plan.successor().map(|id| (id, None))).unzip();
        let stored = |step: &Step| StoredStep {
            id: step.id.clone(),
            creates: step.before.is_none(),
            state: step.after.clone().into(),
        };
        let steps: Vec<StoredStep> = plan.steps.iter().map(stored).collect();
        let by_member = !case.by_curator;
        // As text, since jsonb would reorder a memory's attributes.
        sqlx::query(
            "INSERT INTO proposals (id, action, fingerprint, memory_ids, versions, project_ids, targets, steps,
                successor_id, on_confirmation, reason, evidence, flagged, author_id, author_credential, author_client,
                only_for, successor_wording)
            VALUES ($1, $2, $3, $4, $5, $6, $7::json, $8::json, $9, $10, $11, $12, $13, $14, $15, $16, $17,
                (SELECT worded_version FROM memories WHERE id = $9 AND NOT $10))",
        )
        .bind(&id)
        .bind(plan.action)
        .bind(plan.fingerprint()?)
        .bind(memory_ids)
        .bind(versions)
        .bind(plan.projects().into_iter().flatten().collect::<Vec<_>>())
        .bind(serde_json::to_string(&plan.targets())?)
        .bind(serde_json::to_string(&steps)?)
        .bind(plan.successor())
        .bind(case.on_confirmation)
        .bind(case.reason)
        .bind(case.evidence)
        .bind(plan.steps.iter().any(|step| step.after.is_live() && step.after.reads_like_an_order()))
        .bind(self.member.clone().filter(|_| by_member))
        .bind(self.credential.clone().filter(|_| by_member))
        .bind(self.client.clone().filter(|_| by_member))
        .bind(plan.memories().find(|it| it.state.is_private()).map(|it| &it.author.member))
        .execute(self.db())
        .await?;
        let event = self.proposal_event("created", &id).await?;
        self.events.push(event);
        self.proposal(&id).await
    }

    pub(crate) async fn proposal_event(
        &mut self,
        change: &str,
        id: &ProposalId,
    ) -> Result<NewEvent> {
        let (project_id, only_for) = sqlx::query_as(
            "SELECT m.project_id, p.only_for
            FROM proposals p JOIN memories m ON m.org_id = p.org_id AND m.id = p.memory_ids[1]
            WHERE p.org_id = $1 AND p.id = $2",
        )
        .bind(self.org)
        .bind(id)
        .fetch_one(self.db())
        .await?;
        let event = NewEvent::new(format!("proposal.{change}"), id);
        Ok(NewEvent { proposal_id: Some(id.clone()), project_id, only_for, ..event })
    }

    pub async fn proposal(&mut self, id: &ProposalId) -> Result<Proposal> {
        let mut sql = select_proposals();
        sql.in_org("p", self.org).and("p.id = ", Some(id));
        sql.build_query_as().fetch_optional(self.db()).await?.ok_or_else(|| id.not_found())
    }

    pub async fn proposals(
        &mut self,
        place: &Place,
        status: ProposalStatus,
        memory: Option<&MemoryId>,
        window: Window,
    ) -> Result<Page<Proposal>> {
        let mut sql = select_proposals();
        sql.in_org("p", self.org).and("p.status_now = ", Some(status));
        sql.and("p.memory_ids @> ", memory.map(|id| [id]))
            .push(" AND EXISTS (SELECT FROM memories m");
        sql.in_org("m", self.org).in_place("m", place).push(" AND m.id = ANY (p.memory_ids))");
        sql.paged("p.position", true, window);
        Ok(page_of(window, sql.build_query_as().fetch_all(self.db()).await?))
    }

    /// Each with the state that it would give its first target.
    pub async fn proposals_by_id(
        &mut self,
        ids: &[&str],
    ) -> Result<Vec<(Proposal, Option<State>)>> {
        let states = sqlx::query_as(
            "SELECT id, steps->0->'state' FROM proposals WHERE org_id = $1 AND id = ANY ($2) AND steps->0 IS NOT NULL",
        );
        let states: Vec<(ProposalId, Json<StoredState>)> =
            states.bind(self.org).bind(ids).fetch_all(self.db()).await?;
        let mut states = std::collections::HashMap::<_, _>::from_iter(states);
        let mut sql = select_proposals();
        sql.in_org("p", self.org).and("p.id = ANY ", Some(ids));
        let proposals: Vec<Proposal> = sql.build_query_as().fetch_all(self.db()).await?;
        Ok(proposals
            .into_iter()
            .map(|it| {
                let state = states.remove(&it.id);
                (it, state.map(|Json(state)| state.into()))
            })
            .collect())
    }

    /// The open proposals that confirming `successor` approves.
    pub async fn riding_on(&mut self, successor: &MemoryId) -> Result<Vec<Proposal>> {
        let mut sql = select_proposals();
        sql.in_org("p", self.org).and("p.successor_id = ", Some(successor));
        sql.push(" AND p.on_confirmation AND p.status_now = 'open' ORDER BY p.position");
        Ok(sql.build_query_as().fetch_all(self.db()).await?)
    }

    /// Newest first.
    pub async fn precedents(&mut self, plan: &Plan) -> Result<Vec<Precedent>> {
        let earlier = sqlx::query_as(
            "SELECT id, status_now AS status, author_id FROM proposals_now
            WHERE org_id = $1 AND fingerprint = $2 ORDER BY position DESC",
        );
        Ok(earlier.bind(self.org).bind(plan.fingerprint()?).fetch_all(self.db()).await?)
    }

    /// `None` if a purge has erased it.
    pub async fn proposal_status(&mut self, id: &ProposalId) -> Result<Option<ProposalStatus>> {
        let status = sqlx::query_scalar(
            "SELECT status_now FROM proposals_now WHERE org_id = $1 AND id = $2",
        );
        Ok(status.bind(self.org).bind(id).fetch_optional(self.db()).await?)
    }

    /// What approving an open proposal would do.
    pub async fn plan_of(&mut self, id: &ProposalId) -> Result<Plan> {
        let stored =
            sqlx::query_as("SELECT action, steps FROM proposals WHERE org_id = $1 AND id = $2");
        let (action, Json(stored)): (Action, Json<Vec<StoredStep>>) =
            stored.bind(self.org).bind(id).fetch_one(self.db()).await?;
        let mut steps = Vec::new();
        for StoredStep { id, creates, state } in stored {
            let before = if creates { None } else { Some(self.memory(&id).await?) };
            steps.push(Step { id, before, after: state.into() });
        }
        Ok(Plan { action, steps })
    }

    /// `created` joins the memories it names, so that purging that one erases it too.
    pub async fn close_proposal(
        &mut self,
        id: &ProposalId,
        status: ProposalStatus,
        created: Option<&MemoryId>,
    ) -> Result<()> {
        sqlx::query(
            "UPDATE proposals SET status = $3, decided_at = clock(), steps = '[]',
                memory_ids = array_remove(memory_ids || $4, NULL)
            WHERE org_id = $1 AND id = $2",
        )
        .bind(self.org)
        .bind(id)
        .bind(status)
        .bind(created)
        .execute(self.db())
        .await?;
        let event = self.proposal_event(&status.to_string(), id).await?;
        self.events.push(event);
        Ok(())
    }

    /// Keeps the index of open proposals small. Readers already see these as out of date.
    pub async fn close_outdated_proposals(&mut self) -> Result<()> {
        sqlx::query(
            "UPDATE proposals SET status = 'out_of_date', steps = '[]' WHERE org_id = $1 AND id IN (
                SELECT id FROM proposals_now WHERE org_id = $1 AND status = 'open' AND status_now = 'out_of_date'
            )",
        )
        .bind(self.org)
        .execute(self.db())
        .await?;
        Ok(())
    }
}
