//! Commit messages. Each is a row here, and one passage that search reads.

use teamlore_core::{
    Result,
    activity::events::EventKind,
    id::ProjectId,
    memories::ProjectScope,
    page::{Page, PageRequest},
    search::recall::Commit,
    sources::commits::{ChangedFile, CommitKind, CommitSummary, Evidence},
    text::terms::Terms,
};
use teamlore_index::{Source, pack};
use tracing::instrument;

use crate::{
    Job, OrgTx, WriteTx,
    db::{events::NewEvent, query::Sql, rows::from_columns},
    search::passages::clamped,
};

/// A revert that was itself reverted does not count.
const SELECT_COMMIT: &str = "
    SELECT c.commit, c.position, c.committed_at, c.paths, c.reverts, c.flagged, p.body AS message,
        (SELECT slug FROM projects WHERE org_id = $1 AND id = c.project_id) AS project,
        (
            SELECT r.commit FROM commits r
            WHERE r.org_id = $1 AND r.project_id = c.project_id AND r.reverts IS NOT NULL
                AND starts_with(c.commit, r.reverts)
                AND NOT EXISTS (
                    SELECT FROM commits again
                    WHERE again.org_id = $1 AND again.project_id = r.project_id AND again.reverts IS NOT NULL
                        AND starts_with(r.commit, again.reverts)
                )
            LIMIT 1
        ) AS reverted_by
    FROM commits c JOIN passages p ON p.org_id = $1 AND p.id = c.passage_id";

from_columns!(Commit {
    commit,
    project,
    committed_at,
    message,
    paths,
    reverts,
    reverted_by,
    flagged
});

impl OrgTx {
    /// Returns the commits whose messages these passages are, in that order.
    #[instrument(level = "debug", skip_all)]
    pub async fn commits_by_passage(&mut self, passages: &[i64]) -> Result<Vec<Commit>> {
        if passages.is_empty() {
            return Ok(Vec::new());
        }
        let mut sql = Sql::new(self.org, SELECT_COMMIT);
        sql.in_org("c").and("c.passage_id = ANY ", Some(passages));
        sql.push(" ORDER BY array_position(").push_bind(passages).push(", c.passage_id)");
        sql.fetch_all(self).await
    }

    /// Lists commits, the latest first. With `paths`, those that changed one of them.
    #[instrument(level = "debug", skip_all)]
    pub async fn commits(
        &mut self,
        project_scope: &ProjectScope,
        kind: Option<CommitKind>,
        paths: &[String],
        page_request: PageRequest,
    ) -> Result<Page<Commit>> {
        let mut sql = Sql::new(self.org, SELECT_COMMIT);
        sql.in_org("c").in_scope("c", project_scope).and("c.kind = ", kind);
        sql.and("c.paths && ", Some(paths).filter(|paths| !paths.is_empty()));
        sql.paged("c.position", true, page_request);
        sql.fetch_page(self, page_request).await
    }

    /// Returns those of `hashes` that the project has neither learned nor erased.
    #[instrument(level = "debug", skip_all)]
    pub async fn unknown_commits(
        &mut self,
        project: &ProjectId,
        hashes: &[String],
    ) -> Result<Vec<String>> {
        let unknown = sqlx::query_scalar!(
            r#"SELECT hash AS "hash!" FROM unnest($3::text[]) WITH ORDINALITY AS asked (hash, place)
               WHERE NOT EXISTS (SELECT FROM commits WHERE org_id = $1 AND project_id = $2 AND commit = hash)
                AND NOT hash ^@ ANY (ARRAY(SELECT commit FROM commits WHERE org_id = $1 AND project_id = $2
                    AND passage_id IS NULL))
               ORDER BY place"#,
            self.org.0,
            project as _,
            hashes
        );
        Ok(unknown.fetch_all(self.db()).await?)
    }

    /// Counts the commits of one project, or of the whole org, also those that the viewer cannot see.
    #[instrument(level = "debug", skip_all)]
    pub async fn count_commits(&mut self, project: Option<&ProjectId>) -> Result<i64> {
        let count = sqlx::query_scalar!(
            r#"SELECT count(passage_id) AS "count!" FROM commits
                WHERE org_id = $1 AND ($2::text IS NULL OR project_id = $2)"#,
            self.org.0,
            project as _
        );
        self.unrestricted(async |db| count.fetch_one(db).await).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn commit_summary(&mut self, project: &ProjectId) -> Result<CommitSummary> {
        let counts = sqlx::query!(
            r#"SELECT count(*) AS "commits!", count(p.model) AS "embedded!",
                   count(*) FILTER (WHERE c.kind = 'fix') AS "fixes!", count(*)
                       FILTER (WHERE c.kind = 'revert') AS "reverts!"
               FROM commits c JOIN passages p ON p.org_id = $1 AND p.id = c.passage_id
               WHERE c.org_id = $1 AND c.project_id = $2"#,
            self.org.0,
            project as _
        );
        let counts = counts.fetch_one(self.db()).await?;
        let much_changed = sqlx::query_as!(
            ChangedFile,
            r#"SELECT path AS "path!", count(*) AS "changes!", count(*) FILTER (WHERE kind <> 'change') AS "fixes!"
               FROM (
                   SELECT kind, paths FROM commits WHERE org_id = $1 AND project_id = $2
                       ORDER BY position DESC LIMIT 2000
               ) latest, unnest(paths) AS path
               GROUP BY path ORDER BY 3 DESC, 2 DESC, 1 LIMIT 20"#,
            self.org.0,
            project as _
        );
        Ok(CommitSummary {
            commits: counts.commits,
            embedded: counts.embedded,
            fixes: counts.fixes,
            reverts: counts.reverts,
            much_changed: much_changed.fetch_all(self.db()).await?,
        })
    }
}

impl WriteTx {
    /// None of them may be known already.
    #[instrument(level = "debug", skip_all)]
    pub async fn insert_commits(
        &mut self,
        project: &ProjectId,
        commits: &[(Evidence, Terms)],
    ) -> Result<()> {
        let mut ids = sqlx::query_scalar!(
            "INSERT INTO passages (org_id, project_id, version, current, visibility, author_id, status,
                heading, body, length, terms, terms_version)
             SELECT $1, $2, 0, false, 'team', viewer(), 'confirmed', '', body, length, terms, $5
             FROM unnest($3::text[], $4::smallint[], $6::bytea[]) WITH ORDINALITY AS new (body, length, terms,
                 place) ORDER BY place
             RETURNING id",
            self.org.0,
            project as _,
            Vec::from_iter(commits.iter().map(|(it, _)| it.commit.message.as_str())) as _,
            &Vec::from_iter(commits.iter().map(|(_, terms)| clamped(terms.length()))),
            Terms::VERSION,
            &Vec::from_iter(commits.iter().map(|(_, terms)| pack(terms, Source::Commit)))
        )
        .fetch_all(self.db())
        .await?;
        ids.sort_unstable();

        let row = |(id, (Evidence { commit, kind, reverts, flagged }, _)): (
            &i64,
            &(Evidence, Terms),
        )| {
            serde_json::json!({
                "commit": commit.commit, "passage_id": id, "committed_at": commit.committed_at, "kind": kind,
                "paths": commit.paths, "reverts": reverts, "flagged": flagged,
                // A second has room for a million commits.
                "position": (commit.committed_at.timestamp().max(0) << 20) + (!id & 0xf_ffff),
            })
        };
        sqlx::query!(
            "INSERT INTO commits (org_id, project_id, commit, passage_id, position, committed_at, kind, paths,
                reverts, flagged)
             SELECT $1, $2, commit, passage_id, position, committed_at, kind, paths, reverts, flagged
             FROM jsonb_populate_recordset(NULL::commits, $3) RETURNING passage_id",
            self.org.0,
            project as _,
            serde_json::Value::from_iter(ids.iter().zip(commits).map(row))
        )
        .fetch_all(self.db())
        .await?;
        self.changed_passages.ids.extend(ids);
        self.schedule_now(Job::Embed);
        Ok(())
    }

    /// Erases the messages of the commits whose hashes start with one of `starts`, or with `None` every
    /// trace of all the others. Returns how many there were.
    #[instrument(level = "debug", skip_all)]
    pub async fn forget_commits(
        &mut self,
        project: &ProjectId,
        starts: Option<&[String]>,
    ) -> Result<usize> {
        let event = NewEvent::new(EventKind::CommitsForgotten, project);
        self.events.push(NewEvent { project_id: Some(project.clone()), ..event });
        self.erase_commits(project, starts).await
    }

    async fn erase_commits(
        &mut self,
        project: &ProjectId,
        starts: Option<&[String]>,
    ) -> Result<usize> {
        let passages = sqlx::query_scalar!(
            r#"SELECT passage_id AS "id!" FROM commits WHERE org_id = $1 AND project_id = $2
                AND passage_id IS NOT NULL
               AND ($3::text[] IS NULL OR commit ^@ ANY ($3))"#,
            self.org.0,
            project as _,
            starts
        );
        let passages = passages.fetch_all(self.db()).await?;
        self.delete_commit_passages(&passages).await?;
        let erase = match starts {
            Some(_) => sqlx::query!(
                "UPDATE commits SET passage_id = NULL, paths = '{}' WHERE org_id = $1 AND passage_id = ANY ($2)",
                self.org.0,
                &passages
            ),
            None => sqlx::query!(
                "DELETE FROM commits WHERE org_id = $1 AND passage_id = ANY ($2)",
                self.org.0,
                &passages
            ),
        };
        erase.execute(self.db()).await?;
        // One that has not been learned gets a row too, under as much of its hash as was given.
        let keep_out = sqlx::query!(
            "INSERT INTO commits (org_id, project_id, commit, position, committed_at, kind, paths, flagged)
            SELECT org_id, id, start, 0, clock(), 'change', '{}', false FROM projects, unnest($3::text[]) AS start
            WHERE org_id = $1 AND id = $2
                AND NOT EXISTS (SELECT 1 FROM commits WHERE org_id = $1 AND project_id = $2 AND commit ^@ start)
            ON CONFLICT DO NOTHING RETURNING commit",
            self.org.0,
            project as _,
            starts
        );
        keep_out.fetch_all(self.db()).await?;
        Ok(passages.len())
    }

    async fn delete_commit_passages(&mut self, ids: &[i64]) -> Result<()> {
        self.changed_passages.ids.extend(ids);
        sqlx::query!("DELETE FROM passages WHERE org_id = $1 AND id = ANY ($2)", self.org.0, ids)
            .execute(self.db())
            .await?;
        Ok(())
    }

    /// For a merge of projects. A commit that both have is kept once, and one that either erased is erased.
    pub(crate) async fn move_commits(&mut self, from: &ProjectId, into: &ProjectId) -> Result<()> {
        let erased = sqlx::query_scalar!(
            "SELECT commit FROM commits WHERE org_id = $1 AND project_id IN ($2, $3) AND passage_id IS NULL",
            self.org.0,
            from as _,
            into as _
        );
        let erased = erased.fetch_all(self.db()).await?;
        for project in [from, into] {
            self.erase_commits(project, Some(&erased)).await?;
        }
        let doubles = sqlx::query_scalar!(
            "DELETE FROM commits WHERE org_id = $1 AND project_id = $2 AND $2 <> $3
                 AND commit IN (SELECT commit FROM commits WHERE org_id = $1 AND project_id = $3)
             RETURNING passage_id",
            self.org.0,
            from as _,
            into as _
        );
        let doubles = Vec::from_iter(doubles.fetch_all(self.db()).await?.into_iter().flatten());
        self.delete_commit_passages(&doubles).await?;
        sqlx::query!(
            "UPDATE commits SET project_id = $3 WHERE org_id = $1 AND project_id = $2",
            self.org.0,
            from as _,
            into as _
        )
        .execute(self.db())
        .await?;
        Ok(())
    }
}
