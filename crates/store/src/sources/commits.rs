//! Commit messages, and the passages of their pull requests. Each is a row here, and one passage that search reads.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use teamlore_core::{
    Result,
    activity::events::EventKind,
    id::ProjectId,
    memories::ProjectScope,
    page::{Page, PageRequest},
    search::recall::Commit,
    sources::commits::{ChangedFile, CommitKind, CommitSummary, Evidence, reverts::CommitMessage},
    text::terms::Terms,
};
use teamlore_index::{Source, pack};
use tracing::instrument;

use crate::{
    Job, OrgTx, WriteTx,
    db::{
        events::NewEvent,
        query::{Order, Sql},
        rows::from_columns,
        subject::subject,
    },
    search::passages::stored_length,
};

/// A row's `position` is the second of its commit times this, plus a number that breaks ties.
const POSITIONS_PER_SECOND: i64 = 1 << 20;
/// Within a second, each pull request has this many positions for its passages.
const POSITIONS_PER_PULL_REQUEST: i64 = 1 << 10;
const PULL_REQUESTS_PER_SECOND: i64 = POSITIONS_PER_SECOND / POSITIONS_PER_PULL_REQUEST;

/// Returns the lowest `position` that a commit of this second can have.
pub(super) fn first_position_at(time: DateTime<Utc>) -> i64 {
    time.timestamp().max(0) * POSITIONS_PER_SECOND
}

/// A revert that was itself reverted does not count.
const SELECT_COMMIT: &str = "
    SELECT c.commit, c.passage_id, c.position, c.committed_at, c.paths, c.reverts, c.flagged, c.pull_request,
        p.body AS message, (SELECT slug FROM projects WHERE org_id = $1 AND id = c.project_id) AS project,
        (
            SELECT r.commit FROM commits r
            WHERE r.org_id = $1 AND r.project_id = c.project_id AND r.reverts IS NOT NULL
                AND starts_with(c.commit, r.reverts) AND NOT EXISTS (
                    SELECT FROM commits again
                    WHERE again.org_id = $1 AND again.project_id = r.project_id AND again.reverts IS NOT NULL
                        AND starts_with(r.commit, again.reverts)
                ) LIMIT 1
        ) AS reverted_by
    FROM commits c JOIN passages p ON p.org_id = $1 AND p.id = c.passage_id";

from_columns!(Commit {
    commit,
    project,
    committed_at,
    message,
    pull_request: nullable_json,
    paths,
    reverts,
    reverted_by,
    flagged
});

struct OfPassage {
    passage_id: i64,
    commit: Commit,
}

from_columns!(OfPassage { passage_id, commit: nested });

/// What can be learned of a commit. Each value is the `part` of its first row: a pull request's
/// passages are the parts from 1 on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Message = 0,
    PullRequest = 1,
}

subject!(CommitStore, OrgTx::commits);

impl CommitStore<'_> {
    /// Returns the commits that these passages are of.
    #[instrument(level = "debug", skip_all)]
    pub async fn by_passage(&mut self, passages: &[i64]) -> Result<HashMap<i64, Commit>> {
        let mut sql = Sql::new(self.tx.org, SELECT_COMMIT);
        sql.in_org("c").and("c.passage_id = ANY ", Some(passages));
        let rows: Vec<OfPassage> = sql.fetch_all(self.tx).await?;
        Ok(rows.into_iter().map(|row| (row.passage_id, row.commit)).collect())
    }

    /// Lists commits, the latest first. With `paths`, those that changed one of them.
    #[instrument(level = "debug", skip_all)]
    pub async fn list(
        &mut self,
        project_scope: &ProjectScope,
        kind: Option<CommitKind>,
        paths: &[String],
        page_request: PageRequest,
    ) -> Result<Page<Commit>> {
        let mut sql = Sql::new(self.tx.org, SELECT_COMMIT);
        sql.in_org("c").in_scope("c", project_scope).and("c.kind = ", kind).push(" AND c.part = 0");
        sql.and("c.paths && ", Some(paths).filter(|paths| !paths.is_empty()));
        sql.paged("c.position", Order::Descending, page_request);
        sql.fetch_page(self.tx, page_request).await
    }

    /// Returns those of `hashes` that the project has not erased, and whose `part` it has not learned.
    #[instrument(level = "debug", skip_all)]
    pub async fn unknown(
        &mut self,
        project: &ProjectId,
        hashes: &[String],
        part: Part,
    ) -> Result<Vec<String>> {
        let unknown = sqlx::query_scalar!(
            r#"SELECT hash AS "hash!" FROM unnest($3::text[]) WITH ORDINALITY AS asked (hash, place)
            WHERE NOT EXISTS (
                SELECT FROM commits WHERE org_id = $1 AND project_id = $2 AND commit = hash AND part = $4
            )
                AND NOT hash ^@ ANY (ARRAY(SELECT commit FROM commits
                    WHERE org_id = $1 AND project_id = $2 AND passage_id IS NULL))
            ORDER BY place"#,
            self.tx.org.0,
            project as _,
            hashes,
            part as i32
        );
        Ok(unknown.fetch_all(self.tx.db()).await?)
    }

    /// Counts the messages, or the pull requests' passages, of one project or of the whole org. That
    /// includes those that the viewer cannot see.
    #[instrument(level = "debug", skip_all)]
    pub async fn count(&mut self, project: Option<&ProjectId>, part: Part) -> Result<i64> {
        let count = sqlx::query_scalar!(
            r#"SELECT count(passage_id) AS "count!" FROM commits
            WHERE org_id = $1 AND ($2::text IS NULL OR project_id = $2) AND least(part, 1) = $3"#,
            self.tx.org.0,
            project as _,
            part as i32
        );
        self.tx.unrestricted(async |db| count.fetch_one(db).await).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn summary(&mut self, project: &ProjectId) -> Result<CommitSummary> {
        let counts = sqlx::query!(
            r#"SELECT count(*) FILTER (WHERE c.part = 0) AS "commits!",
                count(*) FILTER (WHERE c.part = 1) AS "pull_requests!",
                count(p.model) FILTER (WHERE c.part = 0) AS "embedded!",
                count(*) FILTER (WHERE c.kind = 'fix') AS "fixes!",
                count(*) FILTER (WHERE c.kind = 'revert') AS "reverts!"
            FROM commits c JOIN passages p ON p.org_id = $1 AND p.id = c.passage_id
            WHERE c.org_id = $1 AND c.project_id = $2"#,
            self.tx.org.0,
            project as _
        );
        let counts = counts.fetch_one(self.tx.db()).await?;
        let much_changed = sqlx::query_as!(
            ChangedFile,
            r#"SELECT path AS "path!", count(*) AS "changes!",
                count(*) FILTER (WHERE kind <> 'change') AS "fixes!"
            FROM (
                SELECT kind, paths FROM commits WHERE org_id = $1 AND project_id = $2 AND part = 0
                ORDER BY position DESC LIMIT 2000
            ) latest, unnest(paths) AS path
            GROUP BY path ORDER BY 3 DESC, 2 DESC, 1 LIMIT 20"#,
            self.tx.org.0,
            project as _
        );
        Ok(CommitSummary {
            commits: counts.commits,
            embedded: counts.embedded,
            fixes: counts.fixes,
            reverts: counts.reverts,
            pull_requests: counts.pull_requests,
            much_changed: much_changed.fetch_all(self.tx.db()).await?,
        })
    }
}

/// Returns the rows of the table `commits`, as JSON. Each of `commits` has its passage in `passage_ids`.
fn commit_rows(passage_ids: &[i64], commits: &[(Evidence, Terms)]) -> Vec<serde_json::Value> {
    let mut rows = Vec::new();
    let mut last_parts = HashMap::new();
    for (id, (evidence, _)) in passage_ids.iter().zip(commits) {
        let Evidence { commit, kind, reverts, flagged, place, .. } = evidence;
        let (part, within_second) = match place {
            // Of the messages of one second, the one stored first counts as the latest.
            None => (0, POSITIONS_PER_SECOND - 1 - id.rem_euclid(POSITIONS_PER_SECOND)),
            Some(place) => {
                let part = last_parts.entry(&commit.commit).or_insert(0);
                *part += 1;
                // It is the same on every server, so that an agent can keep its place in the threads.
                let pull_request = i64::from(place.number) % PULL_REQUESTS_PER_SECOND;
                (*part, pull_request * POSITIONS_PER_PULL_REQUEST + *part)
            }
        };
        let position = first_position_at(commit.committed_at) + within_second;
        rows.push(serde_json::json!({
            "commit": commit.commit, "part": part, "passage_id": id, "position": position,
            "committed_at": commit.committed_at, "kind": kind, "paths": commit.paths,
            "reverts": reverts, "flagged": flagged, "pull_request": place,
        }));
    }
    rows
}

subject!(CommitWriter, WriteTx::commit_writer);

impl CommitWriter<'_> {
    /// None of them may be known already. A pull request's passages come together, in order.
    #[instrument(level = "debug", skip_all)]
    pub async fn insert(
        &mut self,
        project: &ProjectId,
        commits: &[(Evidence, Terms)],
    ) -> Result<()> {
        let mut ids = sqlx::query_scalar!(
            "INSERT INTO passages (org_id, project_id, version, current, visibility, author_id, status,
                heading, body, length, terms, terms_version)
            SELECT $1, $2, 0, false, 'team', viewer(), 'confirmed', heading, body, length, terms, $5
            FROM unnest($3::text[], $4::smallint[], $6::bytea[], $7::text[])
                WITH ORDINALITY AS new (body, length, terms, heading, place)
            ORDER BY place RETURNING id",
            self.tx.org.0,
            project as _,
            Vec::from_iter(commits.iter().map(|(evidence, _)| evidence.commit.message.as_str())) as _,
            &Vec::from_iter(commits.iter().map(|(_, terms)| stored_length(terms))),
            Terms::VERSION,
            &Vec::from_iter(commits.iter().map(|(_, terms)| pack(terms, Source::Commit))),
            Vec::from_iter(commits.iter().map(|(evidence, _)| evidence.heading.as_str())) as _
        )
        .fetch_all(self.tx.db())
        .await?;
        // Ids are given out in the order of `commits`, so sorting lines the two up.
        ids.sort_unstable();

        let rows = commit_rows(&ids, commits);
        sqlx::query!(
            "INSERT INTO commits (org_id, project_id, commit, passage_id, position, committed_at, kind, paths,
                reverts, flagged, part, pull_request)
            SELECT $1, $2, commit, passage_id, position, committed_at, kind, paths, reverts, flagged, part,
                pull_request
            FROM jsonb_populate_recordset(NULL::commits, $3) RETURNING passage_id",
            self.tx.org.0,
            project as _,
            serde_json::Value::from(rows)
        )
        .fetch_all(self.tx.db())
        .await?;
        self.tx.changed_passages.ids.extend(ids);
        self.tx.schedule_now(Job::Embed);
        Ok(())
    }

    /// Returns the reverts from `since` on whose commit is not known, the earliest first.
    #[instrument(level = "debug", skip_all)]
    pub async fn unmatched_reverts(
        &mut self,
        project: &ProjectId,
        since: DateTime<Utc>,
    ) -> Result<Vec<CommitMessage>> {
        let reverts = sqlx::query_as!(
            CommitMessage,
            "SELECT c.commit, c.committed_at, p.body AS message
            FROM commits c JOIN passages p ON p.org_id = $1 AND p.id = c.passage_id
            WHERE c.org_id = $1 AND c.project_id = $2 AND c.kind = 'revert' AND c.reverts IS NULL
                AND c.position >= $3
            ORDER BY c.position LIMIT 100",
            self.tx.org.0,
            project as _,
            first_position_at(since)
        );
        Ok(reverts.fetch_all(self.tx.db()).await?)
    }

    /// Returns the latest commits up to `time`.
    #[instrument(level = "debug", skip_all)]
    pub async fn up_to(
        &mut self,
        project: &ProjectId,
        time: DateTime<Utc>,
    ) -> Result<Vec<CommitMessage>> {
        let commits = sqlx::query_as!(
            CommitMessage,
            "SELECT c.commit, c.committed_at, p.body AS message
            FROM commits c JOIN passages p ON p.org_id = $1 AND p.id = c.passage_id
            WHERE c.org_id = $1 AND c.project_id = $2 AND c.part = 0 AND c.position < $3
            ORDER BY c.position DESC LIMIT 2000",
            self.tx.org.0,
            project as _,
            first_position_at(time) + POSITIONS_PER_SECOND
        );
        Ok(commits.fetch_all(self.tx.db()).await?)
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn set_reverted(
        &mut self,
        project: &ProjectId,
        revert: &str,
        reverted: &str,
    ) -> Result<()> {
        let update = sqlx::query!(
            "UPDATE commits SET reverts = $4 WHERE org_id = $1 AND project_id = $2 AND commit = $3 AND part = 0",
            self.tx.org.0,
            project as _,
            revert,
            reverted
        );
        update.execute(self.tx.db()).await?;
        Ok(())
    }

    /// Erases the messages and pull requests of the commits whose hashes start with one of `starts`, and
    /// keeps them from being learned again. With `None` it erases all, and they may be learned again.
    /// Returns how many commits there were.
    #[instrument(level = "debug", skip_all)]
    pub async fn forget(
        &mut self,
        project: &ProjectId,
        starts: Option<&[String]>,
    ) -> Result<usize> {
        let event = NewEvent::new(EventKind::CommitsForgotten, project);
        self.tx.events.push(NewEvent { project_id: Some(project.clone()), ..event });
        self.erase(project, starts).await
    }

    async fn erase(&mut self, project: &ProjectId, starts: Option<&[String]>) -> Result<usize> {
        let erased = sqlx::query!(
            r#"DELETE FROM commits
            WHERE org_id = $1 AND project_id = $2 AND passage_id IS NOT NULL
                AND ($3::text[] IS NULL OR commit ^@ ANY ($3))
            RETURNING commit, passage_id AS "passage_id!""#,
            self.tx.org.0,
            project as _,
            starts
        );
        let erased = erased.fetch_all(self.tx.db()).await?;
        self.delete_passages(&Vec::from_iter(erased.iter().map(|row| row.passage_id))).await?;
        // A row with no passage keeps a commit out, under as much of its hash as was given.
        let keep_out = sqlx::query!(
            "INSERT INTO commits (org_id, project_id, commit, position, committed_at, kind, paths, flagged)
            SELECT org_id, id, start, 0, clock(), 'change', '{}', false
            FROM projects, unnest($3::text[]) AS start WHERE org_id = $1 AND id = $2
            ON CONFLICT DO NOTHING RETURNING commit",
            self.tx.org.0,
            project as _,
            starts
        );
        keep_out.fetch_all(self.tx.db()).await?;
        Ok(erased.iter().map(|row| &row.commit).unique().count())
    }

    async fn delete_passages(&mut self, ids: &[i64]) -> Result<()> {
        self.tx.changed_passages.ids.extend(ids);
        sqlx::query!(
            "DELETE FROM passages WHERE org_id = $1 AND id = ANY ($2)",
            self.tx.org.0,
            ids
        )
        .execute(self.tx.db())
        .await?;
        Ok(())
    }

    /// For a merge of projects. A commit that both have is kept once, and one that either erased is erased.
    pub(crate) async fn move_all(&mut self, from: &ProjectId, into: &ProjectId) -> Result<()> {
        let erased = sqlx::query_scalar!(
            "SELECT commit FROM commits WHERE org_id = $1 AND project_id IN ($2, $3) AND passage_id IS NULL",
            self.tx.org.0,
            from as _,
            into as _
        );
        let erased = erased.fetch_all(self.tx.db()).await?;
        for project in [from, into] {
            self.erase(project, Some(&erased)).await?;
        }
        let duplicates = sqlx::query_scalar!(
            "DELETE FROM commits
            WHERE org_id = $1 AND project_id = $2 AND $2 <> $3
                AND (commit, least(part, 1)) IN
                    (SELECT commit, part FROM commits WHERE org_id = $1 AND project_id = $3)
            RETURNING passage_id",
            self.tx.org.0,
            from as _,
            into as _
        );
        let passage_ids = duplicates.fetch_all(self.tx.db()).await?;
        self.delete_passages(&Vec::from_iter(passage_ids.into_iter().flatten())).await?;
        sqlx::query!(
            "UPDATE commits SET project_id = $3 WHERE org_id = $1 AND project_id = $2",
            self.tx.org.0,
            from as _,
            into as _
        )
        .execute(self.tx.db())
        .await?;
        Ok(())
    }
}
