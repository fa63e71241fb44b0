//! Projects and their remotes.

use std::collections::BTreeMap;

use teamlore_core::{
    Result,
    activity::events::EventKind,
    id::ProjectId,
    page::{Page, PageRequest},
    projects::{Project, Remote, Slug},
};
use tracing::instrument;

use crate::db::rows::from_columns;
use crate::{Job, OrgTx, WriteTx, db::events::NewEvent, db::query::Sql, on_conflict};

const SELECT_PROJECT: &str = "
    SELECT p.*, sees_project(p.id) AS is_listed, ARRAY(SELECT remote FROM project_remotes WHERE org_id = $1 AND project_id = p.id ORDER BY remote) AS remotes
    FROM projects p";

from_columns!(Project {
    id,
    slug,
    description,
    status,
    restricted,
    members,
    remotes,
    confirm_on_merge,
    default_branch,
    created_at
});

/// The addresses under which a project may have `remote`, its own first.
fn addresses(remote: &Remote) -> impl Iterator<Item = String> {
    [remote.clone()].into_iter().chain(remote.other_addresses()).map(|address| address.to_string())
}

struct ProjectRow {
    project: Project,
    /// Null or false if the project has become visible since the transaction began.
    is_listed: Option<bool>,
}

from_columns!(ProjectRow { project: nested, is_listed });

impl OrgTx {
    /// Finds a project by its slug or its id.
    #[instrument(level = "debug", skip_all)]
    pub async fn project_named(&mut self, name: &str) -> Result<Option<Project>> {
        let mut sql = Sql::new(self.org, SELECT_PROJECT);
        sql.in_org("p").push(" AND ").push_bind(name).push(" IN (id, slug) ORDER BY position");
        self.fetch_project(sql).await
    }

    /// Finds the project that claims the first of `remotes` that any does, if the viewer can see it.
    #[instrument(level = "debug", skip_all)]
    pub async fn project_at(&mut self, remotes: &[&Remote]) -> Result<Option<Project>> {
        let addresses = Vec::from_iter(remotes.iter().flat_map(|remote| addresses(remote)));
        let mut sql = Sql::new(self.org, SELECT_PROJECT);
        sql.in_org("p")
            .push(" AND id = (SELECT project_id FROM project_remotes r")
            .in_org("r")
            .and("remote = ANY ", Some(&addresses));
        sql.push(" ORDER BY array_position(").push_bind(&addresses).push(", remote) LIMIT 1)");
        self.fetch_project(sql).await
    }

    /// Finds the first project with a remote for `repository`, which is `owner/name`, on any host.
    #[instrument(level = "debug", skip_all)]
    pub async fn project_of_repository(&mut self, repository: &str) -> Result<Option<Project>> {
        let mut sql = Sql::new(self.org, SELECT_PROJECT);
        sql.in_org("p").push(" AND id IN (SELECT project_id FROM project_remotes r").in_org("r");
        sql.push(" AND starts_with(reverse(remote), reverse(")
            .push_bind(format!("/{}", repository.to_lowercase()))
            .push("))) ORDER BY position LIMIT 1");
        self.fetch_project(sql).await
    }

    async fn fetch_project(&mut self, mut sql: Sql) -> Result<Option<Project>> {
        let Some(ProjectRow { project, is_listed }) = sql.fetch_optional(self).await? else {
            return Ok(None);
        };
        if is_listed != Some(true) {
            self.relist_projects().await?;
        }
        Ok(Some(project))
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn project(&mut self, id: &ProjectId) -> Result<Project> {
        self.project_named(id.as_str()).await?.ok_or_else(|| id.not_found())
    }

    /// The project that claims `remote`, whether or not the viewer can see it.
    #[instrument(level = "debug", skip_all)]
    pub async fn remote_owner(&mut self, remote: &Remote) -> Result<Option<ProjectId>> {
        let owner = sqlx::query_scalar!(
            r#"SELECT project_id AS "id: ProjectId" FROM project_remotes WHERE org_id = $1 AND remote = ANY ($2)
            ORDER BY array_position($2, remote) LIMIT 1"#,
            self.org.0,
            &Vec::from_iter(addresses(remote))
        );
        Ok(owner.fetch_optional(self.db()).await?)
    }

    /// Returns each project's slug, by its id.
    #[instrument(level = "debug", skip_all)]
    pub async fn project_slugs(&mut self) -> Result<BTreeMap<String, String>> {
        let rows = sqlx::query!("SELECT id, slug FROM projects WHERE org_id = $1", self.org.0);
        Ok(rows.map(|row| (row.id, row.slug)).fetch_all(self.db()).await?.into_iter().collect())
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn projects(&mut self, page_request: PageRequest) -> Result<Page<Project>> {
        let mut sql = Sql::new(self.org, SELECT_PROJECT);
        sql.in_org("p").paged("position", false, page_request);
        sql.fetch_page(self, page_request).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn set_default_branch(&mut self, project: &ProjectId, branch: &str) -> Result<()> {
        let set = sqlx::query!(
            "UPDATE projects SET default_branch = $3 WHERE org_id = $1 AND id = $2 AND default_branch IS NULL",
            self.org.0,
            project as _,
            branch
        );
        set.execute(self.db()).await?;
        Ok(())
    }

    /// Makes an open project with no remotes, or nothing if the slug is taken.
    #[instrument(level = "debug", skip_all)]
    pub async fn insert_project(&mut self, slug: &Slug) -> Result<Option<Project>> {
        let id = ProjectId::random();
        sqlx::query!(
            "INSERT INTO projects (org_id, id, slug) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
            self.org.0,
            id as _,
            slug as _
        )
        .execute(self.db())
        .await?;
        self.project_named(id.as_str()).await
    }

    /// Whether a project has this slug or id, whether or not the viewer can see it.
    #[instrument(level = "debug", skip_all)]
    pub async fn project_exists(&mut self, name: &str) -> Result<bool> {
        let query = sqlx::query_scalar!(
            r#"SELECT EXISTS (SELECT FROM projects WHERE org_id = $1 AND $2 IN (id, slug)) AS "any!""#,
            self.org.0,
            name
        );
        self.unrestricted(async |db| query.fetch_one(db).await).await
    }
}

impl WriteTx {
    /// Moves all that names `from` to `into`, history too, as a rename would.
    #[instrument(level = "debug", skip_all)]
    pub async fn merge_project(&mut self, from: &Project, into: &Project) -> Result<Project> {
        self.reuse_plans(false).await?;
        self.changed_passages.is_all = true;
        self.move_commits(&from.id, &into.id).await?;
        let org = self.org;

        self.unrestricted(async |db| {
sqlx::query!(
    "SELECT FROM projects WHERE org_id = $1 AND id IN ($2, $3) FOR UPDATE",
    org.0,
    from.id as _,
    into.id as _
).execute(&mut *db).await?;
sqlx::query!("INSERT INTO memories_to_link (org_id, memory_id) SELECT org_id, id FROM live_memories
            WHERE org_id = $1 AND project_id = $2 ON CONFLICT DO NOTHING", org.0, from.id as _).execute(&mut *db).await?;
sqlx::query!(
    "UPDATE memories SET project_id = $3 WHERE org_id = $1 AND project_id = $2",
    org.0,
    from.id as _,
    into.id as _
).execute(&mut *db).await?;
sqlx::query!(
    "UPDATE memory_versions SET project_id = $3 WHERE org_id = $1 AND project_id = $2",
    org.0,
    from.id as _,
    into.id as _
).execute(&mut *db).await?;
sqlx::query!(
    "UPDATE passages SET project_id = $3 WHERE org_id = $1 AND project_id = $2",
    org.0,
    from.id as _,
    into.id as _
).execute(&mut *db).await?;
sqlx::query!(
    "UPDATE events SET project_id = $3 WHERE org_id = $1 AND project_id = $2",
    org.0,
    from.id as _,
    into.id as _
).execute(&mut *db).await?;
sqlx::query!(
    "UPDATE recalls SET project_id = $3 WHERE org_id = $1 AND project_id = $2",
    org.0,
    from.id as _,
    into.id as _
).execute(&mut *db).await?;
sqlx::query!("UPDATE plans SET project_id = $3, external_ref = CASE
                WHEN external_ref IN (SELECT external_ref FROM plans WHERE org_id = $1 AND project_id = $3)
                THEN external_ref || ' (' || id || ')' ELSE external_ref
            END WHERE org_id = $1 AND project_id = $2", org.0, from.id as _, into.id as _).execute(&mut *db).await?;
sqlx::query!(
    "UPDATE failures kept SET count = kept.count + gone.count, returns = kept.returns + gone.returns,
                 fix_ids = kept.fix_ids || ARRAY(SELECT fix FROM unnest(gone.fix_ids) fix
                     WHERE fix <> ALL (kept.fix_ids)),
                 detached_ids = kept.detached_ids || gone.detached_ids,
                 resolved = kept.resolved AND gone.resolved, first_seen_at = least(kept.first_seen_at,
                     gone.first_seen_at),
                 last_seen_at = greatest(kept.last_seen_at, gone.last_seen_at)
             FROM failures gone
             WHERE kept.org_id = $1 AND gone.org_id = $1 AND gone.project_id = $2 AND kept.project_id = $3
                    AND gone.signature = kept.signature",
    org.0,
    from.id as _,
    into.id as _
).execute(&mut *db).await?;
sqlx::query!(
    "INSERT INTO failure_days AS d (org_id, failure_id, day, count)
             SELECT $1, kept.id, days.day, days.count FROM failure_days days, failures gone, failures kept
             WHERE days.org_id = $1 AND gone.org_id = $1 AND kept.org_id = $1 AND days.failure_id = gone.id
                 AND gone.project_id = $2 AND kept.project_id = $3 AND gone.signature = kept.signature
             ON CONFLICT (org_id, failure_id, day) DO UPDATE SET count = d.count + excluded.count",
    org.0,
    from.id as _,
    into.id as _
).execute(&mut *db).await?;
sqlx::query!(
    "UPDATE events e SET subject = kept.id FROM failures gone, failures kept
             WHERE e.org_id = $1 AND gone.org_id = $1 AND kept.org_id = $1 AND e.subject = gone.id
                 AND gone.project_id = $2 AND kept.project_id = $3 AND gone.signature = kept.signature",
    org.0,
    from.id as _,
    into.id as _
).execute(&mut *db).await?;
sqlx::query!(
    "DELETE FROM failures WHERE org_id = $1 AND project_id = $2
                AND signature IN (SELECT signature FROM failures WHERE org_id = $1 AND project_id = $3)",
    org.0,
    from.id as _,
    into.id as _
).execute(&mut *db).await?;
sqlx::query!(
    "UPDATE failures SET project_id = $3 WHERE org_id = $1 AND project_id = $2",
    org.0,
    from.id as _,
    into.id as _
).execute(&mut *db).await?;
sqlx::query!("UPDATE reported_files f SET project_id = $3 WHERE org_id = $1 AND project_id = $2 AND NOT EXISTS (
                SELECT FROM reported_files kept WHERE kept.org_id = $1 AND kept.project_id = $3
                    AND (kept.repository, kept.path_hash) = (f.repository, f.path_hash)
            )", org.0, from.id as _, into.id as _).execute(&mut *db).await?;
            sqlx::query!(
                "UPDATE repositories SET project_id = $3 WHERE org_id = $1 AND project_id = $2
                AND name NOT IN (SELECT name FROM repositories WHERE org_id = $1 AND project_id = $3)",
                org.0,
                from.id as _,
                into.id as _
            ).execute(&mut *db).await?;
            sqlx::query!(
                "UPDATE checked_commits SET checked_event = NULL WHERE org_id = $1 AND project_id = $2",
                org.0,
                into.id as _
            ).execute(&mut *db).await?;
            sqlx::query!(
                "UPDATE origins SET project_id = $3 WHERE org_id = $1 AND project_id = $2",
                org.0,
                from.id as _,
                into.id as _
            ).execute(&mut *db).await?;
sqlx::query!("UPDATE entities SET project_ids = array_remove(array_remove(project_ids, $2), $3) || $3
            WHERE org_id = $1 AND $2 = ANY (project_ids)", org.0, from.id as _, into.id as _).execute(&mut *db).await?;
sqlx::query!(
    "UPDATE project_remotes SET project_id = $3 WHERE org_id = $1 AND project_id = $2",
    org.0,
    from.id as _,
    into.id as _
).execute(&mut *db).await?;
sqlx::query!("UPDATE credentials SET projects = array_replace(projects, $2, $3)
            WHERE org_id = $1 AND $2 = ANY (projects)", org.0, from.id as _, into.id as _).execute(&mut *db).await?;
sqlx::query!(r#"UPDATE proposals SET project_ids = array_replace(project_ids, $2, $3),
                steps = replace(steps::text, '"project_id":"' || $2, '"project_id":"' || $3)::json
            WHERE org_id = $1 AND $2 = ANY (project_ids)"#, org.0, from.id as _,
                into.id as _).execute(&mut *db).await?;
sqlx::query!(
    "UPDATE decisions SET effects = replace(effects::text, $2, $3)::text[] WHERE org_id = $1",
    org.0,
    from.id as _,
    into.id as _
).execute(&mut *db).await?;
            sqlx::query!(
                "DELETE FROM projects WHERE org_id = $1 AND id = $2 AND id <> $3",
                org.0,
                from.id as _,
                into.id as _
            ).execute(&mut *db).await?;
Ok(())
}).await?;
        self.schedule_now(Job::Embed);
        let project_id = Some(into.id.clone());
        self.events
            .push(NewEvent { project_id, ..NewEvent::new(EventKind::ProjectMerged, &from.id) });
        self.project(&into.id).await
    }
}

impl OrgTx {
    /// Writes every field, and records the event.
    #[instrument(level = "debug", skip_all)]
    pub async fn save_project(&mut self, project: &Project, kind: EventKind) -> Result<Project> {
        let taken = format!("The project `{}` already exists.", project.slug);
        sqlx::query!(
            "WITH dropped AS (DELETE FROM project_remotes WHERE org_id = $1 AND project_id = $2)
            UPDATE projects SET slug = $3, description = $4, status = $5, restricted = $6,
                confirm_on_merge = $8, default_branch = $9,
                members = ARRAY(SELECT DISTINCT unnest($7::text[]) ORDER BY 1)
            WHERE org_id = $1 AND id = $2",
            self.org.0,
            project.id as _,
            project.slug as _,
            project.description,
            project.status as _,
            project.restricted,
            project.members as _,
            project.confirm_on_merge,
            project.default_branch
        )
        .execute(self.db())
        .await
        .map_err(on_conflict("project_slug_is_unique", taken))?;
        sqlx::query!(
            "INSERT INTO project_remotes (org_id, project_id, remote)
            SELECT DISTINCT $1::bigint, $2::text, unnest($3::text[]) RETURNING remote",
            self.org.0,
            project.id as _,
            project.remotes as _
        )
        .fetch_all(self.db())
        .await
        .map_err(on_conflict(
            "remote_is_unique",
            "Another project has one of these remotes.".into(),
        ))?;
        self.events.push(NewEvent {
            project_id: Some(project.id.clone()),
            ..NewEvent::new(kind, &project.id)
        });
        self.project(&project.id).await
    }
}
