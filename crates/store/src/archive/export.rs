//! Reads an org as the records of an export.

use futures::TryStreamExt;
use itertools::Itertools;
use sqlx::AssertSqlSafe;
use teamlore_core::{Error, Result};
use teamlore_export::{Record, Table};
use tracing::instrument;

use crate::OrgTx;

/// The tenant tables that an export does not hold, each with the reason. A test fails for one that
/// is neither here nor in [`Table::ALL`].
pub const LEFT_OUT_OF_EXPORTS: &[(&str, &str)] = &[
    ("credentials", "keys work only on the server that made them"),
    ("trusts", "they belong to credentials"),
    ("digests", "a webhook's URL is a secret"),
    ("idempotency_records", "they belong to credentials, and last a day"),
    ("decisions", "a decision can be undone only on the server where it was made"),
    ("event_counters", "the import counts on from the last event"),
    ("passages", "the import indexes every text again"),
    ("index_changes", "the same"),
    ("next_embeddings", "the same"),
];

fn order(table: Table) -> &'static str {
    match table {
        Table::Policy => "org_id",
        Table::ProjectRemote => "remote",
        Table::MemoryVersion => "position, version",
        Table::Feedback => "memory_id, member_id",
        Table::MemoryToLink | Table::MemoryUsage | Table::Origin | Table::WrittenFile => {
            "memory_id"
        }
        Table::ImportedPart => "fingerprint",
        Table::SeenAnchor => "memory_id, key",
        Table::PurgedText => "memory_id, content_hash",
        Table::CheckedCommit => "project_id",
        Table::Repository => "project_id, name",
        Table::ReportedFile => "project_id, repository, path_hash",
        Table::ErasedCommit => "project_id, commit",
        Table::EntityName => "entity_id, key",
        Table::Relationship => "from_id, kind, to_id",
        Table::EntityMemory => "entity_id, memory_id",
        Table::FailureDay => "failure_id, day",
        Table::Event => "seq",
        _ => "position",
    }
}

/// Returns the SQL condition that picks the rows of `t` to export, among those that row-level
/// security shows.
fn condition(table: Table) -> &'static str {
    match table {
        // No policy ties these to their memories.
        Table::MemoryToLink
        | Table::MemoryUsage
        | Table::EntityMemory
        | Table::PurgedText
        | Table::WrittenFile => {
            "EXISTS (SELECT FROM memories m WHERE m.org_id = $1 AND m.id = t.memory_id)"
        }
        Table::Repository | Table::ReportedFile => {
            "project_id IN (SELECT id FROM projects WHERE org_id = $1)"
        }
        // Git has the others, and `teamlore learn` indexes them again.
        Table::ErasedCommit => "passage_id IS NULL",
        Table::Recall => "viewer_sees('everything')",
        // These speak of this server, not of the org.
        Table::Event => "kind NOT LIKE 'key.%' AND kind <> 'org.restored'",
        _ => "true",
    }
}

/// Returns the SQL that selects a field. A task names only the memories that the viewer can see.
fn column(table: Table, field: &'static str) -> &'static str {
    match (table, field) {
        (Table::Task, "memory_ids") => {
            "ARRAY(SELECT linked FROM unnest(memory_ids) linked
                WHERE EXISTS (SELECT FROM memories m WHERE m.org_id = $1 AND m.id = linked)) AS memory_ids"
        }
        _ => field,
    }
}

impl OrgTx {
    /// Calls `take` with every record that the viewer can see, in the file's order.
    #[instrument(level = "debug", skip_all)]
    pub async fn export<F: Future<Output = Result<()>>>(
        &mut self,
        mut take: impl FnMut(Record) -> F,
    ) -> Result<()> {
        for &table in Table::ALL {
            let columns = table.fields().iter().map(|field| column(table, field)).join(", ");
            // Only the view has the text of every version.
            let source =
                if table == Table::MemoryVersion { "whole_versions" } else { table.name() };
            let select = format!(
                "SELECT (SELECT to_json(fields) FROM (SELECT {columns}) fields) FROM {source} t \
                 WHERE org_id = $1 AND {} ORDER BY {}",
                condition(table),
                order(table)
            );
            let mut rows =
                sqlx::query_scalar(AssertSqlSafe(select)).bind(self.org).fetch(self.db());
            while let Some(row) = rows.try_next().await? {
                take(table.record(row).map_err(Error::internal)?).await?;
            }
        }
        Ok(())
    }
}
