//! Projects and their remotes.

mod merging;

use std::collections::BTreeMap;

use teamlore_core::{
    Result,
    activity::events::EventKind,
    id::ProjectId,
    page::{Page, PageRequest},
    projects::{Project, Remote, Slug},
};
use tracing::instrument;

use crate::{
    OrgTx,
    db::{
        events::NewEvent,
        query::{Order, Sql},
        rows::from_columns,
        subject::subject,
    },
    on_conflict,
};

const SELECT_PROJECT: &str = "
    SELECT p.*, sees_project(p.id) AS is_listed,
        ARRAY(SELECT remote FROM project_remotes WHERE org_id = $1 AND project_id = p.id ORDER BY remote)
            AS remotes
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

subject!(ProjectStore, OrgTx::projects);

impl ProjectStore<'_> {
    /// Finds a project by its slug or its id.
    #[instrument(level = "debug", skip_all)]
    pub async fn named(&mut self, name: &str) -> Result<Option<Project>> {
        let mut sql = Sql::new(self.tx.org, SELECT_PROJECT);
        sql.in_org("p").push(" AND ").push_bind(name).push(" IN (id, slug) ORDER BY position");
        self.fetch(sql).await
    }

    /// Finds the project that claims the first of `remotes` that any does, if the viewer can see it.
    #[instrument(level = "debug", skip_all)]
    pub async fn at_remote(&mut self, remotes: &[&Remote]) -> Result<Option<Project>> {
        let addresses = Vec::from_iter(remotes.iter().flat_map(|remote| addresses(remote)));
        let mut sql = Sql::new(self.tx.org, SELECT_PROJECT);
        sql.in_org("p")
            .push(" AND id = (SELECT project_id FROM project_remotes r")
            .in_org("r")
            .and("remote = ANY ", Some(&addresses));
        sql.push(" ORDER BY array_position(").push_bind(&addresses).push(", remote) LIMIT 1)");
        self.fetch(sql).await
    }

    /// A project with a remote for `repository`, which is `owner/name`, on any host. The viewer may not see it.
    #[instrument(level = "debug", skip_all)]
    pub async fn repository_owner(&mut self, repository: &str) -> Result<Option<ProjectId>> {
        let owner = sqlx::query_scalar!(
            r#"SELECT project_id AS "id: ProjectId" FROM project_remotes
            WHERE org_id = $1 AND right(remote, length($2)) = $2 ORDER BY remote LIMIT 1"#,
            self.tx.org.0,
            format!("/{}", repository.to_lowercase())
        );
        Ok(owner.fetch_optional(self.tx.db()).await?)
    }

    async fn fetch(&mut self, mut sql: Sql) -> Result<Option<Project>> {
        let Some(ProjectRow { project, is_listed }) = sql.fetch_optional(self.tx).await? else {
            return Ok(None);
        };
        if is_listed != Some(true) {
            self.tx.relist_projects().await?;
        }
        Ok(Some(project))
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn get(&mut self, id: &ProjectId) -> Result<Project> {
        self.named(id.as_str()).await?.ok_or_else(|| id.not_found())
    }

    /// The project that claims `remote`, whether or not the viewer can see it.
    #[instrument(level = "debug", skip_all)]
    pub async fn remote_owner(&mut self, remote: &Remote) -> Result<Option<ProjectId>> {
        let owner = sqlx::query_scalar!(
            r#"SELECT project_id AS "id: ProjectId" FROM project_remotes
            WHERE org_id = $1 AND remote = ANY ($2) ORDER BY array_position($2, remote) LIMIT 1"#,
            self.tx.org.0,
            &Vec::from_iter(addresses(remote))
        );
        Ok(owner.fetch_optional(self.tx.db()).await?)
    }

    /// Returns each project's slug, by its id.
    #[instrument(level = "debug", skip_all)]
    pub async fn slugs(&mut self) -> Result<BTreeMap<String, String>> {
        let rows = sqlx::query!("SELECT id, slug FROM projects WHERE org_id = $1", self.tx.org.0);
        Ok(rows.map(|row| (row.id, row.slug)).fetch_all(self.tx.db()).await?.into_iter().collect())
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn list(&mut self, page_request: PageRequest) -> Result<Page<Project>> {
        let mut sql = Sql::new(self.tx.org, SELECT_PROJECT);
        sql.in_org("p").paged("position", Order::Ascending, page_request);
        sql.fetch_page(self.tx, page_request).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn set_default_branch(&mut self, project: &ProjectId, branch: &str) -> Result<()> {
        let set = sqlx::query!(
            "UPDATE projects SET default_branch = $3 WHERE org_id = $1 AND id = $2 AND default_branch IS NULL",
            self.tx.org.0,
            project as _,
            branch
        );
        set.execute(self.tx.db()).await?;
        Ok(())
    }

    /// Makes an open project with no remotes, or nothing if the slug is taken.
    #[instrument(level = "debug", skip_all)]
    pub async fn insert(&mut self, slug: &Slug) -> Result<Option<Project>> {
        let id = ProjectId::random();
        sqlx::query!(
            "INSERT INTO projects (org_id, id, slug) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
            self.tx.org.0,
            id as _,
            slug as _
        )
        .execute(self.tx.db())
        .await?;
        self.named(id.as_str()).await
    }

    /// Whether a project has this slug or id, whether or not the viewer can see it.
    #[instrument(level = "debug", skip_all)]
    pub async fn exists(&mut self, name: &str) -> Result<bool> {
        let query = sqlx::query_scalar!(
            r#"SELECT EXISTS (SELECT FROM projects WHERE org_id = $1 AND $2 IN (id, slug)) AS "any!""#,
            self.tx.org.0,
            name
        );
        self.tx.unrestricted(async |db| query.fetch_one(db).await).await
    }

    /// Writes every field, and records the event.
    #[instrument(level = "debug", skip_all)]
    pub async fn save(&mut self, project: &Project, kind: EventKind) -> Result<Project> {
        let taken = format!("The project `{}` already exists.", project.slug);
        sqlx::query!(
            "WITH dropped AS (DELETE FROM project_remotes WHERE org_id = $1 AND project_id = $2)
            UPDATE projects
            SET slug = $3, description = $4, status = $5, restricted = $6, confirm_on_merge = $8,
                default_branch = $9, members = ARRAY(SELECT DISTINCT unnest($7::text[]) ORDER BY 1)
            WHERE org_id = $1 AND id = $2",
            self.tx.org.0,
            project.id as _,
            project.slug as _,
            project.description,
            project.status as _,
            project.restricted,
            project.members as _,
            project.confirm_on_merge,
            project.default_branch
        )
        .execute(self.tx.db())
        .await
        .map_err(on_conflict("project_slug_is_unique", taken))?;
        sqlx::query!(
            "INSERT INTO project_remotes (org_id, project_id, remote)
            SELECT DISTINCT $1::bigint, $2::text, unnest($3::text[]) RETURNING remote",
            self.tx.org.0,
            project.id as _,
            project.remotes as _
        )
        .fetch_all(self.tx.db())
        .await
        .map_err(on_conflict(
            "remote_is_unique",
            "Another project has one of these remotes.".into(),
        ))?;
        self.tx.events.push(NewEvent {
            project_id: Some(project.id.clone()),
            ..NewEvent::new(kind, &project.id)
        });
        self.get(&project.id).await
    }
}
