//! Proves, as the server starts, that the database hides what it must, on every shard.
//!
//! It stores a few rows in a made-up org, reads them as others, and takes it all back.

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Utc};
use sqlx::AssertSqlSafe;
use teamlore_core::id::OrgId;

use crate::{OrgTx, Store};

/// A member of the org should see only the first memory, and the one link that stays with it.
fn insert_test_rows(org: i64) -> String {
    // Each has its id, position, project and visibility.
    let memories = [
        "'open', 0, NULL, 'team'",
        "'private', 0, NULL, 'private'",
        "'restricted', 0, 'closed', 'team'",
    ];
    let memories = memories.map(|own_columns| {
        format!(
            "({org}, {own_columns}, 'confirmed', 1, 1, 1, '', '', 'fact', '{{}}', 1, '[]', '{{}}', \
             false, false, 0, 'author')"
        )
    });
    format!(
        "INSERT INTO orgs (id, slug) OVERRIDING SYSTEM VALUE VALUES ({org}, 'probe {org}');
        INSERT INTO members (org_id, id, position, name, role, kind)
        VALUES ({org}, 'author', 0, '', 'member', 'person');
        INSERT INTO projects (org_id, id, position, slug, restricted) VALUES ({org}, 'closed', 0, '', true);
        INSERT INTO memories (
            org_id, id, position, project_id, visibility, status, version, indexed_version, worded_version,
            content, content_hash, kind, tags, importance, anchors, attributes, pinned, flagged, approvals,
            author_id
        )
        VALUES {};
        INSERT INTO links (org_id, from_id, to_id, position, kind)
        VALUES ({org}, 'open', 'open', 0, 'related'), ({org}, 'open', 'private', 0, 'related');",
        memories.join(", ")
    )
}

/// Lists the tenant tables whose policies are not in force, or would not be once copied to a worker.
const UNGUARDED: &str = "
    SELECT string_agg(relname, ', ') FROM pg_class c
    WHERE relnamespace = quote_ident(current_schema())::regnamespace
        AND EXISTS (SELECT FROM pg_policy WHERE polrelid = c.oid AND polname = 'tenant')
        AND (NOT relrowsecurity OR NOT relforcerowsecurity OR EXISTS (
            SELECT FROM pg_policy
            WHERE polrelid = c.oid AND polpermissive AND polname !~ '^tenant(_inserts|_updates|_deletes)?$'
        ))";

impl Store {
    pub async fn prove_isolation(&self, now: DateTime<Utc>) -> Result<()> {
        let mut tx = self.begin_global(now).await?;
        let unguarded: Option<String> = sqlx::query_scalar(UNGUARDED).fetch_one(tx.db()).await?;
        if let Some(tables) = unguarded {
            anyhow::bail!("row-level security is off, or another policy widens it, on: {tables}");
        }
        // No real org has a negative id.
        let orgs: Vec<i64> = if self.shared.database.has_citus {
            let one_in_each_shard =
                "SELECT max(id) FROM generate_series(-20000::bigint, -1) id, pg_dist_partition
                WHERE logicalrelid = 'members'::regclass
                GROUP BY get_shard_id_for_distribution_column('members', id)
                UNION SELECT -1";
            sqlx::query_scalar(one_in_each_shard).fetch_all(tx.db()).await?
        } else {
            vec![-1]
        };
        drop(tx);
        for org in orgs {
            let mut tx = self.begin(crate::Viewer::Server(OrgId(org)), now).await?;
            let proof = tx.prove_isolation().await;
            proof.context(
                "the database does not keep orgs and members apart, so the server will not start",
            )?;
        }
        Ok(())
    }
}

impl OrgTx {
    async fn prove_isolation(&mut self) -> Result<()> {
        let org = self.org.0;
        let stored = sqlx::raw_sql(AssertSqlSafe(insert_test_rows(org))).execute(self.db()).await;
        stored.context(
            "a test row was refused; a setting may not reach the rows, or a worker is down",
        )?;
        let count = "SELECT (SELECT count(*) FROM memories WHERE org_id = $1),
                (SELECT count(*) FROM links WHERE org_id = $1),
                (SELECT count(*) FROM projects WHERE org_id = $1)";
        // Each expects so many memories, links and projects.
        for (who, in_org, sees, expected) in [
            ("the server", org, "everything", (3, 2, 1)),
            ("a member", org, "drafts", (1, 1, 0)),
            ("another org", 0, "everything", (0, 0, 0)),
        ] {
            self.set(&[
                ("teamlore.org", &in_org.to_string()),
                ("teamlore.sees", sees),
                ("teamlore.member", "reader"),
                ("teamlore.visible_projects", ""),
            ])
            .await?;
            let seen: (i64, i64, i64) =
                sqlx::query_as(count).bind(org).fetch_one(self.db()).await?;
            ensure!(
                seen == expected,
                "{who} sees {seen:?} of the test's memories, links and projects, and should see {expected:?}"
            );
        }
        Ok(())
    }
}
