//! Counts of memories, for the summary and the health report. One statement gives them all.

use std::collections::BTreeMap;

use chrono::{DateTime, Datelike, Days, NaiveDate, NaiveTime, Utc};
use teamlore_core::{
    Result,
    activity::health::Week,
    memories::{Filter, Kind, Liveness, ProjectScope, Status, Summary},
};
use tracing::instrument;

use super::filter::{WITH_USAGE, tier};
use crate::{
    OrgTx,
    db::{query::Sql, rows::FromColumns, subject::subject},
};

const WEEKS_OF_GROWTH: u64 = 8;

subject!(CountStore, OrgTx::counts);

impl CountStore<'_> {
    /// Returns a row for each group of the memories that pass `filter`: the values of `columns`, then the count.
    async fn count_by<T: FromColumns>(
        &mut self,
        columns: &[&str],
        filter: &Filter,
    ) -> Result<Vec<T>> {
        // PostgreSQL drops the join where no column needs it.
        let select =
            format!("SELECT {}, count(*) FROM memories m {WITH_USAGE}", columns.join(", "));
        let positions = Vec::from_iter((1..=columns.len()).map(|position| position.to_string()));
        let mut sql = Sql::new(self.tx.org, select);
        sql.where_memories(filter).push(format_args!(" GROUP BY {}", positions.join(", ")));
        sql.fetch_all(self.tx).await
    }

    /// Returns a summary's counts, without its recent memories.
    #[instrument(level = "debug", skip_all)]
    pub async fn summary(&mut self, project_scope: &ProjectScope) -> Result<Summary> {
        let columns = ["project_id", "status", "kind", "is_retired(retired, expires_at, clock())"];
        let groups: Vec<(Option<String>, Status, Kind, bool, i64)> =
            self.count_by(&columns, &live_or_not(project_scope)).await?;
        let slugs = self.tx.projects().slugs().await?;

        let mut summary = Summary::default();
        for (project, status, kind, is_retired, count) in groups {
            if is_retired {
                summary.retired += count;
                continue;
            }
            *summary.by_status.entry(status.to_string()).or_default() += count;
            if status != Status::Rejected {
                // The memories of the whole org are counted under `*`.
                let slug = project.and_then(|id| slugs.get(&id)).map_or("*", String::as_str);
                summary.total += count;
                *summary.by_kind.entry(kind.to_string()).or_default() += count;
                *summary.by_project.entry(slug.into()).or_default() += count;
            }
        }
        Ok(summary)
    }

    /// Returns how many live memories each tier has.
    #[instrument(level = "debug", skip_all)]
    pub async fn tiers(&mut self, project_scope: &ProjectScope) -> Result<BTreeMap<String, i64>> {
        let live = Filter { project_scope: project_scope.clone(), ..Filter::default() };
        Ok(self.count_by(&[&tier()], &live).await?.into_iter().collect())
    }

    /// Returns how many memories were stored in each of the last weeks, the oldest first.
    #[instrument(level = "debug", skip_all)]
    pub async fn growth(&mut self, project_scope: &ProjectScope) -> Result<Vec<Week>> {
        let mut weeks = last_weeks(self.tx.now());
        let since = weeks[0].monday.and_time(NaiveTime::MIN).and_utc();
        let recent = Filter { since: Some(since), ..live_or_not(project_scope) };
        let columns = ["date_trunc('week', m.created_at AT TIME ZONE 'UTC')::date", "status"];
        let groups: Vec<(NaiveDate, Status, i64)> = self.count_by(&columns, &recent).await?;
        for (monday, status, count) in groups {
            let Some(week) = weeks.iter_mut().find(|week| week.monday == monday) else { continue };
            week.stored += count;
            if status == Status::Confirmed {
                week.confirmed += count;
            }
        }
        Ok(weeks)
    }
}

fn live_or_not(project_scope: &ProjectScope) -> Filter {
    Filter { project_scope: project_scope.clone(), liveness: Liveness::Any, ..Filter::default() }
}

fn last_weeks(now: DateTime<Utc>) -> Vec<Week> {
    let this_monday = now.date_naive() - Days::new(now.weekday().num_days_from_monday().into());
    let week = |back| Week { monday: this_monday - Days::new(7 * back), stored: 0, confirmed: 0 };
    (0..WEEKS_OF_GROWTH).rev().map(week).collect()
}
