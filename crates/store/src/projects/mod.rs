//! Projects and their remotes.

use teamlore_core::{
    Result,
    activity::events::EventKind,
    id::ProjectId,
    page::{Page, PageRequest},
    projects::{Project, Remote, Slug},
};

use crate::{
    Job, OrgTx, WriteTx, activity::events::NewEvent, memories::filter::Sql, on_conflict, page_of,
};

const SELECT_PROJECT: &str = "
    SELECT p.*, ARRAY(SELECT remote FROM project_remotes WHERE project_id = p.id ORDER BY remote) AS remotes
    FROM projects p";

impl OrgTx {
    /// Finds a project by its slug or its id.
    pub async fn project_named(&mut self, name: &str) -> Result<Option<Project>> {
        let mut sql = Sql::new(SELECT_PROJECT);
        sql.in_org("p", self.org)
            .push(" AND ")
            .push_bind(name)
            .push(" IN (id, slug) ORDER BY position");
        Ok(sql.build_query_as().fetch_optional(self.db()).await?)
    }

    pub async fn project(&mut self, id: &ProjectId) -> Result<Project> {
        self.project_named(id.as_str()).await?.ok_or_else(|| id.not_found())
    }

    /// The project that claims `remote`, whether or not the viewer can see it.
    pub async fn remote_owner(&mut self, remote: &Remote) -> Result<Option<ProjectId>> {
        let owner = sqlx::query_scalar(
            "SELECT project_id FROM project_remotes WHERE org_id = $1 AND remote = $2",
        );
        Ok(owner.bind(self.org).bind(remote).fetch_optional(self.db()).await?)
    }

    pub async fn project_slugs(&mut self) -> Result<Vec<String>> {
        let slugs = sqlx::query_scalar("SELECT slug FROM projects WHERE org_id = $1");
        Ok(slugs.bind(self.org).fetch_all(self.db()).await?)
    }

    pub async fn projects(&mut self, page_request: PageRequest) -> Result<Page<Project>> {
        let mut sql = Sql::new(SELECT_PROJECT);
        sql.in_org("p", self.org).paged("position", false, page_request);
        Ok(page_of(page_request, sql.build_query_as().fetch_all(self.db()).await?))
    }

    /// Makes an open project with no remotes, or nothing if the slug is taken.
    pub async fn insert_project(&mut self, slug: &Slug) -> Result<Option<Project>> {
        let project = sqlx::query_as(
            "INSERT INTO projects (id, slug) VALUES ($1, $2) ON CONFLICT DO NOTHING
            RETURNING *, '{}'::text[] AS remotes",
        );
        Ok(project.bind(ProjectId::random()).bind(slug).fetch_optional(self.db()).await?)
    }

    /// Whether a project has this slug or id, whether or not the viewer can see it.
    pub async fn project_exists(&mut self, name: &str) -> Result<bool> {
        let query = sqlx::query_scalar(
            "SELECT EXISTS (SELECT FROM projects WHERE org_id = $1 AND $2 IN (id, slug))",
        )
        .bind(self.org)
        .bind(name);
        self.unrestricted(async |db| query.fetch_one(db).await).await
    }
}

impl WriteTx {
    /// Moves all that names `from` to `into`, history too, as a rename would.
    pub async fn merge_project(&mut self, from: &Project, into: &Project) -> Result<Project> {
        const STATEMENTS: &[&str] = &[
            "SELECT FROM projects WHERE org_id = $1 AND id IN ($2, $3) FOR UPDATE",
            "INSERT INTO memories_to_link SELECT org_id, id FROM live_memories
            WHERE org_id = $1 AND project_id = $2 ON CONFLICT DO NOTHING",
            "UPDATE memories SET project_id = $3 WHERE org_id = $1 AND project_id = $2",
            "UPDATE memory_versions SET project_id = $3 WHERE org_id = $1 AND project_id = $2",
            "UPDATE passages SET project_id = $3 WHERE org_id = $1 AND project_id = $2",
            "UPDATE events SET project_id = $3 WHERE org_id = $1 AND project_id = $2",
            "UPDATE recalls SET project_id = $3 WHERE org_id = $1 AND project_id = $2",
            "UPDATE plans SET project_id = $3, external_ref = CASE
                WHEN external_ref IN (SELECT external_ref FROM plans WHERE org_id = $1 AND project_id = $3)
                THEN external_ref || ' (' || id || ')' ELSE external_ref
            END WHERE org_id = $1 AND project_id = $2",
            "UPDATE failures kept SET count = kept.count + gone.count, returns = kept.returns + gone.returns,
                 fix_ids = kept.fix_ids || ARRAY(SELECT fix FROM unnest(gone.fix_ids) fix WHERE fix <> ALL (kept.fix_ids)),
                 resolved = kept.resolved AND gone.resolved, first_seen_at = least(kept.first_seen_at, gone.first_seen_at),
                 last_seen_at = greatest(kept.last_seen_at, gone.last_seen_at)
             FROM failures gone
             WHERE (kept.org_id, gone.org_id, gone.project_id, kept.project_id, gone.signature) = ($1, $1, $2, $3, kept.signature)",
            "INSERT INTO failure_days AS d (org_id, failure_id, day, count)
             SELECT $1, kept.id, days.day, days.count FROM failure_days days, failures gone, failures kept
             WHERE days.org_id = $1 AND gone.org_id = $1 AND kept.org_id = $1 AND days.failure_id = gone.id
                 AND gone.project_id = $2 AND kept.project_id = $3 AND gone.signature = kept.signature
             ON CONFLICT (org_id, failure_id, day) DO UPDATE SET count = d.count + excluded.count",
            "UPDATE events e SET subject = kept.id FROM failures gone, failures kept
             WHERE e.org_id = $1 AND gone.org_id = $1 AND kept.org_id = $1 AND e.subject = gone.id
                 AND gone.project_id = $2 AND kept.project_id = $3 AND gone.signature = kept.signature",
            "DELETE FROM failures WHERE org_id = $1 AND project_id = $2
                AND signature IN (SELECT signature FROM failures WHERE org_id = $1 AND project_id = $3)",
            "UPDATE failures SET project_id = $3 WHERE org_id = $1 AND project_id = $2",
            "UPDATE origins SET project_id = $3 WHERE org_id = $1 AND project_id = $2",
            "UPDATE entities SET project_ids = array_remove(array_remove(project_ids, $2), $3) || $3
            WHERE org_id = $1 AND $2 = ANY (project_ids)",
            "UPDATE project_remotes SET project_id = $3 WHERE org_id = $1 AND project_id = $2",
            "UPDATE credentials SET projects = array_replace(projects, $2, $3)
            WHERE org_id = $1 AND $2 = ANY (projects)",
            r#"UPDATE proposals SET project_ids = array_replace(project_ids, $2, $3),
                steps = replace(steps::text, '"project_id":"' || $2, '"project_id":"' || $3)::json
            WHERE org_id = $1 AND $2 = ANY (project_ids)"#,
            "DELETE FROM projects WHERE org_id = $1 AND id = $2 AND id <> $3",
        ];
        self.upkeep(STATEMENTS, &[from.id.as_str(), into.id.as_str()]).await?;
        self.request_now(Job::Embed);
        let project_id = Some(into.id.clone());
        self.events
            .push(NewEvent { project_id, ..NewEvent::new(EventKind::ProjectMerged, &from.id) });
        self.project(&into.id).await
    }
}

impl OrgTx {
    /// Writes every field, and records the event.
    pub async fn save_project(&mut self, project: &Project, kind: EventKind) -> Result<Project> {
        let taken = format!("The project `{}` already exists.", project.slug);
        sqlx::query(
            "WITH dropped AS (DELETE FROM project_remotes WHERE org_id = $1 AND project_id = $2)
            UPDATE projects SET slug = $3, description = $4, status = $5, restricted = $6,
                members = ARRAY(SELECT DISTINCT unnest($7) ORDER BY 1)
            WHERE org_id = $1 AND id = $2",
        )
        .bind(self.org)
        .bind(&project.id)
        .bind(&project.slug)
        .bind(&project.description)
        .bind(project.status)
        .bind(project.restricted)
        .bind(&project.members)
        .execute(self.db())
        .await
        .map_err(on_conflict("project_slug_is_unique", taken))?;
        sqlx::query(
            "INSERT INTO project_remotes (project_id, remote) SELECT DISTINCT $1, unnest($2)",
        )
        .bind(&project.id)
        .bind(&project.remotes)
        .execute(self.db())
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
