//! Sums up the part of the usage log that hooks wrote.

use chrono::TimeDelta;
use teamlore_core::{
    Result,
    activity::hooks::{HookUsage, MomentUsage, SentMemory},
    memories::ProjectScope,
};
use tracing::instrument;

use crate::{
    activity::usage::UsageStore,
    db::{query::Sql, rows::from_columns},
};

from_columns!(MomentUsage { moment: json, times, tokens });
from_columns!(SentMemory { id, content, times, moments: json });

const MAX_MOST_SENT: usize = 10;
/// How much of each memory's text is shown.
const EXCERPT_CHARS: usize = 200;

/// True if the memory `m` has more unanswered votes against it than votes that it is useful.
const IS_CALLED_USELESS: &str =
    "(SELECT sum(CASE WHEN vote = 'useful' THEN -1 ELSE 1 END) FROM feedback f
        WHERE f.org_id = $1 AND f.memory_id = m.id AND NOT f.answered) > 0";

impl UsageStore<'_> {
    /// Starts a statement in which `sent` has the period's entries.
    fn with_sent(&self, project_scope: &ProjectScope, days: u32) -> Sql {
        let mut sql = Sql::new(
            self.tx.org,
            "WITH sent AS (SELECT member_id, session, moment, tokens, memory_ids",
        );
        sql.logged(project_scope).push(" AND moment IS NOT NULL");
        sql.and("r.created_at > ", Some(self.tx.now() - TimeDelta::days(days.into()))).push(") ");
        sql
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn of_hooks(&mut self, project_scope: &ProjectScope, days: u32) -> Result<HookUsage> {
        let mut sessions = self.with_sent(project_scope, days);
        sessions.push("SELECT count(DISTINCT (member_id, session)) FROM sent");
        let sessions: i64 = sessions.fetch_value(self.tx).await?;
        let mut moments = self.with_sent(project_scope, days);
        moments.push(
            "SELECT to_jsonb(moment) AS moment, count(*) AS times, sum(tokens) AS tokens FROM sent
            GROUP BY sent.moment ORDER BY 3 DESC, 1",
        );
        let moments: Vec<MomentUsage> = moments.fetch_all(self.tx).await?;
        let tokens: i64 = moments.iter().map(|moment| moment.tokens).sum();
        Ok(HookUsage {
            days,
            sessions,
            tokens_per_session: tokens / sessions.max(1),
            moments,
            most_sent: self.most_sent(project_scope, days, "true").await?,
            called_useless: self.most_sent(project_scope, days, IS_CALLED_USELESS).await?,
        })
    }

    async fn most_sent(
        &mut self,
        project_scope: &ProjectScope,
        days: u32,
        condition: &str,
    ) -> Result<Vec<SentMemory>> {
        let mut sql = self.with_sent(project_scope, days);
        sql.push(format_args!(
            "SELECT m.id, left(m.content, {EXCERPT_CHARS}) AS content, times, moments FROM (
                SELECT id, count(*) AS times, jsonb_agg(DISTINCT moment) AS moments
                FROM sent, unnest(memory_ids) AS id GROUP BY id
            ) counted
            JOIN memories m ON m.org_id = $1 AND m.id = counted.id
            WHERE m.retired IS NULL AND {condition} ORDER BY times DESC, m.id LIMIT {MAX_MOST_SENT}"
        ));
        sql.fetch_all(self.tx).await
    }
}
