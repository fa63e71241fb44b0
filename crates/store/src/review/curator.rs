//! Where the curator looks. What to propose is in `teamlore_core::review::curator`.

use teamlore_core::{
    Result,
    id::MemoryId,
    limits,
    memories::{
        Filter, ProjectScope, WholeMemory,
        changes::ChangeSet,
        links::{Link, LinkKind},
    },
    review::curator::{BRANCH_DAYS, MUCH_USED, NEAR_DUPLICATE},
};
use tracing::instrument;

use crate::{
    OrgTx,
    db::{query::Sql, subject::subject},
    memories::{
        filter::{IS_BRANCH_ONLY, PolicyDays, policy_days_ago},
        links::SELECT_LINK,
        select_memories,
    },
};

/// The most findings of each kind in one run, so that the review queue stays manageable.
const MAX_FINDINGS: usize = 20;
/// How many links one run looks at.
const SAMPLED_LINKS: usize = 1_000;

/// Returns a SQL condition: the memory `m` is in no open proposal, and its current version is in no
/// rejected or withdrawn proposal of `action`.
fn not_proposed(action: &str) -> String {
    format!(
        " AND m.id NOT IN (SELECT unnest(memory_ids) FROM open_proposals WHERE org_id = $1)
            AND (m.id, m.version) NOT IN (
                SELECT named.id, coalesce(named.version, 0)
                FROM proposals p, unnest(memory_ids, versions) AS named (id, version)
                WHERE p.org_id = $1 AND p.action = '{action}' AND p.status IN ('rejected', 'withdrawn')
            )"
    )
}

/// Returns a SQL condition: the memory `m` is not pinned, and was neither changed nor recalled for that long.
fn unused_for(setting: PolicyDays) -> String {
    format!(
        " AND NOT m.pinned AND greatest(m.updated_at, u.last_seen_at) < {}",
        policy_days_ago(setting)
    )
}

subject!(CuratorStore, OrgTx::curator);

impl CuratorStore<'_> {
    /// Links between team memories: conflicts found among confirmed ones, then the closest pairs.
    #[instrument(level = "debug", skip_all)]
    pub async fn links_to_curate(&mut self, project_scope: &ProjectScope) -> Result<Vec<Link>> {
        let mut sql = Sql::new(
            self.tx.org,
            format!(
                "{SELECT_LINK}
                JOIN live_memories a ON a.org_id = $1 AND a.id = l.from_id AND a.visibility = 'team'
                JOIN live_memories b ON b.org_id = $1 AND b.id = l.to_id AND b.visibility = 'team'"
            ),
        );
        sql.in_org("l").in_scope("a", project_scope).push(format_args!(
            " AND (
                l.kind = 'contradicts' AND NOT l.settled AND l.author_id IS NULL
                    AND a.status = 'confirmed' AND b.status = 'confirmed'
                OR l.kind = 'related' AND l.similarity >= {NEAR_DUPLICATE}
                    AND a.project_id IS NOT DISTINCT FROM b.project_id
                    AND NOT EXISTS (SELECT FROM links c
                        WHERE c.org_id = $1 AND c.kind = 'contradicts'
                            AND c.from_id IN (a.id, b.id) AND c.to_id IN (a.id, b.id))
            ) AND a.id NOT IN (SELECT unnest(memory_ids) FROM open_proposals WHERE org_id = $1)
                AND b.id NOT IN (SELECT unnest(memory_ids) FROM open_proposals WHERE org_id = $1)
            ORDER BY random() LIMIT {SAMPLED_LINKS}"
        ));
        // A sample, so that pairs which come to nothing cannot crowd the others out for good.
        let mut links: Vec<Link> = sql.fetch_all(self.tx).await?;
        links.sort_by_key(|link| {
            let conflicts_first = link.kind == LinkKind::Related;
            // In thousandths, since a float cannot be a sort key.
            let closest_first = (link.similarity.unwrap_or(0.0) * -1e3) as i64;
            (conflicts_first, closest_first, link.created_at)
        });
        Ok(links)
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn long_unused(&mut self, project_scope: &ProjectScope) -> Result<Vec<WholeMemory>> {
        let confirmed = " AND m.status = 'confirmed' AND m.visibility = 'team'";
        let conditions =
            format!("{confirmed}{}{}", unused_for(PolicyDays::Recheck), not_proposed("recheck"));
        self.live_memories_where(project_scope, &conditions, MAX_FINDINGS).await
    }

    /// Returns confirmed memories that still hold only on their branch. Drafts are in the queue as it is.
    #[instrument(level = "debug", skip_all)]
    pub async fn long_unmerged(
        &mut self,
        project_scope: &ProjectScope,
    ) -> Result<Vec<WholeMemory>> {
        let conditions = format!(
            " AND m.status = 'confirmed' AND m.visibility = 'team' AND {IS_BRANCH_ONLY}
                AND m.created_at < clock() - interval '{BRANCH_DAYS} days'{}",
            not_proposed("deprecate")
        );
        self.live_memories_where(project_scope, &conditions, MAX_FINDINGS).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn old_unused_drafts(
        &mut self,
        project_scope: &ProjectScope,
    ) -> Result<Vec<WholeMemory>> {
        let draft = " AND m.status = 'draft' AND m.visibility = 'team'";
        let conditions =
            format!("{draft}{}{}", unused_for(PolicyDays::ClearDrafts), not_proposed("clear_out"));
        self.live_memories_where(project_scope, &conditions, limits::LIST_ITEMS).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn much_used_private(
        &mut self,
        project_scope: &ProjectScope,
    ) -> Result<Vec<WholeMemory>> {
        let conditions = format!(
            " AND m.visibility = 'private' AND u.recall_count >= {MUCH_USED}{}",
            not_proposed("share")
        );
        self.live_memories_where(project_scope, &conditions, MAX_FINDINGS).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn untagged(&mut self, project_scope: &ProjectScope) -> Result<Vec<WholeMemory>> {
        let conditions = format!(
            " AND m.status = 'confirmed' AND m.visibility = 'team' AND m.tags = '{{}}'
                AND m.kind <> 'persona'{}",
            not_proposed("edit")
        );
        self.live_memories_where(project_scope, &conditions, MAX_FINDINGS).await
    }

    /// Returns the team's `attempt` memories, each with the ids of the other attempts that it is
    /// linked to.
    #[instrument(level = "debug", skip_all)]
    pub async fn attempts(
        &mut self,
        project_scope: &ProjectScope,
    ) -> Result<Vec<(WholeMemory, Vec<MemoryId>)>> {
        let conditions =
            format!(" AND m.kind = 'attempt' AND m.visibility = 'team'{}", not_proposed("merge"));
        let attempts =
            self.live_memories_where(project_scope, &conditions, limits::LIST_ITEMS).await?;
        let ids: Vec<&MemoryId> = attempts.iter().map(|attempt| &attempt.id).collect();
        let links = sqlx::query!(
            r#"SELECT from_id AS "from: MemoryId", to_id AS "to: MemoryId" FROM links
            WHERE org_id = $1 AND kind = 'related' AND from_id = ANY ($2) AND to_id = ANY ($2)"#,
            self.tx.org.0,
            ids as _
        );
        let links = links.map(|link| (link.from, link.to)).fetch_all(self.tx.db()).await?;
        let with_others = |attempt: WholeMemory| {
            let ends = links.iter().flat_map(|(from, to)| [(from, to), (to, from)]);
            let others =
                ends.filter(|(near, _)| **near == attempt.id).map(|(_, far)| far.clone()).collect();
            (attempt, others)
        };
        Ok(attempts.into_iter().map(with_others).collect())
    }

    /// Returns whether this action was ever proposed for these versions of the memories, in any
    /// wording.
    #[instrument(level = "debug", skip_all)]
    pub async fn was_proposed(&mut self, change_set: &ChangeSet) -> Result<bool> {
        let (ids, versions): (Vec<&MemoryId>, Vec<i32>) =
            change_set.memories().map(|memory| (&memory.id, memory.version)).unzip();
        let proposed = sqlx::query_scalar!(
            r#"SELECT EXISTS (SELECT FROM proposals
                WHERE org_id = $1 AND action = $2 AND memory_ids @> $3 AND versions @> $4) AS "any!""#,
            self.tx.org.0,
            change_set.action as _,
            ids as _,
            versions as _
        );
        Ok(proposed.fetch_one(self.tx.db()).await?)
    }

    async fn live_memories_where(
        &mut self,
        project_scope: &ProjectScope,
        conditions: &str,
        limit: usize,
    ) -> Result<Vec<WholeMemory>> {
        let mut sql = select_memories(self.tx.org, "memories", limits::DOCUMENT_CHARS);
        sql.where_memories(&Filter { project_scope: project_scope.clone(), ..Filter::default() });
        sql.push(format_args!("{conditions} ORDER BY m.position LIMIT {limit}"));
        self.tx.memories().fetch_all(sql).await?.into_iter().map(crate::memories::whole).collect()
    }
}
