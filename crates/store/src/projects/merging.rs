//! Merges one project into another.

use sqlx::PgConnection;
use teamlore_core::{
    Result,
    activity::events::EventKind,
    id::{OrgId, ProjectId},
    projects::Project,
};
use tracing::instrument;

use crate::{Job, WriteTx, db::events::NewEvent};

struct Merge<'a> {
    db: &'a mut PgConnection,
    org: OrgId,
    from: &'a ProjectId,
    into: &'a ProjectId,
}

/// Runs checked statements in which `$1` is the org, `$2` the project that goes, and `$3` the one that stays.
macro_rules! run {
    ($merge:ident, $($sql:literal),+ $(,)?) => {
        $(
            sqlx::query!($sql, $merge.org.0, $merge.from as _, $merge.into as _)
                .execute(&mut *$merge.db)
                .await?;
        )+
    };
}

impl WriteTx {
    /// Moves all that names `from` to `into`, history too, as a rename would.
    #[instrument(level = "debug", skip_all)]
    pub async fn merge_project(&mut self, from: &Project, into: &Project) -> Result<Project> {
        self.reuse_plans(false).await?;
        self.commit_writer().move_all(&from.id, &into.id).await?;
        let org = self.org;
        self.unrestricted(async |db| {
            let mut merge = Merge { db, org, from: &from.id, into: &into.id };
            run!(merge, "SELECT FROM projects WHERE org_id = $1 AND id IN ($2, $3) FOR UPDATE");
            merge.move_memories().await?;
            run!(
                merge,
                "UPDATE passages SET project_id = $3 WHERE org_id = $1 AND project_id = $2"
            );
            merge.move_failures().await?;
            merge.move_files().await?;
            merge.move_the_rest().await?;
            run!(merge, "DELETE FROM projects WHERE org_id = $1 AND id = $2 AND id <> $3");
            Ok(())
        })
        .await?;
        self.changed_passages.is_all = true;
        self.schedule_now(Job::Embed);
        let merged = NewEvent::new(EventKind::ProjectMerged, &from.id);
        self.events.push(NewEvent { project_id: Some(into.id.clone()), ..merged });
        self.projects().get(&into.id).await
    }
}

impl Merge<'_> {
    async fn move_memories(&mut self) -> sqlx::Result<()> {
        // They may now have neighbours and conflicts in the other project.
        let link_again = sqlx::query!(
            "INSERT INTO memories_to_link (org_id, memory_id)
            SELECT org_id, id FROM live_memories WHERE org_id = $1 AND project_id = $2
            ON CONFLICT DO NOTHING",
            self.org.0,
            self.from as _
        );
        link_again.execute(&mut *self.db).await?;
        run!(
            self,
            "UPDATE memories SET project_id = $3 WHERE org_id = $1 AND project_id = $2",
            "UPDATE memory_versions SET project_id = $3 WHERE org_id = $1 AND project_id = $2",
            r#"UPDATE proposals
            SET project_ids = array_replace(project_ids, $2, $3),
                steps = replace(steps::text, '"project_id":"' || $2, '"project_id":"' || $3)::json
            WHERE org_id = $1 AND $2 = ANY (project_ids)"#,
            "UPDATE decisions SET effects = replace(effects::text, $2, $3)::text[] WHERE org_id = $1",
        );
        Ok(())
    }

    /// A failure that both projects have becomes one, with both counts.
    async fn move_failures(&mut self) -> sqlx::Result<()> {
        run!(
            self,
            "UPDATE failures kept
            SET count = kept.count + gone.count, returns = kept.returns + gone.returns,
                fix_ids = kept.fix_ids ||
                    ARRAY(SELECT fix FROM unnest(gone.fix_ids) fix WHERE fix <> ALL (kept.fix_ids)),
                detached_ids = kept.detached_ids || gone.detached_ids,
                resolved = kept.resolved AND gone.resolved,
                first_seen_at = least(kept.first_seen_at, gone.first_seen_at),
                last_seen_at = greatest(kept.last_seen_at, gone.last_seen_at)
            FROM failures gone
            WHERE kept.org_id = $1 AND gone.org_id = $1 AND gone.project_id = $2 AND kept.project_id = $3
                AND gone.signature = kept.signature",
            "INSERT INTO failure_days AS d (org_id, failure_id, day, count)
            SELECT $1, kept.id, days.day, days.count
            FROM failure_days days, failures gone, failures kept
            WHERE days.org_id = $1 AND gone.org_id = $1 AND kept.org_id = $1 AND days.failure_id = gone.id
                AND gone.project_id = $2 AND kept.project_id = $3 AND gone.signature = kept.signature
            ON CONFLICT (org_id, failure_id, day) DO UPDATE SET count = d.count + excluded.count",
            "UPDATE events e SET subject = kept.id FROM failures gone, failures kept
            WHERE e.org_id = $1 AND gone.org_id = $1 AND kept.org_id = $1 AND e.subject = gone.id
                AND gone.project_id = $2 AND kept.project_id = $3 AND gone.signature = kept.signature",
            "DELETE FROM failures
            WHERE org_id = $1 AND project_id = $2
                AND signature IN (SELECT signature FROM failures WHERE org_id = $1 AND project_id = $3)",
            "UPDATE failures SET project_id = $3 WHERE org_id = $1 AND project_id = $2",
        );
        Ok(())
    }

    /// Where both projects have a report of the same file, that of the one that stays is kept.
    async fn move_files(&mut self) -> sqlx::Result<()> {
        run!(
            self,
            "UPDATE reported_files f SET project_id = $3
            WHERE org_id = $1 AND project_id = $2 AND NOT EXISTS (
                SELECT FROM reported_files kept
                WHERE kept.org_id = $1 AND kept.project_id = $3
                    AND (kept.repository, kept.path_hash) = (f.repository, f.path_hash)
            )",
            "UPDATE repositories SET project_id = $3
            WHERE org_id = $1 AND project_id = $2
                AND name NOT IN (SELECT name FROM repositories WHERE org_id = $1 AND project_id = $3)",
            "UPDATE origins SET project_id = $3 WHERE org_id = $1 AND project_id = $2",
        );
        // The next report must check the anchors that have just come, too.
        let check_all = sqlx::query!(
            "UPDATE checked_commits SET checked_event = NULL WHERE org_id = $1 AND project_id = $2",
            self.org.0,
            self.into as _
        );
        check_all.execute(&mut *self.db).await?;
        Ok(())
    }

    async fn move_the_rest(&mut self) -> sqlx::Result<()> {
        run!(
            self,
            "UPDATE events SET project_id = $3 WHERE org_id = $1 AND project_id = $2",
            "UPDATE recalls SET project_id = $3 WHERE org_id = $1 AND project_id = $2",
            "UPDATE plans
            SET project_id = $3,
                external_ref = CASE WHEN external_ref IN
                    (SELECT external_ref FROM plans WHERE org_id = $1 AND project_id = $3)
                    THEN external_ref || ' (' || id || ')'
                    ELSE external_ref END
            WHERE org_id = $1 AND project_id = $2",
            "UPDATE entities SET project_ids = array_remove(array_remove(project_ids, $2), $3) || $3
            WHERE org_id = $1 AND $2 = ANY (project_ids)",
            "UPDATE imported_parts SET subject = $3 WHERE org_id = $1 AND subject = $2",
            "UPDATE project_remotes SET project_id = $3 WHERE org_id = $1 AND project_id = $2",
            "UPDATE credentials SET projects = array_replace(projects, $2, $3)
            WHERE org_id = $1 AND $2 = ANY (projects)",
        );
        Ok(())
    }
}
